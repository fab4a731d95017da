"""Any regressor fitted on shared folds: ours from the folds' summaries, and others on copies of the rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.block import Block
from shrinkage.designs.design import Sample
from shrinkage.designs.source import Memory, Source, make_block
from shrinkage.display.progress import task
from shrinkage.models.base import FoldModels, LinearModel, Model
from shrinkage.models.inputs import read_matrix, read_source
from shrinkage.threads import checkpoint
from shrinkage.tuning.folds import Folds, no_folds, of_cells
from shrinkage.tuning.lines import line_errors
from shrinkage.tuning.nesting import inner_folds, rehearsal
from shrinkage.tuning.stacking import products_of_lines, products_of_rows, stand_in_folds

# A foreign model counts as linear if its coefficients give its predictions for this many rows,
# to within what single precision allows.
PROBED_ROWS = 200
PROBE_TOLERANCE = 1e-5
# Cross-products cannot tell predictions apart whose difference has less than this share of the squares.
SAME_PREDICTIONS = 1e-12


def is_native(model: Any) -> bool:
    """Whether a model is linear in X and can be fitted from folds' summaries."""
    if hasattr(model, "_members_are_native"):
        return bool(model._members_are_native())
    return isinstance(model, LinearModel) and type(model).fit is Model.fit


def line_of(model: Any) -> Floats:
    """A fitted linear model's coefficients and then its intercept."""
    coef = model.coef_.toarray() if sp.issparse(model.coef_) else model.coef_
    return np.append(coef, model.intercept_).astype(np.float64)


def lines_of(fitted: FoldModels) -> Floats:
    """(folds, d + 1)."""
    return np.array([np.append(*fitted.linear(fold)) for fold in range(len(fitted.fits))])


def mean_line(sample: Sample) -> Floats:
    """The line of the model that uses no column."""
    return np.append(np.zeros(len(sample.norms)), sample.moments.centre[:, -1].sum())


@dataclass(frozen=True)
class Member:
    """A model fitted to all rows, with what its fits to the folds left behind."""

    model: Any
    line: Floats | None  # None unless it is linear in X
    fold_lines: Floats | None = None  # (folds, d + 1)
    fold_predictions: list[Floats] | None = None  # for each fold's held-out rows, where there are no lines

    def predictions(self, folds: Folds, fold: int) -> Floats:
        if self.fold_predictions is not None:
            return self.fold_predictions[fold]
        assert self.fold_lines is not None
        block, line = block_of(folds.whole.source), self.fold_lines[fold]
        columns, zero = np.flatnonzero(line[:-1]), np.zeros((2, len(line)))
        return np.asarray(block.project(held_out(folds, fold)[0], columns, zero, line[columns, None])[:, 0] + line[-1])

    def errors(self, folds: Folds) -> Floats:
        """Mean squared, on each fold's held-out rows."""
        if self.fold_lines is not None:
            return line_errors(self.fold_lines, folds.trains, folds.tests)
        sides = (held_out(folds, fold) for fold in range(len(folds.tests)))
        squares = (((y - self.predictions(folds, k)) ** 2, weights) for k, (_, y, weights) in enumerate(sides))
        return np.array([np.average(values, weights=weights) for values, weights in squares])


def block_of(source: Source) -> Block:
    if source.block is None:
        raise ValueError("Only this library's linear models can be members when the data is not in memory.")
    return source.block


def held_out(folds: Folds, fold: int) -> tuple[Indices, Floats, Floats]:
    """The rows, targets and weights that judge a fold."""
    block = block_of(folds.whole.source)
    weights = folds.tests[fold].selection.weights(block)
    rows = np.flatnonzero(weights)
    return rows, block.Y[rows, 0], weights[rows]


def fit_native(model: Any, folds: Folds) -> Member:
    """Each fold is fitted at the strength or size that all the folds chose."""
    fitted = clone(model)
    fold_models = fitted.fit_folds(folds)
    return Member(fitted, line_of(fitted), lines_of(fold_models))


def fit_nested(model: Any, folds: Folds, seed: int) -> Member:
    """Each fold chooses its own strength or size, from its training rows alone."""
    member = fit_native(model, folds)
    if hasattr(model, "_tunes") and not model._tunes():
        return member
    inners = (inner_folds(folds, fold, seed) for fold in range(len(folds.trains)))
    lines = [
        mean_line(train) if inner is None else line_of(fit_native(model, rehearsal(inner)).model)
        for inner, train in zip(inners, folds.trains, strict=True)
    ]
    return Member(member.model, member.line, np.array(lines))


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


def fit_combiner(combiner: Any, folds: Folds, members: Sequence[Member], *, rehearse: bool = False) -> FoldModels:
    """Fit to a column of out-of-fold predictions for each member. A rehearsal leaves out the combiner's own folds.

    Members that predict alike may still differ in their coefficients, so rounding must not choose among them. All but
    the first are hidden, unless the combiner gives weight even to a column of zeros.
    """

    def fit(hidden: Mask) -> FoldModels:
        data = stand_in_folds(products, folds)
        if hidden.any():
            data = _with_zeros(data, hidden)
        fitted: FoldModels = combiner.fit_folds(Folds(data.whole, rehearsal=True) if rehearse else data)
        return fitted

    products = _out_of_fold_products(folds, members)
    repeats = _repeats(np.sum(products, axis=0))
    fitted = fit(repeats)
    return fit(np.zeros_like(repeats)) if combiner.coef_[repeats].any() else fitted


def _repeats(products: Floats) -> Mask:
    """From the cross-products of [1 P y], the members that predict what an earlier one does."""
    cross = products[1:-1, 1:-1]
    squares = cross.diagonal() + cross.diagonal()[:, None]
    return np.asarray(np.tril(squares - 2 * cross <= SAME_PREDICTIONS * (squares + products[-1, -1]), -1).any(axis=1))


def _with_zeros(folds: Folds, columns: Mask) -> Folds:
    source, design = folds.whole.source, folds.whole.design
    block = block_of(source)
    zeroed = Memory(make_block(np.where(columns, 0, block.X), block.Y, block.weights, block.positions), source.shape)
    shape = len(folds.trains), len(folds.whole.counts)
    trains, tests = (np.reshape([each.counts for each in side], shape) for side in (folds.trains, folds.tests))
    return of_cells(zeroed, design.partition, trains, tests)


def _out_of_fold_products(folds: Folds, members: Sequence[Member]) -> list[Floats]:
    if all(member.fold_lines is not None for member in members):
        return products_of_lines(np.array([member.fold_lines for member in members]), folds)
    products = []
    for fold, train in enumerate(folds.trains):
        (_, y, weights), centre = held_out(folds, fold), train.moments.centre[:, -1]
        values = np.column_stack([*(member.predictions(folds, fold) for member in members), y])
        products.append(products_of_rows(values - centre[0] - centre[1], weights))
    return products


def is_finite_matrix(X: Any) -> bool:
    try:
        block = read_source(X, np.zeros(np.shape(X)[0]))[0].block
    except (ValueError, TypeError, IndexError):
        return False
    return block is not None and bool(np.isfinite(block.X.data if sp.issparse(block.X) else block.X).all())


def blank(X: Any) -> Any:
    """Zeros in the shape of rows that only the members can read. They carry the folds."""
    return sp.csr_array((*np.shape(X), 1)[:2]) if np.ndim(X) else X
