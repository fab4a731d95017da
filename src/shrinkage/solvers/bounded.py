"""Ridge and least squares within bounds: the active set, and at lam = 0 the least norm among the best fits."""

from collections.abc import Sequence

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.design import Sample
from shrinkage.solvers.fits import Fits
from shrinkage.solvers.krylov import needs_iteration
from shrinkage.solvers.penalty import Penalty
from shrinkage.solvers.piecewise import PiecewiseSolver
from shrinkage.solvers.ridge import RidgeSolver
from shrinkage.solvers.spectrum import Spectrum
from shrinkage.solvers.spectrum_by_factor import from_factor

# A ridge whose penalty is this share of the null loss finds the bounds that hold in the limit.
TIE_BREAKER = 1e-10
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
        return fits if lams[-1] > 0 or not self.factorable else [self._break_ties(*each) for each in enumerate(fits)]

    def _break_ties(self, index: int, fits: Fits) -> Fits:
        sample, spectrum = self.samples[index], self.unbounded.spectrum(0.0, index)
        d = len(sample.norms)
        if len(spectrum.stiffness) == len(spectrum.columns):
            return fits
        values, factor, terms = fits.dense(d), sample.factor(), self.penalty.terms(sample)
        for target, best in enumerate(values[-1]):
            size = sample.weight * float(self.penalty.size(self.penalty.scales(sample), best))
            if not (size and best.any()):
                continue
            squares = sample.moments.squares[d + target]
            lams = TIE_BREAKER * squares / size * np.logspace(10, 0, 11)
            moves = PiecewiseSolver([sample], self.penalty, self._tol).solve(lams)[0].dense(d)[-1, target]
            # With those bounds held, the other columns restore the best fit by the least move: from the penalty's
            # centre or, if that crosses a bound, from where the ridge left them.
            inside = np.flatnonzero((terms.lower < moves) & (moves < terms.upper))
            centred = moves.copy()
            centred[inside] = 0 if self.penalty.overhang is None else -self.penalty.overhang[inside]
            for candidate in [centred] * (self.penalty.matrix is None) + [moves]:
                missing = factor[:, :d] @ (best - candidate)
                problem = factor[:, inside], missing[:, None], terms.l2[inside], sample.noise[inside]
                step = from_factor(inside, *problem, sample.moments.rows - sample.intercept, unpenalized=True)
                candidate[inside] += step.fits(np.zeros(1)).values[0, 0]
                candidate = np.clip(candidate, terms.lower, terms.upper)
                if np.linalg.norm(factor[:, :d] @ (best - candidate)) <= SAME_FIT * squares**0.5:
                    best[:] = candidate
                    break
        return Fits(np.arange(d), values, fits.gaps)
