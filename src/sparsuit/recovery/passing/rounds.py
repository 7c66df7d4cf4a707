"""Expectation propagation: the measurements and the prior take turns, each hearing only the other's news."""

from typing import NamedTuple, Protocol

import numpy as np

from sparsuit._runtime.progress import count_step
from sparsuit._runtime.types import Array
from sparsuit.recovery.passing.prior import Posterior
from sparsuit.recovery.passing.setting import Setting

MAX_ROUNDS = 200
# The share of each change that is taken. Whole steps can oscillate.
_DAMPING = 0.7
# The noise's variance at the start, and the least that rounding allows.
_FIRST_NOISE, _LEAST_NOISE = 1e-3, 1e-11
# It has settled when a round moves the estimate by this share of its own uncertainty.
_SETTLED = 1e-3
# Rounds with no new best, after which the best so far is returned.
_PATIENCE = 30
# A correction of the spare measurements by more than this factor would be mostly its own noise.
_LEAST_COUNTED = 0.4


class Denoiser(Protocol):
    least_noise_share: float

    def denoise(self, noisy: Array, noise: Array, loo_error: float | None) -> Posterior: ...

    def widest(self) -> Array: ...


class Guess(NamedTuple):
    """A Gaussian for each channel and feature, and each channel's noise variance."""

    mean: Array
    variance: Array
    noise: Array = np.array(_FIRST_NOISE)


class Belief(NamedTuple):
    posterior: Posterior
    guess: Guess  # where to go on from
    loo_error: float  # the mean squared error in predicting a measurement from the others
    optimism: Array  # how far that is above the mean squared residual, in each channel
    spare: float  # the measurements that the fit has not used up
    has_settled: bool


def pass_messages(
    setting: Setting,
    prior: Denoiser,
    start: Guess,
    cancelled: Array,
    max_rounds: int = MAX_ROUNDS,
) -> Belief:
    """Each signal has a mean square of 1. If the rounds go astray, the one that predicted best is returned."""

    steps, signals = setting.steps, setting.signals

    def pooled(values: Array) -> Array:
        return np.array([step.pool(row) for step, row in zip(steps, values, strict=True)])

    guess = Guess(start.mean, pooled(start.variance), np.broadcast_to(start.noise, len(signals)))
    beliefs: list[Belief] = []  # the best, and the last
    stale, tolerance = 0, _SETTLED * np.clip(guess.mean.shape[1] / 16384, 0.02, 1)  # small rounds are cheap
    for round_ in range(max_rounds):
        count_step()
        heard = [step(*state) for step, *state in zip(steps, signals, *guess, strict=True)]
        readings, spreads, better_noise, loo_errors, powers = map(np.array, zip(*heard, strict=True))
        loo_error = float(np.exp(np.mean(np.log(loo_errors + 1e-300))))
        least_noise = np.maximum(prior.least_noise_share * np.minimum(loo_errors, 1), _LEAST_NOISE)
        noise = np.maximum(np.clip(better_noise, guess.noise / 10, guess.noise * 3), least_noise)
        noise = (
            noise if setting.noise is None else np.maximum(setting.noise, np.maximum(guess.noise / 10, _LEAST_NOISE))
        )
        posterior = prior.denoise(readings, spreads, loo_error)

        # Move part of the way from what was believed to the posterior, then take out the readings' own share.
        trust = guess.variance / (guess.variance + spreads)
        mean = _towards(guess.mean + trust * (readings - guess.mean), posterior.mean)
        left = _towards(trust * spreads, pooled(posterior.variance))
        variance = left * spreads / np.maximum(spreads - left, 1e-12 * spreads)
        variance = np.clip(variance, 1e-3 * _LEAST_NOISE, pooled(prior.widest()) + 3 * spreads)
        variance = np.array([step.clip_variance(*rows) for step, *rows in zip(steps, variance, spreads, strict=True)])
        guess = Guess(mean + (mean - readings) * (variance / spreads), variance, noise)

        change = np.mean(np.abs(posterior.mean - beliefs[-1].posterior.mean) ** 2) if round_ > 3 else np.inf
        has_settled = bool(change <= tolerance * posterior.variance.mean() + 1e-20)
        # The Gaussians cannot follow a posterior that is wider than its reading, so they count too little freedom.
        spare = np.sqrt(powers / (loo_errors + 1e-300))
        uncounted = np.mean(posterior.variance / spreads - trust, axis=1) * guess.mean.shape[1] / signals.shape[1]
        ratios = np.clip(1 - uncounted / (spare + 1e-300), _LEAST_COUNTED, 1) if setting.is_exact else 1.0
        optimism, n_spare = np.maximum(loo_errors / ratios**2 - powers, 0), signals.shape[1] * np.mean(spare * ratios)
        belief = Belief(posterior, guess, loo_error, optimism, float(n_spare), has_settled)
        is_best = not beliefs or loo_error < beliefs[0].loo_error
        stale = 0 if not beliefs or loo_error < 0.99 * beliefs[0].loo_error else stale + 1
        beliefs = [belief if is_best else beliefs[0], belief]
        has_diverged = not (loo_error < 1e6 * beliefs[0].loo_error and np.isfinite(guess.mean + variance).all())
        if belief.has_settled or stale > _PATIENCE or cancelled[0] or has_diverged:
            break
    best, last = beliefs
    return last if last.loo_error < (2 if last.has_settled else 1.1) * best.loo_error else best


def _towards(old: Array, new: Array) -> Array:
    return old + _DAMPING * (new - old)
