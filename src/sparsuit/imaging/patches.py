"""Denoising and inpainting: code every small patch in cosines, and average where they overlap."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from sparsuit._runtime.checks import as_numbers, check_amount, check_finite, check_mask
from sparsuit._runtime.chunks import run_each
from sparsuit._runtime.shapes import split_shape
from sparsuit._runtime.types import Array
from sparsuit.datasets.dictionaries import overcomplete_dct
from sparsuit.imaging.colours import colour_axes
from sparsuit.pursuit.omp import omp

# A patch's side, and the cosines along it, for signals, images and volumes.
_PATCHES = {1: (32, 64), 2: (8, 16), 3: (4, 7)}
_STRIP_PATCHES = 8192
# A patch is coded until its residual is this many times the noise.
_NOISE_MARGIN = 1.07
# When inpainting, to this share of the image's range, with at most this many atoms.
_INPAINT_TOLERANCE, _INPAINT_ATOMS = 0.02, 12
# Patches do not reach well into a hole beyond this many pixels. A coarser copy of the image fills the rest.
_REACH = 2
_NOISE_PATCHES = 20_000

#: From a dictionary, patches as rows and their masks, to estimates of the patches and a weight for each.
PatchCoder = Callable[[Array, Array, Array], tuple[Array, Array]]


def denoise(image: Any, noise: float | None = None, *, n_jobs: int | None = None, progress: bool = True) -> Array:
    """Remove white noise from a signal, an image or a volume. The result is float64, in the same units.

    After two or more sides, a last of up to 4 is taken for colours. `noise` is the standard
    deviation; by default `estimate_noise` gives it.
    """
    planes, shape = _as_planes(image)
    check_finite("image", planes.reshape(shape))
    level = estimate_noise(image) if noise is None else check_amount("noise", noise)
    if level == 0:
        return planes.reshape(shape).copy()

    def code(dictionary: Array, patches: Array, _: Array) -> tuple[Array, Array]:
        means = patches.mean(axis=1, keepdims=True)
        limit = _NOISE_MARGIN * level * np.sqrt(len(dictionary))
        fit = omp(dictionary, (patches - means).T, max_residual=limit, n_jobs=1, progress=False)
        return fit.sparse.T @ dictionary.T + means, 1 / (1 + fit.n_nonzero)  # fewer atoms let less noise through

    axes = colour_axes(planes.shape[-1])
    cleaned = [_average_patches(plane, None, code, n_jobs, progress) for plane in np.moveaxis(planes @ axes, -1, 0)]
    return (np.stack(cleaned, axis=-1) @ axes.T).reshape(shape)


def estimate_noise(image: Any) -> float:
    """The standard deviation of white noise, from the directions in which patches vary least."""
    planes, shape = _as_planes(image)
    check_finite("image", planes.reshape(shape))
    levels = []
    for plane in np.moveaxis(planes @ colour_axes(planes.shape[-1]), -1, 0):
        sides = [max(min(_PATCHES[plane.ndim][0], side // 4), 1) for side in plane.shape]
        windows = sliding_window_view(plane, sides)
        places = np.unravel_index(
            np.unique(np.linspace(0, np.prod(windows.shape[: plane.ndim]) - 1, _NOISE_PATCHES).astype(int)),
            windows.shape[: plane.ndim],
        )
        patches = windows[places].reshape(len(places[0]), -1)
        patches = _plainer_half(patches)
        variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(patches, rowvar=False, bias=True)))[:-1]
        # Noise alone spreads its eigenvalues evenly about their mean. Drop the largest until that holds.
        while len(variances) > 2 and variances.mean() > np.median(variances):
            variances = variances[:-1]
        levels.append(np.sqrt(max(variances.mean(), 0)) if len(variances) else 0.0)
    return float(np.median(levels))


def _plainer_half(patches: Array) -> Array:
    """Texture passes for noise. Patches are judged on their strongest directions, and then measured on the weakest."""
    if len(patches) < 50 * patches.shape[1]:
        return patches
    centred = patches - patches.mean(axis=1, keepdims=True)
    strongest = np.linalg.eigh(centred.T @ centred)[1][:, -max(patches.shape[1] // 4, 1) :]
    texture = np.square(centred @ strongest).sum(axis=1)
    varied = texture > 1e-20 * texture.max()  # saturated patches have lost their noise
    return (
        patches[varied & (texture <= np.median(texture[varied]))] if varied.sum() > 20 * patches.shape[1] else patches
    )


def inpaint(image: Any, *, observed: Any = None, n_jobs: int | None = None, progress: bool = True) -> Array:
    """Fill the pixels that are not `observed` (by default, the NaNs). The others are returned as they are.

    `observed` has the image's shape, with or without its colours.
    """
    planes, shape = _as_planes(image)
    known = ~np.isnan(planes) if observed is None else as_numbers("observed", observed, ndims=(1, 2, 3, 4))
    if known.shape not in (shape, planes.shape, planes.shape[:-1]):
        raise ValueError(f"observed must be true or false for each pixel of {shape}, but its shape is {known.shape}")
    check_mask("observed", known)
    known = np.broadcast_to(known.astype(bool).reshape(*planes.shape[:-1], -1), planes.shape)
    check_finite("image", planes.reshape(shape), where=known.reshape(shape))
    if not known.reshape(-1, planes.shape[-1]).any(axis=0).all():
        raise ValueError("no pixel is observed, so there is nothing to fill from")
    pairs = zip(np.moveaxis(np.where(known, planes, 0), -1, 0), np.moveaxis(known, -1, 0), strict=True)
    return np.stack([_fill(plane, mask, n_jobs, progress) for plane, mask in pairs], axis=-1).reshape(shape)


def _fill(plane: Array, known: Array, n_jobs: int | None, progress: bool) -> Array:
    if known.all():
        return plane
    low, high = plane[known].min(), plane[known].max()
    is_deep = ~ndimage.maximum_filter(known, 2 * _REACH + 1)
    if is_deep.any():
        totals, counts = (_halve(each) for each in (plane, known + 0.0))
        coarse = _fill(totals / np.maximum(counts, 1), counts > 0, n_jobs, progress)
        enlarged = ndimage.zoom(coarse, 2, order=1, mode="nearest", grid_mode=True)[tuple(map(slice, plane.shape))]
        plane, known = np.where(is_deep, enlarged, plane), known | is_deep

    def code(dictionary: Array, patches: Array, masks: Array) -> tuple[Array, Array]:
        estimates, weights, counts = np.zeros(patches.shape), np.zeros(len(patches)), masks.sum(axis=1)
        rows = np.flatnonzero((counts > 0) & (counts < masks.shape[1]))
        means = (patches[rows].sum(axis=1) / counts[rows])[:, None]
        limits = _INPAINT_TOLERANCE * (high - low) * np.sqrt(counts[rows])
        fit = omp(
            dictionary,
            (patches[rows] - means).T,
            _INPAINT_ATOMS,
            max_residual=limits,
            observed=masks[rows].T,
            n_jobs=1,
            progress=False,
        )
        estimates[rows] = np.clip(fit.sparse.T @ dictionary.T + means, low, high)
        weights[rows] = counts[rows] / (1 + fit.n_nonzero)
        return estimates, weights

    return np.where(known, plane, _average_patches(plane, known, code, n_jobs, progress))


def _halve(values: Array) -> Array:
    for axis, side in enumerate(values.shape):
        values = np.add.reduceat(values, np.arange(0, side, 2), axis)
    return values


def _average_patches(plane: Array, known: Array | None, code: PatchCoder, n_jobs: int | None, progress: bool) -> Array:
    """Code the patches a strip at a time, which bounds memory. Mirrored borders get as many patches as the middle."""
    side, n_frequencies = _PATCHES[plane.ndim]
    dictionary, window, margin = (
        overcomplete_dct(side, n_frequencies, n_axes=plane.ndim),
        (side,) * plane.ndim,
        side // 2,
    )
    padded = np.pad(plane, margin, mode="symmetric")
    patches = sliding_window_view(padded, window)
    masks = None if known is None else sliding_window_view(np.pad(known, margin, mode="symmetric"), window)
    height = max(_STRIP_PATCHES // int(np.prod(patches.shape[1 : plane.ndim])), 1)

    def strip(top: int) -> Array:
        rows = patches[top : top + height]
        grid, flat = rows.shape[: plane.ndim], (-1, len(dictionary))
        estimates, weights = code(
            dictionary, rows.reshape(flat), rows if masks is None else masks[top : top + height].reshape(flat)
        )
        by_pixel = np.multiply(estimates.T, weights, order="C").reshape(-1, *grid)
        sums = np.zeros((2, *(n + side - 1 for n in grid)))
        for values, offset in zip(by_pixel, np.ndindex(window), strict=True):
            place = tuple(slice(at, at + n) for at, n in zip(offset, grid, strict=True))
            sums[0][place] += values
            sums[1][place] += weights.reshape(grid)
        return sums

    tops, totals = range(0, len(patches), height), np.zeros((2, *padded.shape))
    for top, sums in zip(tops, run_each(strip, tops, n_jobs=n_jobs, progress=progress), strict=True):
        totals[:, top : top + sums.shape[1]] += sums
    return (totals[0] / np.maximum(totals[1], 1e-300))[(slice(margin, -margin),) * plane.ndim]


def _as_planes(image: Any) -> tuple[Array, tuple[int, ...]]:
    """In float64, with a last axis for colours; and the given shape."""
    array = as_numbers("image", image, ndims=(1, 2, 3, 4))
    sides, n_colours = split_shape(array.shape)
    if not isinstance(array, np.ndarray) or array.dtype.kind == "c" or array.size == 0 or len(sides) > 3:
        raise ValueError(
            f"image must be a dense, real array of one to three sides, perhaps with colours, not {array.dtype} "
            f"{array.shape}"
        )
    return array.astype(np.float64).reshape(*sides, n_colours), array.shape
