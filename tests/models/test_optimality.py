"""Fits satisfy the objective's optimality conditions, and agree with an independent convex solver."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
import sweep
from numpy.testing import assert_allclose
from problems import STORAGES, regression
from scipy.optimize import nnls
from truth import Objective

import shrinkage as sh

RATIOS = {sh.Ridge: 0.0, sh.Lasso: 1.0, sh.ElasticNet: 0.5}


@pytest.mark.parametrize("first", range(0, 2000, 250))
def test_seeded_problems_of_every_kind(first):
    for seed in range(first, first + 250):
        sweep.check(seed)


@pytest.mark.parametrize("seed", [17225, 20071, 22800, 24500, 30336, 31925, 34325, 11107])
def test_problems_that_the_long_sweep_found_hard(seed):
    sweep.check(seed)


def test_a_path_whose_gram_route_runs_away_is_mended_quietly():
    sweep.check_path(10147)


def test_a_tiny_ridge_does_not_displace_free_columns_that_fit_exactly():
    sweep.check_penalized(1625, [320, 700])


def everything(d, rng):
    return {
        "penalty_weights": np.r_[0, np.inf, rng.uniform(0.5, 2, d - 2)],
        "shrink_toward": 0.1 * rng.normal(size=d),
        "bounds": (np.where(rng.random(d) < 0.3, 0.05, -np.inf), np.where(rng.random(d) < 0.3, 0.2, np.inf)),
    }


def convex_fit(truth, penalty, constraints=lambda w: []):
    w = cp.Variable(len(truth.s))
    loss = truth.shares @ cp.square(truth.target - truth.centred @ w) / 2
    lower = np.where(truth.fixed, np.clip(truth.c, truth.lower, truth.upper), truth.lower)
    upper = np.where(truth.fixed, lower, truth.upper)
    box = [w[j] >= lower[j] for j in np.flatnonzero(np.isfinite(lower))]
    box += [w[j] <= upper[j] for j in np.flatnonzero(np.isfinite(upper))]
    cp.Problem(cp.Minimize(loss + penalty(w)), box + constraints(w)).solve(
        cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11
    )
    return w.value


def sizes(truth, w):
    u = cp.multiply(truth.s, w - truth.c)
    return truth.p @ cp.abs(u), truth.p @ cp.square(u)


@pytest.mark.parametrize("model", RATIOS)
@pytest.mark.parametrize("shape", [(60, 8), (20, 40)])
@pytest.mark.parametrize("plain", [True, False])
def test_agreement_with_a_convex_solver(model, shape, plain):
    (X, y), rng = regression(*shape), np.random.default_rng(0)
    shared, weights = ({}, None) if plain else (everything(shape[1], rng), rng.random(shape[0]))
    truth = Objective(X, y, RATIOS[model], weights, unit_free=model is sh.ElasticNet, **shared)
    other = convex_fit(
        truth, lambda w: 0.2 * (truth.l1_ratio * sizes(truth, w)[0] + truth.quadratic * sizes(truth, w)[1] / 2)
    )
    assert_allclose(model(lam=0.2, **shared).fit(X, y, sample_weight=weights).coef_, other, atol=1e-6)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("model", [sh.Ridge, sh.Lasso])
@pytest.mark.parametrize("shape", [(60, 8), (20, 40)])
@pytest.mark.parametrize("plain", [True, False])
def test_budgets_agree_with_a_convex_solver(model, shape, plain):
    (X, y), rng = regression(*shape), np.random.default_rng(0)
    shared = {} if plain else everything(shape[1], rng)
    truth = Objective(X, y, RATIOS[model], **shared)
    budget = model(lam=0.5, **shared).fit(X, y).budget_
    other = convex_fit(truth, lambda w: 0, lambda w: [sizes(truth, w)[model is sh.Ridge] <= budget])
    assert_allclose(model(budget=budget, **shared).fit(X, y).coef_, other, atol=1e-4)


@pytest.mark.parametrize("bounds", [None, (0.1, 0.6)])
@pytest.mark.parametrize("shape", [(60, 8), (10, 25)])
@pytest.mark.parametrize("order", [0, 1, 2])
def test_penalty_matrices_agree_with_a_convex_solver(shape, order, bounds):
    X, y = regression(*shape)
    X[:, 3] = 0  # Only the penalty decides this coefficient.
    matrix, toward = np.diff(np.eye(shape[1]), order, axis=0), np.linspace(0, 1, shape[1]) ** 2
    truth = Objective(X, y, 0.0, bounds=bounds)
    truth.fixed[:] = False
    other = convex_fit(truth, lambda w: 0.3 * cp.sum_squares(matrix @ (w - toward)) / 2)
    model = sh.Ridge(lam=0.3, penalty_matrix=sp.csr_array(matrix), shrink_toward=toward, bounds=bounds).fit(X, y)
    assert_allclose(model.coef_, other, atol=1e-6)
    assert model.budget_ == pytest.approx(np.sum((matrix @ (model.coef_ - toward)) ** 2))


@pytest.mark.parametrize("shape", [(50, 8), (8, 30), (30, 600)])
@pytest.mark.parametrize("standardize", [True, False])
def test_least_squares_has_the_least_weighted_norm(shape, standardize):
    X, y = regression(*shape)
    X[:, 1] = 2 * X[:, 0] - X[:, 2]
    p = np.random.default_rng(0).uniform(0.5, 5, shape[1])
    model = sh.LeastSquares(standardize=standardize, penalty_weights=p, shrink_toward=0.3).fit(X, y)
    scales, centred = np.sqrt(p) * (X.std(axis=0) if standardize else 1), X - X.mean(axis=0)
    expected = 0.3 + np.linalg.pinv(centred / scales, rcond=1e-10) @ (y - y.mean() - 0.3 * centred.sum(axis=1)) / scales
    assert_allclose(model.coef_, expected, atol=1e-10)
    assert model.rank_ == min(shape[0], shape[1]) - 1


@pytest.mark.parametrize("storage", ["C", "CSR"])
@pytest.mark.parametrize("repeated", [0, 3])
@pytest.mark.parametrize("heavy", [False, True])
def test_wide_least_squares_with_free_columns_and_heavy_or_repeated_rows(storage, repeated, heavy):
    (X, y), weights = regression(20, 70), 1 + heavy * np.arange(20) % 3
    X[20 - repeated :] = X[:repeated]
    model = STORAGES[storage](
        sh.LeastSquares(penalty_weights=np.r_[0, 0, np.ones(68)], frequency_weights=True), X, y, weights
    )
    truth, roots = Objective(X, y, 0.0, weights), np.sqrt(weights)
    A, z = truth.centred / truth.spread * roots[:, None], truth.target * roots
    beside = np.eye(20) - A[:, :2] @ np.linalg.pinv(A[:, :2])
    held = np.linalg.pinv(beside @ A[:, 2:], rcond=1e-10) @ z
    expected = np.r_[np.linalg.pinv(A[:, :2]) @ (z - A[:, 2:] @ held), held] / truth.spread
    assert_allclose(model.coef_, expected, atol=1e-11)
    assert model.rank_ == 19 - repeated
    assert model.training_error_ == pytest.approx(2 * truth.value(0, expected), rel=1e-12, abs=1e-20)
    assert hasattr(model, "standard_errors_") == bool(heavy or repeated)


@pytest.mark.parametrize("apart", [1e-6, 1e-9, 1e-11])
def test_nearly_repeated_rows_of_wide_data_are_told_apart(apart):
    X, y = regression(20, 70)
    X[1] = X[0] + apart * np.random.default_rng(1).normal(size=70)
    model = sh.LeastSquares().fit(X, y)
    assert model.rank_ == 19
    assert_allclose(model.predict(X), y, atol=1e-13 / apart)


@pytest.mark.parametrize("strength", [{"lam": 1e32}, {"budget": 0}])
def test_a_huge_difference_penalty_leaves_one_common_slope(strength):
    X, y = regression(30, 5)
    model = sh.Ridge(penalty_matrix=np.diff(np.eye(5), axis=0), **strength).fit(X, y)
    assert_allclose(model.coef_, np.polyfit(X.sum(axis=1), y, 1)[0], rtol=1e-12)


@pytest.mark.parametrize("model", [sh.Ridge(lam=1.0), sh.LeastSquares()], ids=repr)
@pytest.mark.parametrize("free", [20, 150_000])
def test_bounds_on_very_wide_data_need_no_square_matrix(model, free):
    X, y = regression(30, 150_000)
    bounds = 0, np.where(np.arange(150_000) < free, np.inf, 0)
    model.set_params(bounds=bounds).fit(X, y)
    assert Objective(X, y, 0.0, bounds=bounds).violation(model.lam_, model.coef_, model.intercept_) < 1e-9


def test_bounded_least_squares_splits_duplicates_evenly():
    X, y = regression(40, 1, seed=1)
    slope = sh.LeastSquares().fit(X, y).coef_[0]
    assert_allclose(sh.LeastSquares(bounds=(-9, 9)).fit(np.hstack([X, X]), y).coef_, slope / 2, rtol=1e-12)


@pytest.mark.parametrize("shape", [(60, 80), (300, 400)])
def test_wide_non_negative_least_squares_is_unique_but_for_copies(shape):
    X, y = regression(*shape, noise=5)
    expected = nnls(X - X.mean(axis=0), y - y.mean())[0]
    assert_allclose(sh.LeastSquares(bounds=(0, np.inf)).fit(X, y).coef_, expected, atol=1e-11)
    expected[used := expected.argmax()] /= 2
    model = sh.LeastSquares(bounds=(0, np.inf)).fit(np.column_stack([X, X[:, used]]), y)
    assert_allclose(model.coef_, np.append(expected, expected[used]), atol=1e-11)


@pytest.mark.parametrize("seed", range(5))
def test_bounded_least_squares_has_the_least_norm(seed):
    X, y = regression(8, 30, seed)
    model, truth = sh.LeastSquares(bounds=(-0.05, np.inf)).fit(X, y), Objective(X, y, 0.0, bounds=(-0.05, np.inf))
    other = convex_fit(truth, lambda w: sizes(truth, w)[1], lambda w: [truth.centred @ (w - model.coef_) == 0])
    assert_allclose(model.coef_, other, atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "ratio", "shared"),
    [
        ((300, 40), 1.0, {}),
        ((400, 330), 1.0, {}),
        ((50, 1500), 1.0, {}),
        ((50, 1500), 1.0, {"bounds": (0, 0.3), "penalty_weights": np.r_[0, 0, np.ones(1498)]}),
        ((40, 1200), 0.02, {}),
        ((40, 1200), 0.02, {"penalty_weights": np.r_[0, 0, np.ones(1198)], "shrink_toward": 0.01}),
        ((40, 1200), 0.0, {"bounds": (0, np.inf)}),
    ],
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_point_of_a_path_is_optimal(shape, ratio, shared, dtype):
    X, y = regression(*shape, correlation=0.6)
    path = sh.ElasticNet(l1_ratio=ratio, **shared).path(X.astype(dtype), y)
    truth = Objective(X.astype(dtype), y, ratio, unit_free=True, **shared)
    assert path.gaps.max() < 1e-10
    assert max(truth.violation(*point) for point in zip(path.lams, path.coefs, path.intercepts, strict=True)) < 1e-9


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    X = sp.random_array((2200, 2600), density=0.01, random_state=rng, format="csc")
    return X, X @ rng.normal(size=2600) + rng.normal(size=2200), rng.random(2200)


@pytest.mark.parametrize(
    "shared", [{}, {"l1_ratio": 0.5, "bounds": (-1, 2), "penalty_weights": np.r_[0, np.ones(2599)]}]
)
def test_the_gap_bounds_the_error_with_over_a_thousand_sparse_non_zeros(counts, shared):
    X, y, weights = counts
    model, lams = sh.ElasticNet(**{"l1_ratio": 1} | shared), np.geomspace(0.3, 0.01, 12)
    path, exact = model.path(X, y, lams, weights), model.path(X.toarray(), y, lams, weights)
    truth = Objective(X, y, sample_weight=weights, unit_free=True, **{"l1_ratio": 1} | shared)
    assert np.count_nonzero(path.coefs[-1]) > 1000
    assert truth.violation(lams[-1], exact.coefs[-1], exact.intercepts[-1]) < 1e-10
    for lam, ours, best, gap in zip(lams, path.coefs, exact.coefs, path.gaps, strict=True):
        assert truth.value(lam, ours) - truth.value(lam, best) <= (gap + 1e-13) * truth.null <= 1.01e-6 * truth.null


@pytest.mark.parametrize("bounds", [None, (-1, 1)])
def test_descent_with_a_full_column_and_no_intercept(counts, bounds):
    X, y = sp.hstack([np.ones((2200, 1)), counts[0]], format="csr"), counts[1] + 5
    shared = {"fit_intercept": False, "bounds": bounds}
    ours, exact = (sh.Lasso(lam=0.01, **shared).fit(each, y).coef_ for each in (X, X.toarray()))
    truth = Objective(X, y, 1.0, **shared)
    assert np.count_nonzero(exact) > 1000
    assert truth.value(0.01, ours) - truth.value(0.01, exact) < 1e-6 * truth.null


def test_ridge_on_sparse_data_too_large_to_factor(counts):
    X, y, weights = counts
    shared = {"penalty_weights": np.r_[0, 0, np.inf, np.ones(2597)], "shrink_toward": 0.1}
    truth = Objective(X, y, 0.0, weights, **shared)
    for lam in 1.0, 1e-3, 0.0:
        model = sh.Ridge(lam=lam, **shared).fit(X, y, sample_weight=weights)
        assert truth.violation(lam, model.coef_, model.intercept_) < 1e-9
    assert_allclose(model.coef_, sh.LeastSquares(**shared).fit(X.toarray(), y, weights).coef_, atol=1e-5)


@pytest.mark.parametrize("storage", ["C", "CSC", "blocks"])
@pytest.mark.parametrize("shape", [(80, 12), (40, 620)])
@pytest.mark.parametrize("bounds", [None, (-1.2, 1.2)])
def test_the_relaxed_lasso_blends_with_the_refit(storage, shape, bounds):
    X, y = regression(*shape, used=3, noise=0.2)
    model = STORAGES[storage](sh.Lasso(lam=0.4, relax=True, bounds=bounds), X, y)
    lasso, refit = sh.Lasso(lam=0.4, bounds=bounds).fit(X, y).coef_, np.zeros(shape[1])
    refit[lasso != 0] = convex_fit(Objective(X[:, lasso != 0], y, 0.0, bounds=bounds), lambda w: 0)
    assert model.blend_ < 1
    assert_allclose(model.coef_, model.blend_ * lasso + (1 - model.blend_) * refit, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "expected", "error"),
    [
        (sh.LeastSquares(), [2.465, 0.680, 0.263, -0.141, 0.210, 0.305, -0.288, -0.021, 0.267], 0.521),
        (sh.Lasso(lam=0.20922), [2.468, 0.533, 0.169, 0, 0.002, 0.094, 0, 0, 0], 0.479),
        (sh.Ridge(df=5, standardize=False), [2.464, 0.421, 0.239, -0.048, 0.162, 0.227, 0.000, 0.041, 0.132], 0.490),
    ],
)
def test_the_prostate_table(data, model, expected, error):
    table = np.loadtxt(data / "prostate.tsv", dtype=str, skiprows=1)
    X, y, train = table[:, 1:9].astype(float), table[:, 9].astype(float), table[:, 10] == "T"
    X = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    model.fit(X[train], y[train])
    assert_allclose([model.intercept_, *model.coef_], expected, atol=5e-4)
    assert np.mean((model.predict(X[~train]) - y[~train]) ** 2) == pytest.approx(error, abs=5e-4)
