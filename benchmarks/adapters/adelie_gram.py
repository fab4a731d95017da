"""adelie's covariance solver, handed NumPy's XᵀX. Forming the product is part of its time."""

import adelie as ad
import numpy as np

from benchmarks.adapters.adelie import options
from benchmarks.exchange import Answer


def path(problem, tol=None):
    X, y = problem.X, problem.y
    n = len(y)
    x_mean, y_mean = np.ones_like(y) @ X / n, y.mean()
    covariance = X.T @ X / n - np.outer(x_mean, x_mean)
    state = ad.gaussian_cov(covariance.T, (y - y_mean) @ X / n, **options(problem, tol))
    return Answer(state.betas, y_mean - state.betas @ x_mean, state.lmdas)
