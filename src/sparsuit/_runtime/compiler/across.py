"""Move numbers between lanes and memory, for kernels that give each lane a problem of its own.

A *stack* is a float32 array (n_rows, n_columns, `WIDTH`): one small matrix in each lane. Its first two axes may have
any strides.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sparsuit._runtime.compiler.lanes import WIDTH, Lanes

#: The neighboring numbers that `load_runs` reads for each lane.
RUN = WIDTH // 2
_LANES = Lanes(types.float32)
_RUNS = types.UniTuple(_LANES, RUN)


def _as_vector(builder: Any, pointer: Any, length: int) -> Any:
    return builder.bitcast(pointer, ir.VectorType(ir.FloatType(), length).as_pointer())


def _entry_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    stack = context.make_array(signature.args[0])(context, builder, values[0])
    address = builder.bitcast(stack.data, ir.IntType(8).as_pointer())
    for axis, stride in enumerate(cgutils.unpack_tuple(builder, stack.strides)[:2], start=1):
        index = context.cast(builder, values[axis], signature.args[axis], types.intp)
        address = builder.gep(address, [builder.mul(index, stride)])
    return _as_vector(builder, address, WIDTH)


@intrinsic
def entry(_: Any, stack: Any, row: Any, column: Any) -> Any:
    """`stack[row, column]`, as lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_entry_address(context, builder, signature, values), align=1)

    return _LANES(stack, row, column), generate


@intrinsic
def set_entry(_: Any, stack: Any, row: Any, column: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _entry_address(context, builder, signature, values), align=1)

    return types.void(stack, row, column, _LANES), generate


def _pick(builder: Any, first: Any, second: Any, order: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), list(order)))


def _run_addresses(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    vector, starts = (context.make_array(signature.args[at])(context, builder, values[at]).data for at in (0, 1))
    shifted = builder.gep(vector, [context.cast(builder, values[2], signature.args[2], types.intp)])
    firsts = [builder.load(cgutils.gep(builder, starts, lane)) for lane in range(WIDTH)]
    return [_as_vector(builder, builder.gep(shifted, [first]), RUN) for first in firsts]


@intrinsic
def load_runs(_: Any, vector: Any, starts: Any, shift: Any) -> Any:
    """A tuple whose item i holds `vector[starts[lane] + shift + i]` in each lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        runs = [builder.load(address, align=1) for address in _run_addresses(context, builder, signature, values)]
        items = [_pick(builder, runs[at], runs[at + 1], range(WIDTH)) for at in range(0, WIDTH, 2)]
        for _ in range(RUN.bit_length() - 1):  # dealing out the evens and the odds, again and again, transposes
            items = [
                _pick(builder, items[at], items[at + 1], range(parity, 2 * WIDTH, 2))
                for parity in (0, 1)
                for at in range(0, RUN, 2)
            ]
        return context.make_tuple(builder, _RUNS, items)

    return _RUNS(vector, starts, shift), generate


@intrinsic
def add_runs(_: Any, vector: Any, starts: Any, shift: Any, items: Any) -> Any:
    """The adjoint of `load_runs`. The runs may overlap."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        items = cgutils.unpack_tuple(builder, values[3])
        halves = [[half + at // 2 + WIDTH * (at % 2) for at in range(WIDTH)] for half in (0, RUN)]
        for _ in range(RUN.bit_length() - 1):
            items = [_pick(builder, items[at], items[at + RUN // 2], half) for at in range(RUN // 2) for half in halves]
        runs = [_pick(builder, item, item, range(half, half + RUN)) for item in items for half in (0, RUN)]
        for run, address in zip(runs, _run_addresses(context, builder, signature, values), strict=True):
            builder.store(builder.fadd(builder.load(address, align=1), run), address, align=1)

    return types.void(vector, starts, shift, _RUNS), generate
