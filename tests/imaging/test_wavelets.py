import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose

from sparsuit import WaveletTree, imaging
from sparsuit.imaging.wavelets.filters import join, split
from sparsuit.imaging.wavelets.transform import WaveletTransform
from tests.imaging.pictures import CAMERA, COLOUR, VOLUME, psnr


@pytest.mark.parametrize("shape", [(64,), (37,), (21, 40), (3, 50), (9, 12, 7)])
def test_the_wavelet_transform_is_orthonormal_at_any_size(shape, rng):
    transform, image = WaveletTransform(WaveletTree(shape, "db2", level=3)), rng.standard_normal(shape)
    assert np.linalg.norm(transform.analyse(image)) == pytest.approx(np.linalg.norm(image))
    assert_allclose(transform.synthesise(transform.analyse(image)), image, atol=1e-10)


def test_the_wavelet_transform_is_pywavelets_on_even_sides():
    expected = pywt.coeffs_to_array(pywt.wavedec2(CAMERA, "db2", "periodization", 3))[0]
    assert_allclose(WaveletTransform(WaveletTree(CAMERA.shape, "db2", 3)).analyse(CAMERA), expected.ravel(), atol=1e-9)


@pytest.mark.parametrize("wavelet", ["haar", "sym4", "coif3"])
@pytest.mark.parametrize("shape", [(2,), (40,), (6, 32), (4, 22, 2)])
@pytest.mark.parametrize("turn", [1, 1 + 2j])
def test_the_filters_are_those_of_pywavelets(rng, wavelet, shape, turn):
    values, filters = rng.standard_normal(shape) * turn, np.array(pywt.Wavelet(wavelet).filter_bank[:2])
    for axis in range(len(shape)):
        halves = split(values, filters, axis)
        assert_allclose(halves, pywt.dwt(values, wavelet, "periodization", axis), atol=1e-12)
        assert_allclose(join(*halves, filters, axis), values, atol=1e-9)


def test_an_image_that_is_sparse_in_wavelets_is_recovered_exactly(rng):
    transform = WaveletTransform(WaveletTree((32, 32), "haar", level=3))
    image = np.kron(rng.standard_normal((8, 8)), np.ones((4, 4)))
    A = imaging.random_sampling(image.shape, 300)
    assert np.count_nonzero(np.abs(transform.analyse(image)) > 1e-9) == 64
    assert_allclose(imaging.reconstruct(A, A @ image.ravel(), image.shape, wavelet="haar"), image, atol=1e-3)


# Basis pursuit gives 24.6 dB on the first.
@pytest.mark.parametrize(("image", "floor"), [(CAMERA, 31), (COLOUR, 32), (VOLUME, 24)])
def test_the_tree_on_random_samples(image, floor):
    A = imaging.random_sampling(image.shape, int(0.3 * image.size))
    assert psnr(image, imaging.reconstruct(A, A @ image.ravel(), image.shape, wavelet="sym4")) > floor


def test_the_tree_on_colours_measured_one_by_one():
    A = imaging.random_sampling(COLOUR.shape[:2], 1500)
    assert psnr(COLOUR, imaging.reconstruct(A, A @ COLOUR.reshape(-1, 3), COLOUR.shape, wavelet="sym4")) > 27


def test_the_tree_on_a_complex_image():
    image = CAMERA * np.exp(1j * np.linspace(0, 2, 128))
    A = imaging.fourier_sampling(imaging.variable_density_mask(image.shape, 0.3))
    found = imaging.reconstruct(A, y := A @ image.ravel(), image.shape, wavelet="sym4", real=False)
    assert psnr(image, found) > psnr(image, (A.H @ y).reshape(image.shape)) + 3
