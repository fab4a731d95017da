"""A regressor fitted on folds that it shares with others, and what its fits to the folds leave behind."""

import operator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone, is_classifier

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block
from shrinkage.designs.rowset import RowSet
from shrinkage.designs.source import Shape, Source, joined_blocks
from shrinkage.ensembles.mixtures import deviances
from shrinkage.losses.base import Loss
from shrinkage.losses.squared import SQUARED
from shrinkage.models.base import FoldModels, Model
from shrinkage.models.inputs import read_source
from shrinkage.models.linear import LinearModel
from shrinkage.solvers.newton.null_model import has_null_model, mean_targets
from shrinkage.tuning.betas import beta_deviances, beta_errors, mean_beta, side_by_side
from shrinkage.tuning.deviance import predictors
from shrinkage.tuning.folds import Folds
from shrinkage.tuning.nesting import inner_folds


def is_native(model: Any) -> bool:
    """Whether a model is fitted on shared folds, in memory or not, and leaves each fold's linear predictor."""
    if hasattr(model, "_members_are_linear"):
        return bool(model._members_are_linear())
    return isinstance(model, LinearModel) and type(model).fit is Model.fit


def is_linear(model: Any) -> bool:
    """Whether it is native and its prediction is that linear predictor itself, with no link between."""
    return is_native(model) and not classifies(model) and model._loss(Shape(1, 1)).link == "identity"


def classifies(model: Any) -> bool:
    return hasattr(model, "__sklearn_tags__") and not isinstance(model, type) and bool(is_classifier(model))


def read_for(model: Any, X: Any, y: Any, sample_weight: Any, groups: Any, offset: Any) -> tuple[Source, bool]:
    """`read_source`, with the model's own checks if it is one of this library's."""
    if isinstance(model, Model):
        return model._read(X, y, sample_weight, groups, offset)
    return read_source(X, y, sample_weight, groups, offset, labelled=classifies(model))


def beta_of(model: Any) -> Floats:
    """A fitted linear model's coefficients and then its intercept; with more than two classes, a row for each."""
    return _beta(model.coef_.toarray() if sp.issparse(model.coef_) else model.coef_, model.intercept_)


def _beta(coefs: Any, intercepts: Any) -> Floats:
    beta = np.column_stack([np.atleast_2d(coefs), np.atleast_1d(intercepts)]) if np.size(intercepts) > 1 else None
    return (np.append(coefs, intercepts) if beta is None else beta).astype(np.float64)


def betas_of(fitted: FoldModels) -> Floats:
    """One beta for each fold."""
    return np.array([_beta(*fitted.linear(fold)) for fold in range(len(fitted.fits))])


@dataclass(frozen=True)
class Member:
    """A model fitted to all rows, with what its fits to the folds left behind."""

    model: Any
    beta: Floats | None  # of its linear predictor, if it has one
    fold_betas: Floats | None = None  # (folds, d + 1), or (folds, classes, d + 1)
    fold_predictions: list[Floats] | None = None  # for each fold's held-out rows, where there are no betas
    loss: Loss = SQUARED  # whose link leads from the betas to predictions

    @property
    def is_linear(self) -> bool:
        return self.beta is not None and self.loss.link == "identity"

    def predictions(self, folds: Folds, fold: int, block: Block | None = None) -> Floats:
        """Means or probabilities of a fold's held-out rows: one for each, or (rows, classes) with more than two."""
        if self.fold_predictions is not None:
            return self.fold_predictions[fold]
        assert self.fold_betas is not None
        block, fits = block or rows_in_memory(folds), side_by_side(self.fold_betas[[fold]], folds.whole)
        means = self.loss.mean(predictors(fits, None, block, held_out(folds, fold, block)[0]))[0]
        return np.asarray(means[0] if len(means) == 1 else means.T)

    def errors(self, folds: Folds, loss: Loss = SQUARED) -> Floats:
        """The mean deviance of each fold's held-out rows."""
        if self.fold_betas is not None and loss.link == self.loss.link:
            if loss == SQUARED:
                return beta_errors(self.fold_betas, folds.trains, folds.tests)
            return np.asarray(beta_deviances(loss, self.fold_betas[None], folds)[0])
        block, errors = rows_in_memory(folds), []
        for fold in range(len(folds.tests)):
            _, y, weights = held_out(folds, fold, block)
            errors.append(np.average(deviances(loss, y, self.predictions(folds, fold, block)), weights=weights))
        return np.array(errors)


def rows_in_memory(folds: Folds, *, thinned: bool = False) -> Block:
    """All the rows if they are in memory, and otherwise, or if `thinned`, a bounded sample of them."""
    source = folds.whole.source
    if source.block is not None and not thinned:
        return source.block
    return joined_blocks(source.reduce_thinned(source.shape.thinned_blocks, operator.add))


def block_of(source: Source) -> Block:
    if source.block is None:
        raise ValueError("Only this library's linear models can be members when the data is not in memory.")
    return source.block


def held_out(folds: Folds, fold: int, block: Block | None = None) -> tuple[Indices, Floats, Floats]:
    """The rows, targets and weights that score a fold, among those `rows_in_memory`."""
    block = block or rows_in_memory(folds)
    weights = folds.tests[fold].selection.weights(block)
    rows = np.flatnonzero(weights)
    return rows, block.Y[rows, 0], weights[rows]


def fit_native(model: Any, folds: Folds) -> Member:
    """Each fold is fitted at the strength or size that all the folds chose."""
    fitted = clone(model)
    fold_models = fitted.fit_folds(folds)
    return Member(fitted, beta_of(fitted), betas_of(fold_models), loss=fitted.loss_)


def fittable_inside(folds: Folds, fold: int, seed: int, loss: Loss) -> Folds | None:
    """`inner_folds` whose training rows give finite intercepts; None if there are none."""
    inner = inner_folds(folds, fold, seed)
    if inner is None or loss.link == "identity":
        return inner
    finite = np.flatnonzero(has_null_model(loss, inner.trains))
    return inner.only(finite.tolist()) if len(finite) else None


def fit_nested(model: Any, folds: Folds, seed: int) -> Member:
    """Each fold chooses its own strength or size, from its training rows alone."""
    member = fit_native(model, folds)
    if not model._tunes():
        return member
    loss, betas = member.loss, []
    for fold, train in enumerate(folds.trains):
        inner = fittable_inside(folds, fold, seed, loss)
        betas.append(_null_beta(train, loss) if inner is None else fit_native(model, inner.as_inner()).beta)
    return replace(member, fold_betas=np.array(betas))


def _null_beta(train: RowSet, loss: Loss) -> Floats:
    """For training rows too few to tune on."""
    if loss.link == "identity":
        return mean_beta(train)
    means, offsets = mean_targets(loss, [train])
    return _beta(np.zeros((loss.outputs, len(train.norms))), loss.predictor(means[0]) - offsets[0])
