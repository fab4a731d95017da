"""A strength for each group of coefficients, by maximizing the evidence (REML) on the cross-products.

Coefficient i has the prior variance noise · Σⱼ τⱼ·Kⱼᵢ, for given components K. MacKay's fixed-point update multiplies
τⱼ by the ratio of what its coefficients explain to what noise alone would. A ratio that keeps its direction is raised
to a growing power, for as long as the evidence rises.

The last coefficients may be the levels of one category. Their block of the Gram matrix is diagonal, and is eliminated
by its Schur complement.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkage.arrays import Floats, Mask, Matrix
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.runtime.lapack import cholesky, invert_triangle
from shrinkage.runtime.threads import all_blas_threads, checkpoint

# A component's prior explains between these multiples of one row's noise, summed over the rows. The first is nothing,
# and the second, which a free coefficient has, leaves the Cholesky factor four digits.
LEAST, MOST = 1e-5, 1e12
GROWTH, HIGHEST_POWER, LONGEST_STEP = 1.6, 8.0, 3.0


@dataclass(frozen=True)
class Products:
    """Of the weighted columns A and target z. `gram` lacks the rows of the diagonal block."""

    gram: Floats  # (dense, all)
    diagonal: Floats  # (all − dense,)
    xy: Floats
    yy: float
    count: float  # rows, less the free coefficients

    @property
    def squares(self) -> Floats:
        return np.append(self.gram.diagonal(), self.diagonal)

    def times(self, v: Floats) -> Floats:
        dense = len(self.gram)
        return np.append(self.gram @ v, v[:dense] @ self.gram[:, dense:] + self.diagonal * v[dense:])


class GaussianFit:
    """The posterior under given prior variances, which are relative to the noise. None estimates the noise."""

    def __init__(self, products: Products, variances: Floats, noise: float | None) -> None:
        self.products, self.variances, dense = products, variances, len(products.gram)
        self._used = used = np.flatnonzero(variances[:dense])
        self._roots = roots = np.sqrt(variances[used])
        gram = products.gram if len(used) == dense else products.gram[used]
        scaled = gram[:, :dense] * roots[:, None] if len(used) == dense else gram.take(used, axis=1) * roots[:, None]
        scaled *= roots
        scaled.flat[:: len(used) + 1] += 1
        # Each level's posterior variance, and its regression on the other columns, were those known.
        pivots = 1 + variances[dense:] * products.diagonal
        self._own = variances[dense:] / pivots
        self._links = gram[:, dense:] * roots[:, None] * np.sqrt(self._own)
        with all_blas_threads(len(used) ** 2 * len(variances) / 3):
            if len(pivots):
                scaled -= self._links @ self._links.T
            if not cholesky(scaled):
                raise np.linalg.LinAlgError("The posterior precision has lost its digits.")
            log_determinant = 2 * np.log(scaled.diagonal()).sum() + np.log(pivots).sum()
            invert_triangle(scaled)
        self._inverse = scaled.T  # of the lower Cholesky factor
        self.coefs = self.solve(products.xy)
        misfit = max(products.yy - float(self.coefs @ products.xy), EPSILON * products.yy, 1e-300)
        self.noise = misfit / max(products.count, 1) if noise is None else noise
        self.log_evidence = (
            -(products.count * np.log(2 * np.pi * self.noise) + log_determinant + misfit / self.noise) / 2
        )

    def solve(self, right: Floats) -> Floats:
        """The posterior covariance, over the noise, times a vector."""
        dense, own = len(self.products.gram), np.sqrt(self._own)
        scaled = self._inverse @ (self._roots * right[self._used] - self._links @ (own * right[dense:])) @ self._inverse
        solution = np.zeros(len(right))
        solution[self._used], solution[dense:] = (
            self._roots * scaled,
            own * (own * right[dense:] - scaled @ self._links),
        )
        return solution

    @cached_property
    def degrees(self) -> Floats:
        """Each coefficient's effective degrees of freedom: the share of its prior variance that the data removes."""
        degrees, dense = np.zeros(len(self.variances)), len(self.products.gram)
        degrees[self._used] = 1 - np.einsum("ij,ij->j", self._inverse, self._inverse)
        shares, explained = self._own * self.products.diagonal, ((self._inverse @ self._links) ** 2).sum(axis=0)
        degrees[dense:] = shares - (1 - shares) * explained
        return np.maximum(degrees, 0)

    def covariance(self) -> tuple[Floats, Floats]:
        """Over the noise, laid out as `Products.gram` and `Products.diagonal` are."""
        dense, own = len(self.products.gram), np.sqrt(self._own)
        with all_blas_threads(len(self._used) ** 2 * len(self.variances) / 3):
            inner = self._inverse.T @ self._inverse
            across = inner @ self._links
        covariance = np.zeros(self.products.gram.shape)
        covariance[np.ix_(self._used, self._used)] = inner * self._roots * self._roots[:, None]
        covariance[self._used, dense:] = -across * own * self._roots[:, None]
        return covariance, self._own * (1 + np.einsum("ij,ij->j", across, self._links))


