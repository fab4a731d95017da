"""How the model does on rows that it has not seen, gathered in bounded time and memory."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Floats, Indices, Matrix
from shrinkage.designs.source import THINNED_ROWS, spread_evenly
from shrinkage.ensembles.base import Ensemble
from shrinkage.ensembles.mixtures import deviances
from shrinkage.inference.conformal import ConformalIntervals
from shrinkage.models.classifier import all_probabilities
from shrinkage.tables import Batch, Table
from shrinkage.tabular.held_out import HeldOutBatch
from shrinkage.tabular.means import pooled
from shrinkage.tabular.metrics import Metrics
from shrinkage.tabular.model import TableModel

LEVEL = 0.9
# Reading stops after this many cells or rows, a few seconds' work, and the page says so.
MOST_CELLS, MOST_ROWS = 30_000_000, 1_000_000
WORST_ROWS = 10
# Rows kept as read, to tell where most of a column's values lie.
SAMPLED_ROWS = 2000
# With fewer rows than this in a band, one row moves its coverage by more than five points.
MOST_BANDS, BAND_ROWS = 5, 20


@dataclass(frozen=True)
class Miss:
    name: str
    deviance: float
    actual: float  # for classes, the number of the row's own
    predicted: float  # for classes, the number of the most probable
    probability: float = np.nan  # that was given to the row's own class


@dataclass(frozen=True)
class Coverage:
    low: float
    high: float
    rows: int
    covered: float
    below: float  # how far the average interval reaches from its prediction
    above: float

    @property
    def departure(self) -> float:
        """From the promised coverage, in standard errors."""
        return float((self.covered - LEVEL) / (LEVEL * (1 - LEVEL) / self.rows) ** 0.5)


@dataclass(frozen=True)
class Diagnostics:
    """An even sample of the rows read, on the scale that was fitted. The worst rows are the worst of all read."""

    actual: Floats
    predicted: Floats
    weights: Floats
    bounds: Floats | None  # (rows, 2): the model's intervals, where it has any
    influence: Floats | None  # the standard deviation of each used column's part in the predictions
    worst: list[Miss]
    scores: Metrics  # of all rows read
    read: int
    complete: bool
    sample: list[Batch]  # fewer rows still, as they were read

    def error_quantile(self, share: float, *, relative: bool) -> float:
        """The size that this share of the errors stays within. A relative one is a share of the actual value."""
        errors = self.predicted - self.actual
        with np.errstate(over="ignore"):
            sizes = np.abs(np.expm1(errors) if relative else errors)
        return float(np.quantile(sizes, share, weights=self.weights, method="inverted_cdf"))

    @cached_property
    def bands(self) -> list[Coverage]:
        """Equally many rows each, from the lowest predictions to the highest."""
        count = int(np.clip(len(self.actual) // BAND_ROWS, 1, min(MOST_BANDS, len(np.unique(self.predicted)))))
        return [self._band(rows) for rows in np.array_split(np.argsort(self.predicted, kind="stable"), count)]

    @cached_property
    def overall(self) -> Coverage:
        return self._band(np.arange(len(self.actual)))

    def _band(self, rows: Indices) -> Coverage:
        assert self.bounds is not None
        actual, predicted, (lower, upper) = self.actual[rows], self.predicted[rows], self.bounds[rows].T
        each = (lower <= actual) & (actual <= upper), lower - predicted, upper - predicted
        covered, below, above = np.average(each, axis=1, weights=self.weights[rows])
        return Coverage(predicted.min(), predicted.max(), len(rows), covered, below, above)


def held_out_diagnostics(model: TableModel, table: Table) -> Diagnostics | None:
    """None where no row could be held out."""
    return None if model.cv_error_ is None else _gather(model, model.held_out(table), model.n_rows_, len(table.columns))


def tested_diagnostics(model: TableModel, table: Table) -> Diagnostics | None:
    return _gather(model, model.tested(table), table.estimated_rows, len(table.columns))


def _gather(model: TableModel, parts: Iterable[HeldOutBatch], rows: int, columns: int) -> Diagnostics | None:
    most = min(MOST_ROWS, MOST_CELLS // columns)
    share = THINNED_ROWS / max(min(rows, most), 1)
    read, complete, sums = 0, True, list[Metrics]()
    kept: list[list[Floats]] = []
    worst: list[Miss] = []
    sample: list[Batch] = []
    influence = _Influence(model)
    for part in parts:
        if read >= most:
            complete = False
            break
        counted = part.weights > 0
        worst = heapq.nlargest(WORST_ROWS, worst + _worst(model, part), lambda miss: miss.deviance)
        sums = [pooled([*sums, Metrics.of(model.loss_, part.actual, part.predicted, part.weights)])]
        positions = np.arange(read, read := read + len(counted))
        chosen, few = (counted & spread_evenly(positions, s) for s in (share, SAMPLED_ROWS / max(min(rows, most), 1)))
        sample += [part.rows.filter(few)] if few.any() else []
        if chosen.any():
            X = model.encoding_.transform(part.rows.filter(chosen))
            influence.add(X, part.weights[chosen])
            rows_kept = [a[chosen] for a in (part.actual, part.predicted, part.weights)]
            kept.append([*rows_kept, _bounds(model.model_, X, part.predicted[chosen])])
    if not kept:
        return None
    actual, predicted, weights, bounds = map(np.concatenate, zip(*kept, strict=True))
    known = None if np.isnan(bounds).any() else bounds
    return Diagnostics(
        actual, predicted, weights, known, influence.deviations(), worst, sums[0], read, complete, sample
    )


def _worst(model: TableModel, part: HeldOutBatch) -> list[Miss]:
    errors, counted = deviances(model.loss_, part.actual, part.predicted), part.weights > 0

    def miss(i: int) -> Miss:
        row = part.identifiers[i], errors[i], part.actual[i]
        if model.target_classes_ is None:
            return Miss(*row, part.predicted[i])
        (probabilities,) = all_probabilities(part.predicted[i].reshape(1, -1))
        return Miss(*row, probabilities.argmax(), probabilities[int(part.actual[i])])

    return [miss(i) for i in np.argsort(-errors * counted, kind="stable")[:WORST_ROWS] if counted[i]]


def _bounds(model: Any, X: Matrix, predicted: Floats) -> Floats:
    """The final model's intervals, laid around predictions that did not see their rows."""
    try:
        grouped = getattr(model, "grouped_spread_", None)
        spread = grouped if grouped is not None and grouped.supports(LEVEL) else model.spread_
        if isinstance(spread, ConformalIntervals):  # These follow from the prediction alone.
            return spread.bounds(predicted[:, None], LEVEL)[:, 0]
        return np.asarray(model.predict_interval(X, LEVEL) + (predicted - model.predict(X))[:, None])
    except (AttributeError, ValueError):  # a model without intervals, or too few rows for this level
        return np.full((X.shape[0], 2), np.nan)


