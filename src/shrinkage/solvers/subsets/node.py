"""The linear algebra of one node of the best-subset tree.

`factor` is the triangular factor of [candidates, y]. `inverse` is indexed by column number: it holds the
inverse of the candidates' Gram matrix, and their coefficients in its last column.

Let zᵢ² be the rise in the residual sum of squares when candidate i alone is dropped. Dropping a set D raises
it by z_Dᵀ (C_DD)⁻¹ z_D, where C is `inverse` scaled to a unit diagonal and signed so that z ≥ 0. For any
v > 0, let rᵢ = Σⱼ max(Cᵢⱼ, 0) vⱼ / vᵢ. Then uᵀCu ≤ Σ rᵢuᵢ² for all u ≥ 0, and since the rise is at least
2uᵀz_D − uᵀC_DD u, it is at least Σ_D zᵢ² / rᵢ. That bound grows with every column that a size has to drop.
zᵢ² / rᵢ is called the candidate's share. Taking v = z keeps weak columns from diluting strong ones' shares.
"""

import math

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.runtime.compiler import helper, vectorized

# The rows of `rises`: each candidate's z² where it is a true bound, its share, the sum of the t least shares,
# and the key to sort by.
ALONE, SHARE, LEAST_SHARES, KEY = range(4)


@vectorized
def _rotate(factor: Floats, keep: int, clear: int, first: int, last: int) -> None:
    """The Givens rotation of two rows, over columns first … last, that zeroes factor[clear, first]."""
    a, b = factor[keep, first], factor[clear, first]
    length = math.sqrt(a * a + b * b)
    if length > 0:
        cos, sin = a / length, b / length
        for column in range(np.uintp(first), np.uintp(last + 1)):  # unsigned: no test for negative indices
            a, b = factor[keep, column], factor[clear, column]
            factor[keep, column], factor[clear, column] = cos * a + sin * b, cos * b - sin * a
    factor[clear, first] = 0.0


@helper
def drop(parent: Floats, child: Floats, j: int, n: int) -> None:
    """Write the factor of the candidates after j. For j = 0, the child may be the parent."""
    last = n - j - 1
    for row in range(last + 2):
        for column in range(max(row - 1, 0), last + 1):
            child[row, column] = parent[j + row, j + 1 + column]
    for row in range(last + 1):
        _rotate(child, row, row + 1, row, last)


@helper
def clear_dependent(factor: Floats, candidates: Indices, noise: Floats) -> int:
    """Empty the row of each dependent candidate, so that rounding explains none of y. Returns their count."""
    n, count = len(candidates), 0
    for i in range(n):
        if abs(factor[i, i]) <= noise[candidates[i]]:
            factor[i, i] = 0.0
            count += 1
            for later in range(i + 1, n + 1):
                if factor[i, later] != 0:
                    _rotate(factor, later, i, later, n)
    return count


@vectorized
def invert(factor: Floats, candidates: Indices, noise: Floats, inverse: Floats, needed: Floats, rows: Floats) -> float:
    """Fill `inverse`, leaving out dependent candidates, and return the largest entry of its diagonal.

    needed[i] becomes 0 where other candidates can stand in for i, and 1 elsewhere. `rows` is scratch space.
    """
    n, largest = len(candidates), 0.0
    for i in range(n):  # row i of the factor's inverse, by substitution
        for k in range(n + 1):
            rows[i, k] = 0.0
        rows[i, i] = 1.0 if factor[i, i] != 0 else 0.0
        square = stand_in = 0.0
        for k in range(i, n):
            if factor[k, k] == 0:
                stand_in = max(stand_in, abs(rows[i, k]) / noise[candidates[k]])
                rows[i, k] = 0.0
                continue
            entry = rows[i, k] / factor[k, k]
            rows[i, k] = entry
            square += entry * entry
            for column in range(np.uintp(k + 1), np.uintp(n + 1)):
                rows[i, column] -= entry * factor[k, column]
        needed[i] = 1.0 if stand_in**2 < square else 0.0
        largest = max(largest, square) if square < math.inf else math.inf

        for k in range(inverse.shape[1]):
            inverse[candidates[i], k] = 0.0
        inverse[candidates[i], -1] = -rows[i, n]
        for k in range(i + 1):
            product = 0.0
            for column in range(np.uintp(i), np.uintp(n)):
                product += rows[i, column] * rows[k, column]
            inverse[candidates[i], candidates[k]] = inverse[candidates[k], candidates[i]] = product
    return largest


@vectorized
def downdate(parent: Floats, child: Floats, dropped: int, candidates: Indices) -> None:
    """Write the child's `inverse` from its parent's, which may be the same array."""
    for i in candidates:
        ratio = parent[i, dropped] / parent[dropped, dropped]
        for k in range(parent.shape[1]):
            child[i, k] = parent[i, k]
        for k in range(parent.shape[1]):
            child[i, k] -= ratio * parent[dropped, k]


@vectorized
def measure_rises(inverse: Floats, candidates: Indices, rises: Floats, weights: Floats) -> None:
    """Fill `rises`, whose row ALONE comes as 1 for candidates that give a bound and 0 for the others."""
    n, d = len(candidates), len(inverse)
    for k in range(d):
        weights[k] = 0.0
    for i, column in enumerate(candidates):
        ratio = inverse[column, d] / inverse[column, column] if inverse[column, column] > 0 else 0.0
        rises[KEY, i] = ratio * inverse[column, d]
        if rises[ALONE, i] > 0:
            rises[ALONE, i], weights[column] = rises[KEY, i], ratio

    for i, column in enumerate(candidates):
        weight, total = weights[column], 0.0  # total is rᵢ zᵢ²
        for k in range(d):
            term = weight * weights[k] * inverse[column, k]
            total += term if term > 0 else 0.0
        rises[SHARE, i] = rises[ALONE, i] ** 2 / total if total > 0 else 0.0

    rises[LEAST_SHARES, 0] = 0.0
    for i in range(n):  # sorted by counting, which has no branch to mispredict
        share, rank = rises[SHARE, i], 1
        for k in range(n):
            rank += (rises[SHARE, k] < share) | ((rises[SHARE, k] == share) & (k < i))
        rises[LEAST_SHARES, rank] = share
    for i in range(n):
        rises[LEAST_SHARES, i + 1] += rises[LEAST_SHARES, i]


@helper
def bring_forward(factor: Floats, candidates: Indices, count: int, rises: Floats) -> int:
    """Put the `count` candidates of largest key first, in order. Returns the exchanges of neighbours made."""
    n, exchanges = len(candidates), 0
    for place in range(count):
        top = place
        for i in range(place + 1, n):
            if rises[KEY, i] > rises[KEY, top]:
                top = i
        exchanges += top - place
        for k in range(top, place, -1):
            i = k - 1
            candidates[i], candidates[k] = candidates[k], candidates[i]
            for row in (ALONE, SHARE, KEY):
                rises[row, i], rises[row, k] = rises[row, k], rises[row, i]
            factor[k, i] = 0.0
            for row in range(k + 1):
                factor[row, i], factor[row, k] = factor[row, k], factor[row, i]
            _rotate(factor, i, k, i, n)
    return exchanges
