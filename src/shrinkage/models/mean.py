"""The model that uses no column."""

from typing import Any

from shrinkage import scalars
from shrinkage.models.base import FoldModels, LinearModel
from shrinkage.models.members import keep_line, mean_line
from shrinkage.tuning.folds import Folds
from shrinkage.tuning.lines import as_trial


class Mean(LinearModel):
    """Predicts the mean of y, or zero without an intercept: the model to beat."""

    def __init__(self, *, fit_intercept: bool = True, cv: Any = None, random_state: Any = 0) -> None:
        self.fit_intercept, self.cv, self.random_state = fit_intercept, cv, random_state

    def _fit(self, folds: Folds) -> FoldModels:
        folds = folds.adapted(intercept=scalars.flag("fit_intercept", self.fit_intercept), shift=None).usable()
        trials = [as_trial(mean_line(pair[0]), *pair) for pair in zip(folds.trains, folds.tests, strict=True)]
        return keep_line(self, folds, mean_line(folds.whole), trials)
