import numpy as np
import pytest
import pywt.data
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from sparsuit import imaging
from tests.imaging.pictures import CAMERA, COLOUR, RADII, SMALL, VOLUME, as_jpeg, psnr

PHOTOGRAPH = pywt.data.camera()[64:320, 128:384].astype(float)


@pytest.mark.parametrize(("image", "gain"), [(CAMERA, 8), (COLOUR, 10), (VOLUME, 10), (np.tile(CAMERA[60], 20), 8)])
def test_it_finds_the_noise_and_removes_much_of_it(image, gain, rng):
    noisy = image + 20 * rng.standard_normal(image.shape)
    assert imaging.estimate_noise(noisy) == pytest.approx(20, rel=0.12)
    assert psnr(image, imaging.denoise(noisy)) > psnr(image, noisy) + gain


def test_the_fast_choice_loses_little(rng):
    noisy = CAMERA + 20 * rng.standard_normal(CAMERA.shape)
    assert 0 < psnr(CAMERA, imaging.denoise(noisy)) - psnr(CAMERA, imaging.denoise(noisy, fast=True)) < 0.4


@pytest.mark.parametrize(
    "image",
    [
        np.full((20, 20), 7, np.uint8),
        np.ones((1, 1)),
        np.ones((3, 2)),
        np.arange(3).reshape(1, 1, 3),
        9.0 * (RADII < 20),
    ],
)
def test_flat_tiny_and_drawn_images_are_left(image):
    assert_allclose(imaging.denoise(image), image, atol=1e-9)


def test_seven_by_five(rng):
    noise = rng.standard_normal((7, 5))
    assert 0.5 < imaging.estimate_noise(noise) < 2
    assert imaging.denoise(noise).std() < 0.7 * noise.std()


@pytest.mark.parametrize("noise", [None, 15])
def test_grey_as_colour_is_grey_and_constant_opacity_stays(rng, noise):
    grey = SMALL + 15 * rng.standard_normal(SMALL.shape)
    clean = imaging.denoise(np.dstack([grey, grey, grey, np.full(grey.shape, 255)]), noise)
    assert_allclose(clean[..., :3], np.dstack([imaging.denoise(grey, noise)] * 3), atol=0.5)
    assert_array_equal(clean[..., 3], 255)


def test_a_small_object_on_a_black_ground(rng):
    image = np.zeros((128, 128))
    image[50:75, 40:70] = 100 + 10 * rng.standard_normal((25, 30))
    assert imaging.estimate_noise(image) == pytest.approx(10, rel=0.2)
    assert imaging.denoise(image)[50:75, 40:70].std() < 3


@pytest.mark.parametrize(("peak", "floor"), [(2, 21), (30, 28)])
@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (3.3, 100)])
def test_photon_counts(rng, peak, floor, gain, offset):
    found = (imaging.denoise(gain * rng.poisson(PHOTOGRAPH * peak / 255) + offset) - offset) / gain * 255 / peak
    assert psnr(PHOTOGRAPH, found) > floor
    assert found.mean() == pytest.approx(PHOTOGRAPH.mean(), rel=0.02)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x, white: x + 35 * ndimage.gaussian_filter(white, 0.7),
        lambda x, white: x + 70 * ndimage.gaussian_filter(white, 1.5),
        lambda x, white: x + 30 * ndimage.uniform_filter1d(white, 4),
        lambda x, white: x + np.sqrt(4 * x + 9) * white,
        lambda x, white: x * (1 + 0.25 * white),
        lambda x, white: x + np.linspace(2, 30, 256) * white,
        lambda x, white: as_jpeg(x + 12 * white, 75),
    ],
)
def test_real_noise_is_removed_at_least_as_well_as_by_the_best_white_model(rng, spoil):
    noisy = spoil(PHOTOGRAPH, rng.standard_normal(PHOTOGRAPH.shape))
    white = max(psnr(PHOTOGRAPH, imaging.denoise(noisy, f * np.std(noisy - PHOTOGRAPH))) for f in (1, 1.4))
    assert psnr(PHOTOGRAPH, imaging.denoise(noisy)) > max(white - 0.3, psnr(PHOTOGRAPH, noisy) + 2)


@pytest.mark.parametrize("order", [0, 1, 3])
def test_noise_in_an_image_that_was_doubled(rng, order):
    noisy = CAMERA + 15 * rng.standard_normal(CAMERA.shape)
    clean, noisy = (ndimage.zoom(each, 2, order=order, mode="reflect", grid_mode=True) for each in (CAMERA, noisy))
    assert psnr(clean, imaging.denoise(noisy)) > psnr(clean, ndimage.gaussian_filter(noisy, 1)) + 2


