"""Samples: sets of a design's cells, such as all rows or one side of a fold.

With few columns, the arithmetic on a sample takes less time than Python needs to ask for it. So samples come in
cohorts, whose moments are found side by side.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.block import Block, Partition
from shrinkage.designs.design import UNDERFLOW, Design, triangle
from shrinkage.designs.root import root_of
from shrinkage.designs.source import Source
from shrinkage.designs.summary import FEW_TARGETS, Summaries, Summary
from shrinkage.native import EPSILON

A = TypeVar("A", Floats, Mask)

# Where pooling one sample takes at most so many steps, so many form a cohort. Otherwise each is its own.
CHEAP_POOLING, MOST_MEMBERS = 150_000, 32
# A column is trusted to this many units in its last stored place, and to so many more of its own spread
# for what factorizing adds. Repeated values round alike, so one-hot columns lose up to 150.
STORED_ROUNDING = 1.5
COMPUTED_ROUNDING = 1000
# With every mean within this many standard deviations of zero, products may skip centring.
TAME_OFFSET = 100
# Up to this many multiply-adds, QR is quick enough, and it keeps two or three digits more.
CHEAP_QR = 5e7
# All folds share their cells' QR. With up to this many columns a cell, that beats a few passes for each fold.
SHARED_QR = 35


@dataclass(frozen=True)
class Selection:
    """The rows of a sample, or of several, in a form that can travel to the blocks."""

    partition: Partition
    counts: Floats

    def weights(self, block: Block, rows: Indices | slice = slice(None)) -> Floats:
        return self.counts.take(block.labels(self.partition)[rows], axis=-1) * block.weights[rows]


@dataclass(frozen=True, eq=False)
class Cohort:
    """Samples of one design. Every array has a row for each."""

    design: Design
    counts: Floats  # how often each cell is taken
    intercept: bool
    unshifted: "Cohort | None" = None  # the same rows before `shrink_toward` was taken from the targets

    @property
    def source(self) -> Source:
        return self.design.source

    def with_intercept(self, intercept: bool) -> "Cohort":
        return self if intercept == self.intercept else self._opposite

    @cached_property
    def _opposite(self) -> "Cohort":
        return replace(self, intercept=not self.intercept)

    @cached_property
    def moments(self) -> Summaries:
        """Several samples, being narrow, keep their cross-products too where those are known."""
        return self._pool(cross=self.design.has_cross and len(self.counts) > 1)

    def summaries(self) -> Summaries:
        """The moments with the cross-products, which for a lone sample may be large and are quick to pool again."""
        if len(self.counts) == 1:
            return self._pool(cross=True)
        return self.moments if self.moments.cross.size else self._pooled_late

    @cached_property
    def _pooled_late(self) -> Summaries:
        return self._pool(cross=True)

    def _pool(self, *, cross: bool) -> Summaries:
        return self.design.summaries(cross=cross).pooled(self.counts, intercept=self.intercept, cross=cross)

    @cached_property
    def weight(self) -> Floats:
        """As a column."""
        return self.moments.totals[:, :1]

    @cached_property
    def norms(self) -> Floats:
        """The length of each centred, weighted column of X."""
        return np.sqrt(self.moments.squares[:, : self.source.shape.columns])

    @cached_property
    def noise(self) -> Floats:
        """For each column of X, the length below which what is left of it is rounding."""
        stored = STORED_ROUNDING * self.source.shape.precision
        offsets = np.abs(self.moments.centre[:, 0, : self.norms.shape[1]]) * (stored * np.sqrt(self.weight))
        return np.asarray(offsets + (stored + COMPUTED_ROUNDING * EPSILON) * self.norms)

    @cached_property
    def varies(self) -> Mask:
        return self.norms > self.noise + UNDERFLOW

    @cached_property
    def null_squares(self) -> Floats:
        """Each target's own weighted sum of squares, against which gaps are measured. Never zero."""
        d = self.source.shape.columns
        squares = (self.unshifted or self).moments.squares[:, d:]
        if not squares.all():
            for fallback in self.moments.squares[:, d:], self.weight, 1.0:
                squares = np.where(squares, squares, fallback)
        return squares


