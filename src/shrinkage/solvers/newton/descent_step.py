"""Newton's step by coordinate descent on the rows, as in glmnet, where a Hessian would be too costly to factor.

The quadratic model is weighted least squares on a working response. Classes take their steps independently.
"""

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.runtime.threads import parallel_map
from shrinkage.solvers.l1.coordinate_descent import solve_by_coordinate_descent
from shrinkage.solvers.l1.exact import Goal
from shrinkage.solvers.newton.iteration import Iterates
from shrinkage.solvers.newton.likelihood import Panel

# A row's curvature is at least this share of the mean, or its working response would swamp the others' digits.
LEAST_CURVATURE = 1e-6
# The inner problem's gap must fall to this share of the fit's error.
INNER_SHARE = 0.05


def descent_step(fits: Iterates, some: Indices, gradients: Floats, errors: Floats, rounds_left: Floats) -> Floats:
    block, likelihood, columns = fits.rows.source.block, fits.rows.likelihood, fits.rows.columns
    assert block is not None
    owners, v = fits.owners[some], fits.shaped(fits.v[some])

    def of_panel(panel: Panel) -> Floats:
        eta, weights = panel.predictors(v), panel.weights[owners, None]
        curvatures = likelihood.loss.curvature(panel.y, eta).own()
        residuals = likelihood.loss.evaluate(panel.y, eta).gradient
        own = eta if panel.offset is None else eta - panel.offset
        return np.array(np.broadcast_arrays(own, residuals, curvatures, weights))

    predictors, residuals, curvatures, weights = fits.rows.by_row(of_panel)
    aims = v.copy()

    def solve(place: tuple[int, ...]) -> None:
        fit, start = some[place[0]], v[place]
        terms = fits.terms.at(fit).at(place[1] * len(start) + np.arange(len(start)))
        moving, intercept = np.flatnonzero(terms.movable[:-1]), terms.movable[-1]
        curvature = np.maximum(curvatures[place], LEAST_CURVATURE * curvatures[place].mean())
        root = np.sqrt(weights[place] * curvature)
        total, response = root @ root, root * (predictors[place] + residuals[place] / curvature)
        matrix, offsets = block.sparse_columns(columns[moving], likelihood.centre, root)
        means, level = intercept * (matrix @ root) / total, intercept * (root @ response) / total
        squares = (matrix * matrix).sum(axis=1)
        norms = np.sqrt(np.maximum(squares - total * means**2, EPSILON * squares))
        goal = Goal(2 * fits.nulls[fit], INNER_SHARE * min(errors[place[0]], 0.1))
        data = matrix, means, response - level * root, root, norms, terms.at(moving), fits.lams[fit, None]
        aims[place][moving] = new = solve_by_coordinate_descent(*data, start[moving], goal).values[0]
        aims[place][-1] = level - (means - offsets) @ new

    parallel_map(solve, list(np.ndindex(v.shape[:2])), np.inf)
    return aims.reshape(len(some), -1)
