"""The linear default: whether to take logs of skewed columns, and which of the compared models to keep."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast

import numpy as np
from sklearn.base import clone

from shrinkage.arrays import Floats
from shrinkage.display.progress import task
from shrinkage.display.sheet import counted
from shrinkage.ensembles.compare import compare_folds
from shrinkage.ensembles.members import fit_native
from shrinkage.losses.names import loss_for_classes, named_loss
from shrinkage.losses.squared import SQUARED
from shrinkage.models.lasso import Lasso
from shrinkage.models.logistic import LogisticRegression
from shrinkage.tables import Encoding
from shrinkage.tabular.fitting import Fitted, fit_own, loss_of, scorable
from shrinkage.tabular.means import FoldFit, Means, fold_scores, linear_means, model_means, pooled
from shrinkage.tabular.options import encoded_options
from shrinkage.tuning.deviance import mean_deviances
from shrinkage.tuning.folds import Folds
from shrinkage.tuning.nesting import inner_folds, prepared
from shrinkage.tuning.scorers import scores_from_folds


def choose(folds_of: Callable[[Encoding], Folds], encoding: Encoding, shared: Mapping[str, Any]) -> Fitted:
    """Decide whether to take the logs of skewed columns, compare the models, and keep the recommended one.

    Each fold decides on logs from its own training rows. Where it differs from the whole table, its own choice is
    what gets scored, so the decision cannot flatter the held-out error.
    """
    # Bounds and centres are in the columns' own units, which a log would change.
    may_log = bool(encoding.skewed) and shared.get("bounds") is None and not np.any(shared.get("shrink_toward", 0))
    encodings = [encoding, encoding.with_logs()] if may_log else [encoding]
    sides, settings = [prepared(folds_of(each)) for each in encodings], [encoded_options(shared, e) for e in encodings]
    classes = sides[0].whole.source.shape.classes
    loss = (
        loss_for_classes(len(classes))
        if classes
        else named_loss(shared.get("loss", "squared"), shared.get("power", 1.5))
    )
    sides = [scorable(side, loss) for side in sides]
    seed, count = shared["random_state"], len(sides[0].tests)
    taken, *votes = _votes(sides, settings, seed) if may_log else [0] * (1 + count)
    if loss != SQUARED:  # TEMP
        return fit_own(_lasso(sides[taken], settings[taken]), sides[taken], encodings[taken])
    folds, comparison = sides[taken], compare_folds(sides[taken], **settings[taken])
    entry = comparison[comparison.recommended]
    loss, errors, fits = loss_of(entry.model, classes), entry.fold_errors.copy(), []
    for fold, vote in enumerate(votes):
        side = sides[vote]
        means: Means = partial(linear_means, loss, entry.fold_coefs[fold], entry.fold_intercepts[fold])
        if vote != taken and (inner := inner_folds(side, fold, seed)) is not None:
            model = _renamed(clone(entry.model), encodings[taken], encodings[vote])
            model.fit_folds(inner)
            means = partial(model_means, model)
        elif vote != taken:  # Too few rows to tune on leave the fit at the mean, which is alike in both encodings.
            side, votes[fold] = folds, taken
        fits.append(FoldFit(side.tests[fold].selection, encodings[votes[fold]], means))
    scores = []
    for vote, side in enumerate(sides):
        wanted = [fold for fold in range(count) if votes[fold] == vote and (classes or vote != taken)]
        found = fold_scores(loss, [fits[fold] for fold in wanted], side.whole.source)
        errors[wanted] = [each.error for each in found]
        scores += found
    error = float(np.average(errors, weights=[test.weight for test in folds.tests]))
    method, baseline = f"{counted(count, 'fold')}, nested", comparison.rows[0].error
    return Fitted(
        entry.model, encodings[taken], error, baseline, method, fits, comparison, pooled(scores) if classes else None
    )


def _votes(sides: list[Folds], settings: list[dict[str, Any]], seed: int) -> list[int]:
    """1 where the logs win: on all rows, and then inside each fold."""
    count = len(sides[0].tests)

    def vote(fold: int | None) -> int:
        pair = [side if fold is None else inner_folds(side, fold, seed) for side in sides]
        advance(1)
        return int(None not in pair and _logs_win(cast(list[Folds], pair), settings))

    with task("Trying logs of skewed columns", 1 + count) as advance:
        return [vote(fold) for fold in (None, *range(count))]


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
