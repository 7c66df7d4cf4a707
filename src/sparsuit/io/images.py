"""Image files, read and written with their depth, their geometry and their colour profile."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sparsuit._runtime.checks import as_numbers
from sparsuit._runtime.types import Array
from sparsuit.io.formats import reading, suffix_of
from sparsuit.io.photos import as_rgb, read_photo, write_photo
from sparsuit.io.picture import Picture, rounded
from sparsuit.io.volumes import read_nifti, read_tiff, write_nifti, write_tiff
from sparsuit.io.write import atomic

_TIFF_SUFFIXES = ".tif", ".tiff"
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", *_TIFF_SUFFIXES, ".bmp", ".pgm", ".ppm", ".gif", ".webp", ".nii", ".nii.gz")


def read_image(path: str | Path) -> Array:
    """Read an image's pixels as they are stored, turned upright.

    Parameters
    ----------
    path : str or Path
        The file.

    Returns
    -------
    array (height, width), with a last axis for any colours and opacity
        In the file's own type. A TIFF stack has its own axes first. A NIfTI volume has its axes in the file's order.
    """
    return as_rgb(read_picture(Path(path))).pixels


def write_image(path: str | Path, pixels: Any, dtype: Any = None, *, like: str | Path | None = None) -> None:
    """Write an image, atomically.

    Parameters
    ----------
    path : str or Path
        Its suffix gives the format. A `.npy` file keeps the values as they are.
    pixels : array
        Laid out as `read_image` gives them.
    dtype : data type, optional
        The values are rounded and clipped to it. By default it is that of `like`, or else `uint8`.
    like : str or Path, optional
        An image of the same shape, whose depth, geometry and colour profile are kept.
    """
    pixels = as_numbers("pixels", pixels, ndims=range(1, 8))
    model = Picture.of(pixels, has_opacity=True) if like is None else as_rgb(read_picture(Path(like)))
    if model.pixels.shape != pixels.shape:
        raise ValueError(f"the pixels have shape {pixels.shape}, but {like} has {model.pixels.shape}")
    usual = np.uint8 if like is None else model.pixels.dtype
    write_picture(Path(path), replace(model, pixels=pixels), usual if dtype is None else dtype)


def read_picture(path: Path) -> Picture:
    suffix = suffix_of(path)
    with reading(path):
        if suffix == ".npy":
            return Picture.of(as_numbers(str(path), np.load(path, allow_pickle=False), ndims=range(1, 8)))
        return (read_tiff if suffix in _TIFF_SUFFIXES else read_nifti if suffix == ".nii" else read_photo)(path)


def write_picture(path: Path, picture: Picture, dtype: Any) -> None:
    suffix = suffix_of(path)
    with atomic(path) as scratch:
        if suffix == ".npy":
            np.save(scratch, picture.pixels)
            return
        picture = replace(picture, pixels=rounded(picture.pixels, dtype))
        if suffix in _TIFF_SUFFIXES:
            write_tiff(scratch, picture)
        elif suffix == ".nii":
            write_nifti(scratch, as_rgb(picture))
        else:
            write_photo(scratch, picture, path)
