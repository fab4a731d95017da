"""Ridge and least squares by Krylov methods, where AᵀA and AAᵀ are too costly to factor. A step is one pass over X.

Once the columns are scaled so that the penalty is the identity, every strength shifts the same matrix, so multi-shift
conjugate gradients serve them all. Started from zero, the iterates stay in the row space, which makes lam = 0 the
solution of least norm.

That scaling follows the columns' units, so it never decides when to stop. The residual of the normal equations is
computed afresh, with each entry divided by the root of its diagonal, and a strength that falls short is finished by
conjugate gradients with that diagonal as the preconditioner.

Least squares that could be factored iterates on trial. Small singular values keep the residual from falling, and the
factorization, which resolves them, then takes over.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import norm

from shrinkage.arrays import Floats
from shrinkage.designs.block import Block
from shrinkage.designs.rowset import RowSet, prepare, reweighted
from shrinkage.designs.source import add
from shrinkage.display.progress import task
from shrinkage.penalties.terms import Terms
from shrinkage.runtime.memory import require_memory
from shrinkage.runtime.threads import parallel_map, thread_count
from shrinkage.solvers.base import PathSolver, Solution
from shrinkage.solvers.fits import Fits, PathFits, joined
from shrinkage.solvers.later import Later
from shrinkage.solvers.ridge.conjugate_gradients import shifted_solutions
from shrinkage.solvers.ridge.dual import dual_coefficients
from shrinkage.solvers.ridge.spectral import SpectralSolver
from shrinkage.solvers.spectrum import Spectrum

# The unit-free residual, relative to the target's length, at which a strength is done; and the least that is asked.
CONVERGED, ATTAINABLE = 1e-10, 1e-14
# With a penalty of this share of every column's curvature, iteration can be as accurate as a factorization.
LEAST_SHARE = 1e-6
# For a single strength, the preconditioned method alone is the quicker on tall data. On wide data it leaves the row
# space, and pays only where the penalty has this share of a typical column's curvature.
FIRM = 0.01
# In the shared recurrence, no column's variance is let differ from the median one by more than this factor.
WIDEST_SPREAD = 1e6
RESTARTS = 3
# In memory, so many strengths share the pass that checks them, which keeps their vectors in the cache.
TOGETHER = 8
# Beside the coefficients, a thread holds so many arrays of their size: the Lanczos basis and the directions.
WORKING_PATHS = 2
# The residual that least squares must reach on trial.
ON_TRIAL = 1e-12
# A target that is fitted to within this share of its squares may hide small singular values, which noise would show.
EXACT_FIT = 1e-6


class _OutOfSteps(Exception):
    """Iteration has cost as much as the factorization would."""


def least_share(rowset: RowSet, terms: Terms, lam: float) -> float:
    """The penalty's least share of a column's curvature. The coefficients' error is at most the residual over it."""
    penalties, squares = lam * terms.l2[terms.movable], rowset.norms[terms.movable] ** 2
    return float((penalties / (penalties + squares)).min(initial=1))


