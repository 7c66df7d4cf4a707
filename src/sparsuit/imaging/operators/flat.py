"""From functions on arrays to an operator on vectors."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from sparsuit._runtime.types import Array


def on_vectors(
    forward: Callable[[Array], Array],
    adjoint: Callable[[Array], Array],
    shape: tuple[int, ...],
    measured: tuple[int, ...],
    dtype: type = np.float64,
) -> LinearOperator:
    """`forward` takes an array of `shape` to one of the shape `measured`. Both are given only this `dtype`."""

    def flat(apply: Callable[[Array], Array], sides: tuple[int, ...]) -> Callable[[Array], Array]:
        def call(vector: Array) -> Array:
            if np.iscomplexobj(vector) and dtype is np.float64:
                return call(vector.real) + 1j * call(vector.imag)
            return apply(np.ascontiguousarray(vector, dtype).reshape(sides)).ravel()

        return call

    sizes = math.prod(measured), math.prod(shape)
    return LinearOperator(sizes, flat(forward, shape), flat(adjoint, measured), dtype=dtype)


def placed(values: Array, places: Any, shape: int | tuple[int, ...]) -> Array:
    """The adjoint of indexing: zeros, with the values at these places."""
    full = np.zeros(shape, values.dtype)
    full[places] = values
    return full
