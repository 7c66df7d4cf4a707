"""Measurement matrices and dictionaries."""

import math
from typing import Any

import numpy as np

from sparsuit._runtime.checks import check_choice
from sparsuit._runtime.types import Array

MATRIX_KINDS = ("gaussian", "correlated", "offset", "ill-conditioned", "binary")


def gaussian_matrix(n_measurements: int, n_features: int, *, random_state: Any = 0) -> Array:
    """Gaussian entries, with each row scaled to unit norm, as in the StructOMP paper."""
    matrix = np.random.default_rng(random_state).standard_normal((n_measurements, n_features))
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def measurement_matrix(n_measurements: int, n_features: int, kind: str, *, random_state: Any = 0) -> Array:
    """A random matrix of one of the `MATRIX_KINDS`, most of which trouble solvers.

    "correlated": neighboring columns have correlation 0.8. "offset": entries have mean 1.
    "ill-conditioned": singular values fall by a factor of 1000. "binary": entries are 0 or 1.
    """
    check_choice("kind", kind, MATRIX_KINDS)
    matrix = np.random.default_rng(random_state).standard_normal((n_measurements, n_features))
    if kind == "correlated":
        for column in range(1, n_features):
            matrix[:, column] = 0.8 * matrix[:, column - 1] + 0.6 * matrix[:, column]
    elif kind == "ill-conditioned":
        left, values, right = np.linalg.svd(matrix, full_matrices=False)
        return left * np.geomspace(1, 1e-3, len(values)) @ right
    return (matrix > 0) + 0.0 if kind == "binary" else matrix + (kind == "offset")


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
