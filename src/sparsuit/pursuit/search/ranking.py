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
# Blocks that share one entry of `peaks`.
_SEGMENT = 8 * WIDTH


class Ranking(NamedTuple):
    runs: Array  # where each run starts: blocks that are each the one before, moved along by a feature
    first_prices: Array  # for an empty support
    prices: Array  # infinite for a block that adds no feature
    gains: Array  # of each feature; 0 once it is in the support
    scores: Array
    peaks: Array  # for each segment, no less than its highest score


def find_runs(blocks: Sets) -> Array:
    starts_run = np.ones(blocks.n_sets + 1, np.bool_)
    _mark_runs(blocks, starts_run)
    return np.flatnonzero(starts_run).astype(np.int32)


@kernel
def _mark_runs(blocks: Sets, starts_run: Array) -> None:
    starts, members = blocks
    for block in range(1, len(starts) - 1):
        size = starts[block + 1] - starts[block]
        is_moved = size == starts[block] - starts[block - 1]
        for at in range(starts[block], starts[block + 1] if is_moved else 0):
            is_moved &= members[at] == members[at - size] + 1
        starts_run[block] = not is_moved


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
        first, count = runs[run], runs[run + 1] - runs[run]
        members = members_of(blocks, first)
        if count == 1:
            gain = np.float32(0)
            for feature in members:
                gain += gains[np.uint32(feature)]
            scores[np.uint32(first)] = gain
            continue
        shift = 0
        while shift < count:  # what spills past the run is overwritten by the next
            summed = repeat(gains, 0)
            for feature in members:
                summed += load(gains, feature + shift)
            store(scores, first + shift, summed)
            shift += WIDTH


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
