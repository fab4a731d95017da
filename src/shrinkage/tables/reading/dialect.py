"""How the first lines of a text file split into cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from shrinkage.tables.reading.options import SPACES
from shrinkage.tables.reading.spelling import NUMBER, WORD, interpret

SEPARATORS = "\t;|,"  # in order of preference: a comma is the likeliest to occur inside cells


def row_reader(lines: Iterable[str], separator: str, *, skip_spaces: bool = False) -> Any:
    """A `csv.reader`."""
    if separator == SPACES:
        lines, separator, skip_spaces = (line.replace("\t", " ").strip() + "\n" for line in lines), " ", True
    return csv.reader(lines, delimiter=separator, skipinitialspace=skip_spaces)


def split_rows(lines: Sequence[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows, and the line on which each ends."""
    rows, ends = [], []
    reader = row_reader(lines, separator, skip_spaces=separator != " ")
    with suppress(csv.Error):  # a wide row is one overlong field under the wrong separator
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


def find_separator(lines: Sequence[str], origin: str) -> str:
    if _is_one_column(lines):
        return "\t"
    separator = max(SEPARATORS, key=lambda mark: (_agreement(lines, mark), mark == "," and mark not in "".join(lines)))
    if _is_aligned(lines, separator):
        raise ValueError(f"{origin} seems to have only spaces between its columns; give --separator space.")
    return separator


def _agreement(lines: Sequence[str], separator: str) -> int:
    """How many rows the separator splits into the same number of cells."""
    rows = split_rows(lines, separator)[0] if any(separator in line for line in lines) else []
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _is_one_column(lines: Sequence[str]) -> bool:
    """Whether a lone name stands above numbers whose decimal commas would pass for separators."""
    numbers = all(re.fullmatch(r"\s*(-?\d+(,\d+)?)?\s*", line) for line in lines[1:])
    return numbers and not any(mark in line for mark in SEPARATORS for line in lines[:1])


def _is_aligned(lines: Sequence[str], separator: str) -> bool:
    """Whether most rows begin with a cell that spaces would split into several numbers, or as they split the first."""
    if 2 * sum(separator in line for line in lines) > len(lines):
        if separator != "\t":
            return False
        lines = [line.partition("\t")[0] for line in lines]
    rows = [row for row in split_rows(lines, SPACES)[0] if row]

    def splits(row: list[str]) -> bool:
        numbers = sum(interpret(cell)[0] == NUMBER for cell in row)
        alike = numbers > 0 and len(row) == len(rows[0]) > 1
        return (numbers > 1 or alike) and interpret(" ".join(row))[0] == WORD

    widths = Counter(len(row) for row in rows if splits(row))
    return 2 * max(widths.values(), default=0) > len(rows)


def is_blank(row: Sequence[str]) -> bool:
    return not "".join(row).replace('"', "").replace("\x1a", "").strip()


def fit_names(names: list[str], rows: Sequence[list[str]], separator: str) -> list[str]:
    """The header, as wide as the rows where they differ only by unnamed columns."""
    widths = {len(row) for row in rows}
    if len(widths) != 1:
        return names
    width = widths.pop()
    if all(is_blank(row[min(width, len(names)) :]) for row in [names, *rows]):
        return (names + [""] * width)[:width]
    # R writes no name above its row names. With commas, the extra cell may be half of 12,5.
    if width == len(names) + 1 and separator != "," and len({row[0] for row in rows}) == len(rows):
        return ["", *names]
    return names


def swallows_rows(cell: str, column: int, width: int, separator: str) -> bool:
    """Whether a cell of several lines is really rows, joined by a stray quotation mark and a later one."""
    first, *middle, last = [line.split(separator) for line in re.split(r"\r\n?|\n", cell)]
    middle = [row for row in middle if not is_blank(row)]
    if len(first) < width - column or len(last) <= column or any(len(row) < width for row in middle):
        return False
    # An address of two lines can have the commas, but not the neighbouring columns' numbers.
    return (
        bool(middle) or width == 1 or any(interpret(cell)[0] != WORD for cell in first[1:] + last[:-1] if cell.strip())
    )
