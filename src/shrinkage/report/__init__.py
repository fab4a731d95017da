"""One self-contained HTML page about a fitted `TableModel`."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np

from shrinkage.display.sheet import Sheet
from shrinkage.files import FilePath, write_atomically
from shrinkage.inference.conformal import ConformalIntervals
from shrinkage.losses.measures import measure_of
from shrinkage.models.base import LISTED
from shrinkage.models.double_selection import Effect
from shrinkage.models.unpenalized import describe_errors
from shrinkage.report import answer, classes, columns, figures
from shrinkage.report.diagnostics import LEVEL, Diagnostics, held_out_diagnostics, tested_diagnostics
from shrinkage.report.terms import Terms
from shrinkage.report.wording import Scale, aligned, amount, chance, joined, legible, spoken
from shrinkage.tables import read_table
from shrinkage.tabular.candidates import tied
from shrinkage.tabular.coefficient_sheet import with_coefficients
from shrinkage.tabular.model import TableModel

__all__ = ["write_report"]


def write_report(
    model: TableModel, table: Any, path: FilePath, *, test: Any = None, effects: Sequence[Effect] = ()
) -> None:
    """`table` is the one that `model` was fitted to, and `test` has other rows with the same columns and target."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    model._require_fitted()
    model._require_one_target("A report")
    table = read_table(table, model.read_options)
    held = held_out_diagnostics(model, table)
    tested = None if test is None else tested_diagnostics(model, read_table(test, model.read_options))
    measure, names = measure_of(model.loss_), model.target_classes_.names if model.target_classes_ else []
    scale = Scale(model.target_, model.log_target, _digits(held, model.log_target), measure.ratio)
    link = scale
    if model.encoding_.coded and scale.ratio is None and model.model_.loss_.link == "log":
        link = replace(scale, ratio="ratio of means")  # The link was chosen, and the error is squared all the same.
    terms = Terms(model, held, link) if model.encoding_.coded else None
    influences = terms.influences() if terms else columns.influences(model, held, scale)
    leaders = [spoken(each.name) for each in influences if not (terms and " × " in each.name)][:3]
    templates = Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=legible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(number=aligned, amount=amount, chance=chance, count="{:,}".format, percent="{:.0%}".format)
    page = templates.get_template("page.html").render(
        model=model,
        scale=scale,
        measure=measure,
        classes=names,
        confusion=classes.confusion(held, names) if held and names else None,
        level=LEVEL,
        held=held,
        tested=tested,
        files=[each.name for each in table.paths],
        answer=answer.of(model, held, tested, scale, leaders),
        comparison=model.comparison_,
        is_short=answer.is_short,
        influences=influences,
        link=link,
        additive=terms is not None,
        curves=terms.pictures() if terms else [],
        collinear=joined(terms.collinear(), 8) if terms else "",
        tied=tied(model.comparison_) if model.comparison_ else [],
        coefficients=_coefficients(model, measure.ratio),
        effects=[effect.summary() for effect in effects],
        tuning=figures.tuning(model.model_),
        members=answer.members(model.model_),
        tuned=len(getattr(getattr(model.model_, "cv_", None), "candidates", ())) > 1,
        calibrated=isinstance(getattr(model.model_, "spread_", None), ConformalIntervals)
        or hasattr(model.model_, "grouped_spread_"),
        identifier=next((column.name for column in model.encoding_.columns if column.role == "identifier"), None),
        errors=classes.pictures(held, names) if held and names else figures.errors(held, scale),
        groups=columns.treatments(model, table.columns),
        version=version("shrinkage"),
    )
    write_atomically(path, page)


def _coefficients(model: TableModel, ratio: str | None) -> Sheet | None:
    """Its title is the kind of standard errors."""
    if (table := model.coef_table_) is None:
        return None
    return with_coefficients(Sheet(describe_errors(table.error_kind, table.degrees)), table, ratio, LISTED)


def _digits(held: Diagnostics | None, log: bool) -> int:
    """Enough to show an error of the usual size, however far from zero the target lies."""
    if held is None or not held.scores.rmse:
        return 4
    largest = 1 if log else np.abs(held.actual).max()
    return int(np.clip(np.log10(largest / held.scores.rmse + 1) + 2, 4, 12))
