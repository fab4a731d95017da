"""What ridge and least squares share: their solvers, and what a closed form tells about a fit."""

from collections.abc import Sequence
from typing import Any

from shrinkage.arrays import Floats
from shrinkage.designs.sample import Sample
from shrinkage.designs.source import Source
from shrinkage.models.penalized import PenalizedModel
from shrinkage.solvers.bounded import BoundedRidgeSolver
from shrinkage.solvers.dual import dual_coefficients
from shrinkage.solvers.fits import Fits
from shrinkage.solvers.krylov import KrylovSolver, needs_iteration, steps_worth_trying
from shrinkage.solvers.penalty import Penalty
from shrinkage.solvers.refinement import refine
from shrinkage.solvers.ridge import RidgeSolver
from shrinkage.tuning.errors import training_errors
from shrinkage.tuning.grids import Grid, ridge_grid
from shrinkage.tuning.search import Solver


class QuadraticModel(PenalizedModel):
    """Solved in closed form, unless bounds call for the active set or size calls for iteration."""

    dual_coef_: Floats

    def _iterates(self, source: Source, penalty: Penalty, *, folded: bool) -> bool:
        return penalty.matrix is None and needs_iteration(source, leave_one_out=self._tunes() and not folded)

    def _uses_summaries(self, samples: Sequence[Sample], penalty: Penalty, *, one_strength: bool) -> bool:
        bounded, folded = penalty.bounds is not None, len(samples) > 1
        if bounded and super()._uses_summaries(samples, penalty, one_strength=one_strength):
            return True
        if bounded and folded:  # Only the whole sample will need a spectrum.
            return False
        iterates = self._iterates(samples[0].source, penalty, folded=folded or bounded)
        iterates |= one_strength and not bounded and steps_worth_trying(samples[0].source) > 0
        return not iterates and RidgeSolver.uses_summaries(samples, penalty)

    def _solver(self, samples: Sequence[Sample], penalty: Penalty, *, one_strength: bool) -> Solver:
        if penalty.bounds is not None:
            return BoundedRidgeSolver(samples, penalty, self.tol, one_strength=one_strength)
        if self._iterates(samples[0].source, penalty, folded=len(samples) > 1):
            return KrylovSolver(samples, penalty)
        return RidgeSolver(samples, penalty, one_strength=one_strength)

    def _grid(self, solver: Any, sample: Sample, penalty: Penalty) -> Grid:
        return ridge_grid(sample, penalty)

    def _degrees_of_freedom(self, solver: Any, lams: Floats) -> Floats | None:
        return solver.spectrum(lams.min()).degrees_of_freedom(lams) if isinstance(solver, RidgeSolver) else None

    def _finish(self, solver: Any, sample: Sample, penalty: Penalty, lams: Floats, fits: Fits) -> None:
        block, spectrum = sample.source.block, None
        moves = fits.dense(sample.source.shape.columns)[0]
        if isinstance(solver, RidgeSolver) and not solver.iterated:
            spectrum = solver.spectrum(lams.min())
            moves, intercepts = refine(sample, spectrum, lams, moves, solver.penalty_gradient)
            fits = Fits(spectrum.columns, moves[None, :, spectrum.columns], fits.gaps)
            if spectrum.left is None:
                error = training_errors(fits, sample)
            else:
                residuals = spectrum.left @ ((1 - spectrum.filters(lams)).T * spectrum.loadings)
                error = ((residuals**2).sum(axis=0) + spectrum.leftover) / sample.moments.weight
            self._record_moves(sample, penalty, moves, intercepts, error)
        else:
            super()._finish(solver, sample, penalty, lams, fits)
        if block is not None and penalty.bounds is None and (spectrum is not None or lams.all()):
            l2 = penalty.terms(sample).l2
            self.dual_coef_ = self._per_target(dual_coefficients(sample, block, spectrum, lams, moves, l2).T)
        self._describe(solver, sample, lams, moves)

    def _describe(self, solver: Any, sample: Sample, lams: Floats, moves: Floats) -> None:
        """Keep what follows from the spectrum, where the solver has one."""
        raise NotImplementedError
