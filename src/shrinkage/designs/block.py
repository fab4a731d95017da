"""Some rows of the data, and the few operations that every kind of matrix supplies.

A `centre` is a (2, d + t) array over the columns of [X Y]: a value and its remainder, both to be subtracted.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Generic, Self, TypeAlias, TypeVar, cast

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Floats, Indices, Matrix
from shrinkage.designs.summary import CellSummaries
from shrinkage.runtime.arithmetic import bits_of, from_bits
from shrinkage.runtime.compiler import compact
from shrinkage.runtime.lanes import CACHE_LINE, empty_vectors

T = TypeVar("T")
Partition: TypeAlias = Callable[["Block"], Indices]  # the cell of each row

# Numbers in one working copy of rows: large enough for BLAS, small enough to stay near the core.
CHUNK = 1 << 18


def chunks(indices: Indices, width: int, least: int = 64) -> Iterator[Indices]:
    """`indices` in pieces whose `width` numbers each make about one working copy."""
    size = max(least, CHUNK // max(width, 1))
    return (indices[start : start + size] for start in range(0, len(indices), size))


def side_by_side(rows: Floats, dtype: np.dtype[Any]) -> tuple[Matrix, Floats]:
    """The transpose, padded to whole cache lines, and the sizes that the rows were divided by to suit float32."""
    (count, n), lines = rows.shape, -(-len(rows) * dtype.itemsize // CACHE_LINE)
    lanes, sizes = empty_vectors(n * lines, dtype).reshape(n, -1), np.empty(count)
    _transpose(np.ascontiguousarray(rows), lanes, sizes)
    return lanes, sizes


@compact
def _transpose(rows: Floats, lanes: Matrix, sizes: Floats) -> None:
    """Sizes are powers of two, so dividing by them is exact."""
    count, n = rows.shape
    inverses = np.empty(count)
    for k in range(count):
        exponent = 0
        for i in range(n):
            exponent = max(exponent, bits_of(rows[k, i]) >> 52 & 0x7FF)
        sizes[k] = from_bits(min(max(exponent, 23), 2023) << 52)
        inverses[k] = 1 / sizes[k]
    for i in range(n):
        line = lanes[i]
        for k in range(len(line)):
            line[k] = rows[k, i] * inverses[k] if k < count else 0.0


class cached_for_x(Generic[T]):
    """A cached property that depends on X alone, so that blocks with another response share it."""

    def __init__(self, function: Callable[[Any], T]) -> None:
        self._function = function

    def __get__(self, block: "Block", _owner: type) -> T:
        if self not in block.x_cache:
            block.x_cache.setdefault(self, self._function(block))
        return cast(T, block.x_cache[self])


class Block(ABC):
    """Rows of X (never changed) with their targets, weights, positions in the whole data, and group keys."""

    offset: Floats | None = None  # (rows, 1 or outputs), added to the linear predictor

    def __init__(self, X: Matrix, Y: Floats, weights: Floats, positions: Indices, keys: Any = None) -> None:
        self.X, self.Y, self.weights, self.positions, self.keys = X, Y, weights, positions, keys
        self.n_rows: int = X.shape[0]
        self.n_columns: int = X.shape[1]
        self.x_cache: dict[object, Any] = {}
        self._labels: dict[Partition, Indices] = {}

    def labels(self, partition: Partition) -> Indices:
        if partition not in self._labels:
            self._labels[partition] = partition(self)
        return self._labels[partition]

    def subset(self, rows: Indices) -> Self:
        keys = None if self.keys is None else self.keys[rows]
        block = type(self)(self.X[rows], self.Y[rows], self.weights[rows], self.positions[rows], keys)
        return block if self.offset is None else block.with_offset(self.offset[rows])

    def with_offset(self, offset: Floats | None) -> Self:
        block = copy.copy(self)
        block.offset = offset
        return block

    def with_response(self, Y: Floats, weights: Floats) -> Self:
        """The same rows with other targets and weights. X, and all that has been derived from it, is shared."""
        block = copy.copy(self)
        block.Y, block.weights = Y, weights
        return block

    def shifted(self, coef: Floats) -> Self:
        """The same rows, with X·coef taken from every target."""
        columns = np.flatnonzero(coef)
        fitted = self.project(np.arange(self.n_rows), columns, np.zeros((2, len(coef))), coef[columns, None])
        return self.with_response(self.Y - fitted, self.weights)

    def targets(self, rows: Indices | slice, centre: Floats) -> Floats:
        """Centred rows of Y."""
        return self.Y[rows] - centre[0, self.n_columns :] - centre[1, self.n_columns :]

    def first_non_finite(self) -> tuple[int, int, float] | None:
        """The position, column and value of the first NaN or infinity in X."""
        everything, zero = np.arange(self.n_columns), np.zeros((2, self.n_columns))
        for rows in chunks(np.arange(self.n_rows), self.n_columns, 1):
            values = self.take(rows, everything, zero)
            for row, column in np.argwhere(~np.isfinite(values))[:1]:
                return int(self.positions[rows[row]]), int(column), float(values[row, column])
        return None

    def implicit_offsets(self, centre: Floats) -> Floats:
        """How far from their centre the columns are when products are formed, at most."""
        return centre[0, : self.n_columns]

    def normal_product(self, weights: Floats, centre: Floats, common: Floats | None, coefs: Floats) -> Floats:
        """Each row of `coefs` times the weighted, centred Gram matrix. `common` is the centre for `correlate`."""
        fitted = self.project(np.arange(self.n_rows), np.arange(self.n_columns), centre, coefs.T)
        return self.correlate(np.ascontiguousarray(fitted.T * weights), common)

    def dense_columns(self, rows: Indices, columns: Indices, centre: Floats) -> Floats:
        """Centred columns, one a row: (columns, rows)."""
        return np.ascontiguousarray(self.take(rows, columns, centre).T)

    def sparse_columns(self, columns: Indices, centre: Floats, root_weights: Floats) -> tuple[Matrix, Floats]:
        """Weighted columns, one a row (CSR), and offsets: column j centred is row j less offsets[j]·root_weights."""
        centred = self.dense_columns(np.arange(self.n_rows), columns, centre)
        return sp.csr_array(centred * root_weights), np.zeros(len(columns))

    def panel(self, rows: slice, columns: Indices, centre: Floats) -> Matrix:
        """Some centred columns and then a column of ones, as a column-major matrix that may be sparse if X is."""
        values = self.take(np.arange(rows.start, rows.stop), np.resize(columns, len(columns) + 1), centre)
        values[:, -1] = 1
        return np.asfortranarray(values)

    @abstractmethod
    def summarize(self, labels: Indices, cells: int, *, cross: bool) -> CellSummaries:
        """One summary for each cell; only the moments unless `cross`."""

    @abstractmethod
    def take(self, rows: Indices, columns: Indices, centre: Floats) -> Floats:
        """A dense, centred copy: (rows, columns)."""

    @abstractmethod
    def project(self, rows: Indices, columns: Indices, centre: Floats, coefs: Floats) -> Floats:
        """take(rows, columns, centre) @ coefs, without the whole copy."""

    @abstractmethod
    def correlate(self, residuals: Floats, centre: Floats | None, *, rough: bool = False) -> Floats:
        """residuals @ (X − centre): (k, d). With `rough` and no centre, single precision will do."""

    @abstractmethod
    def cross(self, weights: Floats, centre: Floats, columns: Indices, known: int) -> Floats:
        """Weighted, centred products of columns[known:] with all `columns` and then with the targets."""

    @abstractmethod
    def row_products(self, rows: Indices, centre: Floats, scales: Floats) -> Floats:
        """A Aᵀ, where A holds the centred rows with each column multiplied by its scale."""
