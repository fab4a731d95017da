"""The lasso and the elastic net."""

from typing import Any

from shrinkage.designs.source import Shape
from shrinkage.models import options
from shrinkage.models.grouping import grouped
from shrinkage.models.penalized import PenalizedModel
from shrinkage.penalties.elastic_net import Penalty


class Lasso(PenalizedModel):
    """A loss with the penalty lam · Σ pⱼ|uⱼ|, where uⱼ = sⱼ(wⱼ − cⱼ). It sets coefficients to exactly cⱼ.

    Parameters
    ----------
    lam : float or sequence, optional
        None tunes over an automatic grid, a sequence is the grid, and a number fixes the strength.
    budget : float or sequence, optional
        In place of `lam`, the most that Σ pⱼ|uⱼ| may be. A sequence is tuned over.
    relax : bool, default=False
        Blend the fit with the unpenalized one on its columns. The share is tuned too.
    loss : {"squared", "poisson", "tweedie", "gamma", "huber"}, default="squared"
        Poisson, Tweedie and gamma have a log link. Only squared error takes a 2-D y.
    power : float, default=1.5
        Tweedie's, from 1 (Poisson) to 2 (gamma).
    threshold : float, optional
        Huber's, in y's units. By default it is 1.345 robust standard deviations of a pilot fit's residuals.
    column_groups : sequence or mapping, optional
        One label for each column, or a mapping from names to labels. A group's columns enter together: its L1 term
        is p·√(its size)·‖u‖₂. Inside `TableModel`, "table" makes a group of each of the table's columns.
    multi_task : bool, default=False
        With a 2-D y, take each column's (or group's) norm over all targets, so that they use the same columns.
    fit_intercept : bool, default=True
        The intercept is never penalized.
    standardize : bool, "auto" or "nonzero", default="auto"
        True makes sⱼ the column's standard deviation in the rows being fitted, False makes it 1, and "nonzero" about
        the size of its non-zero values. "auto" is True, unless tuning on mostly zero columns prefers another.
    penalty_weights : float, sequence or mapping, optional
        pⱼ. 0 leaves a column free, and `inf` fixes it.
    shrink_toward : float, sequence or mapping, default=0
        cⱼ, in the columns' own units.
    bounds : (lower, upper), optional
        Each is a number, or one for each column.
    cv : int, splitter, fold numbers or (train, test) pairs, optional
        10 folds by default, where anything is tuned.
    rule : {"min", "1se"}, default="min"
        The least held-out error, or the strongest penalty within a standard error of it.
    per_target : bool, default=False
        With a 2-D y, tune a strength for each target in place of one for all.
    errors, frequency_weights
        For lam=0 under a Tweedie loss, as for `LeastSquares`.
    tol : float, default=1e-6
        The largest duality gap, relative to the null loss, that passes without a warning.
    random_state : int or generator, default=0
        The seed of the default folds.

    Attributes
    ----------
    coef_ : array of shape (d,) or (targets, d)
        In the columns' own units, on the scale of the link.
    intercept_ : float or array of shape (targets,)
    lam_ : float, or array of shape (targets,) if they differ
    gap_ : float or array of shape (targets,)
        The duality gap, relative to the null loss.
    budget_ : float or array of shape (targets,)
        Σ pⱼ|uⱼ|.
    blend_ : float
        With `relax`, the lasso's own share of the fit.
    threshold_ : float
        Under Huber's loss.
    standardize_ : bool or "nonzero"
        The scaling that the fit used.
    training_error_, held_out_error_ : float or array of shape (targets,)
        The mean deviance, which for squared error is the mean squared error. The second needs folds.
    cv_ : CrossValidation
        Where folds ran, the held-out error at each strength.
    path_ : Path
        Where folds ran, the fit to all rows at each strength.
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
        column_groups: Any = None,
        multi_task: bool = False,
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
        self.column_groups, self.multi_task = column_groups, multi_task
        self.penalty_weights, self.shrink_toward, self.bounds = penalty_weights, shrink_toward, bounds
        self.cv, self.rule, self.per_target, self.tol, self.random_state = cv, rule, per_target, tol, random_state
        self.errors, self.frequency_weights = errors, frequency_weights

    def _penalties(self, shape: Shape) -> list[Penalty]:
        if self._relaxes() and self.budget is not None:
            raise ValueError("relax=True moves coefficients beyond any budget; give only one of them.")
        return grouped(self, shape, [self._penalty(shape, 1.0)])


class ElasticNet(PenalizedModel):
    """A loss with the penalty lam · Σ pⱼ[r|uⱼ| + (1 − r)uⱼ²/2], where uⱼ = sⱼ(wⱼ − cⱼ).

    When standardizing under squared error or Huber's loss, the quadratic term is divided by y's standard deviation,
    so that y's units do not matter.

    Parameters
    ----------
    lam : float or sequence, optional
        None tunes over an automatic grid, a sequence is the grid, and a number fixes the strength.
    l1_ratio : float or sequence, default=0.5
        r: 0 is ridge and 1 the lasso. A sequence is tuned over.
    loss, power, threshold, fit_intercept, standardize, penalty_weights, shrink_toward, bounds
        As for `Lasso`.
    cv, rule, per_target, tol, random_state
        As for `Lasso`.

    Attributes
    ----------
    l1_ratio_ : float
        The ratio that was given or chosen.
    coef_, intercept_, lam_, gap_, threshold_, standardize_, training_error_, held_out_error_, cv_, path_
        As for `Lasso`.
    """

    def __init__(
        self,
        *,
        lam: Any = None,
        l1_ratio: Any = 0.5,
        loss: str = "squared",
        power: float = 1.5,
        threshold: float | None = None,
        column_groups: Any = None,
        multi_task: bool = False,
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
        self.column_groups, self.multi_task = column_groups, multi_task
        self.penalty_weights, self.shrink_toward, self.bounds = penalty_weights, shrink_toward, bounds
        self.cv, self.rule, self.per_target, self.tol, self.random_state = cv, rule, per_target, tol, random_state
        self.errors, self.frequency_weights = errors, frequency_weights

    def _penalties(self, shape: Shape) -> list[Penalty]:
        ratios = options.l1_ratios(self.l1_ratio)
        unit_free = self._loss(shape).link == "identity"  # Under a log link, y's units scale no coefficient.
        return grouped(self, shape, [self._penalty(shape, ratio, unit_free=unit_free) for ratio in ratios])
