"""Some rows of a table, read by column name, with errors that say where."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from hashlib import blake2b

import numpy as np
import pyarrow as pa

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.tables.cells import Array, Cells, as_text, distinct, read_cells, read_plain, stored_numbers
from shrinkage.tables.moments import Moments
from shrinkage.tables.spelling import (
    ABSENCES,
    AMBIGUOUS,
    DATE,
    MISSING,
    NUMBER,
    WORD,
    Style,
    fold,
    label,
    shown,
    tidy,
    tidy_name,
)

SHORT_COLUMN = 2_000  # rows: below this, calls cost more than parsing, so columns are parsed together
EXACT_INTEGERS = 2.0**53  # longer codes would be merged by rounding
JOINED_COLUMNS = 64  # at once: few enough that one text column spoils little


@dataclass(frozen=True)
class Header:
    """Column names, found exactly or else without regard to letter case and spaces."""

    names: tuple[str, ...]
    source: str  # how messages name the file or frame
    categories: frozenset[str] = frozenset()  # columns that a frame stores as categorical
    repeats: tuple[tuple[str, str], ...] = ()  # a name that came again, and what that column is called instead

    @cached_property
    def _positions(self) -> tuple[dict[str, int], dict[str, list[int]]]:
        loose: dict[str, list[int]] = {}
        for j, name in enumerate(self.names):
            loose.setdefault(fold(tidy(name)), []).append(j)
        return {name: j for j, name in enumerate(self.names)}, loose

    def find(self, name: str) -> int | None:
        exact, loose = self._positions
        if name in exact:
            return exact[name]
        matches = loose.get(fold(tidy(name)), [])
        return exact.get(tidy_name(name), matches[0] if len(matches) == 1 else None)

    def locate(self, names: Sequence[str]) -> list[int]:
        """The position of each name. No column may answer to two of them."""
        exact = self._positions[0]
        if all(map(exact.__contains__, names)):
            return [exact[name] for name in names]
        found = {name: j for name in names if (j := self.find(name)) is not None}
        owner = {j: name for name, j in found.items() if self.names[j] == name}
        absent = [n for n in names if n not in found or owner.setdefault(found[n], n) != n]
        if absent:
            spare = [name for j, name in enumerate(self.names) if j not in owner]
            near = get_close_matches(absent[0], spare, n=1)
            hint = f"; did you mean {shown(near[0])}?" if near else f"; it has {listed(self.names)}."
            raise ValueError(f"{self.source} has no column {listed(absent)}{hint}")
        return [found[name] for name in names]


def listed(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(shown, names[:most])) + rest


@dataclass(frozen=True)
class Batch:
    """Rows of a table. A column is parsed when first asked for, and once."""

    header: Header
    columns: Sequence[Array]
    styles: Sequence[Style]
    rows: Indices  # as a spreadsheet numbers them; from 1 for Parquet files and frames
    _cells: dict[int, Cells] = field(default_factory=dict, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.rows)

    def filter(self, keep: Mask) -> "Batch":
        if keep.all():
            return self
        mask = pa.array(keep)
        columns = [column.filter(mask) for column in self.columns]
        return replace(self, columns=columns, rows=self.rows[keep], _cells={})

    def text(self, name: str) -> list[str]:
        """The cells exactly as typed."""
        return [cell or "" for cell in as_text(self.columns[self._readable(name)]).to_pylist()]

    def numbers(self, name: str) -> Floats:
        """A column of numbers, NaN where missing. True and false are 1 and 0."""
        (cells,) = self.cells([name])
        return self.values(name, cells, NUMBER, truths=cells.kind is None and cells.binary)

    def values(self, name: str, cells: Cells, kind: int, truths: bool = False) -> Floats:
        """A column's numbers or its dates; any other cell is an error."""
        if cells.kind == kind:
            return cells.values
        kinds = cells.kinds
        odd = (kinds != kind) & (kinds != MISSING)
        if truths:
            odd &= (kinds != WORD) | np.isnan(cells.values)
        if odd.any():
            codes, labels = self.levels(name)
            odd &= ~np.array([fold(text or "") in ABSENCES for text in labels])[codes]
            self.require(name, ~odd, complaint(kinds[odd.argmax()], kind))
        return cells.values

    def cells(self, names: Sequence[str]) -> Iterator[Cells]:
        """Long columns are read as they are taken, so that the caller finds each one still in cache."""
        positions = self.header.locate(names)
        if len(self) < SHORT_COLUMN:
            unread = (j for j in positions if j not in self._cells)
            self._read_together(j for j in unread if pa.types.is_string(self.columns[j].type))
        for j in positions:
            if j not in self._cells:
                self._cells[j] = read_cells(self.columns[self._readable(j)], self.styles[j])
            yield self._cells[j]

    def moments(self, names: Sequence[str], weights: Floats | None) -> tuple[Moments, Floats]:
        """`Moments.of` the columns' values. The one scan also shows which stored numbers are all finite."""
        positions = self.header.locate(names)
        stored = [None if j in self._cells else stored_numbers(self.columns[j]) for j in positions]
        parsed = self.cells([name for name, values in zip(names, stored, strict=True) if values is None])
        moments, missing = Moments.of([next(parsed).values if v is None else v for v in stored], weights)
        if (moments.low == -np.inf).any() or (moments.high == np.inf).any():
            return Moments.of([cells.values for cells in self.cells(names)], weights)
        for j, values, count in zip(positions, stored, missing.tolist(), strict=True):
            if values is not None:
                self._cells[j] = Cells(values, NUMBER, complete=not count)
        return moments, missing

    def _read_together(self, positions: Iterable[int]) -> None:
        alike: dict[Style, list[int]] = {}
        for j in positions:
            alike.setdefault(self.styles[j], []).append(j)
        for style, group in alike.items():
            for start in range(0, len(group), JOINED_COLUMNS):
                some = group[start : start + JOINED_COLUMNS]
                cells = read_plain(pa.concat_arrays([self.columns[j] for j in some]), style)
                if cells is not None and cells.kind is not None:
                    for j, values in zip(some, cells.values.reshape(len(some), len(self)), strict=True):
                        self._cells[j] = Cells(values, cells.kind)

    def levels(self, name: str) -> tuple[Indices, list[str | None]]:
        """Each row's index into a list of labels, in which None is a missing cell."""
        j = self._readable(name)
        codes, texts = distinct(self.columns[j])
        style = self.styles[j] if pa.types.is_string(self.columns[j].type) else Style(".")
        return codes, [label(text, style) for text in texts]

    def with_target(self, name: str) -> tuple["Batch", Floats]:
        """The rows that have a target, and its values."""
        try:
            y = self.numbers(name)
        except ValueError:
            if np.isin(kinds := next(self.cells([name])).kinds, (NUMBER, AMBIGUOUS)).any():
                raise
            cell = self.cell(name, int((kinds != MISSING).argmax()))
            raise ValueError(f"{cell} starts a column of text or dates, but a target must be numbers.") from None
        known = ~np.isnan(y)
        return (self, y) if known.all() else (self.filter(known), y[known])

    def weights(self, name: str) -> Floats:
        weights = self.numbers(name)
        self.require(name, weights >= 0, "is not a weight, which must be a number of at least 0")
        return weights

    def groups(self, name: str) -> Floats:
        """A key for each row's group, the same in any batch, file format and process: its number, or else a hash."""
        (cells,) = self.cells([name])
        if cells.kind == NUMBER and (np.abs(cells.values) < EXACT_INTEGERS).all():
            return cells.values
        codes, labels = self.levels(name)
        self.require(name, np.array([t is not None for t in labels], bool)[codes], "names no group")
        digests = b"".join(blake2b(fold(text or "").encode(), digest_size=8).digest() for text in labels)
        hashes = np.frombuffer(digests, "<u8")[codes].astype(np.float64)
        return np.where((cells.kinds == NUMBER) & (np.abs(cells.values) < EXACT_INTEGERS), cells.values, hashes)

    def times(self, name: str) -> Floats:
        """Numbers that order the rows: the column's own, or its dates as days since 1970."""
        (cells,) = self.cells([name])
        dated = (cells.kinds == DATE).sum() > (cells.kinds == NUMBER).sum()
        times = self.values(name, cells, DATE if dated else NUMBER)
        self.require(name, ~np.isnan(times), "gives no time")
        return times

    def refuse_rivals(self, names: Sequence[str], known: Collection[str]) -> None:
        """Refuse a second column under one of these names, unless it is a known one or says the same."""
        wanted, expected = set(self.header.locate(names)), set(map(self.header.find, known))
        for name, rival in self.header.repeats:
            surprise = self.header.find(name) in wanted and self.header.find(rival) not in expected
            if surprise and self.text(name) != self.text(rival):
                raise ValueError(f"{self.header.source} has two different columns called {shown(name)}; rename one.")

    def cell(self, name: str, row: int) -> str:
        """How a message names a cell: its place and its text."""
        j = self._readable(name)
        text = as_text(self.columns[j][row : row + 1])[0].as_py() or ""
        place = f"{self.header.source}, row {self.rows[row]}, column {shown(self.header.names[j])}"
        return f"{place}: {shown(text) if text.strip() else 'the empty cell'}"

    def require(self, name: str, valid: Mask, otherwise: str) -> None:
        if not valid.all():
            raise ValueError(f"{self.cell(name, int(valid.argmin()))} {otherwise}.")

    def _readable(self, column: str | int) -> int:
        j = column if isinstance(column, int) else self.header.locate([column])[0]
        kind = self.columns[j].type
        if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_string(kind):
            return j
        with suppress(pa.ArrowException):
            as_text(self.columns[j][:100])
            return j
        raise ValueError(
            f"{self.header.source}, column {shown(self.header.names[j])} holds {kind}, not numbers, dates "
            "or text; leave it out by making it an identifier with --role."
        )


def complaint(found: int, wanted: int) -> str:
    """What is wrong with a cell of one kind in a column of another."""
    if found == AMBIGUOUS:
        return (
            "can be read in two ways; settle it with --decimal if it is a number, "
            "or with --date-format (such as %d/%m/%Y) if it is a date"
        )
    if wanted == DATE:
        return "is not a date that can be read; correct it, or give --date-format"
    return "is not a finite number; correct it or leave the cell empty"
