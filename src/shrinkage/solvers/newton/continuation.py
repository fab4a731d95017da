"""Proximal Newton along a path: all row sets advance together, a window of strengths at a time.

The penalty's terms come from the user's weights, once for each fold. Each window starts from the last one's end, and is
solved on working sets. A KKT check of the other columns then adds any violators.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.rowset import RowSet
from shrinkage.losses.base import Loss
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.penalties.terms import Terms
from shrinkage.runtime.threads import parallel_map
from shrinkage.solvers.newton.descent_step import descent_step
from shrinkage.solvers.newton.gram_step import GramStep
from shrinkage.solvers.newton.iteration import Iterates, Stepper, minimize
from shrinkage.solvers.newton.krylov_step import krylov_step
from shrinkage.solvers.newton.likelihood import LOSS_COST, Likelihood, Restricted, Sums
from shrinkage.solvers.newton.norms import norm_of
from shrinkage.solvers.newton.null_model import FLAT, column_lengths, null_start
from shrinkage.solvers.newton.screening import kkt_check
from shrinkage.solvers.plan import FOLD_CHECKS, Method, Plan

# The final fit is taken to this gap, which costs a round or two more.
POLISHED = 1e-13
# Where steps from the rows stall, a Hessian of up to this many coefficients takes over.
LARGEST_RESCUE = 2000
# A path is extrapolated by at most this many times its last move.
FURTHEST = 1.5


class Window(NamedTuple):
    columns: Indices
    values: Floats  # (row sets, strengths, outputs, columns + 1)
    gaps: Floats  # (row sets, strengths)


class Reached(NamedTuple):
    """Each row set's fit at one strength."""

    lam: float
    v: Floats  # (row sets, outputs, d + 1)
    sums: Sums

    def on(self, columns: Indices, owners: Indices) -> tuple[Floats, Sums]:
        """Starts for some fits, on some columns."""
        v, gradient = (each[..., np.append(columns, -1)][owners] for each in (self.v, self.sums.gradient))
        return v, Sums(self.sums.value[owners], gradient, self.sums.conjugate[owners])


