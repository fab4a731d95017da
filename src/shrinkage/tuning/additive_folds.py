"""The held-out error of an additive model's whole procedure, which is repeated on each fold's training rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block
from shrinkage.designs.rowset import Selection
from shrinkage.designs.source import add
from shrinkage.display.progress import task
from shrinkage.losses.base import Loss
from shrinkage.losses.squared import SQUARED
from shrinkage.runtime.threads import parallel_map
from shrinkage.tuning.additive_procedure import Additive, AdditiveProcedure, Outcome, Recipe
from shrinkage.tuning.folds import Folds
from shrinkage.tuning.scorers import Scores


@dataclass(frozen=True)
class AdditiveRun:
    whole: Outcome
    rows: int
    wild: dict[int, int]
    fold_fits: list[tuple[Selection, Additive]]  # each fold's held-out rows, and the fit that did not see them
    errors: Scores | None = None  # of the mean, of lines if they were fitted, and of the procedure
    held_out: tuple[Floats, Floats, Floats] | None = None  # sampled rows' targets, predictions and weights


def fit_with_folds(recipe: Recipe, folds: Folds) -> AdditiveRun:
    """Wild rows are left out of the error too."""
    source, count = folds.whole.source, len(folds.trains)
    procedure = AdditiveProcedure(recipe, source, [each.selection for each in (*folds.rowsets, *folds.tests)])
    usable = [k for k in range(1, 1 + count) if procedure.has_weight(k) and procedure.has_weight(k + count)]
    with task("Fitting curves and pairs", 1 + len(usable)) as advance:

        def fit(index: int) -> Outcome:
            outcome = procedure.fit(index)
            advance(1)
            return outcome

        work = 0 if source.block is None else 1e4 * source.shape.rows * source.shape.columns
        whole, *outcomes = parallel_map(fit, [0, *usable], work)
    fold_fits = [(procedure.selections[k + count], each.chosen) for k, each in zip(usable, outcomes, strict=True)]
    if not usable:
        return AdditiveRun(whole, procedure.rows, procedure.wild, fold_fits)

    measure = whole.chosen.loss if recipe.loss is not None else SQUARED
    wild = np.array([*procedure.wild], np.intp)
    queries = [
        (test, [o.null, *[o.lines] * bool(o.lines), o.chosen]) for (test, _), o in zip(fold_fits, outcomes, strict=True)
    ]
    moments = source.reduce(partial(_moments, measure, wild, queries), add)
    error, squares = moments[1] / moments[0], moments[2:] / moments[0] ** 2
    variance = squares[2] - 2 * error * squares[1] + error**2 * squares[0]
    parts = [
        (part.Y[:, 0], fit.means(part).T, part.weights)
        for test, fit in fold_fits
        if (part := _rows_of(test, wild, procedure.sample)).n_rows
    ]
    y, predictions, weights = map(np.concatenate, zip(*parts, strict=True))
    errors = Scores(error, np.sqrt(np.maximum(variance, 0)))
    return AdditiveRun(whole, procedure.rows, procedure.wild, fold_fits, errors, (y, predictions, weights))


def _rows_of(test: Selection, wild: Indices, block: Block) -> Block:
    weights = test.weights(block) * ~np.isin(block.positions, wild)
    return block.with_response(block.Y, weights).subset(np.flatnonzero(weights))


def _moments(measure: Loss, wild: Indices, queries: list[tuple[Selection, list[Any]]], block: Block) -> Floats:
    """For each model, the sums of ω, ω·d, ω², ω²·d and ω²·d² over the held-out rows' deviances d."""
    total = np.zeros((5, len(queries[0][1])))
    for test, fits in queries:
        part = _rows_of(test, wild, block)
        for k, fit in enumerate(fits):
            d = measure.deviance(part.Y[:, 0], fit.means(part) if measure == SQUARED else fit.predictors(part))
            w, wd = part.weights, part.weights * d
            total[:, k] += w.sum(), wd.sum(), w @ w, w @ wd, wd @ wd
    return total
