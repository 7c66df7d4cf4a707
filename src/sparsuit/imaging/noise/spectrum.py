"""Noise that is correlated between neighbors, as after demosaicking or resampling.

Texture has a falling spectrum too. But noise is Gaussian, and as strong in one place as in another. A filter that
correlates it also leaves no white noise, so blotches that stand on a level floor belong to the image.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from sparsuit._runtime.types import Array
from sparsuit.imaging.noise.blocks import Blocks, cosine_basis, finest, frequency_order
from sparsuit.imaging.noise.texture import fine_texture_share, texture_shares

# Quantiles that bound the plainest blocks, and the next plainest. The first hold about this share of the difference.
_PLAINEST, _NEXT, _TEXTURE_SHARE = 0.12, 0.35, 0.2
# A spectrum within this ratio is taken as flat. It needs so many blocks to be known that well.
_FLAT, _FEWEST_BLOCKS = 1.35, 400
# A photograph's own grain has up to this share of its variance. The logarithms of a level spectrum vary by this much.
_GRAIN, _LEVEL = 0.0025, 0.1
# Blotches that hold over this share of all the variance are what the image shows.
_MOST = 0.35
# No frequency is taken to have less than this share of the mean variance, or whitening would swamp float32.
_LEAST_SHARE = 0.03
# The margin for correlated noise grows as this power of its area. Half or twice it moves the mean by 0.1 dB.
_AREA_POWER = 0.6


class Spectrum(NamedTuple):
    """The noise's variance at each of a block's frequencies. White noise has just one."""

    variances: Array

    @property
    def is_white(self) -> bool:
        return self.variances.size == 1

    @property
    def area(self) -> float:
        """Over how many pixels the noise is correlated."""
        return 1.0 if self.is_white else float(np.mean(self.variances**2) / np.mean(self.variances) ** 2)

    def covariance(self) -> Array | None:
        """Within a block, over the mean variance, as a filter should take it. None if the noise is white.

        Overlapping patches share correlated noise, so a group has fewer independent samples, and chance looms larger.
        """
        if self.is_white:
            return None
        shape = self.variances.shape
        shares = np.maximum(self.variances / self.variances.mean(), _LEAST_SHARE).ravel()[frequency_order(shape)]
        return (cosine_basis(shape).T * shares) @ cosine_basis(shape) * self.area**_AREA_POWER

    def lower_half(self) -> Spectrum:
        """That of the image's lower half of frequencies along each side."""
        return Spectrum(ndimage.map_coordinates(self.variances, np.indices(self.variances.shape) / 2, order=1))


def white(variance: float) -> Spectrum:
    return Spectrum(np.array([variance]))


def white_floor(blocks: Blocks) -> float:
    """The variance at the highest frequencies, in the plainer blocks if there are enough to choose from."""
    if not blocks.cosines.size:
        return 0.0
    return float(np.mean(finest(blocks.between(0, _NEXT if _are_many(blocks) else 1)) ** 2))


def estimate_spectrum(blocks: Blocks, block_shape: tuple[int, ...]) -> Spectrum:
    floor = white_floor(blocks)
    if not (blocks.cosines.size and _are_many(blocks)):
        return white(floor)
    plainest = blocks.between(0, _PLAINEST)
    seen, count = np.mean(plainest**2, axis=0), len(plainest) / blocks.redundancy
    has_white_noise = floor > _GRAIN * blocks.variance and _is_level(seen, count)
    is_all_blotches = _on_grid(seen, block_shape).mean() > _MOST * blocks.variance
    if seen.any() and not (has_white_noise or is_all_blotches):
        busier = np.mean(blocks.between(_PLAINEST, _NEXT) ** 2, axis=0)
        texture = np.maximum(texture_shares(plainest, count, block_shape) * seen, _TEXTURE_SHARE * (busier - seen))
        variances = _on_grid(np.clip(seen - texture, np.minimum(seen, floor), seen), block_shape)
        # Where texture hides the noise, that is as strong as at the frequencies above.
        variances = np.minimum(_strongest_above(variances), _on_grid(seen, block_shape))
        if np.quantile(variances, 0.8) > _FLAT * floor:
            return Spectrum(variances)
    return white(floor * max(1 - fine_texture_share(plainest), _LEAST_SHARE))


def plain_spectrum(blocks: Blocks, block_shape: tuple[int, ...]) -> Spectrum:
    """That of the plainer blocks, for a plane that has no fine texture."""
    seen = np.mean(blocks.between(0, 0.5) ** 2, axis=0) if blocks.cosines.size else np.zeros(1)
    return Spectrum(_on_grid(seen, block_shape)) if seen.any() and _are_many(blocks) else white(seen.mean())


def _are_many(blocks: Blocks) -> bool:
    return len(blocks.means) >= _FEWEST_BLOCKS * blocks.redundancy


def _is_level(variances: Array, n_blocks: float) -> bool:
    """Whether the upper half of the frequencies differ by little more than chance."""
    upper = variances[len(variances) // 2 :]
    return bool(upper.all() and np.var(np.log(upper)) < 4 / n_blocks + _LEVEL**2)


def _on_grid(variances: Array, shape: tuple[int, ...]) -> Array:
    """A block's mean cannot be told from the image. It is taken to be as noisy as the frequencies next to it."""
    grid = np.empty(math.prod(shape))
    grid[frequency_order(shape)] = [variances[: len(shape)].max(), *variances]
    return grid.reshape(shape)


def _strongest_above(grid: Array) -> Array:
    for axis in range(grid.ndim):
        grid = np.flip(np.maximum.accumulate(np.flip(grid, axis), axis), axis)
    return grid
