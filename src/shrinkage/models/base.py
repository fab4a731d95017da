"""What every model shares: fitting from arrays, sources or folds, and what a fitted linear model can do."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, Self, TypeVar

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.utils import RegressorTags

from shrinkage import scalars
from shrinkage.arrays import Floats, Matrix
from shrinkage.designs.block import CHUNK, Block
from shrinkage.designs.pairing import require_same_order
from shrinkage.designs.rowset import RowSet
from shrinkage.designs.source import Shape, Source, unlabelled_block
from shrinkage.display.sheet import Sheet, number, ratio
from shrinkage.files import FilePath
from shrinkage.inference.conformal import ConformalIntervals, HeldOut
from shrinkage.inference.intervals import GaussianSpread
from shrinkage.losses.base import LARGEST_EXPONENT, Loss
from shrinkage.losses.measures import measure_of
from shrinkage.losses.squared import SQUARED
from shrinkage.models import options
from shrinkage.models.hints import Hints
from shrinkage.models.inputs import apply_to_rows, on_blocks, r_squared, read_source, require_offset_width, with_offset
from shrinkage.models.occupied import Occupied
from shrinkage.models.results import CrossValidation
from shrinkage.runtime.memory import require_memory
from shrinkage.runtime.threads import interruptible
from shrinkage.solvers.fits import Fits
from shrinkage.tuning.betas import beta_errors
from shrinkage.tuning.folds import Folds, make_folds, no_folds
from shrinkage.tuning.nesting import count_units
from shrinkage.tuning.scorers import FoldScorer

T = TypeVar("T")

# Coefficients listed by `summary` unless more are asked for.
LISTED = 40


@dataclass(frozen=True)
class FoldModels:
    """Each fold's own fit at the chosen strength or size: what stacking and nested errors are made from."""

    fits: list[Fits]  # of one strength each
    rest: Floats | None = None

    def linear(self, fold: int) -> tuple[Floats, Floats]:
        """Coefficients (targets, d) and intercepts (targets,)."""
        deltas = self.fits[fold].dense()[0]
        return (deltas if self.rest is None else deltas + self.rest), self.fits[fold].intercepts()[0]


