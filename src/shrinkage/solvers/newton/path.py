"""Paths of any loss by proximal Newton: all folds advance together, a window of strengths at a time.

The penalty's terms come from the user's weights, once for each fold. Each window is solved on working sets, and a
KKT check of the other columns then adds any violators.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.rowset import RowSet, prepare
from shrinkage.display.progress import task
from shrinkage.losses.base import Loss
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.penalties.terms import Terms
from shrinkage.runtime.threads import parallel_map
from shrinkage.solvers.base import PathSolver, Solution
from shrinkage.solvers.fits import Fits, joined
from shrinkage.solvers.newton.descent_step import descent_step
from shrinkage.solvers.newton.gram_step import GramStep
from shrinkage.solvers.newton.iteration import Iterates, Stepper, minimize
from shrinkage.solvers.newton.krylov_step import krylov_step
from shrinkage.solvers.newton.likelihood import LOSS_COST, Likelihood, Panel, Restricted, Sums
from shrinkage.solvers.newton.norms import norm_of
from shrinkage.solvers.newton.null_model import FLAT, column_lengths, null_start
from shrinkage.solvers.newton.screening import kkt_check
from shrinkage.solvers.newton.separation import require_finite_optimum
from shrinkage.solvers.plan import FOLD_CHECKS, Method, Plan

# A window's strengths lie within this ratio of its first. It has at most so many, and so many coefficients in all.
WINDOW_RATIO, MOST_STRENGTHS, MOST_COEFFICIENTS = 0.45, 8, 4_000_000
# Passes over a stream are dear, so its windows are longer.
STREAMED_RATIO, MOST_STREAMED = 0.3, 14
# The final fit is taken to this gap, which costs a round or two more.
POLISHED = 1e-13
# A path is extrapolated by at most this many times its last move.
FURTHEST = 1.5


class Reached(NamedTuple):
    """Each row set's fit at one strength."""

    lam: float
    v: Floats  # (row sets, outputs, d + 1)
    sums: Sums

    def on(self, columns: Indices, owners: Indices) -> tuple[Floats, Sums]:
        """Starts for some fits, on some columns."""
        v, gradient = (each[..., np.append(columns, -1)][owners] for each in (self.v, self.sums.gradient))
        return v, Sums(self.sums.value[owners], gradient, self.sums.conjugate[owners])


