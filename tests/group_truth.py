"""The objective with group norms, written from its definition. Nothing here comes from the package.

Coefficients are (targets or classes, d).
"""

import numpy as np
from loss_truth import LossObjective
from truth import Objective


class GroupObjective:
    def __init__(self, loss, X, y, l1_ratio=1, weights=None, column_groups=None, multi_task=False, **shared):
        self.loss, self.ratio = loss, l1_ratio
        if loss == "squared":
            each = [Objective(X, t, l1_ratio, weights, unit_free=True, **shared) for t in y.reshape(len(y), -1).T]
            self.base, self.targets, self.curvature = each[0], np.array([t.target for t in each]), 1.0
            self.null, quadratics = sum(t.null for t in each), [t.quadratic for t in each]
            if multi_task and self.base.standardize and self.null:
                quadratics = [(1 - l1_ratio) / np.sqrt(2 * self.null)] * len(each)
        else:
            self.other = other = LossObjective(loss, X, y, l1_ratio, weights, **shared)
            self.base, self.null, self.curvature = other.base, other.null, other.curvature
            quadratics = [other.base.quadratic] * other.outputs
        self.l2 = np.outer(quadratics, self.base.p)
        labels = np.arange(X.shape[1]) if column_groups is None else np.asarray(column_groups)
        tasks = [slice(None)] if multi_task else [slice(k, k + 1) for k in range(len(self.l2))]
        columns = [(np.flatnonzero((labels == g) & ~self.base.fixed), np.sum(labels == g)) for g in np.unique(labels)]
        self.groups = [
            (task, own, l1_ratio * self.base.p[own[0]] * size**0.5)
            for task in tasks
            for own, size in columns
            if len(own)
        ]

    def greatest_strength(self):
        base = self.base
        reach = np.where(base.s > 0, base.spread / np.where(base.s > 0, base.s, 1), 0).max() or 1
        return reach * np.sqrt(2 * self.null * self.curvature) or 1.0

    def _loss(self, coef, intercept):
        """Its mean, and the weighted residuals (tasks, rows)."""
        if self.loss != "squared":
            value, residuals = self.other.mean_loss(coef, intercept)
            return value, residuals.T
        residuals = self.targets - coef @ self.base.centred.T
        return (residuals**2 @ self.base.shares).sum() / 2, residuals * self.base.shares

    def value(self, lam, coef, intercept):
        u = self.base.s * (np.atleast_2d(coef) - self.base.c)
        norms = sum(weight * np.linalg.norm(u[task, own]) for task, own, weight in self.groups)
        return self._loss(np.atleast_2d(coef), intercept)[0] + lam * (norms + (self.l2 * u**2).sum() / 2)

    def violation(self, lam, coef, intercept):
        """The largest entry of the least subgradient, for standardized coefficients, over its scale."""
        base, coef = self.base, np.atleast_2d(coef)
        assert (coef == base.c)[:, base.fixed].all()
        residuals, s, u = self._loss(coef, intercept)[1], np.where(base.s, base.s, 1), base.s * (coef - base.c)
        gradient = residuals @ base.centred / s - lam * self.l2 * u
        lengths = np.sqrt(self.curvature * (base.spread / s) ** 2 + lam * self.l2)
        worst = base.fit_intercept * np.abs(residuals.sum(axis=1)).max() / self.curvature**0.5
        for task, own, weight in self.groups:
            part, size = gradient[task, own], np.linalg.norm(u[task, own])
            allowed = min(1, lam * weight / (np.linalg.norm(part) or 1))
            excess = part - lam * weight * u[task, own] / size if size else part * (1 - allowed)
            # Adding `shrink_toward` rounds u, and so turns it.
            turn = min(2, 1e-15 * np.linalg.norm((base.s * base.c)[own]) / size) if size else 0
            worst = max(worst, ((np.abs(excess) - lam * weight * turn) / lengths[task, own]).max())
        if self.loss == "squared":
            return worst / (np.sqrt(2 * self.null) + ((np.abs(coef) + np.abs(base.c)) @ base.spread).sum() or 1)
        size = np.abs(self.other.y).max() ** 2 if self.loss == "huber" else self.curvature
        return worst / (np.sqrt(2 * max(self.null, 1e-12 * size)) or 1)

    def optimum(self, lam):
        """The objective at the point that a general convex solver finds."""
        import cvxpy as cp

        base, w, b = self.base, cp.Variable(self.l2.shape), cp.Variable((1, len(self.l2)))
        if self.loss == "squared":
            total = cp.sum(cp.square(self.targets - w @ base.centred.T) @ base.shares) / 2
        else:
            total = self.other.convex_loss(w, b)
        u = (w - base.c[None]) @ np.diag(base.s)
        total += lam * sum(weight * cp.norm(u[task, own], "fro") for task, own, weight in self.groups)
        total += lam * cp.sum(cp.multiply(self.l2, cp.square(u))) / 2
        fixed = [w[:, j] == base.c[j] for j in np.flatnonzero(base.fixed)]
        cp.Problem(cp.Minimize(total), fixed).solve(solver=cp.CLARABEL)
        intercept = None if self.loss == "squared" else b.value[0] * base.fit_intercept
        return self.value(lam, np.where(base.fixed, base.c, w.value), intercept)
