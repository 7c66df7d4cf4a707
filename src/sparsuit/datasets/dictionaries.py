"""Measurement matrices and dictionaries."""

import math
from typing import Any

import numpy as np

from sparsuit._runtime.types import Array


def gaussian_matrix(n_measurements: int, n_features: int, *, random_state: Any = 0) -> Array:
    """Gaussian entries, with each row scaled to unit norm, as in the StructOMP paper."""
    matrix = np.random.default_rng(random_state).standard_normal((n_measurements, n_features))
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def overcomplete_dct(side: int = 8, n_frequencies: int = 16, *, n_axes: int = 2) -> Array:
    """Cosines on square patches: (side ** n_axes, n_frequencies ** n_axes), with columns of unit norm.

    The first is constant and the others have mean zero.
    """
    waves = np.cos(np.outer(np.arange(side), np.arange(n_frequencies)) * math.pi / n_frequencies)
    waves[:, 1:] -= waves[:, 1:].mean(axis=0)
    waves /= np.linalg.norm(waves, axis=0)
    dictionary = waves
    for _ in range(n_axes - 1):
        dictionary = np.kron(dictionary, waves)
    return dictionary