class _Influence:
    """Running moments of each table column's part in the linear predictors, about the first row's."""

    def __init__(self, model: TableModel) -> None:
        self.model, self.weight = model, 0.0
        self.origin: Floats | None = None
        self.sums = np.zeros((2, model.loss_.outputs, len(model.columns_)))

    def _parts(self, X: Matrix) -> Floats | None:
        """(rows, outputs, columns), each but for a constant; None for a model that does not split by column."""
        model, inner = self.model, self.model.model_
        if (coef := getattr(inner, "coef_", None)) is None:
            splits = hasattr(inner, "explain") and not isinstance(inner, Ensemble) and not model.encoding_.coded
            return model._parts(X).reshape(-1, *self.sums.shape[1:]) if splits else None
        places = {name: k for k, name in enumerate(model.columns_)}
        entries = np.arange(X.shape[1]), [places[source] for source in model.encoding_.outputs.sources]
        parts = (X @ sp.csr_array((w, entries), shape=(len(w), len(places))) for w in np.atleast_2d(coef))
        return np.stack([part.toarray() if sp.issparse(part) else part for part in parts], axis=1)

    def add(self, X: Matrix, weights: Floats) -> None:
        if (values := self._parts(X)) is not None:
            if values.shape[1] > 1:  # What all classes share moves no probability.
                values -= values.mean(axis=1, keepdims=True)
            self.origin = values[0].copy() if self.origin is None else self.origin
            values -= self.origin
            self.sums += np.tensordot(weights, values, 1), np.tensordot(weights, values**2, 1)
            self.weight += weights.sum()

    def deviations(self) -> Floats | None:
        """For the class that each column moves most."""
        if self.origin is None:
            return None
        mean, square = self.sums / self.weight
        return np.asarray(np.sqrt(np.maximum(square - mean**2, 0)).max(axis=0))
