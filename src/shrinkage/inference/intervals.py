"""What a model with normal noise keeps in order to give intervals. It does not grow with the number of rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from shrinkage.arrays import Floats, Matrix
from shrinkage.designs.block import chunks
from shrinkage.designs.source import unlabelled_block


@dataclass(frozen=True)
class GaussianSpread:
    """The uncertainty of coefficients and noise, in units of each target's noise variance.

    The coefficients' covariance is B·diag(variances)·Bᵀ + diag(prior), and `variances` may be negative, so that wide
    data needs no d × d matrix. The prediction at `centre` has variance `level`, independently of them.
    """

    centre: Floats  # (2, d): value and remainder
    basis: Floats  # B: (d, rank)
    variances: Floats  # (rank,)
    prior: Floats  # (d,)
    level: float
    noise: Floats  # (targets,)
    degrees: float | None = None  # of Student's t; None for the normal
    drift: Floats | None = None  # D: (d, few). The uncertainty of a learned prior adds D·Dᵀ to the covariance.
    own: Floats | None = None  # B's variances with the prior's part in them, for negative `variances` of a mixture

    @property
    def _drift(self) -> Floats:
        return np.empty((len(self.prior), 0)) if self.drift is None else self.drift

    def coefficient_variances(self) -> Floats:
        """(targets, d)."""
        variances = np.maximum(self.basis**2 @ self.variances + self.prior, 0)
        return np.outer(self.noise, variances + (self._drift**2).sum(axis=1))

    def covariance(self) -> Floats:
        """For unit noise."""
        return np.asarray(
            (self.basis * self.variances) @ self.basis.T + np.diag(self.prior) + self._drift @ self._drift.T
        )

    def draw(self, size: int, generator: np.random.Generator) -> Floats:
        """Draws of the coefficients less their mean, for unit noise: (size, d)."""
        draws = generator.standard_normal((size, len(self.prior))) * np.sqrt(self.prior)
        if (self.variances >= 0).all():
            draws += self._draw_seen(self.variances, size, generator)
        else:
            dual, variances = self._split()
            draws = draws - draws @ dual @ self.basis.T + self._draw_seen(variances, size, generator)
        return draws + generator.standard_normal((size, self._drift.shape[1])) @ self._drift.T

    def _draw_seen(self, variances: Floats, size: int, generator: np.random.Generator) -> Floats:
        return np.asarray((generator.standard_normal((size, len(variances))) * np.sqrt(variances)) @ self.basis.T)

    def _split(self) -> tuple[Floats, Floats]:
        """Where the variances are negative: the basis dual to B in the prior's metric, and B's own variances.

        The covariance is then a sum of two positive parts, B's and the prior's outside B, and nothing cancels.
        """
        dual = self.basis / np.where(self.prior > 0, self.prior, np.inf)[:, None]
        lengths = np.einsum("jk,jk->k", dual, self.basis)
        return dual / lengths, -self.variances * lengths if self.own is None else self.own

    def mean_variances(self, X: Matrix) -> Floats:
        """Of the fitted mean at each row: (rows, targets)."""
        n, d = X.shape
        block, columns = unlabelled_block(X), np.arange(d)
        dual, own = (None, self.variances) if (self.variances >= 0).all() else self._split()
        variances = np.empty(n)
        for rows in chunks(np.arange(n), d):
            centred = block.take(rows, columns, self.centre)
            seen = centred @ self.basis
            unseen = centred if dual is None else centred - seen @ dual.T
            variances[rows] = seen**2 @ own + unseen**2 @ self.prior + ((centred @ self._drift) ** 2).sum(axis=1)
        return np.outer(variances + self.level, self.noise)

    def deviations(self, X: Matrix) -> Floats:
        """Of a new observation at each row."""
        return np.sqrt(self.mean_variances(X) + self.noise)

    def multiplier(self, level: float) -> float:
        return float(ndtri((1 + level) / 2) if self.degrees is None else stdtrit(self.degrees, (1 + level) / 2))

    def half_widths(self, X: Matrix, level: float) -> Floats:
        return self.multiplier(level) * self.deviations(X)
