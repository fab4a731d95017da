"""Additive models: a curve for each number, a block for each category, and pairs, each with its own strength."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import is_classifier

from shrinkage import scalars
from shrinkage.arrays import Floats, Indices, Matrix
from shrinkage.designs.source import Shape
from shrinkage.display.effect_plots import panels
from shrinkage.display.sheet import Sheet, counted, number
from shrinkage.features.terms import AdditiveTerms
from shrinkage.inference.conformal import ConformalIntervals
from shrinkage.losses.base import Loss
from shrinkage.losses.measures import measure_of
from shrinkage.losses.names import named_loss
from shrinkage.losses.squared import SQUARED
from shrinkage.models import options
from shrinkage.models.base import LISTED, FoldModels
from shrinkage.models.classifier import Classifier
from shrinkage.models.effects import Effect, Effects
from shrinkage.models.inputs import apply_to_rows
from shrinkage.models.link import LinkModel
from shrinkage.tuning.additive_folds import AdditiveRun
from shrinkage.tuning.additive_procedure import FittedTerms, Specification
from shrinkage.tuning.folds import Folds

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROLES = "number", "linear", "category", "date", "time", "trend"
MOST_COLUMNS = 1000  # The evidence costs the cube of the coefficients.


class AdditiveModel(LinkModel):
    pairs: Any
    linear: Any
    roles: Any
    basis_size: int | None

    terms_: AdditiveTerms
    n_rows_: int
    wild_rows_: Indices
    labels_: tuple[tuple[str, ...], ...]  # for each column, the names of its levels, where a table gave them
    baseline_error_: float

    @property
    def intercept_(self) -> Any:
        """The mean linear predictor of the training rows, where `explain` starts from."""
        return self._per_target(np.array(self.terms_.intercepts))

    @property
    def baseline_(self) -> Any:
        return self.intercept_

    @property
    def pairs_(self) -> list[str]:
        return [term.name for term in self.terms_.terms if len(term.bases) > 1]

    @property
    def df_(self) -> float:
        return sum(term.degrees for term in self.terms_.terms)

    def explain(self, X: Any) -> Any:
        """Each column's part in each linear predictor's distance from `intercept_`. A pair's two columns share its."""
        self._require_fitted()
        trailing = (*self.target_shape_, self.n_features_in_)
        return apply_to_rows(self, X, lambda rows: self.terms_.contributions(rows).reshape(-1, *trailing), trailing)

    def effects(self, level: float = 0.95, *, target: int | str = 0) -> Effects:
        """Each term's `Effect` by name, the most influential first. With many classes, `target` names one."""
        self._require_fitted()
        output = options.target_index(target, self._target_names(), self.loss_.outputs)
        level = scalars.probability("level", level)
        effects = Effects((term.name, Effect.of(term, output, level, self.labels_)) for term in self.terms_.terms)
        effects.ratio = self.loss_.link != "identity"
        return effects

    def plot(self, terms: int | Sequence[str] = 9, *, target: int | str = 0) -> "Figure":
        """A panel for each of so many of the most influential terms, or for those named."""
        effects = self.effects(target=target)
        names = list(effects)[:terms] if isinstance(terms, int) else [terms] if isinstance(terms, str) else list(terms)
        if unknown := [name for name in names if name not in effects]:
            raise ValueError(f"The model has no term {unknown[0]!r}; effects() lists those that it has.")
        figure, axes = panels(len(names))
        for name, ax in zip(names, axes, strict=True):
            effects[name].plot(ax, LINK_LABELS[self.loss_.link], ratio=self.loss_.link != "identity")
        return figure

    def summary(self, most: int | None = LISTED, *, target: int | str = 0) -> Sheet:
        """The fit in brief, with the `most` influential terms."""
        sheet, measure = self.effects(target=target).sheet(most), measure_of(self.measure_)
        size = f"{counted(len(self.terms_.terms), 'term')} ({counted(len(self.pairs_), 'pair')})"
        size += f", {self.df_:.1f} degrees of freedom"
        facts = [("data", f"{self.n_rows_:,} rows, {counted(self.n_features_in_, 'column')}"), ("terms", size)]
        facts += [("scale", text) for link, text in LINK_FACTS.items() if link == self.loss_.link]
        errors = "held-out not measured (pass cv)"
        if hasattr(self, "held_out_error_"):
            own, baseline = (number(measure.of(error)) for error in (self.held_out_error_, self.baseline_error_))
            errors = f"held-out {own}, {measure.baseline} {baseline}"
        rows = ", ".join(map(str, self.wild_rows_.tolist()))
        notes = [*sheet.notes, *[f"Rows left out for a wild value (counting from 0): {rows}."] * bool(rows)]
        title = self._title(options.target_index(target, self._target_names(), self.loss_.outputs))
        return replace(sheet, title=title, facts=[*facts, (measure.name, errors)], notes=notes)

    @property
    def measure_(self) -> Loss:
        """The loss of the held-out error. Either link of an automatic choice is measured by squared error."""
        return SQUARED if getattr(self, "loss", None) == "auto" else self.loss_

    def _target_names(self) -> tuple[str, ...] | None:
        return None

    def _title(self, target: int) -> str:
        return type(self).__name__

    def _predict(self, X: Matrix) -> Floats:
        return self.terms_.predictors(X).T

    def _specification(self, shape: Shape) -> Specification:
        if shape.columns > MOST_COLUMNS:
            raise ValueError(
                f"An additive model takes at most {MOST_COLUMNS:,} columns, not {shape.columns:,}; use Lasso or Ridge."
            )
        if not isinstance(self.roles, Mapping | None):
            raise ValueError(f"roles must be a dictionary from columns to their roles, not {self.roles!r}.")
        roles = ["number"] * shape.columns
        for column, role in (self.roles or {}).items():
            roles[options.column_index("roles", column, shape)] = scalars.one_of("A role", role, ROLES)
        for column in (
            [self.linear] if isinstance(self.linear, str | Integral) else () if self.linear is None else self.linear
        ):
            if roles[index := options.column_index("linear", column, shape)] == "category":
                raise ValueError(f"linear names {column!r}, which is a category and has no line.")
            roles[index] = "linear"
        size = None if self.basis_size is None else scalars.count("basis_size", self.basis_size, 4)
        loss = None if getattr(self, "loss", None) == "auto" else self._loss(shape)
        return Specification(loss, roles, self._pairs(shape), size)

    def _pairs(self, shape: Shape) -> int | list[tuple[int, int]] | None:
        if self.pairs is None or isinstance(self.pairs, Integral):
            return scalars.count("pairs", self.pairs or 0)
        if isinstance(self.pairs, str) and self.pairs == "auto":
            return None
        if not isinstance(self.pairs, list | tuple) or any(
            isinstance(p, str) or np.shape(p) != (2,) or p[0] == p[1] for p in self.pairs
        ):
            raise ValueError(f'pairs must be "auto", a number, or a list of pairs of two columns, not {self.pairs!r}.')
        indices = ([options.column_index("pairs", column, shape) for column in both] for both in self.pairs)
        return sorted({(min(both), max(both)) for both in indices}) or 0

    def _fit(self, folds: Folds) -> FoldModels:
        self._record_run(AdditiveRun(self._specification(folds.whole.source.shape), folds))
        return FoldModels([])

    def _record_run(self, run: AdditiveRun) -> None:
        self.terms_ = run.whole.chosen.terms
        self.loss_ = run.whole.chosen.loss
        self.labels_ = ((),) * self.n_features_in_
        self.n_rows_, self.wild_rows_ = run.procedure.rows, run.procedure.wild_rows
        if run.fold_fits:
            self.baseline_error_, *_, self.held_out_error_ = run.errors.error.tolist()
        self.spread_ = None
        if not is_classifier(self):
            y, predictions, weights, groups = run.held_out() if run.fold_fits else run.whole.left_out()
            power = getattr(self.loss_, "power", 0.0)
            self.spread_ = ConformalIntervals.of(y[:, None], predictions, weights, groups=groups, power=power)

    def _with_terms(self, fit: FittedTerms) -> Self:
        """A simpler fit to the same rows, with no figures or intervals of its own."""
        other = copy.copy(self)
        for name in "held_out_error_", "baseline_error_":
            other.__dict__.pop(name, None)
        other.terms_, other.loss_, other.spread_ = fit.terms, fit.loss, None
        return other

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.positive_only = getattr(self, "loss", None) in ("poisson", "tweedie", "gamma")
        return tags


