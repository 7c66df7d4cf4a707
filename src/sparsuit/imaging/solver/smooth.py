"""An image's long waves, which patches are too small to see. In cosines, the gradient's energy is diagonal."""

import functools

import numpy as np
from scipy import fft

from sparsuit._runtime.norms import energy_of
from sparsuit._runtime.types import Array
from sparsuit.imaging.channels import Layout
from sparsuit.imaging.solver.measurements import Fit, Measurements
from sparsuit.imaging.solver.priors import Prior

# The penalty on the gradient, over the operator's mean gain. Ten times more or less makes little difference.
_PENALTY = 0.005
_STEPS, _PROBE_STEPS = 12, 8
# The squared frequencies, in radians, of waves of about 200, 30 and 14 pixels.
_LONGEST, _LONG, _SHORT = 0.001, 0.05, 0.2
# An operator is blind if it loses this share of the energy of random long waves.
_BLIND = 0.04
# Slopes below this share of the level are flattened, and steeper ones count for ever less, as edges.
_GENTLE = 0.1


def smooth_fit(data: Measurements, layout: Layout, start: Array | None = None, n_steps: int = _STEPS) -> Fit:
    """The plain estimate, and the start of the others: least squares with a penalty on the gradient.

    Steps are taken mostly along long waves, so the first few fill even wide gaps.
    """
    weight, favours = _PENALTY * data.mean_gain, 1 / (_squared_frequencies(layout.sides) + _LONG)

    def penalty(image: Array) -> Array:
        return layout.join(_gradient_adjoint(weight * _gradient(layout.split(image)))).ravel()

    flat = np.full(np.prod(layout.shape), data.level(), complex if data.is_complex else float)
    return data.fit(
        flat, flat if start is None else start, penalty, n_steps, functools.partial(_filtered_image, layout, favours)
    )


def is_blind(data: Measurements, layout: Layout, is_outside: Array) -> bool:
    """Whether some long waves leave hardly a trace, as in tomography from a limited angle."""
    white = np.random.default_rng(0).standard_normal(layout.shape)
    gains = (_squared_frequencies(layout.sides) + _LONG) ** -3.0
    gains.flat[0] = 0
    waves = np.where(is_outside, 0, _filtered_image(layout, gains, white))
    found = smooth_fit(data.of(waves), layout, n_steps=_PROBE_STEPS).image
    # Any blur is blind to the image's rim.
    middle = slice(None), *(slice(side // 10, side - side // 10) for side in layout.sides)
    lost, given = (layout.split(np.where(is_outside, 0, each))[middle] for each in (found - waves, waves))
    return energy_of(lost) > _BLIND * energy_of(given)


def with_long_waves_fitted(data: Measurements, layout: Layout, image: Array) -> Array:
    """Where an operator weakens long waves, as a gradient does, the rounds are too few to correct them."""
    squares = _squared_frequencies(layout.sides)
    gains = 1 / (squares + _LONGEST) / (1 + squares / _LONG) ** 3
    return data.fit(image, image, np.zeros_like, _PROBE_STEPS, functools.partial(_filtered_image, layout, gains)).image


def flattening(layout: Layout) -> Prior:
    """A change to the long waves that takes out gentle slopes and spares edges, by solving Poisson's equation."""
    squares = _squared_frequencies(layout.sides)
    gains = 2 / (squares + _LONGEST) / (1 + squares / _SHORT)

    def change(image: Array, level: float) -> Array:
        slopes = _gradient(layout.split(image))
        slopes /= np.maximum(np.sum(slopes**2, axis=(0, 1)) / (_GENTLE * level) ** 2, 1)
        return -layout.join(_filtered(_gradient_adjoint(slopes), gains)).ravel()

    return change


@functools.lru_cache(8)
def _squared_frequencies(sides: tuple[int, ...]) -> Array:
    """The eigenvalues of `_gradient_adjoint(_gradient(x))`."""
    return np.asarray(sum(np.ix_(*(2 - 2 * np.cos(np.pi * np.arange(side) / side) for side in sides))))


def _filtered(channels: Array, gains: Array) -> Array:
    axes = tuple(range(1, channels.ndim))
    return fft.idctn(fft.dctn(channels, axes=axes) * gains, axes=axes, overwrite_x=True)


def _filtered_image(layout: Layout, gains: Array, image: Array) -> Array:
    return layout.join(_filtered(layout.split(image), gains)).ravel()


def _gradient(channels: Array) -> Array:
    """(n_sides, n_channels, *sides), with 0 at each far border."""
    slopes = np.zeros((channels.ndim - 1, *channels.shape))
    for axis, slope in enumerate(slopes, start=1):
        along = channels.swapaxes(0, axis)
        np.subtract(along[1:], along[:-1], out=slope.swapaxes(0, axis)[:-1])
    return slopes


def _gradient_adjoint(slopes: Array) -> Array:
    channels = -slopes.sum(axis=0)
    for axis, slope in enumerate(slopes, start=1):
        channels.swapaxes(0, axis)[1:] += slope.swapaxes(0, axis)[:-1]
    return channels
