"""The prior on the signal: a structure's field over hidden states, and a variance for each state."""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import kernel
from sparsuit._runtime.types import Array
from sparsuit.recovery.passing.field import N_STATES, PairField
from sparsuit.recovery.passing.groups import GroupField
from sparsuit.structures.base import CompiledStructure, Structure
from sparsuit.structures.costs import BITS, COMPLEXITY
from sparsuit.structures.growth import Growth
from sparsuit.structures.unstructured import Unstructured

# A state much narrower than the noise would only mimic it. Each is held above this many times the noise,
# up to this share of the widest. Signals in bands are exempt, since their faint part is real.
_LEAST_RATIO, _LEAST_SHARE = 10.0, 0.3
# Imagined features at a state's last variance, so that an empty state keeps it.
_PSEUDO_COUNT = 0.5
_PRIOR_WEIGHT = 10.0


class Levels(NamedTuple):
    """A first guess at the states that are on, for a nonzero of mean square about 1."""

    means: tuple[float, ...]
    variances: tuple[float, ...]
    shares: tuple[float, ...]
    stay: float = 0.9  # the chance that neighbors are on or off together: runs and blobs of about ten across

    @property
    def thin(self) -> Levels:
        """For strokes and curves, half of whose neighbors are off."""
        return self._replace(stay=0.5)


#: Small, middling and large values of either sign.
MAGNITUDES = Levels((0, 0, 0), (0.03, 0.3, 2.0), (0.3, 0.35, 0.35))
#: Negative values, positive values, and any others.
SIGNS = Levels((-0.9, 0.9, 0), (0.2, 0.2, 1.5), (0.45, 0.45, 0.1))
#: Small, middling and large positive values.
POSITIVE = Levels((0.25, 0.8, 1.6), (0.02, 0.1, 0.4), (0.35, 0.4, 0.25))


class Posterior(NamedTuple):
    mean: Array  # (n_channels, n_features)
    variance: Array
    probability: Array  # that each feature is nonzero


class Prior:
    """All channels share a feature's state. Each band, state and channel has its own mean and variance."""

    def __init__(
        self,
        structure: Structure,
        levels: Levels,
        density: float,
        energies: Array,
        *,
        is_mixed: bool,
        tilt: Array | float = 0.0,
    ) -> None:
        """`energies` guesses each channel's mean square in each band, (n_channels, n_bands).

        If the channels are mixtures of the signals, only the first has means. `tilt` is added to each
        feature's log odds.
        """
        self.bands = structure.bands().astype(np.int32)
        means, variances = np.append(0.0, levels.means), np.append(0.0, levels.variances)
        shares = np.append(1 - density, density * np.array(levels.shares))
        units = energies[:, :, None] / (shares @ (means**2 + variances))
        self._variances, self._means = units * (means**2 + variances), np.zeros((*energies.shape, N_STATES))
        signed = slice(1 if is_mixed or levels.means[0] < 0 else None)
        self._variances[signed], self._means[signed] = units[signed] * variances, np.sqrt(units[signed]) * means
        is_plain = isinstance(structure, Unstructured)
        self._prior_weight = 0.0 if is_plain else _PRIOR_WEIGHT
        # The noise is the prediction error times the share of measurements left after the fit. Without
        # structure that share cannot be small, and a lower estimate only lets the fit absorb the noise,
        # unless there are measurements enough for every feature.
        self.least_noise_share = 0.1 if not is_plain else 0.5 if density < 0.45 else 0.01
        self._learns_means = bool(means.any())
        self._field = _field_of(structure, self.bands, shares, levels.stay, tilt)

    def widest(self) -> Array:
        """The largest mean square that each channel and feature may have."""
        return (self._variances + self._means**2).max(axis=2).take(self.bands, axis=1)

    def denoise(self, noisy: Array, noise: Array, loo_error: float | None) -> Posterior:
        """The posterior, given the signal plus Gaussian noise of these variances.

        Unless `loo_error` is None, it also learns a step further. While `loo_error` is near 1 the readings say
        little, and a field learned from them would forget the structure, so its first guess keeps most of the weight.
        """
        noise = np.array(np.broadcast_to(noise, noisy.shape))
        if self._variances.shape[1] == 1:
            typical = 1 / np.mean(1 / noise, axis=1)[:, None, None]
            least = np.minimum(_LEAST_RATIO * typical, _LEAST_SHARE * self._variances[:, :, -1:]) - self._means**2
            self._variances[:, :, 1:] = np.maximum(self._variances, least)[:, :, 1:]
        prior_weight = None if loo_error is None else self._prior_weight * min(loo_error, 1)
        is_complex = np.iscomplexobj(noisy)
        model = (np.abs(noisy) if is_complex else noisy, noise, self._means, self._variances, self.bands)
        likelihood = np.empty((len(self.bands), N_STATES), np.float32)
        _log_likelihood(*model, 2.0 if is_complex else 1.0, likelihood)
        states = np.ascontiguousarray(self._field.infer(np.exp(likelihood, out=likelihood), prior_weight), np.float32)
        (mean, variance), probability = np.empty((2, *noisy.shape)), np.empty(len(states))
        sums = np.zeros((3, *self._means.shape))
        _summarise(*model, states, mean, variance, probability, sums)

        if loo_error is not None:
            weights = sums[0] + _PSEUDO_COUNT
            shifts = sums[1] / weights if self._learns_means else 0.0
            self._variances = np.maximum((sums[2] + _PSEUDO_COUNT * self._variances) / weights - shifts**2, 1e-30)
            self._means = self._means + shifts
        return Posterior(mean * np.sign(noisy) if is_complex else mean, variance, probability)


