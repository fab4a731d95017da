"""How a loss's mean deviance and coefficients are spoken of."""

import math
from collections.abc import Callable
from typing import NamedTuple

from shrinkage.losses.base import Loss
from shrinkage.losses.huber import Huber
from shrinkage.losses.tweedie import Tweedie


class Measure(NamedTuple):
    name: str
    of: Callable[[float], float]  # from the mean deviance
    baseline: str = "predicting the mean"
    ratio: str | None = None  # what the exponential of a coefficient is

    def standard_error(self, deviance: float, of_deviance: float) -> float:
        """The measure's own, by the delta method. Every measure is a multiple of a power of the deviance."""
        return self.of(deviance) * math.log2(self.of(2.0) / self.of(1.0)) * of_deviance / deviance if deviance else 0.0


_MEASURES = {
    "squared": Measure("RMSE", lambda deviance: float(deviance**0.5)),
    "huber": Measure("Huber RMSE", lambda deviance: float(deviance**0.5), "predicting a constant"),
    "logistic": Measure("log loss", lambda deviance: deviance / 2, "predicting the base rate", "odds ratio"),
    "multinomial": Measure("log loss", lambda deviance: deviance / 2, "predicting the base rates", "odds ratio"),
    "poisson": Measure("mean deviance", float, ratio="rate ratio"),
}


def measure_of(loss: Loss) -> Measure:
    return _MEASURES.get(loss.name, Measure("mean deviance", float, ratio="ratio of means"))


def describe_deviance(loss: Loss) -> str:
    name = loss.name.title() if loss.name in ("poisson", "tweedie", "huber") else loss.name
    return "mean squared error" if name == "squared" else f"mean {name} deviance"


def describe_loss(loss: Loss) -> str:
    if isinstance(loss, Huber):
        return f"huber, linear beyond {loss.threshold:.4g}"
    return f"tweedie of power {loss.power:g}" if isinstance(loss, Tweedie) and loss.name == "tweedie" else loss.name
