"""Where blocks of rows live. A source runs a function on each block and merges the results."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Floats, Indices, Matrix
from shrinkage.designs.block import Block
from shrinkage.designs.dense import DenseBlock
from shrinkage.designs.sparse import SparseBlock
from shrinkage.display.progress import task
from shrinkage.native import EPSILON
from shrinkage.threads import checkpoint

T = TypeVar("T")

# Rows behind a table of residual quantiles: enough to place any of them within half a percent.
THINNED_ROWS = 20_000
# Fewer rows are kept of wide data, to hold about this many numbers.
THINNED_NUMBERS = 1_000_000
GOLDEN_RATIO = (1 + 5**0.5) / 2


def make_block(X: Matrix, Y: Floats, weights: Floats, positions: Indices, keys: Any = None) -> Block:
    return (SparseBlock if sp.issparse(X) else DenseBlock)(X, Y, weights, positions, keys)


def unlabelled_block(X: Matrix) -> Block:
    """New rows, which have no targets."""
    n = X.shape[0]
    return make_block(X, np.empty((n, 0)), np.ones(n), np.arange(n))


def precision_of(dtype: np.dtype[Any]) -> float:
    """The relative spacing of the numbers that the user's data was stored in."""
    return max(EPSILON, float(np.finfo(dtype).eps)) if dtype.kind == "f" else EPSILON


@dataclass(frozen=True)
class Shape:
    rows: int
    columns: int
    targets: int = 1
    sparse: bool = False
    keyed: bool = False  # whether the blocks carry group keys
    precision: float = EPSILON
    names: tuple[str, ...] | None = None
    scales: Floats | None = None  # what standardizing uses for a column in place of its own; NaN for none

    def thinned(self, block: Block) -> Indices:
        """The block's share of a bounded sample of all rows, spread evenly by position."""
        wanted = max(THINNED_ROWS // 10, min(THINNED_ROWS, THINNED_NUMBERS // self.columns))
        if self.rows <= wanted:
            return np.arange(block.n_rows)
        spread = block.positions * GOLDEN_RATIO
        return np.flatnonzero(spread - np.floor(spread) < wanted / self.rows)


class Source(ABC):
    shape: Shape
    block: Block | None = None  # all rows, where they are in memory

    @abstractmethod
    def reduce(self, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """One pass. `merge` gets earlier rows first, and must not change its arguments."""

    def reduce_thinned(self, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """The same for a function that looks only at `shape.thinned` rows, which may save the pass."""
        return self.reduce(function, merge)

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
    """Blocks that can be read again and again, one at a time."""

    def __init__(self, blocks: Callable[[], Iterable[Block]], shape: Shape) -> None:
        self._blocks, self.shape = blocks, shape
        self._thinned: list[Block] | None = None

    def reduce(self, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        total: list[T] = []
        thinned = []
        with task("Reading rows", self.shape.rows) as advance:
            for block in self._blocks():
                checkpoint()
                if block.n_rows:
                    result = function(block)
                    total = [merge(total[0], result) if total else result]
                    if self._thinned is None and len(rows := self.shape.thinned(block)):
                        thinned.append(block.subset(rows))
                    advance(block.n_rows)
        self._thinned = self._thinned or thinned
        return total[0]

    def reduce_thinned(self, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        if not self._thinned:
            return self.reduce(function, merge)
        return functools.reduce(merge, map(function, self._thinned))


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
