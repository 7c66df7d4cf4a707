"""Products and inverses of stacks: many small matrices at once, one in each lane.

Every side is a multiple of `BLOCK`.
"""

from typing import Any

from sparsuit._runtime.compiler.across import entry, set_entry
from sparsuit._runtime.compiler.jit import inline, routine
from sparsuit._runtime.compiler.lanes import repeat
from sparsuit._runtime.types import Array

#: A square block of this side has as many sums as there are registers to spare.
BLOCK = 4


@inline
def _four(stack: Array, row: int, column: int) -> Any:
    """Down a column."""
    first, second = entry(stack, row, column), entry(stack, row + 1, column)
    return first, second, entry(stack, row + 2, column), entry(stack, row + 3, column)


@inline
def _set_four(stack: Array, row: int, column: int, four: Any) -> None:
    set_entry(stack, row, column, four[0])
    set_entry(stack, row + 1, column, four[1])
    set_entry(stack, row + 2, column, four[2])
    set_entry(stack, row + 3, column, four[3])


@inline
def _plus(sums: Any, four: Any, factor: Any) -> Any:
    first, second = sums[0] + four[0] * factor, sums[1] + four[1] * factor
    return first, second, sums[2] + four[2] * factor, sums[3] + four[3] * factor


@inline
def _block_product(left: Array, right: Array, length: int, out: Array, row: int, column: int, adds: bool) -> None:
    """One block of `left[:, :length] @ right[:, :length].T`, written or added to `out`."""
    zero = repeat(out, 0)
    a = b = c = d = (zero, zero, zero, zero)
    if adds:
        a, b = _four(out, row, column), _four(out, row, column + 1)
        c, d = _four(out, row, column + 2), _four(out, row, column + 3)
    for at in range(length):
        four, factors = _four(left, row, at), _four(right, column, at)
        a, b = _plus(a, four, factors[0]), _plus(b, four, factors[1])
        c, d = _plus(c, four, factors[2]), _plus(d, four, factors[3])
    _set_four(out, row, column, a)
    _set_four(out, row, column + 1, b)
    _set_four(out, row, column + 2, c)
    _set_four(out, row, column + 3, d)


@routine
def multiply(left: Array, right: Array, out: Array) -> None:
    """`out = left @ right.T`."""
    for row in range(0, len(left), BLOCK):
        for column in range(0, len(right), BLOCK):
            _block_product(left, right, left.shape[1], out, row, column, False)


@routine
def multiply_symmetric(left: Array, right: Array, out: Array) -> None:
    """`multiply`, in half the time, where the result is known to be symmetric."""
    for row in range(0, len(left), BLOCK):
        for column in range(0, row + 1, BLOCK):
            _block_product(left, right, left.shape[1], out, row, column, False)
    _mirror(out, 1.0)


@inline
def _mirror(stack: Array, sign: float) -> None:
    """Fill both triangles from the lower one."""
    for row in range(len(stack)):
        for column in range(row + 1):
            value = entry(stack, row, column) * sign
            set_entry(stack, row, column, value)
            set_entry(stack, column, row, value)


@routine
def invert(stack: Array, columns: Array, factors: Array, pivots: Array) -> None:
    """Invert positive definite matrices in place, by Goodnight's sweep operator on one block of columns at a time.

    The rest is scratch: two stacks that are one block wide, and one block.
    """
    size = len(stack)
    for first in range(0, size, BLOCK):
        for at in range(BLOCK):
            for row in range(size):
                set_entry(columns, row, at, entry(stack, max(row, first + at), min(row, first + at)))
            _set_four(pivots, 0, at, _four(columns, first, at))
        _sweep_all(pivots)
        multiply(columns, pivots, factors)
        for row in range(0, size, BLOCK):
            for column in range(0, row + 1, BLOCK):
                _block_product(factors, columns, BLOCK, stack, row, column, True)
        for at in range(BLOCK):
            for row in range(size):
                set_entry(stack, max(row, first + at), min(row, first + at), entry(factors, row, at) * -1.0)
        for at in range(BLOCK):
            _set_four(stack, first, first + at, _four(pivots, 0, at))
    _mirror(stack, -1.0)


@inline
def _sweep_all(block: Array) -> None:
    """Replace one block by minus its inverse."""
    for at in range(BLOCK):
        reciprocal = repeat(block, 1) / entry(block, at, at)
        column = _four(block, 0, at)
        for other in range(BLOCK):
            if other != at:
                ratio = entry(block, at, other) * reciprocal
                _set_four(block, 0, other, _plus(_four(block, 0, other), column, ratio * -1.0))
                set_entry(block, at, other, ratio)
        for row in range(BLOCK):
            set_entry(block, row, at, entry(block, row, at) * reciprocal)
        set_entry(block, at, at, reciprocal * -1.0)
