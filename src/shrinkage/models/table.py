"""Any regressor on a table as people keep it: text, dates and missing cells, from files or a data frame."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.exceptions import NotFittedError

from shrinkage.arrays import Floats
from shrinkage.designs.cluster import is_dask
from shrinkage.designs.source import Source
from shrinkage.display.sheet import Sheet, number
from shrinkage.models import options
from shrinkage.models.base import LISTED
from shrinkage.models.comparison import Comparison
from shrinkage.models.members import is_native
from shrinkage.models.ridge import Ridge
from shrinkage.models.subsets import count
from shrinkage.models.table_fitting import (
    FoldLine,
    as_taken_by,
    choose,
    fit_foreign,
    fit_own,
    foreign_held_out,
    ordered_folds,
)
from shrinkage.tables import Batch, Encoding, ReadOptions, Table, encoding_from, read_table
from shrinkage.tables.batch import listed
from shrinkage.tables.columns import Numeric
from shrinkage.tables.remote import DaskTable, RemoteRows
from shrinkage.tables.rows import Rows, Special
from shrinkage.tables.table import series_name
from shrinkage.threads import interruptible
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
    compare_options : with no `model`, options for all those compared, as for `compare`.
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
    comparison_: Comparison | None  # None unless the model was chosen by comparison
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
        compare_options: Any = None,
        read_options: ReadOptions | None = None,
    ) -> None:
        self.model, self.roles, self.expand, self.drop, self.log_target = model, roles, expand, drop, log_target
        self.cv, self.random_state = cv, random_state
        self.compare_options, self.read_options = compare_options, read_options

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
        table, names, copied = self._table(X), [], list[str]()
        for label, value in {"y": y, "sample_weight": sample_weight, "groups": groups, "time": time}.items():
            if value is not None and not isinstance(value, str):
                copied += [name] if (name := series_name(value)) and table.header.find(name) is not None else []
                table, value = table.with_column(label, value)
            names.append(value and table.resolve(value))
        if names[0] in names[1:]:
            raise ValueError(f"The target {names[0]!r} cannot also give the weights, the groups or the time.")
        target, weights, groups, time = names
        special = Special(target, weights, groups, time, options.flag("log_target", self.log_target), tuple(copied))
        return (RemoteRows if table.remote else Rows)(table, special)

    def learn(self, rows: Rows) -> Encoding:
        """The second step. It never sees the target's values."""
        table, special = rows.table, rows.special
        dropped = [table.resolve(name) for name in ([self.drop] if isinstance(self.drop, str) else self.drop or ())]
        apart = {
            special.target,
            special.weights,
            special.groups,
            special.time,
            *dropped,
            *map(table.resolve, special.copied),
        }
        for name in (*(self.roles or {}), *(self.expand or {})):
            if table.resolve(name) == special.time:
                apart.discard(special.time)
            elif table.resolve(name) in apart:
                raise ValueError(f"Column {name!r} is not a predictor, so it takes no role or expansion.")
        predictors = replace(table.header, names=tuple(name for name in table.columns if name not in apart))

        def summarize(source: Source) -> None:
            interruptible(lambda: self._folds(rows, source).whole.design.summaries(cross=True), np.inf)

        learner = partial(encoding_from, predictors, roles=self.roles, expansions=self.expand)
        return rows.learn(learner, summarize) if self._is_native() else learner(rows.survey)

    def fit_rows(self, rows: Rows, encoding: Encoding) -> Self:
        """The third step. A fit that fails or is interrupted leaves the model as it was."""
        special, native = rows.special, self._is_native()
        if self.model is not None and self.compare_options:
            raise ValueError("compare_options are for model=None; give these options to the model itself.")

        def folds_of(each: Encoding) -> Folds:
            return self._folds(rows, rows.source(each, in_memory=not native))

        if self.model is None:
            shared = {**(self.compare_options or {}), "random_state": options.seed(self.random_state)}
            fitted = interruptible(lambda: choose(folds_of, encoding, shared), np.inf)
        elif native:
            fitted = fit_own(self.model, folds_of(encoding), encoding)
        else:
            judged = self.cv is not None or special.time is not None
            fitted = fit_foreign(self.model, folds_of(encoding), encoding, judged=judged)
        self.model_, self.encoding_, self.comparison_ = fitted.model, fitted.encoding, fitted.comparison
        self.target_, self.weights_ = special.target, special.weights
        self.groups_, self.time_ = special.groups, special.time
        self.n_rows_, self.n_dropped_ = rows.count, rows.dropped
        self.logged_, self._fold_lines = () if fitted.encoding is encoding else encoding.skewed, fitted.lines
        self.cv_rmse_, self.baseline_rmse_ = (e and float(e) ** 0.5 for e in (fitted.error, fitted.baseline))
        self.cv_method_ = fitted.method + ", in time order" * (special.time is not None)
        return self

    def _is_native(self) -> bool:
        if self.model is not None and (isinstance(self.model, type) or not hasattr(self.model, "predict")):
            raise ValueError(f"model must be a regressor, such as Lasso(), not {self.model!r}.")
        return self.model is None or is_native(self.model)

    def _folds(self, rows: Rows, source: Source) -> Folds:
        """Made once for each source, so that its summaries are too."""
        if source not in rows.folds:
            rows.folds[source] = self._new_folds(self.model, source, ordered=rows.special.time is not None)
        return cast(Folds, rows.folds[source])

    def _new_folds(self, model: Any, source: Source, *, ordered: bool) -> Folds:
        """The folds that the model would make by itself, unless it would hold no rows out."""
        own = model is not None and is_native(model)
        cv = model.cv if own and self.cv is None else self.cv
        seed = options.seed(model.random_state if own and self.random_state is None else self.random_state)
        if ordered:
            return ordered_folds(None if cv is None else count("With a time, cv", cv, 2), source)
        if own and self.cv is None and (not isinstance(model, Ridge) or model._tunes()):
            probe = clone(model).set_params(random_state=seed)
            if isinstance(model, Ridge):  # whose names are not encoded yet; only its bounds bear on its folds
                probe.set_params(penalty_weights=None, shrink_toward=0, bounds=None if model.bounds is None else (0, 1))
            folds: Folds = probe._folds(source)
            if folds.trains or isinstance(model, Ridge):
                return folds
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
        batches = [X] if isinstance(X, Batch) else self._table(X)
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
        rows = Rows(rows.table, rows.special)  # read here, wherever they were fitted
        rows.count, native = self.n_rows_, is_native(self.model_)
        lines: list[FoldLine] = getattr(self, "_fold_lines", [])
        if not lines:  # after leave-one-out, a foreign model or a model file
            again = clone(self.model_)
            again = again.set_params(lam=self.model_.lam_, budget=None, df=None) if isinstance(again, Ridge) else again
            source = rows.source(self.encoding_, in_memory=not native)
            folds = self._new_folds(again, source, ordered=self.time_ is not None)
            lines = fit_own(again, folds, self.encoding_).lines if native else []
        everything = None if native else foreign_held_out(again, folds)
        naming = next((column.name for column in self.encoding_.columns if column.role == "identifier"), None)
        for batch, block in rows.special.encoded(rows.table, self.encoding_):
            predicted = np.full(len(batch), np.nan) if everything is None else everything[block.positions]
            for fold in lines:
                where = np.flatnonzero(fold.test.weights(block))
                matrix = block.X if fold.encoding is self.encoding_ else fold.encoding.transform(batch)
                predicted[where] = matrix[where] @ fold.line[:-1] + fold.line[-1]
            kept = batch.filter(known := ~np.isnan(predicted))
            names = kept.text(naming) if naming else [f"row {row}" for row in kept.rows.tolist()]
            yield HeldOut(kept, names, block.Y[known, 0], predicted[known], block.weights[known])

    def summary(self, most: int | None = LISTED) -> Sheet:
        """The fit in brief, with the `most` influential coefficients."""
        sheet: Sheet = self._ability("summary")(most)
        target = f"log({self.target_})" if self.log_target else self.target_
        facts = dict(sheet.facts)
        if self.cv_rmse_ is not None and self.baseline_rmse_ is not None and "RMSE" in facts:
            facts["RMSE"] = (
                f"training {number(self.model_.training_error_**0.5)}, held-out {number(self.cv_rmse_)} "
                f"({self.cv_method_}), predicting the mean {number(self.baseline_rmse_)}"
            )
        if self.logged_:
            facts["logs"] = f"taken of {listed(self.logged_)}, which lowers the held-out error"
        return replace(sheet, title=f"{sheet.title} for {target}", facts=list(facts.items()))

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

    def _table(self, X: Any) -> Table:
        return DaskTable(X, self.read_options) if is_dask(X) else read_table(X, self.read_options)

    def _each_batch(self, X: Any, function: Callable[[Batch], Floats], trailing: tuple[int, ...]) -> Any:
        self._require_fitted()
        if isinstance(X, Batch):
            return function(X)
        table = self._table(X)
        table.header.locate(self.columns_)
        if isinstance(table, DaskTable):
            return table.each_batch(function, trailing)
        return np.concatenate([np.empty((0, *trailing)), *(function(batch) for batch in table if len(batch))])

    def _predict(self, batch: Batch) -> Floats:
        return self._in_units(np.ravel(self.model_.predict(as_taken_by(self.model_, self.encoding_.transform(batch)))))

    def _interval(self, level: float, batch: Batch) -> Floats:
        return self._in_units(self._ability("predict_interval")(self.encoding_.transform(batch), level))

    def _explain(self, batch: Batch) -> Floats:
        sources = np.array(self.encoding_.outputs.sources, object)
        starts = np.flatnonzero(np.append(True, sources[1:] != sources[:-1]))
        explain, X = self._ability("explain"), self.encoding_.transform(batch)
        if not sp.issparse(X):
            return np.add.reduceat(explain(X), starts, axis=1)
        d = len(sources)  # One part for each level would be too many to hold.
        sums = sp.csc_array((self.model_.coef_, np.arange(d), np.append(starts, d)))
        return np.asarray((X @ sums).toarray() - self.model_.x_mean_ @ sums)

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
