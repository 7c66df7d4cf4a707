"""From an instrument's own data to an image: these make the operator, and call `solve`."""

from typing import Any

import numpy as np

from sparsuit._runtime.checks import as_numbers, check_count, check_finite, dense
from sparsuit._runtime.types import Array
from sparsuit.imaging.channels import as_image
from sparsuit.imaging.coil_maps import coil_maps
from sparsuit.imaging.denoise import analysed
from sparsuit.imaging.noise.jpeg import looks_like_jpeg, rounding_error
from sparsuit.imaging.operators.camera import as_kernel, downsampling
from sparsuit.imaging.operators.fourier import coil_sampling
from sparsuit.imaging.reconstruct import Reconstruction, solve

# An image with this share of its pixels at its highest value is saturated.
_SATURATED = 0.005
# Blurred texture can pass for correlated noise, so that is believed only up to this many times its white part.
_MOST_CORRELATED = 2.5
# Two estimates of the noise can differ by this factor by chance.
_UNDERSTATED = 1.3


def deblur(image: Any, kernel: Any, *, channel_axis: int | None = None, **options: Any) -> Reconstruction:
    """Undo a convolution. Nothing is presumed beyond the image's borders.

    Parameters
    ----------
    image : array
        The blurred image. NaN pixels are filled.
    kernel : array
        The point spread function. It is scaled to sum to 1, and its centre is at `kernel.shape // 2`.
    channel_axis : int, optional
        The axis of the colours or bands, as for `denoise`.
    **options
        As for `solve`.

    Returns
    -------
    Reconstruction
        Its image has the shape and units of the blurred one.

    Examples
    --------
    >>> from scipy import ndimage
    >>> disc = 100.0 * (np.hypot(*np.ogrid[-24:24, -24:24]) < 15)
    >>> blurred = ndimage.uniform_filter(disc, 5)
    >>> bool(np.std(deblur(blurred, np.ones((5, 5))).image - disc) < np.std(blurred - disc) / 3)
    True
    """
    return enlarge(image, 1, kernel, channel_axis=channel_axis, **options)


def enlarge(
    image: Any, factor: int, kernel: Any = None, *, channel_axis: int | None = None, **options: Any
) -> Reconstruction:
    """Find a finer image, of which each given pixel is the mean of a block.

    Parameters
    ----------
    image : array
        A signal, an image or a volume, real or complex, perhaps with channels, in any units.
    factor : int
        How many times as many pixels each side gets.
    kernel : array, optional
        Any blur that came before, in the finer pixels.
    channel_axis : int, optional
        The axis of the colours or bands, as for `denoise`.
    **options
        As for `solve`.

    Returns
    -------
    Reconstruction
        Its image has the units of the given one.
    """
    array, layout = as_image(image, channel_axis)
    factor, axis = check_count("factor", factor), layout.channel_axis
    y = array[..., None] if axis is None else np.moveaxis(array, axis, -1)
    kernel = np.ones((1,) * (y.ndim - 1)) if kernel is None else as_kernel(kernel, y.ndim - 1)
    if kernel.sum() <= 0:
        raise ValueError(f"a blur's kernel must have a positive sum, not {kernel.sum():g}")
    sides = np.multiply(y.shape[:-1], factor)
    scene = tuple((sides + kernel.shape - 1).tolist())
    options = {name: value for name, value in options.items() if value is not None}
    if np.isnan(y).any():
        options.setdefault("weights", ~np.isnan(y))
    operator = downsampling(scene, factor, kernel / kernel.sum())
    white = np.nanmax(y.real)
    is_saturated = (y == white) & (_SATURATED < np.mean(y == white) < 1) & np.isrealobj(y)

    def run(values: Array, **own: Any) -> Reconstruction:
        return solve(operator, values, (*scene, y.shape[-1]), channel_axis=-1, **options | own)

    if is_saturated.any():  # those pixels are at least as bright as they seem, and the others say by how much
        found = run(
            y, weights=np.reshape(options.get("weights", np.ones(y.shape)), (*y.shape[:-1], -1)) * ~is_saturated
        )
        predicted = (operator @ found.image.reshape(-1, y.shape[-1])).reshape(y.shape)
        y = np.where(is_saturated, np.maximum(predicted, white), y)
    found = run(y, noise=found.noise) if is_saturated.any() else run(y)
    if "noise" not in options and "weights" not in options:
        noise = _correlated_noise(y, found.noise)
        if noise > _UNDERSTATED * found.noise:
            found = run(y, noise=noise)
    margins = (np.array(kernel.shape) - 1) // 2
    inner = found.image[*map(slice, margins, margins + sides, strict=True)]
    inner = np.minimum(inner, white) if is_saturated.any() else inner
    return found._replace(image=inner[..., 0] if axis is None else np.moveaxis(inner, -1, axis))


def _correlated_noise(image: Array, white: float) -> float:
    """Neighbors predict each other's noise if it is correlated, so the solver finds only its `white` part."""
    brightness = image.real.mean(axis=-1)
    if looks_like_jpeg(brightness):
        return rounding_error(brightness)
    noise = analysed(image, None, -1)[2]
    return white if all(each.is_white for each in noise.spectra) else min(noise.deviation, _MOST_CORRELATED * white)


def from_kspace(kspace: Any, maps: Any = None, **options: Any) -> Reconstruction:
    """A complex image from Cartesian k-space.

    Parameters
    ----------
    kspace : array (n_coils, *shape)
        Frequency zero is at `shape // 2`. Samples that are 0 or NaN in every coil were not measured. A matrix is one
        coil's.
    maps : array (n_coils, *shape), optional
        Each coil's sensitivity. By default they are found from the fully sampled centre.
    **options
        As for `solve`.

    Returns
    -------
    Reconstruction
        Its image has that shape.
    """
    kspace = dense(as_numbers("kspace", kspace, ndims=(2, 3, 4)))
    kspace = kspace[None] if kspace.ndim == 2 else kspace
    if kspace.ndim == 3 and kspace.shape[-1] < min(kspace.shape[:-1]) and maps is None:
        raise ValueError(f"kspace must have its coils first, but its shape is {kspace.shape}; move the last axis there")
    mask = np.any(np.abs(kspace) > 0, axis=0)
    if not mask.any():
        raise ValueError("kspace has no samples: it is all 0 or NaN")
    check_finite("kspace", kspace, where=np.broadcast_to(mask, kspace.shape))
    energies = np.nan_to_num(np.abs(kspace)).sum(axis=0)
    peak = np.unravel_index(energies.argmax(), mask.shape)
    if all(abs(at / side - 0.5) > 0.4 for at, side in zip(peak, mask.shape, strict=True)):
        raise ValueError("kspace is strongest in a corner, but frequency zero must be in the middle; fftshift it")
    if maps is not None and np.shape(maps) != kspace.shape:
        raise ValueError(f"the maps have shape {np.shape(maps)}, but kspace has {kspace.shape}")
    if maps is None and len(kspace) > 1:
        maps = coil_maps(kspace, mask)
    found = solve(coil_sampling(mask, maps), kspace[:, mask], (*mask.shape, 1), channel_axis=-1, **options)
    return found._replace(image=found.image[..., 0])
