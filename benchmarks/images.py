"""`reconstruct`, `denoise` and `inpaint`, told nothing, beside peers that are tuned on the truth. One thread each."""

import io
import itertools
import tracemalloc
from functools import partial

import cv2
import image_peers as peers
import image_problems as problems
import joblib
import numpy as np
from common import header, row, run_sections, timed
from image_problems import NOISES, SEEN, UNSEEN, psnr, set12
from PIL import Image
from scipy import ndimage
from skimage import data as samples
from skimage.restoration import inpaint_biharmonic
from threadpoolctl import threadpool_limits

from sparsuit import imaging
from sparsuit.imaging.noise.gain import Gain

PHOTOGRAPHS = SEEN + UNSEEN
#: Only crops of the first three were in view while the methods were made.
COLOURS = {
    "astronaut": samples.astronaut,
    "chelsea": samples.chelsea,
    "coffee": samples.coffee,
    "rocket": samples.rocket,
    "motorcycle": lambda: samples.stereo_motorcycle()[0],
    "stained cells": samples.immunohistochemistry,
}


def decibels(*values):
    return (f"{np.mean(value):.2f}" for value in values)


def tuned(image, instrument, noise, seed):
    problem = problems.measure(image, instrument, noise, seed)
    return *peers.tuned_total_variation(problem), peers.tuned_least_squares(problem)


def trial(given, image, instrument, noise, seed):
    """The PSNR of ours, of total variation and of least squares; and the seconds of the first two."""
    problem = problems.measure(image, instrument, noise, seed)
    variation, setting, squares = joblib.Memory(given.cache, verbose=0).cache(tuned)(image, instrument, noise, seed)
    found, ours = timed(lambda: imaging.reconstruct(*problem[:2], image.shape, positive=problem.positive, n_jobs=1))
    return problem.psnr(found), variation, squares, ours, timed(lambda: peers.run_total_variation(problem, *setting))[1]


def instruments(given):
    header(
        "128 x 128", "dB", "Over total variation", "Unseen only", "Worst", "Worst over least squares", "ms", "Peer's ms"
    )
    trial(given, set12(given.data, "01", 32), "Tomography, 30 views", 4, 0)  # compiles
    everything = []
    for at, instrument in enumerate(problems.INSTRUMENTS):
        results = [
            trial(given, set12(given.data, name, 128), instrument, NOISES[(at + seed) % 3], seed)
            for seed, name in enumerate(PHOTOGRAPHS)
        ]
        everything.append(results)
        summary(instrument, np.array(results))
    summary("All", np.swapaxes(everything, 0, 1))


def summary(name, results):
    ours, variation, squares, *seconds = np.moveaxis(results, -1, 0)
    gains = ours - variation
    cells = decibels(ours, gains, gains[len(SEEN) :], gains.min(), np.min(ours - squares))
    row(name, *cells, *(round(1e3 * each.mean()) for each in seconds))


def larger(given):
    header("Unseen, noise 4", "dB", "Over total variation", "s", "Peer's s")
    kinds = "20% at random", "25% of Fourier lines", "Gaussian blur", "Enlarging 2 times", "30% of the pixels"
    for name, instrument in itertools.product(("04", "10"), kinds):
        image = set12(given.data, name)
        ours, variation, _, *seconds = trial(given, image, instrument, 4, 0)
        row(f"{instrument}, {len(image)} x {len(image)}", *decibels(ours, ours - variation), *seconds)


def scans(given):
    header("A CT slice, peak 1", "dB", "Total variation", "s", "Peer's s")
    image = 255 * np.load(given.data / "imaging" / "ct.npz")["image"].astype(float)
    for instrument in "Tomography, 30 views", "Tomography, 120 degrees":
        ours, variation, _, *seconds = np.mean([trial(given, image, instrument, noise, 0) for noise in NOISES], axis=0)
        row(instrument, *decibels(ours, variation), *map(float, seconds))


