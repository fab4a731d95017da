"""Ridge and least squares within bounds, by the active-set method.

Where the penalty is negligible and the columns are dependent, many fits are equally good, and the one of least norm
is then found among them.
"""

from collections.abc import Sequence

import numpy as np

from shrinkage.arrays import Floats, Mask
from shrinkage.designs.rowset import RowSet
from shrinkage.solvers.fits import Fits, PathFits
from shrinkage.solvers.l1.path import L1Solver
from shrinkage.solvers.l1.problem import Problem
from shrinkage.solvers.l1.screening import gradients
from shrinkage.solvers.ridge.spectral import SpectralSolver
from shrinkage.solvers.ridge.svd import from_factor
from shrinkage.solvers.spectrum import Spectrum

# A ridge whose penalty is this share of the null loss finds the bounds that hold in the limit. Stronger ones
# warm-start it.
TIE_BREAKER, APPROACH = 1e-10, (1e9, 1e7, 1e5, 1.0)
# A gradient above this share of ‖xⱼ‖‖y‖ is due neither to rounding nor to a negligible penalty.
BINDING = 1e-7
# Two fits are equally good if their fitted values agree to this share of the target's length.
SAME_FIT = 1e-10


class BoundedRidgeSolver(L1Solver):
    def solve(self, lams: Floats) -> Sequence[PathFits]:
        fits = super().solve(lams)
        return [self._break_ties(k, each, lams) for k, each in enumerate(fits)] if self.plan.factorable else fits

    def rank(self) -> int | None:
        return self._spectrum(self.whole, None, 0.0).rank if self.plan.factorable else None

    def degrees_of_freedom(self, lams: Floats, deltas: Floats | None = None) -> Floats | None:
        """Only the columns that are strictly inside their bounds count."""
        if deltas is None or not self.plan.factorable:
            return None
        terms = self.penalty.terms(self.whole)
        pairs = zip((terms.lower < deltas) & (deltas < terms.upper), lams, strict=True)
        return np.concatenate(
            [self._spectrum(self.whole, kept, lam).degrees_of_freedom(lam[None]) for kept, lam in pairs]
        )

    def _spectrum(self, rowset: RowSet, kept: Mask | None, lam: float) -> Spectrum:
        return SpectralSolver.at_one_strength(rowset, self.penalty, kept).spectrum(lam)

    def _first_tied(self, index: int, lams: Floats) -> int:
        """From which strength on the columns whose penalty is negligible depend on each other."""
        rowset, terms = self.rowsets[index], self._problems[index][0].terms
        l2, first = terms.l2, len(lams)
        lost = (lams[:, None] <= terms.negligible_below(rowset.norms)) | (l2 == 0)
        while first and (lams[first - 1] == 0 or (lost[first - 1] & (l2 > 0)).any()):
            spectrum = self._spectrum(rowset, kept := lost[first - 1], 0.0)
            if spectrum.rank == len(spectrum.columns):
                break
            first = int(np.argmax((lost == kept).all(axis=1))) if l2.any() else first - 1
        return first

    def _break_ties(self, index: int, fits: PathFits, lams: Floats) -> PathFits:
        if (first := self._first_tied(index, lams)) == len(lams):
            return fits
        rowset = self.rowsets[index]
        values = fits.dense()
        for problem in self._problems[index]:
            if not self._is_unique(problem, best := values[first:, problem.target]):
                self._least_norms(rowset, problem.target, best)
        return Fits.through_means(rowset, np.arange(len(rowset.norms)), values, fits.gaps)

    def _is_unique(self, problem: Problem, best: Floats) -> bool:
        """Equally good fits share their gradient, so a column whose bound is binding stays there in all of them."""
        rowset, terms = problem.rowset, problem.terms
        if self.penalty.matrix is not None:
            return False
        (gradient,) = gradients([problem], [(np.arange(best.shape[1]), best)], rough=False)
        least = BINDING * rowset.norms * (problem.yy**0.5 + np.abs(best) @ rowset.norms)[:, None]
        binding = ((best == terms.upper) & (gradient > least)) | ((best == terms.lower) & (gradient < -least))
        loose = terms.movable & ~binding.all(axis=0)
        if np.count_nonzero(loose) > rowset.moments.rows:
            return False
        spectrum = self._spectrum(rowset, loose, 0.0)
        return spectrum.rank == len(spectrum.columns)

    def _least_norms(self, rowset: RowSet, target: int, best: Floats) -> None:
        """Replace each row of `best` by the coefficients of least penalty that give the same fitted values."""
        terms, d, scales = self.penalty.terms(rowset), best.shape[1], self.penalty.scales(rowset)
        sizes, squares = self.penalty.size(scales, best), rowset.moments.squares[d + target]
        if not (sizes.min() and best.any()):
            return
        lams = TIE_BREAKER * squares / (rowset.weight * sizes.min()) * np.array(APPROACH)
        deltas = L1Solver([rowset], self.penalty, self.plan).solve(lams)[0].dense()[-1, target]
        # With those bounds held, the other columns restore the best fit by the least move: from the penalty's
        # centre or, if that crosses a bound, from where the ridge left them.
        A, inside = rowset.factor()[:, :d], np.flatnonzero((terms.lower < deltas) & (deltas < terms.upper))
        centred, left = deltas.copy(), np.arange(len(best))
        centred[inside] = 0 if self.penalty.overhang is None else -self.penalty.overhang[inside]
        for start in [centred] * (self.penalty.matrix is None) + [deltas]:
            problem = A[:, inside], A @ (best[left] - start).T, terms.l2[inside], rowset.noise[inside]
            step = from_factor(inside, *problem, rowset.moments.rows - rowset.intercept, unpenalized=True)
            candidates = np.tile(start, (len(left), 1))
            candidates[:, inside] += step.coefs(np.zeros(1))[0]
            candidates = np.clip(candidates, terms.lower, terms.upper)
            same = np.linalg.norm((best[left] - candidates) @ A.T, axis=1) <= SAME_FIT * squares**0.5
            same &= self.penalty.size(scales, candidates) <= sizes[left]
            best[left[same]], left = candidates[same], left[~same]
            if not len(left):
                break
