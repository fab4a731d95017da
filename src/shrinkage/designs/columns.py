"""A matrix whose columns lie apart in memory, as a table's do. It is summarized where it lies."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numba.extending import intrinsic

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.dense_summary import Stored
from shrinkage.runtime.compiler import read_only


class Columns:
    """Of float64 vectors that are equally long."""

    def __init__(self, columns: Iterable[Floats]) -> None:
        self._columns = [c if c.flags.aligned and c.flags.contiguous else c.copy() for c in columns]
        self.shape = len(self._columns[0]), len(self._columns)

    def __getitem__(self, rows: Indices | slice) -> Floats:
        """A column-major copy."""
        return np.array([column[rows] for column in self._columns]).T

    @property
    def stored(self) -> Stored:
        """The others are found by their distance from the first, so this is valid only while they are kept."""
        addresses = np.array([column.ctypes.data for column in self._columns], np.intp)
        return read_only(self._columns[0]), 1, 1, (addresses - addresses[0]) // self._columns[0].itemsize


@intrinsic
def column_at(_typing: Any, first: Any, place: Any) -> Any:
    """In a kernel, the column at one of the places of `Columns.stored`."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        column = context.make_array(first)(context, builder, values[0])
        column.data = builder.gep(column.data, [values[1]])
        context.nrt.incref(builder, first, values[0])
        return column._getvalue()

    return first(first, place), generate
