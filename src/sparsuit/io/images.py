"""Image files, one or a folder at a time."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from sparsuit._runtime.types import Array
from sparsuit.io.table import Table, check_fits
from sparsuit.io.write import atomic

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".gif", ".webp")


def read_image(path: str | Path) -> Array:
    """The pixels as stored, turned upright: (height, width), with a last axis for any colours and opacity."""
    with Image.open(path) as file:
        if getattr(file, "n_frames", 1) > 1 and file.format != "MPO":
            raise ValueError(f"{path} holds several frames; save each as a file of its own")
        image = ImageOps.exif_transpose(file)
    if image.mode not in ("L", "LA", "RGB", "RGBA", "F") and not image.mode.startswith("I"):
        image = image.convert("L" if image.mode == "1" else "RGBA" if image.has_transparency_data else "RGB")
    pixels = np.asarray(image)
    return (
        pixels.astype(np.uint16) if image.mode.startswith("I") and 0 <= pixels.min() <= pixels.max() < 2**16 else pixels
    )


def write_image(path: str | Path, pixels: Any, dtype: Any = np.uint8) -> None:
    """Round and clip to `dtype`, and write atomically. A `.npy` file keeps the values as they are."""
    with atomic(path) as scratch:
        if scratch.suffix == ".npy":
            np.save(scratch, pixels)
            return
        if np.dtype(dtype).kind in "iu":
            pixels = np.clip(np.rint(pixels), np.iinfo(dtype).min, np.iinfo(dtype).max)
        if dtype != np.uint8 and scratch.suffix not in (
            (".png", ".pgm", ".tif", ".tiff") if dtype == np.uint16 else (".tif", ".tiff")
        ):
            raise ValueError(f"{path} cannot hold {np.dtype(dtype)} pixels; use .tif or .npy")
        Image.fromarray(np.asarray(pixels, dtype)).save(
            scratch, None, **({"quality": 95} if "jp" in scratch.suffix else {})
        )


def read_folder(folder: Path) -> Table:
    """One row of grey levels, from 0 to 255, for each image. Subfolders' names are the text column "folder"."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    paths = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")]
    if not paths:
        raise ValueError(f"{folder} holds no images ({', '.join(IMAGE_SUFFIXES)})")
    with Image.open(paths[0]) as first:
        check_fits(folder, (len(paths), *first.size))
    images = [_grey(path) for path in paths]
    size, n_alike = Counter(image.size for image in images).most_common(1)[0]
    check_fits(folder, (len(paths), *size))
    values = np.array(
        [np.asarray(image.resize(size, Image.Resampling.BILINEAR)).ravel() for image in images], np.float64
    )
    notes = [f"skipped {len(files) - len(paths)} file(s) that are not images"] if len(files) > len(paths) else []
    notes += [f"resized {len(paths) - n_alike} image(s) to {size[0]} x {size[1]}"] if n_alike < len(paths) else []
    places = [path.relative_to(folder) for path in paths]
    parents = np.array([place.parent.as_posix() for place in places])
    text = {"folder": parents} if len(set(parents)) > 1 else {}
    return Table(values, [place.as_posix() for place in places], None, text, notes, size[::-1])


def _grey(path: Path) -> Image.Image:
    try:
        pixels = read_image(path)
    except OSError as error:
        raise ValueError(f"{path} cannot be read as an image: {error}") from None
    return Image.fromarray(pixels / np.float32(257) if pixels.dtype == np.uint16 else pixels).convert("F")
