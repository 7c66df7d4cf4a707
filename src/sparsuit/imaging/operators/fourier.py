"""Samples of a cosine or Fourier transform, as in compressive sensing, MRI and radio astronomy."""

import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import fft
from scipy.sparse.linalg import LinearOperator

from sparsuit._runtime.checks import as_numbers, check_count, check_finite
from sparsuit._runtime.types import Array
from sparsuit.imaging.operators.flat import on_vectors, placed
from sparsuit.structures.graphs import check_shape

# The non-uniform transform's relative error: below any scanner's noise.
_TOLERANCE = 1e-7


def random_sampling(shape: int | Sequence[int], n_measurements: int, *, random_state: Any = 0) -> LinearOperator:
    """Random signs, a cosine transform, and a random choice of its rows: a fast stand-in for a Gaussian matrix.

    Parameters
    ----------
    shape : tuple of int
        The image's, in pixels.
    n_measurements : int
        At most the number of pixels.
    random_state : int or numpy.random.Generator
        The seed. The same one gives the same result.

    Returns
    -------
    LinearOperator (n_measurements, n_pixels)
        Its rows are orthonormal.
    """
    n, rng = math.prod(check_shape(shape)), np.random.default_rng(random_state)
    if check_count("n_measurements", n_measurements) > n:
        raise ValueError(f"n_measurements is {n_measurements}, but there are only {n} pixels")
    # The shuffle spreads a compact blob over all frequencies.
    order, signs, rows = (rng.permutation(n), rng.choice([-1.0, 1.0], n), np.sort(rng.permutation(n)[:n_measurements]))
    back = np.argsort(order)

    def forward(pixels: Array) -> Array:
        return fft.dct(pixels[order] * signs, norm="ortho", overwrite_x=True)[rows]

    def adjoint(values: Array) -> Array:
        return (fft.idct(placed(values, rows, n), norm="ortho", overwrite_x=True) * signs)[back]

    return on_vectors(forward, adjoint, (n,), (n_measurements,))


def fourier_sampling(mask: Any) -> LinearOperator:
    """The orthonormal Fourier transform where `mask` is true: `fftshift(fftn(image, norm="ortho"))[mask]`.

    The mask has the image's shape, with frequency zero at its centre. For a scanner's data, see `coil_sampling`.

    Parameters
    ----------
    mask : array of bool
        The frequencies that were measured.

    Returns
    -------
    LinearOperator (n_sampled, n_pixels)
        Complex. It acts on pixels in C order.
    """
    mask = _as_mask(mask)
    return _cartesian(mask, np.ones((1,) * (mask.ndim + 1)), 1.0)


