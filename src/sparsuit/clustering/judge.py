"""Score a partition without labels: do its clusters' subspaces tell left-out points apart?"""

import functools

import numpy as np

from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.axes import leading, principal_axes
from sparsuit.clustering.spectral import leakage, links_between
from sparsuit.clustering.subspaces import silhouettes
from sparsuit.clustering.view import View

# What an indistinct cluster costs, in nats of score, for each time that it would fit into an average one.
_SIZE_WEIGHT = 0.35
# A separation s on unwhitened points is worth `(s / _SURE)^2` nats more. Only true subspaces get s much above 1.
_SURE, _MOST_SEPARATION = 4.0, 6.0
# Whitening mostly raises noise if the directions beyond its own hold less than this share of the energy.
_THIN = 1e-3
# A cut that severs less than this share of one point's links is as good as clean.
_LEAST_CUT = 0.02
# A ridge stands in for a dimension: directions with less variance than it are left out.
_RIDGES = 10.0 ** np.array([-8, -6, -5, -4, -3, -2, -1])
# Whitening stops a few strong directions that all clusters share, such as lighting, from deciding.
_WHITENING_PER_CLUSTER = 6
# float32 cannot measure a smaller squared distance.
_ROUGH_LIMIT = 1e-4
# Enough points to build the candidates' graphs, and to compare their cuts; but at least so many for each cluster.
_SAMPLE, _JUDGED, _POINTS_EACH = 4000, 1200, 30
# For the distances of clusters that were judged before.
_MEMORY = 128 << 20


def sample_size(n_clusters: int) -> int:
    return max(_SAMPLE, _POINTS_EACH * n_clusters)


def ridge_distances(points: Array, members: Array, ridges: Array, *, rough: Array | None = None) -> Array:
    """(n_ridges, n_points): how badly the members explain each unit row. A member does not explain itself.

    `rough` is `points` in float32, which serves for the others unless one lies too close for it.
    """
    axes, energies = principal_axes(points[members], points.shape[1])
    return _distances(points, points if rough is None else rough, members, axes, energies, ridges)


def _from_gram(gram: Array, members: Array) -> Array:
    """The same from the points' inner products, which is faster for fewer members than dimensions."""
    vectors, energies = leading(gram[np.ix_(members, members)], len(members))
    products = gram[members].T
    return _distances(products, products.astype(np.float32), members, vectors / np.sqrt(energies), energies, _RIDGES)


def _distances(points: Array, rough: Array, members: Array, axes: Array, energies: Array, ridges: Array) -> Array:
    penalties = ridges[:, None] * len(members)

    def misfit_of(rows: Array) -> Array:
        weights = (energies / (energies + penalties)).astype(rows.dtype)
        along = rows @ axes.astype(rows.dtype)
        return np.maximum(1 - weights @ np.square(along, out=along).T, 1e-15)

    misfit = misfit_of(rough)
    is_close = misfit[0] < _ROUGH_LIMIT
    is_close[members] = False
    misfit[:, is_close] = misfit_of(points[is_close])
    own = misfit_of(points[members])
    misfit[:, members] = own / np.maximum(1 - own / penalties, 1e-9)  # leaving one out, in closed form
    return np.sqrt(misfit, dtype=np.float32)


