"""The lasso and the elastic net."""

from typing import Any

from shrinkage import scalars
from shrinkage.arrays import Floats
from shrinkage.designs.source import Shape
from shrinkage.models import options
from shrinkage.models.penalized import PenalizedModel
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.solvers.base import PathSolver


class Lasso(PenalizedModel):
    """Least squares with the penalty lam · Σ pⱼ|uⱼ|, where uⱼ = sⱼ(wⱼ − cⱼ). It sets coefficients to exactly cⱼ.

    Parameters
    ----------
    lam : None tunes over an automatic grid, a sequence is the grid, and a number fixes the strength.
    budget : in place of `lam`, the most that Σ pⱼ|uⱼ| may be; a sequence is tuned over.
    relax : blend the fit with least squares on its columns; the share is tuned too, and kept as `blend_`.
    fit_intercept : the intercept is never penalized.
    standardize : sⱼ is the column's standard deviation in the rows being fitted; otherwise 1.
    penalty_weights : pⱼ. 0 leaves a column free, and `inf` fixes it.
    shrink_toward : cⱼ, in the columns' own units.
    bounds : (lower, upper), each a number or one for each column.
    cv : a number of folds (10 by default), a scikit-learn splitter, or (train, test) pairs.
    rule : "min" takes the least held-out error, and "1se" the strongest penalty within a standard error of it.
    per_target : with a 2-D y, tune a strength for each target in place of one for all.
    errors : for lam=0 under a Tweedie loss, the kind of standard errors, as for `LeastSquares`.
    frequency_weights : for those errors, whether a weight is a count of rows.
    tol : the largest duality gap, relative to the null loss, that passes without a warning.
    random_state : the seed of the default folds.
    """

    def __init__(
        self,
        *,
        lam: Any = None,
        budget: Any = None,
        relax: bool = False,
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
        self.lam, self.budget, self.relax = lam, budget, relax
        self.loss, self.power, self.threshold = loss, power, threshold
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.penalty_weights, self.shrink_toward, self.bounds = penalty_weights, shrink_toward, bounds
        self.cv, self.rule, self.per_target, self.tol, self.random_state = cv, rule, per_target, tol, random_state
        self.errors, self.frequency_weights = errors, frequency_weights

    def _penalties(self, shape: Shape) -> list[Penalty]:
        if self._relaxes() and self.budget is not None:
            raise ValueError("relax=True moves coefficients beyond any budget; give only one of them.")
        return [self._penalty(shape, 1.0)]

    def _relaxes(self) -> bool:
        return scalars.flag("relax", self.relax)


class ElasticNet(PenalizedModel):
    """Least squares with the penalty lam · Σ pⱼ[r|uⱼ| + (1 − r)uⱼ²/2], where r is `l1_ratio`.

    A sequence of ratios is tuned over, and the choice is kept as `l1_ratio_`. When standardizing, the quadratic
    term is divided by y's standard deviation, so that y's units do not matter. The other parameters are `Lasso`'s.
    """

    def __init__(
        self,
        *,
        lam: Any = None,
        l1_ratio: Any = 0.5,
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
        self.lam, self.l1_ratio = lam, l1_ratio
        self.loss, self.power, self.threshold = loss, power, threshold
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.penalty_weights, self.shrink_toward, self.bounds = penalty_weights, shrink_toward, bounds
        self.cv, self.rule, self.per_target, self.tol, self.random_state = cv, rule, per_target, tol, random_state
        self.errors, self.frequency_weights = errors, frequency_weights

    def _penalties(self, shape: Shape) -> list[Penalty]:
        ratios = options.l1_ratios(self.l1_ratio)
        unit_free = self._loss(shape).link == "identity"  # Under a log link, y's units scale no coefficient.
        return [self._penalty(shape, ratio, unit_free=unit_free) for ratio in ratios]

    def _tunes(self) -> bool:
        return super()._tunes() or options.candidates("l1_ratio", self.l1_ratio, 1).ndim > 0

    def _describe(self, solver: PathSolver, lams: Floats, deltas: Floats) -> None:
        self.l1_ratio_ = solver.penalty.l1_ratio
