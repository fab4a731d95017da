"""The Gram matrix of a working set, kept up to date as columns come and go."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.block import Block
from shrinkage.designs.rowset import RowSet, Selection
from shrinkage.designs.source import add_each
from shrinkage.runtime.compiler import compact
from shrinkage.runtime.memory import require_memory
from shrinkage.runtime.threads import parallel_map


class WorkingGram:
    """Of `columns`, of which the first `known` have their products already. Its rows run on past its square."""

    def __init__(self) -> None:
        self.columns: Indices = np.empty(0, np.intp)
        self.forget()

    def forget(self) -> None:
        self.matrix = self._room = np.empty((0, 0))
        self.xy, self.known, self._reused = np.empty(0), 0, self.columns[:0]

    def select(self, wanted: Mask) -> None:
        self._reused = np.flatnonzero(wanted[self.columns[: len(self.matrix)]])
        self.known, old, new = len(self._reused), self.columns[self._reused], wanted.copy()
        new[old] = False
        self.columns = np.concatenate([old, np.flatnonzero(new)])

    def complete(self, products: Floats | None, target: int) -> None:
        """Take what `Block.cross` gives for the new columns, if there are any."""
        size, old = len(self.columns), self._room
        if size > len(old):
            self._room = np.empty((size * 9 // 8 | 1,) * 2)  # Late rounds add few columns.
        self.matrix, self.xy = self._room[:size], self.xy[self._reused]
        _assemble(old, self._reused, np.empty((0, 0)) if products is None else products, self.matrix)
        if products is not None:
            self.xy = np.concatenate([self.xy, products[:, size + target]])


def complete_grams(grams: Sequence[tuple[WorkingGram, RowSet, int]]) -> None:
    """Find the new columns' products for several row sets and targets, in one pass."""
    growing = {gram: rowset for gram, rowset, _ in grams if gram.known < len(gram.columns)}
    for gram in growing:
        require_memory(4 * len(gram.columns) ** 2, f"A fit with {len(gram.columns):,} active columns")
    queries = [(rowset.selection, rowset.moments.centre, gram.columns, gram.known) for gram, rowset in growing.items()]
    found = grams[0][1].source.reduce(partial(_cross, queries), add_each) if growing else []
    products = dict(zip(growing, found, strict=True))
    for gram, _, target in grams:
        gram.complete(products.get(gram), target)


def _cross(queries: list[tuple[Selection, Floats, Indices, int]], block: Block) -> list[Floats]:
    work = block.n_rows * sum(len(columns) * (len(columns) - known + 20) for _, _, columns, known in queries)
    return parallel_map(lambda query: block.cross(query[0].weights(block), *query[1:]), queries, work)


@compact
def _assemble(old: Floats, reused: Indices, products: Floats, gram: Floats) -> None:
    """The reused columns, followed by the new ones. `gram` may take the old one's memory, since `reused` rises."""
    known, size = len(reused), len(gram)
    moved = known and (old.shape[1] != gram.shape[1] or reused[-1] >= known)
    for i in range(known):
        source, target = old[reused[i]], gram[i]
        for k in range(known if moved else 0):
            target[k] = source[np.uint64(reused[k])]
        for k in range(known, size):
            target[k] = products[k - known, i]
    for i in range(known, size):
        source, target = products[i - known], gram[i]
        for k in range(size):
            target[k] = source[k]
