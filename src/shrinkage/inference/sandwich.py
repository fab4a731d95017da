"""Standard errors of an unpenalized fit, as `lm` and `glm` give them, and as sandwich estimators correct them.

At its optimum any such fit is weighted least squares, with the Fisher information as working weights. In a basis that
makes those weighted columns orthonormal the bread is the identity, and one more pass sums the meat from the scores:

    classical        the dispersion times the identity
    robust           Σᵢ sᵢsᵢᵀ / (1 − leverageᵢ)²                         (HC3)
    cluster-robust   G / (G − 1) · (n − 1) / (n − p) · Σ_g s_g s_gᵀ      (CR1, with G − 1 degrees of freedom)
    cluster-jackknife    the same with (G − 1) / G, and each s_g times (I − its group's leverage)⁻¹     (CR3)
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import chdtrc

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.block import Block, chunks
from shrinkage.designs.design import Design
from shrinkage.designs.rowset import RowSet, Selection, rowsets_of
from shrinkage.designs.source import add, join_each
from shrinkage.inference.covariance import IN_ROW_SPACE, UNSEEN, Covariance, ErrorKind
from shrinkage.losses.base import Loss
from shrinkage.losses.squared import SQUARED
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.runtime.memory import require_memory
from shrinkage.runtime.threads import checkpoint
from shrinkage.solvers.additive.laplace import information
from shrinkage.solvers.fits import Fits
from shrinkage.solvers.routing import spectral_solver
from shrinkage.solvers.spectrum import Spectrum

# Counts are overdispersed if Pearson's χ² is this unlikely under Poisson's variance.
OVERDISPERSED = 0.05
# A row whose leverage is this near 1 is fitted exactly, so its residual says nothing of its variance.
FULL_LEVERAGE = 1e-8
# Weights that differ by less than this share are equal.
EQUAL_WEIGHTS = 1e-9
# The jackknife holds a matrix for each group. Past this many numbers, CR1 stands in for it.
JACKKNIFE_NUMBERS = 20_000_000


@dataclass(frozen=True)
class UnpenalizedFit:
    """A fit in a form that can be sent to the blocks."""

    loss: Loss
    fits: Fits  # of one strength
    rest: Floats | None  # X·rest joins the offset
    selection: Selection
    frequency_weights: bool

    def working(self, block: Block) -> Block:
        """The block with working residuals as its targets, and working weights."""
        rows, weights = np.arange(block.n_rows), self.selection.weights(block)
        if self.loss == SQUARED:
            return block.with_response(self.fits.residuals(block, rows)[:, 0], weights)
        eta = self.fits.project(block, rows)[:, 0].T + self.fits.levels.sum()
        if block.offset is not None:
            eta = eta + block.offset.T
        if self.rest is not None:
            eta = eta + block.X @ self.rest
        expected = np.maximum(information(self.loss, eta)[0], 1e-150)
        residuals = self.loss.evaluate(block.Y[:, 0], eta).gradient[0] / expected
        return block.with_response(residuals[:, None], weights * expected)


@dataclass(frozen=True)
class Bread:
    """The working least-squares problem, factored."""

    rowset: RowSet
    columns: Indices
    basis: Floats  # (columns, rank)
    squares: Floats  # (targets,): the weighted sum of squared working residuals, which is Pearson's χ²

    @classmethod
    def of(cls, rowset: RowSet, spectrum: Spectrum, squares: Floats) -> "Bread":
        return cls(rowset, spectrum.columns, spectrum.explicit_basis(), squares)

    @classmethod
    def of_likelihood(cls, whole: RowSet, penalty: Penalty, fit: UnpenalizedFit) -> "Bread":
        design = Design(whole.source.map(fit.working, whole.source.shape))
        (rowset,) = rowsets_of(design, np.ones((1, 1)), intercept=whole.intercept)
        spectrum = spectral_solver(rowset, Penalty(0.0, True, penalty.weights)).spectrum(0.0)
        return cls.of(rowset, spectrum, rowset.moments.squares[-1:])

    @property
    def size(self) -> int:
        """The number of coefficients that the data determines."""
        return int(self.basis.shape[1] + self.rowset.intercept)

    def with_intercept(self) -> Floats:
        """The basis for all columns and then the intercept, whose direction is last."""
        rowset, d, rank = self.rowset, len(self.rowset.norms), self.basis.shape[1]
        basis = np.zeros((d + 1, self.size))
        basis[self.columns, :rank], basis[d, rank:] = self.basis, rowset.weight**-0.5
        basis[d, :rank] = -rowset.moments.centre[0, self.columns] @ self.basis
        return basis

    def dual(self, fixed: Mask) -> Floats | None:
        """The Gram matrix of [X 1] times that basis; None if no column is aliased."""
        rowset, d, rank = self.rowset, len(self.rowset.norms), self.basis.shape[1]
        if rank == d - np.count_nonzero(fixed):
            return None
        dual, factor = np.zeros((d + 1, self.size)), rowset.factor(self.columns)[:, : len(self.columns)]
        dual[self.columns, :rank] = factor.T @ (factor @ self.basis)
        dual[:, rank:] = np.append(rowset.moments.centre[0, :d], 1)[:, None] * rowset.weight**0.5
        return dual


@dataclass(frozen=True)
class _Scores:
    """What the pass for the meat needs."""

    fit: UnpenalizedFit
    columns: Indices
    centre: Floats
    basis: Floats
    level: Floats  # the intercept's direction, if there is one: (0 or 1,)
    dispersion: Floats

    def _directions(self, block: Block, rows: Indices) -> Floats:
        checkpoint()
        seen = block.project(rows, self.columns, self.centre, self.basis)
        return np.hstack([seen, np.broadcast_to(self.level, (len(rows), len(self.level)))])

    def of_rows(self, outputs: Floats | None, block: Block) -> Floats:
        """The meat of one target; or of several, each one's variances of the `outputs`."""
        working, size = self.fit.working(block), self.basis.shape[1] + len(self.level)
        copies = self.fit.selection.weights(block) if self.fit.frequency_weights else np.ones(block.n_rows)
        total = np.zeros((size, size) if outputs is None else (len(self.dispersion), len(outputs)))
        for rows in chunks(np.flatnonzero(working.weights), size, size):
            z, weights = self._directions(block, rows), working.weights[rows, None]
            each = weights / copies[rows, None]
            left = 1 - each * np.vecdot(z, z)[:, None]
            squares = each * (working.Y[rows] / np.maximum(left, FULL_LEVERAGE)) ** 2
            squares = weights * np.where(left > FULL_LEVERAGE, squares, self.dispersion)
            if outputs is None:
                z *= np.sqrt(squares)
            total += z.T @ z if outputs is None else squares.T @ (z @ outputs.T) ** 2
        return total

    def of_groups(self, block: Block) -> list[Any]:
        """The block's distinct keys, and the sum of each one's scores: (groups, targets · size)."""
        working, size = self.fit.working(block), self.basis.shape[1] + len(self.level)
        used, width = np.flatnonzero(working.weights), size * len(self.dispersion)
        keys, parts = [block.keys[:0]], [np.empty((0, width))]
        for rows in chunks(used[np.argsort(block.keys[used], kind="stable")], width):
            residuals = working.weights[rows, None] * working.Y[rows]
            scores = residuals[:, :, None] * self._directions(block, rows)[:, None]
            found, sums = _by_key(block.keys[rows], scores.reshape(len(rows), width))
            keys.append(found)
            parts.append(sums)
        return _by_key(np.concatenate(keys), np.concatenate(parts))

    def leverages(self, keys: Any, block: Block) -> Floats:
        """Each group's part of the identity: (groups, size, size)."""
        weights, size = self.fit.working(block).weights, self.basis.shape[1] + len(self.level)
        total, used = np.zeros((len(keys), size, size)), np.flatnonzero(weights)
        for rows in chunks(used[np.argsort(block.keys[used], kind="stable")], size):
            z = self._directions(block, rows) * np.sqrt(weights[rows, None])
            groups, starts = np.unique(np.searchsorted(keys, block.keys[rows]), return_index=True)
            for group, own in zip(groups, np.split(z, starts[1:]), strict=True):
                total[group] += own.T @ own
        return total


