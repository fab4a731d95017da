import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from shrinkage import LeastSquares, Ridge
from shrinkage.features.rows import ridge_rows


@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array, sparse.csr_matrix])
@pytest.mark.parametrize("targets", [(), (5,)])
@pytest.mark.parametrize("centre", [0, 2.46, np.arange(5)])
def test_least_squares_on_the_rows_zeroes_the_ridge_gradient(storage, targets, centre):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4, 5)), rng.normal(size=(4, *targets))
    rows, values = ridge_rows(storage(X), y, 0.3, shrink_toward=centre)
    assert sparse.issparse(rows) == (storage is not np.asarray)
    w = np.linalg.lstsq(sparse.csr_array(rows).toarray(), values)[0]
    assert_allclose(X.T @ (y - X @ w) / 4, 0.3 * (w.T - centre).T, atol=1e-12)


@pytest.mark.parametrize(
    ("lam", "centre", "message"), [(-1, 0, "lam"), (np.nan, 0, "lam"), (1, [1, 2], "each of the 3 columns")]
)
def test_bad_settings_are_named(lam, centre, message):
    with pytest.raises(ValueError, match=message):
        ridge_rows(np.eye(3), np.ones(3), lam, shrink_toward=centre)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(30, 5), (4, 9)])
@pytest.mark.parametrize("centre", [0, 2.46])
def test_least_squares_on_the_rows_is_our_ridge(storage, shape, centre):
    rng = np.random.default_rng(1)
    X, y = storage(rng.normal(size=shape)), rng.normal(size=shape[0])
    ridge = Ridge(lam=0.3, shrink_toward=centre, fit_intercept=False, standardize=False).fit(X, y)
    plain = LeastSquares(fit_intercept=False).fit(*ridge_rows(X, y, 0.3, shrink_toward=centre))
    assert_allclose(plain.coef_, ridge.coef_, atol=1e-12)
