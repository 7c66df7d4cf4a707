"""Denoising, by filtering groups of similar patches several times over."""

from typing import Any

import numpy as np
from scipy import fft

from sparsuit._runtime.checks import check_amount, check_finite
from sparsuit._runtime.progress import count_step, counting_steps
from sparsuit._runtime.types import Array
from sparsuit.imaging.channels import Layout, as_image
from sparsuit.imaging.coded_patches import as_patch_atoms, noise_by_coding
from sparsuit.imaging.noise.model import Whitened, whiten
from sparsuit.imaging.prior.tiles import Grouping, Groups, patch_shape_for

# For signals, images and volumes: the groups of the first pass, and of the others. Where patches are small,
# noise misleads the first search, so it stays near.
_GROUPINGS = {
    1: (Grouping(24, 24, 512, 6, 0.05), Grouping(24, 32, 1024, 6, 0.05)),
    2: (Grouping(6, 32, 8, 4, 0.0), Grouping(6, 48, 24, 4, 0.07)),
    3: (Grouping(3, 32, 3, 3, 0.0), Grouping(3, 48, 4, 3, 0.07)),
}
# For each later pass: the share of the removed noise that it gets back, and its ridge over that share's own. The pilot
# has by then fitted some of that noise, so the ridge must be larger.
_PASSES = ((1.0, 0.75), (0.4, 2.5), (0.16, 2.5))
# Patches are matched on the estimate plus this part of that share, which keeps faint detail in view.
_MATCHED_SHARE = 0.25

# Noise that is correlated over more pixels than this is also sought at half the size.
_WIDE = 3.0
_Passes = tuple[tuple[float, float], ...]


