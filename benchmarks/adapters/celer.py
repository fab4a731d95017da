"""celer. Its own `LassoCV` cannot be built with scikit-learn 1.9."""

import celer
import numpy as np

from benchmarks.adapters.common import centred, implicit_centring, only, tuned_by_hand
from benchmarks.exchange import Answer


def _options(problem, tol):
    accuracy = {} if tol is None else {"tol": tol, "max_iter": 1000, "max_epochs": 10**7}
    return {"positive": problem.bounds == (0, np.inf), **accuracy}


def path(problem, tol=None):
    X, y, x_mean, y_mean = centred(problem)
    lams = problem.lams.astype(X.dtype)
    weights = np.ones(X.shape[1], X.dtype)  # Its default is float64, whatever X is.
    options = _options(problem, tol) | implicit_centring(X, x_mean)
    found = celer.celer_path(X, y, "lasso", alphas=lams, l1_ratio=problem.l1_ratio, prune=1, weights=weights, **options)
    return Answer(found[1].T, y_mean - x_mean @ found[1], problem.lams)


fixed = path


def tune(problem, tol=None):
    return tuned_by_hand(problem, lambda rows: path(only(problem, rows), tol))
