"""CSV and TSV files: the layout from the first rows, then blocks of text from Arrow's parser."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from shrinkage.arrays import Indices
from shrinkage.display.sheet import counted
from shrinkage.tables.batch import Batch, Header
from shrinkage.tables.cells import Array, settle_styles
from shrinkage.tables.layout import SAMPLE_ROWS, find_header, make_header, refuse_totals, without_blank_rows
from shrinkage.tables.options import ReadOptions
from shrinkage.tables.spelling import shown

SEPARATORS = "\t;|,"  # in order of preference: a comma is the likeliest to occur inside cells
BLOCK_BYTES = 4 << 20  # Arrow reads some tens of blocks ahead, so this bounds memory
SAMPLE_CHARACTERS = 200_000  # a wide file shows its layout in a few rows
FEWEST_SAMPLE_ROWS = 12
COMPRESSED = (".gz", ".bz2", ".zst")
COMPRESSION = 3  # the usual ratio for digits, used only to estimate the number of rows
UNDECODED = "\ufffd"


@dataclass(frozen=True)
class Delimited:
    path: Path
    options: ReadOptions
    header: Header
    rows: int  # an estimate
    separator: str
    header_row: int  # counted from 1
    header_lines: int  # more than that if a name holds a line break
    block_bytes: int  # 0 if nothing follows the header

    @classmethod
    def open(cls, path: Path, options: ReadOptions) -> "Delimited":
        source = repr(str(path))
        lines = _first_lines(path, options)
        separator = options.separator or max(SEPARATORS, key=lambda mark: _agreement(lines, mark))
        if not options.separator and _is_one_column(lines):
            separator = "\t"
        rows, ends = _split(lines, separator)
        if rows and lines[0].lower().strip('"').startswith("sep="):
            rows[0] = []
        at = find_header(rows, options.header_row, source)
        for i in range(at + 1):
            _refuse_undecoded(rows[i], f"{source}, row {i + 1}", (), options)
        data = [row for row in rows[at + 1 :] if not _is_blank(row)]
        header = make_header(_fit_names(rows[at], data, separator), source)
        size = path.stat().st_size * (COMPRESSION if path.suffix in COMPRESSED else 1)
        body = sum(map(len, lines[ends[at] :]))
        estimate = round(len(data) * (size - sum(map(len, lines[: ends[at]]))) / body) if data else 0
        block_bytes = max(BLOCK_BYTES, 32 * max(map(len, lines)))
        empty = not body
        return cls(path, options, header, estimate, separator, at + 1, ends[at], 0 if empty else block_bytes)

    def __iter__(self) -> Iterator[Batch]:
        last = None
        for last in without_blank_rows(self._batches()):
            yield last
        if last is not None:
            refuse_totals(last)
            if last.columns[-1][-1].as_py().endswith(("\n", "\r")):  # the mark of a quote left open
                self._diagnose()

    def _batches(self) -> Iterator[Batch]:
        styles = None
        for columns, rows in self._blocks() if self.block_bytes else ():
            # Semicolons come from places where 1.234 is as likely to be a thousand and more.
            styles = styles or settle_styles(columns, self.options, "?" if self.separator == ";" else "")
            yield Batch(self.header, columns, styles, rows)

    def _blocks(self) -> Iterator[tuple[list[Array], Indices]]:
        skipped: list[int] = []  # for each line of spaces, how many rows came before it

        def on_ragged(row: Any) -> str:
            if not _is_blank(row.text.split(self.separator)):
                return "error"
            skipped.append(row.number - self.header_lines - 1 - len(skipped))
            return "skip"

        names = [str(j) for j in range(len(self.header.names))]
        reading = pyarrow.csv.ReadOptions(
            column_names=names,
            skip_rows=self.header_lines,
            block_size=self.block_bytes,
            encoding=self.options.encoding,
            use_threads=False,  # or rows have no numbers
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged,
        )
        converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        done = 0
        try:
            with pyarrow.csv.open_csv(str(self.path), reading, parsing, converting) as reader:
                for block in reader:
                    index = np.arange(done, done := done + len(block))
                    shift = np.searchsorted(skipped[:], index, side="right")
                    yield block.columns, index + shift + self.header_row + 1
        except (pa.ArrowInvalid, UnicodeError):
            self._diagnose()
            raise

    def _diagnose(self) -> None:
        """Walk the file slowly to name the first row that Arrow cannot read."""
        source, names, number = self.header.source, self.header.names, self.header_row
        with _open(self.path, self.options) as text:
            # The added line is a row of its own unless an open quotation mark swallows it.
            lines = chain(islice(text, self.header_lines, None), ["\n"])
            row: list[str] = []
            try:
                for row in csv.reader(lines, delimiter=self.separator):
                    number += 1
                    _refuse_undecoded(row, f"{source}, row {number}", names, self.options)
                    if len(row) != len(names) and not _is_blank(row) and not row[-1].endswith("\n"):
                        cells = counted(len(row), "cell")
                        raise ValueError(
                            f"{source}, row {number} has {cells} where the header has {len(names)}: "
                            f"{shown(self.separator.join(row))}; correct it, or give --separator or "
                            "--header-row."
                        )
            except csv.Error:  # a field of more than 128 kB
                number, row = number + 1, ["open"]
            if row:
                raise ValueError(f"{source}, row {number} opens a quotation mark that is never closed.")


def _open(path: Path, options: ReadOptions) -> io.TextIOWrapper:
    return io.TextIOWrapper(pa.input_stream(str(path)), options.encoding, errors="replace", newline="")


def _first_lines(path: Path, options: ReadOptions) -> list[str]:
    lines, size, stated = [], 0, options.header_row or 0
    with _open(path, options) as text:
        for line in islice(text, SAMPLE_ROWS + stated):
            lines.append(line.removeprefix("\ufeff"))
            size += len(line)
            if size > SAMPLE_CHARACTERS and len(lines) >= FEWEST_SAMPLE_ROWS + stated:
                break
    return lines


def _split(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows, and the line on which each ends."""
    rows, ends = [], []
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    with suppress(csv.Error):  # a wide row is one overlong field under the wrong separator
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


