"""Scales for columns that are mostly zero.

Such a column's standard deviation is about the size of its non-zero values times the root of their share. Dividing
by it removes the units, but also makes a rare word's coefficient far cheaper than a common one's. Dividing the
standard deviation by that root leaves only the units. Where those are alike, as in TF-IDF, the sizes that remain
were chosen on purpose, and are best left alone.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Floats
from shrinkage.designs.block import Block, chunks
from shrinkage.designs.rowset import RowSet, Selection
from shrinkage.designs.source import add
from shrinkage.penalties.elastic_net import Penalty

# The two scalings are worth comparing where columns are this sparse on average, and their shares this uneven.
MOSTLY_ZERO, UNEVEN = 0.2, 2.5
# Columns whose non-zero values differ in size by no more than this are taken to share a unit.
ONE_UNIT = 30.0
# Dense rows that tell whether all are worth counting.
GLANCE = 64


def nonzero_inflation(rowset: RowSet) -> Floats:
    """What multiplies each column's standard deviation."""
    weights = rowset.source.reduce(partial(_nonzero_weights, rowset.selection), add)
    return np.sqrt(rowset.weight / np.where(weights > 0, weights, rowset.weight))


def rival_scaling(rowset: RowSet) -> Callable[[Penalty], Penalty] | None:
    """The change to a standardized penalty that `standardize="auto"` also tries, if any is worth trying."""
    if (inflation := _uneven_inflation(rowset)) is None:
        return None
    sizes = (rowset.norms * inflation)[rowset.varies]
    if sizes.max() <= ONE_UNIT * sizes.min():
        return lambda penalty: replace(penalty, standardize=False)
    return lambda penalty: replace(penalty, inflation=inflation)


def _uneven_inflation(rowset: RowSet) -> Floats | None:
    """`nonzero_inflation`, if it could change the fit much. A table's encoding sets its indicators' scales itself."""
    source, block = rowset.source, rowset.source.block
    if source.shape.scales is not None or not rowset.varies.any():
        return None
    if not source.shape.sparse and (
        block is None or np.mean(block.X[:: 1 + block.n_rows // GLANCE] != 0) > 2 * MOSTLY_ZERO
    ):
        return None
    inflation = nonzero_inflation(rowset)
    shares = inflation[rowset.varies] ** -2.0
    # Half of all entries lie in columns at least this full.
    ranked = np.sort(shares)
    typical = ranked[np.searchsorted(np.cumsum(ranked), ranked.sum() / 2)]
    return inflation if shares.mean() < MOSTLY_ZERO and typical > UNEVEN * np.quantile(shares, 0.25) else None


def _nonzero_weights(selection: Selection, block: Block) -> Floats:
    weights = selection.weights(block)
    if sp.issparse(block.X):
        return np.asarray(weights @ (block.X != 0))
    return np.asarray(
        np.sum(
            [weights[rows] @ (block.X[rows] != 0) for rows in chunks(np.arange(block.n_rows), block.n_columns)], axis=0
        )
    )
