"""The elastic net on one coefficient: h(v) = l1·|v| + l2·v²/2 within bounds, as compiled kernels use it.

h is quadratic between its breakpoints: lower, 0 and upper. Here and in the solvers, `gradient` is the loss's gradient
negated, xᵀr, so it points the way in which the loss falls.
"""

import numpy as np

from shrinkage.runtime.compiler import helper


@helper
def soft_threshold(z: float, l1: float, curvature: float, lower: float, upper: float) -> float:
    """The proximal operator: the v in [lower, upper] that minimizes curvature·v²/2 − z·v + l1·|v|."""
    return min(max((max(z - l1, 0.0) + min(z + l1, 0.0)) / curvature, lower), upper)


@helper
def kkt_violation(v: float, gradient: float, l1: float, lower: float, upper: float) -> float:
    """How fast the objective falls as v rises (positive) or sinks (negative). Zero is the KKT condition."""
    up = gradient - (l1 if v >= 0 else -l1)
    down = gradient - (l1 if v > 0 else -l1)
    sinking = down if (down < 0) & (v > lower) else 0.0
    return up if (up > 0) & (v < upper) else sinking


@helper
def dual_norm(gradient: float, lower: float, upper: float) -> float:
    """What l1 must be at least for v = 0 to be optimal: |gradient|, in the directions that the bounds allow."""
    return max(gradient if upper > 0 else 0.0, -gradient if lower < 0 else 0.0)


@helper
def fenchel_young_gap(v: float, gradient: float, l1: float, l2: float, lower: float, upper: float) -> float:
    """h(v) + h*(gradient) − v·gradient, where h* is the conjugate, which must be finite there."""
    best = upper if gradient > l1 else lower if gradient < -l1 else 0.0
    best = best if abs(best) < np.inf else 0.0  # Only rounding can point to an infinite bound here.
    best = soft_threshold(gradient, l1, l2, lower, upper) if l2 > 0 else best
    gap = max(l1 * (abs(v) - abs(best)) + (v - best) * (l2 * (v + best) / 2 - gradient), 0.0)
    return 0.0 if v == best else gap  # The penalty may have overflowed.


@helper
def breakpoint_ahead(side: float, step: float, l1: float, lower: float, upper: float) -> float:
    """The breakpoint met from this side of zero, moving with the sign of `step`."""
    if l1 > 0 and side * step < 0:
        return 0.0
    return upper if step > 0 else lower
