"""Every block's gain for its price, in single precision, and a quick way to the highest."""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import inline, kernel, routine
from sparsuit._runtime.compiler.lanes import WIDTH, largest, load, maximum, padded_zeros, repeat, store, where_greater
from sparsuit._runtime.compiler.slices import members_of
from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array

#: A price this low is zero but for rounding.
FREE = 1e-9
# Free blocks come before all others, even with no gain. Gains are shares of the residual's energy.
_FREE_RANK, _LEAST_GAIN = 1e15, 1e-4
# Only a score above zero can lead, so differences are raised by these bits.
_MOST_SHORTFALL = 1e4
# Fewer shifted blocks are summed faster one by one than in lanes.
_LEAST_SHIFTED = 6
# Blocks that share one entry of `peaks`.
_SEGMENT = 8 * WIDTH


class Ranking(NamedTuple):
    runs: Array  # see `find_runs`
    first_prices: Array  # for an empty support
    prices: Array  # infinite for a block that adds no feature
    gains: Array  # of each feature; 0 once it is in the support
    scores: Array
    peaks: Array  # for each segment, no less than its highest score


def find_runs(blocks: Sets) -> Array:
    """Cut the blocks into runs of one size. A row has where one starts, and whether it is shifted; the last, their end.

    In a shifted run, each block is the one before, moved along by a feature.
    """
    runs = np.empty((blocks.n_sets + 1, 2), np.int32)
    return runs[: _write_runs(blocks, runs)].copy()


@kernel
def _write_runs(blocks: Sets, runs: Array) -> int:
    starts, n_runs, first = blocks.starts, 0, 0
    while first < len(starts) - 1:
        end = first + 1
        while end < len(starts) - 1 and _is_shifted(blocks, end):
            end += 1
        is_long = end - first >= _LEAST_SHIFTED
        is_alike = first > 0 and starts[first + 1] - starts[first] == starts[first] - starts[first - 1]
        if is_long or not is_alike or runs[n_runs - 1, 1]:
            runs[n_runs, 0], runs[n_runs, 1] = first, is_long
            n_runs += 1
        first = end
    runs[n_runs, 0] = runs[n_runs, 1] = first
    return n_runs + 1


@inline
def _is_shifted(blocks: Sets, block: int) -> bool:
    starts, members = blocks
    size = starts[block + 1] - starts[block]
    is_shifted = size == starts[block] - starts[block - 1]
    for at in range(starts[block], starts[block + 1] if is_shifted else 0):
        is_shifted &= members[at] == members[at - size] + 1
    return is_shifted


def make_ranking(runs: Array, first_prices: Array, n_features: int) -> Ranking:
    n_segments = (len(first_prices) + WIDTH) // _SEGMENT + 1  # lanes reach past the last block
    prices, scores = padded_zeros((2, n_segments * _SEGMENT), np.float32)
    prices[len(first_prices) :] = np.inf
    gains, peaks = padded_zeros((n_features + WIDTH,), np.float32), padded_zeros((n_segments,), np.float32)
    return Ranking(runs, first_prices, prices, gains, scores, peaks)


@inline
def score_of(gain: float, price: float) -> float:
    return gain / price if price > FREE else (gain + _LEAST_GAIN) * _FREE_RANK


@inline
def set_score(ranking: Ranking, block: int, score: float) -> None:
    ranking.scores[block] = score
    segment = np.uint64(block) // np.uint64(_SEGMENT)
    ranking.peaks[segment] = max(ranking.peaks[segment], np.float32(score))


@routine
def sum_gains(ranking: Ranking, blocks: Sets) -> None:
    """Write in `scores` the paper's (7): each block's summed gains. The blocks of a run are summed side by side."""
    gains, scores, runs = ranking.gains, ranking.scores, ranking.runs
    for run in range(len(runs) - 1):
        first, count = runs[run, 0], runs[run + 1, 0] - runs[run, 0]
        members = members_of(blocks, first)
        if not runs[run, 1]:
            _sum_scattered(gains, blocks.members[blocks.starts[first] :], len(members), scores[first : first + count])
            continue
        shift = 0
        while shift < count:  # what spills past the run is overwritten by the next
            summed = repeat(gains, 0)
            for feature in members:
                summed += load(gains, feature + shift)
            store(scores, first + shift, summed)
            shift += WIDTH


@inline
def _sum_scattered(gains: Array, members: Array, size: int, sums: Array) -> None:
    """Of blocks of one size that lie end to end. Four at once share the loop, and hide the latency of each sum."""
    block = 0
    while block + 4 <= len(sums):
        first = second = third = fourth = np.float32(0)
        for at in range(block * size, (block + 1) * size):
            first += gains[np.uint32(members[np.uint64(at)])]
            second += gains[np.uint32(members[np.uint64(at + size)])]
            third += gains[np.uint32(members[np.uint64(at + 2 * size)])]
            fourth += gains[np.uint32(members[np.uint64(at + 3 * size)])]
        sums[np.uint64(block)], sums[np.uint64(block + 1)] = first, second
        sums[np.uint64(block + 2)], sums[np.uint64(block + 3)] = third, fourth
        block += 4
    while block < len(sums):
        first = np.float32(0)
        for at in range(block * size, (block + 1) * size):
            first += gains[np.uint32(members[np.uint64(at)])]
        sums[np.uint64(block)] = first
        block += 1


@inline
def subtract_prices(ranking: Ranking) -> None:
    """Score by difference, where gains and prices are both in bits."""
    for block in range(len(ranking.scores)):
        gain = ranking.scores[block]
        set_score(ranking, block, max(gain - ranking.prices[block] + _MOST_SHORTFALL, 0) if gain > 0 else 0.0)


@routine
def divide_by_prices(ranking: Ranking) -> None:
    scores = ranking.scores
    for segment in range(len(scores) // _SEGMENT):
        peak, at = repeat(scores, 0), segment * _SEGMENT
        while at < (segment + 1) * _SEGMENT:
            summed, prices = load(scores, at), load(ranking.prices, at)
            ratios = where_greater(prices, FREE, summed / prices, (summed + _LEAST_GAIN) * _FREE_RANK)
            store(scores, at, ratios)
            peak = maximum(ratios, peak)
            at += WIDTH
        ranking.peaks[segment] = largest(peak)


@routine
def leader(ranking: Ranking) -> int:
    """The first block with the highest score; -1 if none is above zero."""
    scores, peaks = ranking.scores, ranking.peaks
    while True:
        highest = _highest(peaks, 0, len(peaks))
        if not highest > 0:
            return -1
        segment = _first_at(peaks, 0, highest)
        peaks[segment] = _highest(scores, segment * _SEGMENT, (segment + 1) * _SEGMENT)
        if peaks[segment] == highest:
            return _first_at(scores, segment * _SEGMENT, highest)


@inline
def _highest(values: Array, at: int, stop: int) -> float:
    highest = repeat(values, 0)
    while at < stop:
        highest = maximum(load(values, at), highest)
        at += WIDTH
    return largest(highest)


@inline
def _first_at(values: Array, at: int, value: float) -> int:
    while largest(maximum(load(values, at), 0)) < value:
        at += WIDTH
    while values[at] != value:
        at += 1
    return at
