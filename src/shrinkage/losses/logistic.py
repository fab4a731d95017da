"""ℓ = log(1 + exp(−m)), where the margin m is η for y = 1 and −η for y = 0."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from shrinkage.arrays import Floats
from shrinkage.losses.base import LARGEST_EXPONENT, Curvature, Evaluation, Loss


@dataclass(frozen=True)
class Logistic(Loss):
    link = "logit"

    @property
    def name(self) -> str:
        return "logistic"

    def evaluate(self, y: Floats, eta: Floats) -> Evaluation:
        signs = 2 * y - 1
        against = -signs * eta[..., 0, :]
        odds = np.minimum(against, LARGEST_EXPONENT)
        np.exp(odds, out=odds)  # against the true class; Pearson's χ² for the row
        value = np.maximum(scratch := np.log1p(odds), against, out=against)
        residual = np.divide(odds, np.add(odds, 1, out=scratch), out=scratch)
        residual *= signs
        return Evaluation(value, residual[..., None, :], odds)

    def curvature(self, y: Floats, eta: Floats) -> Curvature:
        odds = np.exp(-np.abs(eta))
        return Curvature(odds / (1 + odds) ** 2)

    def mean(self, eta: Floats) -> Floats:
        return np.asarray(expit(eta))

    def predictor(self, mean: Floats) -> Floats:
        return np.asarray(logit(mean))
