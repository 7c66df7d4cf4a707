"""Draw random samples from data that may not fit in memory."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import dense
from sparsuit._runtime.chunks import map_rows
from sparsuit._runtime.distributed import computed, is_dask
from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.norms import row_norms
from sparsuit._runtime.types import Array, Matrix

# A Dask array is read into a pool of about this size, from at least this many chunks in case it is sorted.
_POOL_BYTES, _POOL_CHUNKS = 256 << 20, 16
# Enough held-out samples to see a gain of a thousandth, but no more than this share of the data.
_HELD_OUT, _HELD_OUT_SHARE = 2000, 0.1
# Fewer held-out samples would say nothing, so the error is then measured on the others.
_FEWEST_HELD_OUT = 10


class Batch(NamedTuple):
    """Samples as they are stored, and a factor for each."""

    rows: Matrix
    factors: Array

    def take(self, chunk: slice) -> Batch:
        return Batch(self.rows[chunk], self.factors[chunk])

    def thinned(self, most: int) -> Batch:
        return self.take(slice(None, None, math.ceil(len(self.factors) / most)))

    def values(self, dtype: np.dtype) -> Array:
        return np.ascontiguousarray(dense(self.rows) * self.factors[:, None].astype(np.finfo(dtype).dtype), dtype)


class Samples:
    """The rows of an array, a mapped file, a sparse array or a Dask array, less a few that are held out.

    A few large samples can hold most of the error. So a row is drawn in proportion to its norm, and then divided by
    the root of that, which leaves the expected squared error as it was and lowers its variance.
    """

    def __init__(self, X: Matrix, rng: np.random.Generator, hardware: Hardware) -> None:
        self._X, self._rng, self._hardware = X, rng, hardware
        self._fill_pool()
        usable = np.flatnonzero(self._norms)
        if not len(usable):
            raise ValueError("every row of X is zero or missing")
        count = min(_HELD_OUT, int(_HELD_OUT_SHARE * len(usable)))
        rows = rng.choice(usable, count if count >= _FEWEST_HELD_OUT else len(usable), replace=False)
        self.held_out = Batch(self._pool[rows], np.full(len(rows), 1 / self._norms[rows].mean()))
        self._held_rows = rows[: count * (count >= _FEWEST_HELD_OUT)]
        self._weigh(without=self._held_rows)

    @property
    def share_held_out(self) -> float:
        return len(self._held_rows) / self._X.shape[0]

    def release(self) -> None:
        """Let the held-out rows be drawn too."""
        self._weigh(without=self._held_rows[:0])

    def has_distinct(self, count: int) -> bool:
        """Whether there are this many distinct rows that are not zero. Their products with a random vector tell."""
        direction, seen = np.random.default_rng(0).standard_normal(self._pool.shape[1]), set()
        for start in range(0, self._pool.shape[0], _HELD_OUT):
            rows = np.nan_to_num(dense(self._pool[start : start + _HELD_OUT]))
            seen.update((rows * direction).sum(axis=1).tolist())
            if len(seen - {0}) >= count:
                return True
        return False

    def draw(self, count: int) -> Batch:
        if self._n_drawn >= len(self._norms) and len(self._norms) < self._X.shape[0]:
            self._fill_pool()  # held-out rows may come back, but in data so large they are seldom drawn
        count = min(count, self.n_rows)
        places = (np.arange(count) + self._rng.random(count)) / count  # one from each stretch, so repeats are rare
        rows = np.searchsorted(self._totals, places * self._totals[-1], side="right").clip(max=len(self._norms) - 1)
        self._n_drawn += count
        typical = self._totals[-1] / len(self._norms)
        return Batch(self._pool[rows], 1 / np.sqrt(np.maximum(self._norms[rows], 1e-9 * typical)) / np.sqrt(typical))

    def _fill_pool(self) -> None:
        self._pool = self._read_some() if is_dask(self._X) else self._X
        self._norms, self._n_drawn = norms_of(self._pool, self._hardware.n_jobs), 0
        self._weigh(without=np.zeros(0, int))

    def _weigh(self, without: Array) -> None:
        weights = self._norms.copy()
        weights[without] = 0
        self.n_rows = int(np.count_nonzero(weights)) * self._X.shape[0] // len(weights)
        self._totals = np.cumsum(weights, out=weights)

    def _read_some(self) -> Array:
        X, client = self._X, self._hardware.client
        if (share := _POOL_BYTES / X.nbytes) >= 1:
            return computed(X, client)
        starts = np.cumsum([0, *X.chunks[0]])
        chosen = self._rng.permutation(len(X.chunks[0]))[: max(_POOL_CHUNKS, round(share * len(X.chunks[0])))]
        step = max(round(len(chosen) / len(X.chunks[0]) / share), 1)
        parts = [X[starts[chunk] + self._rng.integers(step) : starts[chunk + 1] : step] for chunk in chosen]
        return computed(np.concatenate(parts), client)


def norms_of(X: Matrix, n_jobs: int | None) -> Array:
    """NaN is a missing entry, but only in dense data."""
    if sparse.issparse(X) and np.isnan(X.data).any():
        raise ValueError("sparse X must have no NaN")
    norms = row_norms(X) if sparse.issparse(X) else map_rows(row_norms, X, n_jobs=n_jobs)
    if not np.isfinite(norms).all():
        raise ValueError("X must have no infinity, nor values so large that their squares overflow")
    return norms
