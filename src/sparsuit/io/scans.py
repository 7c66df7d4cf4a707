"""Arrays whose axes are an instrument's own: k-space, sinograms and kernels."""

import math
from pathlib import Path

import numpy as np

from sparsuit._runtime.checks import dense
from sparsuit._runtime.types import Array
from sparsuit.io.cubes import Cube
from sparsuit.io.formats import reading, suffix_of
from sparsuit.io.read import read_stored


def read_array(source: str | Path) -> Array:
    """The numbers of any file that holds a table, a cube or an image, or of BART's `.cfl`, without axes of length 1."""
    if suffix_of(Path(source)) == ".cfl":
        return _read_cfl(Path(source)).squeeze()
    stored = read_stored(source)
    if not isinstance(stored, Cube) and stored.text:
        raise ValueError(f"{source} must hold only numbers, but has text in {next(iter(stored.text))}")
    return np.array(dense(stored.values)).squeeze()


def _read_cfl(path: Path) -> Array:
    with reading(path):
        shape = [int(side) for side in path.with_suffix(".hdr").read_text().splitlines()[1].split()]
        if path.stat().st_size != 8 * math.prod(shape):
            raise ValueError(f"{path} does not hold the {math.prod(shape)} complex numbers that its header names")
        return np.fromfile(path, "<c8").reshape(shape, order="F")
