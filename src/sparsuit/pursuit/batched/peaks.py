"""Find the atom most correlated with each residual of a batch, with no score kept for every atom.

One pass in 16-bit integers gives each group of atoms its peak correlation. Only the groups whose
peak is within its error of the best are then searched in float64.
"""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import inline, routine
from sparsuit._runtime.compiler.lanes import WIDTH, largest, load, maximum, padded_zeros, repeat, store, where_greater
from sparsuit._runtime.compiler.pairs import VECTORS_AT_ONCE, write_peaks
from sparsuit._runtime.compiler.rows import convert, dot, row_dot
from sparsuit._runtime.types import Array
from sparsuit.pursuit.batched.screen import beats
from sparsuit.pursuit.dictionary import FULL_SCALE, GROUP, ROUNDING, Dictionary

# Fewer residuals than this would leave most lanes idle.
_FEW = 4
# A search gives up after this many groups and this share of the rest, since float32 would be faster.
_PATIENCE, _PATIENCE_SHARE = 32, 1 / 16

SEARCH = np.dtype(
    [
        ("row", np.int64),  # where its residual is
        ("own", np.int64),  # the atom that it may not have, or -1
        ("scale", np.float64),  # from the residual's correlations to the units of peaks
        ("best", np.int64),  # the answer; -1 if there is none, or it gave up
        ("score", np.float64),  # its squared correlation
        ("n_searched", np.int64),
    ]
)


class Peaks(NamedTuple):
    searches: Array
    rough: Array  # (n_residuals, n_measurements), at full scale in float32
    packed: Array  # the same in integers, as `write_peaks` takes them
    peaks: Array  # (n_groups, n_residuals)
    floors: Array  # for each residual, the peak that a group needs
    leaders: Array


def make_peaks(dictionary: Dictionary, n_residuals: int, length: int) -> Peaks:
    n_sets = -(-n_residuals // VECTORS_AT_ONCE)
    by_residual = padded_zeros((len(dictionary.rounded) // GROUP + 2, n_sets * VECTORS_AT_ONCE), np.float32)
    return Peaks(
        np.zeros(n_residuals, SEARCH),
        padded_zeros((n_residuals, length), np.float32),
        padded_zeros((n_sets, (length + 1) // 2, 2 * VECTORS_AT_ONCE), np.int16),
        by_residual[2:],
        by_residual[0],
        by_residual[1],
    )


@routine
def find_best(dictionary: Dictionary, work: Peaks, residuals: Array, count: int) -> None:
    """Answer the first `count` searches, given their `row` and `own`."""
    length = 2 * work.packed.shape[1]
    slack = FULL_SCALE * (np.sqrt(length) + FULL_SCALE * (length + 4) * ROUNDING) + length
    for i in range(count):
        _pack(work, i, residuals[work.searches[i].row])
    for group in range(len(work.peaks)):
        rows, peaks = dictionary.rounded[group * GROUP : (group + 1) * GROUP], work.peaks[group]
        if count >= _FEW:
            for first in range(0, count, VECTORS_AT_ONCE):
                write_peaks(work.packed[first // VECTORS_AT_ONCE], rows, peaks[first:])
            continue
        for i in range(count):
            peak = 0.0
            for row in range(GROUP):
                peak = max(peak, abs(dot(work.rough[i], rows[row], length)))
            peaks[i] = peak

    for i in range(count):
        own = work.searches[i].own
        if own >= 0:  # its group's peak says nothing of the others
            _search_group(dictionary, work, residuals, i, own // GROUP, slack)
    for first in range(0, count, WIDTH):
        top = leaders = repeat(work.floors, 0)
        for group in range(len(work.peaks)):
            lanes = load(work.peaks[group], first)
            top, leaders = maximum(lanes, top), where_greater(lanes, top, group, leaders)
        store(work.leaders, first, leaders)
        store(work.floors, first, np.inf)
        last = min(first + WIDTH, count)
        for i in range(first, last):
            _search_group(dictionary, work, residuals, i, int(work.leaders[i]), slack)
        for group in range(len(work.peaks)):
            if largest(load(work.peaks[group], first) - load(work.floors, first)) > 0:
                for i in range(first, last):
                    if work.peaks[group, i] > work.floors[i]:
                        _search_group(dictionary, work, residuals, i, group, slack)


@inline
def _pack(work: Peaks, i: int, residual: Array) -> None:
    search, rough, packed = work.searches[i], work.rough[i], work.packed[i // VECTORS_AT_ONCE]
    scale = FULL_SCALE / np.sqrt(dot(residual, residual, len(residual)) + 1e-300)
    search.scale, search.best, search.score, search.n_searched = scale * FULL_SCALE, -1, 0.0, 0
    convert(rough, residual, scale)
    at = 2 * (i % VECTORS_AT_ONCE)
    for pair in range(len(packed)):
        packed[pair, at], packed[pair, at + 1] = np.rint(rough[2 * pair]), np.rint(rough[2 * pair + 1])


@routine
def _search_group(dictionary: Dictionary, work: Peaks, residuals: Array, i: int, group: int, slack: float) -> None:
    search, rough = work.searches[i], work.rough[i]
    floor = np.sqrt(search.score) * search.scale - slack
    for atom in range(group * GROUP, min((group + 1) * GROUP, len(dictionary.norms))):
        if abs(dot(rough, dictionary.rounded[atom], len(rough))) > floor and atom != search.own:
            score = row_dot(dictionary.columns, atom, residuals[search.row]) ** 2
            if beats(score, atom, search.score, search.best):
                search.best, search.score, floor = atom, score, np.sqrt(score) * search.scale - slack
    search.n_searched += 1
    if search.n_searched > _PATIENCE + _PATIENCE_SHARE * len(work.peaks):
        search.best, floor = -1, np.inf
    work.peaks[group, i], work.floors[i] = -np.inf, floor
