"""Check a graph that the user has built."""

import numpy as np

from sparsuit._runtime.checks import check_finite, dense
from sparsuit._runtime.types import Matrix

# Enough points to tell distances from affinities, and few enough to multiply their matrix at once.
_SAMPLE_POINTS = 300
# The root of a squared distance that was rounded in float32 can be this share of the largest, where it should be 0.
_ROUNDED_ZERO = 0.01


def check_affinity(X: Matrix) -> None:
    if X.shape[0] != X.shape[1]:
        raise ValueError(f"a precomputed affinity must be square, but its shape is {X.shape}")
    check_finite("X", X)
    if X.min() < 0:
        raise ValueError(f"Negative values in data: a precomputed affinity must be at least 0, but has {X.min()}")
    if _holds_distances(X):
        raise ValueError(
            "X looks like a matrix of distances, but a precomputed affinity must be large for similar points; "
            "pass np.exp(-(X / X.mean()) ** 2), or the points themselves"
        )


def _holds_distances(X: Matrix) -> bool:
    """Whether the diagonal is zero, and the matrix is mainly negative definite once it is centred.

    Centred squared distances are -2 times the points' Gram matrix (Schoenberg), whereas clusters give an affinity
    large positive eigenvalues. The sum of the cubed eigenvalues, trace(B^3), takes the sign of the large ones.
    """
    rows = np.unique(np.linspace(0, X.shape[0] - 1, _SAMPLE_POINTS).astype(int))
    sample = dense(X[rows][:, rows]).astype(np.float64)
    sample = np.maximum(sample, sample.T) / (sample.max() or 1)  # one triangle may be given
    if 2 * np.count_nonzero(sample) <= sample.size or sample.diagonal().max() > _ROUNDED_ZERO:
        return False
    np.fill_diagonal(sample, sample.sum(axis=1) / (len(rows) - 1))  # zeros there would lower every eigenvalue
    centred = sample - sample.mean(axis=0) - sample.mean(axis=1, keepdims=True) + sample.mean()
    return bool(np.vdot(centred @ centred, centred) < -1e-9)
