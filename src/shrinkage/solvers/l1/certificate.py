"""The duality gap: a proven bound on how far a solution's objective is above the optimum.

For the penalty hⱼ of column j (with its bounds), the residual r, any dual point θ, and g = Aᵀθ,

    gap = ½‖r − θ‖² + Σⱼ [hⱼ(vⱼ) + hⱼ*(gⱼ) − vⱼ gⱼ],

where every term is non-negative. θ is scaled down until each conjugate hⱼ* is finite. A gradient is known only to
rounding, so it may first be moved by that much toward optimality; otherwise a free column could never be certified.
"""

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.penalties.coordinates import fenchel_young_gap, kkt_violation
from shrinkage.runtime.arithmetic import EPSILON, bits_of, dot, from_bits
from shrinkage.runtime.compiler import ONE, ZERO, compact, helper, vectorized
from shrinkage.runtime.tiles import STREAMS, add_product

# Roundings by which a gradient may be moved. A sum of thousands of terms stays well inside it.
ROUNDING_SLACK = 256.0


@helper
def dual_feasible(
    v: float, gradient: float, l1: float, l2: float, lower: float, upper: float, slack: float
) -> tuple[float, float]:
    """The gradient moved toward optimality by up to `slack`, and the share of it at which the conjugate is finite."""
    excess = kkt_violation(v, gradient - l2 * v, l1, lower, upper)
    gradient -= min(max(excess, -slack), slack)
    unbounded = upper == np.inf if gradient > 0 else lower == -np.inf
    return gradient, l1 / abs(gradient) if (l2 == 0) & unbounded & (abs(excess) > slack) & (abs(gradient) > l1) else 1.0


@vectorized
def gap_at(
    v: Floats,
    gradient: Floats,
    lam: float,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    norms: Floats,
    scale: float,
    dual_length: float,
    distance: float,
) -> float:
    """The gap, given ‖θ‖ and ‖r − θ‖. Column j's gradient has rounding EPSILON · norms[j] · scale. It is changed."""
    least = bits_of(1.0)  # Positive numbers are in the order of their bits, and a least integer vectorizes.
    for j in range(len(v)):
        slack = ROUNDING_SLACK * EPSILON * norms[j] * scale
        gradient[j], share = dual_feasible(v[j], gradient[j], lam * l1[j], lam * l2[j], lower[j], upper[j], slack)
        least = min(least, bits_of(share))
    shrink: float = from_bits(least)
    gap = (distance + (1 - shrink) * dual_length) ** 2 / 2
    for j in range(len(v)):
        gap += fenchel_young_gap(v[j], shrink * gradient[j], lam * l1[j], lam * l2[j], lower[j], upper[j])
    return gap


@vectorized
def _spread(v: Floats, norms: Floats) -> float:
    total = 0.0
    for j in range(len(v)):
        total += abs(v[j]) * norms[j]
    return total


@helper
def _by_entry(solutions: Floats, order: Indices, entries: Indices) -> int:
    """List the columns that are ever used, by the first strength that does, and return their number."""
    used = 0
    for j in range(len(entries)):
        entries[j] = -1
    for k in range(len(solutions)):
        for j in range(len(entries)):
            if (entries[j] < 0) & (solutions[k, j] != 0):
                entries[j], order[used], used = k, j, used + 1
    return used


@compact
def gaps_from_gram(
    solutions: Floats,
    gram: Floats,
    xy: Floats,
    yy: float,
    lams: Floats,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    norms: Floats,
    unit: float,
    gaps: Floats,
) -> float:
    """Fill in the gaps with θ = r, times `unit`, and return the worst. What rounding could hide is added."""
    worst, (count, d) = 0.0, solutions.shape
    products, rows, weights = np.zeros((count, d)), np.empty((STREAMS, d | 1)), np.empty((count, STREAMS))
    order, entries = np.empty(d, np.intp), np.empty(d, np.intp)
    used = _by_entry(solutions, order, entries)
    for top in range(0, used, STREAMS):  # Until a column enters, it adds nothing.
        first, depth = entries[order[top]], min(STREAMS, used - top)
        for place, j in enumerate(order[top : top + depth]):
            for i in range(d):
                rows[place, i] = gram[j, i]
            for k in range(first, count):
                weights[k, place] = solutions[k, j]
        left, right = (weights[0], first * STREAMS, STREAMS + ZERO, ONE), (rows[0], ZERO, d | 1)
        add_product(left, right, (products[0], first * d, d), right, (count - first, d, depth))
    for k, lam in enumerate(lams):
        v, gradient = solutions[k], products[k]
        scale = np.sqrt(yy) + _spread(v, norms)
        for j in range(d):
            gradient[j] = xy[j] - gradient[j]
        residual = np.sqrt(max(yy - dot(v, xy, d) - dot(v, gradient, d), 0.0))
        hidden = EPSILON * scale * (scale - np.sqrt(yy))
        gaps[k] = unit * (hidden + gap_at(v, gradient, lam, l1, l2, lower, upper, norms, scale, residual, 0.0))
        worst = np.maximum(worst, gaps[k])
    return worst


@compact
def gaps_from_duals(
    solutions: Floats,
    gradients: Floats,
    dual_lengths: Floats,
    distances: Floats,
    target_norm: float,
    lams: Floats,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    norms: Floats,
) -> Floats:
    """Gaps at given dual points."""
    gaps = np.empty(len(lams))
    for k, lam in enumerate(lams):
        scale = dual_lengths[k] + EPSILON * target_norm
        v, gradient = solutions[k], gradients[k]
        gaps[k] = gap_at(v, gradient, lam, l1, l2, lower, upper, norms, scale, dual_lengths[k], distances[k])
    return gaps
