"""Ridge, and least squares as its limit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import stdtr

from shrinkage.arrays import Floats
from shrinkage.designs.design import Sample
from shrinkage.designs.source import Shape, Source
from shrinkage.models import options
from shrinkage.models.base import FoldModels
from shrinkage.models.intervals import GaussianSpread
from shrinkage.models.penalized import PenalizedModel
from shrinkage.solvers.bounded import BoundedRidgeSolver, inside_bounds
from shrinkage.solvers.dual import dual_coefficients
from shrinkage.solvers.fits import Fits
from shrinkage.solvers.krylov import KrylovSolver, needs_iteration
from shrinkage.solvers.penalty import Penalty
from shrinkage.solvers.refinement import refine
from shrinkage.solvers.ridge import RidgeSolver
from shrinkage.solvers.spectrum import Spectrum
from shrinkage.tuning.errors import Trial, mean_squared_errors
from shrinkage.tuning.folds import Folds, make_folds, no_folds
from shrinkage.tuning.grids import Grid, ridge_grid
from shrinkage.tuning.leave_one_out import LeaveOneOutJudge, Undefined
from shrinkage.tuning.matching import strength_for
from shrinkage.tuning.search import Judge, Solver


class QuadraticModel(PenalizedModel):
    """Solved in closed form, unless bounds call for the active set or size calls for iteration."""

    dual_coef_: Floats

    def _iterates(self, source: Source, penalty: Penalty, *, folded: bool) -> bool:
        return penalty.matrix is None and needs_iteration(source, leave_one_out=self._tunes() and not folded)

    def _uses_summaries(self, samples: Sequence[Sample], penalty: Penalty, *, one_strength: bool) -> bool:
        if penalty.bounds is not None:
            return super()._uses_summaries(samples, penalty, one_strength=one_strength)
        iterates = self._iterates(samples[0].source, penalty, folded=len(samples) > 1)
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
        if isinstance(solver, RidgeSolver):
            spectrum = solver.spectrum(lams.min())
            moves, intercepts = refine(sample, spectrum, lams, moves, solver.penalty_gradient)
            fits = Fits(spectrum.columns, moves[None, :, spectrum.columns], fits.gaps)
            if spectrum.left is None:
                error = mean_squared_errors([Trial(fits, sample, sample)])[0, 0]
            else:
                residuals = spectrum.left @ ((1 - spectrum.filters(lams)).T * spectrum.loadings)
                error = (residuals**2).sum(axis=0) / sample.moments.weight
            self._record(sample, penalty.coefs(moves), intercepts, error)
            if hasattr(self, "budget"):
                self.budget_ = self._per_target(penalty.size(penalty.scales(sample), moves))
        else:
            super()._finish(solver, sample, penalty, lams, fits)
        if block is not None and penalty.bounds is None and (spectrum is not None or lams.all()):
            self.dual_coef_ = self._per_target(
                dual_coefficients(sample, block, spectrum, lams, moves, penalty.terms(sample).l2).T
            )
        spectra = [spectrum] * len(lams)
        if penalty.bounds is not None and not needs_iteration(sample.source, leave_one_out=False):
            spectra = [inside_bounds(sample, penalty, v).spectrum(lam) for v, lam in zip(moves, lams, strict=True)]
        self._describe(sample, penalty, spectra, lams)

    def _describe(self, sample: Sample, penalty: Penalty, spectra: Sequence[Spectrum | None], lams: Floats) -> None:
        """Keep what follows from each target's spectrum, of the columns that are not at a bound."""
        raise NotImplementedError


