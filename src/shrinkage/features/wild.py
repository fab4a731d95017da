"""Wild cells: values, such as one typed 100 times too large, that lie beyond what a column's own tail could give.

Distances from the median are taken to have a Pareto tail, whose index comes from the next largest ones (Hill's
estimator). The gaps between their logs are then exponential, so a heavy tail is allowed long gaps.
"""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block
from shrinkage.designs.source import Source

TAIL, FEWEST_ROWS = 20, 30
# At most this many cells at each end of a column, and this share of its rows.
MOST_WILD, LARGEST_SHARE = 5, 0.01
# A gap must be this many times the tail's index, which a real tail gives once in hundreds, and at least this ratio.
GAP, LEAST_RATIO = 6.0, 2.5
# One wild target harms every prediction, and there is only one such column to raise a false alarm.
TARGET_GAP = 4.5


def wild_cells(x: Floats, gap: float = GAP) -> Indices:
    """The rows of one column's wild values."""
    present = np.flatnonzero(~np.isnan(x))
    if len(present) < FEWEST_ROWS:
        return np.empty(0, np.intp)
    apart = x[present] - np.median(x[present])
    most = int(min(MOST_WILD, 1 + LARGEST_SHARE * len(present)))
    return present.take(np.concatenate([_beyond_gap(apart, most, gap), _beyond_gap(-apart, most, gap)]))


def _beyond_gap(distances: Floats, most: int, gap: float) -> Indices:
    count = min(most + TAIL + 1, len(distances) // 3)
    top = np.argpartition(-distances, count)[:count]
    top = top[np.argsort(-distances[top])]
    logs = np.log(distances[top][distances[top] > 0])
    for wild in range(min(most, len(logs) - 6), 0, -1):  # A column of a few values, or mostly of one, has no tail.
        index = (logs[wild:-1] - logs[-1]).mean()
        if logs[wild - 1] - logs[wild] > max(gap * index, np.log(LEAST_RATIO * (1 if index else 4))):
            return top[:wild]
    return top[:0]


def wild_rows(columns: Sequence[Floats], y: Floats | None) -> dict[int, int]:
    """Each row with a wild cell, and its column; y comes last. A row that is wild in two is taken to be real."""
    found: dict[int, list[int]] = {}
    for column, rows in enumerate([*map(wild_cells, columns), *([] if y is None else [wild_cells(y, TARGET_GAP)])]):
        for row in rows.tolist():
            found.setdefault(row, []).append(column)
    return {row: own[0] for row, own in sorted(found.items()) if len(own) == 1}


def without_rows(source: Source, positions: Iterable[int]) -> Source:
    """The same source, in which the rows at these positions have no weight."""
    left_out = np.fromiter(positions, np.intp)
    return source.map(partial(zero_weights, left_out), source.shape) if len(left_out) else source


def zero_weights(positions: Indices, block: Block) -> Block:
    return block.with_response(block.Y, block.weights * ~np.isin(block.positions, positions))
