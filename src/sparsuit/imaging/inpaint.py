"""Fill missing pixels: smoothly at first, and then from similar patches."""

import itertools
from typing import Any

import numpy as np
from scipy import ndimage

from sparsuit._runtime.checks import as_numbers, check_finite, check_mask
from sparsuit._runtime.chunks import run_each
from sparsuit._runtime.types import Array
from sparsuit.imaging.channels import Layout, as_image
from sparsuit.imaging.prior.tiles import Grouping
from sparsuit.imaging.solver.priors import NonLocal, Stage
from sparsuit.imaging.solver.rounds import BRISK, Rounds

# For signals, images and volumes: the side of a piece that is filled by itself, and its margin for similar patches.
_PIECES = {1: (1 << 18, 1024), 2: (512, 32), 3: (64, 8)}
# Large patches carry edges across a gap, and smaller ones then add the detail.
_STAGES = {
    1: (Stage(Grouping(32, 16, 512, 8, 0.2)), Stage(Grouping(16, 16, 512, 4, 0.4))),
    2: (Stage(Grouping(12, 24, 24, 5, 0.2)),) * 3 + (Stage(Grouping(7, 20, 16, 4, 0.4), refines=True),),
    3: (Stage(Grouping(4, 20, 3, 3, 0.4)),),
}
_ROUNDS = BRISK.n_held_out + BRISK.n_last
# The first level, over the image's deviation. The known pixels are exact, so it starts lower than the solver's.
_FIRST_LEVEL = 0.45
# A hole that holds a square of this side is first filled at half the size.
_DEEP = 7
# At each size, the smooth fill is relaxed so many times.
_SWEEPS = 4


