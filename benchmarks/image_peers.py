"""Total variation, damped least squares, BART and BM3D, each with what is best for the truth."""

import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import sigpy
from scipy.sparse.linalg import LinearOperator, eigsh, lsqr

# Iterations of total variation between looks at its error, and the most.
_STRIDE, _MOST_ITERATIONS = 5, 3000


def largest_gain(A):
    """The squared norm, on real images."""
    normal = LinearOperator((A.shape[1],) * 2, lambda x: A.rmatvec(A.matvec(x)).real, dtype=float)
    return 1.02 * eigsh(normal, 1, tol=0.01, v0=np.random.default_rng(0).random(A.shape[1]))[0][0]


def total_variation(problem, penalty, gain, pace=1.0):
    """SigPy's primal-dual solver, set up for `|A x - y|^2 / 2 + penalty * sum(|grad x|)`. Its `x` is the image.

    The primal step moves a pixel by about `pace` grey levels. The two dual steps share what is left of the bound.
    """
    A, shape = problem.A, problem.image.shape
    y = problem.y.view(float)
    split, step = len(y), pace / penalty
    dual_steps = np.repeat([0.5 / (step * gain), 0.5 / (step * 8)], [split, 2 * problem.image.size])

    def forward(x):
        slopes = np.zeros((2, *shape))
        np.subtract(x[1:], x[:-1], out=slopes[0, :-1])
        np.subtract(x[:, 1:], x[:, :-1], out=slopes[1, :, :-1])
        return np.concatenate([A.matvec(x.ravel()).view(float), slopes.ravel()])

    def adjoint(dual):
        down, across = dual[split:].reshape(2, *shape)
        x = A.rmatvec(dual[:split].view(problem.y.dtype)).real.reshape(shape) - down - across
        x[1:] += down[:-1]
        x[:, 1:] += across[:, :-1]
        return x

    def dual_prox(steps, dual):
        dual[:split] = (dual[:split] - steps[0] * y) / (1 + steps[0])
        slopes = dual[split:].reshape(2, -1)
        slopes /= np.maximum(np.sqrt(slopes[0] ** 2 + slopes[1] ** 2) / penalty, 1)
        return dual

    def primal_prox(_, x):
        return np.maximum(x, 0) if problem.positive else x

    flat = A.matvec(np.ones(A.shape[1]))
    start = np.full(shape, np.vdot(flat, problem.y).real / np.vdot(flat, flat).real)
    return sigpy.alg.PrimalDualHybridGradient(
        dual_prox, primal_prox, forward, adjoint, start, np.zeros(len(dual_steps)), step, dual_steps
    )


def course(problem, penalty, gain, pace=1.0):
    """Total variation's PSNR at every `_STRIDE` iterations, until it has been still for the last half of them."""
    solver, scores = total_variation(problem, penalty, gain, pace), []
    while len(scores) < 12 or np.ptp(scores[len(scores) // 2 :]) > 0.05:
        for _ in range(_STRIDE):
            solver.update()
        scores.append(problem.psnr(solver.x))
        if len(scores) * _STRIDE >= _MOST_ITERATIONS:
            break
    return np.array(scores)


def iterations_needed(scores):
    """To stay within 0.1 dB of the end."""
    return _STRIDE * (2 + max(np.flatnonzero(np.abs(scores - scores[-1]) > 0.1), default=-1))


def climb(score, first, ratio=2.0):
    """The best of `first * ratio ** k`, and its score, for a score with one peak."""
    at_power, power = functools.cache(lambda k: score(first * ratio**k)), 0
    for direction in 1, -1:
        while abs(power) < 24 and at_power(power + direction) > at_power(power) + 0.005:
            power += direction
    return first * ratio**power, at_power(power)


def tuned_total_variation(problem):
    """Its PSNR, and what `run_total_variation` needs to come within 0.1 dB of that soonest."""
    gain, first = largest_gain(problem.A), problem.noise**2 / 32
    courses = functools.cache(lambda penalty, pace: course(problem, penalty, gain, pace))
    penalty = climb(lambda each: courses(each, 1.0)[-1], first)[0]
    penalty = max(penalty / 2**0.5, penalty, penalty * 2**0.5, key=lambda each: courses(each, 1.0)[-1])
    best = courses(penalty, 1.0)[-1]
    runs = [
        (iterations_needed(courses(penalty, pace)), pace)
        for pace in (1.0, 3.0, 10.0)
        if courses(penalty, pace)[-1] > best - 0.1
    ]
    return best, (penalty, gain, *min(runs))


def run_total_variation(problem, penalty, gain, n_iterations, pace):
    solver = total_variation(problem, penalty, gain, pace)
    for _ in range(n_iterations):
        solver.update()
    return solver.x


def tuned_least_squares(problem):
    """The PSNR of the best damped least squares."""
    A, kind = problem.A, problem.y.dtype
    real = LinearOperator(
        (len(problem.y.view(float)), A.shape[1]),
        lambda x: A.matvec(x).view(float),
        lambda y: A.rmatvec(y.view(kind)).real,
        dtype=float,
    )

    def score(damping):
        return problem.psnr(lsqr(real, problem.y.view(float), damping, atol=1e-5, btol=1e-5, iter_lim=200)[0])

    return climb(score, problem.noise / 50)[1]


def bart(kspace, maps, regulariser, n_iterations):
    """The image from `bart pics`, and the seconds that BART itself reports."""
    with tempfile.TemporaryDirectory() as folder:
        for name, coils in ("kspace", kspace), ("maps", maps):
            Path(folder, f"{name}.hdr").write_text("# Dimensions\n{1} {2} 1 {0}\n".format(*coils.shape))
            coils.astype(np.complex64).transpose(0, 2, 1).tofile(Path(folder, f"{name}.cfl"))
        command = ["bart", "pics", "-S", "-R", regulariser, "-i", str(n_iterations), "kspace", "maps", "image"]
        log = subprocess.run(
            command, cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"}, capture_output=True, text=True, check=True
        )
        image = np.fromfile(Path(folder, "image.cfl"), np.complex64).reshape(kspace.shape[:0:-1]).T
    return image, float(re.search(r"Total Time: ([\d.]+)", log.stdout + log.stderr)[1])


def bm3d_denoised(noisy, noise):
    """On one thread. `noise` is a deviation, or the noise itself, from which it gets the spectrum."""
    import bm3d

    vars(np)["trapz"] = np.trapezoid  # bm3d's spectra still call it by this name
    profile, scale = bm3d.BM3DProfile(), np.abs(noisy).max()
    profile.num_threads = 1
    if np.ndim(noise):
        lags = np.ix_(*(np.minimum(np.arange(side), side - np.arange(side)) for side in noise.shape))
        taper = np.maximum(1 - lags[0] / 24, 0) * np.maximum(1 - lags[1] / 24, 0)
        covariance = np.fft.ifft2(np.abs(np.fft.fft2((noise - noise.mean()) / scale)) ** 2).real
        return scale * bm3d.bm3d(noisy / scale, np.maximum(np.fft.fft2(covariance * taper).real, 1e-6), profile)
    return scale * (bm3d.bm3d if noisy.ndim == 2 else bm3d.bm3d_rgb)(noisy / scale, noise / scale, profile)
