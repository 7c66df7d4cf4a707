"""Noise whose level varies across the field, as in parallel MRI or after flat-fielding."""

import numpy as np
from scipy import ndimage

from sparsuit._runtime.types import Array
from sparsuit.imaging.noise.blocks import Blocks

# A block is taken for pure noise if its lower half of frequencies has under this many times the upper half's energy.
# The test ignores the block's size, so the sizes of those that pass are not biased.
_WHITE = 1.4
# A hot pixel is white too, but gives its block over this many times the median energy.
_HOT = 25.0
# The level can be followed only if this share of the blocks pass, and this many.
_LEAST_SHARE, _FEWEST = 0.15, 60
# The level is smoothed over this many blocks' sides.
_WIDTH = 1.5
# Fine texture can raise the variance by nearly this ratio, so a field that varies less is taken as even.
_ALIKE = 4.0


def noise_field(blocks: Blocks, block_shape: tuple[int, ...], sides: tuple[int, ...]) -> Array | None:
    """The noise's deviation at each pixel, in any units; or None if it is even, or cannot be told."""
    if blocks.cosines.shape[1] < 2:
        return None
    lower, upper = (np.mean(half**2, axis=1) for half in np.array_split(blocks.cosines.astype(float), 2, axis=1))
    is_noise = (lower < _WHITE * upper) & (lower > 0)
    is_noise &= upper < _HOT * np.median(upper)
    if np.count_nonzero(is_noise) < max(_LEAST_SHARE * len(lower), _FEWEST):
        return None
    logs, grid = np.log((lower + upper)[is_noise]), np.floor_divide(sides, block_shape)
    cells = np.ravel_multi_index(np.minimum(blocks.centres[is_noise] // block_shape, grid - 1).T, grid)
    totals, counts = (
        np.bincount(cells, each, grid.prod()).reshape(grid) for each in (logs - logs.mean(), np.ones(len(logs)))
    )
    # Where no block passes, a far wider mean takes over.
    total, count = (
        ndimage.gaussian_filter(each, _WIDTH) + 0.05 * ndimage.gaussian_filter(each, 4 * _WIDTH)
        for each in (totals, counts)
    )
    field = total / (count + 1e-6)
    if np.ptp(np.quantile(field.ravel()[cells], [0.05, 0.95])) < np.log(_ALIKE):
        return None
    return ndimage.zoom(
        np.exp(field / 2, dtype=np.float32), np.divide(sides, grid), order=1, mode="nearest", grid_mode=True
    )
