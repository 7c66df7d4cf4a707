"""The spectral cut, made safe for graphs that fall into pieces.

Each stray fragment takes an eigenvector from a real cluster. So fragments are set aside, the rest
is cut, and then all the pieces are merged by how well one's subspace fits another's points.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.judge import ridge_distances
from sparsuit.clustering.spectral import embed, indicator, renumber, round_embedding
from sparsuit.clustering.view import View

# A piece with at most this share of an average cluster's points is a fragment.
_FRAGMENT_SHARE = 0.1
# A link this much weaker than the best at both its ends does not hold a piece on.
_FAINT = 1e-2
# Each round sets aside the fragments that the last cut found, and costs an eigendecomposition.
_MAX_ROUNDS = 8
_STARTS = 4  # of k-means
# Pieces are compared by subspaces with this ridge, fitted to at most this many points. Rough ones are enough.
_MERGE_RIDGE = np.array([1e-3])
_MERGE_SAMPLE = 100


class Cut(NamedTuple):
    labels: Array
    next_eigenvalue: float  # how hard the clusters would be to cut further


def spectral_cut(graph: Matrix, n_clusters: int, view: View | None, *, normalized: bool = True, seed: int) -> Cut:
    """Without a view, fragments join the cluster that they link to most, or else the largest."""
    n = graph.shape[0]
    n_components, pieces = sparse.csgraph.connected_components(_without_faint_links(graph), directed=False)
    tiny = max(_FRAGMENT_SHARE * n / n_clusters, 2) if n >= 6 * n_clusters else 0
    if view is None and n_components == n_clusters:
        tiny = 0
    core = np.flatnonzero(np.bincount(pieces)[pieces] > tiny)
    next_eigenvalue = 0.0
    for _ in range(_MAX_ROUNDS):
        if len(core) < max(n / 2, n_clusters) or (
            n_components > n_clusters and len(np.unique(pieces[core])) > n_clusters
        ):
            break
        inner = graph if len(core) == n else graph[core][:, core]
        values, vectors = embed(inner, min(n_clusters + 1, len(core)), normalized=normalized, seed=seed)
        labels, next_eigenvalue = round_embedding(vectors[:, :n_clusters], normalized=normalized), values[-1]
        is_stray = np.bincount(labels)[labels] <= tiny
        if len(core) == n and not is_stray.any():
            return Cut(labels, next_eigenvalue)
        pieces[core] = pieces.max() + 1 + labels
        if not is_stray.any():
            break
        core, n_components = core[~is_stray], 0
    labels = _merge_pieces(renumber(pieces), n_clusters, graph, view)
    return Cut(labels, next_eigenvalue)


def k_means(view: View, n_clusters: int, seed: int) -> Array:
    """The plain method, on an affine view's centred points."""
    from sklearn.cluster import KMeans

    centred = view.points[:, :-1] / view.points[:, -1:]
    if not centred.size:
        return np.zeros(len(view), np.intp)
    return renumber(
        KMeans(n_clusters, n_init=_STARTS, random_state=seed).fit_predict(centred, sample_weight=view.n_copies)
    )


def _without_faint_links(graph: Matrix) -> Matrix:
    strongest = graph.max(axis=1).toarray()
    weaker_end = np.minimum(np.repeat(strongest, np.diff(graph.indptr)), strongest[graph.indices])
    firm = sparse.csr_array((graph.data > _FAINT * weaker_end, graph.indices.copy(), graph.indptr.copy()), graph.shape)
    firm.eliminate_zeros()
    return firm


def _merge_pieces(pieces: Array, n_clusters: int, graph: Matrix, view: View | None) -> Array:
    sizes = np.bincount(pieces)
    if len(sizes) <= n_clusters:
        return pieces
    hosts = np.argsort(-sizes, kind="stable")[: n_clusters if view is None else 4 * n_clusters + 20]
    if view is None:
        cost = -(indicator(pieces) @ graph @ indicator(pieces).tocsr()[hosts].T).toarray()
    else:
        cost = _misfit(pieces, hosts, view.whitened(0))
    choice = cost.argmin(axis=1)
    choice[hosts] = np.arange(len(hosts))

    cost = cost[hosts] - np.diag(cost[hosts])[:, None]
    group = np.arange(len(hosts))
    np.fill_diagonal(cost, np.inf)
    for _ in range(len(hosts) - n_clusters):
        guest, host = np.unravel_index(cost.argmin(), cost.shape)
        cost[group[host]] += cost[guest]
        cost[guest] = np.inf
        group[group == guest] = group[host]
    return renumber(group[choice[pieces]])


def _misfit(pieces: Array, hosts: Array, points: Array) -> Array:
    """(n_pieces, n_hosts): the squared distances of a piece's points from a host's subspace, summed."""
    in_piece, rough = indicator(pieces), points.astype(np.float32)
    columns = []
    for host in hosts:
        members = np.flatnonzero(pieces == host)
        members = members[:: -(-len(members) // _MERGE_SAMPLE)]
        columns.append(in_piece @ ridge_distances(points, members, _MERGE_RIDGE, rough=rough)[0] ** 2)
    return np.column_stack(columns)
