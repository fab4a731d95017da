"""Sparse rows. Centring is implicit, so the matrix is never made dense."""

from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Floats, Indices, Matrix
from shrinkage.designs import sparse_kernels as kernels
from shrinkage.designs.block import Block, chunks, side_by_side
from shrinkage.designs.dense import MOVE, DenseBlock
from shrinkage.designs.summary import CellSummaries
from shrinkage.lanes import CACHE_LINE, LANES, empty_lines
from shrinkage.threads import parallel_map, spans, thread_count

# Above this share of stored entries, BLAS on dense pieces beats a loop over pairs of entries.
DENSE_ENOUGH = 0.2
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

    @cached_property
    def _stored(self) -> tuple[Matrix, Floats]:
        by_column = self.X.tocsc()
        counts = np.diff(by_column.indptr)
        full = np.flatnonzero(counts == max(self.n_rows, 1))
        origin = np.zeros(self.n_columns)
        present = np.flatnonzero(self.weights)
        if len(full) and len(present):
            some = by_column.data[by_column.indptr[full, None] + present[:: 1 + len(present) // SAMPLED]]
            origin[full] = np.nan_to_num(np.sort(some, axis=1)[:, some.shape[1] // 2], posinf=0, neginf=0)
            data = by_column.data - np.repeat(origin, counts)
            by_column = sp.csc_array((data, by_column.indices, by_column.indptr), shape=by_column.shape)
        return by_column, origin

    @cached_property
    def _as_given(self) -> Matrix:
        return self.X.tocsr()

    @cached_property
    def _by_row(self) -> Matrix:
        by_column, origin = self._stored
        return by_column.tocsr() if origin.any() else self._as_given

    @cached_property
    def _transposed(self) -> Matrix:
        """Compressed along the shorter side, because each row or column costs as much as a dozen entries."""
        return (self._by_row if self.n_rows < self.n_columns and self.X.format == "csr" else self._stored[0]).T

    def _offsets(self, columns: Indices | slice, centre: Floats) -> Floats:
        """What is still to be taken from the stored columns to centre them."""
        return (centre[0, columns] - self._stored[1][columns]) + centre[1, columns]

    def summarize(self, labels: Indices, cells: int, *, cross: bool) -> CellSummaries:
        n, d = self.X.shape
        if cross and self.X.nnz > DENSE_ENOUGH * n * d:
            pieces = (
                DenseBlock(self._as_given[rows].toarray(), self.Y[rows], self.weights[rows], rows).summarize(
                    labels[rows], cells, cross=True
                )
                for rows in chunks(np.arange(n), d, 4 * d)
            )
            return reduce(CellSummaries.merged, pieces)
        total = CellSummaries.empty(cells, d, self.Y.shape[1], cross=cross)
        of_targets = DenseBlock(self.Y, self.Y[:, :0].copy(), self.weights, self.positions)
        targets = of_targets.summarize(labels, cells, cross=False)
        total.totals[:], total.means[..., d:], total.squares[:, d:] = targets.arrays[:3]
        by_column, origin = self._stored
        work = 4 * MOVE * (self.X.nnz + cells * d)

        def add_moments(span: slice) -> None:
            kernels.moments(*_parts(by_column), span.start, span.stop, self.weights, labels, *total.arrays[:3])

        parallel_map(add_moments, spans(d, thread_count(work)), work)
        if cross:
            Y = self.Y - targets.means[labels, 0] - targets.means[labels, 1]
            parts, work = _parts(self._by_row), 4 * MOVE * (self.X.nnz**2 / max(4 * n, 1) + cells * d * d / 4)
            shares = -(-thread_count(work) // cells)  # Spare threads take every other row of a cell's products.

            def add_cross(job: int) -> None:
                rows, ours = np.flatnonzero(labels == job // shares), np.arange(d) % shares == job % shares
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
        values: Floats = self._as_given[rows][:, columns].toarray(order="C")
        values -= centre[0, columns]
        values -= centre[1, columns]
        return values

    def project(self, rows: Indices, columns: Indices, centre: Floats, coefs: Floats) -> Floats:
        everything = len(columns) == self.n_columns and bool((np.diff(columns) > 0).all())
        by_column = self._stored[0]
        if everything or len(rows) < self.n_rows:
            part = self._by_row if everything else by_column[:, columns]
            fitted: Floats = (part if len(rows) == self.n_rows else part[rows]) @ coefs
        else:  # Each run of rows visits every column, so there are no more runs than entries to share among them.
            entries = int((by_column.indptr[columns + 1] - by_column.indptr[columns]).sum())
            sums = empty_lines(min(max(CACHED_ROWS, len(rows) * len(columns) // (entries + 1)), len(rows) + 1))
            padded = np.zeros((len(columns), -(-coefs.shape[1] // LANES) * LANES))
            padded[:, : coefs.shape[1]] = coefs
            fitted = np.empty((coefs.shape[1], len(rows))).T
            kernels.project(*_parts(by_column), columns, padded, sums, fitted.T)
        fitted -= self._offsets(columns, centre) @ coefs
        return fitted

    def correlate(self, residuals: Floats, centre: Floats | None, *, rough: bool = False) -> Floats:
        by_column, origin = self._stored
        dtype = np.dtype(np.float32 if rough and centre is None else np.float64)
        products, width = np.empty((len(residuals), self.n_columns)), CACHE_LINE // dtype.itemsize
        groups = range(0, len(residuals), width)
        work = 2 * MOVE * self.X.nnz * len(groups)

        def fill(job: tuple[int, int, int]) -> None:
            """A cache line's worth of residuals goes through one pass over some columns."""
            some = slice(job[0], job[0] + width)
            kernels.correlate(*_parts(by_column), *job[1:], *side_by_side(residuals[some], dtype), products[some])

        if len(residuals) == 1:
            products[0] = self._transposed @ residuals[0]
        else:
            count = -(-thread_count(work) // len(groups))
            cuts = np.searchsorted(by_column.indptr, np.linspace(0, self.X.nnz, count + 1))
            pieces = list(pairwise([*cuts[:-1].tolist(), self.n_columns]))
            parallel_map(fill, [(group, *piece) for group in groups for piece in pieces], work)
        offsets = -origin if centre is None else self._offsets(slice(self.n_columns), centre)
        if offsets.any():
            products -= np.outer(residuals.sum(axis=1), offsets)
        return products

    def cross(self, weights: Floats, centre: Floats, columns: Indices, known: int) -> Floats:
        (by_column, _), size, new = self._stored, len(columns), len(columns) - known
        # With the new columns first, from the longest down, their products are an upper triangle.
        order = np.r_[known + np.argsort(-np.diff(by_column.indptr)[columns[known:]]), :known]
        part, Y = by_column[:, columns[order]], self.targets(slice(None), centre)
        products, sums = np.zeros((new, size + Y.shape[1])), part.T @ weights
        if new > FEW_NEW:
            kernels.cross(*_parts(part.tocsr()), Y, weights, weights.nonzero()[0], np.arange(size) < new, products)
        else:
            kernels.column_products(*_parts(part), weights, empty_lines(self.n_rows), products)
            products[:, size:] = part[:, :new].T @ (Y * weights[:, None])
        offsets = self._offsets(columns[order], centre)
        totals = np.append(sums - weights.sum() * offsets, weights @ Y)
        return kernels.centred_products(products, np.argsort(order), sums, offsets, totals)

    def columns(self, columns: Indices, centre: Floats, root_weights: Floats) -> tuple[Matrix, Floats]:
        """Weighted columns A (CSC) and offsets, such that the centred columns are A − root_weights·offsetsᵀ."""
        values = self._stored[0][:, columns]
        values.data *= root_weights[values.indices]
        values.eliminate_zeros()  # those of held-out rows
        return values, self._offsets(columns, centre)

    def row_products(self, rows: Indices, centre: Floats, scales: Floats) -> Floats:
        values = self._by_row[rows] @ sp.diags_array(scales)
        offsets = self._offsets(slice(self.n_columns), centre) * scales
        overlap = values @ offsets - offsets @ offsets / 2
        products: Floats = (values @ values.T).toarray() - overlap[:, None] - overlap
        return products


def _parts(matrix: Matrix) -> tuple[Any, Any, Floats]:
    return matrix.indptr, matrix.indices, matrix.data
