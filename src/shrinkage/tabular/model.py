"""Any model on a table as people keep it: text, dates and missing cells, from files or a data frame."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone

from shrinkage import scalars
from shrinkage.designs.pairing import require_same_order
from shrinkage.designs.source import Source
from shrinkage.display.sheet import Sheet
from shrinkage.ensembles.comparison import Comparison
from shrinkage.ensembles.members import classifies, is_native
from shrinkage.losses.squared import SQUARED
from shrinkage.models.additive import AdditiveModel
from shrinkage.models.base import LISTED, Model
from shrinkage.models.classifier import tag_as_classifier
from shrinkage.models.double_selection import Effect
from shrinkage.runtime.threads import interruptible
from shrinkage.tables import Encoding, ReadOptions
from shrinkage.tables.encoding.classes import Classes
from shrinkage.tables.encoding.columns import Numeric
from shrinkage.tables.rows import Rows
from shrinkage.tables.survey import SpecialColumns
from shrinkage.tabular.additive import fit_additive_model, wild_notes
from shrinkage.tabular.contrasts import CoefficientTable, coefficient_table, levels_of
from shrinkage.tabular.default import DefaultFit
from shrinkage.tabular.effect import table_effects
from shrinkage.tabular.fitting import Fitted, fit_foreign, fit_own
from shrinkage.tabular.folds import table_folds
from shrinkage.tabular.held_out import HeldOutBatch, held_out_rows, refitted_folds, score_of, tested_rows
from shrinkage.tabular.log_target import retransformed
from shrinkage.tabular.predicting import TablePredictor
from shrinkage.tabular.reading import encoding_learner, rows_of, split_roles
from shrinkage.tabular.summary import summary_of
from shrinkage.tabular.targets import loss_options, with_kind
from shrinkage.tuning.folds import Folds


class TableModel(TablePredictor, RegressorMixin, BaseEstimator):
    """Learns what each column of a table is, encodes it as numbers, and fits `model` to those.

    Parameters
    ----------
    model : any regressor or classifier. None sees whether the target is numbers or classes, and fits curves and pairs
        where they beat lines. Otherwise it compares the linear models and keeps the recommended one.
    pairs, linear : with no `model`, as for `AdditiveRegression`. `linear=True` compares linear models only.
    loss, power : with no `model`: "squared", "logistic", "poisson", "tweedie" (of that `power`), "gamma" or "huber".
    roles : column names to "number", "category", "boolean", "date", "time", "duration", "identifier" or "constant".
    expand : column names to "log", "legendre:10", "trigonometric:3" or "bins:5".
    drop : columns to leave out.
    reference : categories' names to the level that the others are compared with, where the fit has standard errors.
    log_target : fit the target's log. Predictions return in the original units.
    cv, random_state : the folds, in place of the model's own.
    compare_options : with no `model`, options for all those compared, as for `compare`.
    read_options : a `ReadOptions`, for files that do not speak for themselves.
    """

    weights_: str | None
    groups_: str | None
    time_: str | None
    n_rows_: int  # those with a target
    n_dropped_: int  # those without
    logged_: tuple[str, ...]  # skewed columns whose logs lowered the held-out error
    comparison_: Comparison | None  # None unless the model was chosen by comparison
    cv_error_: float | None  # the held-out mean deviance, on the fitted scale; None where no rows could be held out
    baseline_error_: float | None  # of a model that uses no column, on the same folds
    cv_rmse_: float | None  # for squared error, the roots of those; for two classes, of the Brier scores
    baseline_rmse_: float | None
    cv_auc_: float | None = None  # for two classes
    cv_accuracy_: float | None = None
    baseline_accuracy_: float | None = None  # the commonest class's share of the held-out rows
    median_rmse_: float | None = None  # with a log target: the held-out errors in its own units, of `predict`
    mean_rmse_: float | None = None  # and of `predict_mean`
    coef_table_: CoefficientTable | None = None  # contrasts and tests, where the fit has standard errors
    cv_method_: str  # in words, such as "10 folds"
    notes_: tuple[str, ...] = ()  # which rows were left out, which codes became missing and which levels were merged
    cautions_: tuple[str, ...] = ()  # predictors that all but equal the target

    def __init__(
        self,
        model: Any = None,
        *,
        loss: str | None = None,
        power: float = 1.5,
        pairs: Any = "auto",
        linear: Any = None,
        roles: Any = None,
        expand: Any = None,
        drop: Any = (),
        reference: Any = None,
        log_target: bool = False,
        cv: Any = None,
        random_state: Any = None,
        compare_options: Any = None,
        read_options: ReadOptions | None = None,
    ) -> None:
        self.model, self.roles, self.expand, self.drop, self.log_target = model, roles, expand, drop, log_target
        self.loss, self.power, self.cv, self.random_state = loss, power, cv, random_state
        self.pairs, self.linear, self.compare_options, self.read_options = pairs, linear, compare_options, read_options
        self.reference = reference

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None, exposure: Any = None
    ) -> Self:
        """X is a data frame, a file, a folder or a pattern. Each of the others is a column's name, or its values.

        A list of names or a data frame gives several targets, for the models that take them.
        The expected target is proportional to `exposure`, whose log is the offset. It implies the Poisson loss.
        """
        rows = self.read(X, y, sample_weight, groups, time, exposure)
        return self.fit_rows(rows, self.learn(rows))

    def read(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None, exposure: Any = None
    ) -> Rows:
        """The first of `fit`'s three steps, which may be taken apart to look at the target's kind and the encoding."""
        self._check_model()
        rows = self._rows(X, y, sample_weight, groups, time, exposure)
        rows.special = with_kind(rows, self.model, self.loss, self.power, split_roles(rows, self.roles)[1])
        return rows

    def _rows(self, X: Any, y: Any, sample_weight: Any, groups: Any, time: Any, exposure: Any) -> Rows:
        if y is None:
            raise ValueError("TableModel requires y to be passed, but the target y is None.")
        if groups is not None and time is not None:
            raise ValueError("Folds can follow the groups or the time, but not both; give only one of them.")
        given = {"y": y, "sample_weight": sample_weight, "groups": groups, "time": time, "exposure": exposure}
        require_same_order(X, **given)
        return rows_of(self._table(X), given, self.roles, self.log_target)

    def _read_again(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None, exposure: Any = None
    ) -> Rows:
        """Rows for the fitted model, spelled as it expects. They are read here, wherever it was fitted."""
        self._require_fitted()
        rows = self._rows(X, y, sample_weight, groups, time, self.exposure_ if exposure is None else exposure)
        return Rows(rows.table.expecting(self.encoding_.expected), self._as_fitted(rows.special))

    def _as_fitted(self, special: SpecialColumns) -> SpecialColumns:
        return replace(special, classes=self.target_classes_, power=getattr(self.loss_, "power", 0))

    def learn(self, rows: Rows) -> Encoding:
        """The second step. The encoding never depends on the target's values."""

        def summarize(source: Source) -> None:
            interruptible(lambda: self._folds(rows, source).whole.design.summaries(cross=True), np.inf)

        additive = isinstance(self.model, AdditiveModel)
        time_predicts = (self.model is None or additive) and self.linear is not True  # by its trend and cycles
        learner = encoding_learner(rows, self.roles, self.expand, self.drop, time_predicts=time_predicts)
        summarizes = self._fits_from_source() and rows.special.classes is None and not additive
        return rows.learn(learner, summarize if summarizes else None)

    def fit_rows(self, rows: Rows, encoding: Encoding) -> Self:
        """The third step. A fit that fails or is interrupted leaves the model as it was."""
        self._check_model()
        special, native = rows.special, self._fits_from_source()
        if self.model is not None and self.compare_options:
            raise ValueError("compare_options are for model=None; give these options to the model itself.")

        levels_of(encoding, self.reference)  # A mistake in it is refused before the work.
        notes, cautions = rows.notes(encoding), rows.cautions(encoding)
        never_negative = self.model is None and not (special.log_target or special.classes) and rows.least_target >= 0
        floor = 0.0 if never_negative else None

        def folds_of(each: Encoding) -> Folds:
            return self._folds(rows, rows.source(each, in_memory=not native))

        if self.model is None:
            shared = {**(self.compare_options or {}), "random_state": scalars.seed(self.random_state)}
            if "loss" in shared or "power" in shared:
                raise ValueError("Give loss and power to TableModel itself, not in compare_options.")
            shared |= loss_options(self.loss, self.power, special)
            default = DefaultFit(
                rows,
                partial(self._folds, rows),
                shared,
                self.pairs,
                self.linear,
                folds_given=self.cv is not None,
                squared=self.loss == "squared",
                floor=floor,
            )
            fitted = interruptible(lambda: default.run(encoding), np.inf)
        elif isinstance(self.model, AdditiveModel):
            model, coded = self.model, encoding.as_coded()
            fitted = interruptible(lambda: fit_additive_model(model, folds_of(coded), coded, special.time), np.inf)
        elif native:
            fitted = fit_own(self.model, folds_of(encoding), encoding)
        else:
            scored = self.cv is not None or special.time is not None
            fitted = fit_foreign(self.model, folds_of(encoding), encoding, scored=scored)
        notes += wild_notes(rows, fitted.encoding, fitted.wild)
        wild, in_units = np.array(sorted(fitted.wild), np.intp), cast(tuple[float | None, ...], (None,) * 3)
        if special.log_target and fitted.error is not None:
            fits = fitted.fold_fits or refitted_folds(
                fitted.model, rows, fitted.encoding, wild, self.cv, self.random_state
            )
            in_units = retransformed(rows, fits, wild)
        self.wild_rows_, (self.smearing_, self.median_rmse_, self.mean_rmse_) = wild, in_units
        self.coef_table_ = coefficient_table(fitted.model, fitted.encoding, self.reference)
        self.floor_ = floor
        self.model_, self.encoding_, self.comparison_ = fitted.model, fitted.encoding, fitted.comparison
        self.target_, self.weights_ = special.target, special.weights
        self.groups_, self.time_ = special.groups, special.time
        self.exposure_, self.target_classes_ = special.exposure, special.classes
        self.n_rows_, self.n_dropped_, self.notes_, self.cautions_ = rows.count, rows.dropped, notes, cautions
        self.logged_ = tuple(n for n in encoding.skewed if fitted.encoding.is_expanded(n))
        self._fold_fits = fitted.fold_fits
        self.cv_method_ = fitted.method + ", in time order" * (special.time is not None)
        self._keep_errors(fitted, special.classes)
        return self

    def estimate_effect(
        self,
        X: Any,
        y: Any,
        column: str,
        sample_weight: Any = None,
        groups: Any = None,
        level: float = 0.95,
        *,
        frequency_weights: bool = False,
    ) -> list[Effect]:
        """As `shrinkage.estimate_effect`, with numeric controls as curves. It needs no fit, and changes none.

        A number has one effect, and a category has one for each level against its reference.
        """
        rows = self.read(X, y, sample_weight, groups)
        return table_effects(
            rows, self.learn(rows), column, self.reference, level, frequency_weights, self.random_state
        )

    def _keep_errors(self, fitted: Fitted, classes: Classes | None) -> None:
        self.cv_error_, self.baseline_error_ = errors = [e and float(e) for e in (fitted.error, fitted.baseline)]
        self.cv_rmse_, self.baseline_rmse_ = (e and e**0.5 if self.loss_ == SQUARED else None for e in errors)
        self.cv_auc_ = self.cv_accuracy_ = self.baseline_accuracy_ = None
        if classes is not None and (scores := fitted.scores) is not None:
            shares = scores.confusion.sum(axis=1) / scores.weight
            self.cv_auc_, self.cv_accuracy_, self.baseline_accuracy_ = scores.auc, scores.accuracy, float(shares.max())
            if len(shares) == 2:
                self.cv_rmse_ = classes.gap * scores.rmse
                self.baseline_rmse_ = classes.gap * float(shares.prod()) ** 0.5

    def _fits_from_source(self) -> bool:
        """Whether the model is one of this library's, which need not have all rows in memory."""
        return self.model is None or isinstance(self.model, AdditiveModel) or is_native(self.model)

    def _check_model(self) -> None:
        if self.model is not None and (isinstance(self.model, type) or not hasattr(self.model, "predict")):
            raise ValueError(f"model must be a regressor, such as Lasso(), or a classifier, not {self.model!r}.")
        if classifies(self.model) and not hasattr(self.model, "predict_proba"):
            raise ValueError(
                f"{type(self.model).__name__} has no predict_proba, which TableModel needs of a classifier."
            )
        if self.model is not None and (self.pairs != "auto" or self.linear is not None):
            raise ValueError("pairs and linear are for model=None; give them to an additive model itself.")

    def _folds(self, rows: Rows, source: Source, usual: int | None = None) -> Folds:
        """Made once for each source, so that its summaries are too."""
        if source not in rows.folds:
            cv = getattr(self.model, "cv", None) if self.cv is None else self.cv
            if rows.dropped and (isinstance(cv, Iterable) or hasattr(cv, "test_fold")):
                raise ValueError("cv names rows by position, but some have no target; remove those rows first.")
            ordered = rows.special.time is not None
            rows.folds[source] = table_folds(
                self.model, source, usual if self.cv is None else self.cv, self.random_state, ordered=ordered
            )
        return cast(Folds, rows.folds[source])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Over the rows that have a target: accuracy where `predict` gives labels, and otherwise R² in its units."""
        return score_of(self, self._read_again(X, y, sample_weight))

    def tested(self, X: Any) -> Iterator[HeldOutBatch]:
        """The rows of another table that have a target, with their predictions, and their weights if it has those."""
        table = self.open(X)
        weights = self.weights_ if self.weights_ and table.header.find(self.weights_) is not None else None
        special = SpecialColumns(
            self.target_, weights, log_target=self.log_target, exposure=self.exposure_, other_targets=self.targets_[1:]
        )
        return tested_rows(self, Rows(table, self._as_fitted(special)))

    def held_out(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        exposure: Any = None,
    ) -> Iterator[HeldOutBatch]:
        """Read the fitted table again, for each row's prediction by a fit that did not see it.

        Give again whatever `fit` was given as values. Wild rows, and those that no fold holds out, are left out.
        """
        self._require_one_target("held_out")
        given = zip(
            (y, sample_weight, groups, time), (self.target_, self.weights_, self.groups_, self.time_), strict=True
        )
        y, sample_weight, groups, time = (name if value is None else value for value, name in given)
        rows = self._read_again(X, y, sample_weight, groups, time, exposure)
        rows.count, rows.dropped = self.n_rows_, self.n_dropped_
        fits = getattr(self, "_fold_fits", []) or refitted_folds(
            self.model_, rows, self.encoding_, self.wild_rows_, self.cv, self.random_state
        )
        yield from held_out_rows(self, rows, fits)

    def summary(self, most: int | None = LISTED) -> Sheet:
        """The fit in brief, with the `most` influential terms or coefficients."""
        return summary_of(self, most)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if classifies(self.model):
            tag_as_classifier(tags)
        return tags

    def save(self, path: Any) -> None:
        """Write the model file, which `shrinkage.load` reads."""
        Model.save(self, path)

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
        if classifies(model):
            labels = model.classes_.tolist()
            made.target_classes_ = Classes(tuple(e if isinstance(e, int | float) else str(e) for e in labels))
        return made
