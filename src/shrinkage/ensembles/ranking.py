"""From models' held-out errors to the rows of a comparison and its recommendation."""

import time
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from shrinkage.arrays import Floats, Mask
from shrinkage.ensembles.base import Ensemble
from shrinkage.ensembles.comparison import Comparison, Entry
from shrinkage.ensembles.members import Member
from shrinkage.ensembles.scores import MemberScores
from shrinkage.losses.base import Loss
from shrinkage.losses.squared import SQUARED
from shrinkage.models.linear import LinearModel
from shrinkage.runtime.threads import checkpoint
from shrinkage.tuning.betas import beta_deviances, beta_errors
from shrinkage.tuning.folds import Folds
from shrinkage.tuning.search import PERFECT, TIED


class Timer:
    """The seconds that each model's fits take, on any thread."""

    def __init__(self) -> None:
        self._times: list[tuple[str, float]] = []

    def __call__(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        checkpoint()
        start = time.perf_counter()
        result = function(*arguments)
        self._times.append((name, time.perf_counter() - start))
        return result

    def seconds(self, names: Collection[str]) -> float:
        return sum(seconds for name, seconds in self._times if name in names)


def ranked(
    loss: Loss, fitted: dict[str, LinearModel], betas: Floats, folds: Folds, allowed: Mask, seconds: list[float]
) -> Comparison:
    """`betas` begins with (models, folds). The first model uses no column; only `allowed` ones can win."""
    errors = beta_errors(betas, folds.trains, folds.tests) if loss == SQUARED else beta_deviances(loss, betas, folds)
    members = [Member(model, None, each, loss=loss) for model, each in zip(fitted.values(), betas, strict=True)]
    scores = MemberScores(loss, folds, members, errors)
    error, spread = scores.errors, scores.standard_errors()
    eligible = np.where(allowed, error, np.inf)
    tied = eligible.min() * (1 + TIED) + PERFECT * error[0]
    best = int(np.argmax(eligible <= tied))
    paired = scores.standard_errors(against=best)
    skills = 1 - error / error[0] if error[0] else 0 * error
    rows = tuple(
        Entry(
            name,
            error=float(error[k]),
            standard_error=float(spread[k]),
            paired_standard_error=float(paired[k]),
            skill=float(skills[k]),
            size=int(np.atleast_2d(model.coef_).any(axis=0).sum()),
            seconds=seconds[k],
            model=model,
            fold_errors=errors[k],
            fold_coefs=betas[k, ..., :-1],
            fold_intercepts=betas[k, ..., -1],
        )
        for k, (name, model) in enumerate(fitted.items())
    )
    close = [row for k, row in enumerate(rows) if eligible[k] <= tied + paired[k]]
    recommended, numbers = min(close, key=_complexity).name, tuple(range(len(folds.tests)))
    return Comparison(rows, rows[best].name, recommended, {}, loss, folds.whole.source.shape.classes, numbers)


def _complexity(row: Entry) -> tuple[int, bool, float]:
    """Fewer columns first, then one model before an ensemble, then fewer degrees of freedom."""
    return row.size, isinstance(row.model, Ensemble), round(getattr(row.model, "df_", None) or row.size, 6)