LINK_LABELS = {"identity": "effect", "log": "factor on the mean", "logit": "factor on the odds"}
LINK_FACTS = {"log": "effects multiply the mean", "logit": "effects multiply the odds"}


class AdditiveRegression(AdditiveModel):
    """A generalized additive model that chooses its own smoothness and interactions.

    Each number gets a line and a penalized spline, each category a shrunken block, and missing cells (NaN) a term of
    their own. Every strength maximizes the evidence, so nothing is tuned on folds. Curves are level beyond the data.

    Parameters
    ----------
    loss : {"squared", "poisson", "tweedie", "gamma", "huber", "auto"}, default="squared"
        "auto" chooses between the plain scale and a log link, and never predicts below zero for a target that is not.
    pairs : "auto", int or list of pairs of columns, default="auto"
        The interactions: those that help, so many of the most promising, or those named.
    linear : list of columns, optional
        Held to a straight line, which continues beyond the data.
    roles : dict, optional
        From a column's name or position to "category", "date" (in days since 1970), "time" (of day, in hours) or
        "trend" (a number whose slope continues). `TableModel` gives them by itself.
    basis_size : int, optional
        The functions of each curve. By default they grow with the rows.
    power, threshold
        As for `Lasso`.
    cv : int, splitter or list of (train, test) pairs, optional
        Folds on which the whole procedure is repeated, to measure held-out error. They play no part in the fit.
    random_state : int, default=0

    Attributes
    ----------
    intercept_ : float
    pairs_ : list of str
    df_ : float
        The effective degrees of freedom of all terms.
    loss_ : the loss that was fitted; `loss_.link` is "identity" or "log"
    wild_rows_ : array of int
        Rows that were left out because one cell lies far beyond its column's tail.
    held_out_error_, baseline_error_ : float
        Mean deviances, if `cv` was given.
    """

    def __init__(
        self,
        loss: str = "squared",
        pairs: Any = "auto",
        *,
        linear: Any = None,
        roles: Any = None,
        basis_size: int | None = None,
        power: float = 1.5,
        threshold: float | None = None,
        cv: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.loss, self.pairs, self.linear, self.roles, self.basis_size = loss, pairs, linear, roles, basis_size
        self.power, self.threshold, self.cv, self.random_state = power, threshold, cv, random_state

    def predict_interval(self, X: Any, level: float = 0.9, *, offset: Any = None) -> Any:
        """Lower and upper columns that hold a new observation with probability `level`."""
        bounds, floor = super().predict_interval(X, level, offset=offset), self.terms_.floor
        return bounds if floor is None or offset is not None else np.maximum(bounds, floor)

    def _loss(self, shape: Shape) -> Loss:
        return SQUARED if self.loss == "auto" else named_loss(self.loss, self.power, self.threshold)


class AdditiveClassifier(Classifier, AdditiveModel):
    """`AdditiveRegression` for the log-odds of two classes, or the scores of many.

    Parameters
    ----------
    pairs, linear, roles, basis_size, cv, random_state
        As for `AdditiveRegression`.

    Attributes
    ----------
    classes_ : array of shape (classes,)
    intercept_, pairs_, df_, wild_rows_, held_out_error_, baseline_error_
        As for `AdditiveRegression`.
    """

    def __init__(
        self,
        pairs: Any = "auto",
        *,
        linear: Any = None,
        roles: Any = None,
        basis_size: int | None = None,
        cv: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.pairs, self.linear, self.roles, self.basis_size = pairs, linear, roles, basis_size
        self.cv, self.random_state = cv, random_state
