"""glum, whose cross-validation takes folds and a grid but keeps only the chosen fit to all rows."""

import numpy as np
from glum import GeneralizedLinearRegressor

from benchmarks.adapters.common import only, tuned_by_hand
from benchmarks.exchange import Answer


def path(problem, tol=None):
    accuracy = {} if tol is None else {"gradient_tol": tol, "max_iter": 10_000}
    family = {"logistic": "binomial"}.get(problem.loss, problem.loss)
    model = GeneralizedLinearRegressor(
        family=family, alpha=list(problem.lams), alpha_search=True, l1_ratio=problem.l1_ratio, **accuracy
    ).fit(problem.X, problem.y)
    return Answer(np.asarray(model.coef_path_), np.asarray(model.intercept_path_), problem.lams)


def tune(problem, tol=None):
    return tuned_by_hand(problem, lambda rows: path(only(problem, rows), tol))
