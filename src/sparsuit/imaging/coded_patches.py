"""An image's square patches, and its noise as what a few atoms of a dictionary leave of them."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparsuit._runtime.checks import as_points, check_count, dense
from sparsuit._runtime.types import Array
from sparsuit.imaging.channels import as_image
from sparsuit.pursuit.omp import omp

# A patch is coded until its residual is this many times the noise's (Elad and Aharon, 2006).
_GAIN = 1.15
# It bounds the memory, since all the patches are many times the image.
_PATCHES_AT_ONCE = 1 << 16


def patches(image: Any, side: int = 8, count: int | None = None, *, random_state: Any = 0) -> Array:
    """Square patches of an image, each less its mean, to learn a dictionary from.

    Parameters
    ----------
    image : array (height, width), perhaps with up to 4 channels
        In any units.
    side : int
        Of a patch, in pixels.
    count : int, optional
        How many, at random places; by default all.
    random_state : int or Generator
        The seed. The same one gives the same result.

    Returns
    -------
    array (n_patches, side * side * n_channels)
        In single precision. A row has the patch's pixels in C order, with channels last.
    """
    array, layout = as_image(image, None)
    if len(layout.sides) != 2 or min(layout.sides) < check_count("side", side) or np.iscomplexobj(array):
        raise ValueError(f"image must be real, with two sides of at least {side}, but its shape is {array.shape}")
    windows = sliding_window_view(layout.split(array), (side, side), axis=(1, 2))
    places = np.arange(math.prod(windows.shape[1:3]))
    if count is not None and check_count("count", count) < len(places):
        places = np.random.default_rng(random_state).choice(places, count, replace=False)
    chosen = np.moveaxis(windows, 0, -1)[np.unravel_index(places, windows.shape[1:3])]
    rows = chosen.reshape(len(places), -1).astype(np.float32)
    return rows - rows.mean(axis=1, keepdims=True)


def as_patch_atoms(dictionary: Any, sides: tuple[int, ...]) -> Array:
    """(n_atoms, side, side), from an array or a fitted `DictionaryLearner`."""
    atoms = dense(as_points("dictionary", getattr(dictionary, "components_", dictionary)))
    side = math.isqrt(atoms.shape[1])
    if side**2 != atoms.shape[1] or len(sides) != 2 or min(sides) < side:
        raise ValueError(
            f"dictionary must hold square grey patches that fit in an image of two sides, "
            f"but its atoms have {atoms.shape[1]} values and the image's sides are {sides}"
        )
    return atoms.reshape(-1, side, side)


def noise_by_coding(plane: Array, atoms: Array, n_jobs: int | None) -> Array:
    """For noise of unit variance: each pixel's mean residual, over the patches that hold it."""
    side = atoms.shape[1]
    flat_atoms, windows = atoms.reshape(len(atoms), -1), sliding_window_view(plane, (side, side))
    total, counts = np.zeros((2, *plane.shape))
    height = max(_PATCHES_AT_ONCE // windows.shape[1], 1)
    for top in range(0, len(windows), height):
        strip = windows[top : top + height]
        rows = strip.reshape(-1, side**2)
        rows = rows - rows.mean(axis=1, keepdims=True)
        codes = omp(flat_atoms.T, rows.T, max_residual=_GAIN * side, n_jobs=n_jobs, progress=False).sparse.T
        residuals = (rows - codes @ flat_atoms).reshape(strip.shape)
        for down, right in np.ndindex(side, side):
            place = np.s_[top + down : top + down + len(strip), right : right + strip.shape[1]]
            total[place] += residuals[:, :, down, right]
            counts[place] += 1
    return (total / counts).astype(plane.dtype)
