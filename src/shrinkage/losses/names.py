"""Losses by the names that users give."""

from typing import Any

from shrinkage import scalars
from shrinkage.losses.base import Loss
from shrinkage.losses.huber import Huber
from shrinkage.losses.logistic import Logistic
from shrinkage.losses.multinomial import Multinomial
from shrinkage.losses.squared import SQUARED
from shrinkage.losses.tweedie import Tweedie

NAMES = ("squared", "poisson", "tweedie", "gamma", "huber")


def named_loss(name: Any, power: Any = 1.5, threshold: Any = None) -> Loss:
    """Huber's threshold is NaN until it has been estimated."""
    if isinstance(name, str) and name in ("logistic", "multinomial", "binomial"):
        raise ValueError(f"loss={name!r} is for classes; use LogisticRegression, whose l1_ratio=1 is the lasso.")
    name = scalars.one_of("loss", name, NAMES)
    if name == "huber":
        return Huber(float("nan") if threshold is None else scalars.positive("threshold", threshold))
    if name == "tweedie" and not 1 <= (power := scalars.positive("power", power)) <= 2:
        raise ValueError(f"power must be from 1 (Poisson) to 2 (gamma), not {power:g}.")
    return SQUARED if name == "squared" else Tweedie({"poisson": 1.0, "gamma": 2.0}.get(name, power))


def loss_for_classes(count: int) -> Loss:
    return Logistic() if count == 2 else Multinomial(count)
