"""Where blocks of rows live. A source runs a function on each block and merges the results."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Floats, Indices, Mask, Matrix
from shrinkage.designs.block import CHUNK, Block
from shrinkage.designs.dense import DenseBlock
from shrinkage.designs.sparse import SparseBlock
from shrinkage.display.progress import task
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.runtime.threads import checkpoint, parallel_map, spans

T = TypeVar("T")
U = TypeVar("U")
_Read: TypeAlias = tuple[T, list[Block]] | None  # some rows' result and their thinned rows; None for no rows

# Rows behind a table of residual quantiles: enough to place any of them within half a percent.
THINNED_ROWS = 20_000
# Fewer rows are kept of wide data, to hold about this many numbers.
THINNED_NUMBERS = 1_000_000
# One LAPACK call on square data may take as long as on oblong data with this many times the cells.
SQUARE_BULK = 5
GOLDEN_STEP = np.uint64(0x9E3779B97F4A7C15)  # the golden ratio's fraction of 2⁶⁴
# Each reader of a stream holds about 200 MB, and each result that waits to be merged a matrix for each fold.
MOST_READERS, WAITING_PRODUCTS = 2, 500_000


def make_block(X: Matrix, Y: Floats, weights: Floats, positions: Indices, keys: Any = None) -> Block:
    return (SparseBlock if sp.issparse(X) else DenseBlock)(X, Y, weights, positions, keys)


def unlabelled_block(X: Matrix) -> Block:
    """New rows, which have no targets."""
    n = X.shape[0]
    return make_block(X, np.empty((n, 0)), np.ones(n), np.arange(n))


def joined_blocks(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    X, Y, weights, positions, keys = zip(*((b.X, b.Y, b.weights, b.positions, b.keys) for b in blocks), strict=True)
    whole, join = sp.vstack(X, format="csr") if sp.issparse(X[0]) else np.concatenate(X), np.concatenate
    block = make_block(whole, join(Y), join(weights), join(positions), None if keys[0] is None else join(keys))
    offsets = [each.offset for each in blocks if each.offset is not None]
    return block.with_offset(join(offsets)) if offsets else block


def precision_of(dtype: np.dtype[Any]) -> float:
    """The relative spacing of the numbers that the user's data was stored in."""
    return max(EPSILON, float(np.finfo(dtype).eps)) if dtype.kind == "f" else EPSILON


