"""The rule by which forward selection and matching pursuit choose their next column.

With columns of unit length, `left` is the sum of squares that remains of each after projecting out the chosen ones,
and `gradients` is its product with the residual. Forward selection takes the greatest gradient²/left, which is the
fall in the residual sum of squares, and matching pursuit the greatest gradient².
"""

from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.runtime.compiler import kernel
from shrinkage.solvers.subsets.projection import LEAST_NOISE

# Gains this close are tied, and the earlier column wins, so that rounding never decides.
TIED_GAINS = 1e-9
# Near an exact fit, tied gains can leave very different residuals. Those must agree to this share too,
TIED_RESIDUALS = 1e-6
GAIN_ROUNDING = 1e-13  # apart from this much times the residual's length, where y's is 1.


class Step(NamedTuple):
    first: int  # of the columns that tie for the greatest gain
    best: int  # the first of them that leaves the least residual
    gains: Floats  # of every column; −1 where `left` is not above its floor


def forward_step(gradients: Floats, left: Floats, floor: Floats, rss: float, *, by_gradient: bool) -> Step | None:
    """None if every column depends on the chosen ones."""
    column, best, second = _rate(gradients, left, floor, by_gradient, gains := np.empty(len(gradients)))
    least = best * (1 - TIED_GAINS) - LEAST_NOISE**2
    if best < 0 or second < least:
        return None if best < 0 else Step(column, column, gains)
    tied = np.flatnonzero(gains >= least)
    falls = gradients[tied] ** 2 / left[tied]
    margin = TIED_RESIDUALS * max(rss - falls.max(), 0) + GAIN_ROUNDING * max(rss, 0) ** 0.5
    return Step(int(tied[0]), int(tied[np.argmax(falls >= falls.max() - margin)]), gains)


@kernel
def _rate(gradients: Floats, left: Floats, floor: Floats, by_gradient: bool, gains: Floats) -> tuple[int, float, float]:
    """Fill in the gains, which are -1 for dependent columns. Returns the best column, its gain and the next."""
    for j in range(len(gains)):
        gains[j] = gradients[j] ** 2 / (1.0 if by_gradient else left[j]) if left[j] > floor[j] else -1.0
    column, best, second = 0, -1.0, -1.0
    for j in range(len(gains)):
        if gains[j] > second:
            column, best, second = (j, gains[j], best) if gains[j] > best else (column, best, gains[j])
    return column, best, second
