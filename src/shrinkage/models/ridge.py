"""Ridge regression."""

from functools import partial
from typing import Any

import numpy as np

from shrinkage import scalars
from shrinkage.arrays import Floats
from shrinkage.designs.rowset import RowSet
from shrinkage.designs.source import Shape, Source
from shrinkage.losses.squared import SQUARED
from shrinkage.models import options
from shrinkage.models.base import FoldModels
from shrinkage.models.penalized import PenalizedModel
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.solvers.base import PathSolver
from shrinkage.solvers.later import Later, known
from shrinkage.solvers.plan import Method
from shrinkage.solvers.ridge.spectral import SpectralSolver
from shrinkage.solvers.routing import offers_leave_one_out
from shrinkage.tuning.folds import Folds, make_folds, no_folds
from shrinkage.tuning.grids import ridge_grid
from shrinkage.tuning.leave_one_out import LeaveOneOutScorer, Undefined
from shrinkage.tuning.matching import strength_for
from shrinkage.tuning.scorers import Scorer


class Ridge(PenalizedModel):
    """A loss with the penalty lam · Σ pⱼuⱼ²/2, where uⱼ = sⱼ(wⱼ − cⱼ). Squared error tunes by exact leave-one-out.

    Parameters
    ----------
    lam : float or sequence, optional
        None tunes over an automatic grid, a sequence is the grid, and a number fixes the strength.
    budget : float or sequence, optional
        In place of `lam`, the most that Σ pⱼuⱼ² may be.
    df : float or sequence, optional
        In place of `lam`, the effective degrees of freedom, not counting the intercept. For squared error only.
    penalty_matrix : array of shape (m, d), optional
        Γ, for the penalty lam · ‖Γ(w − c)‖²/2 in place of scales and penalty weights.
    cv : int, splitter, fold numbers or (train, test) pairs, optional
        Folds, in place of leave-one-out. With `groups`, `bounds` or another loss the default is 10 folds.
    loss, power, threshold, fit_intercept, standardize, penalty_weights, shrink_toward, bounds
        As for `Lasso`.
    rule, per_target, tol, random_state
        As for `Lasso`.

    Attributes
    ----------
    budget_ : float or array of shape (targets,)
        Σ pⱼuⱼ², or ‖Γ(w − c)‖².
    df_ : float, array of shape (targets,) or None
        The effective degrees of freedom. None under another loss, or where the data is too large to factor.
    dual_coef_ : array of shape (n,) or (targets, n)
        Each row's weight in the coefficients, where the solver gives it.
    coef_, intercept_, lam_, gap_, threshold_, standardize_, training_error_, held_out_error_, cv_, path_
        As for `Lasso`.
    """

    def __init__(
        self,
        *,
        lam: Any = None,
        budget: Any = None,
        df: Any = None,
        penalty_matrix: Any = None,
        loss: str = "squared",
        power: float = 1.5,
        threshold: float | None = None,
        fit_intercept: bool = True,
        standardize: bool | str = "auto",
        penalty_weights: Any = None,
        shrink_toward: Any = 0.0,
        bounds: Any = None,
        cv: Any = None,
        rule: str = "min",
        per_target: bool = False,
        errors: str = "auto",
        frequency_weights: bool = False,
        tol: float = 1e-6,
        random_state: Any = 0,
    ) -> None:
        self.lam, self.budget, self.df, self.penalty_matrix = lam, budget, df, penalty_matrix
        self.loss, self.power, self.threshold = loss, power, threshold
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.penalty_weights, self.shrink_toward, self.bounds = penalty_weights, shrink_toward, bounds
        self.cv, self.rule, self.per_target, self.tol, self.random_state = cv, rule, per_target, tol, random_state
        self.errors, self.frequency_weights = errors, frequency_weights

    @property
    def df_(self) -> Any:
        """The effective degrees of freedom, not counting the intercept."""
        if "df_" not in self.__dict__:
            raise AttributeError(f"This {type(self).__name__} has no df_ until it is fitted.")
        self.df_ = known(self.__dict__["df_"])
        return self.__dict__["df_"]

    @df_.setter
    def df_(self, value: Any) -> None:
        self.__dict__["df_"] = value

    def _penalties(self, shape: Shape) -> list[Penalty]:
        if self.penalty_matrix is not None and self.penalty_weights is not None:
            raise ValueError("penalty_matrix replaces penalty_weights; give only one of them.")
        return [self._penalty(shape, 0.0, matrix=options.penalty_matrix(self.penalty_matrix, shape))]

    def _folds(self, source: Source) -> Folds:
        (penalty,), shape = self._penalties(source.shape), source.shape
        exact = self._loss(shape) == SQUARED and offers_leave_one_out(source, penalty)
        return no_folds(source) if self.cv is None and not shape.keyed and exact else super()._folds(source)

    def _fit(self, folds: Folds) -> FoldModels:
        try:
            return super()._fit(folds)
        except Undefined:
            return super()._fit(make_folds(folds.whole.source, None, scalars.seed(self.random_state)))

    def _scorer(self, solver: PathSolver, folds: Folds) -> Scorer:
        if folds.trains or not solver.plan.spectral:
            return super()._scorer(solver, folds)
        if folds.whole.moments.rows < 2:
            raise ValueError("Cannot leave one out of 1 sample; give a fixed lam instead.")
        return LeaveOneOutScorer(solver)

    def _match(self, solver: PathSolver, name: str, value: float) -> Floats:
        rowset, penalty = solver.whole, solver.penalty
        if not solver.plan.spectral:
            if name == "budget":
                return super()._match(solver, name, value)
            cause = "bounds" if penalty.bounds is not None else "data too large to factor"
            cause = cause if solver.plan.job.loss is None else "a loss other than squared error"
            raise ValueError(f"df cannot be set with {cause}; give lam or budget instead.")
        start, targets = float(np.median(ridge_grid(rowset, penalty).lams)), rowset.source.shape.targets

        def degrees(lam: float) -> float:
            return float(solver.spectrum(lam).filters(lam).sum())

        def budget(target: int, lam: float) -> float:
            spectrum = solver.spectrum(lam)
            return (
                float(spectrum.eigenvalues @ (spectrum.filters(lam) * spectrum.loadings[:, target]) ** 2)
                / rowset.weight
            )

        if name == "budget":
            return np.array([strength_for(partial(budget, target), value, start) for target in range(targets)])
        lam = strength_for(degrees, value, start)
        if abs(degrees(lam) - value) > 1e-6:
            limit = "at most {:g}, the rank of X" if lam == 0 else "at least {:g}, the number of unpenalized directions"
            raise ValueError(f"df={value:g} cannot be met: it is {limit.format(round(degrees(lam)))}.")
        return np.full(targets, lam)

    def _describe(self, solver: PathSolver, lams: Floats, deltas: Floats) -> None:
        plan, penalty, apart, shape = solver.plan, solver.penalty, np.ndim(self.lam_), self.target_shape_

        def count(rowset: RowSet) -> Any:
            dfs = SpectralSolver.alone(rowset, penalty, np.unique(lams)).degrees_of_freedom(lams)
            return dfs if apart and shape else float(dfs[0])

        if plan.method is Method.KRYLOV and plan.factorable:
            self.df_ = Later(solver.whole, count)
        elif (dfs := solver.degrees_of_freedom(lams, deltas)) is None:
            self.df_ = None
        else:
            self.df_ = self._per_target(dfs) if np.ndim(self.lam_) or self.bounds is not None else float(dfs[0])
