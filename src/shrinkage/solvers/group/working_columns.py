"""The centred, root-weighted columns of a working set, kept up to date as columns come and go."""

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.block import chunks
from shrinkage.designs.rowset import RowSet
from shrinkage.runtime.lanes import LANES, empty_vectors

# Rows of zeros make each column a whole number of the compiler's unrolled vectors long.
PADDING = 4 * LANES
# Room is made for this many times the columns that are needed.
ROOM = 4


class WorkingColumns:
    """For rows in memory. Columns and targets are held as rows."""

    def __init__(self, rowset: RowSet) -> None:
        assert rowset.source.block is not None
        self._block, self._centre = rowset.source.block, rowset.moments.centre
        weights = rowset.selection.weights(self._block)
        self._rows = np.flatnonzero(weights)
        self._roots = np.sqrt(weights[self._rows])
        self._width = -(-len(self._rows) // PADDING) * PADDING
        targets = self._block.targets(self._rows, self._centre).T * self._roots
        self.targets = np.pad(targets, [(0, 0), (0, self._width - len(self._rows))])
        self.columns: Indices = np.empty(0, np.intp)
        self._room = np.empty((0, self._width))

    def select(self, wanted: Mask) -> Floats:
        """Aᵀ of these columns, in the order of `columns`. Those that can stay where they are do."""
        size, new, n = int(np.count_nonzero(wanted)), wanted.copy(), len(self._rows)
        stay = np.flatnonzero(wanted[self.columns[:size]])
        if size > len(old := self._room):  # Memory that is never written costs nothing.
            self._room = empty_vectors(min(ROOM * size, len(wanted)) * self._width // LANES).reshape(-1, self._width)
            self._room[: len(self.columns)] = old[: len(self.columns)]
        new[self.columns[stay]] = False
        places, self.columns = np.delete(np.arange(size), stay), np.resize(np.append(self.columns, 0), size)
        self.columns[places] = np.flatnonzero(new)
        for some in chunks(places, 8 * n):
            self._room[some, :n] = self._block.dense_columns(self._rows, self.columns[some], self._centre) * self._roots
        self._room[places, n:] = 0
        return self._room[:size]
