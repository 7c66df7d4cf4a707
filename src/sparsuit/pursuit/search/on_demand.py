"""A dictionary for one search, which copies a column in float64 only when it is first needed.

A search reads a few hundred columns exactly. Copying them all takes longer than the search does.
"""

import mmap
from typing import Literal, NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import inline, kernel, read_only
from sparsuit._runtime.compiler.lanes import padded, padded_zeros
from sparsuit._runtime.compiler.rows import dense_or
from sparsuit._runtime.types import Array, Matrix
from sparsuit.pursuit.dictionary import FULL_SCALE, Dictionary, make_dictionary, plain_dictionary, rounded_zeros

# A smaller matrix is copied whole, into memory that is already mapped.
_LEAST_ENTRIES = 1 << 18
# Sums of squares in this range have neither overflowed nor lost digits.
_LEAST_ENERGY, _MOST_ENERGY = 1e-280, 1e280
# Rows and columns of a tile that is transposed in cache. Its rows make one cache line of each rounded column.
_TILE_ROWS, _TILE_COLUMNS = 32, 512


class Source(NamedTuple):
    """The user's matrix: entry (i, j) is `values[i * row_step + j * column_step]`."""

    values: Array
    n_rows: int
    row_step: int
    column_step: int
    is_missing: Array  # for each column; empty if none is


NO_SOURCE = Source(read_only(np.zeros(0)), 0, 0, 0, np.zeros(0, np.bool_))


def on_demand(matrix: Matrix) -> tuple[Dictionary, Source] | None:
    """The dictionary, with its rounded copy. None for a matrix that is small, or needs a careful copy."""
    if not isinstance(matrix, np.ndarray) or matrix.dtype != np.float64 or matrix.size < _LEAST_ENTRIES:
        return None
    if not (matrix.flags.forc and matrix.flags.aligned):
        return None
    n_rows, n_columns = matrix.shape
    energies, rounded = np.zeros(padded(n_columns)), rounded_zeros(padded(n_columns), n_rows)
    if matrix.flags.c_contiguous:
        tile = padded_zeros((_TILE_ROWS // 2, _TILE_COLUMNS + 1), np.int32)
        _round_by_rows(read_only(matrix), energies, np.empty(n_columns), tile, rounded.view(np.int32))
    else:
        _round_by_columns(read_only(matrix.T), energies, rounded)
    if not ((energies[:n_columns] > _LEAST_ENERGY) & (energies[:n_columns] < _MOST_ENERGY)).all():
        return None
    # NumPy would ask for huge pages, and then each column that is touched would have 2 MB cleared.
    columns = np.ndarray((len(energies), padded(n_rows)), buffer=mmap.mmap(-1, 8 * len(energies) * padded(n_rows)))
    dictionary = plain_dictionary(columns, np.sqrt(energies), len(energies), n_rows)._replace(rounded=rounded)
    row_step, column_step = (step // 8 for step in matrix.strides)
    return dictionary, Source(read_only(matrix.ravel("K")), n_rows, row_step, column_step, energies > 0)


def completed(dictionary: Dictionary, source: Source) -> Dictionary:
    """With every column."""
    if not source.is_missing.any():
        return dictionary
    order: Literal["C", "F"] = "C" if source.column_step == 1 else "F"
    return make_dictionary([source.values.reshape((source.n_rows, -1), order=order)])


@inline
def fetch(source: Source, dictionary: Dictionary, feature: int) -> None:
    if len(source.is_missing) and source.is_missing[feature]:
        source.is_missing[feature] = False
        _copy_column(dictionary.columns, source, feature, 1 / dictionary.norms[feature])


@dense_or(lambda *_: None)
def _copy_column(columns: Array, source: Source, column: int, scale: float) -> None:
    for row in range(source.n_rows):
        columns[column, row] = source.values[row * source.row_step + column * source.column_step] * scale


@inline
def _nearest(value: float) -> np.int32:
    return np.int32(np.rint(value))


@kernel
def _round_by_columns(columns: Array, energies: Array, rounded: Array) -> None:
    for j in range(len(columns)):
        column, out, energy = columns[j], rounded[j], 0.0
        for i in range(len(column)):
            energy += column[i] * column[i]
        energies[j], scale = energy, FULL_SCALE / np.sqrt(energy)
        for i in range(len(column)):
            out[i] = _nearest(column[i] * scale)


@kernel
def _round_by_rows(rows: Array, energies: Array, scales: Array, tile: Array, pairs: Array) -> None:
    """`pairs` holds the rounded columns, two entries in each 32-bit integer."""
    n_rows, n_columns = rows.shape
    for row in rows:
        for j in range(n_columns):
            energies[j] += row[j] * row[j]
    for j in range(n_columns):
        scales[j] = FULL_SCALE / np.sqrt(energies[j])

    for top in range(0, n_rows, _TILE_ROWS):
        n_pairs = (min(_TILE_ROWS, n_rows - top) + 1) // 2
        for left in range(0, n_columns, _TILE_COLUMNS):
            own = scales[left : left + _TILE_COLUMNS]
            for pair in range(n_pairs):
                at, out = top + 2 * pair, tile[pair]
                even, odd = rows[at][left:], rows[min(at + 1, n_rows - 1)][left:]
                shift = np.int32(1 << 16 if at + 1 < n_rows else 0)
                for j in range(len(own)):
                    out[j] = (_nearest(even[j] * own[j]) & 0xFFFF) | (_nearest(odd[j] * own[j]) * shift)
            for j in range(len(own)):
                out = pairs[left + j][top // 2 :]
                for pair in range(n_pairs):
                    out[pair] = tile[pair, j]
