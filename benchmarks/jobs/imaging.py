"""`reconstruct`, `denoise` and `inpaint`, judged by their error."""

from functools import partial

import convex_peers
import numpy as np
from common import photograph, timed
from spams_patches import average, centre
from spams_peer import spams_runner

from jobs.race import Job, Peer, by_loss, peer
from sparsuit import imaging
from sparsuit.datasets import overcomplete_dct
from sparsuit.metrics import relative_error


def reconstruct(seed, side, is_fourier):
    image = photograph("ascent", side)
    A = imaging.random_sampling(image.shape, image.size // 4, random_state=seed)
    if is_fourier:
        A = imaging.fourier_sampling(imaging.variable_density_mask(image.shape, 0.25, random_state=seed))
    composed, y, truth, _ = convex_peers.in_wavelets(A, image, "sym4")
    judge = by_loss(lambda found: relative_error(truth if found.ndim == 1 else image, found))
    ours = partial(imaging.reconstruct, A, A @ image.ravel(), image.shape)
    return Job(ours, [peer("SPGL1", partial(convex_peers.basis_pursuit, composed, y), judge)])


def patch_pipeline(given, known, function, **options):
    """A function that returns SPAMS' image, and the seconds of all its stages."""
    dictionary, (columns, masks, _) = overcomplete_dct(), centre(given, known)
    more = [] if known.all() else [masks]
    code = spams_runner(function, columns, dictionary, *more, is_right=lambda codes: codes.nnz > 0, **options)

    def run():
        ((_, _, means), before), (codes, coding) = timed(lambda: centre(given, known)), code()
        image, after = timed(lambda: average(given, known, dictionary @ codes + means))
        return image, before + coding + after

    return run


def by_patches(seed, side, fills):
    image, rng = photograph("camera", side), np.random.default_rng(seed)
    if fills:
        known = rng.random(image.shape) < 0.5
        ours = partial(imaging.inpaint, image, observed=known, n_jobs=1)
        theirs = patch_pipeline(image, known, "ompMask", L=12, eps=64 * 5.1**2)
    else:
        noisy = image + 20 * rng.standard_normal(image.shape)
        ours = partial(imaging.denoise, noisy, 20, n_jobs=1)
        theirs = patch_pipeline(noisy, np.ones(image.shape, bool), "omp", eps=64 * (1.15 * 20) ** 2)
    return Job(ours, [Peer("The same pipeline on SPAMS", theirs, by_loss(partial(relative_error, image)))])


def jobs(seed):
    for side in 64, 256:
        yield f"`reconstruct`, {side} x {side}, a quarter at random", partial(reconstruct, seed, side, False)
        yield f"`reconstruct`, {side} x {side}, a quarter of Fourier", partial(reconstruct, seed, side, True)
    for side in 64, 512:
        yield f"`denoise`, {side} x {side}", partial(by_patches, seed, side, False)
        yield f"`inpaint`, {side} x {side}, half missing", partial(by_patches, seed, side, True)
