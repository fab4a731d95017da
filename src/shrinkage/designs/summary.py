"""Mergeable summaries of rows: total weight, means, and centred cross-products of the columns of [X Y].

A mean is kept as two numbers, a rounded value and its remainder, so that an offset of 1e9 costs no digits.
Summaries are only ever added (Chan's update); subtracting one from a total would lose digits.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.runtime.arithmetic import two_sum
from shrinkage.runtime.compiler import compact, helper
from shrinkage.runtime.lanes import LANES, gathered_square, store_vector

# Up to this many targets are included in the symmetric product; with more, Y's own cross-products are skipped.
FEW_TARGETS = 8


class Summary(NamedTuple):
    """One row set's moments, about `centre`: its mean, or zero for a model with no intercept. Read it only."""

    weight: float
    rows: int  # those of positive weight
    mean: Floats  # (d + t,)
    centre: Floats  # (2, d + t): value and remainder
    squares: Floats  # (d + t,)
    cross: Floats  # (d or more, d + t), or no rows when only moments were asked for


@dataclass(frozen=True, slots=True)
class CellSummaries:
    """One summary for each cell, stacked. Kernels fill these arrays in place."""

    totals: Floats  # (cells, 2): weight and number of rows
    means: Floats  # (cells, 2, d + t)
    squares: Floats  # (cells, d + t)
    cross: Floats  # (cells, 0 or d or d + t, d + t)

    @classmethod
    def empty(cls, cells: int, columns: int, targets: int, *, cross: bool) -> "CellSummaries":
        width = columns + targets
        height = 0 if not cross else width if targets <= FEW_TARGETS else columns
        shapes = (2,), (2, width), (width,), (height, width)
        return cls(*(np.zeros((cells, *shape)) for shape in shapes))

    @property
    def arrays(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.totals, self.means, self.squares, self.cross

    def merged(self, other: "CellSummaries") -> "CellSummaries":
        """Both sets of rows, cell by cell."""
        total = CellSummaries(*(array.copy() for array in self.arrays))
        total.absorb(other)
        return total

    def absorb(self, other: "CellSummaries") -> None:
        _absorb(*self.arrays, *other.arrays, np.eye(len(self.totals)))

    def pooled(self, counts: Floats, *, intercept: bool, cross: bool) -> Summary:
        """The summary of the row set that holds each cell `counts` times."""
        height, width = self.cross.shape[1] * cross, self.cross.shape[2]
        if intercept and len(used := counts.nonzero()[0]) == 1 and counts[used[0]] == 1:
            totals, centre, squares, products = (array[used[0]] for array in self.arrays)  # A cell is its own summary.
        else:
            total = CellSummaries(*(np.zeros((1, *shape)) for shape in ((2,), (2, width), (width,), (height, width))))
            _absorb(*total.arrays, *self.arrays, counts[None])
            totals, centre, squares, products = (array[0] for array in total.arrays)
        weight, mean = float(totals[0]), centre[0]
        if not intercept:
            squares += weight * mean**2
            products += np.outer(weight * mean[:height], mean)
            centre = np.zeros_like(centre)
        return Summary(weight, int(totals[1]), mean, centre, squares, products[:height])


@helper
def move_mean(mean: Floats, weight: float, other: Floats, other_weight: float, bridge: Floats) -> None:
    """Make `mean` that of both sets of rows.

    Their joint cross-products exceed the sum of their own by the outer product of `bridge`, which is filled.
    """
    share = other_weight / (weight + other_weight)
    rest = weight / (weight + other_weight)
    root = np.sqrt(weight * share)
    high, low, other_high, other_low = mean[0], mean[1], other[0], other[1]
    for j in range(len(bridge)):
        bridge[j] = (other_high[j] - high[j]) + (other_low[j] - low[j])
    # Moving from the heavier side keeps the step short.
    from_high, from_low, part = (other_high, other_low, -rest) if share > rest else (high, low, share)
    for j in range(len(bridge)):
        high[j], low[j] = two_sum(from_high[j], from_low[j] + part * bridge[j])
        bridge[j] *= root


@helper
def mirror(cross: Floats, first: int) -> None:
    """Copy the upper triangle to the lower, in the square that starts at column `first`."""
    (size, width), whole = cross.shape, len(cross) // LANES * LANES
    for top in range(0, whole, LANES):
        for left in range(0, top, LANES):
            for lane, line in enumerate(gathered_square(cross, left * width + first + top, width)):
                store_vector(cross, (top + lane) * width + first + left, line)
    for i in range(size):
        for j in range(i // LANES * LANES * (i < whole), i):
            cross[i, first + j] = cross[j, first + i]


@compact
def _absorb(
    totals: Floats,
    means: Floats,
    squares: Floats,
    cross: Floats,
    their_totals: Floats,
    their_means: Floats,
    their_squares: Floats,
    their_cross: Floats,
    counts: Floats,
) -> None:
    """Add their cell c to our cell k, counts[k, c] times."""
    cells, width = their_squares.shape
    bridges = np.empty((cells if cross.shape[1] else 1, width))  # Only cross-products need them all at once.
    for k in range(len(counts)):
        for c in range(cells):
            weight = counts[k, c] * their_totals[c, 0]
            if weight > 0:
                bridge = bridges[c % len(bridges)]
                move_mean(means[k], totals[k, 0], their_means[c], weight, bridge)
                totals[k, 0] += weight
                totals[k, 1] += their_totals[c, 1]
                for j in range(width):
                    squares[k, j] += counts[k, c] * their_squares[c, j] + bridge[j] ** 2
        for i in range(cross.shape[1]):  # Row by row, so that the sum stays in cache.
            ours = cross[k, i]
            for c in range(cells):
                count = counts[k, c]
                if count * their_totals[c, 0] > 0:
                    theirs, bridge, height = their_cross[c, i], bridges[c], bridges[c, i]
                    for j in range(width):
                        ours[j] += count * theirs[j] + height * bridge[j]
