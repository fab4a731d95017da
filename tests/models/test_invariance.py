"""One table of models against one table of storages: what should change nothing, changes nothing."""

from functools import partial

import dask.array as da
import numpy as np
import pytest
from loss_problems import LOSSES, model_for, sample
from numpy.testing import assert_allclose
from problems import STORAGES, regression

import shrinkage as sh

LAMS = [1.0, 0.3, 0.05]
MEMBERS = [sh.Ridge(), sh.Lasso(lam=LAMS), sh.OrthogonalMatchingPursuit(max_size=4)]
MODELS = {
    "least squares": sh.LeastSquares,
    "ridge": sh.Ridge,
    "ridge budget": partial(sh.Ridge, budget=0.5),
    "lasso": sh.Lasso,
    "relaxed lasso": partial(sh.Lasso, lam=LAMS, relax=True),
    "elastic net": partial(sh.ElasticNet, lam=LAMS, l1_ratio=[0.2, 0.8]),
    "bayesian": partial(sh.BayesianRegression, noise_variance=1.0, frequency_weights=True),
    "stepwise": partial(sh.ForwardStepwise, max_size=6),
    "matching pursuit": partial(sh.OrthogonalMatchingPursuit, max_size=6),
    "best subset": partial(sh.BestSubset, max_size=2),
    "average": partial(sh.Average, MEMBERS),
    "stack": partial(sh.Stack, MEMBERS),
    "select best": partial(sh.SelectBest, MEMBERS),
}


@pytest.fixture(params=[(40, 1), (45, 7), (36, 50), (33, 560)], ids=str)
def problem(request):
    X, y = regression(*request.param, seed=request.param[1], noise=2)
    return X, y, np.arange(len(y)) % 3


@pytest.fixture(params=MODELS.values(), ids=MODELS)
def make(request):
    return lambda folds: request.param(cv=[(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(3)])


def assert_same(first, second, coefs=lambda coef: coef):
    assert_allclose(coefs(second.coef_), first.coef_, rtol=0, atol=1e-7 * np.abs(first.coef_).max())
    assert second.held_out_error_ == pytest.approx(first.held_out_error_, rel=1e-7)


def test_storage(make, problem):
    X, y, folds = problem
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    first, *others = (fit(make(folds), X, y, weights) for fit in STORAGES.values())
    for other in [*others, make(folds).fit(da.from_array(X, (20, -1)), y, weights)]:
        assert_same(first, other)


def test_row_and_column_order(make, problem):
    X, y, folds = problem
    rows, columns = (np.random.default_rng(0).permutation(size) for size in X.shape)
    shuffled = make(folds[rows]).fit(X[rows][:, columns], y[rows])
    assert_same(make(folds).fit(X, y), shuffled, lambda coef: coef[np.argsort(columns)])


def test_units_and_shifts(make, problem):
    X, y, folds = problem
    rng = np.random.default_rng(0)
    units = 10.0 ** rng.uniform(-6, 6, X.shape[1]) * rng.choice([-1, 1], X.shape[1])
    moved = make(folds).fit((X + 1e3 * rng.normal(size=X.shape[1])) * units, y + 1e4)
    assert_same(make(folds).fit(X, y), moved, lambda coef: coef * units)


def test_weights_equal_repeats(make, problem):
    X, y, folds = problem
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    rows = np.repeat(np.arange(len(y)), counts)
    assert_same(make(folds).fit(X, y, counts), make(folds[rows]).fit(X[rows], y[rows]))


def test_offsets_that_dwarf_the_spread(make, problem):
    X, y, folds = problem
    X = (X * 1024).round() / 1024  # so that adding the offset is exact
    assert_same(make(folds).fit(X, y), make(folds).fit(X + 1e9, y))


@pytest.mark.parametrize(
    ("loss", "tasks", "shape"),
    [
        ("squared", False, (45, 7)),
        ("squared", True, (45, 7)),
        ("squared", False, (33, 560)),
        ("stepwise", False, (45, 7)),
        ("poisson", False, (45, 7)),
        ("logistic", False, (36, 210)),
        ("multinomial", True, (45, 7)),
    ],
    ids=str,
)
def test_groups(loss, tasks, shape):
    (X, y), rng = sample("huber" if loss in ("squared", "stepwise") else loss, *shape), np.random.default_rng(0)
    X, folds, counts = (X * 1024).round() / 1024, np.arange(len(y)) % 3, rng.integers(0, 4, len(y))
    labels, several = rng.integers(shape[1] // 2, size=shape[1]), tasks and loss == "squared"
    y = np.column_stack([y, X[:, 1] - y]) if several else y

    def make(folds=folds, labels=labels):
        cv = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(3)]
        if loss == "stepwise":
            return sh.ForwardStepwise(2, column_groups=labels, cv=cv)
        return model_for(loss, lam=[0.08, 0.04], column_groups=labels, multi_task=tasks, cv=cv, tol=1e-11)

    first = make().fit(X, y, counts)
    assert first.coef_.any()
    for storage in "F", "CSR", *["blocks"] * (not several):
        assert_same(first, STORAGES[storage](make(), X, y, counts))
    assert_same(first, make().fit(da.from_array(X, (20, -1)), y, counts))
    rows, columns = rng.permutation(np.repeat(np.arange(len(y)), counts)), rng.permutation(shape[1])
    shuffled = make(folds[rows], labels[columns]).fit(X[rows][:, columns], y[rows])
    assert_same(first, shuffled, lambda c: c[..., np.argsort(columns)])
    units = 2.0 ** rng.integers(-20, 20, shape[1]) * rng.choice([-1, 1], shape[1])
    assert_same(first, make().fit((X + 1e9) * units, y, counts), lambda coef: coef * units)


# Under other losses a fold's fit stops at `tol`, so it is tightened for held-out errors to agree as closely.
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("ratio", "shape"), [(0, (45, 7)), (1, (45, 7)), (0.5, (36, 210))], ids=str)
def test_other_losses(loss, ratio, shape):
    (X, y), rng = sample(loss, *shape), np.random.default_rng(0)
    X, folds, counts = (X * 1024).round() / 1024, np.arange(len(y)) % 3, rng.integers(0, 4, len(y))

    def make(folds=folds):
        cv = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(3)]
        return model_for(loss, ratio, lam=[0.3, 0.1], cv=cv, tol=1e-11, **given)

    given = {"threshold": 1.0} if loss == "huber" and shape[1] > shape[0] else {}  # Its pilot has folds of its own.
    first = make().fit(X, y, counts)
    for storage in "F", "CSR", "blocks":
        assert_same(first, STORAGES[storage](make(), X, y, counts))
    rows, columns = rng.permutation(np.repeat(np.arange(len(y)), counts)), rng.permutation(shape[1])
    assert_same(first, make(folds[rows]).fit(X[rows][:, columns], y[rows]), lambda c: c[..., np.argsort(columns)])
    units = 2.0 ** rng.integers(-20, 20, shape[1]) * rng.choice([-1, 1], shape[1])
    assert_same(first, make().fit((X + 1e9) * units, y, counts), lambda coef: coef * units)
