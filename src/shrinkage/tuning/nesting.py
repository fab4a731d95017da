"""Folds within a fold's training rows, so that no row that scores a model helped to tune it."""

from functools import partial

import numpy as np

from shrinkage.arrays import Indices
from shrinkage.designs.block import Block, Partition
from shrinkage.designs.rowset import RowSet, prepare, reweighted, rowsets_of
from shrinkage.designs.source import Source
from shrinkage.solvers.routing import selects_from_summaries
from shrinkage.tuning.folds import Folds, distinct_keys, make_folds, of_cells

# Nested tuning multiplies the work by the number of inner folds, so many columns get fewer.
INNER_FOLDS = 5
FEWER_INNER_FOLDS = 3
MANY_COLUMNS = 100
HOLD_OUT_CELLS = 100


def prepared(folds: Folds) -> Folds:
    """The usable folds, after the one pass that serves every model."""
    prepare(folds.rowsets, cross=selects_from_summaries(folds.rowsets))
    return folds.usable()


def count_units(source: Source) -> int:
    """How many things folds can be made of: groups if there are any, and otherwise rows."""
    return len(distinct_keys(source)[0]) if source.shape.keyed else source.shape.rows


def hold_out(source: Source, share: float, seed: int) -> Folds:
    """One fold that holds out `share` of the rows or groups, to the nearest hundredth."""
    cells = max(2, min(HOLD_OUT_CELLS, count_units(source)))
    dealt = make_folds(source, cells, seed).whole.design.partition
    partition = partial(_among_first, dealt, min(max(1, round(share * cells)), cells - 1))
    return of_cells(source, partition, np.array([[1.0, 0.0]]), np.array([[0.0, 1.0]]))


def _among_first(partition: Partition, count: int, block: Block) -> Indices:
    return (partition(block) < count).astype(np.intp)


def inner_folds(folds: Folds, fold: int, seed: int) -> Folds | None:
    """Folds of one fold's training rows; None if those are a single row or group."""
    outer, inner = folds.trains[fold], folds.inside(fold)
    most = INNER_FOLDS if outer.source.shape.columns <= MANY_COLUMNS else FEWER_INNER_FOLDS
    pairs = [pair for pair in zip(inner.trains, inner.tests, strict=True) if all(side.weight > 0 for side in pair)]
    if len(pairs) < 2 or any(train.design is not outer.design for train in folds.trains):
        return _dealt_afresh(outer, most, seed)
    held = np.array([test.counts for _, test in pairs])
    is_partition = all((train.counts + test.counts == outer.counts).all() for train, test in pairs)
    if len(pairs) <= most or not is_partition or (held.sum(axis=0) > outer.counts).any():
        return Folds(outer, *zip(*pairs, strict=True))
    merged = np.array([part.sum(axis=0) for part in np.array_split(held, most)])
    return Folds(outer, rowsets_of(outer.design, outer.counts - merged), rowsets_of(outer.design, merged))


def _dealt_afresh(outer: RowSet, most: int, seed: int) -> Folds | None:
    """For a hold-out or the first of time-ordered folds, whose training rows the other folds do not divide."""
    source = outer.source.map(partial(reweighted, outer.selection), outer.source.shape)
    if (units := count_units(source)) < 2:
        return None
    folds = make_folds(source, min(most, units), seed)
    prepare(folds.rowsets, cross=outer.design.has_cross)
    return folds.usable() if sum(test.weight > 0 for test in folds.tests) > 1 else None
