"""A dictionary as the kernels take it: real columns of unit norm, and the rough copies that a form needs."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import check_finite, dense
from sparsuit._runtime.chunks import run_chunks
from sparsuit._runtime.compiler.jit import kernel
from sparsuit._runtime.compiler.lanes import padded, padded_zeros
from sparsuit._runtime.compiler.pairs import ROWS_AT_ONCE
from sparsuit._runtime.compiler.rows import Rows, SparseRows
from sparsuit._runtime.norms import normalise_rows, unit_rows
from sparsuit._runtime.transpose import transpose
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
#: How a step finds every column's product with the residual. `batched/batch.py` describes them.
RESIDUAL, GRAM, PEAKS = 0, 1, 2
# A tile's side: large enough for BLAS, and small enough to share among threads.
_GRAM_TILE = 512
_NO_GRAM = np.zeros((0, 0))
_NO_ROUGH = np.zeros((0, 0), np.float32)
_NO_INTEGERS = np.zeros((0, 0), np.int16)


class NotFiniteError(ValueError):
    """A signal has a NaN or an infinity, or its norm overflows."""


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
    form: int = RESIDUAL
    has_exact_gram: bool = False


def make_dictionary(planes: list[Matrix], *, name: str = "A") -> Dictionary:
    """Normalise and lay out real matrices of one shape, (n_measurements, n_atoms)."""
    n_rows, n_atoms = planes[0].shape
    if n_atoms > MAX_ATOMS:
        raise ValueError(f"{name} has {n_atoms:,} atoms; the limit is {MAX_ATOMS:,}")
    stride = padded(n_atoms)
    if sparse.issparse(planes[0]):
        parts = [sparse.csr_array(plane.T) for plane in planes]
        for part in parts:
            part.resize((stride, n_rows))
        unit, norms = unit_rows(sparse.vstack(parts, "csr") if len(parts) > 1 else parts[0])
        dictionary = plain_dictionary(SparseRows.of(unit), norms, stride, int(np.diff(unit.indptr).max()))
        rough = SparseRows.of(unit.T, np.float32)
        dictionary = dictionary._replace(rough=rough, rough_squares=rough)
    else:
        columns = padded_zeros((len(planes) * stride, n_rows))
        for at, plane in zip(range(0, len(columns), stride), planes, strict=True):
            transpose(plane, columns[at : at + n_atoms, :n_rows])
        norms = np.empty(len(columns))
        normalise_rows(columns, norms)
        dictionary = plain_dictionary(columns, norms, stride, n_rows)
    if not np.isfinite(norms).all():
        check_finite(name, planes[0])
        raise ValueError(f"{name} has a column whose norm is too large for float64")
    return dictionary


def plain_dictionary(columns: Rows, norms: Array, stride: int, n_terms: int) -> Dictionary:
    """With no rough copies. No column has more than `n_terms` entries."""
    error = (n_terms + 4) * ROUNDING
    return Dictionary(columns, norms, stride, _NO_GRAM, _NO_ROUGH, _NO_ROUGH, _NO_INTEGERS, _NO_INTEGERS, error, error)


def as_matrix(dictionary: Dictionary) -> Matrix:
    """The columns, one a row, for NumPy or SciPy."""
    columns = dictionary.columns
    if not isinstance(columns, SparseRows):
        return columns
    shape = len(dictionary.norms), padded(len(dictionary.rough.starts) - 1)
    return sparse.csr_array((columns.values, columns.indices, columns.starts), shape)


def with_given_lengths(dictionary: Dictionary) -> Dictionary:
    """With every column divided by the longest one's norm, in place of its own."""
    columns, longest = dictionary.columns, dictionary.norms.max()
    lengths, norms = dictionary.norms / longest, longest * (dictionary.norms > 0)
    if isinstance(columns, SparseRows):
        scaled = columns._replace(values=columns.values * np.repeat(lengths, np.diff(columns.starts)))
        return dictionary._replace(columns=scaled, norms=norms)
    return dictionary._replace(
        columns=np.multiply(columns, lengths[:, None], out=padded_zeros(columns.shape)), norms=norms
    )


def with_rough(dictionary: Dictionary, *, masked: bool) -> Dictionary:
    """Add what a screen multiplies by, in place of the rounded columns."""
    if isinstance(rough := dictionary.rough, SparseRows):
        return dictionary._replace(rough_squares=rough._replace(values=rough.values**2)) if masked else dictionary
    rough = padded_zeros(dictionary.columns.shape[::-1], np.float32)
    transpose(dictionary.columns, rough)
    return dictionary._replace(
        rough=rough, rough_squares=rough**2 if masked else rough, rounded=_NO_INTEGERS, form=RESIDUAL
    )


def rounded_zeros(n_columns: int, length: int) -> Array:
    return padded_zeros((-(-n_columns // GROUP) * GROUP, length), np.int16)


def with_rounded(dictionary: Dictionary) -> Dictionary:
    rounded = rounded_zeros(*dictionary.columns.shape)
    round_scaled(dictionary.columns.reshape(-1), 1.0, rounded.reshape(-1))
    return dictionary._replace(rounded=rounded, form=PEAKS)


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

    def fill_tile(chunk: slice, _: Array) -> None:
        rows, others = pairs[chunk.start]
        tile = dense(source[rows] @ source[others].T)
        if exact:
            _set_symmetric(gram, rows, others, tile)
        integers = np.empty(tile.shape, np.int16)
        round_scaled(tile.ravel(), 1.0, integers.reshape(-1))
        _set_symmetric(rough_gram, rows, others, integers)

    seconds = min(n, _GRAM_TILE) ** 2 * source.shape[1] * 3e-11
    run_chunks(fill_tile, len(pairs), 1, n_jobs=n_jobs, seconds_each=seconds)
    error = GRAM_UNIT / 2 + (0 if exact or is_sparse else dictionary.product_error)
    return dictionary._replace(gram=gram, rough_gram=rough_gram, gram_error=error, form=GRAM, has_exact_gram=exact)


def _set_symmetric(matrix: Array, rows: slice, others: slice, tile: Array) -> None:
    matrix[rows, others] = tile
    if rows != others:
        transpose(tile, matrix[others, rows])


@kernel
def round_scaled(values: Array, scale: float, out: Array) -> None:
    """`scale * values`, which lie between -1 and 1, in 16-bit integers."""
    for i in range(len(values)):
        out[i] = np.int32(np.rint(min(max(values[i] * (scale * FULL_SCALE), -FULL_SCALE), FULL_SCALE)))
