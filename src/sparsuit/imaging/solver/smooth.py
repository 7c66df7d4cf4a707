"""The plain estimate, and the start of the others: least squares with a penalty on the image's gradient."""

import numpy as np
from scipy import fft

from sparsuit._runtime.types import Array
from sparsuit.imaging.channels import Layout
from sparsuit.imaging.solver.measurements import Fit, Measurements

# The penalty, over the operator's mean gain. Ten times more or less makes no difference to what follows.
_PENALTY = 0.03
_STEPS = 12
# Waves longer than about 30 pixels are all favoured alike. More favour would slow the fit of the rest.
_KNEE = 0.05


def smooth_fit(data: Measurements, layout: Layout) -> Fit:
    """In cosines the penalty is diagonal. Dividing by it lets the first steps fill even wide gaps."""
    axes = tuple(range(1, len(layout.sides) + 1))
    roughness = sum(np.ix_(*(2 - 2 * np.cos(np.pi * np.arange(side) / side) for side in layout.sides)))
    weight, reach = _PENALTY * data.mean_gain, 1 / (roughness + _KNEE)

    def penalty(image: Array) -> Array:
        channels = layout.split(image)
        pull = np.zeros_like(channels)
        for axis in axes:
            slopes = np.diff(channels, axis=axis).swapaxes(0, axis)
            pull.swapaxes(0, axis)[1:] += slopes
            pull.swapaxes(0, axis)[:-1] -= slopes
        return weight * layout.join(pull).ravel()

    def precondition(gradient: Array) -> Array:
        return layout.join(fft.idctn(fft.dctn(layout.split(gradient), axes=axes) * reach, axes=axes)).ravel()

    flat = np.full(np.prod(layout.shape), data.level(), complex if data.is_complex else float)
    return data.fit(flat, flat, penalty, _STEPS, precondition)
