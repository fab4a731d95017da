"""The rows that a model is fitted to: a table with its target, weights and keys, as a source of numeric blocks."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.block import Block
from shrinkage.designs.source import Memory, Shape, Source, Stream, each_part, joined_blocks, make_block
from shrinkage.display.progress import task
from shrinkage.runtime.threads import ahead, checkpoint, interruptible
from shrinkage.tables.batch import Batch
from shrinkage.tables.encoding import Encoding
from shrinkage.tables.learning import Survey
from shrinkage.tables.profile import Profile
from shrinkage.tables.sources import Parquet
from shrinkage.tables.spelling import MISSING, WORD
from shrinkage.tables.table import Table

# Numbers in an encoded table that is held in memory whatever its length: 240 MB, and twice that while it is joined.
HELD_NUMBERS = 30_000_000
# Up to this width, cross-products cost so little that they are worth taking before it is known that they are needed.
SUMMARIZED_COLUMNS = 1_000


class _NotPlain(Exception):
    """A later batch holds what the first did not: a missing cell, a word, or a number too large to square."""


@dataclass(frozen=True)
class Special:
    """The columns that are not predictors."""

    target: str
    weights: str | None = None
    groups: str | None = None
    time: str | None = None
    log_target: bool = False
    copied: tuple[str, ...] = ()  # columns that share a name with a series given for one of the above

    def targets(self, batch: Batch) -> tuple[Batch, Floats]:
        """The rows that have a target, and its values on the scale that is fitted."""
        rows, y = batch.with_target(self.target)
        if self.log_target:
            rows.require(self.target, y > 0, "is not above 0, so --log-target cannot take its log")
        return rows, np.log(y) if self.log_target else y

    def row_weights(self, rows: Batch) -> Floats:
        return np.ones(len(rows)) if self.weights is None else rows.weights(self.weights)

    def profile(self, batches: Iterable[Batch], names: Sequence[str], counted: Collection[str]) -> Profile:
        return reduce(lambda total, batch: self.extended(total, batch, counted), batches, Profile.empty(names))

    def extended(self, profile: Profile, batch: Batch, counted: Collection[str]) -> Profile:
        rows = self.targets(batch)[0]
        return replace(profile.extended(rows, counted, self.weights), dropped=profile.dropped + len(batch) - len(rows))

    def encoded(
        self, batches: Iterable[Batch], encoding: Encoding, start: int = 0, *, kept: bool = True
    ) -> Iterator[tuple[Batch, Block]]:
        """The rows that have a target, as read and as numbers. The first of them is row `start` of the whole.

        Blocks that will not be `kept` may share the batches' memory.
        """
        matrix = encoding.transform if kept else encoding.in_place
        for batch in batches:
            rows, y = self.targets(batch)
            if len(rows):
                keys = rows.groups(self.groups) if self.groups else rows.times(self.time) if self.time else None
                positions = np.arange(start, start := start + len(rows))
                Y, weights = np.array(y[:, None]), np.array(self.row_weights(rows))
                yield rows, make_block(matrix(rows), Y, weights, positions, keys)

    def passing(self, batches: Iterable[Batch], encoding: Encoding, start: int) -> Iterator[Block]:
        """The blocks alone, for a pass that lets each one go."""
        return (block for _, block in self.encoded(batches, encoding, start, kept=False))


class Rows:
    """A table read by this process. It is held as one matrix if that is small, and otherwise streams."""

    count: int  # rows with a target; known once they have been surveyed
    dropped: int

    def __init__(self, table: Table, special: Special) -> None:
        self.table, self.special = table, special
        self.folds: dict[Source, Any] = {}  # for the fit to keep each source's folds in, with their summaries
        self._summarized: tuple[Encoding, Source] | None = None
        self._starts = {table: 0}  # pieces, and how many rows with a target come before each

    def survey(self, names: Sequence[str], counted: Collection[str]) -> Profile:
        profile = self._profile(names, counted)
        self.count, self.dropped = profile.rows, profile.dropped
        return profile

    def _profile(self, names: Sequence[str], counted: Collection[str]) -> Profile:
        def of_piece(piece: Table) -> Profile:
            return self.special.profile(_advancing(piece, advance), names, counted)

        def of_all() -> Profile:
            total, starts = Profile.empty(names), {}
            for piece, profile in zip(pieces, each_part(of_piece, pieces, len(names)), strict=True):
                starts[piece], total = total.rows, total.merge(profile)
            self._starts = starts
            return total

        pieces = self.table.pieces
        with task("Looking at the columns", self.table.estimated_rows) as advance:
            return interruptible(of_all, self.table.estimated_rows * len(names))

    def learn(self, learner: Callable[[Survey], Encoding], summarize: Callable[[Source], None]) -> Encoding:
        """The encoding. A long Parquet table of plain numbers is summarized in the pass that learns it.

        Its first batch suggests an encoding, and every batch is profiled on its way to the summaries. If the whole
        profile then gives another matrix, nothing is lost but those summaries.
        """
        if (guess := self._guess(learner)) is None:
            return learner(self.survey)
        encoding, names, counted = guess
        profiles: list[Profile] = []

        def watched() -> Iterator[Batch]:
            total = Profile.empty(names)
            for batch in self.table.read(long=True):
                total = self.special.extended(total, batch, counted)
                if (
                    total.dropped
                    or total.counts[:, [MISSING, WORD]].any()
                    or not np.isfinite(total.values.squares).all()
                ):
                    raise _NotPlain
                yield batch
            profiles.append(total)

        def blocks() -> Iterator[Block]:
            return self.special.passing(self.table if profiles else ahead(watched()), encoding, 0)

        self.count, self.dropped = self.table.estimated_rows, 0
        try:
            summarize(source := Stream([blocks], self.shape(encoding)))
        except _NotPlain:
            return learner(self.survey)
        learned = learner(lambda *asked: profiles[0] if asked == (names, counted) else self.survey(*asked))
        if learned.plain and learned.outputs.names == encoding.outputs.names:
            self._summarized = learned, source
        return learned

    def _guess(self, learner: Callable[[Survey], Encoding]) -> tuple[Encoding, Sequence[str], Collection[str]] | None:
        """The first batch's encoding, and what was asked of its profile, if that encoding may hold throughout."""
        table, width = self.table, len(self.table.columns)
        long = table.estimated_rows * width > HELD_NUMBERS and width <= SUMMARIZED_COLUMNS
        if table.remote or not long or not all(isinstance(source, Parquet) for source in table.sources):
            return None
        first, asked = next(table.read()), []

        def survey(names: Sequence[str], counted: Collection[str]) -> Profile:
            asked.append((names, counted))
            return self.special.profile([first], names, counted)

        try:
            encoding = learner(survey)
        except ValueError:  # The whole table will show whether it is a fault.
            return None
        return (encoding, *asked[0]) if encoding.plain else None

    def shape(self, encoding: Encoding) -> Shape:
        outputs, keyed = encoding.outputs, self.special.groups is not None
        width = len(outputs.names)
        return Shape(self.count, width, 1, encoding.sparse, keyed, names=outputs.names, scales=outputs.scales)

    def source(self, encoding: Encoding, *, in_memory: bool = False) -> Source:
        if self._summarized is not None and self._summarized[0] is encoding and not in_memory:
            return self._summarized[1]
        if in_memory or self.count * encoding.numbers_per_row <= HELD_NUMBERS:
            blocks = [block for _, block in self.special.encoded(self.table, encoding)]
            return Memory(joined_blocks(blocks), self.shape(encoding))
        parts = [partial(self.special.passing, piece, encoding, start) for piece, start in self._starts.items()]
        return Stream(parts, self.shape(encoding))


def tracked(table: Table, description: str) -> Iterator[Batch]:
    """The table's batches, under a progress bar."""
    with task(description, table.estimated_rows) as advance:
        yield from _advancing(table, advance)


def _advancing(table: Table, advance: Callable[[float], None]) -> Iterator[Batch]:
    for batch in table:
        checkpoint()
        yield batch
        advance(len(batch))
