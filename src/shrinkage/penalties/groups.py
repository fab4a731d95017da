"""The group penalty: the L1 term Σⱼ l1ⱼ|vⱼ| becomes Σ_g ‖u_g‖₂, where uⱼ = l1ⱼvⱼ.

`Terms` still holds the weights. Within a group they differ only by the columns' scales, so the quadratic term is a
multiple of ‖u_g‖² too. A group whose l1 is zero is unpenalized.
"""

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.penalties.terms import Terms


class Groups:
    """A partition of the last axis of coefficients. With `across`, a group also spans the axis before it."""

    def __init__(self, numbers: Indices, *, across: bool = False) -> None:
        _, self.numbers, self.sizes = np.unique(numbers, return_inverse=True, return_counts=True)
        self.members, self.starts = np.argsort(self.numbers, kind="stable"), np.cumsum(self.sizes) - self.sizes
        self.across = across
        self._order: Indices | slice = slice(None) if (np.diff(self.numbers) >= 0).all() else self.members

    def at(self, columns: Indices) -> "Groups":
        return Groups(self.numbers[columns], across=self.across)

    def flattened(self, outputs: int) -> "Groups":
        """For coefficients that lie in one row, output after output."""
        steps = np.arange(outputs) * len(self.sizes) * (not self.across)
        return Groups((steps[:, None] + self.numbers).ravel())

    def sums(self, x: Floats) -> Floats:
        """One for each group."""
        x = x.sum(axis=-2, keepdims=True) if self.across else x
        return np.add.reduceat(x[..., self._order], self.starts, axis=-1)

    def norms(self, x: Floats) -> Floats:
        """For each entry, its group's."""
        return np.sqrt(self.sums(x * x)).take(self.numbers, axis=-1)

    def whole(self, some: Mask) -> Mask:
        """All entries of the groups that have some."""
        return np.broadcast_to(self.norms(some.astype(float)) > 0, some.shape).copy()

    def direction(self, x: Floats) -> Floats:
        """|x| over its group's norm."""
        norms = self.norms(x)
        return np.abs(x) / np.where(norms > 0, norms, np.inf)

    def value(self, terms: Terms, v: Floats) -> Floats:
        """Along the last axis. Outputs share a norm that spans them in proportion to their squares."""
        return self.tangent(terms, terms.l1 * v).value(v)

    def tangent(self, terms: Terms, u: Floats) -> Terms:
        """The weighted L1 penalty that equals this one along u. By Cauchy–Schwarz it is nowhere greater."""
        return terms._replace(l1=terms.l1 * self.direction(u))

    def dual_norms(self, terms: Terms, gradients: Floats) -> Floats:
        """As `Terms.dual_norms`: a group is optimal at zero while its entries are at most lam · l1."""
        norms = terms.l1 * self.norms(in_units(terms, gradients))
        return np.where(terms.l1 > 0, norms * terms.movable, terms.dual_norms(gradients))


def in_units(terms: Terms, gradients: Floats) -> Floats:
    """The gradients in u, for the coefficients that have one."""
    return gradients / np.where(terms.movable & (terms.l1 > 0), terms.l1, np.inf)
