"""`shrinkage predict`: a saved model and new rows to CSV, a batch at a time."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from shrinkage.cli import arguments as shared
from shrinkage.cli.arguments import check_outputs, column_list, option
from shrinkage.cli.messages import tell

if TYPE_CHECKING:
    from shrinkage.tables import Batch, Table
    from shrinkage.tabular.model import TableModel


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file written by shrinkage fit --out.")],
    files: shared.Files,
    keep: Annotated[list[str] | None, option(None, "COLUMNS", "Copy these columns to the output.")] = None,
    interval: Annotated[
        float | None, option(None, "LEVEL", "Add lower and upper, which hold this share of new rows, such as 0.9.")
    ] = None,
    mean: Annotated[
        bool, option(None, None, "Add the mean, where --log-target made the prediction a median.", "--mean")
    ] = False,
    explain: Annotated[bool, option(None, None, "Add each column's part in each prediction.", "--explain")] = False,
    out: Annotated[Path | None, option(None, "FILE", "Write the CSV here, not to standard output.")] = None,
    encoding: shared.TextEncoding = None,
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    date_format: shared.DateFormat = None,
    sheet: shared.SheetName = None,
    header_row: shared.HeaderRow = None,
    missing: shared.Missing = None,
) -> None:
    """Predict each row of a table, and flag the rows that lie outside what the model saw."""
    given = dict(locals())
    if interval is not None and not 0 < interval < 1:
        raise ValueError(f"--interval must lie between 0 and 1, such as 0.9, not {interval:g}.")

    from shrinkage.cli.working import working
    from shrinkage.files import replacing
    from shrinkage.runtime.threads import one_blas_thread
    from shrinkage.saving import load
    from shrinkage.tables import read_table
    from shrinkage.tabular.model import TableModel

    loaded = load(model)
    table = read_table(files, shared.read_options(given))
    fitted = loaded if isinstance(loaded, TableModel) else TableModel.around(loaded, table.columns)
    table = fitted.open(table)
    check_outputs({"--out": out}, (model, *table.paths))
    on_screen = out is None and sys.stdout.isatty()
    output = nullcontext(sys.stdout) if out is None else replacing(out)
    # Between the batches' small products, BLAS's idle threads would spin on the core that reads ahead.
    with working(bars=not on_screen), one_blas_thread(), output as stream:
        rows, flagged = _write(fitted, table, stream, given, on_screen=on_screen)
    if flagged:
        tell(f"{flagged:,} of {rows:,} rows lie outside what the model saw; the column 'flag' says how.")


def _write(
    model: "TableModel", table: "Table", stream: TextIO, given: Mapping[str, Any], *, on_screen: bool
) -> tuple[int, int]:
    """Returns the number of rows, and of flagged ones."""
    import numpy as np

    from shrinkage.tables import CsvWriter
    from shrinkage.tables.reading.totals import refusing_totals
    from shrinkage.tables.rows import tracked

    kept, level = [table.resolve(name) for name in column_list(given["keep"], table.header)], given["interval"]
    table.header.locate(model.columns_)
    classes = [] if model.target_classes_ is None else model.target_classes_.names
    each = [f" of {name}" for name in model.targets_] if model._per_target else [""]
    outputs = model.targets_ if model._per_target else classes if len(classes) > 2 else ()
    if given["mean"]:
        model._require_one_target("--mean")
    ours = [
        *(f"prediction{target}" for target in each),
        *["mean"] * given["mean"],
        *(f"probability of {name}" for name in classes),
        *(f"{end}{target}" for target in each for end in ("lower", "upper") if level),
        "flag",
    ]
    if given["explain"]:
        parts = ["baseline", *(f"effect of {name}" for name in (*model.columns_, model.exposure_) if name is not None)]
        ours += [f"{part} for {name}" for name in outputs for part in parts] or parts

    numeric = [column.name for column in model.encoding_.used if column.role == "number"]
    blank: list[str] = []

    def blocks() -> Iterator[list[Any]]:
        for batch in refusing_totals(tracked(table, "Predicting"), numeric):
            if not blank and (gaps := np.flatnonzero(np.diff(batch.rows) > 1)).size:
                blank.append(f"{batch.header.origin}, row {batch.rows[gaps[0]] + 1}")
            columns = [*map(batch.text, kept), *_predictions(model, batch)]
            if given["mean"]:
                columns.insert(len(kept) + 1, model.predict_mean(batch))
            columns += [
                *(model.predict_interval(batch, level).reshape(len(batch), -1).T if level else ()),
                model.flags(batch),
            ]
            columns += _explanations(model, batch) if given["explain"] else []
            yield columns

    coming = blocks()
    first = next(coming, None)  # Most faults show in the first batch, and then nothing is written.
    writer = CsvWriter(stream, [*(f"{name} (input)" if name in ours else name for name in kept), *ours], on_screen)
    rows = flagged = 0
    for columns in chain([first] if first else [], coming):
        writer.write(columns)
        flags = columns[len(kept) + ours.index("flag")]
        rows, flagged = rows + len(flags), flagged + sum(map(bool, flags))
    if blank:
        tell(f"Blank rows get no prediction, so later rows move up; the first is {blank[0]}.")
    return rows, flagged


def _predictions(model: "TableModel", batch: "Batch") -> list[Any]:
    """The prediction, and then each class's probability."""
    if (classes := model.target_classes_) is None:
        return [*model.predict(batch).reshape(len(batch), -1).T]
    probabilities, names = model.predict_proba(batch), classes.names
    if classes.averaged:
        return [probabilities @ classes.values, *probabilities.T]
    return [[names[k] for k in probabilities.argmax(axis=1).tolist()], *probabilities.T]


def _explanations(model: "TableModel", batch: "Batch") -> list[Any]:
    """For each output, the baseline and then the parts that add up to the link."""
    import numpy as np

    with np.errstate(divide="ignore"):
        offset = [] if model.exposure_ is None else [np.log(batch.numbers(model.exposure_))]
    parts = model.explain(batch).reshape(len(batch), -1, len(model.columns_)).transpose(1, 2, 0)
    pairs = zip(np.atleast_1d(model.baseline_), parts, strict=True)
    return [column for start, own in pairs for column in (np.full(len(batch), start), *own, *offset)]