class NewtonSolver(PathSolver):
    def __init__(self, rowsets: Sequence[RowSet], penalty: Penalty, plan: Plan) -> None:
        super().__init__(rowsets, penalty, plan)
        assert plan.job.loss is not None
        prepare(rowsets, cross=False)
        self.loss, whole, d = plan.job.loss, self.whole, len(self.whole.norms)
        self._likelihood = Likelihood.of(self.loss, rowsets, penalty.rest)
        self._everything = np.arange(len(rowsets))
        self._weights = np.array([rowset.weight for rowset in rowsets])
        self._gram_step = GramStep(plan.shared_up_to)
        self._restricted: Restricted | None = None

        reach = np.inf if whole.intercept else 0.0
        terms = np.array([penalty.terms(rowset) for rowset in rowsets]).swapaxes(0, 1)
        self._terms = Terms(*map(_with_intercept, terms, (0.0, 0.0, -reach, reach)))  # (row sets, d + 1)
        self._norm = norm_of(penalty.norm(d))
        self._shape = len(rowsets), self.loss.outputs, d + 1

        v, self._curvature = null_start(self._likelihood, rowsets)
        self._lengths = self._curvature**0.5 * column_lengths(self._likelihood, rowsets, penalty.matrix)
        self._fit_null_models(v)

    def _fit_null_models(self, v: Floats) -> None:
        """Intercepts alone, which gaps are measured against; and then the free columns too, where a path starts."""
        least = FLAT * self._curvature * self.loss.unit**2 * self._weights
        sums, gradient = self._rows(np.empty(0, np.intp)).evaluate(self._everything, v[..., -1:]), np.zeros(self._shape)
        gradient[..., -1:], self._nulls = sums.gradient, np.maximum(sums.value, least)
        self._earlier = self._latest = Reached(np.inf, v, sums._replace(gradient=gradient))
        intercepts = np.broadcast_to(np.arange(self._shape[2]) == self._shape[2] - 1, self._shape)
        self.null_fits = self._as_fits(*self._window(np.zeros(1), intercepts, tol=POLISHED))
        self._nulls = np.maximum(self._latest.sums.value, least)
        self._restart(np.inf, self._latest.v)
        free = np.broadcast_to(self._terms.free[:, None], self._shape)
        if free[..., :-1].any() and self.penalty.matrix is None:
            self._window(np.zeros(1), free)
            self._restart(np.inf, self._latest.v)
        self._first_gradient = self._latest.sums.gradient[0]

    def _restart(self, lam: float, v: Floats) -> None:
        used = np.flatnonzero(v[..., :-1].any(axis=(0, 1)))
        sums = self._rows(used).evaluate_all_columns(self._everything, v[..., np.append(used, -1)])
        self._earlier = self._latest = Reached(lam, v, sums)

    @property
    def _scales(self) -> Floats:
        """The null losses, but no more than bounded gradients could explain: one wild target must not excuse errors."""
        return np.asarray(np.minimum(self._nulls, self.loss.largest_gradient**2 / 2 * self._weights))

    def null_curvature(self) -> float:
        return self._curvature

    def gradient_at_lam_max(self) -> Floats:
        terms, noise = self.penalty.terms(self.whole), 1e-12 * self._lengths[0, :-1] * self._scales[0] ** 0.5
        gradient = self._norm.for_screening(self._terms.at(0), self._first_gradient)[:, :-1]
        return np.asarray(terms.dual_norms(gradient) * ~terms.free * (np.abs(gradient) > noise))

    def solve(self, lams: Floats) -> list[Fits]:
        parts: list[list[Fits]] = []
        with task("Following the path", len(lams)) as advance:
            for window in self._windows(lams):
                for lam in self._stops_before(window[0]):
                    self._window(np.array([lam]), tol=1.0)
                columns, values, gaps = self._window(window)
                fits = self._as_fits(columns, values, gaps)
                if self.plan.job.refit:
                    refits = self._as_fits(columns, self._refits(columns, values), gaps)
                    fits = [replace(each, refits=refit) for each, refit in zip(fits, refits, strict=True)]
                parts.append([each.compact() for each in fits])
                advance(len(window))
        return [joined(each, axis=0) for each in zip(*parts, strict=True)]

    def _windows(self, lams: Floats) -> Iterator[Floats]:
        in_memory = self.whole.source.block is not None
        ratio, most = (WINDOW_RATIO, MOST_STRENGTHS) if in_memory else (STREAMED_RATIO, MOST_STREAMED)
        rows = self.whole.source.shape.rows * (in_memory and self.plan.method is not Method.NEWTON)
        most = min(most, max(1, MOST_COEFFICIENTS // (self._shape[0] * self._shape[1] * max(self._shape[2], rows))))
        while len(lams):
            count = min(most, np.count_nonzero(lams >= ratio * lams[0]))
            yield lams[:count]
            lams = lams[count:]

    def _stops_before(self, lam: float) -> Floats:
        """Working sets must approach a weak L1 penalty gradually, or nearly every column would violate it."""
        l1 = self._terms.l1[0, :-1]
        if self.plan.method is not Method.NEWTON_WORKING_SETS or not l1.any():
            return np.empty(0)
        top = float((self.gradient_at_lam_max()[:, l1 > 0] / l1[l1 > 0]).max())
        stops = min(top, self._latest.lam) * WINDOW_RATIO ** np.arange(1, 20)
        return np.asarray(stops[stops > lam])

    def _window(self, lams: Floats, only: Mask | None = None, *, tol: float = 0.0) -> tuple[Indices, Floats, Floats]:
        """Columns, coefficients (row sets, strengths, outputs, columns + 1) and gaps. `only` fixes the others."""
        count, screened = len(lams), self.plan.method is Method.NEWTON_WORKING_SETS and only is None
        allowed = np.broadcast_to(self._terms.movable[:, None], self._shape) if only is None else only
        if screened:
            allowed = allowed & (self._norm.whole(self._latest.v != 0) | (self._terms.l1 == 0)[:, None])
            allowed |= self._promising(self._gradients_ahead(lams[-1]), self._everything, lams[-1], allowed)[0]
        owners, all_lams = np.repeat(self._everything, count), np.tile(lams, len(allowed))
        to_go = np.tile(np.arange(count)[::-1], len(allowed))  # the strengths that follow each fit's
        rows = self._rows(_columns_of(allowed), len(owners))
        v, sums = self._latest.on(rows.columns, owners)
        predicted = self._coefficients_ahead(rows.columns, owners, all_lams)
        while True:
            iterates = self._iterates(rows, owners, all_lams, allowed, v, sums, predicted)
            solutions, gaps = minimize(iterates, self._stepper(iterates), tol or self.plan.job.tol, owners == 0)
            v, places, last = iterates.shaped(solutions), np.append(rows.columns, -1), to_go == 0
            if not screened:
                reached, gradient = iterates.shaped(iterates.v[last]), iterates.shaped(iterates.sums.gradient[last])
                sums = Sums(iterates.sums.value[last], self._spread(gradient, places), iterates.sums.conjugate[last])
                break
            checked = (owners == 0) | (to_go % FOLD_CHECKS == 0)
            sums = rows.evaluate_all_columns(owners[checked], v[checked])
            more, violated = self._promising(sums.gradient, owners[checked], all_lams[checked], allowed)
            if not violated:
                reached, sums = v[last], Sums(*(part[last[checked]] for part in sums))
                break
            allowed, narrow = allowed | more, rows.columns
            rows = self._rows(_columns_of(allowed), len(owners))
            predicted = np.zeros((*v.shape[:2], len(rows.columns) + 1))
            predicted[..., np.append(np.searchsorted(rows.columns, narrow), -1)] = v
            v, sums = predicted, rows.evaluate(owners, predicted)
        self._earlier, self._latest = self._latest, Reached(lams[-1], self._spread(reached, places), sums)
        return rows.columns, v.reshape(len(allowed), count, *v.shape[1:]), gaps.reshape(-1, count)

    def _spread(self, values: Floats, places: Indices) -> Floats:
        spread = np.zeros(self._shape)
        spread[..., places] = values
        return spread

    def _gradients_ahead(self, lam: float) -> Floats:
        """Gradients are nearly linear in lam, which ranks the columns that may enter."""
        latest, earlier = self._latest, self._earlier
        reach = (latest.lam - lam) / (earlier.lam - latest.lam) if lam < latest.lam < earlier.lam else 0.0
        return latest.sums.gradient + min(reach, FURTHEST) * (latest.sums.gradient - earlier.sums.gradient)

    def _coefficients_ahead(self, columns: Indices, owners: Indices, lams: Floats) -> Floats:
        """Coefficients are nearly linear in log lam."""
        latest, earlier = self._latest, self._earlier
        v = latest.on(columns, owners)[0]
        if not 0 < lams[-1] < latest.lam < earlier.lam:
            return v
        reach = np.log(latest.lam / lams) / np.log(earlier.lam / latest.lam)
        return np.asarray(v + reach.clip(0, FURTHEST)[:, None, None] * (v - earlier.on(columns, owners)[0]) * (v != 0))

    def _promising(self, gradients: Floats, owners: Indices, lams: Floats | float, allowed: Mask) -> tuple[Mask, bool]:
        """The KKT check: the columns to admit, and whether any outside the working sets violates its penalty."""
        ends, lams = np.searchsorted(owners, np.arange(len(allowed) + 1)), np.broadcast_to(lams, owners.shape)

        def check(k: int) -> tuple[Mask, bool]:
            own, sizes = slice(ends[k], ends[k + 1]), self._lengths[k] * self._scales[k] ** 0.5
            return kkt_check(self._norm, gradients[own], lams[own], self._terms.at(k), sizes, allowed[k])

        admitted, violated = zip(*parallel_map(check, range(len(allowed)), LOSS_COST * gradients.size), strict=True)
        return np.array(admitted), any(violated)

    def _iterates(
        self, rows: Restricted, owners: Indices, lams: Floats, allowed: Mask, v: Floats, sums: Sums, predicted: Floats
    ) -> Iterates:
        places, outputs = np.append(rows.columns, self._shape[2] - 1), self._shape[1]
        kept = allowed[..., places].reshape(len(allowed), -1)
        terms = Terms(*(np.tile(part[:, places], outputs) for part in self._terms)).only(kept).at(owners)
        v, gradient, predicted = (each.reshape(len(v), -1).copy() for each in (v, sums.gradient, predicted))
        quadratic = None
        if (matrix := self.penalty.matrix) is not None:
            overhang = np.zeros(matrix.shape[1]) if self.penalty.overhang is None else self.penalty.overhang
            quadratic = np.column_stack([matrix[:, rows.columns], matrix @ overhang]), lams * self._weights[owners]
        units = np.tile(self._lengths[:, places], outputs)[owners], self._nulls[owners], self._scales[owners]
        start = v, sums._replace(gradient=gradient), predicted
        return Iterates(rows, owners, lams, self._norm.flat(places, outputs), terms, *units, quadratic, *start)

    def _rows(self, columns: Indices, fits: int = 1) -> Restricted:
        if self._restricted is None or not np.array_equal(self._restricted.columns, columns):
            self._restricted = None  # Its panels go before the new ones come.
            self._restricted = Restricted(self._likelihood, self.whole.source, columns, fits)
        return self._restricted

    def _stepper(self, iterates: Iterates) -> Stepper:
        if np.count_nonzero(iterates.terms.movable, axis=1).max() <= self.plan.descent_beyond:
            return self._gram_step
        return krylov_step if self.plan.method is Method.NEWTON_KRYLOV else descent_step

    def _refits(self, columns: Indices, values: Floats) -> Floats:
        """For the relaxed lasso: the unpenalized fit on the coefficients that each solution uses."""
        refits, rows, places = values.copy(), self._rows(columns), np.append(columns, -1)
        used = self._norm.at(places).whole(values != 0) | (self._terms.l1[:, None, None, places] == 0)
        allowed, step, zeros = np.zeros(self._shape, bool), GramStep(), np.zeros(len(values))
        for k in range(values.shape[1]):
            unchanged = (used[:, k - 1] == used[:, k]).all(axis=(1, 2), keepdims=True) & (k > 0)
            v, allowed[..., places] = np.where(unchanged, refits[:, k - 1], values[:, k]), used[:, k]
            iterates = self._iterates(rows, self._everything, zeros, allowed, v, rows.evaluate(self._everything, v), v)
            refits[:, k] = iterates.shaped(minimize(iterates, step, self.plan.job.tol, self._everything == 0)[0])
        return refits

    def _as_fits(self, columns: Indices, values: Floats, gaps: Floats) -> list[Fits]:
        if self._shape[1] > 1:  # What all classes share changes no probability, so it is taken out where it is free.
            free = self._terms.free[:, None, None, np.append(columns, -1)] | (
                self._latest.lam == 0 and len(gaps[0]) == 1
            )
            free[..., :-1] &= self.penalty.matrix is None and self.penalty.bounds is None
            values = values - free * values.mean(axis=2, keepdims=True)
        levels = np.stack([values[..., -1], np.zeros(values.shape[:-1])], axis=1)
        gaps = np.repeat(gaps[..., None], self._shape[1], axis=2)
        centre = self._likelihood.centre
        return [
            Fits(columns, v[..., :-1], gap, centre, level) for v, gap, level in zip(values, gaps, levels, strict=True)
        ]

    def change_loss(self, loss: Loss) -> None:
        """Go on from the latest fits, under a loss with another parameter."""
        self.loss, self._likelihood, self._restricted = loss, replace(self._likelihood, loss=loss), None
        self._restart(self._latest.lam, self._latest.v)

    def _alone_at(self, lam: float, fits: Fits) -> "NewtonSolver":
        """A solver of all rows alone, whose latest fit is this one."""
        alone = copy.copy(self)
        alone._everything, alone._shape = self._everything[:1], (1, *self._shape[1:])
        alone._terms, alone._gram_step = self._terms.at(alone._everything), GramStep()
        alone._restart(lam, np.concatenate([fits.dense(), fits.levels[0][..., None]], axis=2))
        return alone

    def gradients(self, fits: Fits) -> Floats:
        """Scaled so that their squares compare with the deviance as a least-squares gradient's do with its error."""
        null = self.null_fits[0].levels[0][..., None]
        squares = self._rows(np.empty(0, np.intp)).total(partial(_residual_squares, self.loss, null))[0]
        scale = max(squares / self._shape[1] / (2 * self._nulls[0]), 1e-300) ** 0.5
        return np.asarray(self._alone_at(np.inf, fits)._latest.sums.gradient[0, :, :-1] / scale)

    def finish(self, lams: Floats, fits: Fits) -> Solution:
        """Polish the fit to all rows, and see whether its optimum is finite."""
        alone, rough = self._alone_at(lams[0], fits), fits
        if not self.plan.job.refit and np.count_nonzero(fits.values) < self.plan.descent_beyond / 2:
            fits = alone._as_fits(*alone._window(lams[:1], tol=POLISHED))[0]
        value = float(alone._latest.sums.value[0])
        if self.loss.link != "identity" and (not lams[0] or self._terms.free[0, :-1].any()):
            moves = np.abs(fits.dense() - rough.dense()).max(axis=(0, 1))
            require_finite_optimum(self.loss, self.whole, value / self._nulls[0], moves)
        return Solution(fits, fits.intercepts()[0], np.full(self._shape[1], 2 * value / self.whole.weight))


def _columns_of(allowed: Mask) -> Indices:
    return np.flatnonzero(allowed[..., :-1].any(axis=(0, 1)))


def _with_intercept(part: Floats, entry: float) -> Floats:
    return np.pad(part, [(0, 0), (0, 1)], constant_values=entry)


def _residual_squares(loss: Loss, v: Floats, panel: Panel) -> list[Floats]:
    return [(loss.evaluate(panel.y, panel.predictors(v)).gradient[0] ** 2 @ panel.weights[0]).sum()]
