"""Least squares on a subset of the columns, chosen greedily or by an exact search."""

import copy
import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from shrinkage import scalars
from shrinkage.arrays import Indices
from shrinkage.designs.rowset import RowSet, prepare
from shrinkage.designs.source import Shape
from shrinkage.display.sheet import number
from shrinkage.models import options
from shrinkage.models.base import FoldModels, LinearModel
from shrinkage.models.grouping import group_facts
from shrinkage.models.occupied import Occupied
from shrinkage.models.results import CrossValidation
from shrinkage.models.subset_path import SubsetPath
from shrinkage.penalties.groups import Groups
from shrinkage.solvers.routing import selects_from_summaries
from shrinkage.solvers.subsets.exact import ExactSolver
from shrinkage.solvers.subsets.greedy import GreedySolver, Subsets
from shrinkage.solvers.subsets.group_steps import GroupwiseSolver
from shrinkage.tuning.folds import Folds
from shrinkage.tuning.scorers import FoldScorer, Scores
from shrinkage.tuning.search import choose
from shrinkage.tuning.sizes import at_sizes, information, least


def _forced_columns(value: Any, shape: Shape) -> Indices:
    given = (
        [] if value is None else list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    )
    if len(given) == shape.columns and all(isinstance(entry, bool | np.bool_) for entry in given):
        return np.flatnonzero(given)
    places = {name: j for j, name in enumerate(shape.names or ())}
    for entry in given:
        is_index = isinstance(entry, Integral) and not isinstance(entry, bool) and 0 <= int(entry) < shape.columns
        if not (is_index or (isinstance(entry, str) and entry in places)):
            raise ValueError(f"forced names the column {entry!r}, which X does not have.")
    return np.unique(np.array([places.get(entry, entry) for entry in given], np.intp))


