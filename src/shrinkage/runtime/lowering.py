"""Shorter code for what kernels do most. It means what Numba's own does, and takes less time to write and optimize.

Numba's `min`, `max`, `np.empty` and `np.zeros` are Python functions, each compiled to machine code anew for every
combination of argument types. Its indexing copies the array's header to the stack for each entry that it reads. And it
searches all of its overloads for the type of every sum and every entry, however often it has met the same.
"""

import copy
import operator
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from numba.core import cgutils, errors, ir, types
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering
from numba.core.types.containers import BaseTuple
from numba.core.typing.npydecl import parse_dtype, parse_shape
from numba.extending import intrinsic
from numba.np.arrayobj import _empty_nd_impl, _parse_shape, fix_integer_index, load_item, store_item


def _extreme(beats: Any) -> Any:
    """As in Python, the first number is kept unless the second beats it, which NaN never does."""

    def extreme(typing: Any, first: Any, second: Any) -> Any:
        kind = typing.unify_types(first, second)

        def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            return builder.select(context.generic_compare(builder, beats, (kind, kind), values[::-1]), *values[::-1])

        return None if kind is None else (kind(kind, kind), generate)

    return intrinsic(extreme)


def _allocation(*, zeroed: bool) -> Any:
    def allocate(_typing: Any, shape: Any, dtype: Any = None) -> Any:
        kind = types.Array(types.float64 if dtype is None else parse_dtype(dtype), parse_shape(shape), "C")

        def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            array = _empty_nd_impl(context, builder, kind, _parse_shape(context, builder, shape, values[0]))
            if zeroed:
                cgutils.memset(builder, array.data, builder.mul(array.itemsize, array.nitems), 0)
            return array._getvalue()

        return kind(shape, dtype or types.none), generate

    return intrinsic(allocate)


# A function, the numbers of arguments for which it is replaced, and its replacement.
_REPLACEMENTS = (
    (min, {2}, _extreme(operator.lt)),
    (max, {2}, _extreme(operator.gt)),
    (np.empty, {1, 2}, _allocation(zeroed=False)),
    (np.zeros, {1, 2}, _allocation(zeroed=True)),
)


@register_pass(mutates_CFG=False, analysis_only=False)
class InlineCommonCalls(FunctionPass):
    _name = "shrinkage_inline_common_calls"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        code = state.func_ir
        for block in code.blocks.values():
            for statement in list(block.find_insts(ir.Assign)):
                if (replacement := _replacement(code, call := statement.value)) is not None:
                    call.func = block.scope.redefine("$inlined", call.loc)
                    named = ir.Global("inlined", replacement, call.loc)
                    block.body.insert(block.body.index(statement), ir.Assign(named, call.func, call.loc))
                    code._definitions[call.func.name] = [named]
        return True


def _replacement(code: Any, call: Any) -> Any:
    if isinstance(call, ir.Expr) and call.op == "call" and not (call.kws or call.vararg):
        with suppress(errors.ConstantInferenceError):
            called = code.infer_constant(call.func)
            return next((new for old, counts, new in _REPLACEMENTS if called is old and len(call.args) in counts), None)
    return None


class _Lower(Lower):
    def _entry(self, array: Any, index: Any) -> Any:
        """The address of array[index], or None unless that is one number with an integer for each axis."""
        kind, index_kind, builder = self.typeof(array.name), self.typeof(index.name), self.builder
        several = isinstance(index_kind, BaseTuple)
        kinds = list(index_kind) if several else [index_kind]
        if not (isinstance(kind, types.Array) and _is_number(kind.dtype) and len(kinds) == kind.ndim):
            return None
        if self.context.enable_boundscheck or not all(isinstance(each, types.Integer) for each in kinds):
            return None
        header, place = self.loadvar(array.name), self.context.data_model_manager[kind].get_field_position
        data, shape, strides = (builder.extract_value(header, place(name)) for name in ("data", "shape", "strides"))
        shape = cgutils.unpack_tuple(builder, shape)
        strides = cgutils.unpack_tuple(builder, strides) if kind.layout == "A" else None
        given = cgutils.unpack_tuple(builder, self.loadvar(index.name)) if several else [self.loadvar(index.name)]
        indices = [fix_integer_index(self.context, builder, *axis) for axis in zip(kinds, given, shape, strict=True)]
        return cgutils.get_item_pointer2(self.context, builder, data, shape, strides, kind.layout, indices)

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        if (entry := self._entry(value, index)) is None:
            return super().lower_getitem(resty, expr, value, index, signature)
        kind = self.typeof(value.name)
        return self.context.cast(self.builder, load_item(self.context, self.builder, kind, entry), kind.dtype, resty)

    def lower_setitem(self, target_var: Any, index_var: Any, value_var: Any, signature: Any) -> Any:
        if not _is_number(self.typeof(value_var.name)) or (entry := self._entry(target_var, index_var)) is None:
            return super().lower_setitem(target_var, index_var, value_var, signature)
        kind = self.typeof(target_var.name)
        number = self._cast_var(value_var, signature.args[2])
        number = self.context.cast(self.builder, number, signature.args[2], kind.dtype)
        return store_item(self.context, self.builder, kind, number, entry)

    def delvar(self, name: str) -> None:
        """Only a counted reference needs to be released."""
        if self.context.enable_nrt and self.context.data_model_manager[self.typeof(name)].contains_nrt_meminfo():
            super().delvar(name)
        else:
            self._alloca_var(name, self.typeof(name))


def _is_number(kind: Any) -> bool:
    return isinstance(kind, types.Number | types.Boolean)


@register_pass(mutates_CFG=True, analysis_only=False)
class ShortLowering(NativeLowering):
    _name, lowering_class = "shrinkage_lowering", _Lower


@cache
def remembering(typing: Any) -> Any:
    """Numba's typing context, with the signatures kept of those operators that give a number."""
    known: dict[Any, Any] = {}

    def resolve(function: Any, arguments: Any, named: Any) -> Any:
        if named or getattr(getattr(function, "typing_key", function), "__module__", None) != operator.add.__module__:
            return typing.resolve_function_type(function, arguments, named)
        if (signature := known.get(key := (function, *arguments))) is None:
            signature = typing.resolve_function_type(function, arguments, named)
            if signature is not None and _is_number(signature.return_type):
                known[key] = signature
        return signature

    context = copy.copy(typing)
    context.resolve_function_type = resolve
    return context
