import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline, make_pipeline

import shrinkage as sh


class PlainPipeline(Pipeline):
    """Fitted whole to every data set."""


def sine(x):
    return np.sin(np.pi * x)


def test_a_mean_has_its_exact_bias_and_variance_and_honest_standard_errors():
    # For f = x on [0, 2] the mean of 4 rows has bias 1/3 and variance (1/3 + σ²)/4.
    results = [
        sh.bias_variance(DummyRegressor(), np.ravel, samples=4, noise=0.5, domain=(0, 2), repeats=100, random_state=k)
        for k in range(40)
    ]
    variance = (1 / 3 + 0.25) / 4
    for name, exact in ("bias", 1 / 3), ("variance", variance), ("error", 1 / 3 + variance + 0.25):
        values, spreads = np.array([(getattr(r, name), getattr(r, f"{name}_se")) for r in results]).T
        assert abs(values.mean() - exact) < 4 * values.std() / 40**0.5
        assert 0.5 < np.sqrt(np.mean(spreads**2)) / values.std() < 2
    assert all(r.error == pytest.approx(r.bias + r.variance + r.noise) for r in results)


def test_least_squares_on_drawn_columns_has_the_wishart_variance():
    def draw(generator, rows):
        return generator.normal(size=(rows, 3))

    model = sh.LeastSquares(fit_intercept=False)
    result = sh.bias_variance(model, lambda X: X @ [1, 2, 3], samples=14, noise=1, domain=draw, repeats=500)
    assert abs(result.variance - 3 / (14 - 3 - 1)) < 4 * result.variance_se
    assert result.bias < 4 * result.bias_se
    assert result.deterministic_noise < 1e-20
    with pytest.raises(ValueError, match="one variable"):
        result.plot()


@pytest.mark.parametrize("model", [sh.Ridge(lam=5), sh.Lasso(lam=5), sh.Ridge(), LinearRegression()])
def test_the_best_line_ignores_the_penalty(model):
    result = sh.bias_variance(model, sine, samples=5, repeats=3)
    assert_allclose(result.best, 3 / np.pi * result.X[:, 0], atol=1e-5)
    assert result.deterministic_noise == pytest.approx(0.5 - 3 / np.pi**2)
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("basis", [sh.Legendre(4), sh.Legendre(4, domain=(-1, 1)), sh.Bins(4), sh.Bins([-1, 0, 1])])
@pytest.mark.parametrize("model", [sh.Ridge(lam=0.1, standardize=False), sh.Lasso(lam=0.1), sh.Ridge(df=0.5)])
def test_shortcuts_give_the_fits_of_the_whole_pipeline(basis, model):
    quick, plain = (
        sh.bias_variance(kind([("basis", basis), ("model", model)]), sine, noise=0.3, repeats=4)
        for kind in (Pipeline, PlainPipeline)
    )
    assert_allclose(quick.fits, plain.fits, atol=1e-9)


def test_the_plot_shows_the_best_approximation_and_what_it_leaves():
    ax = Figure().subplots()
    assert sh.bias_variance(make_pipeline(sh.Legendre(2), sh.LeastSquares()), sine, repeats=5).plot(ax) is ax
    assert {"target", "best approximation", "deterministic noise"} <= set(ax.get_legend_handles_labels()[1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": sh.Ridge}, "must be a regressor"),
        ({"target": [1, 2]}, "must be a function"),
        ({"target": lambda x: x[:3]}, "one value for each"),
        ({"target": lambda x: x * np.nan}, "NaN"),
        ({"samples": 0}, "samples"),
        ({"repeats": 1}, "repeats"),
        ({"noise": -1}, "noise"),
        ({"domain": (1, 0)}, "domain"),
        ({"domain": lambda generator, rows: [1.0]}, "drew an array"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        sh.bias_variance(**{"model": sh.Ridge(), "target": sine} | settings)


@pytest.mark.parametrize(("degree", "samples"), [(1, 2), (6, 3), (2, 10)])
@pytest.mark.parametrize("lam", [0, 0.05])
def test_data_sets_fitted_side_by_side_do_not_affect_each_other(degree, samples, lam):
    basis = sh.Legendre(degree, constant=True, domain=(-1, 1))
    steps = [("basis", basis), ("model", sh.Ridge(lam=lam, fit_intercept=False, standardize=False))]
    quick, plain = (
        sh.bias_variance(kind(steps), sine, samples=samples, noise=0.3, repeats=29)
        for kind in (Pipeline, PlainPipeline)
    )
    assert_allclose(quick.fits, plain.fits, atol=1e-7)
