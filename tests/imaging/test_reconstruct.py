import numpy as np
import pylops
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal, sparse

from sparsuit import imaging
from sparsuit.metrics import relative_error
from tests.imaging.pictures import CAMERA, COLOUR, RADII, SMALL, VOLUME, as_jpeg, psnr

RANDOM = imaging.random_sampling(SMALL.shape, 1500)
FOURIER = imaging.fourier_sampling(imaging.variable_density_mask(SMALL.shape, 0.4))
DISCS = 100.0 * (RADII < 24) + 80 * (np.roll(RADII, (6, -8), (0, 1)) < 8)


@pytest.mark.parametrize(
    ("image", "floor"),
    [(CAMERA, 33), (CAMERA[:101, :77], 31), (COLOUR, 34), (VOLUME, 40), (np.tile(CAMERA[60], 8), 30)],
)
def test_random_samples(image, floor):
    A = imaging.random_sampling(image.shape, int(0.3 * image.size))
    assert psnr(image, imaging.reconstruct(A, A @ image.ravel(), image.shape)) > floor


@pytest.mark.parametrize(("width", "step"), [(3, 1), (1.6, 4)])
def test_a_strong_blur_is_undone_better_than_by_the_best_damped_least_squares(rng, width, step):
    line = ndimage.gaussian_filter1d(np.eye(64), width, axis=0, mode="wrap")[::step]
    y = line @ SMALL @ line.T + rng.standard_normal((len(line),) * 2)
    left, sizes, right = np.linalg.svd(line, full_matrices=False)
    gains = np.outer(sizes, sizes)
    damped = (right.T @ (left.T @ y @ left * gains / (gains**2 + each)) @ right for each in np.geomspace(1e-7, 1, 30))
    A = pylops.FunctionOperator(
        lambda x: (line @ x.reshape(64, 64) @ line.T).ravel(),
        lambda v: (line.T @ v.reshape(y.shape) @ line).ravel(),
        y.size,
        4096,
    )
    assert psnr(SMALL, imaging.reconstruct(A, y, SMALL.shape)) > max(psnr(SMALL, each) for each in damped) + 0.5


@pytest.mark.parametrize(("turn", "is_complex"), [(0, False), (0.1, True), (3, True)])
def test_the_measurements_decide_whether_the_image_is_real(turn, is_complex):
    image = DISCS * np.exp(1j * turn * np.linspace(-1, 1, 64))
    found = imaging.reconstruct(FOURIER, FOURIER @ image.ravel(), image.shape)
    assert np.iscomplexobj(found) == is_complex
    assert relative_error(image, found) < 0.01


@pytest.mark.parametrize("real", [True, False])
def test_real_can_be_given(real):
    assert np.iscomplexobj(imaging.reconstruct(FOURIER, FOURIER @ SMALL.ravel(), SMALL.shape, real=real)) != real


def test_colours_measured_one_by_one_do_not_hang_on_rounding(rng):
    A = imaging.random_sampling(COLOUR.shape[:2], 1500)
    y = A @ COLOUR.reshape(-1, 3)
    found = imaging.reconstruct(A, y, COLOUR.shape)
    assert psnr(COLOUR, found) > 32
    assert psnr(found, imaging.reconstruct(A, y * (1 + 1e-15 * rng.standard_normal(y.shape)), COLOUR.shape[:2])) > 70


@pytest.mark.parametrize(
    "A",
    [
        sparse.eye_array(CAMERA.size),
        imaging.random_sampling(CAMERA.shape, 9000),
        imaging.blur(CAMERA.shape, np.ones((5, 5)) / 25),
    ],
)
def test_the_noise_is_found(rng, A):
    y = A @ CAMERA.ravel() + 15 * rng.standard_normal(A.shape[0])
    found, told = imaging.solve(A, y, CAMERA.shape), imaging.solve(A, y, CAMERA.shape, noise=15)
    assert found.noise == pytest.approx(15, rel=0.2)
    assert told.noise == pytest.approx(15)
    assert psnr(CAMERA, found.image) > psnr(CAMERA, told.image) - 0.5


def test_the_held_out_error_is_that_of_new_measurements():
    found, fresh = imaging.solve(RANDOM, RANDOM @ SMALL.ravel(), SMALL.shape), SMALL - SMALL.mean()
    assert 0.5 < found.held_out_error / (np.linalg.norm(found.image - SMALL) / np.linalg.norm(fresh)) < 2


