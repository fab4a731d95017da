"""The comparison under a loss other than squared error: the null model and three penalties, by held-out deviance."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.block import Block
from shrinkage.designs.source import Shape, add
from shrinkage.display.progress import task
from shrinkage.ensembles.comparison import Comparison
from shrinkage.ensembles.members import Member, fit_native, fittable_inside
from shrinkage.ensembles.ranking import Timer, ranked
from shrinkage.losses.base import Loss
from shrinkage.losses.huber import Huber
from shrinkage.models.lasso import ElasticNet, Lasso
from shrinkage.models.linear import LinearModel
from shrinkage.models.logistic import LogisticRegression
from shrinkage.models.penalized import STRONGEST
from shrinkage.models.ridge import Ridge
from shrinkage.tuning.deviance import fittable
from shrinkage.tuning.folds import Folds

# Each fold costs whole paths, so no more are used than hold out this many rows, and this many events: rows outside
# the commonest class, or with a target above zero. The deviance is then known to a few percent.
ENOUGH_ROWS, ENOUGH_EVENTS = 3000, 300


def _candidates(shape: Shape, loss: Any, power: Any, shared: dict[str, Any]) -> dict[str, LinearModel]:
    """The null model comes first. It takes no option that could call for a column."""
    plain = {name: shared[name] for name in ("fit_intercept", "random_state") if name in shared}
    if shape.classes is not None:
        ratios = {"ridge": 0, "lasso": 1, "elastic net": 0.5}
        models = {name: LogisticRegression(l1_ratio=ratio, **shared) for name, ratio in ratios.items()}
        return {"base rate": LogisticRegression(lam=STRONGEST, l1_ratio=1, **plain), **models}
    kinds: dict[str, Any] = {"ridge": Ridge, "lasso": Lasso, "elastic net": ElasticNet}
    null = Lasso(lam=STRONGEST, loss=loss, power=power, **plain)
    return {"mean": null, **{name: kind(loss=loss, power=power, **shared) for name, kind in kinds.items()}}


def compare_deviances(
    folds: Folds, loss_name: Any, power: Any, shared: dict[str, Any], *, null_is_allowed: bool
) -> Comparison:
    shape, timer, seed = folds.whole.source.shape, Timer(), shared["random_state"]
    models = _candidates(shape, loss_name, power, shared)
    null = next(iter(models))
    loss, intercept = models[null]._loss(shape), models[null].get_params()["fit_intercept"]
    usable = folds.usable().adapted(intercept=intercept, shift=None)
    folds = fittable(usable, loss)
    events = _events(folds, loss)
    outer = _enough(folds, events)
    with task("Comparing models", (len(outer.trains) + 2) * len(models)) as advance:
        members: dict[str, Member] = {}
        for name in [*list(models)[1:], null]:
            members[name] = timer(name, fit_native, models[name], folds)
            if isinstance(loss := members[name].model.loss_, Huber):  # One threshold makes the deviances comparable.
                for model in models.values():
                    model.set_params(threshold=loss.threshold)
            advance(2)
        betas = np.array([members[null].fold_betas] * len(models))[:, : len(outer.trains)]
        for fold in range(len(outer.trains)):  # Training rows too few to tune on leave every model at the null one.
            inner = fittable_inside(folds, fold, seed, loss)
            for k, name in enumerate(models):
                if k and inner is not None:
                    betas[k, fold] = timer(name, fit_native, models[name], _enough(inner, events).as_inner()).beta
                advance(1)
    allowed = (np.arange(len(models)) > 0) | null_is_allowed
    fitted, seconds = {name: members[name].model for name in models}, [timer.seconds([name]) for name in models]
    comparison = ranked(loss, fitted, betas, outer, allowed, seconds)
    numbers = tuple(usable.tests.index(test) for test in outer.tests)
    return replace(comparison, fold_numbers=numbers)


def _events(folds: Folds, loss: Loss) -> float:
    counts = folds.whole.source.reduce(partial(_counts, loss), add)
    return float(counts[0] if loss.link != "logit" else counts.sum() - counts.max())


def _counts(loss: Loss, block: Block) -> Floats:
    y = block.Y[block.weights > 0, 0]
    if loss.link == "logit":
        return np.bincount(y.astype(np.intp), minlength=max(loss.outputs, 2)).astype(np.float64)
    return np.array([np.count_nonzero(y) if loss.link == "log" else len(y)], np.float64)


def _enough(folds: Folds, events: float) -> Folds:
    """The first folds, if they are random samples of the rows. Groups and periods differ, so all of those count."""
    if not folds.are_dealt:
        return folds
    needed = max(ENOUGH_ROWS, ENOUGH_EVENTS * folds.whole.source.shape.rows / max(events, 1))
    held_out = np.cumsum([test.moments.rows for test in folds.tests])
    return folds.only(range(min(len(held_out), max(2, int(np.searchsorted(held_out, needed)) + 1))))
