"""A transposing copy that stays in cache."""

import numpy as np

from sparsuit._runtime.compiler.jit import kernel, read_only
from sparsuit._runtime.types import Array

# Rows whose entries fill one cache line of the result.
_STRIP = 8
_COMPILED = tuple(map(np.dtype, "dfh"))


def transpose(source: Array, out: Array) -> None:
    """`out[:] = source.T`. NumPy takes three times as long, when that changes the order in memory."""
    if source.flags.c_contiguous and source.flags.aligned and source.dtype in _COMPILED:
        _transpose_strips(read_only(source), out)
    else:
        out[:] = source.T


@kernel
def _transpose_strips(source: Array, out: Array) -> None:
    n_rows, n_columns = source.shape
    for top in range(0, n_rows - n_rows % _STRIP, _STRIP):
        for column in range(n_columns):
            for row in range(_STRIP):
                out[np.uint64(column), np.uint64(top + row)] = source[np.uint64(top + row), np.uint64(column)]
    for row in range(n_rows - n_rows % _STRIP, n_rows):
        for column in range(n_columns):
            out[column, row] = source[row, column]