class Model(Hints):
    """An estimator that reads its rows through a source. Subclasses give `_fit`."""

    cv: Any
    random_state: Any

    n_features_in_: int
    target_shape_: tuple[int, ...]  # () for a 1-D y
    target_names_: tuple[str, ...]  # where y was a data frame
    classes_: Any  # of a classifier

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None) -> Self:
        """Fit, and tune whatever was left open.

        Parameters
        ----------
        X : array, sparse matrix, numeric data frame or Dask collection of shape (n, d)
        y : array-like of shape (n,) or, where the model takes several targets, (n, targets)
        sample_weight : array-like of shape (n,), optional
        groups : array-like of shape (n,), optional
            Folds keep the rows of each group together.
        offset : array-like of shape (n,), optional
            Added to the linear predictor, such as the log of an exposure. `predict` takes it too.
        """
        source, several = self._read(X, y, sample_weight, groups, offset)
        return self.fit_source(source, several=several)

    def fit_source(self, source: Source, *, several: bool = False) -> Self:
        """Fit rows from memory, a stream or a cluster. `several` keeps a dimension for targets."""
        occupied = Occupied.of(source)
        if occupied is None or (narrow := self._narrowed(occupied, source.shape)) is None:
            self.fit_folds(self._folds(source), several=several)
        else:
            narrow.fit_folds(narrow._folds(occupied.source), several=several)
            self._refit(source.shape, lambda fresh: fresh._widen(narrow, occupied, source.shape), several=several)
        return self

    def fit_folds(self, folds: Folds, *, several: bool = False) -> FoldModels:
        """Fit `folds.whole`, tuning on these folds in place of `cv`. Models that share folds share their passes."""
        return self._refit(folds.whole.source.shape, lambda fresh: fresh._fit(folds), several=several)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on these rows, which are paired as in `fit`."""
        return r_squared(self, X, y, sample_weight)

    def save(self, path: FilePath) -> None:
        """Write the fitted model to a JSON file, which `shrinkage.load` reads."""
        import_module("shrinkage.saving").save(self, path)  # It knows every model, so it is bound late.

    def _loss(self, shape: Shape) -> Loss:
        return SQUARED

    def _read(self, X: Any, y: Any, sample_weight: Any, groups: Any, offset: Any = None) -> tuple[Source, bool]:
        require_same_order(X, cv=getattr(self, "cv", None))
        source, several = read_source(X, y, sample_weight, groups, offset, labelled=is_classifier(self))
        if offset is not None:
            loss, width = self._loss(source.shape), np.shape(offset)[1] if np.ndim(offset) == 2 else 1
            require_offset_width(width, max(loss.outputs, source.shape.targets))
            if width < loss.outputs:
                raise ValueError("One offset for all classes changes no probability; give a column for each class.")
            if loss.link == "identity":
                source = source.map(_less_offset, source.shape)
        if not several or self.__sklearn_tags__().target_tags.multi_output:
            return source, several
        if source.shape.targets > 1:
            fitter = f"The {self.loss} loss" if hasattr(self, "loss") else type(self).__name__
            raise ValueError(f"{fitter} fits one target, but y has {source.shape.targets} columns.")
        message = "A column-vector y was passed when a 1d array was expected; it is taken as one target."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
        return source, False

    def _refit(self, shape: Shape, fit: Callable[[Self], T], *, several: bool) -> T:
        """Fit a blank copy and become it, so that a fit that fails or is interrupted leaves the model as it was."""
        fresh = copy.copy(self)
        fresh.__dict__ = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        fresh.n_features_in_, fresh.target_shape_ = shape.columns, (shape.targets,) * several
        if shape.classes is not None:
            fresh.classes_, fresh.target_shape_ = np.array(shape.classes), (self._loss(shape).outputs,)
        if several and shape.target_names is not None:
            fresh.target_names_ = shape.target_names
        if shape.names is not None:
            fresh.feature_names_in_ = np.array(shape.names, dtype=object)
        result = interruptible(lambda: fit(fresh), shape.bulk)
        self.__dict__ = fresh.__dict__
        return result

    def _narrowed(self, occupied: Occupied, shape: Shape) -> Self | None:
        """A copy with the parameters of the occupied columns, if the others have no part in the fit."""
        return None

    def _widen(self, narrow: Self, occupied: Occupied, shape: Shape) -> None:
        """Keep the fit of that copy, with the empty columns back in their places."""
        fitted = {name: value for name, value in vars(narrow).items() if name.endswith("_")}
        self.__dict__.update(fitted, n_features_in_=shape.columns)

    def _tunes(self) -> bool:
        """Whether held-out errors decide anything in the fit."""
        return False

    def _folds(self, source: Source) -> Folds:
        seed = scalars.seed(self.random_state)
        return make_folds(source, self.cv, seed) if self.cv is not None or self._tunes() else no_folds(source)

    def _fit(self, folds: Folds) -> FoldModels:
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    def _per_target(self, values: Floats) -> Any:
        """An array whose first dimension is for targets, as users see it."""
        if self.target_shape_:
            return values
        return values[0] if values.ndim > 1 else values[0].item()

    def _per_fit(self, values: Floats) -> Any:
        """The same for what classes share, such as their deviance."""
        return float(values[0]) if is_classifier(self) else self._per_target(values)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags


def _less_offset(block: Block) -> Block:
    assert block.offset is not None
    return block.with_response(block.Y - block.offset, block.weights).with_offset(None)


class LinkModel(Model):
    """Its prediction is a linear predictor passed through the inverse of its loss's link."""

    loss_: Loss = SQUARED
    training_error_: Any  # the mean deviance, which for squared error is the mean squared error
    held_out_error_: Any  # the same, where folds ran
    spread_: ConformalIntervals | GaussianSpread | None
    grouped_spread_: ConformalIntervals  # in place of a Gaussian spread, which takes rows to be independent

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """The expected target. With no `offset` it is zero, so a model of counts gives rates for a unit of exposure."""
        means = self._means(X, offset)
        return means if self.target_shape_ else means[:, 0]

    def _linear_predictors(self, X: Any, offset: Any) -> Any:
        """(rows, outputs)."""
        self._require_fitted()
        outputs = int(np.prod(self.target_shape_))
        each = partial(
            apply_to_rows, self, function=lambda x: self._predict(x).reshape(-1, outputs), trailing=(outputs,)
        )
        return with_offset(X, offset, each, self)

    def _means(self, X: Any, offset: Any) -> Any:
        eta, loss = self._linear_predictors(X, offset), self.loss_
        return on_blocks(lambda some: loss.mean(some.T).T, eta, eta.shape[1:])

    def predict_interval(self, X: Any, level: float = 0.9, *, offset: Any = None) -> Any:
        """Bounds that hold a new observation with probability `level`: the last dimension is lower and upper."""
        self._require_fitted()
        level, spread, shape = scalars.probability("level", level), self.spread_, (*self.target_shape_, 2)
        if spread is None:
            raise ValueError(self._no_interval())
        if hasattr(self, "grouped_spread_") and self.grouped_spread_.supports(level):
            spread = self.grouped_spread_
        if isinstance(spread, ConformalIntervals) and self.loss_.link != "identity":
            return on_blocks(lambda means: spread.bounds(means, level)[:, 0], self._means(X, offset), shape)

        def bounds(rows: Matrix) -> Floats:
            middle = self._predict(rows).reshape(rows.shape[0], -1)
            if isinstance(spread, ConformalIntervals):
                return spread.bounds(middle, level)
            half = spread.half_widths(rows, level)
            return np.stack([middle - half, middle + half], axis=-1)

        # Under the identity link the offset was taken from the targets, so it moves both bounds alike.
        each = partial(apply_to_rows, self, function=bounds, trailing=(int(np.prod(self.target_shape_)), 2))
        found = with_offset(X, offset, each, self)
        return found if self.target_shape_ else found[:, 0]

    def _no_interval(self) -> str:
        return "No rows were held out in this fit, so it has no intervals; pass cv (such as cv=10) and fit again."

    def _predict(self, X: Matrix) -> Floats:
        """The linear predictors."""
        raise NotImplementedError


