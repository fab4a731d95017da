import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import shrinkage as sh
from shrinkage.features.images import Noise, Shift


def same(X):
    return X


def shrunk(X):
    return X * 0.9


@dataclass
class Shrink:
    """`shrunk` with a name that is the same in every process."""

    def __call__(self, X):
        return shrunk(X)


def problem(rows=40, columns=9, targets=()):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, X @ rng.normal(size=(columns, *targets)) + rng.normal(size=(rows, *targets))


def pure_noise():
    rng = np.random.default_rng(1)
    return rng.normal(size=(30, 100)), rng.normal(size=30)


@parametrize_with_checks([sh.Augmented(model, [Shrink()]) for model in (sh.Ridge(lam=0.1), linear_model.Ridge())])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "model", [sh.Ridge(lam=0.1), sh.Lasso(lam=0.1), linear_model.Ridge(1e-12, solver="lsqr", tol=1e-14)]
)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("targets", [(), (3,)])
def test_the_fit_is_that_of_the_stacked_rows(model, storage, targets):
    (X, y), weights = problem(targets=targets), np.arange(40) % 3
    ours = sh.Augmented(model, [Shift(right=1), shrunk]).fit(storage(X), y, weights)
    stacked = model.fit(np.vstack([X, Shift(right=1)(X), 0.9 * X]), np.concatenate([y] * 3), np.tile(weights, 3))
    assert_allclose(ours.predict(X), stacked.predict(X), atol=1e-8)
    assert_allclose(ours.coef_, stacked.coef_, atol=1e-8)


@pytest.mark.parametrize("cv", [KFold(4), GroupKFold(3), LeaveOneOut()])
@pytest.mark.parametrize("kind", [sh.Ridge, sh.Lasso])
def test_held_out_errors_and_intervals_are_those_of_refits_scored_on_originals(kind, cv):
    (X, y), noise, lams = problem(), Noise(2), [1, 0.1]
    groups = np.arange(40) // 4 if isinstance(cv, GroupKFold) else None
    copies, residuals = noise(X), np.empty((2, 40))
    for train, test in cv.split(X, y, groups):
        for k, lam in enumerate(lams):
            refit = kind(lam=lam).fit(np.vstack([X[train], copies[train]]), np.tile(y[train], 2))
            residuals[k, test] = y[test] - refit.predict(X[test])
    model = sh.Augmented(kind(lam=lams, cv=cv), noise).fit(X, y, groups=groups)
    assert_allclose(model.cv_.error, np.mean(residuals**2, axis=1))
    assert_allclose(np.diff(model.predict_interval(X, 0.8)) / 2, np.sort(np.abs(residuals[model.cv_.chosen]))[32])


@pytest.mark.parametrize(
    "model",
    [sh.Ridge(), sh.Lasso(), sh.ForwardStepwise(), sh.BayesianRegression(), sh.Stack([sh.Ridge(), sh.Lasso()])],
    ids=lambda model: type(model).__name__,
)
def test_exact_copies_of_pure_noise_give_no_skill(model):
    X, y = pure_noise()
    fitted = sh.Augmented(model, [same] * 4).fit(X, y)
    assert fitted.held_out_error_ > 0.6 * y.var()
    assert np.diff(fitted.predict_interval(X[:1], 0.9)) > 2 * y.std()


def test_exact_copies_change_nothing_in_tuning():
    X, y = problem()
    plain, augmented = sh.Ridge(cv=10).fit(X, y), sh.Augmented(sh.Ridge(), [same] * 2).fit(X, y)
    assert_allclose(augmented.cv_.error, plain.cv_.error)
    assert_allclose(augmented.coef_, plain.coef_)


def test_groups_stay_whole():
    X, y = (np.repeat(part, 3, axis=0) for part in pure_noise())
    assert sh.Augmented(sh.Ridge(), [same]).fit(X, y, groups=np.arange(90) // 3).held_out_error_ > 0.6 * y.var()


@pytest.mark.parametrize(
    "model", [sh.LeastSquares(), sh.BayesianRegression(), sh.ForwardStepwise(criterion="bic", cv=5)]
)
def test_exact_copies_are_not_taken_for_new_observations(model):
    X, y = problem()
    often = sh.Augmented(model, [same] * 9).fit(X, y)
    assert_allclose(often.predict_interval(X), model.fit(X, y).predict_interval(X), atol=1e-6)


def test_a_pipeline_tunes_on_originals_and_takes_weights():
    (X, y), weights = problem(), 1 + np.arange(40) % 3
    piped = sh.Augmented(make_pipeline(StandardScaler(), sh.Ridge()), [Noise(1)]).fit(X, y, weights)
    assert_allclose(piped.predict(X), sh.Augmented(sh.Ridge(), [Noise(1)]).fit(X, y, weights).predict(X))


def test_a_foreign_search_cannot_find_a_row_among_its_copies():
    X, y = pure_noise()
    search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 40]}, scoring="neg_mean_squared_error")
    model = sh.Augmented(search, [same]).fit(X, y)
    assert model.best_params_ == {"n_neighbors": 40}
    assert all(test.max() < 30 and not np.isin(train % 30, test).any() for train, test in model.model_.cv)
    assert search.cv is None


def test_the_callers_rows_survive_a_transform_that_works_in_place():
    X, y = problem()
    kept = X.copy()
    model = sh.Augmented(sh.Ridge(), [lambda X: np.multiply(X, 0.9, out=X)]).fit(X, y)
    assert_array_equal(X, kept)
    assert_allclose(model.coef_, sh.Augmented(sh.Ridge(), [shrunk]).fit(X, y).coef_)


@pytest.mark.parametrize("model", [sh.Ridge(), linear_model.Ridge()])
def test_column_names_are_kept_and_checked(model):
    X, y = problem(columns=2)
    frame = pd.DataFrame(X, columns=["a", "b"])
    fitted = pickle.loads(pickle.dumps(sh.Augmented(model, [shrunk]).fit(frame, y)))
    assert list(fitted.feature_names_in_) == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(frame[["b", "a"]])


@pytest.mark.parametrize(
    ("model", "transforms", "message"),
    [
        (sh.Ridge, [same], "must be a regressor"),
        (sh.Ridge(), [Shift], "list of functions"),
        (sh.Ridge(), "shift", "list of functions"),
        (sh.Ridge(), [lambda X: X[1:]], "must keep X's shape"),
        (sh.Ridge(), [lambda X: X * np.nan], "transform <lambda> contains NaN"),
        (GridSearchCV(sh.Ridge(), {"standardize": [True]}), [same], "put Augmented inside GridSearchCV"),
        (sh.Stack([linear_model.RidgeCV()]), [same], "put Augmented inside Stack"),
    ],
)
def test_bad_settings_are_named(model, transforms, message):
    with pytest.raises(ValueError, match=message):
        sh.Augmented(model, transforms).fit(*problem())
