"""Paths of any loss, as the models ask for them: windows of strengths in, fits out. `continuation.py` solves them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.rowset import RowSet, prepare
from shrinkage.display.progress import task
from shrinkage.losses.base import Loss
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.solvers.base import PathSolver, Solution
from shrinkage.solvers.fits import Fits, joined
from shrinkage.solvers.newton.continuation import POLISHED, Continuation, Window
from shrinkage.solvers.newton.likelihood import Panel
from shrinkage.solvers.newton.separation import require_finite_optimum
from shrinkage.solvers.plan import Method, Plan

# A window's strengths lie within this ratio of its first. It has at most so many, and so many coefficients in all.
WINDOW_RATIO, MOST_STRENGTHS, MOST_COEFFICIENTS = 0.45, 8, 4_000_000
# Passes over a stream are dear, so its windows are longer.
STREAMED_RATIO, MOST_STREAMED = 0.3, 14


class NewtonSolver(PathSolver):
    def __init__(self, rowsets: Sequence[RowSet], penalty: Penalty, plan: Plan) -> None:
        super().__init__(rowsets, penalty, plan)
        prepare(rowsets, cross=False)
        self._path = Continuation(rowsets, penalty, plan)
        self._outputs = self.loss.outputs
        self.null_fits = self._as_fits(self._path.null_models, unpenalized=True)

    @property
    def loss(self) -> Loss:
        return self._path.likelihood.loss

    def change_loss(self, loss: Loss) -> None:
        """Go on from the latest fits, under a loss with another parameter."""
        self._path.change_loss(loss)

    def null_curvature(self) -> float:
        return self._path.curvature

    def gradient_at_lam_max(self) -> Floats:
        terms, noise = self.penalty.terms(self.whole), 1e-12 * self._path.lengths[0, :-1] * self._path.scales[0] ** 0.5
        gradient = self._path.norm.for_screening(self._path.terms.at(0), self._path.first_gradient)[:, :-1]
        return np.asarray(terms.dual_norms(gradient) * ~terms.free * (np.abs(gradient) > noise))

    def solve(self, lams: Floats) -> list[Fits]:
        parts: list[list[Fits]] = []
        with task("Following the path", len(lams)) as advance:
            for some in self._windows(lams):
                for lam in self._stops_before(some[0]):
                    self._path.advance(np.array([lam]), tol=1.0)
                fits = self._as_fits(window := self._path.advance(some), unpenalized=not some[0])
                if self.plan.job.refit:
                    values = self._path.refits(window.columns, window.values)
                    refits = self._as_fits(window._replace(values=values), unpenalized=not some[0])
                    fits = [replace(each, refits=refit) for each, refit in zip(fits, refits, strict=True)]
                parts.append([each.compact() for each in fits])
                advance(len(some))
        return [joined(each, axis=0) for each in zip(*parts, strict=True)]

    def _windows(self, lams: Floats) -> Iterator[Floats]:
        in_memory = self.whole.source.block is not None
        ratio, most = (WINDOW_RATIO, MOST_STRENGTHS) if in_memory else (STREAMED_RATIO, MOST_STREAMED)
        rows = self.whole.source.shape.rows * (in_memory and self.plan.method is not Method.NEWTON)
        each = len(self.rowsets) * self._outputs * max(len(self.whole.norms) + 1, rows)
        most = min(most, max(1, MOST_COEFFICIENTS // each))
        while len(lams):
            count = min(most, np.count_nonzero(lams >= ratio * lams[0]))
            yield lams[:count]
            lams = lams[count:]

    def _stops_before(self, lam: float) -> Floats:
        """Working sets must approach a weak L1 penalty gradually, or nearly every column would violate it."""
        l1 = self._path.terms.l1[0, :-1]
        if self.plan.method is not Method.NEWTON_WORKING_SETS or not l1.any():
            return np.empty(0)
        top = float((self.gradient_at_lam_max()[:, l1 > 0] / l1[l1 > 0]).max())
        stops = min(top, self._path.latest.lam) * WINDOW_RATIO ** np.arange(1, 20)
        return np.asarray(stops[stops > lam])

    def _as_fits(self, window: Window, *, unpenalized: bool) -> list[Fits]:
        columns, values, gaps = window
        if self._outputs > 1:  # What all classes share changes no probability, so it is taken out where it is free.
            free = self._path.terms.free[: len(values), None, None, np.append(columns, -1)] | unpenalized
            free[..., :-1] &= self.penalty.matrix is None and self.penalty.bounds is None
            values = values - free * values.mean(axis=2, keepdims=True)
        levels = np.stack([values[..., -1], np.zeros(values.shape[:-1])], axis=1)
        gaps = np.repeat(gaps[..., None], self._outputs, axis=2)
        centre = self._path.likelihood.centre
        return [
            Fits(columns, v[..., :-1], gap, centre, level) for v, gap, level in zip(values, gaps, levels, strict=True)
        ]

    def gradients(self, fits: Fits) -> Floats:
        """Scaled so that their squares compare with the deviance as a least-squares gradient's do with its error."""
        null = self.null_fits[0].levels[0][..., None]
        squares = self._path.rows(np.empty(0, np.intp)).total(partial(_residual_squares, self.loss, null))[0]
        scale = max(squares / self._outputs / (2 * self._path.nulls[0]), 1e-300) ** 0.5
        return np.asarray(self._path.alone_at(np.inf, _with_levels(fits)).latest.sums.gradient[0, :, :-1] / scale)

    def finish(self, lams: Floats, fits: Fits) -> Solution:
        """Polish the fit to all rows, and see whether its optimum is finite."""
        rough, refit = fits, self.plan.job.refit
        arrived = len(self.rowsets) == 1 and self._path.latest.lam == lams[0] and not refit
        alone = self._path if arrived else self._path.alone_at(lams[0], _with_levels(fits))
        if not refit and np.count_nonzero(fits.values) < self.plan.descent_beyond / 2:
            fits = self._as_fits(alone.advance(lams[:1], tol=POLISHED), unpenalized=not lams[0])[0]
        value = float(alone.latest.sums.value[0])
        if self.loss.link != "identity" and (not lams[0] or self._path.terms.free[0, :-1].any()):
            moves = np.abs(fits.dense() - rough.dense()).max(axis=(0, 1))
            require_finite_optimum(self.loss, self.whole, value / self._path.nulls[0], moves)
        return Solution(fits, fits.intercepts()[0], np.full(self._outputs, 2 * value / self.whole.weight))


def _with_levels(fits: Fits) -> Floats:
    return np.concatenate([fits.dense(), fits.levels[0][..., None]], axis=2)


def _residual_squares(loss: Loss, v: Floats, panel: Panel) -> list[Floats]:
    return [(loss.evaluate(panel.y, panel.predictors(v)).gradient[0] ** 2 @ panel.weights[0]).sum()]
