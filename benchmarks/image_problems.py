"""Photographs, and the instruments that measure them."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.sparse import eye_array
from scipy.sparse.linalg import aslinearoperator

from sparsuit import imaging

#: Set12's odd numbers were in view while the methods were made. The even ones were not.
SEEN, UNSEEN = (tuple(f"{number:02}" for number in range(first, 13, 2)) for first in (1, 2))
#: In grey levels of 255. A line integral gets `side / 16` times as much.
NOISES = (1, 4, 12)


class ImageProblem(NamedTuple):
    A: object
    y: np.ndarray
    image: np.ndarray
    noise: float
    positive: bool
    scored: tuple = (...,)  # a blur's outer pixels are hardly measured, so they are not judged

    def psnr(self, estimate):
        return psnr(self.image[self.scored], estimate.reshape(self.image.shape)[self.scored])


def psnr(truth, estimate, peak=255):
    return float(10 * np.log10(peak**2 / np.mean(np.abs(truth - estimate) ** 2)))


def set12(folder, name, side=None):
    """At its own resolution: the middle `side` pixels."""
    image = np.load(folder / "imaging" / "set12.npz")[name].astype(float)
    first = (len(image) - (side or len(image))) // 2
    return image[first : len(image) - first, first : len(image) - first]


def gaussian_kernel(width):
    line = np.exp(-0.5 * (np.arange(-int(3 * width + 0.5), int(3 * width + 0.5) + 1) / width) ** 2)
    return np.outer(line, line) / line.sum() ** 2


def shake_kernel(rng):
    """A hand's path, 13 pixels across."""
    path = np.cumsum(ndimage.gaussian_filter1d(rng.standard_normal((2, 400)), 25), axis=1)
    path = (path - path.min(axis=1, keepdims=True)) / np.ptp(path, axis=1).max() * 11 + 1
    kernel = ndimage.gaussian_filter(np.histogram2d(*path, 13, [(0, 13)] * 2)[0], 0.5)
    return kernel / kernel.sum()


def fourier_lines(side, rng):
    lines = imaging.variable_density_mask((side,), 0.25, random_state=rng)
    return imaging.fourier_sampling(np.broadcast_to(lines, (side, side)))


def radial(side, _):
    angles, radii = np.linspace(0, np.pi, side // 5, endpoint=False)[:, None], np.arange(side) - side / 2
    return imaging.nonuniform_sampling((side, side), np.stack([radii * np.cos(angles), radii * np.sin(angles)], -1))


def some_pixels(side, rng):
    return aslinearoperator(eye_array(side**2, format="csr")[np.flatnonzero(rng.random(side**2) < 0.3)])


INSTRUMENTS = {
    "20% at random": lambda side, rng: imaging.random_sampling(side**2, side**2 // 5, random_state=rng),
    "25% of Fourier points": lambda side, rng: imaging.fourier_sampling(
        imaging.variable_density_mask((side, side), 0.25, random_state=rng)
    ),
    "25% of Fourier lines": fourier_lines,
    "Radial Fourier": radial,
    "Gaussian blur": lambda side, _: imaging.blur((side, side), gaussian_kernel(1.6)),
    "Shake blur": lambda side, rng: imaging.blur((side, side), shake_kernel(rng)),
    "Enlarging 2 times": lambda side, _: imaging.downsampling((side, side), 2),
    "Enlarging 4 times": lambda side, _: imaging.downsampling((side, side), 4),
    "Tomography, 30 views": lambda side, _: imaging.tomography((side, side), np.arange(0, 180, 6)),
    "Tomography, 120 degrees": lambda side, _: imaging.tomography((side, side), np.arange(0, 120, 2)),
    "30% of the pixels": some_pixels,
}


def measure(image, instrument, noise, seed):
    rng, side = np.random.default_rng(seed), len(image)
    A, is_tomography = INSTRUMENTS[instrument](side, rng), instrument.startswith("Tomography")
    noise *= side / 16 if is_tomography else 1
    y = A @ image.ravel()
    errors = rng.standard_normal((2, len(y)))
    y = y + noise * ((errors[0] + 1j * errors[1]) / np.sqrt(2) if np.iscomplexobj(y) else errors[0])
    return ImageProblem(A, y, image, noise, is_tomography, np.s_[6:-6, 6:-6] if "blur" in instrument else (...,))


def scratches(shape, rng):
    """Observed pixels, less straight scratches that are three wide."""
    rows, columns = np.indices(shape)
    observed = np.ones(shape, bool)
    for angle, row, column in rng.random((12, 3)) * [np.pi, *shape]:
        observed &= np.abs((rows - row) * np.cos(angle) + (columns - column) * np.sin(angle)) > 1.5
    return observed


def holes(shape, rng):
    """Observed pixels, less a square of 12 in each tile of 48."""
    observed = np.ones(shape, bool)
    for corner in np.indices(np.array(shape) // 48).reshape(2, -1).T * 48:
        row, column = corner + rng.integers(4, 32, 2)
        observed[row : row + 12, column : column + 12] = False
    return observed


GAPS = {"Half missing": lambda shape, rng: rng.random(shape) < 0.5, "Scratches": scratches, "Holes": holes}
