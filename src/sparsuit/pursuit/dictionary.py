"""A dictionary as the kernels take it: real columns of unit norm, and perhaps their Gram matrix."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.blocks import run_blocks
from sparsuit._runtime.checks import check_finite, dense
from sparsuit._runtime.jit import inline, kernel
from sparsuit._runtime.lanes import padded, padded_zeros
from sparsuit._runtime.pairs import ROWS_AT_ONCE
from sparsuit._runtime.rows import Rows, SparseRows, dot, set_scaled
from sparsuit._runtime.types import Array, Matrix

#: Half the spacing of float32 at 1: the most that one rounding can lose, relatively.
ROUNDING = 2.0**-24
#: The screen holds atom numbers in float32.
MAX_ATOMS = 2**24
#: No Gram matrices are held beyond this.
GRAM_BYTES = 256 << 20
#: What 1 is in 16-bit integers. The rough Gram matrix's rows are most of what a large pursuit reads.
FULL_SCALE = 32767
GRAM_UNIT = 1 / FULL_SCALE
#: Rounded atoms come in groups of this many.
GROUP = 4 * ROWS_AT_ONCE
_GRAM_TILE, _STRIP = 512, 8
_COMPILED = tuple(map(np.dtype, "dfh"))
_NO_GRAM = np.zeros((0, 0))
_NO_ROUGH = np.zeros((0, 0), np.float32)
_NO_INTEGERS = np.zeros((0, 0), np.int16)


class Dictionary(NamedTuple):
    """An atom is one column, or one in each of several planes, which are then chosen together.

    Column `plane * stride + atom` is the atom's in that plane. Columns that only pad are zero.
    """

    columns: Rows  # float64, one column a row
    norms: Array  # what each column was divided by
    stride: int
    gram: Array  # float64, or empty
    rough: Rows  # float32, one measurement a row; or empty
    rough_squares: Rows  # its entries squared; only masks need them
    rough_gram: Array  # int16, or empty
    rounded: Array  # `columns` in int16, or empty
    product_error: float  # bounds the error of a unit vector times `rough`
    gram_error: float  # bounds the error of an entry of `rough_gram`


def make_dictionary(planes: list[Matrix], *, name: str = "A") -> Dictionary:
    """Normalise and lay out real matrices of one shape, (n_measurements, n_atoms)."""
    n_rows, n_atoms = planes[0].shape
    if n_atoms > MAX_ATOMS:
        raise ValueError(f"{name} has {n_atoms:,} atoms; the limit is {MAX_ATOMS:,}")
    stride = padded(n_atoms)
    columns: Rows
    rough: Rows
    if sparse.issparse(planes[0]):
        parts = [sparse.csr_array(plane.T) for plane in planes]
        for part in parts:
            part.resize((stride, n_rows))
        unit, norms = unit_rows(sparse.vstack(parts, "csr") if len(parts) > 1 else parts[0])
        columns, rough = SparseRows.of(unit), SparseRows.of(unit.T, np.float32)
        terms = int(np.diff(columns.starts).max())
    else:
        columns = padded_zeros((len(planes) * stride, n_rows))
        for at, plane in zip(range(0, len(columns), stride), planes, strict=True):
            _transpose(plane, columns[at : at + n_atoms, :n_rows])
        norms = np.empty(len(columns))
        _normalise_rows(columns, norms)
        rough, terms = _NO_ROUGH, n_rows
    if not np.isfinite(norms).all():
        check_finite(name, planes[0])
        raise ValueError(f"{name} has a column whose norm is too large for float64")
    error = (terms + 4) * ROUNDING
    return Dictionary(columns, norms, stride, _NO_GRAM, rough, rough, _NO_INTEGERS, _NO_INTEGERS, error, error)


def unit_rows(matrix: Matrix) -> tuple[Matrix, Array]:
    """A float64 copy with rows of unit norm, and the norms. Rows of zeros stay as they are."""
    if not sparse.issparse(matrix):
        unit, norms = padded_zeros(matrix.shape), np.empty(len(matrix))
        unit[:, : matrix.shape[1]] = matrix
        _normalise_rows(unit, norms)
        return unit[:, : matrix.shape[1]], norms
    csr = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    csr.sum_duplicates()
    norms = np.empty(csr.shape[0])
    _normalise_sparse_rows(csr.indptr.astype(np.int64), csr.data, norms)
    return csr, norms


def as_matrix(dictionary: Dictionary) -> Matrix:
    """The columns, one a row, for NumPy or SciPy."""
    columns = dictionary.columns
    if not isinstance(columns, SparseRows):
        return columns
    shape = len(dictionary.norms), padded(len(dictionary.rough.starts) - 1)
    return sparse.csr_array((columns.values, columns.indices, columns.starts), shape)


def with_rough(dictionary: Dictionary, *, masked: bool) -> Dictionary:
    """Add what a screen multiplies by, in place of the rounded columns."""
    if isinstance(rough := dictionary.rough, SparseRows):
        return dictionary._replace(rough_squares=rough._replace(values=rough.values**2)) if masked else dictionary
    rough = padded_zeros(dictionary.columns.shape[::-1], np.float32)
    _transpose(dictionary.columns, rough)
    return dictionary._replace(rough=rough, rough_squares=rough**2 if masked else rough, rounded=_NO_INTEGERS)


def with_rounded(dictionary: Dictionary) -> Dictionary:
    n_columns, length = dictionary.columns.shape
    rounded = padded_zeros((-(-n_columns // GROUP) * GROUP, length), np.int16)
    _round(dictionary.columns.reshape(-1), rounded.reshape(-1))
    return dictionary._replace(rounded=rounded)


def with_gram(dictionary: Dictionary, *, exact: bool, n_jobs: int | None) -> Dictionary:
    """Add the rough Gram matrix, and the float64 one if `exact`."""
    n = len(dictionary.norms)
    # An odd number of cache lines in a row keeps the rows in use from evicting each other.
    rough_gram = padded_zeros((n, (-(-n // 32) | 1) * 32), np.int16)
    gram = np.empty((n, n)) if exact else _NO_GRAM
    is_sparse = isinstance(dictionary.columns, SparseRows)
    source = as_matrix(dictionary) if exact or is_sparse else dictionary.rough.T
    tiles = [slice(at, min(at + _GRAM_TILE, n)) for at in range(0, n, _GRAM_TILE)]
    pairs = [(rows, others) for i, rows in enumerate(tiles) for others in tiles[i:]]

    def fill_tile(block: slice, _: Array) -> None:
        rows, others = pairs[block.start]
        tile = dense(source[rows] @ source[others].T)
        if exact:
            _set_symmetric(gram, rows, others, tile)
        integers = np.empty(tile.shape, np.int16)
        _round(tile.ravel(), integers.reshape(-1))
        _set_symmetric(rough_gram, rows, others, integers)

    seconds = min(n, _GRAM_TILE) ** 2 * source.shape[1] * 3e-11
    run_blocks(fill_tile, len(pairs), 1, n_jobs=n_jobs, seconds_each=seconds)
    error = GRAM_UNIT / 2 + (0 if exact or is_sparse else dictionary.product_error)
    return dictionary._replace(gram=gram, rough_gram=rough_gram, gram_error=error)


def realigned(dictionary: Dictionary) -> Dictionary:
    """A copy for kernels, of one that has travelled: its arrays arrive read-only, and at any address."""

    def fresh(field: Any) -> Any:
        if isinstance(field, SparseRows):
            return SparseRows(*map(np.array, field))
        if not isinstance(field, np.ndarray):
            return field
        copy = padded_zeros(field.shape, field.dtype.type)
        copy[:] = field
        return copy

    return Dictionary(*map(fresh, dictionary))


def _set_symmetric(matrix: Array, rows: slice, others: slice, tile: Array) -> None:
    matrix[rows, others] = tile
    if rows != others:
        _transpose(tile, matrix[others, rows])


def _transpose(source: Array, out: Array) -> None:
    """`out[:] = source.T`. NumPy takes three times as long, when that changes the order in memory."""
    if source.flags.c_contiguous and source.flags.aligned and source.dtype in _COMPILED:
        source = source.view()
        source.flags.writeable = False  # so that read-only input needs no kernel of its own
        _transpose_strips(source, out)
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


@inline
def safe_norm(vector: Array) -> float:
    """The norm of a padded vector, even where its squares would overflow or underflow."""
    return _safe_root(dot(vector, vector, len(vector)), vector)


@inline
def _safe_root(energy: float, vector: Array) -> float:
    if 1e-280 < energy < 1e280 or np.isnan(energy):
        return np.sqrt(energy)
    shift = 2.0**-600 if energy > 1 else 2.0**600
    energy = 0.0
    for value in vector:
        shifted = np.ldexp(value, -600 if shift < 1 else 600)
        energy += shifted * shifted
    return np.sqrt(energy) / shift


@kernel
def _round(values: Array, out: Array) -> None:
    for i in range(len(values)):
        out[i] = np.int32(np.rint(min(max(values[i] * FULL_SCALE, -FULL_SCALE), FULL_SCALE)))


@kernel
def _normalise_rows(rows: Array, norms: Array) -> None:
    for i in range(len(rows)):
        norm = safe_norm(rows[i])
        norms[i] = norm if not norm < 1e-300 else 0.0  # its reciprocal must be finite
        set_scaled(rows[i], rows[i], 1 / norm if norms[i] else 0.0, rows.shape[1])


@kernel
def _normalise_sparse_rows(starts: Array, values: Array, norms: Array) -> None:
    for i in range(len(norms)):
        row, energy = values[starts[i] : starts[i + 1]], 0.0
        for value in row:
            energy += value * value
        norm = _safe_root(energy, row)
        norms[i] = norm if not norm < 1e-300 else 0.0
        for at in range(len(row)):
            row[at] *= 1 / norm if norms[i] else 0.0
