"""ℓ = log Σₖ exp(ηₖ) − η_y, where y is the number of the true class."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from shrinkage.arrays import Floats
from shrinkage.losses.base import LARGEST_EXPONENT, Curvature, Evaluation, Loss


@dataclass(frozen=True)
class Multinomial(Loss):
    classes: int
    link = "logit"

    @property
    def name(self) -> str:
        return "multinomial"

    @property
    def outputs(self) -> int:
        return self.classes

    def evaluate(self, y: Floats, eta: Floats) -> Evaluation:
        true = ..., y.astype(np.intp), np.arange(len(y))
        lowered = eta - eta.max(axis=-2, keepdims=True)
        residual = np.exp(lowered)
        total = residual.sum(axis=-2)
        value = np.log(total) - lowered[true]
        residual /= -total[..., None, :]
        residual[true] += 1
        return Evaluation(value, residual, np.expm1(np.minimum(value, LARGEST_EXPONENT)))  # Pearson's χ²

    def curvature(self, y: Floats, eta: Floats) -> Curvature:
        probabilities = self.mean(eta)
        return Curvature(probabilities, probabilities)

    def mean(self, eta: Floats) -> Floats:
        return np.asarray(softmax(eta, axis=-2))

    def predictor(self, mean: Floats) -> Floats:
        return np.log(mean)

    def observed(self, y: Floats) -> Floats:
        return np.asarray(y == np.arange(self.classes)[:, None], np.float64)
