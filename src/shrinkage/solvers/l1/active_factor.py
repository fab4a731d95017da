"""Cholesky and QR updates: the triangular factor R of the active columns, where RᵀR is their Gram matrix.

R is row-major upper triangular, which BLAS reads as its transpose. It is grown from the Gram matrix (Cholesky)
or, where that would lose digits, from the columns themselves (Gram–Schmidt, with the orthonormal rows in Q).
"""

from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.rowset import COMPUTED_ROUNDING
from shrinkage.runtime.arithmetic import EPSILON, dot
from shrinkage.runtime.blas import LOWER, PLAIN, blas
from shrinkage.runtime.compiler import ONE, ZERO, helper, vectorized
from shrinkage.runtime.lanes import LANES, load_vector, store_vector
from shrinkage.runtime.tiles import AHEAD, STREAMS, add_product

# A column depends on the active ones when less than this share of its square is left: the Gram matrix
# cannot tell smaller remainders from its own rounding, while the columns can go down to theirs.
GRAM_DEPENDENT = 1e-11
COLUMNS_DEPENDENT = (COMPUTED_ROUNDING * EPSILON) ** 2
# The most columns admitted at once: enough to share each reading of R, few enough that most of them stay.
BATCH = 64
# A shorter solve takes less time than calling BLAS.
SHORT = 16


class Factor(NamedTuple):
    R: Floats
    Q: Floats
    active: Indices  # the columns, in R's order
    leader: Floats  # for the first violator last appended: R⁻ᵀ times its products with the active columns
    panel: Floats  # scratch, for BATCH numbers in each of BATCH more rows than R has
    entered: Indices  # scratch


@helper
def solve_transposed(R: Floats, size: int, vector: Floats) -> None:
    """vector ← R⁻ᵀ vector, skipping its leading zeros."""
    first = 0
    while first < size and vector[first] == 0:
        first += 1
    if size - first < SHORT:
        for i in range(first, size):
            vector[i] /= R[i, i]
            for k in range(i + 1, size):
                vector[k] -= vector[i] * R[i, k]
    else:
        blas("dtrsv", (LOWER, PLAIN, PLAIN, size - first, R[first, first:], R.shape[1], vector[first:], 1))


@helper
def solve(R: Floats, size: int, vector: Floats) -> None:
    """vector ← R⁻¹ vector, four rows at a time: each row alone would wait for the sum of the last."""
    for i in range(size - 1, size - size % 4 - 1, -1):
        for k in range(i + 1, size):
            vector[i] -= R[i, k] * vector[k]
        vector[i] /= R[i, i]
    for i in range(size - size % 4 - 4, -1, -4):
        a, b, c, d = R[i, i:], R[i + 1, i:], R[i + 2, i:], R[i + 3, i:]
        x = vector[i:size]
        p, q, r, s = _four_dots(a[4:], b[4:], c[4:], d[4:], x[4:])
        x[3] = s = (x[3] - s) * (1 / d[3])
        x[2] = r = (x[2] - r - c[3] * s) * (1 / c[2])
        x[1] = q = (x[1] - q - b[3] * s - b[2] * r) * (1 / b[1])
        x[0] = (x[0] - p - a[3] * s - a[2] * r - a[1] * q) * (1 / a[0])


@vectorized
def _four_dots(a: Floats, b: Floats, c: Floats, d: Floats, x: Floats) -> tuple[float, float, float, float]:
    p = q = r = s = 0.0
    for k in range(len(x)):
        p, q, r, s = p + a[k] * x[k], q + b[k] * x[k], r + c[k] * x[k], s + d[k] * x[k]
    return p, q, r, s


@helper
def project_out(Q: Floats, size: int, vector: Floats, weights: Floats) -> None:
    """Gram–Schmidt, twice: remove from `vector` its part in the span of Q's rows, whose weights are returned."""
    length = len(vector)
    for i in range(size):
        weights[i] = 0.0
    for _ in range(2):
        for i in range(size):
            row = Q[i]
            weight = dot(row, vector, length)
            weights[i] += weight
            for k in range(length):
                vector[k] -= weight * row[k]


@helper
def append(factor: Factor, size: int, violators: Indices, gram: Floats, ridge: Floats, columns: Floats) -> int:
    """Add those of up to BATCH violators that are independent, in order, and return the new size."""
    if not len(violators):
        return size
    if len(columns):
        return _append_columns(factor, size, violators, columns)
    return _append_products(factor, size, violators, gram, ridge)


@helper
def _append_columns(factor: Factor, size: int, violators: Indices, columns: Floats) -> int:
    R, Q, active, leader, panel, _ = factor
    for e, j in enumerate(violators):
        remainder, weights = Q[size], panel if e else leader
        for k in range(len(remainder)):
            remainder[k] = columns[j, k]
        project_out(Q, size, remainder, weights)
        square = dot(remainder, remainder, len(remainder))
        if square > COLUMNS_DEPENDENT * dot(columns[j], columns[j], len(remainder)):
            R[size, size], active[size] = np.sqrt(square), j
            for k in range(len(remainder)):
                remainder[k] /= R[size, size]
            for i in range(size):
                R[i, size] = weights[i]
            size += 1
    return size


