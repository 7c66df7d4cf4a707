"""Gaussian priors for a signal that is not sparse, each up to its strength.

Each makes the signal from white noise z, as `x = correlate(z) / divisors`, where `correlate(z)` has unit variance.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from sparsuit._runtime.operators import Operator
from sparsuit._runtime.types import Array

# The waves repeat after this many times the signal's length, so that its two ends are free of each other.
_PERIOD = 1.5


class Independent(NamedTuple):
    """Entries that are alike in size, on the columns as they were given or else on unit ones."""

    as_given: bool

    def correlate(self, white: Array) -> Array:
        return white

    def adjoint(self, rows: Array) -> Array:
        return rows

    def n_sources(self, n_features: int) -> int:
        return n_features


class Smooth(NamedTuple):
    """Matern's process: a wave of k half turns along the signal has deviation `(1 + (k / corner)^2) ** (-decay / 2)`.

    With a corner of 1, a decay of 1 is a random walk, and 2 a cubic smoothing spline.
    """

    shape: tuple[int, ...]
    corner: float
    decay: float

    def correlate(self, white: Array) -> Array:
        """One signal a row."""
        filtered = self._filtered(white.reshape(-1, *self._periods))
        own: Any = (..., *map(slice, self.shape))
        return filtered[own].reshape(*white.shape[:-1], -1)

    def adjoint(self, rows: Array) -> Array:
        """Of `correlate`."""
        return self._filtered(rows.reshape(-1, *self.shape)).reshape(*rows.shape[:-1], -1)

    def n_sources(self, n_features: int) -> int:
        return math.prod(self._periods)

    @property
    def _periods(self) -> tuple[int, ...]:
        return tuple(fft.next_fast_len(int(_PERIOD * side), real=True) for side in self.shape)

    def _filtered(self, images: Array) -> Array:
        if np.iscomplexobj(images):
            return self._filtered(images.real) + 1j * self._filtered(images.imag)
        half_turns = [2 * max(self.shape) * fft.fftfreq(period) for period in self._periods]
        variances = (1 + sum(each**2 for each in np.ix_(*half_turns)) / self.corner**2) ** -self.decay
        deviations = np.sqrt(variances / np.mean(variances))
        waves = fft.rfftn(images, self._periods)
        return fft.irfftn(waves * deviations[..., : waves.shape[-1]], self._periods)


Prior = Independent | Smooth


def on_sources(operator: Operator, prior: Prior) -> Operator:
    """The operator that measures the signal which the prior makes from white noise."""
    return Operator(
        lambda white: operator.forward(prior.correlate(white)),
        lambda y: prior.adjoint(operator.adjoint(y)),
        (operator.shape[0], prior.n_sources(operator.shape[1])),
        operator.is_complex,
    )
