"""Arrays in JSON, exact to the bit, with their shapes checked against named dimensions."""

import base64
import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
import numpy as np

from shrinkage.arrays import Floats
from shrinkage.saving.codecs import Mismatch, Place

# Longer arrays are not read by eye, and as bytes they take less than half the room.
MOST_LISTED = 1000
# Larger whole numbers are not exact in every reader of JSON.
LARGEST_COUNT = 2**53

Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=LARGEST_COUNT)]
Number: TypeAlias = float | Literal["inf", "-inf", "nan"]


class _Shaped(msgspec.Struct, forbid_unknown_fields=True):
    shape: Annotated[tuple[Count, ...], msgspec.Meta(max_length=4)]
    values: list[Number] | bytes
    order: Literal["C", "F"] = "C"


def write_array(value: Any, *, listed: bool = False) -> Any:
    array = np.asarray(value, np.float64)
    # Products round differently in the two layouts, so the layout is kept.
    order: Literal["C", "F"] = "F" if array.ndim == 2 and array.strides[0] < array.strides[1] else "C"
    flat = array.ravel(order)
    if listed or array.size <= MOST_LISTED:
        numbers = [x if math.isfinite(x) else str(x) for x in flat.tolist()]
        if array.ndim < 2:
            return numbers if array.ndim else numbers[0]
        return {"shape": list(array.shape), "order": order, "values": numbers}
    values = base64.b64encode(flat.astype("<f8", copy=False).tobytes()).decode()
    return {"shape": list(array.shape), "order": order, "values": values}


def read_array(data: Any, place: Place) -> Floats:
    given = place.typed(data, Number | list[Number] | _Shaped)
    if not isinstance(given, _Shaped):
        return np.array(given, np.float64)
    try:
        flat = np.frombuffer(given.values, "<f8") if isinstance(given.values, bytes) else given.values
        return np.array(flat, np.float64).reshape(given.shape, order=given.order)
    except ValueError:
        raise Mismatch(f"{place.path} does not hold the values of its shape {given.shape}") from None


@dataclass(frozen=True)
class Numbers:
    """A float, or an array with the named dimensions. A name takes its size from the first part that has it.

    `shape` is such as "T d", or several such joined by "|". d counts columns and t targets; T is t where y had two
    dimensions, and nothing otherwise; a digit stands for itself.
    """

    shape: str = ""
    finite: bool = True
    signed: bool = True
    listed: bool = False  # never as bytes

    def write(self, value: Any, place: Place) -> Any:
        return write_array(value, listed=self.listed)

    def read(self, data: Any, place: Place) -> Any:
        array, known = read_array(data, place), place.known
        choices = [[name for name in each.split() if name != "T" or "T" in known] for each in self.shape.split("|")]
        names = next((each for each in choices if len(each) == array.ndim), choices[0])
        for name, size in zip(names, array.shape, strict=False):
            known.setdefault(name, int(name) if name.isdigit() else size)
        expected = tuple(known.get(name, name) for name in names)
        place.require(array.shape == expected, f"has the shape {array.shape}, where {expected} is expected")
        place.require(not self.finite or np.isfinite(array).all(), "holds NaN or infinity")
        place.require(self.signed or not (array < 0).any(), "holds a negative number")
        return array if array.ndim else float(array)


def sizes(shape: str = "") -> Numbers:
    """Errors, spreads and strengths: never negative, but they may be infinite or unknown."""
    return Numbers(shape, finite=False, signed=False)


@dataclass(frozen=True)
class Positions:
    """Indices into the dimension `within`."""

    shape: str
    within: str

    def write(self, value: Any, place: Place) -> Any:
        return np.asarray(value).tolist() if np.size(value) <= MOST_LISTED else write_array(value)

    def read(self, data: Any, place: Place) -> Any:
        array, size = np.asarray(Numbers(self.shape, signed=False).read(data, place)), place.known[self.within]
        place.require(((array < size) & (array % 1 == 0)).all(), f"must hold whole numbers below {size}")
        return array.astype(np.intp) if array.ndim else int(array)
