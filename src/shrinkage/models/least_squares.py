"""Least squares, as ridge at lam = 0, and its inference."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.rowset import RowSet
from shrinkage.designs.source import Shape, Source
from shrinkage.inference.intervals import GaussianSpread
from shrinkage.inference.sandwich import Bread, UnpenalizedFit
from shrinkage.models.penalized import PenalizedModel
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.runtime.memory import require_memory
from shrinkage.solvers.base import PathSolver
from shrinkage.solvers.fits import Fits
from shrinkage.solvers.later import Later, known
from shrinkage.solvers.ridge.spectral import SpectralSolver
from shrinkage.solvers.routing import spectral_solver
from shrinkage.tuning.folds import Folds

# What a factorization gives. After a fit by iteration, these are found when the first of them is read.
FROM_FACTORS = (
    "rank_",
    "spread_",
    "covariance_",
    "standard_errors_",
    "intercept_standard_error_",
    "p_values_",
    "error_kind_",
    "error_degrees_",
)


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
    errors : {"auto", "classical", "robust", "jackknife"}, default="auto"
        The standard errors. "auto" is cluster-robust with groups, robust with unequal weights, and otherwise classical.
        "robust" is cluster-robust with groups too. "jackknife" is the same, but leaves each group out in turn.
    frequency_weights : bool, default=False
        Whether a weight is a count of rows. Otherwise the scale of the weights decides nothing.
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
    error_kind_ : {"classical", "robust", "cluster-robust", "cluster-jackknife"}
        The kind of those errors.
    error_degrees_ : float
        The degrees of freedom of the t distribution behind `p_values_` and `coef_interval`.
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
        errors: str = "auto",
        frequency_weights: bool = False,
        tol: float = 1e-6,
        random_state: Any = 0,
    ) -> None:
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.penalty_weights, self.shrink_toward, self.bounds = penalty_weights, shrink_toward, bounds
        self.cv, self.tol, self.random_state = cv, tol, random_state
        self.errors, self.frequency_weights = errors, frequency_weights

    def _penalties(self, shape: Shape) -> list[Penalty]:
        return [self._penalty(shape, 0.0)]

    def _folds(self, source: Source) -> Folds:
        return self._folds_of_groups(source) or super()._folds(source)

    def _describe(self, solver: PathSolver, lams: Floats, deltas: Floats) -> None:
        self.rank_ = solver.rank()

    def _infer(self, solver: PathSolver, fits: Fits) -> None:
        if solver.plan.most_steps < np.inf:
            self._infer_when_read(solver, fits)
        if not solver.plan.spectral:
            return
        rowset, spectrum, d = solver.whole, solver.spectrum(0.0), len(solver.whole.norms)
        n = rowset.observations(self.frequency_weights)
        degrees = n - spectrum.rank - rowset.intercept
        if degrees < 1e-9 * n:
            return
        if spectrum.only is not None:  # Repeated rows leave degrees of freedom even on wide data.
            spectrum = spectral_solver(rowset, solver.penalty).spectrum(0.0)
        require_memory(4 * d * spectrum.rank, f"The covariance of {d:,} coefficients")
        error = np.atleast_1d(self.training_error_)
        bread = Bread.of(rowset, spectrum, error * rowset.weight)
        basis, centre = np.zeros((d, spectrum.rank)), rowset.moments.centre[:, :d].copy()
        basis[bread.columns] = bread.basis * (rowset.weight / n) ** 0.5  # The noise is that of an average row.
        variances, level = np.ones(spectrum.rank), rowset.intercept / n
        self.spread_ = GaussianSpread(centre, basis, variances, np.zeros(d), level, error * n / degrees, float(degrees))
        fit = UnpenalizedFit(self.loss_, fits, None, rowset.selection, self.frequency_weights)
        self._keep_errors(solver, fit, bread)

    def _infer_when_read(self, solver: PathSolver, fits: Fits) -> None:
        fitted, penalty, lams = copy.copy(self), solver.penalty, np.zeros(1)

        def infer(rowset: RowSet) -> dict[str, Any]:
            factored = SpectralSolver.alone(rowset, penalty, lams)
            fitted.rank_ = factored.rank()
            fitted._infer(factored, fits)
            return {name: value for name, value in vars(fitted).items() if name in FROM_FACTORS}

        del self.rank_, self.spread_
        self._unread_ = Later(solver.whole, infer)

    if not TYPE_CHECKING:  # which would take any name for an attribute

        def __getattr__(self, name: str) -> Any:
            if name in FROM_FACTORS and (unread := vars(self).get("_unread_")) is not None:
                vars(self).update(known(unread))
                vars(self).pop("_unread_", None)
            return object.__getattribute__(self, name)

    def _facts(self, target: int) -> list[tuple[str, str]]:
        return ([] if self.rank_ is None else [("rank", f"{self.rank_:,}")]) + self._error_facts()

    def _no_interval(self) -> str:
        return (
            "The t interval needs an unbounded fit with more rows than coefficients; "
            "pass cv (such as cv=10) for intervals from held-out rows."
        )
