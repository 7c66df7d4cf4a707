"""The traces that JPEG leaves in the pixels. It rounds the cosines of blocks of 8 x 8, counted from the corner."""

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.imaging.noise.blocks import cosine_basis

# Without that rounding, the two densities of `looks_like_jpeg` are within 2% of each other.
_JPEG_DENSITY = 0.94


def looks_like_jpeg(plane: Array) -> bool:
    """Whether its cosines are sparser in those blocks than in blocks that straddle those."""
    if plane.ndim != 2 or min(plane.shape) < 32:
        return False
    height, width = (min((side - 4) // 8, 64) for side in plane.shape)
    top, left = ((side - 4 - 8 * count) // 16 * 8 for side, count in zip(plane.shape, (height, width), strict=True))

    def density(shift: int) -> float:
        part = plane[top + shift :, left + shift :][: 8 * height, : 8 * width]
        cosines = part.reshape(height, 8, width, 8).swapaxes(1, 2).reshape(-1, 64) @ cosine_basis((8, 8))[1:].T
        return float(np.sqrt(np.abs(cosines)).mean())

    return density(0) < _JPEG_DENSITY * density(4)


def rounding_error(plane: Array) -> float:
    """The deviation of JPEG's error. It is smooth within a block, so it shows as jumps between blocks."""
    variances = []
    for lines in plane, plane.T:
        jumps = np.abs(np.diff(lines, 3, axis=0)) / 2  # a step between rows 7 and 8 is in row 6 of these
        variances.append((jumps[6::8].mean() ** 2 - jumps[2::8].mean() ** 2) * np.pi / 4)
    return float(np.sqrt(max(np.mean(variances), 0)))


def jpeg_variance(plane: Array, floor: float) -> float:
    """Of the white noise that is best removed from a JPEG, whose plain parts have this variance at high frequencies.

    With no noise, much of the error is detail that was lost, and half is worth removing. With noise, the rounding
    gathers it into a few large values, which takes half as much again as the error.
    """
    half = rounding_error(plane) ** 2 / 2
    return max(floor, half + 2 * min(floor, half))