def denoise(
    image: Any,
    noise: float | None = None,
    *,
    channel_axis: int | None = None,
    fast: bool = False,
    dictionary: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Array:
    """Remove the noise from a signal, an image or a volume.

    Parameters
    ----------
    image : array
        A signal, an image or a volume, real or complex, perhaps with channels, in any units.
    noise : float, optional
        The standard deviation of white noise. By default the noise is estimated, and it may then depend on
        brightness, differ between channels, and be correlated between neighbors.
    channel_axis : int, optional
        The axis of the colours or bands. By default, beside two or more sides, a last or else a first of up to 4.
    fast : bool
        Stop after two passes of four. That nearly halves the time, and costs 0.2 to 0.9 dB, the more for strong noise.
    dictionary : array (n_atoms, side * side) or a fitted DictionaryLearner, optional
        Code each channel's patches by these atoms instead. That suits images like those that they were learned from.
    n_jobs : int, optional
        Threads; by default all the cores.
    progress : bool
        Count the passes at a terminal, once the work has taken a second.

    Returns
    -------
    array
        In double precision, with the image's shape and units.

    See Also
    --------
    estimate_noise, inpaint, reconstruct

    References
    ----------
    Herbreteau and Kervrann, *Linear Combinations of Patches are Unreasonably Effective for Single-Image Denoising*,
    IEEE Transactions on Image Processing 33 (2024), 4600-4613.

    Examples
    --------
    >>> disc = 100.0 * (np.hypot(*np.ogrid[-40:40, -40:40]) < 25)
    >>> noisy = disc + 20 * np.random.default_rng(0).standard_normal(disc.shape)
    >>> float(np.std(denoise(noisy) - disc)) < 5
    True
    """
    channels, layout, whitened = analysed(image, noise, channel_axis)
    if dictionary is not None:
        atoms = as_patch_atoms(dictionary, layout.sides)
        noises = [noise_by_coding(plane, atoms, n_jobs) for plane in whitened.planes]
        whitened.subtract(np.reshape(noises, whitened.planes.shape), channels)
    elif len(whitened.planes):
        with counting_steps(progress):
            whitened.subtract(_noise_in(whitened, _PASSES[:1] if fast else _PASSES, n_jobs), channels)
    return layout.join(channels)


def estimate_noise(image: Any, *, channel_axis: int | None = None) -> float:
    """The size of the noise that `denoise` finds.

    Parameters
    ----------
    image : array
        A signal, an image or a volume, real or complex, perhaps with channels, in any units.
    channel_axis : int, optional
        The axis of the colours or bands, as for `denoise`.

    Returns
    -------
    float
        Its standard deviation in the image's units, as a mean over the pixels and the noisy channels.
    """
    return analysed(image, None, channel_axis)[2].deviation * (np.sqrt(2) if np.iscomplexobj(image) else 1)


def analysed(image: Any, noise: float | None, channel_axis: int | None) -> tuple[Array, Layout, Whitened]:
    """The image's channels and their layout, and its noise."""
    array, layout = as_image(image, channel_axis)
    check_finite("image", array)
    # The real and imaginary parts share a complex pixel's noise.
    deviation = None if noise is None else check_amount("noise", noise) / np.sqrt(1 + np.iscomplexobj(array))
    channels = layout.split(array).astype(np.float64, order="C")
    block_shape = patch_shape_for(_GROUPINGS[len(layout.sides)][0].side, layout.sides)
    return channels, layout, whiten(channels, block_shape, deviation)


def _noise_in(whitened: Whitened, passes: _Passes, n_jobs: int | None) -> Array:
    """Drop each group's small singular values. Then, in each pass, filter by Wiener's rule with the last estimate."""
    noisy, lead = whitened.planes, slice(whitened.n_leading)
    covariances = [each.covariance() for each in whitened.spectra]
    first, later = _GROUPINGS[noisy.ndim - 1]
    groups = Groups(noisy[lead], first, n_jobs=n_jobs)
    noise = groups.noise_in(noisy, groups.noise_edge, n_steps=3, covariances=covariances)
    count_step()
    for index, (share, strength) in enumerate(passes):
        estimate = noisy - noise
        if index % 2 == 0:
            guide = estimate[lead] + _MATCHED_SHARE * share * noise[lead]
            groups = Groups(guide, later, shift=index + 2, n_jobs=n_jobs)
        ridge = strength * share**2 * groups.size
        more = groups.noise_in(estimate + share * noise, ridge, pilot=estimate, covariances=covariances)
        noise *= 1 - share
        noise += more
        count_step()
    if max(each.area for each in whitened.spectra) > _WIDE and min(noisy.shape[1:]) >= 8 * first.side:
        return _with_coarse_noise(whitened, noise, passes, n_jobs)
    return noise


def _with_coarse_noise(whitened: Whitened, noise: Array, passes: _Passes, n_jobs: int | None) -> Array:
    """A patch cannot see blotches that are larger than itself. Find those in the image at half its size."""
    sides, axes = noise.shape[1:], range(1, noise.ndim)
    lower = (slice(None), *(slice(side // 2) for side in sides))
    spectra = [each.lower_half() for each in whitened.spectra]
    ratios = [new.variances.mean() / old.variances.mean() for new, old in zip(spectra, whitened.spectra, strict=True)]
    levels = np.sqrt(ratios, dtype=np.float32).reshape(-1, *(1,) * len(sides))
    halved = fft.idctn(fft.dctn(whitened.planes, axes=axes, norm="ortho")[lower], axes=axes, norm="ortho") / levels
    coarse = levels * _noise_in(whitened._replace(planes=halved, spectra=spectra), passes, n_jobs)

    cosines = fft.dctn(noise, axes=axes, norm="ortho")
    frequencies = np.sqrt(sum(np.ix_(*(np.linspace(0, 1, side // 2) ** 2 for side in sides))))
    trust = np.clip(2 - 2 * frequencies, 0, 1)  # a sudden hand-over would ring
    cosines[lower] += trust * (fft.dctn(coarse, axes=axes, norm="ortho") - cosines[lower])
    return fft.idctn(cosines, axes=axes, norm="ortho")
