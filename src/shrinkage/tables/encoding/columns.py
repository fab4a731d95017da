"""How one column of a table becomes columns of the matrix, as a model file holds it."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.features.bases import bin_indices
from shrinkage.tables.encoding.expansions import INDICATOR_SCALE, Bins, Expansion, Legendre, Log, Saved
from shrinkage.tables.reading.batch import Batch
from shrinkage.tables.reading.cells import Cells
from shrinkage.tables.reading.spelling import DATE, DURATION, MISSING, NUMBER, TIME, Spelling, is_missing_code, label
from shrinkage.tables.reading.text import caseless, quoted, tidy
from shrinkage.tables.reading.times import DAYS_PER_YEAR, HOURS_PER_DAY, date_text, time_text

MARGIN = 0.1  # of the range seen; new rows pass its ends by a little as a matter of course
SMALL = 100  # A column that stayed below this is not expected to reach the thousands.

NumericRole: TypeAlias = Literal["number", "boolean", "date", "time", "duration"]


class Measure(NamedTuple):
    """How a numeric role turns cells into numbers, and numbers into text."""

    kind: int  # of its cells
    factor: float = 1  # from the cells' values to its own unit
    period: float = math.tau  # of its natural cycle, in that unit
    write: Callable[[float], str] = "{:.10g}".format


MEASURES: dict[str, Measure] = {
    "number": Measure(NUMBER),
    "boolean": Measure(NUMBER),
    "date": Measure(DATE, period=DAYS_PER_YEAR, write=date_text),
    "time": Measure(TIME, HOURS_PER_DAY, HOURS_PER_DAY, time_text),
    "duration": Measure(DURATION, write="{:.4g} days".format),
}


class OutputGroup(NamedTuple):
    """Adjacent output columns that share a scale. A plain number is a group of one."""

    names: list[str]
    scale: float = math.nan  # NaN leaves it to the column's own spread
    indicators: bool = False  # if so, its rows are given as the position of their 1, or −1 for none


class Omitted(Saved, frozen=True):
    name: str
    role: Literal["identifier", "constant"]
    reason: str


class Numeric(Saved, frozen=True, omit_defaults=True):
    """A number, a boolean as 0 and 1, a date as days since 1970, a time of day in hours, or a duration in days."""

    name: str
    role: NumericRole
    reason: str
    low: float
    high: float
    mean: float  # fills a missing cell
    has_missing: bool = False  # if so, an indicator marks the filled cells
    suggested_log: Log | None = None  # present if the column is heavily skewed
    expansion: Expansion | None = None

    @property
    def small(self) -> bool:
        return bool((abs(self.mean) if math.isinf(self.high) else max(-self.low, self.high)) < SMALL)

    @property
    def first_year(self) -> int | None:
        """For a date: the start of the hundred years that have those seen in their middle, if they all fit."""
        low, high = (1970 + days / DAYS_PER_YEAR for days in (self.low, self.high))
        return round((low + high) / 2) - 50 if 100 < low <= high < min(low + 98, 9900) else None

    def output_groups(self) -> Iterator[OutputGroup]:
        if self.expansion is None:
            yield OutputGroup([self.name])
        elif isinstance(self.expansion, Log):
            yield OutputGroup(self.expansion.names(self.name))
        else:
            yield OutputGroup(self.expansion.names(self.name), self.expansion.scale, isinstance(self.expansion, Bins))
        if self.has_missing:
            yield OutputGroup([f"{self.name} is missing"], INDICATOR_SCALE, True)

    def encode(self, batch: Batch, cells: Cells) -> Iterator[Floats | Indices]:
        x = self.read(batch, cells)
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

    def flags(self, batch: Batch, cells: Cells) -> Iterator[tuple[int, str]]:
        x = self.read(batch, cells)
        margin = 0 if isinstance(self.expansion, Legendre) else MARGIN * (self.high - self.low)
        # A negative value among amounts is flagged however small it is.
        floor = max(self.low - margin, 0) if self.low >= 0 else self.low - margin
        odd: Mask = (x < floor) | (x > self.high + margin)
        write = MEASURES[self.role].write
        for row in np.flatnonzero(odd).tolist():
            yield row, f"is {write(x[row])}, outside the {write(self.low)} to {write(self.high)} seen"
        missing = np.isnan(x)
        if self.role == "boolean":
            words = missing & (cells.kinds != MISSING)
            yield from ((row, "is neither yes nor no") for row in np.flatnonzero(words).tolist())
            missing &= ~words
        if not self.has_missing:
            yield from ((row, _NEWLY_MISSING) for row in np.flatnonzero(missing).tolist())

    def read(self, batch: Batch, cells: Cells) -> Floats:
        """In the role's unit, and NaN where missing."""
        if self.role == "boolean":  # any other word is like an unseen level: filled and flagged
            return cells.values
        measure = MEASURES[self.role]
        values = batch.values(self.name, cells, measure.kind, truths=(self.low, self.high) == (0, 1))
        return values if measure.factor == 1 else measure.factor * values


