"""Sparse rows. Centring is implicit, so the matrix is never made dense."""

import operator
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Floats, Indices, Matrix
from shrinkage.designs import sparse_kernels as kernels
from shrinkage.designs.block import CHUNK, Block, cached_for_x, chunks, side_by_side
from shrinkage.designs.dense import MOVE, DenseBlock
from shrinkage.designs.summary import CellSummaries
from shrinkage.runtime.lanes import CACHE_LINE, LANES, empty_vectors
from shrinkage.runtime.threads import parallel_map, spans, thread_count

# Above this share of stored entries, BLAS on dense pieces beats a loop over pairs of entries.
DENSE_ENOUGH = 0.2
# The same for a panel, which is multiplied many times.
DENSE_PANEL = 0.1
# A column's origin is the median of about this many entries, so that no outlier is taken for it.
SAMPLED = 31
# Rows for which a cache line each stays near the core.
CACHED_ROWS = 4096
# Up to this many new columns, a few passes over a working set cost less than turning it into rows.
FEW_NEW = 64


class SparseBlock(Block):
    """Implicit centring cancels digits in a column far from zero. Such a column has no implicit zeros, so it is
    stored less a typical entry, its `origin`, which adds no entries."""

    def __init__(self, X: Matrix, Y: Floats, weights: Floats, positions: Indices, keys: Any = None) -> None:
        X = (sp.csc_array if X.format == "csc" else sp.csr_array)(X, dtype=np.float64)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        super().__init__(X, Y, weights, positions, keys)

    @cached_for_x
    def _lengths(self) -> Indices:
        """The number of entries in each column."""
        if self.X.format == "csc":
            return np.asarray(np.diff(self.X.indptr))
        kernels.count_entries(self.X.indices, lengths := np.zeros(self.n_columns, np.intp))
        return lengths

    @cached_for_x
    def _origin(self) -> Floats:
        origin, full = np.zeros(self.n_columns), np.flatnonzero(self._lengths == max(self.n_rows, 1))
        if len(full) and len(present := np.flatnonzero(self.weights)):
            some = self.X[present[:: 1 + len(present) // SAMPLED]][:, full].toarray()
            origin[full] = np.nan_to_num(np.sort(some, axis=0)[len(some) // 2], posinf=0, neginf=0)
        return origin

    @cached_for_x
    def _stored(self) -> Matrix:
        X, origin = self.X, self._origin
        if not origin.any():
            return X
        shifts = np.repeat(origin, self._lengths) if X.format == "csc" else origin[X.indices]
        return type(X)((X.data - shifts, X.indices, X.indptr), shape=X.shape)

    @cached_for_x
    def _given_rows(self) -> Matrix:
        return self.X.tocsr()

    @cached_for_x
    def _given_columns(self) -> Matrix:
        return self.X.tocsc()

    @cached_for_x
    def _by_row(self) -> Matrix:
        return self._stored.tocsr() if self._origin.any() else self._given_rows

    @cached_for_x
    def _by_column(self) -> Matrix:
        return self._stored.tocsc()

    @cached_for_x
    def _transposed(self) -> Matrix:
        return self._stored.T

    def _offsets(self, columns: Indices | slice, centre: Floats) -> Floats:
        """What is still to be taken from the stored columns to centre them."""
        return (centre[0, columns] - self._origin[columns]) + centre[1, columns]

    def first_non_finite(self) -> tuple[int, int, float] | None:
        if np.isfinite(self.X.data).all():
            return None
        entries = self._given_rows.tocoo()
        first = np.argmin(np.isfinite(entries.data))
        return int(self.positions[entries.row[first]]), int(entries.col[first]), float(entries.data[first])

    def implicit_offsets(self, centre: Floats) -> Floats:
        return self._offsets(slice(self.n_columns), centre)

    def summarize(self, labels: Indices, cells: int, *, cross: bool) -> CellSummaries:
        n, d = self.X.shape
        if cross and self.X.nnz > DENSE_ENOUGH * n * d:
            pieces = (
                DenseBlock(self._given_rows[rows].toarray(), self.Y[rows], self.weights[rows], rows).summarize(
                    labels[rows], cells, cross=True
                )
                for rows in chunks(np.arange(n), d, 4 * d)
            )
            return reduce(CellSummaries.merged, pieces)
        total = CellSummaries.empty(cells, d, self.Y.shape[1], cross=cross)
        of_targets = DenseBlock(self.Y, self.Y[:, :0].copy(), self.weights, self.positions)
        targets = of_targets.summarize(labels, cells, cross=False)
        total.totals[:], total.means[..., d:], total.squares[:, d:] = targets.arrays[:3]
        origin, by_row = self._origin, self.X.format == "csr" and 5 * cells * d <= 2 * CHUNK
        parts, work = _parts(self._stored if by_row else self._by_column), 4 * MOVE * (self.X.nnz + cells * d)

        def add_moments(span: slice) -> None:
            kernels.moments(*parts, by_row, span.start, span.stop, self.weights, labels, *total.arrays[:3])

        parallel_map(add_moments, spans(d, 1 if by_row else thread_count(work)), work)
        if cross:
            Y = self.Y - targets.means[labels, 0] - targets.means[labels, 1]
            parts, work = _parts(self._by_row), 4 * MOVE * (self.X.nnz**2 / max(4 * n, 1) + cells * d * d / 4)
            shares = -(-thread_count(work) // cells)  # Spare threads take every other band of a cell's products.
            bands = _bands(parts[0], d, d, 4 * shares - 3)

            def add_cross(job: int) -> None:
                rows, ours = np.flatnonzero(labels == job // shares), bands[job % shares :: shares].copy()
                kernels.cross(*parts, Y, self.weights, rows, ours, total.cross[job // shares])

            def centre(cell: int) -> None:
                mean = total.means[cell, 0, :d]
                kernels.centre_cross(total.totals[cell, 0], mean, total.squares[cell], total.cross[cell])

            parallel_map(add_cross, range(cells * shares), work)
            parallel_map(centre, range(cells), MOVE * cells * d * d)
        if origin.any():
            stored = total.means[:, 0, :d].copy()
            total.means[:, 0, :d] += origin
            total.means[:, 1, :d] += (origin - total.means[:, 0, :d]) + stored
        return total

    def take(self, rows: Indices, columns: Indices, centre: Floats) -> Floats:
        values: Floats = self._given_rows[rows][:, columns].toarray(order="C")
        values -= centre[0, columns]
        values -= centre[1, columns]
        return values

    def panel(self, rows: slice, columns: Indices, centre: Floats) -> Matrix:
        """Centring fills a column, so the centre should be zero for those that are mostly zero."""
        shifts = centre[:, columns].sum(axis=0)
        parts = kernels.panel(*_parts(self._given_columns), rows.start, rows.stop, columns, shifts)
        values = sp.csc_array(parts, shape=(rows.stop - rows.start, len(columns) + 1))
        return values.toarray(order="F") if values.nnz > DENSE_PANEL * np.prod(values.shape) else values

    def project(self, rows: Indices, columns: Indices, centre: Floats, coefs: Floats) -> Floats:
        everything = len(columns) == self.n_columns and bool((np.diff(columns) > 0).all())
        if everything or len(rows) < self.n_rows:
            part = self._by_row if everything else self._by_column[:, columns]
            fitted: Floats = (part if len(rows) == self.n_rows else part[rows]) @ coefs
        else:  # Each run of rows visits every column, so there are no more runs than entries to share among them.
            entries = int(self._lengths[columns].sum())
            sums = empty_vectors(min(max(CACHED_ROWS, len(rows) * len(columns) // (entries + 1)), len(rows) + 1))
            padded = np.zeros((len(columns), -(-coefs.shape[1] // LANES) * LANES))
            padded[:, : coefs.shape[1]] = coefs
            fitted = np.empty((coefs.shape[1], len(rows))).T
            kernels.project(*_parts(self._by_column), columns, padded, sums, fitted.T)
        fitted -= self._offsets(columns, centre) @ coefs
        return fitted

    def correlate(self, residuals: Floats, centre: Floats | None, *, rough: bool = False) -> Floats:
        dtype = np.dtype(np.float32 if rough and centre is None else np.float64)
        products, width = np.empty((len(residuals), self.n_columns)), CACHE_LINE // dtype.itemsize
        groups = range(0, len(residuals), width)
        work = 2 * MOVE * self.X.nnz * len(groups)

        def fill(job: tuple[int, int, int]) -> None:
            """A cache line's worth of residuals goes through one pass over some columns."""
            some = slice(job[0], job[0] + width)
            kernels.correlate(*_parts(self._by_column), *job[1:], *side_by_side(residuals[some], dtype), products[some])

        if len(residuals) == 1:
            products[0] = self._transposed @ residuals[0]
        else:
            count = -(-thread_count(work) // len(groups))
            cuts = np.searchsorted(self._by_column.indptr, np.linspace(0, self.X.nnz, count + 1))
            pieces = list(pairwise([*cuts[:-1].tolist(), self.n_columns]))
            parallel_map(fill, [(group, *piece) for group in groups for piece in pieces], work)
        offsets = -self._origin if centre is None else self._offsets(slice(self.n_columns), centre)
        if offsets.any():
            products -= np.outer(residuals.sum(axis=1), offsets)
        return products

    def normal_product(self, weights: Floats, centre: Floats, common: Floats | None, coefs: Floats) -> Floats:
        if len(coefs) > 1:
            return super().normal_product(weights, centre, common, coefs)
        offsets, parts = self._offsets(slice(self.n_columns), centre), _parts(self._by_row)
        level, work = float(offsets @ coefs[0]), 4 * MOVE * self.X.nnz
        sums = parallel_map(
            lambda span: kernels.normal_product(*parts, span.start, span.stop, weights, coefs[0], level),
            spans(self.n_rows, thread_count(work)),
            work,
        )
        total = reduce(operator.iadd, sums)
        products: Floats = total[:-1] - total[-1] * offsets
        return products[None]

    def cross(self, weights: Floats, centre: Floats, columns: Indices, known: int) -> Floats:
        size, new, root = len(columns), len(columns) - known, np.sqrt(weights)
        # With the new columns first, from the longest down, their products are an upper triangle.
        order = np.concatenate([known + np.argsort(-self._lengths[columns[known:]]), np.arange(known)])
        part, offsets = self.sparse_columns(columns[order], centre, root)
        Y = self.targets(slice(None), centre) * root[:, None]
        products, sums = np.zeros((new, size + Y.shape[1])), part @ root
        if new > FEW_NEW:
            by_row = part.tocsc()
            kernels.cross(
                *_parts(by_row), Y, np.ones(len(Y)), weights.nonzero()[0], _bands(by_row.indptr, new, size, 1), products
            )
        else:
            kernels.column_products(*_parts(part), empty_vectors(self.n_rows), products)
            products[:, size:] = part[:new] @ Y
        totals = np.concatenate([sums - weights.sum() * offsets, root @ Y])
        return kernels.centred_products(products, np.argsort(order), sums, offsets, totals)

    def sparse_columns(self, columns: Indices, centre: Floats, root_weights: Floats) -> tuple[Matrix, Floats]:
        """Offsets are the stored columns' means, or zero where there is no centre."""
        if centre.any() or not self._origin.any():
            stored, offsets = self._by_column, self._offsets(columns, centre)
        else:
            stored, offsets = self._given_columns, np.zeros(len(columns))
        parts = kernels.weighted_columns(*_parts(stored), columns, root_weights, int(self._lengths[columns].sum()))
        return sp.csr_array(parts, shape=(len(columns), self.n_rows)), offsets

    def row_products(self, rows: Indices, centre: Floats, scales: Floats) -> Floats:
        values = self._by_row[rows] @ sp.diags_array(scales)
        offsets = self._offsets(slice(self.n_columns), centre) * scales
        overlap = values @ offsets - offsets @ offsets / 2
        products: Floats = (values @ values.T).toarray(order="C")
        products -= overlap[:, None]
        products -= overlap
        return products


def _bands(starts: Indices, height: int, width: int, least: int) -> Indices:
    """(first, end) of bands of a triangle of products that stay in cache. Each visits every row, so they are few."""
    count = min(4 * height * width // CHUNK, int(starts[-1]) // (2 * len(starts)))
    return np.array([(band.start, band.stop) for band in spans(height, max(count, least))])


def _parts(matrix: Matrix) -> tuple[Any, Any, Floats]:
    return matrix.indptr, matrix.indices, matrix.data
