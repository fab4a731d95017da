"""What each column holds, in statistics that merge across batches, files and workers."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from shrinkage.arrays import Floats
from shrinkage.tables.encoding.codes import FORMS, Extremes
from shrinkage.tables.encoding.moments import Moments
from shrinkage.tables.limits import MAX_LEVELS
from shrinkage.tables.reading.batch import Batch
from shrinkage.tables.reading.cells import Cells
from shrinkage.tables.reading.spelling import ABSENCES, KINDS, MISSING, NUMBER, UNSETTLED, WORD, Spelling
from shrinkage.tables.reading.text import caseless, tidy

Tallies: TypeAlias = dict[str, Counter[str]]  # for some columns, how many cells hold each tidy text

ABSENT = len(KINDS)  # words such as None, which mean a missing cell unless the column is a category
SAMPLED_LEVELS = 1_000  # of a column with too many to count: enough to show what they look like


@dataclass(frozen=True)
class Profile:
    """`a.merge(b)` is the profile of a's rows followed by b's."""

    names: tuple[str, ...]
    rows: int  # those of weight 0 too
    counts: NDArray[np.int64]  # (columns, kinds of cell)
    values: Moments
    ordinary: Floats  # (2, columns): the least and greatest values in the batches that add nothing to `extremes`
    extremes: dict[str, Extremes] = field(default_factory=dict)  # of batches that end in the form of a code
    levels: Tallies = field(default_factory=dict)  # the words; every text in the columns asked for
    blanks: Tallies = field(default_factory=dict)  # the texts of missing cells, None and the like included
    crowded: dict[str, tuple[str, ...]] = field(default_factory=dict)  # some levels of columns that have too many
    examples: dict[tuple[str, int], str] = field(default_factory=dict)  # the first cell of each kind, if kinds mix
    spellings: dict[str, Spelling] = field(default_factory=dict)  # of the columns with levels

    @classmethod
    def empty(cls, names: Sequence[str]) -> "Profile":
        size = len(names)
        counts, ordinary = np.zeros((size, ABSENT + 1), np.int64), np.tile([[np.inf], [-np.inf]], size)
        return cls(tuple(names), 0, counts, Moments.empty(size), ordinary)

    def extended(self, batch: Batch, counted: Collection[str] = (), weights: str | None = None) -> "Profile":
        """With one more batch. The columns in `counted` have their numbers counted as levels too."""
        total, rows = self, batch.filter(batch.weights(weights) > 0) if weights else batch
        if len(rows):
            total = self.merge(self._next(rows, counted, rows.weights(weights) if weights else None))
        return replace(total, rows=self.rows + len(batch))

    @np.errstate(over="ignore", invalid="ignore")  # Values near the float limit are refused later.
    def merge(self, other: "Profile") -> "Profile":
        levels = _added(self.levels, other.levels)
        crowded = {
            name: tuple(islice(tally, SAMPLED_LEVELS)) for name, tally in levels.items() if len(tally) > MAX_LEVELS
        }
        crowded |= other.crowded | self.crowded
        extremes = {name: self.extremes.get(name, Extremes()).merge(each) for name, each in other.extremes.items()}
        return Profile(
            self.names,
            self.rows + other.rows,
            self.counts + other.counts,
            self.values.merge(other.values),
            np.array(
                [np.minimum(self.ordinary[0], other.ordinary[0]), np.maximum(self.ordinary[1], other.ordinary[1])]
            ),
            self.extremes | extremes,
            {name: tally for name, tally in levels.items() if name not in crowded},
            _added(self.blanks, other.blanks),
            crowded,
            other.examples | self.examples,
            self.spellings | other.spellings,
        )

    def missing_codes(self) -> dict[str, list[float]]:
        """For the columns of numbers that have any, the values that stand for a missing cell."""
        numeric = self.counts[:, [MISSING, NUMBER, ABSENT]].sum(axis=1) == self.counts.sum(axis=1)
        return {
            name: codes
            for j, name in enumerate(self.names)
            if name in self.extremes and numeric[j]
            if (codes := self.extremes[name].merge(Extremes(*self.ordinary[:, j])).codes())
        }

    def _next(self, batch: Batch, counted: Collection[str], weights: Floats | None) -> "Profile":
        """The profile of one more batch, without the work that earlier rows have made pointless."""
        part = Profile.empty(self.names)
        active = np.array([j for j, name in enumerate(self.names) if name not in self.crowded], np.intp)
        names = [self.names[j] for j in active]
        moments, part.counts[active, MISSING] = _moments(batch, names, weights)
        for entries, found in zip(part.values, moments, strict=True):
            entries[active] = found
        part.ordinary[:] = part.values.low, part.values.high
        (lows, highs), missing = part.ordinary.tolist(), part.counts[:, MISSING].tolist()
        for j, cells in zip(active.tolist(), batch.cells(names), strict=True):
            name = self.names[j]
            if cells.kind is not None:
                part.counts[j, cells.kind] = len(batch) - missing[j]
            if cells.kind is None or name in counted or missing[j]:
                part._count_texts(batch, j, cells, name in counted, weights)
            if lows[j] in FORMS or highs[j] in FORMS:
                part.extremes[name] = Extremes.of(cells.values, lows[j], highs[j])
                part.ordinary[:, j] = (np.inf, -np.inf)
        return part

    def _count_texts(self, batch: Batch, j: int, cells: Cells, everything: bool, weights: Floats | None) -> None:
        name, kinds = self.names[j], cells.kinds
        if (chosen := np.ones(len(kinds), bool) if everything else kinds == WORD).any():
            codes, texts = batch.distinct(name, chosen)
            texts = list(map(tidy, texts))
            # Weight 2 is the row twice, but weights that sum to 1 must not make every level rare.
            repeats = None if weights is None else np.maximum(weights[chosen], 1)
            self.levels[name], self.spellings[name] = _tally(codes, texts, repeats), batch.spelling(name)
            if any(absent := [caseless(text) in ABSENCES for text in texts]):
                kinds = kinds.copy()
                kinds[chosen] = np.where(np.array(absent)[codes] & (kinds[chosen] == WORD), ABSENT, kinds[chosen])
        self.counts[j] = np.bincount(kinds, minlength=ABSENT + 1)
        if self.counts[j, [MISSING, ABSENT]].any():
            codes, texts = batch.distinct(name, (kinds == MISSING) | (kinds == ABSENT))
            self.blanks[name] = _tally(codes, list(map(tidy, texts)))
        for kind in set(np.flatnonzero(self.counts[j]).tolist()) - {MISSING, ABSENT} if cells.kind is None else ():
            row = int((kinds == kind).argmax())
            self.examples[name, kind] = batch.unsettled(name, row) if kind == UNSETTLED else batch.cell(name, row)


def _moments(batch: Batch, names: Sequence[str], weights: Floats | None) -> tuple[Moments, Floats]:
    """The one scan also shows whether the stored numbers are all finite."""
    columns = batch.unchecked(names)
    moments, missing = Moments.of(columns, weights)
    if (moments.low == -np.inf).any() or (moments.high == np.inf).any():
        return Moments.of([cells.values for cells in batch.cells(names)], weights)
    batch.mark_checked(names, columns, missing.tolist())
    return moments, missing


def _tally(codes: NDArray[np.intp], texts: Sequence[str], repeats: Floats | None = None) -> Counter[str]:
    tally = Counter[str]()
    for text, count in zip(texts, np.bincount(codes, repeats, len(texts)).round().tolist(), strict=True):
        tally[text] += int(count)
    return tally


def _added(first: Tallies, second: Mapping[str, Counter[str]]) -> Tallies:
    total = dict(first)
    for name, tally in second.items():
        total[name] = total.get(name, Counter()).copy()
        total[name].update(tally)
    return total
