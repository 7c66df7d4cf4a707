"""Points on a union of subspaces."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsuit._runtime.types import Array


def union_of_subspaces(
    n_subspaces: int = 5,
    dimension: int | Sequence[int] = 5,
    n_features: int = 50,
    n_points: int | Sequence[int] = 100,
    *,
    noise: float = 0.0,
    offset: float = 0.0,
    outliers: float = 0.0,
    missing: float = 0.0,
    random_state: Any = 0,
) -> tuple[Array, Array]:
    """Points spread evenly over the unit spheres of random subspaces, in random order, and their labels.

    Parameters
    ----------
    dimension, n_points : int, or one for each subspace
    noise : float
        The typical norm of the Gaussian noise on a point.
    offset : float
        How far each subspace is moved from the origin, which makes it affine. Its points are then Gaussian.
    outliers : float
        The share of all points that are random unit vectors, labelled -1.
    missing : float
        The share of entries that are NaN.
    """
    rng = np.random.default_rng(random_state)
    sizes = np.broadcast_to(n_points, n_subspaces)
    clusters = []
    for rank, size in zip(np.broadcast_to(dimension, n_subspaces), sizes, strict=True):
        basis = np.linalg.qr(rng.standard_normal((n_features, rank)))[0]
        coef = rng.standard_normal((size, rank)) / np.sqrt(rank) if offset else _on_sphere(size, rank, rng)
        clusters.append(coef @ basis.T + offset * _on_sphere(1, n_features, rng))
    n_outliers = round(sizes.sum() * outliers / (1 - outliers))
    points = np.vstack([*clusters, _on_sphere(n_outliers, n_features, rng)])
    labels = np.concatenate([np.repeat(np.arange(n_subspaces), sizes), np.full(n_outliers, -1)])
    order = rng.permutation(len(points))
    points += noise / np.sqrt(n_features) * rng.standard_normal(points.shape)
    points[rng.random(points.shape) < missing] = np.nan
    return points[order], labels[order]


def _on_sphere(n_points: int, dimension: int, rng: np.random.Generator) -> Array:
    points = rng.standard_normal((n_points, dimension))
    return points / np.linalg.norm(points, axis=1, keepdims=True)
