"""Regressors from other libraries, fitted on copies of the rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from shrinkage.arrays import Floats
from shrinkage.designs.sample import Sample
from shrinkage.display.progress import task
from shrinkage.models.inputs import read_matrix, read_source
from shrinkage.models.members import Member, block_of, held_out, line_of
from shrinkage.threads import checkpoint
from shrinkage.tuning.folds import Folds, no_folds

# A foreign model counts as linear if its coefficients give its predictions for this many rows,
# to within what single precision allows.
PROBED_ROWS = 200
PROBE_TOLERANCE = 1e-5


class Foreign:
    """Fits models through `fit` and `predict` alone, on the rows as the user gave them."""

    def __init__(self, X: Any, folds: Folds) -> None:
        self._folds, self._block = folds, block_of(folds.whole.source)
        X = self._block.X if X is None else X
        self._X = X.tocsr() if sp.issparse(X) else X if hasattr(X, "shape") or isinstance(X, list) else np.asarray(X)

    def fit(self, model: Any) -> Member:
        """On all rows only."""
        fitted = self._fit(model, no_folds(self._folds.whole.source).whole)
        return Member(fitted, self._line(fitted))

    def with_folds(self, model: Any, member: Member) -> Member:
        folds, lines, predictions = self._folds, [], []
        for fold, fitted in enumerate(self._fold_fits(model)):
            if member.line is not None:
                lines.append(line_of(fitted))
            else:
                predictions.append(predict(fitted, _safe_indexing(self._X, held_out(folds, fold)[0])))
        return Member(member.model, member.line, np.array(lines) if lines else None, predictions or None)

    def _fold_fits(self, model: Any) -> Iterator[Any]:
        with task(f"Fitting {type(model).__name__} to the folds", len(self._folds.trains)) as advance:
            for train in self._folds.trains:
                yield self._fit(model, train)
                advance(1)

    def _fit(self, model: Any, sample: Sample) -> Any:
        checkpoint()
        if isinstance(model, FrozenEstimator):
            return model
        block, fitted = self._block, clone(model)
        counts = sample.counts[block.labels(sample.design.partition)] * (block.weights > 0)
        rows = np.repeat(np.arange(block.n_rows), counts.astype(np.intp))
        prefix, last = "", fitted
        while hasattr(last, "steps"):  # A pipeline hands its last step what is named for it.
            prefix, last = f"{prefix}{last.steps[-1][0]}__", last.steps[-1][1]
        extra = {}
        if (block.weights[rows] != 1).any():
            if not has_fit_parameter(last, "sample_weight"):
                raise ValueError(f"{type(last).__name__} takes no sample_weight, so it cannot fit weighted rows.")
            extra[f"{prefix}sample_weight"] = block.weights[rows]
        if block.keys is not None and has_fit_parameter(last, "groups"):
            extra[f"{prefix}groups"] = block.keys[rows]
        fitted.fit(_safe_indexing(self._X, rows), block.Y[rows, 0], **extra)
        return fitted

    def _line(self, fitted: Any) -> Floats | None:
        """Having coefficients is not enough: a model with a link function has them too."""
        if not (hasattr(fitted, "coef_") and hasattr(fitted, "intercept_") and self._folds.whole.varies.any()):
            return None
        if len(line := line_of(fitted)) != self._block.n_columns + 1:
            return None
        rows = _safe_indexing(self._X, np.unique(np.linspace(0, self._block.n_rows - 1, PROBED_ROWS).astype(np.intp)))
        X = read_matrix(rows)[0]
        size = abs(X) @ np.abs(line[:-1]) + abs(line[-1])
        return (
            line if (np.abs(X @ line[:-1] + line[-1] - predict(fitted, rows)) <= PROBE_TOLERANCE * size).all() else None
        )


def predict(model: Any, X: Any) -> Floats:
    predictions = np.asarray(model.predict(X), np.float64).ravel()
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
