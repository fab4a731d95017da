"""Semismooth Newton's method on the n-dimensional dual, for an elastic net with more active columns than rows.

With a quadratic term on every column, the coefficients are a function of the residual θ: vⱼ minimizes
hⱼ(v) − v·aⱼᵀθ. What remains is the piecewise linear equation θ = z − A v(θ), whose Jacobian is I + Σ aⱼaⱼᵀ/(lam·l2ⱼ)
over the columns between breakpoints. Half the squared error of that equation is exactly the duality gap.
"""

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.penalties.coordinates import soft_threshold
from shrinkage.penalties.terms import Terms
from shrinkage.runtime.blas import LOWER, PLAIN, blas
from shrinkage.runtime.compiler import kernel
from shrinkage.runtime.threads import checkpoint
from shrinkage.solvers.l1.exact import Goal, Solutions

# The last step lands on the solution, so the gap falls from far above this to rounding.
CONVERGED = 1e-22
MOST_STEPS = 60


def has_smooth_dual(terms: Terms) -> bool:
    """Whether every column has a quadratic term, or else is unpenalized and unbounded."""
    free = (terms.l1 == 0) & (terms.lower == -np.inf) & (terms.upper == np.inf)
    return bool(terms.l2.any() and ((terms.l2 > 0) | free).all())


@np.errstate(over="ignore", invalid="ignore")  # A vanishing strength overflows, and its gap then stays infinite.
def solve_by_dual_newton(
    columns: Floats, z: Floats, terms: Terms, lams: Floats, start: Floats, goal: Goal
) -> Solutions:
    """`columns` has one column a row. The terms must pass `has_smooth_dual`."""
    values, gaps = np.zeros((len(lams), len(start))), np.empty(len(lams))
    free = terms.l2 == 0
    if free.any():
        inverse = np.linalg.pinv(columns[free])
        others, rest = columns[~free], np.flatnonzero(~free)
        projected = others - others @ inverse @ columns[free], z - z @ inverse @ columns[free]
        solved = solve_by_dual_newton(*projected, terms.at(rest), lams, start[rest], goal)
        values[:, rest], values[:, free] = solved.values, (z - solved.values @ others) @ inverse
        return Solutions(values, solved.gaps)

    dual, n = z - start @ columns, len(z)
    gradient = earlier = columns @ dual
    products, scratch, included = np.zeros((n, n)), np.empty((n, n)), np.zeros(len(start), np.bool_)
    pieces, steepness = start.copy(), terms.l2**-0.5
    for k, lam in enumerate(lams):
        # The first step guesses each column's piece from the last two solutions, since the old residual would
        # admit far too many, and it is taken whole.
        if k > 1:
            predicted = gradient + (lam - lams[k - 1]) / (lams[k - 1] - lams[k - 2]) * (gradient - earlier)
            _line_search(predicted, 0 * predicted, 0.0, 0.0, lam, *terms, True, pieces)
        earlier, gaps[k] = gradient, np.inf
        for step in range(MOST_STEPS):
            checkpoint()
            inside = (pieces != 0) & (terms.lower < pieces) & (pieces < terms.upper)
            for changed, sign in (inside & ~included, 1.0), (included & ~inside, -1.0):
                _add_products(columns[changed] * steepness[changed, None], sign, products)
            included = inside
            values[k] = np.where(inside, (gradient - lam * terms.l1 * np.sign(pieces)) / (lam * terms.l2), pieces)
            error = z - values[k] @ columns - dual
            if step and (gap := error @ error / goal.null_squares) < CONVERGED:
                gaps[k] = gap
                break
            direction = lam * error
            if not _solve_shifted(products, lam, direction, scratch):
                break
            change, slopes = columns @ direction, (direction @ (dual - z), direction @ direction)
            length = _line_search(gradient, change, *slopes, lam, *terms, step == 0, pieces)
            dual, gradient = dual + length * direction, gradient + length * change
    return Solutions(values, gaps)


@kernel
def _add_products(columns: Floats, sign: float, products: Floats) -> None:
    """Only the upper triangle is kept."""
    count, n = columns.shape
    if count:
        blas("dsyrk", (LOWER, PLAIN, n, count, sign, columns, n, 1.0, products, n))


@kernel
def _solve_shifted(products: Floats, lam: float, vector: Floats, scratch: Floats) -> bool:
    """vector ← (products + lam·I)⁻¹ vector, unless rounding has left that matrix indefinite."""
    n, failure = len(vector), np.zeros(1, np.int32)
    for i in range(n):
        source, target = products[i, i:], scratch[i, i:]
        for j in range(n - i):
            target[j] = source[j]
        target[0] += lam
    blas("dposv", (LOWER, n, 1, scratch, n, vector, n, failure))
    return bool(failure[0] == 0)


@kernel
def _line_search(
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
            v[j] = soft_threshold(gradient[j] + length * change[j], lam * l1[j], lam * l2[j], lower[j], upper[j])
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
