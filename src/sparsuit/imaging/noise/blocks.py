"""An image's blocks in cosines. Noise is what remains in the plainest of them."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from sparsuit._runtime.types import Array

# Blocks start a third of their side apart, unless that makes more than this many. In an image that has been doubled
# in size, they then all meet its noise in the same phase.
_ENOUGH = 20_000
# A block with this share of its pixels on a ground has lost too much of its noise.
_GROUND_SHARE = 0.25
# Noise hardly ever gives a block this many times the median energy. A speck or an edge does.
_OUTLIER = 4.0


class Blocks(NamedTuple):
    """From the plainest surroundings to the busiest. That order says nothing of a block's own noise."""

    means: Array
    cosines: Array  # (n_blocks, n_pixels - 1), from the lowest frequency to the highest
    centres: Array  # (n_blocks, n_sides)
    redundancy: float  # how many of them are worth one that shares no pixels

    def take(self, rows: Array) -> Blocks:
        return Blocks(self.means[rows], self.cosines[rows], self.centres[rows], self.redundancy)

    @property
    def variance(self) -> float:
        """Of their pixels, but for a few hot ones."""
        energies = (self.means - np.median(self.means)) ** 2 + np.mean(self.cosines**2, axis=1)
        return float(np.minimum(energies, np.quantile(energies, 0.97)).mean())

    def between(self, low: float, high: float) -> Array:
        """The cosines of those between two quantiles of that order, without outliers."""
        cosines = self.cosines[int(low * len(self.means)) : math.ceil(high * len(self.means))]
        energies = np.einsum("ij,ij->i", cosines, cosines)
        return cosines[energies <= _OUTLIER * np.median(energies)]


def finest(cosines: Array) -> Array:
    """The highest fifth of the frequencies, where images are weakest."""
    return cosines[..., -math.ceil(cosines.shape[-1] / 5) :]


@functools.cache
def frequency_order(shape: tuple[int, ...]) -> Array:
    """The flat indices of a block's frequencies, from the lowest to the highest."""
    frequencies = np.indices(shape).reshape(len(shape), -1).T / shape
    return np.argsort(np.sum(frequencies**2, axis=1), kind="stable")


@functools.cache
def cosine_basis(shape: tuple[int, ...]) -> Array:
    """Orthonormal rows, in that order."""
    basis = functools.reduce(np.kron, [fft.dct(np.eye(side), axis=0, norm="ortho") for side in shape])
    return basis[frequency_order(shape)]


def ground_of(channel: Array) -> Array:
    """The pixels that are saturated or masked: at either extreme, or at the value that most often repeats."""
    flat = channel.ravel()
    values, counts = np.unique(flat[2:][(flat[2:] == flat[1:-1]) & (flat[2:] == flat[:-2])], return_counts=True)
    is_ground = np.zeros(channel.shape, bool)
    # Rounding repeats many values, each about as often as the next.
    for value in values[(values == flat.min()) | (values == flat.max()) | (counts > counts.sum() / 2)]:
        is_ground |= channel == value
    return is_ground


def blocks_of(plane: Array, shape: tuple[int, ...], is_ground: Array) -> Blocks:
    """Those that are off the ground."""
    overlap = 3 if 3**plane.ndim * plane.size <= _ENOUGH * math.prod(shape) else 1
    steps = tuple(slice(None, None, -(-side // overlap)) for side in shape)
    windows = sliding_window_view(plane, shape)[steps]
    grid, pixels = windows.shape[: plane.ndim], windows.reshape(-1, math.prod(shape))
    means = pixels.mean(axis=1)
    cosines = (pixels - means[:, None]) @ cosine_basis(shape)[1:].T.astype(plane.dtype)
    energies, is_live = np.einsum("ij,ij->i", cosines, cosines), np.ones(len(means), bool)
    if is_ground.any():
        is_live = sliding_window_view(is_ground, shape)[steps].reshape(pixels.shape).mean(axis=1) < _GROUND_SHARE

    ring = np.zeros((2 * overlap + 1,) * plane.ndim)
    ring[(slice(None, None, overlap),) * plane.ndim] = 1
    ring[(overlap,) * plane.ndim] = 0
    totals, counts = (
        ndimage.correlate(np.reshape(each, grid), ring, mode="constant").ravel()
        for each in (energies * is_live, is_live + 0.0)
    )
    surroundings = np.where(counts > 0, totals / np.maximum(counts, 1), energies)
    order = np.flatnonzero(is_live)[np.argsort(surroundings[is_live], kind="stable")]
    corners = np.transpose(np.unravel_index(order, grid)) * [each.step for each in steps]
    return Blocks(means[order], cosines[order], corners + np.floor_divide(shape, 2), max(overlap**plane.ndim / 4, 1))
