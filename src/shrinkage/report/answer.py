"""The top of the page: what was found, in plain words."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage.display.sheet import counted, ratio
from shrinkage.ensembles.base import Ensemble
from shrinkage.losses.measures import describe_loss, measure_of
from shrinkage.losses.squared import SQUARED
from shrinkage.report import columns
from shrinkage.report.diagnostics import LEVEL, Coverage, Diagnostics
from shrinkage.report.wording import Scale, aligned, joined
from shrinkage.tabular.model import TableModel

# Removing less than this share of the mean's squared error is within what chance gives on modest data.
LEAST_SKILL = 0.02
# Coverage this many standard errors from its promise is unlikely to be chance, even among five bands.
NOTABLE_DEPARTURE = 2.5
# On very many rows chance explains nothing, but a shortfall of less than this does not matter.
NOTABLE_SHORTFALL = 0.03
WILD_ROWS = 3  # that are named at the top
_NAMES = {
    "AdditiveRegression": "an additive regression",
    "AdditiveClassifier": "an additive logistic regression",
    "Mean": "the mean alone",
    "LeastSquares": "least squares",
    "Ridge": "ridge regression",
    "LogisticRegression": "logistic regression",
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


def of(
    model: TableModel, held: Diagnostics | None, tested: Diagnostics | None, scale: Scale, leaders: list[str]
) -> Answer:
    """`leaders` are the most influential columns or terms."""
    target, sentences, cautions, figures = model.target_, [], list(model.cautions_), []
    skill, measure = _skill(model), measure_of(model.loss_)
    if held is None or skill is None:
        headline = f"The model of {target} could not be checked on rows that it has not seen."
    else:
        found = _of_numbers(model, held, scale, skill) if model.target_classes_ is None else _of_classes(model, skill)
        headline, sentences, figures = found.headline, found.sentences, found.figures
        if skill >= LEAST_SKILL and leaders:
            sentences.append(f"Its predictions depend most on {joined(leaders)}.")
        cautions += found.cautions
    cautions += _wild(model)
    if model.cv_error_ is not None:
        label = f"held-out {measure.name}" + " of the log" * scale.log + f", {model.cv_method_}"
        if model.loss_ != SQUARED and model.baseline_error_ is not None:
            label += f"; {aligned(measure.of(model.baseline_error_))} when {measure.baseline}"
        figures.append((aligned(measure.of(model.cv_error_)), label))
    if model.median_rmse_ is not None and model.mean_rmse_ is not None and model.smearing_ is not None:
        figures.append(
            (aligned(model.median_rmse_), f"held-out RMSE in {target}; {aligned(model.mean_rmse_)} for the mean")
        )
        sentences.append(f"Its predictions are medians, and the mean is {ratio(model.smearing_, 3)} times as much.")
    if tested is not None:
        scores = tested.scores
        figures.append((aligned(measure.of(scores.error)), f"test {measure.name}, {counted(tested.read, 'row')}"))
        if scores.accuracy is None:
            typical = scale.size(tested.error_quantile(0.5, relative=scale.log))
            sentences.append(f"In the test file, half of its errors were within {typical}.")
        else:
            auc = "" if scores.auc is None else f" and its AUC {scores.auc:.3f}"
            sentences.append(f"In the test file, its accuracy was {scores.accuracy:.1%}{auc}.")
    return Answer(headline, [*sentences, *_method(model)], cautions, figures)


def _wild(model: TableModel) -> list[str]:
    """The notes on wild rows, which come last."""
    notes = model.notes_[len(model.notes_) - len(model.wild_rows_) :]
    more = f"So are {counted(len(notes) - WILD_ROWS, 'more row')}, which the end of this page lists."
    return [" ".join([*notes[:WILD_ROWS], *[more] * (len(notes) > WILD_ROWS)])] * bool(notes)


def _of_numbers(model: TableModel, held: Diagnostics, scale: Scale, skill: float) -> Answer:
    half, most = (scale.size(held.error_quantile(share, relative=scale.log)) for share in (0.5, LEVEL))
    whole = f"variation in {scale.fitted}" if model.loss_ == SQUARED else "deviance"
    headline = f"The model typically predicts {model.target_} to within {half}."
    if skill < LEAST_SKILL:
        average = "its average" + " rate" * (model.exposure_ is not None)
        headline = f"These columns predict {model.target_} little or no better than {average} does."
    sentence = f"On rows that it had not seen, half of its errors were within {half} and nine in ten within {most}."
    figures = [(half, "typical error"), (_share(skill), f"of the {whole} explained")]
    return Answer(headline, [sentence], _coverage_cautions(held, scale), figures)


def _of_classes(model: TableModel, skill: float) -> Answer:
    """With two classes the AUC leads, since accuracy says little where one of them is rare."""
    assert model.target_classes_ is not None
    names, right, usual = model.target_classes_.names, f"{model.cv_accuracy_:.1%}", f"{model.baseline_accuracy_:.1%}"
    headline = f"The model names the right {model.target_} for {right} of rows."
    figures = [(right, f"held-out accuracy; {usual} for the commonest class")]
    sentences = [
        f"On rows that it had not seen, its most probable class was right for {right}; always naming the commonest "
        f"class would be right for {usual}."
    ]
    if len(names) == 2:
        sentences.insert(0, f"It gives the probability that {model.target_} is “{names[1]}”, the positive class.")
    if model.cv_auc_ is not None:
        headline = f"The model ranks a “{names[1]}” above a “{names[0]}” {_share(model.cv_auc_)} of the time."
        figures.insert(0, (f"{model.cv_auc_:.3f}", "held-out AUC; 0.5 for guessing"))
    if skill < LEAST_SKILL:
        headline = f"These columns predict {model.target_} little or no better than its base rate does."
    return Answer(headline, sentences, [], figures)


def _skill(model: TableModel) -> float | None:
    if model.cv_error_ is None or model.baseline_error_ is None:
        return None
    return 1 - model.cv_error_ / model.baseline_error_ if model.baseline_error_ else 0.0


def _share(skill: float) -> str:
    """Rounded down near the top, so that a good fit does not pass for a perfect one."""
    return f"{max(skill, 0):.0%}" if skill < 0.99 or skill == 1 else f"{np.floor(1000 * skill) / 10:.1f}%"


def _method(model: TableModel) -> list[str]:
    named = model.loss_ != SQUARED and model.target_classes_ is None
    text = f"The model is {_name(model.model_)}" + f" (loss: {describe_loss(model.loss_)})" * named
    text += f" for the rate per unit of {model.exposure_}" * (model.exposure_ is not None)
    text += f", fitted to {counted(model.n_rows_ - len(model.wild_rows_), 'row')}"
    if len(uses := columns.in_use(model)) > 1:
        used = sum(uses.values())
        text += f", and it uses {'all' if used == len(uses) else f'{used:,} of'} {counted(len(uses), 'column')}"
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


def is_short(band: Coverage) -> bool:
    return band.departure < -NOTABLE_DEPARTURE and band.covered < LEVEL - NOTABLE_SHORTFALL


def _coverage_cautions(held: Diagnostics, scale: Scale) -> list[str]:
    if held.bounds is None or not (short := list(filter(is_short, held.bands))):
        return []
    band = min(short, key=lambda each: each.covered)
    return [
        f"The {LEVEL:.0%} intervals are too narrow for predictions from {scale.value(band.low)} to "
        f"{scale.value(band.high)}, where they held {band.covered:.0%} of the actual values."
    ]
