"""The centred, root-weighted columns of a working set, kept up to date as columns come and go."""

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.rowset import RowSet


class WorkingColumns:
    """For rows in memory. Columns and targets are held as rows."""

    def __init__(self, rowset: RowSet) -> None:
        assert rowset.source.block is not None
        self._block, self._centre = rowset.source.block, rowset.moments.centre
        weights = rowset.selection.weights(self._block)
        self._rows = np.flatnonzero(weights)
        self._roots = np.sqrt(weights[self._rows])
        self.targets = self._block.targets(self._rows, self._centre).T * self._roots
        self.columns: Indices = np.empty(0, np.intp)
        self._room = np.empty((0, len(self._rows)))

    def select(self, wanted: Mask) -> Floats:
        """Aᵀ of these columns, in the order of `columns`. Those that can stay where they are do."""
        size, new = int(np.count_nonzero(wanted)), wanted.copy()
        stay = np.flatnonzero(wanted[self.columns[:size]])
        if size > len(self._room):
            old, self._room = self._room, np.empty((min(2 * size, len(wanted)), len(self._rows)))
            self._room[: len(old)] = old
        new[self.columns[stay]] = False
        places, self.columns = np.delete(np.arange(size), stay), np.resize(np.append(self.columns, 0), size)
        self.columns[places] = np.flatnonzero(new)
        self._room[places] = self._block.dense_columns(self._rows, self.columns[places], self._centre) * self._roots
        return self._room[:size]
