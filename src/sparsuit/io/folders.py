"""A folder of images as a table."""

from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from sparsuit._runtime.memory import check_fits
from sparsuit.io.formats import suffix_of
from sparsuit.io.images import IMAGE_SUFFIXES, read_picture
from sparsuit.io.photos import as_rgb
from sparsuit.io.table import Table

# The shares of red, green and blue in brightness (ITU-R 601).
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def read_folder(folder: Path) -> Table:
    """One row of grey levels, from 0 to 255, for each image. Subfolders' names are the text column "folder"."""
    files = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    shown = [path for path in files if not any(part.startswith((".", "__MACOSX")) for part in path.parts)]
    places = [path for path in shown if suffix_of(path) in IMAGE_SUFFIXES]
    if not places:
        raise ValueError(f"{folder} holds no images ({', '.join(IMAGE_SUFFIXES)})")
    check_fits(folder, (len(places), *_grey(folder / places[0]).size))
    images = [_grey(folder / place) for place in places]
    size, n_alike = Counter(image.size for image in images).most_common(1)[0]
    check_fits(folder, (len(places), *size))
    resized = (image.resize(size, Image.Resampling.BILINEAR) for image in images)
    values = np.array([np.asarray(image).ravel() for image in resized], np.float64)
    counts = {
        "skipped {} hidden file(s)": len(files) - len(shown),
        "skipped {} file(s) that are not images": len(shown) - len(places),
        f"resized {{}} image(s) to {size[0]} x {size[1]}": len(places) - n_alike,
    }
    notes = [note.format(count) for note, count in counts.items() if count]
    parents = np.array([place.parent.as_posix() for place in places])
    text = {"folder": parents} if len(set(parents)) > 1 else {}
    return Table(values, [place.as_posix() for place in places], None, text, notes, size[::-1])


def _grey(path: Path) -> Image.Image:
    colours = as_rgb(read_picture(path)).colours
    if colours.ndim != 3 or colours.shape[-1] not in (1, 3):
        raise ValueError(f"{path} is a stack or a cube of shape {colours.shape}, and a folder must hold plain images")
    grey = colours @ _LUMA if colours.shape[-1] == 3 else colours[..., 0]
    return Image.fromarray((grey / 257 if colours.dtype == np.uint16 else grey).astype(np.float32))
