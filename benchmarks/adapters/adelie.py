"""adelie. Its own cross-validation takes neither folds nor a grid, so held-out rows get weight zero."""

import adelie as ad
import numpy as np
from scipy import sparse

from benchmarks.adapters.common import cores, tuned_by_hand
from benchmarks.exchange import Answer


def options(problem, tol):
    accuracy = {} if tol is None else {"tol": tol, "max_iters": 10**9, "early_exit": False}
    if tol is not None and problem.loss != "squared":
        accuracy["irls_tol"] = tol  # Their defaults are equal too.
    lams = problem.lams.astype(problem.X.dtype)
    return {"lmda_path": lams, "alpha": problem.l1_ratio, "progress_bar": False, **accuracy}


def path(problem, tol=None, rows=None):
    weights, threads = problem.weights, cores(problem)
    if rows is not None:
        weights, threads = np.zeros_like(problem.y), 1
        weights[rows] = 1
    matrix = ad.matrix.sparse if sparse.issparse(problem.X) else ad.matrix.dense
    family = {"squared": ad.glm.gaussian, "logistic": ad.glm.binomial, "poisson": ad.glm.poisson}[problem.loss]
    loss = family(problem.y, weights=weights)
    state = ad.grpnet(matrix(problem.X, n_threads=threads), loss, n_threads=threads, **options(problem, tol))
    return Answer(state.betas, state.intercepts, state.lmdas)


fixed = path


def tune(problem, tol=None):
    return tuned_by_hand(problem, lambda rows: path(problem, tol, rows))
