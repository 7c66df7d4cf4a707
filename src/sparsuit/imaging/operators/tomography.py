"""Parallel-beam tomography, by Joseph's method: a ray is interpolated linearly across each row or column it meets."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from sparsuit._runtime.checks import as_numbers, check_count, check_finite
from sparsuit._runtime.compiler.jit import kernel
from sparsuit._runtime.types import Array
from sparsuit.imaging.operators.flat import on_vectors
from sparsuit.structures.graphs import check_shape


def tomography(
    shape: Sequence[int], angles: Any, *, n_detectors: int | None = None, centre: float | None = None
) -> LinearOperator:
    """Line integrals of an image, as a sinogram (n_angles, n_detectors). It is scikit-image's `radon(image).T`.

    Parameters
    ----------
    shape : (height, width)
        The image turns about its pixel (height // 2, width // 2).
    angles : array (n_angles,)
        In degrees. At 0, the columns are summed.
    n_detectors : int, optional
        Each is a pixel wide. By default, enough to cover the image's diagonal.
    centre : float, optional
        The detector that lies behind the axis of rotation. By default, `n_detectors // 2`.

    Returns
    -------
    LinearOperator (n_angles * n_detectors, n_pixels)
        Lengths are in pixels.
    """
    shape, angles = check_shape(shape), as_numbers("angles", angles, ndims=(1,))
    check_finite("angles", angles)
    if len(shape) != 2 or not len(angles):
        raise ValueError(f"tomography needs an image of two sides and an angle, not {shape} and {len(angles)}")
    diagonal = math.ceil(math.hypot(*shape))
    n_detectors = check_count("n_detectors", diagonal if n_detectors is None else n_detectors)
    centre = float(n_detectors // 2 if centre is None else centre)
    if not 0 <= centre <= n_detectors:
        raise ValueError(f"centre must lie among the {n_detectors} detectors, not at {centre}")
    # Spare detectors catch every pixel, so the kernel checks no bounds.
    margin, radians = diagonal // 2 + 3, np.deg2rad(angles.astype(np.float64))
    wide, real = (len(angles), n_detectors + 2 * margin), np.s_[:, margin : margin + n_detectors]

    def forward(image: Array) -> Array:
        sinogram = np.zeros(wide)
        _project(np.require(image, requirements="W"), sinogram, radians, centre + margin, False)
        return sinogram[real]

    def adjoint(values: Array) -> Array:
        image, sinogram = np.zeros(shape), np.zeros(wide)
        sinogram[real] = values
        _project(image, sinogram, radians, centre + margin, True)
        return image

    return on_vectors(forward, adjoint, shape, (len(angles), n_detectors))


@kernel
def _project(image: Array, sinogram: Array, radians: Array, centre: float, is_adjoint: bool) -> None:
    """A pixel's shadow is a triangle of area 1, which reaches `max(|cos|, |sin|)` to each side."""
    height, width = image.shape
    for view in range(len(radians)):
        cos, sin, detectors = math.cos(radians[view]), math.sin(radians[view]), sinogram[view]
        peak = 1 / max(abs(cos), abs(sin))
        for row in range(height):
            first, pixels = centre - (row - height // 2) * sin - (width // 2) * cos, image[row]
            for column in range(width):
                place = first + column * cos
                left = np.uint32(place)
                right = left + np.uint32(1)
                to_left = max(peak - (place - left) * peak * peak, 0.0)
                to_right = max(peak - (right - place) * peak * peak, 0.0)
                if is_adjoint:
                    pixels[column] += to_left * detectors[left] + to_right * detectors[right]
                else:
                    detectors[left] += to_left * pixels[column]
                    detectors[right] += to_right * pixels[column]