class LinearModel(LinkModel):
    coef_: Floats
    intercept_: Any
    x_mean_: Floats
    x_std_: Floats
    n_rows_: int  # those of positive weight
    cv_: CrossValidation

    def explain(self, X: Any) -> Any:
        """Each column's part in each prediction's distance from the prediction for the average training row.

        Under a log or logit link, the parts add up on the scale of the linear predictor: log mean, or log-odds.
        """
        self._require_fitted()

        def contributions(rows: Matrix) -> Floats:
            require_memory(2 * rows.shape[0] * self.coef_.size, f"Explaining {rows.shape[0]:,} rows at once")
            apart = (unlabelled_block(rows).X.toarray() if sp.issparse(rows) else rows) - self.x_mean_
            return np.asarray((apart[:, None] if self.target_shape_ else apart) * self.coef_)

        return apply_to_rows(self, X, contributions, self.coef_.shape)

    def sensitivity(self, norm: Any = 2) -> Any:
        """The most that a linear predictor can move for a unit of input error, measured in the p-norm `norm`.

        Euclidean error (2) gives ‖w‖₂. Error of up to one unit in every column at once (`inf`) gives ‖w‖₁.
        """
        self._require_fitted()
        names = {"l1": 1, "l2": 2, "euclidean": 2, "inf": np.inf, "linf": np.inf, "max": np.inf}
        p = names.get(norm) if isinstance(norm, str) else norm
        if not isinstance(p, int | float | np.number) or not p >= 1:
            raise ValueError(f"norm must be a number from 1 to inf, such as 2 or numpy.inf, not {norm!r}.")
        dual = np.inf if p == 1 else 1 if p == np.inf else p / (p - 1)
        return self._per_target(np.linalg.norm(np.atleast_2d(self.coef_), dual, axis=1))

    def summary(self, most: int | None = LISTED, *, target: int | str = 0) -> Sheet:
        """The fit in brief, with the `most` influential coefficients. It prints, and shows in a notebook."""
        self._require_fitted()
        target = options.target_index(target, self._target_names(), len(np.atleast_2d(self.coef_)))
        coefs = np.atleast_2d(self.coef_)[target]
        effects, used = coefs * self.x_std_, np.flatnonzero(coefs)
        listed = used if most is None or len(used) <= most else used[np.argsort(-np.abs(effects[used]))[:most]]
        names = getattr(self, "feature_names_in_", None)
        extra = self._ratios(target) | self._inference(target)  # the intercept's entry is last
        rows = [
            [
                "(intercept)",
                number(np.atleast_1d(self.intercept_)[target]),
                "",
                *(number(c[-1]) for c in extra.values()),
            ]
        ]
        rows += [
            [
                f"x{j}" if names is None else names[j],
                *map(number, (coefs[j], effects[j])),
                *((ratio if "ratio" in name else number)(c[j]) for name, c in extra.items()),
            ]
            for j in listed
        ]
        size = f"{self.n_rows_:,} rows, {len(coefs):,} columns ({len(used):,} used)"
        facts = [("data", size), *self._facts(target), (measure_of(self.loss_).name, self._errors(target))]
        notes = [f"{len(used) - len(listed):,} smaller effects are not listed."] * (len(listed) < len(used))
        return Sheet(self._title(target), facts, ["column", "coefficient", "per std. dev.", *extra], rows, notes)

    def _target_names(self) -> tuple[str, ...] | None:
        return getattr(self, "target_names_", None)

    def _title(self, target: int) -> str:
        names = self._target_names()
        return type(self).__name__ + f", target {names[target] if names else target}" * bool(self.target_shape_)

    def _errors(self, target: int) -> str:
        def shown(squares: Any) -> str:
            return number(measure_of(self.loss_).of(of_target(squares, target)))

        text = f"training {shown(self.training_error_)}, held-out "
        if not hasattr(self, "cv_"):
            return text + "not measured (pass cv)"
        how = "leave-one-out" if self.cv_.leave_one_out else f"{self.cv_.folds} folds"
        baseline = f"{measure_of(self.loss_).baseline} {shown(self.cv_.baseline_error)}"
        return text + f"{shown(self.held_out_error_)} ({how}), {baseline}"

    def _facts(self, target: int) -> list[tuple[str, str]]:
        """Lines of the summary that are particular to the model."""
        return []

    def _ratios(self, target: int) -> dict[str, Floats]:
        """What a unit of each column multiplies the odds or the mean by, where the link is a log."""
        if (name := measure_of(self.loss_).ratio) is None:
            return {}
        logs = np.append(np.atleast_2d(self.coef_)[target], np.atleast_1d(self.intercept_)[target])
        return {name: np.exp(np.minimum(logs, 2 * LARGEST_EXPONENT))}

    def _inference(self, target: int) -> dict[str, Floats]:
        """More columns for the summary, such as standard errors, where they are valid."""
        return {}

    def _predict(self, X: Matrix) -> Floats:
        if sp.issparse(X) or X.dtype == np.float64 or X.size <= CHUNK:
            fitted = X @ self.coef_.T
        else:  # Converted a piece at a time.
            size = max(1, CHUNK // X.shape[1])
            fitted = np.concatenate([X[first : first + size] @ self.coef_.T for first in range(0, len(X), size)])
        fitted += self.intercept_
        return np.asarray(fitted)

    def _record_held_out(self, scorer: FoldScorer, parameter: str, candidate: Floats, fits: list[Fits]) -> None:
        """Keep the held-out error of a model of one target that had only one `candidate`."""
        error, standard_error = (part[:, 0] for part in scorer.settled(scorer.scores(candidate, fits), [fits]))
        baseline = float(scorer.baseline()[0])
        self.cv_ = CrossValidation(parameter, candidate, error, standard_error, 0, baseline, scorer.count)
        self.held_out_error_ = float(error[0])

    def _record_intervals(self, folds: Folds, held_out: Callable[[], HeldOut]) -> None:
        """Keep conformal intervals, unless the model has its own and the rows have no groups or times."""
        if folds.inner or is_classifier(self):
            return
        if self.spread_ is None:
            self.spread_ = ConformalIntervals.of_rows(held_out(), getattr(self.loss_, "power", 0.0))
        elif folds.whole.source.shape.keyed:
            self.grouped_spread_ = ConformalIntervals.of_rows(held_out())

    def _folds_of_groups(self, source: Source) -> Folds | None:
        """For a model that needs no folds, except to give intervals for new groups."""
        if self.cv is not None or not source.shape.keyed or count_units(source) < 2:
            return None
        return make_folds(source, None, scalars.seed(self.random_state))

    def _record_beta(self, folds: Folds, beta: Floats, fits: list[Fits], *, scored: bool = True) -> FoldModels:
        """Become the linear model `beta`; if `scored`, with the held-out error and intervals of the folds' `fits`."""
        whole = folds.whole
        self._record(whole, beta[None, :-1].copy(), beta[-1:], beta_errors(beta[None], [whole], [whole]))
        if fits and scored:
            scorer, size = FoldScorer(folds), np.array([float(np.count_nonzero(beta[:-1]))])
            self._record_held_out(scorer, "size", size, fits)
            self._record_intervals(folds, lambda: scorer.held_out(size, fits))
        return FoldModels(fits)

    def _widen(self, narrow: Self, occupied: Occupied, shape: Shape) -> None:
        super()._widen(narrow, occupied, shape)
        self.coef_, self.x_mean_, self.x_std_ = map(occupied.spread, (self.coef_, self.x_mean_, self.x_std_))

    def _record_inner(self, fits: Fits, rest: Floats | None) -> None:
        """An inner fit of nested cross-validation needs only its coefficients."""
        self.coef_, self.intercept_ = map(self._per_target, FoldModels([fits], rest).linear(0))

    def _record(self, rowset: RowSet, coefs: Floats, intercepts: Floats, training_error: Floats) -> None:
        """Keep a fit of `row set`. The arrays have a dimension for targets."""
        moments, d = rowset.moments, coefs.shape[1]
        self.coef_, self.intercept_ = self._per_target(coefs), self._per_target(intercepts)
        self.training_error_, self.n_rows_, self.spread_ = self._per_fit(training_error), moments.rows, None
        about_mean = moments.squares[:d] / moments.weight - (0 if rowset.intercept else moments.mean[:d] ** 2)
        self.x_mean_, self.x_std_ = moments.mean[:d].copy(), np.sqrt(np.maximum(about_mean, 0))


def of_target(values: Any, target: int) -> float:
    """One target's entry of an attribute that is a number or has an entry for each target."""
    return float(values[target] if np.ndim(values) else values)