class Judge:
    """A point's silhouette is (b - a) / (b + a), for distances a to its own cluster and b to the next.

    A partition's *separation* is their mean over the root of their deviation. A cut through one cloud leaves some near
    zero, so it has little. A few strays against all the rest have much, so a small cluster is charged for its size,
    unless its own points' silhouettes show it to be real.
    """

    def __init__(self, view: View, n_clusters: int, *, sample: int = _JUDGED, whitens: bool = True) -> None:
        self.n_judged = min(len(view), max(sample, _POINTS_EACH * n_clusters))
        points = view.whitened(whitens * _WHITENING_PER_CLUSTER * n_clusters, self.n_judged)
        # Moves change a few clusters, and candidates share many.
        capacity = _MEMORY // (4 * len(_RIDGES) * self.n_judged)
        gram = points @ points.T if 2 * self.n_judged < n_clusters * points.shape[1] else None
        measure = functools.partial(_from_packed, points, points.astype(np.float32), gram)
        self._remembered = functools.lru_cache(capacity)(measure)

    def score(self, labels: Array) -> float:
        return self.assess(labels)[0]

    def assess(self, labels: Array) -> tuple[float, float]:
        """The score, and the separation that it starts from."""
        silhouettes, judged = self.distances(labels)[1], labels[: self.n_judged]
        sizes = np.maximum(np.bincount(judged, minlength=labels.max() + 1), 1)
        doubts = 1 - np.maximum(np.bincount(judged, silhouettes, len(sizes)) / sizes, 0)
        smallness = np.sum(doubts * np.maximum(sizes.mean() / sizes - 1, 0)) / np.sqrt(len(sizes))
        separation = max(float(_separation(silhouettes)), 1e-9)
        return separation * float(np.exp(-_SIZE_WEIGHT * smallness)), separation

    def distances(self, labels: Array) -> tuple[Array, Array]:
        """At the best ridge: distances, (n_clusters, n_judged), and silhouettes."""
        judged = labels[: self.n_judged]
        own, other = np.full((2, len(_RIDGES), len(judged)), np.finfo(np.float32).max / 4, np.float32)
        by_cluster = []
        for is_member in judged == np.arange(labels.max() + 1)[:, None]:
            by_cluster.append(self._remembered(np.packbits(is_member).tobytes()))
            np.copyto(own, by_cluster[-1], where=is_member)
            np.minimum(other, by_cluster[-1], out=other, where=~is_member)
        by_ridge = silhouettes(own, other) if judged.any() else np.zeros_like(own)
        best = int(_separation(by_ridge).argmax())
        return np.array([each[best] for each in by_cluster]), by_ridge[best]


class Panel:
    """A candidate's merit is `score * exp((separation / _SURE)^2) * log(1 + clarity)`.

    The judge knows only subspaces, so the graph has a say too. But a subspace may hold clumps that its graph parts
    very cleanly. So clarity counts by its logarithm, and a high separation like the tail of a Gaussian.
    """

    def __init__(self, view: View, n_clusters: int) -> None:
        self.judge = Judge(view, n_clusters)
        is_thin = view.share_beyond(_WHITENING_PER_CLUSTER * n_clusters) < _THIN
        self._plain = Judge(view, n_clusters, whitens=False) if is_thin else None

    def merit(self, graph: Matrix, labels: Array, next_eigenvalue: float) -> float:
        score, separation = self.judge.assess(labels)
        if self._plain:
            separation = max(separation, self._plain.assess(labels)[1])
        sureness = np.exp((min(separation, _MOST_SEPARATION) / _SURE) ** 2)
        return float(score * sureness * np.log1p(clarity(graph, labels, next_eigenvalue)))


def clarity(graph: Matrix, labels: Array, next_eigenvalue: float) -> float:
    """`next_eigenvalue / leakage`: how much easier the graph is to cut between these clusters than within them."""
    return (next_eigenvalue + _least_leakage(labels)) / padded_leakage(graph, labels)


def padded_leakage(graph: Matrix, labels: Array) -> float:
    return leakage(links_between(graph, labels)) + _least_leakage(labels)


def _least_leakage(labels: Array) -> float:
    """A clean cut round a few points may be luck, and one round many is not."""
    return float(np.mean(_LEAST_CUT / np.maximum(np.bincount(labels), 1)))


def _from_packed(points: Array, rough: Array, gram: Array | None, is_member: bytes) -> Array:
    members = np.flatnonzero(np.unpackbits(np.frombuffer(is_member, np.uint8)))
    if not len(members):
        return np.ones((len(_RIDGES), len(points)), np.float32)
    if gram is not None and len(members) < points.shape[1]:
        return _from_gram(gram, members)
    return ridge_distances(points, members, _RIDGES, rough=rough)


def _separation(silhouettes: Array) -> Array:
    return silhouettes.mean(axis=-1) / np.sqrt(silhouettes.std(axis=-1) + 1e-3)
