"""The points as the graphs and the judge see them: distinct, of unit norm, and whitened on request."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import optimize, sparse

from sparsuit._runtime.chunks import map_rows
from sparsuit._runtime.norms import unit_rows
from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.axes import principal_axes
from sparsuit.clustering.duplicates import find_copies
from sparsuit.clustering.subspaces import row_norms, spread

# The added coordinate, in units of the data's radius. Larger makes angles closer to Euclidean distances.
_HEIGHT = 2.0
MANY_COPIES = 5
#: Drawn beyond those wanted, so that copies in a small set do not change which points are kept.
SPARE_POINTS = 8000
_AXES_SAMPLE = 10_000
_LENGTH_SHARE = 0.05


@dataclass(frozen=True)
class View:
    """Directions of points. Affine subspaces become linear ones when a constant coordinate is added."""

    points: Matrix
    affine: bool
    kept: Array  # the user's row for each of `points`
    owner: Array  # for each of the user's rows, itself or its copy among `points`; -1 if left out
    rank: int
    n_jobs: int | None

    @classmethod
    def of(cls, points: Matrix, size: int, *, affine: bool, rank: int, seed: int, n_jobs: int | None) -> View:
        """A view of up to `size` distinct points, drawn at random if there are more."""
        rng, n = np.random.default_rng(seed), points.shape[0]
        spare = size + SPARE_POINTS
        rows = np.arange(n) if n <= spare else np.sort(rng.choice(n, spare, replace=False))
        drawn = points if n <= spare else points[rows]
        unit = unit_rows(_lift(drawn, rank, n_jobs) if affine else drawn)[0]
        firsts, sets = find_copies(unit)
        chosen = np.sort(np.random.default_rng(seed).permutation(len(firsts))[:size])
        place, owner = np.full(len(firsts), -1), np.full(n, -1)
        place[chosen] = np.arange(len(chosen))
        owner[rows] = place[sets]
        return cls(
            unit if len(chosen) == len(rows) else unit[firsts[chosen]],
            affine,
            rows[firsts[chosen]],
            owner,
            rank,
            n_jobs,
        )

    def __len__(self) -> int:
        return len(self.kept)

    @property
    def n_copies(self) -> Array:
        return np.bincount(self.owner[self.owner >= 0], minlength=len(self))

    @cached_property
    def _principal(self) -> tuple[Array, Array]:
        return _project(self.points, self.rank, self.n_jobs)

    def whitened(self, dimension: float) -> Array:
        """Unit rows, with the strong axes shrunk until about `dimension` of them count alike; 0 for none."""
        coordinates, energies = self._principal
        if not dimension:
            return unit_rows(coordinates)[0]
        wanted, shares = self.clip(dimension), energies / energies[0]
        softness = np.exp(optimize.brentq(lambda x: np.sum(shares / (shares + np.exp(x))) - wanted, -50, 50))
        return unit_rows(coordinates / np.sqrt(shares + softness))[0]

    def clip(self, dimension: float) -> float:
        return min(float(dimension), 0.95 * len(self._principal[1]))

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


def lengths_matter(points: Matrix) -> bool:
    """Whether the points' norms hold much of their spread. If not, directions alone lose nothing."""
    sample = points[:: -(-points.shape[0] // _AXES_SAMPLE)]
    return bool(row_norms(sample).var() > _LENGTH_SHARE * spread(sample, sample.mean(axis=0, dtype=np.float64)))


def _project(points: Matrix, rank: int, n_jobs: int | None, centre: Array | None = None) -> tuple[Array, Array]:
    sample = points[:: -(-points.shape[0] // _AXES_SAMPLE)].astype(np.float64, copy=False)
    axes, energies = principal_axes(sample, rank, centre=centre, n_jobs=n_jobs)
    return map_rows(lambda rows: rows @ axes, points, n_jobs=n_jobs), energies


def _lift(points: Matrix, rank: int, n_jobs: int | None) -> Array:
    if sparse.issparse(points) or points.shape[1] > rank:
        points = _project(points, rank, n_jobs, points.mean(axis=0, dtype=np.float64))[0]
    centred = points - points.mean(axis=0, dtype=np.float64)
    radius = np.sqrt(np.sum(centred**2) / len(centred))
    return np.column_stack([centred, np.full(len(centred), _HEIGHT * radius or 1.0)])
