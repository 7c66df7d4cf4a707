"""One level of a periodic wavelet transform along one axis, with PyWavelets' conventions.

PyWavelets itself walks down each column in turn, which is several times slower on large images.
"""

import math

import numpy as np

from sparsuit._runtime.compiler.jit import inline, kernel
from sparsuit._runtime.types import Array


def split(values: Array, filters: Array, axis: int) -> tuple[Array, Array]:
    """The low and high halves of an even side. `filters` holds the two analysis filters."""
    shape = (*values.shape[:axis], values.shape[axis] // 2, *values.shape[axis + 1 :])
    low, high = np.zeros((2, *shape), np.result_type(values, float))
    _filter(_around(values, axis), _around(low, axis), _around(high, axis), filters, False)
    return low, high


def join(low: Array, high: Array, filters: Array, axis: int) -> Array:
    """The adjoint of `split`, and so its inverse."""
    values = np.zeros((*low.shape[:axis], 2 * low.shape[axis], *low.shape[axis + 1 :]), np.result_type(low, float))
    _filter(_around(values, axis), _around(low, axis), _around(high, axis), filters, True)
    return values


def _around(values: Array, axis: int) -> Array:
    """As reals: (all before the axis, the axis, all after)."""
    values = np.require(values, np.result_type(values, float), ["C", "W"])
    return values.reshape(math.prod(values.shape[:axis]), values.shape[axis], -1).view(float)


@kernel
def _filter(values: Array, low: Array, high: Array, filters: Array, is_adjoint: bool) -> None:
    (n_outer, side, n_inner), n_taps = values.shape, filters.shape[1]
    for outer in range(n_outer):
        for half in range(side // 2):
            at = 2 * half + n_taps // 2
            if n_inner == 1 and n_taps - 1 <= at < side:  # along a row, away from its ends
                _filter_row(values[outer, at + 1 - n_taps :], low[outer, half], high[outer, half], filters, is_adjoint)
                continue
            for tap in range(n_taps):
                a, b, row = filters[0, tap], filters[1, tap], values[outer, (at - tap) % side]
                lows, highs = low[outer, half], high[outer, half]
                if is_adjoint:
                    for i in range(n_inner):
                        row[i] += a * lows[i] + b * highs[i]
                else:
                    for i in range(n_inner):
                        lows[i] += a * row[i]
                        highs[i] += b * row[i]


@inline
def _filter_row(window: Array, low: Array, high: Array, filters: Array, is_adjoint: bool) -> None:
    last, a, b = np.uint64(filters.shape[1] - 1), low[0], high[0]
    for tap in range(last + np.uint64(1)):
        if is_adjoint:
            window[last - tap, 0] += filters[0, tap] * a + filters[1, tap] * b
        else:
            a, b = a + filters[0, tap] * window[last - tap, 0], b + filters[1, tap] * window[last - tap, 0]
    if not is_adjoint:
        low[0], high[0] = a, b