def _left_out(sums: Floats, leverages: Floats) -> Floats:
    """How far leaving each group out moves the fit, in the directions that the other groups determine."""
    left, vectors = np.linalg.eigh(np.eye(leverages.shape[1]) - leverages)
    inverses = (left > FULL_LEVERAGE) / np.maximum(left, FULL_LEVERAGE)
    return np.asarray((sums @ vectors * inverses[:, None]) @ vectors.mT)


def _by_key(keys: Any, values: Floats) -> list[Any]:
    distinct, where = np.unique(keys, return_inverse=True)
    require_memory(3 * len(distinct) * values.shape[1], f"Cluster-robust errors for {len(distinct):,} groups")
    members = sp.csr_array((np.ones(len(keys)), (where, np.arange(len(keys)))), (len(distinct), len(keys)))
    return [distinct, members @ values]


def _merged_by_key(first: list[Any], second: list[Any]) -> list[Any]:
    return _by_key(*join_each(first, second))


def _heaviest(selection: Selection, block: Block) -> float:
    return float(selection.weights(block).max(initial=0))


def _kind(asked: str, whole: RowSet, fit: UnpenalizedFit, *, overdispersed: bool) -> ErrorKind:
    if asked == "classical":
        return "classical"
    if whole.source.shape.keyed and not whole.source.shape.timed:
        return "cluster-robust"
    if asked != "auto" or overdispersed:
        return "robust"
    if fit.frequency_weights:
        return "classical"
    heaviest = whole.source.reduce_thinned(partial(_heaviest, whole.selection), max)
    return "classical" if abs(heaviest * whole.moments.rows / whole.weight - 1) < EQUAL_WEIGHTS else "robust"


