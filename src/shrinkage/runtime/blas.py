"""BLAS and LAPACK on submatrices, from inside kernels.

A routine is reached by symbol name, not through a pointer, so that kernels which call it stay in Numba's disk cache.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import get_cython_function_address, intrinsic

_ROUTINES = {"blas": "dgemm dsyrk dtrmm dtrsv", "lapack": "dgejsv dposv dpotrf dtrtri"}
for _library, _names in _ROUTINES.items():
    for _name in _names.split():
        binding.add_symbol(f"shrinkage_{_name}", get_cython_function_address(f"scipy.linalg.cython_{_library}", _name))

# BLAS's one-letter options.
LEFT, RIGHT, LOWER, PLAIN, TRANSPOSED = (np.uint8(ord(letter)) for letter in "LRLNT")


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
