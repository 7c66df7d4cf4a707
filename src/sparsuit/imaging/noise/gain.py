"""Noise that depends on brightness, as that of photons does: `variance = gain * mean + floor`."""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.imaging.noise.blocks import Blocks, blocks_of, finest, ground_of

# The variance is measured at so many brightnesses, each on at least so many blocks.
_BINS, _FEWEST_BLOCKS = 8, 20
# Variances within this ratio can be taken as equal, at a cost of hundredths of a decibel.
_ALIKE = 1.5
# Texture also differs between dark and bright parts, but does not keep within this share of a line.
_SCATTER = 0.2

# Counts with under this share of zeros are high enough for the line to be fitted.
_ZEROS = 0.01


class Gain(NamedTuple):
    """One channel's."""

    gain: float
    floor: float
    mean: float  # of the channel

    @property
    def variance(self) -> float:
        """On average."""
        return self.gain * self.mean + self.floor

    @property
    def are_counts(self) -> bool:
        return (self.gain, self.floor) == (1, 0)

    def stabilised(self, channel: Array) -> Array:
        """With noise of variance 1, and a mean near 0."""
        if not self.gain:
            return (channel - self.mean) / np.sqrt(self.floor)
        return self._anscombe(channel) - self._anscombe(self.mean)

    def less(self, channel: Array, noise: Array) -> Array:
        """The channel, without the noise that was found once it was `stabilised`.

        The mean of a root is below the root of the mean. Makitalo and Foi's (2013) series undoes that.
        """
        if not self.gain:
            return channel - noise * np.sqrt(self.floor)
        least = np.sqrt(3 / 2)  # the transform of no photons
        root = np.maximum(np.sign(self.gain) * (self._anscombe(channel) - noise), least)
        photons = root**2 / 4 - 1 / 8 + (least / 4 + (5 / 8 * least / root - 11 / 8) / root) / root
        return self.gain * photons - self.floor / self.gain

    def _anscombe(self, values: Array | float) -> Array:
        return 2 / self.gain * np.sqrt(np.maximum(self.gain * values + self.floor + 3 / 8 * self.gain**2, 0))


def estimate_gain(channel: Array, block_shape: tuple[int, ...]) -> Gain:
    mean = float(channel.mean())
    if _are_counts(channel, block_shape):
        return Gain(1.0, 0.0, mean)
    blocks = blocks_of(channel, block_shape, ground_of(channel))
    if not blocks.cosines.size:
        return Gain(0.0, 0.0, mean)
    even = Gain(0.0, _fine_variance(blocks), mean)
    if len(blocks.means) < _BINS * _FEWEST_BLOCKS:
        return even
    bins = [np.sort(rows) for rows in np.array_split(np.argsort(blocks.means, kind="stable"), _BINS)]
    levels = np.array([blocks.means[rows[: len(rows) // 2]].mean() for rows in bins]) - mean
    variances = np.array([_fine_variance(Blocks(blocks.means[rows], blocks.cosines[rows])) for rows in bins])
    if not (variances.min() > 0 and np.ptp(levels) > np.sqrt(variances.min())):
        return even
    design = np.column_stack([levels / np.ptp(levels), np.ones(_BINS)])
    line = np.linalg.lstsq(design / variances[:, None], np.ones(_BINS))[0]  # errors in variances are relative
    fitted, gain = design @ line, float(line[0] / np.ptp(levels))
    if fitted.min() <= 0 or fitted.max() < _ALIKE * fitted.min() or np.std(variances / fitted) > _SCATTER:
        return even
    # The line must not reach zero among the blocks, or their pixels would be clipped to where it does.
    farthest = float(np.min(gain * blocks.means))
    return Gain(gain, max(float(line[1]) - gain * mean, -farthest), mean)


def _fine_variance(blocks: Blocks) -> float:
    return float(np.mean(finest(blocks.between(0, 0.5)) ** 2))


def _are_counts(channel: Array, block_shape: tuple[int, ...]) -> bool:
    """Whole numbers from 0 up, whose variance is their mean in the darker half of the image and in the brighter.

    These get a test of their own, since few photons leave most pixels at 0, which would pass for a ground.
    """
    if channel.min() != 0 or np.mean(channel == 0) < _ZEROS or not np.array_equal(channel, np.round(channel)):
        return False
    blocks = blocks_of(channel, block_shape, np.zeros(0, bool))
    lit = np.flatnonzero(blocks.means > 0)
    if len(lit) < _FEWEST_BLOCKS or not blocks.cosines.size:
        return False
    dispersions = np.mean(finest(blocks.cosines[lit]) ** 2, axis=1) / blocks.means[lit]
    halves = np.array_split(dispersions[np.argsort(blocks.means[lit])], 2)
    # The median of such a mean square is about 0.9 of its mean.
    return all(abs(np.median(half) / 0.9 - 1) < _SCATTER for half in halves)
