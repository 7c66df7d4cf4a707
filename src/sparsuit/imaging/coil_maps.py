"""Coil sensitivities from the fully sampled centre of k-space, by ESPIRiT (Uecker and others, 2014)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from sparsuit._runtime.types import Array

# The side of the centre that is used, at most and at least, and of the kernels. The largest are the paper's.
_CALIBRATION, _LEAST_CALIBRATION, _KERNEL = 24, 6, 6
# Kernels with under this share of the largest singular value are noise.
_SIGNAL = 0.02
# Outside the object, no sensitivities agree with the kernels to within this eigenvalue.
_INSIDE = 0.8
# The maps are smooth, so they are found on a grid of at most this many points, and interpolated.
_GRID_POINTS = 1 << 14


def coil_maps(kspace: Array, mask: Array) -> Array:
    """(n_coils, *shape), of unit norm over the coils, and 0 outside the object."""
    centre, axes = kspace[:, *_full_centre(mask)], tuple(range(1, kspace.ndim))
    kernel_shape = tuple(min(_KERNEL, side // 2) for side in centre.shape[1:])
    windows = np.moveaxis(sliding_window_view(centre, kernel_shape, axes), 0, mask.ndim)
    _, values, kernels = np.linalg.svd(windows.reshape(-1, len(kspace) * np.prod(kernel_shape)), full_matrices=False)
    kernels = kernels[values > _SIGNAL * values[0]].reshape(-1, len(kspace), *kernel_shape)

    grid = tuple(min(side, round(_GRID_POINTS ** (1 / mask.ndim))) for side in mask.shape)
    gram = np.zeros((*grid, len(kspace), len(kspace)), np.complex64)
    for kernel in kernels.astype(np.complex64):
        responses = np.moveaxis(fft.ifftn(kernel, grid, axes, norm="forward"), 0, -1)
        gram += responses[..., :, None] * responses[..., None, :].conj()
    agreements, vectors = np.linalg.eigh(gram / np.prod(kernel_shape))

    # An eigenvector's phase is arbitrary. It is measured against the strongest mix of the coils, which is smooth.
    mix = np.linalg.svd(centre.reshape(len(kspace), -1), full_matrices=False)[0][:, 0]
    maps = vectors[..., -1] * np.exp(-1j * np.angle(vectors[..., -1] @ mix.conj()))[..., None]
    pixels = np.meshgrid(
        *((np.arange(n) - n // 2) * g / n for n, g in zip(mask.shape, grid, strict=True)), indexing="ij"
    )
    agreement, *maps = (
        ndimage.map_coordinates(each, pixels, order=1, mode="grid-wrap")
        for each in (agreements[..., -1], *np.moveaxis(maps, -1, 0))
    )
    return np.array(maps) * (agreement > _INSIDE) / np.maximum(np.linalg.norm(maps, axis=0), 1e-6)


def _full_centre(mask: Array) -> tuple[slice, ...]:
    """A box about frequency zero in which every sample was measured, grown a face at a time."""
    bounds = np.array([[side // 2, side // 2 + 1] for side in mask.shape])
    for _ in range(_CALIBRATION):
        for axis, end in np.ndindex(mask.ndim, 2):
            wider = bounds.copy()
            wider[axis, end] = np.clip(wider[axis, end] + (1 if end else -1), 0, mask.shape[axis])
            if np.ptp(wider[axis]) <= _CALIBRATION and mask[*map(slice, *wider.T, strict=True)].all():
                bounds = wider
    if np.ptp(bounds, axis=1).min() < _LEAST_CALIBRATION:
        raise ValueError(
            f"coil maps need a fully sampled centre of {_LEAST_CALIBRATION} samples a side, in the middle of k-space, "
            f"but it has only {' x '.join(map(str, np.ptp(bounds, axis=1)))}; give the maps"
        )
    return tuple(map(slice, *bounds.T, strict=True))
