"""Budgets, degrees of freedom, dual coefficients, several targets, and what a fitted model can tell."""

import coverage_study
import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import STORAGES, regression
from scipy import stats
from scipy.optimize import linprog

import shrinkage as sh

SHAPES = [(80, 10), (25, 60), (30, 600)]


@pytest.mark.parametrize("model", [sh.Ridge, sh.Lasso])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("storage", ["C", "CSR"])
@pytest.mark.parametrize("lam", [1.0, 0.02])
def test_budget_and_lam_round_trip(model, shape, storage, lam):
    (X, y), weights = regression(*shape), np.random.default_rng(0).random(shape[0])
    shared = {"penalty_weights": np.r_[0, np.linspace(1, 2, shape[1] - 1)], "shrink_toward": 0.01}
    by_lam = STORAGES[storage](model(lam=lam, **shared), X, y, weights)
    by_budget = STORAGES[storage](model(budget=by_lam.budget_, **shared), X, y, weights)
    assert by_budget.lam_ == pytest.approx(lam, rel=1e-9)
    assert by_budget.budget_ == pytest.approx(by_lam.budget_, rel=1e-9)
    assert_allclose(by_budget.coef_, by_lam.coef_, atol=1e-9)


@pytest.mark.parametrize("model", [sh.Ridge, sh.Lasso])
@pytest.mark.parametrize("shape", SHAPES)
def test_slack_and_empty_budgets(model, shape):
    X, y = regression(*shape)
    slack = model(budget=1e6).fit(X, y)
    assert slack.lam_ == 0
    assert_allclose(slack.predict(X), sh.LeastSquares().fit(X, y).predict(X), atol=1e-8)
    assert model(budget=0.999 * slack.budget_).fit(X, y).lam_ > 0
    assert model(budget=1.001 * slack.budget_).fit(X, y).lam_ == 0
    assert_allclose(model(budget=0).fit(X, y).coef_, 0, atol=1e-30)


@pytest.mark.parametrize("lam", [0, 1e-14])
@pytest.mark.parametrize("columns", [100, 300, 600])
@pytest.mark.parametrize("seed", range(4))
def test_the_lasso_ends_at_the_exact_fit_of_least_l1_norm(seed, columns, lam):
    X, y = regression(30, columns, seed)
    A = ((X - X.mean(axis=0)) / X.std(axis=0))[1:]
    least = linprog(np.ones(2 * columns), A_eq=np.hstack([A, -A]), b_eq=(y - y.mean())[1:]).fun
    model = sh.Lasso(lam=lam).fit(X, y)
    assert model.budget_ == pytest.approx(least, rel=1e-10)
    assert np.count_nonzero(model.coef_) == 29


def test_budgets_and_degrees_of_freedom_can_be_tuned():
    X, y = regression(80, 10)
    assert sh.Lasso(budget=[0.1, 0.2, 1e3]).fit(X, y).lam_ == 0
    assert sh.Ridge(df=[1, 9, 2]).fit(X, y).df_ == pytest.approx(9)


@pytest.mark.parametrize("shape", SHAPES)
def test_degrees_of_freedom_are_the_trace_of_the_hat_matrix(shape):
    X, y = regression(*shape)
    p = np.r_[0, np.ones(shape[1] - 1)]
    model, A = sh.Ridge(df=4.5, penalty_weights=p).fit(X, y), stats.zscore(X)
    assert np.trace(A @ np.linalg.solve(A.T @ A + len(y) * model.lam_ * np.diag(p), A.T)) == pytest.approx(4.5)
    assert sh.Ridge(lam=model.lam_, penalty_weights=p).fit(X, y).df_ == pytest.approx(4.5) == model.df_


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("lam", [None, 0.5, 1e-13, 0])
@pytest.mark.parametrize("storage", ["C", "CSR"])
def test_dual_coefficients(shape, lam, storage):
    X, y = regression(*shape)
    plain = STORAGES[storage](sh.Ridge(lam=lam, fit_intercept=False, standardize=False), X, y)
    assert_allclose(X.T @ plain.dual_coef_, plain.coef_, atol=1e-8)
    weights, p = np.arange(shape[0]) % 4, np.r_[0, np.linspace(1, 2, shape[1] - 1)]
    model = STORAGES[storage](sh.Ridge(lam=lam, penalty_weights=p, shrink_toward=0.2), X, y, weights)
    centred = X - np.average(X, 0, weights)
    assert_allclose(
        centred.T @ model.dual_coef_, p * np.average(centred**2, 0, weights) * (model.coef_ - 0.2), atol=1e-8
    )


