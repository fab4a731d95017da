"""Tuning goes past local minima and plateaus, and no further than it must."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone

import shrinkage as sh

MODELS = {"lasso": sh.Lasso(), "net": sh.ElasticNet(), "relaxed": sh.Lasso(relax=True), "ridge": sh.Ridge()}


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.parametrize("model", [sh.Lasso(), sh.ElasticNet()], ids=repr)
def test_a_category_behind_a_dominant_column_is_found(model):
    """Without the category the error is √(30² + 20²) = 36."""
    rng, rows, levels = np.random.default_rng(0), 30_000, 1500
    X, level = rng.normal(size=(rows + 5000, 20)), rng.integers(levels, size=rows + 5000)
    y = 50 * X[:, 0] + rng.normal(0, 30, levels)[level] + rng.normal(0, 20, len(X))
    table = pd.DataFrame(X).add_prefix("x").assign(shop=[f"shop {k}" for k in level])
    assert rmse(sh.TableModel(model, cv=3).fit(table[:rows], y[:rows]), table[rows:], y[rows:]) < 21.2


def test_the_relaxed_lasso_crosses_a_plateau():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 1001))
    y = 200 * X[:, 0] + X[:, 1:21].sum(axis=1) + rng.normal(0, 0.5, 4000)
    assert rmse(sh.Lasso(relax=True, cv=3).fit(X[:2000], y[:2000]), X[2000:], y[2000:]) < 0.53


def problem(kind, rows, columns):
    rng = np.random.default_rng(rows)
    X, coef = rng.normal(size=(rows, columns)), np.r_[3e4, np.ones(5), np.zeros(columns - 6)]
    if kind == "scales":
        scales = 10 ** rng.uniform(-3, 3, columns)
        X, coef = X * scales, coef / scales
    elif kind == "levels":
        X[:, 3:], coef[3:] = np.eye(columns - 3)[rng.integers(columns - 3, size=rows)], rng.normal(0, 2, columns - 3)
        X = sp.csr_array(X)
    elif kind == "twins":  # Only the difference of two nearly equal columns explains what the first leaves.
        X[:, 1], coef[:2] = X[:, 0] + 1e-3 * X[:, 1], (50 - 3000, 3000)
    return X, X @ coef + rng.normal(0, 0.5, rows)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("kind", ["dominant", "scales", "levels", "twins"])
def test_no_deeper_grid_does_better(kind, name):
    for shape, standardize in product([(60, 20), (600, 80), (80, 120)], [True, False]):
        X, y = problem(kind, *shape)
        tuned = clone(MODELS[name]).set_params(cv=4, standardize=standardize).fit(X, y)
        lams = tuned.cv_.lams.max() * np.logspace(0, -14 if standardize else -22, 200)
        deep = clone(tuned).set_params(lam=lams).fit(X, y)
        assert tuned.held_out_error_ < 1.03 * deep.held_out_error_, (shape, standardize)


@pytest.mark.parametrize("signal", [0, 1])
def test_wide_noisy_data_keeps_its_short_grid(signal):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3000))
    model = sh.Lasso(cv=5).fit(X, signal * X[:, :5].sum(axis=1) + rng.normal(size=200))
    assert model.cv_.lams.min() > 0.99e-2 * model.cv_.lams.max()
