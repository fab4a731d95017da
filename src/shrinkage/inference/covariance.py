"""The sampling covariance of unpenalized coefficients, and Wald's intervals and tests for any contrast of them."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtr, ndtri, stdtr, stdtrit

from shrinkage.arrays import Floats, Mask

ErrorKind: TypeAlias = Literal["classical", "robust", "cluster-robust", "cluster-jackknife"]

# A contrast is identifiable if projecting it on the row space keeps all but this much of it.
IN_ROW_SPACE = 1e-6
# A sandwich variance below this share of the classical one is zero: the groups' residuals cannot show it.
UNSEEN = 1e-10


def p_values(estimates: Floats, errors: Floats, degrees: float) -> Floats:
    """Two-sided, by Student's t, which with infinite `degrees` is the normal."""
    with np.errstate(divide="ignore", invalid="ignore"):
        below = -np.abs(np.divide(estimates, errors))
    return np.asarray(2 * (ndtr(below) if degrees == np.inf else stdtr(degrees, below)))


def wald_intervals(estimates: Floats, errors: Floats, degrees: float, level: float) -> Floats:
    """With a last dimension for lower and upper."""
    half = errors * (ndtri((1 + level) / 2) if degrees == np.inf else stdtrit(degrees, (1 + level) / 2))
    return np.stack([estimates - half, estimates + half], axis=-1)


@dataclass(frozen=True)
class JointTest:
    """That some contrasts are all zero. The statistic is Wald's over their number: F, or χ² / `contrasts`."""

    statistic: float
    contrasts: int
    p_value: float


@dataclass(frozen=True)
class Covariance:
    """B·meat·Bᵀ, of the coefficients and then the intercept. B makes the weighted columns orthonormal."""

    kind: ErrorKind
    degrees: float  # of Student's t
    basis: Floats  # B: (d + 1, rank)
    dispersion: Floats  # (targets,): the classical meat is this multiple of the identity
    meat: Floats | None  # (rank, rank), where the errors are of one target and not classical
    variances: Floats  # (targets, d + 1); NaN where a coefficient is not identifiable
    dual: Floats | None  # the Gram matrix times B, if some columns are aliased
    lengths: Floats  # (d + 1,): of the columns; infinite for those that the user fixed

    def identifiable(self, contrasts: Floats) -> Mask:
        """For each row. The columns' lengths make the test independent of their units."""
        if self.dual is None:
            return np.ones(len(contrasts), bool)
        outside = (contrasts - contrasts @ self.basis @ self.dual.T) / self.lengths
        size = np.linalg.norm(contrasts / self.lengths, axis=1)
        return np.asarray(np.linalg.norm(outside, axis=1) < IN_ROW_SPACE * size)

    def standard_errors(self, contrasts: Floats) -> Floats:
        """Of the first target's contrasts (k, d + 1)."""
        seen = contrasts @ self.basis
        classical = self.dispersion[0] * np.vecdot(seen, seen)
        variances = classical if self.meat is None else np.vecdot(seen @ self.meat, seen)
        known = self.identifiable(contrasts) & seen.any(axis=1) & (variances >= UNSEEN * classical)
        return np.sqrt(np.where(known, variances, np.nan))

    def joint_test(self, contrasts: Floats, estimates: Floats) -> JointTest | None:
        """None if the data cannot test them all, as with fewer groups than contrasts."""
        errors, count = self.standard_errors(contrasts), len(contrasts)
        if not (errors > 0).all():
            return None
        seen = contrasts @ self.basis / errors[:, None]
        values, vectors = np.linalg.eigh(
            (seen * self.dispersion[0] if self.meat is None else seen @ self.meat) @ seen.T
        )
        if values[0] < UNSEEN:
            return None
        wald = float((estimates / errors @ vectors) ** 2 @ (1 / values))
        tail = chdtrc(count, wald) if self.degrees == np.inf else fdtrc(count, self.degrees, wald / count)
        return JointTest(wald / count, count, float(tail))