@dataclass(frozen=True)
class Components:
    matrix: Matrix  # K: (components, coefficients), sparse
    free: Mask  # coefficients with a flat prior

    def variances(self, strengths: Floats, squares: Floats) -> Floats:
        variances: Floats = strengths @ self.matrix
        variances[self.free] = MOST / np.maximum(squares[self.free], 1e-200)
        return variances

    def reach(self, *regressions: Products) -> Floats:
        """What each component's prior explains, for a unit of τ."""
        return np.asarray(np.maximum(self.matrix @ sum(each.squares for each in regressions), 1e-200))


def maximize(
    products: Products, components: Components, scales: Floats, noise: float | None, *, tol: float, steps: int
) -> tuple[Floats, GaussianFit]:
    """`maximize_shared` for one regression."""
    scales, (fit,) = maximize_shared([products], components, scales, noise, tol=tol, steps=steps)
    return scales, fit


def maximize_shared(
    regressions: Sequence[Products],
    components: Components,
    scales: Floats,
    noise: float | None,
    *,
    tol: float,
    steps: int,
    most: float = MOST,
    negligible: float = 0.0,
    entry_cost: float = 0.0,
) -> tuple[Floats, list[GaussianFit]]:
    """The τ reached from `scales` for independent regressions that share them, and each regression's fit.

    It stops when a step gains under `tol`. A τ of zero stays zero. A coefficient whose prior explains less than
    `negligible` is left out of the factorization, and is zero. A component with k degrees of freedom is charged
    entry_cost · k / (1 + k), so that fewer enter by chance.
    """
    squares, live = np.sum([each.squares for each in regressions], axis=0), scales > 0
    reach, dense = components.reach(*regressions), np.arange(len(squares)) < len(regressions[0].gram)
    limits = np.log(LEAST / reach), np.log(most / reach)

    def update_at(logs: Floats) -> tuple[list[GaussianFit], Floats, float]:
        """The fits, the log of MacKay's ratio, and the log evidence less the entry costs."""
        checkpoint()
        variances = components.variances(taus := np.exp(logs) * live, squares)
        variances *= variances * squares >= negligible * dense
        fits = [GaussianFit(each, variances, noise) for each in regressions]
        precisions = np.divide(1, variances, out=np.zeros(len(variances)), where=variances > 0)
        by_noise = sum(fit.degrees for fit in fits) * precisions
        degrees = taus * (components.matrix @ by_noise)
        expected = components.matrix @ np.where(precisions, by_noise, squares)
        explained = components.matrix @ sum(
            np.where(precisions, fit.coefs * precisions, each.xy - each.times(fit.coefs)) ** 2 / fit.noise
            for each, fit in zip(regressions, fits, strict=True)
        )
        explained /= 1 + 2 * entry_cost / (1 + degrees) ** 2
        step = np.log(np.maximum(explained, 1e-300)) - np.log(np.maximum(expected, 1e-9 * reach))
        return fits, step, sum(fit.log_evidence for fit in fits) - entry_cost * (degrees / (1 + degrees)).sum()

    logs = np.clip(np.log(np.where(live, scales, 1)), *limits)
    powers, last, calm = np.ones(len(scales)), np.zeros(len(scales)), 0
    fits, step, value = update_at(logs)
    for _ in range(steps):
        powers = np.where(step * last > 0, np.minimum(powers * GROWTH, HIGHEST_POWER), np.minimum(powers, 1))
        trial = np.clip(logs + np.clip(powers * step, -LONGEST_STEP, LONGEST_STEP), *limits)
        try:
            found = update_at(trial)
        except np.linalg.LinAlgError:  # The data is fitted to rounding.
            break
        if (gain := found[2] - value) > -tol / 4:
            logs, last, (fits, step, value) = trial, step, found
        else:
            powers, last = np.full(len(powers), min(1, powers.max() / 2)), 0 * last
        if (calm := calm + 1 if abs(gain) < tol else 0) == 2:
            break
    return np.exp(logs) * live, fits