def inpaint(
    image: Any,
    *,
    observed: Any = None,
    channel_axis: int | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Array:
    """Fill the missing pixels of a signal, an image or a volume.

    Parameters
    ----------
    image : array
        A signal, an image or a volume, real or complex, perhaps with channels, in any units.
    observed : array of bool, optional
        Where the image is known; by default, where it is not NaN. It has the image's shape, with or without its
        channels. With them, it may be a colour mosaic.
    channel_axis, n_jobs, progress
        As for `denoise`.

    Returns
    -------
    array
        In double precision. The observed pixels are unchanged; if they are noisy, `denoise` the result.

    See Also
    --------
    denoise, reconstruct

    References
    ----------
    Herbreteau and Kervrann, *Linear Combinations of Patches are Unreasonably Effective for Single-Image Denoising*,
    IEEE Transactions on Image Processing 33 (2024), 4600-4613.

    Examples
    --------
    >>> stripes = np.tile([0.0, 0, 0, 9, 9, 9], (40, 8))
    >>> observed = np.random.default_rng(0).random(stripes.shape) < 0.6
    >>> float(np.abs(inpaint(stripes, observed=observed) - stripes).max()) < 1
    True
    """
    array, layout = as_image(image, channel_axis)
    is_known = _known(array, observed, layout)
    check_finite("image", array, where=is_known)
    channels = layout.split(np.where(is_known, array, 0)).astype(np.float64, order="C")
    known = np.concatenate([layout.split(is_known)] * (1 + np.iscomplexobj(array)))
    if not known.reshape(len(known), -1).any(axis=1).all():
        raise ValueError("no pixel is observed, so there is nothing to fill from")

    ranges = [(channel[mask].min(), channel[mask].max()) for channel, mask in zip(channels, known, strict=True)]
    _fill(channels, known, n_jobs, progress)
    for channel, (low, high) in zip(channels, ranges, strict=True):
        np.clip(channel, low, high, out=channel)
    return layout.join(channels)


def _fill(channels: Array, known: Array, n_jobs: int | None, progress: bool) -> None:
    """In place. Patches do not reach far into a hole, so its middle starts from the image at half the size."""
    for channel, mask in zip(channels, known, strict=True):
        channel[...] = _smooth_fill(channel, mask)
    is_deep = ~ndimage.maximum_filter(known, (1, *(_DEEP,) * (known.ndim - 1)))
    if is_deep.any():
        coarse, coarse_known = map(np.array, zip(*map(_half_size, channels, known, strict=True), strict=True))
        _fill(coarse, coarse_known, n_jobs, False)
        for channel, mask, small in zip(channels, known, coarse, strict=True):
            enlarged = ndimage.zoom(small, 2, order=3, mode="nearest", grid_mode=True)[tuple(map(slice, mask.shape))]
            channel[...] = np.where(mask, channel, enlarged)
    pieces = [piece for piece in _pieces(known.shape[1:]) if not known[piece[0]].all()]

    def fill(piece: Any) -> Array:
        _, around, within = piece
        return _from_patches(channels[around], known[around], n_jobs if len(pieces) == 1 else 1)[within]

    for (own, _, _), filled in zip(pieces, run_each(fill, pieces, n_jobs=n_jobs, progress=progress), strict=True):
        channels[own] = filled


def _known(array: Array, observed: Any, layout: Layout) -> Array:
    if observed is None:
        return ~np.isnan(array)
    mask, axis = as_numbers("observed", observed, ndims=(1, 2, 3, 4)), layout.channel_axis
    if axis is not None and mask.shape == tuple(np.delete(array.shape, axis)):
        mask = np.broadcast_to(np.expand_dims(mask, axis), array.shape)
    if mask.shape not in (array.shape, (*array.shape, 1)):
        raise ValueError(
            f"observed must be true or false for each pixel of {array.shape}, but its shape is {mask.shape}"
        )
    check_mask("observed", mask)
    return mask.astype(bool).reshape(array.shape)


def _pieces(sides: tuple[int, ...]) -> list[tuple[tuple[slice, ...], ...]]:
    """For each, as indices of the channels: itself, itself with its margin, and itself within that."""
    (length, margin), spans = _PIECES[len(sides)], [[(slice(None),) * 3]]
    for side in sides:
        cuts = np.linspace(0, side, -(-side // length) + 1).astype(int).tolist()
        firsts = [max(start - margin, 0) for start in cuts]
        spans.append(
            [
                (slice(start, stop), slice(first, stop + margin), slice(start - first, stop - first))
                for start, stop, first in zip(cuts, cuts[1:], firsts, strict=False)
            ]
        )
    return [tuple(zip(*parts, strict=True)) for parts in itertools.product(*spans)]


def _smooth_fill(values: Array, known: Array) -> Array:
    """Nearly the harmonic fill: that of the image at half its size, enlarged and relaxed."""
    if known.all():
        return values
    filled = _smooth_fill(*_half_size(values, known))
    for axis, side in enumerate(values.shape):
        filled = np.take(filled, np.arange(side) // 2, axis)
    for _ in range(_SWEEPS):
        np.copyto(filled, values, where=known)
        filled = ndimage.uniform_filter(filled, 3, mode="nearest")
    return np.where(known, values, filled)


def _half_size(values: Array, known: Array) -> tuple[Array, Array]:
    """The mean of the known pixels in each block of two a side, and whether it has any."""
    totals, counts = np.where(known, values, 0), known.astype(np.float32)
    for axis, side in enumerate(values.shape):
        totals, counts = (np.add.reduceat(each, np.arange(0, side, 2), axis) for each in (totals, counts))
    return totals / np.maximum(counts, 1), counts > 0


def _from_patches(start: Array, known: Array, n_jobs: int | None) -> Array:
    """The solver's rounds, in which to fit the measurements is to put the known pixels back."""
    layout = Layout.of(start.shape, 0)
    values, is_known, contrast = start.ravel(), known.ravel(), layout.contrast(start)
    if contrast <= 1e-12 * np.abs(values).max():
        return start
    stages = _STAGES[len(layout.sides)]
    is_near = ndimage.maximum_filter(~layout.split(known).all(axis=0), 2 * stages[0].grouping.side - 1)
    prior = NonLocal(layout, n_jobs, BRISK.stage_rounds, stages, is_near)
    rounds = Rounds(prior, values, _FIRST_LEVEL * contrast, BRISK)
    for _ in range(_ROUNDS):
        rounds.fitted = np.where(is_known, values, rounds.denoise())
        rounds.cool()
    return rounds.fitted.reshape(start.shape)
