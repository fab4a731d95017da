"""skglm, for the lasso."""

from dataclasses import replace

import skglm

from benchmarks.adapters.common import only, tuned_by_hand
from benchmarks.exchange import Answer


def path(problem, tol=None):
    accuracy = {} if tol is None else {"tol": tol, "max_iter": 1000, "max_epochs": 10**6}
    solution = skglm.Lasso(**accuracy).path(problem.X, problem.y, problem.lams)[1]  # (columns + 1, lams)
    return Answer(solution[:-1].T, solution[-1], problem.lams)


fixed = path


def tune(problem, tol=None):
    return tuned_by_hand(problem, lambda rows: path(only(problem, rows), tol))


def prepare(task, problem):
    """Compile on a corner of the data: skglm has no disk cache."""
    path(replace(problem, X=problem.X[:50, :10], y=problem.y[:50], lams=problem.lams[-1:]))