def covariance_of(whole: RowSet, penalty: Penalty, fit: UnpenalizedFit, bread: Bread, asked: str) -> Covariance | None:
    """None where no degrees of freedom are left. `asked` is a model's `errors`."""
    n, working, d = whole.observations(fit.frequency_weights), bread.rowset, len(whole.norms)
    if (residual := n - bread.size) < 1e-9 * n:
        return None
    unit, known = whole.weight / n, fit.loss.name in ("logistic", "poisson")
    overdispersed = fit.loss.name == "poisson" and chdtrc(residual, bread.squares[0] / unit) < OVERDISPERSED
    kind = _kind(asked, whole, fit, overdispersed=bool(overdispersed))
    dispersion, degrees = (np.array([unit]), np.inf) if known else (bread.squares / residual, residual)

    basis, meat, alone = bread.with_intercept(), None, len(dispersion) == 1
    variances = classical = np.outer(dispersion, np.vecdot(basis, basis))
    level = np.full(int(working.intercept), working.weight**-0.5)
    scores = _Scores(fit, bread.columns, working.moments.centre, bread.basis, level, dispersion)
    if kind == "cluster-robust":
        keys, sums = whole.source.reduce(scores.of_groups, _merged_by_key)
        if (groups := len(keys)) < 2:
            return None
        sums, correction = sums.reshape(groups, len(dispersion), -1), groups / (groups - 1) * (n - 1) / residual
        if asked == "jackknife" and groups * bread.size**2 <= JACKKNIFE_NUMBERS:
            sums = _left_out(sums, whole.source.reduce(partial(scores.leverages, keys), add))
            kind, correction = "cluster-jackknife", (groups - 1) / groups
        sums *= correction**0.5
        degrees, meat = groups - 1, sums[:, 0].T @ sums[:, 0] if alone else None
        variances = variances if alone else ((sums @ basis.T) ** 2).sum(axis=0)
    elif kind == "robust":
        total = whole.source.reduce(partial(scores.of_rows, None if alone else basis), add)
        meat, variances = (total, variances) if alone else (None, total)
    if meat is not None:
        variances = np.vecdot(basis @ meat, basis)[None]

    fixed = np.zeros(d, bool) if penalty.weights is None else np.isinf(penalty.weights)
    lengths = np.append(np.where(working.varies, working.norms, working.weight**0.5), working.weight**0.5)
    lengths[:d] = np.where(fixed, np.inf, np.hypot(lengths[:d], working.moments.centre[0, :d] * working.weight**0.5))
    found = Covariance(kind, float(degrees), basis, dispersion, meat, variances, bread.dual(fixed), lengths)
    identifiable = np.asarray(basis.any(axis=1))
    if found.dual is not None:
        identifiable[:d] &= np.abs(np.vecdot(basis, found.dual)[:d] - 1) < IN_ROW_SPACE
        identifiable[d] &= not (working.moments.centre[0, :d] * ~identifiable[:d] * ~fixed).any()
    return replace(found, variances=np.where(identifiable & (variances >= UNSEEN * classical), variances, np.nan))
