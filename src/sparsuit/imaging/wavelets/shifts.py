"""Finish a reconstruction under shifts of the image, so that an edge need not sit well on one wavelet grid."""

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.imaging.wavelets.transform import ImageBasis
from sparsuit.recovery.passing.prior import Posterior, Prior
from sparsuit.recovery.passing.rounds import Belief, pass_messages
from sparsuit.recovery.passing.setting import Setting

# Shifts of the image, and rounds, for message passing.
_PASSING_SHIFTS, _PASSING_ROUNDS = 4, 10
# Rounds in all, the last ones that are averaged, and the share of each step that is repeated.
_ROUNDS, _AVERAGED, _MOMENTUM = 30, 12, 0.6
# Each plain round removes a little: this share of the estimate's variance counts as noise.
_DOUBT_SHARE, _RIDGE_SHARE = 0.15, 0.5


def without_grid(setting: Setting, belief: Belief, prior: Prior, basis: ImageBasis, cancelled: Array) -> Array:
    """Better coefficients. Message passing can go on only if its errors are white, which a shift keeps them."""
    if any(step.favours_bands for step in setting.steps):
        return _alternate(setting, belief, _Shifted(prior, basis, 1))
    shifted = _Shifted(prior, basis, _PASSING_SHIFTS)
    better = pass_messages(setting, shifted, belief.guess, cancelled, _PASSING_ROUNDS)
    return (better if better.loo_error < 1.2 * belief.loo_error else belief).posterior.mean


class _Shifted:
    """A prior's answer, averaged over random shifts."""

    def __init__(self, prior: Prior, basis: ImageBasis, n_shifts: int) -> None:
        self._prior, self._basis, self._n_shifts = prior, basis, n_shifts
        self.widest, self.least_noise_share = prior.widest, prior.least_noise_share
        self._rng = np.random.default_rng(0)

    def denoise(self, noisy: Array, noise: Array, loo_error: float | None) -> Posterior:
        basis, axes = self._basis, tuple(range(len(self._basis.shape) - 1))
        images = [basis.synthesise(row) for row in noisy]
        total, variance = np.zeros((len(images), *basis.shape), noisy.dtype), np.zeros(noisy.shape)
        first = self._rng.integers(2**10)
        for index in range(self._n_shifts):  # consecutive ones differ at the finest scale
            shift = ((first + index) >> np.array(axes)) % 2 + 2 * self._rng.integers(8, size=len(axes))
            moved = np.array([basis.analyse(np.roll(image, shift, axes)) for image in images])
            posterior = self._prior.denoise(moved, noise, loo_error)
            total += [np.roll(basis.synthesise(row), -shift, axes) for row in posterior.mean]
            variance += posterior.variance
        mean = np.array([basis.analyse(image / self._n_shifts) for image in total])
        return Posterior(mean, variance / self._n_shifts, posterior.probability)


def _alternate(setting: Setting, belief: Belief, prior: _Shifted) -> Array:
    """Denoise a little and return to the measurements, in turn."""
    doubt = belief.posterior.variance.mean(axis=1, keepdims=True) + 1e-300
    ridges = _RIDGE_SHARE * np.asarray(belief.guess.noise) / doubt[:, 0]
    coef = previous = belief.posterior.mean
    total = np.zeros_like(coef)
    for round_ in range(_ROUNDS):
        coef, previous = (prior.denoise(coef + _MOMENTUM * (coef - previous), _DOUBT_SHARE * doubt, None).mean, coef)
        for row, step, signal, ridge in zip(coef, setting.steps, setting.signals, ridges, strict=True):
            row += step.correction(signal - step.operator.forward(row), ridge)
        total += coef * (round_ >= _ROUNDS - _AVERAGED)
    return total / _AVERAGED
