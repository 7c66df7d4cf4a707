"""A greedy search's support, from which the sparse candidates start."""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.pursuit.code_length import exact_share
from sparsuit.pursuit.dictionary import Dictionary
from sparsuit.pursuit.request import Request
from sparsuit.pursuit.search.in_python import operator_refit, search_refit
from sparsuit.pursuit.search.refits import OPERATOR_PRECISION
from sparsuit.pursuit.search.run import DictionaryJob, prepare
from sparsuit.pursuit.search.sampling.sample import Sampler
from sparsuit.pursuit.search.state import Start, start_of
from sparsuit.recovery.task import Shared, Task
from sparsuit.structures.base import Structure

# A walk starts from any support that is within these bits of the best.
_CLOSE_BITS = 20.0


class Pursued(NamedTuple):
    """A greedy search's answer."""

    structure: Structure
    coef: Array  # one signal a row
    features: Array
    units: Array
    bits: float
    residual_power: Array  # each signal's mean square, no less than rounding's


def pursue(task: Task, structure: Structure, first: Array | None = None) -> Pursued:
    """The best support that is found from the features `first`, or from none."""
    shared, problem = task.shared, task.shared.problem
    start, no_limit = shared.once(_start, structure), np.zeros(1)
    request = Request(problem.n_atoms, problem.precision, positive=shared.positive)
    if problem.has_operators:
        objective = operator_refit(problem, task.signals, shared.positive)
        found = search_refit(objective, request, start, no_limit, task.cancelled, _units_within(start, first))
    else:
        job = DictionaryJob(shared.once(dictionary_of), request, start, task.encoding)
        signals = task.encoding.signals(task.signals.T, None)[0]
        found = job.search(signals, no_limit, task.cancelled, _units_within(start, first))
    codes = found.outcome.codes
    coef = np.zeros((len(task.signals), problem.n_atoms), task.signals.dtype)
    coef[:, codes.atoms] = task.encoding.by_signal(codes.coef).T
    units = found.units(start.pricing.moves)
    rounding = exact_share(max(problem.precision, OPERATOR_PRECISION * problem.has_operators))
    power = np.mean(np.abs(task.residuals(coef)) ** 2, axis=1) + rounding * (task.power + 1e-30 * task.power.max())
    return Pursued(structure, coef, codes.atoms, units, float(found.summaries["cost"][0]), power)


def nearly_best(pursuits: list[Pursued]) -> list[Pursued]:
    return [each for each in pursuits if each.bits <= min(other.bits for other in pursuits) + _CLOSE_BITS]


def dictionary_of(shared: Shared) -> Dictionary:
    return prepare(shared.problem.dictionary(), 1, 1)


def _start(_: Shared, structure: Structure) -> Start:
    return start_of(structure)


def sampler_of(shared: Shared, structure: Structure, as_given: bool, positive: bool) -> Sampler:
    pricing = shared.once(_start, structure).pricing
    return Sampler(shared.once(dictionary_of), pricing, positive=positive, as_given=as_given)


def _units_within(start: Start, features: Array | None) -> Array:
    """Those that the features make up: each alone, or the blocks that are mostly among them."""
    moves = start.pricing.moves
    if features is None or moves.drops_features:
        return (
            np.zeros(0, np.int32)
            if features is None
            else features[moves.holders.take(features).sizes > 0].astype(np.int32)
        )
    counts = np.bincount(moves.holders.take(features).members, minlength=moves.blocks.n_sets)
    return np.flatnonzero(2 * counts > moves.blocks.sizes).astype(np.int32)


class Whitened(NamedTuple):
    """A task's signals as the walk takes them: real channels, each with the same noise."""

    signal: Array
    levels: Array  # what each of the task's signals was divided by
    noise: float  # the variance in each channel; 0 if it is unknown
    ridge: float  # a first guess

    @classmethod
    def of(cls, task: Task, pursued: Pursued) -> Whitened:
        m, size = task.n_measurements, len(pursued.features)
        variances = pursued.residual_power * m / max(m - size, 1)
        is_known = task.noise is not None and bool((task.noise**2 > 1e-12 * task.power).all())
        variances = task.noise**2 if task.noise is not None and is_known else variances
        levels = np.sqrt(variances * np.mean(task.power / variances))
        signal = task.encoding.signals((task.signals / levels[:, None]).T, None)[0][0]
        noise = float(variances[0] / levels[0] ** 2)
        return cls(signal, levels, is_known * noise / (1 + task.encoding.is_complex), noise * max(size, 1) / m)

    def unpack(self, task: Task, dictionary: Dictionary, by_column: Array) -> Array:
        """Coefficients of the task, one signal a row, from those of the dictionary's columns in each channel."""
        scaled = by_column / np.where(dictionary.norms > 0, dictionary.norms, np.inf)
        by_atom = scaled.reshape(len(scaled), -1, dictionary.stride).T[: task.shared.problem.n_atoms]
        return task.encoding.by_signal(by_atom).T * self.levels[:, None]


def is_seen(norms: Array, sampler: Sampler) -> Array:
    return norms.reshape(-1, sampler.dictionary.stride).max(axis=0)[: sampler.pricing.moves.n_features] > 0
