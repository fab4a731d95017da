"""Newton's step from the rows, as in glmnet, where a Hessian would be too costly to factor.

The quadratic model is weighted least squares on a working response. It is solved by coordinate descent or, for a wide
dense elastic net, in the dual. Classes take their steps in turn, and each sees the residuals that the others leave.
"""

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.penalties.terms import Terms
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.runtime.threads import parallel_map
from shrinkage.solvers.l1.coordinate_descent import solve_by_coordinate_descent
from shrinkage.solvers.l1.dual_newton import has_smooth_dual, solve_by_dual_newton
from shrinkage.solvers.l1.exact import Goal
from shrinkage.solvers.newton.iteration import Iterates, Status
from shrinkage.solvers.newton.likelihood import Panel

# A row's curvature is at least this share of the mean, or its working response would swamp the others' digits.
LEAST_CURVATURE = 1e-6
# The inner problem's gap must fall to this share of the fit's own.
INNER_SHARE = 0.05
# Classes that step in turn each go this much too far (successive over-relaxation), which saves a third of the rounds.
OVER_RELAXATION = 1.3


def descent_step(fits: Iterates, some: Indices, gradients: Floats, status: Status) -> Floats:
    loss, owners, aims = fits.rows.likelihood.loss, fits.owners[some], fits.shaped(fits.v[some])

    def of_panel(panel: Panel) -> Floats:
        eta = panel.predictors(aims)
        curvature, residuals = loss.curvature(panel.y, eta), loss.evaluate(panel.y, eta).gradient
        own = eta if panel.offset is None else eta - panel.offset
        coupling = () if curvature.coupling is None else (curvature.coupling,)
        return np.array(np.broadcast_arrays(own, residuals, curvature.own(), panel.weights[owners, None], *coupling))

    predictors, residuals, curvatures, weights, *coupling = fits.rows.by_row(of_panel)

    gaps = np.minimum(status.gaps * fits.nulls[some] / fits.scales[some], status.errors)

    def solve(k: int) -> None:
        terms = Terms(*(part.reshape(aims[k].shape) for part in fits.terms.at(some[k])))
        goal = Goal(2 * fits.scales[some[k]], INNER_SHARE * min(gaps[k], 0.1))
        coupled = np.zeros(predictors.shape[-1])  # the earlier classes' moves in η, times their coupling
        for output, v in enumerate(aims[k]):
            at = k, output
            residual = residuals[at] + coupling[0][at] * coupled if coupling else residuals[at]
            curvature = np.maximum(curvatures[at], LEAST_CURVATURE * curvatures[at].mean()) / (
                OVER_RELAXATION if coupling else 1
            )
            response, working = predictors[at] + residual / curvature, weights[at] * curvature
            fitted = _least_squares(fits, response, working, terms.at(output), fits.lams[some[k]], goal, v)
            if coupling:
                coupled += coupling[0][at] * (fitted - predictors[at])
        if coupling:
            aims[k] -= _common_shift(aims[k], terms)

    parallel_map(solve, range(len(some)), np.inf)
    return aims.reshape(len(some), -1)


def _least_squares(
    fits: Iterates, response: Floats, weights: Floats, terms: Terms, lam: float, goal: Goal, v: Floats
) -> Floats:
    """Move one output's coefficients `v` to the penalized solution, and return its fitted values."""
    block, root, total = fits.rows.source.block, np.sqrt(weights), weights.sum()
    assert block is not None
    moving, intercept = np.flatnonzero(terms.movable[:-1]), terms.movable[-1]
    columns, centre, terms = fits.rows.columns[moving], fits.rows.likelihood.centre, terms.at(moving)
    level, lams = intercept * (weights @ response) / total, np.array([lam])
    z = root * (response - level)
    if not fits.rows.source.shape.sparse and len(moving) > len(z) and lam and has_smooth_dual(terms):
        dense = block.dense_columns(np.arange(len(z)), columns, centre)
        means = intercept * (dense @ weights) / total
        dense -= means[:, None]
        solved = solve_by_dual_newton(dense * root, z, terms, lams, v[moving], goal)
        if np.isfinite(solved.gaps[0]):
            v[moving], v[-1] = solved.values[0], level - means @ solved.values[0]
            return np.asarray(level + v[moving] @ dense)
    matrix, offsets = block.sparse_columns(columns, centre, root)
    means = intercept * (matrix @ root) / total
    squares = type(matrix)((matrix.data**2, matrix.indices, matrix.indptr), matrix.shape) @ np.ones(len(root))
    norms = np.sqrt(np.maximum(squares - total * means**2, EPSILON * squares))
    v[moving] = new = solve_by_coordinate_descent(matrix, means, z, root, norms, terms, lams, v[moving], goal).values[0]
    v[-1] = level - (means - offsets) @ new
    return np.asarray(new @ matrix / np.where(root, root, 1) + level - means @ new)


def _common_shift(v: Floats, terms: Terms) -> Floats:
    """What to take from each column's coefficients of all classes to lower the penalty most. The loss cannot see it.

    The minimizer of Σₖ l1·|vₖ − t| + l2·(vₖ − t)²/2 is the median of the vₖ and of classes + 1 points about their mean.
    """
    slopes, l1, l2 = np.linspace(-1, 1, len(v) + 1)[:, None].round(12), terms.l1[0], terms.l2[0]
    points = np.where(l2 > 0, v.mean(axis=0) + slopes * l1 / np.where(l2, l2, 1), slopes * 1e300 * (l1 > 0))
    shift = np.median(np.vstack([v, points]), axis=0) * (l1 + l2 > 0)
    return np.asarray(shift.clip((v - terms.upper).max(axis=0), (v - terms.lower).min(axis=0)))
