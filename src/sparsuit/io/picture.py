"""An image file's pixels, with all that must be written back beside them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sparsuit._runtime.shapes import split_shape
from sparsuit._runtime.types import Array

# Fewer slices than a patch is deep are treated one by one.
_LEAST_DEPTH = 4


@dataclass(frozen=True, eq=False)
class Picture:
    """
    Attributes
    ----------
    pixels : array
    axes : str
        A letter for each: Z, Y and X for space, and a last S for colours or bands. Along any other axis, such as
        time, lie separate images.
    has_opacity : bool
        Whether the last of the colours is that.
    is_cmyk : bool
    profile : bytes, optional
        The ICC colour profile.
    dpi : (float, float), optional
    no_data : float, optional
        The value that stands for a missing pixel.
    details : dict
        What only the file's own format can hold, under that format's name.
    """

    pixels: Array
    axes: str
    has_opacity: bool = False
    is_cmyk: bool = False
    profile: bytes | None = None
    dpi: tuple[float, float] | None = None
    no_data: float | None = None
    details: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, pixels: Array, *, has_opacity: bool = False) -> Picture:
        """With the axes that `imaging` assumes."""
        sides, _ = split_shape(pixels.shape)
        axes = ("Q" * len(sides) + "ZYX")[-len(sides) :] + "S" * (len(sides) < pixels.ndim)
        return cls(pixels, axes, has_opacity and axes.endswith("S") and pixels.shape[-1] in (2, 4))

    @property
    def colours(self) -> Array:
        """Always with a last axis for them, and without opacity."""
        pixels = self.pixels if self.axes.endswith("S") else self.pixels[..., None]
        return pixels[..., :-1] if self.has_opacity else pixels

    @property
    def is_missing(self) -> Array:
        """For each of `colours`."""
        return np.isnan(self.colours) | (self.colours == self.no_data if self.no_data is not None else False)

    @property
    def opacity(self) -> Array | None:
        return self.pixels[..., -1] if self.has_opacity else None

    def with_colours(self, colours: Array, *, keeps_opacity: bool = True) -> Picture:
        if self.has_opacity and keeps_opacity:
            return replace(self, pixels=np.concatenate([colours, self.pixels[..., -1:]], axis=-1))
        if colours.shape[-1] == 1 and (self.has_opacity or not self.axes.endswith("S")):
            return replace(self, pixels=colours[..., 0], axes=self.axes.removesuffix("S"), has_opacity=False)
        return replace(self, pixels=colours, has_opacity=False)

    def parts(self) -> list[tuple[Any, ...]]:
        """An index into `colours` for each image or volume that stands alone. Each keeps the last axis."""
        sides = self.colours.shape[:-1]
        is_joint = [
            axis in "YX" or (axis == "Z" and side >= _LEAST_DEPTH) for axis, side in zip(self.axes, sides, strict=False)
        ]
        counts = [1 if joint else side for joint, side in zip(is_joint, sides, strict=True)]
        return [
            tuple(slice(None) if joint else at for joint, at in zip(is_joint, place, strict=True))
            for place in np.ndindex(*counts)
        ]

    def enlarged(self, factor: int) -> Picture:
        """With each pixel of its `parts` repeated, and the resolution raised to match."""
        tiff = self.details.get("tiff", {})
        if "nifti" in self.details or tiff.get("extratags") or b"<OME" in tiff.get("description", b""):
            raise ValueError("an enlarged NIfTI, GeoTIFF or OME image would lose its place in space; save it as .npy")
        if "Z" in self.axes and b"ImageJ" in tiff.get("description", b""):
            raise ValueError("an enlarged ImageJ volume would lose the spacing of its slices; save it as .npy")
        pixels = self.pixels
        for axis, index in enumerate(self.parts()[0]):
            pixels = np.repeat(pixels, factor, axis) if isinstance(index, slice) else pixels
        details = self.details | (
            {"tiff": tiff | {"resolution": np.multiply(tiff["resolution"], factor)}} if tiff else {}
        )
        dpi = self.dpi and (self.dpi[0] * factor, self.dpi[1] * factor)
        return replace(self, pixels=pixels, dpi=dpi, details=details)


def rounded(pixels: Array, dtype: Any) -> Array:
    """The nearest values that `dtype` holds."""
    if np.dtype(dtype).kind not in "iu" or pixels.dtype == dtype:
        return pixels.astype(dtype, copy=False)
    limits = np.iinfo(dtype)
    highest = limits.max if limits.bits < 64 else np.nextafter(float(limits.max), 0)  # float64 rounds it up
    return np.clip(np.rint(pixels.astype(np.float64)), limits.min, highest).astype(dtype)
