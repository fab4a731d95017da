"""Members' out-of-fold predictions, reduced to a few rows that any linear model can be fitted to.

A fold's predictions P and targets y matter only through the cross-products of [1 P y]. For linear members those
follow from the fold's summary. A few weighted pseudo-observations with the same cross-products then replace it.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block, chunks
from shrinkage.designs.rowset import RowSet, Selection
from shrinkage.designs.source import Memory, Shape, add_each, make_block
from shrinkage.tuning.betas import height
from shrinkage.tuning.errors import TRUSTED_SHARE
from shrinkage.tuning.folds import ByPosition, Folds, of_cells

# Among unit columns, cross-products hold only rounding in directions with less than this share of the largest.
ROUNDING_SHARE = 1e-13


def products_of_rows(values: Floats, weights: Floats) -> Floats:
    """The cross-products of [1 values]."""
    values = np.column_stack([np.ones(len(values)), values])
    return np.asarray(values.T @ (values * weights[:, None]))


def products_of_betas(betas: Floats, folds: Folds) -> list[Floats]:
    """For betas (members, folds, d + 1), each fold's products of [1 P y], about its training rows' mean of y."""
    d = betas.shape[-1] - 1
    queries = []
    for k, (train, test) in enumerate(zip(folds.trains, folds.tests, strict=True)):
        columns = np.flatnonzero(betas[:, k, :d].any(axis=0))
        heights = np.array([height(beta, train) for beta in betas[:, k]])
        queries.append((test.selection, train.moments.centre, columns, betas[:, k, columns].T, heights))
    products = [_from_summary(test, *query[1:]) for test, query in zip(folds.tests, queries, strict=True)]
    if any(each is None for each in products):
        return folds.whole.source.reduce(partial(_from_block, queries), add_each)
    return [each for each in products if each is not None]


def _from_summary(test: RowSet, centre: Floats, columns: Indices, coefs: Floats, heights: Floats) -> Floats | None:
    if not test.design.has_cross:
        return None
    summary, kept = test.moments, np.append(columns, -1)
    change = np.zeros((len(kept), len(heights) + 1))
    change[:-1, :-1], change[-1, -1] = coefs, 1
    cross = change.T @ test.cross()[np.ix_(kept, kept)] @ change
    if (cross.diagonal() < TRUSTED_SHARE * (summary.squares[kept] @ change**2)).any():
        return None
    means = (summary.centre - centre).sum(axis=0)[kept] @ change + np.append(heights, 0)
    products = products_of_rows(means[None], np.array([summary.weight]))
    products[1:, 1:] += cross
    return products


def _from_block(queries: Sequence[tuple[Selection, Floats, Indices, Floats, Floats]], block: Block) -> list[Floats]:
    totals = []
    for selection, centre, columns, coefs, heights in queries:
        weights, total = selection.weights(block), np.zeros((len(heights) + 2,) * 2)
        for rows in chunks(np.flatnonzero(weights), len(heights)):
            values = np.hstack([block.project(rows, columns, centre, coefs) + heights, block.targets(rows, centre)])
            total += products_of_rows(values, weights[rows])
        totals.append(total)
    return totals


def pseudo_folds(products: Sequence[Floats], folds: Folds) -> Folds:
    """Rows of predictions and targets with each fold's `products`, in folds that each leave one of those out."""
    blocks, weights = [], []
    for each, train in zip(products, folds.trains, strict=True):
        weight, means = each[0, 0], each[0, 1:] / each[0, 0]
        cross = each[1:, 1:] - weight * np.outer(means, means)
        lengths = np.sqrt(each.diagonal()[1:])
        safe = np.where(lengths > 0, lengths, 1)
        values, vectors = np.linalg.eigh(cross / safe / safe[:, None])
        values[values < ROUNDING_SHARE * len(values)] = 0
        steps = (vectors * np.sqrt(values * len(values) / weight)).T * lengths
        blocks.append(train.moments.centre[0, -1] + (means + train.moments.centre[1, -1] + np.vstack([steps, -steps])))
        weights.append(np.full(2 * len(steps), weight / (2 * len(steps))))
    rows, count = np.vstack(blocks), len(blocks)
    block = make_block(rows[:, :-1].copy(), rows[:, -1:].copy(), np.concatenate(weights), np.arange(len(rows)))
    copies = len(rows) / sum(test.observations(False) for test in folds.tests)
    source = Memory(block, Shape(block.n_rows, block.n_columns, copies=copies))
    cells = ByPosition(np.repeat(np.arange(count), len(blocks[0])))
    tests = np.eye(count)[: count * (count > 1)]
    return of_cells(source, cells, 1 - tests, tests)
