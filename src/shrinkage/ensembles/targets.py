"""Whether a target holds classes or numbers, where the user has not said."""

from typing import Any

import numpy as np

from shrinkage.arrays import Floats
from shrinkage.designs.cluster import is_dask
from shrinkage.designs.source import Source

CLASS_LOSSES = ("logistic", "multinomial", "binomial")


def holds_labels(y: Any) -> bool:
    """Text or booleans. Python objects that are numbers are not labels."""
    if is_dask(y):
        kind = y.dtypes.iloc[0] if y.ndim == 2 and hasattr(y, "dtypes") else y.dtype
        categories = getattr(kind, "categories", None)
        return getattr(kind if categories is None else categories.dtype, "kind", "O") in "bOSUT"
    values = np.asarray(y)
    if values.dtype.kind == "O":
        return any(isinstance(value, str | bytes | bool | np.bool_) for value in values.flat)
    return values.dtype.kind in "bSUT"


def has_two_values(source: Source) -> bool:
    """Any two rows have, so it takes more to show classes."""
    values = source.reduce(lambda block: _few(block.Y[:, 0]), lambda first, second: _few(np.append(first, second)))
    return len(values) == 2 < source.shape.rows


def _few(values: Floats) -> Floats:
    """The distinct values, up to three."""
    found: list[float] = []
    while len(values) and len(found) < 3:
        found.append(values[0])
        values = values[values != values[0]]
    return np.array(found)
