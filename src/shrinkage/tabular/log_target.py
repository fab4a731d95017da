"""From a fit to the target's log back to its own units.

The exponential of a prediction is a median. Times Duan's smearing factor, the average exponential of the residuals, it
is a mean.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block
from shrinkage.designs.rowset import Selection
from shrinkage.designs.source import add
from shrinkage.features.wild import without_rows
from shrinkage.tables.rows import Rows
from shrinkage.tabular.means import FoldFit, Means


def retransformed(rows: Rows, fits: Sequence[FoldFit], wild: Indices) -> tuple[float | None, ...]:
    """The smearing factor, and the RMSE of the median and of the mean, on the fits' test rows. None if it overflows."""
    sums = np.zeros(5)
    for encoding in {id(fit.encoding): fit.encoding for fit in fits}.values():
        own = [(fit.test, fit.means) for fit in fits if fit.encoding is encoding]
        sums += without_rows(rows.source(encoding), wild).reduce(partial(_sums, own), add)
    with np.errstate(all="ignore"):
        factor, errors, products, squares = sums[1:] / sums[0]
        of_mean = np.maximum(errors - 2 * (factor - 1) * products + (factor - 1) ** 2 * squares, 0)
    return tuple(float(each) if np.isfinite(each) else None for each in (factor, errors**0.5, of_mean**0.5))


def _sums(fits: list[tuple[Selection, Means]], block: Block) -> Floats:
    """Weighted sums of 1, y / m, (y − m)², (y − m) m and m², where m is the predicted median."""
    total = np.zeros(5)
    for test, means in fits:
        weights = test.weights(block)
        if len(rows := np.flatnonzero(weights)):
            with np.errstate(all="ignore"):
                y, m = np.exp(block.Y[rows, 0]), np.exp(means(block.X[rows])[:, 0])
                total += np.array([np.ones(len(y)), y / m, (y - m) ** 2, (y - m) * m, m * m]) @ weights[rows]
    return total
