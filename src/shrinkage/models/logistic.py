"""Logistic and multinomial regression."""

from typing import Any

from shrinkage.designs.source import Shape
from shrinkage.models import options
from shrinkage.models.classifier import Classifier
from shrinkage.models.grouping import grouped
from shrinkage.models.penalized import PenalizedModel
from shrinkage.penalties.elastic_net import Penalty


class LogisticRegression(Classifier, PenalizedModel):
    """The log loss with the penalty lam · Σ pⱼ[r|uⱼ| + (1 − r)uⱼ²/2], for two classes or many.

    With more than two, each class has its own coefficients and all are penalized, as in glmnet. Default folds are
    stratified, and the strength is tuned by held-out deviance.

    Parameters
    ----------
    lam : float or sequence, optional
        None tunes over an automatic grid, a sequence is the grid, and a number fixes the strength.
    l1_ratio : float or sequence, default=0
        r: 0 is ridge and 1 the lasso. A sequence is tuned over.
    budget : float or sequence, optional
        In place of `lam`, the most that Σ pⱼuⱼ² (ridge) or Σ pⱼ|uⱼ| (the lasso) may be, over all classes.
    relax : bool, default=False
        Blend the lasso with the unpenalized fit on its columns.
    penalty_matrix : array of shape (m, d), optional
        As for `Ridge`.
    multi_task : bool, default=False
        Take each column's (or group's) norm over all classes, so that they use the same columns.
    column_groups, fit_intercept, standardize, penalty_weights, shrink_toward, bounds, cv, rule, tol, random_state
        As for `Lasso`.
    errors, frequency_weights
        As for `LeastSquares`. Two classes at lam=0 have its standard errors, p-values and `coef_interval`.

    Attributes
    ----------
    classes_ : array of shape (classes,)
        The sorted labels. Of two, the second is the positive class.
    coef_ : array of shape (1, d) or (classes, d)
    intercept_ : array of shape (1,) or (classes,)
    lam_, l1_ratio_, gap_, cv_, path_, training_error_, held_out_error_
        As for `Lasso`. An error is a mean deviance, which is twice the log loss.
    """

    per_target = False

    def __init__(
        self,
        lam: Any = None,
        l1_ratio: Any = 0,
        *,
        budget: Any = None,
        relax: bool = False,
        penalty_matrix: Any = None,
        column_groups: Any = None,
        multi_task: bool = False,
        fit_intercept: bool = True,
        standardize: bool | str = "auto",
        penalty_weights: Any = None,
        shrink_toward: Any = 0.0,
        bounds: Any = None,
        cv: Any = None,
        rule: str = "min",
        errors: str = "auto",
        frequency_weights: bool = False,
        tol: float = 1e-6,
        random_state: Any = 0,
    ) -> None:
        self.lam, self.l1_ratio, self.budget, self.relax = lam, l1_ratio, budget, relax
        self.penalty_matrix, self.fit_intercept, self.standardize = penalty_matrix, fit_intercept, standardize
        self.column_groups, self.multi_task = column_groups, multi_task
        self.penalty_weights, self.shrink_toward, self.bounds = penalty_weights, shrink_toward, bounds
        self.cv, self.rule, self.tol, self.random_state = cv, rule, tol, random_state
        self.errors, self.frequency_weights = errors, frequency_weights

    def _penalties(self, shape: Shape) -> list[Penalty]:
        ratios = options.l1_ratios(self.l1_ratio)
        if self.penalty_matrix is not None and (ratios != [0] or self.penalty_weights is not None):
            raise ValueError("penalty_matrix is a ridge penalty in itself, so it takes no l1_ratio or penalty_weights.")
        if self.budget is not None and (ratios not in ([0], [1]) or self._relaxes()):
            raise ValueError("budget is a norm of ridge (l1_ratio=0) or of the lasso (l1_ratio=1), without relax.")
        if self._relaxes() and 0 in ratios:
            raise ValueError("relax=True refits the columns that an L1 penalty keeps; give l1_ratio=1 too.")
        matrix = options.penalty_matrix(self.penalty_matrix, shape)
        return grouped(self, shape, [self._penalty(shape, ratio, matrix=matrix) for ratio in ratios])
