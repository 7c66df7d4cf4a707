"""Least squares on a growing set of features: by a factorisation for a matrix, iteratively for an operator."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from sparsuit._runtime.jit import lanes_kernel
from sparsuit._runtime.lanes import padded_zeros
from sparsuit._runtime.operators import Operator, conjugate_gradients
from sparsuit._runtime.reference import by_reference
from sparsuit._runtime.rows import set_scaled
from sparsuit._runtime.types import Array
from sparsuit.pursuit.dictionary import Dictionary, as_matrix
from sparsuit.pursuit.least_squares import (
    Fit,
    append,
    fit_at,
    is_independent,
    keep_accurate,
    make_fits,
    probe,
    write_residual,
)
from sparsuit.pursuit.problem import Problem
from sparsuit.pursuit.settings import exact_share

_FIRST_CAPACITY = 128
# An operator's first features come one block a step, as in the papers. After that the support grows by a share.
_ONE_AT_A_TIME, _GROWTH = 32, 0.15


class Refit(ABC):
    """Columns have unit norm, and the signal is divided by `scale`."""

    scale: float
    signal_energy: float
    exact_energy: float  # a residual with less is only rounding
    n_measurements: int
    n_channels: int
    features: Array  # in the order added
    is_rough = False  # whether it needs a `polish`

    @property
    @abstractmethod
    def energy(self) -> float:
        """The residual's squared norm."""

    @property
    @abstractmethod
    def rank(self) -> int:
        """Parameters fitted to each channel."""

    @property
    def quota(self) -> int:
        """How many features the next step should add, at least."""
        return 1

    @abstractmethod
    def extend(self, features: Array) -> None: ...

    @abstractmethod
    def correlations(self) -> Array:
        """Of the residual with each column: real, (n_channels, n_planes, at least n_features)."""

    @abstractmethod
    def coefficients(self) -> Array:
        """For each of `features`, in the caller's units, as `Problem.restore` takes them."""

    @abstractmethod
    def importance(self) -> Array:
        """For each of `features`, how much the energy would rise without it."""

    def polish(self) -> None:  # noqa: B027
        """Finish a refit that was only good enough to choose the next step."""

    def _start(self, signal: Array, precision: float) -> Array:
        self.scale = 2.0 ** np.frexp(float(np.abs(signal).max()) or 1.0)[1] / 2
        scaled = signal / self.scale
        self.signal_energy = float(np.vdot(scaled, scaled).real)
        self.exact_energy = exact_share(precision) * self.signal_energy
        self.features = np.zeros(0, np.int64)
        return scaled


class MatrixRefit(Refit):
    def __init__(self, dictionary: Dictionary, signal: Array, precision: float) -> None:
        """`signal` is real, (n_channels, n_measurements)."""
        self._dictionary, self._precision, self._matrix = dictionary, precision, as_matrix(dictionary)
        self.n_channels, self.n_measurements = signal.shape
        self._n_planes = len(dictionary.norms) // dictionary.stride
        scaled, self._residual = padded_zeros((1, *signal.shape)), padded_zeros(signal.shape)
        scaled[0, :, : signal.shape[1]] = self._residual[:, : signal.shape[1]] = self._start(signal, precision)
        self._fits = make_fits(1, scaled, np.zeros((1, 0)), _FIRST_CAPACITY, precision=precision)
        self._state = self._fits.state[0]
        self._state["energy"], self._state["trusted_down_to"] = self.signal_energy, np.inf

    @property
    def energy(self) -> float:
        return float(self._state["energy"])

    @property
    def rank(self) -> int:
        return int(self._state["size"])

    def extend(self, features: Array) -> None:
        self.features = np.concatenate([self.features, features])
        self._reserve(min(self.rank + self._n_planes * len(features), self.n_measurements))
        _extend(self._dictionary, self._fits, features, self._residual)

    def correlations(self) -> Array:
        return (self._residual @ self._matrix.T).reshape(self.n_channels, self._n_planes, -1)

    def coefficients(self) -> Array:
        """A column that depends on earlier ones gets 0."""
        norms = self._dictionary.norms[self._fits.support[0, : self.rank]]
        return self._by_feature(self._fits.coef[0, :, : self.rank] * self.scale / norms)

    def importance(self) -> Array:
        basis = self._fits.basis[0, : self.rank, : self.rank]
        rises = self._fits.coef[0, :, : self.rank] ** 2 / np.einsum("ij,ij->j", basis, basis)
        return self._by_feature(rises).sum(axis=(1, 2))

    def _by_feature(self, values: Array) -> Array:
        planes, atoms = np.divmod(self._fits.support[0, : self.rank], self._dictionary.stride)
        by_number = np.argsort(self.features)
        arranged = np.zeros((len(self.features), self._n_planes, self.n_channels))
        arranged[by_number[np.searchsorted(self.features, atoms, sorter=by_number)], planes] = values.T
        return arranged

    def _reserve(self, capacity: int) -> None:
        small = self._fits
        if capacity <= small.support.shape[1]:
            return
        capacity = max(capacity, 2 * small.support.shape[1])
        self._fits = make_fits(1, small.signal, small.mask, capacity, precision=self._precision)
        for source, target in zip(small, self._fits, strict=True):
            target[tuple(map(slice, source.shape))] = source
        self._state = self._fits.state[0]


