"""The Gaussian posterior of the coefficients: ridge, read as a prior."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.rowset import RowSet
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.solvers.base import PathSolver
from shrinkage.solvers.fits import Fits
from shrinkage.solvers.ridge.evidence import Evidence
from shrinkage.solvers.ridge.svd import from_factor
from shrinkage.solvers.spectrum import TRUSTED_CONDITION, Spectrum

# A basis of X's null space is stored unless its dimension exceeds the rank by more than this.
FEW_UNSEEN = 100
# The ridge path is so smooth that this many directions hold nearly all of its movement.
DRIFTS = 4


@dataclass(frozen=True)
class Prior:
    """The covariance is diagonal (`penalty.weights` are the precisions), or root·rootᵀ, or isotropic and unknown."""

    penalty: Penalty
    root: Floats | None
    noise: float | None
    frequency_weights: bool = False
    groups: Indices | None = None  # each column's, where each group's variance is learned

    def counted(self, rowset: RowSet) -> tuple[float, float, float | None]:
        """The observations that the intercept leaves, the weight of one, and any known noise for a unit of weight."""
        n = rowset.observations(self.frequency_weights)
        if self.noise is None and n - rowset.intercept < 1e-9 * n:
            raise ValueError(
                f"The noise variance cannot be learned from 1 sample or less (there are {n:g}); give noise_variance."
            )
        unit = rowset.weight / n
        return n - rowset.intercept, unit, self.noise and self.noise * unit

    @property
    def known(self) -> bool:
        return self.root is not None or self.penalty.weights is not None

    @property
    def scale(self) -> float | None:
        """What multiplies the covariance, if that is not left to the evidence."""
        return 1.0 if self.known else None


@dataclass(frozen=True)
class Posterior:
    spectrum: Spectrum
    lam: float
    noise: float
    log_evidence: float
    evidence: Evidence
    unit: float  # the weight of one observation, whose variance `noise` is
    filters: Floats | None = None  # their posterior mean, where `lam` stands for a mixture of strengths

    @classmethod
    def of(cls, solver: PathSolver, prior: Prior, *, from_rows: bool) -> "Posterior":
        """Of a spectral solver's row set. `from_rows` is false for one that has only its factor."""
        rowset = solver.whole
        count, unit, noise = prior.counted(rowset)
        for spectrum in _spectra(solver, prior, from_rows=from_rows):
            evidence = Evidence(spectrum, count, rowset.weight, prior.scale, noise)
            lam, found, log_evidence = evidence.maximize()
            if spectrum.holds_at(lam):
                break
        log_evidence += float(count * np.log(unit) - rowset.intercept * np.log(rowset.weight / unit)) / 2
        return cls(spectrum, lam, prior.noise or found / unit, log_evidence, evidence, unit)

    def averaged(self, d: int) -> tuple["Posterior", Floats | None]:
        """For a learned prior: the mixture over both variances, and directions (d, few) whose outer products add the
        mean square by which its components' coefficients differ from these.
        """
        spectrum = self.spectrum
        if not len(spectrum.eigenvalues):
            return self, None
        lam, noise, lams, shares, noises = self.evidence.average()
        filters = spectrum.filters(lams)
        moves = (filters - spectrum.filters(self.lam)) * spectrum.loadings[:, 0]
        _, sizes, directions = np.linalg.svd(moves * np.sqrt(shares)[:, None], full_matrices=False)
        drift = np.zeros((d, len(sizes[:DRIFTS])))
        drift[spectrum.columns] = spectrum.expand(directions[:DRIFTS].T * sizes[:DRIFTS])
        return replace(self, lam=lam, noise=noise / self.unit, filters=(shares * noises / noise) @ filters), drift

    def fits(self, rowset: RowSet) -> Fits:
        """The posterior mean."""
        return Fits.through_means(rowset, self.spectrum.columns, self.spectrum.coefs(np.array([self.lam])))

    def covariance(self, rowset: RowSet, prior: Prior) -> tuple[Floats, Floats, Floats]:
        """B, v and p such that the covariance over the noise variance is B·diag(v)·Bᵀ + diag(p)."""
        basis, variances, diagonal = self._covariance(rowset, prior)
        basis *= self.unit**0.5
        return basis, variances, diagonal * self.unit

    def _covariance(self, rowset: RowSet, prior: Prior) -> tuple[Floats, Floats, Floats]:
        """The same over the noise variance of a unit of weight.

        Directions in X's null space keep their prior. They are listed where they are few; on wide data
        they are all of the prior less its part in the row space.
        """
        spectrum, d, total = self.spectrum, len(rowset.norms), self.lam * rowset.moments.weight
        basis = np.zeros((d, len(spectrum.eigenvalues)))
        variances = spectrum.filters(self.lam) if self.filters is None else self.filters
        basis[spectrum.columns] = spectrum.explicit_basis()
        if prior.root is not None:
            seen = np.asarray(np.linalg.lstsq(prior.root, basis, rcond=0)[0], np.float64)
            unseen: Floats = prior.root @ _complement(seen)
            return (
                np.hstack([basis, unseen]),
                np.append(variances, np.full(unseen.shape[1], 1 / total)),
                np.zeros(d),
            )
        penalty = prior.penalty
        scales = penalty.scales(rowset)
        precisions = scales**2 if penalty.weights is None else scales**2 * penalty.weights
        diagonal = np.zeros(d)
        np.divide(1 / total, precisions, out=diagonal, where=scales > 0)
        columns, rank = spectrum.columns, len(variances)
        if len(columns) > 2 * rank + FEW_UNSEEN:
            short = spectrum.filters(self.lam) - variances
            return basis, -spectrum.filters(self.lam) / (self.lam * spectrum.eigenvalues) - short, diagonal
        roots, unseen = np.sqrt(diagonal[columns, None]), np.zeros((d, len(columns) - rank))
        unseen[columns], diagonal[columns] = roots * _complement(basis[columns] / roots), 0
        return np.hstack([basis, unseen]), np.append(variances, np.ones(unseen.shape[1])), diagonal


def _complement(vectors: Floats) -> Floats:
    """An orthonormal basis of what the columns of `vectors` do not span."""
    size, rank = vectors.shape
    return np.empty((size, 0)) if rank == size else np.linalg.qr(vectors, mode="complete")[0][:, rank:]


def _spectra(solver: PathSolver, prior: Prior, *, from_rows: bool) -> Iterator[Spectrum]:
    """The quick spectrum, if it can show every peak of the evidence, and then the one by the SVD."""
    rowset, d = solver.whole, len(solver.whole.norms)
    if prior.root is None:
        l2 = prior.penalty.terms(rowset).l2
        penalized = rowset.varies & (l2 > 0)
        variances = rowset.norms[penalized] ** 2 / l2[penalized]
        if from_rows and variances.max(initial=0) < TRUSTED_CONDITION * variances.min(initial=np.inf):
            quick = solver.spectrum(np.inf)
            enough_left = quick.rss[0] * TRUSTED_CONDITION >= rowset.moments.squares[d]
            if enough_left if quick.left is None else quick.holds_at(0.0):
                yield quick
        yield solver.spectrum(0.0, by_svd=True)
        return
    factor, root, most_rank = rowset.factor(), prior.root, rowset.moments.rows - rowset.intercept
    l2, noise = np.full(root.shape[1], rowset.moments.weight), rowset.noise @ np.abs(root)
    spectrum = from_factor(np.arange(d), factor[:, :d] @ root, factor[:, d:], l2, noise, most_rank, unpenalized=False)
    yield replace(spectrum, basis=root @ spectrum.explicit_basis())
