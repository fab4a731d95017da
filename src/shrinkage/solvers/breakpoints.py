"""One coefficient under the penalty l1·|v| + l2·v²/2 within bounds, which is quadratic between lower, 0 and upper."""

from shrinkage.native import helper


@helper
def minimizer(pull: float, l1: float, curvature: float, lower: float, upper: float) -> float:
    """The v in [lower, upper] that minimizes curvature·v²/2 − pull·v + l1·|v|."""
    return min(max((max(pull - l1, 0.0) + min(pull + l1, 0.0)) / curvature, lower), upper)


@helper
def descent(v: float, pull: float, l1: float, lower: float, upper: float) -> float:
    """How fast the objective falls as v rises (positive) or sinks (negative); zero where v is optimal."""
    up = pull - (l1 if v >= 0 else -l1)
    down = pull - (l1 if v > 0 else -l1)
    sinking = down if (down < 0) & (v > lower) else 0.0
    return up if (up > 0) & (v < upper) else sinking


@helper
def breakpoint_ahead(side: float, step: float, l1: float, lower: float, upper: float) -> float:
    """The breakpoint met from this side of zero, moving with the sign of `step`."""
    if l1 > 0 and side * step < 0:
        return 0.0
    return upper if step > 0 else lower
