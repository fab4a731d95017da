"""Held-out error of a family of fits, with its standard error, and the residuals behind prediction intervals."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.block import Block
from shrinkage.designs.design import Selection
from shrinkage.designs.source import Shape, join_each
from shrinkage.solvers.fits import Fits
from shrinkage.threads import parallel_map
from shrinkage.tuning.errors import Trial, mean_squared_errors, residuals
from shrinkage.tuning.folds import Folds


class Scores(NamedTuple):
    """Each (strengths, targets + 1): the last column is for the mean over the targets."""

    error: Floats
    standard_error: Floats


def scores_from_moments(mean: Floats, variance: Floats, count: int) -> Scores:
    """From the weighted mean and variance of `count` folds' errors."""
    return Scores(mean, np.sqrt(np.maximum(variance, 0) / max(count - 1, 1)))


def scores_from_folds(errors: Floats, weights: Floats) -> Scores:
    """From errors of shape (folds, strengths, targets). A fold counts by its held-out weight."""
    errors = np.concatenate([errors, errors.sum(axis=2, keepdims=True) / errors.shape[2]], axis=2)
    flat, shares = errors.reshape(len(errors), -1), weights / weights.sum()
    mean = shares @ flat
    shape = errors.shape[1:]
    return scores_from_moments(mean.reshape(shape), (shares @ (flat - mean) ** 2).reshape(shape), len(errors))


class FoldJudge:
    def __init__(self, folds: Folds) -> None:
        self.folds, self.count = folds, len(folds.tests)
        self._weights = np.array([test.weight for test in folds.tests])

    def scores(self, lams: Floats, fits: Sequence[Fits]) -> Scores:
        """`fits` has one entry for the whole sample and then one for each fold."""
        trials = [Trial(*each) for each in zip(fits[1:], self.folds.trains, self.folds.tests, strict=True)]
        return scores_from_folds(mean_squared_errors(trials), self._weights)

    def baseline(self) -> Floats:
        """Each target's error when the training rows' mean is predicted."""
        shape = self.folds.whole.source.shape
        total, d = np.zeros(shape.targets), shape.columns
        for train, test in zip(self.folds.trains, self.folds.tests, strict=True):
            train, test = train.unshifted or train, test.unshifted or test
            cells, held = test.design.summaries(cross=False), test.counts
            apart = cells.means[:, 0, d:] - train.moments.mean[d:]
            total += held @ (cells.squares[:, d:] + cells.totals[:, :1] * apart**2)
        return total / float(self._weights.sum())

    def residuals(self, lams: Floats, fits: Sequence[Fits]) -> tuple[Floats, Floats]:
        """Held-out residuals (rows, targets) and weights of a bounded sample of rows, for fits of one strength."""
        folds, source = self.folds, self.folds.whole.source
        queries = [
            (each, train.moments.centre, test.selection)
            for each, train, test in zip(fits[1:], folds.trains, folds.tests, strict=True)
        ]
        values, weights = source.reduce_thinned(partial(_held_out, source.shape, queries), join_each)
        return values, weights


def _held_out(shape: Shape, queries: list[tuple[Fits, Floats, Selection]], block: Block) -> list[Floats]:
    thinned = shape.thinned(block)

    def of_query(query: tuple[Fits, Floats, Selection]) -> tuple[Floats, Floats]:
        fits, centre, selection = query
        weights = selection.counts[block.labels(selection.partition)[thinned]] * block.weights[thinned]
        present = weights.nonzero()[0]
        return residuals(block, thinned[present], fits, centre)[:, 0], weights[present]

    parts = parallel_map(of_query, queries, len(thinned) * queries[0][0].values.size)
    return [np.concatenate(each) for each in zip(*parts, strict=True)]
