"""Weighted means of members' probabilities or means, and the weights that give the least held-out deviance.

Link values are never combined: their average is no member's prediction, nor an average of those.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from shrinkage.arrays import Floats
from shrinkage.losses.base import Loss
from shrinkage.losses.squared import SQUARED
from shrinkage.models.classifier import all_probabilities

# A probability counts as at least this, and so does a mean as a share of the largest, so that a sure mistake is finite.
LEAST = 1e-15


def common_loss(losses: Sequence[Loss]) -> Loss:
    """The first member's, if all are of one family; otherwise squared error, which suits any mean."""
    return losses[0] if len(set(map(type, losses))) == 1 else SQUARED


def deviances(loss: Loss, y: Floats, means: Floats) -> Floats:
    """Each row's. `means` has one entry for each row, or (rows, outputs)."""
    return _with_slopes(loss, y, _deciding(loss, y, means))[0]


def _deciding(loss: Loss, y: Floats, means: Floats) -> Floats:
    """The one number that a row's deviance depends on: its mean, or its true class's probability."""
    means = means.reshape(len(y), loss.outputs)
    return all_probabilities(means)[np.arange(len(y)), y.astype(np.intp)] if loss.link == "logit" else means[:, 0]


def _with_slopes(loss: Loss, y: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The deviances, and their derivatives in those numbers."""
    if loss.link == "logit":
        values = np.maximum(values, LEAST)
        return -2 * np.log(values), -2 / values
    if loss.link == "log":
        values = np.maximum(values, LEAST * (y.max(initial=0) or 1))
    found = loss.evaluate(y, loss.predictor(values[None]))
    return 2 * found.value, -2 * found.gradient[0] / (values if loss.link == "log" else 1)


def best_shares(loss: Loss, y: Floats, means: Sequence[Floats], weights: Floats) -> Floats:
    """Weights of the members that are not negative and sum to one, so the mixture stays in the target's range."""
    values, weights = np.array([_deciding(loss, y, each) for each in means]), weights / weights.sum()
    start = np.full(len(values), 1 / len(values))
    scale = float(weights @ _with_slopes(loss, y, start @ values)[0]) or 1.0

    def objective(shares: Floats) -> tuple[float, Floats]:
        losses, slopes = _with_slopes(loss, y, shares @ values)
        return float(weights @ losses) / scale, values @ (weights * slopes) / scale

    total = {"type": "eq", "fun": lambda shares: shares.sum() - 1, "jac": np.ones_like}
    settings = {"bounds": [(0, 1)] * len(start), "constraints": total, "options": {"ftol": 1e-13, "maxiter": 200}}
    shares = minimize(objective, start, jac=True, method="SLSQP", **settings).x
    shares = np.where(shares > 1e-9, shares, 0)
    # The search can stall where a member is sure and wrong, so it must at least match the plain choices.
    return np.asarray(min([shares / shares.sum(), start, *np.eye(len(start))], key=lambda each: objective(each)[0]))
