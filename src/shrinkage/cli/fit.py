"""`shrinkage fit`: from a table to a model, its held-out error, a model file and a report."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from shrinkage.cli import arguments as shared
from shrinkage.cli import choices
from shrinkage.cli.arguments import check_outputs, column_list, option, settings
from shrinkage.cli.messages import say, tell
from shrinkage.cli.terms import term_settings

COLUMNS = "Columns"
MODEL = "Model"
BELIEFS = "What you know of the coefficients"
FOLDS = "Held-out error"
OUTPUT = "Output"
UNCERTAINTY = "Uncertainty"
Text: TypeAlias = str | None
Texts: TypeAlias = list[str] | None


def fit(
    files: shared.Files,
    target: Annotated[
        list[str], option(None, "COLUMN", "The column to predict; several for ridge, the lasso and the like.")
    ],
    drop: Annotated[Texts, option(COLUMNS, "COLUMNS", "Leave these out.")] = None,
    role: Annotated[
        Texts,
        option(COLUMNS, "COLUMN=ROLE", "number, category, boolean, date, time, duration, identifier or constant."),
    ] = None,
    expand: Annotated[Texts, option(COLUMNS, "COLUMN=HOW", "log, legendre:10, trigonometric:3 or bins:5.")] = None,
    weights: Annotated[Text, option(COLUMNS, "COLUMN", "Row weights. Their scale decides nothing.")] = None,
    frequency_weights: Annotated[
        bool | None, option(COLUMNS, None, "A weight is a count: 2 is the row twice.", "--frequency-weights")
    ] = None,
    exposure: Annotated[
        Text, option(COLUMNS, "COLUMN", "The time or size that each count is over; implies Poisson.")
    ] = None,
    log_target: Annotated[
        bool, option(COLUMNS, None, "Fit the target's log, and predict in its own units.", "--log-target")
    ] = False,
    model: Annotated[
        str, option(MODEL, "NAME", f"{', '.join(choices.MODELS)}. The default, auto, chooses lines or curves.")
    ] = "auto",
    loss: Annotated[
        Text, option(MODEL, "NAME", f"{', '.join(choices.LOSSES)}. By default it follows the target.")
    ] = None,
    pairs: Annotated[
        Texts, option(MODEL, "auto|N|A:B,...", "Interactions: those that help, so many, or these; 0 for none.")
    ] = None,
    linear: Annotated[Texts, option(MODEL, "COLUMNS", "Give these a straight line, not a curve.")] = None,
    power: Annotated[float | None, option(MODEL, "X", "The Tweedie loss's power, from 1 to 2 (1.5).")] = None,
    lam: Annotated[Text, option(MODEL, "X[,X...]", "The strength, or a list to tune over. Tuned by default.")] = None,
    budget: Annotated[Text, option(MODEL, "X[,X...]", "In place of --lam, the coefficients' greatest size.")] = None,
    df: Annotated[Text, option(MODEL, "X[,X...]", "In place of --lam, ridge's degrees of freedom.")] = None,
    l1_ratio: Annotated[Text, option(MODEL, "X[,X...]", "The lasso's share of the elastic net (0.5).")] = None,
    relax: Annotated[bool | None, option(MODEL, None, "Blend the lasso with its unpenalized refit.", "--relax")] = None,
    size: Annotated[int | None, option(MODEL, "N", "The number of columns to select. Tuned by default.")] = None,
    criterion: Annotated[Text, option(MODEL, "NAME", "What chooses the size: cv (the default), aic or bic.")] = None,
    time_limit: Annotated[float | None, option(MODEL, "SECONDS", "When the best-subset search gives up.")] = None,
    intercept: Annotated[bool | None, option(MODEL, None, "Fit an intercept (the default), or not.")] = None,
    standardize: Annotated[
        bool | None, option(MODEL, None, "Penalize standardized coefficients (the default), or raw ones.")
    ] = None,
    unpenalized: Annotated[Texts, option(BELIEFS, "COLUMNS", "Always keep these, unshrunk.")] = None,
    penalty_weight: Annotated[Texts, option(BELIEFS, "COLUMN=X", "Penalize a column X times as much.")] = None,
    shrink_toward: Annotated[Texts, option(BELIEFS, "[COLUMN=]X", "Shrink toward X, not 0.")] = None,
    bounds: Annotated[Texts, option(BELIEFS, "[COLUMN=]LOW:HIGH", "Limits; 0: forbids a negative sign.")] = None,
    prior_mean: Annotated[Texts, option(BELIEFS, "[COLUMN=]X", "The Bayesian prior's mean (0).")] = None,
    prior_variance: Annotated[Texts, option(BELIEFS, "[COLUMN=]X", "Its variance. Learned by default.")] = None,
    noise_variance: Annotated[float | None, option(BELIEFS, "X", "The noise's variance. Learned by default.")] = None,
    folds: Annotated[int | None, option(FOLDS, "K", "The number of folds (10).", "--folds", "--cv", min=2)] = None,
    seed: Annotated[int, option(FOLDS, "N", "The seed that deals rows into folds (0).", min=0)] = 0,
    rule: Annotated[Text, option(FOLDS, "min|1se", "The least error, or the simplest fit near it.")] = None,
    groups: Annotated[Text, option(FOLDS, "COLUMN", "Keep rows that share this value in one fold.")] = None,
    time: Annotated[Text, option(FOLDS, "COLUMN", "Predict later rows from earlier ones only.")] = None,
    test: Annotated[Text, option(FOLDS, "FILE", "Also measure the error on these rows.")] = None,
    stability: Annotated[
        bool, option(FOLDS, None, "Show how often each column is chosen over half-samples.", "--stability")
    ] = False,
    effect: Annotated[Text, option(UNCERTAINTY, "COLUMN", "Estimate its effect, with the others as controls.")] = None,
    reference: Annotated[
        Texts, option(UNCERTAINTY, "COLUMN=LEVEL", "Compare a category's levels with this one.")
    ] = None,
    errors: Annotated[
        Text, option(UNCERTAINTY, "KIND", "Standard errors: auto, classical, robust or jackknife.")
    ] = None,
    out: Annotated[Path | None, option(OUTPUT, "FILE", "Write the model, for shrinkage predict.")] = None,
    report: Annotated[Path | None, option(OUTPUT, "FILE", "Write a report as one HTML page.")] = None,
    as_json: Annotated[bool, option(OUTPUT, None, "Print one JSON object in place of text.", "--json")] = False,
    scheduler: Annotated[Text, option(None, "ADDRESS", "Read the files on a running Dask cluster.")] = None,
    encoding: shared.TextEncoding = None,
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    date_format: shared.DateFormat = None,
    sheet: shared.SheetName = None,
    header_row: shared.HeaderRow = None,
    missing: shared.Missing = None,
) -> None:
    """Fit a model to a table, and show how well it predicts rows that it has not seen."""
    given = dict(locals())
    name = choices.model_name(model)
    parsed, losses = choices.parameters(name, given), choices.loss_settings(name, given)
    if groups is not None and time is not None:
        raise ValueError("Folds can follow --groups or --time, but not both; give only one of them.")
    given |= {"role": settings("--role", role, "zip=category"), "expand": settings("--expand", expand, "age=log")}
    given["reference"] = settings("--reference", reference, "arm=placebo")
    if frequency_weights and weights is None:
        raise ValueError("--frequency-weights says what the weights mean; give --weights COLUMN too.")

    from shrinkage.cli.working import working

    with working(scheduler):
        text = _fit(name, parsed, losses, given)
    print(text)
    for path in filter(None, (out, report)):
        tell(f"Wrote {path}")


def _fit(name: str, parsed: Mapping[str, Any], losses: Mapping[str, Any], given: Mapping[str, Any]) -> str:
    from shrinkage.cli import results, several
    from shrinkage.tables import read_table
    from shrinkage.tabular.contrasts import LEVEL
    from shrinkage.tabular.effect import table_effects
    from shrinkage.tabular.model import TableModel

    reading = shared.read_options(given)
    table = read_table(given["files"], reading, remote=given["scheduler"] is not None)
    test = None if given["test"] is None else read_table(given["test"], reading)
    check_outputs({"--out": given["out"], "--report": given["report"]}, table.paths + (test.paths if test else ()))

    free, parsed = column_list(given["unpenalized"], table.header), {**parsed, **term_settings(given, table)}
    targets = column_list(given["target"], table.header) or given["target"]
    if many := len(targets) > 1:
        several.refuse_flags(given)
        table.header.locate(targets)
    follows = name in choices.FOLLOWING and not many  # Several targets are numbers, whatever they hold.
    model = TableModel(
        **losses if follows else choices.table_settings(name, parsed, table.columns, free, losses),
        roles=given["role"],
        expand=given["expand"],
        drop=column_list(given["drop"], table.header),
        reference=given["reference"] or None,
        log_target=given["log_target"],
        cv=given["folds"],
        random_state=given["seed"],
        read_options=reading,
    )
    rows = model.read(
        table, targets if many else targets[0], given["weights"], given["groups"], given["time"], given["exposure"]
    )
    if given["stability"] and rows.special.classes is not None and not rows.special.classes.averaged:
        raise ValueError("--stability needs a target of numbers, or of yes and no.")
    if rows.special.classes is not None and name in choices.FOLLOWING:
        losses = {"loss": "logistic"}
    model.set_params(**choices.table_settings(name, parsed, table.columns, free, losses))  # now that the kind is known
    encoding = model.learn(rows)
    say(results.roles(rows, encoding) + "\n", sys.stderr if given["as_json"] else sys.stdout)
    used = tuple(column.name for column in encoding.used)
    if test is not None:
        test.header.locate(
            [rows.special.target, *rows.special.other_targets, *filter(None, [rows.special.exposure]), *used]
        )
    model.set_params(**choices.table_settings(name, parsed, used, free, losses))  # and now the used columns
    asked = model.reference, LEVEL, bool(given["frequency_weights"]), given["seed"]
    effects = [] if given["effect"] is None else table_effects(rows, encoding, given["effect"], *asked)
    model.fit_rows(rows, encoding)
    if model.coef_table_ is None and (given["errors"] or (given["reference"] and not effects)):
        flag = "--errors" if given["errors"] else "--reference"
        tell(f"{flag} changes nothing, since this fit has no standard errors; --model least-squares has them.")

    stability = results.stability(model, rows) if given["stability"] else None
    tested = None if test is None or many else results.score(model, test)
    outcome = several.Outcome(model, test) if many else results.Outcome(name, model, table, tested, stability, effects)
    text = json.dumps(outcome.as_json(), indent=2, allow_nan=False) if given["as_json"] else outcome.as_text()
    if given["report"] is not None:  # The slow one goes first, so that Ctrl-C leaves neither file.
        from shrinkage.report import write_report

        write_report(model, table, given["report"], test=test, effects=effects)
    if given["out"] is not None:
        model.save(given["out"])
    return text
