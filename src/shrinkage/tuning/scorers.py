"""Held-out error of a family of fits, with its standard error, and the residuals behind prediction intervals."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.block import Block
from shrinkage.designs.rowset import Selection
from shrinkage.designs.source import Shape, join_each
from shrinkage.runtime.threads import parallel_map
from shrinkage.solvers.fits import Fits, PathFits
from shrinkage.tuning.errors import mean_squared_errors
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


class Scorer(Protocol):
    """`fits` has an entry for each fold."""

    count: int  # of folds

    def scores(self, lams: Floats, fits: Sequence[PathFits]) -> Scores: ...

    def baseline(self) -> Floats:
        """Each target's error when the training rows' mean is predicted."""

    def residuals(self, lams: Floats, fits: Sequence[Fits]) -> tuple[Floats, Floats]:
        """Held-out residuals (rows, targets) and weights of a bounded sample of rows, at each target's strength."""


class FoldScorer:
    def __init__(self, folds: Folds) -> None:
        self.folds, self.count = folds, len(folds.tests)
        self._weights = np.array([test.weight for test in folds.tests])

    def scores(self, lams: Floats, fits: Sequence[PathFits]) -> Scores:
        return scores_from_folds(mean_squared_errors(fits, self.folds.tests), self._weights)

    def baseline(self) -> Floats:
        d = self.folds.whole.source.shape.columns
        tests = [test.unshifted.with_intercept(True).moments for test in self.folds.tests]
        predicted = np.array([train.unshifted.moments.mean[d:] for train in self.folds.trains])
        means, squares = np.array([test.mean[d:] for test in tests]), np.array([test.squares[d:] for test in tests])
        return np.asarray((squares.sum(axis=0) + self._weights @ (means - predicted) ** 2) / self._weights.sum())

    def residuals(self, lams: Floats, fits: Sequence[Fits]) -> tuple[Floats, Floats]:
        source = self.folds.whole.source
        queries = [(each, test.selection) for each, test in zip(fits, self.folds.tests, strict=True)]
        values, weights = source.reduce_thinned(partial(_held_out, source.shape, queries), join_each)
        return values, weights


def _held_out(shape: Shape, queries: list[tuple[Fits, Selection]], block: Block) -> list[Floats]:
    thinned = shape.thinned(block)

    def of_fold(query: tuple[Fits, Selection]) -> tuple[Floats, Floats]:
        weights = query[1].weights(block, thinned)
        return query[0].residuals(block, thinned[weights > 0])[:, 0], weights[weights > 0]

    parts = parallel_map(of_fold, queries, len(thinned) * queries[0][0].values.size)
    return [np.concatenate(each) for each in zip(*parts, strict=True)]
