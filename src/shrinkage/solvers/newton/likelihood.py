"""The loss summed over rows, with its derivatives, for many fits in one pass.

A fit's coefficients have the shape (outputs, columns + 1), with the intercept last. Its `owner` is the number of its
row set. The user's weights and Newton's working weights meet only here.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from shrinkage.arrays import Floats, Indices, Matrix
from shrinkage.designs.block import Block
from shrinkage.designs.dense import MOVE
from shrinkage.designs.panels import scaled_gram, times, transposed_times, weighted_gram
from shrinkage.designs.rowset import RowSet, Selection
from shrinkage.designs.source import Source, add_each
from shrinkage.losses.base import Curvature, Loss
from shrinkage.runtime.memory import require_memory
from shrinkage.runtime.threads import checkpoint, parallel_map, spans, thread_count

# Linear predictors for each panel, the limits on its rows, and the predictors whose loss is found at a time, in cache.
PANEL_PREDICTORS, FEWEST_ROWS, MOST_ROWS, CACHED_PREDICTORS = 400_000, 512, 5000, 40_000
# Up to this many numbers, panels of rows in memory are kept between passes.
KEPT_NUMBERS = 40_000_000
# An exponential and its companions take as long as this many multiply-adds.
LOSS_COST = 200


class Panel(NamedTuple):
    X: Matrix  # (rows, columns + 1)
    y: Floats
    offset: Floats | None  # (1 or outputs, rows)
    weights: Floats  # (row sets, rows)

    def predictors(self, v: Floats) -> Floats:
        eta = times(self.X, v)
        return eta if self.offset is None else np.add(eta, self.offset, out=eta)


class Sums(NamedTuple):
    """`Evaluation` over the rows, with one entry for each fit. The gradient is in the coefficients."""

    value: Floats
    gradient: Floats
    conjugate: Floats


@dataclass(frozen=True)
class Likelihood:
    """All that a pass needs, in a form that can travel to the blocks."""

    loss: Loss
    selections: Sequence[Selection]
    centre: Floats  # (2, d)
    rest: Floats | None  # X·rest joins the offset
    far_from_zero: bool  # whether products must centre X first

    @classmethod
    def of(cls, loss: Loss, rowsets: Sequence[RowSet], rest: Floats | None) -> "Likelihood":
        whole = rowsets[0]
        centre = whole.moments.centre[:, : len(whole.norms)]
        if whole.source.shape.sparse:  # A mean beyond the standard deviation shows that most entries are stored.
            centre = centre * (np.abs(centre[0]) * whole.weight**0.5 > whole.norms)
        selections, far = [rowset.selection for rowset in rowsets], whole.centre_for_products is not None
        return cls(loss, selections, np.ascontiguousarray(centre), rest, far)

    def panel(self, block: Block, columns: Indices, rows: slice) -> Panel:
        offset = None if block.offset is None else block.offset[rows].T
        if self.rest is not None:
            used = np.flatnonzero(self.rest)
            shift = block.project(np.arange(rows.start, rows.stop), used, 0 * self.centre, self.rest[used, None]).T
            offset = shift if offset is None else offset + shift
        weights = np.array([selection.weights(block, rows) for selection in self.selections])
        return Panel(block.panel(rows, columns, self.centre), block.Y[rows, 0], offset, weights)

    def sums(self, owners: Indices, v: Floats, panel: Panel) -> list[Floats]:
        value, residuals, conjugate = self.residuals(owners, v, panel)
        return [value, transposed_times(panel.X, residuals), conjugate]

    def residuals(self, owners: Indices, v: Floats, panel: Panel) -> list[Floats]:
        """`sums`, with the weighted residuals in place of the gradient."""
        residuals, value, bound = panel.predictors(v), np.empty(len(v)), np.empty(len(v))
        for some in spans(len(v), residuals.size // CACHED_PREDICTORS):
            weights, found = panel.weights[owners[some]], self.loss.evaluate(panel.y, residuals[some])
            value[some] = np.vecdot(found.value, weights)
            bound[some] = np.inf if found.conjugate is None else np.vecdot(found.conjugate, weights)
            np.multiply(found.gradient, weights[:, None], out=residuals[some])
        return [value, residuals, bound]

    def curvature(self, owners: Indices, v: Floats, panel: Panel) -> Curvature:
        (diagonal, coupling), weights = self.loss.curvature(panel.y, panel.predictors(v)), panel.weights[owners, None]
        return Curvature(diagonal * weights, None if coupling is None else coupling * np.sqrt(weights))

    def hessians(self, owners: Indices, v: Floats, coordinates: list[Indices], panel: Panel) -> list[Floats]:
        (diagonals, couplings), hessians = self.curvature(owners, v, panel), []
        for k, flat in enumerate(coordinates):
            outputs, columns = np.divmod(flat, v.shape[-1])
            hessian = np.zeros((len(flat),) * 2)
            if couplings is not None:
                hessian -= scaled_gram(panel.X, columns, couplings[k], outputs)
            for output in np.unique(outputs):
                own = slice(*np.searchsorted(outputs, [output, output + 1]))
                hessian[own, own] += weighted_gram(panel.X, columns[own], diagonals[k, output])
            hessians.append(hessian)
        return hessians


class Restricted:
    """A likelihood on some columns of a source. `fits` is about how many a pass will serve."""

    def __init__(self, likelihood: Likelihood, source: Source, columns: Indices, fits: int) -> None:
        self.likelihood, self.source, self.columns = likelihood, source, columns
        shape, predictors = source.shape, fits * likelihood.loss.outputs
        height = min(max(PANEL_PREDICTORS // predictors, FEWEST_ROWS), MOST_ROWS)
        self._height = max(height, len(columns)) if shape.sparse else height  # Each panel has a whole gradient.
        self._work = shape.rows * predictors * (LOSS_COST + 2 * len(columns))
        self._kept: list[Panel] | None = None
        if (block := source.block) is not None:
            numbers = 2 * block.X.size if shape.sparse else shape.rows * len(columns)
            if numbers + shape.rows * len(likelihood.selections) <= KEPT_NUMBERS:
                make = partial(likelihood.panel, block, columns)
                self._kept = parallel_map(make, _runs(block, self._height), MOVE * numbers)

    def sharpened(self) -> "Restricted":
        rows = copy.copy(self)
        rows.likelihood = replace(self.likelihood, loss=self.likelihood.loss.sharpened())
        return rows

    def total(self, function: Callable[[Panel], list[Any]], work: float = 0) -> list[Any]:
        """The sums over all panels."""
        if self._kept is not None:
            return _total(function, self._kept, work + self._work)
        return self.source.reduce(partial(_over_block, self.likelihood, self.columns, self._height, function), add_each)

    def evaluate(self, owners: Indices, v: Floats) -> Sums:
        return Sums(*self.total(partial(self.likelihood.sums, owners, v)))

    def evaluate_all_columns(self, owners: Indices, v: Floats) -> Sums:
        """The same with a gradient for every column of X, for the KKT check."""
        function = partial(_all_columns, self.likelihood, self.columns, self._height, self._kept, owners, v)
        return Sums(*self.source.reduce(function, add_each))

    def hessians(self, owners: Indices, v: Floats, coordinates: list[Indices]) -> list[Floats]:
        """Each fit's, among some of its flattened coefficients."""
        size = sum(len(each) ** 2 for each in coordinates)
        require_memory(4 * size, f"Newton's method on {max(map(len, coordinates)):,} coefficients")
        function = partial(self.likelihood.hessians, owners, v, coordinates)
        return self.total(function, self.source.shape.rows * size)

    def hessian_products(self, owners: Indices, v: Floats) -> Callable[[Indices, Floats], Floats]:
        """A function from some of these fits, and a vector for each, to its product with that fit's Hessian."""
        curvature = partial(self.likelihood.curvature, owners, v)
        known = {id(panel): curvature(panel) for panel in self._kept or ()}

        def product(some: Indices, vectors: Floats, panel: Panel) -> list[Floats]:
            diagonal, coupling = known.get(id(panel)) or curvature(panel)
            ours = Curvature(diagonal[some], None if coupling is None else coupling[some])
            return [transposed_times(panel.X, ours.times(times(panel.X, vectors)))]

        return lambda some, vectors: np.asarray(self.total(partial(product, some, vectors))[0])

    def by_row(self, function: Callable[[Panel], Floats]) -> Floats:
        """For rows in memory: results whose last axis is for a panel's rows, joined."""
        return np.concatenate(self.total(lambda panel: [[function(panel)]])[0], axis=-1)


