"""Ridge and least squares within bounds: the active set, and the least norm among the best fits where lam is too
faint to choose.
"""

from collections.abc import Sequence

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.sample import Sample
from shrinkage.solvers.fits import Fits
from shrinkage.solvers.krylov import needs_iteration
from shrinkage.solvers.penalty import Penalty
from shrinkage.solvers.piecewise import PiecewiseSolver
from shrinkage.solvers.problem import Problem
from shrinkage.solvers.ridge import RidgeSolver
from shrinkage.solvers.screening import gradients
from shrinkage.solvers.spectrum import Spectrum
from shrinkage.solvers.spectrum_by_factor import from_factor

# A penalty below this share of a column's square is lost, or nearly, in the rounding of cross-products.
LOST = 1e-9
# A ridge whose penalty is this share of the null loss finds the bounds that hold in the limit. Stronger ones
# lead to it.
TIE_BREAKER, APPROACH = 1e-10, (1e9, 1e7, 1e5, 1.0)
# A gradient of this share of the greatest possible is neither rounding nor a lost penalty's.
PRESSED = 1e-7
# Two fits are equally good if their fitted values agree to this share of the target's length.
SAME_FIT = 1e-10


class BoundedRidgeSolver(PiecewiseSolver):
    def __init__(self, samples: Sequence[Sample], penalty: Penalty, tol: float, *, one_strength: bool) -> None:
        super().__init__(samples, penalty, tol, one_strength=one_strength)
        self._tol, self.factorable = tol, not needs_iteration(samples[0].source, leave_one_out=False)
        self.unbounded = RidgeSolver(samples, penalty, one_strength=True)  # Of bounds, it heeds only those that fix.

    def inside_bounds(self, moves: Floats, lam: float) -> Spectrum:
        """The first sample's spectrum at one strength, of the columns that `moves` leaves strictly inside them."""
        terms = self.penalty.terms(self.samples[0])
        inside = (terms.lower < moves) & (moves < terms.upper)
        return RidgeSolver(self.samples[:1], self.penalty, one_strength=True, kept=inside).spectrum(lam)

    def solve(self, lams: Floats) -> list[Fits]:
        fits = super().solve(lams)
        return [self._break_ties(index, each, lams) for index, each in enumerate(fits)] if self.factorable else fits

    def _first_tied(self, index: int, lams: Floats) -> int:
        """From which strength on the columns whose penalty is lost depend on each other."""
        sample, l2 = self.samples[index], self._problems[index][0].terms.l2
        lost = np.outer(lams, l2) <= LOST * sample.norms**2
        first = len(lams)
        while first and (lams[first - 1] == 0 or (lost[first - 1] & (l2 > 0)).any()):
            if (kept := lost[first - 1]).all():
                spectrum = self.unbounded.spectrum(0.0, index)
            else:
                spectrum = RidgeSolver([sample], self.penalty, one_strength=True, kept=kept).spectrum(0.0)
            if spectrum.rank == len(spectrum.columns):
                break
            first = int(np.argmax((lost == kept).all(axis=1))) if l2.any() else first - 1
        return first

    def _break_ties(self, index: int, fits: Fits, lams: Floats) -> Fits:
        if (first := self._first_tied(index, lams)) == len(lams):
            return fits
        sample = self.samples[index]
        values = fits.dense(len(sample.norms))
        for problem in self._problems[index]:
            if not self._is_unique(problem, best := values[first:, problem.target]):
                self._least_norms(sample, problem.target, best)
        return Fits(np.arange(len(sample.norms)), values, fits.gaps)

    def _is_unique(self, problem: Problem, best: Floats) -> bool:
        """Equally good fits share their gradient, so a column that it presses to a bound rests there in all of them."""
        sample, terms = problem.sample, problem.terms
        if self.penalty.matrix is not None:
            return False
        (gradient,) = gradients([problem], [(np.arange(best.shape[1]), best)], rough=False)
        least = PRESSED * sample.norms * (problem.yy**0.5 + np.abs(best) @ sample.norms)[:, None]
        pressed = ((best == terms.upper) & (gradient > least)) | ((best == terms.lower) & (gradient < -least))
        loose = terms.movable & ~pressed.all(axis=0)
        if np.count_nonzero(loose) > sample.moments.rows:
            return False
        spectrum = RidgeSolver([sample], self.penalty, one_strength=True, kept=loose).spectrum(0.0)
        return spectrum.rank == len(spectrum.columns)

    def _least_norms(self, sample: Sample, target: int, best: Floats) -> None:
        """Replace each row of `best` by the coefficients of least penalty that give the same fitted values."""
        terms, d, scales = self.penalty.terms(sample), best.shape[1], self.penalty.scales(sample)
        sizes, squares = self.penalty.size(scales, best), sample.moments.squares[d + target]
        if not (sizes.min() and best.any()):
            return
        lams = TIE_BREAKER * squares / (sample.weight * sizes.min()) * np.array(APPROACH)
        moves = PiecewiseSolver([sample], self.penalty, self._tol).solve(lams)[0].dense(d)[-1, target]
        # With those bounds held, the other columns restore the best fit by the least move: from the penalty's
        # centre or, if that crosses a bound, from where the ridge left them.
        A, inside = sample.factor()[:, :d], np.flatnonzero((terms.lower < moves) & (moves < terms.upper))
        centred, left = moves.copy(), np.arange(len(best))
        centred[inside] = 0 if self.penalty.overhang is None else -self.penalty.overhang[inside]
        for start in [centred] * (self.penalty.matrix is None) + [moves]:
            problem = A[:, inside], A @ (best[left] - start).T, terms.l2[inside], sample.noise[inside]
            step = from_factor(inside, *problem, sample.moments.rows - sample.intercept, unpenalized=True)
            candidates = np.tile(start, (len(left), 1))
            candidates[:, inside] += step.fits(np.zeros(1)).values[0]
            candidates = np.clip(candidates, terms.lower, terms.upper)
            same = np.linalg.norm((best[left] - candidates) @ A.T, axis=1) <= SAME_FIT * squares**0.5
            same &= self.penalty.size(scales, candidates) <= sizes[left]
            best[left[same]], left = candidates[same], left[~same]
            if not len(left):
                break
