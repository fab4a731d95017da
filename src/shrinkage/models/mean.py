"""The model that uses no column."""

from typing import Any

from shrinkage import scalars
from shrinkage.models.base import FoldModels, LinearModel
from shrinkage.tuning.betas import as_fits, mean_beta
from shrinkage.tuning.folds import Folds


class Mean(LinearModel):
    """Predicts the mean of y, or zero without an intercept: the model to beat."""

    def __init__(self, *, fit_intercept: bool = True, cv: Any = None, random_state: Any = 0) -> None:
        self.fit_intercept, self.cv, self.random_state = fit_intercept, cv, random_state

    def _fit(self, folds: Folds) -> FoldModels:
        folds = folds.adapted(intercept=scalars.flag("fit_intercept", self.fit_intercept), shift=None).usable()
        return self._record_beta(
            folds, mean_beta(folds.whole), [as_fits(mean_beta(train), train) for train in folds.trains]
        )
