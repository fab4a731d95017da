"""The elastic net with more active columns than rows: Newton's method on the n-dimensional dual.

With a quadratic term on every column, the coefficients are a function of the residual θ: vⱼ minimizes
hⱼ(v) − v·aⱼᵀθ. What remains is the piecewise linear equation θ = z − A v(θ), whose Jacobian is I + Σ aⱼaⱼᵀ/(lam·l2ⱼ)
over the columns between breakpoints. Half the squared error of that equation is exactly the duality gap.
"""

import numpy as np
from scipy.linalg import solve_triangular

from shrinkage.arrays import Floats
from shrinkage.native import kernel
from shrinkage.solvers.active_set import minimizer
from shrinkage.solvers.exact import Goal, Solutions
from shrinkage.solvers.penalty import Terms
from shrinkage.threads import checkpoint

# The last step lands on the solution, so the gap falls from far above this to rounding.
CONVERGED = 1e-22
MOST_STEPS = 60


def solve_by_dual_newton(
    columns: Floats, z: Floats, terms: Terms, lams: Floats, start: Floats, goal: Goal
) -> Solutions:
    """`columns` has one column a row. Those without a quadratic term must be unpenalized and unbounded."""
    values, gaps = np.zeros((len(lams), len(start))), np.empty(len(lams))
    free = terms.l2 == 0
    if free.any():
        inverse = np.linalg.pinv(columns[free])
        others, rest = columns[~free], np.flatnonzero(~free)
        projected = others - others @ inverse @ columns[free], z - z @ inverse @ columns[free]
        solved = solve_by_dual_newton(*projected, terms.at(rest), lams, start[rest], goal)
        values[:, rest], values[:, free] = solved.values, (z - solved.values @ others) @ inverse
        return Solutions(values, solved.gaps)

    dual = z - start @ columns
    gradient, v = columns @ dual, start
    kernel_matrix, included = np.zeros((len(z), len(z))), np.zeros(len(start), np.bool_)
    for k, lam in enumerate(lams):
        # The first step keeps the last solution's pieces: the old residual would admit far too many columns.
        pieces = v
        for step in range(MOST_STEPS):
            checkpoint()
            inside = (pieces != 0) & (terms.lower < pieces) & (pieces < terms.upper)
            for changed, sign in (inside & ~included, 1.0), (included & ~inside, -1.0):
                if changed.any():
                    scaled = columns[changed] / np.sqrt(terms.l2[changed])[:, None]
                    kernel_matrix += (sign * scaled.T) @ scaled
            included = inside
            v = np.where(inside, (gradient - lam * terms.l1 * np.sign(pieces)) / (lam * terms.l2), pieces)
            error = z - v @ columns - dual
            gaps[k] = error @ error / goal.null_squares
            if step and gaps[k] < CONVERGED:
                break
            try:
                lower = np.linalg.cholesky(kernel_matrix + lam * np.eye(len(z)))
            except np.linalg.LinAlgError:
                gaps[k] = np.inf
                break
            half = solve_triangular(lower, lam * error, lower=True, check_finite=False)
            direction = solve_triangular(lower, half, lower=True, trans="T", check_finite=False)
            change, pieces = columns @ direction, np.empty(len(v))
            slopes = direction @ (dual - z), direction @ direction
            length = _search(gradient, change, *slopes, lam, *terms, step == 0, pieces)
            dual, gradient = dual + length * direction, gradient + length * change
        else:
            gaps[k] = np.inf
        values[k] = v
    return Solutions(values, gaps)


@kernel
def _search(
    gradient: Floats,
    change: Floats,
    slope: float,
    curvature: float,
    lam: float,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    whole: bool,
    v: Floats,
) -> float:
    """A step length at which the dual objective has nearly stopped falling, and the coefficients there."""
    low, high, length, at_low, at_high, at_start = 0.0, 1.0, 0.0, 0.0, 0.0, 0.0
    for trial in range(40):
        derivative = slope + length * curvature
        for j in range(len(v)):
            v[j] = minimizer(gradient[j] + length * change[j], lam * l1[j], lam * l2[j], lower[j], upper[j])
            derivative += v[j] * change[j]
        if trial == 0:
            at_start = at_low = derivative
            length = 1.0
            continue
        if whole or at_start >= 0 or abs(derivative) <= -0.1 * at_start or (trial == 1 and derivative < 0):
            break
        if derivative > 0:
            high, at_high = length, derivative
        else:
            low, at_low = length, derivative
        length = low + (high - low) * min(max(at_low / (at_low - at_high), 0.1), 0.9)
    return length