class SubsetModel(LinearModel):
    """Subclasses give the search. Inside, sizes count the columns beyond the forced ones."""

    selected_: Indices
    size_: int
    path_: SubsetPath

    def __init__(
        self,
        size: int | None = None,
        *,
        criterion: str = "cv",
        max_size: int | None = None,
        forced: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        rule: str = "min",
        frequency_weights: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.size, self.criterion, self.max_size, self.forced = size, criterion, max_size, forced
        self.fit_intercept, self.cv, self.rule, self.random_state = fit_intercept, cv, rule, random_state
        self.frequency_weights = frequency_weights

    def _solver(self, rowsets: Sequence[RowSet], forced: Indices) -> GreedySolver | ExactSolver:
        raise NotImplementedError

    def _keep_search(self, found: list[Subsets], chosen: int) -> None:
        """Keep what is particular to the search."""
        raise NotImplementedError

    def _tunes(self) -> bool:
        return self.size is None and scalars.one_of("criterion", self.criterion, ("cv", "aic", "bic")) == "cv"

    def _limit(self, d: int, forced: int, *, grouped: bool) -> int | None:
        """The largest size to try, if the user set one."""
        scalars.one_of("criterion", self.criterion, ("cv", "aic", "bic"))
        size = None if self.size is None else scalars.count("size", self.size)
        most = size if self.max_size is None else scalars.count("max_size", self.max_size)
        if size is not None and size > d:
            raise ValueError(f"size={size} is more than the {d} {'group' if grouped else 'feature'}(s) that X has.")
        if size is not None and most is not None and size > most:
            raise ValueError(f"size={size} is more than max_size={most}.")
        for name, value in ("size", size), ("max_size", most):
            if value is not None and value < forced:
                units = "groups" if grouped else "columns"
                raise ValueError(f"{name}={value} is less than the {forced} forced {units}, which it includes.")
        return None if most is None else min(most, d) - forced

    def _fit(self, folds: Folds) -> FoldModels:
        shape = folds.whole.source.shape
        if shape.targets > 1:
            raise ValueError(f"{type(self).__name__} fits one target, but y has {shape.targets} columns.")
        scalars.one_of("rule", self.rule, ("min", "1se"))
        scalars.flag("frequency_weights", self.frequency_weights)
        forced = _forced_columns(self.forced, shape)
        groups, count = options.column_groups(getattr(self, "column_groups", None), shape), shape.columns
        if groups is not None:  # Groups take the place of columns from here on.
            forced, count = np.unique(groups.numbers[forced]), len(groups.labels)
        limit, free = self._limit(count, len(forced), grouped=groups is not None), count - len(forced)
        folds = folds.adapted(intercept=scalars.flag("fit_intercept", self.fit_intercept), shift=None)
        prepare(folds.rowsets, cross=selects_from_summaries(folds.rowsets, limit))
        folds = folds.usable()
        if self._tunes() and not folds.trains:
            raise ValueError("Tuning needs at least one fold.")

        solver = (
            GroupwiseSolver(folds.rowsets, forced, Groups(groups.numbers))
            if groups
            else self._solver(folds.rowsets, forced)
        )
        scorer = FoldScorer(folds) if folds.trains else None
        most = solver.first_sizes() if limit is None else limit
        while True:  # The search doubles for as long as the best size is in the last third of those tried.
            found = solver.solve(most)
            tried = range(len(found[0].rss))
            scores = (
                scorer.scores(np.array(tried, float), [at_sizes(f.fits, tried) for f in found[1:]]) if scorer else None
            )
            best = self._choose(folds.whole, found[0], scores, "min")
            if limit is not None or most == free or 3 * best < 2 * most or tried[-1] < most:
                break
            most = min(2 * most, free)

        if scorer and scores and (self.rule != "min" or not folds.inner):
            scores = scorer.settled(scores, [[at_sizes(each.fits, tried) for each in found[1:]]])
        chosen = self._choose(folds.whole, found[0], scores, self.rule)
        self._keep(folds.whole, found[0], chosen, scores)
        self._keep_search(found, chosen)
        if scorer is None or scores is None:
            return FoldModels([])
        # A fold chooses as many columns as were asked for, even where the whole row set ran out of them.
        place = chosen if self.size is None else self.size - len(forced)
        fitted = [at_sizes(each.fits, range(place, place + 1)) for each in found[1:]]
        error, standard_error = (part[:, 0] for part in scores)
        sizes, baseline = self.path_.sizes.astype(float), float(scorer.baseline()[0])
        self.cv_ = CrossValidation("size", sizes, error, standard_error, chosen, baseline, scorer.count)
        self.held_out_error_ = float(error[chosen])
        self._record_intervals(folds, lambda: scorer.held_out(sizes[[chosen]], fitted))
        return FoldModels(fitted)

    def _choose(self, rowset: RowSet, found: Subsets, scores: Scores | None, rule: str) -> int:
        forced, tried = found.first_size, len(found.rss)
        if self.size is not None:
            return min(int(self.size) - forced, tried - 1)
        if scores is None or not self._tunes():
            n = rowset.observations(self.frequency_weights)
            return least(information(self.criterion, rowset, n, found.rss, found.degrees), n)
        return choose(-np.arange(tried, dtype=float), scores.error[:, 0], scores.standard_error[:, 0], rule)

    def _keep(self, rowset: RowSet, found: Subsets, chosen: int, scores: Scores | None) -> None:
        shape, moments, forced = rowset.source.shape, rowset.moments, found.first_size
        fits, errors = at_sizes(found.fits, range(chosen, chosen + 1)), found.rss / moments.weight
        self._record(rowset, fits.dense()[0], fits.intercepts()[0], errors[[chosen]])
        n = rowset.observations(self.frequency_weights)
        self.path_ = SubsetPath(
            forced + np.arange(len(errors)),
            [np.sort(columns) for columns in found.columns],
            errors,
            information("aic", rowset, n, found.rss, found.degrees),
            information("bic", rowset, n, found.rss, found.degrees),
            None if scores is None else scores.error[:, 0],
            None if found.lower_bound is None else found.lower_bound / moments.weight,
            shape.names,
            found.fits.intercepts()[:, 0],
            found.fits,
            self.x_std_,
        )
        self.selected_, self.size_ = self.path_.subsets[chosen], forced + chosen

    def _narrowed(self, occupied: Occupied, shape: Shape) -> Self | None:
        named = self.forced is not None or getattr(self, "column_groups", None) is not None
        if named or (self._limit(shape.columns, 0, grouped=False) or 0) > len(occupied.columns):
            return None
        return copy.copy(self)

    def _widen(self, narrow: Self, occupied: Occupied, shape: Shape) -> None:
        super()._widen(narrow, occupied, shape)
        places, path = occupied.columns, self.path_
        subsets, fits = [places[subset] for subset in path.subsets], path._fits.among(places, shape.columns)
        self.path_ = replace(path, subsets=subsets, _fits=fits, _scales=self.x_std_)
        self.selected_ = places[self.selected_]

    def _facts(self, target: int) -> list[tuple[str, str]]:
        how = f" (tuned, rule {self.rule})" if self._tunes() else f" (by {self.criterion.upper()})"
        if self.size is not None:
            how = " (no further column lowers the error)" * (self.size_ < self.size)
        return [("size", f"{self.size_:,}{how}"), *group_facts(self, target)]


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
    size : int, default=None
        How many columns to use, the forced ones included. None chooses by `criterion`.
    criterion : {"cv", "aic", "bic"}, default="cv"
        "cv" repeats the selection inside each fold; "aic" and "bic" need no folds.
    max_size : int, default=None
        Try every size up to this. By default the search widens until the best size is well inside it.
    forced : sequence of int or str, default=None
        Columns, by index or name, that every subset holds.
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

    _pursuit = True


class BestSubset(SubsetModel):
    """The subset of each size with the least training error, by branch and bound.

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
    time_limit : float or None, default=30.0
        Seconds for the whole fit, folds included; None sets no limit. When it runs out the model is the best found.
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
    proven_ : bool
        Whether the subset is proven to be the best of its size.
    lower_bound_ : float
        No subset of its size has a lower training error.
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
