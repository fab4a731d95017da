"""Choosing each column's spelling, from the cells that can be read in one way only."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shrinkage.tables.reading.arrow import Array, as_text, matching, stores_numbers
from shrinkage.tables.reading.batch import Batch
from shrinkage.tables.reading.options import ReadOptions
from shrinkage.tables.reading.spelling import BLANKS, MIXED, UNKNOWN, Spelling, date_digits
from shrinkage.tables.reading.text import normalized
from shrinkage.tables.reading.times import MONTH, date_readings, example_date, order_of

# For each column: the marks and orders that it shows, the names below, and its two-digit years.
Clues: TypeAlias = dict[str, frozenset[str | int]]

MARKS, ORDERS = frozenset(".,"), frozenset({"dmy", "mdy"})
TWO_NUMBERS = "a number with two readings"
TWO_DATES = "a date with two readings"
DOTTED = "such a date with dots, as countries write them that put the day first"
BARE_COMMA = "such a number with a comma and no currency sign before it"
THOUSANDS = "a reason to suspect that a point groups thousands"
DIGIT_DATES = "plain digits that fit the stated format"
OTHER_DIGITS = "a cell that is not such digits"

FIRST_ROWS = 20  # nearly always enough to show a column's decimal mark
SEARCHED_CELLS = 50_000  # Up to this size, columns that have shown their spelling are still searched for another.
SHORTEST_DIGIT_DATE = 6  # Four digits that fit a format are more likely a year or an amount.
# Two-digit years leave one run of the hundred unused. It must be this long, and twice any other, to show the century.
UNUSED_YEARS = 10
EARLIEST_MIDDLE = 1950  # The middle of the years is placed in 1950 to 2049, as spreadsheets place a single year.

_SIGNS = r"(?i:[^\pL\d.,]|usd|eur|gbp|chf|(us|[acr])\$)*"
_SHOWS_MARK = r"((0|\d{{4,}})?{0}\d+|\d+{0}(\d\d?|\d{{4,}})|\d+({1}\d{{3}})+{0}\d+|\d{{1,3}}({1}\d{{2,3}})+{1}\d{{3}}"
_SHOWS_MARK += r"|\d+([\s\pZ'’]\d{{3}})+{0}\d+|\d+{0}\d+[eE][+-]?\d+)([eE][+-]?\d+)?"
_NUMBER_CLUES = {
    ".": _SIGNS + _SHOWS_MARK.format(r"\.", ",") + _SIGNS,
    ",": _SIGNS + _SHOWS_MARK.format(",", r"\.") + _SIGNS,
    TWO_NUMBERS: rf"{_SIGNS}[1-9]\d{{0,2}}[.,]\d{{3}}{_SIGNS}",
    BARE_COMMA: rf"({_SIGNS}[^\d.,$£¥₹€])?[1-9]\d{{0,2}},\d{{3}}{_SIGNS}",
    # 950 beside 25.000, or a price of 25.000 €
    THOUSANDS: rf"{_SIGNS}\d{{1,3}}{_SIGNS}|.*(€|EUR).*",
}
# Dates that may need an order or a century. The rest of the cell is for the parser.
_SHORT_DATE = rf"(?i)(^|\s)\d\d?[/.-]\d\d?[/.-]\d\d|{MONTH}.*\D\d\d(\s|$)|\d{MONTH}\d\d(\s|$)"


@dataclass(frozen=True)
class Expected:
    """What a fitted model knows of the columns of a new table."""

    spellings: Mapping[str, Spelling] = field(default_factory=dict)
    small: frozenset[str] = frozenset()  # columns whose numbers were too small to have thousands to group


def merged(first: Clues, second: Clues) -> Clues:
    return first | {name: found | first.get(name, frozenset()) for name, found in second.items()}


def with_clues_of(batch: Batch, clues: Clues, options: ReadOptions, *, thorough: bool) -> Clues:
    """The clues so far, and those of one more batch. Unless `thorough`, a column that has shown its mark is skipped."""
    if thorough or len(batch) * len(clues) <= SEARCHED_CELLS:
        return _with_clues(batch, clues, options, list(clues), len(batch))
    for rows in 2, FIRST_ROWS, len(batch):
        names = [name for name, found in clues.items() if not found & MARKS]
        clues = _with_clues(batch, clues, options, names, rows)
    return clues


def _with_clues(batch: Batch, clues: Clues, options: ReadOptions, names: Sequence[str], rows: int) -> Clues:
    columns = dict(zip(names, (batch.columns[j][:rows] for j in batch.header.locate(names)), strict=True))
    found: dict[str, set[str | int]] = {name: set() for name in names}
    if options.date_format and (example_date(options.date_format) or "").isdigit():
        for name in names:
            found[name].update(_digit_date_clues(columns[name], options.date_format))
    if texts := [name for name in names if pa.types.is_string(columns[name].type)]:
        cells = pa.chunked_array([columns[name] for name in texts]).cast(pa.large_string()).combine_chunks()
        # The patterns are tried on each different text once.
        coded = cells.dictionary_encode(null_encoding="encode")
        codes = coded.indices.to_numpy().reshape(len(texts), -1)
        for clue, shown in _shown_by(coded.dictionary, options.date_format).items():
            for j in np.flatnonzero(shown[codes].any(axis=1)).tolist():
                found[texts[j]].add(clue)
        # Semicolons come from places where 1.234 is as likely to be a thousand and more.
        for name in texts if batch.header.semicolons else ():
            found[name].add(BARE_COMMA)
    return merged(clues, {name: frozenset(each) for name, each in found.items()})


def _shown_by(texts: Array, date_format: str | None) -> dict[str | int, Any]:
    """For each clue, which of the texts show it."""
    shown: dict[str | int, Any] = {clue: matching(texts, f"^({form})$") for clue, form in _NUMBER_CLUES.items()}
    dates = np.flatnonzero(matching(texts, r"\d" if "%y" in (date_format or "") else _SHORT_DATE))
    for at, text in zip(dates.tolist(), pc.take(texts, dates).to_pylist(), strict=True):
        for clue in _date_clues(normalized(text), date_format):
            if clue not in shown:
                shown[clue] = np.zeros(len(texts), bool)
            shown[clue][at] = True
    return shown


def _date_clues(text: str, date_format: str | None) -> Iterable[str | int]:
    readings = date_readings(text, date_format)
    if readings and readings[0].short_year:
        yield readings[0].moment.year % 100
    if len(readings) == 2:
        yield DOTTED if "." in text[:3] else TWO_DATES
    elif readings and readings[0].order:
        yield readings[0].order


def _digit_date_clues(column: Array, date_format: str) -> Iterable[str | int]:
    """Under a format such as %Y%m%d. The search ends at the first cell that does not fit it."""
    if not (pa.types.is_string(column.type) or stores_numbers(column)):
        return
    for text in map(normalized, as_text(column.drop_null().unique()).to_pylist()):
        if text.lower() not in BLANKS:
            digits = date_digits(text, date_format)
            if not (digits and date_readings(digits, date_format)):
                yield OTHER_DIGITS
                return
            yield from _date_clues(digits, date_format)
            yield DIGIT_DATES if len(digits) >= SHORTEST_DIGIT_DATE else OTHER_DIGITS


def settle(clues: Clues, options: ReadOptions, expected: Expected) -> tuple[dict[str, Spelling], bool]:
    """Each column's spelling, and whether the rows that gave the clues are enough to rest it on."""
    known = expected.spellings
    # A decimal mark belongs to the whole file, whereas a column of dates may come from elsewhere.
    marks = _choices(clues, MARKS, options.decimal, {name: each.decimal for name, each in known.items()}, clues)
    stated_order = order_of(options.date_format)
    orders = _choices(clues, ORDERS, stated_order, {name: each.date_order for name, each in known.items()}, known)
    spellings, enough = {}, True
    for name, found in clues.items():
        before, mark, order = known.get(name, UNKNOWN), marks[name], orders[name]
        years = [clue for clue in found if isinstance(clue, int)]
        if mark is None and TWO_NUMBERS in found:
            enough = False
            suspect = BARE_COMMA in found or (THOUSANDS in found and name not in expected.small)
            mark = "" if suspect else "."
        if DOTTED in found and not found & ORDERS and not stated_order:
            order = "" if before.date_order == "mdy" else "dmy"
        if (order is None and TWO_DATES in found) or (years and before.first_year is None):
            enough = False
        date_format = options.date_format or before.date_format
        spellings[name] = Spelling(
            mark or "",
            order or "",
            date_format if order_of(date_format) in ("", order) else None,
            before.digit_dates or (DIGIT_DATES in found and OTHER_DIGITS not in found),
            before.first_year or (None if _may_be_days(years) and not date_format else _first_year(years)),
            tuple(dict.fromkeys((*before.missing * options.guesses_missing, *options.missing_codes))),
        )
    return spellings, enough


