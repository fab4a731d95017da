"""Constructor parameters, kept as the user gave them, so that `get_params` and a refit work after loading.

A parameter is a JSON scalar, a list, or an object whose one key says what it holds.
"""

import inspect
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

import numpy as np
import scipy.sparse as sp
from sklearn import model_selection
from sklearn.base import BaseEstimator

from shrinkage.features.images import Noise, Rotate, Shift
from shrinkage.saving.arrays import Array, Number, pack, unpack
from shrinkage.saving.schema import PARTS, Mismatch, Numbers, Place, described
from shrinkage.tables import ReadOptions

SPLITTERS = (
    model_selection.GroupKFold,
    model_selection.GroupShuffleSplit,
    model_selection.KFold,
    model_selection.LeaveOneGroupOut,
    model_selection.LeaveOneOut,
    model_selection.LeavePGroupsOut,
    model_selection.LeavePOut,
    model_selection.RepeatedKFold,
    model_selection.RepeatedStratifiedKFold,
    model_selection.ShuffleSplit,
    model_selection.StratifiedGroupKFold,
    model_selection.StratifiedKFold,
    model_selection.StratifiedShuffleSplit,
    model_selection.TimeSeriesSplit,
)


@dataclass(frozen=True, repr=False)
class LeftOut:
    """Stands for a part that belonged to the training run. As `cv`, it stops a refit from using other folds."""

    what: str

    def __repr__(self) -> str:
        return f"<not saved: {self.what}>"

    def __call__(self, source: Any) -> NoReturn:
        raise ValueError(f"The model file does not keep {self.what}; set cv before fitting this model again.")


def write_parameters(value: Any, place: Place) -> dict[str, Any]:
    """The parameters of an object."""
    holders = [vars(value), getattr(value, "cvargs", {})]  # Repeated splitters keep n_splits in the second.
    given = {name: each[name] for name in _names(type(value)) for each in holders if name in each}
    cv = given.get("cv")
    if isinstance(cv, model_selection.PredefinedSplit) or (isinstance(cv, Iterable) and not hasattr(cv, "split")):
        given["cv"] = LeftOut("folds given by row number")
    return {name: write_value(part, place.at(name)) for name, part in given.items()}


def build(kind: type, data: Any, place: Place) -> Any:
    """An unfitted object. A parameter that the file does not give takes its default."""
    given = place.convert(data, dict[str, Any])
    for name in given.keys() - _names(kind):
        raise Mismatch(f"{place.path} has {name!r}, which is no parameter of {kind.__name__}")
    values = {name: read_value(part, place.at(name)) for name, part in given.items()}
    try:
        return kind(**values)
    except (AttributeError, TypeError, ValueError, OverflowError) as problem:
        raise Mismatch(f"{place.path} do not make a {kind.__name__} ({problem})") from None


def write_value(value: Any, place: Place) -> Any:
    def each(parts: Any) -> list[Any]:
        return [write_value(part, place.at(k)) for k, part in enumerate(parts)]

    match value.item() if isinstance(value, np.generic) else value:
        case None | bool() | int() | str() as plain:
            return plain
        case float() as number:
            return number if math.isfinite(number) else {"number": str(number)}
        case list() | range():
            return each(value)
        case set() | frozenset():
            return each(sorted(value, key=repr))
        case tuple():
            return {"tuple": each(value)}
        case Mapping():
            return {"mapping": [each(pair) for pair in value.items()]}
        case np.random.RandomState() | np.random.Generator():
            return {"left_out": "a random generator"}
        case LeftOut(what):
            return {"left_out": what}
    for name, kind in _classes().items():
        if type(value) is kind:
            return {name: write_parameters(value, place)}
    if sp.issparse(value) and value.ndim == 2:
        entries = value.tocoo()
        return {"sparse": [list(value.shape), pack([entries.row, entries.col, entries.data])]}
    place.require(hasattr(value, "__array__"), f"is {described(value)}, which a model file cannot hold")
    array = np.asarray(value)
    if array.ndim == 1 and hasattr(value, "to_dict") and any(isinstance(key, str) for key in value.to_dict()):
        return write_value(value.to_dict(), place)
    if array.dtype.kind in "iu":
        return {"integers": pack(array)}
    return {"array": pack(array)} if array.dtype.kind == "f" else write_value(array.tolist(), place)


def read_value(data: Any, place: Place) -> Any:
    def each(parts: Any) -> list[Any]:
        return [read_value(part, place.at(k)) for k, part in enumerate(place.convert(parts, list))]

    if not isinstance(data, dict):
        return each(data) if isinstance(data, list) else data
    place.require(len(data) == 1, "must have one key, which says what it holds")
    ((key, content),) = data.items()
    match key:
        case "number":
            return float(place.convert(content, Number))
        case "tuple":
            return tuple(each(content))
        case "mapping":
            pairs = place.convert(content, list[tuple[str | int, Any]])
            return {name: read_value(part, place.at(name)) for name, part in pairs}
        case "left_out":
            return LeftOut(place.convert(content, Literal["a random generator", "folds given by row number"]))
        case "array":
            return unpack(place.convert(content, Array))
        case "integers":
            array = unpack(place.convert(content, Array))
            place.require((np.abs(array) < 2**63).all(), "must hold whole numbers")
            return array.astype(np.int64)
        case "sparse":
            return _sparse(content, place)
    place.require(key in _classes(), f"is a {key!r}, which a model file cannot hold")
    return build(_classes()[key], content, place)


def _classes() -> dict[str, type]:
    """The only ones that a file can name."""
    models = [kind for kind in PARTS if issubclass(kind, BaseEstimator)]
    return {kind.__name__: kind for kind in (*SPLITTERS, Noise, Rotate, Shift, ReadOptions, *models)}


def _names(kind: type) -> list[str]:
    return list(inspect.signature(kind).parameters)


def _sparse(content: Any, place: Place) -> Any:
    shape, entries = place.convert(content, tuple[tuple[int, int], Array])
    rows, columns, values = Numbers("3 entries").check(unpack(entries), Place(place.path))
    try:
        with np.errstate(invalid="ignore"):
            return sp.coo_array((values, (rows.astype(np.int64), columns.astype(np.int64))), shape=shape)
    except (ValueError, OverflowError) as problem:
        raise Mismatch(f"{place.path} is not a sparse matrix ({problem})") from None
