"""Plots, summaries and explanations speak of the loss that was fitted."""

import numpy as np
import pytest
from loss_problems import CLASSES, model_for, sample
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

WORDS = {
    "logistic": ("mean logistic deviance", "log loss", "odds ratio"),
    "multinomial": ("mean multinomial deviance", "log loss", "odds ratio"),
    "poisson": ("mean Poisson deviance", "mean deviance", "rate ratio"),
    "tweedie": ("mean Tweedie deviance", "power 1.5", "ratio of means"),
    "gamma": ("mean gamma deviance", "mean deviance", "ratio of means"),
    "huber": ("mean Huber deviance", "Huber RMSE", "linear beyond"),
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("loss", WORDS)
def test_descriptions(loss):
    (X, y), (deviance, *words) = sample(loss, 60, 4), WORDS[loss]
    model = model_for(loss, lam=[0.3, 0.1, 0.01], cv=3).fit(X, y)
    assert model.cv_.plot(Figure().subplots()).get_ylabel() == f"held-out {deviance}"
    for against in "lam", "budget", "df":
        assert model.path_.plot(Figure().subplots(), against=against, chosen=model.lam_, target=-1).lines
    assert all(word in repr(model.summary(target=-1)) for word in words)

    def linear(rows):
        return model.decision_function(rows) if loss in CLASSES else model.loss_.predictor(model.predict(rows))

    apart = linear(X) - linear(X.mean(axis=0)[None])
    assert_allclose(model.explain(X).sum(axis=-1).reshape(apart.shape), apart, atol=1e-12)
    assert_allclose(model.sensitivity(), np.linalg.norm(model.coef_, axis=-1))
