"""Regressors from other libraries, fitted on copies of the rows."""

import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.rowset import RowSet
from shrinkage.display.progress import task
from shrinkage.ensembles.members import Member, beta_of, block_of, held_out, is_native
from shrinkage.models.inputs import read_matrix, read_source
from shrinkage.runtime.threads import checkpoint
from shrinkage.tuning.folds import Folds, no_folds

# A foreign model counts as linear if its coefficients give its predictions for this many rows,
# to within what single precision allows.
PROBED_ROWS = 200
PROBE_TOLERANCE = 1e-5


class Foreign:
    """Fits models through `fit` and `predict` alone, on the rows as the user gave them."""

    def __init__(self, X: Any, folds: Folds) -> None:
        self._folds, self._block = folds, block_of(folds.whole.source)
        self._classes = folds.whole.source.shape.classes
        X = self._block.X if X is None else X
        self._X = X.tocsr() if sp.issparse(X) else X if hasattr(X, "shape") or isinstance(X, list) else np.asarray(X)

    def fit(self, model: Any) -> Member:
        """On all rows only."""
        fitted = self._fit(model, no_folds(self._folds.whole.source).whole)
        return Member(fitted, self._beta(fitted))

    def with_folds(self, model: Any, member: Member) -> Member:
        folds, betas, predictions = self._folds, [], []
        for fold, fitted in enumerate(self.fold_fits(model)):
            if member.beta is not None:
                betas.append(beta_of(fitted))
            else:
                rows = held_out(folds, fold)[0]
                means = means_of(fitted, _safe_indexing(self._X, rows), self._offset(rows), self._classes)
                predictions.append(means[:, 0] if means.shape[1] == 1 else means)
        return Member(member.model, member.beta, np.array(betas) if betas else None, predictions or None)

    def fold_fits(self, model: Any) -> Iterator[Any]:
        with task(f"Fitting {type(model).__name__} to the folds", len(self._folds.trains)) as advance:
            for train in self._folds.trains:
                yield self._fit(model, train)
                advance(1)

    def _fit(self, model: Any, rowset: RowSet) -> Any:
        checkpoint()
        if isinstance(model, FrozenEstimator):
            return model
        block, fitted = self._block, clone(model)
        counts = rowset.counts[block.labels(rowset.design.partition)] * (block.weights > 0)
        rows = np.repeat(np.arange(block.n_rows), counts.astype(np.intp))
        weights, keys = block.weights[rows], None if block.keys is None else block.keys[rows]
        fit_with(fitted, _safe_indexing(self._X, rows), block.Y[rows, 0], weights, keys, self._offset(rows))
        return fitted

    def _offset(self, rows: Indices) -> Floats | None:
        offset = self._block.offset
        return offset if offset is None else offset[rows, 0] if offset.shape[1] == 1 else offset[rows]

    def _beta(self, fitted: Any) -> Floats | None:
        """Having coefficients is not enough: a model with a link function has them too."""
        if self._classes is not None or self._block.offset is not None:
            return None
        if not (hasattr(fitted, "coef_") and hasattr(fitted, "intercept_") and self._folds.whole.varies.any()):
            return None
        if len(beta := beta_of(fitted)) != self._block.n_columns + 1:
            return None
        rows = _safe_indexing(self._X, np.unique(np.linspace(0, self._block.n_rows - 1, PROBED_ROWS).astype(np.intp)))
        X = read_matrix(rows)[0]
        size = abs(X) @ np.abs(beta[:-1]) + abs(beta[-1])
        return (
            beta if (np.abs(X @ beta[:-1] + beta[-1] - predict(fitted, rows)) <= PROBE_TOLERANCE * size).all() else None
        )


def fit_with(model: Any, X: Any, y: Any, weights: Floats, groups: Any = None, offset: Any = None) -> None:
    """Fit, handing the weights, groups and offset on to the parts that take them, with or without metadata routing."""
    extra = {} if (weights == 1).all() else _routed(model, "sample_weight", weights)
    if (weights != 1).any() and not extra:
        raise ValueError(f"{type(_final(model)[1]).__name__} takes no sample_weight, so it cannot fit weighted rows.")
    extra |= {} if groups is None else _routed(model, "groups", groups)
    if offset is not None:
        if not has_fit_parameter(model, "offset"):
            raise ValueError(f"{type(model).__name__} takes no offset; for an exposure, fit rates with it as weights.")
        extra["offset"] = offset
    with config_context(enable_metadata_routing=False):
        model.fit(X, y, **extra)


def _final(model: Any) -> tuple[str, Any]:
    """The regressor inside pipelines and searches, and the prefix that takes a parameter of `fit` to it."""
    if hasattr(model, "steps"):
        prefix, last = _final(model.steps[-1][1])
        return f"{model.steps[-1][0]}__{prefix}", last
    inner = getattr(model, "estimator", None) or getattr(model, "regressor", None)
    return ("", model) if inner is None or has_fit_parameter(model, "sample_weight") else _final(inner)


def _routed(model: Any, name: str, values: Any) -> dict[str, Any]:
    prefix, last = _final(model)
    if name == "groups" and last is not model and not has_fit_parameter(last, name):
        if hasattr(model, "steps"):
            step, inner = model.steps[-1]
            return {f"{step}__{key}": values for key in _routed(inner, name, values)}
        return {name: values} if hasattr(getattr(model, "cv", None), "split") else {}  # A search's own splitter.
    takes_any = name == "sample_weight" and any(
        each.kind is each.VAR_KEYWORD for each in inspect.signature(last.fit).parameters.values()
    )
    return {prefix + name: values} if takes_any or has_fit_parameter(last, name) else {}


def means_of(model: Any, X: Any, offset: Any = None, classes: Any = None) -> Any:
    """(rows, outputs): any fitted model's predictions, or its probabilities less the first of two classes."""
    if is_native(model):
        return model._means(X, offset)
    given = {} if offset is None else {"offset": offset}
    if given and not has_fit_parameter(model, "offset"):
        raise ValueError(f"The member {type(model).__name__} takes no offset.")
    if classes is None:
        return _finite(model, model.predict(X, **given)).reshape(-1, 1)
    if (own := list(model.classes_)) not in (list(classes), list(range(len(classes)))):
        raise ValueError(f"The member {type(model).__name__} has {len(own)} classes that are not those of the target.")
    return _finite(model, model.predict_proba(X, **given))[:, len(classes) == 2 :]


def predict(model: Any, X: Any) -> Floats:
    return _finite(model, model.predict(X)).ravel()


def _finite(model: Any, values: Any) -> Floats:
    predictions = np.asarray(values, np.float64)
    if not np.isfinite(predictions).all():
        raise ValueError(f"The member {type(model).__name__} predicted NaN or infinity.")
    return predictions


def is_finite_matrix(X: Any) -> bool:
    try:
        block = read_source(X, np.zeros(np.shape(X)[0]))[0].block
    except (ValueError, TypeError, IndexError):
        return False
    return block is not None and bool(np.isfinite(block.X.data if sp.issparse(block.X) else block.X).all())


def blank(X: Any) -> Any:
    """Zeros in the shape of rows that only the members can read. They carry the folds."""
    return sp.csr_array((*np.shape(X), 1)[:2]) if np.ndim(X) else X
