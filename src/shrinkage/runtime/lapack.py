"""The BLAS and LAPACK routines that NumPy lacks. SciPy's wrappers hold Python's lock, stalling threads and Ctrl-C."""

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.runtime.blas import LEFT, LOWER, PLAIN, RIGHT, blas
from shrinkage.runtime.compiler import kernel

# Jacobi's options: full pivoting, both sets of vectors, the usual range, no transposing and no perturbation.
_JACOBI = tuple(np.uint8(ord(letter)) for letter in "FUVRNN")
SMALL_TRIANGLE = 32  # left to LAPACK: a block that stays in the nearest cache


@kernel
def add_low_rank(matrix: Floats, left: Floats, right: Floats) -> None:
    """matrix += left @ right, for row-major arrays. A new large array would cost more than a product of low rank."""
    (m, n), k = matrix.shape, len(right)
    if m and n and k:
        blas("dgemm", (PLAIN, PLAIN, n, m, k, 1.0, right, n, left, k, 1.0, matrix, n))


@kernel
def cholesky(matrix: Floats) -> bool:
    """Overwrite a symmetric row-major matrix with its upper triangular root, if it is positive definite."""
    n, failure = len(matrix), np.zeros(1, np.int32)
    blas("dpotrf", (LOWER, n, matrix, n, failure))
    for i in range(n):
        for j in range(i):
            matrix[i, j] = 0.0
    return bool(failure[0] == 0)


@kernel
def invert_triangle(upper: Floats) -> None:
    """By halves: the corner B of [[A, B], [0, C]] becomes −A⁻¹BC⁻¹. LAPACK alone takes up to twice as long."""
    n, size = len(upper), SMALL_TRIANGLE
    for top in range(0, n, size):
        blas("dtrtri", (LOWER, PLAIN, min(size, n - top), upper[top, top:], n, np.zeros(1, np.int32)))
    while size < n:
        for top in range(0, n - size, 2 * size):
            middle = top + size
            corner, shape = upper[top, middle:], (min(size, n - middle), size)
            blas("dtrmm", (RIGHT, LOWER, PLAIN, PLAIN, *shape, -1.0, upper[top, top:], n, corner, n))
            blas("dtrmm", (LEFT, LOWER, PLAIN, PLAIN, *shape, 1.0, upper[middle, middle:], n, corner, n))
        size *= 2


@kernel
def jacobi_svd(M: Floats) -> tuple[Floats, Floats, Floats]:
    """Uᵀ, s and Vᵀ of a row-major M = U diag(s) Vᵀ that is no taller than wide. M is overwritten."""
    n, m = M.shape
    values, left, right = np.empty(n), np.empty((n, n)), np.empty((n, m))
    work, counts = np.empty(2 * n * n + 6 * n + 2 * m + 64 * n + 7), np.empty(m + 3 * n + 3, np.int32)
    results = values, right, m, left, n
    blas("dgejsv", (*_JACOBI, m, n, M, m, *results, work, len(work), counts, np.zeros(1, np.int32)))
    for k in range(n):
        values[k] *= work[0] / work[1]
    return left, values, right
