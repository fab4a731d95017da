"""A quadratic under the group penalty, from its Gram matrix or from its columns.

Unpenalized columns are eliminated first. Block descent then runs until it has cost as much as a Newton step would, and
from there on the two take turns. Cross-products square the condition number, so what their rounding could hide is
added to the gap.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import chunks
from shrinkage.penalties.groups import Groups
from shrinkage.penalties.terms import Terms
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.runtime.threads import checkpoint, parallel_map, stop_flag, thread_count
from shrinkage.solvers.group.block_descent import Blocks, Limits, descend
from shrinkage.solvers.group.factors import Factors, common_factors
from shrinkage.solvers.group.newton_step import newton_step
from shrinkage.solvers.spectrum import TRUSTED_CONDITION

# In a sweep's multiply-adds: its other work for each coefficient, a Newton step's fixed cost, and what polishing may
# take for each strength. A factorization does this many multiply-adds in the time of one.
COEFFICIENT_COST, STEP_COST, POLISHING_COST, FACTOR_SPEED = 200, 1e6, 3e5, 3
# With several targets a step takes this many times as long.
WOODBURY_COST = 6
# Sweeps between Newton steps, which admit new groups.
FEW_SWEEPS = 3.0
# Newton steps for one strength, besides those that drop a group: in all, and in a row that do not lower the gap.
MOST_STEPS, PATIENCE = 200, 20
# So many columns show any factor that is strong enough to slow the sweeps.
SAMPLED_COLUMNS = 400
# A lone path's strengths are dealt out to at most so many threads. Each then starts from solutions further away.
MOST_THREADS = 2
# A strength takes as long as this many of BLAS's multiply-adds for each entry of the matrix, at least.
SWEEP_WORK = 20
# Cross-products cannot tell a smaller share of a column's sum of squares from zero.
DEPENDENT = 1e-13


class Accuracy(NamedTuple):
    """In the objective's own units, and for columns of unit length."""

    gap: float
    violation: float
    share: float = 0.0  # this share of the objective is left out of the gap


