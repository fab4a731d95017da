"""A prior variance for each group of columns, chosen by the evidence from the cross-products.

Given the other groups' variances, the evidence for one group's has the form of `evidence.py`, on the spectrum of what
those groups leave of its columns. That gives each variance's posterior mean, for intervals that count its uncertainty.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Floats
from shrinkage.designs.rowset import RowSet
from shrinkage.runtime.memory import require_memory
from shrinkage.solvers.ridge.evidence import LEAST_NOISE, Evidence, mean_over_mode
from shrinkage.solvers.ridge.posterior import Prior
from shrinkage.solvers.ridge.variance_components import LEAST, MOST, Components, GaussianFit, Products, maximize
from shrinkage.solvers.spectrum import Spectrum

TOLERANCE, MOST_STEPS = 1e-11, 2000
# A group whose prior explains less than this multiple of one row's noise is on its way to zero.
DROPPED = 100 * LEAST
# A direction is seen if the data removes this share of what it removes of the best-known one's prior variance.
SEEN = 1e-8


class GroupVariances:
    """Inside, columns are scaled and τ is a variance over the noise of a unit of weight."""

    def __init__(self, rowset: RowSet, prior: Prior) -> None:
        assert prior.groups is not None
        self._prior, self._groups, d = prior, prior.groups, len(rowset.norms)
        require_memory(8 * d * d, f"A prior variance for each group of {d:,} columns")
        count, self._unit, self._noise = prior.counted(rowset)
        if rowset.design.has_cross:
            cross = rowset.cross()[:d]
        else:
            factor = rowset.factor()
            cross = factor[:, :d].T @ factor
        scales = prior.penalty.scales(rowset)
        self._shrink = np.divide(1, scales, out=np.zeros(d), where=scales > 0)
        used = self._shrink * rowset.varies
        gram, xy = cross[:, :d] * used * used[:, None], cross[:, d] * used
        self._products = products = Products(gram, np.empty(0), xy, float(rowset.moments.squares[d]), count)

        members = sp.csr_array((rowset.varies * 1.0, (self._groups, np.arange(d))))
        components = Components(members, np.zeros(d, bool))
        reach, live = components.reach(products), members @ products.squares > 0
        start = live * max(count, 1) / reach  # Each group explains as much as the noise does.
        self._taus = start
        self._fit: GaussianFit | None = None
        noise = self._noise or products.yy / count
        if live.any():
            self._taus, self._fit = maximize(products, components, start, self._noise, tol=TOLERANCE, steps=MOST_STEPS)
            noise = self._fit.noise
        self._best_noise, self._reach = self._noise or max(noise, LEAST_NOISE), reach
        self.variances: Floats = self._taus * (self._taus * reach > DROPPED) * self._best_noise

    def of_columns(self, variances: Floats) -> Floats:
        """In the columns' own units."""
        return np.asarray(variances[self._groups] * self._shrink**2)

    def best(self) -> Prior:
        return self._known(self.variances, self._best_noise)

    def averaged(self) -> Prior:
        """With each variance at its posterior mean, given the others."""
        fit, products, taus = self._fit, self._products, self._taus.copy()
        if fit is None:
            return self.best()
        covariance, misfit = fit.covariance()[0], products.yy - fit.coefs @ products.xy
        for group in np.flatnonzero(taus):
            columns, tau = np.flatnonzero((self._groups == group) & (fit.variances > 0)), taus[group]
            left, vectors = np.linalg.eigh(covariance[np.ix_(columns, columns)] / tau)  # shares of the prior variance
            seen = (left > 0) & (1 - left > SEEN * max(1 - left[0], LEAST))
            if seen.any():
                left, information = left[seen], (1 / left[seen] - 1) / tau
                loadings = fit.coefs[columns] @ vectors[:, seen] / (1 - left) * np.sqrt(information)
                rss = np.array([misfit - left @ loadings**2])
                spectrum = Spectrum(columns, 1 / information, loadings[:, None], rss, vectors)
                taus[group] = 1 / Evidence(spectrum, products.count, 1.0, None, self._noise).average().lam
        taus = np.minimum(taus, MOST / self._reach)
        noise = self._noise or self._best_noise * mean_over_mode(products.count)
        return self._known(taus * noise, noise)

    def _known(self, variances: Floats, noise: float) -> Prior:
        with np.errstate(divide="ignore", over="ignore"):
            penalty = replace(self._prior.penalty, standardize=False, weights=1 / self.of_columns(variances))
        return replace(self._prior, penalty=penalty, noise=self._prior.noise or noise / self._unit, groups=None)
