"""Angles mean nothing when the origin is far from all the points. Then another is chosen."""

import numpy as np
from scipy import sparse

from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.subspaces import spread

# From this many radii away, all the cosines are within a thousandth of 1.
_FAR = 30.0
# The sample has about this many entries, and at least this many rows.
_ENTRIES, _ROWS = 1 << 21, 64


def nearer_origin(points: Matrix) -> Array | None:
    """The constant columns' values, if they outweigh the rest; the mean, if that is still far. Or None."""
    if sparse.issparse(points):
        return None
    sample = points[: max(_ENTRIES // points.shape[1], _ROWS)].astype(np.float64, copy=False)
    mean = sample.mean(axis=0)
    constants = np.where((sample == sample[0]).all(axis=0), sample[0], 0)
    radius, distance = np.sqrt(spread(sample, mean)), np.linalg.norm(mean - constants)
    if distance > _FAR * radius > 0:
        return mean
    return constants if np.linalg.norm(constants) > np.hypot(radius, distance) > 0 else None
