"""An additive model on the command line: `--pairs` and `--linear` in, and its terms out as JSON."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from shrinkage.cli.arguments import column_list

if TYPE_CHECKING:
    from shrinkage.models.effects import Effects
    from shrinkage.tables import Table


def term_settings(given: Mapping[str, Any], table: "Table") -> dict[str, Any]:
    """`pairs` and `linear`, with the table's own names, where they were given."""
    found: dict[str, Any] = {}
    if linear := column_list(given["linear"], table.header):
        found["linear"] = [table.columns[k] for k in table.header.locate(linear)]
    texts = [text.strip() for text in given["pairs"] or ()]
    if len(texts) == 1 and texts[0].isdecimal():
        found["pairs"] = int(texts[0])
    elif texts and [text.lower() for text in texts] != ["auto"]:
        parts = (part for text in texts for part in ([text] if _split(text, table) else text.split(",")))
        found["pairs"] = [_pair(part, table) for part in parts]
    return found


def _split(text: str, table: "Table") -> list[str] | None:
    """At the colon that has a column on each side, since a name may hold colons too."""
    sides = ([text[:k].strip(), text[k + 1 :].strip()] for k, mark in enumerate(text) if mark == ":")
    return next((both for both in sides if all(table.header.find(name) is not None for name in both)), None)


def _pair(text: str, table: "Table") -> tuple[str, str]:
    names = _split(text, table) or [name.strip() for name in text.split(":")]
    if len(names) != 2 or not all(names):
        raise ValueError(f"--pairs takes auto, a number, or pairs of columns such as age:dose,age:sex, not {text!r}.")
    first, second = (table.columns[k] for k in table.header.locate(names))
    if first == second:
        raise ValueError(f"--pairs {text} names one column twice; a column has its own curve already.")
    return first, second


def terms_json(effects: "Effects") -> list[dict[str, Any]]:
    def axis(x: Any) -> Any:
        return x.astype(str) if x.dtype.kind == "M" else x

    return [
        {
            "name": each.name,
            "influence": each.influence,
            "df": each.df,
            "x": [*map(axis, each.x)] if len(each.kinds) > 1 else axis(each.x),
            "values": each.values,
            "lower": each.lower,
            "upper": each.upper,
        }
        for each in effects.values()
    ]
