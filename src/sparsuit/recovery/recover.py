"""The most accurate solver, with nothing to tune."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import as_numbers
from sparsuit._runtime.chunks import run_chunks
from sparsuit._runtime.stored import Stored
from sparsuit._runtime.types import Array, Matrix
from sparsuit.pursuit.problem import Problem
from sparsuit.pursuit.search.sampling.credible import credible_sets
from sparsuit.recovery.candidates import all_candidates, doubt_the_unmeasured, down_to_noise
from sparsuit.recovery.choice import choose
from sparsuit.recovery.task import Shared, Task
from sparsuit.structures.base import CompiledStructure, Structure, check_structure
from sparsuit.structures.unstructured import Unstructured

# With a matrix of up to these entries, no kernel runs long enough to delay Ctrl-C, so one signal needs no thread.
_SMALL_ENTRIES = 1 << 21


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(Stored):
    """What `recover` found. For a one-dimensional `y`, each attribute loses its signal axis.

    Attributes
    ----------
    coef : array (n_features, n_signals)
        The posterior mean. An uncertain feature is shrunk, not dropped.
    probability : array (n_features, n_signals)
        That each entry is nonzero, by more than the noise would hide.
    std : array (n_features, n_signals)
        Each entry's posterior standard deviation.
    credible_sets : list of lists of arrays
        For each signal, disjoint sets of features that each hold a nonzero with a probability of 95% or more.
        Features that the measurements cannot tell apart share a set.
    noise : array (n_signals,)
        The standard deviation of a measurement's noise, including any signal too faint to resolve.
    residual_norm : array (n_signals,)
        The norm of `y - A @ coef`.
    prediction_error : array (n_signals,)
        The relative error in predicting a measurement from the others. Near 1, little was recovered.
    stop_reason : array (n_signals,)
        "converged", or "no_progress" if the best round is returned.
    method : array (n_signals,)
        "structured"; "unstructured", "ridge", "smooth" or "steps", if the measurements favoured those; or "pursuit",
        if they left no doubt of the support.
    """

    coef: Array
    probability: Array
    noise: Any
    residual_norm: Any
    prediction_error: Any
    stop_reason: Any
    method: Any
    std: Array
    credible_sets: Any

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        """Version 1 kept no deviations."""
        probability = state["probability"]
        sets = [credible_sets(column, None) for column in np.atleast_2d(probability.T)]
        return state | {
            "std": np.full(probability.shape, np.nan),
            "credible_sets": sets[0] if probability.ndim == 1 else sets,
        }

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
    positive: bool = False,
    noise: Any = None,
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
        What measured the signal, real or complex, in any units.
    y : array, (n_measurements,) or (n_measurements, n_signals)
        The measurements, with one column for each signal.
    structure : Structure, optional
        The prior on the support. If the measurements speak against it, it is dropped.
    positive : bool
        No entry is negative, as with abundances or intensities.
    noise : float or array (n_signals,), optional
        The standard deviation of a measurement's noise, if it is known. With 0, the measurements are met exactly.
    shared_support, real, column_norms, n_jobs, progress
        As for `omp`.

    Returns
    -------
    Recovery
        The posterior mean in the caller's units, with deviations, probabilities and credible sets.

    See Also
    --------
    struct_omp : It is faster, and gives an exact support.
    sparsuit.imaging.reconstruct : For images that are not sparse as they stand.

    References
    ----------
    Huang, Zhang and Metaxas, *Learning with Structured Sparsity*, JMLR 12 (2011), 3371-3412.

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
    problem.check_signals()
    if positive and problem.is_complex:
        raise ValueError("positive=True needs a real unknown; if only the measurements are complex, add real=True")
    # With a real unknown, each complex measurement has become two real ones, which share its noise.
    split = np.sqrt(problem.y.shape[0] / problem.n_measurements)
    levels = None if noise is None else _check_noise(noise, problem.y.shape[1]) / split
    shared = Shared(problem, structure, positive=bool(positive))

    def solve(chunk: slice, cancelled: Array) -> list[_Signal]:
        own_levels = levels if levels is None or shared_support else levels[chunk]
        return _solve(Task(shared, problem.values(chunk), own_levels, cancelled))

    is_small = isinstance(structure, CompiledStructure) and problem.n_atoms * problem.y.shape[0] <= _SMALL_ENTRIES
    seconds = 0.0 if is_small and problem.n_tasks == 1 and not problem.has_operators else np.inf
    tasks = run_chunks(solve, problem.n_tasks, 1, n_jobs=n_jobs, progress=progress, seconds_each=seconds)
    signals = _Signal(*zip(*itertools.chain(*tasks), strict=True))
    coef = np.array(signals.coef, problem.dtype)
    fields = (
        coef.T,
        np.transpose(signals.probability),
        np.array(signals.noise if levels is None else levels) * split,
        problem.residual_norms(coef),
        np.array(signals.prediction_error),
        np.array(signals.stop_reason, object),
        np.array(signals.method, object),
        np.array(signals.std, coef.real.dtype).T,
    )
    sets = signals.credible_sets[0] if problem.is_single else list(signals.credible_sets)
    values: list[Any] = [field.T[0] if problem.is_single else field for field in fields]
    values.append(sets)
    return Recovery(*values)


class _Signal(NamedTuple):
    """One signal's part of a `Recovery`."""

    coef: Any
    std: Any
    probability: Any
    credible_sets: Any
    noise: Any
    prediction_error: Any
    stop_reason: Any
    method: Any


def _solve(task: Task) -> list[_Signal]:
    zeros = np.zeros(task.shared.problem.n_atoms)
    signals = [
        _Signal(zeros, zeros, zeros, [], 0.0, 0.0, "converged", "structured")
    ] * task.shared.problem.signals_per_task
    if len(task.signals) == 0:
        return signals
    if not any(norms.any() for norms in task.shared.column_norms):  # A is zero, so the signals are noise
        return [
            signal._replace(noise=float(np.sqrt(task.power.mean())) * task.scale, prediction_error=1.0)
            for signal in signals
        ]
    with np.errstate(all="ignore"):  # a candidate may diverge, which its score then shows
        estimate, errors = down_to_noise(task, choose(task, all_candidates(task)))
    estimate = doubt_the_unmeasured(task, estimate)
    common = {
        "probability": estimate.probability,
        "credible_sets": credible_sets(estimate.probability, estimate.supports),
        "stop_reason": "converged" if estimate.has_settled else "no_progress",
        "method": estimate.method,
    }
    signals = [signal._replace(**common) for signal in signals]
    for row, signal in enumerate(task.kept.tolist()):
        signals[signal] = signals[signal]._replace(
            coef=estimate.coef[row] * task.scale,
            std=estimate.std[row] * task.scale,
            noise=estimate.noise[row] * task.scale,
            prediction_error=np.sqrt(errors[row]),
        )
    return signals


def _check_noise(noise: Any, n_signals: int) -> Array:
    levels = as_numbers("noise", noise, ndims=(0, 1))
    if levels.shape not in ((), (n_signals,)):
        raise ValueError(f"noise must be one number or one for each of the {n_signals} signal(s), not {len(levels)}")
    if levels.dtype.kind in "bc" or not ((levels >= 0) & (levels < np.inf)).all():
        raise ValueError(f"noise must be a standard deviation, finite and at least 0, not {noise!r}")
    return np.broadcast_to(levels.astype(np.float64), n_signals)
