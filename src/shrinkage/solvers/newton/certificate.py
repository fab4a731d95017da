"""The duality gap of the true objective, from the loss's value, gradient and conjugate bound.

The dual point is the residual times the largest s ≤ 1 at which the penalty's conjugate is finite. The loss's share of
the gap is convex in s and is the loss itself at 0, so it is at most (1 − s) times the loss, as well as (1 − s)² times
the loss's own bound. An unpenalized coefficient adds its gradient times its distance from the optimum. That distance
is taken to be one that would, alone, cost the whole null deviance.
"""

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.penalties.coordinates import fenchel_young_gap, kkt_violation
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.runtime.compiler import kernel
from shrinkage.solvers.l1.certificate import ROUNDING_SLACK, dual_feasible


@kernel
def certify(
    v: Floats,
    sums: tuple[Floats, Floats, Floats],
    lams: Floats,
    terms: tuple[Floats, Floats, Floats, Floats],
    all_lengths: Floats,
    nulls: Floats,
    scales: Floats,
) -> tuple[Floats, Floats]:
    """Each fit's gap relative to its null loss, and its worst KKT violation, free of units. Arrays have a row for each.

    A column's entry of `all_lengths` is the root of its curvature in the null model.
    """
    (values, gradients, conjugates), (l1, l2, lower, upper) = sums, terms
    gaps, violations, moved = np.empty(len(v)), np.empty(len(v)), np.empty(v.shape[1])
    for k, lam in enumerate(lams):
        lengths = all_lengths[k]
        root, shrink, worst, gap = np.sqrt(2 * scales[k]), 1.0, 0.0, 0.0
        scale = root
        for j in range(len(lengths)):
            scale += abs(v[k, j]) * lengths[j]
        for j in range(len(lengths)):
            if lower[k, j] == upper[k, j]:
                continue
            bounded = lam * l1[k, j], lam * l2[k, j], lower[k, j], upper[k, j]
            moved[j], share = dual_feasible(
                v[k, j], gradients[k, j], *bounded, ROUNDING_SLACK * EPSILON * lengths[j] * scale
            )
            excess = kkt_violation(v[k, j], moved[j] - bounded[1] * v[k, j], bounded[0], lower[k, j], upper[k, j])
            excess = abs(excess) / lengths[j] if excess else 0.0
            worst = max(worst, excess / root)
            if bounded[0] + bounded[1] == 0:
                gap += excess * np.sqrt(2 * nulls[k])
            else:
                shrink = min(shrink, share)
        for j in range(len(lengths)):
            if lower[k, j] < upper[k, j] and lam * (l1[k, j] + l2[k, j]) > 0:
                gap += fenchel_young_gap(
                    v[k, j], shrink * moved[j], lam * l1[k, j], lam * l2[k, j], lower[k, j], upper[k, j]
                )
        if shrink < 1:
            gap += (1 - shrink) * min(values[k], (1 - shrink) * conjugates[k])
        gaps[k], violations[k] = gap / nulls[k], worst
    return gaps, violations
