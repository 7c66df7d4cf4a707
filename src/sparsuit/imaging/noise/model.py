"""An image's whole noise: each channel's gain, and then a spectrum along each principal axis of the channels."""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.imaging.channels import mixed, n_leading, principal_axes
from sparsuit.imaging.noise.blocks import blocks_of, ground_of
from sparsuit.imaging.noise.gain import Gain, estimate_gain, typical_value
from sparsuit.imaging.noise.jpeg import looks_like_jpeg
from sparsuit.imaging.noise.spectrum import Spectrum, estimate_spectrum, white

# Noise below this share of the values' size is rounding.
_ROUNDING = 1e-12
# An axis with under this share of the channels' noise variance only shows that they are copies of each other.
_COPIED = 1e-6


class Whitened(NamedTuple):
    """The noisy channels, as planes whose noise has variance 1."""

    planes: Array
    n_leading: int
    spectra: list[Spectrum]  # of each plane's noise, in any units
    gains: dict[int, Gain]  # by channel. Those with no noise are left out
    to_channels: Array  # (n_gains, n_planes)

    @property
    def deviation(self) -> float:
        """Of a pixel's noise, in the image's units."""
        variances = np.sum(self.to_channels**2, axis=1) * [gain.variance for gain in self.gains.values()]
        return float(np.sqrt(variances.mean())) if self.gains else 0.0

    def subtract(self, noise: Array, channels: Array) -> None:
        """Take noise that was found in the planes out of the channels."""
        for (index, gain), weights in zip(self.gains.items(), self.to_channels, strict=True):
            channels[index] = gain.less(channels[index], np.tensordot(weights, noise, 1))


def whiten(channels: Array, block_shape: tuple[int, ...], deviation: float | None) -> Whitened:
    """With a `deviation`, the noise is white and the same everywhere. Otherwise it is estimated."""
    gains = {}
    for index, channel in enumerate(channels):
        known = Gain(0.0, (deviation or 0) ** 2, float(channel.mean()))
        gain = estimate_gain(channel, block_shape) if deviation is None else known
        if np.ptp(channel) > 0 and gain.variance > (_ROUNDING * typical_value(channel)) ** 2:
            gains[index] = gain
    planes = np.empty((len(gains), *channels.shape[1:]), np.float32)
    if not gains:
        return Whitened(planes, 0, [], gains, np.zeros((0, 0)))
    for plane, (index, gain) in zip(planes, gains.items(), strict=True):
        plane[...] = gain.stabilised(channels[index])
    axes, variances = principal_axes(planes)
    axes, variances = axes[variances > _COPIED], variances[variances > _COPIED]
    planes = mixed(axes, planes)

    # Copies add their noise, and white noise is as strong along one axis as another.
    spectra = [white(len(gains) / max(len(axes), 1))] * len(axes)
    if deviation is None and not all(gain.are_counts for gain in gains.values()):
        is_ground = np.logical_and.reduce([ground_of(channels[index]) for index in gains])
        is_jpeg = any(map(looks_like_jpeg, planes[:1]))
        spectra = [estimate_spectrum(blocks_of(each, block_shape, is_ground), block_shape, is_jpeg) for each in planes]
    levels = np.sqrt([max(spectrum.variances.mean(), _COPIED) for spectrum in spectra], dtype=np.float32)
    planes /= levels.reshape(-1, *(1,) * len(block_shape))
    count = n_leading(variances) if len(axes) else 0
    return Whitened(planes, count, spectra, gains, axes.T * levels)
