"""Sparse least squares that iterates on trial gives what the factorization would."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import shrinkage as sh
from shrinkage.solvers import routing


@pytest.fixture(autouse=True)
def small_problems_iterate(monkeypatch):
    monkeypatch.setattr(routing, "_steps_in_a_factorization", lambda *_: 300)


def indicators(rng):
    levels = rng.integers(40, size=600)
    X = np.column_stack([np.eye(40)[levels], 1.7e9 + 3e7 * rng.random(600)])
    return X, levels + X[:, -1] / 1e7 + rng.normal(size=600)


def wide(rng):
    return rng.normal(size=(40, 200)) * (rng.random((40, 200)) < 0.1), rng.normal(size=40)


def nearly_repeated(rng, noise=1.0):
    X = rng.normal(size=(300, 20)) * (rng.random((300, 20)) < 0.1)
    X[:, 1] = X[:, 0] * (1 + 1e-7 * rng.normal(size=300))
    return X, X[:, 1:].sum(axis=1) + noise * rng.normal(size=300)


def nearly_repeated_without_noise(rng):
    return nearly_repeated(rng, 0.0)


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False, "shrink_toward": 1e-9}])
@pytest.mark.parametrize(
    ("problem", "iterates"),
    [(indicators, True), (wide, True), (nearly_repeated, False), (nearly_repeated_without_noise, False)],
)
def test_equals_dense(problem, iterates, options):
    X, y = problem(rng := np.random.default_rng(0))
    weights = rng.integers(0, 4, len(y))
    ours, dense = (sh.LeastSquares(**options).fit(each, y, weights) for each in (sp.csr_array(X), X))
    assert ("rank_" not in vars(ours)) == iterates
    assert_allclose(ours.coef_, dense.coef_, rtol=1e-7, atol=1e-8)
    assert ours.rank_ == dense.rank_
    assert hasattr(ours, "standard_errors_") == hasattr(dense, "standard_errors_")
    if problem is indicators:
        assert_allclose(ours.standard_errors_, dense.standard_errors_, rtol=1e-6)
        assert_allclose(ours.predict_interval(X[:5]), dense.predict_interval(X[:5]), rtol=1e-7)


@pytest.mark.parametrize("by_file", [False, True])
def test_what_waits_outlives_the_data_and_is_not_carried(by_file, tmp_path):
    X, y = indicators(np.random.default_rng(0))
    dense, given = sh.LeastSquares().fit(X, y), sp.csr_array(X)
    model, entries = sh.LeastSquares().fit(given, y), given.data[:4].tobytes()
    given.data[:], y[:] = 0, 0
    if by_file:
        model.save(tmp_path / "model.json")
    else:
        assert entries not in pickle.dumps(model)
    kept = sh.load(tmp_path / "model.json") if by_file else pickle.loads(pickle.dumps(model))
    assert kept.rank_ == 40
    assert_allclose(kept.coef_interval(), dense.coef_interval(), rtol=1e-6)


def test_a_new_fit_forgets_what_waited():
    X, y = indicators(np.random.default_rng(0))
    model = sh.LeastSquares().fit(sp.csr_array(X), y).set_params(bounds=(0, 1)).fit(X[:, :5], y)
    assert not hasattr(model, "standard_errors_")
