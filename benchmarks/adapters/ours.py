"""shrinkage through its public names, at its default accuracy."""

from functools import lru_cache

import numpy as np

import shrinkage as sh
from benchmarks.exchange import Answer


def _penalized(problem, **options):
    if problem.bounds is not None:
        options["bounds"] = problem.bounds
    if problem.group_size > 1:
        options["column_groups"] = np.arange(problem.X.shape[1]) // problem.group_size
    options["multi_task"] = problem.tasks > 1
    if problem.loss in ("logistic", "multinomial"):
        return sh.LogisticRegression(l1_ratio=problem.l1_ratio, standardize=False, **options)
    options["loss"] = problem.loss
    if problem.l1_ratio == 1:
        return sh.Lasso(standardize=False, **options)
    return sh.ElasticNet(l1_ratio=problem.l1_ratio, standardize=False, **options)


def _fitted(model, problem):
    model.fit(problem.X, problem.y)
    return Answer(model.coef_, model.intercept_, getattr(model, "lam_", None))


def path(problem):
    found = _penalized(problem).path(problem.X, problem.y, lams=problem.lams, sample_weight=problem.weights)
    return Answer(found.coefs, found.intercepts, found.lams)


def fixed(problem):
    return _fitted(_penalized(problem, lam=float(problem.lams[0])), problem)


def tune(problem):
    model = _penalized(problem, lam=problem.lams, cv=problem.folds).fit(problem.X, problem.y)
    return Answer(model.path_.coefs, model.path_.intercepts, model.path_.lams, model.cv_.error)


def relax(problem):
    return _fitted(_penalized(problem, lam=problem.lams, cv=problem.folds, relax=True), problem)


def leave_one_out(problem):
    return _fitted(sh.Ridge(lam=problem.lams, standardize=False), problem)


def many_targets(problem):
    return _fitted(sh.Ridge(lam=problem.lams, cv=problem.folds, standardize=False), problem)


def huber(problem):
    return _fitted(sh.Ridge(lam=float(problem.lams[0]), loss="huber", standardize=False), problem)


def least_squares(problem):
    return _fitted(sh.LeastSquares(), problem)


def bayesian(problem):
    return _fitted(sh.BayesianRegression(), problem)


def stepwise(problem):
    return _fitted(sh.ForwardStepwise(size=problem.size), problem)


def best_subset(problem):
    model = sh.BestSubset(criterion="bic").fit(problem.X, problem.y)
    return Answer(model.path_.coefs, model.path_.intercepts)


def stack(problem):
    return _fitted(sh.Stack([sh.Ridge(), sh.Lasso(), sh.OrthogonalMatchingPursuit()]), problem)


@lru_cache(1)
def _predictor(problem):
    return sh.Ridge(lam=float(problem.lams[0]), standardize=False).fit(problem.X, problem.y)


def prepare(task, problem):
    if task == "predict":
        _predictor(problem)


def predict(problem):
    return Answer(predictions=_predictor(problem).predict(problem.X))
