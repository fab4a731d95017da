"""From a table's profile to its encoding. Nothing here sees the target's values."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from shrinkage.display import sheet
from shrinkage.tables.batch import Header
from shrinkage.tables.columns import Category, Column, Numeric, Omitted
from shrinkage.tables.encoding import Encoding
from shrinkage.tables.expansions import Log, parse_expansion
from shrinkage.tables.limits import MAX_OUTPUTS
from shrinkage.tables.profile import ABSENT, Profile
from shrinkage.tables.roles import ROLES, Role, names_rows, scorer
from shrinkage.tables.spelling import AMBIGUOUS, DATE, MISSING, NUMBER, fold, shown

HEAVY_SKEW = 1.0  # the usual rule of thumb; an exponential distribution has 2
# A level is rare if it has fewer rows than this and under this share of them; a lone row always is.
RARE_ROWS, RARE_SHARE = 5, 0.01

Survey = Callable[[Sequence[str], Collection[str]], Profile]


def encoding_from(
    predictors: Header,
    survey: Survey,
    roles: Mapping[str, str] | None = None,
    expansions: Mapping[str, str] | None = None,
) -> Encoding:
    """Learn from `survey(names, counted)`, which returns the profile of all rows, wherever they are.

    It is called once, and again only if a category turns out to have numbers among its words.
    """
    chosen = {name: _role(text, name) for name, text in _by_name(predictors, roles).items()}
    for name in predictors.categories.intersection(predictors.names):
        chosen.setdefault(name, "category")
    wanted = _by_name(predictors, expansions)
    for name in wanted:
        if name not in chosen and names_rows(name):
            chosen[name] = "number"
    names = [name for name in predictors.names if chosen.get(name) not in ("identifier", "constant")]
    if not names:
        raise ValueError(f"{predictors.source} has no column left to predict from.")
    counted = {n for n in names if chosen.get(n) == "category" or (n not in chosen and names_rows(n))}
    profile = survey(names, counted)
    if profile.dropped and profile.rows < 2:
        raise ValueError(f"{predictors.source} has a target in {profile.rows or 'none'} of its rows, too few to fit.")
    if not profile.counts.any():
        raise ValueError(f"{predictors.source} has no rows to learn from.")
    judged = [scorer(profile, j, chosen.get(name)) for j, name in enumerate(names)]
    valued = profile.counts[:, [NUMBER, DATE, AMBIGUOUS]].sum(axis=1)
    if mixed := {n for j, n in enumerate(names) if judged[j][0] == "category" and valued[j]} - counted:
        profile.levels.update(survey(sorted(mixed), mixed).levels)
    columns = {name: _column(profile, j, *judged[j], wanted.get(name)) for j, name in enumerate(names)}
    for name, role in chosen.items():
        if role == "identifier" or role == "constant":
            columns[name] = Omitted(name, role, "as chosen")
    encoding = Encoding(tuple(columns[name] for name in predictors.names))
    if not encoding.used:
        lack = "one row, too few to fit" if profile.rows == 1 else "identifiers and constants to predict from"
        raise ValueError(f"{predictors.source} has only {lack}.")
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
    raise ValueError(f"{shown(text)} for column {shown(name)} is not a role; choose from {', '.join(ROLES)}.")


def _column(profile: Profile, j: int, role: Role, reason: str, expansion: str | None) -> Column:
    name = profile.names[j]
    if expansion is not None and role not in ("number", "date"):
        raise ValueError(f"Column {shown(name)} has the role {role}; only numbers and dates can be expanded.")
    if role == "identifier" or role == "constant":
        return Omitted(name, role, reason)
    if role == "category":
        return _category(profile, j, reason)
    counts = profile.counts[j].tolist()
    missing = counts[MISSING] + counts[ABSENT]
    weight, mean, squares, cubes, low, high, least = (float(entries[j]) for entries in profile.values)
    if not weight:
        return Omitted(name, "constant", "no values")
    if not math.isfinite(squares):
        raise ValueError(f"Column {shown(name)} holds numbers too large to square, up to {max(high, -low):g}.")
    if missing:
        reason += f"; {missing:,} missing, filled with the mean and flagged"
    deviation = math.sqrt(squares / weight) if low < high else 0.0
    skewed = role == "number" and deviation > 0 and cubes / squares > HEAVY_SKEW * deviation
    loggable = role == "number" and low >= 0 and high > 0
    log = Log(least) if loggable and (skewed or expansion) else None
    return Numeric(
        name,
        role,
        reason,
        low,
        high,
        mean if low < high else low,
        has_missing=missing > 0,
        suggested_log=None if log is None or expansion or profile.values.only(j, low, high) else log,
        expansion=None if expansion is None else parse_expansion(expansion, name, (low, high), role == "date", log),
    )


def _category(profile: Profile, j: int, reason: str) -> Category:
    name, missing = profile.names[j], int(profile.counts[j, MISSING])
    spellings = profile.levels[name]
    # Where letter case is all that differs, as in the genotypes AA, Aa and aa, it is the meaning.
    match_case = len(spellings) > 1 and len(set(map(fold, spellings))) == 1
    counts, usual = Counter[str](), dict[str, str]()
    for text in sorted(spellings, key=lambda text: (-spellings[text], len(text), text)):
        counts[usual.setdefault(text if match_case else fold(text), text)] += spellings[text]
    enough = np.clip(RARE_SHARE * counts.total(), 2, RARE_ROWS)
    rare = {text for text, count in counts.items() if count < enough}
    if len(rare) == 1 or len(rare) == len(counts):  # pooling these would gain nothing, or lose everything
        rare = set()
    baseline = [min(counts, key=lambda text: (-counts[text], text))] if len(counts) + bool(missing) == 2 else []
    notes = [
        f"{reason}; {sheet.counted(len(counts), 'level')}",
        f"{len(rare):,} rare ones pooled" * bool(rare),
        "spellings that differ in letter case or a final period merged" * (len(spellings) > len(counts)),
        f"{missing:,} missing, flagged" * bool(missing),
    ]
    levels = tuple(sorted(counts.keys() - rare - set(baseline), key=lambda text: (fold(text), text)))
    reason = "; ".join(filter(None, notes))
    return Category(name, "category", reason, levels, tuple(baseline), tuple(sorted(rare)), missing > 0, match_case)
