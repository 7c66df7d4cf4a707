"""A problem in the units that message passing wants: unit columns, and uncorrelated signals of unit power."""

import copy
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.checks import dense
from sparsuit._runtime.operators import Operator
from sparsuit._runtime.types import Array
from sparsuit.recovery.dense_priors import Independent
from sparsuit.recovery.passing.linear import ExactStep, IterativeStep, LinearStep, SpectralStep
from sparsuit.recovery.spectra import can_decompose, decomposition
from sparsuit.recovery.task import Shared, Task

# Multiply-adds in one exact step: few enough that no quicker step need be tried first, and that it is worth trying.
_QUICK_WORK, _EXACT_WORK = 2e7, 1.5e9
# An operator favours some bands if more than this share of its energy would have to move to even them out.
_UNEVEN = 0.05


class Measurement(NamedTuple):
    step: LinearStep
    norms: Array  # what the columns were divided by; infinite for a column of zeros


def settings(task: Task, as_given: bool) -> Iterator[Setting]:
    """Those worth running, the quickest first. Only a small matrix can have a variance for each feature."""
    shared = task.shared
    m, n = shared.problem.matrices[0].shape
    work = min(m, n) ** 2 * n if can_decompose(shared) else np.inf
    if work > min(_QUICK_WORK, _EXACT_WORK):
        yield Setting(task, shared.once(_pooled_steps, as_given))
    if work <= _EXACT_WORK:
        yield Setting(task, shared.once(_exact_steps, as_given))


def _exact_steps(shared: Shared, as_given: bool) -> list[Measurement]:
    norms = [_typical(shared, index, as_given) for index in range(len(shared.problem.matrices))]
    matrices = [np.ascontiguousarray(dense(each)) for each in shared.problem.matrices]
    return [Measurement(ExactStep(matrix / own), own) for matrix, own in zip(matrices, norms, strict=True)]


def _pooled_steps(shared: Shared, as_given: bool) -> list[Measurement]:
    """The features share one variance, or one in each band."""
    problem, bands, steps = shared.problem, shared.structure.bands(), []
    for index, matrix in enumerate(problem.matrices):
        norms = _typical(shared, index, as_given)
        operator = shared.operator(index).scaled(1 / norms)
        if problem.has_operators:
            steps.append(_from_operator(matrix, shared.column_norms[index], bands))
        elif (
            can_decompose(shared)
            and len((known := shared.once(decomposition, index, Independent(as_given), False)).values)
            == matrix.shape[0]
        ):
            gain = (shared.divisors(index, as_given).min() / norms.min()) ** 2
            steps.append(Measurement(SpectralStep(operator, known.values * gain, known.left), norms))
        else:
            steps.append(Measurement(IterativeStep(operator, 0 * bands), norms))
    return steps


def _typical(shared: Shared, index: int, as_given: bool) -> Array:
    """Divisors that give the columns a mean square of 1."""
    divisors = shared.divisors(index, as_given)
    lengths = (shared.column_norms[index] / divisors)[np.isfinite(divisors)]
    return divisors * np.sqrt(np.mean(lengths**2)) if len(lengths) else divisors


def _from_operator(operator: Operator, given_norms: Array, bands: Array) -> Measurement:
    m, n = operator.shape
    squares = given_norms**2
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
    def __init__(self, task: Task, measurements: list[Measurement]) -> None:
        """Signals under one matrix are rotated to be uncorrelated, unless that would lose their signs."""
        self.is_mixed = len(measurements) == 1 and len(task.signals) > 1 and not task.shared.positive
        self._rotation = (
            np.linalg.svd(task.signals, full_matrices=False)[0] if self.is_mixed else np.eye(len(task.signals))
        )
        rotated = self._rotation.conj().T @ task.signals
        sizes = np.sqrt(np.mean(np.abs(rotated) ** 2, axis=1))
        kept = np.flatnonzero(sizes > 1e-12 * sizes.max())
        self._rotation, self._sizes = self._rotation[:, kept], sizes[kept, None]
        self.signals = rotated[kept] / self._sizes
        self.steps = [measurements[channel % len(measurements)].step for channel in kept]
        self.norms = np.array([each.norms for each in measurements])
        #: Each channel's variance, if it is known.
        self.noise = None if task.noise is None else task.noise**2 @ np.abs(self._rotation) ** 2 / sizes[kept] ** 2

    @property
    def is_exact(self) -> bool:
        return isinstance(self.steps[0], ExactStep)

    def without(self, rows: Array) -> Setting:
        """The same, less these measurements. It must be exact."""
        rest = copy.copy(self)
        rest.signals = np.delete(self.signals, rows, axis=1)
        exact = [step for step in dict.fromkeys(self.steps) if isinstance(step, ExactStep)]
        reduced: dict[LinearStep, LinearStep] = {
            step: ExactStep(np.delete(step.matrix, rows, axis=0)) for step in exact
        }
        rest.steps = [reduced[step] for step in self.steps]
        return rest

    def to_task(self, coef: Array) -> Array:
        return self._rotation @ (coef * self._sizes) / self.norms

    def deviations_to_task(self, variances: Array) -> Array:
        """For each signal, from variances with one channel a row."""
        return np.sqrt(np.abs(self._rotation) ** 2 @ (variances * self._sizes**2))
