"""Where the table lies among the rows of a sheet or text file, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow.compute as pc

from shrinkage.arrays import Mask
from shrinkage.tables.batch import Batch, Header
from shrinkage.tables.cells import Array
from shrinkage.tables.limits import check_width
from shrinkage.tables.spelling import WORD, Style, fold, interpret, tidy_name

SAMPLE_ROWS = 100  # enough that a title and export details are outnumbered by data
UNNAMED = "(column {})"
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|summe|gesamt")


def find_header(rows: Sequence[Sequence[str]], stated: int | None, source: str) -> int:
    """The index of the row of names: the first that is about as full as the data, unless a better follows."""
    filled = [sum(map(bool, map(str.strip, row))) for row in rows]
    if not any(filled):
        raise ValueError(f"{source} is empty.")
    if stated is not None:
        if stated > len(rows) or not filled[stated - 1]:
            raise ValueError(f"{source} has no column names in row {stated}, which --header-row gives.")
        return stated - 1
    usual = Counter(count for count in reversed(filled) if count).most_common(1)[0][0]
    # A lone name is no title if it stands in a second column: the first holds row numbers.
    first = next(i for i, n in enumerate(filled) if 2 * n > usual or (n and usual == 2 and not rows[i][0]))

    def only_words(row: Sequence[str]) -> bool:
        return all(interpret(cell, Style())[0] == WORD for cell in row if cell.strip())

    if all(only_words(row) for row in rows[first + 1 :][-3:]):
        return first
    for i in range(first + 1, len(rows) - 1):
        fuller = filled[i] > filled[first] or (filled[i] == filled[first] and not filled[i - 1])
        if fuller and only_words(rows[i]) and not only_words(rows[i + 1]):
            # Words in a row of data follow a proper header and other rows of data.
            if filled[first] < usual or not filled[i - 1] or i == first + 1:
                return i if list(rows[i]) != list(rows[first]) else first
            break
    return first


def make_header(cells: Iterable[object], source: str) -> Header:
    """Tidy names. An empty one becomes "(column 3)", and a second "price" becomes "price (2)"."""
    typed = [tidy_name(str(cell)) for cell in cells]
    check_width(len(typed), source)
    taken, repeats, names = set(typed), Counter[str](), []
    pairs: list[tuple[str, str]] = []
    for j, name in enumerate(typed):
        unique = name or UNNAMED.format(j + 1)
        repeats[name] += 1
        if name and repeats[name] > 1:
            while (unique := f"{name} ({repeats[name]})") in taken:
                repeats[name] += 1
            pairs.append((name, unique))
        names.append(unique)
    return Header(tuple(names), source, repeats=tuple(pairs))


def _filled_rows(columns: Sequence[Array]) -> Mask:
    """Which rows of text columns hold anything."""
    filled = np.zeros(len(columns[0]), dtype=bool)
    for column in columns:
        filled |= np.asarray(pc.binary_length(pc.utf8_trim_whitespace(column))) > 0
        if filled.all():
            break
    return filled


def without_blank_rows(batches: Iterable[Batch]) -> Iterator[Batch]:
    """A lone column can write a missing cell only as a blank row, so it loses just those at its end."""
    waiting: list[Batch] = []
    for batch in batches:
        filled = _filled_rows(batch.columns)
        if len(batch.columns) == 1:
            if filled.any():
                yield from filter(len, waiting)
                waiting = []
            filled = np.logical_or.accumulate(filled[::-1])[::-1]
            waiting.append(batch.filter(~filled))
        if filled.any():
            yield batch.filter(filled)


def refuse_totals(last: Batch) -> None:
    """A row of totals under the data would pass for one enormous observation."""
    if len(last) < 3:
        return
    for name, column in zip(last.header.names, last.columns, strict=True):
        text = column[-1].as_py()
        if len(text) < 20 and _TOTAL.fullmatch(fold(text.strip())) and last.text(name).count(text) == 1:
            raise ValueError(f"{last.cell(name, len(last) - 1)} marks a row of totals; delete that row.")
