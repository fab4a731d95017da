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
from shrinkage.lanes import CACHE_LINE, empty_lines
from shrinkage.threads import parallel_map, spans, thread_count

# Above this share of stored entries, BLAS on dense pieces beats a loop over pairs of entries.
DENSE_ENOUGH = 0.2
# A column's origin is the median of about this many entries, so that no outlier is taken for it.
SAMPLED = 31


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
            parts = _parts(self._by_row)
            parallel_map(
                lambda cell: kernels.cross(*parts, Y, self.weights, labels, cell, *total.arrays),
                range(cells),
                MOVE * (self.X.nnz**2 / max(n, 1) + cells * d * d),
            )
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
        part = self._by_row if everything else self._stored[0][:, columns]
        fitted: Floats = (part if len(rows) == self.n_rows else part[rows]) @ coefs
        fitted -= self._offsets(columns, centre) @ coefs
        return fitted

    def correlate(self, residuals: Floats, centre: Floats | None, *, rough: bool = False) -> Floats:
        by_column, origin = self._stored
        dtype = np.dtype(np.float32 if rough and centre is None else np.float64)
        products, width = np.empty((len(residuals), self.n_columns)), CACHE_LINE // dtype.itemsize
        groups = range(0, len(residuals), width)
        work = 2 * MOVE * self.X.nnz * len(groups)
        cuts = np.searchsorted(by_column.indptr, np.linspace(0, self.X.nnz, -(-thread_count(work) // len(groups)) + 1))

        def fill(job: tuple[int, int, int]) -> None:
            """A cache line's worth of residuals goes through one pass over some columns."""
            some = slice(job[0], job[0] + width)
            kernels.correlate(*_parts(by_column), *job[1:], *side_by_side(residuals[some], dtype), products[some])

        if len(residuals) == 1:
            products[0] = by_column.T @ residuals[0]
        else:
            pieces = list(pairwise([*cuts[:-1].tolist(), self.n_columns]))
            parallel_map(fill, [(group, *piece) for group in groups for piece in pieces], work)
        offsets = -origin if centre is None else self._offsets(slice(self.n_columns), centre)
        if offsets.any():
            products -= np.outer(residuals.sum(axis=1), offsets)
        return products

    def cross(self, weights: Floats, centre: Floats, columns: Indices, known: int) -> Floats:
        parts, offsets = _parts(self._stored[0]), self._offsets(columns, centre)
        order = np.r_[:known, known + np.argsort(parts[0][columns[known:]] - parts[0][columns[known:] + 1])]
        among = kernels.column_products(*parts, weights, columns[order], known, empty_lines(self.n_rows))
        back = np.argsort(order)
        among, sums = among[np.ix_(back[known:] - known, back)], kernels.column_sums(*parts, columns, weights)
        # (A − 1·offsetsᵀ)ᵀ Ω (A − 1·offsetsᵀ), expanded.
        among -= np.outer(sums[known:], offsets) + np.outer(offsets[known:], sums - weights.sum() * offsets)
        Y = self.targets(slice(None), centre) * weights[:, None]
        return np.hstack([among, self._stored[0][:, columns[known:]].T @ Y - np.outer(offsets[known:], Y.sum(axis=0))])

    def columns(self, columns: Indices, centre: Floats, root_weights: Floats) -> tuple[Matrix, Floats]:
        """Weighted columns A (CSC) and offsets, such that the centred columns are A − root_weights·offsetsᵀ."""
        values = self._stored[0][:, columns]
        values.data *= root_weights[values.indices]
        return values, self._offsets(columns, centre)

    def row_products(self, rows: Indices, centre: Floats, scales: Floats) -> Floats:
        values = self._by_row[rows] @ sp.diags_array(scales)
        offsets = self._offsets(slice(self.n_columns), centre) * scales
        overlap = values @ offsets - offsets @ offsets / 2
        products: Floats = (values @ values.T).toarray() - overlap[:, None] - overlap
        return products


def _parts(matrix: Matrix) -> tuple[Any, Any, Floats]:
    return matrix.indptr, matrix.indices, matrix.data
