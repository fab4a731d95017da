"""A penalty's weights and bounds for each coefficient, as `elastic_net.py` defines them."""

from typing import NamedTuple

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask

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

    def unpenalized(self) -> "Terms":
        return self._replace(l1=0 * self.l1, l2=0 * self.l2)

    def only(self, kept: Mask) -> "Terms":
        """The same with every other column fixed."""
        return self._replace(lower=np.where(kept, self.lower, 0.0), upper=np.where(kept, self.upper, 0.0))
