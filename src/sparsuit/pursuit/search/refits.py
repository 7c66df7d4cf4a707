"""Objectives that Python fits between the search's rounds: those of an operator, and of non-negative codes."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from sparsuit._runtime.norms import binary_scale, energy_of
from sparsuit._runtime.operators import Operator
from sparsuit._runtime.types import Array, Matrix
from sparsuit.pursuit.code_length import exact_share

# A refit that only guides the next round may leave this share of the energy that it moved, or of what is left.
_ROUGH, _ROUGH_STEPS = 0.02, 30
# The last leaves this share of what is left.
_FINE, _FINE_STEPS = 1e-9, 300
#: Conjugate gradients cannot be counted on for more digits.
OPERATOR_PRECISION = 1e-11


class Refit(ABC):
    """The signals, one a row, are held divided by `scale`."""

    def __init__(self, signals: Array) -> None:
        self.scale = binary_scale(signals)
        self._signals = signals / self.scale
        self.signal_energy = energy_of(self._signals)
        self.shape = len(signals) * (1 + np.iscomplexobj(signals)), signals.shape[1]

    @abstractmethod
    def refit(self, features: Array, worth: Array) -> float:
        """The residual's energy on these features. Writes what each feature would gain or lose in `worth`."""

    @abstractmethod
    def solve(self, features: Array) -> tuple[Array, float]:
        """In the caller's units: the coefficients, (len(features), n_signals), and the residual's norm."""


class OperatorRefit(Refit):
    """Least squares by conjugate gradients, from the last fit. Each step also updates every correlation."""

    def __init__(
        self, operators: list[Operator], norms: list[Array], signals: Array, precision: float, positive: bool
    ) -> None:
        """One operator for each signal, and the norms of its columns."""
        super().__init__(signals)
        self._operators, self._positive = operators, positive
        self._weights = [np.divide(1, each, out=np.zeros(len(each)), where=each > 0) for each in norms]
        self._exact_energy = exact_share(precision) * self.signal_energy
        self._features = np.zeros(0, np.int32)
        self._coef = np.zeros((len(signals), operators[0].shape[1]), signals.dtype)
        self._residual = self._signals.copy()
        self._gradient = np.array([self._correlate(channel, row) for channel, row in enumerate(self._residual)])

    def refit(self, features: Array, worth: Array) -> float:
        before = energy_of(self._residual)
        self._move_to(features)
        one_bit = 1 / self._signals.size  # as a share of the residual's energy
        self._descend(lambda energy: max(_ROUGH * min(abs(before - energy), energy), one_bit * energy), _ROUGH_STEPS)
        # As if the columns were random: a share k / m of each lies in the span of the others.
        outside = max(1 - len(features) / self.shape[1], 0.01)
        gradient = np.maximum(self._gradient, 0) if self._positive else self._gradient
        np.divide(_squares(gradient), outside, out=worth)
        remaining = self._gradient[:, features]
        coef = self._coef[:, features] + remaining
        worth[features] = _squares(np.maximum(coef, 0) if self._positive else coef) * outside
        energy = energy_of(self._residual)
        return energy - min(energy_of(remaining), _ROUGH * energy)

    def solve(self, features: Array) -> tuple[Array, float]:
        self._move_to(features)
        self._descend(lambda energy: _FINE * energy, _FINE_STEPS)
        coef = [row[features] * weights[features] for row, weights in zip(self._coef, self._weights, strict=True)]
        return np.transpose(coef) * self.scale, np.sqrt(energy_of(self._residual)) * self.scale

    def _move_to(self, features: Array) -> None:
        dropped, self._features = np.setdiff1d(self._features, features, assume_unique=True), features.copy()
        if len(dropped) == 0:
            return
        self._coef[:, dropped] = 0
        for channel, coef in enumerate(self._coef):
            self._residual[channel] = self._signals[channel] - self._synthesise(channel, coef[features])
            self._gradient[channel] = self._correlate(channel, self._residual[channel])

    def _descend(self, allowed: Callable[[float], float], max_steps: int) -> None:
        """Step until the gradient's energy is `allowed`, given the residual's."""
        features = self._features
        directions = self._gradient[:, features]
        steepness = _squares(directions.T)
        for _ in range(max_steps):
            energy = energy_of(self._residual)
            if steepness.sum() <= allowed(energy) or energy <= self._exact_energy / 4:
                return
            for channel in np.flatnonzero(steepness).tolist():
                image = self._synthesise(channel, directions[channel])
                step = steepness[channel] / (energy_of(image) or np.inf)
                self._coef[channel, features] += step * directions[channel]
                self._residual[channel] -= step * image
                self._gradient[channel] -= self._correlate(channel, step * image)
                gradient = self._gradient[channel, features]
                directions[channel] = gradient + energy_of(gradient) / steepness[channel] * directions[channel]
                steepness[channel] = energy_of(gradient)

    def _synthesise(self, channel: int, coef: Array) -> Array:
        full = np.zeros(self._coef.shape[1], coef.dtype)
        full[self._features] = coef * self._weights[channel][self._features]
        return self._operators[channel].forward(full)

    def _correlate(self, channel: int, vector: Array) -> Array:
        return self._operators[channel].adjoint(vector) * self._weights[channel]