def _field_of(
    structure: Structure, bands: Array, shares: Array, stay: float, tilt: Array | float
) -> PairField | GroupField:
    """Read the structure's complexity as a prior: its edges link states, and its dearer parts are less likely."""
    n = structure.n_features
    costs = structure.cost_model() if isinstance(structure, CompiledStructure) else None
    if costs is None or costs.pieces_are_blocks:
        growth = Growth(structure.pricing(), BITS)
        blocks, log_odds = growth.blocks.matrix(n), _log_odds(np.minimum(growth.prices.astype(float), 1e3))
        return GroupField(blocks, log_odds + blocks @ np.broadcast_to(tilt, n), shares)
    n_nodes = len(costs.parents)
    bands = np.append(bands, np.full(n_nodes - n, bands.max() + 1)).astype(np.int64)
    log_odds = _log_odds(costs.per_node[COMPLEXITY, :n]) + tilt
    return PairField(costs.neighbors.matrix(n_nodes), bands, log_odds, n, np.tile(shares, (bands.max() + 1, 1)), stay)


def _log_odds(bits: Array) -> Array:
    """Against the average, so that the overall rate can be learned apart."""
    log_weights = -np.log(2) * bits
    return (
        np.clip(log_weights - np.logaddexp.reduce(log_weights) + np.log(len(bits)), -30, 30)
        if np.ptp(bits)
        else 0 * bits
    )


@kernel
def _log_likelihood(
    values: Array, noise: Array, means: Array, variances: Array, bands: Array, freedom: float, out: Array
) -> None:
    """Of each state, less the largest. Logarithms are reused while the band and the noise stay the same."""
    out[:] = 0
    for channel in range(len(values)):
        band, level = -1, -1.0
        a = b = c = d = log_a = log_b = log_c = 0.0
        for j in range(len(bands)):
            if bands[j] != band or noise[channel, j] != level:
                band, level = bands[j], noise[channel, j]
                own = variances[channel, band]
                a, b, c, d = 1 / level, 1 / (level + own[1]), 1 / (level + own[2]), 1 / (level + own[3])
                log_a, log_b, log_c = np.log(a / d), np.log(b / d), np.log(c / d)
            value, centres = values[channel, j], means[channel, band]
            last = d * (value - centres[3]) ** 2
            out[j, 0] += freedom / 2 * (log_a + last - a * value**2)
            out[j, 1] += freedom / 2 * (log_b + last - b * (value - centres[1]) ** 2)
            out[j, 2] += freedom / 2 * (log_c + last - c * (value - centres[2]) ** 2)
    for j in range(len(bands)):
        top = max(max(out[j, 0], out[j, 1]), max(out[j, 2], out[j, 3]))
        for state in range(N_STATES):
            out[j, state] = max(out[j, state] - top, -60.0)


@kernel
def _summarise(
    values: Array,
    noise: Array,
    means: Array,
    variances: Array,
    bands: Array,
    states: Array,
    mean: Array,
    variance: Array,
    probability: Array,
    sums: Array,
) -> None:
    """Posterior moments; and for each state, its weight and the first two moments about its mean."""
    for j in range(len(bands)):
        band, visible = bands[j], 0.0
        scale = 1 / (np.float64(states[j, 0]) + states[j, 1] + states[j, 2] + states[j, 3])
        for channel in range(len(values)):
            level, value = noise[channel, j], values[channel, j]
            # Moments are taken about the reading, where they do not cancel.
            first = -scale * states[j, 0] * value
            second = -first * value
            for state in range(1, N_STATES):
                centre, own, chance = (
                    means[channel, band, state],
                    variances[channel, band, state],
                    scale * states[j, state],
                )
                trust = own / (own + level)
                step, left = trust * (value - centre), trust * level
                first += chance * (step + centre - value)
                second += chance * ((step + centre - value) ** 2 + left)
                sums[0, channel, band, state] += chance
                sums[1, channel, band, state] += chance * step
                sums[2, channel, band, state] += chance * (step * step + left)
                if channel == 0 and own + centre * centre > level:  # a state that is lost in the noise counts as zero
                    visible += chance
            mean[channel, j], variance[channel, j] = value + first, max(second - first * first, 0.0)
        probability[j] = min(visible, 1.0)
