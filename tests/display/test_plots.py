from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal

from shrinkage.display.plots import plot_curve, plot_path, plot_tuning

LAMS = np.geomspace(1, 1e-3, 30)
BAD_MATH = r"$\frac{ in $"


def new_axes(size=(6.4, 4.8)):
    return Figure(figsize=size, layout="constrained").subplots()


def ridge_path(ends):
    return np.outer(1 / (1 + 10 * LAMS), ends)


@pytest.mark.parametrize("size", [(6.4, 4.8), (4, 2)])
@pytest.mark.parametrize("ends", [np.ones(12), np.r_[100, np.linspace(-1, 1, 4999)]], ids=["tied", "wide"])
def test_labels_stay_apart_and_inside_the_figure(size, ends):
    names = [f"column {j}" for j in range(len(ends))]
    ax = plot_path(LAMS, ridge_path(ends), names, xlabel="lam", log=True, ax=new_axes(size))
    ax.figure.draw_without_rendering()
    boxes = [Text.get_window_extent(text) for text in ax.texts]
    assert 5 <= len(boxes) <= 10
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


@pytest.mark.parametrize(("x", "log"), [(LAMS, True), (1 / LAMS, False)])
@pytest.mark.parametrize("step", [1, -1])
def test_the_largest_columns_are_labelled_at_their_own_weak_end(x, log, step):
    coefs = ridge_path(np.arange(40) * (-1) ** np.arange(40))
    ax = plot_path(x[::step], coefs[::step], range(40), xlabel="x", log=log, ax=new_axes())
    assert {text.get_text(): text.xy for text in ax.texts} == {str(j): (x[-1], coefs[-1, j]) for j in range(30, 40)}
    assert ax.get_xlim() == pytest.approx((x[0], x[-1]))


def test_zero_has_a_place_on_a_log_axis():
    ax = plot_path([1, 0.01, 0], [[0], [1], [2]], ["a"], xlabel="lam", log=True, ax=new_axes())
    ax.figure.draw_without_rendering()
    assert ax.get_xlim() == pytest.approx((1, 0))


@pytest.mark.parametrize(("coefs", "labels"), [([[0, 0]], []), ([[0, 2]], ["b"])])
def test_a_path_of_one_point_labels_only_columns_in_use(coefs, labels):
    ax = plot_path([0.1], coefs, ["a", "b"], xlabel="lam", log=True, chosen=0.1, ax=new_axes())
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.texts] == labels


def test_names_with_dollars_stay_text():
    path = plot_path(LAMS, ridge_path([1]), [BAD_MATH], xlabel=BAD_MATH, log=True, ax=new_axes())
    curve = plot_curve([0, 1], [0, 1], label=BAD_MATH, ax=new_axes())
    path.figure.draw_without_rendering()
    curve.figure.draw_without_rendering()
    assert path.texts[0].get_text() == curve.get_legend().get_texts()[0].get_text() == BAD_MATH


def test_tuning_bars_span_one_standard_error_on_a_new_figure():
    plt.switch_backend("agg")
    ax = plot_tuning([1, 2], [5, 3], [1, 0.5], xlabel="size", log=False, chosen=2)
    plt.close(ax.figure)
    assert_allclose(ax.collections[0].get_segments(), [[[1, 4], [1, 6]], [[2, 2.5], [2, 3.5]]])
    assert_array_equal(ax.lines[0].get_xdata(), [2, 2])


@pytest.mark.parametrize("band", [([3, 1], [9, 7]), np.array([[3, 9], [1, 7]])])
def test_a_curve_and_its_band_are_sorted_along_the_grid(band):
    ax = plot_curve([[2], [1]], [6, 4], band=band, points=([1, 2], [5, 5]), ax=new_axes())
    assert_array_equal(ax.lines[0].get_xydata(), [[1, 4], [2, 6]])
    assert set(map(tuple, ax.collections[0].get_paths()[0].vertices)) == {(1, 1), (1, 7), (2, 3), (2, 9)}
    assert_array_equal(ax.collections[1].get_offsets(), [[1, 5], [2, 5]])


def test_mismatched_shapes_are_named():
    with pytest.raises(ValueError, match="a row per x and a column per name"):
        plot_path(LAMS, ridge_path([1, 2]).T, ["a", "b"], xlabel="lam", log=True)
    with pytest.raises(ValueError, match="2 predictions for 3 grid points"):
        plot_curve([1, 2, 3], [1, 2])
    with pytest.raises(ValueError, match="lower and an upper"):
        plot_curve([1, 2, 3], [1, 2, 3], band=[1, 2, 3])


def test_a_column_keeps_its_colour_and_the_last_of_tied_fits_is_drawn():
    def lines(coefs):
        ax = plot_path([1, 1, 2], coefs, "ab", xlabel="df", log=False, ax=Figure().subplots())
        return {line.get_color(): list(line.get_ydata()) for line in ax.lines[1:]}

    assert lines([[1, 4], [2, 5], [3, 6]]) == {"C0": [2, 3], "C1": [5, 6]}
    assert lines([[4, 1], [5, 2], [6, 3]]) == {"C0": [5, 6], "C1": [2, 3]}
