"""Multi-shift conjugate gradients against a direct solution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from shrinkage.solvers.ridge.conjugate_gradients import MOST_KEPT, shifted_solutions

DISTINCT = 6  # eigenvalues, and so steps


@pytest.mark.parametrize("size", [0, 1])
@pytest.mark.parametrize("count", [1, 2, DISTINCT - 1, DISTINCT, DISTINCT + 1, DISTINCT + 2, MOST_KEPT + 1])
def test_more_and_fewer_shifts_than_steps(count, size):
    rng = np.random.default_rng(0)
    vectors = np.linalg.qr(rng.normal(size=(30, 30)))[0]
    matrix = vectors * (1 + np.arange(30) % DISTINCT) @ vectors.T
    right, shifts = size * rng.normal(size=30), np.geomspace(1e-3, 1e6, count)[::-1].copy()
    truth = [np.linalg.solve(matrix + shift * np.eye(30), right) for shift in shifts]
    assert_allclose(shifted_solutions(lambda v: v @ matrix, right, shifts, 1e-12), truth, rtol=1e-9, atol=1e-15)
