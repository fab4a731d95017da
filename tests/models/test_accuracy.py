"""Ill-conditioned problems under default settings, against certified values and 80-digit arithmetic."""

import mpmath
import nist
import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import STORAGES, regression
from sklearn.model_selection import KFold
from truth import as_floats, exact_leave_one_out, exact_ridge

import shrinkage as sh


@pytest.mark.parametrize("name", nist.LIMITS)
@pytest.mark.parametrize("storage", ["C", "CSR", "blocks"])
def test_nist_within_one_digit_of_the_limit(data, name, storage):
    X, y, intercept, certified = nist.read(data, name)
    model = STORAGES[storage](sh.LeastSquares(fit_intercept=intercept), X, y)
    assert model.rank_ == X.shape[1]
    assert nist.digits([model.intercept_] * intercept + list(model.coef_), certified[:, 0]) > nist.LIMITS[name] - 1
    if certified[0, 1]:
        errors = [model.intercept_standard_error_] * intercept + list(model.standard_errors_)
        assert_allclose(errors, certified[:, 1], rtol=1e-6)


def hard(kind):
    rng = np.random.default_rng(1)
    n, d = (12, 20) if kind.startswith("wide") else (30, 6)
    X, y = regression(n, d, noise=0.1)
    if kind == "polynomial":
        x = rng.random((n, 1))
        return x ** np.arange(1, 12), np.sin(5 * x[:, 0]) + 0.01 * rng.normal(size=n)
    if kind == "singletons":
        return np.column_stack([X, np.eye(n)[:, :3]]), y
    if kind == "outlier":
        X[0, 0] = 1e9
    if kind.endswith("scales"):
        X = X * rng.permutation(np.logspace(-6, 6, d))
    if kind == "wide, few large":
        X = X * np.where(np.arange(d) < 3, 1e12, 1)
    if kind == "wide, repeated rows":
        X[1] = X[0]
    return X + 1e9 * kind.endswith("offset"), y


KINDS = ["polynomial", "scales", "offset", "singletons", "outlier", "wide", "wide scales", "wide offset"]
KINDS += ["wide, few large", "wide, repeated rows"]


def spreads(X, standardize):
    return (X - X[0]).std(axis=0) if standardize else np.ones(X.shape[1])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("lam", [1, 1e-5, 1e-10, 1e-16])
def test_ridge(kind, standardize, lam):
    X, y = hard(kind)
    exact = as_floats(exact_ridge(X, y, len(y) * lam * spreads(X, standardize) ** 2))[1:] * spreads(X, True)
    fixed = sh.Ridge(lam=lam, standardize=standardize).fit(X, y).coef_
    on_path = sh.Ridge(standardize=standardize).path(X, y, [10, lam]).coefs[1]
    assert_allclose(fixed * spreads(X, True), exact, rtol=0, atol=1e-8 * np.abs(exact).max())
    assert_allclose(on_path * spreads(X, True), exact, rtol=0, atol=1e-6 * np.abs(exact).max())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("standardize", "lam"), [(True, 1e-3), (True, 1e-16), (False, 1e-9)])
def test_leave_one_out(kind, standardize, lam):
    X, y = hard(kind)
    exact = exact_leave_one_out(X, y, len(y) * lam * spreads(X, standardize) ** 2)
    model = sh.Ridge(lam=[lam], standardize=standardize).fit(X, y)
    assert model.cv_.leave_one_out
    assert model.cv_.error[0] == pytest.approx(np.mean(exact**2), rel=1e-5)
    assert_allclose(model.spread_.sizes[:, 0], np.sort(np.abs(exact)), rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("kind", ["polynomial", "scales", "offset", "singletons", "wide"])
@pytest.mark.parametrize("prior", [1.0, 1e12])
def test_posterior(kind, prior):
    X, y = hard(kind)
    model = sh.BayesianRegression(0, prior, 1.0).fit(X, y)
    with mpmath.workdps(80):
        A = mpmath.matrix(np.column_stack([np.ones(len(X)), X]).tolist())
        covariance = (A.T * A + mpmath.diag([0] + [1 / prior] * X.shape[1])) ** -1
        deviations = np.sqrt(as_floats(covariance[j, j] for j in range(1, A.cols)))
        predictive = np.sqrt(as_floats(1 + (A[i, :] * covariance * A[i, :].T)[0] for i in range(5)))
    assert_allclose(model.coef_std_, deviations, rtol=1e-6)
    assert_allclose(model.predict(X[:5], return_std=True)[1], predictive, rtol=1e-6)
    mean = as_floats(exact_ridge(X, y, np.full(X.shape[1], 1 / prior)))[1:]
    assert_allclose((model.coef_ - mean) / deviations, 0, atol=1e-8)


def test_a_vague_prior_leaves_only_noise_at_the_training_rows_of_wide_data():
    X, y = regression(10, 300)
    assert_allclose(sh.BayesianRegression(0, 1e14, 1.0).fit(X, y).predict(X, return_std=True)[1], np.sqrt(2))


@pytest.mark.parametrize("trouble", ["nearly perfect", "outlier in y", "outlier in X", "outlying row"])
@pytest.mark.parametrize("storage", ["C", "blocks"])
def test_held_out_errors_from_summaries(trouble, storage):
    X, y = regression(60, 4, noise=1e-9 if trouble == "nearly perfect" else 1)
    y[7] += 1e9 * (trouble == "outlier in y")
    X[7] += 1e9 * np.array([trouble == "outlier in X", 0, 0, 0]) + 1e9 * (trouble == "outlying row")
    folds, errors = list(KFold(4).split(X)), []
    for train, test in folds:
        with mpmath.workdps(80):
            fit = exact_ridge(X[train], y[train], np.zeros(4))
            errors.append(np.mean(as_floats(y[i] - mpmath.fdot([1.0, *X[i]], fit) for i in test) ** 2))
    for model in sh.Ridge(lam=[0], cv=folds), sh.Lasso(lam=[0], cv=folds):
        assert STORAGES[storage](model, X, y).cv_.error[0] == pytest.approx(np.mean(errors), rel=1e-5)


@pytest.mark.parametrize("lam", [1e-4, 1e-8, 1e-12])
def test_lasso_on_a_polynomial_of_order_fifteen(lam):
    """Solved again in 80 digits on the returned support, the signs hold and no other column wants to enter."""
    rng = np.random.default_rng(0)
    x = rng.random((40, 1))
    X, y = x ** np.arange(1, 16), np.sin(6 * x[:, 0]) + 0.05 * rng.normal(size=40)
    coef = sh.Lasso(lam=lam, standardize=False, fit_intercept=False).fit(X, y).coef_
    with mpmath.workdps(80):
        A, target = mpmath.matrix(X[:, coef != 0].tolist()), mpmath.matrix(y.tolist())
        exact = mpmath.lu_solve(A.T * A, A.T * target - mpmath.matrix((40 * lam * np.sign(coef[coef != 0])).tolist()))
        gradients = as_floats(mpmath.matrix(X.T.tolist()) * (target - A * exact))
    assert_allclose(coef[coef != 0], as_floats(exact), rtol=1e-5)
    assert np.abs(gradients).max() <= 40 * lam * (1 + 1e-9)
