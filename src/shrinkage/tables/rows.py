"""The rows that a model is fitted to: a table with its target, weights and keys, as a source of numeric blocks."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import islice
from typing import Any

import numpy as np

from shrinkage.designs.block import Block
from shrinkage.designs.source import Memory, Shape, Source, Stream, each_part, joined_blocks
from shrinkage.display.progress import task
from shrinkage.runtime.threads import ahead, checkpoint, interruptible
from shrinkage.tables.encoding.classes import Classes, holds_measurements, learn_classes
from shrinkage.tables.encoding.codes import Extremes
from shrinkage.tables.encoding.encoding import Encoding
from shrinkage.tables.encoding.leaks import copies_of_target
from shrinkage.tables.encoding.learning import Survey
from shrinkage.tables.encoding.profile import Profile
from shrinkage.tables.notes import leak_caution, notes_on
from shrinkage.tables.reading.batch import Batch
from shrinkage.tables.reading.numbers import number_text
from shrinkage.tables.reading.spelling import MISSING, UNKNOWN, UNSETTLED, WORD, SpellingError
from shrinkage.tables.reading.table import Table
from shrinkage.tables.reading.totals import refusing_totals
from shrinkage.tables.survey import Findings, SpecialColumns, extremes_of, profile_of

# Numbers in an encoded table that is held in memory whatever its length: 240 MB, and twice that while it is joined.
HELD_NUMBERS = 30_000_000
# Up to this width, cross-products cost so little that they are worth taking before it is known that they are needed.
SUMMARIZED_COLUMNS = 1_000


class _NotPlain(Exception):
    """A later batch holds what the first did not: a missing cell, a word, or a number too large to square."""


class Rows:
    """A table read by this process. It is held as one matrix if that is small, and otherwise streams."""

    # Known once the rows have been surveyed:
    count: int  # rows with a target
    dropped: int
    _found: Findings

    def __init__(self, table: Table, special: SpecialColumns) -> None:
        self.table, self.special = table, special
        self.folds: dict[Source, Any] = {}  # for the fit to keep each source's folds in, with their summaries
        self._summarized: tuple[Encoding, Source] | None = None
        self._starts: list[int] = []  # for each piece of the table, how many rows with a target come before it
        self._guessed: dict[str, list[float]] = {}

    def classes(self, *, asked: bool, exact: bool) -> Classes | None:
        """The target's classes, if it has any. It takes a pass, unless the first rows show that there are none."""
        table, name = self.table, self.special.target
        if not asked and any(holds_measurements(batch, name) for batch in islice(table.read(), 1)):
            return None
        blanks = table.options.guesses_missing
        return learn_classes(self._target_profile(), table.header.origin, asked=asked, exact=exact, blanks=blanks)

    def _target_profile(self) -> Profile:
        def of_piece(piece: Table) -> Profile:
            return profile_of(name, _advancing(piece, advance))

        table, name = self.table, self.special.target
        with task("Looking at the target", table.estimated_rows) as advance:
            return interruptible(
                lambda: reduce(Profile.merge, each_part(of_piece, table.pieces, 1), Profile.empty([name])),
                table.estimated_rows * len(table.columns),
            )

    def learn(self, learner: Callable[[Survey], Encoding], summarize: Callable[[Source], None] | None) -> Encoding:
        """The encoding, with the table's spellings. A long table of plain numbers is summarized in the same pass."""
        found, source = (None, None) if summarize is None else self._survey_and_summarize(learner, summarize)
        asked: list[Sequence[str]] = []

        def survey(names: Sequence[str], counted: Collection[str]) -> Profile:
            asked.append(names)
            return (
                self._first_survey(names, counted, found) if len(asked) == 1 else self._pass(names, counted)
            ).profile

        learned = learner(survey)
        known = {name: spelling for name, spelling in self.table.spellings.items() if spelling != UNKNOWN}
        learned = Encoding(learned.columns, known)
        if (
            source is not None
            and self._found is found
            and learned.plain
            and learned.outputs.names == source.shape.names
        ):
            self._summarized = learned, source
        return learned

    def _first_survey(self, names: Sequence[str], counted: Collection[str], found: Findings | None) -> Findings:
        """It settles the spellings and the codes for a missing cell. A change to either takes another pass."""
        found, origin = found or self._settled_pass(names, counted), self.table.header.origin
        if self.table.options.guesses_missing:
            self.special.refuse_codes(found.target, origin)
            for name, extremes in zip(self.special.other_targets, found.other_targets, strict=False):
                self.special.refuse_codes(extremes, origin, name)
            self._guessed |= (codes := {n: c for n, c in found.profile.missing_codes().items() if n not in counted})
            if codes:
                self.table = self.table.with_missing({name: list(map(number_text, codes[name])) for name in codes})
                found = self._pass(names, counted)
        self._found, self.count, self.dropped = found, found.profile.rows, found.without_target.count
        if self.dropped and self.count < 2:
            raise ValueError(f"{origin} has a target in {self.count or 'none'} of its rows, too few to fit.")
        return found

    def _settled_pass(self, names: Sequence[str], counted: Collection[str]) -> Findings:
        """Where the first rows' spelling does not read a later cell, all the rows choose it again."""
        found = None
        with suppress(SpellingError):
            found = self._pass(names, counted)
        if found is not None and not found.profile.counts[:, UNSETTLED].any():
            return found
        before, self.table = self.table.spellings, self.table.spelled_by_all_rows()
        return found if found is not None and self.table.spellings == before else self._pass(names, counted)

    def _pass(self, names: Sequence[str], counted: Collection[str]) -> Findings:
        def of_piece(piece: Table) -> Findings:
            return self.special.survey(names, counted, _advancing(piece, advance))

        def of_all() -> Findings:
            total, starts = Findings(Profile.empty(names)), []
            for found in each_part(of_piece, self.table.pieces, len(names)):
                starts.append(total.profile.rows)
                total = total.merge(found)
            self._starts = starts
            return total

        with task("Looking at the columns", self.table.estimated_rows) as advance:
            return interruptible(of_all, self.table.estimated_rows * len(names))

    def _survey_and_summarize(
        self, learner: Callable[[Survey], Encoding], summarize: Callable[[Source], None]
    ) -> tuple[Findings, Source] | tuple[None, None]:
        """The first batch suggests an encoding, and every batch is surveyed on its way to the summaries.

        If the whole survey then gives another matrix, nothing is lost but those summaries.
        """
        if (guess := self._guess(learner)) is None:
            return None, None
        encoding, names, counted = guess
        surveys: list[Findings] = []

        def surveyed() -> Iterator[Batch]:
            found = Findings(Profile.empty(names))
            for batch in self.table.read(long=True):
                found = self.special.extended(found, batch, counted)
                odd = found.without_target.count or found.profile.counts[:, [MISSING, WORD]].any()
                if odd or not np.isfinite(found.profile.values.squares).all():
                    raise _NotPlain
                yield batch
            surveys.append(found)

        def blocks() -> Iterator[Block]:
            return self.special.blocks(self.table if surveys else ahead(surveyed()), encoding, 0)

        self.count, self.dropped = self.table.estimated_rows, 0
        try:
            summarize(source := Stream([blocks], self.shape(encoding)))
        except (_NotPlain, SpellingError):
            return None, None
        return surveys[0], source

    def _guess(self, learner: Callable[[Survey], Encoding]) -> tuple[Encoding, Sequence[str], Collection[str]] | None:
        """The first batch's encoding, and what was asked of its profile, if that encoding may hold throughout."""
        table, width = self.table, len(self.table.columns)
        long = table.estimated_rows * width > HELD_NUMBERS and width <= SUMMARIZED_COLUMNS
        if table.remote or not long or not all(part.columnar for part in table.parts):
            return None
        first, asked = next(table.read()), []

        def survey(names: Sequence[str], counted: Collection[str]) -> Profile:
            asked.append((names, counted))
            return self.special.survey(names, counted, [first]).profile

        try:
            encoding = learner(survey)
        except ValueError:  # The whole table will show whether it is a fault.
            return None
        return (encoding, *asked[0]) if encoding.plain else None

    def notes(self, encoding: Encoding) -> tuple[str, ...]:
        return notes_on(self.table, self.special, self._found, self._guessed, encoding)

    @property
    def least_target(self) -> float:
        return min([self._found.target.low, *self._found.target.beyond])

    def cells_at(self, wanted: Mapping[int, str]) -> list[tuple[str, int, str]]:
        """For positions among the rows with a target, each with a column: the file, the row's number and the text."""
        found, start = [], 0
        for batch in self.table:
            rows = self.special.targets(batch)[0]
            for position in sorted(p for p in wanted if start <= p < start + len(rows)):
                one = rows.slice(slice(position - start, position - start + 1))
                found.append((one.header.origin, int(one.rows[0]), one.text(wanted[position])[0]))
            if len(found) == len(wanted):
                break
            start += len(rows)
        return found

    def cautions(self, encoding: Encoding) -> tuple[str, ...]:
        sample = self._found.sample
        copies = copies_of_target(sample, encoding, np.concatenate(list(map(self.special.target_values, sample))))
        return (leak_caution(copies, self.special.target),) if copies else ()

    def shape(self, encoding: Encoding) -> Shape:
        outputs, keyed = encoding.outputs, self.special.groups is not None
        width = len(outputs.names)
        classes = self.special.classes.labels if self.special.classes else None
        return Shape(
            self.count,
            width,
            1 + len(others := self.special.other_targets),
            encoding.sparse,
            keyed,
            names=outputs.names,
            scales=outputs.scales,
            target_names=(self.special.target, *others) if others else None,
            classes=classes,
            timed=self.special.time is not None,
        )

    def source(self, encoding: Encoding, *, in_memory: bool = False) -> Source:
        if self._summarized is not None and self._summarized[0] is encoding and not in_memory:
            return self._summarized[1]
        if in_memory or self.count * encoding.numbers_per_row <= HELD_NUMBERS:
            blocks = [block for _, block in self.special.encoded(self.table, encoding)]
            return Memory(joined_blocks(blocks), self.shape(encoding))
        pieces = zip(self.table.pieces, self._starts, strict=True) if self._starts else [(self.table, 0)]
        return Stream(
            [partial(self.special.blocks, piece, encoding, start) for piece, start in pieces], self.shape(encoding)
        )

    def tested(self, encoding: Encoding) -> Iterator[tuple[Batch, Block]]:
        """The rows as a test of a fitted model. A row of totals or a code in the target is refused, as in fitting."""
        special, target = self.special, Extremes()
        names = [*(column.name for column in encoding.used), special.target]
        for batch, block in special.encoded(refusing_totals(tracked(self.table, "Testing"), names), encoding):
            target = target.merge(extremes_of(special.target_values(batch)))
            yield batch, block
        if self.table.options.guesses_missing:
            special.refuse_codes(target, self.table.header.origin)


def tracked(table: Table, description: str) -> Iterator[Batch]:
    """The table's batches, under a progress bar."""
    with task(description, table.estimated_rows) as advance:
        yield from _advancing(table, advance)


def _advancing(table: Table, advance: Callable[[float], None]) -> Iterator[Batch]:
    for batch in table:
        checkpoint()
        yield batch
        advance(len(batch))
