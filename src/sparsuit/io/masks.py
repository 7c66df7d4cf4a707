"""Which pixels a mask marks, as paint programs save it."""

from pathlib import Path

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.io.headings import are_whole
from sparsuit.io.images import read_picture
from sparsuit.io.photos import as_rgb
from sparsuit.io.picture import Picture
from sparsuit.io.volumes import on_grid_of

# A mask with only levels below this would look black, so they are the labels of a segmentation.
_MOST_LABELS = 64


def read_mask(path: Path, picture: Picture) -> Array:
    """True at each pixel of the picture that is to be filled. One mask can serve every image of a stack."""
    marks, shape = _marks(path, on_grid_of(as_rgb(read_picture(path)), picture, path)), picture.colours.shape[:-1]
    is_marked_side = [axis in "YX" for axis in picture.axes.removesuffix("S")]
    for is_own in [True] * len(shape), [axis in "ZYX" for axis in picture.axes.removesuffix("S")], is_marked_side:
        if marks.shape == tuple(np.compress(is_own, shape)):
            return np.broadcast_to(marks.reshape(np.where(is_own, shape, 1)), shape)
    raise ValueError(f"{path} is {marks.shape}, but the image is {shape}")


def _marks(path: Path, mask: Picture) -> Array:
    """What shows as bright. Where all that shows is of one shade, the smaller part: the strokes, or the holes."""
    brightness = mask.colours.max(axis=-1)
    if mask.opacity is None or np.ptp(mask.opacity) == 0:
        holds_labels = brightness.max() < _MOST_LABELS and are_whole(brightness)
        return brightness > (0 if holds_labels else brightness.max() / 2)
    shows = mask.opacity > mask.opacity.max() / 2
    is_bright = shows & (brightness > max(brightness[shows].max() / 2, mask.opacity.max() / 8))
    if is_bright.any() and (shows & ~is_bright).any():
        return is_bright
    are_strokes = shows.mean() < 0.5
    if are_strokes == is_bright.any():  # bright strokes on a clear layer, or clear holes in a dark one
        return shows if are_strokes else ~shows
    raise ValueError(
        f"{path} is {'white' if is_bright.any() else 'black'} in part and transparent in the rest, and either could "
        "be the part to fill; save it as white on black, with white where pixels are to be filled"
    )
