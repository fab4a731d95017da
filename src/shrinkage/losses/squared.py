"""ℓ = (y − η)² / 2. Quadratic solvers have it built in; this serves code that takes any loss."""

from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.losses.base import Curvature, Evaluation, Loss


@dataclass(frozen=True)
class Squared(Loss):
    link = "identity"

    @property
    def name(self) -> str:
        return "squared"

    def evaluate(self, y: Floats, eta: Floats) -> Evaluation:
        residual = y - eta
        value = residual[..., 0, :] ** 2 / 2
        return Evaluation(value, residual, value)

    def curvature(self, y: Floats, eta: Floats) -> Curvature:
        return Curvature(np.ones(eta.shape))

    def mean(self, eta: Floats) -> Floats:
        return eta

    def predictor(self, mean: Floats) -> Floats:
        return mean


SQUARED = Squared()
