"""The part that each column plays, judged from its name and its profile."""

import re
from collections import Counter
from typing import Literal, TypeAlias, get_args

from shrinkage.tables.batch import complaint
from shrinkage.tables.limits import MAX_LEVELS
from shrinkage.tables.profile import ABSENT, Profile
from shrinkage.tables.spelling import AMBIGUOUS, DATE, MISSING, NUMBER, TRUTHS, WORD, date_text, fold, shown

Role: TypeAlias = Literal["number", "category", "boolean", "date", "identifier", "constant"]
ROLES: tuple[Role, ...] = get_args(Role)

DISTINCT_SHARE = 0.95  # of an identifier's cells; a few duplicated rows do not make it a predictor
FEWEST_MEASURES = 3  # "36 months" and "60 months" are a category; more such values are quantities

# Values alone never make a number an identifier: a dose, a year or a price can be sorted and all different.
_CODE_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid|guid|identifier)|id[ _.-].*|pid)|.*[a-z]I[dD]")
_COUNTER_NAME = re.compile(
    r"\(column \d+\)|unnamed: \d+|\.\.\.1|#|row[ _.]?(names?|number|num|no|id)?|order|index|idx|obs|nr|no|key"
    r"|serial|(order|serial|record|case|invoice|account|customer|patient|s|sl|sr)[ _.]*(number|no|nr|id)"
)
_MEASURE = re.compile(r"[+-]?\d[\d.,]* ?([^\d\s.,+-][^\d]{0,11}[23]?)")


def names_rows(name: str) -> bool:
    """Whether a column's name suggests that its numbers are labels."""
    return bool(_CODE_NAME.fullmatch(name) or _COUNTER_NAME.fullmatch(fold(name)))


def scorer(profile: Profile, j: int, chosen: Role | None) -> tuple[Role, str]:
    """A column's role and the reason for it. Raises if some cell does not fit the role."""
    name, counts = profile.names[j], profile.counts[j].tolist()
    if name in profile.crowded:
        if chosen:
            raise ValueError(f"Column {shown(name)} has more than the limit of {MAX_LEVELS:,} levels.")
        return "identifier", f"more than {MAX_LEVELS:,} different labels"
    if sum(counts) == counts[MISSING]:
        return "constant", "no values"
    if chosen == "category":
        return chosen, "as chosen"
    levels = profile.levels.get(name, Counter())
    words = {fold(text) for text in levels}
    low, high = profile.values.low[j], profile.values.high[j]
    values = counts[NUMBER] + counts[DATE] + counts[AMBIGUOUS]
    binary = values == counts[NUMBER] and (not values or profile.values.only(j, 0, 1))
    codes = not chosen and words & {"t", "f"} and words & {"y", "n"}  # such as the grades F, N and T
    if binary and counts[WORD] and words <= TRUTHS.keys() and chosen != "date" and not codes:
        if len({TRUTHS[word] for word in words}) == 1 and counts[WORD] == sum(counts) and not chosen:
            return "constant", f"always {shown(min(levels))}"
        return "boolean", "yes or no"
    if chosen == "boolean":
        if not binary or counts[WORD]:
            raise ValueError(f"Column {shown(name)} is not a boolean: it holds more than yes and no, or 1 and 0.")
        return chosen, "as chosen"
    if not chosen and (counts[WORD] > values or not values):
        return _judge_words(profile, j, levels)
    if not chosen and names_rows(name) and counts[NUMBER] == values and (coded := _judge_codes(profile, j)):
        return coded
    role: Role = chosen or ("date" if counts[DATE] + counts[AMBIGUOUS] > counts[NUMBER] else "number")
    wanted = DATE if role == "date" else NUMBER
    for kind in (AMBIGUOUS, WORD, NUMBER, DATE):
        # A stray number or date that fills a batch has no example; encoding that batch names it.
        if kind != wanted and (name, kind) in profile.examples:
            remedy = "" if kind == AMBIGUOUS else ", or make the column a category with --role"
            raise ValueError(f"{profile.examples[name, kind]} {complaint(kind, wanted)}{remedy}.")
    if chosen:
        return chosen, "as chosen"
    write = date_text if role == "date" else "{:g}".format
    if low == high and values == sum(counts):
        return "constant", f"always {write(low)}"
    return role, f"from {write(low)} to {write(high)}"


def _judge_codes(profile: Profile, j: int) -> tuple[Role, str] | None:
    name, counts = profile.names[j], profile.counts[j]
    levels = profile.levels.get(name, Counter())
    if len(levels) < 2 or any("." in text for text in levels):
        return None
    if len(levels) >= DISTINCT_SHARE * (counts[NUMBER] + counts[WORD]):
        return "identifier", "named as one, with a different whole number in each row"
    return ("category", "named as a code, and its values repeat") if _CODE_NAME.fullmatch(name) else None


def _judge_words(profile: Profile, j: int, levels: Counter[str]) -> tuple[Role, str]:
    name, counts = profile.names[j], profile.counts[j]
    units = [match[1] for text in levels if (match := _MEASURE.fullmatch(text))]
    measures = len(units) >= max(FEWEST_MEASURES, DISTINCT_SHARE * len(levels))
    if measures and len(set(units)) == 1:
        raise ValueError(
            f"{profile.examples[name, WORD]} is a number with a unit; remove {shown(units[0])} from the "
            "cells, or make the column a category with --role."
        )
    if len(levels) == 1 and counts[WORD] + counts[ABSENT] == counts.sum():
        return "constant", f"always {shown(min(levels))}"
    if len(levels) > 2 and len(levels) >= DISTINCT_SHARE * (counts[WORD] + counts[ABSENT]):
        return "identifier", "a different text in nearly every row"
    return "category", "text"
