"""Held-out error of a family of fits, with its standard error, and the residuals behind prediction intervals."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.block import CHUNK, Block
from shrinkage.designs.sample import MOST_MEMBERS, Selection
from shrinkage.designs.source import Shape, join_each
from shrinkage.solvers.fits import Fits
from shrinkage.threads import parallel_map
from shrinkage.tuning.errors import Trial, batches, mean_squared_errors, residuals
from shrinkage.tuning.folds import Folds

# Folds whose means lie within this many of their least standard deviation may be centred alike.
NEAR = 100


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
        return scores_from_folds(mean_squared_errors(self._trials(fits)), self._weights)

    def baseline(self) -> Floats:
        """Each target's error when the training rows' mean is predicted."""
        d = self.folds.whole.source.shape.columns
        tests = [test.unshifted.with_intercept(True).moments for test in self.folds.tests]
        predicted = np.array([train.unshifted.moments.mean[d:] for train in self.folds.trains])
        means, squares = np.array([test.mean[d:] for test in tests]), np.array([test.squares[d:] for test in tests])
        return np.asarray((squares.sum(axis=0) + self._weights @ (means - predicted) ** 2) / self._weights.sum())

    def residuals(self, lams: Floats, fits: Sequence[Fits]) -> tuple[Floats, Floats]:
        """Held-out residuals (rows, targets) and weights of a bounded sample of rows, for fits of one strength."""
        source, trials = self.folds.whole.source, self._trials(fits)
        groups = batches(trials)
        if len(groups) < len(trials) and not self._may_share_a_centre():
            groups = [group for trial in trials for group in batches([trial])]
        queries = [
            (each, centres, Selection(cohort.design.partition, cohort.counts[members]))
            for each, centres, cohort, members in groups
        ]
        values, weights = source.reduce_thinned(partial(_held_out, source.shape, queries), join_each)
        return values, weights

    def _may_share_a_centre(self) -> bool:
        """Whether every fold's fit on every row takes little room, and loses no digits about another's centre."""
        whole, moments = self.folds.whole, [train.moments for train in self.folds.trains]
        if whole.source.shape.rows * whole.source.shape.targets * min(self.count, MOST_MEMBERS) > CHUNK:
            return False
        means, squares = np.array([(each.mean, each.squares) for each in moments]).swapaxes(0, 1)
        return bool((np.abs(means - means[0]) * whole.weight**0.5 <= NEAR * np.sqrt(squares.min(axis=0))).all())

    def _trials(self, fits: Sequence[Fits]) -> list[Trial]:
        return [Trial(*each) for each in zip(fits[1:], self.folds.trains, self.folds.tests, strict=True)]


def _held_out(shape: Shape, queries: list[tuple[Fits, Floats, Selection]], block: Block) -> list[Floats]:
    thinned = shape.thinned(block)

    def of_query(query: tuple[Fits, Floats, Selection]) -> tuple[Floats, Floats]:
        """The folds' residuals are taken about the first one's centre, and then moved to their own."""
        fits, centres, selection = query
        weights = selection.weights(block, thinned)
        present = weights.sum(axis=0).nonzero()[0]
        apart = (centres - centres[0]).sum(axis=1)
        lifts = apart[:, shape.columns :] - (fits.values @ apart[:, fits.columns, None])[..., 0]
        folds, rows = (weights := weights.take(present, axis=1)).nonzero()
        return residuals(block, thinned[present], fits, centres[0])[rows, folds] - lifts[folds], weights[folds, rows]

    parts = parallel_map(of_query, queries, len(thinned) * queries[0][0].values.size)
    return [np.concatenate(each) for each in zip(*parts, strict=True)]
