"""How the model does on rows that it has not seen, gathered in bounded time and memory."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Floats, Indices, Matrix
from shrinkage.designs.source import THINNED_ROWS, spread_evenly
from shrinkage.tables import Table
from shrinkage.tabular.model import HeldOut, TableModel

LEVEL = 0.9
# Reading stops after this many cells or rows, a few seconds' work, and the page says so.
MOST_CELLS, MOST_ROWS = 30_000_000, 1_000_000
WORST_ROWS = 10
# With fewer rows than this in a band, one row moves its coverage by more than five points.
MOST_BANDS, BAND_ROWS = 5, 20


@dataclass(frozen=True)
class Miss:
    name: str
    actual: float
    predicted: float


@dataclass(frozen=True)
class Band:
    low: float
    high: float
    rows: int
    covered: float
    half_width: float

    @property
    def departure(self) -> float:
        """From the promised coverage, in standard errors."""
        return float((self.covered - LEVEL) / (LEVEL * (1 - LEVEL) / self.rows) ** 0.5)


@dataclass(frozen=True)
class Evidence:
    """An even sample of the rows read, on the scale that was fitted. The worst rows are the worst of all read."""

    actual: Floats
    predicted: Floats
    weights: Floats
    half_widths: Floats | None  # of the model's intervals, where it has any
    influence: Floats | None  # the standard deviation of each used column's part in the predictions
    worst: list[Miss]
    rmse: float
    read: int
    complete: bool

    def error_quantile(self, share: float, *, relative: bool) -> float:
        """The size that this share of the errors stays within. A relative one is a share of the actual value."""
        errors = self.predicted - self.actual
        with np.errstate(over="ignore"):
            sizes = np.abs(np.expm1(errors) if relative else errors)
        return float(np.quantile(sizes, share, weights=self.weights, method="inverted_cdf"))

    @cached_property
    def bands(self) -> list[Band]:
        """Equally many rows each, from the lowest predictions to the highest."""
        count = int(np.clip(len(self.actual) // BAND_ROWS, 1, min(MOST_BANDS, len(np.unique(self.predicted)))))
        return [self._band(rows) for rows in np.array_split(np.argsort(self.predicted, kind="stable"), count)]

    @cached_property
    def overall(self) -> Band:
        return self._band(np.arange(len(self.actual)))

    def _band(self, rows: Indices) -> Band:
        assert self.half_widths is not None
        predicted, half, weights = self.predicted[rows], self.half_widths[rows], self.weights[rows]
        covered = np.average(np.abs(self.actual[rows] - predicted) <= half, weights=weights)
        return Band(predicted.min(), predicted.max(), len(rows), covered, np.average(half, weights=weights))


def held_out_evidence(model: TableModel, table: Table) -> Evidence | None:
    """None where no row could be held out."""
    return None if model.cv_rmse_ is None else _gather(model, model.held_out(table), model.n_rows_, len(table.columns))


def tested_evidence(model: TableModel, table: Table) -> Evidence | None:
    return _gather(model, model.tested(table), table.estimated_rows, len(table.columns))


def _gather(model: TableModel, parts: Iterable[HeldOut], rows: int, columns: int) -> Evidence | None:
    most = min(MOST_ROWS, MOST_CELLS // columns)
    share = THINNED_ROWS / max(min(rows, most), 1)
    read, squares, weight, complete = 0, 0.0, 0.0, True
    kept: list[Floats] = []
    worst: list[Miss] = []
    influence = _Influence(model)
    for part in parts:
        if read >= most:
            complete = False
            break
        errors, counted = np.abs(part.actual - part.predicted), part.weights > 0
        largest = (i for i in np.argsort(-errors * counted, kind="stable")[:WORST_ROWS] if counted[i])
        worst += [Miss(part.identifiers[i], part.actual[i], part.predicted[i]) for i in largest]
        worst = heapq.nlargest(WORST_ROWS, worst, lambda miss: abs(miss.actual - miss.predicted))
        squares, weight = squares + part.weights @ errors**2, weight + part.weights.sum()
        chosen = counted & spread_evenly(np.arange(read, read := read + len(errors)), share)
        if chosen.any():
            X = model.encoding_.transform(part.rows.filter(chosen))
            influence.add(X, part.weights[chosen])
            kept.append(np.vstack([*(a[chosen] for a in (part.actual, part.predicted, part.weights)), _half(model, X)]))
    if not kept:
        return None
    actual, predicted, weights, half = np.hstack(kept)
    widths = None if np.isnan(half).any() else half
    rmse = float(squares / weight) ** 0.5
    return Evidence(actual, predicted, weights, widths, influence.deviations(), worst, rmse, read, complete)


def _half(model: TableModel, X: Matrix) -> Floats:
    """Only the width is the final model's. It is laid around a prediction that did not see the row."""
    try:
        bounds = model.model_.predict_interval(X, LEVEL)
    except (AttributeError, ValueError):  # a regressor without intervals, or too few rows for this level
        return np.full(X.shape[0], np.nan)
    return np.asarray((bounds[:, 1] - bounds[:, 0]) / 2)


class _Influence:
    """Running moments of each table column's part in the predictions, about the first row's."""

    def __init__(self, model: TableModel) -> None:
        self.parts, self.origin, self.weight = None, None, 0.0
        self.sums = np.zeros((2, len(model.columns_)))
        if (coef := getattr(model.model_, "coef_", None)) is not None:
            places = {name: k for k, name in enumerate(model.columns_)}
            owners = [places[source] for source in model.encoding_.outputs.sources]
            self.parts = sp.csr_array((coef, (np.arange(len(coef)), owners)), shape=(len(coef), len(places)))

    def add(self, X: Matrix, weights: Floats) -> None:
        if self.parts is not None:
            values = (X @ self.parts).toarray() if sp.issparse(X) else X @ self.parts
            self.origin = values[0].copy() if self.origin is None else self.origin
            values -= self.origin
            self.sums += weights @ values, weights @ values**2
            self.weight += weights.sum()

    def deviations(self) -> Floats | None:
        if self.parts is None:
            return None
        mean, square = self.sums / self.weight
        return np.asarray(np.sqrt(np.maximum(square - mean**2, 0)))
