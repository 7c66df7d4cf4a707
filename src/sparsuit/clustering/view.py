"""The points as the graphs and the judge see them: distinct, of unit norm, and whitened on request."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from sparsuit._runtime.chunks import map_rows
from sparsuit._runtime.norms import unit_rows
from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.axes import principal_axes
from sparsuit.clustering.duplicates import find_copies

# The added coordinate, in units of the data's radius. Larger makes angles closer to Euclidean distances.
_HEIGHT = 2.0
#: A row that comes this often is no accident.
MANY_COPIES = 5
#: Taken beyond those wanted, so that copies in a small set do not change which points are kept.
SPARE_POINTS = 8000
# Twenty points for each of the most axes that a view keeps.
_AXES_SAMPLE = 10_000
# Values are discrete if this share of the rows repeat a few, to these digits.
_DISCRETE_SHARE, _SAME_DIGITS = 0.25, 11


class Geometry(NamedTuple):
    affine: bool  # whether the points are centred and get a constant coordinate
    standardized: bool = False  # whether each column is first divided by its deviation


class Chart(NamedTuple):
    """Coordinates for any rows: `rows @ weights + bias`."""

    weights: Array
    bias: Array

    def of(self, rows: Matrix) -> Array:
        return rows @ self.weights + self.bias

    def shifted(self, shift: Array) -> Chart:
        """For rows that have `shift` added."""
        return Chart(self.weights, self.bias - shift @ self.weights)


@dataclass(frozen=True)
class View:
    """Directions of points. Affine subspaces become linear ones when a constant coordinate is added."""

    points: Matrix
    geometry: Geometry
    lift: Chart | None  # which gave an affine view's points
    kept: Array  # the user's row for each of `points`
    owner: Array  # for each of the user's rows, itself or its copy among `points`; -1 if left out
    rank: int
    n_jobs: int | None

    @classmethod
    def of(cls, points: Matrix, size: int, geometry: Geometry, *, rank: int, n_jobs: int | None) -> View:
        """A view of the first `size` distinct points."""
        taken = points[: size + SPARE_POINTS]
        lift = _lift(taken, geometry, rank, n_jobs) if geometry.affine else None
        unit = unit_rows(map_rows(lift.of, taken, n_jobs=n_jobs) if lift else taken)[0]
        firsts, sets = find_copies(unit)
        kept, owner = firsts[:size], np.full(points.shape[0], -1)
        owner[: len(sets)] = np.where(sets < size, sets, -1)
        return cls(unit if len(kept) == len(sets) else unit[kept], geometry, lift, kept, owner, rank, n_jobs)

    def __len__(self) -> int:
        return len(self.kept)

    @property
    def affine(self) -> bool:
        return self.geometry.affine

    @property
    def n_copies(self) -> Array:
        return np.bincount(self.owner[self.owner >= 0], minlength=len(self))

    def is_discrete(self, n_clusters: int) -> bool:
        """Whether a few rows come so often that they stayed whole, and could be most of the clusters' centres."""
        direction = np.random.default_rng(0).random(self.points.shape[1])
        counts = np.unique(np.round(self.points @ direction, _SAME_DIGITS), return_counts=True)[1]
        repeats = counts[counts >= MANY_COPIES]
        are_common = bool(repeats.sum() >= _DISCRETE_SHARE * len(self))
        return self.affine and are_common and len(repeats) >= max(n_clusters / 2, 2)

    @cached_property
    def _principal(self) -> tuple[Array, Array, Array]:
        """The points' coordinates, and the axes with their energies."""
        sample = self.points[:_AXES_SAMPLE].astype(np.float64, copy=False)
        axes, energies = principal_axes(sample, self.rank, n_jobs=self.n_jobs)
        return map_rows(lambda rows: rows @ axes, self.points, n_jobs=self.n_jobs), axes, energies

    def whitened(self, dimension: float, count: int | None = None) -> Array:
        """Unit rows, with the strong axes shrunk until about `dimension` of them count alike; 0 for none."""
        return unit_rows(self._principal[0][:count] * self._gains(dimension))[0]

    def chart(self, dimension: float) -> Chart:
        """What gives the direction of `whitened`, for any rows."""
        weights = self._principal[1] * self._gains(dimension)
        if self.lift is None:
            return Chart(weights, np.zeros(weights.shape[1]))
        return Chart(self.lift.weights @ weights, self.lift.bias @ weights)

    def _gains(self, dimension: float) -> Array:
        shares, wanted = self._principal[2] / self._principal[2][0], self.clip(dimension)
        if not dimension:
            return np.ones(len(shares))
        softness = np.exp(optimize.brentq(lambda x: np.sum(shares / (shares + np.exp(x))) - wanted, -50, 50))
        return 1 / np.sqrt(shares + softness)

    def clip(self, dimension: float) -> float:
        return min(float(dimension), 0.95 * len(self._principal[2]))

    def share_beyond(self, dimension: int) -> float:
        """Of the points' energy, outside their leading axes."""
        n_sampled = min(len(self), _AXES_SAMPLE)  # each has unit norm
        return float(1 - self._principal[2][:dimension].sum() / n_sampled)

    def adopt(self, other: View, labels: Array) -> Array:
        """Another view's labels, for this one's points; -1 for those that it left out."""
        return np.append(labels, -1)[other.owner[self.kept]]

    def without(self, is_dropped: Array) -> View:
        place = np.append(np.where(is_dropped, -1, np.cumsum(~is_dropped) - 1), -1)
        return replace(self, points=self.points[~is_dropped], kept=self.kept[~is_dropped], owner=place[self.owner])

    def gaussian_twin(self, seed: int) -> View:
        """As many points with the same mean and covariance, in one cloud."""
        coordinates = self._principal[0]
        mean = coordinates.mean(axis=0)
        axes, energies = principal_axes(coordinates, coordinates.shape[1], centre=mean)
        noise = np.random.default_rng(seed).standard_normal((len(self), len(energies)))
        return replace(self, points=unit_rows(mean + noise * np.sqrt(energies / len(self)) @ axes.T)[0])


def _lift(points: Matrix, geometry: Geometry, rank: int, n_jobs: int | None) -> Chart:
    """To centred principal components, of unit radius, and one constant coordinate."""
    sample = points[:_AXES_SAMPLE].astype(np.float64, copy=False)
    scales = np.ones(points.shape[1])
    if geometry.standardized and not sparse.issparse(points):
        scales = np.where(np.ptp(sample, axis=0) > 0, sample.std(axis=0), np.inf)
        sample = sample / scales
    centre = sample.mean(axis=0)
    axes, energies = principal_axes(sample, rank, centre=centre, n_jobs=n_jobs)
    axes = axes / np.sqrt(energies.sum() / sample.shape[0])
    return Chart(np.pad(axes / scales[:, None], [(0, 0), (0, 1)]), np.append(-centre @ axes, _HEIGHT))
