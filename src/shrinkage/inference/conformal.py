"""Prediction intervals from held-out rows, whose width and skew follow the prediction.

The plainest is the prediction ± a conformal quantile of the residuals' sizes. Where the held-out rows show that its
misses fall on one side, or among some predictions, the rows are cut into bins by their prediction. Each bin gives its
own lower and upper quantiles of the target, and straight lines join the bins. Nothing kept grows with the rows.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri, ndtri

from shrinkage.arrays import Floats, Indices

# Entries in the table of the residuals' sizes.
QUANTILES = 1000
# The levels that a bin keeps, as far as its rows support them. Others are interpolated.
LEVELS = np.array([0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 0.99, 0.995])
# With fewer rows, the noise in two bins' tails costs more than following the prediction gains.
FEWEST_ROWS = 300
# Bins and their rows both grow as the root of the rows: 10 bins of 500, or 20 of 1,000.
ROWS_PER_SQUARED_BIN, MOST_BINS = 50, 20
# A bin of fewer groups would take the spread within them for that of a new group.
FEWEST_GROUPS = 20
# Each target is sorted and binned by itself, which would outlast the fit of very many.
MOST_TARGETS = 50
# One width is given up if its misses at this level, on each side of each fifth, fail a χ² test of this size.
TESTED_LEVEL, TESTED_BINS, TEST_SIZE = 0.9, 5, 0.02
# A band that falls this far short on its own rows does not describe them, as when the predictions are wild.
SHORTFALL = 0.015
# A gap of this share of the predictions near a cut separates two clusters of them.
CLUSTER_GAP = 0.25
# A bin whose targets are all alike counts as having this share of the greatest width.
LEAST_WIDTH = 1e-3
# Past the outer bins, a width changes by no more than this factor, so their noise cannot close it or blow it up.
MOST_GROWTH = 3


class HeldOut(NamedTuple):
    """Rows that were predicted by fits that did not see them."""

    y: Floats  # (rows, targets)
    residuals: Floats  # the same shape
    weights: Floats
    groups: Any = None


@dataclass(frozen=True)
class Band:
    """One target's bounds at some predictions."""

    knots: Floats  # rising
    levels: Floats  # rising, from 0
    bounds: Floats  # (2, levels, knots): lower and upper

    def at(self, predictions: Floats, level: float, power: float) -> Floats:
        """(rows, 2). Between levels, quantiles are taken to grow as a normal's do."""
        scores, score = ndtri((1 + self.levels) / 2), ndtri((1 + level) / 2)
        sides = [[np.interp(score, scores, each) for each in side.T] for side in self.bounds]
        found = np.column_stack([np.interp(predictions, self.knots, side) for side in sides])
        nearest = predictions.clip(self.knots[0], self.knots[-1])
        # Beyond the knots, bounds keep their distance from the prediction, or it grows as the loss's spread does.
        rows = np.flatnonzero(nearest != predictions)
        growth = np.maximum(_scales(predictions[rows], power) / _scales(nearest[rows], power), 1)
        found[rows] = predictions[rows, None] + growth[:, None] * (found[rows] - nearest[rows, None])
        return found


@dataclass(frozen=True)
class ConformalIntervals:
    """A new row's residual is smaller than sizes[k] · prediction^(power / 2) with probability levels[k] or more.

    `power` is Tweedie's, under which no bound is negative, or 0. A target that has a band takes its bounds from that.
    """

    levels: Floats  # (entries,), rising
    sizes: Floats  # (entries, targets)
    power: float = 0.0
    bands: tuple[Band | None, ...] = ()  # none at all, or an entry for each target

    @classmethod
    def of(
        cls, y: Floats, predictions: Floats, weights: Floats, *, groups: Any = None, power: float = 0.0
    ) -> "ConformalIntervals":
        """From targets and their held-out predictions, both (rows, targets)."""
        kept = weights > 0
        rows = HeldOut(y[kept], (y - predictions)[kept], weights[kept], None if groups is None else groups[kept])
        return cls.of_rows(rows, power)

    @classmethod
    def of_rows(cls, rows: HeldOut, power: float = 0.0) -> "ConformalIntervals":
        y, residuals, weights, groups = rows
        scaled = residuals / _scales(y - residuals, power) if power else residuals
        plain = cls(*_size_table(np.abs(scaled), weights), power)
        if _effective(weights) < FEWEST_ROWS or y.shape[1] > MOST_TARGETS:
            return plain
        sides = np.sign(scaled) * (np.abs(scaled) > plain._sizes_at(TESTED_LEVEL))
        bands = tuple(_band(y[:, t], residuals[:, t], sides[:, t], weights, groups, power) for t in range(y.shape[1]))
        return cls(plain.levels, plain.sizes, power, bands if any(bands) else ())

    def supports(self, level: float) -> bool:
        return bool(level - 1e-12 <= self.levels[-1])

    def bounds(self, predictions: Floats, level: float) -> Floats:
        """Lower and upper bounds (rows, targets, 2) for predictions (rows, targets)."""
        half = self._sizes_at(level) * _scales(predictions, self.power)
        bounds = np.stack([predictions - half, predictions + half], axis=-1)
        for target, band in enumerate(self.bands):
            if band is None:
                continue
            found = band.at(predictions[:, target], level, self.power)
            if level > band.levels[-1]:  # Only all the rows together reach so far into the tails.
                found[:, 0] = np.minimum(found[:, 0], bounds[:, target, 0])
                found[:, 1] = np.maximum(found[:, 1], bounds[:, target, 1])
            bounds[:, target] = found
        return np.maximum(bounds, 0) if self.power else bounds

    def _sizes_at(self, level: float) -> Floats:
        if not self.supports(level):
            raise ValueError(
                f"Too few rows were held out for level={level:g}; they support {self.levels[-1]:.4g} at most."
            )
        return np.asarray(self.sizes[np.searchsorted(self.levels, level - 1e-12)])


