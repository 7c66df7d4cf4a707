"""Run the greedy search over many signals: cut the work into chunks, give each the room that it needs, and gather."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sparsuit._runtime.chunks import chunk_size, run_chunks
from sparsuit._runtime.compiler.jit import read_only
from sparsuit._runtime.compiler.lanes import realigned
from sparsuit._runtime.compiler.rows import SparseRows
from sparsuit._runtime.distributed import chunk_length
from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.types import Array
from sparsuit.pursuit.dictionary import (
    GRAM_BYTES,
    Dictionary,
    NotFiniteError,
    with_gram,
    with_rough,
    with_rounded,
)
from sparsuit.pursuit.encoding import Encoding
from sparsuit.pursuit.problem import Problem
from sparsuit.pursuit.request import LAST, Request
from sparsuit.pursuit.result import Stop
from sparsuit.pursuit.search.found import Found
from sparsuit.pursuit.search.in_python import NO_UNITS, calling_back, operator_refit, search_refits
from sparsuit.pursuit.search.kernels import fit_prefixes, make_answers, search_signals
from sparsuit.pursuit.search.on_demand import NO_SOURCE, Source, completed, on_demand
from sparsuit.pursuit.search.sampling.sample import Sampler
from sparsuit.pursuit.search.state import Search, Start, search_for

# A fit first gets room for this many columns, then four times more, and so on. Many signals get less, for speed.
_CAPACITY_ALONE, _CAPACITY = 400, 112
# Rough seconds for a product with one entry of the dictionary, and the products that a search takes.
_ENTRY_SECONDS, _PRODUCTS = 5e-11, 20
# A Gram matrix costs as much as this many products for each column.
_GRAM_PRODUCTS = 0.5
# A fit is unsteady if its terms have this many times the energy of the signal that they add up to.
_MOST_CANCELLATION = 10.0


@dataclass
class DictionaryJob:
    """All that a chunk needs but its signals. On a cluster it is sent once."""

    dictionary: Dictionary
    request: Request
    start: Start
    encoding: Encoding
    source: Source = NO_SOURCE

    def __call__(self, given: tuple[Any, ...], cancelled: Array) -> Found:
        columns, limits = given
        signals = self.encoding.signals(columns, None)[0]
        found = self.search(signals, np.array(limits, np.float64), cancelled)
        return self._steadied(found, signals, cancelled) if self.request.by_code_length else found

    def search(self, signals: Array, limits: Array, cancelled: Array, first_units: Array = NO_UNITS) -> Found:
        """`signals` is (n_signals, n_channels, n_measurements). Each search starts from `first_units`."""
        shape, n_planes = signals.shape[1:], len(self.dictionary.norms) // self.dictionary.stride
        capacity, parts = _CAPACITY_ALONE if len(signals) == 1 else _CAPACITY, list[Found]()
        signals = read_only(signals)
        while len(signals) and not (parts and cancelled[0]):
            search = search_for(self.dictionary, self.request, self.start, shape, min(capacity, shape[1]), cancelled)
            search = search._replace(source=self.source)
            answers = make_answers(len(signals), min(capacity, self.request.n_atoms), (n_planes, shape[0]))
            with calling_back(search, self.start):
                count = search_signals(search, signals, limits, first_units, answers)
            if count < len(signals) and not search.state["is_full"]:
                raise NotFiniteError("a signal's norm is not finite in float64")
            path = functools.partial(_path, search, signals) if self.request.keep_path else None
            parts.append(Found.of(answers, count, path))
            signals, limits, capacity = signals[count:], limits[count:], 4 * capacity
        return Found.join(parts)

    def _steadied(self, found: Found, signals: Array, cancelled: Array) -> Found:
        """Where large coefficients cancel, greedy steps have chased an early mistake. The walk's swaps undo it.

        If they still cancel, the support's own columns are nearly dependent, and its fit gets the walk's ridge.
        """
        unsteady = np.flatnonzero(found.summaries["cancellation"] > _MOST_CANCELLATION).tolist()
        if not unsteady:
            return found
        sampler = Sampler(completed(self.dictionary, self.source), self.start.pricing)
        parts, order = [found], np.arange(len(found.summaries))
        for signal in unsteady if not cancelled[0] else ():
            own, values = found.take(np.array([signal])), signals[signal]
            units, peak = own.units(self.start.pricing.moves), np.abs(values).max()
            ridge = (own.outcome.residual_norm[0] / peak / np.linalg.norm(values / peak)) ** 2
            ridge *= len(units) / values.shape[1]
            if sampler.can_afford(units):
                samples = sampler.explore(values / peak, units, ridge, cancelled)
                units, ridge = samples.best, samples.ridge
            refitted = self._fit(values, units, 0.0, cancelled)
            if (
                refitted.summaries["cancellation"][0] > _MOST_CANCELLATION
                and refitted.outcome.stop[0] != Stop.EXACT_FIT
            ):
                refitted = self._fit(values, units, ridge, cancelled)
            order[signal] = len(order) + len(parts) - 1
            parts.append(refitted)
        return Found.join(parts).take(order)

    def _fit(self, signal: Array, units: Array, ridge: float, cancelled: Array) -> Found:
        """On these units, with no search."""
        job = replace(self, request=self.request._replace(keeps=LAST, n_nonzero=0, ridge=float(ridge)))
        found = job.search(signal[None], np.zeros(1), cancelled, units.astype(np.int32))
        found.outcome.stop[found.outcome.stop != Stop.EXACT_FIT] = Stop.CODE_LENGTH
        return found

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(
            state, dictionary=realigned(state["dictionary"]), start=realigned(state["start"]), source=NO_SOURCE
        )


def prepare(dictionary: Dictionary, n_signals: int, n_jobs: int | None) -> Dictionary:
    """Add the rough copies that rank the blocks."""
    n_columns, is_sparse = len(dictionary.norms), isinstance(dictionary.columns, SparseRows)
    wants_gram = n_signals * _PRODUCTS > _GRAM_PRODUCTS * n_columns and n_signals > 1 and not is_sparse
    dictionary = dictionary if is_sparse else with_rounded(dictionary)
    if not wants_gram or 2 * n_columns**2 > GRAM_BYTES:
        return dictionary
    exact = 10 * n_columns**2 <= GRAM_BYTES
    source = dictionary if exact else with_rough(dictionary, masked=False)
    return with_gram(source, exact=exact, n_jobs=n_jobs)._replace(rough=dictionary.rough, rounded=dictionary.rounded)


def search_all(problem: Problem, request: Request, start: Start, limits: Array, hardware: Hardware) -> Found:
    """Search each of the problem's tasks, until its residual's norm is at its limit."""
    problem.require_signal()
    if problem.has_operators:
        problem.check_signals()
        return search_refits(
            lambda task: operator_refit(problem, problem.values(task), False), problem, request, start, limits, hardware
        )
    is_alone = problem.n_tasks == 1 and hardware.client is None and len(problem.matrices) == 1
    lazy = on_demand(problem.matrices[0]) if is_alone and not request.projected else None
    dictionary, source = lazy or (prepare(problem.dictionary(), problem.n_tasks, hardware.n_jobs), NO_SOURCE)
    job = DictionaryJob(dictionary, request, start, problem.encoding, source)
    seconds = np.inf if start.pricing.complexity else search_seconds(dictionary, problem.signals_per_task)
    size = chunk_size(
        problem.n_tasks,
        seconds_each=seconds,
        bytes_each=8 * problem.signals_per_task * (problem.y.shape[0] + 3 * _CAPACITY),
        at_least=1,
        is_remote=hardware.client is not None,
        stored=chunk_length(problem.y, 1),
    )
    running = {"n_jobs": hardware.n_jobs, "progress": hardware.progress, "client": hardware.client}
    with problem.naming_bad_signals():
        return run_chunks(
            job,
            problem.n_tasks,
            size,
            seconds_each=seconds,
            read=lambda chunk: (problem.columns(chunk)[0], limits[chunk]),
            gather=Found.join,
            **running,
        )


def search_seconds(dictionary: Dictionary, n_channels: int) -> float:
    """Roughly, for one task."""
    columns = dictionary.columns
    n_entries = (
        10 * len(columns.values) + 10 * len(dictionary.norms) if isinstance(columns, SparseRows) else columns.size
    )
    return _PRODUCTS * _ENTRY_SECONDS * n_entries * n_channels + 1e-5


def _path(search: Search, signals: Array, signal: int, features: Array, sizes: Array) -> Array:
    dictionary = search.dictionary
    coef = np.empty((sizes.sum(), len(dictionary.norms) // dictionary.stride, signals.shape[1]))
    fit_prefixes(search, signals[signal], features, sizes, coef)
    return coef