@pytest.mark.parametrize("slope", [1, -1])
def test_pixels_beyond_the_range_where_noise_was_measured_are_kept(rng, slope):
    noisy = 1000 + PHOTOGRAPH + np.sqrt(400 + 3 * slope * (PHOTOGRAPH - 128)) * rng.standard_normal(PHOTOGRAPH.shape)
    noisy[:20, :20], noisy[100:102, 100:102] = 0, 3000
    clean = imaging.denoise(noisy)
    assert_allclose(clean[:20, :20], 0, atol=50)
    assert_allclose(clean[100:102, 100:102], 3000, atol=100)


def test_a_clean_jpeg_loses_its_blocks():
    stored = as_jpeg(PHOTOGRAPH, 30)
    assert psnr(PHOTOGRAPH, imaging.denoise(stored)) > psnr(PHOTOGRAPH, stored) + 0.5


def test_a_noisy_colour_jpeg(rng):
    image = np.dstack([PHOTOGRAPH, 0.8 * PHOTOGRAPH + 20, 0.5 * PHOTOGRAPH + 40])
    noisy = as_jpeg(image + 15 * rng.standard_normal(image.shape), 80)
    assert psnr(image, imaging.denoise(noisy)) > psnr(image, noisy) + 4


def test_texture_is_not_taken_for_correlated_noise(rng):
    seeds = rng.random((200, 200)) < 0.03
    nearest = ndimage.distance_transform_edt(~seeds, return_distances=False, return_indices=True)
    pebbles = ndimage.gaussian_filter(rng.uniform(0, 255, seeds.shape)[*nearest], 0.7)
    noisy = pebbles + 5 * rng.standard_normal(seeds.shape)
    assert psnr(pebbles, imaging.denoise(noisy)) > psnr(pebbles, imaging.denoise(noisy, 5)) - 0.5


@pytest.mark.parametrize("noise", [3, 15])
def test_crowded_spots_are_not_taken_for_correlated_noise(rng, noise):
    spots = ndimage.gaussian_filter(2000.0 * (rng.random((200, 200)) < 0.05), 1.5)
    noisy = spots + noise * rng.standard_normal(spots.shape)
    assert psnr(spots, imaging.denoise(noisy)) > psnr(spots, imaging.denoise(noisy, noise)) - 0.5


def test_a_complex_image(rng):
    image = CAMERA * np.exp(1j * np.linspace(0, 3, 128))
    noisy = image + 14 * rng.standard_normal((128, 256)).view(complex)
    assert imaging.estimate_noise(noisy) == pytest.approx(14 * np.sqrt(2), rel=0.12)
    assert psnr(image, imaging.denoise(noisy)) > psnr(image, noisy) + 8


def test_many_bands_with_unequal_noise(rng):
    cube = np.tensordot(rng.random((30, 3)), [SMALL, SMALL.T, 100 * (RADII < 20)], 1)
    noisy = cube + rng.uniform(5, 40, (30, 1, 1)) * rng.standard_normal(cube.shape)
    assert psnr(cube, imaging.denoise(noisy, channel_axis=0)) > psnr(cube, noisy) + 15


@pytest.mark.parametrize(("scale", "offset"), [(1e-100, 0), (1e100, 0), (1, 1e9)])
def test_units_do_not_matter(rng, scale, offset):
    noisy = SMALL + 10 * rng.standard_normal(SMALL.shape)
    assert psnr(imaging.denoise(noisy), (imaging.denoise(noisy * scale + offset) - offset) / scale) > 55


@pytest.mark.parametrize("noise", [0.3, 0.03, 0.003, 1e-8])
def test_faint_noise_on_sharp_edges(rng, noise):
    image = 255.0 * (RADII < 20)
    assert np.std(imaging.denoise(image + noise * rng.standard_normal(image.shape), noise) - image) < 1.02 * noise


def test_a_hot_pixel_does_not_spread(rng):
    noisy = SMALL + 10 * rng.standard_normal(SMALL.shape)
    hot = np.where(RADII == 0, 1e15, noisy)
    assert psnr(SMALL[RADII > 0], imaging.denoise(hot)[RADII > 0]) > psnr(SMALL, imaging.denoise(noisy)) - 0.5
