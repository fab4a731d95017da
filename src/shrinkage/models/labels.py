"""Class labels of any type, as the numbers that losses take."""

from typing import Any

import numpy as np

from shrinkage.designs.cluster import is_dask

# More classes than this are nearly always identifiers or measurements, and their Hessian would not fit in memory.
MOST_CLASSES = 1000


def numbered_classes(y: Any, dtype: Any = None) -> tuple[tuple[Any, ...], Any]:
    """The sorted labels, and each row's number among them. `dtype` is the labels' type before Dask converted them."""
    if is_dask(y):
        from dask.base import compute
        from dask.delayed import delayed

        labels = _distinct(np.concatenate(compute(*map(delayed(_distinct), y.to_delayed().ravel()))))
        numbers = y.map_blocks(labels.searchsorted, dtype=np.intp)
        labels = labels.astype(dtype) if isinstance(dtype, np.dtype) else labels
    else:
        labels = _distinct(y)
        numbers = labels.searchsorted(y)
    if labels.dtype.kind == "f" and len(labels) > 2 and (labels != np.rint(labels)).any():
        raise ValueError("Unknown label type: y is continuous. Give classes, or fit numbers with Ridge or Lasso.")
    if len(labels) < 2:
        raise ValueError(f"y has only one class, {labels.tolist()[0]!r}, so there is nothing to tell apart.")
    if len(labels) > MOST_CLASSES:
        raise ValueError(f"y has {len(labels):,} classes, and at most {MOST_CLASSES:,} can be fitted.")
    return labels_of(labels), numbers


def labels_of(classes: Any) -> tuple[Any, ...]:
    return tuple(classes if classes.dtype.kind in "Mm" else classes.tolist())  # Times would become integers.


def _distinct(y: Any) -> Any:
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must hold labels.")
    try:
        labels = np.unique(y)
        if (labels == labels).all() and (labels.dtype.kind != "f" or np.isfinite(labels).all()):
            return labels
    except TypeError:
        pass
    raise ValueError("y must hold labels of one kind, with none missing (NaN) or infinite.")
