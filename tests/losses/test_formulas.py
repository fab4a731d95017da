"""Each loss's value, gradient, curvature and conjugate bound, against their definitions."""

import numpy as np
import pytest
from loss_problems import LOSSES, draw
from loss_truth import half_deviance
from numpy.testing import assert_allclose

from shrinkage.losses.names import loss_for_classes, named_loss

STEP = 1e-6


@pytest.fixture(params=LOSSES)
def case(request):
    name, rng = request.param, np.random.default_rng(0)
    loss = loss_for_classes(2 + LOSSES.index(name)) if name in LOSSES[:2] else named_loss(name, threshold=1.5)
    return name, loss, draw(name, rng.normal(size=40), rng), 2 * rng.normal(size=(loss.outputs, 40))


def test_value_and_gradient(case):
    name, loss, y, eta = case
    value, residuals = half_deviance(name, y, eta.T, 1.5)
    assert_allclose(loss.evaluate(1.0 * y, eta).value, value, rtol=1e-10)
    assert_allclose(loss.evaluate(1.0 * y, eta).gradient, residuals.T, rtol=1e-10)


def test_curvature_is_the_gradients_slope(case):
    name, loss, y, eta = case
    moves = np.random.default_rng(1).normal(size=eta.shape)
    below, above = (half_deviance(name, y, (eta + step * moves).T, 1.5)[1].T for step in (-STEP, STEP))
    curved = (below != above).any(axis=0)  # Huber's linear part is given a little curvature.
    slopes = (below - above) / (2 * STEP)
    assert_allclose(loss.curvature(1.0 * y, eta).times(moves)[:, curved], slopes[:, curved], rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("share", [0.0, 0.3, 0.9, 0.99])
def test_the_conjugate_is_bounded(case, share):
    """The conjugate is a supremum, so no other linear predictor may exceed the bound."""
    name, loss, y, eta = case
    (value, residuals, conjugate), rng = loss.evaluate(1.0 * y, eta), np.random.default_rng(1)
    bound = (1 - share) * np.minimum(value, np.inf if conjugate is None else (1 - share) * conjugate)
    for size in np.geomspace(1e-3, 10, 100):
        moves = size * rng.normal(size=eta.shape)
        gain = value - half_deviance(name, y, (eta + moves).T, 1.5)[0] - share * (residuals * moves).sum(axis=0)
        assert (gain <= bound + 1e-12).all()


@pytest.mark.parametrize("wild", [-1e6, 1e6])
def test_nothing_overflows(case, wild):
    _, loss, y, eta = case
    value, residuals, _ = loss.evaluate(1.0 * y, wild * eta)
    assert all(np.isfinite(each).all() for each in (value, residuals, loss.curvature(1.0 * y, wild * eta).own()))
