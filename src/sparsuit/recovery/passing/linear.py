"""The linear half of message passing: what the measurements say about each feature, given the rest.

Each step takes a Gaussian guess for every feature and a noise variance. With
`K = A diag(variance) A' + noise I`, all that it needs comes from `K^-1` applied to the guess's
residual. The three kinds differ in how they invert `K`, and in which features share one variance.
"""

import functools
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import linalg

from sparsuit._runtime.norms import energy_of
from sparsuit._runtime.operators import Operator, conjugate_gradients
from sparsuit._runtime.types import Array

# A share of a variance below this is lost to rounding.
_ROUNDING = 1e-13
# Random entries that estimate a trace. A large operator needs only one probe for them.
_PROBE_ENTRIES, _MOST_PROBES = 8192, 8
# Of conjugate gradients. The rounds correct what is left.
_STEPS, _TOLERANCE = 30, 1e-3
# A guess's variance is cut to this many times the typical one. See `clip_variance`.
_WIDEST_GUESS = 3.0


class Evidence(NamedTuple):
    """The measurements' word on each feature, as a noisy reading of it."""

    reading: Array
    variance: Array
    noise: float  # a better estimate of the measurements' noise variance
    loo_error: float  # the mean squared error in predicting a measurement from the others
    residual_power: float  # the mean squared residual of the Gaussian's own fit


class LinearStep(ABC):
    operator: Operator
    favours_bands = False

    @abstractmethod
    def __call__(self, y: Array, guess: Array, variance: Array, noise: float) -> Evidence: ...

    def pool(self, values: Array) -> Array:
        """Average over the features that share a variance."""
        return values.mean(keepdims=True)

    def clip_variance(self, variance: Array, spread: Array) -> Array:
        """The variances for the next guess, within what this step can solve for."""
        return variance

    def correction(self, residual: Array, ridge: float) -> Array:
        """The least change to the features that explains the residual, with this ridge."""
        return self.operator.adjoint(self._solve(residual, 1.0, ridge))

    def _solve(self, target: Array, variance: float, noise: float) -> Array:
        def covariance(vector: Array) -> Array:
            return variance * self.operator.forward(self.operator.adjoint(vector)) + noise * vector

        return conjugate_gradients(covariance, target, tolerance=_TOLERANCE, max_steps=_STEPS)


class ExactStep(LinearStep):
    """A variance for each feature, by a Cholesky factor. It bears any correlation between columns."""

    def __init__(self, matrix: Array) -> None:
        self.matrix, self.operator, self._n_rows = matrix, Operator.of(matrix), len(matrix)
        self._rotation: Array | None
        self._rotation, self._matrix = np.linalg.qr(matrix) if len(matrix) > matrix.shape[1] else (None, matrix)

    def pool(self, values: Array) -> Array:
        return values

    def __call__(self, y: Array, guess: Array, variance: Array, noise: float) -> Evidence:
        matrix, residual = self._matrix, y - self.operator.forward(guess)
        inside = residual if self._rotation is None else self._rotation.conj().T @ residual
        weighted = matrix * np.sqrt(variance)
        covariance = weighted @ weighted.conj().T
        covariance[np.diag_indices(len(matrix))] += noise + _ROUNDING * covariance.diagonal().real.max()
        whiten = linalg.get_lapack_funcs("trtri", [covariance])(np.linalg.cholesky(covariance), lower=True)[0]
        columns, whitened = whiten @ matrix, whiten @ inside
        precision = np.maximum(np.einsum("ij,ij->j", columns.conj(), columns).real, 1e-30)
        outside = max(energy_of(residual) - energy_of(inside), 0) if self._rotation is not None else 0.0
        solved, weights = whiten.conj().T @ whitened, np.einsum("ij,ij->j", whiten.conj(), whiten).real
        power = (noise**2 * energy_of(solved) + outside) / len(y)
        spare = (noise * weights.sum() + self._n_rows - len(matrix)) / len(y)  # the share of them that is not fitted
        reading = guess + (whitened.conj() @ columns).conj() / precision
        spread = np.maximum(1 / precision - variance, _ROUNDING * variance)
        return Evidence(reading, spread, power / spare, power / spare**2, power)


class SpectralStep(LinearStep):
    """One variance for all, given the eigenvalues of `A A'`. Orthogonal rows need no eigenvectors."""

    def __init__(self, operator: Operator, eigenvalues: Array, eigenvectors: Array | None = None) -> None:
        self.operator, self._eigenvalues, self._eigenvectors = operator, eigenvalues, eigenvectors

    def __call__(self, y: Array, guess: Array, variance: Array, noise: float) -> Evidence:
        inverse = 1 / (variance * self._eigenvalues + noise)
        solved = self._solve(y - self.operator.forward(guess), float(variance[0]), noise)
        precision = np.mean(self._eigenvalues * inverse) * len(y) / len(guess)
        reading = guess + self.operator.adjoint(solved) / precision
        spread = np.maximum(1 / precision - variance, _ROUNDING * variance)
        ratio = energy_of(solved) / len(y) / inverse.mean()
        return Evidence(reading, spread, noise * ratio, ratio / inverse.mean(), noise**2 * energy_of(solved) / len(y))

    def _solve(self, target: Array, variance: float, noise: float) -> Array:
        inverse, vectors = 1 / (variance * self._eigenvalues + noise), self._eigenvectors
        return target * inverse if vectors is None else vectors @ ((target.conj() @ vectors).conj() * inverse)


class IterativeStep(LinearStep):
    """A variance for each band, by conjugate gradients. Its effect on each band is measured on simulated errors."""

    def __init__(self, operator: Operator, bands: Array) -> None:
        self.operator, self._bands, self._sizes = operator, bands, np.bincount(bands)
        self.favours_bands = len(self._sizes) > 1
        (m, n), rng = operator.shape, np.random.default_rng(0)
        count = int(np.clip(_PROBE_ENTRIES // n, 1, _MOST_PROBES))
        self._probes = [(operator.probe(n, rng), operator.probe(m, rng)) for _ in range(count)]

    def pool(self, values: Array) -> Array:
        return (np.bincount(self._bands, values) / self._sizes)[self._bands]

    def clip_variance(self, variance: Array, spread: Array) -> Array:
        """A band that is well measured loses nothing by a narrow guess, and then leaks no error into the others."""
        return np.minimum(variance, _WIDEST_GUESS * np.median(spread)) if self.favours_bands else variance

    def __call__(self, y: Array, guess: Array, variance: Array, noise: float) -> Evidence:
        operator, typical = self.operator, float(np.median(variance))  # one variance keeps K well conditioned

        solve = functools.partial(self._solve, variance=typical, noise=noise)
        errors = np.array([error for error, _ in self._probes]) * np.sqrt(variance)
        solved_probes = [
            solve(operator.forward(error) + np.sqrt(noise) * static)
            for error, (_, static) in zip(errors, self._probes, strict=True)
        ]
        echoes = np.array([operator.adjoint(each) for each in solved_probes])
        gain = self.pool((errors.conj() * echoes).real.mean(axis=0)) / variance
        gain = np.maximum(gain, 1e-6 * gain.max())
        spread = self.pool(np.mean(np.abs(echoes / gain - errors) ** 2, axis=0))

        residual = y - operator.forward(guess)
        solved = solve(residual)
        better = noise * energy_of(solved) / np.mean([energy_of(each) for each in solved_probes])
        return Evidence(
            guess + operator.adjoint(solved) / gain,
            np.maximum(spread, _ROUNDING * variance),
            better,
            energy_of(residual) / len(y),
            noise**2 * energy_of(solved) / len(y),
        )
