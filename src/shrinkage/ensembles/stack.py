"""Stacking: a learned combination of several models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from shrinkage.arrays import Floats
from shrinkage.ensembles.base import Ensemble
from shrinkage.ensembles.combining import fit_combiner, stacked_shares
from shrinkage.ensembles.members import (
    Member,
    beta_of,
    betas_of,
    is_linear,
)
from shrinkage.losses.squared import SQUARED
from shrinkage.models.least_squares import LeastSquares
from shrinkage.tuning.folds import Folds


class Stack(Ensemble):
    """Stacking: a linear model of the members' predictions, fitted to their out-of-fold predictions.

    For classes and under other losses, the weights are not negative, sum to one, and give the least held-out deviance.
    Under squared error, of members whose predictions agree to six digits, the first takes the weight.

    Parameters
    ----------
    combiner : one of this library's linear models, default=None
        By default least squares with an intercept and non-negative weights.
    models, cv, random_state
        As for `Average`.

    Attributes
    ----------
    combiner_ : regressor
        The fitted combiner.
    models_, weights_, offset_, coef_, intercept_
        As for `Average`.
    """

    def __init__(self, models: Any, *, combiner: Any = None, cv: Any = None, random_state: Any = 0) -> None:
        self.models, self.combiner, self.cv, self.random_state = models, combiner, cv, random_state

    def _weigh(self, folds: Folds, members: Sequence[Member]) -> tuple[Floats, Floats | None]:
        if self.combiner is not None and not is_linear(self.combiner):
            raise ValueError(f"combiner must be one of this library's linear models, not {self.combiner!r}.")
        if self.combiner is not None and self.loss_ != SQUARED:
            raise ValueError(f"A combiner could predict outside the range of the {self.loss_.name} loss; leave it out.")
        loss = self._scoring_loss([member.model for member in members])
        if self.combiner is None and loss != SQUARED and folds.trains:
            return stacked_shares(loss, folds, members)
        combiner = default_combiner() if self.combiner is None else clone(self.combiner)
        if len(folds.trains) < 1 + combiner._tunes():
            raise ValueError("A stack needs at least one fold, and two if its combiner is tuned.")
        fold_models = fit_combiner(combiner, folds, members)
        self.combiner_ = combiner
        return beta_of(combiner), betas_of(fold_models) if fold_models.fits else None


def default_combiner() -> LeastSquares:
    return LeastSquares(bounds=(0, np.inf))
