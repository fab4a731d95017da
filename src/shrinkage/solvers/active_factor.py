"""The triangular factor R of the active columns (RᵀR is their Gram matrix), kept up to date as they come and go.

R is row-major upper triangular, which BLAS reads as its transpose. It is grown from the Gram matrix (Cholesky)
or, where that would lose digits, from the columns themselves (Gram–Schmidt, with the orthonormal rows in Q).
"""

from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.design import COMPUTED_ROUNDING
from shrinkage.native import EPSILON, LEFT, LOWER, PLAIN, blas, dot, helper

# A column depends on the active ones when less than this share of its square is left: the Gram matrix
# cannot tell smaller remainders from its own rounding, while the columns can go down to theirs.
GRAM_DEPENDENT = 1e-11
COLUMNS_DEPENDENT = (COMPUTED_ROUNDING * EPSILON) ** 2
# The most columns admitted at once: enough for BLAS-3, few enough that most of them stay.
BATCH = 64


class Factor(NamedTuple):
    R: Floats
    Q: Floats
    active: Indices  # the columns, in R's order
    panel: Floats  # for each of the last entrants, entered or not: R⁻ᵀ times its products with the active columns
    entered: Indices  # which of them entered


@helper
def solve_transposed(R: Floats, size: int, vector: Floats) -> None:
    """vector ← R⁻ᵀ vector, skipping its leading zeros."""
    first = 0
    while first < size and vector[first] == 0:
        first += 1
    if first < size:
        blas("dtrsv", (LOWER, PLAIN, PLAIN, size - first, R[first, first:], R.shape[1], vector[first:], 1))


@helper
def solve(R: Floats, size: int, vector: Floats) -> None:
    """vector ← R⁻¹ vector."""
    for i in range(size - 1, -1, -1):
        vector[i] = (vector[i] - dot(R[i, i + 1 :], vector[i + 1 :], size - i - 1)) / R[i, i]


@helper
def project_out(Q: Floats, size: int, vector: Floats, weights: Floats) -> None:
    """Remove from `vector` its part in the span of Q's rows, whose weights are returned. Twice is enough."""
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
def append(factor: Factor, size: int, entrants: Indices, gram: Floats, ridge: Floats, columns: Floats) -> int:
    """Add those of up to BATCH entrants that are independent, in order, and return the new size."""
    R, Q, active, panel, entered = factor
    before, stride = size, R.shape[1]
    if not len(columns) and size:
        for e, j in enumerate(entrants):
            products, target = gram[j], panel[e]
            for i in range(size):
                target[i] = products[np.uint64(active[i])]
        if len(entrants) > 2:
            blas("dtrsm", (LEFT, LOWER, PLAIN, PLAIN, size, len(entrants), 1.0, R, stride, panel, stride))
        else:
            for e in range(len(entrants)):
                solve_transposed(R, size, panel[e])
    for e, j in enumerate(entrants):
        new = panel[e]
        if len(columns):
            remainder = Q[size]
            for k in range(len(remainder)):
                remainder[k] = columns[j, k]
            project_out(Q, size, remainder, new)
            square = dot(remainder, remainder, len(remainder))
            if not square > COLUMNS_DEPENDENT * dot(columns[j], columns[j], len(remainder)):
                continue
            for k in range(len(remainder)):
                remainder[k] /= np.sqrt(square)
        else:
            for i in range(before, size):
                new[i] = (gram[j, active[i]] - dot(panel[entered[i - before]], new, i)) / R[i, i]
            square = gram[j, j] + ridge[j] - dot(new, new, size)
            if not square > GRAM_DEPENDENT * (gram[j, j] + ridge[j]):
                continue
        R[size, size] = np.sqrt(square)
        active[size], entered[size - before] = j, e
        size += 1
    for i in range(size):
        for place in range(max(before, i + 1), size):
            R[i, place] = panel[entered[place - before], i]
    return size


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
