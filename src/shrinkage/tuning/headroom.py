"""Whether weaker penalties than a grid's last could still lower the held-out error.

The curve itself cannot say: behind a dominant column, or columns of larger scale, it has local minima and plateaus.
So the last fit's residual is tested for signal that the columns could still explain. With few rows the test has
little power, so until the curve has clearly risen, any residual that they could explain is reason to go on.
"""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from shrinkage.arrays import Floats, Mask
from shrinkage.solvers.base import PathSolver
from shrinkage.solvers.fits import Fits, PathFits
from shrinkage.solvers.plan import Method

# A smaller share of the held-out error is not worth seeking.
WORTH_SEEKING = 1e-3
# Noise alone gives a χ² statistic. It must be exceeded by this many standard deviations.
DEVIATIONS = 3
# Cross-products cannot tell a smaller share of a column's sum of squares from zero.
DEPENDENT = 1e-12


class Headroom:
    def __init__(self, solver: PathSolver) -> None:
        self._solver, self._rowset, self._terms = solver, solver.whole, solver.penalty.terms(solver.whole)

    def remains(self, lam: float, fits: PathFits, errors: Floats, level: Mask) -> bool:
        """From the fits to all rows that end at `lam`, each target's least held-out error so far, and whether its
        curve ends `level` with that, to within a standard error."""
        last, rowset = fits.pick(np.full(len(errors), len(fits.gaps) - 1)), self._rowset
        if self._solver.plan.spectral:
            spectrum = self._solver.spectrum(lam)
            shrunk = 1 - spectrum.filters(lam)
            gains, degrees = shrunk**2 @ spectrum.loadings**2, np.full(len(errors), (shrunk**2).sum())
        else:
            gains, degrees = self._score_tests(last, errors * rowset.weight / rowset.moments.rows)
        statistics = gains * rowset.moments.rows / rowset.weight
        significant = statistics > errors * (degrees + DEVIATIONS * np.sqrt(2 * degrees))
        return bool(((significant | level) & (gains > WORTH_SEEKING * errors * rowset.weight)).any())

    def _score_tests(self, last: Fits, noise: Floats) -> tuple[Floats, Floats]:
        """The sum of squares that the columns could still explain, and how many of them it takes."""
        rowset, v, usable = self._rowset, last.dense()[0], self._terms.movable & self._rowset.varies
        d, norms = len(usable), np.where(usable, rowset.norms, np.inf)
        gradients = self._solver.gradients(last)
        blocked = ((gradients > 0) & (v >= self._terms.upper)) | ((gradients < 0) & (v <= self._terms.lower))
        scaled = np.where(blocked, 0, gradients / norms)
        # One at a time: each column counts for what it has beyond the most that noise would give any of them.
        best = (scaled**2).max(axis=1) - 2 * np.log(d) * noise
        inactive = np.count_nonzero(usable & (v == 0), axis=1) if not self._solver.penalty.is_ridge else usable.sum()
        affordable = rowset.design.has_cross or self._solver.plan.method is Method.NEWTON
        if affordable and not blocked.any() and usable.any():
            # All together, which also sees what only a difference of correlated columns explains.
            factor, order, rank, _ = lapack.dpstrf(rowset.cross()[:d, :d] / norms / norms[:, None], DEPENDENT)
            explained = solve_triangular(factor[:rank, :rank], scaled[:, order[:rank] - 1].T, trans="T")
            total, degrees = (explained**2).sum(axis=0), np.maximum(inactive - (usable.sum() - rank), 1)
        else:
            total, degrees = (scaled**2).sum(axis=1), np.maximum(inactive, 1)
        alone = (best > noise) & (total < noise * (degrees + DEVIATIONS * np.sqrt(2 * degrees)))
        return np.where(alone, best, total), np.where(alone, 0, degrees)
