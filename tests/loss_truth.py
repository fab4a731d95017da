"""The objective under other losses, written from the deviances' definitions. Nothing here comes from the package.

Linear predictors are (rows, outputs), coefficients (outputs, d), and a class is given by its number.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax, xlogy
from truth import Objective

POWERS = {"poisson": 1.0, "tweedie": 1.5, "gamma": 2.0}


def half_deviance(loss, y, eta, threshold=None):
    """Each row's, and the negated derivative in η."""
    if loss == "multinomial":
        true = np.eye(eta.shape[1])[y]
        return -(true * log_softmax(eta, axis=1)).sum(axis=1), true - softmax(eta, axis=1)
    eta = eta[:, 0]
    if loss == "logistic":
        return np.logaddexp(0, eta) - y * eta, (y - expit(eta))[:, None]
    if loss == "huber":
        size = np.abs(y - eta)
        value = np.where(size < threshold, size**2 / 2, threshold * size - threshold**2 / 2)
        return value, (np.sign(y - eta) * np.minimum(size, threshold))[:, None]
    mu, p = np.exp(eta.clip(-300, 300)), POWERS[loss]
    if p == 1:
        value = xlogy(y, y / mu) - y + mu
    elif p == 2:
        value = np.log(mu / y) + y / mu - 1
    else:
        value = y ** (2 - p) / (1 - p) / (2 - p) - y * mu ** (1 - p) / (1 - p) + mu ** (2 - p) / (2 - p)
    return value, ((y - mu) * mu ** (1 - p))[:, None]