def _agreement(lines: list[str], separator: str) -> tuple[int, bool]:
    """How many rows the separator splits into the same number of cells."""
    rows = _split(lines, separator)[0] if any(separator in line for line in lines) else []
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.values(), default=0), not widths and separator == ","


def _is_one_column(lines: list[str]) -> bool:
    """Whether a lone name stands above numbers whose decimal commas would pass for separators."""
    numbers = all(re.fullmatch(r"\s*(-?\d+(,\d+)?)?\s*", line) for line in lines[1:])
    return numbers and not any(mark in line for mark in SEPARATORS for line in lines[:1])


def _is_blank(row: list[str]) -> bool:
    return not "".join(row).replace('"', "").replace("\x1a", "").strip()


def _fit_names(names: list[str], rows: list[list[str]], separator: str) -> list[str]:
    """The header, as wide as the rows where they differ only by unnamed columns."""
    widths = {len(row) for row in rows}
    if len(widths) != 1:
        return names
    width = widths.pop()
    if all(_is_blank(row[min(width, len(names)) :]) for row in [names, *rows]):
        return (names + [""] * width)[:width]
    # R writes no name above its row names. With commas, the extra cell may be half of 12,5.
    if width == len(names) + 1 and separator != "," and len({row[0] for row in rows}) == len(rows):
        return ["", *names]
    return names


def _refuse_undecoded(row: list[str], place: str, names: Sequence[str], options: ReadOptions) -> None:
    for j, cell in enumerate(row):
        if UNDECODED in cell:
            raise ValueError(
                f"{place}, column {shown(names[j]) if j < len(names) else j + 1}: {shown(cell)} is not "
                f"{options.encoding} text; give the file's --encoding, such as cp1252 or utf-16."
            )
