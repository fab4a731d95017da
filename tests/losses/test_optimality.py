"""Fits under every loss, against the true objective's KKT conditions, a convex solver and statsmodels."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from loss_problems import CLASSES, LOSSES, model_for, offsets, sample, truth_of
from loss_truth import POWERS
from numpy.testing import assert_allclose
from problems import STORAGES

N, D, LAM = 60, 6, 0.03
DIFFERENCES = np.diff(np.eye(D), axis=0)
BOUNDS = np.array([0, -np.inf, 0.05, -0.1, -np.inf, 0]), np.array([np.inf, 0, 0.2, 0.1, np.inf, 0])
# Each has an l1_ratio, and the options that the model and the reference objective share.
OPTIONS = {
    "lasso": (1, {}),
    "ridge": (0, {}),
    "elastic net": (0.4, {}),
    "unstandardized": (0.4, {"standardize": False}),
    "no intercept": (1, {"fit_intercept": False}),
    "penalty weights": (1, {"penalty_weights": np.array([0, 1, 3, np.inf, 0.5, 1])}),
    "bounds": (0.4, {"bounds": BOUNDS}),
    "bounded ridge": (0, {"bounds": BOUNDS}),
    "shrink toward": (0.4, {"shrink_toward": 0.15, "bounds": BOUNDS}),
    "penalty matrix": (0, {"penalty_matrix": DIFFERENCES}),
    "bounded penalty matrix": (0, {"penalty_matrix": DIFFERENCES, "bounds": BOUNDS}),
}

pytestmark = pytest.mark.parametrize("loss", LOSSES)


def problem(loss):
    rng = np.random.default_rng(0)
    return *sample(loss, N, D), rng.integers(0, 4, N) + 0.5 * (np.arange(N) < 3), offsets(loss, N, rng)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("name", OPTIONS)
def test_fits_are_optimal_and_gaps_bound_the_distance(loss, name):
    (X, y, weights, offset), (ratio, shared) = problem(loss), OPTIONS[name]
    if loss == "multinomial" and "shrink_toward" in shared:
        with pytest.raises(ValueError, match="changes no probability"):
            model_for(loss, ratio, lam=LAM, **shared).fit(X, y)
        return
    model = model_for(loss, ratio, lam=LAM, **shared).fit(X, y, weights, offset=offset)
    truth = truth_of(model, loss, X, y, ratio, weights, offset, **shared)
    assert truth.violation(LAM, model.coef_, model.intercept_) < 1e-9
    assert model.training_error_ == pytest.approx(2 * truth.mean_loss(model.coef_, model.intercept_)[0], rel=1e-9)
    least = truth.optimum(LAM)
    assert -1e-6 < (truth.value(LAM, model.coef_, model.intercept_) - least) / truth.null <= model.gap_ + 1e-12
    for tol in 0.5, 0.03, 1e-3:  # A path is not polished, so its fits stop well short of the optimum.
        path = model.set_params(tol=tol).path(X, y, [LAM], weights, offset)
        excess = (truth.value(LAM, path.coefs[0], path.intercepts[0]) - least) / truth.null
        assert excess - 1e-12 <= path.gaps.max() <= tol


def test_every_storage(loss):
    X, y, weights, offset = problem(loss)
    X, names = X.astype(np.float32), list("abcdef")
    fits = dict(STORAGES)
    if loss == "huber":  # `fit` takes an offset from the target, where a source's maker must.
        for name in "blocks", "sparse blocks":
            fits[name] = lambda model, X, y, weights, offset, name=name: STORAGES[name](model, X, y - offset, weights)
    for kind in np.asarray, lambda X: pd.DataFrame(X, columns=names), lambda X: pl.DataFrame(X, names):
        fits[kind] = lambda model, X, y, weights, offset, kind=kind: model.fit(kind(X), y, weights, offset=offset)
    fits["Dask"] = lambda model, *data, offset: model.fit(
        *(da.from_array(each, {0: 25}) for each in data), offset=da.from_array(offset, {0: 20})
    )
    for name, fit in fits.items():
        model = fit(model_for(loss, 0.4, lam=LAM), X, y, weights, offset=offset)
        truth = truth_of(model, loss, X, y, 0.4, weights, offset)
        assert truth.violation(LAM, model.coef_, model.intercept_) < 1e-9, name


@pytest.mark.parametrize("shape", [(N, D), (30, 250)])
def test_a_path_is_optimal_and_starts_where_the_first_column_enters(loss, shape):
    X, y = sample(loss, *shape)
    model = model_for(loss, **{"threshold": 1.0} if loss == "huber" else {})
    path, truth = model.path(X, y), truth_of(model.set_params(lam=1).fit(X, y), loss, X, y)
    assert max(map(truth.violation, path.lams, path.coefs, path.intercepts)) < 3e-6
    assert np.abs(path.coefs[0]).max() < 1e-9 < np.abs(path.coefs[1]).max()


@pytest.mark.parametrize("ratio", [0, 1])
def test_a_budget_is_spent_optimally(loss, ratio):
    X, y, weights, offset = problem(loss)
    model = model_for(loss, ratio, budget=0.2).fit(X, y, weights, offset=offset)
    truth = truth_of(model, loss, X, y, ratio, weights, offset)
    assert truth.violation(model.lam_, model.coef_, model.intercept_) < 1e-9
    assert truth.penalty(model.coef_) * (2 - ratio) == pytest.approx(0.2, rel=1e-5) == model.budget_


def test_relaxing_blends_with_the_unpenalized_fit_on_the_same_columns(loss):
    X, y = sample(loss, 300, D)
    lam = 0.4 * model_for(loss).path(X, y).lams[0]
    plain, relaxed = (model_for(loss, lam=lam, relax=relax, cv=3).fit(X, y) for relax in (False, True))
    assert relaxed.blend_ < 1
    coef, intercept = (
        (getattr(relaxed, name) - relaxed.blend_ * getattr(plain, name)) / (1 - relaxed.blend_)
        for name in ("coef_", "intercept_")
    )
    assert np.array_equal(used := np.atleast_2d(coef) != 0, np.atleast_2d(plain.coef_) != 0)
    residuals = truth_of(plain, loss, X, y).mean_loss(coef, intercept)[1]
    assert np.abs(residuals.T @ X)[used].max() < 1e-4 > np.abs(residuals.sum(axis=0)).max()


def test_unpenalized_fits_equal_statsmodels(loss):
    X, y = sample(loss, 200, 4)
    A, offset = sm.add_constant(X), None if loss in ("multinomial", "huber") else X[:, 0] ** 2 / 50
    model = model_for(loss, 0, lam=0).fit(X, y, offset=offset)
    if loss == "multinomial":
        assert_allclose(model.predict_proba(X), sm.MNLogit(y, A).fit(disp=0, tol=1e-12).predict(A), atol=1e-9)
        return
    if loss == "huber":
        theirs = sm.RLM(y, A).fit(tol=1e-13)
        assert model.threshold_ == pytest.approx(1.345 * theirs.scale, rel=1e-5)
    else:
        family = sm.families.Binomial() if loss in CLASSES else sm.families.Tweedie(var_power=POWERS[loss])
        family = sm.families.Poisson() if loss == "poisson" else family
        theirs = sm.GLM(y, A, family, offset=offset).fit(tol=1e-14, tol_criterion="params")
        assert model.training_error_ == pytest.approx(theirs.deviance / len(y), rel=1e-9)
        means = model.predict_proba(X, offset=offset)[:, 1] if loss in CLASSES else model.predict(X, offset=offset)
        assert_allclose(means, theirs.fittedvalues, rtol=1e-8)
    assert_allclose(np.append(model.intercept_, model.coef_), theirs.params, atol=1e-5 if loss == "huber" else 1e-8)
