"""Ready measurement operators. Each takes the pixels in C order."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import fft
from scipy.sparse.linalg import LinearOperator

from sparsuit._runtime.checks import check_count
from sparsuit._runtime.types import Array
from sparsuit.structures.graphs import check_shape


def random_sampling(shape: int | Sequence[int], n_measurements: int, *, random_state: Any = 0) -> LinearOperator:
    """Random signs, a cosine transform, and a random choice of its rows: a fast stand-in for a Gaussian matrix."""
    n, rng = math.prod(check_shape(shape)), np.random.default_rng(random_state)
    if check_count("n_measurements", n_measurements) > n:
        raise ValueError(f"n_measurements is {n_measurements}, but there are only {n} pixels")
    # The shuffle spreads a compact blob over all frequencies.
    order, signs, rows = (rng.permutation(n), rng.choice([-1.0, 1.0], n), np.sort(rng.permutation(n)[:n_measurements]))
    back = np.argsort(order)

    def forward(pixels: Array) -> Array:
        return fft.dct(pixels.ravel()[order] * signs, norm="ortho", overwrite_x=True)[rows]

    def adjoint(values: Array) -> Array:
        return (fft.idct(_scatter(values, rows, n), norm="ortho", overwrite_x=True) * signs)[back]

    return LinearOperator((n_measurements, n), forward, adjoint, dtype=np.float64)


def fourier_sampling(mask: Any) -> LinearOperator:
    """The orthonormal Fourier transform where `mask` is true: `fftshift(fftn(image, norm="ortho"))[mask]`.

    The mask has the image's shape, with frequency zero at its centre.
    """
    mask = np.asarray(mask)
    if mask.ndim == 0 or not np.isin(mask, (0, 1)).all() or not mask.any():
        raise ValueError("mask must be an array of true and false, with at least one true")
    rows = fft.fftshift(np.arange(mask.size).reshape(mask.shape))[mask.astype(bool)]

    def forward(pixels: Array) -> Array:
        return fft.fftn(pixels.reshape(mask.shape), norm="ortho").ravel()[rows]

    def adjoint(values: Array) -> Array:
        return fft.ifftn(_scatter(values, rows, mask.size).reshape(mask.shape), norm="ortho", overwrite_x=True).ravel()

    return LinearOperator((len(rows), mask.size), forward, adjoint, dtype=np.complex128)


def variable_density_mask(shape: Sequence[int], share: float, *, random_state: Any = 0) -> Array:
    """A mask for `fourier_sampling` with this share of the frequencies: all of the lowest, and ever fewer above."""
    sides = check_shape(shape)
    if not 0 < share <= 1:
        raise ValueError(f"share must be above 0 and at most 1, not {share}")
    axes = np.meshgrid(*(fft.fftshift(fft.fftfreq(side)) for side in sides), indexing="ij", sparse=True)
    keys = sum(axis**2 for axis in axes) * np.random.default_rng(random_state).random(sides)
    return keys <= np.quantile(keys, share)


def _scatter(values: Array, rows: Array, n: int) -> Array:
    full = np.zeros(n, np.result_type(values, float))
    full[rows] = values.ravel()
    return full
