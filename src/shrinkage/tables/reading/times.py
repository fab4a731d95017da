"""Dates, times of day and durations as people type them. All are measured in days."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

SECONDS_PER_DAY, HOURS_PER_DAY, DAYS_PER_YEAR = 86_400, 24, 365.2425
REMEMBERED_DAYS = 1 << 15  # ninety years of them; `strptime` is slow

MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?)"
)
_WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)"
_DAY, _YEAR, _RECENT_YEAR, _GAP = r"\d\d?", r"\d{4}", r"(?:1[6-9]|20)\d\d", r"[ ,./-]"
# A date's shape, and the `strptime` formats of its fields. Two formats are the two orders of day and month.
# A month without a day needs a recent year, since codes have such shapes too.
_FORMATS = [
    (rf"{_YEAR}{_GAP}+{_DAY}{_GAP}+{_DAY}\.?", ["%Y %m %d"]),
    (rf"{_DAY}([/.-]){_DAY}\1{_YEAR}", ["%d %m %Y", "%m %d %Y"]),
    (rf"{_DAY}([/.-]){_DAY}\1\d\d", ["%d %m %y", "%m %d %y"]),
    (rf"{_DAY}{_GAP}*{MONTH}{_GAP}*{_YEAR}", ["%d %b %Y"]),
    (rf"{_DAY}{_GAP}*{MONTH}{_GAP}*\d\d", ["%d %b %y"]),
    (rf"{MONTH}{_GAP}+{_DAY}{_GAP}+{_YEAR}", ["%b %d %Y"]),
    (rf"{MONTH}(\.? {_DAY},? |-{_DAY}-|/{_DAY}/)\d\d", ["%b %d %y"]),
    (rf"{_YEAR}{_GAP}+{MONTH}{_GAP}+{_DAY}", ["%Y %b %d"]),
    (rf"{_RECENT_YEAR}[/m-]\d\d", ["%Y %m"]),
    (rf"({_DAY}/|\d\d-){_RECENT_YEAR}", ["%m %Y"]),
    (rf"({MONTH}|q[1-4]){_GAP}*{_RECENT_YEAR}", ["%b %Y"]),
    (rf"{_RECENT_YEAR}{_GAP}*({MONTH}|q[1-4])", ["%Y %b"]),
    (rf"{MONTH}(-| ?')\d\d", ["%b %y"]),
    (rf"{_RECENT_YEAR}[ -]?w\d\d", ["%G %V %u"]),
]
_SHAPES = [(re.compile(shape), formats) for shape, formats in _FORMATS]
_QUARTERS = {"q1": "jan", "q2": "apr", "q3": "jul", "q4": "oct"}
_FIELD = re.compile(rf"q[1-4]|{MONTH}|\d+")
_ORNAMENTS = re.compile(rf"^{_WEEKDAY}[a-z]*\.?,? |(?<=\d)(st|nd|rd|th)\b( of)?")
_START = re.compile(rf"\d|q[1-4]|{MONTH}|{_WEEKDAY}")
_ISO = re.compile(r"\d{4}-(\d\d-\d\d|W\d\d-\d)|\d{8}T\d")

_CLOCK = r"(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?"
_TIME = re.compile(rf"(?:{_CLOCK}|(\d\d?)(?= ?[ap]\.?m))(?: ?([ap])\.?m\.?)?")
_DATE_AND_TIME = re.compile(
    r"(.+?)(?:,? (?:at )?|t)(\d\d?:\d\d[\d:.,]*(?: ?[ap]\.?m\.?)?) ?(?:z|utc|gmt)? ?(?:([+-])(\d\d):?(\d\d)?)?"
)
_DAYS_AND_CLOCK = re.compile(rf"(?:(-?\d+) days?,? \+?|(-))?{_CLOCK}")
_AMOUNT = r"(\d+(?:\.\d+)?)"
_ISO_DURATION = re.compile(rf"p(?=.*t.)(?:{_AMOUNT}d)?t(?:{_AMOUNT}h)?(?:{_AMOUNT}m)?(?:{_AMOUNT}s)?")


class DateReading(NamedTuple):
    order: str  # "dmy" or "mdy" if the shape allows both, and otherwise ""
    moment: datetime
    short_year: bool  # if so, only the year's last two digits were typed

    def days(self, first_year: int | None = None) -> float:
        """Since 1970, in UTC. A short year lies in the hundred that begin with `first_year`."""
        moment = self.moment
        if self.short_year and first_year is not None:
            moment = moment.replace(year=first_year + (moment.year - first_year) % 100)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / SECONDS_PER_DAY


def date_readings(text: str, date_format: str | None = None) -> list[DateReading]:
    """Every moment that the text can mean. A stated format goes before the table of formats."""
    if date_format and (moment := _parse(text, date_format)):
        return [DateReading("", moment, "%y" in date_format)]
    if _ISO.match(text):
        with suppress(ValueError):
            return [DateReading("", datetime.fromisoformat(text), False)]
    if not _START.match(text := text.lower()):
        return []
    if not (match := _DATE_AND_TIME.fullmatch(text)) or (time := time_of_day(match[2])) is None:
        return _day_readings(text, None)
    zone = timedelta(hours=int(match[4] or 0), minutes=int(match[5] or 0)) * (-1 if match[3] == "-" else 1)
    with suppress(OverflowError):
        days = _day_readings(match[1], date_format)
        return [day._replace(moment=day.moment + timedelta(days=time) - zone) for day in days]
    return []


@lru_cache(REMEMBERED_DAYS)
def _day_readings(text: str, date_format: str | None) -> list[DateReading]:
    if date_format and (moment := _parse(text, date_format)):
        return [DateReading("", moment, "%y" in date_format)]
    text = _ORNAMENTS.sub("", text)
    for shape, formats in _SHAPES:
        if shape.fullmatch(text):
            fields = [field if field.isdigit() else _QUARTERS.get(field, field[:3]) for field in _FIELD.findall(text)]
            typed = " ".join(fields) + " 1" * ("%u" in formats[0])  # A week stands for its Monday.
            return [
                DateReading(order_of(each) if len(formats) > 1 else "", moment, "%y" in each)
                for each in formats
                if (moment := _parse(typed, each))
            ]
    return []


def _parse(text: str, date_format: str) -> datetime | None:
    try:
        return datetime.strptime(text, date_format)
    except ValueError:
        return None


def order_of(date_format: str | None) -> str:
    """Which of day and month a format puts first, if it begins with the two."""
    fields = "".join(re.findall("%(.)", date_format or "")[:2])
    return {"dm": "dmy", "md": "mdy"}.get(fields, "")


def example_date(date_format: str) -> str | None:
    """A date as the format writes it; None if the format is not one of dates."""
    day = datetime.fromisoformat("2001-12-23T00:00Z")
    try:
        text = day.strftime(date_format)
        return text if datetime.strptime(text, date_format).year == day.year else None
    except Exception:  # a repeated directive surfaces as an error of the `re` module
        return None


def time_of_day(text: str) -> float | None:
    """The share of the day that has passed at a lower-case time such as 16:30 or 4 pm."""
    if not (match := _TIME.fullmatch(text)):
        return None
    hours, minutes, seconds, lone_hours, half = match.groups()
    hour = int(hours or lone_hours)
    if hour > (12 if half else 23):
        return None
    return _span(None, str(hour % 12 + 12 * (half == "p") if half else hour), minutes, seconds)


def duration(text: str) -> float | None:
    """A lower-case length of time as spreadsheets, Python, pandas and ISO 8601 write it."""
    if match := _DAYS_AND_CLOCK.fullmatch(text):
        days, minus, *clock = match.groups()
        return _span(days, *clock) * (-1 if minus else 1)
    return _span(*match.groups()) if (match := _ISO_DURATION.fullmatch(text)) else None


def _span(*fields: str | None) -> float:
    days, hours, minutes, seconds = (float((field or "0").replace(",", ".")) for field in fields)
    return days + (3600 * hours + 60 * minutes + seconds) / SECONDS_PER_DAY


def date_text(days: float) -> str:
    with suppress(ValueError, OverflowError):
        moment = datetime(1970, 1, 1) + timedelta(days=days)
        return moment.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    return f"day {days:g}"


def time_text(hours: float) -> str:
    minutes, seconds = divmod(round(3600 * hours), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}" + f":{seconds:02}" * bool(seconds)
