"""What the commands' arguments share: how a file is read, lists of columns, and where output may go."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from shrinkage.tables import Header, ReadOptions


def option(panel: str | None, metavar: str | None, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, metavar=metavar or " ", rich_help_panel=panel, show_default=False, **more)


READING = "Reading, where the file does not speak for itself"
Files = Annotated[
    list[str], typer.Argument(metavar="FILE", help="CSV, TSV, Parquet or Excel: files, a folder or a pattern.")
]
TextEncoding = Annotated[str | None, option(READING, "NAME", "The text encoding, such as cp1252, if not UTF-8.")]
Separator = Annotated[str | None, option(READING, "CHAR", "The character between cells, or tab, or space.")]
Decimal = Annotated[str | None, option(READING, "CHAR", "The decimal mark.")]
DateFormat = Annotated[str | None, option(READING, "PATTERN", "How dates are written, such as %d/%m/%Y.")]
SheetName = Annotated[str | None, option(READING, "NAME", "The workbook's sheet.")]
HeaderRow = Annotated[int | None, option(READING, "N", "The row that holds the column names; 0 for none.")]
Missing = Annotated[
    list[str] | None, option(READING, "VALUE", "A text or number that marks a missing cell; none stops all guessing.")
]


def flag_of(parameter: str) -> str:
    return "--" + parameter.replace("_", "-")


def read_options(given: Mapping[str, Any]) -> "ReadOptions":
    from shrinkage.tables import ReadOptions

    return ReadOptions(**{f.name: given[f.name] for f in fields(ReadOptions) if given[f.name] is not None})


def column_list(values: Iterable[str] | None, header: "Header") -> list[str]:
    """Names from a repeated option. Commas separate them too, unless a column is called just that."""
    lists = ([value] if header.find(value) is not None else value.split(",") for value in values or ())
    return list(dict.fromkeys(name.strip() for names in lists for name in names if name.strip()))


def settings(flag: str, values: Iterable[str] | None, example: str) -> dict[str, str]:
    """From a repeated COLUMN=VALUE."""
    found: dict[str, str] = {}
    for text in values or ():
        name, _, value = (part.strip() for part in text.rpartition("="))
        if not name or not value:
            raise ValueError(f"{flag} takes a column and a value, as in {example}, not {text!r}.")
        if found.setdefault(name, value) != value:
            raise ValueError(f"{flag} is given twice for {name!r}; give it once.")
    return found


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[Path]) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input or another output."""
    taken = dict.fromkeys(inputs, "an input")
    for flag, path in outputs.items():
        if path is None:
            continue
        where, folder = f"{flag} {str(path)!r}", path.resolve().parent
        for other, what in taken.items():
            if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
                raise ValueError(f"{where} would overwrite {what}; choose another name.")
        if path.exists() and not path.is_file():
            raise ValueError(f"{where} is {'a folder' if path.is_dir() else 'not a regular file'}; name a file.")
        if not folder.is_dir():
            raise ValueError(f"{where} cannot be written: there is no folder {str(path.parent)!r}.")
        if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise ValueError(f"{where} cannot be written: permission is denied.")
        taken[path] = f"the file of {flag}"
