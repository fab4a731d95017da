"""Predictors that all but equal the target. They make the held-out error look good, and are missing when needed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shrinkage.arrays import Floats
from shrinkage.tables.encoding.columns import Category, Numeric
from shrinkage.tables.encoding.encoding import Encoding
from shrinkage.tables.reading.batch import Batch

FEWEST_ROWS = 10  # and half as many that differ from the target's median; in fewer, columns agree by chance
# The share of the target's variation that a copy leaves unexplained.
SAME_UNITS = 0.01
RESCALED = 0.001  # after a change of units, a log, or a name for each value: honest predictors come close too
ROWS_PER_LEVEL = 5  # Levels with fewer would explain any target.


@np.errstate(all="ignore")
def copies_of_target(sample: Sequence[Batch], encoding: Encoding, y: Floats) -> list[str]:
    """The names of such predictors, going by some rows and their targets."""
    if len(y) < FEWEST_ROWS or 2 * np.count_nonzero(y != np.median(y)) < FEWEST_ROWS:
        return []
    numeric = [column for column in encoding.used if isinstance(column, Numeric) and column.role != "date"]
    X = np.hstack([_numbers(batch, numeric) for batch in sample])
    present = np.isfinite(X).sum(axis=1)
    same = (np.nansum((X - y) ** 2, axis=1) <= SAME_UNITS * np.var(y) * present) & (2 * present > len(y))
    for pair in (X, y), (X, np.log(y)), (np.log(X), y):
        same |= _unexplained(*pair) <= RESCALED
    copies = [column.name for column, copy in zip(numeric, same, strict=True) if copy]
    for column in encoding.used:
        if isinstance(column, Category):
            levels = np.concatenate([next(column.encode(batch, None)) for batch in sample])
            copies += [column.name] * _renames(levels, y)
    return copies


def _numbers(batch: Batch, columns: Sequence[Numeric]) -> Floats:
    """(columns, rows)"""
    cells = batch.cells([column.name for column in columns])
    return np.reshape([column.read(batch, each) for column, each in zip(columns, cells, strict=True)], (-1, len(batch)))


def _unexplained(X: Floats, y: Floats) -> Floats:
    """1 − r² for each row of X, over the entries that both have; NaN if those are under half."""
    both = np.isfinite(X) & np.isfinite(y)
    count = both.sum(axis=1, keepdims=True)
    dx, dy = (np.where(both, v - np.where(both, v, 0).sum(axis=1, keepdims=True) / count, 0) for v in (X, y))
    explained = (dx * dy).sum(axis=1) ** 2 / ((dx * dx).sum(axis=1) * (dy * dy).sum(axis=1))
    return np.where(2 * count[:, 0] > len(y), 1 - explained, np.nan)


def _renames(levels: NDArray[Any], y: Floats) -> bool:
    """Whether a category's levels are just names for the target's values."""
    _, codes, sizes = np.unique(levels, return_inverse=True, return_counts=True)
    means = np.bincount(codes, y) / sizes
    few = len(sizes) <= min(len(y) / ROWS_PER_LEVEL, 2 * len(np.unique(y)))
    return bool(few and np.var(y - means[codes]) <= RESCALED * np.var(y))
