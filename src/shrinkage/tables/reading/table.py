"""A table that can be read again and again: from files, a folder, a pattern or a data frame."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import Any, Self, TypeAlias, TypeVar

import msgspec

from shrinkage.designs.cluster import opaque, reduce_in_tree
from shrinkage.runtime.threads import ahead, checkpoint
from shrinkage.tables.reading.batch import Batch
from shrinkage.tables.reading.clues import Clues, Expected, merged, settle, with_clues_of
from shrinkage.tables.reading.frames import read_frame, read_values, series_name
from shrinkage.tables.reading.header import Header
from shrinkage.tables.reading.options import ReadOptions
from shrinkage.tables.reading.parquet import LONG_ROWS
from shrinkage.tables.reading.parts import Loaded, Part, Widened, batch_rows, naming_errors
from shrinkage.tables.reading.paths import open_places
from shrinkage.tables.reading.spelling import MIXED, Spelling
from shrinkage.tables.reading.text import listed

T = TypeVar("T")

HELD_CELLS = 10_000_000  # held as text and as numbers, these take about 250 MB
# The first rows choose the spelling. So many rows or cells are enough, unless they leave a cell with two readings.
SPELLING_ROWS, SPELLING_CELLS = 1_000, 200_000


class Table:
    """Iterate over it for its batches. A small table is read once and held; a large one streams.

    Each column has one spelling throughout. The first rows usually settle it, and a later cell that is spelled
    otherwise raises a `SpellingError` when it is read.
    """

    def __init__(
        self,
        parts: Sequence[Part],
        options: ReadOptions,
        *,
        paths: Sequence[Path] = (),
        skipped: Sequence[Path] = (),
        batch_rows: int | None = None,
        remote: bool = False,
    ) -> None:
        self.parts, self.options, self.header = parts, options, parts[0].header
        self.paths, self.skipped = tuple(paths), tuple(skipped)  # the files read, and those in its folders that are not
        self.file_headers = [part.header for part in parts]
        self.remote = remote  # Remote rows are for a cluster to read.
        self.estimated_rows = sum(part.rows for part in parts)
        self._batch_rows, self._expected, self._thorough = batch_rows, Expected(), False
        self._held: list[Part] | None = None
        for part in parts[1:]:
            extra = set(range(len(part.header.names))) - set(part.header.locate(self.columns))
            if extra:
                names = listed([part.header.names[j] for j in sorted(extra)])
                raise ValueError(f"{part.header.origin} has {names}, which {self.header.origin} lacks.")
        if not remote and self.estimated_rows * len(self.columns) <= HELD_CELLS:
            self._hold()

    @property
    def columns(self) -> tuple[str, ...]:
        return self.header.names

    def resolve(self, name: str | int) -> str:
        """The table's own form of a column name that a user typed."""
        return self.columns[self.header.locate([str(name)])[0]]

    def __iter__(self) -> Iterator[Batch]:
        return ahead(self.read()) if self._held is None else iter(self._held_batches)

    def read(self, *, long: bool = False) -> Iterator[Batch]:
        """The batches, on the calling thread. `long` ones suit a caller that will not expand them."""
        header, spellings = self.header, self.spellings
        for batch in self._unspelled(long=long):
            if batch.header.names != header.names:  # Another file may name the columns in other letter cases.
                header = batch.header
                names = (header.names[j] for j in header.locate(self.columns))
                spellings = {name: self.spellings[ours] for name, ours in zip(names, self.columns, strict=True)}
            yield replace(batch, spellings=spellings)

    def _unspelled(self, *, long: bool = False) -> Iterator[Batch]:
        size = self._batch_rows or (LONG_ROWS if long else batch_rows(self.header))
        for part in self.parts if self._held is None or long else self._held:
            with naming_errors(part.header.origin):
                for batch in part.batches(long=long):
                    for start in range(0, len(batch), size):
                        yield batch if len(batch) <= size else batch.slice(slice(start, start + size))

    def _hold(self) -> None:
        held: list[Part] = []
        rows = 0
        for batch in self._unspelled():
            held.append(Loaded.of(batch))
            rows += len(batch)
            if rows * len(self.columns) > 2 * HELD_CELLS:  # the first rows misled the estimate
                self.estimated_rows = rows
                return
        self._held, self.estimated_rows = held, rows

    @cached_property
    def _held_batches(self) -> list[Batch]:
        """They keep what they have parsed."""
        return list(self.read())

    @cached_property
    def spellings(self) -> Mapping[str, Spelling]:
        """By column name."""
        rows, clues = 0, self._no_clues()
        for batch in () if self._thorough else self._unspelled():
            checkpoint()
            clues, rows = with_clues_of(batch, clues, self.options, thorough=False), rows + len(batch)
            if rows >= SPELLING_ROWS or rows * len(clues) >= SPELLING_CELLS:
                spellings, enough = settle(clues, self.options, self._expected)
                if enough:
                    return spellings
                if self.remote:  # The cluster reads the rest.
                    return self.spelled_by_all_rows().spellings
        if self._thorough and self.remote:
            clues = reduce_in_tree(self.on_cluster(Table._all_clues, opaque({})), merged).compute()
        elif self._thorough:
            clues = self._all_clues()
        return settle(clues, self.options, self._expected)[0]

    def _no_clues(self) -> Clues:
        return dict.fromkeys(self.columns, frozenset())

    def _all_clues(self) -> Clues:
        add = partial(with_clues_of, options=self.options, thorough=True)
        return reduce(lambda clues, batch: add(batch, clues), self._unspelled(), self._no_clues())

    def expecting(self, expected: Expected) -> Self:
        """The same rows, spelled as those of a fitted table unless they show otherwise."""
        ours = {name: self.columns[j] for name in expected.spellings if (j := self.header.find(name)) is not None}
        spellings = {own: expected.spellings[name] for name, own in ours.items()}
        table = self._copy()
        table._expected = Expected(spellings, frozenset(ours[name] for name in expected.small & ours.keys()))
        table._thorough = any(MIXED in (each.decimal, each.date_order) for each in spellings.values())
        return table

    def spelled_by_all_rows(self) -> Self:
        table = self._copy()
        table._thorough = True
        return table

    def with_missing(self, codes: Mapping[str, Sequence[str]]) -> Self:
        """The same rows, with more codes for a missing cell in some columns."""
        table = self._copy()
        table.spellings = {
            name: msgspec.structs.replace(spelling, missing=(*spelling.missing, *codes.get(name, ())))
            for name, spelling in self.spellings.items()
        }
        return table

    def _copy(self) -> Self:
        """Without what follows from the spellings."""
        table = copy(self)
        for name in "spellings", "pieces", "_held_batches":
            vars(table).pop(name, None)
        return table

    def with_column(self, label: str, values: Any) -> tuple["Table", str]:
        """This table with one more column, and that column's name."""
        name = self.new_name(label, values)
        column, rows = read_values(label, values, self.options), sum(map(len, self._unspelled()))
        if len(column) != rows:
            raise ValueError(f"X has {rows} rows but {label} has {len(column)}: their lengths are inconsistent.")
        widened = Widened(replace(self.header, names=(*self.columns, name)), rows, self._held or self.parts, column)
        table = Table([widened], self.options, paths=self.paths, skipped=self.skipped)
        table.file_headers = self.file_headers
        return table, name

    def new_name(self, label: str, values: Any) -> str:
        """A name that no column has: the series' own, or else `label`."""
        name = series_name(values) or label
        while self.header.find(name) is not None:
            name += "'"
        return name

    @cached_property
    def pieces(self) -> list["Table"]:
        """Runs of rows that can be read side by side."""
        runs = [run for part in self.parts for run in part.split(local=True)] if self._held is None else []
        return [self._piece_maker()(self.spellings, run) for run in runs] if len(runs) > 1 else [self]

    def on_cluster(self, function: Callable[["Table"], T], spellings: Any = None) -> list[Any]:
        """For each run of rows that one task reads, in order, the delayed result of the function.

        Delayed `spellings` take the place of the table's own.
        """
        from dask.delayed import delayed

        steps = opaque((function, self._piece_maker()))
        spellings = opaque(self.spellings) if spellings is None else spellings
        return [delayed(_of_piece)(steps, spellings, run) for run in self._delayed_runs()]

    def _delayed_runs(self) -> list[Any]:
        return [opaque(run) for part in self.parts for run in part.split(local=False)]

    def _piece_maker(self) -> "PieceMaker":
        return partial(_piece, self.header, self.options, self._batch_rows)


PieceMaker: TypeAlias = Callable[[Mapping[str, Spelling], Part], Table]


def _piece(
    header: Header, options: ReadOptions, rows: int | None, spellings: Mapping[str, Spelling], run: Part
) -> Table:
    table = Table([run], options, batch_rows=rows, remote=True)
    table.header, table.spellings = header, spellings
    return table


def _of_piece(steps: tuple[Callable[[Table], T], PieceMaker], spellings: Mapping[str, Spelling], run: Part) -> T:
    function, make_piece = steps
    return function(make_piece(spellings, run))


def read_table(
    data: Any, options: ReadOptions | None = None, *, batch_rows: int | None = None, remote: bool = False
) -> Table:
    """Open a file, a folder, a pattern such as `sales/*.csv`, a list of those, or a data frame."""
    options = options or ReadOptions()
    if isinstance(data, Table):
        return data
    places = data if isinstance(data, list | tuple) and data else [data]
    if not all(isinstance(place, str | os.PathLike) for place in places):
        return Table([read_frame(data, options)], options, batch_rows=batch_rows)
    files, skipped = open_places([Path(place).expanduser() for place in places], options)
    return Table(
        list(files.values()), options, paths=list(files), skipped=skipped, batch_rows=batch_rows, remote=remote
    )
