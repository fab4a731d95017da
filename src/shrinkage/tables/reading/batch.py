"""Some rows of a table, read by column name, with errors that say where."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import blake2b

import numpy as np
import pyarrow as pa

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.tables.reading.arrow import Array, as_text, distinct, floats, stores_numbers
from shrinkage.tables.reading.cells import Cells, read_cells, read_plain
from shrinkage.tables.reading.header import Header
from shrinkage.tables.reading.spelling import (
    ABSENCES,
    DATE,
    DURATION,
    MISSING,
    NUMBER,
    TIME,
    UNKNOWN,
    UNSETTLED,
    WORD,
    Spelling,
    SpellingError,
    label,
    why_unsettled,
)
from shrinkage.tables.reading.text import caseless, quoted

SHORT_COLUMN = 2_000  # rows: below this, calls cost more than parsing, so columns are parsed together
EXACT_INTEGERS = 2.0**53  # longer codes would be merged by rounding
JOINED_COLUMNS = 64  # at once: few enough that one text column spoils little

# What is wrong with a cell of another kind, in a column of each kind.
COMPLAINTS = {
    NUMBER: "is not a finite number; correct it, or give it to --missing if it marks a missing cell",
    DATE: "is not a date that can be read; correct it, or give --date-format or --missing",
    TIME: "is not a time of day such as 16:30; correct it, or give it to --missing if it marks a missing cell",
    DURATION: "is not a duration such as 26:30:00; correct it, or give it to --missing if it marks a missing cell",
}
# The kinds of cell that a column of each kind takes. 1:30:00 is a duration as well as a time of day.
ACCEPTED = {NUMBER: (NUMBER,), DATE: (DATE,), TIME: (TIME,), DURATION: (DURATION, TIME)}


@dataclass(frozen=True)
class Batch:
    """Rows of a table. A column is parsed when first asked for, and once."""

    header: Header
    columns: Sequence[Array]
    rows: Indices  # as a spreadsheet numbers them; from 1 for Parquet files and frames
    spellings: Mapping[str, Spelling] = field(default_factory=dict)
    _cells: dict[int, Cells] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.rows)

    def filter(self, keep: Mask) -> "Batch":
        if keep.all():
            return self
        mask = pa.array(keep)
        kept = replace(self, columns=[column.filter(mask) for column in self.columns], rows=self.rows[keep])
        for j, cells in self._cells.items():
            if cells.kind is not None:  # Others may be of one kind in the rows that are kept.
                kept._cells[j] = replace(cells, values=cells.values[keep])
        return kept

    def slice(self, rows: slice) -> "Batch":
        return replace(self, columns=[column[rows] for column in self.columns], rows=self.rows[rows])

    def spelling(self, name: str) -> Spelling:
        return self._spelling(self.header.locate([name])[0])

    def _spelling(self, j: int) -> Spelling:
        spelling = self.spellings.get(self.header.names[j], UNKNOWN)
        if spelling.decimal == "." or pa.types.is_string(self.columns[j].type):
            return spelling
        # Arrow writes a stored number with a point.
        return Spelling(".", "", spelling.date_format, spelling.digit_dates, spelling.first_year, spelling.missing)

    def text(self, name: str) -> list[str]:
        """The cells exactly as typed."""
        return [cell or "" for cell in as_text(self.columns[self._readable(name)]).to_pylist()]

    def distinct(self, name: str, rows: Mask | None = None) -> tuple[Indices, list[str]]:
        """Each row's index into a list of the column's different texts."""
        column = self.columns[self._readable(name)]
        return distinct(column if rows is None or rows.all() else column.filter(pa.array(rows)))

    def levels(self, name: str) -> tuple[Indices, list[str | None]]:
        """Each row's index into a list of labels, in which None is a missing cell."""
        (codes, texts), spelling = self.distinct(name), self.spelling(name)
        return codes, [label(text, spelling) for text in texts]

    def cells(self, names: Sequence[str]) -> Iterator[Cells]:
        """Long columns are read as they are taken, so that the caller finds each one still in cache."""
        positions = self.header.locate(names)
        self._read_together(positions)
        return map(self._parsed, positions)

    def _parsed(self, j: int) -> Cells:
        if j not in self._cells:
            self._cells[j] = read_cells(self.columns[self._readable(j)], self._spelling(j))
        return self._cells[j]

    def _read_together(self, positions: Iterable[int]) -> None:
        alike: dict[Spelling, list[int]] = {}
        for j in positions if len(self) < SHORT_COLUMN else ():
            if j not in self._cells and pa.types.is_string(self.columns[j].type):
                alike.setdefault(self._spelling(j), []).append(j)
        for spelling, group in alike.items():
            for start in range(0, len(group), JOINED_COLUMNS):
                some = group[start : start + JOINED_COLUMNS]
                cells = read_plain(pa.concat_arrays([self.columns[j] for j in some]), spelling)
                if cells is not None and cells.kind is not None:
                    for j, values in zip(some, cells.values.reshape(len(some), len(self)), strict=True):
                        self._cells[j] = Cells(values, cells.kind, complete=cells.complete)

    def unchecked(self, names: Sequence[str]) -> list[Floats]:
        """The values of `cells`, except that stored numbers may be infinite. That saves a scan of them."""
        positions = self.header.locate(names)
        self._read_together(positions)
        return [floats(self.columns[j]) if self._is_unchecked(j) else self._parsed(j).values for j in positions]

    def mark_checked(self, names: Sequence[str], columns: Sequence[Floats], missing: Sequence[float]) -> None:
        """Record that the caller's scan of `unchecked` columns found no infinity, and so many missing cells."""
        for j, values, count in zip(self.header.locate(names), columns, missing, strict=True):
            if j not in self._cells:
                self._cells[j] = Cells(values, NUMBER, complete=not count)

    def _is_unchecked(self, j: int) -> bool:
        if j in self._cells or not stores_numbers(self.columns[j]):
            return False
        return not (self._spelling(j).missing or self._spelling(j).digit_dates)

    def numbers(self, name: str) -> Floats:
        """A column of numbers, NaN where missing. True and false are 1 and 0."""
        (cells,) = self.cells([name])
        return self.values(name, cells, NUMBER, truths=cells.kind is None and cells.binary)

    def values(self, name: str, cells: Cells, kind: int, truths: bool = False) -> Floats:
        """A column's values of one kind; any other cell is an error. A stored duration is a number of days too."""
        if cells.kind == kind or (cells.kind, kind) == (DURATION, NUMBER):
            return cells.values
        kinds = cells.kinds
        odd = ~np.isin(kinds, (MISSING, *ACCEPTED[kind]))
        if truths:
            odd &= (kinds != WORD) | np.isnan(cells.values)
        if odd.any():
            codes, labels = self.levels(name)
            odd &= ~np.array([caseless(text or "") in ABSENCES for text in labels])[codes]
            if kinds[row := int(odd.argmax())] == UNSETTLED:
                raise SpellingError(self.unsettled(name, row))
            self.require(name, ~odd, COMPLAINTS[kind])
        return cells.values

    def target(self, name: str) -> Floats:
        """The target's values, NaN where missing."""
        try:
            return self.numbers(name)
        except ValueError:
            if np.isin(kinds := next(self.cells([name])).kinds, (NUMBER, UNSETTLED)).any():
                raise
            cell = self.cell(name, int((kinds != MISSING).argmax()))
            raise ValueError(
                f"{cell} starts a column of text or dates, but for this fit a target must be numbers; "
                "--model logistic fits classes."
            ) from None

    def exposures(self, name: str) -> Floats:
        exposures = self.numbers(name)
        self.require(name, exposures > 0, "is not an exposure, which must be a number above 0")
        return exposures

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
        digests = b"".join(blake2b(caseless(text or "").encode(), digest_size=8).digest() for text in labels)
        hashes = np.frombuffer(digests, "<u8")[codes].astype(np.float64)
        return np.where((cells.kinds == NUMBER) & (np.abs(cells.values) < EXACT_INTEGERS), cells.values, hashes)

    def times(self, name: str) -> Floats:
        """Numbers that order the rows: the column's own, or its dates, times or durations in days."""
        (cells,) = self.cells([name])
        kind = max((NUMBER, DATE, DURATION), key=lambda kind: np.isin(cells.kinds, ACCEPTED[kind]).sum())
        times = self.values(name, cells, kind)
        self.require(name, ~np.isnan(times), "gives no time")
        return times

    def refuse_duplicates(self, names: Sequence[str], known: Collection[str]) -> None:
        """Refuse a second column under one of these names, unless it is a known one or says the same."""
        wanted, expected = set(self.header.locate(names)), set(map(self.header.find, known))
        for name, second in self.header.repeats:
            unexpected = self.header.find(name) in wanted and self.header.find(second) not in expected
            if unexpected and self.text(name) != self.text(second):
                raise ValueError(f"{self.header.origin} has two different columns called {quoted(name)}; rename one.")

    def cell(self, name: str, row: int) -> str:
        """How a message names a cell: its place and its text."""
        text, column = self._text_at(name, row), self.header.names[self._readable(name)]
        place = f"{self.header.origin}, row {self.rows[row]}, column {quoted(column)}"
        return f"{place}: {quoted(text) if text.strip() else 'the empty cell'}"

    def unsettled(self, name: str, row: int) -> str:
        """The message for an unsettled cell."""
        return f"{self.cell(name, row)} {why_unsettled(self._text_at(name, row), self.spelling(name))}."

    def require(self, name: str, valid: Mask, otherwise: str) -> None:
        if not valid.all():
            raise ValueError(f"{self.cell(name, int(valid.argmin()))} {otherwise}.")

    def _text_at(self, name: str, row: int) -> str:
        return as_text(self.columns[self._readable(name)][row : row + 1])[0].as_py() or ""

    def _readable(self, column: str | int) -> int:
        j = column if isinstance(column, int) else self.header.locate([column])[0]
        kind = self.columns[j].type
        if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_string(kind):
            return j
        with suppress(pa.ArrowException):
            as_text(self.columns[j][:100])
            return j
        raise ValueError(
            f"{self.header.origin}, column {quoted(self.header.names[j])} holds {kind}, not numbers, dates "
            "or text; leave it out by making it an identifier with --role."
        )
