"""Images from linear measurements."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator

from sparsuit._runtime.blas import serial_blas
from sparsuit._runtime.checks import as_numbers, check_amount, check_finite, dense
from sparsuit._runtime.chunks import thread_count
from sparsuit._runtime.operators import Operator
from sparsuit._runtime.progress import counting_steps
from sparsuit._runtime.types import Array
from sparsuit.imaging.channels import Layout
from sparsuit.imaging.solver.choice import Wishes
from sparsuit.imaging.solver.outliers import without_outliers
from sparsuit.imaging.solver.priors import from_denoiser
from sparsuit.imaging.solver.problem import ImageProblem, image_problem
from sparsuit.structures.graphs import check_shape

# At this relative error, the image explains no more than half the energy of new measurements.
_FAILED = math.sqrt(0.5)
# With less power than this beyond it, a flat image is exact.
_ROUNDING = 1e-18


class Reconstruction(NamedTuple):
    """What `solve` found.

    Attributes
    ----------
    image : array
        The estimate, in the units that the operator implies.
    noise : float
        The standard deviation of a measurement's noise. Where no measurement is redundant, as in random sampling,
        noise cannot be told from fine detail, and this is only a rough guide.
    held_out_error : float
        The error in predicting measurements that were left out, over that of a flat image. Near 1, little was
        recovered.
    """

    image: Array
    noise: float
    held_out_error: float


def reconstruct(operator: Any, y: Any, shape: Sequence[int], **options: Any) -> Array:
    """Recover an image, a volume or a signal from `y = operator @ image.ravel()`, plus noise.

    This is `solve(operator, y, shape, **options).image`; see `solve` for the options.

    Parameters
    ----------
    operator : operator, array or sparse array, (n_measurements, n_pixels)
        What measured the image.
    y : array
        The measurements, in any shape.
    shape : tuple of int
        The image's, in pixels.
    **options
        As for `solve`.

    Returns
    -------
    array
        The image, with that shape and any channels, in double precision.

    See Also
    --------
    solve : The same, with the noise and an error on measurements that were held out.
    sparsuit.recover : For a signal that is sparse as it stands.

    References
    ----------
    Herbreteau and Kervrann, *Linear Combinations of Patches are Unreasonably Effective for Single-Image Denoising*,
    IEEE Transactions on Image Processing 33 (2024), 4600-4613.

    Examples
    --------
    >>> from sparsuit.imaging import random_sampling
    >>> image = np.add.outer(np.arange(30.0), np.arange(45.0) > 20)
    >>> operator = random_sampling(image.shape, 500)
    >>> float(np.abs(reconstruct(operator, operator @ image.ravel(), image.shape) - image).mean()) < 0.3
    True
    """
    return solve(operator, y, shape, **options).image


def solve(
    operator: Any,
    y: Any,
    shape: Sequence[int],
    *,
    noise: float | None = None,
    real: bool | None = None,
    positive: bool = False,
    weights: Any = None,
    start: Any = None,
    denoiser: Callable[[Array, float], Any] | None = None,
    wavelet: str | None = None,
    channel_axis: int | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Reconstruction:
    """Recover an image, with its measurements' noise and an error on some that were held out.

    It warns if that error is above 0.7, which shows that little was recovered.

    Parameters
    ----------
    operator : operator, array or sparse array, (n_measurements, n_pixels)
        What measured the image. It acts on the pixels in C order.
    y : array
        The measurements, in any shape. With a further last axis for colours, each was measured by the same operator.
    shape : tuple of ints
        Of the image.
    noise : float, optional
        The standard deviation of a measurement's noise. By default it is estimated.
    real : bool, optional
        Whether the image is real. By default, complex measurements decide, and the result may be complex.
    positive : bool
        No pixel is negative, as in tomography.
    weights : array, optional
        For each measurement, a number in proportion to 1 / its noise's variance. With 0 or False, it is ignored.
    start : array, optional
        A first guess. It matters only in what the measurements and the prior leave open.
    denoiser : callable, optional
        `denoiser(image, noise)` replaces the prior. It must remove white noise of that standard deviation.
    wavelet : str, optional
        An orthogonal wavelet of PyWavelets, in which the image is exactly sparse. A tree of its coefficients then
        replaces the prior. That suits only random and Fourier sampling, and takes none of the options above but `real`.
    channel_axis, n_jobs, progress
        As for `denoise`.

    Returns
    -------
    Reconstruction
        The image, the noise, and the held-out error.

    See Also
    --------
    reconstruct : The image alone.
    deblur, enlarge, from_kspace, from_sinogram : These also make the operator.
    """
    problem, n_jobs = image_problem(operator, y, check_shape(shape), weights), thread_count(n_jobs)
    real = _is_real(problem, real, positive)
    with serial_blas(), counting_steps(progress):
        if wavelet is not None:
            if positive or any(each is not None for each in (noise, weights, start, denoiser, channel_axis)):
                raise ValueError("with a wavelet, the only other options are real, n_jobs and progress")
            found = _in_wavelets(problem, wavelet, real is not False)
        else:
            layout = Layout.of(problem.shape, -1 if problem.by_colour else channel_axis)
            wishes = Wishes(
                layout,
                None if denoiser is None else from_denoiser(denoiser, layout.shape, problem.scale),
                real,
                bool(positive),
                None if noise is None else (check_amount("noise", noise) / problem.scale) ** 2,
                None if start is None else _checked_start(start, layout.shape) / problem.scale,
                n_jobs,
            )
            found = _with_prior(problem, wishes)
    if found.held_out_error > _FAILED:
        warnings.warn(
            f"little was recovered: the error on held-out measurements is {found.held_out_error:.0%} of a flat "
            "image's. They may be too few or too noisy, or the operator may not be the one that made them",
            RuntimeWarning,
            stacklevel=2,
        )
    return found


def _with_prior(problem: ImageProblem, wishes: Wishes) -> Reconstruction:
    solved, power = without_outliers(problem, wishes)
    image = solved.image.reshape(problem.shape) * problem.scale
    error = math.sqrt(solved.held_out_error / power) if power > _ROUNDING else 0.0
    return Reconstruction(image, math.sqrt(solved.noise) * problem.scale, error)


def _in_wavelets(problem: ImageProblem, wavelet: str, real: bool) -> Reconstruction:
    from sparsuit.imaging.wavelets.tree import by_wavelet_tree  # it imports all of `recover`

    own, y = problem.by_colour or (problem.operator, problem.y * problem.scale)
    operator = LinearOperator(own.shape, own.forward, own.adjoint, dtype=complex if own.is_complex else float)
    return Reconstruction(*by_wavelet_tree(operator, y, problem.shape, wavelet, real))


def _is_real(problem: ImageProblem, real: bool | None, positive: bool) -> bool | None:
    """None if the measurements must decide. The operator's adjoint is checked too."""
    operator: Operator = problem.operator
    if positive and real is False:
        raise ValueError("positive=True needs a real image")
    if not operator.is_complex or real is False:
        operator.check_adjoint("operator")
        return True if real or positive or not np.iscomplexobj(problem.y) else real
    operator.on_real_unknown().check_adjoint("operator")
    if real or positive:
        return True
    try:
        operator.check_adjoint("operator")
    except ValueError:  # it takes only real images
        return True
    return None


def _checked_start(start: Any, shape: tuple[int, ...]) -> Array:
    array = dense(as_numbers("start", start, ndims=(1, 2, 3, 4)))
    if array.shape not in (shape, (math.prod(shape),)):
        raise ValueError(f"start must have the image's shape {shape}, not {array.shape}")
    check_finite("start", array)
    return array.ravel() + np.float64(0)
