"""Constructor parameters, kept as the user gave them, so that `get_params` and a refit work after loading."""

import inspect
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

import numpy as np
import scipy.sparse as sp
from sklearn import model_selection

from shrinkage.saving.codecs import Mismatch, Place, described
from shrinkage.saving.numbers import Number, Numbers, read_array, write_array

SPLITTERS = {
    splitter.__name__: splitter
    for splitter in (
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
}
_FOLDS_BY_ROW = list, tuple, np.ndarray, Iterator, model_selection.PredefinedSplit


@dataclass(frozen=True, repr=False)
class LeftOut:
    """Stands for a part that belonged to the training run. As `cv`, it stops a refit from using other folds."""

    what: str

    def __repr__(self) -> str:
        return f"<not saved: {self.what}>"

    def __call__(self, source: Any) -> NoReturn:
        raise ValueError(f"The model file does not keep {self.what}; set cv before fitting this model again.")


@dataclass(frozen=True)
class Parameters:
    """A parameter is a JSON scalar, a list, or an object whose one key says what it holds."""

    classes: Mapping[str, type]  # the only ones that a file can name

    def write(self, value: Any, place: Place) -> dict[str, Any]:
        """The parameters of an object."""
        holders = [vars(value), getattr(value, "cvargs", {})]  # Repeated splitters keep n_splits in the second.
        given = {name: each[name] for name in _names(type(value)) for each in holders if name in each}
        if isinstance(given.get("cv"), _FOLDS_BY_ROW):
            given["cv"] = LeftOut("folds given by row number")
        return {name: self.write_value(part, place.at(name)) for name, part in given.items()}

    def build(self, kind: type, data: Any, place: Place) -> Any:
        """An unfitted object. A parameter that the file does not give takes its default."""
        given = place.typed(data, dict[str, Any])
        for name in given.keys() - _names(kind):
            raise Mismatch(f"{place.path} has {name!r}, which is no parameter of {kind.__name__}")
        values = {name: self.read_value(part, place.at(name)) for name, part in given.items()}
        try:
            return kind(**values)
        except (TypeError, ValueError, OverflowError) as problem:
            raise Mismatch(f"{place.path} do not make a {kind.__name__} ({problem})") from None

    def write_value(self, value: Any, place: Place) -> Any:
        def each(parts: Any) -> list[Any]:
            return [self.write_value(part, place.at(k)) for k, part in enumerate(parts)]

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
        for name, kind in self.classes.items():
            if type(value) is kind:
                return {name: self.write(value, place)}
        if sp.issparse(value) and value.ndim == 2:
            entries = value.tocoo()
            return {"sparse": [list(value.shape), write_array([entries.row, entries.col, entries.data])]}
        place.require(hasattr(value, "__array__"), f"is {described(value)}, which a model file cannot hold")
        array = np.asarray(value)
        if array.ndim == 1 and hasattr(value, "to_dict") and any(isinstance(key, str) for key in value.to_dict()):
            return self.write_value(value.to_dict(), place)
        if array.dtype.kind in "iu":
            return {"integers": write_array(array)}
        return {"array": write_array(array)} if array.dtype.kind == "f" else self.write_value(array.tolist(), place)

    def read_value(self, data: Any, place: Place) -> Any:
        def each(parts: Any) -> list[Any]:
            return [self.read_value(part, place.at(k)) for k, part in enumerate(place.typed(parts, list))]

        if not isinstance(data, dict):
            return each(data) if isinstance(data, list) else data
        place.require(len(data) == 1, "must have one key, which says what it holds")
        ((key, content),) = data.items()
        match key:
            case "number":
                return float(place.typed(content, Number))
            case "tuple":
                return tuple(each(content))
            case "mapping":
                pairs = place.typed(content, list[tuple[str | int, Any]])
                return {name: self.read_value(part, place.at(name)) for name, part in pairs}
            case "left_out":
                return LeftOut(place.typed(content, Literal["a random generator", "folds given by row number"]))
            case "array":
                return read_array(content, place)
            case "integers":
                array = read_array(content, place)
                place.require((np.abs(array) < 2**63).all(), "must hold whole numbers")
                return array.astype(np.int64)
            case "sparse":
                return _sparse(content, place)
        place.require(key in self.classes, f"is a {key!r}, which a model file cannot hold")
        return self.build(self.classes[key], content, place)


def _names(kind: type) -> list[str]:
    return list(inspect.signature(kind).parameters)


def _sparse(content: Any, place: Place) -> Any:
    shape, entries = place.typed(content, tuple[tuple[int, int], Any])
    rows, columns, values = Numbers("3 entries").read(entries, Place(place.path))
    try:
        with np.errstate(invalid="ignore"):
            return sp.coo_array((values, (rows.astype(np.int64), columns.astype(np.int64))), shape=shape)
    except (ValueError, OverflowError) as problem:
        raise Mismatch(f"{place.path} is not a sparse matrix ({problem})") from None