class LossObjective:
    def __init__(self, loss, X, y, l1_ratio, weights=None, offset=None, threshold=None, penalty_matrix=None, **shared):
        self.loss, self.y, self.threshold, self.matrix = loss, np.asarray(y), threshold, penalty_matrix
        self.outputs = int(self.y.max()) + 1 if loss == "multinomial" else 1
        self.offset = np.zeros((len(y), self.outputs)) if offset is None else offset.reshape(len(y), -1)
        unit_free = loss == "huber" and 0 < l1_ratio < 1
        self.base = base = Objective(X, self.y - self.offset[:, 0], l1_ratio, weights, unit_free=unit_free, **shared)
        self.p = base.p if self.matrix is None else 0 * base.p
        self.rest = np.tile(np.clip(base.c, base.lower, base.upper), (self.outputs, 1))
        mean = base.shares @ (np.eye(self.outputs)[y] if self.outputs > 1 else self.y)
        self.curvature = 1.0 if loss == "huber" else np.mean(mean * (1 - mean))
        self.curvature = mean ** (2 - POWERS[loss]) if loss in POWERS else self.curvature
        level = mean if loss == "huber" else np.log(np.maximum(mean, 1e-300))
        self.null = self._null(level - base.shares @ self.offset - self.rest @ (base.shares @ base.X))

    def _null(self, start):
        """The loss with every coefficient at rest."""
        if not self.base.fit_intercept:
            return self.mean_loss(self.rest, 0.0)[0]
        unit = self.threshold or 1.0
        first = self.mean_loss(self.rest, start)[0] or 1.0

        def relative(move):
            value, residuals = self.mean_loss(self.rest, start + unit * move)
            return value / first, -residuals.sum(axis=0) * unit / first

        return first * minimize(relative, 0 * start, jac=True, method="L-BFGS-B", tol=1e-12).fun

    def mean_loss(self, coef, intercept):
        eta = self.base.X @ np.atleast_2d(coef).T + intercept + self.offset
        value, residuals = half_deviance(self.loss, self.y, eta, self.threshold)
        return self.base.shares @ value, self.base.shares[:, None] * residuals

    def penalty(self, coef):
        base = self.base
        if self.matrix is not None:
            return (((coef - base.c) @ self.matrix.T) ** 2).sum() / 2
        u = base.s * (coef - base.c)
        return ((base.l1_ratio * np.abs(u) + base.quadratic * u**2 / 2) @ base.p).sum()

    def value(self, lam, coef, intercept):
        return self.mean_loss(coef, intercept)[0] + lam * self.penalty(coef)

    def greatest_strength(self):
        base = self.base
        reach = np.where(base.s > 0, base.spread / np.where(base.s > 0, base.s, 1), 0).max() or 1
        return reach * np.sqrt(2 * self.null * self.curvature) if base.l1_ratio else reach**2 * self.curvature

    def violation(self, lam, coef, intercept):
        """The steepest feasible descent along any standardized coefficient or intercept, over its scale."""
        base, coef = self.base, np.atleast_2d(coef)
        assert ((base.lower <= coef) & (coef <= base.upper)).all()
        assert self.matrix is not None or (coef == self.rest)[:, base.fixed].all()
        assert base.fit_intercept or not np.any(intercept)
        residuals, apart = self.mean_loss(coef, intercept)[1], coef - base.c
        l1, l2 = lam * self.p * base.l1_ratio * base.s, lam * self.p * base.quadratic * base.s**2
        gradient = residuals.T @ base.centred - l2 * apart
        if self.matrix is not None:
            gradient -= lam * apart @ self.matrix.T @ self.matrix
        up = np.where(coef < base.upper, gradient - np.where(apart >= 0, l1, -l1), 0)
        down = np.where(coef > base.lower, -gradient - np.where(apart <= 0, l1, -l1), 0)
        lengths = np.sqrt(self.curvature * base.spread**2 + l2)[~base.fixed]
        worst = (np.maximum(up, down)[:, ~base.fixed] / lengths).max(initial=0)
        level = base.fit_intercept * np.abs(residuals.sum(axis=0)).max() / self.curvature**0.5
        size = np.abs(self.y).max() ** 2 if self.loss == "huber" else self.curvature
        return max(worst, level) / (np.sqrt(2 * max(self.null, 1e-12 * size)) or 1)

    def convex_loss(self, w, b):
        """The mean loss but for a constant, of cvxpy's variables."""
        import cvxpy as cp

        base, y = self.base, self.y
        eta = base.X @ w.T + np.ones((len(y), 1)) @ b * float(base.fit_intercept) + self.offset
        first, p = eta[:, 0], POWERS.get(self.loss)
        if self.loss == "multinomial":
            losses = cp.log_sum_exp(eta, axis=1) - cp.sum(cp.multiply(np.eye(self.outputs)[y], eta), axis=1)
        elif self.loss == "logistic":
            losses = cp.logistic(first) - cp.multiply(y, first)
        elif self.loss == "huber":
            losses = cp.huber(y - first, self.threshold) / 2
        else:
            losses = first if p == 2 else cp.exp((2 - p) * first) / (2 - p)
            losses = losses + cp.multiply(y, -first if p == 1 else cp.exp((1 - p) * first) / (p - 1))
        return base.shares @ losses

    def optimum(self, lam):
        """The objective at the point that a general convex solver finds."""
        import cvxpy as cp

        base, w, b = self.base, cp.Variable(self.rest.shape), cp.Variable((1, self.outputs))
        total, constraints = self.convex_loss(w, b), []
        for k in range(self.outputs):
            u = cp.multiply(base.s, w[k] - base.c)
            total += lam * self.p @ (base.l1_ratio * cp.abs(u) + base.quadratic * cp.square(u) / 2)
            total += 0 if self.matrix is None else lam * cp.sum_squares(self.matrix @ (w[k] - base.c)) / 2
            constraints += [w[k, j] >= base.lower[j] for j in np.flatnonzero(np.isfinite(base.lower))]
            constraints += [w[k, j] <= base.upper[j] for j in np.flatnonzero(np.isfinite(base.upper))]
            constraints += [w[k, j] == self.rest[k, j] for j in np.flatnonzero(base.fixed)]
        cp.Problem(cp.Minimize(total), constraints).solve(solver=cp.CLARABEL)
        coef = np.where(base.fixed, self.rest, w.value.clip(base.lower, base.upper))
        return self.value(lam, coef, b.value[0] * base.fit_intercept)