class Sample:
    """The rows of some cells, each cell taken `counts` times, centred on their own mean if there is an intercept."""

    def __init__(self, cohort: Cohort, index: int) -> None:
        self.cohort, self.index = cohort, index
        self.design, self.source, self.intercept = cohort.design, cohort.source, cohort.intercept

    @property
    def counts(self) -> Floats:
        return self._own(self.cohort.counts)

    @property
    def unshifted(self) -> "Sample":
        return self if self.cohort.unshifted is None else Sample(self.cohort.unshifted, self.index)

    def with_intercept(self, intercept: bool) -> "Sample":
        return self if intercept == self.intercept else Sample(self.cohort.with_intercept(intercept), self.index)

    @cached_property
    def selection(self) -> Selection:
        return Selection(self.design.partition, self.counts)

    @property
    def weight(self) -> float:
        return self.cohort.weight.item(self.index)

    @cached_property
    def moments(self) -> Summary:
        return self.cohort.moments[self.index]

    def cross(self) -> Floats:
        """The centred cross-products: (d or more, d + t). Read them only."""
        return self._own(self.cohort.summaries().cross)

    @property
    def norms(self) -> Floats:
        return self._own(self.cohort.norms)

    @property
    def noise(self) -> Floats:
        return self._own(self.cohort.noise)

    @property
    def varies(self) -> Mask:
        return self._own(self.cohort.varies)

    @property
    def null_squares(self) -> Floats:
        return self._own(self.cohort.null_squares)

    def _own(self, rows: A) -> A:
        own: A = rows[self.index]
        return own

    @cached_property
    def centre_for_products(self) -> Floats | None:
        """What `Block.correlate` must take from X. Residuals sum to zero, so small offsets drop out unaided."""
        return self.moments.centre if self.largest_offset > TAME_OFFSET else None

    @cached_property
    def largest_offset(self) -> float:
        """How many standard deviations the furthest column's centre lies from zero."""
        offsets = np.abs(self.moments.centre[0, : len(self.norms)]) / np.where(self.varies, self.norms, np.inf)
        return float(offsets.max(initial=0) * self.moments.weight**0.5)

    @cached_property
    def quick_factor(self) -> Floats | None:
        """`factor()` from the cross-products, where they are known and little is lost in them. Read it only."""
        shape, block = self.source.shape, self.source.block
        if (
            not self.design.has_cross
            or shape.targets > FEW_TARGETS
            or (shape.sparse and self.largest_offset > TAME_OFFSET)
        ):
            return None
        rows = None if block is None else (block, self.selection.weights(block))
        return root_of(self.cross(), self.moments.centre, rows)

    def factor(self, columns: Indices | None = None) -> Floats:
        """A short matrix with the cross-products of the centred [X[:, columns] Y], and the digits that they lose."""
        d, cells = self.source.shape.columns, self.design.summaries(cross=False)
        costly = self.moments.rows > 2 * d and self.moments.rows * d * d > CHEAP_QR
        costly &= d > SHARED_QR * self.design.n_cells
        if columns is None and costly and self.quick_factor is not None:
            return self.quick_factor.copy()
        used = np.flatnonzero(self.counts * cells.totals[:, 0])
        kept = slice(None) if columns is None else np.r_[columns, d : cells.squares.shape[1]]
        between = (cells.means[used] - self.moments.centre).sum(axis=1)[:, kept]
        between *= np.sqrt(self.counts[used] * cells.totals[used, 0])[:, None]
        within = self.design.factors(columns)
        return triangle([*(within[c] * self.counts[c] ** 0.5 for c in used), between])


def intercepts_for(centre: Floats, columns: Indices, coefs: Floats) -> Floats:
    """The intercepts that go with coefficients of shape (..., targets, columns), fitted about `centre`."""
    offsets, targets = coefs @ centre[:, columns].T, centre[:, -coefs.shape[-2] :]
    result: Floats = (targets[0] - offsets[..., 0]) + (targets[1] - offsets[..., 1])
    return result


def samples_of(design: Design, counts: Floats, *, intercept: bool = True) -> list[Sample]:
    """One for each row of `counts`."""
    shape = design.source.shape
    size = MOST_MEMBERS if design.n_cells * (shape.columns + shape.targets) ** 2 <= CHEAP_POOLING else 1
    cohorts = [Cohort(design, counts[first : first + size], intercept) for first in range(0, len(counts), size)]
    return [Sample(cohort, index) for cohort in cohorts for index in range(len(cohort.counts))]


def shifted(samples: Sequence[Sample], shift: Floats) -> list[Sample]:
    """The same samples with X·shift taken from the targets."""
    source = samples[0].source.map(lambda block: block.shifted(shift), samples[0].source.shape)
    designs = {s.design: Design(source, s.design.partition, s.design.n_cells) for s in samples}
    cohorts = {s.cohort: Cohort(designs[s.design], s.cohort.counts, s.intercept, s.cohort) for s in samples}
    return [Sample(cohorts[s.cohort], s.index) for s in samples]


def prepare(samples: Iterable[Sample], *, cross: bool) -> None:
    """Make the samples' passes now, on all threads, before folds are handed to one thread each."""
    for design in dict.fromkeys(sample.design for sample in samples):
        design.summaries(cross=cross)
