"""Orthogonal matching pursuit."""

import functools
from typing import Any, Literal

import numpy as np

from sparsuit._runtime.checks import as_numbers, check_choice, check_count, dense
from sparsuit._runtime.distributed import chunk_length
from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.types import Array
from sparsuit.pursuit.batched.engine import pursue
from sparsuit.pursuit.batched.workspace import Signals
from sparsuit.pursuit.device.jobs import code_on_device
from sparsuit.pursuit.device.result import DeviceFit, Piece, gather
from sparsuit.pursuit.encoding import Encoding
from sparsuit.pursuit.problem import Problem
from sparsuit.pursuit.request import LAST, SHORTEST_CODE, UNLIMITED, Request
from sparsuit.pursuit.result import Outcome, SparseFit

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
    device: Any = None,
    progress: bool = True,
) -> SparseFit:
    """Write each signal as a combination of a few columns of `A`, chosen greedily.

    Parameters
    ----------
    A : array, sparse array or operator, (n_measurements, n_atoms)
        Real or complex, in any units. Columns need not have unit norm. With `shared_support`, it may be
        a list with one for each signal. A small SciPy, PyLops or SigPy operator gives the answer of its matrix.
        A large one is never made dense; beyond 40 atoms, it gets several in each step.
    y : array or sparse array, (n_measurements,) or (n_measurements, n_signals)
        The signals, one in each column.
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
        With `shared_support`, an atom may be zero in some of the signals.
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
    device : "cpu", "cuda" or "cuda:N", optional
        Where to work; by default where `y` or `A` is, if that is a PyTorch or CuPy array.
    progress : bool
        Show progress at a terminal, once the work has taken a second, and say when kernels are compiled.

    Returns
    -------
    SparseFit
        Coefficients in the caller's units; single precision if both `A` and `y` are. For a PyTorch or CuPy
        input, `coef`, `residual_norm` and `path` are arrays of that library, on that device.

    See Also
    --------
    struct_omp : For supports with a structure.
    recover : For the most accurate estimate of one signal.
    OMPCoder : The same as a transformer.

    References
    ----------
    Mallat and Zhang, *Matching Pursuits with Time-Frequency Dictionaries*, IEEE Transactions on Signal Processing 41
    (1993), 3397-3415.

    Dyer, Sankaranarayanan and Baraniuk, *Greedy Feature Selection for Subspace Clustering*, JMLR 14 (2013), 2487-2517.

    Examples
    --------
    >>> omp([[1, 8], [0, 6]], [2, 0], n_nonzero=1).coef
    array([2., 0.])
    """
    problem = Problem(
        A, y, observed=observed, shared_support=shared_support, real=real, column_norms=column_norms, in_place=True
    )
    hardware = Hardware.of(n_jobs, client, device, progress, home=problem.home)
    check_choice("rule", rule, ("omp", "ols"))
    if positive and problem.is_complex:
        raise ValueError("positive=True needs real A and y, since complex coefficients have no sign")
    request = Request(
        problem.n_atoms,
        problem.precision,
        SHORTEST_CODE if n_nonzero is None and max_residual is None else LAST,
        UNLIMITED if n_nonzero is None else min(check_count("n_nonzero", n_nonzero), UNLIMITED),
        ols=rule == "ols",
        positive=bool(positive),
        keep_path=bool(path),
    )
    limits = _residual_limits(max_residual, problem.n_tasks)
    if problem.has_operators and (positive or rule == "ols" or observed is not None or client is not None):
        raise ValueError('positive, observed, client and rule="ols" need A as a matrix, not a large operator')

    pieces, rest = code_on_device(problem, request, limits, hardware)
    paths = None
    if rest is None or len(rest):
        is_batched = not (problem.has_operators or (positive and problem.signals_per_task > 1))
        solve = functools.partial(_with_matrix, tasks=rest) if is_batched else _by_search
        outcome = problem.restore(solve(problem, request, limits, hardware))
        if not (pieces or problem.home):
            return SparseFit(*outcome, problem.n_atoms, problem.is_single)
        pieces.append(Piece.of(np.arange(len(outcome.stop)) if rest is None else rest, outcome))
        paths = outcome.paths
    if problem.home:
        return DeviceFit(problem.home, pieces, paths, problem.dtype, problem.n_atoms, problem.is_single)
    return SparseFit(*gather(pieces, problem.dtype), problem.n_atoms, problem.is_single)


def _with_matrix(problem: Problem, request: Request, limits: Array, hardware: Hardware, tasks: Array | None) -> Outcome:
    def read(chunk: slice) -> tuple[Any, ...]:
        chosen = chunk if tasks is None else tasks[chunk]
        return *problem.columns(chosen), limits[chosen].astype(np.float64)

    decode, count = functools.partial(_decode, problem.encoding), problem.n_tasks if tasks is None else len(tasks)
    with problem.naming_bad_signals():
        return pursue(problem.dictionary(), read, decode, count, request, hardware, chunk_length(problem.y, 1))


def _decode(encoding: Encoding, given: tuple[Any, ...]) -> Signals:
    columns, observed, limits = given
    return Signals(*encoding.signals(columns, observed), np.array(limits), _NO_ATOMS)


def _by_search(problem: Problem, request: Request, limits: Array, hardware: Hardware) -> Outcome:
    """OMP is StructOMP on single features. That serves the objectives that the batched kernel cannot fit."""
    from sparsuit.pursuit.search.in_python import search_refits
    from sparsuit.pursuit.search.refits import NonNegativeRefit
    from sparsuit.pursuit.search.run import search_all
    from sparsuit.pursuit.search.state import Start
    from sparsuit.structures.unstructured import Unstructured

    start = Start.of(Unstructured(problem.n_atoms).pricing())
    if problem.has_operators:
        return search_all(problem, request, start, limits, hardware).outcome
    problem.check_matrices()
    problem.check_signals()
    matrices = [dense(each).astype(np.float64) for each in problem.matrices]
    observed = None if problem.observed is None else problem.observed.T
    objective = NonNegativeRefit(matrices, problem.values(slice(0, 1)), observed, non_negative_fit, request.ols)
    return search_refits(lambda _: objective, problem, request, start, limits, hardware).outcome


def non_negative_fit(A: Any, y: Array, observed: Array | None = None) -> Array:
    """Non-negative least squares, which is where a pursuit with no limit ends."""
    return omp(A, y, UNLIMITED, positive=True, observed=observed, n_jobs=1, progress=False).coef


def _residual_limits(max_residual: Any, n_tasks: int) -> Array:
    if max_residual is None:
        return np.zeros(1) if n_tasks == 1 else np.broadcast_to(0.0, (n_tasks,))
    limits = as_numbers("max_residual", max_residual, ndims=(0, 1))
    if limits.shape not in ((), (n_tasks,)):
        raise ValueError(f"max_residual must be one number or {n_tasks}, but its shape is {limits.shape}")
    if limits.dtype.kind == "c" or not (limits >= 0).all():
        raise ValueError(f"max_residual must be at least 0, not {limits.min()}")
    return np.broadcast_to(limits, (n_tasks,))
