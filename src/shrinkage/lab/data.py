"""The table behind an experiment: the user's, or else scikit-learn's diabetes data."""

from pathlib import Path
from typing import Any

import pyarrow as pa
from sklearn.datasets import load_diabetes

from shrinkage.tables import ReadOptions, Table, read_table
from shrinkage.tables.reading.text import listed


def open_table(path: Path | None, target: str | None, reading: dict[str, Any]) -> tuple[Table, str, str]:
    """The table, its own spelling of the target, and its name for titles. `reading` holds `ReadOptions` or None."""
    if path is None:
        diabetes = load_diabetes(scaled=False)
        columns = dict(zip(diabetes.feature_names, diabetes.data.T, strict=True)) | {"progression": diabetes.target}
        table = read_table(pa.table(columns))
        return table, table.resolve(target or "progression"), "diabetes"
    table = read_table(path, ReadOptions(**{name: value for name, value in reading.items() if value is not None}))
    if target is None:
        raise ValueError(f"Name the column to predict with --target; the table has {listed(table.columns, 12)}.")
    return table, table.resolve(target), path.name


def predictors(table: Table, columns: list[str], target: str) -> list[str]:
    """The table's own spelling of each `--column`."""
    lists = ([text] if table.header.find(text) is not None else text.split(",") for text in columns)
    names = [table.resolve(name) for each in lists for name in each]
    if target in names:
        raise ValueError(f"{target!r} is the target, so it cannot be a --column too.")
    return list(dict.fromkeys(names))
