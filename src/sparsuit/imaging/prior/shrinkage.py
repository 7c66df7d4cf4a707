"""Filter groups of similar patches, one group in each lane.

Let Y hold a group's patches as columns, less their mean, and X the same patches of a pilot estimate. Wiener's filter
takes for noise `R Y`, where `R = inv(I + X X' / ridge)`. With no pilot, X is Y. The eigenvalues r of R are then pushed
towards 0 and 1 by McWeeny's map `3 r^2 - 2 r^3`, which drops the singular values of Y below `sqrt(ridge)` with no SVD.
In that case `Y R` gives the same with `Y' Y` in place of `X X'`, so the smaller of the two is used.
"""

from typing import Any, NamedTuple

import numpy as np

from sparsuit._runtime.compiler.across import RUN, add_runs, entry, load_runs, set_entry
from sparsuit._runtime.compiler.jit import inline, lanes_kernel, routine
from sparsuit._runtime.compiler.lanes import (
    WIDTH,
    lane_numbers,
    load,
    maximum,
    padded_zeros,
    repeat,
    store,
    total,
    where_greater,
)
from sparsuit._runtime.compiler.reference import by_reference
from sparsuit._runtime.compiler.rows import add_scaled
from sparsuit._runtime.types import Array
from sparsuit.imaging.prior.algebra import BLOCK, invert, multiply, multiply_symmetric

# In float32, the inverse needs a ridge of at least this share of the trace.
_LEAST_RIDGE = 1e-5


class Patch(NamedTuple):
    """Its pixels lie in runs of `width` neighbors."""

    runs: Array  # where each starts, from the patch's first corner
    width: int
    taper: Array  # (n_runs, `RUN`): each pixel's weight in the average, and 0 beyond the width


class Workspace(NamedTuple):
    """Stacks. The first three have a patch in each row."""

    noisy: Array
    pilot: Array
    noise: Array
    noisy_vectors: Array  # the same, with a vector that R acts on in each row
    pilot_columns: Array  # with one in each column
    noise_vectors: Array
    share: Array  # R
    square: Array
    cube: Array
    columns: Array  # these three are for `invert`
    factors: Array
    pivots: Array
    whiten: Array  # the noise's covariance to the power -1/2; empty if that is I
    colour: Array  # its inverse
    weights: Array


