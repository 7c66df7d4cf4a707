"""Weights for the links to each point's neighbors. They use ranks alone, so dense and sparse regions count alike."""

import numpy as np
from scipy import sparse

from sparsuit._runtime.compiler.jit import kernel
from sparsuit._runtime.types import Array, Matrix


def by_rank(cosines: Array) -> Array:
    """1, 1/2, 1/3 and so on. A neighbor at a right angle or more is none."""
    return (cosines > 0) / np.arange(1, cosines.shape[1] + 1)


def by_overlap(neighbors: Array, cosines: Array) -> Array:
    """The squared cosine between the two points' rows of `I + R + R'`, where R holds the weights by rank.

    A link within a cluster has neighbors in common. A stray one between clusters has few.
    """
    ranked = as_graph(neighbors, by_rank(cosines))
    lists = sparse.csr_array(ranked + ranked.T + sparse.eye_array(len(neighbors)))
    lengths = np.sqrt(lists.power(2).sum(axis=1))
    products = np.zeros(neighbors.shape)
    starts, columns, neighbors = (
        np.ascontiguousarray(each, np.int32) for each in (lists.indptr, lists.indices, neighbors)
    )
    _row_products(starts, columns, lists.data, neighbors, np.zeros(len(neighbors)), products)
    return (cosines > 0) * (products / lengths[:, None] / lengths[neighbors]) ** 2


def as_graph(neighbors: Array, weights: Array, n_targets: int | None = None) -> Matrix:
    n, count = neighbors.shape
    starts = np.arange(n + 1, dtype=np.int32) * count
    return sparse.csr_array((weights.flatten(), neighbors.flatten(), starts), (n, n_targets or n))


@kernel
def _row_products(starts: Array, columns: Array, values: Array, neighbors: Array, spread: Array, out: Array) -> None:
    for i in range(len(neighbors)):
        for at in range(starts[i], starts[i + 1]):
            spread[columns[at]] = values[at]
        for place, j in enumerate(neighbors[i]):
            for at in range(starts[j], starts[j + 1]):
                out[i, place] += values[at] * spread[columns[at]]
        for at in range(starts[i], starts[i + 1]):
            spread[columns[at]] = 0
