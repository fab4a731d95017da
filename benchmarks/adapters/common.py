"""What a careful user would write around a peer that lacks an intercept or cannot be given folds."""

import multiprocessing
import os
from dataclasses import replace

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.exchange import Answer
from benchmarks.problems import half_deviances

# Below this many entries in X, starting threads or processes costs a peer more than it gains.
PARALLEL_ENTRIES = 200_000


def cores(problem):
    return os.cpu_count() if problem.X.size >= PARALLEL_ENTRIES else 1


def centred(problem):
    """X and y with the intercept and row weights folded in, then their means. Sparse X stays as it is."""
    X, y, weights = problem.X, problem.y, problem.weights
    if sparse.issparse(X):
        return X.tocsc(), y - y.mean(), np.asarray(X.mean(axis=0)).ravel(), y.mean()
    share = (np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()).astype(X.dtype)
    x_mean, y_mean = share @ X, share @ y
    X, y = X - x_mean, y - y_mean
    if weights is not None:
        root = np.sqrt(share * len(y))
        X *= root[:, None]
        y *= root
    return X, y, x_mean, y_mean


def implicit_centring(X, x_mean):
    """The arguments with which scikit-learn's and celer's paths centre a sparse X."""
    return {"X_offset": x_mean, "X_scale": np.ones_like(x_mean)} if sparse.issparse(X) else {}


def only(problem, rows):
    """The problem on some rows; None means all."""
    return problem if rows is None else replace(problem, X=problem.X[rows], y=problem.y[rows])


def tuned_by_hand(problem, path_on):
    """Cross-validate `path_on(rows) -> Answer`, with the folds on forked processes."""
    global _job
    _job = problem, path_on
    splits = range(len(problem.folds))
    if cores(problem) == 1:
        errors = [_held_out_error(k) for k in splits]
    else:
        with threadpool_limits(1), multiprocessing.get_context("fork").Pool(cores(problem)) as pool:
            errors = pool.map(_held_out_error, splits, chunksize=1)
    full = path_on(None)
    return Answer(full.coefs, full.intercepts, full.lams, pooled(problem, errors))


def pooled(problem, errors):
    """The mean deviance over all held-out rows, from one curve a fold."""
    return np.average(errors, axis=0, weights=[len(test) for _, test in problem.folds])


def _held_out_error(k):
    problem, path_on = _job
    train, test = problem.folds[k]
    path = path_on(train)
    predictions = problem.X[test] @ path.coefs.T
    if sparse.issparse(predictions):
        predictions = predictions.toarray()
    errors = 2 * half_deviances(problem.loss, problem.y[test], (predictions + path.intercepts)[..., None]).mean(axis=0)
    return np.pad(errors, (0, len(problem.lams) - len(errors)), mode="edge")  # A path may exit early.
