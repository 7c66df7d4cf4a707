"""From an instrument's own data to an image: these make the operator, and call `solve`."""

import functools
from typing import Any

import numpy as np

from sparsuit._runtime.checks import as_numbers, check_count, check_finite, dense
from sparsuit._runtime.types import Array
from sparsuit.imaging.channels import as_image
from sparsuit.imaging.coil_maps import coil_maps
from sparsuit.imaging.denoise import estimate_noise
from sparsuit.imaging.noise.jpeg import looks_like_jpeg, rounding_error
from sparsuit.imaging.operators.camera import as_kernel, downsampling
from sparsuit.imaging.operators.fourier import coil_sampling
from sparsuit.imaging.operators.tomography import tomography
from sparsuit.imaging.reconstruct import Reconstruction, solve

# If the sums of the views differ by more than this share, the object is wider than the detector.
_TRUNCATED = 0.05
# Blurred texture can pass for correlated noise, so that is believed only up to this many times its white part.
_MOST_CORRELATED = 2.5
# Two estimates of the noise can differ by this factor by chance.
_UNDERSTATED = 1.3


def deblur(image: Any, kernel: Any, *, channel_axis: int | None = None, **options: Any) -> Reconstruction:
    """Undo a convolution. The result has the image's shape, and nothing is presumed beyond its borders.

    The kernel is scaled to sum to 1, and its centre is at `kernel.shape // 2`. NaN pixels are filled. The options are
    those of `solve`.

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
    """Find an image with `factor` times as many pixels a side, of which each given pixel is the mean of a block.

    `kernel`, in the finer pixels, is any blur that came before. The rest is as for `deblur`.
    """
    array, layout = as_image(image, channel_axis)
    factor, axis = check_count("factor", factor), layout.channel_axis
    y = array[..., None] if axis is None else np.moveaxis(array, axis, -1)
    kernel = np.ones((1,) * (y.ndim - 1)) if kernel is None else as_kernel(kernel, y.ndim - 1)
    if kernel.sum() <= 0:
        raise ValueError(f"a blur's kernel must have a positive sum, not {kernel.sum():g}")
    sides = np.multiply(y.shape[:-1], factor)
    scene = tuple((sides + kernel.shape - 1).tolist())
    if np.isnan(y).any():
        options.setdefault("weights", ~np.isnan(y))
    operator = downsampling(scene, factor, kernel / kernel.sum())
    run = functools.partial(solve, operator, y, (*scene, y.shape[-1]), channel_axis=-1)
    found = run(**options)
    if options.get("noise") is None and options.get("weights") is None:
        noise = _correlated_noise(y, found.noise)
        if noise > _UNDERSTATED * found.noise:
            options["noise"] = noise
            found = run(**options)
    margins = (np.array(kernel.shape) - 1) // 2
    inner = found.image[*map(slice, margins, margins + sides)]
    return found._replace(image=inner[..., 0] if axis is None else np.moveaxis(inner, -1, axis))


def _correlated_noise(image: Array, white: float) -> float:
    """Neighbors predict each other's noise if it is correlated, so the solver finds only its `white` part."""
    brightness = image.real.mean(axis=-1)
    if looks_like_jpeg(brightness):
        return rounding_error(brightness)
    return min(estimate_noise(image, channel_axis=-1), _MOST_CORRELATED * white)


def from_kspace(kspace: Any, maps: Any = None, **options: Any) -> Reconstruction:
    """A complex image from Cartesian k-space, (n_coils, *shape), with frequency zero at `shape // 2`.

    Samples that are 0 or NaN in every coil were not measured. A matrix is one coil's. Without `maps`, the coils'
    sensitivities come from the fully sampled centre. The options are those of `solve`.
    """
    kspace = dense(as_numbers("kspace", kspace, ndims=(2, 3, 4)))
    kspace = kspace[None] if kspace.ndim == 2 else kspace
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


def from_sinogram(
    sinogram: Any, angles: Any = None, *, centre: float | None = None, positive: bool = True, **options: Any
) -> Reconstruction:
    """A square slice, as wide as the detector, from parallel line integrals, (n_angles, n_detectors).

    Parameters
    ----------
    sinogram : array
        Attenuations: minus the logarithm of the transmission. NaN marks a dead detector.
    angles : array, optional
        In degrees. By default they divide a half turn evenly.
    centre : float, optional
        The detector behind the axis of rotation. By default it is found from the views' centres of mass.
    positive, **options
        As for `solve`.
    """
    sinogram = dense(as_numbers("sinogram", sinogram))
    n_angles, width = sinogram.shape
    angles = np.arange(n_angles) * 180 / n_angles if angles is None else as_numbers("angles", angles, ndims=(1,))
    if len(angles) != n_angles:
        hint = "; transpose it" if len(angles) == width else ""
        raise ValueError(f"the sinogram must have a row for each of {len(angles)} angles, but has {n_angles}{hint}")
    is_dead = np.isnan(sinogram)
    check_finite("sinogram", sinogram, where=~is_dead)
    check_finite("angles", angles)
    if is_dead.any():
        options.setdefault("weights", ~is_dead)
    centre = rotation_centre(sinogram, angles) if centre is None else centre
    operator = tomography((width, width), angles, n_detectors=width, centre=centre)
    return solve(operator, sinogram, (width, width), positive=positive, **options)


def rotation_centre(sinogram: Array, angles: Array) -> float:
    """The object's centre of mass circles the axis, so each view's is `centre + a cos(angle) + b sin(angle)`.

    That fails if the object leaves the detector, or the views are too few. The middle is then taken.
    """
    places = np.arange(sinogram.shape[1])
    is_live = ~np.isnan(sinogram)
    rows = is_live.any(axis=1)
    views = np.array(
        [np.interp(places, places[live], view[live]) for view, live in zip(sinogram[rows], is_live[rows], strict=True)]
    )
    masses, radians = views.sum(axis=-1), np.deg2rad(angles[rows].astype(float))
    design = np.column_stack([np.ones(len(radians)), np.cos(radians), np.sin(radians)])
    if len(views) < 3 or masses.std() >= _TRUNCATED * masses.mean() or np.linalg.matrix_rank(design) < 3:
        return len(places) // 2
    if np.mean(views[:, [0, -1]]) > _TRUNCATED * views.mean():
        return len(places) // 2
    return float(np.clip(np.linalg.lstsq(design, views @ places / masses)[0][0], 0, len(places)))
