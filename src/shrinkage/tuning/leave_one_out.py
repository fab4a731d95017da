"""Ridge's exact leave-one-out errors, with the whole row set's scales and total penalty held fixed.

Row i's held-out residual is its residual divided by its slack, one minus its leverage. Both are written as their
value at lam = 0 plus what shrinking adds, so neither cancels as lam falls:

    slack = base + Σₖ Uᵢₖ² (1 − filterₖ),      residual = unexplained + Σₖ Uᵢₖ (1 − filterₖ) loadingₖ.

Usually base = 1 − ωᵢ/Σω − ‖Uᵢ‖². For a row whose leverage is nearly one, that subtraction is all rounding, and base
and unexplained come instead from an orthonormal basis of what the columns do not span.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.block import CHUNK, Block, chunks
from shrinkage.designs.design import triangle
from shrinkage.designs.rowset import Selection
from shrinkage.designs.source import Shape, add, join_each
from shrinkage.inference.conformal import HeldOut
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.runtime.compiler import kernel
from shrinkage.runtime.threads import checkpoint, parallel_map
from shrinkage.solvers.base import PathSolver
from shrinkage.solvers.fits import Fits, PathFits
from shrinkage.solvers.ridge.refinement import WELL_CONDITIONED
from shrinkage.solvers.routing import spectral_solver
from shrinkage.solvers.spectrum import TRUSTED_CONDITION, Spectrum
from shrinkage.tuning.scorers import Scores, sample_targets, scores_from_moments

# A slack below this has lost too many digits to subtraction.
LEAST_SLACK = 1e-6
# A row this near the span of the columns lies in it.
IN_SPAN = 1e-12
# Standing in for lam = 0, where a row of leverage one has a limit but no value.
VANISHING = 1e-40


class Undefined(Exception):
    """Some row alone decides an unpenalized coefficient, so leaving it out leaves no prediction for it."""


class _Rows(NamedTuple):
    """Root-weighted rows: the intercept's direction, the other directions, and the targets."""

    positions: Indices
    weights: Floats
    level: Floats
    U: Floats
    Z: Floats


@dataclass(frozen=True)
class _Job:
    """What travels to the blocks."""

    selection: Selection
    centre: Floats
    level: float  # 1/√Σω, or 0 with no intercept
    spectrum: Spectrum
    least_lam: float
    high_leverage: tuple[Indices, Floats, Floats] | None = None  # sorted positions, with their base and unexplained

    def shrinking(self, lams: Floats) -> Floats:
        """1 − filter: (strengths, rank)."""
        eigenvalues = self.spectrum.eigenvalues
        penalties = np.multiply.outer(np.maximum(lams, VANISHING / (eigenvalues.max(initial=0) or 1)), eigenvalues)
        return np.asarray(penalties / (1 + penalties))

    def each(self, function: Callable[[_Rows], Any], block: Block, among: Indices | None = None) -> list[Any]:
        spectrum, weights = self.spectrum, self.selection.weights(block)
        present = np.flatnonzero(weights)
        rank, targets = spectrum.loadings.shape

        def of_rows(rows: Indices) -> Any:
            checkpoint()
            root = np.sqrt(weights[rows])[:, None]
            if spectrum.left is None:
                U = block.project(rows, spectrum.columns, self.centre, spectrum.explicit_basis())
                U *= root
            else:
                U = spectrum.left[np.searchsorted(present, rows)]
            Z = block.targets(rows, self.centre) * root
            return function(_Rows(block.positions[rows], weights[rows], root[:, 0] * self.level, U, Z))

        wanted = present if among is None else among[weights[among] > 0]
        pieces = list(chunks(wanted, rank + 200, 512)) or [wanted]
        return parallel_map(of_rows, pieces, len(wanted) * rank * (rank + 100 * targets))

    def at_zero(self, rows: _Rows) -> tuple[Floats, Floats]:
        """Each row's base and unexplained."""
        if self.spectrum.left is not None:  # On wide data the directions span every row.
            return np.zeros(len(rows.Z)), np.zeros(rows.Z.shape)
        base = 1 - rows.level**2 - np.einsum("ik,ik->i", rows.U, rows.U)
        unexplained = rows.Z - rows.U @ self.spectrum.loadings
        if self.high_leverage is not None:
            _, here, there = np.intersect1d(
                rows.positions, self.high_leverage[0], assume_unique=True, return_indices=True
            )
            base[here], unexplained[here] = self.high_leverage[1][there], self.high_leverage[2][there]
        return base, unexplained

    def has_high_leverage(self, rows: _Rows) -> Any:
        least = self.shrinking(np.array([self.least_lam]))[0]
        return replace(self, high_leverage=None).at_zero(rows)[0] + rows.U**2 @ least < LEAST_SLACK