@helper
def _append_products(factor: Factor, size: int, violators: Indices, gram: Floats, ridge: Floats) -> int:
    """The panel has a column for each violator, and a row for each active column and then each violator."""
    R, _, active, leader, panel, entered = factor
    count, grown = len(violators), size
    width = -(-count // LANES) * LANES
    for e in range(width):
        products = gram[violators[min(e, count - 1)]]
        for i in range(size):
            panel[np.uint64(i * width + e)] = products[np.uint64(active[i])]
        for f, j in enumerate(violators):
            panel[(size + f) * width + e] = -products[j] - ridge[j] * (e == f)
    _substitute(R, size, panel, width)
    solved = panel, ZERO, width
    add_product((panel, ZERO, ONE, width), solved, (panel, size * width, width), solved, (count, width, size))
    for e, j in enumerate(violators):  # Cholesky steps on the violators' Schur complement, which is negated.
        row = panel[(size + e) * width :]
        if -row[e] > GRAM_DEPENDENT * (gram[j, j] + ridge[j]):
            R[grown, grown], active[grown], entered[grown - size] = np.sqrt(-row[e]), j, e
            for f in range(e + 1, count):
                row[f] /= R[grown, grown]
            for f in range(e + 1, count):
                later, weight = panel[(size + f) * width :], row[f]
                for lane in range(f // LANES * LANES, width, LANES):
                    store_vector(later, lane, load_vector(later, lane) + load_vector(row, lane) * weight)
            grown += 1
    for i in range(grown):
        row = panel[(i if i < size else size + entered[i - size]) * width :]
        leader[i] = -row[0]
        for place in range(max(size, i + 1), grown):
            R[i, place] = -row[np.uint64(entered[place - size])]
    return grown


@helper
def _substitute(R: Floats, size: int, panel: Floats, width: int) -> None:
    """The panel's first rows ← −R⁻ᵀ times them. R is read once, as a few streams."""
    stride = R.shape[1]
    for first in range(0, size, STREAMS):
        for top in range(first, size, LANES):
            end, at = min(top + LANES, size), first * stride + top
            solved, rows = (panel, first * width, width), (panel, top * width, width)
            shape = end - top, width, min(top - first, STREAMS)
            add_product((R[0], at, ONE, stride), solved, rows, (R[0], at + AHEAD // 2, stride), shape)
            for i in range(top, end if top < first + STREAMS else top):
                for lane in range(0, width, LANES):
                    total = load_vector(panel, i * width + lane)
                    for k in range(top, i):
                        total += load_vector(panel, k * width + lane) * R[k, i]
                    store_vector(panel, i * width + lane, total * (-1 / R[i, i]))


@helper
def remove(factor: Factor, size: int, place: int, carried: Floats) -> None:
    """Delete the column at `place` and restore the triangle by Givens rotations, which `carried` undergoes too."""
    R, Q, active = factor.R, factor.Q, factor.active
    tail = size - 1 - place
    for i in range(place + 1):
        row = R[i, place:]
        for k in range(tail):
            row[k] = row[k + 1]
    for i in range(place, size - 1):
        upper, lower = R[i, i:], R[i + 1, i:]  # `upper` has been shifted left already, `lower` not yet.
        length = np.sqrt(upper[0] ** 2 + lower[1] ** 2)
        cos, sin = upper[0] / length, lower[1] / length
        for k in range(size - 1 - i):
            a, b = upper[k], lower[k + 1]
            upper[k], lower[k] = cos * a + sin * b, cos * b - sin * a
        carried[i], carried[i + 1] = (
            cos * carried[i] + sin * carried[i + 1],
            cos * carried[i + 1] - sin * carried[i],
        )
        for k in range(Q.shape[1]):
            a, b = Q[i, k], Q[i + 1, k]
            Q[i, k], Q[i + 1, k] = cos * a + sin * b, cos * b - sin * a
        active[i] = active[i + 1]


@helper
def subtract_rows(matrix: Floats, weights: Floats, start: Floats, out: Floats, used: Indices) -> None:
    """out ← start − weights @ matrix, over the rows whose weight is not zero, four at a time."""
    count = 0
    for j in range(len(weights)):
        if weights[j] != 0:
            used[count] = j
            count += 1
    for k in range(len(out)):
        out[k] = start[k]
    for i in range(0, count - 3, 4):
        a, b, c, d = matrix[used[i]], matrix[used[i + 1]], matrix[used[i + 2]], matrix[used[i + 3]]
        p, q, r, s = weights[used[i]], weights[used[i + 1]], weights[used[i + 2]], weights[used[i + 3]]
        for k in range(len(out)):
            out[k] -= (p * a[k] + q * b[k]) + (r * c[k] + s * d[k])
    for i in range(count - count % 4, count):
        a, p = matrix[used[i]], weights[used[i]]
        for k in range(len(out)):
            out[k] -= p * a[k]
