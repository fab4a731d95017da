"""Additive models against known functions, exact linear algebra, and the same fit from other storage."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from problems import stream
from scipy.interpolate import BSpline
from scipy.special import expit, softmax
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import shrinkage as sh
from shrinkage.features.smooths import Variable, main_effect
from shrinkage.tuning import additive_procedure


def truth(X):
    return np.sin(6 * X[:, 0]) + 4 * (X[:, 1] - 0.5) ** 2 + X[:, 2]


def curves(n=1000, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 5))
    return X, truth(X) + noise * rng.normal(size=n), rng


def rms(values):
    return np.sqrt(np.mean(values**2))


def test_splines_are_those_of_scipy():
    x = np.random.default_rng(0).lognormal(size=500)
    (basis,) = main_effect(Variable("x", 0, "number"), x, 12, 0).bases
    local, dense = basis.local(x), np.zeros((500, basis.size))
    dense[np.arange(500)[:, None], local.first[:, None] + local.steps] = local.values
    np.testing.assert_allclose(dense, BSpline.design_matrix(x, basis.knots, 3).toarray(), atol=1e-13)
    np.testing.assert_allclose(dense @ basis.line(), x - x.min(), atol=1e-12)


def test_curves_are_recovered_and_useless_terms_vanish():
    X, y, rng = curves()
    model, new = sh.AdditiveRegression().fit(X, y), rng.random((2000, 5))
    effects = model.effects()
    assert rms(model.predict(new) - truth(new)) < 0.06
    assert list(effects)[:3] == ["x0", "x1", "x2"] or list(effects)[:3] == ["x0", "x2", "x1"]
    assert not model.pairs_
    assert all(effects[name].influence < 0.02 for name in ("x3", "x4") if name in effects)
    sine = effects["x0"]
    wanted = np.sin(6 * sine.x) - np.sin(6 * X[:, 0]).mean()
    assert np.mean((sine.lower <= wanted) & (wanted <= sine.upper)) > 0.85
    assert (sine.upper - sine.lower).mean() < 0.15


def test_explain_sums_to_the_prediction():
    X, y, rng = curves()
    new = 3 * rng.random((200, 5)) - 1
    for target, link in (y + 3 * X[:, 0] * X[:, 3], lambda mean: mean), (np.exp(2 * y), np.log):
        model = sh.AdditiveRegression("auto", linear=[2]).fit(X, target)
        np.testing.assert_allclose(model.intercept_ + model.explain(new).sum(axis=1), link(model.predict(new)))


def test_pairs_of_any_two_kinds_are_found():
    X, y, rng = curves(3000)
    X[:, 3], X[:, 4] = rng.integers(0, 4, (2, 3000))
    y += 4 * (X[:, 0] - 0.5) * (X[:, 1] - 0.5) + 2 * (X[:, 3] == 1) * X[:, 2] + (X[:, 3] == X[:, 4])
    model = sh.AdditiveRegression(roles={3: "category", 4: "category"}).fit(X, y)
    assert {name for name in model.pairs_ if model.effects()[name].influence > 0.1} == {"x0 × x1", "x2 × x3", "x3 × x4"}
    assert len(model.plot().axes) >= 8
    assert sh.AdditiveRegression(pairs=0).fit(X, y).pairs_ == []
    assert sh.AdditiveRegression(pairs=[(1, 0)]).fit(X, y).pairs_ == ["x0 × x1"]
    assert len(sh.AdditiveRegression(pairs=2).fit(X, y).pairs_) == 2


def test_only_lines_and_trends_continue_beyond_the_data():
    X, y, _ = curves()
    model = sh.AdditiveRegression(linear=[2]).fit(X, y)
    edge = np.tile(X.max(axis=0), (3, 1))
    edge[1, 0] += 100
    edge[2, 2] += 100
    at, curve, line = model.predict(edge)
    assert curve == at
    assert line - at == pytest.approx(100, rel=0.1)


def test_missing_cells_have_their_own_term():
    X, y, rng = curves()
    gone = rng.random(1000) < 0.2
    X[gone, 3], y[gone] = np.nan, y[gone] + 2
    values = sh.AdditiveRegression().fit(X, y).effects()["x3 is missing"].values
    assert values[1] - values[0] == pytest.approx(2, abs=0.1)


def test_thousands_of_levels_are_shrunk_as_bayes_says():
    rng = np.random.default_rng(0)
    effects, codes = rng.normal(size=3000), np.arange(12_000) % 3000
    y = effects[codes] + 2 * rng.normal(size=12_000)
    model = sh.AdditiveRegression(roles={0: "category"}).fit(codes[:, None], y)
    shrunk = y.mean() + (np.bincount(codes, y) / 4 - y.mean()) / 2  # 1 / (1 + 2² / 4)
    assert rms(model.predict(np.arange(3000)[:, None]) - shrunk) < 0.05
    assert model.predict([[-1]])[0] == pytest.approx(y.mean(), abs=1e-3)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie", "huber"])
def test_other_losses_recover_the_mean(loss):
    X, _, rng = curves(3000)
    mean, exposure = np.exp(truth(X) - 1), rng.uniform(1, 5, 3000)
    if loss == "huber":
        y = truth(X) + 0.3 * rng.standard_t(1.5, 3000)
        assert rms(sh.AdditiveRegression(loss).fit(X, y).predict(X) - truth(X)) < 0.06
        return
    y = rng.gamma(4, mean * exposure / 4) if loss == "gamma" else rng.poisson(mean * exposure)
    model = sh.AdditiveRegression(loss).fit(X, y, offset=np.log(exposure))
    assert rms(np.log(model.predict(X) / mean)) < 0.08
    np.testing.assert_allclose(model.predict(X, offset=np.log(exposure)), model.predict(X) * exposure)


def test_classes_get_their_probabilities():
    X, _, rng = curves(4000)
    chance = expit(2 * truth(X) - 2)
    model = sh.AdditiveClassifier().fit(X, np.where(rng.random(4000) < chance, "yes", "no"))
    assert rms(model.predict_proba(X)[:, 1] - chance) < 0.035
    scores = np.column_stack([2 * truth(X) - 2, 4 * X[:, 3] - 2, 0 * chance])
    model = sh.AdditiveClassifier().fit(X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1))
    assert rms(model.predict_proba(X) - softmax(scores, axis=1)) < 0.035


def test_separable_classes_have_a_finite_fit():
    X, _, _ = curves(300)
    model = sh.AdditiveClassifier().fit(X, X[:, 0] > 0.5)
    assert model.score(X, X[:, 0] > 0.5) > 0.98
    assert np.abs(model.decision_function(X)).max() < 200


@pytest.mark.parametrize("loss", ["squared", "auto"])
def test_units_and_the_scale_of_weights_change_nothing(loss):
    X, y, rng = curves(400)
    y, weights = np.exp(y), rng.random(400)
    plain = sh.AdditiveRegression(loss).fit(X, y, weights).predict(X)
    other = sh.AdditiveRegression(loss).fit(1e6 * X + 1e8, 1e-5 * y, 5000 * weights).predict(1e6 * X + 1e8)
    np.testing.assert_allclose(1e5 * other, plain, rtol=1e-5)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_storage_changes_nothing_and_a_sample_little(loss, monkeypatch):
    X, y, rng = curves(3000)
    y, weights = np.exp(y / 2), rng.integers(0, 3, 3000).astype(float)
    whole = sh.AdditiveRegression(loss).fit(X, y, weights).predict(X)
    monkeypatch.setattr(additive_procedure, "ROWS_FOR_PAIRS", 1000)
    sampled = sh.AdditiveRegression(loss).fit(X, y, weights).predict(X)
    mean = np.exp(truth(X) / 2 + 0.3**2 / 8)
    assert (sampled != whole).any()
    assert rms(sampled - mean) < 1.2 * rms(whole - mean)
    for model in (
        sh.AdditiveRegression(loss).fit_source(stream(X, y, weights)),
        sh.AdditiveRegression(loss).fit(da.from_array(X, (700, 5)), y, weights),
        sh.AdditiveRegression(loss).fit(sp.csr_array(X), y, weights),
    ):
        np.testing.assert_allclose(model.predict(X), sampled, rtol=1e-6)


def test_repeated_rows_of_a_group_count_as_one():
    rng = np.random.default_rng(0)
    X, y, new = rng.random((150, 5)), rng.normal(size=150), rng.random((1000, 5))
    repeated = X.repeat(5, axis=0), y.repeat(5)
    grouped = sh.AdditiveRegression(cv=5).fit(*repeated, groups=np.arange(750) // 5)
    assert grouped.predict(new).std() < 0.35 < sh.AdditiveRegression().fit(*repeated).predict(new).std()
    assert 0.9 < grouped.held_out_error_ / grouped.baseline_error_ < 1.3


def test_held_out_error_is_that_of_refits():
    X, y, _ = curves(300)
    folds = np.arange(300) % 3
    errors = [
        y[folds == k] - sh.AdditiveRegression().fit(X[folds != k], y[folds != k]).predict(X[folds == k])
        for k in range(3)
    ]
    assert sh.AdditiveRegression(cv=folds).fit(X, y).held_out_error_ == pytest.approx(np.mean(np.square(errors)))


def test_intervals_hold_without_folds():
    X, y, _ = curves(2000)
    new, actual, _ = curves(5000, seed=1)
    lower, upper = sh.AdditiveRegression().fit(X, y).predict_interval(new).T
    assert 0.88 < np.mean((lower <= actual) & (actual <= upper)) < 0.92


@pytest.mark.parametrize("y", [np.full(200, 5.0), np.zeros(200), 1e9 + np.arange(200.0)])
def test_targets_without_noise(y):
    X = np.column_stack([np.arange(200.0), np.ones(200), np.full(200, np.nan)])
    np.testing.assert_allclose(sh.AdditiveRegression("auto").fit(X, y).predict(X), y, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pairs": [(0, 9)]}, "pairs names the column 9"),
        ({"pairs": "all"}, "pairs must be"),
        ({"linear": ["age"]}, "linear names the column 'age'"),
        ({"roles": {0: "text"}}, "A role must be"),
        ({"loss": "gamma"}, "needs a target that is positive"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        sh.AdditiveRegression(**options).fit(*curves(100)[:2])


@pytest.mark.parametrize("classes", [False, True])
def test_small_bases_give_the_same_fit_held_dense_or_local(monkeypatch, classes):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(300, 3)), rng.integers(4, size=300)])
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] + rng.normal(size=300)
    kind, y = (sh.AdditiveClassifier, np.digitize(y, [1, 2])) if classes else (sh.AdditiveRegression, y)
    fits = []
    for functions in 0, np.inf:
        monkeypatch.setattr("shrinkage.solvers.additive.design.FULL", functions)
        model = kind(roles={3: "category"}).fit(X, y)
        fits.append(model.predict_proba(X) if classes else model.predict_interval(X))
    np.testing.assert_allclose(*fits, atol=1e-6)


def test_many_separated_classes_are_fitted_nearly_as_well_as_by_ridge():
    X, y = load_digits(return_X_y=True)
    test = np.arange(len(y)) % 4 == 0
    model = sh.AdditiveClassifier(pairs=0).fit(X[~test], y[~test])
    ridge = LogisticRegression(max_iter=500).fit(X[~test] / 16, y[~test])
    assert log_loss(y[test], model.predict_proba(X[test])) < 1.2 * log_loss(y[test], ridge.predict_proba(X[test] / 16))
