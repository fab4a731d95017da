"""Best subset selection."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from shrinkage import scalars
from shrinkage.arrays import Indices
from shrinkage.designs.rowset import RowSet
from shrinkage.display.sheet import number
from shrinkage.models.subsets import SubsetModel
from shrinkage.solvers.subsets.exact import ExactSolver
from shrinkage.solvers.subsets.greedy import Subsets


class BestSubset(SubsetModel):
    """The subset of each size with the least training error, by branch and bound.

    Parameters
    ----------
    time_limit : float or None, default=30.0
        Seconds for the whole fit, folds included; None sets no limit. When it runs out the model is the best found.
    size, criterion, max_size, forced, fit_intercept, cv, rule, frequency_weights, random_state
        As for `ForwardStepwise`.

    Attributes
    ----------
    proven_ : bool
        Whether the subset is proven to be the best of its size.
    lower_bound_ : float
        No subset of its size has a lower training error.
    coef_, intercept_, selected_, size_, path_, training_error_, held_out_error_, cv_
        As for `ForwardStepwise`.
    """

    proven_: bool
    lower_bound_: float

    def __init__(
        self,
        size: int | None = None,
        *,
        criterion: str = "cv",
        max_size: int | None = None,
        forced: Any = None,
        time_limit: float | None = 30.0,
        fit_intercept: bool = True,
        cv: Any = None,
        rule: str = "min",
        frequency_weights: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.size, self.criterion, self.max_size, self.forced = size, criterion, max_size, forced
        self.fit_intercept, self.cv, self.rule, self.random_state = fit_intercept, cv, rule, random_state
        self.frequency_weights = frequency_weights
        self.time_limit = time_limit

    def _solver(self, rowsets: Sequence[RowSet], forced: Indices) -> ExactSolver:
        unlimited = self.time_limit is None or self.time_limit == math.inf
        return ExactSolver(rowsets, forced, None if unlimited else scalars.positive("time_limit", self.time_limit))

    def _keep_search(self, found: list[Subsets], chosen: int) -> None:
        assert self.path_.lower_bound is not None
        self.proven_, self.lower_bound_ = bool(self.path_.proven[chosen]), float(self.path_.lower_bound[chosen])
        if not self.proven_:
            warnings.warn(f"This subset is {self._verdict()}.", stacklevel=2)
        elif self.size is None and any(np.any(each.lower_bound != each.rss) for each in found):
            message = "The search was cut short, so the size was chosen among subsets that are not all proven best."
            warnings.warn(message, stacklevel=2)

    def _verdict(self) -> str:
        if self.proven_:
            return "proven best of its size"
        return (
            f"not proven best: the search was cut short at a training RMSE of {number(self.training_error_**0.5, 6)}, "
            f"and no subset of its size is below {number(self.lower_bound_**0.5, 6)}"
        )

    def _facts(self, target: int) -> list[tuple[str, str]]:
        return [*super()._facts(target), ("search", self._verdict())]
