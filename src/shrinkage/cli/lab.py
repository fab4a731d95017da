"""`shrinkage lab`: run an experiment, write its figure and print its numbers."""

from pathlib import Path
from typing import Annotated, Any

import typer

from shrinkage.cli import arguments as shared
from shrinkage.display.sheet import printable
from shrinkage.lab.catalogue import EXPERIMENTS, find, listing

SIMULATED, TABLES = "Simulated data", "Your own table (profiles and bins)"


def _option(panel: str, text: str, *names: str) -> Any:
    return shared.option(panel, None, text, *names)


def lab(
    name: Annotated[str, typer.Argument(help="An experiment's name or number, list, or all.")] = "list",
    out: Annotated[Path, typer.Option(help="The folder that gets NAME.png.", metavar="DIR")] = Path(),
    samples: Annotated[int | None, _option(SIMULATED, "The number of training rows.")] = None,
    noise: Annotated[float | None, _option(SIMULATED, "The standard deviation of the noise.")] = None,
    order: Annotated[int | None, _option(SIMULATED, "The model's order, or its number of columns.")] = None,
    strength: Annotated[float | None, typer.Option(help="The penalty's strength: the figure's lam or λ.")] = None,
    seed: Annotated[int | None, _option(SIMULATED, "The seed of the random draws.")] = None,
    table: Annotated[Path | None, _option(TABLES, "A CSV, Parquet or Excel file, in place of diabetes.")] = None,
    target: Annotated[str | None, _option(TABLES, "The column to predict.")] = None,
    columns: Annotated[
        list[str] | None, _option(TABLES, "A column to predict from; repeat it, or use commas, for more.", "--column")
    ] = None,
    width: Annotated[float | None, _option(TABLES, "The width of a bin.")] = None,
    encoding: shared.TextEncoding = None,
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    date_format: shared.DateFormat = None,
    sheet: shared.SheetName = None,
    header_row: shared.HeaderRow = None,
) -> None:
    """See what regularization does: each experiment writes a figure and prints its numbers."""
    given = {key: value for key, value in locals().items() if value is not None and key not in ("name", "out")}
    if name == "list":
        typer.echo(repr(listing()))
        return
    if name == "all":
        jobs = [(each, {key: given[key] for key in given if key in each.options}) for each in EXPERIMENTS]
    else:
        jobs = [(find(name), given)]
    for experiment, options in jobs:  # A bad option stops the run before anything is written.
        experiment.settings(options)
    if out.exists() and not out.is_dir():
        raise ValueError(f"--out must be a folder, but {str(out)!r} is a file.")

    from shrinkage.cli.working import working

    for experiment, options in jobs:
        with working(bars=False):
            outcome = experiment.run(**options)
        path = out / f"{experiment.name}.png"
        out.mkdir(parents=True, exist_ok=True)
        outcome.save(path)
        typer.echo(f"{outcome.sheet!r}\n\nWrote {printable(str(path))}" + "\n" * (len(jobs) > 1))
