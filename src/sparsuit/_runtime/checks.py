"""Input checks. Each error names the argument and what is wrong with it."""

import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
from scipy import sparse

from sparsuit._runtime.devices import Foreign
from sparsuit._runtime.distributed import gather_sparse, is_dask
from sparsuit._runtime.types import Array, Matrix

_SINGLE, _DOUBLE = float(np.finfo(np.float32).eps), float(np.finfo(np.float64).eps)


def as_numbers(name: str, value: Any, *, ndims: Collection[int] = (2,), in_place: bool = False) -> Matrix:
    """`value` as a numeric NumPy or SciPy sparse array, without a copy where it is one already.

    Masked entries become NaN. With `in_place`, a Dask array or another library's stays where it is.
    """
    try:
        array = Foreign.wrap(plain_array(value))
        if not (sparse.issparse(array) or (in_place and is_elsewhere(array))):
            array = np.asarray(array)
        if array.dtype == object:
            array = np.array(array.tolist()) + 0.0
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biufc":
        raise ValueError(f"{name} must hold numbers, not {array.dtype}")
    if array.ndim not in ndims:
        wanted = " or ".join(map(str, ndims))
        raise ValueError(f"{name} must have {wanted} dimensions, but its shape is {array.shape}")
    if is_dask(array) and np.isnan(array.shape).any():
        raise ValueError(f"{name} is a Dask array of unknown size; call its compute_chunk_sizes() first")
    return array


def plain_array(value: Any) -> Any:
    """`value` without what `np.asarray` would lose: a mask becomes NaN, and sparse Dask chunks one sparse array."""
    if not is_dask(value):
        return _unmasked(value)
    if hasattr(value._meta, "tocsr"):  # SciPy's sparse arrays, or PyData's
        return gather_sparse(value)
    if value.dtype.kind not in "fc" and not np.ma.isMaskedArray(value._meta):
        return value
    dtype = value.dtype if value.dtype.kind in "fc" else np.dtype(np.float64)
    return value.map_blocks(_unmasked_block, dtype, meta=np.zeros((0,) * value.ndim, dtype))


def _unmasked(value: Any) -> Any:
    if isinstance(value, list | tuple) and value and isinstance(value[0], np.ma.MaskedArray):
        return [_unmasked(row) for row in value]
    if not isinstance(value, np.ma.MaskedArray):
        return value
    if not np.ma.is_masked(value):
        return value.data
    if value.dtype.kind not in "biufc":
        raise ValueError("an array of labels has masked entries; remove their rows")
    return np.where(value.mask, np.nan, value.data)


def _unmasked_block(block: Any, dtype: np.dtype) -> Array:
    return dense(_unmasked(block)).astype(dtype, copy=False)


def is_elsewhere(value: Any) -> bool:
    """Whether it is a Dask array or a `Foreign` one. Both are sliced where they are, and read by `np.asarray`."""
    return isinstance(value, Foreign) or is_dask(value)


def in_memory(matrix: Matrix) -> Matrix:
    return np.asarray(matrix) if is_elsewhere(matrix) else matrix


def dense(matrix: Matrix) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def as_points(name: str, value: Any, *, in_place: bool = False) -> Matrix:
    """`value` as a real matrix with at least one row and column. Unless it is left `in_place`, it is finite."""
    points = as_numbers(name, value, in_place=in_place)
    if points.dtype.kind == "c":
        raise ValueError(f"{name} must be real; put the real and imaginary parts in separate columns")
    if 0 in points.shape:
        raise ValueError(f"{name} must have a row and a column, but its shape is {points.shape}")
    if not is_elsewhere(points):
        check_finite(name, points)
    return points


def precision_of(*arrays: Matrix) -> float:
    """The machine epsilon of float32 if all the arrays are that narrow, or else of float64."""
    are_narrow = all(np.dtype(array.dtype).char in "efF" for array in arrays)
    return _SINGLE if are_narrow else _DOUBLE


def is_single(precision: float) -> bool:
    return precision >= _SINGLE


def check_finite(name: str, array: Matrix, *, where: Array | None = None) -> None:
    """Raise at the first NaN or infinity, looking only at `where` if it is given."""
    if sparse.issparse(array):
        entries = array.tocoo()
        bad = ~np.isfinite(entries.data)
        if where is not None:
            bad &= where[entries.coords]
        places, values = np.transpose(entries.coords)[bad], entries.data[bad]
    else:
        bad = ~np.isfinite(array) if where is None else ~np.isfinite(array) & where
        if not bad.any():
            return
        places = np.argwhere(np.asarray(bad))[:1]
        values = np.array([np.asarray(array[tuple(places[0].tolist())])])
    if len(values):
        place = ", ".join(map(str, places[0]))
        hint = " (or masked)" if np.isnan(values[0]) else ""
        raise ValueError(f"{name} must have no NaN or infinity, but {name}[{place}] is {values[0]}{hint}")


def check_mask(name: str, mask: Array) -> None:
    """Raise unless it holds only 0 and 1. In a mask of 0 and 255, some tools mark the holes and some the rest."""
    if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
        values = ", ".join(map(str, np.unique(mask)[:5]))
        raise ValueError(
            f"{name} must hold only true and false, but has the values {values}; pass `mask > 0` if those mark what "
            "is known, or `mask == 0` if they mark what is missing"
        )


def check_count(name: str, value: Any, *, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def check_amount(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < np.inf:
        raise ValueError(f"{name} must be a finite number of at least 0, not {value!r}")
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_indices(name: str, values: Any, size: int | None = None) -> Array:
    """`values` as an integer array, each from 0 up to but not including `size`."""
    given = np.asarray(list(values) if isinstance(values, set | frozenset) else _unmasked(values))
    whole = given.dtype.kind in "iu" or (given.dtype.kind == "f" and (np.modf(given)[0] == 0).all())
    if given.size and not whole:
        raise ValueError(f"{name} must hold whole numbers, not {given.dtype} such as {given.flat[0]}")
    outside = (given < 0) | (given >= (np.inf if size is None else size)) if given.size else given
    if outside.any():
        allowed = "at least 0" if size is None else f"from 0 to {size - 1}, for {size} features"
        raise ValueError(f"{name} has the index {given[outside][0]}, but indices must be {allowed}")
    return given.astype(np.intp)