class Ridge(QuadraticModel):
    """Least squares with the penalty lam · Σ pⱼuⱼ²/2, where uⱼ = sⱼ(wⱼ − cⱼ). It tunes by exact leave-one-out.

    Parameters
    ----------
    budget : in place of `lam`, the most that Σ pⱼuⱼ² may be.
    df : in place of `lam`, the effective degrees of freedom, not counting the intercept.
    penalty_matrix : Γ, for the penalty lam · ‖Γ(w − c)‖²/2 in place of scales and penalty weights.
    cv : folds, in place of leave-one-out. With `groups` or `bounds` the default is 10 folds.

    The other parameters are `Lasso`'s.
    """

    def __init__(
        self,
        *,
        lam: Any = None,
        budget: Any = None,
        df: Any = None,
        penalty_matrix: Any = None,
        fit_intercept: bool = True,
        standardize: bool = True,
        penalty_weights: Any = None,
        shrink_toward: Any = 0.0,
        bounds: Any = None,
        cv: Any = None,
        rule: str = "min",
        per_target: bool = False,
        tol: float = 1e-6,
        random_state: Any = 0,
    ) -> None:
        self.lam, self.budget, self.df, self.penalty_matrix = lam, budget, df, penalty_matrix
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.penalty_weights, self.shrink_toward, self.bounds = penalty_weights, shrink_toward, bounds
        self.cv, self.rule, self.per_target, self.tol, self.random_state = (
            cv,
            rule,
            per_target,
            tol,
            random_state,
        )

    def _penalties(self, shape: Shape) -> list[Penalty]:
        if self.penalty_matrix is not None and self.penalty_weights is not None:
            raise ValueError("penalty_matrix replaces penalty_weights; give only one of them.")
        return [self._penalty(shape, 0.0, matrix=options.penalty_matrix(self.penalty_matrix, shape))]

    def _folds(self, source: Source) -> Folds:
        (penalty,), shape = self._penalties(source.shape), source.shape
        exact = penalty.bounds is None and not self._iterates(source, penalty, folded=False)
        return no_folds(source) if self.cv is None and not shape.keyed and exact else super()._folds(source)

    def _fit(self, folds: Folds) -> FoldModels:
        try:
            return super()._fit(folds)
        except Undefined:
            return super()._fit(make_folds(folds.whole.source, None, options.seed(self.random_state)))

    def _judge(self, solver: Any, folds: Folds) -> Judge | None:
        if folds.trains or not self._tunes() or not isinstance(solver, RidgeSolver):
            return super()._judge(solver, folds)
        if folds.whole.moments.rows < 2:
            raise ValueError("Cannot leave one out of 1 sample; give a fixed lam instead.")
        return LeaveOneOutJudge(solver)

    def _match(self, solver: Any, sample: Sample, penalty: Penalty, name: str, value: float) -> Floats:
        if not isinstance(solver, RidgeSolver):
            if name == "budget":
                return super()._match(solver, sample, penalty, name, value)
            cause = "bounds" if penalty.bounds is not None else "data too large to factor"
            raise ValueError(f"df cannot be set with {cause}; give lam or budget instead.")
        start, targets = float(np.median(ridge_grid(sample, penalty).lams)), sample.source.shape.targets

        def degrees(lam: float) -> float:
            return float(solver.spectrum(lam).filters(lam).sum())

        def budget(target: int, lam: float) -> float:
            spectrum = solver.spectrum(lam)
            return (
                float(spectrum.stiffness @ (spectrum.filters(lam) * spectrum.loadings[:, target]) ** 2) / sample.weight
            )

        if name == "budget":
            return np.array([strength_for(partial(budget, target), value, start) for target in range(targets)])
        lam = strength_for(degrees, value, start)
        if abs(degrees(lam) - value) > 1e-6:
            limit = "at most {:g}, the rank of X" if lam == 0 else "at least {:g}, the number of unpenalized directions"
            raise ValueError(f"df={value:g} cannot be met: it is {limit.format(round(degrees(lam)))}.")
        return np.full(targets, lam)

    def _describe(self, sample: Sample, penalty: Penalty, spectra: Sequence[Spectrum | None], lams: Floats) -> None:
        dfs = np.array([s.degrees_of_freedom(lams[k : k + 1])[0] for k, s in enumerate(spectra) if s is not None])
        shared = np.ndim(self.lam_) == 0 and penalty.bounds is None
        self.df_ = None if not len(dfs) else float(dfs[0]) if shared else self._per_target(dfs)


