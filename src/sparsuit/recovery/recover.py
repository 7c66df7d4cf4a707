"""The most accurate solver, with nothing to tune."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from sparsuit._runtime.blocks import run_stepwise, serial_blas
from sparsuit._runtime.stored import Stored
from sparsuit._runtime.types import Array, Matrix
from sparsuit.pursuit.block_search import Rule
from sparsuit.pursuit.problem import Problem
from sparsuit.pursuit.struct_omp import Searcher, task_searcher
from sparsuit.recovery.attempts import Attempt, Pursued, best_attempt
from sparsuit.recovery.setting import Setting, prepare
from sparsuit.structures.base import Structure, check_structure
from sparsuit.structures.unstructured import Unstructured


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(Stored):
    """What `recover` found. For a one-dimensional `y`, each attribute loses its signal axis.

    Attributes
    ----------
    coef : array (n_features, n_signals)
        The posterior mean. An uncertain feature is shrunk, not dropped.
    probability : array (n_features, n_signals)
        That each entry is nonzero, by more than the noise would hide.
    noise : array (n_signals,)
        The standard deviation of a measurement's noise, including any signal too faint to resolve.
    residual_norm : array (n_signals,)
    prediction_error : array (n_signals,)
        The relative error in predicting a measurement from the others. Near 1, little was recovered.
    stop_reason : array (n_signals,)
        "converged", or "no_progress" if the best round is returned.
    method : array (n_signals,)
        "structured"; or "unstructured" or "pursuit", if the measurements favoured those.
    """

    coef: Array
    probability: Array
    noise: Any
    residual_norm: Any
    prediction_error: Any
    stop_reason: Any
    method: Any

    @cached_property
    def support(self) -> Any:
        """For each signal, the features that are more likely nonzero than not."""
        likely = self.probability > 0.5
        return np.flatnonzero(likely) if likely.ndim == 1 else [np.flatnonzero(column) for column in likely.T]

    @cached_property
    def sparse(self) -> Matrix:
        """`coef` as a SciPy sparse array."""
        return sparse.csr_array(self.coef)

    def __repr__(self) -> str:
        likely = np.mean(np.sum(self.probability > 0.5, axis=0))
        return f"<Recovery: {likely:.4g} of {len(self.coef)} features likely, noise {np.mean(self.noise):.3g}>"


def recover(
    A: Any,
    y: Any,
    structure: Structure | None = None,
    *,
    shared_support: bool = False,
    real: bool = False,
    column_norms: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Recovery:
    """Estimate a sparse or compressible signal, learning its sparsity, its levels and the noise.

    Parameters
    ----------
    A : array, sparse array or operator, (n_measurements, n_features)
    y : array, (n_measurements,) or (n_measurements, n_signals)
    structure : Structure, optional
        The prior on the support. If the measurements speak against it, it is dropped.
    shared_support, real, column_norms, n_jobs, progress
        As for `omp`.

    Examples
    --------
    >>> from sparsuit import Line, datasets
    >>> x, A = datasets.strongly_sparse_line(), datasets.gaussian_matrix(100, 512)
    >>> bool(np.allclose(recover(A, A @ x, Line(512)).coef, x, atol=1e-3))
    True
    """
    problem = Problem(A, y, shared_support=shared_support, real=real, column_norms=column_norms)
    structure = check_structure(Unstructured(problem.n_atoms) if structure is None else structure, problem.n_atoms)
    problem.require_signal()
    with serial_blas():
        solver = Solver(problem, structure)
    tasks = run_stepwise(solver.describe, problem.n_tasks, n_jobs=n_jobs, progress=progress)
    coef, probability, noise, error, stop_reason, method = map(np.concatenate, zip(*tasks, strict=True))
    fields = (
        coef.astype(problem.dtype).T,
        probability.T,
        noise,
        problem.residual_norms(coef),
        error,
        stop_reason,
        method,
    )
    return Recovery(*(field.T[0] if problem.is_single else field for field in fields))


class Solver:
    """What all the tasks of a problem share."""

    def __init__(self, problem: Problem, structure: Structure) -> None:
        self._problem, self._structure = problem, structure
        self._measurements = prepare(problem, structure.bands())

    def solve(self, task: slice, cancelled: Array) -> tuple[Setting, Attempt | None]:
        """No attempt is made on signals that are all zero."""
        values = self._problem.values(task).astype(np.complex128 if self._problem.is_complex else np.float64)
        setting = Setting(self._measurements, values)
        if len(setting.signals) == 0:
            return setting, None
        return setting, best_attempt(
            setting,
            self._structure,
            lambda: self._pursue(task, cancelled),
            cancelled,
            has_matrix=not self._problem.has_operators,
        )

    def describe(self, task: slice, cancelled: Array) -> tuple[Array, ...]:
        """The fields of a `Recovery` but the residual, with one signal a row."""
        setting, attempt = self.solve(task, cancelled)
        count, n = self._problem.signals_per_task, self._structure.n_features
        coef, probability, noise = np.zeros((count, n)), np.zeros(n), np.zeros(count)
        error, has_settled, method = 0.0, True, "structured"
        if attempt is not None:
            (posterior, guess, surprise, has_settled), method = attempt.belief, attempt.method
            is_dust = np.abs(posterior.mean) < 1e-12 * np.abs(posterior.mean).max()
            coef, probability = setting.to_caller(np.where(is_dust, 0, posterior.mean)), posterior.probability
            noise, error = setting.noise_to_caller(np.asarray(guess.noise)), np.sqrt(surprise)
        words = np.full((2, count), [["converged" if has_settled else "no_progress"], [method]], object)
        return coef, np.tile(probability, (count, 1)), noise, np.full(count, error), *words

    @cached_property
    def _searchers(self) -> list[Searcher]:
        structures = [self._structure]
        if not isinstance(self._structure, Unstructured):
            structures.append(Unstructured(self._structure.n_features))
        return [task_searcher(self._problem, each.ledger(), lambda _: Rule()) for each in structures]

    def _pursue(self, task: slice, cancelled: Array) -> Pursued:
        steps = [search(task, cancelled)[1] for search in self._searchers]
        best = min(steps, key=lambda step: step.cost)
        coef = self._problem.encoding.restore(best.codes, self._problem.dtype).dense_rows(self._structure.n_features)
        return Pursued(coef, best is steps[0])
