"""The penalty in the one form that solvers take.

Solvers work in the columns' own units on v = w − rest, where `rest` is `shrink_toward` clipped to the bounds and
X·rest has been taken from the targets. With A and z the centred, root-weighted columns and target, they minimize

    ½‖z − A v‖² + lam · Σⱼ (l1ⱼ |vⱼ| + l2ⱼ vⱼ² / 2),    lowerⱼ ≤ vⱼ ≤ upperⱼ,    lowerⱼ ≤ 0 ≤ upperⱼ,

which is the library's objective times the total weight. A fixed column has lower = upper = 0. With groups, their
norms replace the first term (`groups.py`).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.rowset import RowSet
from shrinkage.penalties.groups import Groups
from shrinkage.penalties.terms import Terms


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
    groups: Indices | None = None  # each column's group, counted from zero
    labels: tuple[str | int, ...] | None = None  # each group's
    multi_task: bool = False  # whether a group, or else a column, has one norm over all targets or classes

    def norm(self, columns: int) -> Groups | None:
        """The groups whose norms replace the L1 term, if that changes anything."""
        if not self.is_grouped:
            return None
        return Groups(np.arange(columns) if self.groups is None else self.groups, across=self.multi_task)

    @property
    def is_grouped(self) -> bool:
        return self.l1_ratio > 0 and (self.multi_task or bool(np.any(self._root_sizes > 1)))

    @cached_property
    def _root_sizes(self) -> Floats | float:
        return 1.0 if self.groups is None else np.sqrt(np.bincount(self.groups))[self.groups]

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
        if given is None:
            return np.asarray(own)
        if self.groups is not None:  # √|g| is fair to a group if its scaled columns' variances average 1.
            groups, shared = Groups(self.groups), ~np.isnan(given)
            counts = groups.norms(shared.astype(float))
            spreads = groups.norms(np.where(shared, own / given, 0.0)) / np.maximum(counts, 1)
            given = given * np.where((counts > 1) & (spreads > 0), spreads, 1)
        return np.where(np.isnan(given), own, given)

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
            squares = rowset.null_squares
            quadratic = quadratic * np.sqrt(total / (squares.sum() if self.multi_task else squares[target]))
        l1, l2 = self.l1_ratio * self._root_sizes * weighted, quadratic * weighted * scales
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
        if (norm := self.norm(len(scales))) is not None:  # Targets share a norm in proportion to their squares.
            u = u * self._root_sizes * norm.direction(u)
        return np.asarray((weights * (u if self.l1_ratio else u * u)).sum(axis=-1))
