"""Routes that only large problems take give the answers of the plain ones."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from problems import regression
from truth import Objective

import shrinkage as sh
from shrinkage.solvers import routing
from shrinkage.solvers.l1 import working_set
from shrinkage.solvers.plan import Method
from shrinkage.tuning import search


def spy(monkeypatch, module, name):
    """The list of what the function returns."""
    results, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: results.append(function(*given)) or results[-1])
    return results


@pytest.fixture
def words():
    rng = np.random.default_rng(0)
    X = sp.random_array((900, 1100), density=0.01, random_state=rng, format="csr")
    return X, X @ rng.normal(size=1100) + rng.normal(size=900), rng.integers(0, 4, 900)


@pytest.mark.parametrize(("lam", "iterates"), [(0.5, True), (1e-5, False), (1e-9, False)])
@pytest.mark.parametrize("options", [{}, {"cv": 3, "fit_intercept": False, "shrink_toward": 0.1}])
def test_sparse_ridge_equals_dense_whether_or_not_it_iterates(words, lam, iterates, options, monkeypatch):
    (X, y, weights), plans = words, spy(monkeypatch, routing, "plan")
    X = sp.vstack([X] * 2, format="csr")[:1100] + sp.eye_array(1100) if not iterates else X
    y, weights = np.resize(y, X.shape[0]), np.resize(weights + (not iterates), X.shape[0])
    ours, dense = (sh.Ridge(lam=lam, **options).fit(each, y, weights) for each in (X, X.toarray()))
    assert (plans[0].method is Method.KRYLOV) == iterates
    for name in "coef_", "intercept_", "df_", "training_error_":
        assert_allclose(getattr(ours, name), getattr(dense, name), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("keep", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model)), "file"])
def test_degrees_of_freedom_that_wait_outlive_the_data_and_do_not_carry_it(words, keep, tmp_path):
    X, y, _ = words
    values = np.linalg.svd((X.toarray() - X.mean(axis=0)), compute_uv=False) ** 2
    model, entries = sh.Ridge(lam=0.01, standardize=False).fit(X, y), X.data[:4].tobytes()
    X.data[:] = 0
    assert entries not in pickle.dumps(model)
    kept = keep(model) if callable(keep) else model.save(tmp_path / "m.json") or sh.load(tmp_path / "m.json")
    assert kept.df_ == pytest.approx((values / (values + 900 * 0.01)).sum(), rel=1e-12)
    assert not hasattr(sh.Ridge(), "df_")


@pytest.mark.parametrize("lam", [0.1, 1e-3])
@pytest.mark.parametrize(("unit", "strength"), [(1e-100, 1), (1e-90, 1e-180), (1e90, 1e180)])
def test_iterated_ridge_in_extreme_units(words, lam, unit, strength):
    model, (X, y, _) = sh.Ridge(lam=lam * strength, standardize=False), words
    ours, dense = (model.fit(each * unit, y * unit).coef_ for each in (X, X.toarray()))
    assert np.abs(ours - dense).max() < 1e-9 * np.abs(dense).max()


def test_sparse_ridge_keeps_its_digits_when_a_far_column_is_zero_only_where_there_is_no_weight(words):
    X, y, weights = words
    X = sp.hstack([((1e12 + y) * (weights > 0))[:, None], X], format="csr")
    ours, dense = (sh.Ridge(lam=0.1).fit(each, y, weights).coef_ for each in (X, X.toarray()))
    assert_allclose(ours, dense, atol=1e-9)


def test_sparse_ridge_tunes_like_dense_when_its_folds_iterate(words, monkeypatch):
    (X, y, weights), plans = words, spy(monkeypatch, routing, "plan")
    ours, dense = (sh.Ridge(lam=np.geomspace(100, 0.05, 20), cv=4).fit(each, y, weights) for each in (X, X.toarray()))
    assert plans[0].method is Method.KRYLOV
    assert_allclose(ours.cv_.error, dense.cv_.error, rtol=1e-10)
    assert_allclose(ours.path_.dfs, dense.path_.dfs, rtol=1e-10)


@pytest.mark.parametrize(
    "model",
    [
        sh.Lasso(lam=[9, 1, 0.3, 0.01], relax=True),
        sh.ElasticNet(lam=np.geomspace(5, 0.1, 9)),
        sh.Ridge(lam=[10, 0], bounds=(0, 0.05)),
    ],
    ids=repr,
)
def test_targets_kept_apart_are_tuned_as_each_is_alone(model, monkeypatch):
    monkeypatch.setattr(working_set, "KEPT_PRODUCTS", 0)
    X, y = regression(30, 1100)
    Y = np.column_stack([y, X[:, 700] - X[:, 9], np.ones(30)])
    together = copy.copy(model).set_params(cv=3, per_target=True).fit(X, Y)
    if getattr(model, "relax", False):  # All targets share one blend.
        monkeypatch.setattr(search, "BLENDS", (together.blend_,))
    for target, column in enumerate(Y.T):
        alone = copy.copy(model).set_params(cv=3).fit(X, column)
        assert_allclose(together.cv_.error[:, target], alone.cv_.error, rtol=1e-6, atol=1e-20)
        assert_allclose(together.coef_[target], alone.coef_, atol=1e-8)


def test_bounded_ridge_never_iterates_and_so_keeps_its_exact_route():
    rng = np.random.default_rng(0)
    X = sp.random_array((3000, 1200), density=0.01, random_state=rng, format="csr")
    y = X @ rng.normal(size=1200) + rng.normal(size=3000)
    model = sh.Ridge(lam=0.1, bounds=(-1, 1)).fit(X, y)
    assert Objective(X, y, 0.0, bounds=(-1, 1)).violation(0.1, model.coef_, model.intercept_) < 1e-12


@pytest.mark.parametrize("shared", [{}, {"bounds": (-0.2, 0.6)}, {"penalty_weights": np.r_[0, 0, np.inf, np.ones(6)]}])
def test_quiet_stretches_of_a_fine_path_are_exact(shared):
    (X, y), lams = regression(40, 9, correlation=0.8), np.r_[np.geomspace(30, 1e-5, 600), 0]
    X[:, 8] = X[:, 7]
    path, objective = sh.Lasso(**shared).path(X, y, lams), Objective(X, y, 1.0, **shared)
    assert max(map(objective.violation, lams, path.coefs, path.intercepts)) < 1e-14


@pytest.mark.parametrize(("ratio", "depth"), [(1.0, 1e-4), (1.0, 1e-12), (0.3, 1e-4)])
def test_thousands_of_columns_at_their_bounds(ratio, depth, monkeypatch):
    (X, y), rng, lams = regression(60, 2500, correlation=0), np.random.default_rng(0), np.geomspace(1, depth, 25)
    X *= rng.random(X.shape) < 0.4
    weights, pinned = rng.integers(0, 4, 60), spy(monkeypatch, working_set._Path, "_outside_at_bounds")
    shared = {"bounds": (-0.002, rng.uniform(0.001, 0.01, 2500)), "shrink_toward": rng.choice([0, 0.001, -0.1], 2500)}
    path, sparse = (sh.ElasticNet(l1_ratio=ratio, **shared).path(M, y, lams, weights) for M in (X, sp.csc_array(X)))
    objective = Objective(X, y, ratio, weights, unit_free=True, **shared)
    assert max(map(len, pinned)) > 300
    assert max(map(objective.violation, lams, path.coefs, path.intercepts)) < 1e-12
    for lam, exact, descended in zip(lams, path.coefs, sparse.coefs, strict=True):
        assert objective.value(lam, descended) - objective.value(lam, exact) < 1e-6 * objective.null


def test_ridge_on_few_rows_is_tuned_by_conjugate_gradients_as_by_hessians(monkeypatch):
    (X, y), plans = regression(60, 160), spy(monkeypatch, routing, "plan")
    ours = sh.LogisticRegression().fit(X, y > np.median(y))
    monkeypatch.setattr(routing, "COEFFICIENTS_FOR_EACH_FOLD", np.inf)
    plain = sh.LogisticRegression().fit(X, y > np.median(y))
    assert (plans[0].method, plans[-1].method) == (Method.NEWTON_KRYLOV, Method.NEWTON)
    assert ours.lam_ == plain.lam_
    assert_allclose(ours.coef_, plain.coef_, atol=1e-8)
