"""A source's rows dealt into cells, and samples made of cells.

Each side of each fold is a set of cells, so one pass that summarizes the cells serves every fold, nested ones too.
"""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.block import Block, Partition, chunks
from shrinkage.designs.root import root_of
from shrinkage.designs.source import Source
from shrinkage.designs.summary import FEW_TARGETS, CellSummaries, Summary
from shrinkage.memory import require_memory
from shrinkage.native import EPSILON
from shrinkage.threads import checkpoint, parallel_map

# A column is trusted to this many units in its last stored place, and to so many more of its own spread
# for what factorizing adds. Repeated values round alike, so one-hot columns lose up to 150.
STORED_ROUNDING = 1.5
COMPUTED_ROUNDING = 1000
# Shorter columns count as constant: their squares are about to underflow.
UNDERFLOW = 1e-140
# With every mean within this many standard deviations of zero, products may skip centring.
TAME_OFFSET = 100
# Up to this many multiply-adds, QR is quick enough, and it keeps two or three digits more.
CHEAP_QR = 5e7
# All folds share their cells' QR. With up to this many columns a cell, that beats a few passes for each fold.
SHARED_QR = 35


def one_cell(block: Block) -> Indices:
    return np.zeros(block.n_rows, np.intp)


class Design:
    def __init__(self, source: Source, partition: Partition = one_cell, n_cells: int = 1) -> None:
        self.source, self.partition, self.n_cells = source, partition, n_cells
        self.has_cross = False
        self._summaries: CellSummaries | None = None
        self._factors: list[Floats] | None = None
        self._lock = threading.RLock()

    @classmethod
    def of_factors(cls, source: Source, summaries: CellSummaries, factors: list[Floats]) -> "Design":
        """A design whose cells have been read already."""
        design = cls(source, n_cells=len(factors))
        design._summaries, design._factors = summaries, factors
        return design

    @property
    def cross_numbers(self) -> int:
        """The memory that cross-products take: two sets to merge, and a solver's own matrices."""
        shape = self.source.shape
        return (2 * self.n_cells + 6) * shape.columns * (shape.columns + shape.targets)

    def everything(self) -> "Sample":
        return Sample(self, np.ones(self.n_cells))

    def summaries(self, *, cross: bool) -> CellSummaries:
        if (self.has_cross or not cross) and self._summaries is not None:
            return self._summaries
        with self._lock:
            if self._summaries is None or (cross and not self.has_cross):
                partition, cells = self.partition, self.n_cells
                if cross:
                    require_memory(self.cross_numbers, f"Summarizing {self.source.shape.columns:,} columns")
                with np.errstate(invalid="ignore", over="ignore"):
                    summaries = self.source.reduce(
                        lambda block: block.summarize(block.labels(partition), cells, cross=cross),
                        CellSummaries.merged,
                    )
                self._require_sound(summaries)
                self._summaries, self.has_cross = summaries, cross
            return self._summaries

    def _require_sound(self, summaries: CellSummaries) -> None:
        shape, squares = self.source.shape, summaries.squares.sum(axis=0)
        if not squares.max() < np.inf:
            found = self.source.reduce(Block.first_non_finite, lambda first, second: first or second)
            raise ValueError(describe_non_finite(found, shape.names))
        if squares.min() > UNDERFLOW**2:
            return
        if not summaries.totals[:, 0].any():
            raise ValueError("sample_weight is zero for every row, so there is nothing to fit.")
        sizes = np.sqrt(squares) + np.abs(summaries.means[:, 0]).max(axis=0)
        for name, part in ("X", sizes[: shape.columns]), ("y", sizes[shape.columns :]):
            if 0 < part.max() < UNDERFLOW:
                raise ValueError(f"{name} holds values so small (below 1e-140) that their products underflow.")

    def factors(self, columns: Indices | None) -> list[Floats]:
        """For each cell, a short matrix with the cross-products of its centred [X[:, columns] Y], by QR."""
        if columns is not None:
            return self._factor_cells(columns)
        with self._lock:
            self._factors = self._factors or self._factor_cells(np.arange(self.source.shape.columns))
            return self._factors

    def _factor_cells(self, columns: Indices) -> list[Floats]:
        shape, width = self.source.shape, len(columns) + self.source.shape.targets
        height = min(shape.rows, self.n_cells * width)
        require_memory(8 * height * width, f"An exact factorization of {len(columns):,} columns")
        function = partial(_factor_block, self.partition, self.summaries(cross=False).means, columns)
        return self.source.reduce(function, lambda a, b: [triangle(pair) for pair in zip(a, b, strict=True)])


