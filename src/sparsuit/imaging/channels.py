"""Any image as real channels, (n_channels, *sides), and back."""

from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from sparsuit._runtime.checks import as_numbers
from sparsuit._runtime.shapes import split_shape
from sparsuit._runtime.types import Array

# So many differences between neighbors fix the principal axes well.
_DIFFERENCES = 1 << 16
# In pixels. From 2 to 5 do alike on a brain scan.
_PHASE_WIDTH = 3.0


class Layout(NamedTuple):
    """Where an image's channels are. Sides of length 1 are left out."""

    shape: tuple[int, ...]
    channel_axis: int | None
    sides: tuple[int, ...]

    @classmethod
    def of(cls, shape: tuple[int, ...], channel_axis: int | None) -> Layout:
        if channel_axis is None:
            is_last, is_first = (len(split_shape(each)[0]) < len(shape) for each in (shape, shape[::-1]))
            axis = len(shape) - 1 if is_last else 0 if is_first else None
        elif isinstance(channel_axis, int | np.integer) and -len(shape) <= channel_axis < len(shape):
            axis = int(channel_axis) % len(shape)
        else:
            raise ValueError(f"channel_axis must be one of the axes of shape {shape}, not {channel_axis!r}")
        sides = tuple(side for at, side in enumerate(shape) if at != axis and side > 1)
        if len(sides) > 3 or 0 in shape:
            raise ValueError(f"an image must have pixels, and at most three sides besides its channels, not {shape}")
        return cls(shape, axis, sides or (1,))

    def split(self, image: Array) -> Array:
        """A complex image's real parts come first, and then its imaginary parts."""
        image = image.reshape(self.shape)
        channels = (image if self.channel_axis is None else np.moveaxis(image, self.channel_axis, 0)).reshape(
            -1, *self.sides
        )
        return np.concatenate([channels.real, channels.imag]) if np.iscomplexobj(image) else channels

    def join(self, channels: Array) -> Array:
        count = 1 if self.channel_axis is None else self.shape[self.channel_axis]
        channels = channels[:count] + 1j * channels[count:] if len(channels) > count else channels
        if self.channel_axis is None:
            return channels.reshape(self.shape)
        return np.moveaxis(channels.reshape(count, *np.delete(self.shape, self.channel_axis)), 0, self.channel_axis)

    def contrast(self, image: Array) -> float:
        """The root of the channels' mean variance."""
        return float(np.sqrt(np.mean([np.var(channel) for channel in self.split(image)])))

    def smooth_phase(self, image: Array) -> Array:
        """Of magnitude 1. Divided by it, a complex image is nearly real, and its patches are more alike."""
        widths = [0 if axis == self.channel_axis else _PHASE_WIDTH for axis in range(len(self.shape))]
        return np.exp(1j * np.angle(ndimage.gaussian_filter(image.reshape(self.shape), widths)))


def as_image(image: Any, channel_axis: int | None) -> tuple[Array, Layout]:
    array = as_numbers("image", image, ndims=(1, 2, 3, 4))
    if not isinstance(array, np.ndarray):
        raise ValueError("image must be a dense array; call its toarray()")
    return array, Layout.of(array.shape, channel_axis)


def principal_axes(channels: Array) -> tuple[Array, Array]:
    """Orthonormal rows along which the channels' details are uncorrelated, and each one's variance, largest first.

    For a photograph these are its brightness and two tints.
    """
    if len(channels) == 1:
        return np.ones((1, 1), np.float32), np.ones(1)
    flat = channels.reshape(len(channels), -1)
    places = np.arange(0, flat.shape[1], flat.shape[1] // _DIFFERENCES + 1)
    # Across a patch, not a pixel, so that the image outweighs its noise.
    details = (flat[:, places] - flat[:, (places + 4) % flat.shape[1]]).astype(np.float64)
    variances, axes = np.linalg.eigh(details @ details.T / (2 * len(places)))
    return axes.T[::-1].astype(np.float32), variances[::-1]


def mixed(axes: Array, channels: Array) -> Array:
    """`axes @ channels`, at each pixel."""
    return channels if axes.shape == (1, 1) else np.tensordot(axes, channels, 1)


def n_leading(variances: Array) -> int:
    """The planes that patches are matched on. Fainter ones would add more noise than they tell."""
    return int(np.count_nonzero(variances[:3] >= variances[0] / 4))