class NonNegativeRefit(Refit):
    """Signals that share atoms, each with its own non-negative least squares on them."""

    def __init__(
        self, matrices: list[Matrix], signals: Array, observed: Array | None, code: Callable[..., Array], ols: bool
    ) -> None:
        """`code(A, y, observed)` is non-negative least squares for the columns of y. There may be an A for each."""
        super().__init__(signals if observed is None else np.where(observed, signals, 0))
        self._matrices, self._observed, self._code, self._ols = matrices, observed, code, ols

    def refit(self, features: Array, worth: Array) -> float:
        coef, residual = self._fit(features)
        worth[:] = 0
        for first, matrix in enumerate(self._matrices):
            own = slice(first, None, len(self._matrices))
            unit = matrix / (np.abs(matrix).max(axis=0) + 1e-300)
            lengths = (unit**2).sum(axis=0) if self._observed is None else self._observed[own] @ unit**2
            inverse_gram = np.linalg.pinv(unit[:, features].T @ unit[:, features], hermitian=True)
            if self._ols:
                crossed = unit[:, features].T @ unit
                inside = np.sum(crossed * (inverse_gram @ crossed), axis=0) / ((unit**2).sum(axis=0) + 1e-300)
                lengths = lengths * np.maximum(1 - inside, 1e-12)
            gains = (np.maximum(residual[own] @ unit, 0) ** 2 / (lengths + 1e-300)).sum(axis=0)
            sizes = coef[own] * np.abs(matrix[:, features]).max(axis=0)
            gains[features] = _squares(sizes) / (inverse_gram.diagonal() + 1e-300)
            worth += gains
        return energy_of(residual)

    def solve(self, features: Array) -> tuple[Array, float]:
        coef, residual = self._fit(features)
        return coef.T * self.scale, np.sqrt(energy_of(residual)) * self.scale

    def _fit(self, features: Array) -> tuple[Array, Array]:
        coef, residual = np.zeros((len(self._signals), len(features))), self._signals.copy()
        for first, matrix in enumerate(self._matrices if len(features) else ()):
            own = slice(first, None, len(self._matrices))
            observed = None if self._observed is None else self._observed[own].T
            coef[own] = self._code(matrix[:, features], self._signals[own].T, observed).T
            residual[own] -= coef[own] @ matrix[:, features].T
        return coef, residual if self._observed is None else residual * self._observed


def _squares(rows: Array) -> Array:
    """Each column's energy."""
    return np.einsum("ij,ij->j", rows, rows.conj()).real
