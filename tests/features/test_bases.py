import mpmath
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from shrinkage.features.bases import bin_indices, legendre, trigonometric


def test_legendre_is_accurate_at_degree_100():
    x = np.linspace(2, 10, 17)
    exact = [[float(mpmath.legendre(q, (value - 6) / 4)) for q in range(101)] for value in x]
    assert_allclose(legendre(x, 100, (2, 10)), np.array(exact)[:, 1:], atol=1e-13)


def test_legendre_on_one_point_is_constant():
    assert_array_equal(legendre(np.array([3.0, 4.0]), 2, (3, 3)), [[0, -0.5], [0, -0.5]])


def test_sines_and_cosines_alternate():
    root = np.sqrt(3) / 2
    assert_allclose(trigonometric(np.array([np.pi / 6]), 2), [[0.5, root, root, 0.5]])


def test_bins_are_right_closed_and_the_outer_ones_take_what_lies_beyond():
    x = np.array([-5, 0, 0.5, 1, 1 + 1e-12, 2, 3, 9])
    assert_array_equal(bin_indices(x, np.arange(4)), [0, 0, 0, 0, 1, 1, 2, 2])


def test_a_value_on_a_rounded_edge_stays_in_the_lower_bin():
    x = np.arange(1, 30) * 3 / 10
    assert_array_equal(bin_indices(x, np.arange(30) * 0.3), np.arange(29))


def test_edges_that_drift_through_zero_keep_their_decimal_values():
    for count in 10, 100:
        x = np.arange(1 - count, count) / count
        assert_array_equal(bin_indices(x, np.arange(-1, 1.001, 1 / count)), np.arange(len(x)))
    assert_array_equal(bin_indices(np.array([1e-30, 2e-30]), np.array([0, 1e-30, 1, 1e30])), [0, 1])
    assert_array_equal(bin_indices(np.array([0, 1e-300]), np.array([-np.inf, 0, np.inf])), [0, 1])


def test_a_thousand_harmonics_keep_their_digits():
    x = np.array([1e-9, 0.3, np.pi, -77.7, 123456.789])
    with mpmath.workdps(40):
        exact = [[float(wave(1000 * mpmath.mpf(value))) for wave in (mpmath.sin, mpmath.cos)] for value in x]
    assert_allclose(trigonometric(x, 1000)[:, -2:], exact, rtol=0, atol=3e-13)
