"""Dask collections as a source. Functions go to the blocks, and their results are merged in a tree."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, TypeVar

from shrinkage.designs.block import Block
from shrinkage.designs.checks import checked_block
from shrinkage.designs.source import Shape, Source, precision_of
from shrinkage.display.progress import task

T = TypeVar("T")


def is_dask(value: Any) -> bool:
    return hasattr(value, "__dask_graph__")


class Cluster(Source):
    """Delayed blocks, in row order. Tasks are pure, so the scheduler can redo those of a lost worker."""

    def __init__(self, blocks: Sequence[Any], shape: Shape) -> None:
        self._blocks, self.shape = blocks, shape

    def reduce(self, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        from dask.delayed import delayed

        shared = delayed(_Holder(function), traverse=False)  # one copy in the graph, not one for each block
        level = [delayed(_Holder.apply)(shared, block) for block in self._blocks]
        while len(level) > 1:
            pairs = zip(level[::2], level[1::2], strict=False)
            level = [delayed(merge)(*pair) for pair in pairs] + level[len(level) // 2 * 2 :]
        with task("Reading rows on the cluster", None):
            result: T = level[0].compute()
        return result


class _Holder:
    """Keeps Dask from looking inside a function's arguments."""

    def __init__(self, function: Callable[[Block], Any]) -> None:
        self._function = function

    def apply(self, block: Block) -> Any:
        return self._function(block)


def as_dask_array(value: Any, *, sized: bool = True) -> Any:
    """A Dask array of whole rows, from an array, a data frame or a series."""
    if hasattr(value, "to_dask_array"):
        return value.to_dask_array(lengths=sized or None)
    if sized and any(size != size for size in value.shape):  # unknown sizes are NaN
        value = value.copy().compute_chunk_sizes()
    return value.rechunk({1: -1}) if value.ndim == 2 and len(value.chunks[1]) > 1 else value


def cluster_source(X: Any, y: Any, weights: Any, keys: Any, names: tuple[str, ...] | None) -> Cluster:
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

    parts = zip(*map(pieces, (X, y, weights, keys)), accumulate(sizes, initial=0), strict=False)
    shared = delayed(names, traverse=False)
    blocks = [delayed(checked_block)(*part, shared) for part, size in zip(parts, sizes, strict=True) if size]
    targets = 1 if y.ndim == 1 else y.shape[1]
    sparse, precision = sp.issparse(X._meta), precision_of(X.dtype)
    return Cluster(blocks, Shape(X.shape[0], X.shape[1], targets, sparse, keys is not None, precision, names))
