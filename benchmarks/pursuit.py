"""Speed and answers of `omp` and `struct_omp`, beside SPAMS and scikit-learn."""

import os
import subprocess
import sys
import tempfile

import numpy as np
import pywt.data
from common import foregrounds, header, race, row, run_sections, timed
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.linear_model import orthogonal_mp
from sklearn.preprocessing import normalize
from spams_peer import spams_timer
from threadpoolctl import threadpool_limits

import sparsuit
from sparsuit.datasets import gaussian_matrix, overcomplete_dct, strongly_sparse_line
from sparsuit.metrics import relative_error

SHAPES = [(64, 256, 8, 100_000), (256, 1024, 32, 10_000), (512, 2048, 64, 3000)]


def against_spams(A, y, our_options, their_options):
    """Seconds for the OMP rule, the OLS rule and SPAMS, whose `omp` is the OLS rule."""
    ours = sparsuit.omp(A, y, rule="ols", **our_options)

    def is_right(codes):
        return abs(np.linalg.norm(y - A @ codes) / np.linalg.norm(ours.residual_norm) - 1) < 1e-3

    timers = [
        lambda rule=rule: timed(lambda: sparsuit.omp(A, y, rule=rule, n_jobs=1, **our_options))[1]
        for rule in ("omp", "ols")
    ]
    timers.append(spams_timer("omp", y, A, is_right=is_right, **their_options))
    return np.min([[timer() for timer in timers] for _ in range(5)], axis=0)


def coding(given):
    header("Dictionary, atoms", "µs a signal", "x SPAMS", "OLS rule, x SPAMS", "x scikit-learn", "Two threads, x one")
    rng = np.random.default_rng(0)
    for dtype in (np.float64, np.float32):
        for m, p, k, n in SHAPES:
            A = np.asfortranarray(normalize(rng.standard_normal((m, p)), axis=0), dtype)
            y = np.asfortranarray(rng.standard_normal((m, n)), dtype)
            ours, ols, spams = against_spams(A, y, {"n_nonzero": k}, {"L": k})
            with threadpool_limits(1):
                coef, learn = timed(
                    lambda A=A, y=y[:, : n // 10], k=k: orthogonal_mp(A, y, n_nonzero_coefs=k, precompute=True)
                )
            if dtype is np.float64:
                assert np.abs(sparsuit.omp(A, y[:, : n // 10], k).coef - coef).max() < 1e-9
            one, two = race(*(lambda A=A, y=y, k=k, jobs=jobs: sparsuit.omp(A, y, k, n_jobs=jobs) for jobs in (1, 2)))
            row(
                f"{m} x {p}, {k}, {dtype.__name__}",
                1e6 * ours / n,
                spams / ours,
                spams / ols,
                round(10 * learn / ours),
                one / two,
            )
    patches = sliding_window_view(pywt.data.camera() + 0.0, (8, 8)).reshape(-1, 64).T
    ours, ols, spams = against_spams(overcomplete_dct(), patches, {"max_residual": 40}, {"eps": 40**2})
    row(
        "Every 8 x 8 patch of a photograph, to 5 grey levels",
        1e6 * ours / patches.shape[1],
        spams / ours,
        spams / ols,
        "",
        "",
    )


def structured(given):
    errors, seconds = [], []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        A, x = gaussian_matrix(192, 512, random_state=rng), strongly_sparse_line(random_state=rng)
        y, unit = A @ x + 0.01 * rng.standard_normal(192), normalize(A, axis=0)

        def ours(A=A, y=y):
            return sparsuit.struct_omp(A, y, sparsuit.Line(512), budget=136)

        errors.append(relative_error(x, ours().coef))
        with threadpool_limits(1):
            seconds.append(race(ours, lambda A=unit, y=y: orthogonal_mp(A, y, n_nonzero_coefs=100), rounds=2))
    header("Work", "Mean error", "ms", "scikit-learn's OMP with 100 atoms, ms")
    row("The paper's line, 192 measurements, budget 136", np.mean(errors), *(1e3 * np.median(seconds, axis=0)))

    grid, errors, seconds = sparsuit.Grid((60, 80)), [], []
    for seed, x in enumerate(foregrounds(given.data)[:, ::2, ::2].reshape(-1, 4800, 3)):
        support = x.any(axis=1)
        A = gaussian_matrix(3 * support.sum(), len(x), random_state=seed)
        fit, took = timed(
            lambda A=A, y=A @ x, s=support: sparsuit.struct_omp(
                A, y, grid, budget=grid.complexity(s), shared_support=True
            )
        )
        errors.append(relative_error(x, fit.coef)), seconds.append(took)
    row("Video foreground, 60 x 80, 3 measurements a nonzero", np.mean(errors), round(1e3 * np.median(seconds)), "")


def start_up(given):
    ours = "import numpy as np, sparsuit; sparsuit.omp(np.eye(3), np.arange(3.0), 2)"
    peer = "import numpy as np; from sklearn.linear_model import orthogonal_mp as f; "
    peer += "f(np.eye(3), np.arange(3.0), n_nonzero_coefs=2)"
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        calls = [
            lambda code=code: subprocess.run([sys.executable, "-c", code], env=environment, check=True)
            for code in (ours, peer)
        ]
        header("First call ever, s", "First call in a later process, s", "scikit-learn, s")
        row(timed(calls[0])[1], *race(*calls))


if __name__ == "__main__":
    run_sections(__doc__, {section.__name__: section for section in (coding, structured, start_up)})
