"""Row sets: sets of a design's cells, such as all rows or one side of a fold."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.block import Block, Partition
from shrinkage.designs.cholesky_root import root_of
from shrinkage.designs.design import UNDERFLOW, Design, triangle
from shrinkage.designs.source import Source
from shrinkage.designs.summary import FEW_TARGETS, Summary
from shrinkage.runtime.arithmetic import EPSILON

# A column is trusted to this many units in its last stored place, and to so many more of its own spread
# for what factorizing adds. Repeated values round alike, so one-hot columns lose up to 150.
STORED_ROUNDING = 1.5
COMPUTED_ROUNDING = 1000
# A direction with this share of its column's length is kept even if a short float type could have made it by
# rounding, as with years in float16. It is too long to inflate a coefficient.
LONGEST_ROUNDING = 0.02
# With every mean within this many standard deviations of zero, products may skip centring.
MOST_UNCENTRED = 100
# Up to this many multiply-adds, QR is quick enough, and it keeps two or three digits more.
CHEAP_QR = 5e7
# All folds share their cells' QR. With up to this many columns a cell, that beats a few passes for each fold.
SHARED_QR = 35


@dataclass(frozen=True)
class Selection:
    """A row set in a form that can be sent to the blocks."""

    partition: Partition
    counts: Floats

    def weights(self, block: Block, rows: Indices | slice = slice(None)) -> Floats:
        return self.counts.take(block.labels(self.partition)[rows], axis=-1) * block.weights[rows]


@dataclass(frozen=True, eq=False)
class RowSet:
    """The rows of some cells, each cell taken `counts` times, centred on their own mean if there is an intercept."""

    design: Design
    counts: Floats
    intercept: bool = True
    original: "RowSet | None" = None  # the same rows before X·shrink_toward was taken from the targets

    @property
    def source(self) -> Source:
        return self.design.source

    @property
    def unshifted(self) -> "RowSet":
        return self.original or self

    def with_intercept(self, intercept: bool) -> "RowSet":
        return self if intercept == self.intercept else replace(self, intercept=intercept)

    @cached_property
    def selection(self) -> Selection:
        return Selection(self.design.partition, self.counts)

    @cached_property
    def moments(self) -> Summary:
        return self.design.summaries(cross=False).pooled(self.counts, intercept=self.intercept, cross=False)

    def cross(self) -> Floats:
        """The centred cross-products: (d or more, d + t). They may be large, so each call pools them again."""
        return self.design.summaries(cross=True).pooled(self.counts, intercept=self.intercept, cross=True).cross

    @property
    def weight(self) -> float:
        return self.moments.weight

    def observations(self, frequency_weights: bool) -> float:
        """How many there are: the rows of positive weight, unless a weight is a count of rows."""
        return self.weight if frequency_weights else self.moments.rows / self.source.shape.copies

    @cached_property
    def norms(self) -> Floats:
        """The length of each centred, weighted column of X."""
        return np.sqrt(self.moments.squares[: self.source.shape.columns])

    @cached_property
    def noise(self) -> Floats:
        """For each column of X, the length below which what is left of it is rounding."""
        sizes = STORED_ROUNDING * (np.abs(self.moments.centre[0, : len(self.norms)]) * self.weight**0.5 + self.norms)
        stored = np.minimum(self.source.shape.precision * sizes, LONGEST_ROUNDING * self.norms)
        return np.asarray(np.maximum(stored, EPSILON * sizes) + COMPUTED_ROUNDING * EPSILON * self.norms)

    @cached_property
    def varies(self) -> Mask:
        return self.norms > self.noise + UNDERFLOW

    @cached_property
    def null_squares(self) -> Floats:
        """Each target's own weighted sum of squares, against which gaps are measured. Never zero."""
        d = self.source.shape.columns
        squares = self.unshifted.moments.squares[d:]
        for fallback in () if squares.all() else (self.moments.squares[d:], self.weight, 1.0):
            squares = np.where(squares, squares, fallback)
        return squares

    @cached_property
    def centre_for_products(self) -> Floats | None:
        """What `Block.correlate` must take from X. Residuals sum to zero, so small offsets cancel."""
        return self.moments.centre if self.largest_offset > MOST_UNCENTRED else None

    @cached_property
    def largest_offset(self) -> float:
        """How many standard deviations the furthest column's centre lies from zero."""
        return self._in_deviations(self.moments.centre[0, : len(self.norms)])

    @cached_property
    def cancels_digits(self) -> bool:
        """Whether the implicit centring of sparse rows does."""
        if not self.source.shape.sparse or self.largest_offset <= MOST_UNCENTRED:
            return False
        block = self.source.block
        return block is None or self._in_deviations(block.implicit_offsets(self.moments.centre)) > MOST_UNCENTRED

    def _in_deviations(self, offsets: Floats) -> float:
        ratios = np.abs(offsets) / np.where(self.varies, self.norms, np.inf)
        return float(ratios.max(initial=0) * self.moments.weight**0.5)

    @cached_property
    def quick_factor(self) -> Floats | None:
        """`factor()` from the cross-products, where they are known and little is lost in them. Read it only."""
        shape, block = self.source.shape, self.source.block
        if not self.design.has_cross or shape.targets > FEW_TARGETS or self.cancels_digits:
            return None
        rows = None if block is None else (block, self.selection.weights(block))
        return root_of(self.cross(), self.moments.centre, rows)

    def factor(self, columns: Indices | None = None) -> Floats:
        """A short matrix with the cross-products of the centred [X[:, columns] Y], and the digits that they lose."""
        d, cells = self.source.shape.columns, self.design.summaries(cross=False)
        costly = self.moments.rows > 2 * d and self.moments.rows * d * d > CHEAP_QR
        costly &= d > SHARED_QR * self.design.n_cells
        kept = slice(None) if columns is None else np.r_[columns, d : cells.squares.shape[1]]
        if (columns is None or 2 * len(columns) > d) and costly and self.quick_factor is not None:
            return self.quick_factor[:, kept].copy()
        used = np.flatnonzero(self.counts * cells.totals[:, 0])
        between = (cells.means[used] - self.moments.centre).sum(axis=1)[:, kept]
        between *= np.sqrt(self.counts[used] * cells.totals[used, 0])[:, None]
        within = self.design.factors(columns)
        return triangle([*(within[c] * self.counts[c] ** 0.5 for c in used), between])


def rowsets_of(design: Design, counts: Floats, *, intercept: bool = True) -> list[RowSet]:
    """One for each row of `counts`."""
    return [RowSet(design, each, intercept) for each in np.ascontiguousarray(counts, float)]


def reweighted(selection: Selection, block: Block) -> Block:
    """The block with no weight on rows outside the selection."""
    return block.with_response(block.Y, selection.weights(block))


def shifted(rowsets: Sequence[RowSet], shift: Floats) -> list[RowSet]:
    """The same row sets with X·shift taken from the targets."""
    source = rowsets[0].source.map(lambda block: block.shifted(shift), rowsets[0].source.shape)
    designs = {each.design: Design(source, each.design.partition, each.design.n_cells) for each in rowsets}
    return [RowSet(designs[each.design], each.counts, each.intercept, each) for each in rowsets]


def prepare(rowsets: Iterable[RowSet], *, cross: bool) -> None:
    """Make the row sets' passes now, on all threads, before folds are handed to one thread each."""
    for design in dict.fromkeys(rowset.design for rowset in rowsets):
        design.summaries(cross=cross)
