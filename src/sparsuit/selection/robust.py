"""Regression whose noise may have heavy tails, as least squares with lower weights for the rows that are far off.

The weight is 1 up to a cut-off, and then falls as `1 / error^2`, as under Student's t. It goes by the held-out error,
since a flexible model would fit an outlier and hide it.
"""

import copy
from typing import NamedTuple, Self

import numpy as np
from scipy.special import betaln

from sparsuit._runtime.types import Array
from sparsuit.selection.losses import Rescaling, SquaredLoss

# The degrees of freedom of the t that competes with the Gaussian, and the nats by which it must be likelier.
_FREEDOM, _CLEARLY = 4.0, 4.0
# Errors with less excess kurtosis than this many standard errors, `sqrt(24 / n)`, cannot gain those.
_SOME_KURTOSIS = 1.0
# The cut-off, over that t's scale. It is about two deviations of Gaussian noise.
_CUT_OFF = 2.4
# No one value of the target counts for more than this share of the rows. Ties would draw the scale to zero.
_MOST_TIED = 0.05
# Of EM for the errors' centre and scale, which starts near its answer.
_SCALE_STEPS = 12
# A row that is hard to predict is excused at most twice the error. Beyond that, a feature would rest on it alone.
_LEAST_PRECISION = 0.25
# An error that is under this share of the targets' spread is rounding.
_EXACT = 1e-7
# An error of more scales than the hypotenuse of this and `sqrt(n)` would alone move the mean by over a standard error.
_GROSS = 6.0


class _Student(NamedTuple):
    centre: float
    scale: float
    gain: float  # in nats over the likeliest Gaussian, for each row


class RobustLoss(SquaredLoss):
    """Unless it `is_forced`, the noise is Gaussian until the errors clearly are not."""

    def __init__(self, targets: Array, weights: Array, *, is_forced: bool, are_counts: bool) -> None:
        super().__init__(targets, weights)
        self._is_forced, self.is_heavy = is_forced, False
        self._counts = weights if are_counts else np.ones(len(weights))
        self._trust, self._is_usual = np.ones(len(weights)), np.ones(len(weights), bool)

    def hessian(self, scores: Array) -> Array:
        return self.weights * self._trust

    def adapted(self, scores: Array, precisions: Array | float) -> Self:
        errors = (self.targets - scores).T * np.sqrt(np.maximum(precisions, _LEAST_PRECISION))
        if np.ptp(self.weights / self._counts):  # they may or may not be inverse variances
            weighted = errors * np.sqrt(self.weights / self.weights.mean())
            errors = min(errors, weighted, key=lambda each: _kurtoses(each, self._counts).mean())
        noises = self._heavy_noises(errors)
        if not (noises or self.is_heavy):
            return self
        other, squares = copy.copy(self), np.zeros(len(scores))
        for output, noise in noises.items():
            squares += ((errors[output] - noise.centre) / noise.scale) ** 2 / len(noises)
        limit = 1 + (_CUT_OFF**2 - 1) / np.sqrt(max(len(noises), 1))  # a mean of several squares varies less
        other.is_heavy, other._trust = bool(noises), limit / np.maximum(squares, limit)
        other._is_usual = squares < self._counts.sum() + _GROSS**2
        return other

    def is_outdone(self, scores: Array, first_scores: Array) -> bool:
        """A feature may act through the tails, as when only a few respond to a treatment. Squared error shows it."""
        if self._is_forced or not self.is_heavy:
            return False
        slopes, shifts, _ = self.rescaling(scores, 1.0)
        weights = self.weights * self._is_usual
        errors = [weights @ (each - self.targets) ** 2 for each in (scores * slopes + shifts, first_scores)]
        n_rows = self._counts.sum() / np.mean((self.weights / self._counts) ** 2)
        return bool(n_rows / 2 * np.mean(np.log((errors[0] + 1e-300) / (errors[1] + 1e-300))) > _CLEARLY)

    def rescaling(self, scores: Array, inflation: float) -> Rescaling:
        """Skewed noise has a mean that the fit ignores. Put it back, but for gross errors."""
        if not self.is_heavy:
            return super().rescaling(scores, inflation)
        ignored, weights = (1 - self._trust) * (self.targets - scores).T, self.weights * self._is_usual
        return Rescaling(*np.transpose([_restored(*pair, weights) for pair in zip(scores.T, ignored, strict=True)]))

    def _heavy_noises(self, errors: Array) -> dict[int, _Student]:
        """By output; of all those that are not exact, or of none."""
        n_rows, noisy = self._counts.sum(), np.flatnonzero(errors.var(axis=1) > _EXACT**2 * self.targets.var(axis=0))
        kurtosis = _kurtoses(errors[noisy], self._counts).max(initial=0)
        if not self._is_forced and kurtosis < _SOME_KURTOSIS * np.sqrt(24 / n_rows):
            return {}
        noises = {}
        for output in noisy.tolist():
            which = np.unique(self.targets[:, output], return_inverse=True)[1]
            shares = self._counts * np.minimum(max(_MOST_TIED * n_rows, 1) / np.bincount(which, self._counts), 1)[which]
            noises[output] = _fit_student(errors[output], shares / shares.sum())
        gain = n_rows * max((noise.gain for noise in noises.values()), default=0)
        return noises if self._is_forced or gain > _CLEARLY + np.log(len(errors)) else {}


def _kurtoses(errors: Array, counts: Array) -> Array:
    """Beyond a Gaussian's."""
    shares = counts / counts.sum()
    squares = (errors.T - errors @ shares) ** 2
    return shares @ (squares / (shares @ squares + 1e-300)) ** 2 - 3


def _fit_student(errors: Array, shares: Array) -> _Student:
    """By EM."""
    centre = float(np.median(errors))
    variance = (np.abs(errors - centre) @ shares) ** 2
    for _ in range(_SCALE_STEPS):
        weights = shares / (_FREEDOM + (errors - centre) ** 2 / variance)
        centre = weights @ errors / weights.sum()
        variance = weights @ (errors - centre) ** 2 / weights.sum()
    tails = np.log1p((errors - centre) ** 2 / variance / _FREEDOM) @ shares
    nats = (_FREEDOM + 1) / 2 * tails + np.log(variance * _FREEDOM) / 2 + betaln(_FREEDOM / 2, 0.5)
    gaussian = np.log(2 * np.pi * np.e * (shares @ (errors - shares @ errors) ** 2)) / 2
    return _Student(centre, np.sqrt(variance), gaussian - nats)


def _restored(predicted: Array, ignored: Array, weights: Array) -> tuple[float, float, float]:
    """The line `predicted + ignored`, and its slope's error. It is steeper if large values are more skewed."""
    shares = weights / weights.sum()
    centred, level = predicted - shares @ predicted, shares @ ignored
    terms, spread = shares * centred * (ignored - level), shares @ centred**2
    if terms.sum() <= 0 or spread == 0:
        return 1.0, level, 0.0
    extra = terms.sum() / spread * max(1 - 2 * (terms @ terms) / terms.sum() ** 2, 0)
    return 1 + extra, level - extra * (shares @ predicted), np.linalg.norm(terms) / spread if extra else 0.0
