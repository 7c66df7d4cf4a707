"""A basis in which an image's colours are nearly independent."""

import numpy as np
from scipy import fft

from sparsuit._runtime.types import Array


def colour_axes(n_colours: int) -> Array:
    """Orthonormal columns: brightness, then the tints."""
    return fft.dct(np.eye(n_colours), norm="ortho")
