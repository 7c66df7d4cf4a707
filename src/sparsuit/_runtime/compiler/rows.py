"""Kernel arithmetic on the rows of a matrix.

Only this file knows whether a matrix is dense (an array from `padded_zeros`) or `SparseRows`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from sparsuit._runtime.compiler.jit import INLINE_OPTIONS, inline, plain, routine
from sparsuit._runtime.compiler.lanes import load, repeat, store, total, width
from sparsuit._runtime.types import Array, Matrix


class SparseRows(NamedTuple):
    """A CSR matrix as a kernel takes it."""

    starts: Array
    indices: Array
    values: Array

    @classmethod
    def of(cls, matrix: Matrix, dtype: type = np.float64) -> SparseRows:
        csr = matrix.tocsr()
        return cls(csr.indptr.astype(np.int64), csr.indices.astype(np.int32), csr.data.astype(dtype))


type Rows = Any


@inline
def dot(left: Array, right: Array, length: int) -> float:
    """The inner product over `length` entries, rounded up to whole lanes."""
    step = width(left)
    even = odd = repeat(left, 0)
    at = 0
    while at + step < length:
        even += load(left, at) * load(right, at)
        odd += load(left, at + step) * load(right, at + step)
        at += 2 * step
    if at < length:
        even += load(left, at) * load(right, at)
    return total(even + odd)


@inline
def add_scaled(out: Array, vector: Array, weight: float, length: int) -> None:
    """`out += weight * vector` over `length` entries, rounded up to whole lanes."""
    at = 0
    while at < length:
        store(out, at, load(out, at) + load(vector, at) * weight)
        at += width(out)


@inline
def set_scaled(out: Array, vector: Array, weight: float, length: int) -> None:
    """`out = weight * vector` over `length` entries, rounded up to whole lanes."""
    at = 0
    while at < length:
        store(out, at, load(vector, at) * weight)
        at += width(out)


@inline
def fill(out: Array, value: float) -> None:
    at = 0
    while at < len(out):
        store(out, at, value)
        at += width(out)


@plain
def convert(out: Array, vector: Array, scale: float) -> None:
    """`out = scale * vector`, between precisions."""
    for i in range(len(vector)):
        out[i] = scale * vector[i]


def dense_or(sparse: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile calls to the decorated function as calls to `sparse` when the rows are sparse."""

    def register(dense: Callable[..., Any]) -> Callable[..., Any]:
        @overload(dense, jit_options=INLINE_OPTIONS, strict=False)
        def choose(*arguments: Any) -> Callable[..., Any]:
            return dense if isinstance(arguments[0], types.Array) else sparse

        return dense

    return register


def _sparse_row_dot(rows: SparseRows, row: int, vector: Array) -> float:
    result = 0.0
    for at in range(rows.starts[row], rows.starts[row + 1]):
        result += rows.values[at] * vector[rows.indices[at]]
    return result


@dense_or(_sparse_row_dot)
def row_dot(rows: Rows, row: int, vector: Array) -> float:
    return dot(rows[row], vector, len(vector))


def _sparse_add_row(rows: SparseRows, row: int, weight: float, out: Array) -> None:
    for at in range(rows.starts[row], rows.starts[row + 1]):
        out[rows.indices[at]] += weight * rows.values[at]


@dense_or(_sparse_add_row)
def add_row(rows: Rows, row: int, weight: float, out: Array) -> None:
    add_scaled(out, rows[row], weight, len(out))


def _sparse_combine(rows: SparseRows, chosen: Array, weights: Array, out: Array) -> None:
    fill(out, 0)
    for i in range(len(chosen)):
        add_row(rows, chosen[i], weights[i], out)


@dense_or(_sparse_combine)
def combine(rows: Rows, chosen: Array, weights: Array, out: Array) -> None:
    """`out = weights @ rows[chosen]`."""
    step = width(out)
    at = 0
    while at + 4 * step <= len(out):  # four sums at once hide the latency of each
        first = second = third = fourth = repeat(out, 0)
        for i in range(len(chosen)):
            row, weight = rows[np.uint64(chosen[i])], repeat(out, weights[i])
            first += load(row, at) * weight
            second += load(row, at + step) * weight
            third += load(row, at + 2 * step) * weight
            fourth += load(row, at + 3 * step) * weight
        store(out, at, first)
        store(out, at + step, second)
        store(out, at + 2 * step, third)
        store(out, at + 3 * step, fourth)
        at += 4 * step
    while at < len(out):
        first = repeat(out, 0)
        for i in range(len(chosen)):
            first += load(rows[np.uint64(chosen[i])], at) * weights[i]
        store(out, at, first)
        at += step


@routine
def _multiply_by_rows(rows: Rows, vectors: Array, out: Array) -> None:
    for v in range(len(vectors)):
        fill(out[v], 0)
        for row in range(vectors.shape[1]):
            if vectors[v, row] != 0:
                add_row(rows, row, vectors[v, row], out[v])


@plain
def _multiply_by_blas(rows: Array, vectors: Array, out: Array) -> None:
    np.dot(vectors, rows, out)


@dense_or(lambda rows, vectors, out: _multiply_by_rows(rows, vectors, out))
def multiply(rows: Rows, vectors: Array, out: Array) -> None:
    """`out = vectors @ rows`."""
    if len(vectors) < 4:  # BLAS would spend longer repacking the matrix than multiplying
        _multiply_by_rows(rows, vectors, out)
    else:
        _multiply_by_blas(rows, vectors, out)
