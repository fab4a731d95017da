"""`lam` and `l1_ratio` mean what glmnet's `lambda` and `alpha` do."""

import numpy as np
import pytest
from loss_problems import model_for

# From glmnet 5.0 with alpha = 0.5, lambda = 0.05 and thresh = 1e-18, on the rows below.
COEFFICIENTS = {
    "logistic": [1.5903625, -0.6278709, 0.034324],
    "multinomial": [-1.4529863, 0.3716895, 0.0812084, 0, 0, -0.2343429, 0.9671444, -0.6234596, 0],
    "poisson": [1.7659707, -0.7583382, 0.0639323],
}


@pytest.mark.parametrize("loss", COEFFICIENTS)
def test_coefficients_equal_glmnets(loss):
    i = np.arange(1, 61)
    X = np.column_stack([k * np.sin(i * k) + k for k in (1, 2, 3)])
    score = X[:, 0] - X[:, 1] / 2 + np.cos(7 * i)
    y = {"logistic": score > 0, "multinomial": np.digitize(score, [-0.5, 0.5]), "poisson": np.floor(np.exp(score))}
    model = model_for(loss, 0.5, lam=0.05).fit(
        X, y[loss], 1 + i % 3, offset=np.cos(i) / 2 if loss == "poisson" else None
    )
    np.testing.assert_allclose(model.coef_.ravel(), COEFFICIENTS[loss], atol=2e-7)
