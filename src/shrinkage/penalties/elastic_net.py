"""The penalty in the one form that solvers take.

Solvers work in the columns' own units on v = w − rest, where `rest` is `shrink_toward` clipped to the bounds and
X·rest has been taken from the targets. With A and z the centred, root-weighted columns and target, they minimize

    ½‖z − A v‖² + lam · Σⱼ (l1ⱼ |vⱼ| + l2ⱼ vⱼ² / 2),    lowerⱼ ≤ vⱼ ≤ upperⱼ,    lowerⱼ ≤ 0 ≤ upperⱼ,

which is the library's objective times the total weight. A fixed column has lower = upper = 0.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.rowset import RowSet

# A quadratic term below this share of its column's sum of squares is lost, or nearly, in the rounding of
# cross-products. It then only chooses among equally good fits.
NEGLIGIBLE = 1e-9


class Terms(NamedTuple):
    """A penalty frozen for one row set, for each unit of lam. Solvers never derive it from their own weights."""

    l1: Floats
    l2: Floats
    lower: Floats
    upper: Floats

    def at(self, columns: Indices | int) -> "Terms":
        return Terms(self.l1[columns], self.l2[columns], self.lower[columns], self.upper[columns])

    @property
    def movable(self) -> Mask:
        return self.lower < self.upper

    @property
    def free(self) -> Mask:
        """The columns that move and are not penalized."""
        return np.asarray(self.movable & (self.l1 + self.l2 == 0))

    def dual_norms(self, gradients: Floats) -> Floats:
        """`coordinates.dual_norm` along the last axis."""
        return np.maximum(gradients * (self.upper > 0), -gradients * (self.lower < 0))

    def negligible_below(self, norms: Floats) -> Floats:
        """For each column of these lengths, the lam below which its quadratic term is negligible; 0 if it has none."""
        return np.divide(NEGLIGIBLE * norms**2, self.l2, out=np.zeros(len(norms)), where=self.l2 > 0)

    def value(self, v: Floats) -> Floats:
        """Along the last axis."""
        sizes = np.abs(v)
        return np.asarray(np.vecdot(sizes, self.l1 + self.l2 / 2 * sizes))

    def only(self, kept: Mask) -> "Terms":
        """The same with every other column fixed."""
        return self._replace(lower=np.where(kept, self.lower, 0.0), upper=np.where(kept, self.upper, 0.0))


@dataclass(frozen=True)
class Penalty:
    """What the user asked for, one entry for each column."""

    l1_ratio: float
    standardize: bool
    weights: Floats | None = None
    toward: Floats | None = None
    bounds: tuple[Floats, Floats] | None = None
    matrix: Floats | None = None  # Γ, which replaces the scales and weights
    unit_free: bool = False  # the elastic net divides its quadratic term by y's standard deviation
    inflation: Floats | None = None  # multiplies the standard deviations, where they would favour rare columns

    @property
    def is_ridge(self) -> bool:
        """An elastic net never is, since its terms may differ between targets."""
        return self.l1_ratio == 0 and not self.unit_free

    @cached_property
    def rest(self) -> Floats | None:
        """Where the penalty is least within the bounds; None stands for zero."""
        toward = 0.0 if self.toward is None else self.toward
        rest = self.toward if self.bounds is None else np.clip(toward, *self.bounds)
        return rest if rest is not None and rest.any() else None

    @cached_property
    def overhang(self) -> Floats | None:
        """rest − shrink_toward, which only bounds make non-zero."""
        if self.bounds is None:
            return None
        toward = 0.0 if self.toward is None else self.toward
        return np.asarray(np.clip(toward, *self.bounds) - toward)

    def coefs(self, deltas: Floats) -> Floats:
        """w from v. A coefficient that has reached a bound equals it exactly."""
        if self.rest is None:
            return deltas
        coefs = deltas + self.rest
        for bound in self.bounds or ():
            coefs = np.where(deltas == bound - self.rest, bound, coefs)
        return coefs if self.bounds is None else np.clip(coefs, *self.bounds)

    def scales(self, rowset: RowSet) -> Floats:
        if not self.standardize:
            return np.ones(rowset.norms.shape)
        own, given = rowset.norms * rowset.varies / rowset.weight**0.5, rowset.source.shape.scales
        own = own if self.inflation is None else own * self.inflation
        return own if given is None else np.where(np.isnan(given), own, given)

    def terms(self, rowset: RowSet, target: int = 0) -> Terms:
        scales, total = self.scales(rowset), rowset.weight
        movable, weighted = rowset.varies, total * scales
        if self.matrix is not None:  # Γ may move a column that the data says nothing about.
            movable, weighted = movable | self.matrix.any(axis=0), 0 * scales
        if self.weights is not None:
            finite = np.isfinite(self.weights)
            movable, weighted = movable & finite, weighted * np.where(finite, self.weights, 0.0)
        quadratic: float | Floats = 1 - self.l1_ratio
        if self.unit_free and self.standardize:
            quadratic = quadratic * np.sqrt(total / rowset.null_squares[target])
        l1, l2 = self.l1_ratio * weighted, quadratic * weighted * scales
        if self.bounds is None or self.overhang is None:
            upper = np.where(movable, np.inf, 0.0)
            return Terms(l1, l2, -upper, upper)
        # Where the centre lies outside the bounds, v keeps one sign and the square's cross term acts as an L1 term.
        rest = 0.0 if self.rest is None else self.rest
        lower, upper = (bound - rest for bound in self.bounds)
        return Terms(l1 + l2 * np.abs(self.overhang), l2, lower, upper).only(movable)

    def size(self, scales: Floats, deltas: Floats) -> Floats:
        """Σ p|u| for the lasso, Σ p u² or ‖Γ(w − c)‖² for ridge, of v = `moves` along the last axis."""
        distance = deltas if self.overhang is None else deltas + self.overhang
        if self.matrix is not None:
            return np.asarray(((distance @ self.matrix.T) ** 2).sum(axis=-1))
        u = np.abs(distance) * scales
        weights = 1.0 if self.weights is None else np.where(np.isfinite(self.weights), self.weights, 0.0)
        return np.asarray((weights * (u if self.l1_ratio else u * u)).sum(axis=-1))
