"""A regressor fitted on folds that it shares with others, and what its fits to the folds leave behind."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block
from shrinkage.designs.sample import Sample
from shrinkage.designs.source import Source
from shrinkage.models.base import FoldModels, LinearModel, Model
from shrinkage.models.intervals import ResidualQuantiles
from shrinkage.tuning.errors import Trial
from shrinkage.tuning.folds import Folds
from shrinkage.tuning.judges import FoldJudge
from shrinkage.tuning.lines import line_errors
from shrinkage.tuning.nesting import inner_folds, rehearsal


def is_native(model: Any) -> bool:
    """Whether a model is linear in X and can be fitted from folds' summaries."""
    if hasattr(model, "_members_are_native"):
        return bool(model._members_are_native())
    return isinstance(model, LinearModel) and type(model).fit is Model.fit


def line_of(model: Any) -> Floats:
    """A fitted linear model's coefficients and then its intercept."""
    coef = model.coef_.toarray() if sp.issparse(model.coef_) else model.coef_
    return np.append(coef, model.intercept_).astype(np.float64)


def lines_of(fitted: FoldModels) -> Floats:
    """(folds, d + 1)."""
    return np.array([np.append(*fitted.linear(fold)) for fold in range(len(fitted.fits))])


def mean_line(sample: Sample) -> Floats:
    """The line of the model that uses no column."""
    return np.append(np.zeros(len(sample.norms)), sample.moments.centre[:, -1].sum())


@dataclass(frozen=True)
class Member:
    """A model fitted to all rows, with what its fits to the folds left behind."""

    model: Any
    line: Floats | None  # None unless it is linear in X
    fold_lines: Floats | None = None  # (folds, d + 1)
    fold_predictions: list[Floats] | None = None  # for each fold's held-out rows, where there are no lines

    def predictions(self, folds: Folds, fold: int) -> Floats:
        if self.fold_predictions is not None:
            return self.fold_predictions[fold]
        assert self.fold_lines is not None
        block, line = block_of(folds.whole.source), self.fold_lines[fold]
        columns, zero = np.flatnonzero(line[:-1]), np.zeros((2, len(line)))
        return np.asarray(block.project(held_out(folds, fold)[0], columns, zero, line[columns, None])[:, 0] + line[-1])

    def errors(self, folds: Folds) -> Floats:
        """Mean squared, on each fold's held-out rows."""
        if self.fold_lines is not None:
            return line_errors(self.fold_lines, folds.trains, folds.tests)
        sides = (held_out(folds, fold) for fold in range(len(folds.tests)))
        squares = (((y - self.predictions(folds, k)) ** 2, weights) for k, (_, y, weights) in enumerate(sides))
        return np.array([np.average(values, weights=weights) for values, weights in squares])


def block_of(source: Source) -> Block:
    if source.block is None:
        raise ValueError("Only this library's linear models can be members when the data is not in memory.")
    return source.block


def held_out(folds: Folds, fold: int) -> tuple[Indices, Floats, Floats]:
    """The rows, targets and weights that judge a fold."""
    block = block_of(folds.whole.source)
    weights = folds.tests[fold].selection.weights(block)
    rows = np.flatnonzero(weights)
    return rows, block.Y[rows, 0], weights[rows]


def fit_native(model: Any, folds: Folds) -> Member:
    """Each fold is fitted at the strength or size that all the folds chose."""
    fitted = clone(model)
    fold_models = fitted.fit_folds(folds)
    return Member(fitted, line_of(fitted), lines_of(fold_models))


def fit_nested(model: Any, folds: Folds, seed: int) -> Member:
    """Each fold chooses its own strength or size, from its training rows alone."""
    member = fit_native(model, folds)
    if not model._tunes():
        return member
    inners = (inner_folds(folds, fold, seed) for fold in range(len(folds.trains)))
    lines = [
        mean_line(train) if inner is None else line_of(fit_native(model, rehearsal(inner)).model)
        for inner, train in zip(inners, folds.trains, strict=True)
    ]
    return Member(member.model, member.line, np.array(lines))


def keep_line(
    model: LinearModel, folds: Folds, line: Floats, trials: Sequence[Trial], *, judged: bool = True
) -> FoldModels:
    """Make `model` the linear model `line`; if `judged`, with the held-out error and intervals of `trials`."""
    whole = folds.whole
    model._record(whole, line[None, :-1].copy(), line[-1:], line_errors(line[None], [whole], [whole]))
    if not trials:
        return FoldModels([], [])
    fits, trains = [trial.fits for trial in trials], [trial.train for trial in trials]
    if not judged:
        return FoldModels(fits, trains)
    judge, one = FoldJudge(Folds(whole, trains, folds.tests)), np.array([float(np.count_nonzero(line[:-1]))])
    model._record_held_out(judge, "size", one, [fits[0], *fits])
    model.spread_ = ResidualQuantiles.of(*judge.residuals(one, [fits[0], *fits]))
    return FoldModels(fits, trains)
