"""One honest comparison of the library's models on the same folds, with a recommendation."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from shrinkage import scalars
from shrinkage.arrays import Floats
from shrinkage.designs.source import Shape
from shrinkage.display.progress import task
from shrinkage.ensembles.combining import fit_combiner
from shrinkage.ensembles.comparison import Comparison, Entry
from shrinkage.ensembles.estimators import Average, Ensemble, Stack, default_combiner
from shrinkage.ensembles.members import Member, beta_of, fit_native
from shrinkage.models import options
from shrinkage.models.base import LinearModel
from shrinkage.models.bayesian import BayesianRegression
from shrinkage.models.lasso import ElasticNet, Lasso
from shrinkage.models.least_squares import LeastSquares
from shrinkage.models.mean import Mean
from shrinkage.models.ridge import Ridge
from shrinkage.models.subsets import ForwardStepwise
from shrinkage.runtime.threads import checkpoint, interruptible, parallel_map
from shrinkage.tuning.betas import beta_errors, blend
from shrinkage.tuning.folds import Folds, make_folds
from shrinkage.tuning.nesting import inner_folds, prepared
from shrinkage.tuning.scorers import scores_from_folds
from shrinkage.tuning.search import PERFECT, TIED

# These two are the ends of ridge's own path, so they add nothing to an ensemble, and they need no inner folds.
UNTUNED = ("mean", "least squares")
SHARED = ("fit_intercept", "standardize", "penalty_weights", "shrink_toward", "bounds", "rule", "tol", "random_state")


def compare(
    X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *, cv: Any = None, **shared: Any
) -> Comparison:
    """Compare ten models on the same folds, by nested cross-validation.

    They are the mean, least squares, ridge, the lasso, the relaxed lasso, the elastic net, forward stepwise, Bayesian
    regression, and an average and a stack of the last six.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The predictors.
    y : array-like of shape (n_samples,)
        The target.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights.
    groups : array-like of shape (n_samples,), default=None
        Rows that share a value are kept together.
    cv : int, splitter, (train, test) pairs or fold numbers, default=None
        The outer folds; 10 by default.
    **shared
        Options for every model: `fit_intercept`, `standardize`, `penalty_weights`, `shrink_toward`, `bounds`, `rule`,
        `tol` and `random_state`. A model that cannot honour one is left out.

    Returns
    -------
    Comparison
        The table of errors, with each model fitted to all rows.
    """
    source = Mean(cv=cv)._read(X, y, sample_weight, groups)[0]
    return compare_folds(make_folds(source, cv, scalars.seed(shared.get("random_state"))), **shared)


def compare_folds(folds: Folds, **shared: Any) -> Comparison:
    """`compare` on given folds. Rows' `fold_` arrays follow `folds.usable()`."""
    shape = folds.whole.source.shape
    if unknown := [name for name in shared if name not in SHARED]:
        raise ValueError(f"compare has no option {unknown[0]!r}; it takes {', '.join(SHARED)}.")
    if shape.targets > 1 or not folds.trains:
        raise ValueError("A comparison needs one target and at least one fold.")
    shared["random_state"] = scalars.seed(shared.get("random_state"))
    # Whatever the size of the data, this is many fits, so it is always watched for Ctrl-C.
    return interruptible(lambda: _NestedFits(prepared(folds), shared).run(), np.inf)


def _candidates(shape: Shape, shared: dict[str, Any]) -> tuple[dict[str, LinearModel], dict[str, str], bool]:
    """The models, those left out with the reason, and whether the mean honours the options."""
    models: dict[str, LinearModel] = {
        "mean": Mean(),
        "least squares": LeastSquares(),
        "ridge": Ridge(),
        "lasso": Lasso(),
        "relaxed lasso": Lasso(relax=True),
        "elastic net": ElasticNet(),
        "stepwise": ForwardStepwise(),
        "Bayesian": BayesianRegression(),
    }
    weights = options.penalty_weights(shared.get("penalty_weights"), shape)
    bounds = options.bounds(shared.get("bounds"), shape)
    toward = options.centre("shrink_toward", shared.get("shrink_toward", 0), shape)
    free = np.flatnonzero(weights == 0) if weights is not None else np.empty(0, np.intp)
    left_out = {}
    if weights is not None and (weights != 1).any():
        left_out["Bayesian"] = "It takes no penalty weights."
        if np.isinf(weights).any():
            left_out["stepwise"] = "It cannot fix a coefficient."
    if toward is not None:
        left_out |= dict.fromkeys(["stepwise", "stack"], "It cannot shrink toward given coefficients.")
    if bounds is not None:
        signs_only = all((np.isinf(side) | (side == 0)).all() for side in bounds)  # which a stack preserves
        left_out |= dict.fromkeys(["stepwise", "Bayesian"] + ["stack"] * (not signs_only), "It takes no bounds.")
    given = shared | {"forced": free if len(free) else None, "prior_mean": 0.0 if toward is None else toward}
    for model in models.values():
        model.set_params(**{name: given[name] for name in model.get_params() if name in given})
    allows_zero = bounds is None or bool((bounds[0] <= 0).all() and (bounds[1] >= 0).all())
    return {n: m for n, m in models.items() if n not in left_out}, left_out, allows_zero and not len(free)


