"""Fitting a named model to an encoded table, and keeping what predicts each row without seeing it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from shrinkage.arrays import Floats, Matrix
from shrinkage.designs.rowset import RowSet
from shrinkage.designs.source import Memory
from shrinkage.display.sheet import counted
from shrinkage.ensembles.comparison import Comparison
from shrinkage.ensembles.foreign import Foreign
from shrinkage.ensembles.members import block_of
from shrinkage.losses.base import Loss
from shrinkage.losses.names import loss_for_classes
from shrinkage.losses.squared import SQUARED
from shrinkage.models.base import Model
from shrinkage.tables import Encoding
from shrinkage.tabular.means import FoldFit, as_taken_by, fold_scores, linear_means, model_means, pooled
from shrinkage.tabular.metrics import Metrics
from shrinkage.tabular.options import by_encoded_names
from shrinkage.tuning.deviance import fittable
from shrinkage.tuning.folds import Folds
from shrinkage.tuning.scorers import FoldScorer


@dataclass(frozen=True)
class Fitted:
    model: Any
    encoding: Encoding
    error: float | None = None  # the held-out mean deviance
    baseline: float | None = None  # the same for a model that uses no column
    method: str = ""
    fold_fits: list[FoldFit] = field(default_factory=list)
    comparison: Comparison | None = None
    scores: Metrics | None = None  # of the held-out rows; needed for classes only
    wild: Mapping[int, int] = field(default_factory=dict)  # rows left out, each with its column among those used


def loss_of(model: Any, classes: Any) -> Loss:
    """A fitted model's. Those of other libraries are scored by squared error, or by log loss."""
    loss = getattr(model, "measure_", getattr(model, "loss_", None))
    return loss_for_classes(len(classes)) if classes else loss if isinstance(loss, Loss) else SQUARED


def scorable(folds: Folds, loss: Loss) -> Folds:
    """The folds that a model with this loss fits and scores."""
    return folds.usable() if loss.link == "identity" else fittable(folds.usable(), loss)


def fit_own(model: Any, folds: Folds, encoding: Encoding) -> Fitted:
    """One of this package's linear models, with the held-out error that it reports itself."""
    model, source = by_encoded_names(model, encoding), folds.whole.source
    by_fold = model.fit_folds(folds, several=source.shape.targets > 1)
    if (cv := getattr(model, "cv_", None)) is None:
        return Fitted(model, encoding)
    method = "leave-one-out" if cv.leave_one_out else counted(cv.folds, "fold")
    if source.shape.targets > 1:  # Each has its own error, in its own units, and the model holds them.
        return Fitted(model, encoding, method=method)
    loss = loss_of(model, source.shape.classes)
    fits = [
        FoldFit(test.selection, encoding, partial(linear_means, loss, *by_fold.linear(fold)))
        for fold, test in enumerate(scorable(folds, loss).tests[: len(by_fold.fits)])  # Leave-one-out has none.
    ]
    scores = pooled(fold_scores(loss, fits, source)) if source.shape.classes else None
    return Fitted(model, encoding, model.held_out_error_, cv.baseline_error, method, fits, scores=scores)


def fit_foreign(model: Any, folds: Folds, encoding: Encoding, *, scored: bool) -> Fitted:
    """Any other model, on rows in memory. Scoring it takes one more fit for each fold."""
    folds, model, source = folds.usable(), by_encoded_names(model, encoding), folds.whole.source
    if isinstance(model, Model):
        model.fit_folds(folds)
    fitted = Fitted(model if isinstance(model, Model) else _foreign(model, folds).fit(model).model, encoding)
    if not scored:
        return fitted
    folds = scorable(folds, loss := loss_of(fitted.model, source.shape.classes))
    scores = pooled([fold_scores(loss, [fit], source)[0] for fit in foreign_fold_fits(model, folds, encoding)])
    method = counted(len(folds.tests), "fold")
    return replace(fitted, error=scores.error, baseline=_baseline(folds, loss, encoding), method=method, scores=scores)


def foreign_fold_fits(model: Any, folds: Folds, encoding: Encoding) -> Iterator[FoldFit]:
    own = isinstance(model, Model)  # These take their rows as a source, which carries the exposure.
    fits = map(partial(_fit_to, model), folds.trains) if own else _foreign(model, folds).fold_fits(model)
    for test, fitted in zip(folds.tests, fits, strict=True):
        yield FoldFit(test.selection, encoding, partial(model_means, fitted))


def _fit_to(model: Model, train: RowSet) -> Any:
    block = block_of(train.source)
    rows = np.flatnonzero(weights := train.selection.weights(block))
    part = block.subset(rows).with_response(block.Y[rows], weights[rows])
    part.positions = np.arange(len(rows))
    return clone(model).fit_source(Memory(part, replace(train.source.shape, rows=len(rows))))


def _foreign(model: Any, folds: Folds) -> Foreign:
    return Foreign(as_taken_by(model, block_of(folds.whole.source).X), folds)


def _baseline(folds: Folds, loss: Loss, encoding: Encoding) -> float:
    """The held-out error of each fold's mean target, or of its mean for a unit of exposure."""
    if loss == SQUARED:
        return float(FoldScorer(folds).baseline()[0])
    block, fits = block_of(folds.whole.source), []
    exposures = np.ones(block.n_rows) if block.offset is None else np.exp(block.offset[:, 0])
    for train, test in zip(folds.trains, folds.tests, strict=True):
        weights = train.selection.weights(block)
        mean = loss.observed(block.Y[:, 0]) @ weights / (exposures @ weights)
        fits.append(FoldFit(test.selection, encoding, partial(_constant, mean)))
    return pooled(fold_scores(loss, fits, folds.whole.source)).error


def _constant(mean: Floats, X: Matrix) -> Floats:
    return np.tile(mean, (X.shape[0], 1))