def mri(given):
    header("A brain, 8 coils", "dB", "With its own coil maps", "BART", "s", "BART's s")
    brain = np.load(given.data / "imaging" / "brain.npz")

    def score(image):
        return psnr(np.abs(brain["reference"]), np.abs(image), np.abs(brain["reference"]).max())

    for name in "lines_random4", "lines_regular4", "lines_random3":
        kspace = brain["kspace"] * brain[name]
        found, seconds = timed(partial(imaging.from_kspace, kspace, brain["maps"], n_jobs=1))
        run = partial(peers.bart, kspace, brain["maps"])
        rivals = {f"{kind}:3:0:{penalty:.2g}" for kind in "WT" for penalty in np.geomspace(5e-4, 0.03, 9)}
        best, regulariser = max((score(run(each, 100)[0]), each) for each in rivals)
        runs = (run(regulariser, count) for count in range(10, 101, 10))
        theirs = next(each for image, each in runs if score(image) > best - 0.1)
        row(name, *decibels(score(found.image), score(imaging.from_kspace(kspace).image), best), seconds, theirs)


def denoising(given):
    header("White noise", "dB", "Over BM3D", "Unseen only", "`fast`, over BM3D", "BM3D's time over ours", "Over `fast`")
    imaging.denoise(np.random.default_rng(0).random((32, 32)))  # compiles
    sets = {
        "Set12": [set12(given.data, name) for name in PHOTOGRAPHS],
        "Colour": [load()[:384, :384].astype(float) for load in COLOURS.values()],
    }
    for (name, images), noise in itertools.product(sets.items(), (15, 25, 50)):
        results = []
        for seed, image in enumerate(images):
            noisy = image + noise * np.random.default_rng(seed).standard_normal(image.shape)
            runs = [partial(imaging.denoise, noisy, fast=fast, n_jobs=1) for fast in (False, True)]
            results.append(
                [
                    (psnr(image, found), seconds)
                    for found, seconds in map(timed, [*runs, partial(peers.bm3d_denoised, noisy, noise)])
                ]
            )
        (ours, fast, theirs), seconds = np.transpose(results)[0], np.transpose(results)[1].sum(axis=1)
        gains = ours - theirs
        cells = decibels(ours, gains, gains[len(images) // 2 :], fast - theirs)
        row(f"{name}, noise {noise}", *cells, *(float(seconds[2] / each) for each in seconds[:2]))


def jpeg(image, quality):
    file = io.BytesIO()
    Image.fromarray(np.clip(image, 0, 255).round().astype(np.uint8)).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file), float)


def real_noise(given):
    """BM3D gets Anscombe's transform with the true gain and the unbiased inverse, or the true noise's spectrum."""

    def photons(peak, read_noise, image, rng):
        gain = 255 / peak
        noisy = gain * (rng.poisson(image / gain) + read_noise * rng.standard_normal(image.shape))
        model = Gain(gain, (gain * read_noise) ** 2, 0.0)
        even = model.stabilised(noisy)
        return noisy, model.less(noisy, even - peers.bm3d_denoised(even, 1.0))

    def correlated(spread, image, rng):
        noise = spread(rng.standard_normal(image.shape))
        noisy = image + 15 * noise / noise.std()
        return noisy, peers.bm3d_denoised(noisy, noisy - image)

    def compressed(noise, quality, image, rng):
        noisy = jpeg(image + noise * rng.standard_normal(image.shape), quality)
        return noisy, peers.bm3d_denoised(noisy, noisy - image)

    header("Unseen, 256 x 256", "dB", "BM3D, told the noise")
    for name, make in {
        "Photons, peak 2": partial(photons, 2, 0),
        "Photons, peak 30": partial(photons, 30, 0),
        "Photons, peak 100, read noise 4": partial(photons, 100, 4),
        "Noise 15, blurred by 0.7": partial(correlated, partial(ndimage.gaussian_filter, sigma=0.7)),
        "Noise 15, blurred by 1.5": partial(correlated, partial(ndimage.gaussian_filter, sigma=1.5)),
        "Noise 15, in streaks of 4": partial(correlated, partial(ndimage.uniform_filter1d, size=4)),
        "Noise 15, JPEG at 90": partial(compressed, 15, 90),
        "Noise 10, JPEG at 75": partial(compressed, 10, 75),
        "Noise 20, JPEG at 50": partial(compressed, 20, 50),
    }.items():
        images = [set12(given.data, each, 256) for each in UNSEEN]
        made = [make(image, np.random.default_rng(seed)) for seed, image in enumerate(images)]
        scores = [
            (psnr(x, imaging.denoise(noisy)), psnr(x, theirs)) for x, (noisy, theirs) in zip(images, made, strict=True)
        ]
        row(name, *decibels(*np.transpose(scores)))


