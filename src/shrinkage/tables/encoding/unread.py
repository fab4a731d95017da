"""Quantities and times that were typed in a form that is not read, and must not pass for labels.

The rule is that nearly all of a column's many different texts have a few shapes, such as "# kg" and "# lb", and that
those are the shapes of measurements. Codes differ: letters lead them, zeros pad them, or hyphens join their parts.
"""

import re
from collections import Counter
from collections.abc import Collection

from shrinkage.tables.reading.text import normalized
from shrinkage.tables.reading.times import MONTH

# Bands such as "<25" and "25+" suit a category. There are few of them, or some tens that each have many rows.
FEW_LEVELS, SOME_LEVELS, ROWS_PER_BAND = 12, 50, 10
FEWEST_MEASURES = 3  # "36 months" and "60 months" are a category; more values with one unit are quantities
NEARLY_ALL = 0.9  # of the different texts; the rest may be words such as "pending"
FEW_SHAPES = 8  # as many as the units that one quantity comes in
LONGEST = 40  # characters: enough for a date with its weekday and time

_NUMBER = re.compile(r"\d+(?:[.,' ]\d{3})*(?:[.,]\d+)?")
_PADDED = re.compile(r"(?<![\d.,' :])0\d")
_WORDS = re.compile(r"[^\W\d_]+")
_ONE_UNIT = re.compile(r"[+-]?\d[\d.,]* ?([^\d\s.,+-][^\d]{0,11}[23]?)")
# What may stand before an amount: signs, words of comparison, measures of time, and currencies.
_LEAD = re.compile(
    r"[^\w#]*((?i:about|approx|around|ca|circa|over|under|up to|less than|more than"
    r"|(?:age|hour|day|week|month|year)(?= )"
    r"|rs|rp|kr|zł|kč|ft|lei|fr|sfr|rm|ksh|tk|tl|inr|jpy|cny|rmb|cad|aud|nzd|sek|nok|dkk|pln|czk|huf|brl|mxn|zar|aed"
    r"|sgd|hkd|rub|krw|ngn|pkr|egp|bdt|lkr|npr|idr|myr|php|thb|vnd|twd|try|ils|sar|qar|kwd|kes|ghs|tzs|ugx|ars|clp|cop"
    r"|uah|ron|bgn|isk)|R |[A-Z]{1,2}\$)?[^\w#]*"
)
# Parts joined by hyphens or points, a lone capital that is no multiplier or unit, or a name, as in an address.
_CODE = re.compile(r"[-#. ()+]*#[-. )]+#.*|#[CDEHIJNOPQRSUXYZ]|#\.? [A-Z][a-z]+ .*|.*[#_]\w+#")
_RANGE = re.compile(r"([1-9]\d{0,2}|0) ?[-–] ?[1-9]\d{0,2}\D*|[1-9]\d*0 ?[-–] ?[1-9]\d*[09]")
_FRACTION = re.compile(r"\d+[ -]\d\d?/\d\d?\D*")
_YEAR = r"(?<!\d)(1[89]|20)\d\d(?!\d)"
_SHORT = r"(?<!\d)\d\d?(?!\d)"
_DIGIT_DATE = r"(19|20)\d\d[\W_]?(0[1-9]|1[012])[\W_]?([012]\d|3[01])"
_DIGIT_CLOCK = r"([01]\d|2[0-3])([\W_h]?[0-5]\d){1,2}"
_TIME_SHAPES = [
    rf".*{_SHORT}:\d\d(?!\d|:\d(?!\d)).*",  # a clock
    rf".*(\b{MONTH}\W*\d|\d\W*{MONTH}\b).*",  # a month's name
    r"([01]?\d|2[0-3]) ?h ?[0-5]\d",  # 16h30
    rf"\D*{_SHORT}\D+({_SHORT}\D+)?{_YEAR}\D*",
    rf"({_SHORT}\W{_SHORT}\W{_YEAR}|{_DIGIT_DATE})[ _t-]+{_DIGIT_CLOCK}\D*",
    rf"\W*{_YEAR}(?![^\W\d_hmqw年]\d)\D+{_SHORT}(\D+{_SHORT})?\D*",  # but not a code such as 1988F1
    rf"\D*{_SHORT}[/.-]{_SHORT}[/.-]{_SHORT}\D*",
    rf"(0?[1-9]|1[012])/{_SHORT}(-.*)?",  # a month, with its year or its day
    r"fy ?\d\d\W\d\d|q[1-4]\W*(fy)?\d\d|(fy)?\d\d\W*q[1-4]|[1-4]q\d+",
]
_TIME = re.compile("|".join(_TIME_SHAPES), re.IGNORECASE)


def unread_form(texts: Collection[str], rows: int) -> tuple[str, str] | None:
    """If the different texts in so many rows are no labels: one of them, and "a quantity" or "a time"."""
    texts = [normalized(text) for text in texts]
    units = [match[1] for text in texts if (match := _ONE_UNIT.fullmatch(text))]
    padded = any(map(_PADDED.match, texts)) and len(set(map(len, texts))) == 1 and texts[0][-1].isupper()  # 007A
    if len(units) >= max(FEWEST_MEASURES, NEARLY_ALL * len(texts)) and len(set(units)) == 1 and not padded:
        return next(filter(_ONE_UNIT.fullmatch, texts)), "a quantity"
    if len(texts) < FEWEST_MEASURES:
        return None
    if len(texts) <= min(FEW_LEVELS, rows / 2) or len(texts) <= min(SOME_LEVELS, rows / ROWS_PER_BAND):
        return None
    short = [text for text in texts if len(text) <= LONGEST]
    quantities = [text for text in short if _is_quantity(text, ranges=len(texts) > SOME_LEVELS)]
    times = list(filter(_TIME.fullmatch, short))
    for what, found, shapes in (
        ("a time", times, (_WORDS.sub("a", _shape(text)) for text in times)),
        ("a quantity", quantities, map(_shape, quantities)),
    ):
        usual = Counter(shapes).most_common(min(FEW_SHAPES, 1 + len(texts) // 4))
        if sum(count for _, count in usual) >= NEARLY_ALL * len(texts):
            return next((text for text in found if _shape(text) != "#"), found[0]), what
    return None


def _shape(text: str) -> str:
    return _NUMBER.sub("#", text)


def _is_quantity(text: str, *, ranges: bool) -> bool:
    if _FRACTION.fullmatch(text):
        return True
    if _RANGE.fullmatch(text):
        return ranges
    lead, number, _ = (shape := _shape(text)).partition("#")
    if not number or "#" in text or _PADDED.match(text, len(lead)):
        return False
    # Codes have no decimals, unless letters touch them, as in E11.9.
    if re.search(r"\d[.,]\d", text) and not re.search(r"#[.,]#", shape):
        return not lead[-1:].isalpha() or bool(_LEAD.fullmatch(lead))
    return bool(_LEAD.fullmatch(lead)) and not _CODE.fullmatch(shape)
