"""Which pairs of variables interact: a score test of the residuals on a coarse grid of each pair."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.features.smooths import Variable
from shrinkage.features.splines import level_of
from shrinkage.runtime.compiler import helper, kernel
from shrinkage.runtime.threads import parallel_map, thread_count

BINS, MOST_CELLS = 6, 25
# The best so many are scored again after each choice, since correlated pairs explain the same thing.
SHORTLIST = 60


def coarse(variable: Variable, x: Floats) -> Indices:
    """Each row's bin of quantiles, or its level among the commonest."""
    if variable.kind in ("category", "weekday", "missing"):
        _, codes, counts = np.unique(level_of(x, variable.kind), return_inverse=True, return_counts=True)
        return np.asarray(np.argsort(np.argsort(-counts, kind="stable"))[codes].clip(max=MOST_CELLS - 1))
    x = np.nan_to_num(x if variable.period is None else x % variable.period, nan=np.nanmedian(x))
    edges = np.unique(np.quantile(x, np.arange(1, BINS) / BINS, method="lower"))
    return np.unique(
        np.searchsorted(edges if edges[0] < x.max() else np.nextafter(edges, -np.inf), x), return_inverse=True
    )[1]


def best_pairs(
    codes: Indices,
    candidates: Sequence[tuple[int, int]],
    residuals: Floats,
    weights: Floats,
    count: int,
    least: float,
    design_effect: float,
) -> list[tuple[int, int]]:
    """Up to `count` whose gain in log evidence passes `least`. Residuals (outputs, rows) are weighted already."""
    residuals, pairs, chosen = residuals.copy(), np.array(candidates, np.intp).reshape(-1, 2), list[tuple[int, int]]()
    while len(pairs) and len(chosen) < count:
        work = 50 * len(pairs) * residuals.size
        parts = parallel_map(
            partial(_gains, codes, residuals, design_effect), np.array_split(pairs, thread_count(work)), work
        )
        order = np.argsort(-(gains := np.concatenate(parts)), kind="stable")[:SHORTLIST]
        if not len(order := order[gains[order] > least]):
            break
        (a, b), pairs = pairs[order[0]].tolist(), pairs[order[1:]]
        chosen.append((a, b))
        cells = codes[a] * MOST_CELLS + codes[b]
        for residual, weight in zip(residuals, weights, strict=True):
            totals = np.bincount(cells, weight)
            residual -= weight * (np.bincount(cells, residual) / (totals + 5 * weight.mean()))[cells]
    return chosen


@helper
def _evidence_gain(statistic: float, degrees: float) -> float:
    """Of a χ² statistic under the best normal prior, over that under none."""
    return (statistic - degrees - degrees * np.log(statistic / degrees)) / 2 if statistic > degrees else 0.0


@kernel
def _gains(codes: Indices, residuals: Floats, design_effect: float, pairs: Indices) -> Floats:
    """The better of two tests: of all cells, and of the product of the bins' numbers. Both allow for uneven noise."""
    gains, table = np.zeros(len(pairs)), np.empty((MOST_CELLS, MOST_CELLS, 3))
    for k in range(len(pairs)):
        first, second = codes[pairs[k, 0]], codes[pairs[k, 1]]
        for residual in residuals:
            table[:] = 0
            for i in range(len(residual)):
                cell = table[np.uint64(first[i]), np.uint64(second[i])]
                cell[0] += residual[i]
                cell[1] += design_effect * residual[i] ** 2
                cell[2] += 1
            statistic = cells = mean_a = mean_b = slope = spread = 0.0
            height = width = 0
            for a in range(MOST_CELLS):
                for b in range(MOST_CELLS):
                    if table[a, b, 1] > 0:
                        statistic, cells = statistic + table[a, b, 0] ** 2 / table[a, b, 1], cells + 1
                        mean_a, mean_b = mean_a + a * table[a, b, 2], mean_b + b * table[a, b, 2]
                        height, width = max(height, a), max(width, b)
            for a in range(height + 1):
                for b in range(width + 1):
                    contrast = (a - mean_a / len(residual)) * (b - mean_b / len(residual))
                    slope, spread = slope + contrast * table[a, b, 0], spread + contrast**2 * table[a, b, 1]
            whole = _evidence_gain(statistic, max(cells - (height + width + 1) / 2, 1.0))
            gains[k] += max(whole, _evidence_gain(slope**2 / spread, 1.0) if spread else 0.0)
    return gains
