"""The part that each column plays, chosen from its name and its profile."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from typing import Literal, TypeAlias, get_args

from shrinkage.tables.encoding.columns import MEASURES
from shrinkage.tables.encoding.profile import ABSENT, SAMPLED_LEVELS, Profile
from shrinkage.tables.encoding.unread import unread_form
from shrinkage.tables.limits import MAX_LEVELS
from shrinkage.tables.reading.batch import ACCEPTED, COMPLAINTS
from shrinkage.tables.reading.spelling import (
    ABSENCES,
    DATE,
    DURATION,
    MISSING,
    NUMBER,
    TIME,
    TRUTHS,
    UNSETTLED,
    WORD,
    label,
)
from shrinkage.tables.reading.text import caseless, normalized, quoted

Role: TypeAlias = Literal["number", "category", "boolean", "date", "time", "duration", "identifier", "constant"]
ROLES: tuple[Role, ...] = get_args(Role)
VALUES = [NUMBER, DATE, TIME, DURATION, UNSETTLED]  # the kinds of cell that are not words

DISTINCT_SHARE = 0.95  # of an identifier's cells; a few duplicated rows do not make it a predictor

# Values alone never make a number an identifier: a dose, a year or a price can be sorted and all different.
_CODE_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid|guid|identifier)|id[ _.-].*|pid)|.*[a-z]I[dD]")
_COUNTER_NAME = re.compile(
    r"\(column \d+\)|unnamed: \d+|\.\.\.1|#|row[ _.]?(names?|number|num|no|id)?|order|index|idx|obs|nr|no|key"
    r"|level_0|serial|(order|serial|record|case|invoice|account|customer|patient|s|sl|sr)[ _.]*(number|no|nr|id)"
)
_POSTCODE_NAME = re.compile(r"(?i).*(zip|post(al)?[ _.-]?code|plz).*")


def is_label_name(name: str) -> bool:
    """Whether a column's name suggests that its numbers are labels."""
    return bool(_CODE_NAME.fullmatch(name) or _COUNTER_NAME.fullmatch(caseless(name)))


def choose_role(profile: Profile, j: int, chosen: Role | None, *, labels: bool) -> tuple[Role, str]:
    """A column's role and the reason for it. Raises if some cell does not fit the role.

    `labels` says that the column is named as an identifier or a code would be.
    """
    name, counts = profile.names[j], profile.counts[j].tolist()
    if name in profile.crowded:
        if chosen:
            raise ValueError(f"Column {quoted(name)} has more than the limit of {MAX_LEVELS:,} levels.")
        return "identifier", f"more than {MAX_LEVELS:,} different labels"
    if sum(counts) == counts[MISSING]:
        return "constant", "no values"
    if chosen == "category":
        return chosen, "as chosen"
    levels = _labels(profile, name)
    words = set(map(caseless, levels))
    values = sum(counts[kind] for kind in VALUES)
    binary = values == counts[NUMBER] and (not values or profile.values.only(j, 0, 1))
    grades = not chosen and words & {"t", "f"} and words & {"y", "n"}  # such as F, N and T
    if binary and counts[WORD] and words <= TRUTHS.keys() and chosen in (None, "boolean", "number") and not grades:
        if len({TRUTHS[word] for word in words}) == 1 and counts[WORD] == sum(counts) and not chosen:
            return "constant", f"always {quoted(min(levels))}"
        return "boolean", "yes or no"
    if chosen == "boolean":
        if not binary or counts[WORD]:
            raise ValueError(f"Column {quoted(name)} is not a boolean: it holds more than yes and no, or 1 and 0.")
        return chosen, "as chosen"
    if not chosen and (counts[WORD] > values or not values):
        return _role_of_words(counts, levels)
    if not chosen and labels and counts[NUMBER] == values and (coded := _role_of_codes(name, counts, levels)):
        return coded
    role = chosen or _role_of_values(counts)
    _require_kind(profile, j, role)
    if chosen:
        return chosen, "as chosen"
    measure = MEASURES[role]
    low, high = (measure.factor * end[j] for end in (profile.values.low, profile.values.high))
    write = "{:g}".format if role == "number" else measure.write
    if low == high and values == sum(counts):
        return "constant", f"always {write(low)}"
    return role, f"from {write(low)} to {write(high)}"


def _labels(profile: Profile, name: str) -> set[str]:
    texts = profile.levels.get(name, Counter())
    return {each for text in texts if (each := label(text, profile.spellings[name])) is not None}


def _role_of_words(counts: list[int], levels: Collection[str]) -> tuple[Role, str]:
    words = counts[WORD] + counts[ABSENT]
    if len(levels) == 1 and words == sum(counts):
        return "constant", f"always {quoted(min(levels))}"
    if len(levels) > 2 and len(levels) >= DISTINCT_SHARE * words:
        return "identifier", "a different text in nearly every row"
    return "category", "text"


def _role_of_codes(name: str, counts: list[int], levels: Collection[str]) -> tuple[Role, str] | None:
    if len(levels) < 2 or any("." in text for text in levels):
        return None
    if len(levels) >= DISTINCT_SHARE * (counts[NUMBER] + counts[WORD]):
        return "identifier", "named as one, with a different whole number in each row"
    return ("category", "named as a code, and its values repeat") if _CODE_NAME.fullmatch(name) else None


def _role_of_values(counts: list[int]) -> Role:
    clocks = counts[TIME] + counts[DURATION]
    if clocks > counts[NUMBER] + counts[DATE]:
        return "duration" if counts[DURATION] else "time"
    return "date" if counts[DATE] + counts[UNSETTLED] > counts[NUMBER] else "number"


def _require_kind(profile: Profile, j: int, role: Role) -> None:
    """A stray cell that fills a batch has no example; encoding that batch names it."""
    name, wanted = profile.names[j], MEASURES[role].kind
    if (name, UNSETTLED) in profile.examples:
        raise ValueError(profile.examples[name, UNSETTLED])
    for kind in (WORD, NUMBER, DATE, TIME, DURATION):
        if kind not in ACCEPTED[wanted] and (name, kind) in profile.examples:
            cause = COMPLAINTS[wanted]
            raise ValueError(f"{profile.examples[name, kind]} {cause}, or make the column a category with --role.")


def refuse_unread(profile: Profile, name: str, origin: str) -> None:
    """Refuse a category or an identifier, made so by its cells alone, if these are quantities or times."""
    sample = profile.crowded.get(name) or islice(profile.levels.get(name, ()), SAMPLED_LEVELS)
    texts = [t for t in sample if label(t, profile.spellings[name]) and caseless(normalized(t)) not in ABSENCES]
    if _POSTCODE_NAME.fullmatch(name) or not (found := unread_form(texts, profile.rows)):
        return
    text, what = found
    cause = {
        "a time": "is a date or time in a form that is not known; give --date-format",
        "a quantity": "is a number with a unit or other text; leave only the numbers in the cells",
    }[what]
    if label(text, profile.spellings[name]) != text or text.replace(".", "").isdigit():
        cause = f"is {what}, but most of its column is words; give those to --missing if they mark missing cells"
    raise ValueError(
        f"{origin}, column {quoted(name)}: {quoted(text)} {cause}, or make the column a category with --role."
    )
