"""Orthogonal matching pursuit."""

import functools
from typing import Any, Literal

import numpy as np

from sparsuit._runtime.checks import as_numbers, check_choice, check_count
from sparsuit._runtime.types import Array
from sparsuit.pursuit.batch import Signals
from sparsuit.pursuit.encoding import Encoding
from sparsuit.pursuit.engine import NotFiniteError, Settings, pursue
from sparsuit.pursuit.problem import Problem
from sparsuit.pursuit.result import SparseFit

_NO_ATOMS = np.zeros(0, np.int64)


def omp(
    A: Any,
    y: Any,
    n_nonzero: int | None = None,
    *,
    max_residual: Any = None,
    rule: Literal["omp", "ols"] = "omp",
    observed: Any = None,
    positive: bool = False,
    shared_support: bool = False,
    real: bool = False,
    column_norms: Any = None,
    path: bool = False,
    n_jobs: int | None = None,
    client: Any = None,
    progress: bool = True,
) -> SparseFit:
    """Write each signal as a combination of a few columns of `A`, chosen greedily.

    Parameters
    ----------
    A : array, sparse array or operator, (n_measurements, n_atoms)
        Real or complex, in any units. Columns need not have unit norm. With `shared_support`, it may be
        a list with one for each signal. A SciPy or PyLops operator is never made dense; beyond 40
        atoms, it gets several in each step.
    y : array or sparse array, (n_measurements,) or (n_measurements, n_signals)
    n_nonzero : int, optional
        Stop at this many atoms.
    max_residual : float or array (n_signals,), optional
        Stop when the residual's norm (not its square) is at most this. With `shared_support`,
        it is the norm of all the residuals together. With neither rule, each signal keeps the
        fit on its path that describes it in the fewest bits.
    rule : "omp" or "ols"
        Take the atom most correlated with the residual, or the one that lowers it most.
    observed : boolean array, (n_measurements,) or shaped like `y`, optional
        True where a value is known. The other entries of `y` are ignored, and may be NaN.
    positive : bool
        Keep every coefficient above zero. An atom whose coefficient would not be is dropped.
    shared_support : bool
        Use the same atoms for all the signals.
    real : bool
        The coefficients are real, though `A` or `y` is complex.
    column_norms : float or array (n_atoms,), optional
        For an operator; by default they are estimated.
    path : bool
        Keep the coefficients after each step, as `fit.path`.
    n_jobs : int, optional
        Threads; by default, every core. The answer does not depend on it.
    client : dask.distributed.Client, optional
        Run on its cluster instead. `y` may be a Dask array, with or without one.
    progress : bool
        Show a bar at a terminal, once the work has taken a second.

    Returns
    -------
    SparseFit
        Coefficients in the caller's units; single precision if both `A` and `y` are.

    Examples
    --------
    >>> omp([[1, 8], [0, 6]], [2, 0], n_nonzero=1).coef
    array([2., 0.])
    """
    problem = Problem(A, y, observed=observed, shared_support=shared_support, real=real, column_norms=column_norms)
    check_choice("rule", rule, ("omp", "ols"))
    if positive and problem.is_complex:
        raise ValueError("positive=True needs real A and y, since complex coefficients have no sign")
    if positive and problem.signals_per_task > 1:
        raise ValueError("positive=True cannot be combined with shared_support=True")
    settings = Settings(
        problem.n_atoms,
        None if n_nonzero is None else min(check_count("n_nonzero", n_nonzero), problem.n_atoms + 1),
        by_code_length=n_nonzero is None and max_residual is None,
        ols=rule == "ols",
        positive=bool(positive),
        precision=problem.precision,
        keep_path=bool(path),
    )
    limits = _residual_limits(max_residual, problem.n_tasks)
    if problem.has_operators:
        if positive or rule == "ols" or observed is not None or client is not None:
            raise ValueError('positive, observed, client and rule="ols" need A as a matrix, not an operator')
        return _with_operator(problem, settings, limits, n_jobs, progress)

    def read(tasks: slice) -> tuple[Any, ...]:
        return *problem.columns(tasks), limits[tasks].astype(np.float64)

    decode, running = functools.partial(_decode, problem.encoding), {"n_jobs": n_jobs, "client": client}
    try:
        outcome = pursue(problem.dictionary(), read, decode, problem.n_tasks, settings, **running, progress=progress)
    except NotFiniteError:
        pass
    else:
        return SparseFit(*problem.result_fields(*outcome))
    problem.check_signals()
    raise ValueError("y has a signal whose norm is too large for float64")


def _decode(encoding: Encoding, given: tuple[Any, ...]) -> Signals:
    columns, observed, limits = given
    return Signals(*encoding.signals(columns, observed), np.array(limits), _NO_ATOMS)


def _with_operator(
    problem: Problem, settings: Settings, limits: Array, n_jobs: int | None, progress: bool
) -> SparseFit:
    """OMP is StructOMP on single features."""
    from sparsuit.pursuit.block_search import Rule
    from sparsuit.pursuit.struct_omp import search_all, task_searcher
    from sparsuit.structures.unstructured import Unstructured

    def rule_for(task: int) -> Rule:
        return Rule(n_nonzero=settings.n_nonzero, max_residual=None if settings.by_code_length else limits[task])

    search = task_searcher(problem, Unstructured(problem.n_atoms).ledger(), rule_for, keep_path=settings.keep_path)
    outcome, _ = search_all(problem, search, n_jobs=n_jobs, progress=progress)
    return SparseFit(*problem.result_fields(*outcome))


def _residual_limits(max_residual: Any, n_tasks: int) -> Array:
    limits = as_numbers("max_residual", 0.0 if max_residual is None else max_residual, ndims=(0, 1))
    if limits.shape not in ((), (n_tasks,)):
        raise ValueError(f"max_residual must be one number or {n_tasks}, but its shape is {limits.shape}")
    if limits.dtype.kind == "c" or not (limits >= 0).all():
        raise ValueError(f"max_residual must be at least 0, not {limits.min()}")
    return np.broadcast_to(limits, (n_tasks,))
