"""The greedy search's entry points: signals in, and each one's features and coefficients out."""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import inline, lanes_kernel
from sparsuit._runtime.compiler.reference import by_reference
from sparsuit._runtime.compiler.rows import convert, dot, set_scaled
from sparsuit._runtime.norms import safe_norm, safe_scale
from sparsuit._runtime.types import Array
from sparsuit.pursuit.least_squares import add_feature, reset
from sparsuit.pursuit.search.greedy import search_signal
from sparsuit.pursuit.search.moves import cost
from sparsuit.pursuit.search.objective import list_features, update_residual
from sparsuit.pursuit.search.state import CHOICE, Search

#: What is known of each signal's fit.
SUMMARY = np.dtype(
    [
        ("size", np.int64),
        ("stop", np.int64),
        ("residual_norm", np.float64),
        ("complexity", np.float64),
        ("cost", np.float64),  # what the request minimised
        ("cancellation", np.float64),  # the energy of the fit's terms, over the signal's
    ]
)


class Answers(NamedTuple):
    """The signals' features lie end to end."""

    summaries: Array
    features: Array  # each a `CHOICE`
    coef: Array  # (n_entries, n_planes, n_channels)


def make_answers(n_signals: int, size: int, shape: tuple[int, int]) -> Answers:
    """Room for `size` features a signal, on average. `shape` is (n_planes, n_channels)."""
    n_entries = n_signals * size
    return Answers(np.zeros(n_signals, SUMMARY), np.empty(n_entries, CHOICE), np.empty((n_entries, *shape)))


@lanes_kernel
def search_signals(search: Search, signals: Array, max_residuals: Array, first_units: Array, answers: Answers) -> int:
    """Answer the signals in turn, and count them. It stops at one that needs more room, or is not finite.

    An objective in Python holds its own signal, and gives its own coefficients.
    """
    search, n_written = by_reference(search), 0
    state, fit = search.state, search.fit
    is_in_python = state.refit != 0 or state.judge != 0
    for signal in range(len(max_residuals)):
        state.max_residual = max_residuals[signal]
        energy = state.signal_energy if is_in_python else _load(search, signals[signal])
        if not np.isfinite(energy):
            return signal
        stop = search_signal(search, energy, first_units)
        size = list_features(search)
        if not is_in_python:
            _complete(search, size)
        if state.is_full or search.cancelled[0] or n_written + size > len(answers.features):
            state.is_full = True
            return signal

        for i in range(size):
            answers.features[n_written + i] = search.features[i]
        if not is_in_python:
            _write_coefficients(search, size, answers.coef[n_written:])
        n_written += size
        summary = answers.summaries[signal]
        summary.size, summary.stop, summary.complexity = size, stop, search.support.totals.complexity
        summary.residual_norm, summary.cost = np.sqrt(fit.state.energy) * state.scale, cost(search) if size else 0.0
        for coef in fit.coef[: len(fit.coef) if size else 0]:
            summary.cancellation += dot(coef, coef, fit.state.size) / energy
    return len(max_residuals)


@lanes_kernel
def fit_prefixes(search: Search, signal: Array, features: Array, sizes: Array, coef: Array) -> None:
    """Write end to end the least-squares coefficients on the first `sizes[i]` of the features."""
    search = by_reference(search)
    reset(search.fit, _load(search, signal))
    size = n_written = 0
    for wanted in sizes:
        while size < wanted:
            search.features[size] = features[size]
            add_feature(search.dictionary, search.fit, features[size].unit, search.state.n_measurements)
            size += 1
        _write_coefficients(search, size, coef[n_written:])
        n_written += size


@inline
def _load(search: Search, values: Array) -> float:
    """Bring a signal to a safe scale, and return its energy there."""
    signal, norm, energy = search.fit.signal, 0.0, 0.0
    for channel in range(len(signal)):
        convert(signal[channel], values[channel], 1.0)
        channel_norm = safe_norm(signal[channel])
        if not np.isfinite(channel_norm):
            return np.inf
        norm = max(norm, channel_norm)
    search.state.scale = safe_scale(norm)
    for channel in range(len(signal)):
        set_scaled(signal[channel], signal[channel], 1 / search.state.scale, signal.shape[1])
        energy += dot(signal[channel], signal[channel], signal.shape[1])
    return energy


@inline
def _complete(search: Search, size: int) -> None:
    """Fit any column that depended on one since dropped, and take the energy from the residual itself."""
    dictionary, fit, state = search.dictionary, search.fit, search.state
    if fit.state.size < min(size * (len(dictionary.norms) // dictionary.stride), state.n_measurements):
        for i in range(size):
            state.is_full |= not add_feature(dictionary, fit, search.features[i].unit, state.n_measurements)
        state.version += 1
    update_residual(search)
    fit.state.energy = 0.0
    for residual in search.residual:
        fit.state.energy += dot(residual, residual, len(residual))


@inline
def _write_coefficients(search: Search, size: int, coef: Array) -> None:
    """In the caller's units, in the order of `features`. A column that depends on earlier ones gets 0."""
    dictionary, fit, places = search.dictionary, search.fit, search.support.moved
    for i in range(size):
        places[search.features[i].unit] = i
        for plane in range(coef.shape[1]):
            for channel in range(coef.shape[2]):
                coef[i, plane, channel] = 0
    for i in range(fit.state.size):
        column = int(fit.support[i])
        plane, feature = (0, column) if column < dictionary.stride else divmod(column, dictionary.stride)
        for channel in range(len(fit.coef)):
            coef[places[feature], plane, channel] = fit.coef[channel, i] * search.state.scale / dictionary.norms[column]
