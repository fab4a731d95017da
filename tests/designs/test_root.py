"""The factor from cross-products against QR of the rows, in the directions that cross-products lose."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import shrinkage as sh
from shrinkage.models.inputs import read_source
from shrinkage.tuning.folds import no_folds


def indicators(n, levels, rng):
    shares = 1 / np.arange(1, levels + 1)
    return np.hstack([np.eye(levels)[rng.choice(levels, n, p=shares / shares.sum())] for _ in range(3)])


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("apart", [1e-3, 1e-7, 1e-11])
def test_nearly_null_directions_keep_their_lengths(store, intercept, apart):
    rng = np.random.default_rng(0)
    X, weights = indicators(3000, 20, rng), rng.integers(0, 4, 3000)
    X = np.column_stack([X, X[:, 3] + apart * rng.normal(size=3000), np.zeros(3000)])
    y = X @ rng.normal(size=62) + 1e-9 * rng.normal(size=3000)
    sample = no_folds(read_source(store(X), y, weights)[0]).adapted(intercept=intercept, shift=None).whole
    sample.cross()
    rows = np.column_stack([X, y])
    rows = (rows - intercept * np.average(rows, 0, weights)) * np.sqrt(weights)[:, None]
    ours, exact = (np.linalg.svd(each, compute_uv=False)[:62] for each in (sample.quick_factor, rows))
    assert_allclose(ours, exact, rtol=1e-10, atol=1e-14 * exact[0])
    assert_allclose(sample.quick_factor.T @ sample.quick_factor, rows.T @ rows, atol=1e-13 * exact[0] ** 2)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_least_squares_on_many_rows_of_full_indicators(store):
    rng = np.random.default_rng(0)
    X, y = indicators(20_000, 40, rng), rng.normal(size=20_000)
    model = sh.LeastSquares(standardize=False).fit(store(X), y)
    assert model.rank_ == 117
    assert_allclose(model.coef_, np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-9)[0], atol=1e-11)
