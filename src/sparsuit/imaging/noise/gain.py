"""Noise that depends on brightness. For photons, `variance = gain * mean + floor`; for speckle, `share * mean^2`."""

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
# In deviations of the noise.
_FAR = 2.0
# Counts with under this share of zeros are high enough for the line to be fitted.
_ZEROS = 0.01


class Gain(NamedTuple):
    """One channel's."""

    gain: float
    floor: float
    mean: float  # of the channel
    are_counts: bool = False  # whether the noise is known to be that of photons alone

    @property
    def variance(self) -> float:
        """On average."""
        return self.gain * self.mean + self.floor

    def stabilised(self, channel: Array) -> Array:
        """With noise of variance 1, and about 0, so that float32 can hold it."""
        even = self._anscombe(channel) if self.gain else channel / np.sqrt(self.floor)
        return np.subtract(even, typical_value(even), out=even)

    def less(self, channel: Array, noise: Array) -> Array:
        """The channel, without the noise that was found once it was `stabilised`.

        The mean of a root is below the root of the mean. Makitalo and Foi's (2013) series undoes that.
        """
        if not self.gain:
            return channel - noise * np.sqrt(self.floor)
        least = np.sqrt(3 / 2)  # the transform of no photons
        root = np.maximum(np.sign(self.gain) * (self._anscombe(channel) - noise), least)
        photons = root**2 / 4 - 1 / 8 + (least / 4 + (5 / 8 * least / root - 11 / 8) / root) / root
        # Pixels far below no photons at all, such as a black ground, are no noisy counts, and stay as they are.
        is_beyond = self.gain * channel + self.floor < -_FAR * abs(self.gain) * np.sqrt(self.variance)
        change = np.where(is_beyond, 0, self.gain * photons - self.floor / self.gain - channel)
        return channel + change - ~is_beyond * (change.sum() / np.count_nonzero(~is_beyond))

    def _anscombe(self, values: Array | float) -> Array:
        return 2 / self.gain * np.sqrt(np.maximum(self.gain * values + self.floor + 3 / 8 * self.gain**2, 0))


class Speckle(NamedTuple):
    """A `Gain` for noise that multiplies the image, as in radar and ultrasound."""

    share: float
    dark: float  # below this, the logarithm gives way to a straight line
    variance: float
    are_counts: bool = False

    def stabilised(self, channel: Array) -> Array:
        even = np.arcsinh(channel / self.dark) / np.sqrt(self.share)
        return np.subtract(even, typical_value(even), out=even)

    def less(self, channel: Array, noise: Array) -> Array:
        """The mean of a logarithm is too low by a constant, which the channel's own mean gives."""
        clean = np.sinh(np.arcsinh(channel / self.dark) - noise * np.sqrt(self.share))
        return clean * (channel.mean() / clean.mean())


def typical_value(channel: Array) -> float:
    """The median of a few thousand pixels."""
    return float(np.median(channel.ravel()[:: channel.size // 4000 | 1]))


def estimate_gain(channel: Array, block_shape: tuple[int, ...]) -> Gain | Speckle:
    mean = float(channel.mean())
    if step := _photon_size(channel, block_shape):
        return Gain(step, -step * float(channel.min()), mean, are_counts=True)
    blocks = blocks_of(channel, block_shape, ground_of(channel))
    if not blocks.cosines.size:
        return Gain(0.0, 0.0, mean)
    even = Gain(0.0, _fine_variance(blocks), mean)
    if len(blocks.means) < _BINS * _FEWEST_BLOCKS:
        return even
    bins = [np.sort(rows) for rows in np.array_split(np.argsort(blocks.means, kind="stable"), _BINS)]
    levels = np.array([blocks.means[rows[: len(rows) // 2]].mean() for rows in bins]) - mean
    variances = np.array([_fine_variance(blocks.take(rows)) for rows in bins])
    if not (variances.min() > 0 and np.ptp(levels) > np.sqrt(variances.min())):
        return even
    if share := _speckle_share(levels + mean, variances):
        return Speckle(share, (levels[0] + mean) / 2, share * float(np.mean(channel**2)) / (1 + share))
    design = np.column_stack([levels / np.ptp(levels), np.ones(_BINS)])
    line = np.linalg.lstsq(design / variances[:, None], np.ones(_BINS))[0]  # errors in variances are relative
    fitted, gain = design @ line, float(line[0] / np.ptp(levels))
    if fitted.min() <= 0 or fitted.max() < _ALIKE * fitted.min() or np.std(variances / fitted) > _SCATTER:
        return even
    # The line must not reach zero among the blocks, or their pixels would be clipped to where it does.
    farthest = float(np.min(gain * (blocks.means if gain > 0 else channel)))
    return Gain(gain, max(float(line[1]) - gain * mean, -farthest), mean)


def _speckle_share(means: Array, variances: Array) -> float:
    """0 unless the variances follow a power of the means that is nearer 2 than 1."""
    if means[0] <= 0 or variances.max() < _ALIKE * variances.min():
        return 0.0
    power = np.polyfit(np.log(means / means[0]), np.log(variances), 1)[0]
    logs = np.log(variances / means**2)
    return float(np.exp(logs.mean())) * (power > 1.5 and logs.std() < 2 * _SCATTER)


def _fine_variance(blocks: Blocks) -> float:
    return float(np.mean(finest(blocks.between(0, 0.5)) ** 2))


def _photon_size(channel: Array, block_shape: tuple[int, ...]) -> float:
    """The step between levels, if they count photons from the lowest up; or else 0.

    Few photons leave many pixels at the lowest level, which would pass for a ground, so this is a test of its own.
    Counts have a variance that is their mean, in the darker half of the image and in the brighter.
    """
    counts = channel - channel.min()
    if not _ZEROS < np.mean(counts == 0) < 1:
        return 0.0
    counts /= (step := float(counts[counts > 0].min()))
    if not np.allclose(counts, np.round(counts), rtol=0, atol=1e-3):
        return 0.0
    blocks = blocks_of(counts, block_shape, np.zeros(0, bool))
    lit = np.flatnonzero(blocks.means > 0)
    if len(lit) < _FEWEST_BLOCKS or not blocks.cosines.size:
        return 0.0
    dispersions = np.mean(finest(blocks.cosines[lit]) ** 2, axis=1) / blocks.means[lit]
    halves = np.array_split(dispersions[np.argsort(blocks.means[lit])], 2)
    # The median of such a mean square is about 0.9 of its mean.
    return step * all(abs(np.median(half) / 0.9 - 1) < _SCATTER for half in halves)