def coil_sampling(mask: Any, maps: Any = None) -> LinearOperator:
    """Cartesian MRI: `kspace[:, mask]`, where `kspace = fftshift(fftn(ifftshift(maps * image), norm="ortho"))`.

    Parameters
    ----------
    mask : array of bool
        The frequencies that were measured. It is broadcast to the image's shape, so a vector marks whole columns.
    maps : array (n_coils, *shape), optional
        Each coil's sensitivity. By default there is one even coil, and `mask` gives the shape.

    Returns
    -------
    LinearOperator (n_coils * n_sampled, n_pixels)
        Complex. Its output has all of the first coil's samples, then the second's, and so on.
    """
    mask = _as_mask(mask)
    maps = _as_maps(maps, mask.shape if maps is None else np.shape(maps)[1:])
    try:
        mask = np.broadcast_to(mask, maps.shape[1:])
    except ValueError:
        raise ValueError(f"a mask of shape {mask.shape} does not fit maps (n_coils, *shape) of {maps.shape}") from None
    # Moving the image's origin to its centre turns each frequency's phase.
    turns = sum((at - side // 2) * (side // 2) / side for at, side in zip(np.nonzero(mask), mask.shape, strict=True))
    return _cartesian(mask, maps, np.exp(2j * np.pi * turns))


def _cartesian(mask: Array, maps: Array, phases: Array | float) -> LinearOperator:
    """The axis with the fewest measured lines is transformed first, so that the others need only those lines."""
    samples = [(at - side // 2) % side for at, side in zip(np.nonzero(mask), mask.shape, strict=True)]
    first = int(np.argmin([len(np.unique(at)) / side for at, side in zip(samples, mask.shape, strict=True)]))
    lines, samples[first] = np.unique(samples[first], return_inverse=True)
    on_lines, others = (*(slice(None),) * (first + 1), lines), [1 + at for at in range(mask.ndim) if at != first]
    whole = (len(maps), *mask.shape)
    reduced = (*whole[: first + 1], len(lines), *whole[first + 2 :])
    rows = np.ravel_multi_index((np.arange(len(maps))[:, None], *samples), reduced)
    conjugates, back_phases = maps.conj(), np.conj(phases)

    def forward(image: Array) -> Array:
        spectra = fft.fft(maps * image, axis=first + 1, norm="ortho", overwrite_x=True).take(lines, first + 1)
        return fft.fftn(spectra, axes=others, norm="ortho", overwrite_x=True).ravel()[rows] * phases

    def adjoint(values: Array) -> Array:
        spectra = placed(values * back_phases, rows, math.prod(reduced)).reshape(reduced)
        spectra = placed(fft.ifftn(spectra, axes=others, norm="ortho", overwrite_x=True), on_lines, whole)
        images = fft.ifft(spectra, axis=first + 1, norm="ortho", overwrite_x=True)
        images *= conjugates
        return images.sum(axis=0)

    return on_vectors(forward, adjoint, mask.shape, rows.shape, np.complex128)


def nonuniform_sampling(shape: Sequence[int], frequencies: Any, maps: Any = None) -> LinearOperator:
    """`coil_sampling` at any frequencies, such as those of radial or spiral scans. It needs the `nufft` extra.

    Parameters
    ----------
    shape : tuple of one to three ints
        The image's, in pixels.
    frequencies : array (..., len(shape))
        In cycles across the image, from `-side / 2` to `side / 2`, as in BART and SigPy.
    maps : array (n_coils, *shape), optional
        Each coil's complex sensitivity. By default there is one even coil.

    Returns
    -------
    LinearOperator (n_coils * n_frequencies, n_pixels)
        Complex. It acts on pixels in C order.
    """
    shape, frequencies = check_shape(shape), as_numbers("frequencies", frequencies, ndims=range(1, 9))
    check_finite("frequencies", frequencies)
    if len(shape) > 3 or frequencies.shape[-1] != len(shape) or np.iscomplexobj(frequencies) or not frequencies.size:
        raise ValueError(
            f"frequencies must be real, with one number for each side of {shape} (at most three) along its last axis, "
            f"but is {frequencies.dtype} {frequencies.shape}"
        )
    try:
        import finufft
    except ImportError:
        raise ImportError('non-uniform sampling needs finufft: pip install "sparsuit[nufft]"') from None
    maps = np.ascontiguousarray(_as_maps(maps, shape) / np.sqrt(math.prod(shape)))
    angles = np.ascontiguousarray((2 * np.pi * frequencies.reshape(-1, len(shape)) / shape).T)
    to_samples, to_image = (
        finufft.Plan(kind, shape, len(maps), _TOLERANCE, sign, nthreads=1) for kind, sign in ((2, -1), (1, 1))
    )
    to_samples.setpts(*angles)
    to_image.setpts(*angles)
    lock = threading.Lock()  # a plan has one workspace

    def forward(image: Array) -> Array:
        with lock:
            return to_samples.execute(maps * image)

    def adjoint(values: Array) -> Array:
        with lock:
            return np.sum(maps.conj() * to_image.execute(values), axis=0)

    return on_vectors(forward, adjoint, shape, (len(maps), angles.shape[1]), np.complex128)


def variable_density_mask(shape: Sequence[int], share: float, *, random_state: Any = 0) -> Array:
    """A mask for `fourier_sampling` with this share of the frequencies: all of the lowest, and ever fewer above.

    Parameters
    ----------
    shape : tuple of int
        The image's, in pixels.
    share : float
        Of the frequencies that are kept, from 0 to 1.
    random_state : int or numpy.random.Generator
        The seed. The same one gives the same result.

    Returns
    -------
    array of bool
        With the image's shape, and frequency zero at its centre.
    """
    sides = check_shape(shape)
    if not 0 < share <= 1:
        raise ValueError(f"share must be above 0 and at most 1, not {share}")
    axes = np.meshgrid(*(fft.fftshift(fft.fftfreq(side)) for side in sides), indexing="ij", sparse=True)
    keys = sum(axis**2 for axis in axes) * np.random.default_rng(random_state).random(sides)
    return keys <= np.quantile(keys, share)


def _as_mask(mask: Any) -> Array:
    mask = np.asarray(mask)
    if mask.ndim == 0 or not np.isin(mask, (0, 1)).all() or not mask.any():
        raise ValueError("mask must be an array of true and false, with at least one true")
    return mask.astype(bool)


def _as_maps(maps: Any, shape: tuple[int, ...]) -> Array:
    maps = np.ones((1, *shape)) if maps is None else as_numbers("maps", maps, ndims=(2, 3, 4))
    if maps.shape[1:] != shape:
        raise ValueError(f"maps must hold an image of shape {shape} for each coil, but its shape is {maps.shape}")
    check_finite("maps", maps)
    return maps.astype(np.complex128, order="C")
