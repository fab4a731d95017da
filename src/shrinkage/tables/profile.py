"""What each column holds, in statistics that merge across batches, files and workers."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from shrinkage.arrays import Floats
from shrinkage.tables.batch import Batch
from shrinkage.tables.limits import MAX_LEVELS
from shrinkage.tables.moments import Moments
from shrinkage.tables.spelling import ABSENCES, AMBIGUOUS, DATE, MISSING, NUMBER, WORD, fold

ABSENT = AMBIGUOUS + 1  # words such as None, which mean a missing cell unless the column is a category
KINDS = ABSENT + 1


@dataclass(frozen=True)
class Profile:
    """`a.merge(b)` is the profile of a's rows followed by b's."""

    names: tuple[str, ...]
    rows: int  # those of weight 0 too
    dropped: int  # rows passed over for having no target
    counts: NDArray[np.int64]  # (columns, kinds of cell)
    values: Moments
    levels: dict[str, Counter[str]]  # rows per word; per label of any kind in the columns asked for
    crowded: frozenset[str]  # columns with more levels than are counted
    examples: dict[tuple[str, int], str]  # where a column's first cell of each kind is, if kinds are mixed

    @classmethod
    def empty(cls, names: Sequence[str]) -> "Profile":
        size = len(names)
        counts = np.zeros((size, KINDS), np.int64)
        return cls(tuple(names), 0, 0, counts, Moments.empty(size), {}, frozenset(), {})

    def extended(self, batch: Batch, counted: Collection[str] = (), weights: str | None = None) -> "Profile":
        """With one more batch. The columns in `counted` have their numbers counted as levels too."""
        total, rows = self, batch.filter(batch.weights(weights) > 0) if weights else batch
        if len(rows):
            total = self.merge(self._next(rows, counted, rows.weights(weights) if weights else None))
        return replace(total, rows=self.rows + len(batch))

    @np.errstate(over="ignore", invalid="ignore")  # Values near the float limit are refused later.
    def merge(self, other: "Profile") -> "Profile":
        levels = dict(self.levels)
        for name, counter in other.levels.items():
            levels[name] = levels.get(name, Counter()).copy()
            levels[name].update(counter)
        crowded = self.crowded | other.crowded | {n for n, c in levels.items() if len(c) > MAX_LEVELS}
        return Profile(
            self.names,
            self.rows + other.rows,
            self.dropped + other.dropped,
            self.counts + other.counts,
            self.values.merge(other.values),
            {name: counter for name, counter in levels.items() if name not in crowded},
            crowded,
            other.examples | self.examples,
        )

    def _next(self, batch: Batch, counted: Collection[str], weights: Floats | None) -> "Profile":
        """The profile of one more batch, without the work that earlier rows have made pointless."""
        part = Profile.empty(self.names)
        active = np.array([j for j, name in enumerate(self.names) if name not in self.crowded], np.intp)
        names = [self.names[j] for j in active]
        moments, part.counts[active, MISSING] = batch.moments(names, weights)
        present = (len(batch) - part.counts[:, MISSING]).tolist()
        for entries, found in zip(part.values, moments, strict=True):
            entries[active] = found
        for j, column in zip(active.tolist(), batch.cells(names), strict=True):
            name = self.names[j]
            if column.kind is None:
                part.counts[j] = np.bincount(column.kinds, minlength=KINDS)
            else:
                part.counts[j, column.kind] = present[j]
            if column.kind is None or name in counted:
                part._count_levels(batch, j, column.kinds, name in counted, weights)
        return part

    def _count_levels(
        self, batch: Batch, j: int, kinds: NDArray[np.int8], everything: bool, weights: Floats | None
    ) -> None:
        name = self.names[j]
        chosen = kinds != MISSING if everything else kinds == WORD
        if chosen.any():
            codes, labels = batch.levels(name)
            # Weight 2 is the row twice, but weights that sum to 1 must not make every level rare.
            repeats = None if weights is None else np.maximum(weights[chosen], 1)
            tally = np.bincount(codes[chosen], repeats, len(labels)).round().tolist()
            counter = self.levels[name] = Counter()
            for text, count in zip(labels, tally, strict=True):
                if count and text is not None:
                    counter[text] += int(count)
            absent = np.array([fold(text or "") in ABSENCES for text in labels])[codes]
            self.counts[j, ABSENT], self.counts[j, WORD] = absent.sum(), self.counts[j, WORD] - absent.sum()
            kinds = np.where(absent, MISSING, kinds)
        for kind in (NUMBER, DATE, WORD, AMBIGUOUS):
            if self.counts[j, kind]:
                self.examples[name, kind] = batch.cell(name, int((kinds == kind).argmax()))
