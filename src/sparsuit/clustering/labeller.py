"""Label any point: by the nearest subspace, and where clusters are curved, by its neighbors too."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from sparsuit._runtime.chunks import map_rows
from sparsuit._runtime.norms import unit_rows
from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.neighbors import most_similar
from sparsuit.clustering.spectral import indicator
from sparsuit.clustering.subspaces import Union, own_and_next, silhouettes
from sparsuit.clustering.view import Chart
from sparsuit.clustering.weights import as_graph

STANDING = np.dtype([("label", np.intp), ("confidence", np.float64), ("outlier_score", np.float64)])
# About as many as the links that follow a curved cluster.
_N_VOTERS = 8
# Below this, 1 - cosine is rounding: the point is the exemplar.
_SAME = 1e-12


class Exemplars(NamedTuple):
    """The clustered points, in the space where their graph was built."""

    chart: Chart
    points: Array  # unit rows
    labels: Array
    confidence: Array
    is_signed: bool  # whether a point differs from its negative
    subspace_weight: float  # of the subspaces' vote, beside that of all the neighbors

    def votes(self, rows: Matrix) -> Matrix:
        """(n_rows, n_exemplars): a neighbor's weight is the farthest one's squared distance over its own."""
        coordinates = unit_rows(self.chart.of(rows))[0]
        neighbors, cosines = most_similar(coordinates, self.points, _N_VOTERS, absolute=not self.is_signed)
        gaps = np.maximum(1 - cosines, _SAME)
        return as_graph(neighbors, gaps[:, -1:] / gaps / _N_VOTERS, len(self.points))


@dataclass(frozen=True)
class Labeller:
    """A point's chance of a cluster falls as `exp(-sharpness * distance^2)`, as in a mixture of Gaussians.

    Its confidence is that chance, times the cluster's `reliability` and, for flat clusters, its `inlier_chance`.
    """

    union: Union
    sharpness: float | None  # None in format 1, whose confidence is the silhouette
    outlier_limit: float
    reliability: Array
    exemplars: Exemplars | None = None

    def place(self, points: Matrix, *, n_jobs: int | None, client: Any = None) -> Array:
        """Each point's label, confidence and outlier score, as a record."""
        return map_rows(self._place, points, n_jobs=n_jobs, client=client, row_size=self._row_size(points))

    def chances(self, points: Matrix, *, n_jobs: int | None, client: Any = None) -> Array:
        """(n_points, n_clusters)."""
        return map_rows(self._chances, points, n_jobs=n_jobs, client=client, row_size=self._row_size(points))

    def inlier_chance(self, distances: Array) -> Array:
        """Outliers are as one more cluster, which lies at `outlier_limit` from every point."""
        return special.expit((self.sharpness or 0.0) * (self.outlier_limit**2 - distances**2))

    def moved(self, union: Union, convert: Callable[[Chart], Chart]) -> Labeller:
        """For other coordinates, given the subspaces in them."""
        exemplars = self.exemplars and self.exemplars._replace(chart=convert(self.exemplars.chart))
        return replace(self, union=union, exemplars=exemplars)

    def _row_size(self, points: Matrix) -> int:
        return self.union.row_size(points) + (self.exemplars.points.shape[1] if self.exemplars else 0)

    def _place(self, points: Matrix) -> Array:
        distances = self.union.relative(self.union.distances(points, n_jobs=1), points)
        found = np.empty(points.shape[0], STANDING)
        found["outlier_score"] = distances.min(axis=1)
        if self.sharpness is None:
            found["label"] = distances.argmin(axis=1)
            found["confidence"] = silhouettes(*own_and_next(distances, found["label"]))
        else:
            chances, confidences = self._weigh(points, distances)
            found["label"] = chances.argmax(axis=1)
            found["confidence"] = confidences[np.arange(len(found)), found["label"]]
        return found

    def _chances(self, points: Matrix) -> Array:
        return self._weigh(points, self.union.relative(self.union.distances(points, n_jobs=1), points))[0]

    def _weigh(self, points: Matrix, distances: Array) -> tuple[Array, Array]:
        """Each point's chance of each cluster, and its confidence if it had that label."""
        sharpness, exemplars = self.sharpness or 0.0, self.exemplars
        chances = special.softmax(-sharpness * distances**2, axis=1)
        confidences = chances * self.reliability
        if exemplars is None:
            return chances, confidences * self.inlier_chance(distances.min(axis=1, keepdims=True))
        if not sparse.issparse(points) and np.isnan(points).any():
            points = self.union.complete(points, distances.argmin(axis=1))
        votes, members = exemplars.votes(points), indicator(exemplars.labels, len(self.reliability)).T
        total = exemplars.subspace_weight + votes.sum(axis=1)[:, None]
        return (
            (exemplars.subspace_weight * chances + (votes @ members).toarray()) / total,
            (exemplars.subspace_weight * confidences + (votes * exemplars.confidence @ members).toarray()) / total,
        )


def sharpness_of(misfit: Array) -> float:
    """1 / (2 variance), from left-out points' distances to their own subspaces.

    Their squares are taken as the variance times a chi-square, whose degrees of freedom their spread gives.
    """
    squares = np.maximum(misfit, 1e-6) ** 2
    low, middle = np.quantile(squares, [0.16, 0.5])  # outliers stretch only the upper half
    freedom = 1 + 2 / max(np.log(middle / low), 1e-3) ** 2
    return float(freedom / (2 * middle))
