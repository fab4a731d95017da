"""A fit as a function from encoded rows to predicted means, and such functions scored on the rows they held out."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from sklearn.utils import get_tags

from shrinkage.arrays import Floats, Matrix
from shrinkage.designs.block import Block
from shrinkage.designs.rowset import Selection
from shrinkage.designs.source import Source, add_each
from shrinkage.ensembles.members import classifies
from shrinkage.losses.base import Loss
from shrinkage.runtime.memory import require_memory
from shrinkage.tables import Encoding
from shrinkage.tabular.metrics import Metrics

# (rows, outputs), for a unit of exposure. Two classes have one output, the positive one's probability.
Means: TypeAlias = Callable[[Matrix], Floats]


@dataclass(frozen=True)
class FoldFit:
    """One fold's held-out rows, and a fit that did not see them."""

    test: Selection
    encoding: Encoding
    means: Means


def model_means(model: Any, X: Matrix) -> Floats:
    X = as_taken_by(model, X)
    if not classifies(model):
        return np.asarray(model.predict(X), np.float64).reshape(-1, *getattr(model, "target_shape_", ()) or (1,))
    probabilities = np.asarray(model.predict_proba(X), np.float64)
    return probabilities[:, 1:] if probabilities.shape[1] == 2 else probabilities


def linear_means(loss: Loss, coefs: Floats, intercepts: Floats, X: Matrix) -> Floats:
    return loss.mean((X @ np.atleast_2d(coefs).T + intercepts).T).T


def at_least(floor: Any, means: Means, X: Matrix) -> Floats:
    return np.asarray(np.maximum(means(X), floor))


def exposed(means: Floats, block: Block, rows: Any = slice(None)) -> Floats:
    """For these rows' own exposures."""
    return means if block.offset is None else np.asarray(means * np.exp(block.offset[rows]))


def as_taken_by(model: Any, X: Any) -> Any:
    """X, made dense for a model that takes no sparse matrix."""
    if not sp.issparse(X) or (hasattr(model, "__sklearn_tags__") and get_tags(model).input_tags.sparse):
        return X
    require_memory(X.shape[0] * X.shape[1], f"The dense matrix that {type(model).__name__} takes")
    return X.toarray()


def fold_scores(loss: Loss, fits: Sequence[FoldFit], source: Source) -> list[Metrics]:
    """Each fit's on its own held-out rows, in one pass over a source in the fits' encoding."""
    return source.reduce(partial(_of_block, loss, [(fit.test, fit.means) for fit in fits]), add_each) if fits else []


def pooled(scores: Sequence[Metrics]) -> Metrics:
    total: Metrics = reduce(operator.add, scores)
    return total


def _of_block(loss: Loss, fits: list[tuple[Selection, Means]], block: Block) -> list[Metrics]:
    scores = []
    for test, means in fits:
        rows = np.flatnonzero(weights := test.weights(block))
        predicted = exposed(means(block.X[rows]), block, rows) if len(rows) else np.empty((0, loss.outputs))
        scores.append(Metrics.of(loss, block.Y[rows, 0], predicted, weights[rows]))
    return scores
