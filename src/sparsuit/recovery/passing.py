"""Expectation propagation: the measurements and the prior take turns, each hearing only the other's news."""

from typing import NamedTuple, Protocol

import numpy as np

from sparsuit._runtime.progress import count_step
from sparsuit._runtime.types import Array
from sparsuit.recovery.linear import LinearStep
from sparsuit.recovery.prior import Posterior

_MAX_ROUNDS = 200
_DAMPING = 0.7
_FIRST_NOISE, _LEAST_NOISE = 1e-3, 1e-11
# It has settled when a round moves the estimate by this share of its own uncertainty.
_SETTLED = 1e-3
_PATIENCE = 30


class Denoiser(Protocol):
    least_noise_share: float

    def denoise(self, noisy: Array, noise: Array, surprise: float | None) -> Posterior: ...

    def widest(self) -> Array: ...


class Guess(NamedTuple):
    """A Gaussian for each channel and feature, and each channel's noise variance."""

    mean: Array
    variance: Array
    noise: Array = np.array(_FIRST_NOISE)


class Belief(NamedTuple):
    posterior: Posterior
    guess: Guess  # where to go on from
    surprise: float  # the mean squared error in predicting a measurement from the others
    has_settled: bool


def pass_messages(
    steps: list[LinearStep],
    signals: Array,
    prior: Denoiser,
    start: Guess,
    cancelled: Array,
    max_rounds: int = _MAX_ROUNDS,
) -> Belief:
    """Each signal has a mean square of 1. If the rounds go astray, the one that predicted best is returned."""

    def pooled(values: Array) -> Array:
        return np.array([step.pool(row) for step, row in zip(steps, values, strict=True)])

    guess = Guess(start.mean, pooled(start.variance), np.broadcast_to(start.noise, len(signals)))
    beliefs: list[Belief] = []  # the best, and the last
    stale, tolerance = 0, _SETTLED * np.clip(guess.mean.shape[1] / 16384, 0.02, 1)  # small rounds are cheap
    for round_ in range(max_rounds):
        count_step()
        heard = [step(*state) for step, *state in zip(steps, signals, *guess, strict=True)]
        readings, spreads, better_noise, surprises = map(np.array, zip(*heard, strict=True))
        surprise = float(np.exp(np.mean(np.log(surprises + 1e-300))))
        least_noise = np.maximum(prior.least_noise_share * np.minimum(surprises, 1), _LEAST_NOISE)
        noise = np.maximum(np.clip(better_noise, guess.noise / 10, guess.noise * 3), least_noise)
        posterior = prior.denoise(readings, spreads, surprise)

        # Move part of the way from what was believed to the posterior, then take out the readings' own share.
        trust = guess.variance / (guess.variance + spreads)
        mean = _towards(guess.mean + trust * (readings - guess.mean), posterior.mean)
        left = _towards(trust * spreads, pooled(posterior.variance))
        variance = left * spreads / np.maximum(spreads - left, 1e-12 * spreads)
        variance = np.clip(variance, 1e-3 * _LEAST_NOISE, pooled(prior.widest()) + 3 * spreads)
        variance = np.array([step.tame(*rows) for step, *rows in zip(steps, variance, spreads, strict=True)])
        guess = Guess(mean + (mean - readings) * (variance / spreads), variance, noise)

        change = np.mean(np.abs(posterior.mean - beliefs[-1].posterior.mean) ** 2) if round_ > 3 else np.inf
        belief = Belief(posterior, guess, surprise, bool(change <= tolerance * posterior.variance.mean() + 1e-20))
        is_best = not beliefs or surprise < beliefs[0].surprise
        stale = 0 if not beliefs or surprise < 0.99 * beliefs[0].surprise else stale + 1
        beliefs = [belief if is_best else beliefs[0], belief]
        if belief.has_settled or stale > _PATIENCE or cancelled[0] or not surprise < 1e6 * beliefs[0].surprise:
            break
    best, last = beliefs
    return last if last.surprise < (2 if last.has_settled else 1.1) * best.surprise else best


def _towards(old: Array, new: Array) -> Array:
    return old + _DAMPING * (new - old)
