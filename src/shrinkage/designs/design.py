"""A source's rows dealt into cells.

Each side of each fold is a set of cells, so one pass that summarizes the cells serves every fold, nested ones too.
"""

import threading
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block, Partition, chunks
from shrinkage.designs.source import Source
from shrinkage.designs.summary import CellSummaries
from shrinkage.runtime.memory import require_memory
from shrinkage.runtime.threads import checkpoint, parallel_map

# Shorter columns count as constant: their squares are about to underflow.
UNDERFLOW = 1e-140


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
