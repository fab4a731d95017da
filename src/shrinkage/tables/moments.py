"""Weighted moments of many columns, which merge without losing digits."""

from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats

ROUNDING = 1e-9  # relative: well above the error of merged sums


class Moments(NamedTuple):
    """One entry per column, over the cells that are not NaN."""

    weight: Floats
    mean: Floats
    squares: Floats  # Σ ω (x − mean)²
    cubes: Floats
    low: Floats
    high: Floats
    least: Floats  # above 0; meaningful only for a column with no negative value

    @classmethod
    def empty(cls, columns: int) -> "Moments":
        return cls(*np.tile([[0.0], [0.0], [0.0], [0.0], [np.inf], [-np.inf], [np.inf]], columns))

    @classmethod
    def of(cls, values: Floats, weights: Floats | None) -> "Moments":
        """`values` is (columns, rows), with at least one row."""
        low, high = values.min(axis=1), values.max(axis=1)
        if weights is None and not np.isnan(low).any():
            weight, mean = np.full(len(values), float(values.shape[1])), values.mean(axis=1)
            centred = weighted = values - mean[:, None]
        else:
            low, high = np.fmin.reduce(values, 1, initial=np.inf), np.fmax.reduce(values, 1, initial=-np.inf)
            present = ~np.isnan(values)
            each = present * (1.0 if weights is None else weights)
            values, weight = np.where(present, values, 0.0), each.sum(axis=1)
            mean = _dot(each, values) / np.where(weight > 0, weight, 1)
            centred = values - mean[:, None]
            weighted = each * centred
        least = np.where(low > 0, low, np.inf)
        for j in np.flatnonzero(low == 0):
            least[j] = np.where(values[j] > 0, values[j], np.inf).min()
        return cls(weight, mean, _dot(weighted, centred), _dot(weighted * centred, centred), low, high, least)

    def merge(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        b = other.weight / np.where(weight > 0, weight, 1)
        a, step = 1 - b, other.mean - self.mean
        between = weight * a * b * step * step
        cross = between * (a - b) + 3 * (a * other.squares - b * self.squares)
        return Moments(
            weight,
            self.mean + b * step,
            self.squares + other.squares + between,
            self.cubes + other.cubes + step * cross,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            np.minimum(self.least, other.least),
        )

    def only(self, j: int, low: float, high: float) -> bool:
        """Whether column j holds no value but these two: any between them would narrow its spread."""
        if not low <= self.low[j] <= self.high[j] <= high:
            return False
        widest = self.weight[j] * (self.mean[j] - low) * (high - self.mean[j])
        return bool(self.squares[j] >= (1 - ROUNDING) * widest)


def _dot(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", left, right))
