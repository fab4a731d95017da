"""The comparison under squared error, where shared summaries pay for eight models and two ensembles of them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from shrinkage.arrays import Floats
from shrinkage.designs.source import Shape
from shrinkage.display.progress import task
from shrinkage.ensembles.average import Average
from shrinkage.ensembles.base import Ensemble
from shrinkage.ensembles.combining import fit_combiner
from shrinkage.ensembles.comparison import Comparison
from shrinkage.ensembles.members import Member, beta_of, fit_native
from shrinkage.ensembles.ranking import Timer, ranked
from shrinkage.ensembles.stack import Stack, default_combiner
from shrinkage.losses.squared import SQUARED
from shrinkage.models import options
from shrinkage.models.bayesian import BayesianRegression
from shrinkage.models.lasso import ElasticNet, Lasso
from shrinkage.models.least_squares import LeastSquares
from shrinkage.models.linear import LinearModel
from shrinkage.models.mean import Mean
from shrinkage.models.ridge import Ridge
from shrinkage.models.stepwise import ForwardStepwise
from shrinkage.runtime.threads import parallel_map
from shrinkage.tuning.betas import blend
from shrinkage.tuning.folds import Folds
from shrinkage.tuning.nesting import inner_folds

# These two are the ends of ridge's own path, so they add nothing to an ensemble, and they need no inner folds.
UNTUNED = ("mean", "least squares")


def _candidates(shape: Shape, shared: dict[str, Any]) -> tuple[dict[str, LinearModel], dict[str, str]]:
    """The models, and those left out with the reason."""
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
    return {n: m for n, m in models.items() if n not in left_out}, left_out


class NestedFits:
    """Fits every model to all rows, and again within each fold's training rows."""

    def __init__(self, folds: Folds, shared: dict[str, Any], *, null_is_allowed: bool) -> None:
        self.folds, self.seed = folds, shared["random_state"]
        self.models, self.left_out = _candidates(folds.whole.source.shape, shared)
        self.null_is_allowed = null_is_allowed
        self.combiner = default_combiner().set_params(fit_intercept=shared.get("fit_intercept", True))
        self._timed = Timer()
        self.untuned: dict[str, Any] = {}  # the folds' betas, which need no inner folds

    def run(self) -> Comparison:
        folds, source = self.folds, self.folds.whole.source
        # Threads would read a stream at the same time; and small fits spend their time in Python.
        work = 0 if source.block is None else source.shape.columns**3 * len(folds.trains)
        with task("Comparing models", (len(folds.trains) + 2) * len(self.models)) as advance:
            fitted = self._fit_all_rows(advance)
            betas = parallel_map(lambda fold: self._fit_fold(fold, advance), range(len(folds.trains)), work)
        return self._score(fitted, np.array([[each[name] for each in betas] for name in fitted]))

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

    def _score(self, fitted: dict[str, LinearModel], betas: Floats) -> Comparison:
        # The mean, and a stack that gives every member no weight, ignore options that call for some column.
        empty = np.array([isinstance(model, Mean | Stack) and not model.coef_.any() for model in fitted.values()])
        members = set(self.models) - set(UNTUNED)
        seconds = [self._timed.seconds({name} if name in self.models else {name, *members}) for name in fitted]
        comparison = ranked(SQUARED, fitted, betas, self.folds, ~empty | self.null_is_allowed, seconds)
        return replace(comparison, left_out=self.left_out)
