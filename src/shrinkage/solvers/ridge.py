"""Ridge and least squares: each sample's spectrum, by the cheapest route that is accurate at the strengths asked."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.sample import Sample, prepare
from shrinkage.display.progress import task
from shrinkage.memory import require_memory
from shrinkage.native import EPSILON
from shrinkage.solvers.fits import Fits
from shrinkage.solvers.krylov import iterate_briefly
from shrinkage.solvers.penalty import Penalty
from shrinkage.solvers.spectrum import Spectrum
from shrinkage.solvers.spectrum_by_factor import from_factor
from shrinkage.solvers.spectrum_by_products import from_gram, from_row_products
from shrinkage.threads import checkpoint, parallel_map

# Residuals divided by a strength below this share of the largest variance are mostly rounding.
FAINT = 1e-9


def faint_strength(sample: Sample, l2: Floats) -> float:
    return FAINT * float((sample.norms[l2 > 0] ** 2 / l2[l2 > 0]).max(initial=0))


class RidgeSolver:
    def __init__(
        self,
        samples: Sequence[Sample],
        penalty: Penalty,
        *,
        one_strength: bool = False,
        kept: Mask | None = None,
    ) -> None:
        """`one_strength` promises that no other will be asked for. Columns outside `kept` are fixed."""
        self.samples, self.penalty = samples, penalty
        self._one_strength, self._kept = one_strength, kept
        self._wide = not self.uses_summaries(samples, penalty)
        self.iterated = False  # whether even the first sample's fit was found without a spectrum
        self._spectra: dict[int, Spectrum] = {}
        self._coordinates: dict[bytes, tuple[Floats, Floats]] = {}

    @staticmethod
    def uses_summaries(samples: Sequence[Sample], penalty: Penalty) -> bool:
        source = samples[0].source
        return source.shape.columns < source.shape.rows or source.block is None or penalty.matrix is not None

    def solve(self, lams: Floats) -> list[Fits]:
        """One `Fits` for each sample, at falling strengths."""
        first = 0 if self._one_strength else 1  # A path's degrees of freedom need the first sample's spectrum anyway.
        iterated = [] if first in self._spectra else iterate_briefly(self.samples[first:], self.penalty, lams) or []
        factored, shape = len(self.samples) - len(iterated), self.samples[0].source.shape
        self.iterated = not factored
        prepare(self.samples[:factored], cross=not self._wide)
        work = 10 * factored * min(shape.rows, shape.columns) ** 2 * shape.columns
        with task("Fitting the folds", factored) as advance:

            def of_sample(index: int) -> Fits:
                fits = self.spectrum(lams[-1], index).fits(lams)
                advance(1)
                return fits

            return parallel_map(of_sample, range(factored), work) + iterated

    def spectrum(self, lam: float, index: int = 0, *, careful: bool = False) -> Spectrum:
        """A sample's spectrum, accurate at `lam` and above."""
        known = self._spectra.get(index)
        if known is None and not careful:
            prepare(self.samples[index : index + 1], cross=not self._wide)
            known = self._build(self.samples[index], lam, careful=False)
        if known is None or not known.holds_at(lam) or (careful and known.extremes is not None):
            checkpoint()
            known = self._build(self.samples[index], lam, careful=True)
        assert known is not None
        self._spectra[index] = known
        return known

    def penalty_gradient(self, moves: Floats) -> Floats:
        """The first sample's, for each unit of lam, at moves of shape (targets, d)."""
        sample, matrix = self.samples[0], self.penalty.matrix
        if matrix is None:
            return moves * self.penalty.terms(sample).l2
        return sample.moments.weight * (moves @ matrix.T) @ matrix

    def _build(self, sample: Sample, lam: float, *, careful: bool) -> Spectrum | None:
        terms, d = self.penalty.terms(sample), len(sample.norms)
        columns = np.flatnonzero(terms.movable if self._kept is None else terms.movable & self._kept)
        l2, noise, block = terms.l2[columns], sample.noise[columns], sample.source.block
        only = lam if self._one_strength and lam > faint_strength(sample, terms.l2) else None
        unpenalized = self._one_strength and lam == 0
        most_rank = sample.moments.rows - sample.intercept
        change = None
        if self.penalty.matrix is not None:
            if (key := columns.tobytes()) not in self._coordinates:
                self._coordinates[key] = _diagonalize(self.penalty.matrix[:, columns])
            change, held = self._coordinates[key]
            l2, noise = held * sample.moments.weight, noise @ np.abs(change)

        spectrum: Spectrum | None
        if careful:
            factor = sample.factor(columns) if self._wide else sample.factor()
            A, Z = factor[:, slice(len(columns)) if self._wide else columns], factor[:, -sample.source.shape.targets :]
            spectrum = from_factor(
                columns, A if change is None else A @ change, Z, l2, noise, most_rank, unpenalized=unpenalized
            )
        elif self._wide and block is not None and len(columns) > most_rank:
            spectrum = from_row_products(sample, block, columns, l2, 0.0 if unpenalized else only)
        else:
            gram, xy = self._products(sample, columns)
            if change is not None:
                gram, xy = change.T @ gram @ change, change.T @ xy
            if unpenalized and len(columns) > most_rank:
                return None
            yy = sample.moments.squares[d:]
            spectrum = from_gram(columns, gram, xy, yy, 0 * l2 if unpenalized else l2, noise, only)
        if spectrum is None or change is None:
            return spectrum
        return replace(spectrum, basis=change @ spectrum.explicit_basis())

    def _products(self, sample: Sample, columns: Indices) -> tuple[Floats, Floats]:
        """Of some columns with themselves and with the targets. Few columns of wide data need no summary of all."""
        block, d, size = sample.source.block, len(sample.norms), len(columns)
        if self._wide and block is not None and size:
            products = block.cross(sample.selection.weights(block), sample.moments.centre, columns, 0)
            return products[:, :size], products[:, size:]
        cross = sample.cross() if size else np.empty((0, len(sample.moments.squares)))
        return cross[:d, :d] if size == d else cross[np.ix_(columns, columns)], cross[columns, d:]


def _diagonalize(matrix: Floats) -> tuple[Floats, Floats]:
    """T such that w = T·a turns ‖Γw‖² into the sum of a's squares where the second result is 1, and 0 elsewhere."""
    d, lengths = matrix.shape[1], np.linalg.norm(matrix, axis=0)
    require_memory(8 * d * d, f"A penalty matrix on {d:,} columns")
    change, held, used = np.eye(d), np.zeros(d), np.flatnonzero(lengths)
    if len(used):
        _, values, right = np.linalg.svd(matrix[:, used] / lengths[used], full_matrices=len(matrix) < len(used))
        rank = np.count_nonzero(values > values[0] * max(matrix.shape) * EPSILON)
        right[:rank] /= values[:rank, None]
        change[np.ix_(used, used)], held[used[:rank]] = right.T / lengths[used, None], 1
    return change, held
