"""Any regressor on a table as people keep it: text, dates and missing cells, from files or a data frame."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.exceptions import NotFittedError

from shrinkage.arrays import Floats
from shrinkage.designs.source import Source
from shrinkage.display.sheet import Sheet
from shrinkage.models import options
from shrinkage.models.base import LISTED, Model
from shrinkage.models.table_fitting import FoldFit, by_encoded_names, fit_on_folds, held_out_rows, ordered_folds
from shrinkage.tables import Batch, Encoding, ReadOptions, encoding_from, read_table
from shrinkage.tables.columns import Numeric
from shrinkage.tables.rows import Rows, Special
from shrinkage.tuning.folds import Folds, make_folds, no_folds


@dataclass(frozen=True)
class HeldOut:
    """Some rows of the fitted table with their held-out predictions, on the scale that was fitted."""

    rows: Batch
    identifiers: list[str]  # the first identifier column's text, or else the row's number in the file
    actual: Floats
    predicted: Floats
    weights: Floats


class TableModel(RegressorMixin, BaseEstimator):
    """Learns what each column of a table is, encodes it as numbers, and fits `model` to those.

    Parameters
    ----------
    model : any regressor. None compares this package's models and keeps the recommended one.
    roles : column names to "number", "category", "boolean", "date", "identifier" or "constant".
    expand : column names to "log", "legendre:10", "trigonometric:3" or "bins:5".
    drop : columns to leave out.
    log_target : fit the target's log. Predictions return in the original units.
    cv, random_state : the folds, in place of the model's own.
    read_options : a `ReadOptions`, for files that do not speak for themselves.
    """

    model_: Any  # fitted, on the encoded columns and the fitted scale
    encoding_: Encoding
    target_: str
    weights_: str | None
    groups_: str | None
    time_: str | None
    n_rows_: int  # those with a target
    n_dropped_: int  # those without
    logged_: tuple[str, ...]  # skewed columns whose logs lowered the held-out error
    comparison_: Any  # None unless the model was chosen by comparison
    cv_rmse_: float | None  # on the fitted scale; None where no rows could be held out
    baseline_rmse_: float | None  # of predicting the mean, on the same folds
    cv_method_: str  # in words, such as "10 folds"

    def __init__(
        self,
        model: Any = None,
        *,
        roles: Any = None,
        expand: Any = None,
        drop: Any = (),
        log_target: bool = False,
        cv: Any = None,
        random_state: Any = None,
        read_options: ReadOptions | None = None,
    ) -> None:
        self.model, self.roles, self.expand, self.drop, self.log_target = model, roles, expand, drop, log_target
        self.cv, self.random_state, self.read_options = cv, random_state, read_options

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None) -> Self:
        """X is a data frame, a file, a folder or a pattern. Each of the others is a column's name, or its values."""
        rows = self.read(X, y, sample_weight, groups, time)
        return self.fit_rows(rows, self.learn(rows))

    def read(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None) -> Rows:
        """The first of `fit`'s three steps, which may be taken apart to look at the encoding before the fit."""
        if y is None:
            raise ValueError("TableModel requires y to be passed, but the target y is None.")
        if groups is not None and time is not None:
            raise ValueError("Folds can follow the groups or the time, but not both; give only one of them.")
        table, names = read_table(X, self.read_options), []
        for label, value in {"y": y, "sample_weight": sample_weight, "groups": groups, "time": time}.items():
            if value is not None and not isinstance(value, str):
                table, value = table.with_column(label, value)
            names.append(value and table.resolve(value))
        if names[0] in names[1:]:
            raise ValueError(f"The target {names[0]!r} cannot also give the weights, the groups or the time.")
        target, weights, groups, time = names
        return Rows(table, Special(target, weights, groups, time, options.flag("log_target", self.log_target)))

    def learn(self, rows: Rows) -> Encoding:
        """The second step. It never sees the target's values."""
        table, special = rows.table, rows.special
        dropped = [table.resolve(name) for name in ([self.drop] if isinstance(self.drop, str) else self.drop or ())]
        apart = {special.target, special.weights, special.groups, special.time, *dropped}
        for name in (*(self.roles or {}), *(self.expand or {})):
            if table.resolve(name) == special.time:
                apart.discard(special.time)
            elif table.resolve(name) in apart:
                raise ValueError(f"Column {name!r} is not a predictor, so it takes no role or expansion.")
        predictors = replace(table.header, names=tuple(name for name in table.columns if name not in apart))
        return encoding_from(predictors, rows.survey, self.roles, self.expand)

    def fit_rows(self, rows: Rows, encoding: Encoding) -> Self:
        """The third step. A fit that fails or is interrupted leaves the model as it was."""
        fresh = copy.copy(self)
        fresh._fit(rows, encoding)
        self.__dict__ = fresh.__dict__
        return self

    def _fit(self, rows: Rows, encoding: Encoding) -> None:
        special = rows.special
        self.target_, self.weights_ = special.target, special.weights
        self.groups_, self.time_ = special.groups, special.time
        self.encoding_, self.logged_, self.comparison_ = encoding, (), None
        self.model_ = model = by_encoded_names(self.model, encoding)
        folds = self._folds(rows.source(encoding, in_memory=not isinstance(model, Model)))
        self._fold_fits = fit_on_folds(model, folds, encoding)
        self.n_rows_, self.n_dropped_ = rows.count, rows.dropped
        self.cv_rmse_, self.baseline_rmse_, self.cv_method_ = None, None, ""
        if cv := getattr(model, "cv_", None):
            self.cv_rmse_, self.baseline_rmse_ = model.held_out_error_**0.5, cv.baseline_error**0.5
            self.cv_method_ = "leave-one-out" if cv.leave_one_out else f"{cv.folds} folds"

    def _folds(self, source: Source, *, own: bool = True) -> Folds:
        """The folds that the model would make by itself, unless it would hold no rows out."""
        model = self.model_
        cv = getattr(model, "cv", None) if self.cv is None and isinstance(model, Model) else self.cv
        seed = options.seed(getattr(model, "random_state", 0) if self.random_state is None else self.random_state)
        if self.time_ is not None:
            return ordered_folds(cv, source)
        if own and cv is None and getattr(model, "_tunes", bool)() and not model._folds(source).trains:
            return no_folds(source)  # ridge's exact leave-one-out
        return make_folds(source, cv, seed) if cv is not None or source.shape.rows > 1 else no_folds(source)

    def predict(self, X: Any) -> Any:
        """One prediction for each row, in the target's own units."""
        return self._each_batch(X, self._predict, ())

    def predict_interval(self, X: Any, level: float = 0.9) -> Any:
        """Lower and upper columns that hold a new observation with probability `level`."""
        return self._each_batch(X, partial(self._interval, level), (2,))

    def explain(self, X: Any) -> Any:
        """Each of `columns_`'s part in each prediction's distance from the average row's, on the fitted scale."""
        return self._each_batch(X, self._explain, (len(self.columns_),))

    def flags(self, X: Any) -> list[str]:
        """For each row, how it lies outside what the model saw; "" if it does not."""
        self._require_fitted()
        batches = [X] if isinstance(X, Batch) else read_table(X, self.read_options)
        return [flag for batch in batches for flag in self.encoding_.flags(batch)]

    def held_out(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Iterator[HeldOut]:
        """Read the fitted table again, for each row's prediction by a fit that did not see it.

        Give again whatever `fit` was given as values. Rows that no fold holds out are left out.
        """
        self._require_fitted()
        given = zip(
            (y, sample_weight, groups, time), (self.target_, self.weights_, self.groups_, self.time_), strict=True
        )
        rows = self.read(X, *(name if value is None else value for value, name in given))
        rows.count = self.n_rows_
        fits: list[FoldFit] = getattr(self, "_fold_fits", [])  # A model file holds none.
        if not fits:
            again = clone(self.model_)
            if getattr(again, "_tunes", bool)():
                again.set_params(lam=self.model_.lam_, budget=None, df=None)
            fits = fit_on_folds(again, self._folds(rows.source(self.encoding_), own=False), self.encoding_)
        naming = next((column.name for column in self.encoding_.columns if column.role == "identifier"), None)
        for batch, block in rows.special.encoded(rows.table, self.encoding_):
            predicted = np.full(len(batch), np.nan)
            for fit, where in held_out_rows(fits, block):
                matrix = block.X if fit.encoding is self.encoding_ else fit.encoding.transform(batch)
                predicted[where] = fit.predict(matrix[where])
            kept = batch.filter(known := ~np.isnan(predicted))
            names = kept.text(naming) if naming else [f"row {row}" for row in kept.rows.tolist()]
            yield HeldOut(kept, names, block.Y[known, 0], predicted[known], block.weights[known])

    def summary(self, most: int | None = LISTED) -> Sheet:
        """The fit in brief, with the `most` influential coefficients."""
        sheet: Sheet = self._ability("summary")(most)
        target = f"log({self.target_})" if self.log_target else self.target_
        return replace(sheet, title=f"{sheet.title} for {target}")

    def save(self, path: Any) -> None:
        """Write the model file, which `shrinkage.load` reads."""
        from shrinkage.models.saving import save

        save(self, path)

    @classmethod
    def around(cls, model: Any, columns: Sequence[str]) -> "TableModel":
        """A model that was fitted to plain numbers, made to predict from a table with these columns."""
        names = list(getattr(model, "feature_names_in_", columns))
        if len(names) != model.n_features_in_:
            raise ValueError(
                f"The model was fitted to {model.n_features_in_:,} unnamed columns, "
                f"so the table must have just those, not {len(names):,}."
            )
        made, means = cls(clone(model)), getattr(model, "x_mean_", np.full(len(names), np.nan))
        numbers = (Numeric(name, "number", "", -np.inf, np.inf, mean) for name, mean in zip(names, means, strict=True))
        made.model_, made.encoding_ = model, Encoding(tuple(numbers))
        return made

    @property
    def baseline_(self) -> float:
        """The prediction for the average training row, on the fitted scale: where `explain` starts from."""
        return float(self.model_.intercept_ + self._ability("x_mean_") @ self.model_.coef_)

    @property
    def columns_(self) -> tuple[str, ...]:
        """The table's columns that the model uses."""
        self._require_fitted()
        return tuple(column.name for column in self.encoding_.used)

    def _each_batch(self, X: Any, function: Callable[[Batch], Floats], trailing: tuple[int, ...]) -> Any:
        self._require_fitted()
        if isinstance(X, Batch):
            return function(X)
        table = read_table(X, self.read_options)
        table.header.locate(self.columns_)
        return np.concatenate([np.empty((0, *trailing)), *(function(batch) for batch in table if len(batch))])

    def _predict(self, batch: Batch) -> Floats:
        return self._in_units(self.model_.predict(self.encoding_.transform(batch)))

    def _interval(self, level: float, batch: Batch) -> Floats:
        return self._in_units(self._ability("predict_interval")(self.encoding_.transform(batch), level))

    def _explain(self, batch: Batch) -> Floats:
        sources = np.array(self.encoding_.outputs.sources, object)
        starts = np.flatnonzero(np.append(True, sources[1:] != sources[:-1]))
        return np.add.reduceat(self._ability("explain")(self.encoding_.transform(batch)), starts, axis=1)

    def _in_units(self, fitted: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(fitted) if self.log_target else fitted

    def _ability(self, name: str) -> Any:
        self._require_fitted()
        if not hasattr(self.model_, name):
            raise ValueError(f"{type(self.model_).__name__} has no {name}; this package's linear models have.")
        return getattr(self.model_, name)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This TableModel is not fitted yet; call fit first.")
