"""The rows that a model is fitted to: a table with its target, weights and keys, as a source of numeric blocks."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Floats
from shrinkage.designs.block import Block
from shrinkage.designs.source import Memory, Shape, Source, Stream, make_block
from shrinkage.display.progress import task
from shrinkage.tables.batch import Batch
from shrinkage.tables.encoding import Encoding
from shrinkage.tables.profile import Profile
from shrinkage.tables.table import Table

# Numbers in an encoded table that is held in memory whatever its length: 400 MB.
HELD_NUMBERS = 50_000_000


@dataclass(frozen=True)
class Special:
    """The columns that are not predictors."""

    target: str
    weights: str | None = None
    groups: str | None = None
    time: str | None = None
    log_target: bool = False

    @property
    def names(self) -> list[str]:
        return [name for name in (self.target, self.weights, self.groups, self.time) if name is not None]

    def targets(self, batch: Batch) -> tuple[Batch, Floats]:
        """The rows that have a target, and its values on the scale that is fitted."""
        rows, y = batch.with_target(self.target)
        if self.log_target:
            rows.require(self.target, y > 0, "is not above 0, so --log-target cannot take its log")
        return rows, np.log(y) if self.log_target else y

    def row_weights(self, rows: Batch) -> Floats:
        return np.ones(len(rows)) if self.weights is None else rows.weights(self.weights)

    def profile(self, batches: Iterable[Batch], names: Sequence[str], counted: Collection[str]) -> Profile:
        total = Profile.empty(names)
        for batch in batches:
            rows = self.targets(batch)[0]
            total = total.extended(rows, counted, self.weights)
            total = replace(total, dropped=total.dropped + len(batch) - len(rows))
        return total

    def encoded(self, batches: Iterable[Batch], encoding: Encoding, start: int = 0) -> Iterator[tuple[Batch, Block]]:
        """The rows that have a target, as read and as numbers. The first of them is row `start` of the whole."""
        for batch in batches:
            rows, y = self.targets(batch)
            if len(rows):
                keys = rows.groups(self.groups) if self.groups else rows.times(self.time) if self.time else None
                positions = np.arange(start, start := start + len(rows))
                Y, weights = np.array(y[:, None]), np.array(self.row_weights(rows))
                yield rows, make_block(encoding.transform(rows), Y, weights, positions, keys)


class Rows:
    """A table read by this process. It is held as one matrix if that is small, and otherwise streams."""

    count: int  # rows with a target; known once they have been surveyed
    dropped: int

    def __init__(self, table: Table, special: Special) -> None:
        self.table, self.special = table, special

    def survey(self, names: Sequence[str], counted: Collection[str]) -> Profile:
        profile = self._profile(names, counted)
        self.count, self.dropped = profile.rows, profile.dropped
        return profile

    def _profile(self, names: Sequence[str], counted: Collection[str]) -> Profile:
        return self.special.profile(tracked(self.table, "Looking at the columns"), names, counted)

    def shape(self, encoding: Encoding) -> Shape:
        outputs, keyed = encoding.outputs, self.special.groups is not None
        width = len(outputs.names)
        return Shape(self.count, width, 1, encoding.sparse, keyed, names=outputs.names, scales=outputs.scales)

    def source(self, encoding: Encoding, *, in_memory: bool = False) -> Source:
        shape = self.shape(encoding)

        def blocks() -> Iterator[Block]:
            return (block for _, block in self.special.encoded(self.table, encoding))

        if in_memory or shape.rows * encoding.numbers_per_row <= HELD_NUMBERS:
            return Memory(_joined(list(blocks())), shape)
        return Stream(blocks, shape)


def tracked(table: Table, description: str) -> Iterator[Batch]:
    """The table's batches, under a progress bar."""
    with task(description, table.estimated_rows) as advance:
        for batch in table:
            yield batch
            advance(len(batch))


def _joined(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    parts = [block.X for block in blocks]
    X = sp.vstack(parts, format="csr") if sp.issparse(parts[0]) else np.concatenate(parts)
    Y, weights = np.concatenate([b.Y for b in blocks]), np.concatenate([b.weights for b in blocks])
    keys = None if blocks[0].keys is None else np.concatenate([b.keys for b in blocks])
    return make_block(X, Y, weights, np.arange(len(Y)), keys)
