"""The generalized eigendecomposition of a quadratic penalty and the data: factor once, solve at every strength.

The basis B makes the fitted directions U = A B orthonormal and the penalty diagonal, Bᵀ diag(l2) B = diag(eigenvalues).
With loadings Uᵀz, the solution at strength lam is B · (filter · loadings), where filter = 1 / (1 + lam · eigenvalues).
Free directions have the eigenvalue 0, and lam = 0 is least squares of least weighted norm.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.rowset import RowSet
from shrinkage.solvers.fits import Fits, PathFits
from shrinkage.solvers.many_targets import FactoredFits

# Cross-products are used while the system's condition number stays below this: nine digits or more are right.
TRUSTED_CONDITION = 1e7


@dataclass(frozen=True)
class Spectrum:
    columns: Indices
    eigenvalues: Floats  # (rank,)
    loadings: Floats  # (rank, targets)
    rss: Floats  # (targets,): the squares that no direction explains
    basis: Floats | Callable[[Floats], Floats]  # B (columns, rank) or, on wide data, the product M ↦ B M
    left: Floats | None = None  # U, on wide data, for the rows of positive weight
    # For a spectrum found from cross-products: their largest and least eigenvalues, in units of lam.
    extremes: tuple[float, float] | None = None
    # A Cholesky factor stands in for a spectrum at one strength: that strength, and its degrees of freedom.
    only: tuple[float, float] | None = None

    def condition(self, lam: float) -> float:
        """Of the system that was solved from cross-products; infinite if the rows were factored instead."""
        if self.extremes is None:
            return np.inf
        largest, least = self.extremes
        return largest / (least + lam) if least + lam > 0 else np.inf

    def holds_at(self, lam: float) -> bool:
        if self.only is not None:
            return lam == self.only[0]
        return self.extremes is None or self.condition(lam) <= TRUSTED_CONDITION

    def filters(self, lams: Floats | float) -> Floats:
        return np.asarray(1 / (1 + np.multiply.outer(lams, self.eigenvalues)))

    def degrees_of_freedom(self, lams: Floats) -> Floats:
        return self.filters(lams).sum(axis=-1) if self.only is None else np.full(len(lams), self.only[1])

    @property
    def rank(self) -> int:
        """For a spectrum that holds at lam = 0."""
        return round(float(self.degrees_of_freedom(np.zeros(1))[0]))

    def expand(self, coordinates: Floats) -> Floats:
        return self.basis(coordinates) if callable(self.basis) else self.basis @ coordinates

    def explicit_basis(self) -> Floats:
        return self.basis(np.eye(len(self.eigenvalues))) if callable(self.basis) else self.basis

    def fits(self, rowset: RowSet, lams: Floats) -> PathFits:
        (rank, targets), centre = self.loadings.shape, rowset.moments.centre
        if len(lams) == 1 or targets == 1 or len(lams) * targets <= rank:
            return Fits.through_means(rowset, self.columns, self.coefs(lams))
        factors = self.loadings.T.copy(), self.filters(lams), self.explicit_basis()
        gaps = np.zeros((len(lams), targets))
        return FactoredFits(self.columns, *factors, gaps, centre[:, :-targets], centre[:, -targets:])

    def coefs(self, lams: Floats) -> Floats:
        """(strengths, targets, columns)."""
        rank, targets = self.loadings.shape
        coordinates = (self.filters(lams)[:, None] * self.loadings.T).reshape(len(lams) * targets, rank)
        return self.expand(coordinates.T).T.reshape(len(lams), targets, len(self.columns))
