"""Subspace consensus: the alternative to a spectral cut, which the second paper names but does not specify.

A point and the features that it selected span a local estimate of its subspace. Estimates of one
subspace agree on which points fit them. The few that together fit the most points are kept, and
each is then merged with all the points that agree with it.
"""

import numpy as np

from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.judge import ridge_distances
from sparsuit.clustering.spectral import renumber

# Enough local estimates that even a small cluster has a good one.
_ESTIMATES_PER_CLUSTER, _LEAST_ESTIMATES = 20, 200
_RIDGE = np.array([1e-4])
# Limits for rounds that usually settle sooner.
_SWAP_ROUNDS, _MERGE_ROUNDS = 2, 20


def consensus(graph: Matrix, points: Array, n_clusters: int, *, seed: int) -> Array:
    """Labels for unit rows, whose selected features are their neighbors in the graph."""
    count = max(_LEAST_ESTIMATES, _ESTIMATES_PER_CLUSTER * n_clusters)
    seeds = np.random.default_rng(seed).permutation(len(points))[:count]
    local = [np.union1d(graph.indices[graph.indptr[point] : graph.indptr[point + 1]], point) for point in seeds]
    misfit = _misfit(points, local)

    kept = [-1] * n_clusters
    for place in list(range(n_clusters)) * (1 + _SWAP_ROUNDS):
        others = [estimate for at, estimate in enumerate(kept) if at != place and estimate >= 0]
        totals = np.minimum(misfit, misfit[others].min(axis=0, initial=np.inf)).sum(axis=1)
        totals[others] = np.inf
        kept[place] = int(totals.argmin())
    labels = misfit[kept].argmin(axis=0)
    labels[seeds[kept]] = np.arange(n_clusters)

    for _ in range(_MERGE_ROUNDS):
        moved = _misfit(points, [np.flatnonzero(labels == cluster) for cluster in range(n_clusters)]).argmin(axis=0)
        if (moved == labels).all() or len(np.unique(moved)) < n_clusters:
            break
        labels = moved
    return renumber(labels)


def _misfit(points: Array, sets: list[Array]) -> Array:
    return np.log([ridge_distances(points, members, _RIDGE)[0] for members in sets])