class GroupQuadratic:
    """Every group spans all targets.

    `matrix` is the Gram matrix, which may have columns past its square, and targets are given by their products with
    the columns. Given `noise`, the length below which what is left of each column is rounding, it is Aᵀ and targets
    are given themselves.
    """

    def __init__(self, matrix: Floats, terms: Terms, groups: Groups, noise: Floats | None = None) -> None:
        by_rows, self.trusted = noise is not None, True
        self._matrix, self._terms, self._by_rows, d = matrix, terms, by_rows, len(terms.l1)
        self._norms = np.sqrt(np.vecdot(matrix, matrix) if by_rows else matrix.diagonal()[:d])
        movable = terms.movable & (self._norms > 0)
        self._free = np.flatnonzero(movable & (terms.l1 == 0))
        self._penalized = np.flatnonzero(movable & (terms.l1 > 0))
        if len(free := self._free):
            if noise is None:
                self._whitening = inverse_root(self._products(free))
                self._basis = self._projections = self._whitening @ matrix[free, :d]
                inflation = ((self._whitening * self._norms[free]) ** 2).sum()
                self.trusted = len(self._whitening) == len(free) and inflation < TRUSTED_CONDITION
            else:
                vectors, lengths, basis = np.linalg.svd(matrix[free] / self._norms[free, None], full_matrices=False)
                kept = lengths > np.linalg.norm(vectors.T * (noise[free] / self._norms[free]), axis=1)
                self._whitening, self._basis = (vectors[:, kept] / lengths[kept]).T / self._norms[free], basis[kept]
                self._projections = self._basis @ matrix.T
            self._matrix = matrix[:, : self._basis.shape[1]] - self._projections.T @ self._basis
        self._groups = Groups(groups.numbers[self._penalized], across=True)
        members = self._penalized[self._groups.members]
        leaders, starts = members[self._groups.starts], np.append(self._groups.starts, len(members))
        ridges = terms.l2[leaders] / terms.l1[leaders] ** 2
        self._layout = members, starts, np.ascontiguousarray(terms.l1), self._norms, ridges
        self._blocks = self._decompose(self._factors())

    def _factors(self) -> Factors:
        inverses, by_rows = np.zeros(d := len(self._norms)), self._by_rows
        inverses[self._penalized] = 1 / self._norms[self._penalized]
        sample, matrix = slice(0, d, max(1, d // SAMPLED_COLUMNS)), self._matrix

        def times_gram(v: Floats, columns: slice) -> Floats:
            return v @ matrix[sample] @ matrix[columns].T if by_rows else v @ matrix[sample, columns]

        return common_factors(times_gram, inverses, sample)

    @cached_property
    def _whole_blocks(self) -> Blocks:
        """With no factor taken out, each update lowers the objective."""
        return self._decompose(Factors.none(len(self._norms))) if len(self._blocks[-1]) else self._blocks

    def _products(self, columns: Indices) -> Floats:
        """The Gram matrix of the columns along the last axis."""
        if self._by_rows:
            return np.asarray((some := self._matrix[columns]) @ some.mT)
        return self._matrix[columns[..., None], columns[..., None, :]]

    def _with_columns(self, zs: Floats, columns: Indices) -> Floats:
        return zs @ self._matrix[columns].T if self._by_rows else zs[:, columns]

    def _decompose(self, factors: Factors) -> Blocks:
        """Each block's eigenvalues are raised by their rounding, so that no update overshoots."""
        (members, starts, l1, *_), sizes = self._layout, self._groups.sizes
        corners = np.cumsum(sizes**2) - sizes**2
        eigenvalues, eigenvectors = np.empty(len(members)), np.empty((sizes**2).sum())

        def of_size(groups: Indices) -> None:
            size = sizes[groups[0]]
            own = members[places := starts[groups, None] + np.arange(size)]
            blocks = self._products(own) - factors.loadings[own] @ factors.loadings[own].mT
            values, vectors = np.linalg.eigh(blocks / l1[own][:, :, None] / l1[own][:, None])
            rounding = 4 * EPSILON * ((self._norms[own] / l1[own]) ** 2).sum(axis=1, keepdims=True)
            eigenvalues[places] = np.maximum(values, 0) + rounding
            eigenvectors[corners[groups, None] + np.arange(size**2)] = vectors.mT.reshape(len(own), -1)

        length = self._matrix.shape[1] if self._by_rows else 1
        runs = [run for size in np.unique(sizes) for run in chunks(np.flatnonzero(sizes == size), size * length, 1)]
        parallel_map(of_size, runs, SWEEP_WORK * (sizes**2).sum() * length)
        return eigenvalues, eigenvectors, corners, *factors

    def solve(self, zs: Floats, yy: float, lams: Floats, known: Floats, accuracy: Accuracy) -> tuple[Floats, Floats]:
        """Solutions (strengths, targets, columns) and gaps at positive `lams`, whose first few have `known` ones."""
        values, zs = np.zeros((len(lams), *known.shape[1:])), np.ascontiguousarray(zs)
        values[: len(known), :, self._penalized] = known[..., self._penalized]
        if len(self._free):
            fitted = zs @ self._basis.T if self._by_rows else zs[:, self._free] @ self._whitening.T
            zs = zs - fitted @ self._basis
        gaps, first = np.zeros(len(lams)), len(known)
        work = SWEEP_WORK * (len(lams) - first) * len(zs) * self._matrix.size
        threads = min(thread_count(work), MOST_THREADS, len(lams) - first)

        def follow(thread: int) -> None:
            places = np.r_[:first, first + thread : len(lams) : threads]
            values[places], gaps[places] = self._follow(zs, yy, lams[places], values[places], first, accuracy)

        parallel_map(follow, range(threads), work)
        values, gaps = values[first:], gaps[first:]
        if len(self._free):
            values[..., self._free] = (fitted - values @ self._projections.T) @ self._whitening
        spreads = np.linalg.norm(np.abs(values) @ self._norms, axis=1)
        return values, gaps + EPSILON * spreads * (spreads + yy**0.5) * (not self._by_rows)

    def _follow(
        self, zs: Floats, yy: float, lams: Floats, values: Floats, at: int, accuracy: Accuracy
    ) -> tuple[Floats, Floats]:
        gaps, lengths, size = np.zeros(len(lams)), np.where(self._norms > 0, self._norms, 1), len(self._penalized)
        sweep = 1 + len(zs) * size * (zs.shape[1] + COEFFICIENT_COST)
        step = STEP_COST + (size**3 / FACTOR_SPEED / 6 + 20 * size**2) * (1 if len(zs) == 1 else WOODBURY_COST)
        limits = *accuracy, FEW_SWEEPS + step / sweep, float(POLISHING_COST // sweep)

        def run(blocks: Blocks, lams: Floats, values: Floats, at: int, limits: Limits, gaps: Floats) -> int:
            units = np.concatenate([lengths, 1 / lengths, np.ones(zs.shape[1] * self._by_rows + len(blocks[-1]))])
            problem = self._matrix, zs, yy, self._layout, blocks, units
            return descend(*problem, lams, values, at, limits, gaps, stop_flag())

        while (at := run(self._blocks, lams, values, at, limits, gaps)) < len(lams):
            pair, found, best, idle = values[[at, at]], gaps[[at, at]], np.inf, 0
            for _ in range(MOST_STEPS):
                checkpoint()
                while self._step(zs, lams[at], pair[0]):
                    checkpoint()
                done = run(self._whole_blocks, lams[[at, at]], pair, 1, (*accuracy, FEW_SWEEPS, 0.0), found) == 2
                values[at], gaps[at], pair[0] = pair[1], found[1], pair[1]
                best, idle = (found[1], 0) if found[1] < best else (best, idle + 1)
                if done or idle == PATIENCE:
                    break
            at += 1
        return values, gaps

    def _step(self, zs: Floats, lam: float, v: Floats) -> bool:
        """Move v by a Newton step, and return whether a group left."""
        places = np.flatnonzero(self._groups.whole(v[:, self._penalized] != 0)[0])
        if not len(active := self._penalized[places]):
            return False
        l1, groups = self._terms.l1[active], self._groups.at(places)
        gram, u = self._products(active) / l1 / l1[:, None], v[:, active] * l1
        gradient, ridges = self._with_columns(zs, active) / l1 - u @ gram, lam * self._terms.l2[active] / l1**2
        new = newton_step(gram, gradient, u, groups, lam, ridges)
        v[:, active] = new / l1
        return not groups.norms(new).all()


def inverse_root(gram: Floats) -> Floats:
    """R with RᵀR a generalized inverse: it gives the least-squares fit of least norm for columns of unit length."""
    norms = np.sqrt(gram.diagonal())
    values, vectors = np.linalg.eigh(gram / norms / norms[:, None])
    kept = values > DEPENDENT * values.max(initial=0)
    return np.asarray((vectors[:, kept] / np.sqrt(values[kept])).T / norms)
