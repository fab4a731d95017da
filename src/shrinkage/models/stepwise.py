"""Greedy selection of columns: forward stepwise, and orthogonal matching pursuit."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from shrinkage.arrays import Indices
from shrinkage.designs.rowset import RowSet
from shrinkage.designs.source import Shape
from shrinkage.models.occupied import Occupied
from shrinkage.models.subsets import SubsetModel
from shrinkage.solvers.subsets.greedy import GreedySolver, Subsets


class GreedyModel(SubsetModel):
    order_: Indices  # the selected columns in the order that they entered
    _pursuit: ClassVar[bool]

    def _solver(self, rowsets: Sequence[RowSet], forced: Indices) -> GreedySolver:
        return GreedySolver(rowsets, forced, pursuit=self._pursuit)

    def _keep_search(self, found: list[Subsets], chosen: int) -> None:
        self.order_ = found[0].columns[chosen].copy()

    def _widen(self, narrow: Self, occupied: Occupied, shape: Shape) -> None:
        super()._widen(narrow, occupied, shape)
        self.order_ = occupied.columns[self.order_]


class ForwardStepwise(GreedyModel):
    """Adds, one at a time, the column that lowers the error most once all coefficients are refitted.

    It stops short of `size` if the fit is exact or all other columns depend on the chosen ones.

    Parameters
    ----------
    size : int, default=None
        How many columns to use, the forced ones included. None chooses by `criterion`.
    criterion : {"cv", "aic", "bic"}, default="cv"
        "cv" repeats the selection inside each fold; "aic" and "bic" need no folds.
    max_size : int, default=None
        Try every size up to this. By default the search widens until the best size is well inside it.
    forced : sequence of int or str, default=None
        Columns, by index or name, that every subset holds.
    column_groups : sequence or mapping, default=None
        One label for each column, or a mapping from names to labels. A step then adds the whole group that lowers
        the error most for each degree of freedom. Sizes count groups, and a forced column brings its group.
    fit_intercept : bool, default=True
        The intercept does not count toward the size.
    cv : int, splitter, (train, test) pairs or fold numbers, default=None
        The folds; 10 where the size is tuned.
    rule : {"min", "1se"}, default="min"
        "min" takes the least held-out error, and "1se" the smallest size within a standard error of it.
    frequency_weights : bool, default=False
        For AIC and BIC, whether a weight is a count of rows. Otherwise the weights' scale decides nothing.
    random_state : int, default=0
        The seed of the default folds.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients, in the columns' own units.
    intercept_ : float
        The intercept.
    selected_ : ndarray of int
        The columns used, in rising order.
    size_ : int
        Their number.
    path_ : SubsetPath
        The best model found of each size.
    order_ : ndarray of int
        The selected columns in the order in which they entered.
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

    _pursuit = False

    def __init__(
        self,
        size: int | None = None,
        *,
        criterion: str = "cv",
        max_size: int | None = None,
        forced: Any = None,
        column_groups: Any = None,
        fit_intercept: bool = True,
        frequency_weights: bool = False,
        cv: Any = None,
        rule: str = "min",
        random_state: Any = 0,
    ) -> None:
        self.size, self.criterion, self.max_size, self.forced = size, criterion, max_size, forced
        self.fit_intercept, self.cv, self.rule, self.random_state = fit_intercept, cv, rule, random_state
        self.column_groups, self.frequency_weights = column_groups, frequency_weights


class OrthogonalMatchingPursuit(GreedyModel):
    """Adds, one at a time, the column most correlated with the residual, and refits all coefficients.

    Parameters
    ----------
    size, criterion, max_size, forced, fit_intercept, cv, rule, frequency_weights, random_state
        As for `ForwardStepwise`.

    Attributes
    ----------
    coef_, intercept_, selected_, size_, path_, order_, training_error_, held_out_error_, cv_
        As for `ForwardStepwise`.
    """

    _pursuit = True