def selective(image, observed):
    """OpenCV's frequency-selective reconstruction, at its best quality."""
    filled = np.zeros(image.shape, np.uint8)
    cv2.xphoto.inpaint(np.uint8(image * observed), 255 * np.uint8(observed), filled, cv2.xphoto.INPAINT_FSR_BEST)
    return filled.astype(float)


def better_selective(given, image, observed):
    """Its fast setting is often the better one."""
    fast = np.zeros(image.shape, np.uint8)
    cv2.xphoto.inpaint(np.uint8(image * observed), 255 * np.uint8(observed), fast, cv2.xphoto.INPAINT_FSR_FAST)
    slow = joblib.Memory(given.cache, verbose=0).cache(selective)(image, observed)
    return max(fast.astype(float), slow, key=partial(psnr, image))


def gaps(given):
    header("256 x 256", "dB", "Biharmonic", "FSR", "Over the better", "Unseen only", "s")
    for name, make in problems.GAPS.items():
        results = []
        for seed, image in enumerate(set12(given.data, each, 256) for each in PHOTOGRAPHS):
            observed = make(image.shape, np.random.default_rng(seed))
            found, seconds = timed(partial(imaging.inpaint, image, observed=observed, n_jobs=1))
            theirs = inpaint_biharmonic(image * observed, ~observed), better_selective(given, image, observed)
            results.append([*(psnr(image, each) for each in (found, *theirs)), seconds])
        ours, *theirs, seconds = np.transpose(results)
        gains = ours - np.max(theirs, axis=0)
        row(name, *decibels(ours, *theirs, gains, gains[len(SEEN) :]), float(np.median(seconds)))

    print()
    header("A Bayer mosaic", "dB", "OpenCV's VNG")
    results, inner = [], np.s_[4:-4, 4:-4]
    for image in (load()[:256, :256].astype(float) for load in COLOURS.values()):
        sensor = imaging.mosaic(image.shape)
        raw = (sensor @ image.ravel()).reshape(image.shape[:2])
        found = imaging.inpaint(image, observed=sensor.rmatvec(np.ones(raw.size)).reshape(image.shape))
        theirs = cv2.cvtColor(np.uint8(raw), cv2.COLOR_BayerRGGB2RGB_VNG)
        results.append([psnr(image[inner], each[inner]) for each in (found, theirs)])
    row("Six photographs", *decibels(*np.transpose(results)))


def large(_):
    header("`denoise`, on every core", "s", "µs a pixel", "Peak memory, MB")
    rng, photograph = np.random.default_rng(0), np.tile(samples.coffee(), (8, 7, 1))
    volume = 200.0 * (ndimage.gaussian_filter(rng.standard_normal((128,) * 3), 5) > 0)
    for clean in photograph[:750, :1000], photograph[:3000, :4000], volume[:64, :64, :64], volume:
        noisy = np.clip(clean + 15 * rng.standard_normal(clean.shape, np.float32), 0, 255).astype(np.uint8)
        tracemalloc.start()
        seconds, peak = timed(partial(imaging.denoise, noisy))[1], tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        n_pixels = noisy.size // 3 if noisy.shape[-1] == 3 else noisy.size
        row(" x ".join(map(str, noisy.shape)), seconds, 1e6 * seconds / n_pixels, round(peak / 1e6))


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        sections = instruments, larger, scans, mri, denoising, real_noise, gaps, large
        run_sections(__doc__, {each.__name__: each for each in sections})
