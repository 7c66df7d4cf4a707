"""What a lens and a sensor do: blur, coarse pixels, and one colour at each pixel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import fft, signal
from scipy.sparse.linalg import LinearOperator

from sparsuit._runtime.checks import as_numbers, check_count, check_finite
from sparsuit._runtime.types import Array
from sparsuit.imaging.operators.flat import on_vectors, placed
from sparsuit.structures.graphs import check_shape


def blur(shape: Sequence[int], kernel: Any) -> LinearOperator:
    """`scipy.signal.convolve(image, kernel, "valid")`: nothing is presumed of what lies beyond the borders.

    So the blurred image is the smaller, by the kernel's size less one. `deblur` takes care of that.

    Parameters
    ----------
    shape : tuple of int
        The image's, in pixels.
    kernel : array
        The point spread function, with as many axes as the image.

    Returns
    -------
    LinearOperator (n_blurred_pixels, n_pixels)
        It acts on pixels in C order.
    """
    return downsampling(shape, 1, kernel)


def downsampling(shape: Sequence[int], factor: int, kernel: Any = None) -> LinearOperator:
    """The mean of each block of `factor` pixels a side, after a `blur` by the kernel, if there is one.

    Parameters
    ----------
    shape : tuple of int
        The image's, in pixels.
    factor : int
        The side of a block.
    kernel : array, optional
        A blur that comes first, in the fine pixels.

    Returns
    -------
    LinearOperator (n_blocks, n_pixels)
        It acts on pixels in C order.
    """
    shape, factor = check_shape(shape), check_count("factor", factor)
    block = np.full((factor,) * len(shape), float(factor) ** -len(shape))
    whole = block if kernel is None else signal.convolve(as_kernel(kernel, len(shape)), block)
    if np.greater(whole.shape, shape).any():
        raise ValueError(f"each measurement spans {whole.shape} pixels, but the image has only {shape}")
    valid = tuple(slice(width - 1, side, factor) for width, side in zip(whole.shape, shape, strict=True))
    measured = tuple(len(range(part.start, part.stop, factor)) for part in valid)
    if kernel is None:
        return _block_means(shape, factor)
    # A circular convolution wraps only into the part that is cut off.
    sizes, inside = tuple(fft.next_fast_len(side, real=True) for side in shape), tuple(map(slice, shape))
    axes = tuple(range(len(shape)))
    gains = fft.rfftn(whole, sizes, axes)
    back_gains = gains.conj()

    def forward(image: Array) -> Array:
        return fft.irfftn(fft.rfftn(image, sizes, axes) * gains, sizes, axes, overwrite_x=True)[valid]

    def adjoint(values: Array) -> Array:
        return fft.irfftn(fft.rfftn(placed(values, valid, sizes)) * back_gains, sizes, axes, overwrite_x=True)[inside]

    return on_vectors(forward, adjoint, shape, measured)


def _block_means(shape: tuple[int, ...], factor: int) -> LinearOperator:
    """With no kernel, sums along each axis in turn are far quicker than a Fourier transform."""
    measured, weight = tuple(side // factor for side in shape), float(factor) ** -len(shape)
    covered = tuple(slice(side * factor) for side in measured)

    def forward(image: Array) -> Array:
        sums = image[covered]
        for axis in range(len(shape)):
            along = sums.swapaxes(0, axis)
            sums = np.asarray(sum(along[first::factor] for first in range(factor))).swapaxes(0, axis)
        return weight * sums

    def adjoint(values: Array) -> Array:
        spread = weight * values
        for axis in reversed(range(len(shape))):
            spread = np.repeat(spread, factor, axis)
        return placed(spread, covered, shape)

    return on_vectors(forward, adjoint, shape, measured)


def as_kernel(kernel: Any, n_sides: int) -> Array:
    kernel = as_numbers("kernel", kernel, ndims=(n_sides,))
    check_finite("kernel", kernel)
    if np.iscomplexobj(kernel) or not kernel.any():
        raise ValueError("kernel must be real, and not all zero")
    return kernel.astype(np.float64)


def mosaic(shape: Sequence[int], pattern: str = "RGGB") -> LinearOperator:
    """A Bayer sensor, which measures one colour of each pixel.

    Parameters
    ----------
    shape : (height, width, 3)
        The image's.
    pattern : str
        The colours of the top left 2 x 2 pixels, row by row.

    Returns
    -------
    LinearOperator (height * width, 3 * height * width)
        It acts on pixels in C order.
    """
    shape = check_shape(shape)
    if len(shape) != 3 or shape[2] != 3:
        raise ValueError(f"shape must be (height, width, 3), not {shape}")
    if not isinstance(pattern, str) or len(pattern) != 4 or set(pattern.upper()) != set("RGB"):
        raise ValueError(f"pattern must be four letters with each of R, G and B, such as RGGB, not {pattern!r}")
    colours = np.reshape(["RGB".index(letter) for letter in pattern.upper()], (2, 2))
    rows, columns = np.indices(shape[:2]).reshape(2, -1)
    places, n = np.ravel_multi_index((rows, columns, colours[rows % 2, columns % 2]), shape), 3 * len(rows)

    def forward(pixels: Array) -> Array:
        return pixels[places]

    return on_vectors(forward, lambda values: placed(values, places, n), (n,), places.shape)
