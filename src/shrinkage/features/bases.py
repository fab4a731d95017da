"""Bases of one variable, as plain functions of a 1-D array. Callers check the input."""

import numpy as np
from numpy.polynomial.legendre import legvander

from shrinkage.arrays import Floats, Indices

# Computed edges miss their decimal value by rounding: 3 * 0.3 is just below 0.9. A value this close above
# an edge, relative to the edge, lies on it.
EDGE_ROUNDING = 4 * np.finfo(np.float64).eps
# Edges made by steps, as from −1 by 0.1, carry every step's rounding even near 0. That is at most this share of a bin.
MOST_DRIFT = 1e-9


def legendre(x: Floats, degree: int, domain: tuple[float, float], constant: bool = False) -> Floats:
    """The columns P₁ … P_degree (P₀ first if `constant`), with `domain` mapped to [−1, 1].

    The three-term recurrence is stable at any degree. A domain of one point maps everything to 0.
    """
    low, high = domain
    centred = np.asarray(x, dtype=np.float64) - (low / 2 + high / 2)
    unit = centred / (high / 2 - low / 2) if high > low else np.zeros_like(centred)
    columns = np.asarray(legvander(unit, degree), dtype=np.float64)
    return columns if constant else columns[:, 1:]


def trigonometric(x: Floats, degree: int) -> Floats:
    """The columns sin x, cos x, …, sin kx, cos kx, for k = `degree` and x in radians."""
    angles = np.multiply.outer(np.asarray(x, dtype=np.float64), np.arange(1, degree + 1))
    columns = np.empty((len(angles), 2 * degree))
    np.sin(angles, out=columns[:, 0::2])
    np.cos(angles, out=columns[:, 1::2])
    return columns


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
