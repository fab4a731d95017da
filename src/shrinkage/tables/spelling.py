"""What the text of one cell means: a number, a date, nothing, or a word."""

import math
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

MISSING, NUMBER, DATE, WORD, AMBIGUOUS = range(5)
SECONDS_PER_DAY = 86_400
LONGEST_VALUE = 400  # characters: enough for the largest float written out in full
REMEMBERED = 1 << 17  # texts: the levels of a category come back in every batch

BLANKS = frozenset({"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", r"\n", *"-–—?."})
# Among numbers or dates these mean "no value"; among words they are levels like any other.
ABSENCES = frozenset({"none", "missing", "unknown", "nil", "nat", "--"})
TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), 1.0)
TRUTHS |= dict.fromkeys(("false", "f", "no", "n", "0"), 0.0)


class Style(NamedTuple):
    """How a column writes the values that have two readings."""

    decimal: str = ""  # "." or ","; "" reads 1.234 as Python does but not 1,234; "?" reads neither
    date_order: str = ""  # "dmy" or "mdy"; "" if nothing tells
    date_format: str | None = None


def _number_pattern(point: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return re.compile(rf"(?:(?:{grouped}|\d+)(?:[{point}]\d*)?|[{point}]\d+)(?:e[+-]?\d+)?", re.ASCII)


_DIGITS = {".": _number_pattern(".", ","), ",": _number_pattern(",", r"\.")}
_CURRENCY = r"(?:(?:us|[acr])?\$|[€£¥₹₩₽]|usd|eur|gbp|chf)"
_AMOUNT = re.compile(rf"([+-]?) ?{_CURRENCY}? ?([+-]?)([\d.,](?:[\d.,'’ e+-]*[\d.])?) ?(%|{_CURRENCY})?")
_INVISIBLE = dict.fromkeys([0, 0x200B, 0x200E, 0x200F, 0xFEFF]) | {0x2212: "-"}
_CLOCK = re.compile(r"(.+?),?[ t](\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?(?: ?(?:z|utc))?")
_YEAR_LAST = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)")
_DATE_SHAPE = re.compile(r"\d{4} \d\d?( \d\d?)?|(\d\d? )?[a-z]{3,9}( \d\d?)? (\d{4}|\d\d)")
_DATE_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%b %Y", "%B %Y")


def tidy(text: str) -> str:
    """The text in one spelling: full-width digits and the like become plain ones."""
    return tidy_name(unicodedata.normalize("NFKC", text))


def tidy_name(text: str) -> str:
    """The text without differences that a reader cannot see. x² and x2 stay apart."""
    text = " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())
    # A parser leaves the quotes on a field that follows ", ".
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] == '"' else text


def fold(label: str) -> str:
    """The form in which tidy texts are compared."""
    return label.casefold().removesuffix(".")


def shown(text: str) -> str:
    """Users' text for a message: quoted, short, and with control characters escaped."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


@lru_cache(REMEMBERED)
def interpret(text: str, style: Style) -> tuple[int, float]:
    """The kind of a cell and its value. Dates are days since 1970; words for yes and no are 1 and 0."""
    cased = tidy(text)
    text = cased.lower()
    if text in BLANKS:
        return MISSING, math.nan
    if len(text) > LONGEST_VALUE:
        return WORD, math.nan
    for kind, readings in ((NUMBER, _numbers), (DATE, _dates)):
        values = readings(cased if kind == DATE else text, style)
        if values:
            return (kind, values.pop()) if len(values) == 1 else (AMBIGUOUS, math.nan)
    return WORD, TRUTHS.get(fold(text), math.nan)


@lru_cache(REMEMBERED)
def label(text: str, style: Style) -> str | None:
    """A cell as the level of a category, so that 020, 20 and 20.0 are one. None if it is missing."""
    kind, value = interpret(text, style)
    text = tidy(text)
    if text.isascii() and text.isdigit():  # long codes have more digits than a float
        return text.lstrip("0") or "0"
    if kind == NUMBER:
        return repr(value + 0.0).removesuffix(".0")
    if kind == DATE:
        return date_text(value)
    return None if kind == MISSING else text


def date_text(days: float) -> str:
    with suppress(ValueError, OverflowError):
        moment = datetime(1970, 1, 1) + timedelta(days=days)
        return moment.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    return f"day {days:g}"


def _numbers(text: str, style: Style) -> set[float]:
    """Every number that the text can mean."""
    owed = text.startswith("(") and text.endswith(")")  # as accountants write a negative amount
    match = _AMOUNT.fullmatch(text[1:-1].strip() if owed else text)
    if not match or (match[1] and match[2]):
        return set()
    digits, sign = match[3], -1 if owed or "-" in match[1] + match[2] else 1
    readings = {
        point: float(re.sub(rf"[^\de+{point}-]", "", digits).replace(",", "."))
        for point, pattern in _DIGITS.items()
        if pattern.fullmatch(digits)
    }
    preferred = style.decimal or ("" if "," in digits else ".")
    values = [readings[preferred]] if preferred in readings else readings.values()
    return {sign * value / (100 if match[4] == "%" else 1) for value in values if math.isfinite(value)}


def _dates(text: str, style: Style) -> set[float]:
    """Every moment that the text can mean. One without a time zone is taken as UTC."""
    if style.date_format and (stated := _parsed(text, [style.date_format])):
        return stated
    if re.match(r"\d{4}-\d\d-\d\d", text):
        with suppress(ValueError):
            return {_days(datetime.fromisoformat(text))}
    text, seconds = text.lower(), 0.0
    if clock := _CLOCK.fullmatch(text):
        hour = int(clock[2]) % 12 + 12 * (clock[5] == "pm") if clock[5] else int(clock[2])
        text, seconds = clock[1], 3600 * hour + 60 * int(clock[3]) + float(clock[4] or 0)
    parts = " ".join(re.split(r"[ ,./-]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)))
    formats: list[str] = []
    if match := _YEAR_LAST.fullmatch(text):
        year = "%Y" if len(match[4]) == 4 else "%y"
        orders = {"dmy": f"%d %m {year}", "mdy": f"%m %d {year}"}
        order = style.date_order or ("dmy" if match[2] == "." else "")
        formats = [orders[order]] if order else list(orders.values())
    elif re.fullmatch(r"\d{4}-\d\d", text):
        formats = ["%Y %m"]
    elif _DATE_SHAPE.fullmatch(parts):
        formats = list(_DATE_FORMATS)
    return {day + seconds / SECONDS_PER_DAY for day in _parsed(parts, formats)}


def _parsed(text: str, formats: list[str]) -> set[float]:
    days = set()
    for pattern in formats:
        with suppress(ValueError):
            days.add(_days(datetime.strptime(text, pattern)))
    return days


def _days(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / SECONDS_PER_DAY