def test_it_says_when_it_has_failed():
    other = imaging.random_sampling(SMALL.shape, 1500, random_state=1)
    with pytest.warns(RuntimeWarning, match="little was recovered"):
        imaging.reconstruct(other, RANDOM @ SMALL.ravel(), SMALL.shape)


def test_long_waves_that_were_not_measured(rng):
    A = imaging.fourier_sampling((rng.random(DISCS.shape) < 0.3) | (RADII == 0))
    assert psnr(DISCS, imaging.reconstruct(A, A @ DISCS.ravel(), DISCS.shape)) > 40


def test_weights_and_masks(rng):
    deviations = np.where(rng.random(1500) < 0.3, 60, 1)
    y = RANDOM @ SMALL.ravel() + deviations * rng.standard_normal(1500)
    plain = psnr(SMALL, imaging.reconstruct(RANDOM, y, SMALL.shape))
    assert psnr(SMALL, imaging.reconstruct(RANDOM, y, SMALL.shape, weights=deviations**-2.0)) > plain + 4
    masked = imaging.reconstruct(RANDOM, np.where(deviations == 1, y, np.nan), SMALL.shape, weights=deviations == 1)
    assert psnr(SMALL, masked) > plain + 4


def test_a_start_fills_what_nothing_else_can():
    slopes = pylops.Gradient(SMALL.shape, kind="forward")
    found = imaging.reconstruct(slopes, slopes @ SMALL.ravel(), SMALL.shape, start=np.full(SMALL.shape, SMALL.mean()))
    assert psnr(SMALL, found) > 35


def test_a_users_denoiser_gets_the_images_units():
    levels = []

    def median(image, noise):
        levels.append(noise)
        return ndimage.median_filter(image, 3)

    y = RANDOM @ DISCS.ravel()
    found, plain = (
        imaging.reconstruct(RANDOM, y, DISCS.shape, denoiser=each) for each in (median, lambda image, _: image)
    )
    assert psnr(DISCS, found) > psnr(DISCS, plain) + 1
    assert 0.3 * DISCS.std() < levels[0] < DISCS.std()


def test_even_a_wild_denoiser_cannot_make_it_diverge():
    found = imaging.reconstruct(RANDOM, RANDOM @ SMALL.ravel(), SMALL.shape, denoiser=lambda image, _: -1e6 * image)
    assert psnr(SMALL, found) > 20


@pytest.mark.parametrize(("scale", "gain"), [(1e-150, 1), (1e150, 1), (1, 1e20)])
def test_units_do_not_matter(scale, gain):
    found = imaging.reconstruct(RANDOM * gain, RANDOM @ SMALL.ravel() * scale * gain, SMALL.shape) / scale
    assert psnr(SMALL, found) == pytest.approx(
        psnr(SMALL, imaging.reconstruct(RANDOM, RANDOM @ SMALL.ravel(), SMALL.shape)), abs=0.1
    )


@pytest.mark.parametrize("level", [0, 7])
def test_a_flat_image(level):
    assert_allclose(imaging.reconstruct(RANDOM, RANDOM @ np.full(4096, level), SMALL.shape), level, atol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": (8, 9)}, r"do not fit an image of shape \(8, 9\)"),
        ({"y": np.full(1500, np.nan)}, "NaN"),
        ({"weights": np.ones(3)}, "one number for each measurement"),
        ({"weights": -np.ones(1500)}, "at least 0"),
        ({"start": np.ones((3, 3))}, "the image's shape"),
        ({"denoiser": lambda image, _: image[0]}, "must return"),
        ({"positive": True, "real": False}, "needs a real image"),
        ({"wavelet": "haar", "noise": 1}, "the only other options"),
        ({"operator": np.zeros((1500, 4096))}, "operator is zero"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        imaging.reconstruct(**{"operator": RANDOM, "y": RANDOM @ SMALL.ravel(), "shape": SMALL.shape} | options)


@pytest.mark.parametrize("kernel", [np.eye(7), np.tri(4, 6)])
@pytest.mark.parametrize(("store", "gain"), [(np.round, 8), (lambda image: as_jpeg(image, 75), 2.5)])
def test_deblur_keeps_the_image_in_place(kernel, store, gain):
    blurred = store(ndimage.convolve(CAMERA, kernel / kernel.sum())[8:-8, 8:-8])
    assert psnr(CAMERA[8:-8, 8:-8], imaging.deblur(blurred, kernel).image) > psnr(CAMERA[8:-8, 8:-8], blurred) + gain


def test_enlarge_beats_cubic_splines():
    image = COLOUR[:, :70]
    small = signal.convolve(image, np.ones((2, 2, 1)) / 4, "valid")[::2, ::2]
    cubic = ndimage.zoom(small, (2, 2, 1), mode="reflect", grid_mode=True)
    assert psnr(image, imaging.enlarge(small, 2).image) > psnr(image, cubic) + 1


def scanned(rng):
    rows, columns = np.indices(RADII.shape) / 64
    maps = np.array([np.exp(-2 * np.hypot(rows - a, columns - b) ** 2 + 2j * a * columns) for a, b in np.ndindex(2, 2)])
    maps /= np.linalg.norm(maps, axis=0)
    kspace = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(maps * DISCS, (1, 2)), norm="ortho"), (1, 2))
    lines = (np.arange(64) % 3 == 0) | (np.abs(np.arange(64) - 32) < 7)
    return (kspace + rng.standard_normal((4, 64, 128)).view(complex)) * lines, maps


