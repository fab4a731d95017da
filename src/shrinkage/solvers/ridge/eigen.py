"""A `Spectrum` by eigendecomposition or Cholesky factorization: of AᵀA on tall data, and of AAᵀ on wide data.

Both square the condition number, so each records its extreme eigenvalues, or gives up by returning None.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block
from shrinkage.designs.rowset import RowSet
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.runtime.lapack import add_low_rank, cholesky, invert_triangle
from shrinkage.runtime.memory import require_memory
from shrinkage.runtime.threads import all_blas_threads
from shrinkage.solvers.spectrum import TRUSTED_CONDITION, Spectrum

# LAPACK estimates the condition number in the 1-norm, which runs about this much above the 2-norm's.
ONE_NORM_EXCESS = 10
# An eigenvalue below this share of the largest may be a zero, which only the rows can confirm.
PERHAPS_ZERO = 1e-13


class _Resolvent(NamedTuple):
    """(S + lam)⁻¹ = vectors · diag(1 / (values + lam)) · vectorsᵀ."""

    vectors: Floats
    values: Floats
    extremes: tuple[float, float]
    only: float | None = None  # the one strength at which it holds

    def degrees(self, rank: int) -> tuple[float, float] | None:
        if self.only is None:
            return None
        return self.only, rank - (float(np.einsum("jk,jk->", self.vectors, self.vectors)) / 2 if self.only else 0.0)


def whiten(gram: Floats, diagonal: Floats, noise: Floats) -> tuple[Floats, float] | None:
    """B with Bᵀ·gram·B = I and the condition number, or None if that is too large or a direction is only noise.

    B takes the memory of `gram`, which must be row-major. `diagonal` is the matrix's own from before any projection,
    since it sets the size of the rounding.
    """
    if not len(gram):
        return gram, 1.0
    if not (diagonal > 0).all():
        return None
    shrink = diagonal**-0.5
    basis = _scaled(gram, shrink, shrink, gram)
    one_norm = max(1.0, lapack.dlange("1", basis.T))  # The transpose is the same matrix, in LAPACK's order.
    with all_blas_threads(len(gram) ** 3 / 6):
        condition = 1 / max(lapack.dpocon(basis.T, one_norm, "L")[0], 1e-300) if cholesky(basis) else np.inf
        if condition > ONE_NORM_EXCESS * TRUSTED_CONDITION:
            return None
        invert_triangle(basis)
    basis *= shrink[:, None]
    only_noise = noise.any() and noise**2 @ np.einsum("jk,jk->j", basis, basis) > 0.25
    return None if only_noise else (basis, condition / ONE_NORM_EXCESS)


def _scaled(matrix: Floats, rows: Floats, columns: Floats, out: Floats | None = None) -> Floats:
    """With each row and each column multiplied by its factor. A new large array costs more than the arithmetic."""
    result: Floats = np.multiply(matrix, columns, out=out, order="C")
    result *= rows[:, None]
    return result


def _resolvent(S: Floats, diagonal: Floats, noise: float, only: float | None, skip: int = 0) -> _Resolvent | None:
    """By eigenvectors, less the lowest `skip`; or for `only` one strength by Cholesky, many times faster."""
    if only is not None:
        S[np.diag_indices(len(S))] += only
        if (white := whiten(S, diagonal + only, np.full(len(S), noise**0.5 * (only == 0)))) is None:
            return None
        vectors, condition = white
        if only == 0:
            return _Resolvent(vectors, np.ones(len(S)), (condition, 1.0), only)
        vectors *= (2 * only) ** 0.5
        return _Resolvent(vectors, np.full(len(S), only), (condition * only, 0.0), only)
    with all_blas_threads(5 * len(S) ** 3):
        values, vectors = np.linalg.eigh(S)
    values, vectors = values[skip:], vectors[:, skip:]
    if not len(values):
        return _Resolvent(vectors, values, (1.0, 1.0))
    largest = float(max(values[-1], diagonal.max()))
    if not largest > 0:
        return None
    least = float(values[0]) if values[0] > noise else 0.0
    return _Resolvent(vectors, np.maximum(values, EPSILON * largest), (largest, least))


def _without_zeros(resolvent: _Resolvent, sizes: Callable[[Floats], Floats], noise: float) -> _Resolvent:
    """Less the directions that repeated rows leave, if their `sizes` in the data, in units of its noise, confirm it."""
    vectors, values, (largest, _), _ = resolvent
    zeros = int(np.searchsorted(values, PERHAPS_ZERO * largest))
    if not 0 < zeros < len(values) or values[zeros] <= noise or sizes(vectors[:, :zeros]).max() > 0.5:
        return resolvent
    return _Resolvent(vectors[:, zeros:], values[zeros:], (largest, float(values[zeros])))


def from_gram(
    columns: Indices, gram: Floats, xy: Floats, yy: Floats, l2: Floats, noise: Floats, only: float | None
) -> Spectrum | None:
    free, penalized = np.flatnonzero(l2 == 0), np.flatnonzero(l2 > 0)
    of_free = gram[free]
    white = whiten(of_free.take(free, axis=1) if len(penalized) else of_free, gram.diagonal()[free], noise[free])
    if white is None:
        return None
    free_basis, free_condition = white
    if not len(penalized):
        loadings = free_basis.T @ xy
        rss = yy - (loadings**2).sum(axis=0)
        return Spectrum(columns, np.zeros(len(l2)), loadings, rss, free_basis, extremes=(free_condition, 1.0))

    scales = l2[penalized] ** -0.5
    overlap = free_basis.T @ of_free.take(penalized, axis=1)
    apart = gram[np.ix_(penalized, penalized)] - overlap.T @ overlap if len(free) else gram
    rounding = float(((noise[penalized] * scales) ** 2).max()) * 4
    resolvent = _resolvent(_scaled(apart, scales, scales), gram.diagonal()[penalized] * scales**2, rounding, only)
    if resolvent is None:
        return None
    degrees = resolvent.degrees(len(l2))
    basis = _scaled(resolvent.vectors, scales, resolvent.values**-0.5, resolvent.vectors)
    if len(free):
        penalized_basis, basis = basis, np.zeros(gram.shape)
        basis[free] = np.hstack([free_basis, -free_basis @ (overlap @ penalized_basis)])
        basis[penalized, len(free) :] = penalized_basis
    loadings, eigenvalues = basis.T @ xy, np.concatenate([np.zeros(len(free)), 1 / resolvent.values])
    rss = yy - (loadings**2).sum(axis=0)
    return Spectrum(columns, eigenvalues, loadings, rss, basis, extremes=resolvent.extremes, only=degrees)


def _deflate(products: Floats, fixed: Floats, value: float) -> None:
    """Deflate the intercept's and the free columns' directions, and give them this eigenvalue."""
    overlap = products @ fixed
    half = fixed @ (fixed.T @ overlap + value * np.eye(fixed.shape[1])) / 2 - overlap
    add_low_rank(products, np.ascontiguousarray(np.hstack([half, fixed])), np.hstack([fixed, half]).T.copy())


def from_row_products(
    rowset: RowSet, block: Block, columns: Indices, l2: Floats, only: float | None
) -> Spectrum | None:
    centre, weights = rowset.moments.centre, rowset.selection.weights(block)
    rows = np.flatnonzero(weights)
    root, n, free = np.sqrt(weights[rows]), len(rows), l2 == 0
    require_memory(6 * n * n, f"An exact fit of {n:,} rows with more columns than rows")
    free_rows = block.take(rows, columns[free], centre) * root[:, None]
    free_gram = free_rows.T @ free_rows
    if (white := whiten(free_gram, free_gram.diagonal().copy(), rowset.noise[columns[free]])) is None:
        return None
    free_basis, free_left = white[0], free_rows @ white[0]
    scales = np.zeros(block.n_columns)
    scales[columns[~free]] = l2[~free] ** -0.5
    products = block.row_products(rows, centre, scales)
    if (root != 1).any():
        _scaled(products, root, root, products)

    fixed = np.linalg.qr(np.column_stack([root[:, None][:, : rowset.intercept], free_left]))[0].copy()
    typical, free_overlap, n_free = products.diagonal().mean(), free_left.T @ products, free_left.shape[1]
    diagonal = np.maximum(products.diagonal(), typical)
    rounding = float(((rowset.noise * scales) ** 2).max()) * (1 + (len(columns) / n) ** 0.5) ** 2

    def correlate(duals: Floats) -> Floats:
        count, d = duals.shape[1], block.n_columns
        require_memory(2 * count * d, f"A set of {count:,} fits on {d:,} columns")
        residuals = np.zeros((count, block.n_rows))
        residuals[:, rows] = duals.T * root
        return block.correlate(residuals, rowset.centre_for_products)

    def sizes(duals: Floats) -> Floats:
        return np.asarray(np.linalg.norm(correlate(duals)[:, columns] / rowset.noise[columns], axis=1))

    resolvent = None
    if only is not None:
        _deflate(products, fixed, typical)
        resolvent = _resolvent(products if only else products.copy(), diagonal, rounding, only)
    if resolvent is None and not only:
        _deflate(products, fixed, -typical)
        resolvent = _resolvent(products, diagonal, rounding, None, fixed.shape[1])
        if resolvent is not None and only == 0:
            resolvent = _without_zeros(resolvent, sizes, rounding)
    if resolvent is None:
        return None
    vectors = np.ascontiguousarray(resolvent.vectors)
    add_low_rank(vectors, fixed, -fixed.T @ vectors)
    left = np.hstack([free_left, vectors]) if n_free else vectors
    eigenvalues = np.concatenate([np.zeros(n_free), 1 / resolvent.values])

    def expand(coordinates: Floats) -> Floats:
        duals = left @ (coordinates * eigenvalues[:, None])  # (n, k)
        coefs = correlate(duals)
        coefs *= scales**2
        coefs[:, columns[free]] = (free_basis @ (coordinates[:n_free] - free_overlap @ duals)).T
        return (coefs if len(columns) == len(scales) else coefs[:, columns]).T

    Z = block.targets(rows, centre) * root[:, None]
    loadings, spanning = left.T @ Z, left.shape[1] >= n - rowset.intercept
    rss = np.zeros(Z.shape[1]) if spanning else ((Z - left @ loadings) ** 2).sum(axis=0)
    degrees = resolvent._replace(vectors=vectors).degrees(n - rowset.intercept)
    return Spectrum(columns, eigenvalues, loadings, rss, expand, left, resolvent.extremes, degrees)
