"""The KKT check of the columns outside a working set, which chooses those that join it."""

import numpy as np

from shrinkage.arrays import Floats, Mask
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.newton.norms import L1Norm

# A working set admits columns whose gradient should come this near their penalty: so many, or as many as it has.
PROMISING, LEAST_ADMITTED = 0.95, 100
# Gradients below this share of their greatest possible size are rounding.
ROUNDING = 1e-13


def kkt_check(
    norm: L1Norm, gradients: Floats, lams: Floats, terms: Terms, sizes: Floats, working: Mask
) -> tuple[Mask, bool]:
    """For one row set: the coefficients to admit, and whether any outside `working` violates its penalty.

    `gradients` is (strengths, outputs, d + 1), and `sizes` has each column's greatest possible gradient.
    """
    lams = np.maximum(lams, 1e-300)
    scaled = norm.for_screening(terms, gradients) * (lams[-1] / lams)[:, None, None]
    norms = np.maximum(scaled.max(axis=0) * (terms.upper > 0), -scaled.min(axis=0) * (terms.lower < 0))
    scores = np.where(working, 0, norms / (lams[-1] * terms.l1 + ROUNDING * sizes + 1e-300)).ravel()
    candidates = np.flatnonzero(scores > PROMISING)
    if len(candidates) > (room := max(LEAST_ADMITTED, int(np.count_nonzero(working)))):
        candidates = candidates[np.argpartition(scores[candidates], -room)[-room:]]
    admitted = np.zeros(working.shape, bool)
    admitted.flat[candidates] = True
    return norm.whole(admitted) & terms.movable, bool((scores[candidates] > 1).any())
