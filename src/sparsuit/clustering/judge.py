"""Score a partition without labels: do its clusters' subspaces tell left-out points apart?"""

import functools

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.clustering.axes import principal_axes
from sparsuit.clustering.subspaces import silhouettes
from sparsuit.clustering.view import View

#: Affine subspaces have more freedom, so they must beat linear ones by this factor.
AFFINE_MARGIN = 1.1
# A ridge stands in for a dimension: directions with less variance than it are left out.
_RIDGES = 10.0 ** np.array([-8, -6, -5, -4, -3, -2, -1])
# Whitening stops a few strong directions that all clusters share, such as lighting, from deciding.
_WHITENING_PER_CLUSTER = 6
_SAMPLE = 4000
_MEMORY = 128 << 20


def judged_count(n_clusters: int) -> int:
    """How many points are enough to compare partitions."""
    return max(_SAMPLE, 30 * n_clusters)


def ridge_distances(points: Array, members: Array, ridges: Array, *, rough: Array | None = None) -> Array:
    """(n_ridges, n_points): how badly the members explain each unit row. A member does not explain itself.

    `rough` is `points` in float32, which serves for the others unless one lies too close for it.
    """
    axes, energies = principal_axes(points[members], points.shape[1])
    penalties = ridges[:, None] * len(members)

    def misfit_of(rows: Array) -> Array:
        weights = (energies / (energies + penalties)).astype(rows.dtype)
        return np.maximum(1 - weights @ np.square(rows @ axes.astype(rows.dtype)).T, 1e-15)

    misfit = misfit_of(points if rough is None else rough)
    if rough is not None and np.delete(misfit[0], members).min(initial=1) < 1e-4:
        misfit = misfit_of(points)
    own = misfit_of(points[members])
    misfit[:, members] = own / np.maximum(1 - own / penalties, 1e-9)  # leaving one out, in closed form
    return np.sqrt(misfit, dtype=np.float32)


class Judge:
    """A point's silhouette is (b - a) / (b + a), for distances a to its own cluster and b to the next.

    A partition scores well when silhouettes are high and alike, and clusters are of like size.
    """

    def __init__(self, view: View, n_clusters: int) -> None:
        self.sample = np.sort(np.random.default_rng(1).permutation(len(view))[: judged_count(n_clusters)])
        points = np.ascontiguousarray(view.whitened(_WHITENING_PER_CLUSTER * n_clusters)[self.sample])
        # Moves change a few clusters, and candidates share many.
        capacity = _MEMORY // (4 * len(_RIDGES) * len(self.sample))
        self._remembered = functools.lru_cache(capacity)(
            functools.partial(_from_packed, points, points.astype(np.float32))
        )

    def score(self, labels: Array) -> float:
        shares = np.bincount(labels) / len(labels)
        balance = np.exp(-np.sum(shares[shares > 0] * np.log(shares[shares > 0]))) / np.count_nonzero(shares)
        return float(max(_quality(self._silhouettes(labels)).max(), 1e-9) * balance)

    def distances(self, labels: Array) -> tuple[Array, Array]:
        """At the best ridge: distances, (n_clusters, n_judged), and silhouettes."""
        by_ridge = self._silhouettes(labels)
        best = int(_quality(by_ridge).argmax())
        judged = labels[self.sample]
        distances = np.array([self._from_cluster(judged == cluster)[best] for cluster in range(labels.max() + 1)])
        return distances, by_ridge[best]

    def _silhouettes(self, labels: Array) -> Array:
        judged = labels[self.sample]
        own, other = np.full((2, len(_RIDGES), len(judged)), np.finfo(np.float32).max / 4, np.float32)
        for cluster in np.unique(judged):
            is_member = judged == cluster
            distances = self._from_cluster(is_member)
            np.copyto(own, distances, where=is_member)
            np.minimum(other, distances, out=other, where=~is_member)
        return silhouettes(own, other) if len(np.unique(judged)) > 1 else np.zeros_like(own)

    def _from_cluster(self, is_member: Array) -> Array:
        return self._remembered(np.packbits(is_member).tobytes())


def _from_packed(points: Array, rough: Array, is_member: bytes) -> Array:
    members = np.flatnonzero(np.unpackbits(np.frombuffer(is_member, np.uint8)))
    return (
        ridge_distances(points, members, _RIDGES, rough=rough) if len(members) else np.ones((len(_RIDGES), len(points)))
    )


def _quality(silhouettes: Array) -> Array:
    """High when silhouettes are high and alike. A cut through a cluster leaves some near zero."""
    return silhouettes.mean(axis=-1) / np.sqrt(silhouettes.std(axis=-1) + 1e-3)
