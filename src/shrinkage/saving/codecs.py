"""The pieces from which the schema is built. Each turns a value into JSON, and checks JSON on the way back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec


class Mismatch(Exception):
    """A part that the schema does not allow. The message begins with the part's place."""


@dataclass(frozen=True)
class Place:
    """Where a part lies in the file, and what the parts read before it imply."""

    path: str
    known: dict[str, Any] = field(default_factory=dict)  # named dimensions' sizes, column names, the model's kind

    def at(self, key: str | int) -> "Place":
        return Place(f"{self.path}[{key}]" if isinstance(key, int) else f"{self.path}.{key}", self.known)

    def inner(self) -> "Place":
        """The same place, for a part whose own dimensions do not bind its neighbours."""
        return Place(self.path, dict(self.known))

    def require(self, condition: Any, otherwise: str) -> None:
        if not condition:
            raise Mismatch(f"{self.path} {otherwise}")

    def typed(self, data: Any, kind: Any) -> Any:
        try:
            return msgspec.convert(data, kind)
        except msgspec.ValidationError as problem:
            raise Mismatch(f"{self.path} is not valid ({problem})") from None


class Codec(Protocol):
    def write(self, value: Any, place: Place) -> Any: ...

    def read(self, data: Any, place: Place) -> Any: ...


@dataclass(frozen=True)
class Plain:
    """A value of a type that msgspec knows."""

    kind: Any

    def write(self, value: Any, place: Place) -> Any:
        return msgspec.json.decode(msgspec.json.encode(value, enc_hook=lambda array: array.tolist()))

    def read(self, data: Any, place: Place) -> Any:
        return place.typed(data, self.kind)


@dataclass(frozen=True)
class OrNone:
    codec: Codec

    def write(self, value: Any, place: Place) -> Any:
        return None if value is None else self.codec.write(value, place)

    def read(self, data: Any, place: Place) -> Any:
        return None if data is None else self.codec.read(data, place)


@dataclass(frozen=True)
class Each:
    """A list of like parts."""

    codec: Codec
    dimension: str | None = None  # names their number
    collect: Callable[[Any], Any] = list

    def write(self, value: Any, place: Place) -> Any:
        return [self.codec.write(part, place.at(k)) for k, part in enumerate(value)]

    def read(self, data: Any, place: Place) -> Any:
        parts = place.typed(data, list)
        if self.dimension is not None:
            expected = place.known.setdefault(self.dimension, len(parts))
            place.require(len(parts) == expected, f"has {len(parts)} entries, where {expected} are expected")
        return self.collect(self.codec.read(part, place.at(k)) for k, part in enumerate(parts))


@dataclass(frozen=True)
class Field:
    key: str  # in the file, where it never changes
    attribute: str  # of the object, where it may
    codec: Codec
    optional: bool = False  # if so, the key is absent exactly when the attribute is


def write_fields(fields: tuple[Field, ...], value: Any, place: Place) -> dict[str, Any]:
    present = (f for f in fields if not f.optional or hasattr(value, f.attribute))
    return {f.key: f.codec.write(getattr(value, f.attribute), place.at(f.key)) for f in present}


def read_fields(fields: tuple[Field, ...], data: Any, place: Place) -> dict[str, Any]:
    """The values by attribute, read in the order of `fields`."""
    given = place.typed(data, dict[str, Any])
    for key in given.keys() - {f.key for f in fields}:
        raise Mismatch(f"{place.path} has the unknown part {key!r}")
    for f in fields:
        place.at(f.key).require(f.optional or f.key in given, "is missing")
    return {f.attribute: f.codec.read(given[f.key], place.at(f.key)) for f in fields if f.key in given}


@dataclass(frozen=True)
class Record:
    """An object that is built from its fields."""

    build: Any
    fields: tuple[Field, ...]
    check: Callable[[Any, Place], None] | None = None  # of what types and shapes do not settle

    def write(self, value: Any, place: Place) -> Any:
        return write_fields(self.fields, value, place)

    def read(self, data: Any, place: Place) -> Any:
        place = place.inner()
        value = self.build(**read_fields(self.fields, data, place))
        if self.check is not None:
            self.check(value, place)
        return value


@dataclass(frozen=True)
class OneOf:
    """One of a fixed list of classes, named by the key `kind`. A subclass is not among them: it may hold anything."""

    choices: Mapping[str, Any]  # codecs whose `build` is the class
    expected: str

    def write(self, value: Any, place: Place) -> Any:
        for name, codec in self.choices.items():
            if type(value) is codec.build:
                return {"kind": name, **codec.write(value, place)}
        raise Mismatch(f"{place.path} is {described(value)}, not {self.expected}")

    def read(self, data: Any, place: Place) -> Any:
        rest = dict(place.typed(data, dict[str, Any]))
        place.at("kind").require("kind" in rest, "is missing")
        name = place.at("kind").typed(rest.pop("kind"), str)
        place.require(name in self.choices, f"is a {name!r}, not {self.expected}")
        return self.choices[name].read(rest, place)


def described(value: Any) -> str:
    if callable(value) and hasattr(value, "__name__"):
        return f"the function {value.__name__}"
    return f"a {type(value).__name__} from {type(value).__module__.partition('.')[0]}"