class LeaveOneOutScorer:
    def __init__(self, solver: PathSolver) -> None:
        self._solver, self._rowset = solver, solver.rowsets[0]
        self.count = self._rowset.moments.rows
        self._jobs: list[_Job] = []
        self._baseline = np.empty(0)

    def scores(self, lams: Floats, fits: Sequence[PathFits]) -> Scores:
        rowset, spectrum = self._rowset, self._solver.spectrum(lams[-1])
        largest = spectrum.extremes[0] if spectrum.extremes else 0.0
        if lams[-1] * TRUSTED_CONDITION < largest and spectrum.condition(lams[-1]) > WELL_CONDITIONED:
            spectrum = self._solver.spectrum(lams[-1], by_svd=True)
        level = rowset.intercept * rowset.moments.weight**-0.5
        job = _Job(rowset.selection, rowset.moments.centre, level, spectrum, lams[-1])
        sums = rowset.source.reduce(partial(_sums, job, lams), add)
        if not np.isfinite(sums).all():  # Some row has a leverage of nearly one.
            job = self._with_high_leverage(replace(job, spectrum=self._solver.spectrum(lams[-1], by_svd=True)))
            sums = rowset.source.reduce(partial(_sums, job, lams), add)
        self._jobs.append(job)
        means = sums / rowset.moments.weight
        self._baseline = means[0, -1, :-1]
        return scores_from_moments(means[0, :-1], means[1, :-1] - means[0, :-1] ** 2, self.count)

    def baseline(self) -> Floats:
        """Each target's error when the other rows' mean is predicted. The scoring pass has usually found it."""
        if self._rowset.intercept and self._rowset.original is None:
            return self._baseline
        rowset = self._rowset.unshifted.with_intercept(True)
        nothing = spectral_solver(rowset, Penalty(0.0, True, np.full(len(rowset.norms), np.inf)))
        return LeaveOneOutScorer(nothing).scores(np.ones(1), []).error[0, :-1]

    def with_row_errors(self, scores: Scores, stretches: Sequence[Sequence[PathFits]]) -> Scores:
        return scores

    def held_out(self, lams: Floats, fits: Sequence[Fits]) -> HeldOut:
        source, job = self._rowset.source, next(job for job in self._jobs if job.least_lam <= lams.min())
        residuals, weights = source.reduce_thinned(partial(_residuals, job, source.shape, lams), join_each)
        return HeldOut(sample_targets([self._rowset]), residuals, weights)

    def _with_high_leverage(self, job: _Job) -> _Job:
        def merge(first: list[Any], second: list[Any]) -> list[Any]:
            return [triangle([first[0], second[0]]), *join_each(first[1:], second[1:])]

        def split(rows: _Rows) -> list[Any]:
            high_leverage, table = job.has_high_leverage(rows), np.column_stack([rows.level, rows.U, rows.Z])
            return [triangle([table[~high_leverage]]), table[high_leverage], rows.positions[high_leverage]]

        others, table, positions = self._rowset.source.reduce(lambda b: reduce(merge, job.each(split, b)), merge)
        rank, stacked = len(job.spectrum.eigenvalues), np.vstack([table, others])
        spanned = stacked[:, 1 - self._rowset.intercept : 1 + rank]
        unspanned = np.linalg.qr(spanned, mode="complete")[0][:, spanned.shape[1] :]
        ours = unspanned[: len(table)] * (np.linalg.norm(unspanned[: len(table)], axis=1, keepdims=True) > IN_SPAN)
        base = (ours**2).sum(axis=1)
        _require_defined(base, table[:, 1 : 1 + rank], job.spectrum)
        return replace(job, high_leverage=(positions, base, ours @ (unspanned.T @ stacked[:, 1 + rank :])))


