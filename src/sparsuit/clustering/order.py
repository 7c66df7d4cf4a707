"""An order of the rows that depends only on their values, so that shuffling them changes no answer."""

import functools

import numpy as np
from scipy import sparse

from sparsuit._runtime.chunks import map_rows
from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.norms import row_norms
from sparsuit._runtime.types import Array, Matrix

# Points on one line have the same cosine but for rounding, which lies beyond these digits.
_DIGITS = 11


def own_order(points: Matrix, rows: Array, seed: int, hardware: Hardware) -> Array:
    """These rows, sorted by their angle to a random direction and then shuffled. Any leading part is a fair sample."""
    rng = np.random.default_rng(seed)
    measure = functools.partial(_keys, rng.standard_normal(points.shape[1]))
    keys = map_rows(measure, points, n_jobs=hardware.n_jobs, client=hardware.client)[rows]
    order = np.argsort(keys[:, 0])
    if not np.diff(keys[order, 0]).all():
        order = np.lexsort(keys.T[::-1])
    return rows[rng.permutation(order)]


def _keys(direction: Array, points: Matrix) -> Array:
    """The first ignores a point's sign and scale. The second breaks its ties."""
    along = points @ direction if sparse.issparse(points) else np.einsum("ij,j->i", points, direction)
    if (is_holed := np.isnan(along)).any():
        along[is_holed] = np.einsum("ij,j->i", np.nan_to_num(points[is_holed]), direction)
    return np.column_stack([np.round(np.abs(along) / np.maximum(row_norms(points), 1e-300), _DIGITS), along])