class KrylovSolver(PathSolver):
    def solve(self, lams: Floats) -> Sequence[PathFits]:
        prepare(self.rowsets, cross=False)
        if self.plan.most_steps < np.inf:
            if (tried := self._on_trial(lams)) is not None:
                return [tried]
            self.plan = self._exact.plan
        if self.plan.spectral:
            return self._exact.solve(lams)
        columns, targets = int(self.whole.varies.sum()), self.whole.source.shape.targets
        paths = len(self.rowsets) * targets + WORKING_PATHS * min(len(self.rowsets), thread_count(np.inf))
        require_memory(paths * len(lams) * columns, f"Ridge at {len(lams):,} values of lam on {columns:,} columns")
        with task("Fitting the folds", len(self.rowsets)) as advance:

            def of_rowset(rowset: RowSet) -> Fits:
                terms, targets = self.penalty.terms(rowset), range(rowset.source.shape.targets)
                tol = CONVERGED * (least_share(rowset, terms, lams[-1]) if self.plan.factorable else 1)
                equations = NormalEquations(rowset, terms)
                fits = joined([equations.solve(target, lams, max(tol, ATTAINABLE)) for target in targets], axis=1)
                advance(1)
                return fits

            return parallel_map(of_rowset, self.rowsets, np.inf)

    def _on_trial(self, lams: Floats) -> Fits | None:
        whole, targets = self.whole, range(self.whole.source.shape.targets)
        equations = NormalEquations(whole, self.penalty.terms(whole), self.plan.most_steps)
        with suppress(_OutOfSteps):
            fits = joined([equations.solve(target, lams, ON_TRIAL) for target in targets], axis=1)
            if fits.gaps.max() <= ON_TRIAL and (not equations.fitted_exactly or equations.resolves_noise()):
                return replace(fits, gaps=0 * fits.gaps)
        return None

    def spectrum(self, lam: float, index: int = 0, *, by_svd: bool = False) -> Spectrum:
        return self._exact.spectrum(lam, index, by_svd=by_svd)

    def rank(self) -> int | None:
        return self._exact.rank() if self.plan.spectral else None

    def finish(self, lams: Floats, fits: Fits) -> Solution:
        if self.plan.spectral:
            return self._exact.finish(lams, fits)
        duals = dual_coefficients(self.whole, self.penalty.terms(self.whole), None, lams, fits)
        return replace(super().finish(lams, fits), dual_coefs=duals)

    def degrees_of_freedom(self, lams: Floats, deltas: Floats | None = None) -> Floats | None:
        return self._exact.degrees_of_freedom(lams) if self.plan.factorable else None

    def degrees_when_read(self, lams: Floats) -> Floats | Later[Floats] | None:
        if self.plan.spectral or not self.plan.factorable:
            return self.degrees_of_freedom(lams)
        penalty = self.penalty
        return Later(self.whole, lambda rowset: SpectralSolver.alone(rowset, penalty, lams).degrees_of_freedom(lams))

    @cached_property
    def _exact(self) -> SpectralSolver:
        return SpectralSolver.alone(self.whole, self.penalty, self.plan.job.lams)


