"""From a sinogram to a slice, with what the views themselves say of the scan."""

from typing import Any

import numpy as np
from scipy import fft, ndimage

from sparsuit._runtime.checks import as_numbers, check_finite, dense
from sparsuit._runtime.types import Array
from sparsuit.imaging.operators.tomography import tomography
from sparsuit.imaging.reconstruct import Reconstruction, solve

# If the sums of the views differ by more than this share, the object is wider than the detector.
_TRUNCATED = 0.05
# Noise and drift take a smoothed view below zero by less than this share of the largest.
_NEGATIVE = 0.1


def from_sinogram(
    sinogram: Any, angles: Any = None, *, centre: float | None = None, positive: bool | None = None, **options: Any
) -> Reconstruction:
    """A square slice, as wide as the detector, from parallel line integrals, (n_angles, n_detectors).

    Parameters
    ----------
    sinogram : array
        Attenuations: minus the logarithm of the transmission. NaN marks a dead detector.
    angles : array, optional
        In degrees. By default they divide a half turn evenly, or a whole one if that predicts the views better.
    centre : float, optional
        The detector behind the axis of rotation. By default it is found from the views' centres of mass.
    positive : bool, optional
        No pixel is negative. By default that is so, unless the views are clearly negative somewhere.
    **options
        As for `solve`.

    Returns
    -------
    Reconstruction
        Its image is (n_detectors, n_detectors), in attenuation for each pixel of length.
    """
    sinogram = dense(as_numbers("sinogram", sinogram))
    (n_angles, width), is_dead = sinogram.shape, np.isnan(sinogram)
    check_finite("sinogram", sinogram, where=~is_dead)
    if is_dead.all() or np.iscomplexobj(sinogram):
        raise ValueError("sinogram must be real, and not all NaN")
    if is_dead.any():
        options.setdefault("weights", ~is_dead)
    views = _filled(sinogram)
    if positive is None:
        if views.min() >= 0 and views[:, [0, -1]].mean(axis=0).min() > (1 + _NEGATIVE) * views.mean():
            raise ValueError("the sinogram is brightest at its edges, as transmission is; give -log(sinogram / air)")
        positive = bool(ndimage.uniform_filter(views, 5).min() >= -_NEGATIVE * np.abs(views).max())

    def slice_at(degrees: Array) -> Reconstruction:
        axis = _rotation_centre(views, degrees) if centre is None else centre
        operator = tomography((width, width), degrees, n_detectors=width, centre=axis)
        return solve(operator, sinogram, (width, width), positive=positive, **options)

    if angles is None:
        turns = (slice_at(np.arange(n_angles) * span / n_angles) for span in (180, 360)[: 1 + _repeats_halfway(views)])
        return min(turns, key=lambda found: found.held_out_error)
    angles = as_numbers("angles", angles, ndims=(1,))
    if len(angles) != n_angles:
        hint = "; transpose it" if len(angles) == width else ""
        raise ValueError(f"the sinogram must have a row for each of {len(angles)} angles, but has {n_angles}{hint}")
    check_finite("angles", angles)
    return slice_at(angles)


def _filled(sinogram: Array) -> Array:
    """With each NaN replaced by the nearest number."""
    nearest = ndimage.distance_transform_edt(np.isnan(sinogram), return_distances=False, return_indices=True)
    return sinogram[*nearest].astype(float)


def _repeats_halfway(views: Array) -> bool:
    """Whether the second half may be the first seen from behind. A mirrored view has the same power spectrum."""
    spectra = np.abs(fft.rfft(views))
    half, quarter = (np.mean((spectra - np.roll(spectra, len(views) // part, axis=0)) ** 2) for part in (2, 4))
    return bool(half < quarter)


def _rotation_centre(views: Array, angles: Array) -> float:
    """The object's centre of mass circles the axis, so each view's is `centre + a cos(angle) + b sin(angle)`.

    That fails if the object leaves the detector, or the views are too few. The middle is then taken.
    """
    places, masses, radians = np.arange(views.shape[1]), views.sum(axis=1), np.deg2rad(angles.astype(float))
    design = np.column_stack([np.ones(len(radians)), np.cos(radians), np.sin(radians)])
    is_whole = masses.std() < _TRUNCATED * masses.mean() and views[:, [0, -1]].mean() < _TRUNCATED * views.mean()
    if not is_whole or np.linalg.matrix_rank(design) < 3:
        return len(places) // 2
    return float(np.clip(np.linalg.lstsq(design, views @ places / masses)[0][0], 0, len(places)))
