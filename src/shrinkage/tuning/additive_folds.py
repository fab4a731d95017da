"""The held-out error of an additive model's whole procedure, which is repeated on each fold's training rows."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.block import Block
from shrinkage.designs.rowset import Selection
from shrinkage.designs.source import add
from shrinkage.display.progress import task
from shrinkage.losses.base import Loss
from shrinkage.losses.squared import SQUARED
from shrinkage.runtime.threads import parallel_map, thread_count
from shrinkage.tuning.additive_procedure import AdditiveProcedure, FittedTerms, HeldOutRows, NestedModels, Specification
from shrinkage.tuning.folds import Folds
from shrinkage.tuning.scorers import Scores


class AdditiveRun:
    """The fit to all rows is made at once, and the folds' when they are first read. Wild rows are in no error."""

    def __init__(self, spec: Specification, folds: Folds) -> None:
        self._source, self._count = folds.whole.source, len(folds.trains)
        selections = [each.selection for each in (*folds.rowsets, *folds.tests)]
        self.procedure = AdditiveProcedure(spec, self._source, selections)
        has_weight = self.procedure.has_weight
        self._usable = [k for k in range(1, 1 + self._count) if has_weight(k) and has_weight(k + self._count)]
        self._work = 0 if self._source.block is None else 1e4 * self._source.shape.rows * self._source.shape.columns
        with task("Fitting curves and pairs", None):  # Spare threads start on the folds.
            first = [0, *self._usable][: thread_count(self._work)]
            self.whole, *self._early = parallel_map(self.procedure.fit, first, self._work)
        self.measure = SQUARED if spec.loss is None else self.whole.chosen.loss

    @cached_property
    def _by_fold(self) -> list[tuple[Selection, NestedModels]]:
        def fit(index: int) -> NestedModels:
            models = self.procedure.fit(index)
            advance(1)
            return replace(models, left_out=self.whole.left_out)  # Its own would keep its bases in memory.

        waiting = self._usable[len(self._early) :]
        with task("Repeating the fit without each fold", len(waiting)) as advance:
            fits = [*self._early, *parallel_map(fit, waiting, self._work)]
        return [(self.procedure.selections[k + self._count], each) for k, each in zip(self._usable, fits, strict=True)]

    @property
    def fold_fits(self) -> list[tuple[Selection, FittedTerms]]:
        """Each fold's held-out rows, and the fit that did not see them."""
        return [(test, models.chosen) for test, models in self._by_fold]

    @cached_property
    def _moments(self) -> Floats:
        queries = [(test, [each.null, each.lines or each.chosen, each.chosen]) for test, each in self._by_fold]
        return self.procedure.source.reduce(partial(_moments, self.measure, queries), add)

    @property
    def errors(self) -> Scores:
        """The mean deviances of the mean, of lines (where they were fitted) and of the procedure."""
        moments = self._moments.sum(axis=0)
        error, squares = moments[1] / moments[0], moments[2:] / moments[0] ** 2
        return Scores(error, np.sqrt(np.maximum(squares[2] - 2 * error * squares[1] + error**2 * squares[0], 0)))

    @property
    def fold_errors(self) -> Floats:
        """The same, a row for each fold."""
        return self._moments[:, 1] / np.maximum(self._moments[:, 0], 1e-300)

    def held_out(self) -> HeldOutRows:
        """The sampled rows that the folds held out."""
        parts = [(_rows_of(test, self.procedure.sample), fit) for test, fit in self.fold_fits]
        found = [(part.Y[:, 0], fit.means(part).T, part.weights) for part, fit in parts]
        y, predictions, weights = map(np.concatenate, zip(*found, strict=True))
        grouped = self._source.shape.keyed and not self._source.shape.timed
        return y, predictions, weights, np.concatenate([part.keys for part, _ in parts]) if grouped else None


def _rows_of(test: Selection, block: Block) -> Block:
    weights = test.weights(block)
    return block.with_response(block.Y, weights).subset(np.flatnonzero(weights))


def _moments(measure: Loss, queries: list[tuple[Selection, list[Any]]], block: Block) -> Floats:
    """For each fold and model, the sums of ω, ω·d, ω², ω²·d and ω²·d² over the held-out rows' deviances d."""
    total = np.zeros((len(queries), 5, len(queries[0][1])))
    for sums, (test, fits) in zip(total, queries, strict=True):
        part = _rows_of(test, block)
        for k, fit in enumerate(fits):
            d = measure.deviance(part.Y[:, 0], fit.means(part) if measure == SQUARED else fit.predictors(part))
            w, wd = part.weights, part.weights * d
            sums[:, k] = w.sum(), wd.sum(), w @ w, w @ wd, wd @ wd
    return total
