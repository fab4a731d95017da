"""The public edge for parameters that are arrays: each is checked once, with a sentence that names it."""

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Floats, Indices
from shrinkage.designs.source import Shape


def numbers(name: str, value: Any) -> Floats:
    try:
        array = np.asarray(value.toarray() if sp.issparse(value) else value)
        if array.dtype.kind in "fiubO":
            return array.astype(np.float64)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{name} must hold numbers, not {value!r}.")


def candidates(name: str, value: Any, most: float = np.inf) -> Floats:
    """A number (no dimensions) or a sequence of them to tune over, from 0 to `most`."""
    array = numbers(name, value)
    if array.ndim > 1 or not array.size or isinstance(value, bool):
        raise ValueError(f"{name} must be a number or a non-empty sequence of numbers, not {value!r}.")
    if not (valid := (array >= 0) & (array <= most) & (array < np.inf)).all():
        allowed = "finite and not negative" if most == np.inf else f"between 0 and {most:g}"
        raise ValueError(f"{name} must be {allowed}, not {array[~valid].flat[0]:g}.")
    return array


def l1_ratios(value: Any) -> list[float]:
    """From the sparsest down, so that it wins ties."""
    return sorted(set(candidates("l1_ratio", value, 1).ravel().tolist()), reverse=True)


def _in_column_order(name: str, value: Any, shape: Shape) -> Any:
    """A mapping from column names as a list, with None for those that it leaves out. Anything else is unchanged."""
    if hasattr(value, "to_dict") and shape.names and any(isinstance(key, str) for key in value.to_dict()):
        value = value.to_dict()  # A labelled series goes by its labels, not by its order.
    if isinstance(value, Mapping):
        if unknown := [key for key in value if key not in (shape.names or ())]:
            raise ValueError(f"{name} names the column {unknown[0]!r}, which X does not have.")
        value = [value.get(column) for column in shape.names or ()] or None
    return value


def per_column(name: str, value: Any, shape: Shape, default: float, *, finite: bool = False) -> Floats:
    """One number for each column, from one for all, a sequence, or a mapping from column names."""
    value = _in_column_order(name, value, shape)
    if isinstance(value, list | tuple):
        value = [default if entry is None else entry for entry in value]
    array = numbers(name, default if value is None else value)
    if array.shape not in ((), (shape.columns,)):
        raise ValueError(f"{name} must be one number or one for each of the {shape.columns} columns, not {array.size}.")
    if np.isnan(array).any() or (finite and np.isinf(array).any()):
        raise ValueError(f"{name} contains {'NaN' if np.isnan(array).any() else 'infinity'}.")
    return np.full(shape.columns, array)


class ColumnGroups(NamedTuple):
    numbers: Indices  # each column's group, counted in the order in which they first appear
    labels: tuple[str | int, ...]  # each group's


def column_groups(value: Any, shape: Shape) -> ColumnGroups | None:
    """From one label for each column, or a mapping from column names to labels.

    A column with no label is a group by itself, called by its name.
    """
    if value is None:
        return None
    if isinstance(value, str) and value == "table":
        raise ValueError('column_groups="table" is for a model inside TableModel; here, give a label for each column.')
    value = _in_column_order("column_groups", value, shape)
    value = value.tolist() if isinstance(value, np.ndarray) else value
    given = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else None
    if given is None or len(given) != shape.columns:
        raise ValueError(
            f"column_groups must have one label for each of the {shape.columns} columns, or map their names to labels."
        )
    labels = [
        label if type(label) in (str, int) else _label(label, column, shape) for column, label in enumerate(given)
    ]
    places = {label: place for place, label in enumerate(dict.fromkeys(labels))}
    return ColumnGroups(np.array([places[label] for label in labels], np.intp), tuple(places))


def _label(label: Any, column: int, shape: Shape) -> str | int:
    if label is None:
        return f"x{column}" if shape.names is None else shape.names[column]
    if isinstance(label, str):
        return str(label)
    if isinstance(label, Real | np.bool_) and float(label).is_integer():
        return int(label)  # type: ignore[arg-type]
    raise ValueError(
        f"column_groups must hold text or whole numbers, not {label!r} for column {column_name(shape, column)}."
    )


def column_index(name: str, column: Any, shape: Shape) -> int:
    """From a column's name or position."""
    if isinstance(column, str) and column in (shape.names or ()):
        return (shape.names or ()).index(column)
    if isinstance(column, Integral) and 0 <= int(column) < shape.columns:
        return int(column)
    raise ValueError(f"{name} names the column {column!r}, which X does not have.")


def column_name(shape: Shape, column: int) -> str:
    return str(column) if shape.names is None else repr(shape.names[column])


def penalty_weights(value: Any, shape: Shape) -> Floats | None:
    if value is None:
        return None
    weights = per_column("penalty_weights", value, shape, 1.0)
    if weights.min() < 0:
        raise ValueError(f"penalty_weights is negative for column {column_name(shape, int(weights.argmin()))}.")
    return weights


def centre(name: str, value: Any, shape: Shape) -> Floats | None:
    return None if type(value) in (int, float) and value == 0 else per_column(name, value, shape, 0.0, finite=True)


def bounds(value: Any, shape: Shape) -> tuple[Floats, Floats] | None:
    if value is None:
        return None
    if not isinstance(value, tuple | list | np.ndarray) or np.isscalar(value) or len(value) != 2:
        raise ValueError(f"bounds must be a pair (lower, upper), not {value!r}.")
    lower = per_column("The lower of the bounds", value[0], shape, -np.inf)
    upper = per_column("The upper of the bounds", value[1], shape, np.inf)
    for j in np.flatnonzero((lower > upper) | (lower == np.inf) | (upper == -np.inf))[:1]:
        raise ValueError(f"bounds leave no value for column {column_name(shape, j)}: {lower[j]:g} to {upper[j]:g}.")
    return (lower, upper) if np.isfinite(lower).any() or np.isfinite(upper).any() else None


def penalty_matrix(value: Any, shape: Shape) -> Floats | None:
    if value is None:
        return None
    matrix = numbers("penalty_matrix", value)
    if matrix.ndim != 2 or matrix.shape[1] != shape.columns:
        raise ValueError(
            f"penalty_matrix must have {shape.columns} columns, as X has, but its shape is {matrix.shape}."
        )
    if not np.isfinite(matrix).all():
        raise ValueError("penalty_matrix contains NaN or infinity.")
    return matrix


def target_index(target: Any, names: tuple[str, ...] | None, count: int) -> int:
    """One of a model's targets, by name or position. A model of one target takes any name."""
    if isinstance(target, str) and (target in (names or ()) or (count == 1 and not names)):
        return names.index(target) if names else 0
    if isinstance(target, Integral) and -count <= int(target) < count:
        return int(target) % count
    named = f"one of {', '.join(map(repr, names))}, or " if names else ""
    raise ValueError(f"target must be {named}a number from 0 to {count - 1}, not {target!r}.")


def standardizes(value: Any) -> bool:
    if isinstance(value, str) and value in ("auto", "nonzero"):
        return True
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"standardize must be True or False, 'auto' or 'nonzero', not {value!r}.")
    return bool(value)
