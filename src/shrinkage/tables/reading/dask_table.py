"""Dask data frames, whose partitions are read by Dask's workers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa

from shrinkage.designs.cluster import is_dask, opaque
from shrinkage.designs.pairing import require_same_order
from shrinkage.tables.reading.batch import Batch
from shrinkage.tables.reading.clues import Expected, settle
from shrinkage.tables.reading.frames import read_frame, read_values
from shrinkage.tables.reading.options import ReadOptions
from shrinkage.tables.reading.parts import Loaded, Part
from shrinkage.tables.reading.spelling import Spelling
from shrinkage.tables.reading.table import Table

_ONE_FRAME = "make it a column of the same Dask frame"


@dataclass(frozen=True)
class _Delayed(Part):
    loaded: Any

    def batches(self, *, long: bool = False) -> Iterator[Batch]:
        yield from self.loaded.compute().batches()


@dataclass(frozen=True)
class _Column:
    """Values that were given apart from the frame."""

    name: str
    label: str  # what messages call them
    partitions: Sequence[Any]  # delayed


class DaskTable(Table):
    """One task gets a partition of the frame and of each added column, so a shuffle that they share runs once."""

    def __init__(self, frame: Any, options: ReadOptions | None, added: Sequence[_Column] = ()) -> None:
        from dask.delayed import delayed

        if not hasattr(frame, "npartitions") or not hasattr(frame, "columns"):
            raise ValueError("TableModel takes Dask data frames; give a Dask array straight to the model.")
        self.frame, self._added, options = frame, added, options or ReadOptions()
        header = read_frame(frame._meta, options).header
        header = replace(header, names=(*header.names, *(column.name for column in added)))
        load = partial(_load, options, [(column.name, column.label) for column in added])
        pieces = zip(_partitions(frame, shared=bool(added)), *(column.partitions for column in added), strict=True)
        self._loaded = [delayed(partial(load, k))(*piece) for k, piece in enumerate(pieces)]
        super().__init__([_Delayed(header, 0, loaded) for loaded in self._loaded], options, remote=True)

    def with_column(self, label: str, values: Any) -> tuple[Table, str]:
        name, own = self.new_name(label, values), _partitions(self.frame, shared=True)
        partitions = _partitions(values, shared=True) if is_dask(values) and hasattr(values, "index") else []
        if len(partitions) != len(own):
            partitions = self._cut(label, values, own)
        return DaskTable(self.frame, self.options, [*self._added, _Column(name, label, partitions)]), name

    def _cut(self, label: str, values: Any, own: Sequence[Any]) -> list[Any]:
        """Values that are not partitioned as the frame is, paired with its rows by position."""
        from dask.delayed import delayed

        steps = (type(step).__name__ for step in self.frame.expr.lower_completely().walk())
        if any("Shuffle" in step or "P2P" in step for step in steps):
            raise ValueError(
                f"The Dask frame is shuffled, so its rows have no fixed order to pair {label} with; {_ONE_FRAME}."
            )
        values = values.compute() if is_dask(values) else values
        first, *others = indexes = delayed([partition.index for partition in own]).compute()
        require_same_order(SimpleNamespace(index=first.append(others)), **{label: values})
        column, ends = read_values(label, values, self.options), list(accumulate(map(len, indexes), initial=0))
        if len(column) != ends[-1]:
            raise ValueError(f"X has {ends[-1]} rows but {label} has {len(column)}: their lengths are inconsistent.")
        return [opaque(pa.concat_arrays([column[start:end]])) for start, end in pairwise(ends)]

    def _delayed_runs(self) -> list[Any]:
        return self._loaded

    @cached_property
    def spellings(self) -> Mapping[str, Spelling]:
        """A frame without text needs no look at its rows."""
        kinds = [column.type for column in read_frame(self.frame._meta, self.options).batch.columns]
        if self._added or self.options.date_format or pa.string() in kinds or pa.null() in kinds:
            return super().spellings
        return settle(self._no_clues(), self.options, self._expected)[0]

    def each_batch(self, function: Callable[[Batch], Any], trailing: tuple[int, ...], dtype: Any = float) -> Any:
        """A lazy array of the function's results, each row of which has the shape `trailing`."""
        import dask.array as da
        from dask.delayed import delayed

        meta = np.empty((0, *trailing), dtype)
        # To stay lazy, only the first partition can show that the frame is spelled otherwise than expected.
        spellings = delayed(partial(_spellings_of, self.options, self._expected))(self._loaded[0])
        results = self.on_cluster(lambda piece: np.concatenate([meta, *map(function, piece.read())]), spellings)
        return da.concatenate([da.from_delayed(result, (np.nan, *trailing), meta=meta) for result in results])


def _spellings_of(options: ReadOptions, expected: Expected, partition: Loaded) -> Mapping[str, Spelling]:
    return Table([partition], options).expecting(expected).spellings


def _partitions(collection: Any, *, shared: bool) -> list[Any]:
    """Optimized apart, two selections from one frame are shuffled apart and fused into different partitions."""
    return list(collection.to_delayed(optimize_graph=not shared))


def _load(options: ReadOptions, added: Sequence[tuple[str, str]], number: int, frame: Any, *values: Any) -> Loaded:
    batch = read_frame(frame, options, f"Partition {number} of the data frame").batch
    columns = list(batch.columns)
    for (_, label), each in zip(added, values, strict=True):
        if not isinstance(each, pa.Array) and not each.index.equals(frame.index):
            raise ValueError(
                f"X and {label} have different index labels or orders in partition {number}, so their rows would be "
                f"paired wrongly; {_ONE_FRAME}."
            )
        columns.append(each if isinstance(each, pa.Array) else read_values(label, each, options))
    header = replace(batch.header, names=(*batch.header.names, *(name for name, _ in added)))
    return Loaded.of(Batch(header, columns, batch.rows))
