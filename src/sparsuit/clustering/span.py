"""Few points in many dimensions, as coordinates in their own span. Distances and angles are the same there."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.axes import leading
from sparsuit.clustering.subspaces import Subspace, Union
from sparsuit.clustering.view import Chart

# With fewer features for each point, the Gram matrix's eigenvectors cost more than they save.
_FEATURES_EACH = 8
# Points that are typically closer than this to cosine 1 would lose their differences in a Gram matrix.
_LEAST_GAP = 1e-3


class Span(NamedTuple):
    points: Array
    coordinates: Array
    weights: Array  # (n_points, rank): the combination of the points that each axis is

    @classmethod
    def of(cls, points: Matrix) -> Span | None:
        """None where it would not be much faster, or not as accurate."""
        if sparse.issparse(points) or points.shape[1] < _FEATURES_EACH * len(points):
            return None
        points = points.astype(np.float64, copy=False)
        gram = points @ points.T
        norms = np.sqrt(gram.diagonal())[:, None]
        if not 1e-100 < norms.min() <= norms.max() < 1e100:
            return None
        cosines = gram / norms / norms.T
        if np.median(np.abs(cosines)) > 1 - _LEAST_GAP:
            return None
        vectors, energies = leading(cosines, len(points))
        # With a spare axis, a subspace may be the whole span and still leave a direction out.
        coordinates = np.pad(norms * vectors * np.sqrt(energies), [(0, 0), (0, 1)])
        return cls(points, coordinates, vectors / np.sqrt(energies) / norms)

    def lift(self, union: Union) -> Union:
        """Subspaces of the coordinates, in the points' own space."""
        parts = [np.column_stack([each.offset, each.basis])[:-1] for each in union.subspaces]
        rows = (self.weights @ np.hstack(parts)).T @ self.points
        lifted = []
        for each, own in zip(union.subspaces, np.split(rows, np.cumsum([p.shape[1] for p in parts])), strict=False):
            dimension = len(each.ridge)  # the same noise is spread over more directions
            share = (len(each.offset) - dimension) / (self.points.shape[1] - dimension)
            basis = np.linalg.inv(np.linalg.cholesky(own[1:] @ own[1:].T)) @ own[1:]  # rounding has bent the faintest
            lifted.append(Subspace(basis.T, own[0], each.ridge * share))
        return replace(union, subspaces=lifted)

    def lift_chart(self, chart: Chart) -> Chart:
        return Chart(self.points.T @ (self.weights @ chart.weights[:-1]), chart.bias)
