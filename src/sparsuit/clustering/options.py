"""What the user asked for, and the views and graphs that it leaves to try."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.types import Matrix
from sparsuit.clustering.graphs import CLASSIC, Affinity, candidates
from sparsuit.clustering.view import Geometry, View

# Columns may be in different units if they are this few, and their deviations differ by this factor.
_FEW_COLUMNS, _UNEVEN = 96, 2.0


@dataclass(frozen=True)
class Options:
    affinity: str | tuple[Affinity, ...]
    n_nonzero: int | None
    affine: bool | None  # None to try both
    refine: bool
    normalized: bool
    by_consensus: bool
    seed: int
    hardware: Hardware
    adjacency: Matrix = None  # between the points, from the user's structure
    is_moved: bool = False  # whether the points' origin is no longer the user's

    @property
    def n_jobs(self) -> int | None:
        return self.hardware.n_jobs

    def affinities(self, view: View, n_clusters: int | None) -> list[Affinity]:
        if isinstance(self.affinity, str):
            return candidates(view, self.affinity, n_clusters, self.n_nonzero)
        return [affinity for affinity in self.affinity if affinity.geometry == view.geometry]

    @property
    def is_classic(self) -> bool:
        """Whether only the second paper's graphs are wanted, which use every point."""
        kinds = [self.affinity] if isinstance(self.affinity, str) else [each.kind for each in self.affinity]
        return all(kind in CLASSIC for kind in kinds)

    def geometries(self, points: Matrix) -> list[Geometry]:
        if not isinstance(self.affinity, str):
            return sorted({each.geometry for each in self.affinity})
        if self.is_classic or self.affine is False:
            return [Geometry(bool(self.affine))]
        found = [Geometry(True)] if self.affine else [Geometry(False), Geometry(True)]
        return found + [Geometry(True, standardized=True)] * _has_units(points)


def _has_units(points: Matrix) -> bool:
    if sparse.issparse(points) or points.shape[1] > min(_FEW_COLUMNS, len(points)):
        return False
    deviations = points[:10_000].std(axis=0, dtype=np.float64)
    return bool(deviations.max() > _UNEVEN * deviations.min(initial=np.inf, where=deviations > 0))
