"""Arrays of three or more dimensions, which can be cut into rows in several ways."""

import math
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from sparsuit._runtime.memory import check_fits
from sparsuit._runtime.types import Array
from sparsuit.io.table import Table

Rows = Literal["first", "last", "pixels", "pixels-bands-first"]

# Slices are separate samples if neighbors differ at least this much, as a share of how much distant ones do.
_UNRELATED = 0.5
# Pairs of neighboring slices, spread over the array, so that a large one is not read whole.
_COMPARED_SLICES = 16


class Cube(NamedTuple):
    path: Path
    values: Array
    notes: list[str]
    rows: Rows | None = None  # if the format says what its axes are
    band_names: list[str] | None = None

    def as_table(self, rows: Rows | None) -> Table:
        """A row for each index of the first axis, or of the last; or for each pixel, with the last axis as columns."""
        values, size = self.values, " x ".join(map(str, self.values.shape))
        if rows is None and self._holds_tracks():
            tracks = values[:2].transpose(1, 2, 0).reshape(values.shape[1], -1)
            return Table(tracks, notes=[*self.notes, "read it as points tracked over frames"])
        rows = rows or self.rows or self._evident_rows()
        if rows in ("pixels", "pixels-bands-first"):
            values = values if rows == "pixels" else np.moveaxis(values, 0, -1)
            note = f"read the {size} cube as pixels, row by row, of {values.shape[-1]} bands"
            pixels = values.reshape(-1, values.shape[-1])
            return Table(pixels, None, self.band_names, notes=[*self.notes, note], map_shape=values.shape[:-1])
        slices = values if rows == "first" else np.moveaxis(values, -1, 0)
        note = f"flattened each {slices.shape[1:]} slice of the {size} array to a row (--rows pixels reads a cube)"
        return Table(slices.reshape(len(slices), -1), notes=[*self.notes, note], image_shape=slices.shape[1:])

    def rows_for(self, labels_shape: tuple[int, ...]) -> Rows | None:
        """The one way that gives a row for each of these labels, if there is one."""
        shape, count = self.values.shape, math.prod(labels_shape)
        if self._holds_tracks() and count == shape[1]:
            return None
        if labels_shape == shape[:-1]:
            return "pixels"
        if labels_shape == shape[1:]:
            return "pixels-bands-first"
        counts: dict[Rows, int] = {"first": shape[0], "last": shape[-1], "pixels": math.prod(shape[:-1])}
        fitting = [rows for rows in counts if counts[rows] == count]
        return fitting[0] if len(fitting) == 1 else None

    def _holds_tracks(self) -> bool:
        """3 x points x frames, in homogeneous coordinates."""
        return self.values.ndim == 3 and len(self.values) == 3 and np.allclose(self.values[2], 1)

    def _evident_rows(self) -> Rows:
        shape = self.values.shape
        if len(shape) > 3 or shape[1] == shape[2] or _has_unrelated_slices(self.values):
            return "first"
        raise ValueError(
            f"{self.path} is {' x '.join(map(str, shape))}, which could be a cube of {shape[0] * shape[1]:,} pixels "
            f"in {shape[2]} bands (--rows pixels), a stack of {shape[0]} images (--rows first), or one of "
            f"{shape[2]} (--rows last); say which"
        )


def _has_unrelated_slices(values: Array) -> bool:
    """The rows of one scene resemble their neighbors. Samples in a stack hardly do."""
    starts = np.unique(np.linspace(0, max(len(values) - 2, 0), _COMPARED_SLICES).astype(int))
    own, following, distant = (values[(starts + gap) % len(values)] + 0.0 for gap in (0, 1, len(values) // 2))
    with np.errstate(all="ignore"):
        return bool(np.nansum(np.abs(own - following) ** 2) >= _UNRELATED * np.nansum(np.abs(own - distant) ** 2))


def read_envi(path: Path) -> Cube:
    """A hyperspectral cube, from the header beside its raw file."""
    from spectral.io import envi

    image = envi.open(str(path))
    image.fid.close()
    check_fits(path, image.shape)
    names = image.metadata.get("wavelength") or image.metadata.get("band names")
    names = names if names and len(names) == image.shape[2] else None
    return Cube(path, np.asarray(image.open_memmap(interleave="bip")), [], "pixels", names)
