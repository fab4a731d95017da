"""One self-contained HTML page about a fitted `TableModel`."""

from collections.abc import Sequence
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
from shrinkage.report.evidence import LEVEL, Evidence, held_out_evidence, tested_evidence
from shrinkage.report.wording import Scale, aligned, amount, chance, legible
from shrinkage.tables import read_table
from shrinkage.tabular.coefficient_sheet import with_coefficients
from shrinkage.tabular.model import TableModel

__all__ = ["write_report"]


def write_report(
    model: TableModel, table: Any, path: FilePath, *, test: Any = None, effects: Sequence[Effect] = ()
) -> None:
    """`table` is the one that `model` was fitted to, and `test` has other rows with the same columns and target."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    model._require_fitted()
    table = read_table(table, model.read_options)
    held = held_out_evidence(model, table)
    tested = None if test is None else tested_evidence(model, read_table(test, model.read_options))
    measure, names = measure_of(model.loss_), model.target_classes_.names if model.target_classes_ else []
    scale = Scale(model.target_, model.log_target, _digits(held, model.log_target), measure.ratio)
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
        answer=answer.of(model, held, tested, scale),
        comparison=model.comparison_,
        is_short=answer.is_short,
        influences=columns.influences(model, held, scale),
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


def _digits(held: Evidence | None, log: bool) -> int:
    """Enough to show an error of the usual size, however far from zero the target lies."""
    if held is None or not held.scores.rmse:
        return 4
    largest = 1 if log else np.abs(held.actual).max()
    return int(np.clip(np.log10(largest / held.scores.rmse + 1) + 2, 4, 12))
