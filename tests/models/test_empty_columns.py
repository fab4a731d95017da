"""Leaving out the empty columns of sparse data changes no result."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import shrinkage as sh
from shrinkage.models import occupied

WIDTH = 90
FACTORS = np.linspace(0.5, 2, WIDTH)


@pytest.fixture
def hashed():
    rng = np.random.default_rng(0)
    X = np.zeros((80, WIDTH))
    X[:, rng.choice(WIDTH, 12, replace=False)] = rng.normal(size=(80, 12)) * (rng.random((80, 12)) < 0.4)
    return X, X @ rng.normal(size=WIDTH) + rng.normal(size=80), rng.integers(0, 3, 80)


@pytest.mark.parametrize("storage", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize(
    ("model", "narrows"),
    [
        (sh.Ridge(), True),
        (sh.Ridge(lam=0.1, standardize=False), True),
        (sh.Ridge(lam=[1, 0.1], loss="huber", threshold=1, cv=3, tol=1e-12), True),
        (sh.Lasso(penalty_weights=FACTORS, bounds=(-FACTORS, np.inf)), True),
        (sh.ElasticNet(l1_ratio=[0.2, 0.9], cv=3), True),
        (sh.LogisticRegression(lam=[0.1, 0.01], l1_ratio=1, cv=3, tol=1e-12), True),
        (sh.ForwardStepwise(), True),
        (sh.BestSubset(3), True),
        (sh.Lasso(lam=0.1, shrink_toward=0.5), False),
        (sh.Ridge(lam=0.1, bounds=(0.1, 1)), False),
        (sh.LeastSquares(), False),
    ],
    ids=lambda value: type(value).__name__,
)
def test_fit_is_the_same(model, narrows, storage, hashed, monkeypatch, tmp_path):
    X, y, weights = hashed
    y = np.digitize(y, [-1, 1]) if is_classifier(model) else y
    plain, spread = clone(model).fit(storage(X), y, weights), []
    monkeypatch.setattr(occupied, "LEAST_WIDTH", 20)
    original = occupied.Occupied.spread
    monkeypatch.setattr(occupied.Occupied, "spread", lambda *given: spread.append(1) or original(*given))
    ours = clone(model).fit(storage(X), y, weights)
    assert bool(spread) == narrows
    assert vars(ours).keys() == vars(plain).keys()
    ours.save(tmp_path / "model.json")
    for each in ours, sh.load(tmp_path / "model.json"):
        for name in "coef_", "intercept_", "x_mean_", "x_std_", "lam_", "df_", "held_out_error_", "n_features_in_":
            if getattr(plain, name, None) is not None:
                assert_allclose(getattr(each, name), getattr(plain, name), atol=1e-6)
        for name in "selected_", "order_":
            assert_array_equal(getattr(each, name, 0), getattr(plain, name, 0))
        if hasattr(plain, "path_"):
            assert_allclose(each.path_.coefs, plain.path_.coefs, atol=1e-6)
            assert_allclose(getattr(each.path_, "budgets", 0), getattr(plain.path_, "budgets", 0), atol=1e-6)


@pytest.mark.parametrize("model", [sh.Ridge(), sh.Lasso(), sh.Lasso(multi_task=True, tol=1e-13)], ids=repr)
def test_path_of_several_targets_is_the_same(model, hashed, monkeypatch):
    X, Y = sp.csr_array(hashed[0]), np.column_stack(hashed[1:])
    plain = model.path(X, Y)
    monkeypatch.setattr(occupied, "LEAST_WIDTH", 20)
    assert_allclose(model.path(X, Y).coefs, plain.coefs, atol=1e-9)
    assert_allclose(model.path(X, Y).budgets, plain.budgets, atol=1e-9)


@pytest.mark.parametrize("model", [sh.Lasso(cv=3), sh.Ridge(lam=0.1, loss="huber")], ids=repr)
def test_grids_and_pilot_fits_are_those_of_wide_data(model, hashed, monkeypatch):
    X, y = sp.hstack([sp.csr_array((80, 2 * occupied.LEAST_WIDTH)), sp.csr_array(hashed[0])], format="csr"), hashed[1]
    ours = clone(model).fit(X, y)
    monkeypatch.setattr(occupied, "LEAST_WIDTH", X.shape[1])
    plain = clone(model).fit(X, y)
    assert ours.lam_ == pytest.approx(plain.lam_, rel=1e-12)
    assert_allclose(ours.coef_, plain.coef_, atol=1e-9)


@pytest.mark.parametrize("weight", [0, 1])
def test_a_missing_value_is_named_by_its_own_column(weight):
    X = sp.csr_array(([1, 2, np.nan], ([0, 1, 2], [5, 7, 900_000])), shape=(4, 2**20))
    with pytest.raises(ValueError, match="NaN in column 900000, row 2"):
        sh.Ridge(lam=1).fit(X, np.arange(4), [1, 1, weight, 1])


@pytest.mark.parametrize("rows", [8, 80])
@pytest.mark.parametrize(
    ("options", "narrows"),
    [
        ({}, True),
        ({"cv": 2, "noise_variance": 0.5, "fit_intercept": False}, True),
        ({"standardize": False}, False),
        ({"prior_variance": 2.0}, False),
        ({"prior_mean": 0.1}, False),
        ({"column_groups": np.arange(WIDTH) % 2}, False),
    ],
)
def test_posterior_is_the_same(options, narrows, rows, hashed, monkeypatch, tmp_path):
    X, y = sp.csr_array(hashed[0][:rows]), hashed[1][:rows]
    new = np.random.default_rng(1).normal(size=(5, WIDTH))
    plain = sh.BayesianRegression(**options).fit(X, y)
    monkeypatch.setattr(occupied, "LEAST_WIDTH", 20)
    ours = clone(plain).fit(X, y)
    assert ("spread_" not in vars(ours)) == narrows
    pickled = pickle.loads(pickle.dumps(ours))
    ours.save(tmp_path / "model.json")
    for each in pickled, ours, sh.load(tmp_path / "model.json"):
        for name in "coef_", "intercept_", "coef_std_", "coef_covariance_", "lam_", "df_", "log_evidence_":
            assert_allclose(getattr(each, name), getattr(plain, name), rtol=1e-6, atol=1e-9)
        assert_allclose(each.predict(new, return_std=True), plain.predict(new, return_std=True), rtol=1e-6)
        both = clone(plain).fit(np.vstack([X.toarray(), new]), np.append(y, np.arange(5)))
        assert_allclose(each.partial_fit(new, np.arange(5)).coef_, both.coef_, rtol=1e-5, atol=1e-8)
