"""Run the greedy search where Python has a part: it fits the objective, prices a structure, or counts the steps."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from sparsuit._runtime.chunks import run_chunks
from sparsuit._runtime.compiler.callback import callback
from sparsuit._runtime.compiler.jit import read_only
from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.progress import count_step, is_counting
from sparsuit._runtime.types import Array
from sparsuit.pursuit.problem import Problem
from sparsuit.pursuit.request import Request
from sparsuit.pursuit.search.found import Found
from sparsuit.pursuit.search.kernels import Answers, make_answers, search_signals
from sparsuit.pursuit.search.refits import OPERATOR_PRECISION, OperatorRefit, Refit
from sparsuit.pursuit.search.state import Search, Start, make_search_in_python
from sparsuit.structures.support import python_costs

NO_UNITS = np.zeros(0, np.int32)


def operator_refit(problem: Problem, signals: Array, positive: bool) -> Refit:
    """The objective of one task's signals."""
    copies = len(signals) // len(problem.matrices)
    operators, norms = problem.matrices * copies, problem.operator_norms * copies
    return OperatorRefit(operators, norms, signals, max(problem.precision, OPERATOR_PRECISION), positive)


def search_refits(
    make_refit: Callable[[slice], Refit],
    problem: Problem,
    request: Request,
    start: Start,
    limits: Array,
    hardware: Hardware,
) -> Found:
    """`search_all`, for an objective that is fitted in Python."""
    return run_chunks(
        lambda task, cancelled: search_refit(make_refit(task), request, start, limits[task], cancelled),
        problem.n_tasks,
        1,
        n_jobs=hardware.n_jobs,
        progress=hardware.progress,
        gather=Found.join,
    )


def search_refit(
    objective: Refit, request: Request, start: Start, limit: Array, cancelled: Array, first_units: Array = NO_UNITS
) -> Found:
    request = request._replace(precision=max(request.precision, OPERATOR_PRECISION))
    search = make_search_in_python(request, start, objective.shape, objective.signal_energy, cancelled)
    with callback(lambda size: objective.refit(search.features["unit"][:size], search.worth), cancelled) as address:
        search.state["refit"], search.state["scale"] = address, objective.scale
        answers = search_in_python(search, start, limit, first_units)
    features = answers.features["unit"][: answers.summaries["size"][0]]
    coef, answers.summaries["residual_norm"] = objective.solve(features)

    def path(_: int, choices: Array, sizes: Array) -> Array:
        return np.concatenate([coef[:0], *(objective.solve(features[:size])[0] for size in sizes[:-1]), coef])

    return Found.of(answers._replace(coef=coef), 1, path if request.keep_path else None)


def search_in_python(search: Search, start: Start, limit: Array, first_units: Array = NO_UNITS) -> Answers:
    """Run a search whose objective has been given its address."""
    answers = make_answers(1, 0, (0, 0))._replace(features=search.features)
    with calling_back(search, start):
        search_signals(search, read_only(np.zeros((1, 0, 0))), np.array(limit, np.float64), first_units, answers)
    return answers


@contextlib.contextmanager
def calling_back(search: Search, start: Start) -> Iterator[None]:
    """Let the kernel ask a structure in Python for its prices, and count its steps."""
    if start.pricing.complexity is None and not is_counting():
        yield
        return
    with (
        callback(python_costs(start.pricing, search.support), search.cancelled) as prices,
        callback(_count_step if is_counting() else None, search.cancelled) as steps,
    ):
        search.support.state["callback"], search.state["count_step"] = prices, steps
        yield


def _count_step(_: int) -> float:
    count_step()
    return 0.0
