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
from shrinkage.designs.source import Shape, add_each
from shrinkage.solvers.fits import PathFits
from shrinkage.tuning.folds import Folds

# From one fold's fits and some rows to their losses: (rows, ...).
Losses = Callable[[Any, Block, Indices], Floats]

# A path is measured at as many strengths as take this many multiply-adds, and at three or more. A row's loss costs
# as much as so many columns.
PROBING_WORK, FEWEST_PROBES, LOSS_COLUMNS = 5e6, 3, 20
# By chance, ten folds' variance is this many times the true one once in 700.
CHANCE = 3


def by_rows(folds: Folds, losses: Losses, fits: Sequence[Any], width: int) -> tuple[Floats, Floats]:
    """The mean losses of a bounded sample of held-out rows, and the standard errors of the means of all of them."""
    source, queries = folds.whole.source, [(f, test.selection) for f, test in zip(fits, folds.tests, strict=True)]
    unit = folds.whole.weight / folds.whole.moments.rows  # so that weights can be squared, whatever their scale
    sums = source.reduce_thinned(partial(_sums, losses, source.shape, queries, unit, width), add_each)
    n, weight, squared_weight, total, first, second = sums
    mean = np.asarray(total / (weight or 1))
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.nan_to_num(second - 2 * mean * first + mean**2 * squared_weight).clip(min=0)
    share = n / sum(test.moments.rows for test in folds.tests)
    return mean, np.sqrt(squares) * (share * n / max(n - 1, 1)) ** 0.5 / (weight or 1)


def _sums(
    losses: Losses, shape: Shape, queries: list[tuple[Any, Selection]], unit: float, width: int, block: Block
) -> list[Any]:
    thinned, sums = shape.thinned(block), [0.0] * 6
    for fits, selection in queries:
        weights = selection.weights(block, thinned) / unit
        for some in chunks(np.flatnonzero(weights), width):
            with np.errstate(over="ignore", invalid="ignore"):
                values, w = np.moveaxis(losses(fits, block, thinned[some]), 0, -1), weights[some]
                sums = add_each(sums, [len(w), w.sum(), w @ w, values @ w, values @ w**2, values**2 @ w**2])
    return sums


def with_unsampled(folds: Folds, of_rows: Floats, of_folds: Floats) -> Floats:
    """A wild row outside the sample still shows in its fold, as a spread beyond what chance allows."""
    if folds.whole.source.shape.rows <= folds.whole.source.shape.thinned_rows:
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
    cost = min(shape.rows, shape.thinned_rows) * (width - 1) * (min(shape.columns, shape.rows) + LOSS_COLUMNS)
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
    mean, spread = by_rows(folds, partial(_of_stretches, losses), list(fits), len(probes) * width)
    if not mean.ndim:  # The sample holds no held-out row.
        return of_folds
    shares = np.divide(spread, mean, out=np.zeros(mean.shape), where=(mean > 0) & np.isfinite(mean))
    if len(probes) < count:
        shares = np.array([np.interp(travelled, travelled[probes], unit) for unit in np.eye(len(probes))]).T @ shares
    return with_unsampled(folds, shares * error, of_folds)


def _of_stretches(losses: Losses, stretches: Sequence[PathFits], block: Block, rows: Indices) -> Floats:
    """(rows, strengths, targets + 1), with the targets' mean last; one column stands for all if they are alike."""
    values = np.concatenate([losses(fits, block, rows) for fits in stretches], axis=1)
    return values if values.shape[2] == 1 else np.concatenate([values, values.mean(axis=2, keepdims=True)], axis=2)
