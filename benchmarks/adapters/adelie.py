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
    if problem.group_size > 1:  # Its default penalty is the root of a group's size too.
        accuracy["groups"] = np.arange(0, problem.X.shape[1], problem.group_size)
    return {"lmda_path": lams, "alpha": problem.l1_ratio, "progress_bar": False, **accuracy}


def path(problem, tol=None, rows=None):
    weights, threads = problem.weights, cores(problem)
    if rows is not None:
        weights, threads = np.zeros_like(problem.y), 1
        weights[rows] = 1
    matrix = ad.matrix.sparse if sparse.issparse(problem.X) else ad.matrix.dense
    if problem.tasks > 1:
        return _multi_task(problem, tol, matrix(problem.X, n_threads=threads), threads)
    family = {"squared": ad.glm.gaussian, "logistic": ad.glm.binomial, "poisson": ad.glm.poisson}[problem.loss]
    loss = family(problem.y, weights=weights)
    state = ad.grpnet(matrix(problem.X, n_threads=threads), loss, n_threads=threads, **options(problem, tol))
    return Answer(state.betas, state.intercepts, state.lmdas)


def _multi_task(problem, tol, X, threads):
    """Its loss is the mean over the tasks, and its coefficients lie column after column."""
    tasks, d = problem.tasks, problem.X.shape[1]
    given = options(problem, tol) | {"penalty": np.full(d, 1 / tasks), "n_threads": threads}
    state = ad.grpnet(X, ad.glm.multigaussian(np.ascontiguousarray(problem.y)), **given)
    coefs = state.betas.toarray().reshape(-1, d, tasks).swapaxes(1, 2)
    return Answer(coefs, state.intercepts, state.lmdas)


fixed = path


def tune(problem, tol=None):
    return tuned_by_hand(problem, lambda rows: path(problem, tol, rows))
