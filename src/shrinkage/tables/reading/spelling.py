"""What the text of one cell means, given how its column is spelled."""

import math
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Final, Literal

import msgspec

from shrinkage.tables.reading.numbers import number_readings, number_text
from shrinkage.tables.reading.text import caseless, normalized
from shrinkage.tables.reading.times import date_readings, date_text, duration, example_date, time_of_day

# The kinds of cell. An unsettled one is a number or a date that its column's spelling does not read in one way.
KINDS = MISSING, NUMBER, DATE, TIME, DURATION, WORD, UNSETTLED = range(7)
MIXED: Final = "mixed"  # The column shows both marks, or both orders.
LONGEST_VALUE = 400  # characters: enough for the largest float written out in full
REMEMBERED = 1 << 17  # texts: the levels of a category come back in every batch

BLANKS = frozenset({"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", r"\n", *"-–—?."})
# Among numbers or dates these mean "no value"; among words they are levels like any other.
ABSENCES = frozenset({"none", "missing", "unknown", "nil", "nat", "--"})
TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), 1.0)
TRUTHS |= dict.fromkeys(("false", "f", "no", "n", "0"), 0.0)


class Spelling(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """How a column writes its values. Where a field is empty or mixed, only cells with one reading are read."""

    decimal: Literal["", ".", ",", "mixed"] = ""
    date_order: Literal["", "dmy", "mdy", "mixed"] = ""
    date_format: str | None = None
    digit_dates: bool = False  # whether plain digits, such as 20240131, are dates
    first_year: Annotated[int, msgspec.Meta(ge=1, le=9900)] | None = None  # of the hundred that two digits can mean
    missing: tuple[str, ...] = ()  # codes for a missing cell, besides the usual blanks

    def __post_init__(self) -> None:
        if self.date_format is not None and example_date(self.date_format) is None:
            raise ValueError(f"{self.date_format!r} is not a format of dates")


UNKNOWN = Spelling()


class SpellingError(ValueError):
    """A cell is unsettled. If only the first rows chose the spelling, the others may settle it."""


@lru_cache(REMEMBERED)
def interpret(text: str, spelling: Spelling = UNKNOWN) -> tuple[int, float]:
    """The kind of a cell and its value. Times are in days, dates since 1970, and words for yes and no are 1 and 0."""
    cased = normalized(text)
    text = cased.lower()
    if text in BLANKS or is_missing_code(cased, spelling):
        return MISSING, math.nan
    if len(text) > LONGEST_VALUE or not any(map(str.isdigit, text)):
        return WORD, TRUTHS.get(caseless(text), math.nan)
    if spelling.digit_dates and (digits := date_digits(cased, spelling.date_format)):
        return _date(digits, spelling, spelling.date_format or "%Y%m%d") or (WORD, math.nan)
    if numbers := number_readings(text):
        return _settled(NUMBER, numbers, spelling.decimal)
    if (days := time_of_day(text)) is not None:
        return TIME, days
    if (days := duration(text)) is not None:
        return DURATION, days
    return _date(cased, spelling, spelling.date_format) or (WORD, TRUTHS.get(caseless(text), math.nan))


def _date(text: str, spelling: Spelling, date_format: str | None) -> tuple[int, float] | None:
    if readings := date_readings(text, date_format):
        if readings[0].short_year and spelling.first_year is None:
            return UNSETTLED, math.nan
        with suppress(ValueError):  # 29 February 1900
            return _settled(
                DATE, {each.order: each.days(spelling.first_year) for each in readings}, spelling.date_order
            )
    return None


def _settled(kind: int, readings: Mapping[str, float], chosen: str) -> tuple[int, float]:
    """`readings` has a value for each mark or order that fits the cell, or under "" if none is needed."""
    values = {value for key, value in readings.items() if key in ("", chosen) or chosen in ("", MIXED)}
    return (kind, values.pop()) if len(values) == 1 else (UNSETTLED, math.nan)


def date_digits(text: str, date_format: str | None) -> str:
    """Plain digits as the format would write them, if they may have been stored as a number; otherwise ""."""
    digits, example = text.removesuffix(".0"), example_date(date_format or "%Y%m%d") or ""
    fits = digits.isdigit() and example.isdigit() and len(example) - 1 <= len(digits) <= len(example)
    return digits.zfill(len(example)) if fits else ""


def why_unsettled(text: str, spelling: Spelling) -> str:
    """The cause and the way out, to follow the cell's text in a message."""
    text, chosen = normalized(text), str(spelling.decimal)
    if numbers := number_readings(text.lower()):
        readings, what, option = len(numbers), "decimal mark", "--decimal"
    else:
        dates = date_readings(text, spelling.date_format)
        if not dates or (dates[0].short_year and spelling.first_year is None):
            if duration(text) is not None or time_of_day(text) is not None:
                return "may be minutes and seconds, or hours and minutes; write every duration as h:mm:ss"
            return (
                "has a two-digit year whose century or place its column does not show; write the years in full, or "
                "give --date-format if the year does not come last"
            )
        readings, chosen, what = len(dates), spelling.date_order, "order of day and month"
        option = "--date-format (such as %d/%m/%Y)"
    if chosen == MIXED:
        return f"can be read in two ways, and its column does not keep to one {what}; write all its cells alike"
    if readings == 1:
        return f"has another {what} than the rest of its column; correct it, or give {option}"
    return f"can be read in two ways; settle the {what} with {option}"


def is_missing_code(text: str, spelling: Spelling) -> bool:
    if not spelling.missing:
        return False
    texts, numbers = missing_codes(spelling.missing)
    value = _settled(NUMBER, number_readings(text.lower()), spelling.decimal)[1] if numbers else math.nan
    return normalized(text).casefold() in texts or value in numbers


@lru_cache
def missing_codes(codes: tuple[str, ...]) -> tuple[frozenset[str], tuple[float, ...]]:
    """The codes as caseless text, and the values of those that are numbers."""
    texts = frozenset(normalized(code).casefold() for code in codes)
    return texts, tuple(value for text in texts for value in list(number_readings(text).values())[:1])


@lru_cache(REMEMBERED)
def label(text: str, spelling: Spelling = UNKNOWN) -> str | None:
    """A cell as the level of a category, so that 020, 20 and 20.0 are one. None if it is missing."""
    kind, value = interpret(text, spelling)
    text = normalized(text)
    if kind == MISSING:
        return None
    if text.isascii() and text.isdigit():  # long codes have more digits than a float
        return text.lstrip("0") or "0"
    return number_text(value) if kind == NUMBER else date_text(value) if kind == DATE else text
