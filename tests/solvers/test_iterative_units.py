"""A column in huge units neither stops iteration early nor flatters the gap."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import shrinkage as sh

ROWS, LEVELS = 30_000, 2010
RNG = np.random.default_rng(0)
LEVEL, TIME = RNG.integers(LEVELS, size=ROWS), 1.7e12 + RNG.uniform(0, 3e10, ROWS)  # Unix milliseconds
X = sp.hstack([sp.csr_array((np.ones(ROWS), (np.arange(ROWS), LEVEL))), sp.csr_array(TIME[:, None])], format="csr")
Y = RNG.normal(0, 3, LEVELS)[LEVEL] + (TIME - 1.7e12) / 1e10 + RNG.normal(size=ROWS)


def ridge_residual(lam):
    """In closed form: the indicators' block is diagonal, and the time's own penalty is far below rounding."""

    def unexplained(values):
        return values - (np.bincount(LEVEL, values) / (np.bincount(LEVEL) + ROWS * lam))[LEVEL]

    free = np.column_stack([np.ones(ROWS), (TIME - TIME.mean()) / TIME.std()][lam == 0 :])
    rest = np.column_stack([unexplained(column) for column in free.T])
    return unexplained(Y) - rest @ np.linalg.solve(free.T @ rest, rest.T @ Y)


@pytest.mark.parametrize("model", [sh.LeastSquares(), sh.Ridge(lam=1e-4), sh.Ridge(cv=2)], ids=repr)
def test_conjugate_gradients_reach_the_closed_form(model):
    model.set_params(standardize=False).fit(X, Y)
    assert_allclose(Y - model.predict(X), ridge_residual(getattr(model, "lam_", 0)), atol=1e-5)
    assert 0 <= model.gap_ < 1e-6
    assert getattr(model, "lam", None) or np.sqrt(model.training_error_) < 0.98


@pytest.mark.parametrize("ratio", [1, 0.5])
def test_coordinate_descent_meets_the_optimality_conditions(ratio):
    lam = 1e-4
    model = sh.ElasticNet(lam=lam, l1_ratio=ratio, standardize=False).fit(X, Y)
    residual, coef = Y - model.predict(X), model.coef_[:-1]
    gradient = np.bincount(LEVEL, residual) / ROWS / lam - (1 - ratio) * coef
    assert np.count_nonzero(coef) > 1500
    assert_allclose(gradient[coef != 0], ratio * np.sign(coef[coef != 0]), atol=1e-3)
    assert np.abs(gradient).max() < ratio + 1e-3
    assert abs(np.corrcoef(TIME, residual)[0, 1]) < 1e-6
    assert 0 <= model.gap_ < 1e-6