def column_precision(X: Matrix) -> float | Floats:
    """`precision_of` for each column. Whole numbers that the type holds exactly have not been rounded at all."""
    if (precision := precision_of(X.dtype)) == EPSILON:
        return precision
    if sp.issparse(X):
        rounded, values = X.astype(np.float64), X.data
        rounded.data = ((values != np.rint(values)) | (np.abs(values) > 2 / precision)).astype(np.float64)
        return np.where(np.asarray(rounded.sum(axis=0)).ravel(), precision, EPSILON)
    exact = np.arange(X.shape[1])
    for rows in spans(len(X), X.size // CHUNK):  # A fraction soon shows, so most columns are read only briefly.
        values = X[rows, exact]
        exact = exact[((values == np.rint(values)) & (np.abs(values) <= 2 / precision)).all(axis=0)]
    return np.where(np.isin(np.arange(X.shape[1]), exact), EPSILON, precision)


def spread_evenly(positions: Indices, share: float) -> Mask:
    """A share of the positions that follows no period that data may have."""
    return positions.astype(np.int64, copy=False).view(np.uint64) * GOLDEN_STEP <= min(int(share * 2**64), 2**64 - 1)


@dataclass(frozen=True)
class Shape:
    rows: int
    columns: int
    targets: int = 1
    sparse: bool = False
    keyed: bool = False  # whether the blocks carry group keys
    precision: float | Floats = EPSILON  # the relative rounding of X as stored, or of each column
    names: tuple[str, ...] | None = None
    scales: Floats | None = None  # what standardizing uses for a column in place of its own; NaN for none
    target_names: tuple[str, ...] | None = None
    classes: tuple[Any, ...] | None = None  # their labels, where the target is the number of a class
    timed: bool = False  # whether the keys are times, not groups
    copies: float = 1  # how many rows stand for each observation, where it has altered copies

    @property
    def bulk(self) -> int:
        """The cells, counted more where the data is nearly square: it then takes longer to factor."""
        return max(self.rows * self.columns, SQUARE_BULK * min(self.rows, self.columns) ** 2)

    @property
    def thinned_rows(self) -> int:
        return max(THINNED_ROWS // 10, min(THINNED_ROWS, THINNED_NUMBERS // self.columns))

    def thinned(self, block: Block) -> Indices:
        """The block's share of a bounded sample of all rows, spread evenly by position."""
        if self.rows <= self.thinned_rows:
            return np.arange(block.n_rows)
        return np.flatnonzero(spread_evenly(block.positions, self.thinned_rows / self.rows))

    def thinned_blocks(self, block: Block) -> list[Block]:
        """The same rows, in a form that adds."""
        return [block.subset(self.thinned(block))]


class Source(ABC):
    shape: Shape
    block: Block | None = None  # all rows, where they are in memory

    @abstractmethod
    def reduce(self, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """One pass. `merge` gets earlier rows first, and must not change its arguments."""

    def reduce_thinned(self, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """The same for a function that looks only at `shape.thinned` rows, which may save the pass."""
        return self.reduce(function, merge)

    def sample(self) -> "Memory":
        """The thinned rows, in memory."""
        shape = self.shape
        block = joined_blocks(self.reduce_thinned(shape.thinned_blocks, operator.add))
        block.positions = np.arange(block.n_rows)
        return Memory(block, replace(shape, rows=block.n_rows))

    def map(self, function: Callable[[Block], Block], shape: Shape) -> "Source":
        """The source whose blocks are `function` of these."""
        return Memory(function(self.block), shape) if self.block is not None else _Mapped(self, function, shape)


class Memory(Source):
    """Arrays that can be indexed, memory-mapped ones included."""

    block: Block

    def __init__(self, block: Block, shape: Shape) -> None:
        self.block, self.shape = block, shape

    def reduce(self, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        return function(self.block)


class Stream(Source):
    """Parts in row order, each of which gives its blocks again and again, one at a time."""

    def __init__(self, parts: Sequence[Callable[[], Iterable[Block]]], shape: Shape) -> None:
        self._parts, self.shape = parts, shape
        self._thinned: Block | None = None

    def reduce(self, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        def of_block(block: Block) -> _Read[T]:
            checkpoint()
            result, rows = function(block), self.shape.thinned(block) if self._thinned is None else ()
            advance(block.n_rows)
            return result, [block.subset(np.asarray(rows))] if len(rows) else []

        def join(first: _Read[T], second: _Read[T]) -> _Read[T]:
            return (merge(first[0], second[0]), first[1] + second[1]) if first and second else first or second

        def of_part(part: Callable[[], Iterable[Block]]) -> _Read[T]:
            return functools.reduce(join, (of_block(block) for block in part() if block.n_rows), None)

        with task("Reading rows", self.shape.rows) as advance:
            read = functools.reduce(join, each_part(of_part, self._parts, self.shape.columns))
        assert read is not None
        total, thinned = read
        if thinned:
            self._thinned = joined_blocks(thinned)
        return total

    def reduce_thinned(self, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        return self.reduce(function, merge) if self._thinned is None else function(self._thinned)


def each_part(function: Callable[[U], T], parts: Sequence[U], columns: int) -> Iterator[T]:
    """`map` over parts of a table, some side by side. The wider the table, the fewer results may wait."""
    together = max(1, WAITING_PRODUCTS // columns**2)
    for first in range(0, len(parts), together):
        yield from parallel_map(function, parts[first : first + together], np.inf, MOST_READERS)


class _Mapped(Source):
    def __init__(self, source: Source, function: Callable[[Block], Block], shape: Shape) -> None:
        self._source, self._function, self.shape = source, function, shape

    def _after(self, function: Callable[[Block], T]) -> Callable[[Block], T]:
        first = self._function  # The closure may be sent to workers, so it must not hold the source.
        return lambda block: function(first(block))

    def reduce(self, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        return self._source.reduce(self._after(function), merge)

    def reduce_thinned(self, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        return self._source.reduce_thinned(self._after(function), merge)


def add(first: Floats, second: Floats) -> Floats:
    """A `merge` for arrays."""
    return first + second


def add_each(first: list[Any], second: list[Any]) -> list[Any]:
    """A `merge` for lists of things that add."""
    return [a + b for a, b in zip(first, second, strict=True)]


def join_each(first: list[Any], second: list[Any]) -> list[Any]:
    """A `merge` for lists of arrays with an entry for each row."""
    return [np.concatenate(pair) for pair in zip(first, second, strict=True)]
