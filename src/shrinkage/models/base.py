"""What every model shares: fitting from arrays, sources or folds."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import RegressorTags

from shrinkage import scalars
from shrinkage.arrays import Floats
from shrinkage.designs.block import Block
from shrinkage.designs.cluster import is_dask
from shrinkage.designs.pairing import require_same_order
from shrinkage.designs.source import Shape, Source
from shrinkage.files import FilePath
from shrinkage.losses.base import Loss
from shrinkage.losses.squared import SQUARED
from shrinkage.models.hints import Hints
from shrinkage.models.inputs import (
    paired_rows,
    read_source,
    require_offset_width,
)
from shrinkage.models.occupied import Occupied
from shrinkage.runtime.threads import interruptible
from shrinkage.solvers.fits import Fits
from shrinkage.tuning.folds import Folds, make_folds, no_folds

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
        """R², or for classes the share of rows that are predicted rightly. Rows are paired as in `fit`."""
        X, y, sample_weight = paired_rows(self, X, y, sample_weight)
        values = y, self.predict(X), sample_weight
        y, predictions, sample_weight = (value.compute() if is_dask(value) else value for value in values)
        metric = accuracy_score if is_classifier(self) else r2_score
        return float(metric(y, predictions, sample_weight=sample_weight))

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
        """Fit a blank copy and take its attributes, so that a failed or interrupted fit leaves the model as it was."""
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
