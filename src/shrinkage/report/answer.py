"""The top of the page: what was found, in plain words."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage.display.sheet import counted
from shrinkage.ensembles.estimators import Ensemble
from shrinkage.report import columns
from shrinkage.report.evidence import LEVEL, Band, Evidence
from shrinkage.report.wording import Scale, aligned, joined
from shrinkage.tabular.model import TableModel

# Removing less than this share of the mean's squared error is within what chance gives on modest data.
LEAST_SKILL = 0.02
# Coverage this many standard errors from its promise is unlikely to be chance, even among five bands.
NOTABLE_DEPARTURE = 2.5
# On very many rows chance explains nothing, but a shortfall of less than this does not matter.
NOTABLE_SHORTFALL = 0.03
_NAMES = {
    "Mean": "the mean alone",
    "LeastSquares": "least squares",
    "Ridge": "ridge regression",
    "BayesianRegression": "Bayesian regression",
    "Average": "an average of models",
    "Stack": "a stack of models",
    "SelectBest": "the best of several models",
    "ForwardStepwise": "forward stepwise selection",
    "OrthogonalMatchingPursuit": "orthogonal matching pursuit",
}


@dataclass(frozen=True)
class Answer:
    headline: str
    sentences: list[str]
    cautions: list[str]
    figures: list[tuple[str, str]]  # a value and its label


def of(model: TableModel, held: Evidence | None, tested: Evidence | None, scale: Scale) -> Answer:
    target, sentences, cautions, figures = model.target_, [], list(model.cautions_), []
    skill = _skill(model)
    if held is None or skill is None:
        headline = f"The model of {target} could not be checked on rows that it has not seen."
    else:
        half, most = (scale.size(held.error_quantile(share, relative=scale.log)) for share in (0.5, LEVEL))
        figures += [(half, "typical error"), (_share(skill), f"of the variation in {scale.fitted} explained")]
        if skill < LEAST_SKILL:
            headline = f"These columns predict {target} little or no better than its average does."
        else:
            headline = f"The model typically predicts {target} to within {half}."
        sentences.append(
            f"On rows that it had not seen, half of its errors were within {half} and nine in ten within {most}."
        )
        if skill >= LEAST_SKILL and (leaders := [each.name for each in columns.influences(model, held, scale)[:3]]):
            sentences.append(f"Its predictions depend most on {joined(leaders)}.")
        cautions += _coverage_cautions(held, scale)
    if model.cv_rmse_ is not None:
        figures.append((aligned(model.cv_rmse_), "held-out RMSE" + " of the log" * scale.log + f", {model.cv_method_}"))
    if tested is not None:
        figures.append((aligned(tested.rmse), f"test RMSE, {counted(tested.read, 'row')}"))
        typical = scale.size(tested.error_quantile(0.5, relative=scale.log))
        sentences.append(f"In the test file, half of its errors were within {typical}.")
    return Answer(headline, [*sentences, *_method(model)], cautions, figures)


def _skill(model: TableModel) -> float | None:
    if model.cv_rmse_ is None or model.baseline_rmse_ is None:
        return None
    return 1 - (model.cv_rmse_ / model.baseline_rmse_) ** 2 if model.baseline_rmse_ else 0.0


def _share(skill: float) -> str:
    """Rounded down near the top, so that a good fit does not pass for a perfect one."""
    return f"{max(skill, 0):.0%}" if skill < 0.99 or skill == 1 else f"{np.floor(1000 * skill) / 10:.1f}%"


def _method(model: TableModel) -> list[str]:
    text = f"The model is {_name(model.model_)}, fitted to {counted(model.n_rows_, 'row')}"
    if coefs := columns.coefficients(model):
        used = sum(each.any() for each in coefs.values())
        text += f", and it uses {'all' if 1 < used == len(coefs) else f'{used:,} of'} {counted(len(coefs), 'column')}"
    logs = f"It takes logs of {counted(len(model.logged_), 'skewed column')}, which lowered the held-out error."
    return [text + "."] + [logs] * bool(model.logged_)


def _name(model: Any) -> str:
    kind = type(model).__name__
    words = "relaxed " * bool(getattr(model, "relax", False)) + re.sub(r"(?<=[a-z])(?=[A-Z])", " ", kind).lower()
    return _NAMES.get(kind, ("an " if words[0] in "aeiou" else "a ") + words)


def members(model: Any) -> list[tuple[str, float]]:
    """An ensemble's members with their weights."""
    if not isinstance(model, Ensemble):
        return []
    return [(re.sub("^an? ", "", _name(each)), w) for each, w in zip(model.models_, model.weights_, strict=True)]


def is_short(band: Band) -> bool:
    return band.departure < -NOTABLE_DEPARTURE and band.covered < LEVEL - NOTABLE_SHORTFALL


def _coverage_cautions(held: Evidence, scale: Scale) -> list[str]:
    if held.half_widths is None or not (short := list(filter(is_short, held.bands))):
        return []
    band = min(short, key=lambda each: each.covered)
    return [
        f"The {LEVEL:.0%} intervals are too narrow for predictions from {scale.value(band.low)} to "
        f"{scale.value(band.high)}, where they held {band.covered:.0%} of the actual values."
    ]
