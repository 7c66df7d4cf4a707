"""The clusters' subspaces in the user's own space, and where points stand towards them."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.chunks import map_rows
from sparsuit._runtime.norms import row_norms
from sparsuit._runtime.types import Array, Matrix


class Subspace(NamedTuple):
    basis: Array  # (n_features, dimension), orthonormal
    offset: Array  # zero if linear
    ridge: Array  # along each axis, the noise's variance over the cluster's

    def project(self, points: Array) -> Array:
        """The likeliest point of the subspace for each row, given its entries that are not NaN."""
        observed, dimension = ~np.isnan(points), self.basis.shape[1]
        products = (self.basis[:, :, None] * self.basis[:, None, :]).reshape(len(self.basis), -1)
        grams = (observed @ products).reshape(len(points), dimension, dimension) + np.diag(self.ridge + 1e-12)
        coef = np.linalg.solve(grams, (np.where(observed, points - self.offset, 0) @ self.basis)[..., None])
        return self.offset + coef[..., 0] @ self.basis.T


@dataclass(frozen=True)
class Union:
    subspaces: list[Subspace]
    affine: bool
    radius: float  # of affine data about its mean

    def distances(self, points: Matrix, *, n_jobs: int | None, client: Any = None) -> Array:
        """(n_points, n_subspaces). With missing entries, scaled up from the observed ones."""
        return map_rows(self._distances, points, n_jobs=n_jobs, client=client, row_size=self.row_size(points))

    def relative(self, distances: Array, points: Matrix) -> Array:
        """Distances, in a row for each point, as a share of the point's norm or of the affine data's radius."""
        return (distances.T / np.maximum(self.radius if self.affine else row_norms(points), 1e-300)).T

    def complete(self, points: Array, labels: Array) -> Array:
        """A copy whose NaNs are filled from each row's subspace."""
        filled = np.array(points, np.float64)
        for cluster, subspace in enumerate(self.subspaces):
            rows = np.flatnonzero((labels == cluster) & np.isnan(filled).any(axis=1))
            for part in np.array_split(rows, len(rows) // 1024 + 1):
                filled[part] = np.where(np.isnan(filled[part]), subspace.project(filled[part]), filled[part])
        return filled

    def shifted(self, shift: Array) -> Union:
        return replace(self, subspaces=[each._replace(offset=each.offset + shift) for each in self.subspaces])

    def row_size(self, points: Matrix) -> int:
        return sum(each.basis.shape[1] + 1 for each in self.subspaces) + (not sparse.issparse(points)) * points.shape[1]

    def _distances(self, points: Matrix) -> Array:
        points = points.astype(np.float64, copy=False)
        offsets = np.array([subspace.offset for subspace in self.subspaces])
        if self.affine and not sparse.issparse(points):  # far from the origin, the squares would cancel
            centre = offsets.mean(axis=0)
            squares = _squared_distances(points - centre, self.subspaces, offsets - centre)
        else:
            squares = _squared_distances(points, self.subspaces, offsets)
        holed = np.flatnonzero(np.isnan(squares[:, 0]))
        if len(holed):
            rows, n_features = points[holed], points.shape[1]
            n_observed = (~np.isnan(rows)).sum(axis=1)
            for cluster, subspace in enumerate(self.subspaces):
                dimension = subspace.basis.shape[1]
                share = np.maximum(n_observed - dimension, 1e-3) / max(n_features - dimension, 1)
                squares[holed, cluster] = np.nansum((rows - subspace.project(rows)) ** 2, axis=1) / share
        return np.sqrt(np.maximum(squares, 0))


def _squared_distances(points: Matrix, subspaces: list[Subspace], offsets: Array) -> Array:
    squares = row_norms(points)[:, None] ** 2 - 2 * (points @ offsets.T) + (offsets**2).sum(axis=1)
    along = points @ np.hstack([subspace.basis for subspace in subspaces])
    ends = np.cumsum([subspace.basis.shape[1] for subspace in subspaces])
    for cluster, (subspace, coordinates) in enumerate(zip(subspaces, np.split(along, ends[:-1], axis=1), strict=True)):
        squares[:, cluster] -= row_norms(coordinates - offsets[cluster] @ subspace.basis) ** 2
    return squares


def spread(points: Matrix, centre: Array) -> float:
    """The mean squared distance from `centre`, which is the points' mean or the origin."""
    if sparse.issparse(points):
        return max(float(np.mean(row_norms(points) ** 2) - centre @ centre), 0.0)
    return float(np.mean(row_norms(points - centre if centre.any() else points) ** 2))


def own_and_next(distances: Array, labels: Array) -> tuple[Array, Array]:
    """Each point's distance to its own cluster and to the nearest other, from (n_points, n_clusters)."""
    is_own = labels[:, None] == np.arange(distances.shape[1])
    return distances[is_own], np.min(distances, axis=1, where=~is_own, initial=1e300)


def silhouettes(own: Array, other: Array) -> Array:
    return (other - own) / np.maximum(other + own, np.finfo(own.dtype).tiny)
