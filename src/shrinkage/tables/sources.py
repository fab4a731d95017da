"""Parquet files and data frames as batches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from shrinkage.designs.source import MOST_READERS
from shrinkage.runtime.threads import thread_count
from shrinkage.tables.batch import Batch, Header
from shrinkage.tables.cells import Array, plain, settle_styles
from shrinkage.tables.layout import make_header
from shrinkage.tables.options import ReadOptions
from shrinkage.tables.spelling import Style

BATCH_ROWS = 32_768  # with some hundreds of indicators, a dense block stays near 100 MB
BATCH_CELLS = 8_000_000  # 64 MB of numbers
LONG_CELLS, LONG_ROWS = 14_000_000, 262_144  # in a batch of numbers that are used where they lie
PIECE_CELLS = 20_000_000  # what one thread or task reads at a time: enough to dwarf the cost of scheduling it
PAGE_BUFFER = 1 << 16  # per column; without it Arrow holds a whole row group


class Source(Protocol):
    """One file or frame, which can be iterated again and again."""

    @property
    def header(self) -> Header: ...
    @property
    def rows(self) -> int: ...
    def __iter__(self) -> Iterator[Batch]: ...


def batch_rows(header: Header) -> int:
    return min(BATCH_ROWS, BATCH_CELLS // max(len(header.names), 1))


@dataclass(frozen=True)
class Parquet:
    path: Path
    options: ReadOptions
    header: Header
    rows: int
    stored: list[str]
    partitions: dict[str, str]  # columns kept in the names of folders, as in year=2024/
    row_groups: list[int] | None = None  # all by default
    first_row: int = 0
    footer: Any = None  # It describes every row group, so parsing it for each piece would take quadratic time.
    long: bool = False  # whether batches of nothing but numbers may be long

    @classmethod
    def open(cls, path: Path, options: ReadOptions, folders: Sequence[str] = ()) -> "Parquet":
        import pyarrow.parquet

        with pyarrow.parquet.ParquetFile(path) as file:
            stored, rows = file.schema_arrow.names, file.metadata.num_rows
        stored = [name for name in stored if not name.startswith("__index_level_")]  # pandas's row labels
        pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
        partitions = {name: value for name, value in pairs if name not in stored}
        header = make_header([*stored, *partitions], repr(str(path)))
        return cls(path, options, header, rows, stored, partitions)

    def split(self, *, local: bool) -> Iterator["Parquet"]:
        import pyarrow.parquet

        metadata, groups, rows, done = pyarrow.parquet.read_metadata(self.path), [], 0, 0
        for group in range(metadata.num_row_groups):
            groups.append(group)
            rows += metadata.row_group(group).num_rows
            if rows * len(self.stored) >= PIECE_CELLS or group + 1 == metadata.num_row_groups:
                footer = metadata if local and len(groups) < metadata.num_row_groups else None
                yield replace(self, rows=rows, row_groups=groups, first_row=done, footer=footer)
                groups, rows, done = [], 0, done + rows

    def __iter__(self) -> Iterator[Batch]:
        import pyarrow.parquet

        styles, done = None, self.first_row
        settings = {"metadata": self.footer, "pre_buffer": False, "buffer_size": PAGE_BUFFER}
        with pyarrow.parquet.ParquetFile(self.path, **settings) as file:
            threaded = thread_count(np.inf) > 1 or pa.cpu_count() > MOST_READERS  # only if cores are to spare
            size = batch_rows(self.header)
            if self.long and all(map(pa.types.is_primitive, file.schema_arrow.types)):
                size = min(LONG_ROWS, 2 ** int(np.log2(LONG_CELLS / len(self.stored))))  # Arrow rounds its room up.
            for block in file.iter_batches(size, self.row_groups, self.stored, threaded):
                columns = [plain(column) for column in block.columns]
                columns += [pa.repeat(value, len(block)) for value in self.partitions.values()]
                if styles is None and self.first_row and any(pa.types.is_string(each.type) for each in columns):
                    styles = next(iter(replace(self, row_groups=None, first_row=0))).styles  # as for the whole file
                styles = styles or settle_styles(columns, self.options)
                yield Batch(self.header, columns, styles, np.arange(done, done := done + len(block)) + 1)


def split(source: Source, *, local: bool) -> Iterable[Source]:
    """Runs of its rows that can be read apart. Unless they are `local`, they are small enough to send."""
    return source.split(local=local) if isinstance(source, Parquet) else [source]


@dataclass(frozen=True)
class Loaded:
    """Rows that are already in memory."""

    batch: Batch

    @property
    def header(self) -> Header:
        return self.batch.header

    @property
    def rows(self) -> int:
        return len(self.batch)

    def __iter__(self) -> Iterator[Batch]:
        yield self.batch


@dataclass(frozen=True)
class Widened:
    """Batches with one more column, whose values were given apart."""

    batches: Iterable[Batch]
    header: Header
    rows: int
    column: Array

    def __iter__(self) -> Iterator[Batch]:
        done = 0
        for batch in self.batches:
            header = replace(batch.header, names=(*batch.header.names, self.header.names[-1]))
            column = self.column[done : (done := done + len(batch))]
            yield Batch(header, [*batch.columns, column], [*batch.styles, Style()], batch.rows)


def read_values(label: str, values: Any) -> Array:
    """A series, an array or a list as a column."""
    import narwhals as nw

    if isinstance(series := nw.from_native(values, pass_through=True, allow_series=True), nw.Series):
        return _series_cells(series)
    array = np.asarray(values)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.ndim != 1:
        raise ValueError(f"{label} must be a column's name or one value for each row, but its shape is {array.shape}.")
    return _array_cells(array)


def _array_cells(array: Any) -> Array:
    if array.dtype.kind in "fiubM":
        return pa.array(array)
    return pa.array(["" if cell is None else cell_text(cell) for cell in array.tolist()], pa.string())


def read_frame(frame: Any, options: ReadOptions, source: str = "The data frame") -> Loaded:
    import narwhals as nw

    if isinstance(frame, np.ndarray) and frame.ndim == 2:
        frame = pa.table({f"x{j}": _array_cells(column) for j, column in enumerate(frame.T)})
    wrapped = nw.from_native(frame, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    if not isinstance(wrapped, nw.DataFrame):
        raise ValueError(f"A table must be a path or a data frame, not a {type(frame).__name__}.")
    header = make_header(wrapped.columns, source)
    stored = zip(header.names, wrapped.schema.dtypes(), strict=True)
    categories = frozenset(name for name, kind in stored if isinstance(kind, nw.Categorical | nw.Enum))
    columns = [_series_cells(series) for series in wrapped.iter_columns()]
    styles = settle_styles([column[:BATCH_ROWS] for column in columns], options)
    return Loaded(Batch(replace(header, categories=categories), columns, styles, np.arange(len(wrapped)) + 1))


def _series_cells(series: Any) -> Array:
    try:
        column = plain(series.to_arrow())
        if not isinstance(column.type, pa.BaseExtensionType):
            return column
    except (pa.ArrowException, OverflowError):
        pass  # pandas lets one column mix numbers and words
    cells = zip(series.to_list(), series.is_null().to_list(), strict=True)
    return pa.array(["" if absent else cell_text(cell) for cell, absent in cells], pa.string())


def cell_text(cell: object) -> str:
    """A Python value as a CSV file would hold it."""
    if not isinstance(cell, float):
        return str(cell)
    text = str(cell).removesuffix(".0")
    # A stored number has one meaning, whatever the text cells around it use for thousands.
    return text + "0" if text[-4:-3] == "." and text[-3:].isdigit() and 1 <= abs(cell) < 1000 else text
