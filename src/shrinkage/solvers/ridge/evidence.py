"""Empirical Bayes: the evidence (marginal likelihood) of a Gaussian linear model, and the variances that maximize it.

With the intercept integrated out, n − 1 observations remain. In a spectrum's directions they are independent: loading k
has variance noise / (1 − filterₖ), and the others have variance noise, where lam = noise / (prior · total weight).
That leaves a search in lam alone.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from shrinkage.arrays import Floats
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.solvers.spectrum import Spectrum

# The search covers strengths from where only rounding is left as noise to where nothing is fitted.
BELOW, ABOVE = 1e-32, 1e12
POINTS_PER_DECADE = 4
# Log evidences this close are tied, and the stronger prior wins.
TIED = 1e-9


def maximize_evidence(
    spectrum: Spectrum, count: float, weight: float, prior: float | None, noise: float | None
) -> tuple[float, float, float]:
    """lam, the noise variance and the log evidence of `count` observations. A variance that is None is chosen."""
    eigenvalues, squares = spectrum.eigenvalues, spectrum.loadings[:, 0] ** 2
    rss = max(float(spectrum.rss[0]), 0.0)
    least_noise = max(EPSILON**2 * (rss + squares.sum()) / weight, 1e-200)

    def evaluate(logs: Floats) -> tuple[Floats, Floats, Floats]:
        """The noise variance, the log evidence and its derivative, at each log lam."""
        lams = np.exp(logs)
        pressure = np.multiply.outer(lams, eigenvalues)
        kept, shrunk = 1 / (1 + pressure), pressure / (1 + pressure)
        misfit = rss + shrunk @ squares
        if noise is not None:
            variance = np.full(len(lams), noise)
        else:
            variance = np.maximum(misfit / count, least_noise) if prior is None else lams * (prior * weight)
        value = -(count * np.log(2 * np.pi * variance) + np.log1p(1 / pressure).sum(axis=1) + misfit / variance) / 2
        slope = (kept.sum(axis=1) - (shrunk * kept) @ squares / variance) / 2
        return (
            variance,
            value,
            slope + (0 if noise is not None or prior is None else (misfit / variance - count) / 2),
        )

    if prior is not None and noise is not None:
        log = np.log(noise / (prior * weight))
    else:
        middle = 1 / eigenvalues if len(eigenvalues) else np.ones(1)
        if prior is not None:  # The noise variance itself sets lam.
            middle = np.append(middle, max((rss + squares.sum()) / count, least_noise) / (prior * weight))
        elif noise is not None and squares.any():
            middle = np.append(middle, noise / (eigenvalues @ squares))
        log = _peak(evaluate, np.log(BELOW * middle.min()), np.log(ABOVE * middle.max()))
    variance, value, _ = evaluate(np.array([log]))
    return float(np.exp(log)), float(variance[0]), float(value[0])


def _peak(evaluate: Callable[[Floats], tuple[Floats, Floats, Floats]], low: float, high: float) -> float:
    """The evidence can have several peaks, so a grid finds the highest and its derivative places it."""
    logs = np.arange(high, low, -np.log(10) / POINTS_PER_DECADE)
    _, values, slopes = evaluate(logs)
    best = int(np.argmax(values >= values.max() - TIED))
    other = best - 1 if slopes[best] > 0 else best + 1
    if not 0 <= other < len(logs) or slopes[best] * slopes[other] >= 0 or abs(slopes[other]) < TIED:
        return float(logs[best])
    ends = {logs[best]: slopes[best], logs[other]: slopes[other]}
    return float(brentq(lambda log: ends.get(log) or evaluate(np.array([log]))[2][0], *ends, xtol=1e-13))
