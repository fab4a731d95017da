"""Ridge and least squares in closed form, from each row set's spectrum.

The spectrum comes from cross-products (`eigen.py`) while those are accurate at the strengths asked for, and otherwise
from the singular vectors of the rows (`svd.py`).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.rowset import RowSet, prepare
from shrinkage.display.progress import task
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.runtime.memory import require_memory
from shrinkage.runtime.threads import checkpoint, parallel_map
from shrinkage.solvers.base import PathSolver, Solution
from shrinkage.solvers.fits import Fits, PathFits
from shrinkage.solvers.plan import Job, Method, Plan
from shrinkage.solvers.ridge.dual import dual_coefficients
from shrinkage.solvers.ridge.eigen import from_gram, from_row_products
from shrinkage.solvers.ridge.refinement import refine
from shrinkage.solvers.ridge.svd import from_factor
from shrinkage.solvers.spectrum import Spectrum


class SpectralSolver(PathSolver):
    def __init__(self, rowsets: Sequence[RowSet], penalty: Penalty, plan: Plan, kept: Mask | None = None) -> None:
        """Columns outside `kept` are fixed. Of the bounds, only those that fix a column are applied."""
        super().__init__(rowsets, penalty, plan)
        self._kept, self._wide = kept, not plan.summaries
        self._spectra: dict[int, Spectrum] = {}
        self._coordinates: dict[bytes, tuple[Floats, Floats]] = {}

    @classmethod
    def at_one_strength(cls, rowset: RowSet, penalty: Penalty, kept: Mask | None = None) -> "SpectralSolver":
        """For what another solver needs to know of a row set, from the cross-products if that one has formed them."""
        summaries = rowset.design.has_cross or rowset.source.block is None
        return cls([rowset], penalty, Plan(Job(), Method.CHOLESKY, summaries), kept)

    @classmethod
    def alone(cls, rowset: RowSet, penalty: Penalty, lams: Floats | None) -> "SpectralSolver":
        """For a row set in memory that was, or might have been, solved by iteration."""
        job, shape = Job(lams), rowset.source.shape
        method = Method.EIGEN if job.is_path else Method.CHOLESKY
        return cls([rowset], penalty, Plan(job, method, shape.columns < shape.rows))

    def solve(self, lams: Floats) -> Sequence[PathFits]:
        count, shape = len(self.rowsets), self.whole.source.shape
        prepare(self.rowsets, cross=self.plan.summaries)
        with task("Fitting the folds", count) as advance:

            def of_rowset(index: int) -> PathFits:
                fits = self.spectrum(lams[-1], index).fits(self.rowsets[index], lams)
                advance(1)
                return fits

            return parallel_map(
                of_rowset, range(count), 10 * count * min(shape.rows, shape.columns) ** 2 * shape.columns
            )

    def finish(self, lams: Floats, fits: Fits) -> Solution:
        spectrum, error = self.spectrum(lams.min()), None
        fits, intercepts = refine(self.whole, spectrum, lams, fits, self._penalty_gradient)
        if spectrum.left is not None:
            residuals = spectrum.left @ ((1 - spectrum.filters(lams)).T * spectrum.loadings)
            error = ((residuals**2).sum(axis=0) + spectrum.rss) / self.whole.weight
        duals = dual_coefficients(self.whole, self.penalty.terms(self.whole), spectrum, lams, fits)
        return Solution(fits, intercepts, error, duals)

    def rank(self) -> int:
        return self.spectrum(0.0).rank

    def degrees_of_freedom(self, lams: Floats, deltas: Floats | None = None) -> Floats:
        return self.spectrum(lams.min()).degrees_of_freedom(lams)

    def spectrum(self, lam: float, index: int = 0, *, by_svd: bool = False) -> Spectrum:
        known = self._spectra.get(index)
        if known is None and not by_svd:
            prepare(self.rowsets[index : index + 1], cross=not self._wide)
            known = self._build(self.rowsets[index], lam, by_svd=False)
        if known is None or not known.holds_at(lam) or (by_svd and known.extremes is not None):
            checkpoint()
            known = self._build(self.rowsets[index], lam, by_svd=True)
        assert known is not None
        self._spectra[index] = known
        return known

    def _penalty_gradient(self, deltas: Floats) -> Floats:
        """The first row set's, for each unit of lam, at moves of shape (targets, d)."""
        rowset, matrix = self.rowsets[0], self.penalty.matrix
        if matrix is None:
            return deltas * self.penalty.terms(rowset).l2
        return rowset.moments.weight * (deltas @ matrix.T) @ matrix

    def _build(self, rowset: RowSet, lam: float, *, by_svd: bool) -> Spectrum | None:
        terms, d = self.penalty.terms(rowset), len(rowset.norms)
        columns = np.flatnonzero(terms.movable if self._kept is None else terms.movable & self._kept)
        l2, noise, block = terms.l2[columns], rowset.noise[columns], rowset.source.block
        cholesky = self.plan.method is Method.CHOLESKY
        only = lam if cholesky and lam > terms.negligible_below(rowset.norms).max() else None
        unpenalized = cholesky and lam == 0
        most_rank = rowset.moments.rows - rowset.intercept
        change = None
        if self.penalty.matrix is not None:
            if (key := columns.tobytes()) not in self._coordinates:
                self._coordinates[key] = _diagonalize(self.penalty.matrix[:, columns])
            change, penalized = self._coordinates[key]
            l2, noise = penalized * rowset.moments.weight, noise @ np.abs(change)

        spectrum: Spectrum | None
        if by_svd:
            factor = rowset.factor(columns) if self._wide else rowset.factor()
            A, Z = factor[:, slice(len(columns)) if self._wide else columns], factor[:, -rowset.source.shape.targets :]
            spectrum = from_factor(
                columns, A if change is None else A @ change, Z, l2, noise, most_rank, unpenalized=unpenalized
            )
        elif self._wide and block is not None and len(columns) > most_rank:
            spectrum = from_row_products(rowset, block, columns, l2, 0.0 if unpenalized else only)
        else:
            gram, xy = self._products(rowset, columns)
            if change is not None:
                gram, xy = change.T @ gram @ change, change.T @ xy
            if unpenalized and len(columns) > most_rank:
                return None
            yy = rowset.moments.squares[d:]
            spectrum = from_gram(columns, gram, xy, yy, 0 * l2 if unpenalized else l2, noise, only)
        if spectrum is None or change is None:
            return spectrum
        return replace(spectrum, basis=change @ spectrum.explicit_basis())

    def _products(self, rowset: RowSet, columns: Indices) -> tuple[Floats, Floats]:
        """Of some columns with themselves and with the targets. Few columns of wide data need no summary of all."""
        block, d, size = rowset.source.block, len(rowset.norms), len(columns)
        if self._wide and block is not None and size:
            products = block.cross(rowset.selection.weights(block), rowset.moments.centre, columns, 0)
            return products[:, :size], products[:, size:]
        cross = rowset.cross() if size else np.empty((0, len(rowset.moments.squares)))
        return cross[:d, :d] if size == d else cross[np.ix_(columns, columns)], cross[columns, d:]


def _diagonalize(matrix: Floats) -> tuple[Floats, Floats]:
    """T such that w = T·a turns ‖Γw‖² into the sum of a's squares where the second result is 1, and 0 elsewhere."""
    d, lengths = matrix.shape[1], np.linalg.norm(matrix, axis=0)
    require_memory(8 * d * d, f"A penalty matrix on {d:,} columns")
    change, penalized, used = np.eye(d), np.zeros(d), np.flatnonzero(lengths)
    if len(used):
        _, values, right = np.linalg.svd(matrix[:, used] / lengths[used], full_matrices=len(matrix) < len(used))
        rank = np.count_nonzero(values > values[0] * max(matrix.shape) * EPSILON)
        right[:rank] /= values[:rank, None]
        change[np.ix_(used, used)], penalized[used[:rank]] = right.T / lengths[used, None], 1
    return change, penalized
