"""Held-out mean deviance, for any loss."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block, chunks
from shrinkage.designs.rowset import RowSet, Selection
from shrinkage.designs.source import add
from shrinkage.inference.conformal import HeldOut
from shrinkage.losses.base import Loss
from shrinkage.runtime.threads import parallel_map
from shrinkage.solvers.fits import Fits, PathFits
from shrinkage.solvers.newton.likelihood import LOSS_COST
from shrinkage.solvers.newton.null_model import has_null_model, mean_targets
from shrinkage.solvers.newton.path import NewtonSolver
from shrinkage.tuning.folds import Folds
from shrinkage.tuning.scorers import Scores, sample_held_out, scores_from_folds
from shrinkage.tuning.standard_errors import along_path

# A deviance that overflows counts as this, whose square is still finite.
LARGEST_DEVIANCE = 1e150


def fittable(folds: Folds, loss: Loss) -> Folds:
    """The folds whose training rows give finite intercepts: they have every class, or some count above zero."""
    finite = has_null_model(loss, folds.rowsets) | (loss.link == "log" and not folds.whole.intercept)
    classes = folds.whole.source.shape.classes
    if not finite[0] and classes is None:
        raise ValueError(f"The target is zero in every row, so the {loss.name} loss has no finite fit.")
    if not finite[0] and classes is not None:
        shares = mean_targets(loss, [folds.whole])[0][0]
        missing = classes[int(shares.argmin()) if len(shares) > 1 else int(shares[0] < 0.5)]
        raise ValueError(f"The class {missing!r} has no row of positive weight, so it cannot be fitted.")
    if folds.trains and not finite[1:].any():
        needs = "a target above zero" if classes is None else "every class"
        raise ValueError(f"No fold has {needs} among its training rows; give other folds, or a fixed lam.")
    return folds.only(np.flatnonzero(finite[1:]).tolist())


def predictors(fits: Fits, rest: Floats | None, block: Block, rows: Indices) -> Floats:
    """(strengths, outputs, rows)."""
    eta = fits.project(block, rows) + fits.levels.sum(axis=0)
    if rest is not None:
        eta += block.project(rows, used := np.flatnonzero(rest), 0 * fits.centre, rest[used, None])[..., None]
    if block.offset is not None:
        eta += block.offset[rows, None]
    return np.ascontiguousarray(eta.transpose(1, 2, 0))


def mean_deviances(loss: Loss, fits: Sequence[Fits], tests: Sequence[RowSet], rest: Floats | None = None) -> Floats:
    """Of each entry of `fits` on its own row set: (row sets, strengths)."""
    queries = [(each, test.selection) for each, test in zip(fits, tests, strict=True)]
    sums = tests[0].source.reduce(partial(_deviances, loss, rest, queries), add)
    means = sums / np.array([[test.weight] for test in tests])
    return np.asarray(np.nan_to_num(means, nan=LARGEST_DEVIANCE).clip(max=LARGEST_DEVIANCE))


def _deviances(loss: Loss, rest: Floats | None, queries: list[tuple[Fits, Selection]], block: Block) -> Floats:
    def of_fold(query: tuple[Fits, Selection]) -> Floats:
        fits, weights = query[0], query[1].weights(block)
        total = np.zeros(len(fits.gaps))
        for rows in chunks(np.flatnonzero(weights), 4 * fits.gaps.size):
            with np.errstate(over="ignore", invalid="ignore"):
                total += loss.deviance(block.Y[rows, 0], predictors(fits, rest, block, rows)) @ weights[rows]
        return total

    return np.array(parallel_map(of_fold, queries, block.n_rows * queries[0][0].gaps.size * LOSS_COST))


class DevianceScorer:
    """A fit's outputs share its deviance, so each repeats it."""

    def __init__(self, folds: Folds, solver: NewtonSolver) -> None:
        self.folds, self.count, self._solver = folds, len(folds.tests), solver
        self._weights = np.array([test.weight for test in folds.tests])

    def scores(self, lams: Floats, fits: Sequence[PathFits]) -> Scores:
        whole = [piece for each in fits for _, piece in each.pieces()]
        errors = mean_deviances(self._solver.loss, whole, self.folds.tests, self._solver.penalty.rest)
        return scores_from_folds(np.repeat(errors[..., None], self._solver.loss.outputs, axis=2), self._weights)

    def baseline(self) -> Floats:
        return np.asarray(self.scores(np.zeros(1), self._solver.null_fits[1:]).error[0, :-1])

    def with_row_errors(self, scores: Scores, stretches: Sequence[Sequence[PathFits]]) -> Scores:
        losses = partial(row_deviances, self._solver.loss, self._solver.penalty.rest)
        return Scores(scores.error, along_path(self.folds, losses, stretches, *scores))

    def held_out(self, lams: Floats, fits: Sequence[Fits]) -> HeldOut:
        return sample_held_out(
            self.folds.tests, partial(_residuals, self._solver.loss, self._solver.penalty.rest), fits
        )

    def residuals(self, lams: Floats, fits: Sequence[Fits]) -> tuple[Floats, Floats]:
        return self.held_out(lams, fits)[1:3]


def row_deviances(loss: Loss, rest: Floats | None, fits: Fits, block: Block, rows: Indices) -> Floats:
    """(rows, strengths, 1)."""
    return loss.deviance(block.Y[rows, 0], predictors(fits, rest, block, rows)).T[..., None]


def _residuals(loss: Loss, rest: Floats | None, fits: Fits, block: Block, rows: Indices) -> Floats:
    return np.asarray(block.Y[rows] - loss.mean(predictors(fits, rest, block, rows))[0].T)
