"""SIMD vectors as values in a kernel, one cache line each, for sums that the compiler would not keep in registers.

Vectors add, subtract and multiply entry by entry, also with a number on the right. Offsets count entries from an
array's first one, whatever its shape, and are not checked.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import UniTuple
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from shrinkage.arrays import Matrix

CACHE_LINE = 64  # bytes
LANES = 8  # float64 values in one


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, 8 * CACHE_LINE // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.count))


def spread(builder: Any, value: Any, count: int) -> Any:
    """Code for a vector that holds one value `count` times."""
    zeros = ir.Constant(ir.VectorType(value.type, count), None)
    first = builder.insert_element(zeros, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, zeros, ir.Constant(ir.VectorType(ir.IntType(32), count), None))


def fetch(builder: Any, place: Any) -> None:
    """Code that starts to bring an address into the second-level cache. Any address is safe."""
    small = ir.IntType(32)
    prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, small, small, small])
    function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(place, cgutils.voidptr_t), small(0), small(2), small(1)])


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, offset = signature.args[:2]
    data = context.make_array(array)(context, builder, values[0]).data
    entry = builder.gep(data, [context.cast(builder, values[1], offset, types.intp)])
    return builder.bitcast(entry, context.get_value_type(Vector(array.dtype)).as_pointer())


@intrinsic
def load_vector(_typing: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return Vector(array.dtype)(array, offset), generate


@intrinsic
def gathered(_typing: Any, array: Any, offset: Any, step: Any) -> Any:
    """A float64 vector from an array of any real type: of entries `step` apart, or at a vector of such distances."""
    vector = Vector(types.float64)

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return _gather(context, builder, array, values[0], _offsets(builder, *values[1:]))

    return vector(array, types.intp, step if isinstance(step, Vector) else types.intp), generate


@intrinsic
def gathered_square(_typing: Any, array: Any, offset: Any, step: Any) -> Any:
    """`gathered` at each of LANES adjacent offsets. Whole vectors are loaded, and transposed in registers."""
    square = UniTuple(Vector(types.float64), LANES)

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        lanes, order = [values[1].type(lane) for lane in range(LANES)], ir.VectorType(ir.IntType(32), LANES)
        firsts = _offsets(builder, *values[1:])
        vectors = [_gather(context, builder, array, values[0], [builder.add(at, k) for k in lanes]) for at in firsts]
        for bit in 1, 2, 4:  # Each round swaps one bit between the number of an entry's vector and that of its lane.
            low = [LANES + lane - bit if lane & bit else lane for lane in range(LANES)]
            picks = order(low), order([lane + bit for lane in low])
            vectors = [
                builder.shuffle_vector(vectors[i & ~bit], vectors[i | bit], picks[i & bit > 0]) for i in range(LANES)
            ]
        return context.make_tuple(builder, square, vectors)

    return square(array, types.intp, step if isinstance(step, Vector) else types.intp), generate


def _offsets(builder: Any, first: Any, step: Any) -> list[Any]:
    lanes, listed = map(first.type, range(LANES)), isinstance(step.type, ir.VectorType)
    return [builder.add(first, builder.extract_element(step, k) if listed else builder.mul(step, k)) for k in lanes]


def _gather(context: Any, builder: Any, kind: Any, array: Any, offsets: list[Any]) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = context.get_value_type(Vector(types.float64))(None)
    for lane, offset in enumerate(offsets):
        entry = context.unpack_value(builder, kind.dtype, builder.gep(data, [offset]))
        entry = context.cast(builder, entry, kind.dtype, types.float64)
        vector = builder.insert_element(vector, entry, ir.IntType(32)(lane))
    return vector


@intrinsic
def store_vector(_typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, offset, Vector(array.dtype)), generate


@intrinsic
def prefetch(_typing: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        fetch(builder, builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]]))

    return types.void(array, types.intp), generate


@intrinsic
def zeros_for(_typing: Any, array: Any) -> Any:
    """A vector of zeros of the array's type."""
    vector = Vector(array.dtype)
    return vector(array), lambda context, *_: ir.Constant(context.get_value_type(vector), None)


def _define(operation: Any, in_place: Any, instruction: str) -> None:
    class Typing(AbstractTemplate):
        def generic(self, arguments: Any, _named: Any) -> Any:
            vector, other = (*arguments, None)[:2]
            if isinstance(vector, Vector) and (other == vector or isinstance(other, types.Number)):
                return vector(vector, other if other == vector else vector.dtype)
            return None

    def generate(_context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, other = signature.args
        return getattr(builder, instruction)(
            values[0], values[1] if other == vector else spread(builder, values[1], vector.count)
        )

    for each in operation, in_place:
        infer_global(each)(Typing)
        for other in Vector, types.Float:
            lower_builtin(each, Vector, other)(generate)


_define(operator.add, operator.iadd, "fadd")
_define(operator.sub, operator.isub, "fsub")
_define(operator.mul, operator.imul, "fmul")


def empty_vectors(count: int, dtype: Any = np.float64) -> Matrix:
    """A table whose rows are exactly one cache line each."""
    memory = np.empty((count + 1) * CACHE_LINE, np.uint8)
    start = -memory.__array_interface__["data"][0] % CACHE_LINE
    return np.ndarray((count, CACHE_LINE // np.dtype(dtype).itemsize), dtype, memory, start)