class NormalEquations:
    """(AᵀA + lam·diag(l2)) v = Aᵀz for the penalized columns, once the free ones are eliminated."""

    def __init__(self, rowset: RowSet, terms: Terms, most_steps: float = np.inf) -> None:
        self._steps_left, self.fitted_exactly = most_steps, False
        self._rowset, self._penalized = rowset, np.flatnonzero(terms.movable & (terms.l2 > 0))
        self._l2, self._norms = terms.l2[self._penalized], rowset.norms[self._penalized]
        self._squares = rowset.moments.squares[self._penalized]
        self._source = rowset.source.map(partial(reweighted, rowset.selection), rowset.source.shape)
        self._free = free = np.flatnonzero(terms.free)
        self._units = np.zeros((len(free), len(rowset.norms)))
        self._units[np.arange(len(free)), free] = 1 / rowset.norms[free]
        self._overlap = self._pass(self._units) if len(free) else self._units
        self._inverse = np.linalg.pinv(self._overlap @ self._units.T, hermitian=True, rtol=1e-13)

    def solve(self, target: int, lams: Floats, tol: float) -> Fits:
        rowset, xy = self._rowset, self._pass(None, target)
        right, length = self._eliminated(xy)[0], rowset.null_squares[target] ** 0.5
        if not len(right) or (len(lams) == 1 and self._diagonal_pays(lams[0])):
            v = np.zeros((len(lams), len(right)))
        else:
            v = self._all_strengths(right, lams, tol)
        gaps, together = np.empty(len(lams)), len(lams) if rowset.source.block is None else TOGETHER
        for first in range(0, len(lams), together):
            some = v[first : first + together]
            for k, product in enumerate(self._product(some) if some.any() else np.zeros(some.shape), first):
                gaps[k] = self._finish(v[k], product, right, lams[k], length, tol)
        self.fitted_exactly |= bool(v[-1] @ right > (1 - EXACT_FIT) * rowset.moments.squares[len(xy[0]) + target])
        used = self._penalized
        if len(self._free):
            values, used = self._spread(v), np.union1d(used, self._free)
            values += (xy @ self._units.T - values @ self._overlap.T) @ self._inverse @ self._units
            v = values.take(used, axis=1)
        return Fits.through_means(rowset, used, v[:, None], gaps[:, None], slice(target, target + 1))

    def _diagonal_pays(self, lam: float) -> bool:
        tall, penalties = self._rowset.moments.rows > 2 * len(self._l2), lam * self._l2
        return bool(lam > 0 and (tall or np.median(penalties / (self._squares + penalties)) > FIRM))

    def _finish(self, v: Floats, product: Floats, right: Floats, lam: float, length: float, tol: float) -> float:
        """Correct `v` in place until its unit-free residual r is small. Return the duality gap or, if it is less, r.

        The objective is within r² over the scaled system's least eigenvalue, so r bounds it unless that is below r.
        """
        roots = np.sqrt(self._squares + (penalties := lam * self._l2))
        # Under a heavy penalty, zero itself leaves a residual that is small beside the target.
        wanted = tol * min(length, _norm(right / roots))
        for restart in range(RESTARTS + 1):
            residual = right - product - penalties * v
            if (size := _norm(residual / roots)) <= wanted or restart == RESTARTS:
                break
            v += self._preconditioned(residual, roots, penalties, wanted / size / 2)
            product = self._product(v[None])[0]
        with np.errstate(over="ignore"):
            gap = np.square(_norm(residual / np.sqrt(penalties)) / length) if penalties.all() else np.inf
        return float(min(size / length, gap))

    def resolves_noise(self) -> bool:
        """Whether least squares converges for a random target too, which has a part in every direction."""
        rowset, block, norms = self._rowset, self._rowset.source.block, self._norms
        assert block is not None
        weights = rowset.selection.weights(block)
        noise = np.random.default_rng(0).standard_normal(block.n_rows)
        noise -= rowset.intercept * np.average(noise, weights=weights)
        right = self._eliminated(block.correlate((noise * weights)[None], rowset.moments.centre))[0]
        residual = right - self._product(self._all_strengths(right, np.zeros(1), ON_TRIAL))[0]
        return bool(_norm(residual / norms) <= ON_TRIAL * (weights @ noise**2) ** 0.5)

    def _all_strengths(self, right: Floats, lams: Floats, tol: float) -> Floats:
        """Exact, unless some columns' scales lie so far from the others' that they would drown them."""
        deviations = self._norms / np.sqrt(self._l2)
        middle = np.median(deviations)
        deviations = np.clip(deviations, middle / WIDEST_SPREAD**0.5, middle * WIDEST_SPREAD**0.5)
        unit = max(deviations.max(), lams[-1] ** 0.5)  # so that no square leaves the range of numbers
        scales = deviations / unit / self._norms
        shifts = lams / unit / unit
        solutions = shifted_solutions(lambda v: scales * self._product(scales * v), scales * right, shifts, tol / 10)
        solutions *= scales
        return solutions

    def _preconditioned(self, right: Floats, roots: Floats, penalties: Floats, tol: float) -> Floats:
        def matrix(v: Floats) -> Floats:
            v = v / roots
            return (self._product(v) + penalties * v) / roots

        return np.asarray(shifted_solutions(matrix, right / roots, np.zeros(1), tol)[0] / roots)

    def _product(self, v: Floats) -> Floats:
        self._steps_left -= 1
        if self._steps_left < 0:
            raise _OutOfSteps
        return self._eliminated(self._pass(self._spread(v)))

    def _spread(self, v: Floats) -> Floats:
        coefs = np.zeros((len(v), self._units.shape[1]))
        for row, values in zip(coefs, v, strict=True):  # Several times as fast as one assignment.
            row[self._penalized] = values
        return coefs

    def _eliminated(self, products: Floats) -> Floats:
        if len(self._free):
            products = products - (products @ self._units.T @ self._inverse) @ self._overlap
        return products.take(self._penalized, axis=1)

    def _pass(self, coefs: Floats | None, target: int = 0) -> Floats:
        """AᵀA·coefs for each row of `coefs`, or Aᵀz."""
        rowset = self._rowset
        fixed = rowset.moments.centre, rowset.centre_for_products, target
        return self._source.reduce(partial(_normal_product, *fixed, coefs), add)


def _norm(vector: Floats) -> float:
    """BLAS takes it without overflow."""
    return float(norm(vector, check_finite=False))


def _normal_product(
    centre: Floats, product_centre: Floats | None, target: int, coefs: Floats | None, block: Block
) -> Floats:
    weights = block.weights
    if coefs is None:
        return block.correlate(block.targets(slice(None), centre)[None, :, target] * weights, product_centre)
    return block.normal_product(weights, centre, product_centre, coefs)
