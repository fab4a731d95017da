"""A target of classes: whether a column is one, its labels, and each row's number among them."""

from collections import Counter
from typing import TypeAlias

import msgspec
import numpy as np
from msgspec.structs import replace

from shrinkage.arrays import Floats
from shrinkage.tables.encoding.columns import Category
from shrinkage.tables.encoding.levels import learn_category
from shrinkage.tables.encoding.profile import Profile
from shrinkage.tables.encoding.roles import DISTINCT_SHARE, VALUES, refuse_unread
from shrinkage.tables.reading.batch import Batch
from shrinkage.tables.reading.numbers import number_text
from shrinkage.tables.reading.spelling import ABSENCES, NUMBER, TRUTHS, WORD, interpret, label
from shrinkage.tables.reading.text import caseless, listed, quoted

Label: TypeAlias = bool | int | float | str


class Classes(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The cells are matched by `values` if they are numbers or yes and no, and otherwise by `levels`."""

    labels: tuple[Label, ...]  # of two, the second is the positive class
    values: tuple[float, ...] = ()  # rising
    levels: Category | None = None
    averaged: bool = False  # whether a prediction is the expected value, and not the most probable label

    @property
    def names(self) -> list[str]:
        return [number_text(each) if isinstance(each, float) else str(each) for each in self.labels]

    @property
    def gap(self) -> float:
        """What turns an error in the probability of two classes into one in the prediction."""
        return self.values[1] - self.values[0] if self.averaged else 1.0

    def describe(self) -> str:
        if len(names := self.names) == 2:
            return f"two classes, {quoted(names[0])} and {quoted(names[1])}; the positive class is {quoted(names[1])}"
        return f"{len(names):,} classes, {listed(names)}"

    def numbers(self, batch: Batch, name: str) -> Floats:
        """Each row's class, and NaN where it is missing."""
        if self.levels is None:
            cells = batch.numbers(name)
            found, missing = np.searchsorted(self.values, cells), np.isnan(cells)
            known = missing | (np.take(self.values, found, mode="clip") == cells)
        else:
            found = np.asarray(next(replace(self.levels, name=name).encode(batch, None)))
            known, missing = found >= 0, found == len(self.labels)
        batch.require(name, known, f"is none of the classes that were fitted, which are {listed(self.names)}")
        return np.where(missing, np.nan, found)


def holds_measurements(batch: Batch, name: str) -> bool:
    """Whether these rows are enough to show that a column is not classes: it is mostly numbers, of three values."""
    (cells,) = batch.cells([name])
    numbers = cells.values[cells.kinds == NUMBER]
    return len(numbers) >= int(np.count_nonzero(cells.kinds == WORD)) and len(np.unique(numbers)) > 2


def learn_classes(profile: Profile, origin: str, *, asked: bool, exact: bool, blanks: bool) -> Classes | None:
    """From the profile of the target alone, with all its texts counted. None if it is to be read as numbers.

    `exact` and `blanks` are as for a category's levels.
    """
    (name,), counts = profile.names, profile.counts[0]
    where, words = f"{origin}, column {quoted(name)}", counts[WORD] > counts[VALUES].sum()
    if name in profile.crowded and (asked or words):
        raise ValueError(f"{where} has too many different values to be classes.")
    if not profile.levels.get(name):
        return None
    if (texts := _texts_by_value(profile)) is not None:
        classes = _of_values(texts, asked=asked)
    elif asked or words:
        if not asked:
            refuse_unread(profile, name, origin)
        cells = profile.blanks.get(name, Counter()) | profile.levels[name]
        found = learn_category(name, "the target", cells, profile.spellings[name], exact=exact, blanks=blanks)
        labels = tuple(sorted((*found.levels, *found.baseline, *found.rare)))
        classes = Classes(labels, levels=replace(found, levels=labels, baseline=(), rare=(), has_missing=True))
    else:
        return None
    if classes is not None and len(classes.labels) < 2:
        raise ValueError(f"{where} has only one class, {quoted(classes.names[0])}, so there is nothing to tell apart.")
    if classes is not None and len(classes.labels) > max(2, DISTINCT_SHARE * (counts[WORD] + counts[VALUES].sum())):
        raise ValueError(f"{where} differs in nearly every row, but a target must be numbers or classes that repeat.")
    return classes


def _texts_by_value(profile: Profile) -> dict[float, Counter[str]] | None:
    """For a column of numbers, or of yes and no: how each value is written, and how often."""
    (name,) = profile.names
    spelling, words = profile.spellings[name], set[str]()
    found: dict[float, Counter[str]] = {}
    for text, count in profile.levels[name].items():
        if (meaning := label(text, spelling)) is None or caseless(meaning) in ABSENCES:
            continue
        kind, value = interpret(text, spelling)
        if kind != NUMBER:
            if (word := caseless(meaning)) not in TRUTHS:
                return None
            value = TRUTHS[word]
            words.add(word)
        found.setdefault(value, Counter())["" if kind == NUMBER else meaning] += count
    grades = words & {"t", "f"} and words & {"y", "n"}  # such as F, N and T
    return None if not found or grades or (words and found.keys() - {0, 1}) else found


def _of_values(texts: dict[float, Counter[str]], *, asked: bool) -> Classes | None:
    values, sizes = tuple(sorted(texts)), [each.total() for each in texts.values()]
    # Two measurements are two values too, so there must be rows that repeat them.
    if not asked and (len(values) != 2 or (max(sizes) if values == (0, 1) else min(sizes)) < 2):
        return None
    words = tuple(min(texts[value].items(), key=lambda pair: (-pair[1], pair[0]))[0] for value in values)
    labels: tuple[Label, ...] = words
    if tuple(map(caseless, words)) == ("false", "true"):
        labels = False, True
    elif not all(words):
        labels = tuple(map(int, values)) if all(value % 1 == 0 and abs(value) < 2**53 for value in values) else values
    return Classes(labels, values, averaged=values == (0, 1) or not asked)
