"""Regression whose noise may have heavy tails, as least squares on pseudo-observations (Huber, 1981).

A row with the held-out prediction m and the error e stands as `m + psi(e) / mean(psi')`, where psi is the slope of the
loss of Student's t. These are bounded, and their spread is the estimate's true one, whatever the noise really is.
"""

import copy
from typing import NamedTuple, Self

import numpy as np
from scipy.special import betaln

from sparsuit._runtime.types import Array
from sparsuit.selection.losses import SquaredLoss

# The degrees of freedom that are tried. With fewer, the fit would follow the noise's mode and lose much of its mean.
_FREEDOMS = np.array([3.0, 6.0])[:, None]
# The nats by which a t must be likelier than the Gaussian.
_CLEARLY = 4.0
# Errors with less excess kurtosis than this many standard errors, `sqrt(24 / n)`, cannot gain those.
_SOME_KURTOSIS = 1.0
# No one value of the target counts for more than this share of the rows. Ties would draw the scale to zero.
_MOST_TIED = 0.05
_SCALE_STEPS = 12
# An error that is under this share of the targets' spread is rounding.
_EXACT = 1e-7


class _Noise(NamedTuple):
    centre: float
    scale: float
    freedom: float


class StudentLoss(SquaredLoss):
    """Unless it `is_forced`, an output is Gaussian until its errors clearly are not."""

    def __init__(self, targets: Array, weights: Array, *, is_forced: bool) -> None:
        super().__init__(targets, weights)
        self._observed, self._is_forced = targets, is_forced
        self._noises: list[_Noise | None] = [None] * targets.shape[1]

    @property
    def is_heavy(self) -> bool:
        return any(self._noises)

    def adapted(self, scores: Array) -> Self:
        roots = np.sqrt(self.weights / self.weights.mean())
        errors = (self._observed - scores).T * roots
        noises = [self._noise_of(*pair) for pair in zip(errors, self._observed.T, strict=True)]
        if not (any(noises) or self.is_heavy):
            return self
        other = copy.copy(self)
        other._noises, other.targets = noises, self._observed.copy()
        for output, noise in enumerate(noises):
            if noise:
                other.targets[:, output] = scores[:, output] + _pseudo_errors(errors[output], noise) / roots
        return other

    def rescaling(self, scores: Array) -> tuple[Array, Array]:
        """Skewed noise has a mean that the fit ignores. Put it back, but for rows that alone would move it much."""
        slopes, shifts = super().rescaling(scores)
        for output, noise in enumerate(self._noises):
            if noise:
                predicted, observed = scores[:, output], self._observed[:, output]
                is_usual = np.abs(observed - predicted - noise.centre) < noise.scale * np.sqrt(len(scores) + 36)
                ignored = observed - self.targets[:, output]
                slopes[output], shifts[output] = _restored(predicted, ignored, self.weights * is_usual)
        return slopes, shifts

    def _noise_of(self, errors: Array, observed: Array) -> _Noise | None:
        squares = (errors - errors.mean()) ** 2
        if squares.mean() <= _EXACT**2 * observed.var() or not squares.any():
            return None
        kurtosis = np.mean(squares**2) / squares.mean() ** 2 - 3
        if kurtosis < _SOME_KURTOSIS * np.sqrt(24 / len(errors)) and not self._is_forced:
            return None
        _, which, counts = np.unique(observed, return_inverse=True, return_counts=True)
        shares = np.minimum(max(_MOST_TIED * len(errors), 1) / counts, 1)[which]
        noise, gain = _fit_student(errors, shares / shares.sum())
        return noise if len(errors) * gain > _CLEARLY or self._is_forced else None


def _fit_student(errors: Array, shares: Array) -> tuple[_Noise, float]:
    """The likeliest t, by EM; and the nats that it gains on the likeliest Gaussian, for each row."""
    centres = np.full(_FREEDOMS.shape, np.median(errors))
    variances = (np.abs(errors - centres) @ shares)[:, None] ** 2
    for _ in range(_SCALE_STEPS):
        weights = shares / (_FREEDOMS + (errors - centres) ** 2 / variances)
        weights /= weights.sum(axis=1, keepdims=True)
        centres = (weights @ errors)[:, None]
        variances = np.sum(weights * (errors - centres) ** 2, axis=1, keepdims=True)
    tails = (np.log1p((errors - centres) ** 2 / variances / _FREEDOMS) @ shares)[:, None]
    nats = (_FREEDOMS + 1) / 2 * tails + np.log(variances * _FREEDOMS) / 2 + betaln(_FREEDOMS / 2, 0.5)
    gaussian = np.log(2 * np.pi * np.e * (shares @ (errors - shares @ errors) ** 2)) / 2
    best = nats.argmin()
    return _Noise(centres[best, 0], np.sqrt(variances[best, 0]), _FREEDOMS[best, 0]), gaussian - nats[best, 0]


def _pseudo_errors(errors: Array, noise: _Noise) -> Array:
    offsets = errors - noise.centre
    weights = 1 / (1 + (offsets / noise.scale) ** 2 / noise.freedom)
    steepness = np.mean(weights * (2 * weights - 1))
    return noise.centre + weights * offsets / steepness


def _restored(predicted: Array, ignored: Array, weights: Array) -> tuple[float, float]:
    """The line `predicted + ignored`. It is steeper only if larger values clearly have more skewed noise."""
    shares = weights / weights.sum()
    centred, level = predicted - shares @ predicted, shares @ ignored
    terms, spread = shares * centred * (ignored - level), shares @ centred**2
    if terms.sum() <= 0 or spread == 0:
        return 1.0, level
    extra = terms.sum() / spread * max(1 - 2 * (terms @ terms) / terms.sum() ** 2, 0)
    return 1 + extra, level - extra * (shares @ predicted)
