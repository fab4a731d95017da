"""A `Spectrum` by singular value decomposition of the rows or their QR factor, where cross-products lose digits.

Rank is decided with each column divided by its own rounding noise, so it does not depend on units: a small column
is a real direction, and what only rounding separates is not. The penalty's scaling comes afterwards.
"""

import numpy as np
from scipy.linalg import solve_triangular, svd

from shrinkage.arrays import Floats, Indices
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.runtime.lapack import jacobi_svd
from shrinkage.runtime.threads import all_blas_threads
from shrinkage.solvers.spectrum import Spectrum

# An ordinary SVD finds small singular values only to within rounding of the largest. Where the columns' lengths
# differ by more than this, the slower Jacobi method finds each to its own precision.
GRADED = 1e3


def from_factor(
    columns: Indices, A: Floats, Z: Floats, l2: Floats, noise: Floats, most_rank: int, *, unpenalized: bool
) -> Spectrum:
    """With `unpenalized`, the penalty only breaks ties, and the spectrum holds at lam = 0 alone."""
    noise = np.where(noise > 0, noise, 1.0)
    left, inverse = _range(A, noise, most_rank)
    rank, reduced = left.shape[1], left.T @ Z
    rss = ((Z - left @ reduced) ** 2).sum(axis=0)
    free = l2 == 0
    if free.all() or rank == 0 or (unpenalized and rank == len(l2)):
        return Spectrum(columns, np.zeros(rank), reduced, rss, inverse)

    M = left.T @ A  # (rank, columns): the data without its noise
    free_left, free_basis = _range(M[:, free], noise[free], rank)
    n_free = free_left.shape[1]
    beside = np.linalg.qr(free_left, mode="complete")[0][:, n_free:] if n_free else np.eye(rank)
    scales = l2[~free] ** -0.5
    penalized = beside.T @ M[:, ~free] * scales
    if (
        unpenalized and 0 < len(penalized) <= penalized.shape[1] and not _is_graded(penalized)
    ):  # Any orthonormal rows will do.
        right, upper = np.linalg.qr(penalized.T)
        penalized_basis, eigenvalues = solve_triangular(upper, right.T).T * scales[:, None], np.zeros(len(penalized))
    else:
        penalized_left, values, right = _graded_svd(penalized)
        penalized_basis, eigenvalues, beside = right * scales[:, None] / values, values**-2.0, beside @ penalized_left
    basis = np.zeros((len(l2), n_free + len(eigenvalues)))
    basis[free] = np.hstack([free_basis, -free_basis @ (free_left.T @ M[:, ~free] @ penalized_basis)])
    basis[~free, n_free:] = penalized_basis
    loadings = np.hstack([free_left, beside]).T @ reduced
    return Spectrum(columns, np.concatenate([np.zeros(n_free), eigenvalues]), loadings, rss, basis)


def _range(A: Floats, noise: Floats, most_rank: int) -> tuple[Floats, Floats]:
    """An orthonormal U for the directions of A that stand above its noise, and B with A B = U."""
    if not A.size:
        return np.empty((len(A), 0)), np.empty((A.shape[1], 0))
    left, values, right = _svd(A / noise)
    # Independent noise of unit length in each column has about this norm; the SVD adds rounding of its own.
    cut = max((1 + (A.shape[1] / max(most_rank, 1)) ** 0.5) / 2, 4 * EPSILON * values[0])
    rank = min(most_rank, int(np.count_nonzero(values > cut)))
    return left[:, :rank], right[:, :rank] / noise[:, None] / values[:rank]


def _svd(M: Floats) -> tuple[Floats, Floats, Floats]:
    try:
        with all_blas_threads(10 * M.size * min(M.shape)):
            left, values, right = np.linalg.svd(M, full_matrices=False)
    except np.linalg.LinAlgError:  # Divide and conquer fails on rare clusters, where QR iteration does not.
        left, values, right = svd(M, full_matrices=False, lapack_driver="gesvd")
    return left, values, right.T


def _is_graded(M: Floats) -> bool:
    lengths = np.sort(np.linalg.norm(M, axis=0))[::-1]
    return bool(lengths[0] > GRADED * lengths[min(M.shape) - 1])


def _graded_svd(M: Floats) -> tuple[Floats, Floats, Floats]:
    """M = U diag(s) Vᵀ for a matrix of full row rank whose columns may differ greatly in length."""
    if not M.size:
        return np.empty((len(M), 0)), np.empty(0), np.empty((M.shape[1], 0))
    if not _is_graded(M) or len(M) > M.shape[1]:
        left, values, right = _svd(M)
        return left[:, values > 0], values[values > 0], right[:, values > 0]
    left, values, right = jacobi_svd(np.array(M, order="C"))
    left, values, right = left[values > 0].T, values[values > 0], right[values > 0].T
    # V's entries for long columns are tiny, and known only to absolute rounding, until M·V = U·s is enforced.
    inverse = right / values
    return left, values, (inverse - inverse @ (left.T @ (M @ inverse) - np.eye(len(values)))) * values
