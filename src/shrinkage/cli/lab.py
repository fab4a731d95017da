"""`shrinkage lab`: run an experiment, write its figure and print its numbers."""

from pathlib import Path
from typing import Annotated, Any

import typer

from shrinkage.display.sheet import printable
from shrinkage.lab.catalogue import EXPERIMENTS, find, listing

SIMULATED, TABLES = "Simulated data", "Your own table (profiles and bins)"


def _option(panel: str, text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False)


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
        list[str] | None, _option(TABLES, "A column to predict from; repeat it for more.", "--column")
    ] = None,
    width: Annotated[float | None, _option(TABLES, "The width of a bin.")] = None,
    encoding: Annotated[str | None, _option(TABLES, "The file's text encoding, if not UTF-8.")] = None,
    separator: Annotated[str | None, _option(TABLES, "The character between cells.")] = None,
    decimal: Annotated[str | None, _option(TABLES, "The decimal mark.")] = None,
    date_format: Annotated[str | None, _option(TABLES, "How dates are written, such as %d/%m/%Y.")] = None,
    sheet: Annotated[str | None, _option(TABLES, "The workbook's sheet.")] = None,
    header_row: Annotated[int | None, _option(TABLES, "The row that holds the names.")] = None,
) -> None:
    """See what regularization does: each experiment writes a figure and prints its numbers."""
    given = {key: value for key, value in locals().items() if value is not None and key not in ("name", "out")}
    try:
        _run(name, out, given)
    except (ValueError, MemoryError, OSError) as error:
        typer.echo(f"Error: {printable(str(error))}", err=True)
        raise typer.Exit(1) from None


def _run(name: str, out: Path, given: dict[str, Any]) -> None:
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
    for experiment, options in jobs:
        outcome, path = experiment.run(**options), out / f"{experiment.name}.png"
        out.mkdir(parents=True, exist_ok=True)
        outcome.save(path)
        typer.echo(f"{outcome.sheet!r}\n\nWrote {printable(str(path))}" + "\n" * (len(jobs) > 1))