class Continuation:
    def __init__(self, rowsets: Sequence[RowSet], penalty: Penalty, plan: Plan) -> None:
        assert plan.job.loss is not None
        self._penalty, self._plan, self._source, whole = penalty, plan, rowsets[0].source, rowsets[0]
        loss, d = plan.job.loss, len(whole.norms)
        self.likelihood = Likelihood.of(loss, rowsets, penalty.rest)
        self._everything = np.arange(len(rowsets))
        self._weights = np.array([rowset.weight for rowset in rowsets])
        self._gram_step = GramStep(plan.shared_up_to)
        self._restricted: Restricted | None = None

        reach = np.inf if whole.intercept else 0.0
        terms = np.array([penalty.terms(rowset) for rowset in rowsets]).swapaxes(0, 1)
        self.terms = Terms(*map(_with_intercept, terms, (0.0, 0.0, -reach, reach)))  # (row sets, d + 1)
        self.norm = norm_of(penalty.norm(d))
        self._shape = len(rowsets), loss.outputs, d + 1

        v, self.curvature = null_start(self.likelihood, rowsets)
        self.lengths = self.curvature**0.5 * column_lengths(self.likelihood, rowsets, penalty.matrix)
        self._fit_null_models(v)

    def _fit_null_models(self, v: Floats) -> None:
        """Intercepts alone, which gaps are measured against; and then the free columns too, where a path starts."""
        least = FLAT * self.curvature * self.likelihood.loss.unit**2 * self._weights
        sums, gradient = self.rows(np.empty(0, np.intp)).evaluate(self._everything, v[..., -1:]), np.zeros(self._shape)
        gradient[..., -1:], self.nulls = sums.gradient, np.maximum(sums.value, least)
        self._earlier = self.latest = Reached(np.inf, v, sums._replace(gradient=gradient))
        intercepts = np.broadcast_to(np.arange(self._shape[2]) == self._shape[2] - 1, self._shape)
        self.null_models = self.advance(np.zeros(1), intercepts, tol=POLISHED)
        self.nulls = np.maximum(self.latest.sums.value, least)
        self._restart(np.inf, self.latest.v)
        free = np.broadcast_to(self.terms.free[:, None], self._shape)
        if free[..., :-1].any() and self._penalty.matrix is None:
            self.advance(np.zeros(1), free)
            self._restart(np.inf, self.latest.v)
        self.first_gradient = self.latest.sums.gradient[0]

    def _restart(self, lam: float, v: Floats) -> None:
        used = np.flatnonzero(v[..., :-1].any(axis=(0, 1)))
        sums = self.rows(used).evaluate_all_columns(self._everything, v[..., np.append(used, -1)])
        self._earlier = self.latest = Reached(lam, v, sums)

    @property
    def scales(self) -> Floats:
        """The null losses, but no more than bounded gradients could explain: one wild target must not excuse errors."""
        return np.asarray(np.minimum(self.nulls, self.likelihood.loss.largest_gradient**2 / 2 * self._weights))

    def change_loss(self, loss: Loss) -> None:
        self.likelihood, self._restricted = replace(self.likelihood, loss=loss), None
        self._restart(self.latest.lam, self.latest.v)

    def alone_at(self, lam: float, v: Floats) -> Self:
        """For all rows alone, with this as the latest fit."""
        alone = copy.copy(self)
        alone._everything, alone._shape = self._everything[:1], (1, *self._shape[1:])
        alone.terms, alone._gram_step = self.terms.at(alone._everything), GramStep()
        alone._restart(lam, v)
        return alone

    def advance(self, lams: Floats, only: Mask | None = None, *, tol: float = 0.0) -> Window:
        """Solve at these strengths. Coefficients outside `only` stay at zero."""
        count, screened = len(lams), self._plan.method is Method.NEWTON_WORKING_SETS and only is None
        allowed = np.broadcast_to(self.terms.movable[:, None], self._shape) if only is None else only
        if screened:
            allowed = allowed & (self.norm.whole(self.latest.v != 0) | (self.terms.l1 == 0)[:, None])
            allowed |= self._promising(self._gradients_ahead(lams[-1]), self._everything, lams[-1], allowed)[0]
        owners, all_lams = np.repeat(self._everything, count), np.tile(lams, len(allowed))
        to_go = np.tile(np.arange(count)[::-1], len(allowed))  # the strengths that follow each fit's
        rows = self.rows(_columns_of(allowed), len(owners))
        v, sums = self.latest.on(rows.columns, owners)
        predicted = self._coefficients_ahead(rows.columns, owners, all_lams)
        while True:
            iterates = self._iterates(rows, owners, all_lams, allowed, v, sums, predicted)
            solutions, gaps = self._minimize(iterates, tol or self._plan.job.tol)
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
            rows = self.rows(_columns_of(allowed), len(owners))
            predicted = np.zeros((*v.shape[:2], len(rows.columns) + 1))
            predicted[..., np.append(np.searchsorted(rows.columns, narrow), -1)] = v
            v, sums = predicted, rows.evaluate(owners, predicted)
        self._earlier, self.latest = self.latest, Reached(lams[-1], self._spread(reached, places), sums)
        return Window(rows.columns, v.reshape(len(allowed), count, *v.shape[1:]), gaps.reshape(-1, count))

    def _spread(self, values: Floats, places: Indices) -> Floats:
        spread = np.zeros(self._shape)
        spread[..., places] = values
        return spread

    def _gradients_ahead(self, lam: float) -> Floats:
        """Gradients are nearly linear in lam, which ranks the columns that may enter."""
        latest, earlier = self.latest, self._earlier
        reach = (latest.lam - lam) / (earlier.lam - latest.lam) if lam < latest.lam < earlier.lam else 0.0
        return latest.sums.gradient + min(reach, FURTHEST) * (latest.sums.gradient - earlier.sums.gradient)

    def _coefficients_ahead(self, columns: Indices, owners: Indices, lams: Floats) -> Floats:
        """Coefficients are nearly linear in log lam."""
        latest, earlier = self.latest, self._earlier
        v = latest.on(columns, owners)[0]
        if not 0 < lams[-1] < latest.lam < earlier.lam:
            return v
        reach = np.log(latest.lam / lams) / np.log(earlier.lam / latest.lam)
        return np.asarray(v + reach.clip(0, FURTHEST)[:, None, None] * (v - earlier.on(columns, owners)[0]) * (v != 0))

    def _promising(self, gradients: Floats, owners: Indices, lams: Floats | float, allowed: Mask) -> tuple[Mask, bool]:
        """The KKT check: the columns to admit, and whether any outside the working sets violates its penalty."""
        ends, lams = np.searchsorted(owners, np.arange(len(allowed) + 1)), np.broadcast_to(lams, owners.shape)

        def check(k: int) -> tuple[Mask, bool]:
            own, sizes = slice(ends[k], ends[k + 1]), self.lengths[k] * self.scales[k] ** 0.5
            return kkt_check(self.norm, gradients[own], lams[own], self.terms.at(k), sizes, allowed[k])

        admitted, violated = zip(*parallel_map(check, range(len(allowed)), LOSS_COST * gradients.size), strict=True)
        return np.array(admitted), any(violated)

    def _iterates(
        self, rows: Restricted, owners: Indices, lams: Floats, allowed: Mask, v: Floats, sums: Sums, predicted: Floats
    ) -> Iterates:
        places, outputs = np.append(rows.columns, self._shape[2] - 1), self._shape[1]
        kept = allowed[..., places].reshape(len(allowed), -1)
        terms = Terms(*(np.tile(part[:, places], outputs) for part in self.terms)).only(kept).at(owners)
        v, gradient, predicted = (each.reshape(len(v), -1).copy() for each in (v, sums.gradient, predicted))
        quadratic = None
        if (matrix := self._penalty.matrix) is not None:
            overhang = np.zeros(matrix.shape[1]) if self._penalty.overhang is None else self._penalty.overhang
            quadratic = np.column_stack([matrix[:, rows.columns], matrix @ overhang]), lams * self._weights[owners]
        units = np.tile(self.lengths[:, places], outputs)[owners], self.nulls[owners], self.scales[owners]
        start = v, sums._replace(gradient=gradient), predicted
        return Iterates(rows, owners, lams, self.norm.flat(places, outputs), terms, *units, quadratic, *start)

    def rows(self, columns: Indices, fits: int = 1) -> Restricted:
        if self._restricted is None or not np.array_equal(self._restricted.columns, columns):
            self._restricted = None  # Its panels go before the new ones come.
            self._restricted = Restricted(self.likelihood, self._source, columns, fits)
        return self._restricted

    def _minimize(self, iterates: Iterates, tol: float) -> tuple[Floats, Floats]:
        size, certified = np.count_nonzero(iterates.terms.movable, axis=1).max(), iterates.owners == 0
        if size > self._plan.descent_beyond:
            step: Stepper = krylov_step if self._plan.method is Method.NEWTON_KRYLOV else descent_step
            solutions, gaps = minimize(iterates, step, tol, certified)
            if gaps[certified].max() <= tol or size > LARGEST_RESCUE:
                return solutions, gaps
            iterates.predicted = iterates.v
        return minimize(iterates, self._gram_step, tol, certified)

    def refits(self, columns: Indices, values: Floats) -> Floats:
        """For the relaxed lasso: the unpenalized fit on the coefficients that each solution uses."""
        refits, rows, places = values.copy(), self.rows(columns), np.append(columns, -1)
        used = self.norm.at(places).whole(values != 0) | (self.terms.l1[:, None, None, places] == 0)
        allowed, step, zeros = np.zeros(self._shape, bool), GramStep(), np.zeros(len(values))
        for k in range(values.shape[1]):
            unchanged = (used[:, k - 1] == used[:, k]).all(axis=(1, 2), keepdims=True) & (k > 0)
            v, allowed[..., places] = np.where(unchanged, refits[:, k - 1], values[:, k]), used[:, k]
            iterates = self._iterates(rows, self._everything, zeros, allowed, v, rows.evaluate(self._everything, v), v)
            refits[:, k] = iterates.shaped(minimize(iterates, step, self._plan.job.tol, self._everything == 0)[0])
        return refits


def _columns_of(allowed: Mask) -> Indices:
    return np.flatnonzero(allowed[..., :-1].any(axis=(0, 1)))


def _with_intercept(part: Floats, entry: float) -> Floats:
    return np.pad(part, [(0, 0), (0, 1)], constant_values=entry)
