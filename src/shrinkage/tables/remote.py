"""Tables whose rows are read by Dask's workers: data frames, and files that the workers can reach."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from operator import attrgetter
from typing import Any, cast

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.block import Block
from shrinkage.designs.cluster import Cluster, as_dask_array, is_dask, opaque, reduce_in_tree
from shrinkage.designs.source import Source
from shrinkage.display.progress import task
from shrinkage.tables.batch import Batch, Header
from shrinkage.tables.encoding import Encoding
from shrinkage.tables.options import ReadOptions
from shrinkage.tables.profile import Profile
from shrinkage.tables.rows import Rows, Special
from shrinkage.tables.sources import Loaded, read_frame, split
from shrinkage.tables.table import Table


@dataclass(frozen=True)
class _Partition:
    header: Header
    loaded: Any  # delayed
    rows: int = 0  # unknown

    def __iter__(self) -> Iterator[Batch]:
        yield from self.loaded.compute()


def _load(options: ReadOptions, number: int, frame: Any) -> Loaded:
    return read_frame(frame, options, f"Partition {number} of the data frame")


class DaskTable(Table):
    def __init__(self, frame: Any, options: ReadOptions | None) -> None:
        from dask.delayed import delayed

        if not hasattr(frame, "npartitions") or not hasattr(frame, "columns"):
            raise ValueError("TableModel takes Dask data frames; give a Dask array straight to the model.")
        self.frame, self.options = frame, options or ReadOptions()
        header = read_frame(frame._meta, self.options).header
        loads = (delayed(partial(_load, self.options, k))(part) for k, part in enumerate(frame.to_delayed()))
        super().__init__([_Partition(header, loaded) for loaded in loads], remote=True)

    def with_column(self, label: str, values: Any) -> tuple[Table, str]:
        import dask.array as da

        name = self.new_name(label, values)
        if not (hasattr(values, "to_dask_array") and values.npartitions == self.frame.npartitions):
            sizes = tuple(self.frame.map_partitions(len).compute())
            values = as_dask_array(values) if is_dask(values) else da.from_array(np.asarray(values))
            if values.shape != (sum(sizes),):
                raise ValueError(f"X has {sum(sizes)} rows but the shape of {label} is {values.shape}.")
            values = values.rechunk((sizes,))
        return DaskTable(self.frame.assign(**{name: values}), self.options), name

    def each_batch(self, function: Callable[[Batch], Floats], trailing: tuple[int, ...]) -> Any:
        """A lazy array of the function's results, each row of which has the shape `trailing`."""
        import dask.array as da
        from dask.delayed import delayed

        def apply(function: Callable[[Batch], Floats], piece: Any) -> Floats:
            return np.concatenate([np.empty((0, *trailing)), *map(function, _batches(piece))])

        shared, meta = opaque(function), np.empty((0, *trailing))
        parts = (delayed(apply)(shared, piece) for piece in _pieces(self))
        return da.concatenate([da.from_delayed(part, (np.nan, *trailing), meta=meta) for part in parts])


class RemoteRows(Rows):
    """Only profiles and summaries come back from the workers."""

    def _profile(self, names: Sequence[str], counted: Collection[str]) -> Profile:
        from dask.delayed import delayed

        self._pieces, function = _pieces(self.table), opaque(partial(_profile, self.special, names, counted))
        profiles = [delayed(_call)(function, piece) for piece in self._pieces]
        sizes = [delayed(attrgetter("rows"))(profile) for profile in profiles]
        with task("Looking at the columns on the cluster", None):
            total, self._sizes = delayed((reduce_in_tree(profiles, Profile.merge), sizes)).compute()
        return cast(Profile, total)

    def source(self, encoding: Encoding, *, in_memory: bool = False) -> Source:
        from dask.delayed import delayed

        if in_memory:
            raise ValueError("Only this package's linear models can be fitted to rows on a cluster.")
        function = opaque(partial(_Blocks, self.special, encoding))
        parts = zip(self._pieces, accumulate(self._sizes, initial=0), self._sizes, strict=False)
        blocks = [delayed(_call)(function, piece, start) for piece, start, size in parts if size]
        return Cluster(blocks, self.shape(encoding))


@dataclass(frozen=True)
class _Blocks:
    special: Special
    encoding: Encoding
    piece: Any
    start: int

    def __iter__(self) -> Iterator[Block]:
        return self.special.passing(_batches(self.piece), self.encoding, self.start)


def _pieces(table: Table) -> list[Any]:
    """Delayed sources in row order: each is one task's reading."""
    pieces: list[Any] = []
    for source in table.sources:
        if isinstance(source, _Partition):
            pieces.append(source.loaded)
            continue
        found: Any = source
        found = replace(found, path=found.path.resolve()) if hasattr(found, "path") else found
        pieces += map(opaque, split(found, local=False))
    return pieces


def _batches(piece: Any) -> Iterator[Batch]:
    return Table([piece], remote=True).read()


def _profile(special: Special, names: Sequence[str], counted: Collection[str], piece: Any) -> Profile:
    return special.profile(_batches(piece), names, counted)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)
