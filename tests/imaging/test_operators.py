"""One contract for every ready operator, and each against its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from scipy.sparse.linalg import LinearOperator

from sparsuit import imaging

SHAPE, RNG = (14, 19), np.random.default_rng(0)
MASK, KERNEL = RNG.random(SHAPE) < 0.4, RNG.random((3, 4))
MAPS = RNG.standard_normal((3, *SHAPE)) + 1j * RNG.standard_normal((3, *SHAPE))
FREQUENCIES = RNG.uniform(-7, 7, (5, 6, 2))


def centred_transform(coils):
    axes = 1, 2
    return np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(coils, axes), axes=axes, norm="ortho"), axes)


def direct_transform(image):
    places = (np.indices(SHAPE).reshape(2, -1).T - np.array(SHAPE) // 2) / SHAPE
    waves = np.exp(-2j * np.pi * FREQUENCIES.reshape(-1, 2) @ places.T) / np.sqrt(image.size)
    return (MAPS * image).reshape(3, -1) @ waves.T


def block_means(image):
    return image[:12, :18].reshape(4, 3, 6, 3).mean(axis=(1, 3))


def bayer(image):
    raw = image[..., 1].copy()
    raw[::2, 1::2], raw[1::2, ::2] = image[::2, 1::2, 2], image[1::2, ::2, 0]
    return raw


OPERATORS = {
    "random": (lambda: imaging.random_sampling(SHAPE, 50), SHAPE, None),
    "fourier": (
        lambda: imaging.fourier_sampling(MASK),
        SHAPE,
        lambda x: np.fft.fftshift(np.fft.fft2(x, norm="ortho"))[MASK],
    ),
    "fourier line": (
        lambda: imaging.fourier_sampling(MASK[0]),
        (19,),
        lambda x: np.fft.fftshift(np.fft.fft(x, norm="ortho"))[MASK[0]],
    ),
    "coils": (lambda: imaging.coil_sampling(MASK, MAPS), SHAPE, lambda x: centred_transform(MAPS * x)[:, MASK]),
    "coil lines": (
        lambda: imaging.coil_sampling(MASK[0], MAPS),
        SHAPE,
        lambda x: centred_transform(MAPS * x)[..., MASK[0]],
    ),
    "non-uniform": (lambda: imaging.nonuniform_sampling(SHAPE, FREQUENCIES, MAPS), SHAPE, direct_transform),
    "blur": (lambda: imaging.blur(SHAPE, KERNEL), SHAPE, lambda x: signal.convolve(x, KERNEL, "valid")),
    "downsampling": (lambda: imaging.downsampling(SHAPE, 3), SHAPE, block_means),
    "both": (
        lambda: imaging.downsampling((14, 21), 3, KERNEL),
        (14, 21),
        lambda x: block_means(signal.convolve(x, KERNEL, "valid")),
    ),
    "mosaic": (lambda: imaging.mosaic((*SHAPE, 3), "gbrg"), (*SHAPE, 3), bayer),
    "tomography": (lambda: imaging.tomography(SHAPE, [0, 17, 45, 90, 200], n_detectors=9, centre=1.3), SHAPE, None),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_the_contract(name, rng):
    make, shape, definition = OPERATORS[name]
    A = make()
    x, y = (rng.standard_normal(side) + 1j * rng.standard_normal(side) for side in A.shape[::-1])
    x.flags.writeable = y.flags.writeable = False
    assert isinstance(A, LinearOperator)
    assert np.vdot(y, A @ x) == pytest.approx(np.vdot(A.H @ y, x), rel=1e-6)
    assert_allclose(A @ x, A @ x.real + 1j * (A @ x.imag), atol=1e-9)
    assert (A @ np.ones(A.shape[1], np.uint8)).dtype == A.dtype
    assert_allclose(A @ np.column_stack([x, 2 * x]), np.outer(A @ x, [1, 2]), atol=1e-9)
    if definition:
        assert_allclose(A @ x, definition(x.reshape(shape)).ravel(), atol=1e-5)


def test_tomography_gives_line_integrals():
    rows, columns = np.indices((64, 64)) - 32
    blob, angles = np.exp(-((columns - 9) ** 2 + (rows + 5) ** 2) / 32), np.arange(0, 360, 25)
    centres = 40 + 9 * np.cos(np.deg2rad(angles)) + 5 * np.sin(np.deg2rad(angles))
    expected = np.sqrt(32 * np.pi) * np.exp(-((np.arange(80) - centres[:, None]) ** 2) / 32)
    assert_allclose(imaging.tomography((64, 64), angles, n_detectors=80) @ blob.ravel(), expected.ravel(), atol=0.06)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: imaging.blur((5, 5), np.ones((7, 3))), "has only"),
        (lambda: imaging.blur((5, 5), np.zeros((3, 3))), "not all zero"),
        (lambda: imaging.mosaic((4, 4, 3), "RGGG"), "four letters"),
        (lambda: imaging.coil_sampling(MASK.T, MAPS), "does not fit"),
        (lambda: imaging.nonuniform_sampling(SHAPE, np.ones((5, 3))), "one number for each side"),
        (lambda: imaging.tomography(SHAPE, [0, np.nan]), "NaN"),
        (lambda: imaging.tomography(SHAPE, [0], centre=99), "among the"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
