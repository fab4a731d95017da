"""The public edge for data: users' arrays and frames are checked once and become a source."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_array

from shrinkage.arrays import Floats, Matrix
from shrinkage.designs.checks import checked_block
from shrinkage.designs.cluster import as_dask_array, cluster_source, is_dask
from shrinkage.designs.design import describe_non_finite
from shrinkage.designs.lazy_pairing import paired_arrays
from shrinkage.designs.pairing import require_same_order
from shrinkage.designs.source import Memory, Shape, Source, column_precision, unlabelled_block
from shrinkage.display.sheet import counted
from shrinkage.models.labels import numbered_classes


def read_source(
    X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None, *, labelled: bool = False
) -> tuple[Source, bool]:
    """The source, and whether y has a dimension for targets. If `labelled`, y holds classes."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    target_names = _text_names(list(y.columns)) if hasattr(y, "columns") else None
    kind = getattr(y, "dtype", None) if is_dask(y) else None
    given = {"y": y, "sample_weight": sample_weight, "groups": groups, "offset": offset}
    lazy_names, (X, y, sample_weight, groups, offset) = _paired(X, **given)
    X, names = read_matrix(X)
    n, lazy, names = X.shape[0], is_dask(X), names or lazy_names
    y = _read_column(y, "y", n, lazy=lazy, dimensions=(1, 2), numeric=not labelled)
    classes, y = numbered_classes(y, kind) if labelled else (None, y)
    offset = read_offset(offset, n, lazy=lazy)
    if y.ndim == 2 and y.shape[1] == 0:
        raise ValueError("y has no columns.")
    if sample_weight is not None:
        sample_weight = np.full(n, sample_weight) if np.isscalar(sample_weight) else sample_weight
        sample_weight = _read_column(sample_weight, "sample_weight", n, lazy=lazy)
    if groups is not None:
        groups = _read_column(groups, "groups", n, lazy=lazy, numeric=False)
        if not is_dask(groups):
            groups = _group_numbers(groups)
    if lazy:
        cluster = cluster_source(X, y, sample_weight, groups, offset, names)
        cluster.shape = replace(cluster.shape, target_names=target_names, classes=classes)
        return cluster, y.ndim == 2
    block = checked_block(X, y, sample_weight, groups, 0, names, offset)
    shape = Shape(n, X.shape[1], block.Y.shape[1], sp.issparse(X), groups is not None, column_precision(X), names)
    return Memory(block, replace(shape, target_names=target_names, classes=classes)), y.ndim == 2


def read_offset(offset: Any, n: int, *, lazy: bool) -> Any:
    """None, or an array of n rows: one column, or one for each class."""
    if offset is None:
        return None
    offset = _read_column(
        np.full(n, offset) if np.isscalar(offset) else offset, "offset", n, lazy=lazy, dimensions=(1, 2)
    )
    return offset[:, None] if offset.ndim == 1 else offset


def with_offset(X: Any, offset: Any, predict: Callable[[Any], Any], model: Any) -> Any:
    """Linear predictors (rows, outputs) of new rows, or bounds (rows, outputs, 2), plus their offset."""
    if offset is None:
        return predict(X)
    names, (X, offset) = _paired(X, offset=offset)
    if names is not None:
        require_same_columns(model, len(names), names)
    eta = predict(as_dask_array(X) if is_dask(X) else X)
    offset = read_offset(offset, len(eta), lazy=is_dask(eta))
    require_offset_width(offset.shape[1], eta.shape[1])
    if not is_dask(offset) and not np.isfinite(offset).all():
        raise ValueError(f"offset is not finite in row {np.argwhere(~np.isfinite(offset))[0, 0]} (counting from 0).")
    return eta + (offset if eta.ndim == 2 else offset[..., None])


def require_offset_width(width: int, outputs: int) -> None:
    if width not in (1, outputs):
        raise ValueError(f"offset has {width} columns, but the model has {counted(outputs, 'linear predictor')}.")


def _paired(X: Any, **others: Any) -> tuple[tuple[str, ...] | None, list[Any]]:
    """A Dask frame's column names, and all the values, whose rows may now be paired by position."""
    require_same_order(X, **others)
    given = {"X": X, **others}
    if not any(map(is_dask, given.values())):
        return None, list(given.values())
    names = _numeric_columns(nw.from_native(X._meta)) if is_dask(X) and hasattr(X, "columns") else None
    return names, list(paired_arrays(given).values())


