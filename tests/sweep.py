"""Optimality over seeded problems of every kind, model and storage. `python tests/sweep.py 100000` is the long run."""

import sys
import warnings
from collections import Counter

import numpy as np
from problems import STORAGES, random_problem
from truth import Objective

import shrinkage as sh

MODELS = {
    "Lasso": (1.0, lambda lam, **shared: sh.Lasso(lam=lam, **shared)),
    "ElasticNet": (0.5, lambda lam, **shared: sh.ElasticNet(lam=lam, **shared)),
    "Ridge": (0.0, lambda lam, **shared: sh.Ridge(lam=lam, **shared)),
    "LeastSquares": (0.0, lambda lam, **shared: sh.LeastSquares(**shared)),
}


def check(seed):
    """Fit one problem, and assert its optimality conditions and its certificate."""
    rng = np.random.default_rng(seed)
    kind, X, y, weights, shared = random_problem(rng, large=seed % 25 == 0)
    name, storage = rng.choice(list(MODELS)), rng.choice(list(STORAGES))
    ratio, make = MODELS[name]
    truth = Objective(X, y, ratio, weights, unit_free=name == "ElasticNet", **shared)
    reach = np.where(truth.s > 0, truth.spread / np.where(truth.s > 0, truth.s, 1), 0).max() or 1
    top = reach * np.sqrt(2 * truth.null) if ratio else reach**2
    lam = (
        0.0
        if name == "LeastSquares" or rng.random() < 0.05
        else top * 10 ** rng.choice([rng.uniform(-3, 0.5), rng.uniform(-14, 0)])
    )
    label = f"{name}, {kind} {X.shape}, {storage}, lam {lam / (top or 1):.1e} of the top, {shared.keys()}"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            model = STORAGES[storage](make(lam, **shared), X, y, weights)
    except Exception as error:
        raise AssertionError(f"{label}: {error!r}") from error
    assert (violation := truth.violation(lam, model.coef_, model.intercept_)) < 1e-9, f"{label}: {violation:.1e}"


if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    outcomes = Counter()
    for seed in range(first, first + count):
        try:
            check(seed)
            outcomes["passed"] += 1
        except AssertionError as failure:
            outcomes["failed"] += 1
            print(f"seed {seed}: {failure}", flush=True)
    print(f"{outcomes['passed']} passed, {outcomes['failed']} failed")
    sys.exit(bool(outcomes["failed"]))
