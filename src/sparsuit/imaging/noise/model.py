"""An image's whole noise: each channel's gain, a level across the field, and a spectrum along each principal axis."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from sparsuit._runtime.types import Array
from sparsuit.imaging.channels import mixed, n_leading, principal_axes
from sparsuit.imaging.noise.blocks import blocks_of, ground_of
from sparsuit.imaging.noise.field import noise_field
from sparsuit.imaging.noise.gain import Gain, Speckle, estimate_gain, typical_value
from sparsuit.imaging.noise.jpeg import jpeg_variance, looks_like_jpeg
from sparsuit.imaging.noise.spectrum import Spectrum, estimate_spectrum, plain_spectrum, white, white_floor
from sparsuit.imaging.prior.matching import LARGEST

# Noise below this share of the values' size is rounding.
_ROUNDING = 1e-12
# An axis with under this share of the channels' noise variance only shows that they are copies of each other.
_COPIED = 1e-6
# In pixels: far wider than a patch.
_BACKGROUND = 49


class Whitened(NamedTuple):
    """The noisy channels, as planes whose noise has variance 1."""

    planes: Array
    n_leading: int
    spectra: list[Spectrum]  # of each plane's noise, in any units
    gains: dict[int, Gain | Speckle]  # by channel. Those with no noise are left out
    to_channels: Array  # (n_gains, n_planes)
    field: Array | float = 1.0  # what the planes were divided by at each pixel

    @property
    def deviation(self) -> float:
        """Of a pixel's noise, in the image's units."""
        variances = np.sum(self.to_channels**2, axis=1) * [gain.variance for gain in self.gains.values()]
        return float(np.sqrt(variances.mean() * np.mean(self.field**2))) if self.gains else 0.0

    def subtract(self, noise: Array, channels: Array) -> None:
        """Take noise that was found in the planes out of the channels."""
        for (index, gain), weights in zip(self.gains.items(), self.to_channels, strict=True):
            channels[index] = gain.less(channels[index], np.tensordot(weights, noise, 1) * self.field)


def whiten(channels: Array, block_shape: tuple[int, ...], deviation: float | None) -> Whitened:
    """With a `deviation`, the noise is white and the same everywhere. Otherwise it is estimated."""
    gains: dict[int, Gain | Speckle] = {}
    for index, channel in enumerate(channels):
        gain = estimate_gain(channel, block_shape) if deviation is None else Gain(0.0, deviation**2, 0.0)
        if np.ptp(channel) > 0 and gain.variance > (_ROUNDING * typical_value(channel)) ** 2:
            gains[index] = gain
    planes = np.empty((len(gains), *channels.shape[1:]), np.float32)
    for plane, (index, gain) in zip(planes, gains.items(), strict=True):
        plane[...] = np.clip(gain.stabilised(channels[index]), -LARGEST, LARGEST)
    axes, variances = principal_axes(planes) if gains else (np.zeros((0, 0)), np.zeros(0))
    axes, variances = axes[variances > _COPIED], variances[variances > _COPIED]
    if not len(axes):
        return Whitened(planes[:0], 0, [], {}, axes)
    planes = mixed(axes, planes)

    # Copies add their noise, and white noise is as strong along one axis as another.
    spectra, field = [white(len(gains) / len(axes))] * len(axes), None
    if deviation is None and not all(gain.are_counts for gain in gains.values()):
        is_ground = np.logical_and.reduce([ground_of(channels[index]) for index in gains])
        spectra, field = _measure(planes, block_shape, is_ground)
    levels = np.sqrt([max(spectrum.variances.mean(), _COPIED) for spectrum in spectra], dtype=np.float32)
    planes /= levels.reshape(-1, *(1,) * len(block_shape))
    return Whitened(planes, n_leading(variances), spectra, gains, axes.T * levels, 1.0 if field is None else field)


def _measure(planes: Array, block_shape: tuple[int, ...], is_ground: Array) -> tuple[list[Spectrum], Array | None]:
    """Each plane's spectrum. If the level varies across the field, the planes are first evened out, in place."""
    blocks = functools.lru_cache(1)(lambda index: blocks_of(planes[index], block_shape, is_ground))
    if looks_like_jpeg(planes[0]):
        rivals = estimate_spectrum(blocks(0), block_shape), white(jpeg_variance(planes[0], white_floor(blocks(0))))
        # JPEG keeps only coarse tints, and rounds them so that their noise would pass for texture.
        tints = [plain_spectrum(blocks(index), block_shape) for index in range(1, len(planes))]
        return [max(rivals, key=lambda each: each.variances.mean()), *tints], None
    field = noise_field(blocks(len(planes) - 1), block_shape, planes.shape[1:])  # that plane has the least texture
    if field is not None:
        for plane in planes:
            plane -= ndimage.uniform_filter(plane, _BACKGROUND)  # or dividing would bend the image's flat parts
            plane /= field
        blocks.cache_clear()
    return [estimate_spectrum(blocks(index), block_shape) for index in reversed(range(len(planes)))][::-1], field
