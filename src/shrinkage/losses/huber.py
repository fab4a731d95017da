"""Huber's loss of the error e = y − η: e² / 2 within the threshold δ, and δ·(|e| − δ / 2) beyond it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.losses.base import Curvature, Evaluation
from shrinkage.losses.squared import Squared

# The linear part has no curvature, which would make Newton's step endless. It gets this share of δ / |e|, the
# curvature of the parabola that lies above the loss.
LINEAR_CURVATURE = 0.1


@dataclass(frozen=True)
class Huber(Squared):
    threshold: float
    linear_curvature: float = LINEAR_CURVATURE

    @property
    def name(self) -> str:
        return "huber"

    @property
    def unit(self) -> float:
        return self.threshold

    @property
    def largest_gradient(self) -> float:
        return self.threshold

    def evaluate(self, y: Floats, eta: Floats) -> Evaluation:
        error = y - eta
        residual = np.clip(error, -self.threshold, self.threshold)
        value = (residual * (error - residual / 2))[..., 0, :]
        return Evaluation(value, residual, None)  # The conjugate has a corner at δ, so it has no quadratic bound.

    def curvature(self, y: Floats, eta: Floats) -> Curvature:
        sizes = np.maximum(np.abs(y - eta) / self.threshold, 1)
        return Curvature(np.where(sizes > 1, self.linear_curvature / sizes, 1))

    def sharpened(self) -> Self:
        return replace(self, linear_curvature=self.linear_curvature * LINEAR_CURVATURE)