def _scales(predictions: Floats, power: float) -> Floats:
    return np.maximum(predictions, 1e-100) ** (power / 2) if power else np.ones(predictions.shape)


def _effective(weights: Floats) -> float:
    """Kish's number of rows."""
    return float(1 / ((weights / weights.sum()) ** 2).sum())


def _size_table(sizes: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Levels and their quantiles. The new row counts as one more, of average weight."""
    n = len(weights)
    ranks = np.arange(n) if n <= QUANTILES else np.arange(1, QUANTILES + 1) * n // QUANTILES - 1
    if weights.min() == weights.max():
        return (ranks + 1) / (n + 1), np.sort(sizes, axis=0)[ranks]
    order = np.argsort(sizes, axis=0)
    reached = np.cumsum(weights[order], axis=0) * (n / weights.sum())
    places = np.column_stack([np.searchsorted(column, ranks + 1 - 1e-9) for column in reached.T]).clip(max=n - 1)
    return (ranks + 1) / (n + 1), np.take_along_axis(sizes, np.take_along_axis(order, places, 0), 0)


def _band(y: Floats, residuals: Floats, sides: Floats, weights: Floats, groups: Any, power: float) -> Band | None:
    """None where one width will do. `sides` is −1 or 1 for the rows that it misses."""
    order = np.argsort(predictions := y - residuals)
    if _misses_evenly(sides[order], weights[order]) or (groups is not None and _too_few(groups)):
        return None
    y, predictions, weights = y[order], predictions[order], weights[order]
    bins = _bins(y, predictions, weights, None if groups is None else groups[order])
    levels = LEVELS[1 - 4 / (min(_effective(weights[rows]) for rows in bins) + 1) >= LEVELS]
    if TESTED_LEVEL not in levels:
        return None
    shares = np.array([1 - levels, 1 + levels]) / 2

    def quantiles(values: Floats, asked: Any) -> Floats:
        return np.stack([_quantiles(values[rows], weights[rows], asked) for rows in bins], axis=-1)

    # The trend within a bin is no part of its spread, so quantiles are taken about the line through the medians.
    knots = quantiles(predictions, 0.5)
    ends = _ends(predictions, knots, bins)
    medians = knots + quantiles(y - predictions, 0.5)
    trend = predictions + np.interp(predictions, ends, _extended(medians - knots, knots, ends))
    # Nor is the trend in the spread itself, so each row is measured by the width at its own prediction.
    widths = np.diff(quantiles(y - trend, shares[:, levels == TESTED_LEVEL]), axis=0).ravel()
    widths = np.maximum(widths, LEAST_WIDTH * widths.max() or 1)
    local = np.interp(predictions, ends, _held(_extended(widths, knots, ends)))
    spreads = quantiles((y - trend) / local, shares) * widths
    middle = spreads[0, 0]
    outer, centre = _held(_extended(spreads - middle, knots, ends)), _extended(medians + middle - knots, knots, ends)
    bounds = ends + centre + outer
    bounds = bounds.clip(y.min(), y.max()) if len(bins) > 1 else bounds
    for side, extreme in enumerate((y.min(), y.max())):  # A value that many rows share, such as 0, is a bound itself.
        held = np.array([np.average(y[rows] == extreme, weights=weights[rows]) for rows in bins])
        bounds[side, np.pad(held, 1, "edge") > shares[0, :, None]] = extreme
    bounds[0], bounds[1] = np.minimum.accumulate(bounds[0]), np.maximum.accumulate(bounds[1])
    bounds[0] = np.minimum(bounds[0], bounds[1, 0])
    band = Band(ends, levels, bounds)
    lower, upper = band.at(predictions, TESTED_LEVEL, power).T
    return band if np.average((lower <= y) & (y <= upper), weights=weights) > TESTED_LEVEL - SHORTFALL else None


def _misses_evenly(sides: Floats, weights: Floats) -> bool:
    share, statistic = (1 - TESTED_LEVEL) / 2, 0.0
    for some, own in zip(np.array_split(sides, TESTED_BINS), np.array_split(weights, TESTED_BINS), strict=True):
        found = np.array([own @ (some < 0), own @ (some > 0)]) / own.sum()
        statistic += _effective(own) * ((found - share) ** 2).sum() / share
    return bool(statistic < chdtri(2 * TESTED_BINS - 1, TEST_SIZE))


def _too_few(groups: Any) -> bool:
    return len(np.unique(groups)) < FEWEST_GROUPS


def _bins(y: Floats, predictions: Floats, weights: Floats, groups: Any) -> list[slice]:
    """Runs of rows, which are sorted by prediction.

    Among rows that a model predicts alike, a higher target gives a lower held-out prediction, because it is missing
    from its own fit. That order says nothing of new rows, so neighbours are pooled until the mean target rises.
    """

    def mean(rows: slice) -> float:
        return float(y[rows] @ weights[rows] / weights[rows].sum())

    def must_pool(first: slice, second: slice) -> bool:
        few = groups is not None and (_too_few(groups[first]) or _too_few(groups[second]))
        return few or mean(first) >= mean(second)

    bins: list[slice] = []
    for start, stop in pairwise(
        _cuts(predictions, min(MOST_BINS, round((_effective(weights) / ROWS_PER_SQUARED_BIN) ** 0.5)))
    ):
        bins.append(slice(start, stop))
        while len(bins) > 1 and must_pool(*bins[-2:]):
            bins[-2:] = [slice(bins[-2].start, stop)]
    return bins


def _cuts(predictions: Floats, count: int) -> list[int]:
    """About evenly spaced, but between clusters of predictions and never among equal ones."""
    n, half, cuts = len(predictions), len(predictions) // count // 2, [0]
    for even in range(1, count):
        cut = even * n // count
        gaps = np.diff(predictions[cut - half : cut + half + 1])
        cut += int(gaps.argmax()) + 1 - half if gaps.max() > CLUSTER_GAP * gaps.sum() else 0
        if predictions[cut - 1] < predictions[cut] and min(cut - cuts[-1], n - cut) >= half:
            cuts.append(cut)
    return [*cuts, n]


def _quantiles(values: Floats, weights: Floats, shares: Any) -> Floats:
    """Of n values, the kth lies above a new one with probability k / (n + 1)."""
    n = len(values)
    if weights.min() == weights.max():
        return np.asarray(np.interp(shares * (n + 1), np.arange(1, n + 1), np.sort(values)))
    order, n_effective = np.argsort(values), _effective(weights)
    ranks = (np.cumsum(weights[order]) - weights[order] / 2) * (n_effective / weights.sum()) + 0.5
    return np.asarray(np.interp(shares * (n_effective + 1), ranks, values[order]))


def _ends(predictions: Floats, knots: Floats, bins: list[slice]) -> Floats:
    """The knots and one more on each side, near the outermost rows but no more than two steps out."""
    if len(knots) == 1:
        return np.repeat(knots, 3)
    places: Indices = np.array([bins[0].stop // 50, -1 - (bins[-1].stop - bins[-1].start) // 50])
    first, last = predictions[places].clip(3 * knots[0] - 2 * knots[1], 3 * knots[-1] - 2 * knots[-2])
    return np.concatenate([[min(first, knots[0])], knots, [max(last, knots[-1])]])


def _extended(values: Floats, knots: Floats, ends: Floats) -> Floats:
    """Values at the knots (the last axis), continued in straight lines to the two ends."""
    extended = np.concatenate([values[..., :1], values, values[..., -1:]], axis=-1)
    for end, inner in ((0, 1), (-1, -2)) if len(knots) > 1 else ():
        steps = (ends[end] - knots[end]) / (knots[end] - knots[inner])
        extended[..., end] += steps * (values[..., end] - values[..., inner])
    return extended


def _held(widths: Floats) -> Floats:
    """Extended widths, with the two ends held near their neighbours."""
    limits = widths[..., [1, -2]] / MOST_GROWTH, widths[..., [1, -2]] * MOST_GROWTH
    widths[..., [0, -1]] = widths[..., [0, -1]].clip(np.minimum(*limits), np.maximum(*limits))
    return widths