@dataclass(frozen=True)
class Selection:
    """A sample's rows, in a form that can travel to the blocks."""

    partition: Partition
    counts: Floats

    def weights(self, block: Block) -> Floats:
        return self.counts[block.labels(self.partition)] * block.weights


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of some cells, each cell taken `counts` times, centred on their own mean if there is an intercept."""

    design: Design
    counts: Floats
    intercept: bool = True
    unshifted: "Sample | None" = None  # the same rows before `shrink_toward` was taken from the targets

    @property
    def source(self) -> Source:
        return self.design.source

    @cached_property
    def selection(self) -> Selection:
        return Selection(self.design.partition, self.counts)

    @cached_property
    def weight(self) -> float:
        return float(self.counts @ self.design.summaries(cross=False).totals[:, 0])

    @cached_property
    def moments(self) -> Summary:
        return self.design.summaries(cross=False).pooled(self.counts, intercept=self.intercept, cross=False)

    def summary(self) -> Summary:
        """The moments with the cross-products, which are not kept: they are large and quick to pool again."""
        return self.design.summaries(cross=True).pooled(self.counts, intercept=self.intercept, cross=True)

    @cached_property
    def norms(self) -> Floats:
        """The length of each centred, weighted column of X."""
        return np.sqrt(self.moments.squares[: self.source.shape.columns])

    @cached_property
    def noise(self) -> Floats:
        """For each column of X, the length below which what is left of it is rounding."""
        stored = STORED_ROUNDING * self.source.shape.precision
        offsets = np.abs(self.moments.centre[0, : len(self.norms)]) * (stored * self.moments.weight**0.5)
        return np.asarray(offsets + (stored + COMPUTED_ROUNDING * EPSILON) * self.norms)

    @cached_property
    def varies(self) -> Mask:
        return self.norms > self.noise + UNDERFLOW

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
        return root_of(self.summary().cross, self.moments.centre, rows)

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


def adapted(samples: Sequence[Sample], *, intercept: bool, shift: Floats | None) -> list[Sample]:
    """The same samples for a model with or without an intercept, and with X·shift taken from the targets."""
    plain = [s if s.intercept == intercept else replace(s, intercept=intercept) for s in samples]
    if shift is None:
        return plain
    source = samples[0].source.map(lambda block: block.shifted(shift), samples[0].source.shape)
    designs = {s.design: Design(source, s.design.partition, s.design.n_cells) for s in samples}
    return [Sample(designs[s.design], s.counts, intercept, s) for s in plain]


def prepare(samples: Iterable[Sample], *, cross: bool) -> None:
    """Make the samples' passes now, on all threads, before folds are handed to one thread each."""
    for sample in samples:
        sample.design.summaries(cross=cross)


def triangle(parts: Iterable[Floats]) -> Floats:
    """The parts stacked, and reduced by QR if that makes them shorter."""
    stacked = np.concatenate(list(parts))
    return np.asarray(np.linalg.qr(stacked, mode="r")) if len(stacked) > stacked.shape[1] else stacked


def describe_non_finite(found: tuple[int, int, float] | None, names: Sequence[str] | None) -> str:
    """Why a sum over the data is not finite, given what `Block.first_non_finite` found."""
    if found is None:
        return "The data holds values so large (beyond 1e150) that their products overflow; rescale it."
    row, column, value = found
    name = column if names is None else repr(names[column])
    return f"X contains {'NaN' if np.isnan(value) else 'infinity'} in column {name}, row {row} (counting from 0)."


def _factor_block(partition: Partition, means: Floats, columns: Indices, block: Block) -> list[Floats]:
    width = len(columns) + block.Y.shape[1]
    labels = np.where(block.weights > 0, block.labels(partition), -1)

    def of_cell(cell: int) -> Floats:
        def of_rows(rows: Indices) -> Floats:
            checkpoint()
            values = np.hstack([block.take(rows, columns, means[cell]), block.targets(rows, means[cell])])
            return triangle([values * np.sqrt(block.weights[rows])[:, None]])

        rows = np.flatnonzero(labels == cell)
        factor = np.empty((0, width))
        for many in chunks(rows, width // 16, 128 * width):
            pieces = list(chunks(many, width, 8 * width))
            factor = triangle([factor, *parallel_map(of_rows, pieces, 4 * len(many) * width**2)])
        return factor

    return parallel_map(of_cell, range(len(means)), 4 * block.n_rows * width * min(width, block.n_rows))
