"""Dask collections as a source. Functions go to the blocks, and their results are merged in a tree."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from shrinkage.designs.block import Block
from shrinkage.designs.checks import checked_block
from shrinkage.designs.source import Shape, Source, column_precision, joined_blocks, precision_of
from shrinkage.display.progress import task
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.runtime.threads import checkpoint

T = TypeVar("T")


def is_dask(value: Any) -> bool:
    return hasattr(value, "__dask_graph__")


class Cluster(Source):
    """Delayed parts in row order, none of them empty: each a block, or blocks that can be read again and again.

    Tasks are pure, so the scheduler can redo those of a lost worker.
    """

    def __init__(self, parts: Sequence[Any], shape: Shape, origins: Any = None) -> None:
        self._parts, self.shape = parts, shape
        self._origins = origins  # An optimized graph only names persisted data; the collections keep it alive.
        self._thinned: Block | None = None

    def reduce(self, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        from dask.delayed import delayed

        shared = opaque((function, merge))
        total = reduce_in_tree([delayed(_reduce_part)(shared, part) for part in self._parts], merge)
        checkpoint()
        with task("Reading rows on the cluster", None):
            result: T = total.compute()
        return result

    def reduce_thinned(self, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """The sample is fetched once, for the standard errors and intervals of every model."""
        if self._thinned is None:
            self._thinned = joined_blocks(self.reduce(self.shape.thinned_blocks, operator.add))
        return function(self._thinned)


def _reduce_part(steps: tuple[Callable[[Block], T], Callable[[T, T], T]], part: Block | Iterable[Block]) -> T:
    function, merge = steps
    return function(part) if isinstance(part, Block) else reduce(merge, map(function, part))


def reduce_in_tree(level: list[Any], merge: Callable[[T, T], T]) -> Any:
    """Delayed values merged in pairs, in their order, which keeps rounding low and the same on any workers."""
    from dask.delayed import delayed

    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=False)
        level = [delayed(merge)(*pair) for pair in pairs] + level[len(level) // 2 * 2 :]
    return level[0]


def opaque(value: Any) -> Any:
    """The value as one node of a graph, however many tasks use it, and which Dask does not look inside."""
    from dask.delayed import delayed

    return delayed(_Holder(value).get)()


class _Holder:
    def __init__(self, value: Any) -> None:
        self._value = value

    def get(self) -> Any:
        return self._value


def as_dask_array(value: Any, *, sized: bool = True) -> Any:
    """A Dask array of whole rows, from an array, a data frame or a series."""
    if hasattr(value, "to_dask_array"):
        value = value.to_dask_array()
    if sized and any(size != size for size in value.shape):  # unknown sizes are NaN
        value = value.copy().compute_chunk_sizes()
    return value.rechunk({1: -1}) if value.ndim == 2 and len(value.chunks[1]) > 1 else value


def cluster_source(X: Any, y: Any, weights: Any, keys: Any, offset: Any, names: tuple[str, ...] | None) -> Cluster:
    """X is a Dask array of whole rows; the others are Dask or NumPy arrays of its length, or None."""
    import dask.array as da
    import scipy.sparse as sp
    from dask.delayed import delayed

    sizes = X.chunks[0]

    def pieces(array: Any) -> Any:
        if array is None:
            return [None] * len(sizes)
        chunks = (sizes, *((size,) for size in array.shape[1:]))
        return (array.rechunk(chunks) if is_dask(array) else da.from_array(array, chunks)).to_delayed().ravel()

    columns = [pieces(array) for array in (X, y, weights, keys, offset)]
    parts = zip(*columns, accumulate(sizes, initial=0), strict=False)
    shared = delayed(names, traverse=False)
    blocks = [
        delayed(checked_block)(*part[:4], part[5], shared, part[4])
        for part, size in zip(parts, sizes, strict=True)
        if size
    ]
    targets = 1 if y.ndim == 1 else y.shape[1]
    shape = Shape(X.shape[0], X.shape[1], targets, sp.issparse(X._meta), keys is not None, names=names)
    if precision_of(X.dtype) > EPSILON:  # Only the values can tell which columns were rounded.
        precisions = [delayed(column_precision)(rows) for rows, size in zip(columns[0], sizes, strict=True) if size]
        shape = replace(shape, precision=reduce_in_tree(precisions, np.maximum).compute())
    return Cluster(blocks, shape, (X, y, weights, keys, offset))
