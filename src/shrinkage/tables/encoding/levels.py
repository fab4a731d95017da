"""From the texts of a column to the levels of a category."""

import re
from collections import Counter

import numpy as np

from shrinkage.display.sheet import counted
from shrinkage.tables.encoding.columns import Category
from shrinkage.tables.reading.spelling import DATE, Spelling, interpret, is_missing_code, label
from shrinkage.tables.reading.text import caseless

# A level is rare if it has fewer rows than this and under this share of them; a lone row always is.
RARE_ROWS, RARE_SHARE = 5, 0.01


def learn_category(
    name: str, reason: str, texts: Counter[str], spelling: Spelling, *, exact: bool, blanks: bool
) -> Category:
    """`texts` counts every cell. Under `exact`, texts that are typed differently are different levels.

    Without `blanks`, words such as NA are levels too.
    """
    labels = {text: label(text, spelling) for text in sorted(texts, key=lambda text: (-texts[text], len(text), text))}
    meanings = set(filter(None, labels.values()))
    # Where letter case is all that differs, as in the genotypes AA, Aa and aa, it is the meaning.
    match_case = len(meanings) > 1 and len(set(map(caseless, meanings))) == 1
    alike: dict[str | None, list[str]] = {}  # the commonest text first
    for text, meaning in labels.items():
        alike.setdefault(meaning and (meaning if match_case else caseless(meaning)), []).append(text)
    absent = alike.pop(None, [])
    words = [text for text in absent if text and not is_missing_code(text, spelling)]
    words = words if not blanks or (exact and len(words) + ("" in absent) > 1) else []
    missing = sum(texts[text] for text in absent if text not in words)
    if apart := exact and any(len(group) > 1 for group in alike.values()):
        groups = {text: [text] for group in alike.values() for text in group}
    else:
        groups = {_level_name(group[0], spelling): group for group in alike.values()}
    groups |= {word: [word] for word in words}

    counts = Counter({level: sum(texts[text] for text in group) for level, group in groups.items()})
    enough = np.clip(RARE_SHARE * counts.total(), 2, RARE_ROWS)
    rare = {level for level, count in counts.items() if count < enough}
    if len(rare) == 1 or len(rare) == len(counts):  # pooling these would gain nothing, or lose everything
        rare = set()
    baseline = [min(counts, key=lambda level: (-counts[level], level))] if len(counts) + bool(missing) == 2 else []
    notes = [
        f"{reason}; {counted(len(counts), 'level')}",
        f"{len(rare):,} rare ones pooled" * bool(rare),
        f"{missing:,} missing, flagged" * bool(missing),
    ]
    return Category(
        name,
        "category",
        "; ".join(filter(None, notes)),
        tuple(sorted(counts.keys() - rare - set(baseline), key=lambda level: (caseless(level), level))),
        tuple(baseline),
        tuple(sorted(rare)),
        has_missing=missing > 0,
        match_case=match_case,
        verbatim=apart or bool(words),
        merged=tuple(sorted(tuple(group) for group in groups.values() if len(group) > 1)),
    )


def _level_name(text: str, spelling: Spelling) -> str:
    """The text's label, except that a month or a quarter is not named for its first day."""
    period = interpret(text, spelling)[0] == DATE and len(re.findall(r"\d+", text)) < 3
    return text if period else label(text, spelling) or text
