"""Dense rows of any real type and memory order. X is read through small float64 copies, or in place."""

import operator
import threading
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import as_strided

from shrinkage.arrays import Floats, Indices, Matrix
from shrinkage.designs import dense_kernels as kernels
from shrinkage.designs.block import CHUNK, Block, cached_for_x, chunks, side_by_side
from shrinkage.designs.dense_summary import Stored, accumulate
from shrinkage.designs.strips import DEPTH
from shrinkage.designs.summary import CellSummaries
from shrinkage.runtime.compiler import read_only
from shrinkage.runtime.lanes import LANES, empty_vectors
from shrinkage.runtime.memory import fits_in_memory
from shrinkage.runtime.threads import checkpoint, parallel_map, spans, stop_flag, thread_count

# Moving one number through memory takes about as long as this many multiply-adds in BLAS.
MOVE = 20
# For this many single-precision products at once, X is copied to float32, if it has at most so many entries.
WORTH_COPYING = 8
MOST_COPIED = 1e8
# Past this many residuals, BLAS's copy of X pays for itself.
MOST_TILED = 64
# Columns for each thread that make it better to share out columns than rows.
WORTH_SPLITTING = 256


class DenseBlock(Block):
    @cached_for_x
    def _strided(self) -> tuple[Matrix, int, int]:
        return strided(self.X)

    def summarize(self, labels: Indices, cells: int, *, cross: bool) -> CellSummaries:
        n, d, t = self.n_rows, self.n_columns, self.Y.shape[1]
        work = n * d * (MOVE + cross * (d / 2 + t))
        threads = thread_count(work)
        everything = slice(0, n)
        (flat, down, across), places = self._strided, np.arange(d)
        targets = read_only(np.ascontiguousarray(self.Y))

        def add(into: CellSummaries, rows: slice, columns: slice, share: slice) -> CellSummaries:
            Y = targets, t, 1, np.arange(t * (columns.stop == d))
            accumulate((flat, down, across, places[columns]), Y, self.weights, labels, rows, share, into)
            return into

        def of_rows(rows: slice) -> CellSummaries:
            return add(CellSummaries.empty(cells, d, t, cross=cross), rows, slice(0, d), slice(0, cells))

        def of_columns(columns: slice) -> CellSummaries:
            into = CellSummaries.empty(cells, columns.stop - columns.start, t * (columns.stop == d), cross=False)
            return add(into, everything, columns, slice(0, cells))

        if not cross and d > WORTH_SPLITTING * threads > WORTH_SPLITTING:
            parts = parallel_map(of_columns, spans(d, threads), work)
            means, squares = (np.concatenate([p.arrays[i] for p in parts], axis=-1) for i in (1, 2))
            return CellSummaries(parts[0].totals, means, squares, np.zeros((cells, 0, d + t)))
        if cells * d * MOVE > n and cells >= 2 * threads:  # Merging the threads' summaries would be costly.
            total = CellSummaries.empty(cells, d, t, cross=cross)
            parallel_map(lambda c: add(total, everything, slice(0, d), c), spans(cells, threads), work)
            return total
        total, *others = parallel_map(of_rows, spans(n, threads), work)
        for other in others:
            total.absorb(other)
        return total

    def take(self, rows: Indices, columns: Indices, centre: Floats) -> Floats:
        flat, down, across, places = self._store.find(columns) or (*self._strided, columns)
        values = kernels.take(flat, down, across, places, rows, columns, centre)
        return values.T if across > down else values

    def project(self, rows: Indices, columns: Indices, centre: Floats, coefs: Floats) -> Floats:
        pieces = list(chunks(rows, 2 * len(columns), min(256, 32 + coefs.shape[1])))
        if len(pieces) < 2:
            return self.take(rows, columns, centre) @ coefs
        work = len(rows) * len(columns) * (MOVE + coefs.shape[1])
        return np.concatenate(parallel_map(lambda part: self.take(part, columns, centre) @ coefs, pieces, work))

    def correlate(self, residuals: Floats, centre: Floats | None, *, rough: bool = False) -> Floats:
        (n, d), count = self.X.shape, len(residuals)
        work = n * d * (MOVE + count)
        direct = self._for_products(count, rough=rough) if centre is None else None
        products, rows = np.empty((count, d)), np.arange(n)
        if direct is not None and (tiled := 1 < count <= MOST_TILED or direct.dtype == np.float32):
            stored, (lanes, sizes) = strided(direct), side_by_side(residuals, direct.dtype)

        def fill(span: slice) -> None:
            if direct is None:
                for part in chunks(np.arange(span.start, span.stop), n, 16):
                    values = self.take(rows, part, np.zeros((2, part[-1] + 1)) if centre is None else centre)
                    np.matmul(residuals, values, out=products[:, part[0] : part[-1] + 1])
            elif tiled:
                kernels.correlate(*stored, span.start, span.stop, lanes, sizes, products)
            else:
                np.matmul(residuals, direct[:, span], out=products[:, span])

        parallel_map(fill, spans(d, thread_count(work)), work)
        return products

    def _for_products(self, count: int, *, rough: bool) -> Matrix | None:
        """X in a form that can be multiplied as it is. A float32 copy is made where it will pay for itself."""
        if rough and self.X.dtype != np.float32 and count >= WORTH_COPYING and self._may_copy:
            return self._single
        return self.X if self.X.flags.forc and self.X.dtype in (np.float64, np.float32)[: 1 + rough] else None

    @cached_for_x
    def _may_copy(self) -> bool:
        """Whether there is room for X in single precision."""
        return self.X.size <= MOST_COPIED and fits_in_memory(self.X.size / 2)

    @cached_for_x
    def _single(self) -> Matrix:
        single, work = np.empty_like(self.X, np.float32), MOVE * self.X.size
        ours, theirs = (single, self.X) if single.flags.c_contiguous else (single.T, self.X.T)
        with np.errstate(over="ignore"):
            parallel_map(
                lambda span: np.copyto(ours[span], theirs[span], "unsafe"), spans(len(ours), thread_count(work)), work
            )
        return single

    def cross(self, weights: Floats, centre: Floats, columns: Indices, known: int) -> Floats:
        rows, width, skipped = weights.nonzero()[0], len(columns) + self.Y.shape[1], known // LANES * LANES
        stored, work = self._by_column(columns), len(rows) * len(columns) * (MOVE + len(columns) - known)

        def of_rows(span: slice) -> Floats:
            size, products = span.stop - span.start, np.zeros((len(columns) - skipped, width))
            strips = empty_vectors(-(-width // LANES) * (-(-size // max(1, round(size / DEPTH))) | 1)).ravel()
            kernels.cross(*stored, rows[span], columns, centre, self.Y, weights, strips, products, stop_flag())
            checkpoint()
            return products[known - skipped :]

        return reduce(operator.iadd, parallel_map(of_rows, spans(len(rows), thread_count(work)), work))

    def dense_columns(self, rows: Indices, columns: Indices, centre: Floats) -> Floats:
        self._by_column(columns)
        return super().dense_columns(rows, columns, centre)

    def _by_column(self, columns: Indices) -> Stored:
        _, down, across = self._strided
        return (*self._strided, columns) if across > down else self._store.add(columns)

    def row_products(self, rows: Indices, centre: Floats, scales: Floats) -> Floats:
        used = np.flatnonzero(scales)
        work = len(rows) ** 2 * len(used) / 2

        def of_columns(span: slice) -> Floats:
            return kernels.row_products(*self._strided, rows, used[span], centre, scales, stop_flag())

        return reduce(np.add, parallel_map(of_columns, spans(len(used), thread_count(work)), work))

    @cached_for_x
    def _store(self) -> "_ColumnStore":
        return _ColumnStore(self._strided, self.n_rows, self.n_columns)


def strided(X: Matrix) -> tuple[Matrix, int, int]:
    """X's memory as one read-only vector, with its row and column steps: one kernel serves every layout."""
    if not X.flags.aligned or any(stride < 0 or stride % X.itemsize for stride in X.strides):
        X = np.array(X, order="C")
    down, across = (stride // X.itemsize for stride in X.strides)
    if X.flags.forc:
        flat = read_only(X)
    else:
        extent = (X.shape[0] - 1) * down + (X.shape[1] - 1) * across + 1
        flat = as_strided(X, (extent,), (X.itemsize,), writeable=False)
    return flat, down, across


class _ColumnStore:
    """Contiguous copies of the columns that working sets have used, shared by all folds.

    Picking a column out of row-major data touches a cache line for each entry, so it is done once.
    """

    def __init__(self, strided: tuple[Matrix, int, int], n_rows: int, n_columns: int) -> None:
        self._strided = strided
        self._slots = np.full(n_columns, -1)
        self._values = np.empty((0, n_rows))
        self._used = 0
        self._lock = threading.Lock()

    def find(self, columns: Indices) -> Stored | None:
        if not self._used or ((places := self._slots[columns]) < 0).any():
            return None
        return read_only(self._values), 1, self._values.shape[1], places

    def add(self, columns: Indices) -> Stored:
        with self._lock:
            missing = np.sort(columns[self._slots[columns] < 0])
            end, n = self._used + len(missing), self._values.shape[1]
            if end > len(self._values):
                grown = np.empty((min(max(2 * end, 16 * CHUNK // max(n, 1)), len(self._slots)), n))
                grown[: self._used] = self._values[: self._used]
                self._values = grown
            out, work = self._values[self._used : end], 4 * MOVE * n * len(missing)
            pieces = spans(len(missing), thread_count(work))
            parallel_map(lambda some: kernels.copy_columns(*self._strided, missing[some], out[some]), pieces, work)
            self._slots[missing] = np.arange(self._used, end)
            self._used = end
            return read_only(self._values), 1, n, self._slots[columns]
