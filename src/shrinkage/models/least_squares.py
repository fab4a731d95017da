"""Least squares, as ridge at lam = 0, and its inference."""

from typing import Any

import numpy as np
from scipy.special import stdtr

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.rowset import RowSet
from shrinkage.designs.source import Shape, Source
from shrinkage.inference.intervals import GaussianSpread
from shrinkage.models.penalized import PenalizedModel
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.solvers.base import PathSolver
from shrinkage.solvers.routing import spectral_solver
from shrinkage.tuning.folds import Folds

# A coefficient is determined if projecting its axis on the row space keeps all but this much of it.
IN_ROW_SPACE = 1e-6


class LeastSquares(PenalizedModel):
    """Ordinary least squares. Among many solutions it returns the one of least Σ pⱼuⱼ², where uⱼ = sⱼ(wⱼ − cⱼ).

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalized.
    standardize : bool, default=True
        sⱼ is the column's standard deviation; otherwise 1.
    penalty_weights : array-like or mapping, default=None
        pⱼ. `inf` fixes a coefficient at cⱼ.
    shrink_toward : float, array-like or mapping, default=0.0
        cⱼ, in the columns' own units.
    bounds : (lower, upper), default=None
        Each is a number or one for each column. (0, inf) gives non-negative least squares.
    cv : int, splitter, (train, test) pairs or fold numbers, default=None
        Folds on which to measure held-out error. They play no part in the fit.
    tol : float, default=1e-6
        The largest duality gap, relative to the null loss, that passes without a warning.
    random_state : int, default=0
        The seed of the default folds.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients, in the columns' own units. With a 2-D y, other attributes have a dimension for targets too.
    intercept_ : float
        The intercept.
    rank_ : int or None
        The rank of the columns that are not fixed; None where the data is too large to factor.
    standard_errors_, p_values_ : ndarray of the shape of `coef_`
        For an unbounded fit with residual degrees of freedom. NaN where a coefficient is not identifiable.
    intercept_standard_error_ : float
        Present with `standard_errors_`.
    gap_ : float
        The duality gap, relative to the null loss.
    training_error_ : float
        The mean squared error on the training rows.
    held_out_error_ : float
        The cross-validated mean squared error, where rows were held out.
    cv_ : CrossValidation
        The held-out error of each candidate, where rows were held out.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had any.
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

    def _folds(self, source: Source) -> Folds:
        return self._folds_of_groups(source) or super()._folds(source)

    def _describe(self, solver: PathSolver, lams: Floats, deltas: Floats) -> None:
        self.rank_ = solver.rank()
        if not solver.plan.spectral:
            return
        rowset, spectrum, penalty = solver.whole, solver.spectrum(0.0), solver.penalty
        moments, d, rank = rowset.moments, len(rowset.norms), spectrum.rank
        degrees = moments.weight - rank - rowset.intercept
        if degrees < 1e-9 * moments.weight:
            return
        if spectrum.only is not None:  # Heavy rows leave degrees of freedom even on wide data.
            spectrum = spectral_solver(rowset, penalty).spectrum(0.0)
            rank = spectrum.rank
        basis = np.zeros((d, rank))
        basis[spectrum.columns] = spectrum.explicit_basis()
        noise = np.atleast_1d(self.training_error_) * moments.weight / degrees
        level = rowset.intercept / moments.weight
        spread = GaussianSpread(moments.centre[:, :d].copy(), basis, np.ones(rank), np.zeros(d), level, noise, degrees)
        errors = np.sqrt(np.hstack([spread.coefficient_variances(), spread.mean_variances(np.zeros((1, d))).T]))
        errors[:, ~_determined(rowset, penalty, spectrum.columns, basis)] = np.nan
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


def _determined(rowset: RowSet, penalty: Penalty, columns: Indices, basis: Floats) -> Mask:
    """Which coefficients are identifiable, the intercept last. The others have no standard error."""
    d, rank = basis.shape
    determined = np.isin(np.arange(d), columns)
    if rank < len(columns):
        A = rowset.factor()[:, :d]
        determined = np.abs(np.einsum("jk,jk->j", basis, A.T @ (A @ basis)) - 1) < IN_ROW_SPACE
    chosen = True if penalty.weights is None else np.isfinite(penalty.weights)  # rather than fixed by the user
    aliased = (rowset.moments.centre[0, :d] != 0) & ~determined & chosen
    return np.append(determined, rowset.intercept and not aliased.any())
