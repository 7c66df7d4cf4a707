"""How much of the plainest blocks is texture. Noise is Gaussian, and texture has heavy tails."""

import numpy as np
from scipy import ndimage

from sparsuit._runtime.types import Array
from sparsuit.imaging.noise.blocks import cosine_basis, finest

# Excess kurtosis grows as the square of texture's share. Texture alone has at least this much, and at the finest
# frequencies the second.
_KURTOSIS, _FINE_KURTOSIS = 0.8, 2.5
# Noise whose level varies a little has up to this much.
_SLIGHT_KURTOSIS = 0.25
# Kurtosis is averaged over so many frequencies.
_SMOOTHING = 5
# The most `_edginess` that noise has, and the least that texture alone has.
_EDGINESS = 1.02, 1.09
_TINY = 1e-20


def texture_shares(cosines: Array, n_independent: float, block_shape: tuple[int, ...]) -> Array:
    """Of the variance at each frequency."""
    chance = np.sqrt(24 / n_independent)  # a kurtosis's standard error
    kurtoses = np.maximum(ndimage.uniform_filter1d(_kurtoses(cosines), _SMOOTHING) - chance, 0)
    return np.maximum(np.sqrt(kurtoses / _KURTOSIS), np.interp(_edginess(cosines, block_shape), _EDGINESS, (0, 1)))


def fine_texture_share(cosines: Array) -> float:
    return float(np.sqrt(max(_kurtoses(finest(cosines)).mean() - _SLIGHT_KURTOSIS, 0) / _FINE_KURTOSIS))


def _kurtoses(cosines: Array) -> Array:
    """For each frequency, beyond a Gaussian's."""
    return np.mean((cosines**2 / (np.mean(cosines**2, axis=0) + _TINY)) ** 2, axis=0) - 3


def _edginess(cosines: Array, block_shape: tuple[int, ...]) -> float:
    """The slopes' mean square over their squared mean size, beside a Gaussian's (Geary's ratio).

    A cosine sums many small edges to a near Gaussian, but the slopes still show them.
    """
    pixels = (cosines @ cosine_basis(block_shape)[1:]).reshape(-1, *block_shape)
    slopes = [np.abs(np.diff(pixels, axis=axis)) for axis in range(1, pixels.ndim) if pixels.shape[axis] > 1]
    # Resampling leaves each place in a block its own variance.
    ratios = [np.mean(each**2) / (np.mean(each.mean(axis=0) ** 2) + _TINY) for each in slopes]
    return float(np.mean(ratios) * 2 / np.pi)
