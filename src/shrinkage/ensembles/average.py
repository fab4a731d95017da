"""The average of several models, and the split of its error."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.ensembles.base import Ensemble
from shrinkage.ensembles.foreign import predict
from shrinkage.ensembles.members import Member, classifies
from shrinkage.models.inputs import paired_rows
from shrinkage.tuning.folds import Folds


@dataclass(frozen=True)
class Risk:
    """Mean squared errors on some rows. Exactly, `risk` is `member_risk` minus `disagreement`.

    Attributes
    ----------
    risk : float
        Of the average.
    member_risk : float
        The mean of `member_risks`.
    disagreement : float
        The members' mean squared distance from the average.
    member_risks : ndarray of shape (n_models,)
        Of each member.
    """

    risk: float
    member_risk: float
    disagreement: float
    member_risks: Floats


class Average(Ensemble):
    """The mean of the members' predictions, or of classifiers' probabilities.

    Parameters
    ----------
    models : list of models or of (name, model) pairs
        This library's models, scikit-learn's, or `FrozenEstimator`s fitted on other rows: all regressors, or all
        classifiers, which give the ensemble `classes_` and `predict_proba`.
    cv : int, splitter, (train, test) pairs or fold numbers, default=None
        The folds that all of this library's members tune on. By default the first member's that has a `cv`, or 10.
    random_state : int, default=0
        The seed of the default folds.

    Attributes
    ----------
    models_ : list
        The fitted members.
    weights_ : ndarray of shape (n_models,)
        Their weights in the prediction.
    offset_ : float
        The constant added to their weighted sum.
    coef_, intercept_ : ndarray of shape (n_features,), float
        The ensemble as one linear model, if the members that it uses are linear.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had any.
    """

    def risk(self, X: Any, y: Any, sample_weight: Any = None) -> Risk:
        """Why averaging helps: on any rows, its error is the members' mean error minus their disagreement with it."""
        self._require_fitted()
        if classifies(self):
            raise ValueError("risk splits the squared error of numbers, and this Average predicts classes.")
        X, y, sample_weight = paired_rows(self, X, y, sample_weight)
        predictions = np.column_stack([predict(model, X) for model in self.models_])
        source = self._read(predictions, y, sample_weight, None)[0]
        assert source.block is not None
        Y, average = source.block.Y, predictions.mean(axis=1, keepdims=True)
        if not source.block.weights.any():
            raise ValueError("sample_weight is zero for every row, so there is nothing to measure.")
        risk, risks, apart = (
            np.average(differences**2, axis=0, weights=source.block.weights)
            for differences in (average - Y, predictions - Y, predictions - average)
        )
        return Risk(float(risk[0]), float(risks.mean()), float(apart.mean()), risks)

    def _learns_weights(self) -> bool:
        return False

    def _weigh(self, folds: Folds, members: Sequence[Member]) -> tuple[Floats, Floats | None]:
        weights = np.append(np.full(len(members), 1 / len(members)), 0)
        return weights, np.tile(weights, (len(folds.trains), 1))
