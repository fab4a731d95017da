"""The best of several models, by nested cross-validation."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from shrinkage import scalars
from shrinkage.arrays import Floats
from shrinkage.designs.source import Source
from shrinkage.display.sheet import number
from shrinkage.ensembles.base import Ensemble
from shrinkage.ensembles.members import Member, fit_nested
from shrinkage.ensembles.scores import MemberScores
from shrinkage.losses.measures import measure_of
from shrinkage.tuning.folds import Folds
from shrinkage.tuning.nesting import hold_out
from shrinkage.tuning.search import choose


class SelectBest(Ensemble):
    """The member with the least held-out error, refitted to all rows. The first wins a tie.

    A member that tunes itself does so inside each fold (nested cross-validation), so having more candidates is no
    advantage.

    Parameters
    ----------
    models, cv, random_state
        As for `Average`. `cv` may also be a share of the rows (or groups), such as 0.25, which is held out once.

    Attributes
    ----------
    best_model_ : regressor
        The chosen member, fitted.
    best_index_ : int
        Its place in `models`.
    errors_, error_spreads_ : ndarray of shape (n_models,)
        Each member's held-out mean deviance (for squared error, the mean squared error), and its standard error.
    models_, weights_, offset_, coef_, intercept_
        As for `Average`.
    """

    best_index_: int
    best_model_: Any
    errors_: Floats
    error_spreads_: Floats

    def _folds(self, source: Source) -> Folds:
        if not isinstance(self.cv, Real) or isinstance(self.cv, Integral):
            return super()._folds(source)
        share, seed = scalars.probability("cv", self.cv), scalars.seed(self.random_state)
        return hold_out(source, share, seed)

    def _fit_member(self, model: Any, folds: Folds) -> Member:
        return fit_nested(model, folds, scalars.seed(self.random_state))

    def _weigh(self, folds: Folds, members: Sequence[Member]) -> tuple[Floats, Floats | None]:
        if not folds.trains:
            raise ValueError("Selecting a model needs at least one fold.")
        scores = MemberScores(self._scoring_loss([member.model for member in members]), folds, members)
        self.errors_, self.error_spreads_ = scores.errors, scores.standard_errors()
        self.best_index_ = choose(-np.arange(len(members), dtype=float), self.errors_, self.error_spreads_, "min")
        self.best_model_ = members[self.best_index_].model
        weights = np.eye(len(members) + 1)[self.best_index_]
        return weights, np.tile(weights, (len(folds.trains), 1))

    def _facts(self, target: int) -> list[tuple[str, str]]:
        pairs, measure = zip(self.models_, self.errors_, strict=True), measure_of(self._scoring_loss(self.models_))
        errors = ", ".join(f"{type(model).__name__} {number(measure.of(error))}" for model, error in pairs)
        return [
            ("best", f"{type(self.best_model_).__name__} (member {self.best_index_})"),
            (f"members' {measure.name}", errors),
        ]
