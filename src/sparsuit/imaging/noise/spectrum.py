"""Noise that is correlated between neighbors, as after demosaicking, resampling or JPEG.

Texture has a falling spectrum too. But noise is Gaussian, and as strong in one place as in another. A filter
that correlates it also leaves no white noise, so blotches that stand on a level floor belong to the image.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from sparsuit._runtime.types import Array
from sparsuit.imaging.noise.blocks import Blocks, cosine_basis, finest, frequency_order

# The share of the blocks that noise is measured on. JPEG has rounded it away in the very plainest, so it takes more.
_PLAINEST, _PLAINEST_IN_JPEG = 0.12, 0.15
# The next such share is busier. The plainest hold about this part of the difference as texture.
_NEXT, _TEXTURE_SHARE = 0.23, 0.2
# Excess kurtosis, less its standard error, grows as the square of texture's share. Texture alone has at least this.
_TEXTURE_KURTOSIS = 0.8
# At the finest frequencies it has this much. Noise whose level varies a little has up to the second.
_FINE_KURTOSIS, _SLIGHT_KURTOSIS = 2.5, 0.25
# The most `_edginess` that noise has, and the least that texture alone has. JPEG's rounding adds to both.
_EDGINESS, _JPEG_EDGINESS = (1.02, 1.09), (1.1, 1.2)
# Kurtosis is averaged over so many frequencies.
_SMOOTHING = 5
# The margin for JPEG's rounding, for each unit of excess kurtosis up to 1. Twice as much does as well.
_SPIKES = 1.5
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

    def lower_half(self) -> "Spectrum":
        """That of the image's lower half of frequencies along each side."""
        return Spectrum(ndimage.map_coordinates(self.variances, np.indices(self.variances.shape) / 2, order=1))


def white(variance: float) -> Spectrum:
    return Spectrum(np.array([variance]))


def estimate_spectrum(blocks: Blocks, block_shape: tuple[int, ...], is_jpeg: bool) -> Spectrum:
    if not blocks.cosines.size:
        return white(0.0)
    if len(blocks.means) < _FEWEST_BLOCKS:
        return white(np.mean(finest(blocks.between(0, 1)) ** 2))
    cut = _PLAINEST_IN_JPEG if is_jpeg else _PLAINEST
    plainest, fine = blocks.between(0, cut), finest(blocks.between(0, cut + _NEXT))
    seen, busier = np.mean(plainest**2, axis=0), np.mean(blocks.between(cut, cut + _NEXT) ** 2, axis=0)
    floor = np.mean(fine**2)
    if not seen.min() > 0:
        return white(floor)
    has_white_noise = floor > _GRAIN * blocks.variance and _is_level(seen, len(plainest))
    is_all_blotches = _on_grid(seen, block_shape).mean() > _MOST * blocks.variance
    if is_jpeg or not (has_white_noise or is_all_blotches):
        variances = _coloured(plainest, busier, floor, block_shape, is_jpeg)
        if np.quantile(variances, 0.8) > _FLAT * floor:
            return Spectrum(variances)
    texture_share = np.sqrt(max(_kurtoses(finest(plainest)).mean() - _SLIGHT_KURTOSIS, 0) / _FINE_KURTOSIS)
    return white(floor * max(1 - texture_share, _LEAST_SHARE))


def _coloured(plainest: Array, busier: Array, floor: float, block_shape: tuple[int, ...], is_jpeg: bool) -> Array:
    """The variances of the plainest blocks' cosines, less texture, as a grid of frequencies."""
    seen, chance = np.mean(plainest**2, axis=0), np.sqrt(24 / len(plainest))
    kurtoses = np.maximum(ndimage.uniform_filter1d(_kurtoses(plainest), _SMOOTHING) - chance, 0)
    shares, margin = _jpeg_texture(kurtoses) if is_jpeg else (np.sqrt(kurtoses / _TEXTURE_KURTOSIS), 1.0)
    edge_share = np.interp(_edginess(plainest, block_shape), _JPEG_EDGINESS if is_jpeg else _EDGINESS, (0, 1))
    texture = np.maximum(np.maximum(shares, edge_share) * seen, _TEXTURE_SHARE * (busier - seen))
    variances = _on_grid(np.clip(seen - texture, np.minimum(seen, floor), seen), block_shape)
    # Where texture hides the noise, that is as strong as at the frequencies above.
    return margin ** (1 - edge_share) * np.minimum(_strongest_above(variances), _on_grid(seen, block_shape))


def _kurtoses(cosines: Array) -> Array:
    """For each frequency, beyond a Gaussian's."""
    return np.mean((cosines**2 / np.mean(cosines**2, axis=0)) ** 2, axis=0) - 3


def _edginess(cosines: Array, block_shape: tuple[int, ...]) -> float:
    """The slopes' mean square over their squared mean size, beside a Gaussian's (Geary's ratio).

    A cosine sums many small edges to a near Gaussian, but the slopes still show them.
    """
    pixels = (cosines @ cosine_basis(block_shape)[1:]).reshape(-1, *block_shape)
    slopes = [np.abs(np.diff(pixels, axis=axis)) for axis in range(1, pixels.ndim) if pixels.shape[axis] > 1]
    return float(np.mean([np.mean(each**2) / np.mean(each) ** 2 for each in slopes]) * 2 / np.pi)


def _is_level(variances: Array, n_blocks: int) -> bool:
    """Whether the upper half of the frequencies differ by little more than chance."""
    return bool(np.var(np.log(variances[len(variances) // 2 :])) < 4 / n_blocks + _LEVEL**2)


def _jpeg_texture(kurtoses: Array) -> tuple[float, float]:
    """Texture's share of the variance, and a margin for the noise.

    Rounding gathers the noise of high frequencies into a few large values, which the filter must be set for. Only the
    lowest frequencies, which are rounded finely, still tell texture by its tails.
    """
    coarse = kurtoses[: math.ceil(len(kurtoses) / 5)].mean()
    share = min(coarse / _TEXTURE_KURTOSIS, 1) ** 2
    return share, 1 + (1 - share) * np.clip(_SPIKES * (np.median(kurtoses) - coarse), 0, _SPIKES)


def _on_grid(variances: Array, shape: tuple[int, ...]) -> Array:
    """A block's mean cannot be told from the image. It is taken to be as noisy as the frequencies next to it."""
    grid = np.empty(math.prod(shape))
    grid[frequency_order(shape)] = [variances[: len(shape)].max(), *variances]
    return grid.reshape(shape)


def _strongest_above(grid: Array) -> Array:
    for axis in range(grid.ndim):
        grid = np.flip(np.maximum.accumulate(np.flip(grid, axis), axis), axis)
    return grid
