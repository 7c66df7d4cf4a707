"""Call Python from a kernel, which can then serve a user's own operator or structure.

The function travels as an address. Passed as an argument, it would miss numba's cache in every process.
"""

import contextlib
import ctypes
import math
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sparsuit._runtime.types import Array

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64)


@contextlib.contextmanager
def callback(function: Callable[[int], float] | None, cancelled: Array) -> Iterator[int]:
    """An address for `call_back`, or 0 for None. An error sets `cancelled[0]`, and is raised on leaving.

    Python delivers Ctrl-C on entry to a function, where nothing can catch it, so run the kernel on a worker thread.
    """
    if function is None:
        yield 0
        return
    errors: list[BaseException] = []

    def call(number: int) -> float:
        try:
            return math.nan if errors else float(function(number))
        except BaseException as error:
            errors.append(error)
            cancelled[0] = True
            return math.nan

    pointer = _SIGNATURE(call)
    yield ctypes.c_void_p.from_buffer(pointer).value or 0
    if errors:
        raise errors.pop()


@intrinsic
def call_back(_: Any, address: Any, number: Any) -> Any:
    """`function(number)`, for the function that `callback` gave this address."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.IntType(64)])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), [values[1]])

    return types.float64(types.int64, types.int64), generate
