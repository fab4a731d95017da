"""The duality gap: a proven bound on how far a solution's objective is above the optimum.

For the penalty hⱼ of column j (with its bounds), the residual r, any dual point θ, and g = Aᵀθ,

    gap = ½‖r − θ‖² + Σⱼ [hⱼ(vⱼ) + hⱼ*(gⱼ) − vⱼ gⱼ],

where every term is non-negative. θ is scaled down until each conjugate hⱼ* is finite. A gradient is known only to
rounding, so it may first be moved by that much toward optimality; otherwise a free column could never be certified.
"""

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.native import EPSILON, ONE, dot, helper, kernel
from shrinkage.solvers.breakpoints import descent, minimizer
from shrinkage.tiles import AHEAD, STREAMS, add_product

# Roundings by which a gradient may be moved. A sum of thousands of terms stays well inside it.
FORGIVEN = 256.0


@helper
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
    dual_norm: float,
    distance: float,
) -> float:
    """The gap, given ‖θ‖ and ‖r − θ‖. Column j's gradient has rounding EPSILON · norms[j] · scale. It is changed."""
    shrink = 1.0
    for j in range(len(v)):
        if v[j] == 0 and abs(gradient[j]) <= lam * l1[j]:
            continue
        a, b, slack = lam * l1[j], lam * l2[j], FORGIVEN * EPSILON * norms[j] * scale
        excess = descent(v[j], gradient[j] - b * v[j], a, lower[j], upper[j])
        gradient[j] -= min(max(excess, -slack), slack)
        unbounded = upper[j] == np.inf if gradient[j] > 0 else lower[j] == -np.inf
        if b == 0 and unbounded and abs(excess) > slack and abs(gradient[j]) > a:
            shrink = min(shrink, a / abs(gradient[j]))
    gap = (distance + (1 - shrink) * dual_norm) ** 2 / 2
    for j in range(len(v)):
        if v[j] == 0 and abs(gradient[j]) <= lam * l1[j]:
            continue
        a, b, g = lam * l1[j], lam * l2[j], shrink * gradient[j]
        if b > 0:
            best = minimizer(g, a, b, lower[j], upper[j])
        else:
            best = upper[j] if g > a else lower[j] if g < -a else 0.0
            best = best if abs(best) < np.inf else 0.0  # Only rounding can point to an infinite bound here.
        gap += max(a * (abs(v[j]) - abs(best)) + (v[j] - best) * (b * (v[j] + best) / 2 - g), 0.0)
    return gap


@helper
def _all_zero(values: Floats) -> bool:
    count = 0
    for k in range(len(values)):
        count += values[k] != 0
    return count == 0


@kernel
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
) -> Floats:
    """Gaps with θ = r. What the Gram matrix's rounding could hide is added."""
    gaps, d, stride = np.empty(len(lams)), len(xy), gram.shape[1]
    products = np.zeros((len(lams), d))
    for first in range(0, d, STREAMS):
        depth, skipped = min(STREAMS, d - first), 0
        while skipped < len(lams) and _all_zero(solutions[skipped, first : first + depth]):
            skipped += 1  # Columns enter late, and until then they add nothing.
        rows, ahead = (gram[0], first * stride, stride), (gram[0], first * stride + AHEAD, stride)
        weights, shape = (solutions[0], skipped * d + first, d, ONE), (len(lams) - skipped, d, depth)
        add_product(weights, rows, (products[0], skipped * d, d), ahead, shape)
    for k, lam in enumerate(lams):
        v, gradient, scale = solutions[k], products[k], np.sqrt(yy)
        for j in range(d):
            gradient[j] = xy[j] - gradient[j]
            scale += abs(v[j]) * norms[j]
        residual = np.sqrt(max(yy - dot(v, xy, d) - dot(v, gradient, d), 0.0))
        hidden = EPSILON * scale * (scale - np.sqrt(yy))
        gaps[k] = hidden + gap_at(v, gradient, lam, l1, l2, lower, upper, norms, scale, residual, 0.0)
    return gaps


@kernel
def gaps_from_duals(
    solutions: Floats,
    gradients: Floats,
    dual_norms: Floats,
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
        scale = dual_norms[k] + EPSILON * target_norm
        v, gradient = solutions[k], gradients[k]
        gaps[k] = gap_at(v, gradient, lam, l1, l2, lower, upper, norms, scale, dual_norms[k], distances[k])
    return gaps
