"""Sixteen float32 numbers as one value inside kernels, with `+`, `-`, `*` and `/`.

They are portable LLVM vectors. Each operation has one fixed order of rounding, so results are the
same whichever vector instructions the CPU has.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from cascade_env.engine.bits import intrinsic

WIDTH = 16
_I32 = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="cascade_lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_LANES = _LanesType()
#: For annotations: the value exists only in compiled code.
Lanes = Any


def _row_at(context: Any, builder: Any, array_type: Any, array: Any, row: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_I32, WIDTH), order))


@intrinsic
def load(_: Any, source: Any, row: Any) -> Any:
    """A row of a C-contiguous float32 array, taken as (rows, 16)."""

    def generate(context: Any, builder: Any, _s: Any, args: Any) -> Any:
        return builder.load(_row_at(context, builder, source, args[0], args[1]), align=4)

    return _LANES(source, types.int64), generate


@intrinsic
def store(_: Any, out: Any, row: Any, value: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, _s: Any, args: Any) -> Any:
        builder.store(args[2], _row_at(context, builder, out, args[0], args[1]), align=4)
        return context.get_dummy_value()

    return types.none(out, types.int64, _LANES), generate


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """One number in every lane."""

    def generate(_c: Any, builder: Any, _s: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(_VECTOR, None), args[0], _I32(0))
        return _shuffled(builder, first, [0] * WIDTH)

    return _LANES(types.float32), generate


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def generate(_c: Any, builder: Any, _s: Any, args: Any) -> Any:
        sums = args[0]
        for step in (8, 4, 2, 1):
            sums = builder.fadd(sums, _shuffled(builder, sums, [i ^ step for i in range(WIDTH)]))
        return builder.extract_element(sums, _I32(0))

    return types.float32(_LANES), generate


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def _typing(_: Any) -> Any:
        return lambda left, right: _LANES if left == right == _LANES else None

    @lower_builtin(operation, _LanesType, _LanesType)
    def _lowering(_c: Any, builder: Any, _s: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
