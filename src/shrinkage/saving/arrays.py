"""Arrays in JSON, exact to the bit."""

import math
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from msgspec import Meta, Struct

from shrinkage.arrays import Floats

# Longer arrays are not read by eye, and as bytes they take less than half the room.
MOST_LISTED = 1000
# Larger whole numbers are not exact in every reader of JSON.
LARGEST_COUNT = 2**53

Count: TypeAlias = Annotated[int, Meta(ge=0, le=LARGEST_COUNT)]
Number: TypeAlias = float | Literal["inf", "-inf", "nan"]


class Shaped(Struct, kw_only=True, forbid_unknown_fields=True):
    shape: Annotated[tuple[Count, ...], Meta(max_length=4)]
    order: Literal["C", "F"] = "C"
    values: list[Number] | bytes

    def __post_init__(self) -> None:
        width = 8 if isinstance(self.values, bytes) else 1
        possible = math.prod(filter(None, self.shape)) <= LARGEST_COUNT  # NumPy limits empty arrays too.
        if not possible or len(self.values) != width * math.prod(self.shape):
            raise ValueError(f"it does not hold the values of its shape {self.shape}")


Array: TypeAlias = Number | list[Number] | Shaped


def pack(value: Any, *, listed: bool = False) -> Any:
    """An `Array`. If `listed`, its values are never bytes."""
    array = np.asarray(value, np.float64)
    # Products round differently in the two layouts, so the layout is kept.
    order: Literal["C", "F"] = "F" if array.ndim == 2 and array.strides[0] < array.strides[1] else "C"
    flat = array.ravel(order)
    if array.size > MOST_LISTED and not listed:
        return Shaped(shape=array.shape, order=order, values=flat.astype("<f8", copy=False).tobytes())
    numbers: list[Any] = [x if math.isfinite(x) else str(x) for x in flat.tolist()]
    if array.ndim < 2:
        return numbers if array.ndim else numbers[0]
    return Shaped(shape=array.shape, order=order, values=numbers)


def unpack(given: Array) -> Floats:
    if not isinstance(given, Shaped):
        return np.array(given, np.float64)
    flat = np.frombuffer(given.values, "<f8") if isinstance(given.values, bytes) else given.values
    return np.array(flat, np.float64).reshape(given.shape, order=given.order)