class OperatorRefit(Refit):
    is_rough = True

    def __init__(self, operators: list[Operator], norms: list[Array], signals: Array, precision: float) -> None:
        """One operator of unit columns, and what they were divided by, for each row of `signals`."""
        self._operators, self._norms = operators, norms
        self._signals = self._start(signals, max(precision, 1e-11))
        self._residual, self._coef = self._signals.copy(), self._signals[:, :0]
        self._gradients: list[Array | None] = [None] * len(signals)
        self.n_measurements = signals.shape[1]
        self.n_channels = len(signals) * (1 + np.iscomplexobj(signals))

    @property
    def energy(self) -> float:
        return float(np.vdot(self._residual, self._residual).real)

    @property
    def rank(self) -> int:
        return len(self.features)

    @property
    def quota(self) -> int:
        return max(min(int(_GROWTH * (self.rank - _ONE_AT_A_TIME)), self.n_measurements - self.rank), 1)

    def extend(self, features: Array) -> None:
        self.features = np.concatenate([self.features, features])
        self._coef = np.pad(self._coef, [(0, 0), (0, len(features))])
        before = self.energy
        self._improve(1e-5 if self.rank <= _ONE_AT_A_TIME else 0.03, 30)
        if self.energy < 0.05 * before:  # perhaps exact, which only a finished refit can show
            self.polish()

    def polish(self) -> None:
        self._improve(1e-12, 200)

    def _improve(self, tolerance: float, max_steps: int) -> None:
        for channel, operator in enumerate(self._operators):

            def synthesise(coef: Array, operator: Operator = operator) -> Array:
                full = np.zeros(operator.shape[1], coef.dtype)
                full[self.features] = coef
                return operator.forward(full)

            def normal(coef: Array, operator: Operator = operator) -> Array:
                return operator.adjoint(synthesise(coef, operator))[self.features]

            gradient, self._gradients[channel] = self._gradient(channel)[self.features], None
            self._coef[channel] += conjugate_gradients(normal, gradient, tolerance=tolerance, max_steps=max_steps)
            self._residual[channel] = self._signals[channel] - synthesise(self._coef[channel])

    def _gradient(self, channel: int) -> Array:
        if (known := self._gradients[channel]) is None:
            known = self._gradients[channel] = self._operators[channel].adjoint(self._residual[channel])
        return known

    def correlations(self) -> Array:
        found = np.array([self._gradient(channel) for channel in range(len(self._operators))])
        return np.stack([found.real, found.imag], axis=1) if np.iscomplexobj(found) else found[:, None]

    def coefficients(self) -> Array:
        norms = np.array([each[self.features] for each in self._norms])
        return (self._coef * self.scale / np.where(norms > 0, norms, np.inf)).T

    def importance(self) -> Array:
        """As if the columns were random."""
        return (np.abs(self._coef) ** 2).sum(axis=0) * max(1 - self.rank / self.n_measurements, 0.01)


def refit_maker(problem: Problem, dictionary: Dictionary | None) -> Callable[[slice], Refit]:
    """A function that starts an empty fit for a task. Operators have no dictionary."""
    if dictionary is not None:
        return lambda task: MatrixRefit(
            dictionary, problem.encoding.signals(*problem.columns(task))[0][0], problem.precision
        )
    norms = [problem.column_norms(each) for each in problem.matrices]
    operators = [each.scaled(1 / np.where(n > 0, n, np.inf)) for each, n in zip(problem.matrices, norms, strict=True)]
    copies, dtype = (problem.signals_per_task // len(operators), np.complex128 if problem.is_complex else np.float64)
    return lambda task: OperatorRefit(
        operators * copies, norms * copies, problem.values(task).astype(dtype), problem.precision
    )


@lanes_kernel
def _extend(dictionary: Dictionary, fits: Fit, features: Array, residual: Array) -> None:
    dictionary, fit = by_reference(dictionary), fit_at(fits, 0, 0)
    for feature in features:
        for column in range(feature, len(dictionary.norms), dictionary.stride):
            probe(dictionary, fit, column)
            if is_independent(fit) and fit.state.size < len(fit.support):
                append(fit, column)
    keep_accurate(dictionary, fit)
    for channel in range(len(residual)):
        write_residual(dictionary, fit, channel)
        set_scaled(residual[channel], fit.vector, 1.0, len(fit.vector))
