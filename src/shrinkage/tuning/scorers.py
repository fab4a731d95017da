"""Held-out error of a family of fits, with its standard error, and the residuals behind prediction intervals."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block
from shrinkage.designs.rowset import RowSet, Selection
from shrinkage.designs.source import Shape, join_each
from shrinkage.inference.conformal import HeldOut
from shrinkage.runtime.threads import parallel_map
from shrinkage.solvers.fits import Fits, PathFits
from shrinkage.tuning.errors import mean_squared_errors
from shrinkage.tuning.folds import Folds
from shrinkage.tuning.standard_errors import Losses, along_path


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

    def with_row_errors(self, scores: Scores, stretches: Sequence[Sequence[PathFits]]) -> Scores:
        """The scores of a whole path, with standard errors that do not depend on the order of the rows."""

    def held_out(self, lams: Floats, fits: Sequence[Fits]) -> HeldOut:
        """A bounded sample of rows, with their residuals at each target's strength."""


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

    def with_row_errors(self, scores: Scores, stretches: Sequence[Sequence[PathFits]]) -> Scores:
        return Scores(scores.error, along_path(self.folds, _squared_errors, stretches, *scores))

    def held_out(self, lams: Floats, fits: Sequence[Fits]) -> HeldOut:
        return sample_held_out(self.folds.tests, _residuals, fits, fits[0].values.size)


def _residuals(fits: Fits, block: Block, rows: Indices) -> Floats:
    return fits.residuals(block, rows)[:, 0]


def _squared_errors(fits: PathFits, block: Block, rows: Indices) -> Floats:
    squares = np.empty((len(rows), *fits.gaps.shape))
    for place, piece in fits.pieces():
        squares[:, *place] = piece.residuals(block, rows, place[1]) ** 2
    return squares


def sample_held_out(tests: Sequence[RowSet], residuals: Losses, fits: Sequence[Any], work: float = 0) -> HeldOut:
    """A bounded sample of the rows of `tests`, with the `residuals` of each one's entry of `fits`."""
    source, queries = tests[0].source, [(each, test.selection) for each, test in zip(fits, tests, strict=True)]
    rows = HeldOut(*source.reduce_thinned(partial(_held_out, residuals, source.shape, queries, work), join_each))
    return rows if tests[0].original is None else rows._replace(y=sample_targets(tests))


def sample_targets(tests: Sequence[RowSet]) -> Floats:
    """Of the same rows, before X·shrink_toward was taken from them."""
    return sample_held_out([test.unshifted for test in tests], _targets, [None] * len(tests)).y


def _targets(_: Any, block: Block, rows: Indices) -> Floats:
    return block.Y[rows]


def _held_out(
    residuals: Losses, shape: Shape, queries: list[tuple[Any, Selection]], work: float, block: Block
) -> list[Floats]:
    thinned = shape.thinned(block)

    def of_fold(query: tuple[Any, Selection]) -> list[Floats]:
        weights = query[1].weights(block, thinned)
        rows = thinned[weights > 0]
        keys = [] if block.keys is None else [block.keys[rows]]
        return [block.Y[rows], residuals(query[0], block, rows), weights[weights > 0], *keys]

    return [np.concatenate(each) for each in zip(*parallel_map(of_fold, queries, len(thinned) * work), strict=True)]
