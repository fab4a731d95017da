"""The pass over a table that comes before a fit: which rows count, and what their columns hold."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from shrinkage.arrays import Floats, Mask
from shrinkage.designs.block import Block
from shrinkage.designs.source import make_block, spread_evenly
from shrinkage.tables.encoding.classes import Classes
from shrinkage.tables.encoding.codes import Extremes
from shrinkage.tables.encoding.encoding import Encoding
from shrinkage.tables.encoding.profile import Profile
from shrinkage.tables.reading.batch import Batch
from shrinkage.tables.reading.numbers import number_text
from shrinkage.tables.reading.text import quoted
from shrinkage.tables.reading.totals import refusing_totals

ROWS_NAMED = 5  # in a note on the rows that are left out
SAMPLED_ROWS = 1_000  # enough to tell a correlation of 0.999 from one of 0.99


@dataclass(frozen=True)
class SomeRows:
    count: int = 0
    first: tuple[tuple[str, int], ...] = ()  # each one's file or frame, and its number there

    @classmethod
    def of(cls, batch: Batch, chosen: Mask) -> "SomeRows":
        numbers = batch.rows[chosen]
        return cls(len(numbers), tuple((batch.header.origin, row) for row in numbers[:ROWS_NAMED].tolist()))

    def merge(self, other: "SomeRows") -> "SomeRows":
        return SomeRows(self.count + other.count, (self.first + other.first)[:ROWS_NAMED])


@dataclass(frozen=True)
class Findings:
    """`a.merge(b)` is for a's rows followed by b's."""

    profile: Profile  # of the predictors, in the rows that have a target
    target: Extremes = field(default_factory=Extremes)
    without_target: SomeRows = SomeRows()
    without_weight: SomeRows = SomeRows()
    sample: tuple[Batch, ...] = ()  # early rows that have a target
    other_targets: tuple[Extremes, ...] = ()

    @property
    def sampled(self) -> int:
        return sum(map(len, self.sample))

    def merge(self, other: "Findings") -> "Findings":
        return Findings(
            self.profile.merge(other.profile),
            self.target.merge(other.target),
            self.without_target.merge(other.without_target),
            self.without_weight.merge(other.without_weight),
            self.sample + other.sample * (self.sampled < SAMPLED_ROWS),
            _merged(self.other_targets, other.other_targets),
        )


@dataclass(frozen=True)
class SpecialColumns:
    """The columns that are not predictors."""

    target: str
    weights: str | None = None
    groups: str | None = None
    time: str | None = None
    log_target: bool = False
    copied: tuple[str, ...] = ()  # columns that share a name with a series given for one of the above
    exposure: str | None = None
    classes: Classes | None = None
    power: float = 0  # of a Tweedie loss, which takes no negative target, and at 2 no zero
    other_targets: tuple[str, ...] = ()  # A row counts only if it has them all.

    def target_values(self, batch: Batch) -> Floats:
        """The target's numbers, or those of its classes; NaN where it is missing."""
        if self.other_targets:
            complete = ~np.isnan(list(map(batch.target, self.other_targets))).any(axis=0)
            return np.where(complete, batch.target(self.target), np.nan)
        return batch.target(self.target) if self.classes is None else self.classes.numbers(batch, self.target)

    def targets(self, batch: Batch) -> tuple[Batch, Floats]:
        """The rows that have a target, and its values on the scale that is fitted."""
        known = ~np.isnan(y := self.target_values(batch))
        rows, y = (batch, y) if known.all() else (batch.filter(known), y[known])
        if self.power:
            rows.require(self.target, y >= 0, "is negative, which a Poisson, Tweedie or gamma loss cannot fit")
        if self.power == 2:
            rows.require(self.target, y > 0, "is not above 0, as the gamma loss needs; --loss tweedie takes zeros")
        if self.log_target:
            rows.require(self.target, y > 0, "is not above 0, so --log-target cannot take its log")
        return rows, np.log(y) if self.log_target else y

    def row_weights(self, rows: Batch) -> Floats:
        return np.ones(len(rows)) if self.weights is None else rows.weights(self.weights)

    def survey(self, names: Sequence[str], counted: Collection[str], batches: Iterable[Batch]) -> Findings:
        checked = refusing_totals(batches, [*names, self.target])
        return reduce(
            lambda found, batch: self.extended(found, batch, counted), checked, Findings(Profile.empty(names))
        )

    def extended(self, found: Findings, batch: Batch, counted: Collection[str]) -> Findings:
        rows, y = self.targets(batch)[0], self.target_values(batch)
        if self.time:  # read now, while a fault in its spelling can still be mended
            rows.times(self.time)
        if self.exposure:
            rows.exposures(self.exposure)
        weightless = SomeRows.of(rows, self.row_weights(rows) == 0) if self.weights else SomeRows()
        profile, sample = found.profile.extended(rows, counted, self.weights), found.sample
        if len(rows) and found.sampled < SAMPLED_ROWS:
            sample += (rows.filter(spread_evenly(np.arange(len(rows)), SAMPLED_ROWS / len(rows))),)
        return Findings(
            profile,
            found.target.merge(extremes_of(y)),
            found.without_target.merge(SomeRows.of(batch, np.isnan(y))),
            found.without_weight.merge(weightless),
            sample,
            _merged(found.other_targets, tuple(extremes_of(batch.target(name)) for name in self.other_targets)),
        )

    def refuse_codes(self, target: Extremes, origin: str, name: str | None = None) -> None:
        if codes := target.codes():
            text = number_text(codes[0])
            raise ValueError(
                f"{origin}, column {quoted(name or self.target)}: {text} lies far from the target's other values, "
                f"like a code for a missing cell; give --missing={text} to leave its rows out, or --missing none "
                "if it is real."
            )

    def encoded(self, batches: Iterable[Batch], encoding: Encoding, start: int = 0) -> Iterator[tuple[Batch, Block]]:
        """The rows that have a target, as read and as numbers. The first of them is row `start` of the whole."""
        for batch in batches:
            rows, y = self.targets(batch)
            if len(rows):
                keys = rows.groups(self.groups) if self.groups else rows.times(self.time) if self.time else None
                positions = np.arange(start, start := start + len(rows))
                Y = np.column_stack([y, *map(rows.target, self.other_targets)])
                weights = np.array(self.row_weights(rows))
                block = make_block(encoding.transform(rows), Y, weights, positions, keys)
                if self.exposure:
                    block = block.with_offset(np.log(rows.exposures(self.exposure))[:, None])
                yield rows, block

    def blocks(self, batches: Iterable[Batch], encoding: Encoding, start: int) -> Iterator[Block]:
        return (block for _, block in self.encoded(batches, encoding, start))


def _merged(first: tuple[Extremes, ...], second: tuple[Extremes, ...]) -> tuple[Extremes, ...]:
    return tuple(map(Extremes.merge, first, second)) or first or second


def profile_of(name: str, batches: Iterable[Batch]) -> Profile:
    """Of one column, with all its texts counted."""
    return reduce(lambda profile, batch: profile.extended(batch, [name]), batches, Profile.empty([name]))


def extremes_of(values: Floats) -> Extremes:
    return Extremes.of(values, np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf))
