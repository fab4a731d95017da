"""One effect among many controls."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from uncertainty_study import EFFECT, confounded

import shrinkage as sh

WIDE, GROUPED, TALL = "100 × 200, decaying", "300 × 200, five, 50 groups and weights", "2,000 × 50, five"


@pytest.mark.parametrize("case", [WIDE, GROUPED, TALL])
def test_it_is_least_squares_on_the_controls_that_it_names(case):
    X, y, more = confounded(case, 0)
    found = sh.estimate_effect(X, y, 0, level=0.9, **more)
    refit = sh.LeastSquares(errors="jackknife").fit(X[:, [0, *found.controls]], y, **more)
    ours = found.estimate, found.standard_error, found.p_value, *found.interval
    assert_allclose(ours, [refit.coef_[0], refit.standard_errors_[0], refit.p_values_[0], *refit.coef_interval(0.9)[0]])
    assert 1 in found.controls
    assert found.selected == (case != TALL)
    assert "causal effect only if" in repr(found)


def test_storage_names_and_units_change_nothing():
    X, y, _ = confounded(WIDE, 1)
    expected = sh.estimate_effect(X, y, 0).interval
    for stored in sp.csr_array(X), da.from_array(X, (50, -1)), X * np.r_[1, np.geomspace(1e-3, 1e3, 200)]:
        assert_allclose(sh.estimate_effect(stored, y, 0).interval, expected, 1e-6)
    frame = pd.DataFrame(X).add_prefix("c").iloc[:, ::-1]
    assert_allclose(sh.estimate_effect(frame, y, "c0", sample_weight=900).interval, expected, 1e-6)


def test_intervals_cover_with_more_controls_than_rows():
    bounds = np.array([sh.estimate_effect(*confounded(WIDE, seed)[:2], 0).interval for seed in range(40)])
    assert np.mean((bounds[:, 0] < EFFECT) & (bounds[:, 1] > EFFECT)) >= 0.9


@pytest.mark.parametrize("case", [WIDE, TALL])
def test_what_has_no_effect_to_estimate_is_refused(case):
    X, y, _ = confounded(case, 0)
    for column in np.ones(len(y)), 2 * X[:, 1]:
        with pytest.raises(ValueError, match="cannot be told apart"):
            sh.estimate_effect(np.column_stack([column, X[:, 1:]]), y, 0)
    with pytest.raises(ValueError, match="names the column 'dose'"):
        sh.estimate_effect(X, y, "dose")
    with pytest.raises(ValueError, match="one target"):
        sh.estimate_effect(X, np.column_stack([y, y]), 0)
