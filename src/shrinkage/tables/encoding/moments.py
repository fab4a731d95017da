"""Weighted moments of many columns, which merge without losing digits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.runtime.arithmetic import bits_of, from_bits
from shrinkage.runtime.compiler import helper, kernel, read_only, vectorized

ROUNDING = 1e-9  # relative: well above the error of merged sums
PILOT_CELLS = 64  # cells whose mean is nearly always close enough to sum the rest about
MAGNITUDE, INFINITY = 2**63 - 1, 0x7FF << 52  # a float's bits but its sign, and those of infinity


class Moments(NamedTuple):
    """One entry per column, over the cells that are not NaN."""

    weight: Floats
    mean: Floats
    squares: Floats  # Σ ω (x − mean)²
    cubes: Floats
    low: Floats
    high: Floats
    least: Floats  # above 0

    @classmethod
    def empty(cls, columns: int) -> "Moments":
        return cls(*np.tile([[0.0], [0.0], [0.0], [0.0], [np.inf], [-np.inf], [np.inf]], columns))

    @classmethod
    def of(cls, columns: Sequence[Floats], weights: Floats | None) -> tuple["Moments", Floats]:
        """Also returns each column's number of NaNs."""
        each = read_only(np.empty(0) if weights is None else weights)
        found = np.reshape([_scan(read_only(column), each) for column in columns], (-1, len(cls._fields) + 1))
        return cls(*found.T[:-1]), found[:, -1]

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


@kernel
def _scan(values: Floats, weights: Floats) -> tuple[float, ...]:
    """One column's entries of `Moments`, and then its number of NaNs."""
    start = 0
    while start < len(values) - 1 and np.isnan(values[start]):
        start += 1
    # Sums about a value within the range cost a large offset no digits.
    centre = values[start] if len(values) and not np.isnan(values[start]) else 0.0
    for end in (min(start + PILOT_CELLS, len(values)), len(values), len(values)):
        weight, first, second, third, low, high, least, missing = _sums(values[:end], weights, centre)
        step = first / weight if weight else 0.0
        centre += step
        # Moving the sums to the mean cancels one bit at most, if it is within a standard deviation.
        if end == len(values) and 2 * step * first <= second:
            break
    squares, cubes = abs(second - step * first), third - step * (3 * second - 2 * step * first)
    return weight, centre, squares, cubes, low, high, least, missing


@helper
def _ordered(bits: int) -> int:
    """Between a float's bits and an integer of the same rank. Integers' extremes, unlike floats', vectorize."""
    return bits ^ ((bits >> 63) & MAGNITUDE)


@vectorized
def _sums(values: Floats, weights: Floats, centre: float) -> tuple[float, ...]:
    """Σ ω (x − centre)ᵏ for k from 0 to 3, the three extremes, and the number of NaNs. No weights stand for ones."""
    total = first = second = third = 0.0
    low, high, least, missing = INFINITY, -INFINITY - 1, INFINITY, 0
    weighted = len(weights) > 0
    for i in range(len(values)):
        rank, present = _ordered(bits_of(values[i])), values[i] == values[i]
        low, high = min(low, rank if present else INFINITY), max(high, rank if present else -INFINITY - 1)
        least, missing = min(least, rank if rank > 0 else INFINITY), missing + (not present)
        weight = (weights[i] if weighted else 1.0) if present else 0.0
        step = values[i] - centre if present else 0.0
        total += weight
        first += weight * step
        second += weight * step * step
        third += weight * step * step * step
    extremes = from_bits(_ordered(low)), from_bits(_ordered(high)), from_bits(least)
    return (total, first, second, third, *extremes, float(missing))
