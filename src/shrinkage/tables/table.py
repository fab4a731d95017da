"""A table that can be read again and again: from files, a folder, a pattern or a data frame."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from shrinkage.runtime.threads import ahead
from shrinkage.tables.batch import Batch, listed
from shrinkage.tables.delimited import COMPRESSED, Delimited
from shrinkage.tables.options import ReadOptions
from shrinkage.tables.sources import LONG_ROWS, Parquet, Source, Widened, batch_rows, read_frame, read_values, split
from shrinkage.tables.spelling import tidy_name
from shrinkage.tables.workbook import read_workbook

KEPT_CELLS = 10_000_000  # kept as text and as numbers, these take about 250 MB
PARQUET = (".parquet", ".pq", ".parq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
DELIMITED = (".csv", ".tsv", ".tab")
# Read as text, these would be blamed on their encoding or their header.
OTHER_FORMATS = (".zip", ".xz", ".7z", ".json", ".jsonl", ".feather", ".arrow", ".pkl", ".npy", ".dta", ".sav", ".rds")


class Table:
    """Iterate over it for its batches. A small table is read once and kept; a large one streams."""

    def __init__(
        self, sources: Sequence[Source], paths: Sequence[Path] = (), rows: int | None = None, *, remote: bool = False
    ):
        self.paths = tuple(paths)
        self.header = sources[0].header
        self.estimated_rows = sum(source.rows for source in sources)
        self.sources, self.remote = sources, remote  # Remote rows are for a cluster to read.
        self._batch_rows = rows
        self._kept: list[Batch] | None = None
        for source in sources[1:]:
            extra = set(range(len(source.header.names))) - set(source.header.locate(self.columns))
            if extra:
                names = listed([source.header.names[j] for j in sorted(extra)])
                raise ValueError(f"{source.header.source} has {names}, which {self.header.source} lacks.")
        if not remote and self.estimated_rows * len(self.columns) <= KEPT_CELLS:
            self._keep()

    @property
    def columns(self) -> tuple[str, ...]:
        return self.header.names

    def with_column(self, label: str, values: Any) -> tuple["Table", str]:
        """This table with one more column, and that column's name."""
        name = self.new_name(label, values)
        column, rows = read_values(label, values), sum(map(len, self))
        if len(column) != rows:
            raise ValueError(f"X has {rows} rows but {label} has {len(column)}: their lengths are inconsistent.")
        header = replace(self.header, names=(*self.columns, name))
        return Table([Widened(self, header, rows, column)], self.paths), name

    def new_name(self, label: str, values: Any) -> str:
        """A name that no column has: the series' own, or else `label`."""
        name = series_name(values) or label
        while self.header.find(name) is not None:
            name += "'"
        return name

    def resolve(self, name: str | int) -> str:
        """The table's own spelling of a column name that a user typed."""
        return self.columns[self.header.locate([str(name)])[0]]

    def __iter__(self) -> Iterator[Batch]:
        return ahead(self.read()) if self._kept is None else iter(self._kept)

    @cached_property
    def pieces(self) -> list["Table"]:
        """Runs of rows that can be read side by side."""
        parts = [part for source in self.sources for part in split(source, local=True)] if self._kept is None else []
        return [Table([part], rows=self._batch_rows, remote=True) for part in parts] if len(parts) > 1 else [self]

    def _keep(self) -> None:
        kept, rows = [], 0
        for batch in self.read():
            kept.append(batch)
            rows += len(batch)
            if rows * len(self.columns) > 2 * KEPT_CELLS:  # the first rows misled the estimate
                self.estimated_rows = rows
                return
        self._kept, self.estimated_rows = kept, rows

    def read(self, *, long: bool = False) -> Iterator[Batch]:
        """The batches, from where they are stored. `long` ones suit a caller that will not copy or expand them."""
        size = self._batch_rows or (LONG_ROWS if long else batch_rows(self.header))
        for source in self.sources:
            with _naming(source.header.source):
                for batch in replace(source, long=long) if isinstance(source, Parquet) else source:
                    for start in range(0, len(batch), size):
                        yield batch if len(batch) <= size else _part(batch, slice(start, start + size))


def _part(batch: Batch, rows: slice) -> Batch:
    return replace(batch, columns=[c[rows] for c in batch.columns], rows=batch.rows[rows], _cells={})


def series_name(values: Any) -> str:
    """The name of a series, or of a frame's only column; "" for other values."""
    names = [values.name] if hasattr(values, "to_frame") else getattr(values, "column_names", None)
    names = list(getattr(values, "columns", ()) if names is None else names)
    return tidy_name(str(names[0])) if len(names) == 1 and names[0] is not None else ""


def read_table(
    data: Any, options: ReadOptions | None = None, *, batch_rows: int | None = None, remote: bool = False
) -> Table:
    """Open a file, a folder, a pattern such as `sales/*.csv`, a list of those, or a data frame."""
    options = options or ReadOptions()
    if isinstance(data, Table):
        return data
    places = data if isinstance(data, list | tuple) and data else [data]
    if not all(isinstance(place, str | os.PathLike) for place in places):
        return Table([read_frame(data, options)], rows=batch_rows)
    files = {path: folders for place in places for path, folders in _files(Path(place).expanduser())}
    sources = [_open(path, folders, options) for path, folders in files.items()]
    return Table(sources, list(files), batch_rows, remote=remote)


def _files(place: Path) -> list[tuple[Path, tuple[str, ...]]]:
    """Each file, and the folders between the place and it."""
    if place.is_file():
        return [(place, ())]
    if place.is_dir():
        below = (path.relative_to(place) for path in sorted(place.rglob("*")) if path.is_file())
        found = [
            (place / path, path.parts[:-1])
            for path in below
            # Hidden files, lock files and the likes of _SUCCESS are not data.
            if _suffix(path) in PARQUET + WORKBOOKS + DELIMITED
            and not any(part.startswith((".", "_", "~$")) for part in path.parts)
        ]
        if not found:
            raise ValueError(f"The folder {str(place)!r} holds no CSV, TSV, Parquet or Excel file.")
        return found
    if place.exists():
        raise ValueError(f"{str(place)!r} is not a regular file, so it cannot be read twice; save it first.")
    matches = [Path(match) for match in sorted(glob.glob(str(place), recursive=True))]  # noqa: PTH207
    if not any(path.is_file() for path in matches):
        raise ValueError(f"There is no file {str(place)!r}.")
    return [(path, path.parts[:-1]) for path in matches if path.is_file()]


def _suffix(path: Path) -> str:
    return (Path(path.stem) if path.suffix in COMPRESSED else path).suffix.lower()


def _open(path: Path, folders: Sequence[str], options: ReadOptions) -> Source:
    with _naming(repr(str(path))):
        if _suffix(path) in PARQUET:
            return Parquet.open(path, options, folders)
        if _suffix(path) in WORKBOOKS:
            return read_workbook(path, options)
        if _suffix(path) in OTHER_FORMATS:
            raise ValueError(f"{str(path)!r} is a {_suffix(path)} file; give the table as CSV, TSV, Parquet or Excel.")
        return Delimited.open(path, options)


@contextmanager
def _naming(source: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise ValueError(f"{source} is not in the stated --encoding: {error}.") from None
    except (OSError, pa.ArrowException) as error:
        cause = "".join(filter(str.isprintable, str(error).partition("\n")[0])).rstrip(".")
        raise ValueError(f"{source} cannot be read: {cause}.") from None
