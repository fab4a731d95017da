"""Training on altered copies of the rows, with no copy of a held-out row among the training rows.

Folds are made of the original rows. Each training side then gains its own rows' copies and the held-out side gains
none, so tuning, held-out errors and prediction intervals all speak of new, unaltered rows.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self, TypeAlias

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_array, check_is_fitted

from shrinkage import scalars
from shrinkage.arrays import Indices, Matrix
from shrinkage.designs.block import Block
from shrinkage.designs.cluster import is_dask
from shrinkage.designs.design import describe_non_finite
from shrinkage.designs.rowset import RowSet
from shrinkage.designs.source import Memory, make_block
from shrinkage.ensembles.base import Ensemble
from shrinkage.ensembles.foreign import fit_with
from shrinkage.ensembles.members import classifies, is_native, read_for
from shrinkage.models.base import Model
from shrinkage.models.bayesian import BayesianRegression
from shrinkage.models.classifier import tag_as_classifier
from shrinkage.models.inputs import read_matrix, require_same_columns
from shrinkage.runtime.memory import require_memory
from shrinkage.tuning.folds import make_folds, no_folds

Transform: TypeAlias = Callable[[Matrix], Matrix]

# Besides its fitted attributes, these are the fitted model's own.
_DELEGATED = ("credible_interval", "explain", "predict_interval", "sensitivity", "summary")


class Augmented(MetaEstimatorMixin, RegressorMixin, BaseEstimator):
    """`model`, trained on the rows and on one copy of them for each of `transforms`.

    Parameters
    ----------
    model : regressor or classifier
        Its `cv` (or that of a pipeline's steps) refers to the original rows. Leave-one-out would leave a row's copies
        in, so `cv=None` means 10 folds.
    transforms : callable or sequence of callables
        Functions from an array X to an altered X of the same shape. A copy has its original's targets, weight,
        offset and group.

    Attributes
    ----------
    model_ : regressor
        The fitted model. Its attributes and methods, such as `coef_` and `predict_interval`, are found here too.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had any.
    """

    def __init__(self, model: Any, transforms: Transform | Sequence[Transform]) -> None:
        self.model, self.transforms = model, transforms

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None) -> Self:
        transforms = self._checked_transforms()
        if is_dask(X):
            raise ValueError("Augmented keeps its copies in memory, so it cannot take a Dask collection.")
        model = clone(self.model)
        if isinstance(model, Ensemble):
            model._require_one_link(offset)
        originals, several = read_for(model, X, y, sample_weight, groups, offset)
        assert isinstance(originals, Memory)
        last = model
        while isinstance(last, Pipeline):
            last = last[-1]
        everything = _with_copies(originals, transforms, shared=is_native(last))
        if isinstance(model, Model):
            pairs = _pairs(model, originals, everything) if _holds_rows_out(model) else None
            folds = no_folds(everything) if pairs is None else make_folds(everything, pairs, 0)
            model.fit_folds(folds, several=several)
            if hasattr(model, "grouped_spread_") and not originals.shape.keyed:  # Only copies were grouped.
                del model.grouped_spread_
        else:
            for tuner in _tuners(model):
                tuner.set_params(cv=_pairs(tuner, originals, everything))
            block, classes = everything.block, originals.shape.classes
            targets = block.Y if several else block.Y[:, 0]
            targets = targets if classes is None else np.array(classes)[targets.astype(np.intp)]
            fit_with(model, block.X, targets, block.weights, offset=block.offset)
        self.__dict__.pop("feature_names_in_", None)
        self.model_, self.n_features_in_ = model, originals.shape.columns
        if originals.shape.names is not None:
            self.feature_names_in_ = np.array(originals.shape.names, dtype=object)
        return self

    save, score = Model.save, Model.score

    def predict(self, X: Any, **asked: Any) -> Any:
        return self._ask("predict", X, asked)

    @available_if(lambda self: hasattr(self.model, "predict_proba"))
    def predict_proba(self, X: Any, **asked: Any) -> Any:
        return self._ask("predict_proba", X, asked)

    @available_if(lambda self: hasattr(self.model, "decision_function"))
    def decision_function(self, X: Any, **asked: Any) -> Any:
        return self._ask("decision_function", X, asked)

    def _ask(self, method: str, X: Any, asked: dict[str, Any]) -> Any:
        check_is_fitted(self, "model_")
        if not isinstance(self.model_, Model):  # It was given arrays, so it knows no column names.
            X, names = read_matrix(X)
            require_same_columns(self, X.shape[1], names)
        return getattr(self.model_, method)(X, **asked)

    def __getattr__(self, name: str) -> Any:
        if name in _DELEGATED or (name.endswith("_") and not name.startswith("_")):
            if "model_" in vars(self):
                return getattr(self.model_, name)
            if name in _DELEGATED:
                check_is_fitted(self, "model_")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.model, BaseEstimator):
            inner = get_tags(self.model)
            tags.input_tags.sparse = inner.input_tags.sparse
            tags.target_tags.multi_output = inner.target_tags.multi_output
            tags.target_tags.positive_only = inner.target_tags.positive_only
        if classifies(self.model):
            tag_as_classifier(tags)
        return tags

    def _checked_transforms(self) -> list[Transform]:
        if isinstance(self.model, type) or not (hasattr(self.model, "fit") and hasattr(self.model, "predict")):
            raise ValueError(f"model must be a regressor, such as Ridge(), not {self.model!r}.")
        given = [self.transforms] if callable(self.transforms) else self.transforms
        # A generator would be empty at the second fit.
        if not isinstance(given, list | tuple) or any(isinstance(t, type) or not callable(t) for t in given):
            raise ValueError(f"transforms must be a list of functions of X, such as [Rotate(10)], not {given!r}.")
        return list(given)


def _with_copies(originals: Memory, transforms: list[Transform], *, shared: bool) -> Memory:
    """The originals and then each transform's copies. Keys tie a copy to its original, should a model make folds.

    With `shared`, a row and its copies divide its weight. That changes no penalized fit, and with
    `Shape.copies` it keeps posteriors, standard errors, AIC and BIC from taking copies for new observations.
    """
    block, shape, times = originals.block, originals.shape, len(transforms) + 1
    require_memory(2 * times * (block.X.size + block.Y.size), f"Holding the rows {times:,} times over")
    if found := block.first_non_finite():
        raise ValueError(describe_non_finite(found, shape.names))
    parts = [block.X]
    for transform in transforms:
        name = getattr(transform, "__name__", repr(transform))
        altered = transform(block.X.copy())  # It may work in place.
        if np.shape(altered) != block.X.shape:
            raise ValueError(f"The transform {name} must keep X's shape {block.X.shape}, not {np.shape(altered)}.")
        parts.append(check_array(altered, accept_sparse="csr", input_name=f"from the transform {name}"))
    X = sp.vstack(list(map(sp.csr_array, parts)), format="csr") if any(map(sp.issparse, parts)) else np.vstack(parts)
    origin = np.tile(block.positions, times)
    keys = origin if block.keys is None else block.keys[origin]
    weights = block.weights[origin] / (times if shared else 1)
    stacked = make_block(X, block.Y[origin], weights, np.arange(len(origin)), keys)
    stacked = stacked.with_offset(None if block.offset is None else block.offset[origin])
    keyed = shape.keyed or times > 1
    return Memory(stacked, replace(shape, rows=len(origin), sparse=sp.issparse(X), keyed=keyed, copies=times))


def _pairs(model: Any, originals: Memory, everything: Memory) -> list[tuple[Indices, Indices]]:
    """The model's folds of the originals, with their copies added to each training side."""
    seed = scalars.seed(getattr(model, "random_state", None))
    folds = model._folds(originals) if isinstance(model, Ensemble) else make_folds(originals, model.cv, seed)
    _refuse_inner_folds(model)
    block, starts = originals.block, np.arange(0, everything.shape.rows, originals.shape.rows)
    return [
        (np.add.outer(starts, _rows(train, block)).ravel(), _rows(test, block))
        for train, test in zip(folds.trains, folds.tests, strict=True)
    ]


def _rows(rowset: RowSet, block: Block) -> Indices:
    return np.repeat(block.positions, rowset.counts[block.labels(rowset.design.partition)].astype(np.intp))


def _holds_rows_out(model: Any) -> bool:
    if not hasattr(model, "cv"):
        return False
    # The evidence chooses a prior without folds, but then only folds can show that copies have not misled it.
    return (
        model.cv is not None or not isinstance(model, Model) or isinstance(model, BayesianRegression) or model._tunes()
    )


def _parts(values: Iterable[Any]) -> Iterator[Any]:
    """The estimators among some parameters, and in their lists."""
    for value in values:
        if isinstance(value, BaseEstimator):
            yield value
        elif isinstance(value, list | tuple):
            yield from _parts(value)


def _tuners(model: Any) -> Iterator[Any]:
    """The model if it makes folds, or else its outermost parts that do, such as a pipeline's steps."""
    if _holds_rows_out(model):
        yield model
    else:
        for part in _parts(model.get_params(deep=False).values()):
            yield from _tuners(part)


def _refuse_inner_folds(model: Any) -> None:
    """A part that is handed one fold's rows cannot be told which of them are copies."""
    for part in _parts(model.get_params(deep=False).values()):
        shares_folds = isinstance(model, Ensemble) and is_native(part)
        if not shares_folds and (inner := next(_tuners(part), None)) is not None:
            raise ValueError(
                f"{type(inner).__name__} would make its own folds inside {type(model).__name__}'s and part copies "
                f"from their originals; put Augmented inside {type(model).__name__} instead."
            )
