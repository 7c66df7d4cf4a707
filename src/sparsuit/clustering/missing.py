"""Fill missing entries: first from one subspace for all the points, then from each cluster's."""

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.clustering.axes import principal_axes
from sparsuit.clustering.fit_subspaces import fit_subspaces
from sparsuit.clustering.subspaces import Subspace, Union

# The first fill need only bring each point near its cluster.
_MAX_RANK = 32
# Rounds of fitting and filling, and a relative change that ends them sooner.
_STEPS, _SETTLED = 8, 1e-6


def fill_together(points: Array) -> Array:
    observed = ~np.isnan(points)
    filled = np.where(observed, points, np.nansum(points, axis=0) / np.maximum(observed.sum(axis=0), 1))
    rank = int(min(_MAX_RANK, observed.sum(axis=1).mean() * 0.75, len(points) / 4))
    for _ in range(_STEPS):
        centre = filled.mean(axis=0)
        axes, energies = principal_axes(filled, rank, centre=centre)
        noise = max(np.sum((filled - centre) ** 2) - energies.sum(), 0) / (points.shape[1] - len(energies))
        together = Union([Subspace(axes, centre, noise / observed.mean() / energies)], affine=True, radius=1.0)
        filled = together.complete(points, np.zeros(len(points), int))
    return filled


def fill_by_cluster(points: Array, filled: Array, labels: Array, *, affine: bool | None, n_jobs: int | None) -> Array:
    """Fit, move each point to the subspace nearest its observed entries, fill, and repeat."""
    for _ in range(_STEPS):
        union = fit_subspaces(filled, labels, np.arange(len(labels)), affine=affine, n_jobs=n_jobs).union
        nearest = union.distances(points, n_jobs=n_jobs).argmin(axis=1)
        labels = nearest if len(np.unique(nearest)) == len(union.subspaces) else labels
        previous, filled = filled, union.complete(points, nearest)
        if np.linalg.norm(filled - previous) <= _SETTLED * np.linalg.norm(filled):
            break
    return filled
