"""The gradients of many least-squares fits over all columns, from one pass."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block
from shrinkage.designs.rowset import RowSet, Selection
from shrinkage.designs.source import add
from shrinkage.runtime.threads import parallel_map


class _Query(NamedTuple):
    """Fits whose residuals are wanted."""

    rows: Selection
    centre: Floats
    target: int
    columns: Indices
    values: Floats


def loss_gradients(fits: Sequence[tuple[RowSet, int, Indices, Floats]], *, rough: bool = False) -> Floats:
    """Aᵀ(z − A v), stacked, for each row set, target, columns and rows of v. With `rough`, single precision will do."""
    queries = []
    for rowset, target, columns, values in fits:
        used = values.any(axis=0)
        queries.append(_Query(rowset.selection, rowset.moments.centre, target, columns[used], values[:, used]))
    ends, first = np.cumsum([len(query.values) for query in queries]), fits[0][0]
    return first.source.reduce(partial(_gradients, queries, ends, first.centre_for_products, rough), add)


def _gradients(queries: list[_Query], ends: Indices, centre: Floats | None, rough: bool, block: Block) -> Floats:
    rows, residuals = np.arange(block.n_rows), np.empty((ends[-1], block.n_rows))

    def fill(index: int) -> None:
        query = queries[index]
        ours = residuals[ends[index] - len(query.values) : ends[index]]
        fitted = block.project(rows, query.columns, query.centre, query.values.T)
        np.subtract(block.targets(slice(None), query.centre)[:, query.target], fitted.T, out=ours)
        ours *= query.rows.weights(block)

    parallel_map(fill, range(len(queries)), block.n_rows * sum(5 * query.values.size for query in queries))
    return block.correlate(residuals, centre, rough=rough)