def paired_rows(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    """Rows on which to score a fitted model. They stay paired even if each value is computed apart."""
    names, (X, y, sample_weight) = _paired(X, y=y, sample_weight=sample_weight)
    if names is not None and hasattr(model, "n_features_in_"):
        require_same_columns(model, len(names), names)
    return X, y, sample_weight


def _numeric_columns(frame: nw.DataFrame[Any] | nw.LazyFrame[Any]) -> tuple[str, ...] | None:
    schema = frame.collect_schema()
    for name, kind in schema.items():
        if not (kind.is_numeric() or kind in (nw.Boolean, nw.Object, nw.Unknown)):
            raise ValueError(f"Column {name!r} holds {kind} values, not numbers; use TableModel for such tables.")
    return _text_names(list(schema))


def read_matrix(X: Any, *, sized: bool = True) -> tuple[Matrix, tuple[str, ...] | None]:
    """A numeric matrix, copied only if it must be, and its column names if they are all text."""
    if type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return np.asarray(X), None
    if sp.issparse(X) and X.format in ("csr", "csc") and X.ndim == 2 and all(X.shape) and X.dtype.kind in "fiub":
        return X, None
    names = None
    frame = None if sp.issparse(X) else nw.from_native(X._meta if is_dask(X) else X, pass_through=True)
    if isinstance(frame, nw.DataFrame) and not is_dask(X) and (values := _plain_numbers(frame)) is not None:
        return values, _text_names(frame.columns)
    if isinstance(frame, nw.DataFrame | nw.LazyFrame):
        names = _numeric_columns(frame)
        if is_dask(X):
            X = X.astype(np.float32 if set(frame.collect_schema().values()) == {nw.Float32} else np.float64)
        elif isinstance(frame, nw.LazyFrame):
            X = frame.collect().to_native()
    if is_dask(X):
        X = as_dask_array(X, sized=sized)
        if X.ndim != 2 or 0 in X.shape or X.dtype.kind not in "fiub":
            raise ValueError(f"X must be a non-empty table of real numbers, not {X.dtype} of shape {X.shape}.")
        return X, names
    if np.ma.is_masked(X):
        raise ValueError("X has masked entries; fill them first, or use TableModel.")
    X = np.asarray(X) if isinstance(X, np.matrix) else X
    X = check_array(X, accept_sparse=["csr", "csc"], dtype="numeric", ensure_all_finite=False, input_name="X")
    return (X if X.dtype.kind in "fiub" else X.astype(np.float64)), names


def _plain_numbers(frame: nw.DataFrame[Any]) -> Matrix | None:
    """A frame's values if NumPy takes them as numbers. One column of each type is looked at: there may be thousands."""
    native = frame.to_native()
    examples = dict(zip(map(type, getattr(native, "dtypes", ())), frame.columns, strict=False))
    if any(hasattr(kind, "na_value") for kind in examples):  # pandas would turn every number into an object.
        return None
    if not examples or not all(frame.get_column(name).dtype.is_numeric() for name in examples.values()):
        return None
    values = np.asarray(native)
    return values if values.size and values.dtype.kind in "fiu" else None


def _text_names(names: list[Any]) -> tuple[str, ...] | None:
    return tuple(names) if all(issubclass(kind, str) for kind in set(map(type, names))) else None


def _read_column(
    values: Any, name: str, n: int, *, lazy: bool, dimensions: tuple[int, ...] = (1,), numeric: bool = True
) -> Any:
    if is_dask(values):
        values = as_dask_array(values) if lazy else np.asarray(values.compute())
    elif np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; drop those rows first.")
    else:
        values = values.toarray() if sp.issparse(values) else np.asarray(values)
    if numeric and values.dtype.kind not in "fiub":
        if values.dtype.kind == "c":
            raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
        try:
            values = values.astype(np.float64, casting="unsafe" if values.dtype.kind == "O" else "safe")
        except (TypeError, ValueError):
            raise ValueError(f"{name} must hold numbers only, with none missing.") from None
    if values.ndim not in dimensions:
        raise ValueError(f"{name} must have one entry for each row of X, but its shape is {values.shape}.")
    if len(values) != n:
        raise ValueError(f"X has {n} rows but {name} has {len(values)}: their lengths are inconsistent.")
    return values


def _group_numbers(groups: Any) -> Any:
    if groups.dtype.kind in "fiub" and not np.isnan(groups).any():
        return groups
    try:
        if (groups == groups).all():
            return np.unique(groups, return_inverse=True)[1]
    except TypeError:
        pass
    raise ValueError("groups must hold labels of one kind, with none missing.")


def apply_to_rows(model: Any, X: Any, function: Callable[[Matrix], Floats], trailing: tuple[int, ...]) -> Any:
    """`function` of new rows for a fitted model, lazily for Dask. Each result row has the shape `trailing`."""
    X, names = read_matrix(X, sized=False)
    require_same_columns(model, X.shape[1], names)

    def checked(rows: Matrix) -> Floats:
        with np.errstate(invalid="ignore", over="ignore"):
            result = function(rows)
        if not np.isfinite(result).all():
            found = unlabelled_block(rows).first_non_finite()
            raise ValueError(describe_non_finite(found, names))
        return result

    return on_blocks(checked, X, trailing)


def on_blocks(function: Callable[[Matrix], Any], X: Any, trailing: tuple[int, ...], dtype: Any = np.float64) -> Any:
    """`function` of a matrix's rows, lazily for Dask."""
    if not is_dask(X):
        return function(X)
    chunks, meta = (X.chunks[0], *((size,) for size in trailing)), np.empty((0, *trailing), dtype)
    return X.map_blocks(function, chunks=chunks, drop_axis=1, new_axis=list(range(1, 1 + len(trailing))), meta=meta)


def require_same_columns(model: Any, count: int, names: tuple[str, ...] | None) -> None:
    known, expected = getattr(model, "feature_names_in_", None), model.n_features_in_
    if names is not None and known is not None and names != tuple(known):
        raise ValueError(_describe_mismatch(names, tuple(known)))
    if count != expected:
        raise ValueError(
            f"X has {count} features, but {type(model).__name__} is expecting {expected} features as input."
        )


def _describe_mismatch(given: tuple[str, ...], known: tuple[str, ...]) -> str:
    """In scikit-learn's words, which its own tools look for."""
    message = "The feature names should match those that were passed during fit.\n"
    unseen, missing = sorted(set(given) - set(known)), sorted(set(known) - set(given))
    for title, names in ("unseen at fit time", unseen), ("seen at fit time, yet now missing", missing):
        if names:
            message += f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in names[:5])
            message += "- ...\n" * (len(names) > 5)
    return message if unseen or missing else message + "Feature names must be in the same order as they were in fit.\n"