def test_kspace_with_and_without_maps(rng):
    kspace, maps = scanned(rng)
    found = imaging.from_kspace(kspace, maps * (RADII < 28))
    assert psnr(DISCS, found.image) > 45
    assert found.noise == pytest.approx(np.sqrt(2), rel=0.15)
    assert_array_equal(found.image[RADII >= 28], 0)
    assert psnr(DISCS, np.abs(imaging.from_kspace(kspace).image)) > 40
    with pytest.raises(ValueError, match="fftshift"):
        imaging.from_kspace(np.fft.ifftshift(kspace, (1, 2)))
    with pytest.raises(ValueError, match="fully sampled centre"):
        imaging.from_kspace(kspace * (np.arange(64) % 2 == 0))


@pytest.mark.parametrize(("span", "centre", "floor"), [(180, 32, 40), (360, 29.6, 40), (120, 32, 30)])
def test_a_sinogram_with_its_axis_anywhere_and_a_dead_detector(rng, span, centre, floor):
    angles = np.arange(25) * span / 25
    views = (imaging.tomography((64, 64), angles, n_detectors=64, centre=centre) @ DISCS.ravel()).reshape(25, 64)
    views += 5 * rng.standard_normal(views.shape)
    views[:, 20] = np.nan
    found = imaging.from_sinogram(views, angles).image
    assert psnr(DISCS, found) > floor
    assert found.min() >= 0


def test_a_sinogram_says_if_it_is_a_whole_turn_signed_or_not_attenuation():
    scanner = imaging.tomography((64, 64), np.arange(40) * 9, n_detectors=64)
    views = (scanner @ DISCS.ravel()).reshape(40, 64)
    assert psnr(DISCS, imaging.from_sinogram(views).image) > 40
    assert psnr(-DISCS, imaging.from_sinogram(-views).image) > 35
    with pytest.raises(ValueError, match="transmission"):
        imaging.from_sinogram(4e4 * np.exp(-views / 3000))


def test_rows_of_zeros_are_no_measurements(rng):
    is_kept = rng.random(SMALL.size) < 0.5
    y = is_kept * (SMALL.ravel() + 15 * rng.standard_normal(SMALL.size))
    assert imaging.solve(pylops.Diagonal(is_kept + 0.0), y, SMALL.shape).noise == pytest.approx(15, rel=0.3)


def test_dead_and_saturated_pixels_do_not_ring(rng):
    kernel = np.ones((5, 5)) / 25
    blurred = ndimage.convolve(SMALL, kernel) + rng.standard_normal(SMALL.shape)
    clean = psnr(SMALL, imaging.deblur(blurred, kernel).image)
    assert psnr(SMALL, imaging.deblur(blurred * (rng.random(SMALL.shape) > 0.01), kernel).image) > clean - 1
    assert psnr(np.minimum(SMALL, 170), imaging.deblur(np.minimum(blurred, 170), kernel).image) > clean - 1


def test_colours_may_come_first():
    first = np.moveaxis(COLOUR[:20, :24], -1, 0)
    assert_array_equal(np.moveaxis(imaging.enlarge(first, 2).image, 0, -1), imaging.enlarge(COLOUR[:20, :24], 2).image)
