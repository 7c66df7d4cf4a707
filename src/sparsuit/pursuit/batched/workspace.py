"""The signals and the memory that the pursuit kernel takes."""

import threading
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.lanes import padded_zeros
from sparsuit._runtime.types import Array
from sparsuit.pursuit.batched.greedy import PROGRESS
from sparsuit.pursuit.batched.peaks import Peaks, make_peaks
from sparsuit.pursuit.batched.screen import SLACK
from sparsuit.pursuit.dictionary import GRAM, GROUP, PEAKS, Dictionary
from sparsuit.pursuit.least_squares import Fit, make_fits

# Signals enough for a matrix product to reach its speed, within this much memory.
_BATCH_SIGNALS, _BATCH_BYTES = 128, 32 << 20
# Each thread keeps its last workspace up to this size, since making one takes longer than a small pursuit.
_KEPT_BYTES = 1 << 20
_kept = threading.local()


class Signals(NamedTuple):
    values: Array  # (n_signals, n_channels, n_measurements); empty if the signals are atoms
    observed: Array  # (n_signals, n_measurements), or no columns
    max_residual: Array
    atoms: Array  # for self-expression, the atom that each signal is; else empty


class Workspace(NamedTuple):
    """Memory for one batch. A *row* holds a signal, and a *slot* the state of a pursuit."""

    fits: Fit
    scales: Array
    vectors: Array  # float32 operands of the next product
    correlations: Array
    products: Array
    divisors: Array
    first_divisors: Array  # a column's divisor before any step
    bounds: Array
    weights: Array  # a direction's weights in float32
    scratch: Array
    slacks: Array
    feasible: Array
    progress: Array
    waiting: Array  # the rows that wait for the next product
    peaks: Peaks


def workspace_for(dictionary: Dictionary, signals: Signals, capacity: int, precision: float, ridge: float) -> Workspace:
    """Memory for a batch of these signals, whose fits hold up to `capacity` columns."""
    (_, n_channels, length), n_columns = signals.values.shape, len(dictionary.norms)
    has_gram, has_peaks = dictionary.form == GRAM, dictionary.form == PEAKS
    fit_bytes = 8 * capacity**2
    row_bytes = 12 * n_channels * (n_columns // (GROUP if has_peaks else 1) + length) + (not has_gram) * fit_bytes
    n_rows = max(min(len(signals.max_residual), _BATCH_SIGNALS, _BATCH_BYTES // row_bytes), 1)
    n_observed = signals.observed.shape[1]
    key = n_rows, n_channels, length, n_observed, n_columns, dictionary.stride, capacity, precision, ridge
    if getattr(_kept, "key", None) == (key, has_gram, has_peaks):
        return _kept.work

    n_slots, n_screens = 1 if has_gram else n_rows, 1 if has_peaks else n_rows
    signal, mask = padded_zeros((n_rows, n_channels, length)), padded_zeros((n_rows, n_observed))
    products, divisors = padded_zeros((2, min(n_slots, n_screens), n_columns), np.float32)
    work = Workspace(
        make_fits(n_slots, signal, mask, capacity, precision=precision, ridge=ridge),
        np.empty(n_rows),
        padded_zeros((n_rows * n_channels, length), np.float32),
        padded_zeros((n_screens * n_channels, n_columns), np.float32),
        products,
        divisors,
        padded_zeros((n_columns,), np.float32),
        padded_zeros((dictionary.stride,), np.float32),
        np.zeros(capacity, np.float32),
        padded_zeros((n_channels, length), np.float32),
        np.zeros(n_slots, SLACK),
        padded_zeros((n_slots, capacity)),
        np.zeros(n_slots, PROGRESS),
        np.zeros(n_rows, np.int64),
        make_peaks(dictionary, n_rows * has_peaks, length),
    )
    if n_rows * row_bytes + fit_bytes + 16 * n_columns <= _KEPT_BYTES:
        _kept.key, _kept.work = (key, has_gram, has_peaks), work
    return work