class _NestedFits:
    """Fits every model to all rows, and again within each fold's training rows."""

    def __init__(self, folds: Folds, shared: dict[str, Any]) -> None:
        self.folds, self.seed = folds, shared["random_state"]
        self.models, self.left_out, self.mean_is_allowed = _candidates(folds.whole.source.shape, shared)
        self.combiner = default_combiner().set_params(fit_intercept=shared.get("fit_intercept", True))
        self.times: list[tuple[str, float]] = []
        self.untuned: dict[str, Any] = {}  # the folds' betas, which are honest as they are

    def run(self) -> Comparison:
        folds, source = self.folds, self.folds.whole.source
        # Threads would read a stream at the same time; and small fits spend their time in Python.
        work = 0 if source.block is None else source.shape.columns**3 * len(folds.trains)
        with task("Comparing models", (len(folds.trains) + 2) * len(self.models)) as advance:
            fitted = self._fit_all_rows(advance)
            betas = parallel_map(lambda fold: self._fit_fold(fold, advance), range(len(folds.trains)), work)
        return self._score(fitted, np.array([[each[name] for each in betas] for name in fitted]))

    def _timed(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        checkpoint()
        start = time.perf_counter()
        result = function(*arguments)
        self.times.append((name, time.perf_counter() - start))
        return result

    def _fit_all_rows(self, advance: Callable[[float], None]) -> dict[str, LinearModel]:
        members: dict[str, Member] = {}
        for name, model in list(self.models.items()):
            try:
                members[name] = self._timed(name, fit_native, model, self.folds)
            except (MemoryError, ValueError) as error:
                # The lasso takes every option and any size of data, so its refusal is about the request itself.
                if name == "lasso" or (isinstance(error, ValueError) and name != "Bayesian"):
                    raise
                self.left_out[name] = str(error)
                del self.models[name]
            advance(2)
        self.untuned = {name: members[name].fold_betas for name in UNTUNED if name in members}
        fitted = {name: member.model for name, member in members.items()}
        tuned = [name for name in members if name not in UNTUNED]
        models = [self.models[name] for name in tuned]
        ensembles: dict[str, Ensemble] = {
            "average": Average(models, random_state=self.seed),
            "stack": Stack(models, combiner=self.combiner, random_state=self.seed),
        }
        for name, ensemble in ensembles.items():
            if name not in self.left_out:
                fitted[name] = self._timed(name, ensemble.combine, self.folds, [members[each] for each in tuned])
        return fitted

    def _fit_fold(self, fold: int, advance: Callable[[float], None]) -> dict[str, Floats]:
        """Each model's beta. Training rows too few to tune on leave the tuned ones at the mean."""
        inner = inner_folds(self.folds, fold, self.seed)
        betas = {name: each[fold] for name, each in self.untuned.items()}
        betas = dict.fromkeys([*self.models, "average", "stack"], betas["mean"]) | betas
        if inner is None:
            return betas
        members = []
        for name, model in self.models.items():
            advance(1)
            if name in UNTUNED:
                continue
            try:
                member = self._timed(name, fit_native, model, inner.as_inner())
            except ValueError:
                if name != "Bayesian":  # which refuses rows too few to show any noise
                    raise
                continue
            betas[name] = member.beta
            members.append(member)
        tuned = np.array([member.beta for member in members])
        betas["average"] = tuned.mean(axis=0)
        betas["stack"] = blend(self._timed("stack", self._stack_weights, inner, members), tuned)
        return betas

    def _stack_weights(self, folds: Folds, members: list[Member]) -> Floats:
        fit_combiner(combiner := clone(self.combiner), folds, members, inner=True)
        return beta_of(combiner)

    def _seconds(self, name: str, model: LinearModel) -> float:
        counted = {name, *(set(self.models) - set(UNTUNED) if isinstance(model, Ensemble) else ())}
        return sum(seconds for each, seconds in self.times if each in counted)

    def _score(self, fitted: dict[str, LinearModel], betas: Floats) -> Comparison:
        errors = beta_errors(betas, self.folds.trains, self.folds.tests)  # (models, folds); the mean is first
        weights = np.array([test.weight for test in self.folds.tests])
        error, spread = (part[:, 0] for part in scores_from_folds(errors.T[..., None], weights))
        # The mean, and a stack that gives every member no weight, ignore options that call for some column.
        empty = [isinstance(model, Mean | Stack) and not model.coef_.any() for model in fitted.values()]
        eligible = error if self.mean_is_allowed else np.where(empty, np.inf, error)
        tied = eligible.min() * (1 + TIED) + PERFECT * error[0]
        best = int(np.argmax(eligible <= tied))
        paired = scores_from_folds((errors - errors[best]).T[..., None], weights).standard_error[:, 0]
        skills = 1 - error / error[0] if error[0] else 0 * error
        rows = tuple(
            Entry(
                name,
                error=float(error[k]),
                standard_error=float(spread[k]),
                paired_standard_error=float(paired[k]),
                skill=float(skills[k]),
                size=int(np.count_nonzero(model.coef_)),
                seconds=self._seconds(name, model),
                model=model,
                fold_errors=errors[k],
                fold_coefs=betas[k, :, :-1],
                fold_intercepts=betas[k, :, -1],
            )
            for k, (name, model) in enumerate(fitted.items())
        )
        close = [row for k, row in enumerate(rows) if eligible[k] <= tied + paired[k]]
        return Comparison(rows, rows[best].name, min(close, key=_complexity).name, self.left_out)


def _complexity(row: Entry) -> tuple[int, bool, float]:
    """Fewer columns first, then one model before an ensemble, then fewer degrees of freedom."""
    return row.size, isinstance(row.model, Ensemble), round(getattr(row.model, "df_", None) or row.size, 6)
