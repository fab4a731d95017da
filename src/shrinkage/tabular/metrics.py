"""How well predicted means fit a target. The sums merge, so they serve streams and clusters too."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from shrinkage.arrays import Floats
from shrinkage.ensembles.mixtures import deviances
from shrinkage.losses.base import Loss
from shrinkage.models.classifier import all_probabilities

# Log-odds are counted in bins of width 0.005 for the AUC; rows that share a bin count as tied.
ODDS_BINS, LARGEST_LOG_ODDS = 8_000, 20.0


@dataclass(frozen=True)
class Metrics:
    """Weighted sums over some rows."""

    weight: float
    deviance: float
    squares: float  # of the errors; for two classes, those of the Brier score
    confusion: Floats  # (actual, most probable) classes; empty for numbers
    odds: Floats  # (2, bins) for two classes: each one's weight by predicted log-odds; otherwise empty

    @classmethod
    def of(cls, loss: Loss, y: Floats, means: Floats, weights: Floats) -> "Metrics":
        means = means.reshape(len(y), loss.outputs)
        confusion: Any = np.empty(0)
        odds: Any = np.empty(0)
        if loss.link == "logit":
            probabilities, actual = all_probabilities(means), y.astype(np.intp)
            k = probabilities.shape[1]
            confusion = np.bincount(k * actual + probabilities.argmax(axis=1), weights, k * k).reshape(k, k)
            if k == 2:
                places = (logit(means[:, 0].clip(0, 1)) / LARGEST_LOG_ODDS + 1) * ODDS_BINS / 2
                bins = places.clip(0, ODDS_BINS - 1).astype(np.intp)
                odds = np.bincount(ODDS_BINS * actual + bins, weights, 2 * ODDS_BINS).reshape(2, -1)
        squares = weights @ ((loss.observed(y).T - means) ** 2).sum(axis=1)
        return cls(float(weights.sum()), float(weights @ deviances(loss, y, means)), float(squares), confusion, odds)

    def __add__(self, other: "Metrics") -> "Metrics":
        return Metrics(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def error(self) -> float:
        """The mean deviance."""
        return self.deviance / self.weight

    @property
    def rmse(self) -> float:
        return float((self.squares / self.weight) ** 0.5)

    @property
    def accuracy(self) -> float | None:
        return float(self.confusion.trace() / self.confusion.sum()) if self.confusion.size else None

    @property
    def auc(self) -> float | None:
        """The chance that a positive row ranks above a negative one. None unless both occur."""
        if not self.odds.size or not self.odds.any(axis=1).all():
            return None
        negative, positive = self.odds / self.odds.sum(axis=1, keepdims=True)
        return min(float(positive @ (negative.cumsum() - negative / 2)), 1.0)
