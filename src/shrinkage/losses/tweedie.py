"""Tweedie's loss under the log link, for a variance of μ^power. Power 1 is Poisson's, and 2 the gamma.

With a = power − 1 and b = 2 − power, ℓ = y·exp(−a·η) / a + exp(b·η) / b, less its least value.
"""

from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.losses.base import LARGEST_EXPONENT, Curvature, Evaluation, Loss


@dataclass(frozen=True)
class Tweedie(Loss):
    power: float
    link = "log"

    @property
    def name(self) -> str:
        return {1.0: "poisson", 2.0: "gamma"}.get(self.power, "tweedie")

    def evaluate(self, y: Floats, eta: Floats) -> Evaluation:
        a, b = self.power - 1, 2 - self.power
        falling, rising = self._parts(y, eta[..., 0, :])
        # Written in the log of μ / y, the terms are small near the optimum and nothing large cancels.
        excess = np.minimum(eta[..., 0, :] - np.log(np.where(y > 0, y, 1)), LARGEST_EXPONENT)
        value = _box_cox(excess, b) - _box_cox(np.maximum(excess, -LARGEST_EXPONENT) if a else excess, -a)
        value *= y**b
        if b:
            value += np.multiply((y == 0) / b, rising, out=excess)
        residual = falling - rising
        bound = residual / (a * falling + b * rising if a else rising)
        return Evaluation(value, residual[..., None, :], np.multiply(bound, residual, out=bound))

    def curvature(self, y: Floats, eta: Floats) -> Curvature:
        falling, rising = self._parts(y, eta)
        return Curvature((self.power - 1) * falling + (2 - self.power) * rising)

    def _parts(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """y·μ^(1 − power) and μ^(2 − power)."""
        eta = np.clip(eta, -LARGEST_EXPONENT, LARGEST_EXPONENT)
        if self.power == 1:
            return y, np.exp(eta, out=eta)
        return y * np.exp((1 - self.power) * eta), np.exp((2 - self.power) * eta)

    def mean(self, eta: Floats) -> Floats:
        return np.exp(np.minimum(eta, 2 * LARGEST_EXPONENT))

    def predictor(self, mean: Floats) -> Floats:
        return np.log(mean)

    def require_valid(self, y: Floats, positions: Indices) -> None:
        for row in np.flatnonzero(y <= 0 if self.power == 2 else y < 0)[:1]:
            needs = "positive" if self.power == 2 else "zero or positive"
            hint = ' loss="tweedie" takes zeros.' * int(y[row] == 0)
            raise ValueError(
                f"The {self.name} loss needs a target that is {needs}, "
                f"but it is {y[row]:g} in row {positions[row]} (counting from 0).{hint}"
            )


def _box_cox(log: Floats, power: float) -> Floats:
    """(x^power − 1) / power, given log x."""
    return log if power == 0 else np.expm1(log) if power == 1 else np.expm1(power * log) / power
