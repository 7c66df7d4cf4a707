"""Merge a graph's nodes, in turn, into one tree of clusters (Bonald, Charpentier, Galland and Hollocou, 2018).

Two clusters' closeness is the weight between them over the product of their volumes. Unlike a spectral cut, that
follows a long, curved cluster to its end.
"""

import numpy as np
from scipy import sparse

from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.spectral import renumber


def agglomerate(graph: Matrix) -> Array:
    """The merges in order, (n_nodes - 1, 2), as scikit-learn's `children_`: merge i makes node `n_nodes + i`.

    A merge brings no cluster closer to another. So all the pairs that are each other's closest can merge at once.
    """
    n_nodes = graph.shape[0]
    links = graph.tocoo()
    rows, columns, weights = links.row, links.col, links.data
    volumes, names = np.bincount(rows, weights, n_nodes) + 1e-300, np.arange(n_nodes)
    merges, heights, n_named = [np.zeros((0, 2), int)], [np.zeros(0)], n_nodes
    while len(names) > 1:
        is_between = (rows != columns) & (weights > 0)
        joined = sparse.csr_array((weights[is_between], (rows[is_between], columns[is_between])), (len(names),) * 2)
        rows, columns, weights = np.repeat(np.arange(len(names)), np.diff(joined.indptr)), joined.indices, joined.data
        first, second, closeness = _closest_pairs(joined, rows, volumes)
        merges.append(np.column_stack([names[first], names[second]]))
        heights.append(closeness)
        names[first] = n_named + np.arange(len(first))
        n_named += len(first)
        is_kept = np.ones(len(names), bool)
        is_kept[second] = False
        place = np.cumsum(is_kept) - 1
        place[second] = place[first]
        rows, columns, names, volumes = place[rows], place[columns], names[is_kept], np.bincount(place, volumes)
    return _by_height(np.vstack(merges), np.concatenate(heights))


def _closest_pairs(links: Matrix, rows: Array, volumes: Array) -> tuple[Array, Array, Array]:
    """With no links left, the two smallest clusters."""
    if not links.nnz:
        first, second = np.argsort(volumes, kind="stable")[:2, None]
        return first, second, np.zeros(1)
    closeness = links.data / volumes[rows] / volumes[links.indices]
    linked, nodes = np.flatnonzero(np.diff(links.indptr)), np.arange(len(volumes))
    highest, partners = np.zeros(len(volumes)), nodes.copy()
    highest[linked] = np.maximum.reduceat(closeness, links.indptr[linked])
    is_best = closeness == highest[rows]
    partners[rows[is_best][::-1]] = links.indices[is_best][::-1]  # the first of any ties
    first = np.flatnonzero((partners[partners] == nodes) & (partners > nodes))
    first = first if len(first) else highest.argmax(keepdims=True)  # rounding can make a circle
    return first, partners[first], highest[first]


def _by_height(merges: Array, closeness: Array) -> Array:
    n_nodes, closeness = len(merges) + 1, np.append(np.full(len(merges) + 1, np.inf), closeness).tolist()
    for at, (first, second) in enumerate(merges.tolist(), start=n_nodes):  # rounding may put a merge before its parts
        closeness[at] = min(closeness[at], closeness[first], closeness[second])
    order = np.argsort(-np.array(closeness), kind="stable")
    return np.argsort(order)[merges[order[n_nodes:] - n_nodes]]


def cut_tree(merges: Array, n_clusters: int) -> Array:
    n_nodes = len(merges) + 1
    roots = np.arange(2 * n_nodes - 1)
    roots[merges[: n_nodes - n_clusters]] = np.arange(n_nodes, 2 * n_nodes - n_clusters)[:, None]
    while (roots[roots] != roots).any():
        roots = roots[roots]
    return renumber(roots[:n_nodes])
