"""Conformal intervals against new rows from known distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import stream
from scipy import stats

import shrinkage as sh
from shrinkage.inference.conformal import ConformalIntervals


def inside(bounds, y):
    return (bounds[:, 0] <= y) & (y <= bounds[:, 1])


def fifths(model, X, y, **given):
    held = inside(model.predict_interval(X, **given), y)[np.argsort(model.predict(X, **given))]
    return held.reshape(5, -1).mean(axis=1)


def skewed(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, rng.gamma(3, np.exp(0.6 * X[:, 0]))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("level", [0.5, 0.87, 0.95])
def test_bounds_are_the_true_quantiles(level, weighted):
    rng = np.random.default_rng(0)
    means, weights = rng.uniform(1, 10, (40_000, 1)), np.ones(40_000)
    y = rng.gamma(3, means / 3)
    if weighted:  # Large targets are undersampled, and weighted to make up for it.
        weights = np.where(y > means, 2.0 * (rng.random(y.shape) < 0.5), 1).ravel()
    new = np.array([[1.5], [5], [9]])
    found = ConformalIntervals.of(y, means, weights).bounds(new, level)[:, 0]
    assert_allclose(found, np.column_stack(stats.gamma.interval(level, 3, scale=new / 3)), rtol=0.12)


@pytest.mark.parametrize(
    "model",
    [sh.Ridge(), sh.Lasso(shrink_toward=5), sh.Ridge(shrink_toward=5), sh.Ridge(lam=0.01, loss="huber", cv=3)],
    ids=repr,
)
def test_every_fifth_of_the_predictions_is_covered(model, tmp_path):
    model.fit(*skewed(8000)).save(tmp_path / "model.json")
    X, y = skewed(20_000, 1)
    assert_allclose(fifths(model, X, y), 0.9, atol=0.03)
    assert (sh.load(tmp_path / "model.json").predict_interval(X) == model.predict_interval(X)).all()
    nested = np.array([model.predict_interval(5 * X[:200], level) for level in (0.3, 0.9, 0.99, 0.999)])
    assert (np.diff(np.vstack([nested[::-1, :, 0], nested[..., 1]]), axis=0) >= 0).all()


def test_a_stream_gives_the_same_intervals():
    X, y = skewed(2000)
    found = sh.Lasso().fit_source(stream(X, y)).predict_interval(X)
    assert_allclose(found, sh.Lasso().fit(X, y).predict_interval(X), rtol=1e-6)


@pytest.mark.parametrize("loss", ["gamma", "poisson"])
def test_intervals_follow_the_offset_and_stay_in_range(loss):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(25_000, 2)), rng.uniform(-2, 2, 25_000)
    means = np.exp(X[:, 0] / 2 + offset)
    y = rng.gamma(3, means / 3) if loss == "gamma" else rng.poisson(means)
    model = sh.Ridge(lam=1e-3, loss=loss, cv=3).fit(X[:5000], y[:5000], offset=offset[:5000])
    found = fifths(model, X[5000:], y[5000:], offset=offset[5000:])
    exact = inside(np.column_stack(stats.poisson.interval(0.9, means[5000:])), y[5000:])  # Counts come in whole steps.
    most = 0.93 if loss == "gamma" else exact[np.argsort(means[5000:])].reshape(5, -1).mean(axis=1) + 0.01
    assert ((found > 0.87) & (found < most)).all()
    assert model.predict_interval(10 * X, offset=offset).min() >= 0


def test_an_offset_moves_the_bounds_under_squared_error():
    (X, y), offset = skewed(500), np.arange(500.0)
    for model in sh.Lasso(), sh.LeastSquares():
        found = model.fit(X, y + offset, offset=offset).predict_interval(X, offset=offset)
        assert_allclose(found, model.fit(X, y).predict_interval(X) + offset[:, None], atol=1e-6)


@pytest.mark.parametrize("n", [40, 320])
def test_small_data_keeps_its_coverage(n):
    X, y = skewed(1000, 999)
    shares = [inside(sh.Ridge().fit(*skewed(n, seed)).predict_interval(X), y).mean() for seed in range(100)]
    assert np.mean(shares) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("noise", [0.1, 100])
def test_a_target_of_many_zeros_is_covered_however_poor_the_predictions(noise):
    rng = np.random.default_rng(0)
    means = rng.uniform(1, 3, (6000, 1))
    y, predictions = rng.gamma(rng.poisson(means / 2)), means / 2 + noise * rng.normal(size=means.shape)
    bounds = ConformalIntervals.of(y[:3000], predictions[:3000], np.ones(3000)).bounds(predictions[3000:], 0.9)
    assert 0.88 < inside(bounds[:, 0], y[3000:, 0]).mean() < 0.97


def test_leaving_a_row_out_does_not_give_its_target_away():
    """Within a level, the held-out prediction falls exactly as the row's own target rises."""
    rng = np.random.default_rng(0)
    levels = rng.integers(3, size=25_000)
    X, y = np.eye(3)[levels], 9 * levels + (1 + levels) * rng.exponential(size=25_000)
    assert_allclose(fifths(sh.Ridge().fit(X[:5000], y[:5000]), X[5000:], y[5000:]), 0.9, atol=0.03)


@pytest.mark.parametrize(("model", "size"), [(sh.LeastSquares(), 8), (sh.BayesianRegression(), 8), (sh.Ridge(), 100)])
def test_intervals_hold_new_groups(model, size, tmp_path):
    def rows(count, each):
        X = np.repeat(rng.normal(size=(count, 10)), each, axis=0)
        return X, X[:, 0] + np.repeat(rng.normal(size=count), each) + 0.2 * rng.normal(size=len(X))

    rng, shares = np.random.default_rng(0), []
    for _ in range(30):
        X, y = rows(500, 1)
        model.fit(*rows(30, size), groups=np.arange(30 * size) // size)
        shares.append(inside(model.predict_interval(X), y).mean())
    assert 0.85 < np.mean(shares) < 0.95
    model.save(tmp_path / "model.json")
    assert (sh.load(tmp_path / "model.json").predict_interval(X) == model.predict_interval(X)).all()