def make_workspace(n_members: int, n_pixels: int, has_pilot: bool, covariance: Array | None) -> Workspace:
    k, n = (-(-count // BLOCK) * BLOCK for count in (n_members, n_pixels))
    noisy, noise, pilot = _stack(k, n), _stack(k, n), _stack(k * has_pilot, n)
    pilot = pilot if has_pilot else noisy
    vectors = noisy, pilot.swapaxes(0, 1), noise
    if k < n and not has_pilot and covariance is None:
        vectors, n = (noisy.swapaxes(0, 1), noisy, noise.swapaxes(0, 1)), k
    whiten, colour = (_stack(0 if covariance is None else n, n) for _ in range(2))
    if covariance is not None:
        variances, axes = np.linalg.eigh(covariance)
        for stack, power in (whiten, -0.5), (colour, 0.5):
            stack[:n_pixels, :n_pixels] = ((axes * variances**power) @ axes.T)[..., None]
    squares = _stack(n, n), _stack(n, n), _stack(n, n)
    scratch = _stack(n, BLOCK), _stack(n, BLOCK), _stack(BLOCK, BLOCK)
    weights = np.zeros(WIDTH, np.float32)
    return Workspace(noisy, pilot, noise, *vectors, *squares, *scratch, whiten, colour, weights)


def _stack(n_rows: int, n_columns: int) -> Array:
    """A whole run may overhang each row. An odd length spreads a column over the cache's sets."""
    return padded_zeros((n_rows + 2, n_columns + RUN + 1, WIDTH), np.float32)[:n_rows, :n_columns]


@lanes_kernel
def shrink(
    image: Array,
    pilot: Array,
    groups: Array,
    n_groups: int,
    patch: Patch,
    ridge: float,
    n_steps: int,
    work: Workspace,
    sums: Array,
) -> None:
    """Add the patches' weighted noise to `sums[0]`, and their weights to `sums[1]`. `sums[2]` is scratch.

    `pilot` may be empty. `n_steps` counts McWeeny's steps.
    """
    work, patch, corners = by_reference(work), by_reference(patch), sums[2]
    for batch in range(len(groups)):
        members = groups[batch]
        _gather(image, members, patch, work.noisy)
        if len(pilot):
            _gather(pilot, members, patch, work.pilot)
        trust = _noise_share(work, ridge, n_steps)
        n_left = repeat(image, n_groups - batch * WIDTH)  # the last batch has spare lanes
        store(work.weights, 0, where_greater(n_left, lane_numbers(image), load(work.weights, 0), 0.0))
        multiply(work.noisy_vectors, work.share, work.noise_vectors)
        _scatter(work, trust, members, patch, sums[0], corners)
    for run in range(len(patch.runs)):
        for at in range(patch.width):
            start = patch.runs[run] + at
            add_scaled(sums[1, start:], corners, patch.taper[run, at], len(corners) - start - WIDTH)


@routine
def _gather(image: Array, members: Array, patch: Patch, out: Array) -> None:
    """The patches, less their mean."""
    n_pixels, zero = len(patch.runs) * patch.width, repeat(image, 0)
    for member in range(len(members)):
        for run in range(len(patch.runs)):
            values, at = load_runs(image, members[member], patch.runs[run]), run * patch.width
            set_entry(out, member, at, values[0])
            set_entry(out, member, at + 1, values[1])
            set_entry(out, member, at + 2, values[2])
            set_entry(out, member, at + 3, values[3])
            set_entry(out, member, at + 4, values[4])
            set_entry(out, member, at + 5, values[5])
            set_entry(out, member, at + 6, values[6])
            set_entry(out, member, at + 7, values[7])
        for pixel in range(n_pixels, out.shape[1]):
            set_entry(out, member, pixel, zero)
    for pixel in range(n_pixels):
        mean = zero
        for member in range(len(members)):
            mean += entry(out, member, pixel)
        mean = mean * (1 / len(members))
        for member in range(len(members)):
            set_entry(out, member, pixel, entry(out, member, pixel) - mean)


@inline
def _trace(stack: Array) -> Any:
    trace = repeat(stack, 0)
    for at in range(len(stack)):
        trace += entry(stack, at, at)
    return trace


@routine
def _noise_share(work: Workspace, ridge: float, n_steps: int) -> Any:
    """Set R and the groups' weights. Where the ridge had to be raised, only the returned share of `R Y` is noise."""
    share, size, one = work.share, len(work.share), repeat(work.share, 1)
    multiply_symmetric(work.pilot_columns, work.pilot_columns, share)
    if len(work.whiten):
        multiply(work.whiten, share, work.square)
        multiply_symmetric(work.square, work.whiten, share)
    scale = one / maximum(_trace(share) * _LEAST_RIDGE, ridge)
    for row in range(size):
        for column in range(row + 1):
            set_entry(share, row, column, entry(share, row, column) * scale)
        set_entry(share, row, row, entry(share, row, row) + one)
    invert(share, work.columns, work.factors, work.pivots)
    for _ in range(n_steps):
        multiply_symmetric(share, share, work.square)
        multiply_symmetric(work.square, share, work.cube)
        for row in range(size):
            for column in range(size):
                value = entry(work.square, row, column) * 3.0 - entry(work.cube, row, column) * 2.0
                set_entry(share, row, column, value)
    _clear_failures(share)
    # A group that keeps fewer directions lets less noise through.
    n_kept = maximum(one * size - _trace(share), 0.0)
    store(work.weights, 0, one / (n_kept + one))
    if len(work.whiten):
        multiply(work.colour, share, work.square)
        multiply(work.square, work.whiten, share)
    return scale * ridge


@inline
def _clear_failures(share: Array) -> None:
    """R's eigenvalues lie from 0 to 1. If rounding has thrown them far off, or made them NaN, nothing is removed."""
    size, energy = len(share), repeat(share, 0)
    for row in range(size):
        for column in range(size):
            energy += entry(share, row, column) * entry(share, row, column)
    limit = repeat(share, size + 1)
    if total(where_greater(limit, energy, 0.0, 1.0)) > 0:
        for row in range(size):
            for column in range(size):
                set_entry(share, row, column, where_greater(limit, energy, entry(share, row, column), 0.0))


@routine
def _scatter(work: Workspace, trust: Any, members: Array, patch: Patch, sums: Array, corners: Array) -> None:
    noise, weight = work.noise, load(work.weights, 0) * trust
    for member in range(len(members)):
        starts = members[member]
        for run in range(len(patch.runs)):
            at, taper = run * patch.width, patch.taper[run]
            values = (
                entry(noise, member, at) * weight * taper[0],
                entry(noise, member, at + 1) * weight * taper[1],
                entry(noise, member, at + 2) * weight * taper[2],
                entry(noise, member, at + 3) * weight * taper[3],
                entry(noise, member, at + 4) * weight * taper[4],
                entry(noise, member, at + 5) * weight * taper[5],
                entry(noise, member, at + 6) * weight * taper[6],
                entry(noise, member, at + 7) * weight * taper[7],
            )
            add_runs(sums, starts, patch.runs[run], values)
        for lane in range(WIDTH):
            corners[np.uint64(starts[lane])] += work.weights[lane]
