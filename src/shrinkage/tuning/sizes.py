"""The choice of a subset's size: by held-out error, or by an information criterion."""

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.rowset import RowSet
from shrinkage.solvers.fits import Fits
from shrinkage.tuning.search import PERFECT, TIED


def at_sizes(fits: Fits, sizes: range) -> Fits:
    """A row set that ran out of useful columns keeps its last fit at larger sizes."""
    return fits.at(np.minimum(sizes, len(fits.gaps) - 1)).compact()


def information(criterion: str, rowset: RowSet, n: float, rss: Floats, degrees: Indices) -> Floats:
    """n·log(RSS/n) plus 2 (AIC) or log n (BIC) for each of a fit's `degrees` of freedom. n counts observations.

    With enough columns to fit any y exactly, both would fall without end. Then each step also pays what the best
    of the remaining columns would gain if all were noise, and sizes beyond n/2 are ruled out.
    """
    forced, added = int(degrees[0]), degrees - degrees[0]
    free = max(0, int(rowset.varies.sum()) - forced)
    floor = max(PERFECT * float(rowset.moments.squares[-1]), float(np.finfo(float).tiny))
    values = n * np.log(np.maximum(rss, floor) / rowset.weight)
    values += (2 if criterion == "aic" else np.log(max(n, 1))) * (forced + added + rowset.intercept)
    if free + forced + rowset.intercept >= n:
        steps = np.arange(added[-1])
        gains = 2 * np.log(np.maximum(free - steps, 1)) * n / np.maximum(n - forced - steps - 2, 1)
        values += np.append(0, np.cumsum(gains))[added]
        values[added > max(0, n - forced) / 2 * (1 + TIED)] = np.inf
    return np.asarray(values)


def least(values: Floats, n: float) -> int:
    """The smallest size whose criterion is the least, up to rounding."""
    return int(np.argmax(values <= values.min() + TIED * n))
