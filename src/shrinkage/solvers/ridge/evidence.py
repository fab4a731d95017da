"""Empirical Bayes: the evidence (marginal likelihood) of a Gaussian linear model, and the variances that maximize it.

With the intercept integrated out, n − 1 observations remain. In a spectrum's directions they are independent: loading k
has variance noise / (1 − filterₖ), and the others have variance noise, where lam = noise / (prior · total weight).
That leaves a search in lam alone.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from shrinkage.arrays import Floats
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.solvers.spectrum import Spectrum

# The search covers strengths from where only rounding is left as noise to where nothing is fitted.
BELOW, ABOVE = 1e-32, 1e12
POINTS_PER_DECADE = 4
# A constant target is given this noise variance, whose reciprocal's products stay finite.
LEAST_NOISE = 1e-200
# Log evidences this close are tied, and the stronger prior wins.
TIED = 1e-9
# The quadrature has this many nodes, over the strengths whose log density is within this much of the highest.
NODES, UNLIKELY = 200, 25.0


class Average(NamedTuple):
    """The posterior means of the two variances, as their strength and the noise; and the quadrature behind them."""

    lam: float
    noise: float
    lams: Floats
    shares: Floats
    noises: Floats


class Evidence:
    """Of `count` observations of this total weight. A variance that is None is learned."""

    def __init__(
        self, spectrum: Spectrum, count: float, weight: float, prior: float | None, noise: float | None
    ) -> None:
        self.spectrum, self.count, self.weight, self.prior, self.noise = spectrum, count, weight, prior, noise
        self._squares, self._rss = spectrum.loadings[:, 0] ** 2, max(float(spectrum.rss[0]), 0.0)
        self._least_noise = max(EPSILON**2 * (self._rss + self._squares.sum()) / weight, LEAST_NOISE)

    def evaluate(self, logs: Floats) -> tuple[Floats, Floats, Floats]:
        """The noise variance, the log evidence and its derivative, at each log lam."""
        count, prior, noise, squares, lams = self.count, self.prior, self.noise, self._squares, np.exp(logs)
        pressure = np.multiply.outer(lams, self.spectrum.eigenvalues)
        kept, shrunk = 1 / (1 + pressure), pressure / (1 + pressure)
        misfit = self._rss + shrunk @ squares
        if noise is not None:
            variance = np.full(len(lams), noise)
        else:
            variance = np.maximum(misfit / count, self._least_noise) if prior is None else lams * (prior * self.weight)
        value = -(count * np.log(2 * np.pi * variance) + np.log1p(1 / pressure).sum(axis=1) + misfit / variance) / 2
        slope = (kept.sum(axis=1) - (shrunk * kept) @ squares / variance) / 2
        return (
            variance,
            value,
            slope + (0 if noise is not None or prior is None else (misfit / variance - count) / 2),
        )

    def _grid(self) -> Floats:
        """Falling values of log lam."""
        eigenvalues, squares = self.spectrum.eigenvalues, self._squares
        middle = 1 / eigenvalues if len(eigenvalues) else np.ones(1)
        if self.prior is not None:  # The noise variance itself sets lam.
            most_noise = max((self._rss + squares.sum()) / self.count, self._least_noise)
            middle = np.append(middle, most_noise / (self.prior * self.weight))
        elif self.noise is not None and squares.any():
            middle = np.append(middle, self.noise / (eigenvalues @ squares))
        return np.arange(np.log(ABOVE * middle.max()), np.log(BELOW * middle.min()), -np.log(10) / POINTS_PER_DECADE)

    def maximize(self) -> tuple[float, float, float]:
        """lam, the noise variance and the log evidence."""
        if self.prior is not None and self.noise is not None:
            log = np.log(self.noise / (self.prior * self.weight))
        else:
            log = _peak(self.evaluate, self._grid())
        variance, value, _ = self.evaluate(np.array([log]))
        return float(np.exp(log)), float(variance[0]), float(value[0])

    def average(self) -> Average:
        """Integrate over a learned prior, on a spectrum that has some direction.

        The hyperprior is uniform in the share of y's variance that the columns are expected to explain, and 1/noise.
        The noise then integrates in closed form, and leaves the same function of lam as maximizing it does.
        """
        even = np.log((1 / self.spectrum.eigenvalues).sum() / max(self.count, 1))  # where that share is a half

        def density(logs: Floats) -> tuple[Floats, Floats]:
            noise, value, _ = self.evaluate(logs)
            value = value - np.logaddexp(0, logs - even) - np.logaddexp(0, even - logs)
            return noise, value - value.max()

        grid = self._grid()
        likely = np.flatnonzero(density(grid)[1] > -UNLIKELY)
        logs = np.linspace(grid[max(likely[0] - 1, 0)], grid[min(likely[-1] + 1, len(grid) - 1)], NODES)
        noises, values = density(logs)
        shares = np.exp(values) / np.exp(values).sum()
        noises = noises * (1 if self.noise is not None else mean_over_mode(self.count))
        noise = float(shares @ noises)
        return Average(1 / float(shares @ (noises / noise * np.exp(-logs))), noise, np.exp(logs), shares, noises)


def mean_over_mode(count: float) -> float:
    """The posterior mean of a learned noise variance, over the value that maximizes the evidence."""
    return max(1.0, count / max(count - 2, 1))


def _peak(evaluate: Callable[[Floats], tuple[Floats, Floats, Floats]], logs: Floats) -> float:
    """The evidence can have several peaks, so a grid finds the highest and its derivative places it."""
    _, values, slopes = evaluate(logs)
    best = int(np.argmax(values >= values.max() - TIED))
    other = best - 1 if slopes[best] > 0 else best + 1
    if not 0 <= other < len(logs) or slopes[best] * slopes[other] >= 0 or abs(slopes[other]) < TIED:
        return float(logs[best])
    ends = {logs[best]: slopes[best], logs[other]: slopes[other]}
    return float(brentq(lambda log: ends.get(log) or evaluate(np.array([log]))[2][0], *ends, xtol=1e-13))
