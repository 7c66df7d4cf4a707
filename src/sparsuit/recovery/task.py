"""One support to recover: its signals, at a safe scale, and what it shares with the problem's other tasks."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from sparsuit._runtime.norms import binary_scale, column_norms
from sparsuit._runtime.operators import Operator
from sparsuit._runtime.types import Array, Matrix
from sparsuit.pursuit.problem import Problem
from sparsuit.recovery.estimate import CLEAR_BITS, Estimate, Scored
from sparsuit.structures.base import Structure
from sparsuit.structures.unstructured import Unstructured

# Columns whose norms differ by less than this factor are taken to be alike.
_UNEVEN = 2.0
# Noise beyond this many times the signals hides no more of them, and its square would overflow.
_LOUDEST = 1e30


class Shared:
    """The problem, and what is made from it on first use."""

    def __init__(self, problem: Problem, structure: Structure, *, positive: bool = False) -> None:
        self.problem, self.structure, self.positive = problem, structure, positive
        self._made: dict[Any, Any] = {}

    def once[Value](self, make: Callable[..., Value], *arguments: Any) -> Value:
        """`make(self, *arguments)`. Two threads may both make it, and either's will do."""
        key = make, *(id(each) if isinstance(each, Structure) else each for each in arguments)
        if key not in self._made:
            self._made.setdefault(key, make(self, *arguments))
        return self._made[key]

    @cached_property
    def structures(self) -> list[Structure]:
        """The one that was given, and then none at all."""
        structure = self.structure
        return [structure] if isinstance(structure, Unstructured) else [structure, Unstructured(structure.n_features)]

    @cached_property
    def column_norms(self) -> list[Array]:
        """Of each matrix or operator."""
        problem = self.problem
        return problem.operator_norms if problem.has_operators else [column_norms(each) for each in problem.matrices]

    @cached_property
    def scalings(self) -> list[bool]:
        """The values of `as_given` worth trying: are coefficients alike in size on unit columns, or as given?"""
        seen = self.column_norms[0][self.column_norms[0] > 0]
        return [False, True] if len(seen) and seen.max() > _UNEVEN * seen.min() else [False]

    def scaling_bits(self, as_given: bool) -> float:
        """Unit columns must be clearly likelier than those given, since a wrong guess there inflates the weak ones."""
        return CLEAR_BITS * (len(self.scalings) > 1 and not as_given)

    def divisors(self, index: int, as_given: bool) -> Array:
        """What one matrix's columns are divided by; infinite for a column of zeros."""
        norms = self.column_norms[index]
        return np.where(norms > 0, norms.max() if as_given else norms, np.inf)

    def operator(self, index: int) -> Operator:
        matrix = self.problem.matrices[index]
        return matrix if self.problem.has_operators else Operator.of(matrix)

    def with_matrix(self, matrix: Matrix) -> Shared:
        """For the same signals, with other unknowns, which have no structure."""
        no_signals = np.zeros((matrix.shape[0], self.problem.signals_per_task), self.problem.dtype)
        return Shared(Problem(matrix, no_signals, shared_support=True), Unstructured(matrix.shape[1]))

    def method_of(self, structure: Structure) -> str:
        return "structured" if structure is self.structure else "unstructured"


class Task:
    """`signals` has one a row, each divided by its `scale`. Those that are all zero are left out where they can be."""

    def __init__(self, shared: Shared, values: Array, noise: Array | None, cancelled: Array) -> None:
        self.shared, self.cancelled, peaks = shared, cancelled, np.abs(values).max(axis=1)
        self.kept = np.flatnonzero(peaks) if len(shared.problem.matrices) == 1 else np.arange(len(values) * peaks.any())
        self.scale = binary_scale(peaks)
        self.signals = values[self.kept] / self.scale
        self.noise = None if noise is None else np.minimum(noise[self.kept], _LOUDEST * self.scale) / self.scale
        self.power = np.mean(np.abs(self.signals) ** 2, axis=1)
        self.encoding = shared.problem.encoding._replace(signals_per_task=len(self.kept))

    def under(self, other: Shared) -> Task:
        """The same signals, in another problem."""
        task = copy.copy(self)
        task.shared = other
        return task

    @property
    def n_measurements(self) -> int:
        return self.signals.shape[1]

    def residuals(self, coef: Array) -> Array:
        return self.signals - self.shared.problem.predict(coef)

    def score(self, estimate: Estimate) -> Scored:
        """The residual is that of the estimate itself, so no method can hide a failure behind its own model."""
        if self.shared.positive:
            estimate = estimate._replace(coef=np.maximum(estimate.coef, 0))
        errors = np.mean(np.abs(self.residuals(estimate.coef)) ** 2, axis=1) + estimate.optimism
        errors = errors / np.where(self.power > 0, self.power, np.inf)
        return Scored(estimate, np.where(np.isnan(errors), np.inf, errors))
