"""Vectors of `WIDTH` float32 numbers that stay in the processor's registers, for use inside a compiled loop.

Numba vectorises only an innermost loop over arrays, so sums that are carried through a loop go to memory and back.
Lanes take `+`, `-`, `*`, `/` and `max`, with each other or with a number on their right. No index is checked.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 32 if binding.get_host_cpu_features().get("avx512f") else 16
"""Two registers' worth, so that six running sums keep the processor busy and still fit."""

_VECTOR, _INDEX = ir.VectorType(ir.FloatType(), WIDTH), ir.IntType(32)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """The numbers from `start` on, of a contiguous float32 array taken as flat."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return (_LANES(array, types.intp), build) if _is_flat(array) else None


@intrinsic
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """The reverse of `load`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return (types.void(array, types.intp, _LANES), build) if _is_flat(array) else None


@intrinsic
def root(_: Any, lanes: Any) -> Any:
    """Each lane's square root."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f32"), values)

    return _LANES(_LANES), build


def _is_flat(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.layout == "C")


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    return builder.bitcast(first, _VECTOR.as_pointer())


def _define(operation: Callable[..., Any], instruction: Callable[[Any, Any, Any], Any]) -> None:
    """Gives lanes an operation, from what builds its LLVM instruction."""

    @type_callable(operation)
    def result(_: Any) -> Any:
        return lambda left, right: _LANES if left == _LANES else None

    @lower_builtin(operation, _LanesType, _LanesType)
    def with_lanes(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return instruction(builder, *values)

    @lower_builtin(operation, _LanesType, types.Number)
    def with_number(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        number = context.cast(builder, values[1], signature.args[1], types.float32)
        first = builder.insert_element(_VECTOR(None), number, _INDEX(0))
        return instruction(builder, values[0], builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None)))


_define(max, lambda builder, one, other: builder.select(builder.fcmp_ordered(">", one, other), one, other))
for _name, _build in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _operation in (_name, f"i{_name}"):  # "contract" lets a product and a sum become one instruction
        _define(getattr(operator, _operation), partial(getattr(ir.IRBuilder, _build), flags=["contract"]))
