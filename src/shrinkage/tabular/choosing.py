"""The linear default: whether to take logs of skewed columns, and which of the compared models to keep."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from sklearn.base import clone

from shrinkage.arrays import Floats
from shrinkage.display.progress import task
from shrinkage.display.sheet import counted
from shrinkage.ensembles.compare import compare_folds
from shrinkage.ensembles.comparison import Comparison
from shrinkage.ensembles.members import fit_native, fittable_inside
from shrinkage.losses.base import Loss
from shrinkage.losses.names import loss_for_classes
from shrinkage.losses.squared import SQUARED
from shrinkage.models.lasso import Lasso
from shrinkage.models.logistic import LogisticRegression
from shrinkage.tables import Encoding
from shrinkage.tabular.fitting import Fitted, scorable
from shrinkage.tabular.means import FoldFit, Means, at_least, fold_scores, linear_means, model_means, pooled
from shrinkage.tabular.options import encoded_options
from shrinkage.tabular.targets import default_loss
from shrinkage.tuning.deviance import mean_deviances
from shrinkage.tuning.folds import Folds
from shrinkage.tuning.nesting import prepared
from shrinkage.tuning.scorers import scores_from_folds
from shrinkage.tuning.search import TIED


def choose(
    folds_of: Callable[[Encoding], Folds], encoding: Encoding, shared: Mapping[str, Any], floor: float | None
) -> Fitted:
    """Decide whether to take the logs of skewed columns, compare the models, and keep the recommended one.

    Each fold decides on logs from its own training rows. Where it differs from the whole table, its own choice is
    what gets scored, so the decision cannot flatter the held-out error. Predictions are scored as they are
    made, with none below `floor`.
    """
    # Bounds and centres are in the columns' own units, which a log would change.
    may_log = bool(encoding.skewed) and shared.get("bounds") is None and not np.any(shared.get("shrink_toward", 0))
    encodings = [encoding, encoding.with_logs()] if may_log else [encoding]
    variants, settings = (
        [prepared(folds_of(each)) for each in encodings],
        [encoded_options(shared, e) for e in encodings],
    )
    classes = variants[0].whole.source.shape.classes
    variants = [scorable(variant, _loss(variant, shared)) for variant in variants]
    seed, count = shared["random_state"], len(variants[0].tests)
    (taken,) = _choose_encodings(variants, settings, seed, [None])
    folds, comparison = variants[taken], compare_folds(variants[taken], **settings[taken])
    entry, numbers = comparison[comparison.recommended], comparison.fold_numbers
    loss, choices, fits = comparison.loss, _choose_encodings(variants, settings, seed, numbers), []
    floored = floor is not None and loss.link == "identity"
    for k, fold in enumerate(numbers):
        means: Means = partial(linear_means, loss, entry.fold_coefs[k], entry.fold_intercepts[k])
        if choices[k] != taken and (inner := fittable_inside(variants[choices[k]], fold, seed, loss)) is not None:
            model = _renamed(clone(entry.model), encodings[taken], encodings[choices[k]])
            model.fit_folds(inner)
            means = partial(model_means, model)
        else:  # Too few rows to tune on leave the fit at the mean, which is alike in both encodings.
            choices[k] = taken
        if floored:
            means = partial(at_least, floor, means)
        fits.append(FoldFit(variants[choices[k]].tests[fold].selection, encodings[choices[k]], means))
    errors, scores = entry.fold_errors.copy(), []
    for choice, variant in enumerate(variants):
        wanted = [k for k in range(len(fits)) if choices[k] == choice and (classes or floored or choice != taken)]
        found = fold_scores(loss, [fits[k] for k in wanted], variant.whole.source)
        errors[wanted] = [each.error for each in found]
        scores += found
    if any(choice != taken for choice in choices) or (floored and (errors < (1 - TIED) * entry.fold_errors).any()):
        comparison = _rescored(comparison, errors, np.array([folds.tests[fold].weight for fold in numbers]))
    error = comparison[entry.name].error
    method = f"{len(numbers)} of " * (len(numbers) < count) + f"{counted(count, 'fold')}, nested"
    baseline, total = comparison.rows[0].error, pooled(scores) if classes else None
    return Fitted(entry.model, encodings[taken], error, baseline, method, fits, comparison, total)


def _rescored(comparison: Comparison, errors: Floats, weights: Floats) -> Comparison:
    """The recommended row takes the folds' errors of the whole procedure, so that the fit has one figure."""
    error, spread = (float(part[0, 0]) for part in scores_from_folds(errors[:, None, None], weights))
    baseline, kept = comparison.rows[0].error, comparison[comparison.recommended]
    skill = 1 - error / baseline if baseline else 0.0
    own = replace(kept, error=error, standard_error=spread, skill=skill, fold_errors=errors)
    return replace(comparison, rows=tuple(own if row is kept else row for row in comparison))


def _choose_encodings(
    variants: list[Folds], settings: list[dict[str, Any]], seed: int, folds: Sequence[int | None]
) -> list[int]:
    """1 where the logs win: inside each of these folds, or for None on all rows."""
    if len(variants) == 1:
        return [0] * len(folds)
    loss = _loss(variants[0], settings[0])

    def choice(fold: int | None) -> int:
        pair = [variant if fold is None else fittable_inside(variant, fold, seed, loss) for variant in variants]
        advance(1)
        return int(None not in pair and _logs_win(cast(list[Folds], pair), settings))

    with task("Trying logs of skewed columns", len(folds)) as advance:
        return [choice(fold) for fold in folds]


def _loss(folds: Folds, given: Mapping[str, Any]) -> Loss:
    if classes := folds.whole.source.shape.classes:
        return loss_for_classes(len(classes))
    return default_loss(given)


def _logs_win(pair: list[Folds], settings: list[dict[str, Any]]) -> bool:
    """Whether they lower a tuned lasso's held-out error by more than the standard error of the difference."""
    (plain, weights), (logged, _) = map(_lasso_errors, pair, settings)
    gain = scores_from_folds((plain - logged)[:, None, None], weights)
    return bool(gain.error[0, 0] > gain.standard_error[0, 0])


def _lasso(folds: Folds, given: dict[str, Any]) -> Any:
    return LogisticRegression(l1_ratio=1, **given) if folds.whole.source.shape.classes else Lasso(**given)


def _lasso_errors(folds: Folds, given: dict[str, Any]) -> tuple[Floats, Floats]:
    """Each fold's error and weight."""
    # Huber's threshold would differ between the encodings, and with it the scale of the errors.
    model = _lasso(folds, given | {"loss": "squared"} if given.get("loss") == "huber" else given)
    folds = scorable(folds, loss := model._loss(folds.whole.source.shape))
    if loss == SQUARED:
        errors = fit_native(model, folds).errors(folds)
    else:
        by_fold = model.fit_folds(folds.as_inner())
        errors = mean_deviances(loss, by_fold.fits, folds.tests, by_fold.rest)[:, 0]
    return errors, np.array([test.weight for test in folds.tests])


def _renamed(model: Any, old: Encoding, new: Encoding) -> Any:
    """The model, with penalty weights that name the same columns under another encoding."""
    names = dict(zip(old.outputs.names, new.outputs.names, strict=True))
    for each in getattr(model, "models", [model]):
        if isinstance(weights := getattr(each, "penalty_weights", None), Mapping):
            each.penalty_weights = {names[name]: weight for name, weight in weights.items()}
    return model
