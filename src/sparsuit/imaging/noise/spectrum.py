"""Noise that is correlated between neighbors, as after demosaicking, resampling or JPEG.

Texture has a falling spectrum too. But noise is Gaussian, and as strong in one place as in another.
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
# Kurtosis is averaged over so many frequencies.
_SMOOTHING = 5
# Without JPEG's grid, the two densities of `looks_like_jpeg` are within 2% of each other.
_JPEG_DENSITY = 0.94
# The margin for JPEG's rounding, for each unit of excess kurtosis up to 1. Twice as much does as well.
_SPIKES = 1.5
# A spectrum within this ratio is taken as flat. It needs so many blocks to be known that well.
_FLAT, _FEWEST_BLOCKS = 1.35, 400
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
    plainest, floor = blocks.between(0, cut), np.mean(finest(blocks.between(0, cut + _NEXT)) ** 2)
    seen, busier = np.mean(plainest**2, axis=0), np.mean(blocks.between(cut, cut + _NEXT) ** 2, axis=0)
    if not seen.min() > 0:
        return white(floor)

    kurtoses = np.mean((plainest**2 / seen) ** 2, axis=0) - 3
    kurtoses = np.maximum(ndimage.uniform_filter1d(kurtoses, _SMOOTHING) - np.sqrt(24 / len(plainest)), 0)
    shares, margin = _jpeg_texture(kurtoses) if is_jpeg else (np.sqrt(kurtoses / _TEXTURE_KURTOSIS), 1.0)
    texture = np.maximum(shares * seen, _TEXTURE_SHARE * (busier - seen))
    variances = _on_grid(np.clip(seen - texture, np.minimum(seen, floor), seen), block_shape)
    # Where texture hides the noise, that is as strong as at the frequencies above.
    variances = margin * np.minimum(_strongest_above(variances), _on_grid(seen, block_shape))
    return white(floor) if np.quantile(variances, 0.8) <= _FLAT * floor else Spectrum(variances)


def _jpeg_texture(kurtoses: Array) -> tuple[float, float]:
    """Texture's share of the variance, and a margin for the noise.

    Rounding gathers the noise of high frequencies into a few large values, which the filter must be set for. Only the
    lowest frequencies, which are rounded finely, still tell texture by its tails.
    """
    coarse = kurtoses[: math.ceil(len(kurtoses) / 5)].mean()
    share = min(coarse / _TEXTURE_KURTOSIS, 1) ** 2
    return share, 1 + (1 - share) * np.clip(_SPIKES * (np.median(kurtoses) - coarse), 0, _SPIKES)


def looks_like_jpeg(plane: Array) -> bool:
    """Whether its cosines are sparser in blocks of 8 x 8 from the corner than in blocks that straddle those."""
    if plane.ndim != 2 or min(plane.shape) < 32:
        return False
    height, width = (min((side - 4) // 8, 64) for side in plane.shape)
    top, left = ((side - 4 - 8 * count) // 16 * 8 for side, count in zip(plane.shape, (height, width), strict=True))

    def density(shift: int) -> float:
        part = plane[top + shift :, left + shift :][: 8 * height, : 8 * width]
        cosines = part.reshape(height, 8, width, 8).swapaxes(1, 2).reshape(-1, 64) @ cosine_basis((8, 8))[1:].T
        return float(np.sqrt(np.abs(cosines)).mean())

    return density(0) < _JPEG_DENSITY * density(4)


def _on_grid(variances: Array, shape: tuple[int, ...]) -> Array:
    """A block's mean cannot be told from the image. It is taken to be as noisy as the frequencies next to it."""
    grid = np.empty(math.prod(shape))
    grid[frequency_order(shape)] = [variances[: len(shape)].max(), *variances]
    return grid.reshape(shape)


def _strongest_above(grid: Array) -> Array:
    for axis in range(grid.ndim):
        grid = np.flip(np.maximum.accumulate(np.flip(grid, axis), axis), axis)
    return grid
