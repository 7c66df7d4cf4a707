"""Spectral embeddings of a graph, and their rounding to labels."""

import numpy as np
from scipy import linalg, sparse

from sparsuit._runtime.norms import unit_rows
from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.eigen import leading_eigenvectors

# A limit. From the pivots' start, a few steps are usually enough.
_LLOYD_STEPS = 30


def embed(graph: Matrix, count: int, *, normalized: bool = True, seed: int) -> tuple[Array, Array]:
    """The Laplacian's `count` smallest eigenvalues, rising, and their vectors."""
    degrees = graph.sum(axis=1)
    if normalized:
        scale = 1 / np.sqrt(np.where(degrees > 0, degrees, 1))
        weights = graph.data * np.repeat(scale, np.diff(graph.indptr)) * scale[graph.indices]
        walk = sparse.csr_array((weights, graph.indices, graph.indptr), graph.shape)
    else:
        top = degrees.max() or 1.0
        walk = (graph + sparse.diags_array(top - degrees)).tocsr() / top
    values, vectors = leading_eigenvectors(walk, count, seed=seed)
    return np.maximum(1 - values, 0), vectors


def round_embedding(vectors: Array, *, normalized: bool = True) -> Array:
    """As many clusters as the embedding has columns, by k-means from the most distinct rows."""
    count = vectors.shape[1]
    if count == 2 and not normalized:  # the second paper's rule: the sign of the vector that is not constant
        sums = vectors.sum(axis=0)
        return renumber(vectors @ [sums[1], -sums[0]] > 0)
    anchors = linalg.qr(vectors.T, mode="r", pivoting=True, check_finite=False)[1][:count]
    left, _, right = np.linalg.svd(vectors[anchors].T)
    labels = np.abs(vectors @ (left @ right)).argmax(axis=1)
    labels[anchors] = np.arange(count)
    rows = unit_rows(vectors)[0] if normalized else vectors
    for _ in range(_LLOYD_STEPS):
        centres = indicator(labels) @ rows / np.bincount(labels)[:, None]
        moved = (rows @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        if (moved == labels).all() or not np.bincount(moved, minlength=count).all():
            break
        labels = moved
    return labels


def pool(partitions: list[Array], weights: list[float]) -> Array:
    """The spectral cut of a graph that links two points by how often these partitions put them together.

    It has as many clusters as the first. The others may leave points out, as -1.
    """
    parts = []
    for labels, weight in zip(partitions, weights, strict=True):
        members = indicator(labels + 1).tocsr()[1:]
        parts.append(sparse.diags_array(np.sqrt(weight / np.maximum(members.sum(axis=1), 1))) @ members)
    joined, count = sparse.vstack(parts), partitions[0].max() + 1
    gram = (joined @ joined.T).toarray()
    values, vectors = linalg.eigh(gram, subset_by_index=(len(gram) - count, len(gram) - 1))
    return round_embedding(joined.T @ (vectors / np.sqrt(values)))


def indicator(labels: Array, count: int | None = None) -> Matrix:
    """(n_clusters, n_points), with a 1 where the point is in the cluster."""
    shape = count or labels.max() + 1, len(labels)
    return sparse.csc_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)), shape)


def links_between(graph: Matrix, labels: Array) -> Array:
    """The total weight between each pair of clusters."""
    count = labels.max() + 1
    pairs = np.repeat(labels, np.diff(graph.indptr)) * count + labels[graph.indices]
    return np.bincount(pairs, graph.data, count * count).reshape(count, count)


def leakage(links: Array) -> float:
    """The normalised cut, per cluster: the mean share of a cluster's weight that leaves it."""
    return float(1 - np.mean(np.diag(links) / np.maximum(links.sum(axis=1), 1e-300)))


def renumber(labels: Array) -> Array:
    """Labels from 0, in order of first appearance."""
    _, firsts, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[inverse]