@pytest.mark.parametrize("model", [sh.Ridge, sh.Lasso, sh.ElasticNet])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("cv", [None, 4])
def test_several_targets_equal_one_at_a_time(model, shape, cv):
    X, y = regression(*shape)
    Y, lams = np.column_stack([y, 3 * X[:, 5] + y / 9, np.cos(9 * y)]), np.geomspace(10, 0.01, 12)
    alone = [model(lam=lams, cv=cv).fit(X, column) for column in Y.T]
    apart, shared = (model(lam=lams, cv=cv, per_target=each).fit(X, Y) for each in (True, False))
    assert_allclose(apart.lam_, [each.lam_ for each in alone])
    assert_allclose(apart.coef_, [each.coef_ for each in alone], atol=1e-9)
    assert_allclose(apart.predict_interval(X), np.stack([each.predict_interval(X) for each in alone], 1), atol=1e-7)
    assert_allclose(apart.path_.coefs, np.stack([each.path_.coefs for each in alone], 1), atol=1e-9)
    assert_allclose(shared.cv_.error, np.mean([each.cv_.error for each in alone], axis=0))
    assert_allclose(shared.predict(X), np.column_stack([model(lam=shared.lam_).fit(X, c).predict(X) for c in Y.T]))


@pytest.mark.parametrize("model", [sh.Ridge, sh.Lasso])
def test_each_target_meets_the_budget(model):
    X, y = regression(60, 6)
    assert_allclose(model(budget=0.5).fit(X, np.column_stack([y, 5 * y])).budget_, 0.5)


def test_least_squares_inference_is_the_textbooks():
    (X, y), new, weights = regression(30, 4), regression(5, 4, seed=1)[0], 1 + np.arange(30) % 3
    model = sh.LeastSquares(frequency_weights=True).fit(X, y, weights)
    A, target = np.repeat(np.column_stack([np.ones(30), X]), weights, axis=0), np.repeat(y, weights)
    inverse, degrees = np.linalg.inv(A.T @ A), len(A) - 5
    estimates = inverse @ A.T @ target
    noise = np.sum((target - A @ estimates) ** 2) / degrees
    errors, rows = np.sqrt(noise * inverse.diagonal()), np.column_stack([np.ones(5), new])
    assert_allclose([model.intercept_standard_error_, *model.standard_errors_], errors)
    assert_allclose(model.p_values_, 2 * stats.t.sf(np.abs(estimates / errors)[1:], degrees))
    spread = np.sqrt(noise * (1 + np.einsum("ij,jk,ik->i", rows, inverse, rows)))
    assert_allclose(model.predict_interval(new, 0.8).T, stats.t.interval(0.8, degrees, rows @ estimates, spread))


def test_undetermined_coefficients_have_no_standard_error():
    X, y = regression(30, 4)
    model = sh.LeastSquares().fit(np.column_stack([X, X[:, 0] - X[:, 1]]), y)
    assert np.isnan(model.standard_errors_[[0, 1, 4]]).all()
    assert_allclose(model.standard_errors_[2:4], sh.LeastSquares().fit(X, y).standard_errors_[2:])


@pytest.mark.parametrize("name", coverage_study.MODELS)
@pytest.mark.parametrize("shape", coverage_study.SHAPES)
def test_intervals_cover(name, shape):
    rows, coefficients = coverage_study.coverage(name, shape, repeats=100)
    assert rows == pytest.approx(0.9, abs=0.03)
    if "true prior" in name:
        assert [rows, coefficients] == pytest.approx([0.9, 0.9], abs=0.02)


def test_the_table_of_residuals_is_bounded():
    model = sh.Lasso().fit(*regression(60_000, 3))
    assert len(model.spread_.levels) == 1000
    assert np.diff(model.predict_interval(np.zeros((1, 3)))).item() == pytest.approx(2 * stats.norm.ppf(0.95), rel=0.02)


def test_explain_and_sensitivity():
    X, y = regression(50, 6)
    model = sh.Lasso(lam=0.1).fit(X, y)
    assert_allclose(model.explain(X), (X - X.mean(axis=0)) * model.coef_, atol=1e-12)
    for norm, worst in (2, model.coef_ / np.linalg.norm(model.coef_)), (np.inf, np.sign(model.coef_)):
        assert_allclose(model.predict(X + worst) - model.predict(X), model.sensitivity(norm))


def test_summaries_show_only_valid_inference_and_keep_text_as_text():
    pd = pytest.importorskip("pandas")
    X, y = regression(50, 2)
    frame = pd.DataFrame(X, columns=["<b>bold</b>", "red\x1b[31m"])
    plain, shrunk = sh.LeastSquares(cv=5).fit(frame, y).summary(), sh.Lasso().fit(frame, y).summary()
    assert "p-value" in str(plain)
    assert "p-value" not in str(shrunk)
    assert "training" in str(shrunk)
    assert "held-out" in str(shrunk)
    assert "\x1b" not in str(plain)
    assert "&lt;b&gt;bold" in plain._repr_html_()
