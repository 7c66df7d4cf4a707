"""A problem in the units that message passing wants: unit columns, and uncorrelated signals of unit power."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import dense
from sparsuit._runtime.norms import unit_rows
from sparsuit._runtime.operators import Operator
from sparsuit._runtime.types import Array, Matrix
from sparsuit.pursuit.problem import Problem
from sparsuit.recovery.linear import ExactStep, IterativeStep, LinearStep, SpectralStep

# Multiply-adds in one exact step, and rows in an eigendecomposition, that are worth their accuracy.
_EXACT_WORK, _SPECTRAL_ROWS = 1.5e9, 5000
# An operator favours some bands if more than this share of its energy would have to move to even them out.
_UNEVEN = 0.05


class Measurement(NamedTuple):
    step: LinearStep
    norms: Array  # what the columns were divided by; infinite for a column of zeros


def prepare(problem: Problem, bands: Array) -> list[Measurement]:
    """The fastest linear step that suits each matrix."""
    problem.check_matrices()
    problem.check_signals()
    if problem.has_operators:
        return [_from_operator(problem, operator, bands) for operator in problem.matrices]
    return [_from_matrix(matrix) for matrix in problem.matrices]


def _from_matrix(matrix: Matrix) -> Measurement:
    m, n = matrix.shape
    norms = np.hypot(unit_rows(matrix.real.T)[1], unit_rows(matrix.imag.T)[1] if matrix.dtype.kind == "c" else 0)
    norms[norms == 0] = np.inf
    is_small = min(m, n) ** 2 * n <= _EXACT_WORK and (m * n <= 1e7 or not sparse.issparse(matrix))
    if sparse.issparse(matrix) and not is_small:
        return Measurement(
            IterativeStep(Operator.of(sparse.csr_array(matrix)).scaled(1 / norms), np.zeros(n, int)), norms
        )
    unit = np.ascontiguousarray(dense(matrix)) / norms
    if is_small:
        return Measurement(ExactStep(unit), norms)
    if m > _SPECTRAL_ROWS:
        return Measurement(IterativeStep(Operator.of(unit), np.zeros(n, int)), norms)
    eigenvalues, eigenvectors = np.linalg.eigh(unit @ unit.conj().T)
    return Measurement(SpectralStep(Operator.of(unit), np.maximum(eigenvalues, 0), eigenvectors), norms)


def _from_operator(problem: Problem, operator: Operator, bands: Array) -> Measurement:
    m, n = operator.shape
    squares = problem.column_norms(operator) ** 2
    by_band = np.bincount(bands, squares) / np.bincount(bands)
    typical = np.sqrt(squares.mean()) or np.inf
    is_even = np.sum(np.abs(by_band[bands] - squares.mean())) <= _UNEVEN * squares.sum()
    if is_even and (bound := operator.frame_bound) and squares.std() <= 0.5 * squares.mean():
        norm = np.sqrt(bound * m / n)
        return Measurement(SpectralStep(operator.scaled(1 / norm), np.array([n / m])), np.full(n, norm))
    # Bands learn their own scales, which must survive. Without them, the columns are made alike.
    norms = np.full(n, typical) if bands.any() else np.where(squares > 0, np.sqrt(squares), np.inf)
    return Measurement(IterativeStep(operator.scaled(1 / norms), 0 * bands if is_even else bands), norms)


class Setting:
    def __init__(self, measurements: list[Measurement], values: Array) -> None:
        """`values` has one signal a row. Signals under one matrix are rotated to be uncorrelated."""
        peak = np.abs(values).max() or 1.0
        values = values / peak
        self._rotation = np.eye(len(values))
        if len(measurements) == 1 and len(values) > 1:
            self._rotation = np.linalg.svd(values, full_matrices=False)[0]
        rotated = self._rotation.conj().T @ values
        sizes = np.sqrt(np.mean(np.abs(rotated) ** 2, axis=1))
        kept = np.flatnonzero(sizes > 1e-12 * sizes.max())
        self._rotation, self._sizes = self._rotation[:, kept], sizes[kept, None] * peak
        self.signals = rotated[kept] / sizes[kept, None]
        self.steps = [measurements[channel % len(measurements)].step for channel in kept]
        self._norms = np.array([each.norms for each in measurements])

    def to_caller(self, coef: Array) -> Array:
        return self._rotation @ (coef * self._sizes) / self._norms

    def from_caller(self, coef: Array) -> Array:
        return self._rotation.conj().T @ (coef * np.where(np.isfinite(self._norms), self._norms, 0)) / self._sizes

    def noise_to_caller(self, variances: Array) -> Array:
        """Standard deviations."""
        return np.hypot.reduce(np.abs(self._rotation) * (np.sqrt(variances) * self._sizes[:, 0]), axis=1, initial=0.0)
