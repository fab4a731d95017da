"""A few rows of the Gram matrices of many row sets, from one pass and without forming any of them."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.block import Block
from shrinkage.designs.rowset import RowSet, Selection
from shrinkage.designs.source import add

# The rows that are multiplied together hold about this many numbers.
BATCH_NUMBERS = 4_000_000


def gram_rows(whole: RowSet, wanted: Sequence[tuple[RowSet, int]]) -> Floats:
    """For each row set and column, its products with all of [X y]: (len(wanted), d + 1). Column d is y.

    A centred column sums to zero, so the other side of the product may take the centre of `whole` for all row sets.
    """
    queries = [(rowset.selection, rowset.moments.centre, column) for rowset, column in wanted]
    return whole.source.reduce(partial(_products, queries, whole.centre_for_products), add)


def _products(queries: list[tuple[Selection, Floats, int]], common: Floats | None, block: Block) -> Floats:
    d, rows, size = block.n_columns, np.arange(block.n_rows), max(1, BATCH_NUMBERS // block.n_rows)
    products = np.empty((len(queries), d + 1))
    for first in range(0, len(queries), size):
        batch = queries[first : first + size]
        columns = np.array([min(column, d - 1) for _, _, column in batch])
        vectors = np.ascontiguousarray(block.take(rows, columns, np.zeros((2, d))).T)
        for k, (selection, centre, column) in enumerate(batch):
            y = block.targets(slice(None), centre)[:, 0]
            vectors[k] = y if column == d else vectors[k] - centre[0, column] - centre[1, column]
            vectors[k] *= selection.weights(block)
            products[first + k, d] = vectors[k] @ y
        products[first : first + size, :d] = block.correlate(vectors, common)
    return products