def _choices(
    clues: Clues, pair: frozenset[str], stated: str | None, known: Mapping[str, str], deciding: Iterable[str]
) -> dict[str, Any]:
    """For each column, one of a pair of conventions: "" or mixed if the clues disagree, and None if there are none.

    A column goes by the option, its own cells, the fitted table or the other columns, in that order. The fitted
    table gives way if one of the `deciding` columns shows that this one is spelled differently.
    """
    own = {name: set(pair & found) for name, found in clues.items()}
    everywhere = set().union(*own.values())
    common = min(everywhere) if len(everywhere) == 1 else None
    changed, added = set[str](), set[str]()
    for name in deciding:
        if known.get(name) != MIXED:
            (changed if known.get(name) else added).update(own.get(name, set()) - {known.get(name)})

    def choice(name: str) -> str | None:
        if shown := own[name] | ({stated} if stated else set()):
            return min(shown) if len(shown) == 1 else MIXED
        before = known.get(name)
        if before not in pair:
            return common
        return (common or "") if changed - {before} else "" if added - {before} else before

    return {name: choice(name) for name in clues}


def _may_be_days(years: Sequence[int]) -> bool:
    """Whether they run through a month, as the last fields of 24-03-31 and Mar-31 do."""
    return len(years) > 2 and 1 <= min(years) <= 7 and 28 <= max(years) <= 31


def _first_year(years: Sequence[int]) -> int | None:
    """The start of the hundred years that keep these two-digit ones together and in its middle."""
    if not years:
        return None
    used = np.sort(years)
    gaps = np.diff(used, append=used[0] + 100)
    *others, longest = np.sort(gaps).tolist()
    if longest < max([UNUSED_YEARS, *(2 * gap for gap in others)]):
        return None
    middle = int(used[gaps.argmax()]) - (100 - int(longest)) // 2
    return EARLIEST_MIDDLE + (middle - EARLIEST_MIDDLE) % 100 - 50
