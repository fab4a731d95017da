"""Floating-point operations that kernels share."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from shrinkage.arrays import Floats
from shrinkage.runtime.compiler import helper, vectorized

EPSILON = float(np.finfo(np.float64).eps)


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
