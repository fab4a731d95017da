"""A table model's summary, in the words of its target's kind."""

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage.display.sheet import Sheet, number, ratio
from shrinkage.losses.measures import measure_of
from shrinkage.models.additive import AdditiveModel
from shrinkage.models.penalized import STRONGEST
from shrinkage.tables.reading.text import listed
from shrinkage.tabular.coefficient_sheet import with_coefficients


def summary_of(table: Any, most: int | None) -> Sheet:
    """The fitted model's own summary, with the held-out figures and the notes of the table's fit."""
    summarize, classes, measure = table._ability("summary"), table.target_classes_, measure_of(table.loss_)
    if table._per_target:
        return _of_all_targets(table, [summarize(most, target=k) for k in range(len(table.targets_))])
    sheet: Sheet = summarize(most)
    additive = isinstance(table.model_, AdditiveModel)
    if additive:  # The table names its wild rows as its file does.
        effects = table.model_.effects()
        effects.ratio |= table.log_target
        sheet = replace(sheet, rows=(terms := effects.sheet(most)).rows, notes=terms.notes)
    if table.loss_.outputs > 1 and additive:
        sheet = replace(sheet, header=sheet.header[:-1], rows=[row[:-1] for row in sheet.rows])
    elif table.loss_.outputs > 1 and sheet.rows:  # An ensemble of probabilities has no coefficients.
        sheet = _of_all_classes([summarize(most, target=k) for k in range(table.loss_.outputs)], classes.names)
    elif table.coef_table_ is not None:
        sheet = with_coefficients(sheet, table.coef_table_, measure.ratio, most)
    facts = dict(sheet.facts)
    if np.array_equal(getattr(table.model_, "lam_", 0), STRONGEST):  # the comparison's model without columns
        facts = {name: text for name, text in facts.items() if name not in ("lam", "l1_ratio", "budget")}
    if table.cv_error_ is not None and table.baseline_error_ is not None and measure.name in facts:
        simplest = measure.baseline + " rate" * (table.exposure_ is not None)
        held, baseline = (number(measure.of(error)) for error in (table.cv_error_, table.baseline_error_))
        facts[measure.name] = f"held-out {held} ({table.cv_method_}), {simplest} {baseline}"
        if hasattr(table.model_, "training_error_"):
            facts[measure.name] = f"training {number(measure.of(table.model_.training_error_))}, {facts[measure.name]}"
    if table.median_rmse_ is not None and table.mean_rmse_ is not None:
        facts[f"RMSE in {table.target_}"] = (
            f"held-out {number(table.median_rmse_)} for the median, "
            f"{number(table.mean_rmse_)} for the mean ({ratio(table.smearing_)} times the median)"
        )
    if table.cv_auc_ is not None:
        facts["AUC"] = f"held-out {table.cv_auc_:.3f}"
    if table.cv_accuracy_ is not None:
        facts["accuracy"] = f"held-out {table.cv_accuracy_:.1%}, the commonest class {table.baseline_accuracy_:.1%}"
    if table.logged_:
        facts["logs"] = f"taken of {listed(table.logged_)}, which lowers the held-out error"
    if classes is not None:
        facts = {"target": classes.describe()} | facts
    target = f"log({table.target_})" if table.log_target else table.target_
    target += f" per unit of {table.exposure_}" * (table.exposure_ is not None)
    title = sheet.title if classes is None else type(table.model_).__name__
    notes = [*sheet.notes, *table.notes_, *(f"Caution: {caution}" for caution in table.cautions_)]
    return replace(sheet, title=f"{title} for {target}", facts=list(facts.items()), notes=notes)


def _of_all_targets(table: Any, sheets: list[Sheet]) -> Sheet:
    """One table, in which each target's rows follow its name. A fact that all share is given once."""
    named, facts = list(zip(table.targets_, sheets, strict=True)), []
    for fact in dict(sheets[0].facts):
        own = [(f"{fact} of {name}", dict(sheet.facts).get(fact, "")) for name, sheet in named]
        own = [(label, text.partition(" (")[0] if fact == "data" else text) for label, text in own]
        facts += [(fact, own[0][1])] if len({text for _, text in own}) == 1 else own
    rows = [[f"{name}: {column}", *cells] for name, sheet in named for column, *cells in sheet.rows]
    notes = [f"{name}: {note}" for name, sheet in named for note in sheet.notes]
    notes += [*table.notes_, *(f"Caution: {caution}" for caution in table.cautions_)]
    header = [f"target: {sheets[0].header[0]}", *sheets[0].header[1:]]
    return Sheet(f"{type(table.model_).__name__} for {', '.join(table.targets_)}", facts, header, rows, notes)


def _of_all_classes(sheets: list[Sheet], names: list[str]) -> Sheet:
    """One table, in which each class's rows follow its name."""
    named = list(zip(names, sheets, strict=True))
    rows = []
    for name, sheet in named:
        for column, *cells in sheet.rows:  # The exponential of an intercept is no ratio of anything.
            shown = [cells[0], *[""] * len(cells[1:])] if column == "(intercept)" else cells
            rows.append([f"{name}: {column}", *shown])
    notes = [f"{name}: {note}" for name, sheet in named for note in sheet.notes]
    if "odds ratio" in sheets[0].header:
        notes.append(
            "Between two classes, a unit of a column multiplies the odds by the quotient of their odds ratios."
        )
    facts = [(name, text.partition(" (")[0] if name == "data" else text) for name, text in sheets[0].facts]
    return replace(
        sheets[0], facts=facts, header=[f"class: {sheets[0].header[0]}", *sheets[0].header[1:]], rows=rows, notes=notes
    )