def _runs(block: Block, height: int) -> list[slice]:
    count = -(-block.n_rows // height)
    return spans(block.n_rows, count + count % 2 * (block.n_rows > FEWEST_ROWS))  # Two threads get equal shares.


def _total(function: Callable[[Any], list[Any]], items: Sequence[Any], work: float) -> list[Any]:
    def of_span(span: slice) -> list[Any]:
        with np.errstate(over="ignore", invalid="ignore"):  # The line search rejects a step that overflows.
            return reduce(add_each, map(function, items[span]))

    checkpoint()
    return reduce(add_each, parallel_map(of_span, spans(len(items), thread_count(work)), work))


def _over_block(
    likelihood: Likelihood, columns: Indices, height: int, function: Callable[[Panel], list[Any]], block: Block
) -> list[Any]:
    work = block.n_rows * (LOSS_COST + MOVE * len(columns))
    return _total(lambda rows: function(likelihood.panel(block, columns, rows)), _runs(block, height), work)


def _all_columns(
    likelihood: Likelihood,
    columns: Indices,
    height: int,
    kept: list[Panel] | None,
    owners: Indices,
    v: Floats,
    block: Block,
) -> list[Floats]:
    def of_panel(panel: Panel) -> list[Any]:
        value, residuals, conjugate = likelihood.residuals(owners, v, panel)
        return [value, [residuals], conjugate]

    value, parts, conjugate = (
        _over_block(likelihood, columns, height, of_panel, block)
        if kept is None
        else _total(of_panel, kept, block.n_rows * v.size)
    )
    residuals = np.concatenate(parts, axis=-1).reshape(-1, block.n_rows)
    gradient = np.empty((len(residuals), block.n_columns + 1))
    gradient[:, -1], centre = residuals.sum(axis=1), likelihood.centre
    if likelihood.far_from_zero:
        gradient[:, :-1] = block.correlate(residuals, centre)
    else:
        gradient[:, :-1] = block.correlate(residuals, None)
        centred = slice(-1) if centre[0].all() else np.flatnonzero(centre[0])
        gradient[:, centred] -= np.outer(gradient[:, -1], np.append(centre[0], 0)[centred])
    return [value, gradient.reshape(*v.shape[:2], -1), conjugate]
