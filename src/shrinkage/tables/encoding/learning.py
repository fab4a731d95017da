"""From a table's profile to its encoding. Nothing here sees the target's values."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

from shrinkage.tables.encoding.columns import MEASURES, Column, Numeric, NumericRole, Omitted
from shrinkage.tables.encoding.encoding import Encoding
from shrinkage.tables.encoding.expansions import Log, parse_expansion
from shrinkage.tables.encoding.levels import learn_category
from shrinkage.tables.encoding.profile import ABSENT, Profile
from shrinkage.tables.encoding.roles import ROLES, VALUES, Role, choose_role, is_label_name, refuse_unread
from shrinkage.tables.limits import MAX_OUTPUTS
from shrinkage.tables.reading.header import Header
from shrinkage.tables.reading.spelling import MISSING
from shrinkage.tables.reading.text import quoted

HEAVY_SKEW = 1.0  # the usual rule of thumb; an exponential distribution has 2

Survey = Callable[[Sequence[str], Collection[str]], Profile]


def encoding_from(
    predictors: Header,
    survey: Survey,
    roles: Mapping[str, str] | None = None,
    expansions: Mapping[str, str] | None = None,
    *,
    blanks: bool = True,
) -> Encoding:
    """Learn from `survey(names, counted)`, which returns the profile of all rows, wherever they are.

    It is called once, and again only if a category turns out to have numbers among its words. Without `blanks`,
    words such as NA are levels in a category.
    """
    chosen = {name: _role(text, name) for name, text in _by_name(predictors, roles).items()}
    for name in predictors.categories.intersection(predictors.names):
        chosen.setdefault(name, "category")
    wanted = _by_name(predictors, expansions)
    # A table without a header has no names to go by.
    labels = set(filter(is_label_name, predictors.names if predictors.row != 0 else ())) - chosen.keys() - wanted.keys()
    names = [name for name in predictors.names if chosen.get(name) not in ("identifier", "constant")]
    if not names:
        raise ValueError(f"{predictors.origin} has no column left to predict from.")
    counted = labels | {name for name in names if chosen.get(name) == "category"}
    profile = survey(names, counted)
    if not profile.counts.any():
        raise ValueError(f"{predictors.origin} has no rows to learn from.")
    found = {name: choose_role(profile, j, chosen.get(name), labels=name in labels) for j, name in enumerate(names)}
    texts = [name for name in names if found[name][0] in ("category", "identifier") and name not in counted]
    valued = {name for name, count in zip(names, profile.counts[:, VALUES].sum(axis=1), strict=True) if count}
    if mixed := valued.intersection(texts) - profile.crowded.keys():
        profile.levels.update(survey(sorted(mixed), mixed).levels)
    for name in texts:
        refuse_unread(profile, name, predictors.origin)

    columns: dict[str, Column] = {}
    for j, (name, (role, reason)) in enumerate(found.items()):
        if name in wanted and (role not in MEASURES or role == "boolean"):
            raise ValueError(f"Column {quoted(name)} has the role {role}; only numbers and times can be expanded.")
        if role == "identifier" or role == "constant":
            columns[name] = Omitted(name, role, reason)
        elif role == "category":
            cells = profile.blanks.get(name, Counter()) | profile.levels[name]
            spelling = profile.spellings[name]
            columns[name] = learn_category(name, reason, cells, spelling, exact=name in chosen, blanks=blanks)
        else:
            columns[name] = _numeric(profile, j, role, reason, wanted.get(name))
    for name, role in chosen.items():
        if role == "identifier" or role == "constant":
            columns[name] = Omitted(name, role, "as chosen")
    encoding = Encoding(tuple(columns[name] for name in predictors.names))
    if not encoding.used:
        lack = "one row, too few to fit" if profile.rows == 1 else "identifiers and constants to predict from"
        raise ValueError(f"{predictors.origin} has only {lack}.")
    if (width := len(encoding.outputs.names)) > MAX_OUTPUTS:
        raise ValueError(f"The table encodes to {width:,} columns, above the limit of {MAX_OUTPUTS:,}.")
    return encoding


def _by_name(header: Header, settings: Mapping[str, str] | None) -> dict[str, str]:
    settings = settings or {}
    positions = header.locate(list(settings))
    return {header.names[j]: text for j, text in zip(positions, settings.values(), strict=True)}


def _role(text: str, name: str) -> Role:
    for role in ROLES:
        if role == text.strip().lower():
            return role
    raise ValueError(f"{quoted(text)} for column {quoted(name)} is not a role; choose from {', '.join(ROLES)}.")


def _numeric(profile: Profile, j: int, role: NumericRole, reason: str, expansion: str | None) -> Column:
    name, measure = profile.names[j], MEASURES[role]
    counts = profile.counts[j].tolist()
    missing = counts[MISSING] + counts[ABSENT]
    weight, mean, squares, cubes, low, high, least = (float(entries[j]) for entries in profile.values)
    if not weight:
        return Omitted(name, "constant", "no values")
    if not math.isfinite(squares):
        raise ValueError(f"Column {quoted(name)} holds numbers too large to square, up to {max(high, -low):g}.")
    if missing:
        reason += f"; {missing:,} missing, filled with the mean and flagged"
    deviation = math.sqrt(squares / weight) if low < high else 0.0
    amounts = role in ("number", "duration")
    skewed = amounts and deviation > 0 and cubes / squares > HEAVY_SKEW * deviation
    log = Log(least) if amounts and low >= 0 and high > 0 and (skewed or expansion) else None
    suggested = None if log is None or expansion or profile.values.only(j, low, high) else log
    low, high, mean = (measure.factor * value for value in (low, high, mean if low < high else low))
    expanded = None if expansion is None else parse_expansion(expansion, name, (low, high), measure.period, log)
    return Numeric(name, role, reason, low, high, mean, missing > 0, suggested, expanded)
