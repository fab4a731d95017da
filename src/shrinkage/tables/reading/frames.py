"""Data frames, series and arrays as Arrow columns."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from shrinkage.tables.reading.arrow import Array, plain
from shrinkage.tables.reading.batch import Batch
from shrinkage.tables.reading.header import UNNAMED_INDEX, make_header
from shrinkage.tables.reading.options import ReadOptions
from shrinkage.tables.reading.parts import Loaded
from shrinkage.tables.reading.text import tidy


def read_frame(frame: Any, options: ReadOptions, origin: str = "The data frame") -> Loaded:
    import narwhals as nw

    if isinstance(frame, np.ndarray) and frame.ndim == 2:
        frame = pa.table({f"x{j}": _array_cells(column, options) for j, column in enumerate(frame.T)})
    wrapped = nw.from_native(frame, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    if not isinstance(wrapped, nw.DataFrame):
        raise ValueError(f"A table must be a path or a data frame, not a {type(frame).__name__}.")
    series = [each for each in wrapped.iter_columns() if not str(each.name).startswith(UNNAMED_INDEX)]
    header = make_header([each.name for each in series], origin)
    named = zip(header.names, series, strict=True)
    categories = frozenset(name for name, each in named if isinstance(each.dtype, nw.Categorical | nw.Enum))
    columns = [_series_cells(each, options) for each in series]
    return Loaded.of(Batch(replace(header, categories=categories), columns, np.arange(len(wrapped)) + 1))


def read_values(label: str, values: Any, options: ReadOptions) -> Array:
    """A series, an array or a list as a column."""
    import narwhals as nw

    if isinstance(series := nw.from_native(values, pass_through=True, allow_series=True), nw.Series):
        return _series_cells(series, options)
    array = values if np.ma.isMaskedArray(values) else np.asarray(values)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.ndim != 1:
        raise ValueError(f"{label} must be a column's name or one value for each row, but its shape is {array.shape}.")
    return _array_cells(array, options)


def series_name(values: Any) -> str:
    """The name of a series, or of a frame's only column; "" for other values."""
    names = [values.name] if hasattr(values, "to_frame") else getattr(values, "column_names", None)
    names = list(getattr(values, "columns", ()) if names is None else names)
    return tidy(str(names[0])) if len(names) == 1 and names[0] is not None else ""


def _array_cells(array: Any, options: ReadOptions) -> Array:
    """Masked entries are missing."""
    if array.dtype.kind in "fiubMm":
        return pa.array(array)
    return pa.array(["" if cell is None else cell_text(cell, options) for cell in array.tolist()], pa.string())


def _series_cells(series: Any, options: ReadOptions) -> Array:
    try:
        column = series.to_arrow()
        if not isinstance(column.type, pa.BaseExtensionType):  # pandas writes its periods and intervals better
            return plain(column)
    except (pa.ArrowException, OverflowError):
        pass  # pandas lets one column mix numbers and words
    cells = zip(series.to_list(), series.is_null().to_list(), strict=True)
    return pa.array(["" if absent else cell_text(cell, options) for cell, absent in cells], pa.string())


def cell_text(cell: object, options: ReadOptions) -> str:
    """A Python value as a CSV file would hold it, in a form that has one reading."""
    if isinstance(cell, timedelta) and not cell.days:
        return f"0 days {str(cell).removeprefix('0 days ')}"
    if not isinstance(cell, float):
        return str(cell)
    text = str(cell).removesuffix(".0")
    text += "0" * (text[-4:-3] == "." and text[-3:].isdigit() and 1 <= abs(cell) < 1000)
    return text.replace(".", options.decimal or ".")
