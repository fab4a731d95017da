"""Bad input gets one sentence that names the culprit, and nothing is changed or lost."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from problems import STORAGES, regression

import shrinkage as sh

X, y = regression(20, 3)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
MODELS = [sh.LeastSquares, sh.Ridge, sh.Lasso, sh.ElasticNet, sh.BayesianRegression]


def spoiled(array, where, value):
    array = array.copy()
    array[where] = value
    return array


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((spoiled(X, (4, 1), np.nan), y), "X contains NaN in column 1, row 4"),
        ((sp.csr_array(spoiled(X, (0, 1), np.inf)), y), "X contains infinity in column 1, row 0"),
        ((spoiled(np.tile(X, 200), (4, 301), -np.inf), y), "X contains infinity in column 301, row 4"),
        ((spoiled(X, (4, 1), np.nan), y, spoiled(np.ones(20), 4, 0)), "X contains NaN in column 1, row 4"),
        ((FRAME.assign(b=spoiled(X[:, 1], 2, np.nan)), y), "column 'b', row 2"),
        ((FRAME.assign(b=pd.array([1, None] * 10, "Int64")), y), "column 'b', row 1"),
        ((pl.DataFrame({"a": X[:, 0], "b": [1, None] * 10}), y), "column 'b', row 1"),
        ((FRAME.assign(c="text"), y), "Column 'c' holds"),
        ((np.ma.masked_greater(X, 1), y), "masked"),
        ((X * 1e200, y), "overflow"),
        ((X * 1e-200, y), "underflow"),
        ((X, y * 1e-200), "underflow"),
        ((X, spoiled(y, 3, np.inf)), "y contains infinity in row 3"),
        ((X, ["high"] * 20), "y must hold numbers"),
        ((X, y[:-1]), "X has 20 rows but y has 19"),
        ((X, y, np.ones(5)), "X has 20 rows but sample_weight has 5"),
        ((X, y, spoiled(np.ones(20), 6, -2)), r"sample_weight is negative \(-2\) in row 6"),
        ((X, y, np.zeros(20)), "sample_weight is zero for every row"),
        ((X, y, None, [1, 2]), "groups has 2"),
        ((X, y, None, spoiled(np.arange(20.0), 1, np.nan)), "groups must hold labels"),
    ],
)
def test_bad_data(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model().fit(*arguments)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sh.Lasso(lam=-1), "lam must be finite and not negative"),
        (sh.Lasso(lam=np.nan), "lam must be finite"),
        (sh.Lasso(lam="auto"), "lam must hold numbers"),
        (sh.Lasso(lam=[]), "non-empty"),
        (sh.Lasso(lam=1, budget=1), "lam and budget both"),
        (sh.Lasso(relax=True, budget=1), "relax=True"),
        (sh.Lasso(budget=0.1, bounds=(1, 2)), "budget=0.1 cannot be met"),
        (sh.Ridge(budget=0.1, bounds=(1, 2), penalty_matrix=np.eye(3)), "budget=0.1 cannot be met"),
        (sh.Ridge(df=4), "at most 3"),
        (sh.Ridge(df=0.5, penalty_weights=[0, 1, 1]), "at least 1"),
        (sh.Ridge(df=2, bounds=(0, 1)), "df cannot be set with bounds"),
        (sh.Ridge(penalty_matrix=np.eye(2)), "3 columns"),
        (sh.Ridge(penalty_matrix=np.eye(3), penalty_weights=1), "only one"),
        (sh.ElasticNet(l1_ratio=[0.5, 2]), "l1_ratio must be between 0 and 1"),
        (sh.Lasso(rule="best"), "rule must be 'min' or '1se'"),
        (sh.Lasso(standardize="no"), "standardize must be True or False"),
        (sh.Lasso(tol=0), "tol must be a positive number"),
        (sh.Lasso(cv=1), "at least 2"),
        (sh.Lasso(cv=21), "21 folds from 20 samples"),
        (sh.Lasso(cv="loo"), "cv must be"),
        (sh.Lasso(cv=[([0, 1], [25])]), "outside the 20 rows"),
        (sh.Lasso(penalty_weights=[1, -1, 1]), "negative for column 'b'"),
        (sh.Lasso(penalty_weights={"z": 0}), "'z', which X does not have"),
        (sh.Lasso(shrink_toward=[1, 2]), "each of the 3 columns"),
        (sh.LeastSquares(bounds=([0, 2, 0], 1)), "no value for column 'b'"),
        (sh.BayesianRegression(noise_variance=0), "noise_variance must be a positive"),
        (sh.BayesianRegression(prior_variance=-np.eye(3)), "positive semi-definite"),
    ],
    ids=repr,
)
def test_bad_options(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(FRAME, y)


def test_a_borrowed_strength_fails_loudly():
    for borrowed in lambda: sh.Lasso(alpha=1), lambda: sh.Ridge(1.0):
        with pytest.raises(TypeError):
            borrowed()


def test_bad_new_rows():
    model = sh.Lasso(lam=100).fit(FRAME, y)
    for rows in spoiled(X, (2, 1), np.nan), np.asfortranarray(spoiled(X, (2, 1), np.nan)):
        with pytest.raises(ValueError, match="NaN in column 1, row 2"):
            model.predict(rows)
    with pytest.raises(ValueError, match="same order"):
        model.predict(FRAME[["c", "b", "a"]])
    with pytest.raises(ValueError, match="pass cv"):
        model.predict_interval(X)
    with pytest.raises(ValueError, match="Too few rows"):
        sh.Lasso(lam=1, cv=5).fit(X, y).predict_interval(X, 0.99)


def test_options_go_by_column_name():
    expected = sh.Lasso(lam=1, penalty_weights=[1, 0, 1], bounds=([-np.inf, -np.inf, 1], np.inf)).fit(X, y).coef_
    for weights in {"b": 0}, pd.Series({"b": 0, "c": 1, "a": 1}):
        assert_allclose(sh.Lasso(lam=1, penalty_weights=weights, bounds=({"c": 1}, None)).fit(FRAME, y).coef_, expected)


def test_a_failed_fit_leaves_the_model_and_a_new_one_leaves_nothing_stale():
    model = sh.Lasso().fit(FRAME, y)
    before = model.predict(FRAME)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.full((20, 5), np.nan), y)
    assert_array_equal(model.predict(FRAME), before)
    assert not {"cv_", "path_", "feature_names_in_"} & set(vars(model.set_params(lam=1).fit(X, y)))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("d", [3, 520])
def test_the_callers_arrays_are_not_changed(model, storage, d):
    arrays = *regression(20, d), np.linspace(0, 2, 20)
    STORAGES[storage](model(), *arrays)
    assert all(array.flags.writeable for array in arrays)
    for array, fresh in zip(arrays, (*regression(20, d), np.linspace(0, 2, 20)), strict=True):
        assert_array_equal(array, fresh)


def test_unsorted_and_repeated_sparse_entries_are_read_and_left_alone():
    rows, entries = np.tile(np.arange(20)[::-1], 6), np.repeat(X[::-1].T / 2, 2, axis=0).ravel()
    matrix = sp.csc_array((entries.copy(), rows.copy(), np.arange(4) * 40), shape=(20, 3))
    assert_allclose(sh.Ridge().fit(matrix, y).coef_, sh.Ridge().fit(X, y).coef_)
    assert_array_equal(matrix.indices, rows)
    assert_array_equal(matrix.data, entries)


@pytest.mark.parametrize("kind", ["Float64", "double[pyarrow]"])
def test_a_nullable_column_does_not_turn_a_frame_into_objects(kind, monkeypatch):
    frame, expected, convert = FRAME.astype({"b": kind}), sh.Ridge(lam=1).fit(FRAME, y).coef_, pd.DataFrame.__array__

    def as_numbers(*given, **named):
        values = convert(*given, **named)
        assert values.dtype != object
        return values

    monkeypatch.setattr(pd.DataFrame, "__array__", as_numbers)
    assert sh.Ridge(lam=1).fit(frame, y).coef_ == pytest.approx(expected, rel=1e-14)