def _require_defined(base: Floats, U: Floats, spectrum: Spectrum) -> None:
    if (base + U**2 @ (spectrum.eigenvalues > 0) < IN_SPAN**2).any():
        raise Undefined


def _sums(job: _Job, lams: Floats, block: Block) -> Floats:
    """Σ ω e² and Σ ω e⁴: (2, strengths + 1, targets + 1). The last strength is the mean's. High leverage gives NaN."""
    shrinking, loadings = job.shrinking(lams), job.spectrum.loadings
    rank, targets = loadings.shape

    def batches() -> Iterator[slice]:
        size = max(1, 8 * CHUNK // max(rank * targets, 1024 * targets))
        return (slice(first, min(first + size, len(lams))) for first in range(0, len(lams), size))

    def of_rows(rows: _Rows) -> Floats:
        sums, n = np.zeros((2, len(lams) + 1, targets + 1)), len(rows.Z)
        base, unexplained = job.at_zero(rows)
        slack = rows.U**2 @ shrinking.T + base[:, None]
        if job.spectrum.left is not None:
            _require_defined(base, rows.U, job.spectrum)
        elif job.high_leverage is None and slack[:, -1].min(initial=1) < LEAST_SLACK:
            return sums * np.nan
        for some in batches():
            checkpoint()
            added = rows.U @ (shrinking[some, None] * loadings.T).reshape((some.stop - some.start) * targets, rank).T
            added = added.reshape(n, some.stop - some.start, targets)
            _add_moments(added, unexplained, slack, rows.weights, some.start, sums)
        mean_slack = np.repeat(np.maximum(1 - rows.level[:, None] ** 2, 1e-150), len(lams) + 1, axis=1)
        _add_moments(np.zeros((n, 1, targets)), rows.Z, mean_slack, rows.weights, len(lams), sums)
        return sums

    return np.asarray(np.sum(job.each(of_rows, block), axis=0))


def _residuals(job: _Job, shape: Shape, lams: Floats, block: Block) -> list[Floats]:
    shrinking = job.shrinking(lams).T  # (rank, targets)

    def of_rows(rows: _Rows) -> list[Floats]:
        base, unexplained = job.at_zero(rows)
        slack = (base[:, None] + rows.U**2 @ shrinking) * np.sqrt(rows.weights)[:, None]
        return [(unexplained + rows.U @ (shrinking * job.spectrum.loadings)) / slack, rows.weights]

    return reduce(join_each, job.each(of_rows, block, shape.thinned(block)))


@kernel
def _add_moments(added: Floats, unexplained: Floats, slack: Floats, weights: Floats, first: int, sums: Floats) -> None:
    n, count, targets = added.shape
    for i in range(n):
        inverse_weight = 1 / weights[i]
        for k in range(count):
            mean, scale = 0.0, 1 / slack[i, first + k]
            for t in range(targets):
                square = ((unexplained[i, t] + added[i, k, t]) * scale) ** 2  # carries the row's weight
                sums[0, first + k, t] += square
                sums[1, first + k, t] += square * square * inverse_weight
                mean += square
            mean /= targets
            sums[0, first + k, targets] += mean
            sums[1, first + k, targets] += mean * mean * inverse_weight
