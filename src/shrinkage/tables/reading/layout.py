"""Where the table lies among the rows of a sheet or text file."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow.compute as pc

from shrinkage.arrays import Mask
from shrinkage.tables.reading.arrow import Array
from shrinkage.tables.reading.batch import Batch
from shrinkage.tables.reading.options import ReadOptions
from shrinkage.tables.reading.spelling import ABSENCES, MISSING, NUMBER, WORD, Spelling, interpret
from shrinkage.tables.reading.text import caseless, listed

SAMPLE_ROWS = 100  # enough that a title and export details are outnumbered by data
COMPARED_ROWS = 12  # below a header, to tell whether it is one of them


def find_header(rows: Sequence[Sequence[str]], stated: int | None, origin: str) -> int:
    """The number of the row of names, counted from 1; 0 if the user says that there is none."""
    filled = [sum(map(bool, map(str.strip, row))) for row in rows]
    if not any(filled):
        raise ValueError(f"{origin} is empty.")
    if stated is not None:
        if stated and (stated > len(rows) or not filled[stated - 1]):
            raise ValueError(f"{origin} has no column names in row {stated}, which --header-row gives.")
        return stated
    at = _likeliest_header(rows, filled)
    if _is_data(rows[at], [row for row in rows[at + 1 :] if len(row) == len(rows[at])][:COMPARED_ROWS]):
        raise ValueError(
            f"{origin}, row {at + 1} holds {listed(rows[at], 3)}, which look like data, not names; give "
            f"--header-row 0 if the columns have no names, or --header-row {at + 1} if these are their names."
        )
    return at + 1


def _likeliest_header(rows: Sequence[Sequence[str]], filled: Sequence[int]) -> int:
    """The index of the first row that is about as full as the data, unless a better one follows."""
    usual = Counter(count for count in reversed(filled) if count).most_common(1)[0][0]
    # A lone name is no title if it stands in a second column: the first holds row numbers.
    first = next(i for i, n in enumerate(filled) if 2 * n > usual or (n and usual == 2 and not rows[i][0]))

    def only_words(row: Sequence[str]) -> bool:
        return all(interpret(cell)[0] == WORD for cell in row if cell.strip())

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


def _is_data(names: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a row has no word above any column of values, and its numbers are not a run of labels."""
    values, numbers, alike = 0, [], 0
    for j, name in enumerate(names):
        kind, value = interpret(name)
        cells = [cell for row in below if (cell := interpret(row[j]))[0] != MISSING]
        if kind == MISSING or not cells or any(each == WORD for each, _ in cells):
            continue
        if kind == WORD:
            return False
        values += 1
        if kind == NUMBER and (others := [number for each, number in cells if each == NUMBER]):
            numbers.append(value)
            alike += min(others) - np.ptp(others) <= value <= max(others) + np.ptp(others)
    # Years, wavelengths and pandas' 0, 1, 2 rise from left to right, evenly or far from the values below.
    steps = Counter(np.diff(numbers).tolist())
    rising = bool(steps) and min(steps) > 0 and min(numbers) >= 0
    even = 2 * max(steps.values(), default=0) > steps.total() and (len(numbers) > 2 or 1 in steps)
    return bool(values) and not (rising and (even or 2 * alike < len(numbers)))


def refuse_units(rows: Sequence[Sequence[str]], place: str, options: ReadOptions) -> None:
    """Refuse a first row of data that has words, and no value, above several columns of values."""
    spelling, words, columns = Spelling(missing=options.missing_codes), [], 0
    below = [row for row in rows[1 : COMPARED_ROWS + 1] if len(row) == len(rows[0])]
    for j, cell in enumerate(rows[0] if below else ()):
        if (kind := interpret(cell, spelling)[0]) not in (WORD, MISSING):
            return
        kinds = {interpret(row[j], spelling)[0] for row in below} - {MISSING}
        if kinds and WORD not in kinds:
            columns += 1
            words += [cell] * (kind == WORD and caseless(cell.strip()) not in ABSENCES)
    if words and columns > 1:
        raise ValueError(
            f"{place} holds {listed(words, 3)} and no number, like a row of units; delete it, give such text to "
            "--missing if it marks a missing cell, or give --header-row if these are the names."
        )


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
