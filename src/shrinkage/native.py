"""What compiled kernels share: their decorators, BLAS on submatrices, and fused multiply-add.

BLAS is reached by symbol name, not through a pointer, so that kernels which call it stay in Numba's disk cache.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import get_cython_function_address, intrinsic

from shrinkage.arrays import Floats, Matrix

F = TypeVar("F", bound=Callable[..., Any])

EPSILON = float(np.finfo(np.float64).eps)
# A literal has a type of its own in Numba, and each helper that received it would be compiled twice.
ZERO, ONE = cast(int, np.intp(0)), cast(int, np.intp(1))
NO, YES = cast(bool, np.False_), cast(bool, np.True_)
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# These are spelled out because a function would otherwise inherit them from its first caller.
_OPTIONS |= {"fastmath": False, "forceinline": False, "_nrt": True}
_HELPER = _OPTIONS | {"no_cpython_wrapper": True, "_nrt": False}

_ROUTINES = {"blas": "dgemm dsyrk dtrmm dtrsv", "lapack": "dgejsv dposv dpotrf dtrtri"}
for _library, _names in _ROUTINES.items():
    for _name in _names.split():
        binding.add_symbol(f"shrinkage_{_name}", get_cython_function_address(f"scipy.linalg.cython_{_library}", _name))

# BLAS's one-letter options.
LEFT, RIGHT, LOWER, PLAIN, TRANSPOSED = (np.uint8(ord(letter)) for letter in "LRLNT")


def kernel(function: F) -> F:
    """Compile a function that Python calls, and keep it on disk where any folder is writable."""
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Numba found no writable cache folder.
        return cast(F, numba.njit(**_OPTIONS)(function))


def helper(function: F) -> F:
    """Compile a function that only kernels call. It is cached inside them.

    It may not allocate or return an array, and in return its many views need no reference counts.
    """
    return cast(F, numba.njit(**_HELPER)(function))


def inlined(function: F) -> F:
    """A helper that is pasted into its caller. Each level of helpers above a large one would compile it again."""
    return cast(F, numba.njit(inline="always", **_HELPER)(function))


def small(function: F) -> F:
    """A helper that the optimizer must paste in, because handing it its arrays would take as long as its work."""
    return cast(F, numba.njit(**_HELPER | {"forceinline": True})(function))


def vectorized(function: F) -> F:
    """A helper whose sums may be reordered, which lets them fill vector registers."""
    return cast(F, numba.njit(**_HELPER | {"fastmath": {"reassoc", "contract"}})(function))


def read_only(values: Matrix) -> Matrix:
    """A flat, read-only form of an array. Kernels that take only these are not compiled again for users' own."""
    if values.flags.writeable or values.ndim > 1 or not values.flags.contiguous:
        values = values.ravel("K").view()
        values.flags.writeable = False
    return values


@intrinsic(prefer_literal=True)
def blas(_typing: Any, name: Any, arguments: Any) -> Any:
    """Call a Fortran routine: `blas("dsyrk", (...))`. An array stands for the address of its first entry."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        pointers = []
        for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True):
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, value).data
            elif isinstance(kind, types.Integer) and value.type.width > 32:
                pointer = cgutils.alloca_once_value(builder, builder.trunc(value, ir.IntType(32)))
            else:
                pointer = cgutils.alloca_once_value(builder, value)
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        routine = cgutils.get_or_insert_function(builder.module, prototype, f"shrinkage_{name.literal_value}")
        builder.call(routine, pointers)

    return types.void(name, arguments), generate


@intrinsic
def fused(_typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c with one rounding."""
    return types.float64(a, b, c), lambda _context, builder, _signature, values: builder.fma(*values)


@intrinsic
def bits_of(_typing: Any, value: Any) -> Any:
    return types.int64(types.float64), lambda _context, builder, _, values: builder.bitcast(*values, ir.IntType(64))


@intrinsic
def from_bits(_typing: Any, bits: Any) -> Any:
    return types.float64(types.int64), lambda _context, builder, _, values: builder.bitcast(*values, ir.DoubleType())


@helper
def two_sum(a: float, b: float) -> tuple[float, float]:
    """The rounded sum, and exactly what the rounding lost."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@vectorized
def dot(a: Floats, b: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total
