"""The fast routes to a `Spectrum`: eigenvectors of AᵀA on tall data, and of AAᵀ on wide data.

Both square the condition number, so each records its extreme eigenvalues, or gives up by returning None.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block
from shrinkage.designs.sample import Sample
from shrinkage.memory import require_memory
from shrinkage.native import EPSILON
from shrinkage.solvers.lapack import add_low_rank, cholesky, invert_triangle
from shrinkage.solvers.spectrum import TRUSTED_CONDITION, Spectrum
from shrinkage.threads import all_blas_threads

# LAPACK estimates the condition number in the 1-norm, which runs about this much above the 2-norm's.
ONE_NORM_EXCESS = 10


class _Resolvent(NamedTuple):
    """(S + lam)⁻¹ = vectors · diag(1 / (values + lam)) · vectorsᵀ."""

    vectors: Floats
    values: Floats
    extremes: tuple[float, float]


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
            return _Resolvent(vectors, np.ones(len(S)), (condition, 1.0))
        vectors *= (2 * only) ** 0.5
        return _Resolvent(vectors, np.full(len(S), only), (condition * only, 0.0))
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


def _only(lam: float | None, rank: int, vectors: Floats) -> tuple[float, float] | None:
    return None if lam is None else (lam, rank - (float(np.einsum("jk,jk->", vectors, vectors)) / 2 if lam else 0.0))


def from_gram(
    columns: Indices, gram: Floats, xy: Floats, yy: Floats, l2: Floats, noise: Floats, only: float | None
) -> Spectrum | None:
    free, held = np.flatnonzero(l2 == 0), np.flatnonzero(l2 > 0)
    of_free = gram[free]
    white = whiten(of_free.take(free, axis=1) if len(held) else of_free, gram.diagonal()[free], noise[free])
    if white is None:
        return None
    free_basis, free_condition = white
    if not len(held):
        loadings = free_basis.T @ xy
        leftover = yy - (loadings**2).sum(axis=0)
        return Spectrum(columns, np.zeros(len(l2)), loadings, leftover, free_basis, extremes=(free_condition, 1.0))

    scales = l2[held] ** -0.5
    overlap = free_basis.T @ of_free.take(held, axis=1)
    apart = gram[np.ix_(held, held)] - overlap.T @ overlap if len(free) else gram
    rounding = float(((noise[held] * scales) ** 2).max()) * 4
    resolvent = _resolvent(_scaled(apart, scales, scales), gram.diagonal()[held] * scales**2, rounding, only)
    if resolvent is None:
        return None
    degrees = _only(only, len(l2), resolvent.vectors)
    basis = _scaled(resolvent.vectors, scales, resolvent.values**-0.5, resolvent.vectors)
    if len(free):
        held_basis, basis = basis, np.zeros(gram.shape)
        basis[free] = np.hstack([free_basis, -free_basis @ (overlap @ held_basis)])
        basis[held, len(free) :] = held_basis
    loadings, stiffness = basis.T @ xy, np.concatenate([np.zeros(len(free)), 1 / resolvent.values])
    leftover = yy - (loadings**2).sum(axis=0)
    return Spectrum(columns, stiffness, loadings, leftover, basis, extremes=resolvent.extremes, only=degrees)


def from_row_products(
    sample: Sample, block: Block, columns: Indices, l2: Floats, only: float | None
) -> Spectrum | None:
    centre, weights = sample.moments.centre, sample.selection.weights(block)
    rows = np.flatnonzero(weights)
    root, n, free = np.sqrt(weights[rows]), len(rows), l2 == 0
    require_memory(6 * n * n, f"An exact fit of {n:,} rows with more columns than rows")
    free_rows = block.take(rows, columns[free], centre) * root[:, None]
    free_gram = free_rows.T @ free_rows
    if (white := whiten(free_gram, free_gram.diagonal().copy(), sample.noise[columns[free]])) is None:
        return None
    free_basis, free_left = white[0], free_rows @ white[0]
    scales = np.zeros(block.n_columns)
    scales[columns[~free]] = l2[~free] ** -0.5
    products = block.row_products(rows, centre, scales)
    if (root != 1).any():
        _scaled(products, root, root, products)

    # The intercept's and the free columns' directions are taken out, and given an eigenvalue apart from the rest.
    fixed = np.linalg.qr(np.column_stack([root[:, None][:, : sample.intercept], free_left]))[0]
    diagonal, overlap = products.diagonal().copy(), products @ fixed
    apart = np.eye(fixed.shape[1]) * diagonal.mean() * (-1 if only is None else 1)
    half = fixed @ (fixed.T @ overlap + apart) / 2 - overlap
    rounding = float(((sample.noise * scales) ** 2).max()) * (1 + (len(columns) / n) ** 0.5) ** 2
    free_overlap, n_free = free_left.T @ products, free_left.shape[1]
    add_low_rank(products, np.ascontiguousarray(np.hstack([half, fixed])), np.hstack([fixed, half]).T.copy())
    resolvent = _resolvent(products, np.maximum(diagonal, diagonal.mean()), rounding, only, fixed.shape[1])
    if resolvent is None:
        return None
    vectors = np.ascontiguousarray(resolvent.vectors)
    add_low_rank(vectors, np.ascontiguousarray(fixed), -fixed.T @ vectors)
    left = np.hstack([free_left, vectors]) if n_free else vectors
    stiffness = np.concatenate([np.zeros(n_free), 1 / resolvent.values])

    def expand(coordinates: Floats) -> Floats:
        duals = left @ (coordinates * stiffness[:, None])  # (n, k)
        residuals = np.zeros((duals.shape[1], block.n_rows))
        residuals[:, rows] = duals.T * root
        coefs = block.correlate(residuals, sample.centre_for_products)
        coefs *= scales**2
        coefs[:, columns[free]] = (free_basis @ (coordinates[:n_free] - free_overlap @ duals)).T
        return (coefs if len(columns) == len(scales) else coefs[:, columns]).T

    loadings = left.T @ (block.targets(rows, centre) * root[:, None])
    degrees = _only(only, n - sample.intercept, vectors)
    return Spectrum(
        columns, stiffness, loadings, np.zeros(loadings.shape[1]), expand, left, resolvent.extremes, degrees
    )
