"""Merge a graph's nodes, in turn, into one tree of clusters (Bonald, Charpentier, Galland and Hollocou, 2018).

Two clusters' closeness is the weight between them over the product of their volumes. Unlike a spectral cut, that
follows a long, curved cluster to its end.
"""

import heapq
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import inline, kernel
from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.spectral import renumber

# Of a list of links, or no cluster.
_END = -1
# Sums taken in another order differ by less than this share.
_TIE = 1e-9


class _Clusters(NamedTuple):
    """Each cluster is held by one of its nodes, and has its links in a linked list."""

    owners: Array  # a node nearer to the one that holds this node's cluster, or itself
    names: Array  # in the tree
    volumes: Array
    first_links: Array
    next_links: Array
    targets: Array
    weights: Array
    link_to: Array  # scratch: a cluster's one link to each other


def agglomerate(graph: Matrix) -> Array:
    """The merges in order, (n_nodes - 1, 2), as scikit-learn's `children_`: merge i makes node `n_nodes + i`."""
    n_nodes, starts = graph.shape[0], graph.indptr.astype(np.int64)
    is_linked, next_links = starts[:-1] < starts[1:], np.arange(1, graph.nnz + 1)
    next_links[starts[1:][is_linked] - 1] = _END
    clusters = _Clusters(
        np.arange(n_nodes),
        np.arange(n_nodes),
        graph.sum(axis=1, dtype=np.float64) + 1e-300,
        np.where(is_linked, starts[:-1], _END),
        next_links,
        graph.indices.astype(np.int64),
        graph.data.astype(np.float64),
        np.full(n_nodes, _END),
    )
    merges, closeness = np.empty((n_nodes - 1, 2), np.int64), np.zeros(n_nodes - 1)
    n_merges = _merge_linked(clusters, np.empty(n_nodes, np.int64), merges, closeness)

    # Pieces with no link between them are merged last, the two smallest each time.
    is_piece = clusters.owners == np.arange(n_nodes)
    pieces = sorted(zip(clusters.volumes[is_piece].tolist(), clusters.names[is_piece].tolist(), strict=True))
    for at in range(n_merges, n_nodes - 1):
        (volume, first), (other_volume, second) = heapq.heappop(pieces), heapq.heappop(pieces)
        merges[at] = first, second
        heapq.heappush(pieces, (volume + other_volume, n_nodes + at))
    return _by_height(merges, closeness)


@kernel
def _merge_linked(clusters: _Clusters, chain: Array, merges: Array, closeness: Array) -> int:
    """Follow closest neighbors until two are each other's, and merge them. Returns the number of merges.

    A merge brings no cluster closer to another, so the rest of the chain stays valid.
    """
    n_nodes, n_merges = len(chain), 0
    for start in range(n_nodes):
        chain[0], length = _holder(clusters, start), 1
        while length:
            last, before = chain[length - 1], chain[length - 2] if length > 1 else _END
            closest, highest = _closest(clusters, last, before)
            if closest == _END:
                break
            if closest != before:
                chain[length], length = closest, length + 1
                continue
            merges[n_merges, 0], merges[n_merges, 1] = clusters.names[closest], clusters.names[last]
            closeness[n_merges], clusters.names[closest] = highest, n_nodes + n_merges
            _absorb(clusters, closest, last)
            n_merges += 1
            length -= 2
            if length == 0:
                chain[0], length = _holder(clusters, start), 1
    return n_merges


@inline
def _holder(clusters: _Clusters, node: int) -> int:
    owners = clusters.owners
    while owners[node] != node:
        owners[node] = owners[owners[node]]
        node = owners[node]
    return node


@inline
def _closest(clusters: _Clusters, cluster: int, preferred: int) -> tuple[int, float]:
    """Its closest neighbor and their closeness. `preferred` wins a tie."""
    _join_links(clusters, cluster)
    closest, highest, link = _END, 0.0, clusters.first_links[cluster]
    while link != _END:
        other = clusters.targets[link]
        closeness = clusters.weights[link] / clusters.volumes[other] / clusters.volumes[cluster]
        closeness *= 1 + _TIE * (other == preferred)
        if closeness > highest:
            closest, highest = other, closeness
        clusters.link_to[other], link = _END, clusters.next_links[link]
    return closest, highest


@inline
def _join_links(clusters: _Clusters, cluster: int) -> None:
    """Leave it one link to each other cluster, noted in `link_to`."""
    link, kept = clusters.first_links[cluster], _END
    while link != _END:
        other, following = _holder(clusters, clusters.targets[link]), clusters.next_links[link]
        if clusters.link_to[other] != _END:
            clusters.weights[clusters.link_to[other]] += clusters.weights[link]
        elif other != cluster:
            clusters.link_to[other], clusters.targets[link] = link, other
            clusters.next_links[link], kept = kept, link
        link = following
    clusters.first_links[cluster] = kept


@inline
def _absorb(clusters: _Clusters, host: int, guest: int) -> None:
    link = clusters.first_links[guest]
    while clusters.next_links[link] != _END:
        link = clusters.next_links[link]
    clusters.next_links[link] = clusters.first_links[host]
    clusters.first_links[host], clusters.owners[guest] = clusters.first_links[guest], host
    clusters.volumes[host] += clusters.volumes[guest]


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
