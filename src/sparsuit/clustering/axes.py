"""The leading singular vectors of a dense or sparse matrix."""

import functools

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import dense
from sparsuit._runtime.chunks import map_rows, run_each
from sparsuit._runtime.types import Array, Matrix

# Squared singular values below this share of the largest are rounding.
_ROUNDING = 1e-14
# Enough for the strong axes. The weak ones need only be nearly right.
_POWER_STEPS = 2


def principal_axes(
    points: Matrix, rank: int, *, centre: Array | None = None, n_jobs: int | None = 1
) -> tuple[Array, Array]:
    """Up to `rank` axes as columns, and the energy of `points - centre` along each, falling."""
    n_points, n_features = points.shape
    if not sparse.issparse(points):
        points, centre = (points if centre is None else points - centre), None
        if n_features <= min(n_points, max(3 * rank, 1024)):
            parts = np.array_split(points, max(points.size >> 21, 1))
            return leading(functools.reduce(np.add, run_each(lambda part: part.T @ part, parts, n_jobs=n_jobs)), rank)
    shift = np.zeros(n_features) if centre is None else centre

    def times(matrix: Matrix, axes: Array) -> Array:
        axes = axes.astype(matrix.dtype, copy=False)
        return map_rows(lambda rows: rows @ axes, matrix, n_jobs=n_jobs) - shift @ axes

    def times_transposed(matrix: Matrix, weights: Array) -> Array:
        if sparse.issparse(matrix):
            product = matrix.T @ weights
            return product if centre is None else product - np.outer(centre, weights.sum(axis=0))
        weights = weights.astype(matrix.dtype, copy=False)
        return map_rows(lambda rows: rows @ weights, matrix.T, n_jobs=n_jobs)

    if n_points <= 3 * rank:
        gram, along = points @ points.T, points @ shift
        gram = (dense(gram)) - along - along[:, None] + shift @ shift
        weights, energies = leading(gram, rank)
        return times_transposed(points, weights / np.sqrt(energies)), energies

    # Iterate on the shorter side, where the vectors are cheaper to keep orthogonal.
    is_wide = n_points < n_features
    out, back = (times_transposed, times) if is_wide else (times, times_transposed)
    basis = np.random.default_rng(0).standard_normal((min(points.shape), min(rank + 10, *points.shape)))
    rough = points if sparse.issparse(points) else (points / (np.abs(points).max() or 1)).astype(np.float32)
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(back(rough, out(rough, basis)).astype(np.float64))[0]
    image = out(points, basis)
    rotation, energies = leading(image.T @ image, rank)
    return (image @ (rotation / np.sqrt(energies)) if is_wide else basis @ rotation), energies


def leading(gram: Array, rank: int) -> tuple[Array, Array]:
    energies, vectors = np.linalg.eigh(gram)
    count = min(rank, int((energies > _ROUNDING * energies.max(initial=0)).sum()))
    return np.ascontiguousarray(vectors[:, ::-1][:, :count]), energies[::-1][:count]
