"""himalaya, with one penalty for all targets."""

import numpy as np
from himalaya.ridge import RidgeCV

from benchmarks.exchange import Answer


def many_targets(problem):
    # Its alpha is lam times the number of rows, and stays fixed from the folds to the final fit.
    n = len(problem.y)
    options = {"local_alpha": False}
    model = RidgeCV(n * problem.lams, fit_intercept=True, cv=problem.folds, solver_params=options)
    model.fit(problem.X, problem.y)
    return Answer(model.coef_.T, model.intercept_, np.asarray(model.best_alphas_) / n)
