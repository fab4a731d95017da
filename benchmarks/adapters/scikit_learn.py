"""scikit-learn. Its ridge `alpha` is lam times the number of rows."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy import sparse
from sklearn import linear_model as lm
from sklearn.ensemble import StackingRegressor

from benchmarks.adapters.common import centred, cores, implicit_centring, pooled
from benchmarks.exchange import Answer


def _options(problem, tol):
    accuracy = {} if tol is None else {"tol": tol, "max_iter": 10**8}
    return {"l1_ratio": problem.l1_ratio, "positive": problem.bounds == (0, np.inf), **accuracy}


def _fitted(model, problem):
    model.fit(problem.X, problem.y)
    return Answer(model.coef_, model.intercept_)


def path(problem, tol=None):
    X, y, x_mean, y_mean = centred(problem)
    options = _options(problem, tol) | implicit_centring(X, x_mean)
    # Its checks run again at every lam and would be most of a small path's time, so their work is done here.
    options["precompute"] = False
    if not sparse.issparse(X):
        if X.shape[0] > X.shape[1] and problem.tasks == 1:  # Its multi-task solver has no Gram form.
            options |= {"precompute": X.T @ X, "Xy": y @ X}
        else:
            X, y = np.asfortranarray(X), np.asfortranarray(y)
    _, coefs, _ = lm.enet_path(X, y, alphas=problem.lams, check_input=False, **options)
    coefs = np.moveaxis(coefs, -1, 0)
    return Answer(coefs, y_mean - coefs @ x_mean, problem.lams)


def fixed(problem, tol=None, solver=None):
    if problem.loss == "logistic":
        accuracy = {} if tol is None else {"tol": tol, "max_iter": 10**6}
        model = lm.LogisticRegression(C=1 / (len(problem.y) * problem.lams[0]), solver=solver or "lbfgs", **accuracy)
        return replace(_fitted(model, problem), lams=problem.lams)
    model = lm.ElasticNet(alpha=problem.lams[0], **_options(problem, tol)).fit(problem.X, problem.y)
    return Answer(model.coef_, model.intercept_, problem.lams)


def tune(problem, tol=None):
    options = _options(problem, tol)
    model = lm.ElasticNetCV(alphas=problem.lams, cv=problem.folds, n_jobs=cores(problem), **options)
    model.fit(problem.X, problem.y)
    return Answer(model.coef_, model.intercept_, model.alpha_, pooled(problem, model.mse_path_.T))


def leave_one_out(problem):
    n = len(problem.y)
    model = lm.RidgeCV(alphas=n * problem.lams).fit(problem.X, problem.y)
    return Answer(model.coef_, model.intercept_, model.alpha_ / n)


def huber(problem):
    """It estimates the scale jointly, so its objective is not ours. It stops at its default of 100 steps."""
    return _fitted(lm.HuberRegressor(alpha=len(problem.y) * problem.lams[0]), problem)


def least_squares(problem):
    return _fitted(lm.LinearRegression(), problem)


def bayesian(problem):
    return _fitted(lm.BayesianRidge(), problem)


def stack(problem):
    """Members and stack use five folds, their default, where ours use ten."""
    members = [lm.RidgeCV(np.geomspace(1e-2, 1e6, 100)), lm.LassoCV(), lm.OrthogonalMatchingPursuitCV()]
    named = [(type(member).__name__, member) for member in members]
    model = StackingRegressor(named, lm.LinearRegression(positive=True), n_jobs=cores(problem))
    combiner = model.fit(problem.X, problem.y).final_estimator_
    coefs, intercepts = zip(*((m.coef_, m.intercept_) for m in model.estimators_), strict=True)
    return Answer(combiner.coef_ @ coefs, combiner.coef_ @ intercepts + combiner.intercept_)


@lru_cache(1)
def _predictor(problem):
    return lm.Ridge(alpha=len(problem.y) * problem.lams[0]).fit(problem.X, problem.y)


def prepare(task, problem):
    if task == "predict":
        _predictor(problem)


def predict(problem):
    return Answer(predictions=_predictor(problem).predict(problem.X))
