"""Fitting any regressor to an encoded table, and keeping what predicts each row without having seen it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from shrinkage.arrays import Floats, Indices, Matrix
from shrinkage.designs.block import Block
from shrinkage.designs.design import Sample, Selection
from shrinkage.designs.source import Source, join_each
from shrinkage.models.base import Model
from shrinkage.tables.batch import Header
from shrinkage.tables.encoding import Encoding
from shrinkage.tuning.folds import DEFAULT_FOLDS, ByKey, Folds, of_cells

PER_COLUMN = ("penalty_weights", "shrink_toward", "prior_mean", "prior_variance")


@dataclass(frozen=True)
class FoldFit:
    """One fold's held-out rows, and a fit that did not see them."""

    test: Selection
    encoding: Encoding
    predict: Callable[[Matrix], Floats]


def linear(coef: Floats, intercept: float, X: Matrix) -> Floats:
    return np.asarray(X @ coef + intercept)


def ordered_folds(count: int | None, source: Source) -> Folds:
    """Cut the rows into periods by their keys. Each period but the first is predicted from all those before it."""
    thinned = source.shape.thinned
    (times,) = source.reduce_thinned(lambda block: [block.keys[thinned(block)]], join_each)
    periods = (count or DEFAULT_FOLDS) + 1
    ends = np.unique(np.quantile(times, np.arange(1, periods) / periods, method="lower"))
    ends = np.append(ends[ends < times.max()], np.inf)
    if len(ends) < 2:
        raise ValueError("Nearly all rows have the same time, so they cannot be cut into ordered folds.")
    cells = len(ends)
    return of_cells(source, ByKey(ends, np.arange(cells)), np.tri(cells)[:-1], np.eye(cells)[1:])


def fit_on_folds(model: Any, folds: Folds, encoding: Encoding) -> list[FoldFit]:
    """Fit the model to all rows, and return each fold's fit."""
    if isinstance(model, Model):
        found = model.fit_folds(folds)
        tests = folds.usable().tests
        if hasattr(model, "coef_") and len(found.fits) == len(tests):
            pairs = (found.linear(k) for k in range(len(tests)))
            predictors = [partial(linear, coefs[0], intercepts[0]) for coefs, intercepts in pairs]
            return [FoldFit(test.selection, encoding, each) for test, each in zip(tests, predictors, strict=True)]
    else:
        _fit_foreign(model, folds.whole)
    folds = folds.usable()
    return [refit_fold(model, folds, k, encoding) for k in range(len(folds.tests))]


def refit_fold(model: Any, folds: Folds, fold: int, encoding: Encoding) -> FoldFit:
    """A copy of the model, tuned and fitted on one fold's training rows alone."""
    fresh = clone(model)
    if isinstance(fresh, Model):
        fresh.fit_folds(folds.inside(fold))
    else:
        _fit_foreign(fresh, folds.trains[fold])
    predict = partial(linear, fresh.coef_, fresh.intercept_) if is_linear(fresh) else fresh.predict
    return FoldFit(folds.tests[fold].selection, encoding, predict)


def is_linear(model: Any) -> bool:
    return isinstance(model, Model) and hasattr(model, "coef_")


def _fit_foreign(model: Any, sample: Sample) -> None:
    block = sample.source.block
    assert block is not None
    weights = sample.selection.weights(block)
    rows = np.flatnonzero(weights)
    extra = {} if (weights[rows] == 1).all() else {"sample_weight": weights[rows]}
    if extra and not has_fit_parameter(model, "sample_weight"):
        raise ValueError(f"{type(model).__name__} takes no sample_weight, so it cannot be fitted with weights.")
    model.fit(block.X[rows], block.Y[rows, 0], **extra)


def held_out_rows(fits: list[FoldFit], block: Block) -> Iterator[tuple[FoldFit, Indices]]:
    """Each fold that holds out some of the block's rows, with those rows."""
    for fit in fits:
        if len(rows := np.flatnonzero(fit.test.weights(block))):
            yield fit, rows


def by_encoded_names(model: Any, encoding: Encoding) -> Any:
    """A copy of the model in whose per-column options a table's column stands for all its encoded columns."""
    fresh = clone(model)
    if not isinstance(fresh, Model):
        return fresh
    for name, value in fresh.get_params(deep=False).items():
        if name in PER_COLUMN:
            setattr(fresh, name, _spread(name, value, encoding))
        elif name == "bounds" and isinstance(value, tuple | list):
            fresh.bounds = tuple(_spread(name, side, encoding) for side in value)
        elif name == "models" and isinstance(value, tuple | list):
            fresh.models = [by_encoded_names(m, encoding) if isinstance(m, Model) else m for m in value]
    return fresh


def _spread(option: str, value: Any, encoding: Encoding) -> Any:
    value = value.to_dict() if hasattr(value, "to_dict") and all(isinstance(k, str) for k in value.to_dict()) else value
    if not isinstance(value, Mapping):
        return value
    groups = [(encoded_names(option, key, encoding), entry) for key, entry in value.items()]
    # One level's own entry overrides its column's.
    return {name: entry for names, entry in sorted(groups, key=lambda group: -len(group[0])) for name in names}


def encoded_names(option: str, name: str, encoding: Encoding) -> list[str]:
    """The encoded columns that a user means by a column of the table, or by one encoded column."""
    outputs, own = encoding.outputs, tuple(column.name for column in encoding.columns)
    known = Header(tuple(dict.fromkeys(own + outputs.names)), f"For {option}, the table")
    name = known.names[known.locate([str(name)])[0]]
    if name not in own:
        return [name]
    if not (names := [output for output, source in zip(outputs.names, outputs.sources, strict=True) if source == name]):
        column = encoding.columns[own.index(name)]
        raise ValueError(f"{option} names {name!r}, which is left out of the fit ({column.role}: {column.reason}).")
    return names
