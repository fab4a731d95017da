"""The model that uses no column."""

from typing import Any

from shrinkage import scalars
from shrinkage.models.base import FoldModels
from shrinkage.models.linear import LinearModel
from shrinkage.tuning.betas import as_fits, mean_beta
from shrinkage.tuning.folds import Folds


class Mean(LinearModel):
    """Predicts the mean of y, or zero without an intercept: the null model.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalized.
    cv : int, splitter, (train, test) pairs or fold numbers, default=None
        Folds on which to measure held-out error.
    random_state : int, default=0
        The seed of the default folds.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        Zeros.
    intercept_ : float
        The weighted mean of y.
    training_error_ : float
        The mean squared error on the training rows.
    held_out_error_ : float
        The cross-validated mean squared error, where rows were held out.
    cv_ : CrossValidation
        The held-out error of each candidate, where rows were held out.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had any.
    """

    def __init__(self, *, fit_intercept: bool = True, cv: Any = None, random_state: Any = 0) -> None:
        self.fit_intercept, self.cv, self.random_state = fit_intercept, cv, random_state

    def _fit(self, folds: Folds) -> FoldModels:
        folds = folds.adapted(intercept=scalars.flag("fit_intercept", self.fit_intercept), shift=None).usable()
        return self._record_beta(
            folds, mean_beta(folds.whole), [as_fits(mean_beta(train), train) for train in folds.trains]
        )
