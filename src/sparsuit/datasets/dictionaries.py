"""Measurement matrices and dictionaries."""

import math
from typing import Any

import numpy as np

from sparsuit._runtime.checks import check_choice
from sparsuit._runtime.types import Array

MATRIX_KINDS = ("gaussian", "correlated", "offset", "ill-conditioned", "binary")


def gaussian_matrix(n_measurements: int, n_features: int, *, random_state: Any = 0) -> Array:
    """Gaussian entries, with each row scaled to unit norm, as in the StructOMP paper.

    Parameters
    ----------
    n_measurements : int
        The number of rows.
    n_features : int
        The number of columns.
    random_state : int or numpy.random.Generator
        The seed. The same one gives the same result.

    Returns
    -------
    array (n_measurements, n_features)
        The matrix.
    """
    matrix = np.random.default_rng(random_state).standard_normal((n_measurements, n_features))
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def measurement_matrix(n_measurements: int, n_features: int, kind: str, *, random_state: Any = 0) -> Array:
    """A random matrix of a kind that troubles solvers.

    Parameters
    ----------
    n_measurements : int
        The number of rows.
    n_features : int
        The number of columns.
    kind : str
        One of `MATRIX_KINDS`. "gaussian" has standard normal entries. In "correlated", neighboring columns have a
        correlation of 0.8. In "offset", entries have a mean of 1. In "ill-conditioned", singular values fall by a
        factor of 1000. In "binary", entries are 0 or 1.
    random_state : int or numpy.random.Generator
        The seed. The same one gives the same result.

    Returns
    -------
    array (n_measurements, n_features)
        The matrix.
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
    """A dictionary of cosines on square patches.

    Parameters
    ----------
    side : int
        Of a patch, in pixels.
    n_frequencies : int
        Along each axis.
    n_axes : int
        1 for signals, 2 for images and 3 for volumes.

    Returns
    -------
    array (side ** n_axes, n_frequencies ** n_axes)
        Columns of unit norm. The first is constant, and the others have a mean of zero.
    """
    waves = np.cos(np.outer(np.arange(side), np.arange(n_frequencies)) * math.pi / n_frequencies)
    waves[:, 1:] -= waves[:, 1:].mean(axis=0)
    waves /= np.linalg.norm(waves, axis=0)
    dictionary = waves
    for _ in range(n_axes - 1):
        dictionary = np.kron(dictionary, waves)
    return dictionary
