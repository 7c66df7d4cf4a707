"""Norms that neither overflow nor underflow, and rows divided by them."""

import math

import numpy as np
from scipy import sparse

from sparsuit._runtime.compiler.jit import inline, kernel
from sparsuit._runtime.compiler.lanes import padded_zeros
from sparsuit._runtime.compiler.rows import dot, set_scaled
from sparsuit._runtime.types import Array, Matrix

# A smaller norm counts as zero, since its reciprocal must be finite.
_LEAST_NORM = 1e-300


def unit_rows(matrix: Matrix) -> tuple[Matrix, Array]:
    """A float64 copy with rows of unit norm, and the norms. Rows of zeros stay as they are."""
    if not sparse.issparse(matrix):
        unit, norms = padded_zeros(matrix.shape), np.empty(len(matrix))
        unit[:, : matrix.shape[1]] = matrix
        normalise_rows(unit, norms)
        return unit[:, : matrix.shape[1]], norms
    csr = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    csr.sum_duplicates()
    norms = np.empty(csr.shape[0])
    _normalise_sparse_rows(csr.indptr.astype(np.int64), csr.data, norms)
    return csr, norms


def column_norms(matrix: Matrix) -> Array:
    """Of a real or complex matrix."""
    parts = (matrix.real, matrix.imag) if matrix.dtype.kind == "c" else (matrix,)
    return np.hypot.reduce([unit_rows(part.T)[1] for part in parts])


def energy_of(values: Array) -> float:
    """The sum of the squared magnitudes."""
    return float(np.vdot(values, values).real)


def binary_scale(values: Array) -> float:
    """The power of two at or below the largest magnitude. Dividing by it is exact."""
    return float(2.0 ** (np.frexp(float(np.abs(values).max()) or 1.0)[1] - 1))


@inline
def safe_norm(vector: Array) -> float:
    """The norm of a padded vector, even where its squares would overflow or underflow."""
    return _safe_root(dot(vector, vector, len(vector)), vector)


@inline
def safe_scale(norm: float) -> float:
    """A power of two to divide a signal by. Most stay as they are, so that exact data gives exact coefficients."""
    return 1.0 if 1e-3 < norm < 1e3 else math.ldexp(0.5, max(math.frexp(norm)[1], -1000))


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
def normalise_rows(rows: Array, norms: Array) -> None:
    for i in range(len(rows)):
        norm = safe_norm(rows[i])
        norms[i] = 0.0 if norm < _LEAST_NORM else norm
        set_scaled(rows[i], rows[i], 1 / norm if norms[i] else 0.0, rows.shape[1])


@kernel
def _normalise_sparse_rows(starts: Array, values: Array, norms: Array) -> None:
    for i in range(len(norms)):
        row, energy = values[starts[i] : starts[i + 1]], 0.0
        for value in row:
            energy += value * value
        norm = _safe_root(energy, row)
        norms[i] = 0.0 if norm < _LEAST_NORM else norm
        for at in range(len(row)):
            row[at] *= 1 / norm if norms[i] else 0.0


def row_norms(points: Matrix) -> Array:
    """In float64. Missing entries count as zero."""
    points = abs(points) if points.dtype.kind == "c" else points
    if sparse.issparse(points):
        return np.sqrt(points.astype(np.float64).power(2).sum(axis=1))
    squares = np.einsum("ij,ij->i", points, points, dtype=np.float64)
    holed = np.isnan(squares)
    squares[holed] = np.nansum(np.square(points[holed], dtype=np.float64), axis=1)
    return np.sqrt(squares)
