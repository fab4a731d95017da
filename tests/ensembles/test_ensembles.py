import dask.array as da
import numpy as np
import pandas as pd
import pytest
from problems import regression
from scipy.optimize import nnls
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import shrinkage as sh

ENSEMBLES = [sh.Average, sh.Stack, sh.SelectBest]
FIXED = [sh.Ridge(lam=0.5), sh.Lasso(lam=0.1, fit_intercept=False), sh.ForwardStepwise(2)]
TREE = DecisionTreeRegressor(max_depth=3, random_state=0)


@parametrize_with_checks(
    [*(each([sh.Ridge(), sh.Lasso(lam=0.01)], cv=None) for each in ENSEMBLES), sh.Stack([sh.Ridge(), TREE])]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def out_of_fold(models, X, y):
    return np.column_stack([cross_val_predict(model, X, y, cv=KFold(4)) for model in models])


@pytest.mark.parametrize("models", [FIXED, [*FIXED, TREE], [*FIXED, linear_model.Ridge(50)]])
@pytest.mark.parametrize("d", [8, 320])
def test_a_stack_is_non_negative_least_squares_on_out_of_fold_predictions(models, d):
    X, y = regression(80, d)
    P, stack = out_of_fold(models, X, y), sh.Stack(models, cv=KFold(4)).fit(X, y)
    weights = nnls(P - P.mean(axis=0), y - y.mean())[0]
    np.testing.assert_allclose(stack.weights_, weights, atol=1e-8)
    assert stack.offset_ == pytest.approx(y.mean() - P.mean(axis=0) @ weights)
    members = np.column_stack([model.predict(X) for model in stack.models_])
    np.testing.assert_allclose(stack.predict(X), members @ stack.weights_ + stack.offset_, atol=1e-10)


@pytest.mark.parametrize("combiner", [sh.Ridge(), sh.Lasso(lam=0.05), sh.BayesianRegression(), sh.BestSubset(2)])
def test_any_linear_model_combines(combiner):
    X, y = regression(80, 8)
    stack = sh.Stack(FIXED, combiner=combiner, cv=KFold(4)).fit(X, y)
    expected = type(combiner)(**combiner.get_params() | {"cv": KFold(4)}).fit(out_of_fold(FIXED, X, y), y)
    np.testing.assert_allclose(stack.weights_, expected.coef_, rtol=1e-5)


def test_tuned_members_are_stacked_at_their_chosen_strength():
    X, y = regression(80, 8, noise=3)
    tuned = sh.Stack([sh.Ridge(), sh.Lasso()]).fit(X, y)
    fixed = sh.Stack([type(model)(lam=model.lam_) for model in tuned.models_]).fit(X, y)
    np.testing.assert_allclose(tuned.coef_, fixed.coef_, atol=1e-7)


def test_a_stack_gives_nothing_to_a_member_that_memorizes():
    X, y = regression(300, 5)
    assert sh.Stack([sh.Ridge(), KNeighborsRegressor(1)]).fit(X, y).weights_[1] < 0.15


def test_frozen_members_are_not_refitted():
    X, y = regression(120, 6)
    frozen = sh.Ridge().fit(X[:60], y[:60])
    before = frozen.coef_.copy()
    stack = sh.Stack([FrozenEstimator(frozen)]).fit(X[60:], y[60:])
    slope, intercept = np.polyfit(frozen.predict(X[60:]), y[60:], 1)
    np.testing.assert_allclose([stack.weights_[0], stack.offset_], [slope, intercept])
    np.testing.assert_allclose(stack.coef_, slope * before)
    assert (frozen.coef_ == before).all()


def test_an_average_of_linear_members_is_one_linear_model():
    X, y = regression(80, 8)
    models = [*FIXED, linear_model.Ridge()]
    average = sh.Average(models, cv=KFold(4)).fit(X, y)
    np.testing.assert_allclose(average.coef_, np.mean([model.coef_ for model in average.models_], axis=0))
    residuals = y - out_of_fold(models, X, y).mean(axis=1)
    assert average.held_out_error_ == pytest.approx(np.mean(residuals**2))
    assert average.training_error_ == pytest.approx(np.mean((y - average.predict(X)) ** 2))
    assert np.ptp(average.predict_interval(X[:1], 0.5)) / 2 == pytest.approx(np.sort(np.abs(residuals))[40])
    assert "Ridge 0.25" in average.summary()


def test_coefficients_behind_a_link_do_not_collapse():
    X, y = regression(80, 3)
    average = sh.Average([sh.Ridge(), linear_model.PoissonRegressor()]).fit(X, np.abs(y))
    assert not hasattr(average, "coef_")
    np.testing.assert_allclose(average.predict(X), np.mean([m.predict(X) for m in average.models_], axis=0))
    with pytest.raises(ValueError, match="needs linear members"):
        average.explain(X)


def test_risk_is_the_members_risk_less_their_disagreement():
    X, y = regression(100, 6)
    average, weights = sh.Average([sh.Ridge(), TREE]).fit(X[:60], y[:60]), np.arange(40)
    found = average.risk(X[60:], y[60:], weights)
    assert found.risk == pytest.approx(np.average((average.predict(X[60:]) - y[60:]) ** 2, weights=weights))
    assert found.risk == pytest.approx(found.member_risk - found.disagreement)
    assert found.disagreement > 0


def test_select_best_has_the_errors_of_nested_cross_validation():
    X, y = regression(80, 8)
    models = [TREE, *FIXED, sh.Lasso(cv=KFold(3))]
    best = sh.SelectBest(models, cv=KFold(4)).fit(X, y)
    errors = [-cross_val_score(m, X, y, cv=KFold(4), scoring="neg_mean_squared_error").mean() for m in models]
    np.testing.assert_allclose(best.errors_, errors, rtol=1e-7)
    assert best.best_index_ == np.argmin(errors)
    np.testing.assert_allclose(best.coef_, best.best_model_.coef_)


def test_select_best_on_a_hold_out():
    X, y = regression(200, 5)
    best = sh.SelectBest([sh.Lasso(lam=100), sh.Lasso()], cv=0.25).fit(X, y)
    assert (best.best_index_, best.n_rows_, len(best.spread_.levels)) == (1, 200, 50)


@pytest.mark.parametrize("ensemble", ENSEMBLES)
def test_a_stack_on_one_fold_can_be_a_member(ensemble):
    X, y = regression(60, 5)
    cv, inner = [(np.arange(40), np.arange(40, 60))], sh.Stack(FIXED)
    fitted = ensemble([inner, sh.Ridge()], cv=cv).fit(X, y).models_[0]
    np.testing.assert_allclose(fitted.coef_, inner.set_params(cv=cv).fit(X, y).coef_)
    assert not hasattr(fitted, "held_out_error_")


def test_pipelines_get_the_frame_as_it_is():
    frame = pd.DataFrame({"kind": list("abc") * 20, "x": np.linspace(0, 1, 60)})
    y = 3 * (frame["kind"] == "b") + frame["x"]
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    stack = sh.Stack([make_pipeline(encode, sh.LeastSquares()), make_pipeline(encode, TREE)])
    np.testing.assert_allclose(stack.fit(frame, y, np.arange(60) % 4).predict(frame), y, atol=1e-6)
    assert list(stack.feature_names_in_) == ["kind", "x"]


@pytest.mark.parametrize("seed", range(6))
def test_the_first_of_members_that_predict_alike_takes_the_weight(seed):
    X, y = regression(60, 2, seed=seed, noise=0.1)
    X, members = X[:, [0, 1, 0]], [sh.ForwardStepwise(2), sh.LeastSquares(), sh.Ridge(lam=1e-9)]
    alone = sh.Stack(members[:1]).fit(X, y)
    for rows in X, da.from_array(X, (25, 3)):
        stack = sh.Stack(members).fit(rows, y)
        np.testing.assert_allclose(stack.weights_, [*alone.weights_, 0, 0], rtol=1e-9)
        np.testing.assert_allclose(stack.coef_, alone.coef_, rtol=1e-9)


def test_a_combiner_that_weighs_every_member_sees_those_that_predict_alike():
    X, y = regression(60, 3)
    twice = sh.Stack([sh.Ridge()] * 2, combiner=sh.LeastSquares(bounds=(0.2, None))).fit(X, y)
    assert twice.weights_.min() >= 0.2
    np.testing.assert_allclose(twice.coef_, sh.Stack([sh.Ridge()]).fit(X, y).coef_, rtol=1e-7)


@pytest.mark.parametrize("ensemble", ENSEMBLES)
def test_a_constant_target(ensemble):
    fit = ensemble([sh.Ridge(), sh.Lasso()]).fit(regression(30, 5)[0], np.full(30, 5.0))
    assert (fit.intercept_, fit.coef_.any()) == (5, False)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sh.Average([]), "non-empty list"),
        (sh.Average([sh.Ridge]), "must hold regressors"),
        (sh.Stack(FIXED, combiner=TREE), "combiner must be"),
        (sh.SelectBest(FIXED, cv=1.5), "between 0 and 1"),
        (sh.Average([KNeighborsRegressor()]), "takes no sample_weight"),
    ],
)
def test_bad_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*regression(20, 4), np.arange(20))
