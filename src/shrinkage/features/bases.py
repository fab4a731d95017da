"""Bases as plain functions of one variable's values, or of a column for each variable. Callers check the input."""

import numpy as np
from numpy.typing import ArrayLike

from shrinkage.arrays import Floats, Indices
from shrinkage.runtime.compiler import kernel

# Computed edges miss their decimal value by rounding: 3 * 0.3 is just below 0.9. A value this close above
# an edge, relative to the edge, lies on it.
EDGE_ROUNDING = 4 * np.finfo(np.float64).eps
# Edges made by steps, as from −1 by 0.1, carry every step's rounding even near 0. That is at most this share of a bin.
MOST_DRIFT = 1e-9


def legendre(X: Floats, degree: int, domains: ArrayLike) -> Floats:
    """The columns P₁ … P_degree of each variable, with its (low, high) in `domains` mapped to [−1, 1].

    The three-term recurrence is stable at any degree. A domain of one point maps everything to 0.
    """
    low, high = np.reshape(domains, (-1, 2)).T
    centred = _by_variable(X) - (low / 2 + high / 2)[:, None]
    centred /= np.where(high > low, high / 2 - low / 2, np.inf)[:, None]
    columns = np.empty((len(centred), degree, len(X)))
    _legendre(centred, columns)
    return columns.reshape(len(centred) * degree, len(X)).T


@kernel
def _legendre(units: Floats, columns: Floats) -> None:
    for j, x in enumerate(units):
        for k in range(columns.shape[1]):  # Column k is of degree k + 1.
            new, last, before = columns[j, k], columns[j, max(k - 1, 0)], columns[j, max(k - 2, 0)]
            for i in range(len(x)):
                new[i] = ((2 * k + 1) * x[i] * last[i] - k * (before[i] if k > 1 else 1.0)) / (k + 1) if k else x[i]


def trigonometric(X: Floats, degree: int) -> Floats:
    """The columns sin x, cos x, …, sin kx, cos kx of each variable, for k = `degree` and x in radians.

    Each pair is the last one turned by x, which rounds less than forming kx does.
    """
    angles = _by_variable(X)
    columns = np.empty((len(angles), 2 * degree, len(X)))
    np.sin(angles, out=columns[:, 0])
    np.cos(angles, out=columns[:, 1])
    _turn(columns)
    return columns.reshape(len(angles) * 2 * degree, len(X)).T


@kernel
def _turn(columns: Floats) -> None:
    for j in range(len(columns)):
        sin, cos = columns[j, 0], columns[j, 1]
        for k in range(2, columns.shape[1], 2):
            last_sin, last_cos = columns[j, k - 2], columns[j, k - 1]
            new_sin, new_cos = columns[j, k], columns[j, k + 1]
            for i in range(len(sin)):
                new_sin[i] = last_sin[i] * cos[i] + last_cos[i] * sin[i]
                new_cos[i] = last_cos[i] * cos[i] - last_sin[i] * sin[i]


def _by_variable(X: Floats) -> Floats:
    return np.ascontiguousarray(np.atleast_2d(np.transpose(X)), np.float64)


def bin_indices(x: Floats, edges: Floats) -> Indices:
    """For each value, the i with edges[i] < x ≤ edges[i + 1], from 0 to len(edges) − 2.

    Values at or beyond the outer edges go to the first or last bin, so every value has a bin.
    """
    edges = np.asarray(edges, dtype=np.float64)
    inner, widths = edges[1:-1], np.diff(edges)
    narrower = np.nan_to_num(np.minimum(widths[:-1], widths[1:]), posinf=0)
    cuts = inner + EDGE_ROUNDING * np.abs(inner) + min(EDGE_ROUNDING * len(edges) ** 2, MOST_DRIFT) * narrower
    if x.dtype == np.float32:  # Its 0.1 is above the edge 0.1 unless both are rounded alike.
        with np.errstate(over="ignore"):
            cuts = cuts.astype(np.float32)
    return np.searchsorted(cuts, x, side="left")
