"""Standard errors of held-out errors, from the spread of the rows' own losses.

Default folds are dealt evenly along the rows, or within classes. If the rows are sorted, such folds are more alike
than random samples would be, and their spread says too little. Folds of groups, of periods, or of the user's making
keep the spread between folds, since their rows need not be independent.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block, chunks
from shrinkage.designs.rowset import Selection
from shrinkage.designs.source import Shape, add_each, spread_evenly
from shrinkage.solvers.fits import PathFits
from shrinkage.tuning.folds import Folds

# From one fold's fits and some rows to their losses: (rows, ...).
Losses = Callable[[Any, Block, Indices], Floats]

# A path is measured at as many strengths as take this many multiply-adds, and at three or more. A row's loss costs
# as much as so many columns.
PROBING_WORK, FEWEST_PROBES, LOSS_COLUMNS = 2e6, 3, 20
# Rows behind a path's standard errors. They give them to a few percent, where ten folds give them to 24%.
PATH_ROWS = 5000
# By chance, ten folds' variance is this many times the true one once in 700.
CHANCE = 3


def row_sums(losses: Floats, weights: Floats) -> list[Any]:
    """What `from_sums` needs of some rows' losses (..., rows). They add."""
    squared = weights**2
    with np.errstate(over="ignore", invalid="ignore"):
        return [len(weights), weights.sum(), squared.sum(), losses @ weights, losses @ squared, losses**2 @ squared]


def from_sums(folds: Folds, sums: Sequence[Any]) -> tuple[Floats, Floats]:
    """The mean losses of a sample of the held-out rows, and the standard errors of the means of all of them."""
    n, weight, squared_weight, total, first, second = sums
    mean, share = total / weight, n / sum(test.moments.rows for test in folds.tests)
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.nan_to_num(second - 2 * mean * first + mean**2 * squared_weight).clip(min=0)
    return mean, np.sqrt(squares) * (share * n / max(n - 1, 1)) ** 0.5 / weight


def _sums(
    losses: Losses, shape: Shape, queries: list[tuple[Any, Selection]], unit: float, width: int, block: Block
) -> list[Any]:
    share, sums = min(PATH_ROWS, shape.thinned_rows) / shape.rows, [0.0] * 6
    thinned = np.flatnonzero(spread_evenly(block.positions, share))  # among `shape.thinned`
    for fits, selection in queries:
        weights = selection.weights(block, thinned) / unit
        for some in chunks(np.flatnonzero(weights), width):
            with np.errstate(over="ignore", invalid="ignore"):
                sums = add_each(sums, row_sums(losses(fits, block, thinned[some]).transpose(1, 2, 0), weights[some]))
    return sums


def with_unsampled(folds: Folds, sampled: int, of_rows: Floats, of_folds: Floats) -> Floats:
    """A wild row outside the sample still shows in its fold, as a spread beyond what chance allows."""
    if sampled >= sum(test.moments.rows for test in folds.tests):
        return of_rows
    return np.asarray(np.hypot(of_rows, np.sqrt(np.maximum(of_folds**2 - CHANCE * of_rows**2, 0))))


def along_path(
    folds: Folds, losses: Losses, stretches: Sequence[Sequence[PathFits]], error: Floats, of_folds: Floats
) -> Floats:
    """For errors (strengths, targets + 1) of the stretches of a path, each of which has fits for every fold.

    The standard error's share of the error changes slowly, so on large data it is interpolated between a few strengths,
    of which the best is one.
    """
    if not folds.are_dealt:
        return of_folds
    shape, (count, width) = folds.whole.source.shape, error.shape
    cost = min(shape.rows, PATH_ROWS) * (width - 1) * (min(shape.columns, shape.rows) + LOSS_COLUMNS)
    logs = np.log(np.maximum(error[:, -1], 1e-300))
    travelled = np.append(0, np.cumsum(np.abs(np.diff(logs)) + 1e-9))
    probes = np.arange(count)
    if (most := max(FEWEST_PROBES, int(PROBING_WORK / cost))) < count:
        even = np.searchsorted(travelled, np.linspace(0, travelled[-1], most - 1)).clip(max=count - 1)
        probes = np.union1d(even, logs.argmin())
    starts = np.cumsum([0, *(len(stretch[0].gaps) for stretch in stretches)])
    parts = zip(stretches, np.split(probes, np.searchsorted(probes, starts[1:-1])), starts, strict=False)
    fits = zip(
        *([each.at(some - start) for each in stretch] for stretch, some, start in parts if len(some)), strict=True
    )
    queries = [(each, test.selection) for each, test in zip(fits, folds.tests, strict=True)]
    unit = folds.whole.weight / folds.whole.moments.rows  # so that weights can be squared, whatever their scale
    of_block = partial(_sums, partial(_of_stretches, losses), shape, queries, unit, len(probes) * width)
    if not (sums := folds.whole.source.reduce_thinned(of_block, add_each))[0]:
        return of_folds
    mean, spread = from_sums(folds, sums)
    shares = np.divide(spread, mean, out=np.zeros(mean.shape), where=(mean > 0) & np.isfinite(mean))
    if len(probes) < count:
        shares = np.array([np.interp(travelled, travelled[probes], unit) for unit in np.eye(len(probes))]).T @ shares
    return with_unsampled(folds, sums[0], shares * error, of_folds)


def _of_stretches(losses: Losses, stretches: Sequence[PathFits], block: Block, rows: Indices) -> Floats:
    """(rows, strengths, targets + 1), with the targets' mean last; one column stands for all if they are alike."""
    values = np.concatenate([losses(fits, block, rows) for fits in stretches], axis=1)
    return values if values.shape[2] == 1 else np.concatenate([values, values.mean(axis=2, keepdims=True)], axis=2)
