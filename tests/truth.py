"""The objective and its optimality conditions, written from their definition. Nothing here comes from the package."""

from dataclasses import dataclass

import mpmath
import numpy as np
import scipy.sparse as sp


@dataclass
class Objective:
    X: np.ndarray
    y: np.ndarray
    l1_ratio: float
    sample_weight: np.ndarray | None = None
    fit_intercept: bool = True
    standardize: bool = True
    penalty_weights: np.ndarray | None = None
    shrink_toward: np.ndarray | float = 0.0
    bounds: tuple | None = None
    unit_free: bool = False

    def __post_init__(self):
        self.X = np.asarray(self.X.toarray() if sp.issparse(self.X) else self.X, float)
        n, d = self.X.shape
        weights = np.ones(n) if self.sample_weight is None else np.asarray(self.sample_weight, float)
        self.shares = weights / weights.sum()
        self.centred, self.target = self.centre(self.X), self.centre(self.y)
        self.spread, self.null = np.sqrt(self.shares @ self.centred**2), self.shares @ self.target**2 / 2
        self.s = self.spread if self.standardize else np.ones(d)
        p = np.ones(d) if self.penalty_weights is None else np.asarray(self.penalty_weights, float)
        self.c = np.broadcast_to(self.shrink_toward, d).astype(float)
        self.lower, self.upper = (np.broadcast_to(b, d).astype(float) for b in self.bounds or (-np.inf, np.inf))
        self.fixed = np.isinf(p) | (self.spread == 0)
        self.p = np.where(self.fixed, 0, p)
        self.quadratic = 1 - self.l1_ratio
        if self.unit_free and self.standardize and self.null:
            self.quadratic /= np.sqrt(2 * self.null)

    def centre(self, values):
        if not self.fit_intercept:
            return np.asarray(values, float)
        values = values - values[np.argmax(self.shares)]
        return values - self.shares @ values

    def value(self, lam, coef):
        u = self.s * (coef - self.c)
        penalty = self.p @ (self.l1_ratio * np.abs(u) + self.quadratic * u**2 / 2)
        return self.shares @ (self.target - self.centred @ coef) ** 2 / 2 + lam * penalty

    def violation(self, lam, coef, intercept):
        """The steepest feasible descent along any one standardized coefficient or the intercept, over its scale."""
        assert ((self.lower <= coef) & (coef <= self.upper)).all()
        assert (coef == np.clip(self.c, self.lower, self.upper))[self.fixed].all()
        apart = coef - self.c
        gradient = self.centred.T @ (self.shares * (self.target - self.centred @ coef))
        gradient -= lam * self.p * self.quadratic * self.s**2 * apart
        l1 = lam * self.p * self.l1_ratio * self.s
        up = np.where(coef < self.upper, gradient - np.where(apart >= 0, l1, -l1), 0)
        down = np.where(coef > self.lower, -gradient - np.where(apart <= 0, l1, -l1), 0)
        scale = np.sqrt(2 * self.null) + (np.abs(coef) + np.abs(self.c)) @ self.spread or 1.0
        curvature = np.sqrt(self.spread**2 + lam * self.p * self.quadratic * self.s**2)
        worst = (np.maximum(up, down)[~self.fixed] / curvature[~self.fixed]).max(initial=0) / scale
        if not self.fit_intercept:
            assert intercept == 0
            return worst
        size = self.shares @ (np.abs(self.y) + np.abs(self.X) @ (np.abs(coef) + np.abs(self.c))) or 1.0
        return max(worst, abs(self.shares @ (self.y - self.X @ coef) - intercept) / size)


def exact_ridge(X, y, penalties, weights=None, digits=80):
    """Intercept and coefficients that minimize Σ ω r² + Σ penalties·w², as high-precision numbers."""
    with mpmath.workdps(digits):
        A = mpmath.matrix(np.column_stack([np.ones(len(X)), X]).tolist())
        weighted = A.T if weights is None else A.T * mpmath.diag([float(w) for w in weights])
        system = weighted * A + mpmath.diag([0, *map(float, penalties)])
        return mpmath.lu_solve(system, weighted * mpmath.matrix(np.asarray(y).tolist()))


def as_floats(vector):
    return np.array([float(entry) for entry in vector])


def exact_leave_one_out(X, y, penalties):
    """Each row's residual from a refit without it."""
    residuals = []
    for i in range(len(y)):
        fit = exact_ridge(np.delete(X, i, axis=0), np.delete(y, i), penalties)
        with mpmath.workdps(80):
            residuals.append(y[i] - mpmath.fdot([1.0, *X[i]], fit))
    return as_floats(residuals)
