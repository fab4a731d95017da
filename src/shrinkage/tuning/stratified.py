"""Default folds for classes: each class is dealt evenly among them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.block import Block, Partition
from shrinkage.designs.source import Source, add, join_each

# A class with more rows is spread evenly enough by position, so its rows need not be remembered.
RARE = 50_000


@dataclass(frozen=True, eq=False)
class Stratified:
    positions: Indices  # sorted: those of the rare classes' rows
    labels: Indices
    others: Partition

    def __call__(self, block: Block) -> Indices:
        places = np.searchsorted(self.positions, block.positions).clip(max=len(self.positions) - 1)
        return np.where(self.positions[places] == block.positions, self.labels[places], self.others(block))


def stratified(source: Source, k: int, others: Partition, deal: Callable[[Indices], Indices]) -> Partition:
    """Cells 0 to k − 1 are the folds. Cell k, never held out, takes any class of a single row."""
    counts = source.reduce(partial(_counts, len(source.shape.classes or ())), add)
    positions, classes = source.reduce(partial(_rows_of, counts <= RARE), join_each)
    if not len(positions):
        return others
    labels, alone = np.full(len(positions), k), counts[classes] == 1
    dealt = np.flatnonzero(~alone)[np.argsort(classes[~alone], kind="stable")]
    labels[dealt] = deal(np.arange(len(dealt)))
    for pair in np.flatnonzero(counts == 2):  # Two runs of the deal could put both in one fold.
        first, second = np.flatnonzero(classes == pair)
        labels[second] = (labels[second] + (labels[first] == labels[second])) % k
    return Stratified(positions, labels, others)


def _counts(classes: int, block: Block) -> Floats:
    return np.bincount(block.Y[:, 0].astype(np.intp), block.weights > 0, classes).astype(np.float64)


def _rows_of(wanted: Mask, block: Block) -> list[Indices]:
    classes = block.Y[:, 0].astype(np.intp)
    rows = wanted[classes] & (block.weights > 0)
    return [block.positions[rows], classes[rows]]