class LeastSquares(QuadraticModel):
    """Ordinary least squares. Among many solutions it returns the one of least Σ pⱼuⱼ², and it keeps its `rank_`.

    With `cv` it also measures its held-out error. The other parameters are `Lasso`'s.
    """

    lam, rule, per_target = 0.0, "min", False

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        standardize: bool = True,
        penalty_weights: Any = None,
        shrink_toward: Any = 0.0,
        bounds: Any = None,
        cv: Any = None,
        tol: float = 1e-6,
        random_state: Any = 0,
    ) -> None:
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.penalty_weights, self.shrink_toward, self.bounds = penalty_weights, shrink_toward, bounds
        self.cv, self.tol, self.random_state = cv, tol, random_state

    def _penalties(self, shape: Shape) -> list[Penalty]:
        return [self._penalty(shape, 0.0)]

    def _describe(self, sample: Sample, penalty: Penalty, spectra: Sequence[Spectrum | None], lams: Floats) -> None:
        spectrum, moments, d = spectra[0], sample.moments, len(sample.norms)
        if spectrum is not None and penalty.bounds is not None:
            spectrum = RidgeSolver([sample], replace(penalty, bounds=None), one_strength=True).spectrum(0.0)
        self.rank_ = None if spectrum is None else len(spectrum.stiffness)
        if spectrum is None or penalty.bounds is not None:
            return
        rank = len(spectrum.stiffness)
        degrees = moments.weight - rank - sample.intercept
        if degrees < 1e-9 * moments.weight:
            return
        basis = np.zeros((d, rank))
        basis[spectrum.columns] = spectrum.explicit_basis()
        noise = np.atleast_1d(self.training_error_) * moments.weight / degrees
        level = sample.intercept / moments.weight
        spread = GaussianSpread(moments.centre[:, :d].copy(), basis, np.ones(rank), np.zeros(d), level, noise, degrees)
        errors = np.sqrt(np.hstack([spread.coefficient_variances(), spread.mean_variances(np.zeros((1, d))).T]))
        # A coefficient that the data does not determine has no standard error.
        determined = np.isin(np.arange(d), spectrum.columns)
        if rank < len(spectrum.columns):
            A = sample.factor()[:, :d]
            determined = np.abs(np.einsum("jk,jk->j", basis, A.T @ (A @ basis)) - 1) < 1e-6
        aliased = (
            (moments.centre[0, :d] != 0)
            & ~determined
            & (np.isfinite(penalty.weights) if penalty.weights is not None else True)
        )
        errors[:, ~np.append(determined, sample.intercept and not aliased.any())] = np.nan
        self.spread_, self.standard_errors_ = spread, self._per_target(errors[:, :d])
        self.intercept_standard_error_ = self._per_target(errors[:, d])
        self.p_values_ = self._p_values(self.coef_, self.standard_errors_)

    def _p_values(self, estimates: Floats, errors: Floats) -> Floats:
        assert isinstance(self.spread_, GaussianSpread)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(2 * stdtr(self.spread_.degrees, -np.abs(estimates / errors)))

    def _inference(self, target: int) -> dict[str, Floats]:
        if not hasattr(self, "standard_errors_"):
            return {}
        estimates, errors = (
            np.append(np.atleast_2d(each)[target], np.atleast_1d(last)[target])
            for each, last in (
                (self.coef_, self.intercept_),
                (self.standard_errors_, self.intercept_standard_error_),
            )
        )
        return {"std. error": errors, "p-value": self._p_values(estimates, errors)}

    def _facts(self, target: int) -> list[tuple[str, str]]:
        return [] if self.rank_ is None else [("rank", f"{self.rank_:,}")]

    def _no_interval(self) -> str:
        return (
            "The t interval needs an unbounded fit with a total weight above its number of coefficients; "
            "pass cv (such as cv=10) for intervals from held-out rows."
        )
