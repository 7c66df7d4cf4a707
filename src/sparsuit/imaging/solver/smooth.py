"""An image's long waves, which patches are too small to see. In cosines, the gradient's energy is diagonal."""

import functools

import numpy as np
from scipy import fft, ndimage

from sparsuit._runtime.norms import energy_of
from sparsuit._runtime.types import Array
from sparsuit.imaging.channels import Layout
from sparsuit.imaging.operators.flat import placed
from sparsuit.imaging.solver.measurements import Fit, Measurements
from sparsuit.imaging.solver.priors import Prior

# The penalty on the gradient, over the operator's mean gain. Ten times more or less makes little difference.
_PENALTY = 0.005
# Of conjugate gradients. The fit is only a start, and the probe only a yes or no.
_STEPS, _PROBE_STEPS = 12, 8
# The squared frequencies, in radians, of waves of about 200, 30 and 14 pixels.
_LONGEST, _LONG, _SHORT = 0.001, 0.05, 0.2
# An operator is blind if it loses this share of the energy of random long waves, and sees that part this faintly.
_LOST, _FAINT = 0.005, 0.2
# A hole of this side is wider than the first patches.
_WIDE_HOLE = 11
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
    gains = (1 + _squared_frequencies(layout.sides) / _LONG) ** -3.0
    gains.flat[0] = 0
    waves = np.where(is_outside, 0, _filtered_image(layout, gains, white))
    found = smooth_fit(probe := data.of(waves), layout, n_steps=_PROBE_STEPS).image
    error = np.where(is_outside, 0, found - waves)
    middle = slice(None), *(slice(side // 10, side - side // 10) for side in layout.sides)  # any blur loses the rim
    inner = placed(layout.split(error)[middle], middle, layout.split(error).shape)
    if energy_of(_filtered(inner, gains)) <= _LOST * energy_of(layout.split(waves)[middle]):
        return False
    lost = _filtered_image(layout, gains, error)
    # Too few measurements also lose long waves, but they do see them.
    return energy_of(data.forward(lost)) * energy_of(waves) < _FAINT * energy_of(probe.y) * energy_of(lost)


def has_wide_hole(layout: Layout, is_missing: Array) -> bool:
    deep = is_missing.any() and ndimage.minimum_filter(
        layout.split(is_missing).all(axis=0), _WIDE_HOLE, mode="constant"
    )
    return bool(np.any(deep))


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
