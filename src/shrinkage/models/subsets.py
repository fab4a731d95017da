"""What every subset model shares: least squares on some of the columns, and the choice of their number."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from shrinkage import scalars
from shrinkage.arrays import Indices
from shrinkage.designs.rowset import RowSet, prepare
from shrinkage.designs.source import Shape
from shrinkage.models import options
from shrinkage.models.base import FoldModels
from shrinkage.models.grouping import group_facts
from shrinkage.models.linear import LinearModel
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
            scores = scorer.with_row_errors(scores, [[at_sizes(each.fits, tried) for each in found[1:]]])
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
