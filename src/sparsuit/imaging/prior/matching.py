"""For each reference patch, find the most similar patches nearby. Places are indices into a flat image."""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import inline, lanes_kernel
from sparsuit._runtime.compiler.lanes import WIDTH, load, repeat, store, total, where_greater
from sparsuit._runtime.types import Array

#: Pixels are no larger than this, in deviations of the noise. Nothing matches the value outside the image.
LARGEST, OUTSIDE = 1e6, 1e10
#: Runs of candidates are compared this many at a time, which hides the latency of each sum.
RUNS_AT_ONCE = 4
# Every distance that matters lies between these. So many halvings find it to five digits.
_NEAREST, _FARTHEST, _BISECTIONS = 1e-3, 1e17, 22


class Window(NamedTuple):
    """Where to look. A *run* is `WIDTH` candidates side by side."""

    pixels: Array  # of a patch, from its first corner
    runs: Array  # where each starts, from the reference
    handicaps: Array  # for each candidate, what is added to its squared distance


@lanes_kernel
def match(guide: Array, references: Array, window: Window, distances: Array, found: Array, groups: Array) -> None:
    """Write the members' places to `groups`, (n_batches, size, `WIDTH`): one group in each lane."""
    size = groups.shape[1]
    for index in range(len(references)):
        reference, batch, lane = references[index], index // WIDTH, index % WIDTH
        _measure(guide, reference, window, distances)
        limit, count = _kth_smallest(distances, size), 0
        for run in range(len(window.runs)):
            if total(where_greater(load(distances, run * WIDTH), limit, 0.0, 1.0)) > 0:
                for at in range(WIDTH):
                    found[count] = reference + window.runs[run] + at
                    count += distances[run * WIDTH + at] <= limit
        if count == 0:  # only NaN does this, and it must not lead outside the image
            found[0], count = reference, 1
        has_itself = False
        for member in range(size):
            groups[batch, member, lane] = found[min(member, count - 1)]
            has_itself |= groups[batch, member, lane] == reference
        if not has_itself:  # it lost a tie, but every pixel must be in some group
            groups[batch, 0, lane] = reference


@inline
def _measure(guide: Array, reference: int, window: Window, distances: Array) -> None:
    runs, handicaps = window.runs, window.handicaps
    for run in range(0, len(runs), RUNS_AT_ONCE):
        at = run * WIDTH
        a, b = load(handicaps, at), load(handicaps, at + WIDTH)
        c, d = load(handicaps, at + 2 * WIDTH), load(handicaps, at + 3 * WIDTH)
        first, second, third, fourth = runs[run], runs[run + 1], runs[run + 2], runs[run + 3]
        for pixel in window.pixels:
            place = reference + pixel
            value = repeat(guide, guide[np.uint64(place)])
            a += _square(load(guide, place + first) - value)
            b += _square(load(guide, place + second) - value)
            c += _square(load(guide, place + third) - value)
            d += _square(load(guide, place + fourth) - value)
        store(distances, at, a)
        store(distances, at + WIDTH, b)
        store(distances, at + 2 * WIDTH, c)
        store(distances, at + 3 * WIDTH, d)


@inline
def _square(value: Array) -> Array:
    return value * value


@inline
def _kth_smallest(values: Array, k: int) -> np.float32:
    """A limit that k of them do not exceed, and hardly more. Counting is far faster than sorting."""
    low, high = np.float32(_NEAREST), np.float32(_FARTHEST)
    for _ in range(_BISECTIONS):
        middle, below = np.sqrt(low * high), repeat(values, 0)
        for at in range(0, len(values), WIDTH):
            below += where_greater(load(values, at), middle, 0.0, 1.0)
        count = total(below)
        if count == k:
            return middle
        low, high = (low, middle) if count > k else (middle, high)
    return high
