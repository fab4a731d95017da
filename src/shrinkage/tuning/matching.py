"""The strength at which a fit's size (its budget, or its degrees of freedom) takes a given value."""

from collections.abc import Callable

from scipy.optimize import brentq

from shrinkage.runtime.arithmetic import EPSILON

# The search for a bracket multiplies or divides by this, and by ever more. It stops this far from where it began.
FIRST_STRIDE = 2.0
SMALLEST_SHARE = 1e-40
# The duality gap of the fits that are measured. At the usual one, a size could be off in its fifth digit.
MATCHING_TOL = 1e-9


def strength_for(size: Callable[[float], float], wanted: float, start: float) -> float:
    """The root of size(lam) = wanted for a size that falls with lam, or 0 if even no penalty stays within it."""
    low = high = start
    stride = FIRST_STRIDE
    while size(high) > wanted:
        low, high, stride = high, high * stride, stride**1.5
        if high * SMALLEST_SHARE > start:
            return high
    if low == high:
        low, slack_checked = high / stride, False
        while size(low) <= wanted:
            if not slack_checked and low < 1e-4 * start:
                if size(0.0) <= wanted:
                    return 0.0
                slack_checked = True
            high, low, stride = low, low / stride, stride**1.25
            if low < SMALLEST_SHARE * start:
                return 0.0
    # Solved again from another start, an end could land on the other side by rounding.
    ends = {low: 1.0, high: -1.0}

    def excess(lam: float) -> float:
        difference = size(lam) - wanted
        return ends[lam] * abs(difference) if lam in ends else difference

    return float(brentq(excess, low, high, xtol=1e-300, rtol=16 * EPSILON, maxiter=500))
