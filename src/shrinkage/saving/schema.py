"""The base of the file's structs. msgspec checks keys and types; this adds the shapes of arrays."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
from msgspec import UNSET
from sklearn.base import BaseEstimator

from shrinkage.saving.arrays import MOST_LISTED, pack, unpack

# msgspec's messages, in the words of the others. Any other is quoted as it is.
_REWORDED = {
    r"Object missing required field `(.*)`": r".\1 is missing",
    r"Object contains unknown field `(.*)`": r" has the unknown part '\1'",
    r"Invalid value ('.*')": r" is \1, not one of shrinkage's models or their parts",
}


class Mismatch(Exception):
    """A part that the schema does not allow. The message begins with the part's place."""


@dataclass(frozen=True)
class Place:
    """Where a part lies in the file, and what the parts read before it imply."""

    path: str
    known: dict[str, Any] = field(default_factory=dict)  # named dimensions' sizes, column names, the model's class

    def at(self, key: str | int) -> "Place":
        return Place(f"{self.path}[{key}]" if isinstance(key, int) else f"{self.path}.{key}", self.known)

    def require(self, condition: Any, otherwise: str) -> None:
        if not condition:
            raise Mismatch(f"{self.path} {otherwise}")

    def convert(self, data: Any, kind: Any) -> Any:
        try:
            return msgspec.convert(data, kind)
        except msgspec.ValidationError as error:
            problem, _, inside = str(error).partition(" - at `$")
        plain = (match.expand(new) for old, new in _REWORDED.items() if (match := re.fullmatch(old, problem)))
        raise Mismatch(self.path + inside.removesuffix("`") + next(plain, f" is not valid ({problem})"))


@dataclass(frozen=True)
class Numbers:
    """Annotates an `Array`. A dimension's name takes its size from the first field that has it.

    `shape` is such as "T d", or several such joined by "|". d counts columns and t targets; T is t where y had two
    dimensions, and nothing otherwise; a digit stands for itself. S is T, but nothing for classes, which share a score.
    """

    shape: str = ""
    finite: bool = True
    signed: bool = True
    listed: bool = False  # never as bytes
    within: str | None = None  # if given, the numbers are indices into this dimension

    def check(self, array: Any, place: Place) -> Any:
        """The array as the model holds it: a Python number if it has no dimension."""
        known = place.known
        absent = {"T", "S"} - known.keys()
        choices = [[name for name in each.split() if name not in absent] for each in self.shape.split("|")]
        names = next((each for each in choices if len(each) == array.ndim), choices[0])
        for name, size in zip(names, array.shape, strict=False):
            known.setdefault(name, int(name) if name.isdigit() else size)
        expected = tuple(known.get(name, name) for name in names)
        place.require(array.shape == expected, f"has the shape {array.shape}, where {expected} is expected")
        place.require(not self.finite or np.isfinite(array).all(), "holds NaN or infinity")
        place.require(self.signed or not (array < 0).any(), "holds a negative number")
        if self.within is not None:
            size = known[self.within]
            place.require(((array < size) & (array % 1 == 0)).all(), f"must hold whole numbers below {size}")
            array = array.astype(np.intp)
        return array if array.ndim else array.item()


def magnitudes(shape: str = "") -> Numbers:
    """Errors, spreads and strengths: never negative, but they may be infinite or unknown."""
    return Numbers(shape, finite=False, signed=False)


def indices(shape: str, within: str) -> Numbers:
    return Numbers(shape, signed=False, within=within)


def optional(name: str | None = None) -> Any:
    """A field whose key is absent exactly when the attribute is."""
    return msgspec.field(default=UNSET, name=name)


PARTS: dict[type, type["Part"]] = {}  # for each class that a file can hold, its struct


class Part(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, rename=lambda name: name.strip("_")):
    """A JSON object that stands for an instance of the class `holds`.

    A field is named for the instance's attribute. Its key in the file is that name without outer underscores, unless
    `name=` gives another; a key never changes.
    """

    holds: ClassVar[Any] = dict

    def __init_subclass__(cls) -> None:
        if "holds" in vars(cls):
            PARTS[cls.holds] = cls

    @classmethod
    def of(cls, value: Any, place: Place, /, **given: Any) -> Self:
        """From the attributes of `value`, except those `given`."""
        return cls(
            **{
                name: store(given[name] if name in given else getattr(value, name, UNSET), place.at(key), numbers)
                for name, key, numbers in _fields(cls)
            }
        )

    def restore(self, place: Place) -> Any:
        """The instance. Subclasses check here what types and shapes do not settle."""
        return self.holds(**self.attributes(place))

    def attributes(self, place: Place) -> dict[str, Any]:
        """The fields that are present, checked and restored in order."""
        return {
            name: _restore(getattr(self, name), place.at(key), numbers)
            for name, key, numbers in _fields(type(self))
            if getattr(self, name) is not UNSET
        }

    def has(self, name: str) -> bool:
        return getattr(self, name, UNSET) is not UNSET

    def require_together(self, place: Place, *names: str) -> None:
        """Optional fields of which each needs the others."""
        absent = [key for name, key, _ in _fields(type(self)) if name in names and getattr(self, name) is UNSET]
        if absent:
            place.at(absent[0]).require(len(absent) == len(names), "is missing")


@cache
def _fields(struct: Any) -> list[tuple[str, str, Numbers | None]]:
    """Each field's name, its key, and its annotation if it is an array."""
    return [
        (f.name, f.encode_name, next((n for n in getattr(f.type, "__metadata__", ()) if isinstance(n, Numbers)), None))
        for f in msgspec.structs.fields(struct)
    ]


def store(value: Any, place: Place, numbers: Numbers | None = None) -> Any:
    """A value in the types that msgspec writes. A subclass of a known class is refused: it may hold anything."""
    if value is None or value is UNSET:
        return value
    if isinstance(value, tuple) or (isinstance(value, list) and numbers is None):
        return [store(part, place.at(k), numbers) for k, part in enumerate(value)]
    if numbers is not None:
        whole = numbers.within is not None and np.size(value) <= MOST_LISTED
        return np.asarray(value).tolist() if whole else pack(value, listed=numbers.listed)
    if type(value) in PARTS:
        return PARTS[type(value)].of(value, place)
    place.require(not isinstance(value, BaseEstimator), f"is {described(value)}, not one of shrinkage's models")
    return value


def _restore(value: Any, place: Place, numbers: Numbers | None) -> Any:
    if isinstance(value, Part):  # Its own dimensions do not bind its neighbours.
        return value.restore(Place(place.path, dict(place.known)))
    if isinstance(value, tuple) or (isinstance(value, list) and numbers is None):
        return type(value)(_restore(part, place.at(k), numbers) for k, part in enumerate(value))
    return value if value is None or numbers is None else numbers.check(unpack(value), place)


def described(value: Any) -> str:
    if callable(value) and hasattr(value, "__name__"):
        return f"the function {value.__name__}"
    return f"a {type(value).__name__} from {type(value).__module__.partition('.')[0]}"
