"""Held-out deviances against refits by hand, and tuned fits against a deep grid."""

import numpy as np
import pytest
from loss_problems import CLASSES, LOSSES, draw, model_for, offsets, sample, truth_of
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold, TimeSeriesSplit

import shrinkage as sh

LAMS = [0.2, 0.05, 0.01]


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("ratio", "splitter"), [(1, KFold(3)), (0, TimeSeriesSplit(2, test_size=20))], ids=["l1", "l2"]
)
def test_held_out_deviances_equal_refits(loss, ratio, splitter):
    (X, y), rng = sample(loss, 90, 5), np.random.default_rng(0)
    weights, offset = rng.uniform(0.2, 2, 90), offsets(loss, 90, rng)
    shared = {} if loss == "multinomial" else {"shrink_toward": 0.05}
    model = model_for(loss, ratio, lam=LAMS, cv=splitter, rule="1se", tol=1e-10, **shared).fit(
        X, y, weights, offset=offset
    )
    shared |= {"threshold": model.threshold_} if loss == "huber" else {}

    def deviance(lam, train, test):
        fit = model_for(loss, ratio, lam=lam, **shared).fit(X[train], y[train], weights[train], offset=offset[train])
        truth = truth_of(fit, loss, X[test], y[test], ratio, weights[test], offset[test])
        return 2 * truth.mean_loss(fit.coef_, fit.intercept_)[0]

    errors = np.array([[deviance(lam, *fold) for lam in [*LAMS, 1e15]] for fold in splitter.split(X)])
    shares = [weights[test].sum() for _, test in splitter.split(X)]
    mean = np.average(errors, axis=0, weights=shares)
    spread = np.sqrt(np.average((errors - mean) ** 2, axis=0, weights=shares) / (len(errors) - 1))
    assert_allclose([*model.cv_.error, model.cv_.baseline_error], mean, rtol=1e-6)
    assert_allclose(model.cv_.standard_error, spread[:-1], atol=1e-6 * mean.max())
    best = mean[:-1].argmin()
    assert model.lam_ == LAMS[np.argmax(mean <= mean[best] + spread[best])]


@pytest.mark.parametrize("loss", LOSSES[2:])
@pytest.mark.parametrize(("ratio", "d"), [(0, 5), (0.5, 5), (1, 5), (1, 30)])
def test_the_targets_units_change_no_tuned_prediction(loss, ratio, d):
    X, y = sample(loss, 60, d)
    first, *others = (model_for(loss, ratio, cv=3).fit(X, y * unit).predict(X) / unit for unit in (1, 1e-7, 1e9))
    for other in others:
        assert_allclose(other, first, rtol=1e-6, atol=1e-6)


def dominant(rng, loss):
    X = rng.normal(size=(300, 10))
    if loss in CLASSES:
        return X, 6 * X[:, 0] + X[:, 1:].sum(axis=1) / 2, {}
    return X, (300 if loss == "huber" else 3) * X[:, 0] + X[:, 1:].sum(axis=1) / (2 if loss == "huber" else 20), {}


def mixed_scales(rng, loss):
    X = rng.normal(size=(200, 6))
    return X * [1e3, 1e3, 1, 1, 1e-2, 1e-2], X[:, 4] - X[:, 5], {"standardize": False}


def rare_levels(rng, loss):
    levels = np.minimum(rng.geometric(0.25, 300), 14)
    X = np.column_stack([np.eye(15)[levels], 30 * rng.normal(size=300)])
    return X, rng.normal(size=15)[levels] + X[:, -1] / 60, {"standardize": False}


def difference(rng, loss):
    X = rng.normal(size=(200, 1)) + 0.01 * rng.normal(size=(200, 6))
    return X, 100 * (X[:, 0] - X[:, 1]) + X[:, 2] / 2, {}


@pytest.mark.parametrize("loss", ["logistic", "multinomial", "poisson", "gamma", "huber"])
@pytest.mark.parametrize("make", [dominant, mixed_scales, rare_levels, difference])
@pytest.mark.parametrize("ratio", [0, 1])
def test_tuning_finds_what_a_deep_grid_finds(loss, make, ratio):
    rng = np.random.default_rng(0)
    X, eta, options = make(rng, loss)
    y = draw(loss, eta, rng)
    model = model_for(loss, ratio, cv=3, **options).fit(X, y)
    deep = model_for(
        loss, ratio, lam=model.cv_.lams[0] * np.geomspace(1, 1e-14 if options else 1e-8, 40), cv=3, **options
    )
    assert model.held_out_error_ <= 1.01 * deep.fit(X, y).held_out_error_


def test_default_folds_are_stratified():
    """Only if each fold has the same share of each class is the baseline the entropy of those shares."""
    y = np.repeat([0, 1, 2], [10, 30, 60])
    model = sh.LogisticRegression([1.0]).fit(np.random.default_rng(0).normal(size=(100, 2)), y)
    assert model.cv_.baseline_error == pytest.approx(-2 * np.log([0.1, 0.3, 0.6]) @ [0.1, 0.3, 0.6])
