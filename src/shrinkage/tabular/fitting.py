"""Fitting a regressor to an encoded table, or choosing one, and keeping what predicts each row without seeing it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.utils import get_tags

from shrinkage.arrays import Floats
from shrinkage.designs.rowset import Selection
from shrinkage.display.progress import task
from shrinkage.display.sheet import counted
from shrinkage.ensembles.compare import compare_folds
from shrinkage.ensembles.comparison import Comparison
from shrinkage.ensembles.estimators import Ensemble
from shrinkage.ensembles.foreign import Foreign
from shrinkage.ensembles.members import Member, beta_of, block_of, fit_native, held_out
from shrinkage.models.lasso import Lasso
from shrinkage.runtime.memory import require_memory
from shrinkage.tables import Encoding
from shrinkage.tabular.options import by_encoded_names, encoded_options
from shrinkage.tuning.betas import beta_errors, mean_beta
from shrinkage.tuning.folds import Folds
from shrinkage.tuning.nesting import inner_folds, prepared
from shrinkage.tuning.scorers import FoldScorer, scores_from_folds


@dataclass(frozen=True)
class FoldLine:
    """One fold's held-out rows, and the coefficients and intercept of a fit that did not see them."""

    test: Selection
    encoding: Encoding
    line: Floats


@dataclass(frozen=True)
class Fitted:
    model: Any
    encoding: Encoding
    error: float | None = None  # held-out, mean squared
    baseline: float | None = None  # the same for predicting the mean
    method: str = ""
    lines: list[FoldLine] = field(default_factory=list)
    comparison: Comparison | None = None


def fit_own(model: Any, folds: Folds, encoding: Encoding) -> Fitted:
    """One of this package's linear models, with the held-out error that it reports itself."""
    member = fit_native(by_encoded_names(model, encoding), folds)
    if (cv := getattr(member.model, "cv_", None)) is None:
        return Fitted(member.model, encoding)
    assert member.fold_betas is not None
    pairs = zip(folds.usable().tests, member.fold_betas, strict=False)  # Leave-one-out has neither.
    lines = [FoldLine(test.selection, encoding, line) for test, line in pairs]
    method = "leave-one-out" if cv.leave_one_out else counted(cv.folds, "fold")
    return Fitted(member.model, encoding, member.model.held_out_error_, cv.baseline_error, method, lines)


def fit_foreign(model: Any, folds: Folds, encoding: Encoding, *, judged: bool) -> Fitted:
    """Any other regressor, on rows in memory. Judging it takes one more fit for each fold."""
    foreign, model = _foreign(model, folds := folds.usable()), by_encoded_names(model, encoding)
    if isinstance(model, Ensemble):
        model.fit_folds(folds)
    fitted = Fitted(model if isinstance(model, Ensemble) else foreign.fit(model).model, encoding)
    if not judged:
        return fitted
    error = _mean_over(folds, foreign.with_folds(model, Member(model, None)).errors(folds))
    return replace(
        fitted, error=error, baseline=float(FoldScorer(folds).baseline()[0]), method=counted(len(folds.tests), "fold")
    )


def foreign_held_out(model: Any, folds: Folds) -> Floats:
    """Each row's prediction by a copy of the model that did not see it; NaN if no fold holds it out."""
    folds, predicted = folds.usable(), np.full(folds.whole.source.shape.rows, np.nan)
    member = _foreign(model, folds).with_folds(model, Member(model, None))
    for fold in range(len(folds.tests)):
        predicted[held_out(folds, fold)[0]] = member.predictions(folds, fold)
    return predicted


def as_taken_by(model: Any, X: Any) -> Any:
    """X, made dense for a regressor that takes no sparse matrix."""
    if not sp.issparse(X) or (hasattr(model, "__sklearn_tags__") and get_tags(model).input_tags.sparse):
        return X
    require_memory(X.shape[0] * X.shape[1], f"The dense matrix that {type(model).__name__} takes")
    return X.toarray()


def _foreign(model: Any, folds: Folds) -> Foreign:
    return Foreign(as_taken_by(model, block_of(folds.whole.source).X), folds)


def choose(folds_of: Callable[[Encoding], Folds], encoding: Encoding, shared: Mapping[str, Any]) -> Fitted:
    """Decide whether to take the logs of skewed columns, compare the models, and keep the recommended one.

    Each fold decides on logs from its own training rows. Where it differs from the whole table, its own choice is
    what gets judged, so the decision cannot flatter the held-out error.
    """
    # Bounds and centres are in the columns' own units, which a log would change.
    may_log = bool(encoding.skewed) and shared.get("bounds") is None and not np.any(shared.get("shrink_toward", 0))
    encodings = [encoding, encoding.with_logs()] if may_log else [encoding]
    sides, settings = [prepared(folds_of(each)) for each in encodings], [encoded_options(shared, e) for e in encodings]
    seed, count = shared["random_state"], len(sides[0].tests)
    taken, *votes = _votes(sides, settings, seed) if may_log else [0] * (1 + count)
    folds, comparison = sides[taken], compare_folds(sides[taken], **settings[taken])
    entry = comparison[comparison.recommended]
    lines, errors = np.column_stack([entry.fold_coefs, entry.fold_intercepts]), entry.fold_errors.copy()
    for fold, vote in enumerate(votes):
        if vote != taken:
            other, inner = sides[vote], inner_folds(sides[vote], fold, seed)
            model = _renamed(clone(entry.model), encodings[taken], encodings[vote])
            lines[fold] = mean_beta(other.trains[fold]) if inner is None else beta_of(fit_native(model, inner).model)
            errors[fold] = beta_errors(lines[[fold]], [other.trains[fold]], [other.tests[fold]])[0]
    kept = [FoldLine(t.selection, encodings[v], line) for t, v, line in zip(folds.tests, votes, lines, strict=True)]
    error, method = _mean_over(folds, errors), f"{counted(count, 'fold')}, nested"
    return Fitted(entry.model, encodings[taken], error, comparison["mean"].error, method, kept, comparison)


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
    plain, logged = (
        fit_native(Lasso(**given), folds).errors(folds) for folds, given in zip(pair, settings, strict=True)
    )
    gain = scores_from_folds((plain - logged)[:, None, None], np.array([test.weight for test in pair[0].tests]))
    return bool(gain.error[0, 0] > gain.standard_error[0, 0])


def _renamed(model: Any, old: Encoding, new: Encoding) -> Any:
    """The model, with penalty weights that name the same columns under another encoding."""
    names = dict(zip(old.outputs.names, new.outputs.names, strict=True))
    for each in getattr(model, "models", [model]):
        if isinstance(weights := getattr(each, "penalty_weights", None), Mapping):
            each.penalty_weights = {names[name]: weight for name, weight in weights.items()}
    return model


def _mean_over(folds: Folds, errors: Floats) -> float:
    return float(np.average(errors, weights=[test.weight for test in folds.tests]))
