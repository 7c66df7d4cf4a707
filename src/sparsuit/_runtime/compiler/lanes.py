"""A SIMD value for kernels: 64 bytes of floats, which LLVM maps to the registers of any CPU.

The pursuit's loops are a few hundred elements long, where the set-up and the scalar tail of an
auto-vectorised loop cost more than its body. Lanes have neither. In return, nothing checks bounds:
arrays that they read come from `padded_zeros`.

`+`, `-`, `*` and `/` work between lanes, or with a scalar on the right.
"""

import ctypes
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from sparsuit._runtime.types import Array

# A cache line, and the widest vector register.
_BYTES = 64
#: Lanes in a float32 value; a multiple of the number in a float64 one.
WIDTH = _BYTES // 4
_INDEX = ir.IntType(32)


def padded(length: int) -> int:
    """The next multiple of `WIDTH`."""
    return -(-length // WIDTH) * WIDTH


def padded_zeros(shape: tuple[int, ...], dtype: type = np.float64) -> Array:
    """Zeros whose rows start on a cache line and are padded to whole lanes."""
    shape = (*shape[:-1], padded(shape[-1]))
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + _BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory.data, -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % _BYTES)


def realigned(value: Any) -> Any:
    """A copy for kernels, of a tuple of arrays that has travelled: they arrive read-only, and at any address."""
    if isinstance(value, tuple):
        return type(value)(*map(realigned, value))
    if not isinstance(value, np.ndarray):
        return value
    if value.shape[-1] % WIDTH:
        return np.array(value)
    copy = padded_zeros(value.shape, value.dtype.type)
    copy[:] = value
    return copy


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = types.float32 if dtype == types.int16 else dtype
        self.count = 8 * _BYTES // self.dtype.bitwidth
        super().__init__(f"Lanes({self.dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _shuffle(builder: Any, value: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(_INDEX, len(order)), order))


def _spread(context: Any, builder: Any, value: Any, given: Any, lanes: Lanes) -> Any:
    """`value` as lanes: a scalar is repeated."""
    if given == lanes:
        return value
    scalar = context.cast(builder, value, given, lanes.dtype)
    blank = ir.Constant(context.get_value_type(lanes), None)
    return _shuffle(builder, builder.insert_element(blank, scalar, _INDEX(0)), [0] * lanes.count)


def _lanewise(lanes: Lanes, given: tuple[Any, ...], emit: Callable[..., Any]) -> tuple[Any, Any]:
    """The signature and code of an operation on each lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, value, kind, lanes) for value, kind in pairs))

    return lanes(*given), generate


def _across(lanes: Lanes, emit: Callable[..., Any]) -> tuple[Any, Any]:
    """The signature and code of a reduction, by halves: its order is the same on every CPU."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        while half := value.type.count // 2:
            low, high = (_shuffle(builder, value, list(range(at, at + half))) for at in (0, half))
            value = emit(builder, low, high)
        return builder.extract_element(value, _INDEX(0))

    return lanes.dtype(lanes), generate


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = signature.args[0]
    data = cgutils.create_struct_proxy(array)(context, builder, values[0]).data
    at = context.cast(builder, values[1], signature.args[1], types.intp)
    stored = ir.VectorType(context.get_value_type(array.dtype), Lanes(array.dtype).count)
    return builder.bitcast(builder.gep(data, [at]), stored.as_pointer())


def _select(builder: Any, left: Any, right: Any, if_greater: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), if_greater, otherwise)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return _select(builder, left, right, left, right)


def _define_operator(operation: Any, instruction: str) -> None:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, instruction)(left, right, flags=("contract",))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _lanewise(signature.return_type, signature.args, emit)[1](context, builder, signature, values)

    type_callable(operation)(lambda _: lambda left, right: left if isinstance(left, Lanes) else None)
    lower_builtin(operation, Lanes, Lanes)(generate)
    lower_builtin(operation, Lanes, types.Number)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def width(_: Any, array: Any) -> Any:
    """How many elements of `array` one `load` reads."""
    count = Lanes(array.dtype).count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """The lanes of a contiguous vector from index `at` on. int16 is read as float32."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = builder.load(_address(context, builder, signature, values), align=1)
        lanes = context.get_value_type(signature.return_type)
        return stored if stored.type == lanes else builder.sitofp(stored, lanes)

    return Lanes(array.dtype)(array, at), generate


@intrinsic
def store(_: Any, array: Any, at: Any, value: Any) -> Any:
    """Write lanes to a contiguous vector from index `at` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = _spread(context, builder, values[2], value, Lanes(array.dtype))
        builder.store(lanes, _address(context, builder, signature, values), align=1)

    return types.void(array, at, value), generate


@intrinsic
def repeat(_: Any, like: Any, value: Any) -> Any:
    """`value` in every lane, in the precision of the array `like`."""
    lanes = Lanes(like.dtype)
    return lanes(like, value), lambda context, builder, _, given: _spread(context, builder, given[1], value, lanes)


@intrinsic
def lane_numbers(_: Any, like: Any) -> Any:
    """0, 1, 2 and so on, in the precision of the array `like`."""
    lanes = Lanes(like.dtype)
    return lanes(like), lambda context, *_: ir.Constant(context.get_value_type(lanes), list(range(lanes.count)))


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    return _lanewise(left, (left, right), _larger)


@intrinsic
def where_greater(_: Any, left: Any, right: Any, if_greater: Any, otherwise: Any) -> Any:
    return _lanewise(left, (left, right, if_greater, otherwise), _select)


@intrinsic
def total(_: Any, value: Any) -> Any:
    return _across(value, lambda builder, low, high: builder.fadd(low, high, flags=("contract",)))


@intrinsic
def largest(_: Any, value: Any) -> Any:
    return _across(value, _larger)
