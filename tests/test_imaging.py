import numpy as np
import pytest
import pywt.data
from numpy.testing import assert_allclose, assert_array_equal

from sparsuit import WaveletTree, imaging
from sparsuit.imaging.wavelets.filters import join, split
from sparsuit.imaging.wavelets.transform import WaveletTransform
from sparsuit.metrics import relative_error

CAMERA = pywt.data.camera().reshape(128, 4, 128, 4).mean(axis=(1, 3))
COLOUR = np.stack([CAMERA, 0.8 * CAMERA + 20, 0.5 * CAMERA], axis=-1)[:60, 30:101]
VOLUME = 200.0 * (np.sum((np.indices((20, 24, 18)) - 10) ** 2, axis=0) < 50)


def psnr(truth, estimate):
    return 20 * np.log10(255 / np.sqrt(np.mean(np.abs(truth - estimate) ** 2)))


@pytest.mark.parametrize("shape", [(64,), (37,), (21, 40), (3, 50), (9, 12, 7)])
def test_the_wavelet_transform_is_orthonormal_at_any_size(shape, rng):
    transform, image = WaveletTransform(WaveletTree(shape, "db2", level=3)), rng.standard_normal(shape)
    assert np.linalg.norm(transform.analyse(image)) == pytest.approx(np.linalg.norm(image))
    assert_allclose(transform.synthesise(transform.analyse(image)), image, atol=1e-10)


def test_the_wavelet_transform_is_pywavelets_on_even_sides():
    expected = pywt.coeffs_to_array(pywt.wavedec2(CAMERA, "db2", "periodization", 3))[0]
    assert_allclose(WaveletTransform(WaveletTree(CAMERA.shape, "db2", 3)).analyse(CAMERA), expected.ravel(), atol=1e-9)


# Basis pursuit gives 24.6 dB on the first.
@pytest.mark.parametrize(("image", "floor"), [(CAMERA, 31), (CAMERA[:101, :77], 29), (COLOUR, 32), (VOLUME, 24)])
def test_reconstruct_from_random_samples(image, floor):
    A = imaging.random_sampling(image.shape, int(0.3 * image.size))
    assert psnr(image, imaging.reconstruct(A, A @ image.ravel(), image.shape)) > floor


def test_colours_measured_one_by_one():
    A = imaging.random_sampling(COLOUR.shape[:2], 1500)
    assert psnr(COLOUR, imaging.reconstruct(A, A @ COLOUR.reshape(-1, 3), COLOUR.shape)) > 27


@pytest.mark.parametrize("real", [True, False])
def test_reconstruct_from_fourier_samples(real):
    image, mask = (
        CAMERA if real else CAMERA * np.exp(1j * np.linspace(0, 2, 128)),
        imaging.variable_density_mask(CAMERA.shape, 0.3),
    )
    A, y = imaging.fourier_sampling(mask), np.fft.fftshift(np.fft.fft2(image, norm="ortho"))[mask]
    zero_filled = (A.H @ y).reshape(image.shape)
    assert psnr(image, imaging.reconstruct(A, y, image.shape, real=real)) > psnr(image, zero_filled) + 3


def test_reconstruct_says_when_shapes_disagree():
    with pytest.raises(ValueError, match=r"do not fit an image of shape \(8, 9\)"):
        imaging.reconstruct(imaging.random_sampling(64, 20), np.ones(20), (8, 9))


@pytest.mark.parametrize("image", [CAMERA, COLOUR, VOLUME, np.tile(CAMERA[60], 20)])
def test_denoise_finds_the_noise_and_removes_much_of_it(image, rng):
    noisy = image + 20 * rng.standard_normal(image.shape)
    assert imaging.estimate_noise(noisy) == pytest.approx(20, rel=0.12)
    assert psnr(image, imaging.denoise(noisy)) > psnr(image, noisy) + 4


@pytest.mark.parametrize("image", [np.full((20, 20), 7, np.uint8), np.ones((1, 1)), np.ones((3, 2))])
def test_denoise_leaves_flat_and_tiny_images(image):
    assert_allclose(imaging.denoise(image), image)


@pytest.mark.parametrize("image", [CAMERA, COLOUR])
def test_inpaint_keeps_what_is_known(image, rng):
    observed = rng.random(image.shape[:2]) < 0.5
    filled = imaging.inpaint(np.where(observed.T, image.T, np.nan).T)
    assert_array_equal(filled, imaging.inpaint(image, observed=observed))
    assert_array_equal(filled[observed], image[observed])
    assert psnr(image, filled) > 27


def test_inpaint_fills_a_hole_far_larger_than_a_patch():
    ramp, observed = np.add.outer(np.arange(100.0), np.arange(90.0)), np.ones((100, 90), bool)
    observed[30:70, 25:65] = False
    assert relative_error(ramp[~observed], imaging.inpaint(ramp, observed=observed)[~observed]) < 0.1


def test_inpaint_needs_something_to_fill_from():
    with pytest.raises(ValueError, match="no pixel is observed"):
        imaging.inpaint(np.full((9, 9), np.nan))


@pytest.mark.parametrize("wavelet", ["haar", "sym4", "coif3"])
@pytest.mark.parametrize("shape", [(2,), (40,), (6, 32), (4, 22, 2)])
@pytest.mark.parametrize("turn", [1, 1 + 2j])
def test_the_filters_are_those_of_pywavelets(rng, wavelet, shape, turn):
    values, filters = rng.standard_normal(shape) * turn, np.array(pywt.Wavelet(wavelet).filter_bank[:2])
    for axis in range(len(shape)):
        halves = split(values, filters, axis)
        assert_allclose(halves, pywt.dwt(values, wavelet, "periodization", axis), atol=1e-12)
        assert_allclose(join(*halves, filters, axis), values, atol=1e-9)
