"""A regressor fitted on folds that it shares with others, and what its fits to the folds leave behind."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import Block
from shrinkage.designs.source import Source
from shrinkage.losses.base import Loss
from shrinkage.models.base import FoldModels, LinearModel, Model
from shrinkage.solvers.newton.null_model import has_null_model
from shrinkage.tuning.betas import beta_errors, mean_beta
from shrinkage.tuning.folds import Folds
from shrinkage.tuning.nesting import inner_folds


def is_native(model: Any) -> bool:
    """Whether a model is linear in X and can be fitted from folds' summaries."""
    if hasattr(model, "_members_are_native"):
        return bool(model._members_are_native())
    return isinstance(model, LinearModel) and type(model).fit is Model.fit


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
    beta: Floats | None  # None unless it is linear in X
    fold_betas: Floats | None = None  # (folds, d + 1)
    fold_predictions: list[Floats] | None = None  # for each fold's held-out rows, where there are no betas

    def predictions(self, folds: Folds, fold: int) -> Floats:
        if self.fold_predictions is not None:
            return self.fold_predictions[fold]
        assert self.fold_betas is not None
        block, beta = block_of(folds.whole.source), self.fold_betas[fold]
        columns, zero = np.flatnonzero(beta[:-1]), np.zeros((2, len(beta)))
        return np.asarray(block.project(held_out(folds, fold)[0], columns, zero, beta[columns, None])[:, 0] + beta[-1])

    def errors(self, folds: Folds) -> Floats:
        """Mean squared, on each fold's held-out rows."""
        if self.fold_betas is not None:
            return beta_errors(self.fold_betas, folds.trains, folds.tests)
        sides = (held_out(folds, fold) for fold in range(len(folds.tests)))
        squares = (((y - self.predictions(folds, k)) ** 2, weights) for k, (_, y, weights) in enumerate(sides))
        return np.array([np.average(values, weights=weights) for values, weights in squares])


def block_of(source: Source) -> Block:
    if source.block is None:
        raise ValueError("Only this library's linear models can be members when the data is not in memory.")
    return source.block


def held_out(folds: Folds, fold: int) -> tuple[Indices, Floats, Floats]:
    """The rows, targets and weights that score a fold."""
    block = block_of(folds.whole.source)
    weights = folds.tests[fold].selection.weights(block)
    rows = np.flatnonzero(weights)
    return rows, block.Y[rows, 0], weights[rows]


def fit_native(model: Any, folds: Folds) -> Member:
    """Each fold is fitted at the strength or size that all the folds chose."""
    fitted = clone(model)
    fold_models = fitted.fit_folds(folds)
    return Member(fitted, beta_of(fitted), betas_of(fold_models))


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
    inners = (inner_folds(folds, fold, seed) for fold in range(len(folds.trains)))
    betas = [
        mean_beta(train) if inner is None else beta_of(fit_native(model, inner.as_inner()).model)
        for inner, train in zip(inners, folds.trains, strict=True)
    ]
    return Member(member.model, member.beta, np.array(betas))
