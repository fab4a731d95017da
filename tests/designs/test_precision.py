"""Whole numbers that a short float holds exactly are not rounding noise."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import shrinkage as sh

STORES = {"array": np.asarray, "frame": pd.DataFrame, "dask": da.from_array, "sparse": sp.csr_array}
CASES = [
    (dtype, first, count, store)
    for dtype, first, count in [(np.float16, 2015, 5), (np.float32, 20240101, 10)]
    for store in STORES
    if (dtype, store) != (np.float16, "sparse")  # which SciPy does not have
]


@pytest.mark.parametrize(("dtype", "first", "count", "store"), CASES)
def test_years_and_dates_in_short_floats_fit_as_in_double_precision(dtype, first, count, store):
    rng = np.random.default_rng(0)
    X = np.column_stack([first + rng.integers(count, size=300), rng.normal(size=300)]).astype(dtype)
    exact = X.astype(float) - [first, 0]
    y = exact @ [2, 1] + rng.normal(size=300)
    truth = np.linalg.lstsq(np.column_stack([exact, np.ones(300)]), y)[0][:2]
    for model in sh.LeastSquares(), sh.Ridge(lam=1e-9), sh.Lasso(lam=1e-9), sh.ForwardStepwise(2):
        assert_allclose(model.fit(STORES[store](X), y).coef_, truth, rtol=1e-5)
