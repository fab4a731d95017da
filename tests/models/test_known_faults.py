"""Small inputs that regression libraries have got wrong, each with its right answer."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from problems import STORAGES, regression

import shrinkage as sh
from shrinkage.tuning.search import choose

a, b = np.array([1.0, 1, -1, -1]), np.array([1.0, -1, 1, -1])
AB = np.column_stack([a, b])
x, y, weights = np.array([[0.0], [0], [1], [3]]), np.array([10.0, 10, 12, 16]), np.array([1.0, 1, 2, 4])
Ridge, Lasso, LeastSquares = (partial(model, standardize=False) for model in (sh.Ridge, sh.Lasso, sh.LeastSquares))
LINEAR = [sh.LeastSquares(), sh.Ridge(lam=0.1), sh.Lasso(lam=0.05), sh.ElasticNet(lam=0.05), sh.BayesianRegression()]
TUNED = [sh.Ridge, sh.Lasso, sh.ElasticNet, partial(sh.Lasso, relax=True), sh.BayesianRegression]


@pytest.mark.parametrize("dtype", [float, np.float32, int, np.uint8])
@pytest.mark.parametrize("fit", STORAGES.values(), ids=STORAGES)
def test_storage_and_weights(fit, dtype):
    model = fit(Ridge(lam=0.5), x.astype(dtype), y)
    assert_allclose([*model.coef_, model.intercept_], [1.5, 10.5], rtol=1e-14)
    model = fit(Ridge(lam=0.5625), x.astype(dtype), y, weights)
    assert_allclose([*model.coef_, model.intercept_], [1.5, 10.875], rtol=1e-14)


def test_the_grid_follows_the_weights():
    path = Lasso().path(x, y, sample_weight=weights)
    assert path.lams[0] == pytest.approx(3.375, rel=1e-14)
    assert path.coefs[0] == 0 < path.coefs[1]


@pytest.mark.parametrize("weight", [1, 1e11])
def test_leave_one_out_without_noise(weight):
    X, y = regression(40, 5, noise=0)
    model = Ridge(lam=[1e-16]).fit(X, y, sample_weight=np.full(40, weight))
    assert model.spread_.sizes.max() < 1e-12
    assert model.cv_.error[0] < 1e-24


@pytest.mark.parametrize("model", [Ridge, Lasso])
def test_the_grid_follows_the_units(model):
    X, y = regression(60, 8)
    assert_allclose(model().fit(1000 * X, y).predict(1000 * X), model().fit(X, y).predict(X), rtol=1e-9)


def test_a_small_real_direction_is_kept():
    X = np.tile(AB * [1, 0.01], (50_000, 1)).astype(np.float32)
    assert_allclose(LeastSquares().fit(X, np.tile(a + b, 50_000)).coef_, [1, 100], rtol=2e-7)


@pytest.mark.parametrize(("dtype", "shift", "rtol"), [(float, 2, 1e-12), (float, 1e6, 1e-8), (np.float32, 2, 1e-5)])
@pytest.mark.parametrize("n", [5, 100, 50_000])
def test_rounding_is_not_a_direction(n, dtype, shift, rtol):
    u = np.random.default_rng(n).random(n)
    model = LeastSquares().fit(np.column_stack([u, u + shift]).astype(dtype), 1 + 3 * u)
    assert model.rank_ == 1
    assert_allclose([*model.coef_, model.intercept_], [1.5, 1.5, 1 - 1.5 * shift], rtol=rtol)


@pytest.mark.parametrize("model", LINEAR, ids=repr)
@pytest.mark.parametrize("storage", ["C", "CSR", "blocks"])
def test_a_constant_column_changes_nothing(model, storage):
    for seed in range(20):
        X, y = regression(30, 3, seed)
        weights = np.random.default_rng(seed).random(30) * 3
        alone = STORAGES[storage](model, X, y, weights).coef_
        together = STORAGES[storage](model, np.column_stack([X, np.full(30, 0.1)]), y, weights).coef_
        assert_allclose(together, [*alone, 0], rtol=1e-9)


@pytest.mark.parametrize("model", LINEAR, ids=repr)
@pytest.mark.parametrize("fit", STORAGES.values(), ids=STORAGES)
@pytest.mark.parametrize("d", [4, 620])
def test_a_large_offset_changes_no_slope(model, fit, d):
    X, y = regression(50, d)
    X = np.round(3 * X)
    plain = fit(model, X, y).coef_
    assert_allclose(fit(model, X + 1e9 * (np.arange(d) < 2), y).coef_, plain, rtol=0, atol=1e-10 * np.abs(plain).max())


def test_ties_free_columns_and_small_units():
    assert_allclose(Lasso(lam=0.5).fit(AB, 2 * a + 2 * b).coef_, [1.5, 1.5])
    assert_allclose(Lasso(lam=2, penalty_weights=[0, 0]).fit(AB, 3 * a + b).coef_, [3, 1])
    assert_allclose(Lasso(lam=2, penalty_weights=[1, 0]).fit(AB, 3 * a + b).coef_, [1, 1])
    assert_allclose(Lasso(lam=5e-7).fit(AB, 1e-6 * (3 * a + b)).coef_, [2.5e-6, 5e-7])


@pytest.mark.parametrize("model", [sh.LeastSquares, *(partial(m, lam=0) for m in (sh.Ridge, sh.Lasso, sh.ElasticNet))])
def test_bounds_are_in_the_columns_units(model):
    assert_allclose(model(bounds=(-np.inf, [2, np.inf])).fit(AB * [10, 1], 30 * a + b).coef_, [2, 1])


@pytest.mark.parametrize("model", TUNED)
@pytest.mark.parametrize("d", [3, 600])
@pytest.mark.parametrize("level", [5, 0.1, 0])
def test_a_constant_target(model, d, level):
    fitted = model().fit(regression(30, d)[0], np.full(30, level))
    assert not fitted.coef_.any()
    assert fitted.intercept_ == level


def test_one_standard_error_goes_to_the_stronger_side():
    lams, errors = np.array([8, 4, 2, 1]), np.array([3, 1.05, 1, 1.02])
    for order in slice(None), slice(None, None, -1):
        assert lams[order][choose(lams[order], errors[order], np.full(4, 0.1), "1se")] == 4
        assert lams[order][choose(lams[order], errors[order], np.full(4, 0.1), "min")] == 2


def test_the_posterior_remembers_unseen_directions():
    model = sh.BayesianRegression(0, 1, 1, fit_intercept=False).fit([[1, 0]], [1])
    assert_allclose(model.coef_covariance_, np.diag([0.5, 1]), atol=1e-15)


def test_predictive_spread_is_centred():
    rng = np.random.default_rng(0)
    x = rng.uniform(1000, 1010, (30, 1))
    y = x[:, 0] + rng.normal(size=30)
    far, near = (sh.BayesianRegression().fit(z, y).predict(z, return_std=True)[1] for z in (x, x - 1005))
    assert_allclose(far, near, rtol=1e-10)


@pytest.mark.parametrize("model", TUNED)
@pytest.mark.parametrize("d", [6, 80])
def test_tuned_fits_follow_the_targets_units(model, d):
    X, y = regression(40, d)
    plain, scaled = model().fit(X, y), model().fit(X, 1e6 * y)
    assert_allclose(scaled.coef_, 1e6 * plain.coef_, rtol=1e-7)
    assert_allclose(scaled.predict_interval(X), 1e6 * plain.predict_interval(X), rtol=1e-6)


@pytest.mark.parametrize("model", [sh.Ridge, sh.Lasso])
def test_groups_do_not_leak(model):
    ratios = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        groups = np.repeat(np.arange(30), 5)
        fitted = model().fit(rng.normal(size=(30, 100))[groups], rng.normal(size=30)[groups], groups=groups)
        ratios.append(fitted.held_out_error_ / fitted.cv_.baseline_error)
    assert np.mean(ratios) > 0.85


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_an_empty_bin_keeps_its_prior(standardize, convert):
    bins = convert(np.eye(3)[[0, 0, 1, 1]])
    assert (
        sh.Ridge(lam=1, fit_intercept=False, standardize=standardize, shrink_toward=2.46).fit(bins, y).coef_[2] == 2.46
    )


@pytest.mark.parametrize(("n", "levels"), [(300_000, 3), (20_000, 300)])
@pytest.mark.parametrize(
    "model", [sh.LeastSquares(cv=3), sh.Lasso(lam=0, cv=3), sh.Lasso(lam=1, penalty_weights=0, cv=3)], ids=repr
)
def test_rounding_in_a_full_one_hot_block_is_not_a_direction(n, levels, model):
    rng = np.random.default_rng(0)
    X = np.eye(levels)[np.sort(rng.integers(levels, size=n))]
    model.fit(X / X.std(axis=0), rng.normal(size=n))
    assert getattr(model, "rank_", levels - 1) == levels - 1
    assert np.abs(model.coef_).max() < 1
    assert model.held_out_error_ < 1.1


@pytest.mark.parametrize("model", [sh.Ridge, sh.Lasso, sh.ElasticNet])
@pytest.mark.parametrize("d", [5, 600])
@pytest.mark.parametrize("lam", [1e30, 1e308, [1e308, 1e300]])
def test_a_huge_strength_leaves_only_the_free_columns(model, d, lam):
    X, y = regression(30, d)
    fitted = model(lam=lam, penalty_weights=np.arange(d)).fit(X, y)
    assert_allclose(fitted.coef_, np.r_[np.polyfit(X[:, 0], y, 1)[0], np.zeros(d - 1)], atol=1e-20)


@pytest.mark.parametrize("model", [sh.Ridge, sh.Lasso, sh.ElasticNet])
@pytest.mark.parametrize("d", [5, 600])
def test_a_vanishing_strength_is_least_squares(model, d):
    X, y = regression(30, d)
    assert_allclose(model(lam=1e-310).fit(X, y).predict(X), sh.LeastSquares().fit(X, y).predict(X))


@pytest.mark.parametrize("large", [25, 50])
@pytest.mark.parametrize("seed", range(3))
def test_slack_bounds_change_no_ridge_however_large_the_columns(seed, large):
    X, y = regression(15, 50, seed)
    X[:, :large] *= 1e6
    lams = [1e6, 100, 1, 1e-3]
    bounded = sh.Ridge(standardize=False, bounds=(-1e3, 1e3)).path(X, y, lams).coefs
    A = X - X.mean(axis=0)
    left, values, right = np.linalg.svd(A, full_matrices=False)
    expected = [(values / (values**2 + 15 * lam) * ((y - y.mean()) @ left))[:14] @ right[:14] for lam in lams]
    assert_allclose(bounded * X.std(axis=0), expected * X.std(axis=0), atol=1e-6)


def test_a_tiny_non_negative_ridge_is_near_its_limit():
    X, y = regression(15, 50)
    tiny, limit = sh.Ridge(standardize=False, bounds=(0, None)).path(X * 1e6, y, [1, 0]).coefs * 1e6
    assert_allclose(tiny, sh.Ridge(lam=1e-7, standardize=False, bounds=(0, None)).fit(X, y).coef_, atol=1e-5)
    assert_allclose(tiny, limit, atol=1e-9)


@pytest.mark.parametrize("seed", range(4, 8))
def test_an_elastic_net_ends_where_its_path_leads(seed):
    rng = np.random.default_rng(seed)
    X = 0.3 * rng.normal(size=(100, 500)) + rng.normal(size=(100, 1))
    y = X @ rng.normal(size=500)
    near, end = (sh.ElasticNet(lam=lam, standardize=False).fit(X, y).coef_ for lam in (1e-8, 0))
    assert_allclose(end, near, atol=1e-3 * np.abs(near).max())


@pytest.mark.parametrize("model", [sh.Lasso(lam=0), sh.Lasso(relax=True)], ids=repr)
@pytest.mark.parametrize("seed", range(10, 14))
def test_noise_free_data_gives_no_false_column(seed, model):
    X = np.random.default_rng(seed).normal(size=(60, 1200))
    assert np.flatnonzero(model.fit(X, X[:, :3] @ [3, -2, 1]).coef_).tolist() == [0, 1, 2]


@pytest.mark.parametrize(("dtype", "entry"), [(bool, 1), (np.int8, 100)])
def test_repeated_sparse_entries_add_up_in_explain_as_in_predict(dtype, entry):
    model = sh.LeastSquares().fit([[0.0], [1], [2]], [0, 3, 6])
    X = sp.csr_array((np.full(2, entry, dtype), [0, 0], [0, 2]), shape=(1, 1))
    assert_allclose([model.predict(X)[0], 3 + model.explain(X).sum()], 6 * entry)
