"""Which axis holds an image's colours, and a basis in which they are nearly independent."""

import numpy as np
from scipy import fft

from sparsuit._runtime.types import Array

_MOST_COLOURS = 4


def split_shape(shape: tuple[int, ...]) -> tuple[tuple[int, ...], int]:
    """The sides, and the number of colours."""
    return (shape[:-1], shape[-1]) if len(shape) > 2 and shape[-1] <= _MOST_COLOURS else (shape, 1)


def colour_axes(n_colours: int) -> Array:
    """Orthonormal columns: brightness, then the tints."""
    return fft.dct(np.eye(n_colours), norm="ortho")
