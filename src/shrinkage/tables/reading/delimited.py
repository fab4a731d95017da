"""CSV and TSV files: the layout from the first rows, then blocks of text from Arrow's parser."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from shrinkage.display.sheet import counted
from shrinkage.tables.reading.arrow import holds, matching
from shrinkage.tables.reading.batch import Batch
from shrinkage.tables.reading.dialect import find_separator, fit_names, is_blank, row_reader, split_rows, swallows_rows
from shrinkage.tables.reading.header import make_header
from shrinkage.tables.reading.layout import SAMPLE_ROWS, find_header, refuse_units, without_blank_rows
from shrinkage.tables.reading.options import SPACES, ReadOptions
from shrinkage.tables.reading.parts import Part
from shrinkage.tables.reading.text import quoted

BLOCK_BYTES = 4 << 20  # Arrow reads some tens of blocks ahead, so this bounds memory
WALKED_CELLS = 500_000  # in a batch that Python splits: about as many as a block holds
SAMPLE_CHARACTERS = 200_000  # a wide file shows its layout in a few rows
FEWEST_SAMPLE_ROWS = 12
COMPRESSED = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
COMPRESSION = 3  # the usual ratio for digits, used only to estimate the number of rows
UNDECODED = "\ufffd"


@dataclass(frozen=True)
class Delimited(Part):
    path: Path
    options: ReadOptions
    separator: str
    header_lines: int  # more than the header's row number if a name holds a line break
    block_bytes: int  # 0 if nothing follows the header

    @classmethod
    def open(cls, path: Path, options: ReadOptions) -> "Delimited":
        origin = repr(str(path))
        lines = _first_lines(path, options)
        separator = options.separator or find_separator(lines, origin)
        rows, ends = split_rows(lines, separator)
        if rows and lines[0].lower().strip('"').startswith("sep="):
            rows[0] = []
        start = find_header(rows, options.header_row, origin)
        for i in range(start):
            _refuse_undecoded(rows[i], f"{origin}, row {i + 1}", (), options)
        refuse_units(rows[start:], f"{origin}, row {start + 1}", options)
        data = [row for row in rows[start:] if not is_blank(row)]
        names = fit_names(rows[start - 1], data, separator) if start else [""] * len(data[0])
        header = replace(make_header(names, origin), row=start, semicolons=separator == ";")
        size = path.stat().st_size * (COMPRESSION if path.suffix.lower() in COMPRESSED else 1)
        skipped = ends[start - 1] if start else 0
        body = sum(map(len, lines[skipped:]))
        estimate = round(len(data) * (size - sum(map(len, lines[:skipped]))) / body) if data else 0
        block_bytes = max(BLOCK_BYTES, 32 * max(map(len, lines))) if body else 0
        return cls(header, estimate, path.absolute(), options, separator, skipped, block_bytes)

    def batches(self, *, long: bool = False) -> Iterator[Batch]:
        if not self.block_bytes:
            return
        last = None
        for last in without_blank_rows(self._walked() if self.separator == SPACES else self._parsed()):
            self._refuse_swallowed_rows(last)
            yield last
        if last is not None and last.columns[-1][-1].as_py().endswith(("\n", "\r")):  # as after a quote left open
            self._diagnose()

    def _parsed(self) -> Iterator[Batch]:
        skipped: list[int] = []  # for each line of spaces, how many rows came before it

        def on_ragged(row: Any) -> str:
            if not is_blank(row.text.split(self.separator)):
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
            with pyarrow.csv.open_csv(_bytes(self.path), reading, parsing, converting) as reader:
                for block in reader:
                    index = np.arange(done, done := done + len(block))
                    shift = np.searchsorted(skipped[:], index, side="right")
                    yield Batch(self.header, block.columns, index + shift + (self.header.row or 0) + 1)
        except (pa.ArrowInvalid, UnicodeError):
            self._diagnose()
            raise

    def _walked(self) -> Iterator[Batch]:
        """Arrow cannot split at runs of spaces."""
        rows = self._rows()
        while some := list(islice(rows, 1 + WALKED_CELLS // len(self.header.names))):
            numbers, cells = zip(*some, strict=True)
            columns = [pa.array(column, pa.string()) for column in zip(*cells, strict=True)]
            yield Batch(self.header, columns, np.array(numbers))

    def _diagnose(self) -> None:
        """Walk the file slowly to name the first row that Arrow cannot read."""
        for _ in self._rows():
            pass

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank with its number, up to the first that is faulty."""
        origin, names, number = self.header.origin, self.header.names, self.header.row or 0
        with _open(self.path, self.options) as text:
            lines = (line.removeprefix("\ufeff") for line in islice(text, self.header_lines, None))
            row: list[str] = []
            try:
                # The added line is a row of its own unless an open quotation mark swallows it.
                for row in row_reader(chain(lines, ["\n"]), self.separator):
                    number += 1
                    _refuse_undecoded(row, f"{origin}, row {number}", names, self.options)
                    if is_blank(row) or row[-1].endswith("\n"):
                        continue
                    if len(row) != len(names):
                        raise ValueError(self._ragged(number, row))
                    yield number, row
            except csv.Error:  # a field of more than 128 kB
                number, row = number + 1, ["open"]
            if row:
                raise ValueError(
                    f"{origin}, row {number} opens a quotation mark that is never closed; delete or close it."
                )

    def _ragged(self, number: int, row: list[str]) -> str:
        return (
            f"{self.header.origin}, row {number} has {counted(len(row), 'cell')} where the header has "
            f"{len(self.header.names)}: {quoted(self._between_cells.join(row))}; correct it, or give --separator or "
            "--header-row."
        )

    def _refuse_swallowed_rows(self, batch: Batch) -> None:
        if not holds(pa.concat_arrays(batch.columns), b"\r\n"):
            return
        for j, column in enumerate(batch.columns):
            for row in np.flatnonzero(matching(column, r"[\r\n]")).tolist():
                if swallows_rows(column[row].as_py(), j, len(batch.columns), self._between_cells):
                    raise ValueError(
                        f"{batch.cell(self.header.names[j], row)} opens a quotation mark that swallows the rows below "
                        "it; delete or close that mark."
                    )

    @property
    def _between_cells(self) -> str:
        return " " if self.separator == SPACES else self.separator


def _bytes(path: Path) -> Any:
    return pa.input_stream(str(path), compression=COMPRESSED.get(path.suffix.lower(), "detect"))


def _open(path: Path, options: ReadOptions) -> io.TextIOWrapper:
    return io.TextIOWrapper(_bytes(path), options.encoding, errors="replace", newline="")


def _first_lines(path: Path, options: ReadOptions) -> list[str]:
    lines, size, stated = [], 0, options.header_row or 0
    with _open(path, options) as text:
        for line in islice(text, SAMPLE_ROWS + stated):
            lines.append(line.removeprefix("\ufeff"))
            size += len(line)
            if size > SAMPLE_CHARACTERS and len(lines) >= FEWEST_SAMPLE_ROWS + stated:
                break
    return lines


def _refuse_undecoded(row: list[str], place: str, names: Sequence[str], options: ReadOptions) -> None:
    for j, cell in enumerate(row):
        if UNDECODED in cell:
            raise ValueError(
                f"{place}, column {quoted(names[j]) if j < len(names) else j + 1}: {quoted(cell)} is not "
                f"{options.encoding} text; give the file's --encoding, such as cp1252 or utf-16."
            )
