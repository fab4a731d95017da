"""How one column of a table becomes columns of the matrix, as a model file holds it."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.features.bases import bin_indices
from shrinkage.tables.batch import Batch
from shrinkage.tables.cells import Cells
from shrinkage.tables.expansions import INDICATOR_SCALE, Bins, Expansion, Legendre, Log, Saved
from shrinkage.tables.spelling import DATE, MISSING, NUMBER, date_text, fold, shown

MARGIN = 0.1  # of the range seen; new rows pass its ends by a little as a matter of course


class Block(NamedTuple):
    """Adjacent output columns that share a scale. A plain number is a block of one."""

    names: list[str]
    scale: float = math.nan  # NaN leaves it to the column's own spread
    indicators: bool = False  # if so, its rows are given as the position of their 1, or −1 for none


class Omitted(Saved, frozen=True):
    name: str
    role: Literal["identifier", "constant"]
    reason: str


class Numeric(Saved, frozen=True, omit_defaults=True):
    """A number, a boolean as 0 and 1, or a date as days since 1970."""

    name: str
    role: Literal["number", "boolean", "date"]
    reason: str
    low: float
    high: float
    mean: float  # fills a missing cell
    has_missing: bool = False  # if so, an indicator marks the filled cells
    suggested_log: Log | None = None  # present if the column is heavily skewed
    expansion: Expansion | None = None

    def blocks(self) -> Iterator[Block]:
        if self.expansion is None:
            yield Block([self.name])
        elif isinstance(self.expansion, Log):
            yield Block(self.expansion.names(self.name))
        else:
            yield Block(self.expansion.names(self.name), self.expansion.scale, isinstance(self.expansion, Bins))
        if self.has_missing:
            yield Block([f"{self.name} is missing"], INDICATOR_SCALE, True)

    def encode(self, batch: Batch, cells: Cells) -> Iterator[Floats | Indices]:
        x = self._read(batch, cells)
        if cells.complete and self.expansion is None and not self.has_missing:
            yield x[:, None]
            return
        missing = np.isnan(x)
        filled = np.where(missing, self.mean, x) if missing.any() else x
        if self.expansion is None:
            yield filled[:, None]
        elif isinstance(self.expansion, Bins):
            bins = bin_indices(filled, np.array(self.expansion.edges))
            yield np.where(missing & self.has_missing, -1, bins)
        else:
            yield self.expansion.apply(filled)
        if self.has_missing:
            yield missing.astype(np.intp) - 1

    def surprises(self, batch: Batch, cells: Cells) -> Iterator[tuple[int, str]]:
        x = self._read(batch, cells)
        margin = 0 if isinstance(self.expansion, Legendre) else MARGIN * (self.high - self.low)
        # A negative value among amounts is a surprise however small it is.
        floor = max(self.low - margin, 0) if self.low >= 0 else self.low - margin
        odd: Mask = (x < floor) | (x > self.high + margin)
        write = date_text if self.role == "date" else "{:.10g}".format
        for row in np.flatnonzero(odd).tolist():
            yield row, f"is {write(x[row])}, outside the {write(self.low)} to {write(self.high)} seen"
        missing = np.isnan(x)
        if self.role == "boolean":
            words = missing & (cells.kinds != MISSING)
            yield from ((row, "is neither yes nor no") for row in np.flatnonzero(words).tolist())
            missing &= ~words
        if not self.has_missing:
            yield from ((row, _NEWLY_MISSING) for row in np.flatnonzero(missing).tolist())

    def _read(self, batch: Batch, cells: Cells) -> Floats:
        if self.role == "boolean":  # any other word is like an unseen level: filled and flagged
            return cells.values
        truths = (self.low, self.high) == (0, 1)
        return batch.values(self.name, cells, DATE if self.role == "date" else NUMBER, truths)


class Category(Saved, frozen=True, omit_defaults=True):
    """One indicator for each level, one for all rare levels together, and one for a missing cell."""

    name: str
    role: Literal["category"]
    reason: str
    levels: tuple[str, ...]
    baseline: tuple[str, ...] = ()  # has no indicator: of just two levels, the commoner
    rare: tuple[str, ...] = ()  # an unseen level joins these, if there are any
    has_missing: bool = False
    match_case: bool = False

    def blocks(self) -> Iterator[Block]:
        names = [f"{self.name}={level}" for level in self.levels]
        names += [f"{self.name} is rare"] * bool(self.rare) + [f"{self.name} is missing"] * self.has_missing
        yield Block(names, INDICATOR_SCALE, True)

    def encode(self, batch: Batch, cells: None) -> Iterator[Floats | Indices]:
        codes, _, positions = self._read(batch)
        unseen = len(self.levels) if self.rare else -1
        yield np.array([unseen if at is None else at for at in positions], np.intp)[codes]

    def surprises(self, batch: Batch, cells: None) -> Iterator[tuple[int, str]]:
        codes, labels, positions = self._read(batch)
        for row in np.flatnonzero(np.array([at is None for at in positions], bool)[codes]).tolist():
            text = labels[codes[row]]
            yield row, _NEWLY_MISSING if text is None else f"is {shown(text)}, a level not seen"

    def _read(self, batch: Batch) -> tuple[Indices, list[str | None], list[int | None]]:
        """Each row's label, and each label's indicator (None if it was never seen)."""
        key = str if self.match_case else fold
        known: dict[str | None, int] = {key(level): at for at, level in enumerate(self.levels)}
        known |= dict.fromkeys(map(key, self.rare), len(self.levels))
        known |= dict.fromkeys(map(key, self.baseline), -1)
        if self.has_missing:
            known[None] = len(self.levels) + bool(self.rare)
        codes, labels = batch.levels(self.name)
        return codes, labels, [known.get(text and key(text)) for text in labels]


Column: TypeAlias = Numeric | Category | Omitted
_NEWLY_MISSING = "is missing, which it never was in fitting"