class Category(Saved, frozen=True, omit_defaults=True, dict=True):
    """One indicator for each level, one for all rare levels together, and one for a missing cell."""

    name: str
    role: Literal["category"]
    reason: str
    levels: tuple[str, ...]
    baseline: tuple[str, ...] = ()  # has no indicator: of just two levels, the commoner
    rare: tuple[str, ...] = ()  # an unseen level joins these, if there are any
    has_missing: bool = False
    match_case: bool = False
    verbatim: bool = False  # whether levels are as typed, so that 1.1 and 1.10, or NA and an empty cell, differ
    merged: tuple[tuple[str, ...], ...] = ()  # texts that were typed differently and are one level

    def output_groups(self) -> Iterator[OutputGroup]:
        names = [f"{self.name}={level}" for level in self.levels]
        names += [f"{self.name} is rare"] * bool(self.rare) + [f"{self.name} is missing"] * self.has_missing
        yield OutputGroup(names, INDICATOR_SCALE, True)

    def encode(self, batch: Batch, cells: None) -> Iterator[Floats | Indices]:
        codes, _, positions = self._read(batch)
        unseen = len(self.levels) if self.rare else -1
        yield np.array([unseen if at is None else at for at in positions], np.intp)[codes]

    @property
    def labels(self) -> tuple[str, ...]:
        """What each of `read`'s codes stands for."""
        return *self.baseline[:1], *self.levels, *["(rare levels)"] * bool(self.rare), *["(missing)"] * self.has_missing

    def read(self, batch: Batch, cells: None) -> Floats:
        """Each row's place among `labels`; −1 for an unseen level, unless it can join the rare ones."""
        (codes, _, positions), first = self._read(batch), bool(self.baseline)
        unseen = first + len(self.levels) if self.rare else -1
        return np.array([unseen if at is None else first + at for at in positions], np.float64)[codes]

    def flags(self, batch: Batch, cells: None) -> Iterator[tuple[int, str]]:
        codes, texts, positions = self._read(batch)
        for row in np.flatnonzero(np.array([at is None for at in positions], bool)[codes]).tolist():
            text = texts[codes[row]]
            missing = label(text, batch.spelling(self.name)) is None
            yield row, _NEWLY_MISSING if missing else f"is {quoted(tidy(text))}, a level not seen"

    def _read(self, batch: Batch) -> tuple[Indices, list[str], list[int | None]]:
        """Each row's text, and each text's indicator (None if it was never seen)."""
        (codes, texts), spelling = batch.distinct(self.name), batch.spelling(self.name)
        typed, by_meaning = self._positions

        def position(text: str) -> int | None:
            if self.verbatim and tidy(text) in typed and not is_missing_code(text, spelling):
                return typed[tidy(text)]
            if (meaning := label(text, spelling)) is None:
                return len(self.levels) + bool(self.rare) if self.has_missing else None
            return by_meaning.get(self._key(meaning), typed.get(tidy(text)))

        return codes, texts, list(map(position, texts))

    def _key(self, text: str) -> str:
        return text if self.match_case else caseless(text)

    @cached_property
    def _positions(self) -> tuple[dict[str, int], dict[str, int | None]]:
        """Each level's indicator by its name, and by its meaning unless two levels share that."""
        typed = {level: at for at, level in enumerate(self.levels)}
        typed |= dict.fromkeys(self.rare, len(self.levels)) | dict.fromkeys(self.baseline, -1)
        by_meaning: dict[str, int | None] = {}
        for level, at in typed.items():
            key = self._key(label(level, Spelling(".")) or "")
            by_meaning[key] = at if by_meaning.get(key, at) == at else None
        return typed, by_meaning


Column: TypeAlias = Numeric | Category | Omitted
_NEWLY_MISSING = "is missing, which it never was in fitting"
