"""Standard errors of held-out errors, against those of a mean of independent rows, in any order."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import stream
from scipy.special import expit

import shrinkage as sh
from shrinkage.models.mean import Mean
from shrinkage.tuning.folds import make_folds


def rows(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, X[:, 0] + rng.normal(size=n), rng


def test_they_are_those_of_the_rows_of_refits():
    X, y, rng = rows(60)
    weights, lams = rng.uniform(1, 5, 60), [1.0, 0.1]
    source = Mean()._read(X, y, None, None)[0]
    folds, squares = source.block.labels(make_folds(source, 4, 0).whole.design.partition), np.empty((2, 60))
    for k, fold in np.ndindex(2, 4):
        fit = sh.Ridge(lam=lams[k]).fit(X[folds != fold], y[folds != fold], weights[folds != fold])
        squares[k, folds == fold] = (y - fit.predict(X))[folds == fold] ** 2
    terms = (squares - np.average(squares, 1, weights)[:, None]) * weights / weights.mean()
    found = sh.Ridge(lam=lams, cv=4).fit(X, y, 1e9 * weights).cv_.standard_error
    assert_allclose(found, terms.std(axis=1, ddof=1) / 60**0.5)


@pytest.mark.parametrize("n", [2000, 50_000])
@pytest.mark.parametrize("model", [sh.Lasso(rule="1se"), sh.ForwardStepwise()], ids=repr)
def test_sorted_rows_give_the_true_ones(model, n):
    X, y, _ = rows(n)
    order = np.argsort(np.abs(y - X[:, 0]))
    for cv in model.fit(X[order], y[order]).cv_, model.fit_source(stream(X, y)).cv_:
        assert_allclose(cv.standard_error, cv.error * (2 / n) ** 0.5, rtol=0.1)  # Residuals are normal.


def test_sorted_classes_give_the_true_one():
    X, _, rng = rows(2000)
    y = rng.random(2000) < expit(2 * X[:, 0])
    deviances = -2 * np.log(expit(np.where(y, 2, -2) * X[:, 0]))
    order = np.argsort(deviances)
    cv = sh.LogisticRegression([0.01, 0.001], cv=5).fit(X[order], y[order]).cv_
    assert cv.standard_error[1] == pytest.approx(deviances.std() / 2000**0.5, rel=0.1)


def test_the_recommendation_does_not_depend_on_the_order():
    X, y, _ = rows(3000)
    X[:, 1:] -= np.outer(noise := y - X[:, 0], noise @ X[:, 1:] / (noise @ noise))  # so that there is no near tie
    order = np.argsort(y)
    first, second = sh.compare(X, y, cv=4), sh.compare(X[order], y[order], cv=4)
    assert first[first.recommended].size == second[second.recommended].size == 1
    assert_allclose([row.standard_error for row in first], [row.standard_error for row in second], rtol=0.02)
    assert first["mean"].paired_standard_error == pytest.approx(second["mean"].paired_standard_error, rel=0.02)


@pytest.mark.parametrize("row", range(8))
def test_one_wild_row_shows_whether_or_not_it_is_sampled(row):
    X, y, _ = rows(30_000)
    y[row] = 1e4
    cv = Mean(cv=10).fit(X, y).cv_
    assert 0.3 < cv.standard_error[0] / cv.error[0] < 1.1
