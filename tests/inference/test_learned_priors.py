"""Priors that the evidence chooses: one for each group of columns, and their uncertainty."""

import numpy as np
import pandas as pd
import pytest
from coverage_study import coverage
from numpy.testing import assert_allclose
from problems import STORAGES
from scipy.optimize import minimize

import shrinkage as sh

LABELS = np.repeat(["a", "b", "c"], 5)


def problem(n=120):
    rng = np.random.default_rng(7)
    X = rng.normal(size=(n, 15)) + 0.5 * rng.normal(size=(n, 1))
    return X, 3 + X @ (rng.normal(size=15) * np.repeat([1.0, 0.2, 0.5], 5)) + rng.normal(size=n)


def log_evidence(X, y, variances, noise):
    contrasts = np.linalg.svd(np.ones((1, len(y))))[2][1:]
    A, z = contrasts @ X, contrasts @ y
    marginal = A * variances @ A.T + noise * np.eye(len(z))
    return -(np.linalg.slogdet(2 * np.pi * marginal)[1] + z @ np.linalg.solve(marginal, z) + np.log(len(y))) / 2


def test_group_variances_equal_mgcv():
    """mgcv 1.9.4: gam(y ~ A + B + C, paraPen = an identity matrix for each, method = "REML")."""
    model = sh.BayesianRegression(column_groups=LABELS, standardize=False).fit(*problem())
    assert_allclose(list(model.group_variances_.values()), [1.513275257, 0.002267131567, 0.2515174936], 1e-4)
    assert_allclose(model.coef_[[0, 5, 10]], [1.509535067, -0.006460529928, 0.6894080948], atol=1e-6)
    found = model.noise_variance_, model.df_ + 1, -model.log_evidence_
    assert_allclose(found, [0.9854555423, 11.80791658, 192.8637497], 1e-5)


@pytest.mark.parametrize(("n", "noise"), [(40, None), (40, 2.0), (12, 1.0)])
def test_group_variances_maximize_the_evidence(n, noise):
    X, y = problem(n)
    model = sh.BayesianRegression(noise_variance=noise, column_groups=LABELS).fit(X, y)
    assert_allclose(model.prior_variance_, np.repeat(list(model.group_variances_.values()), 5) / X.var(axis=0))
    assert model.log_evidence_ == pytest.approx(log_evidence(X, y, model.prior_variance_, model.noise_variance_))

    def loss(roots):
        return -log_evidence(X, y, np.repeat(roots[:3] ** 2, 5) / X.var(axis=0), noise or roots[3] ** 2)

    assert model.log_evidence_ == pytest.approx(-minimize(loss, np.ones(4)).fun, abs=1e-5)


def test_a_useless_group_shrinks_to_nothing_and_keeps_its_doubt():
    X, y = problem()
    X[:, 5:10] = np.linalg.qr(np.column_stack([np.ones(120), y, X[:, :5], X[:, 10:], X[:, 5:10]]))[0][:, -5:]
    model = sh.BayesianRegression(column_groups=LABELS).fit(X, y)
    assert model.group_variances_["b"] == 0
    assert not model.coef_[5:10].any()
    assert (model.coef_std_ > 0).all()
    assert_allclose(model.draw(20_000, 0).std(axis=0), model.coef_std_, 0.03)


@pytest.mark.parametrize("how", ["CSR", "blocks", "partial", "saved"])
def test_groups_give_one_answer_however_the_rows_come(how, tmp_path):
    (X, y), weights = problem(), 1 + np.arange(120) % 3
    X[:, 3] = 2
    whole, model = (sh.BayesianRegression(0.1, column_groups=LABELS, cv=3) for _ in "ab")
    if how in STORAGES:
        STORAGES[how](model, X, y, weights)
    else:
        model.partial_fit(X[:1], y[:1], weights[:1]).partial_fit(X[1:9], y[1:9], weights[1:9])
        if how == "saved":
            model.save(tmp_path / "m.json")
            before, model = model, sh.load(tmp_path / "m.json")
            assert model.group_variances_ == before.group_variances_
        model.partial_fit(X[9:], y[9:], weights[9:])
    assert_allclose(model.credible_interval(), whole.fit(X, y, weights).credible_interval(), atol=1e-5)
    assert 0.5 < whole.held_out_error_ < 2


def test_one_group_is_the_plain_model():
    one, plain = (sh.BayesianRegression(column_groups=each).fit(*problem(40)) for each in ([0] * 15, None))
    assert_allclose(one.coef_, plain.coef_, 1e-5)
    assert one.log_evidence_ == pytest.approx(plain.log_evidence_)


def test_groups_of_degenerate_data():
    X, y = problem()
    for columns, target in (0 * X, y), (X, 0 * y), (X[:, np.arange(15) % 2], X[:, 0]):
        model = sh.BayesianRegression(column_groups=LABELS).fit(columns, target)
        assert np.isfinite(model.predict_interval(columns)).all()
        assert model.training_error_ == pytest.approx(target.var() * (not columns.any()), abs=1e-9)


def test_groups_by_name():
    X, y = problem()
    frame = pd.DataFrame(X[:, :3], columns=["u", "v", "w"])
    model = sh.BayesianRegression(column_groups={"w": 7, "u": 7})
    assert list(model.fit(frame, y).group_variances_) == [7, "v"]
    assert "prior std. dev. of v" in model.summary()
    table = sh.TableModel(sh.BayesianRegression(column_groups={"k": "k"})).fit(frame.assign(k=list("xyz") * 40), y)
    assert list(table.model_.group_variances_) == ["u", "v", "w", "k"]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"column_groups": [1, 2]}, "one label for each of the 15"),
        ({"column_groups": {"q": 1}}, "names the column 'q'"),
        ({"column_groups": [np.nan] * 15}, "text or whole numbers"),
        ({"column_groups": LABELS, "prior_variance": 1}, "only one of them"),
    ],
)
def test_bad_groups_are_refused(given, words):
    with pytest.raises(ValueError, match=words):
        sh.BayesianRegression(**given).fit(*problem(20))


@pytest.mark.parametrize("more", [0, 160])
def test_the_spread_is_that_of_the_whole_mixture(more):
    X, y = problem(25)
    X = np.hstack([X, 0.3 * np.random.default_rng(0).normal(size=(25, more))])
    model = sh.BayesianRegression(standardize=False).fit(X, y)
    A, z, total, squares = X - X.mean(axis=0), y - y.mean(), 0, 0
    for share in np.arange(0.5, 400) / 400:
        ratio = share / (1 - share) * 24 / (A**2).sum()
        precision = np.linalg.inv(ratio * A @ A.T + np.eye(25))
        apart, misfit = ratio * A.T @ precision @ z - model.coef_, z @ precision @ z
        covariance = (ratio * np.eye(15 + more) - ratio**2 * A.T @ precision @ A) * misfit / 22 + np.outer(apart, apart)
        density = np.linalg.det(precision) ** 0.5 * misfit**-12
        total, squares = total + density, squares + density * covariance
    assert_allclose(model.coef_covariance_, squares / total, atol=1e-3 * squares.max() / total)
    assert_allclose(model.coef_std_**2, model.coef_covariance_.diagonal())
    at_rows = np.vecdot(A @ model.coef_covariance_, A) + model.spread_.noise / 25
    assert_allclose(model.predict_mean_std(X) ** 2, at_rows)


@pytest.mark.parametrize("name", ["Bayesian, by evidence", "Bayesian, four groups"])
def test_credible_intervals_cover_on_wide_data(name):
    assert 0.86 < coverage(name, "wide", 40)[1] < 0.95
