"""`recover` on the matrices that instruments have, and on problems that it does not expect."""

import bisect

import coherent_problems as problems
import numpy as np
import random_problems
from common import header, row, run_sections, timed
from threadpoolctl import threadpool_limits

import sparsuit
from sparsuit import datasets, imaging
from sparsuit.metrics import relative_error

PENALTIES = (0, 1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2)
# No problem from this seed on was looked at while the method was made.
FIRST_SEED = 10_000


def generators(count):
    return map(np.random.default_rng, range(FIRST_SEED, FIRST_SEED + count))


def decibels(trials, estimates):
    """The signal's energy over the error's, in all the trials together."""
    signals = [x for _, _, x, _ in trials]
    return float(-20 * np.log10(relative_error(np.concatenate(signals), np.concatenate(estimates))))


def library(given):
    return np.load(given.data / "imaging" / "usgs.npz")["library"].astype(float)


def unmixing(given):
    header("4 of 240 minerals, dB", "recover", "ms a pixel", "SUnSAL", "Reweighted")
    for n_pixels, n_trials in (1, 200), (20, 20):
        for snr in 30, 40:
            trials = [problems.mixture(library(given), snr, rng, n_pixels) for rng in generators(n_trials)]
            A, pixels = trials[0][0], np.hstack([y for _, y, _, _ in trials])

            def solve(A=A, pixels=pixels, trials=trials, n_pixels=n_pixels):
                if n_pixels == 1:
                    return list(sparsuit.recover(A, pixels, positive=True, n_jobs=1).coef.T[..., None])
                return [sparsuit.recover(A, y, positive=True, shared_support=True).coef for _, y, _, _ in trials]

            solve()
            estimates, seconds = timed(solve)
            peers = [
                max(decibels(trials, [peer(A, y, penalty) for _, y, _, _ in trials]) for penalty in PENALTIES)
                for peer in (problems.sunsal, problems.reweighted_sunsal)
            ]
            name = f"SNR {snr} dB, " + ("each pixel alone" if n_pixels == 1 else f"{n_pixels} pixels that share them")
            row(name, decibels(trials, estimates), 1e3 * seconds / pixels.shape[1], *peers)


def bayesian(given):
    header("dB", "recover", "ms", "Sparse Bayesian learning", "ms")
    for name, draw in [
        ("Arrivals at -20, 10 and 15 degrees; 16 sensors, 10 snapshots, SNR 10 dB", problems.arrivals),
        ("12 spikes of 200 under a 25 Hz Ricker wavelet, SNR 20 dB", problems.seismic_trace),
        ("The same at 30 dB", lambda rng: problems.seismic_trace(rng, 30)),
    ]:
        trials, cells = list(map(draw, generators(100))), []
        for solve in (
            lambda A, y, _: sparsuit.recover(A, y, shared_support=True).coef,
            problems.sparse_bayesian_learning,
        ):
            estimates, seconds = zip(*(timed(lambda: solve(A, y, noise)) for A, y, _, noise in trials), strict=True)  # noqa: B023
            cells += [decibels(trials, estimates), 1e3 * float(np.mean(seconds[1:]))]
        row(name, *cells)


def calibration(given):
    def spikes(A, count, share):
        def draw(rng):
            x = np.zeros((A.shape[1], 1))
            x[rng.choice(len(x), count, replace=False)] = rng.standard_normal((count, 1))
            return A, A @ x + share * np.std(A @ x) * rng.standard_normal((len(A), 1)), x, None

        return draw

    header("100 trials", "Entries above 0.9", "True, %", "Credible sets", "Holding a nonzero, %")
    for name, draw in [
        ("Gaussian, 40 x 120, 6 nonzeros, 30% noise", spikes(datasets.gaussian_matrix(40, 120), 6, 0.3)),
        ("Blur of width 3, 6 spikes of 200, 5% noise", spikes(problems.blur(200, 3), 6, 0.05)),
        ("Minerals, SNR 40 dB, not told the sign", lambda rng: problems.mixture(library(given), 40, rng)),
        ("Arrivals, SNR 0 dB", lambda rng: problems.arrivals(rng, snr=0)),
    ]:
        sure, held = [], []
        for A, y, x, _ in map(draw, generators(100)):
            fit, is_nonzero = sparsuit.recover(A, y, shared_support=True), x.any(axis=1)
            sure += is_nonzero[fit.probability[:, 0] > 0.9].tolist()
            held += [is_nonzero[members].any() for members in fit.credible_sets[0]]
        row(name, len(sure), 100 * float(np.mean(sure)), len(held), 100 * float(np.mean(held)))


def anything(given):
    results = {kind: [] for kind in random_problems.MATRICES}
    for problem in map(random_problems.random_problem, range(FIRST_SEED, FIRST_SEED + 1000)):
        A, y, x = problem[:3]
        fit = sparsuit.recover(A, y, problem.structure)
        ours, ridge = np.maximum([relative_error(x, fit.coef), random_problems.best_ridge_error(A, y, x)], 1e-6)
        claimed, fresh = np.maximum([fit.prediction_error, random_problems.fresh_error(problem, fit.coef)], 1e-6)
        is_true = np.isclose(fit.residual_norm, np.linalg.norm(y - A @ fit.coef), atol=1e-12 * np.linalg.norm(y))
        results[problem.name.split()[0]].append(
            [is_true, ours <= 1.5 * ridge, 0.5 <= claimed / fresh <= 2, ours / ridge]
        )
    header("Matrix", "Residual true, %", "Within 1.5 of ridge, %", "Prediction error within 2, %", "Error over ridge's")
    for kind, each in (results | {"All": np.concatenate(list(results.values()))}).items():
        shares, ratios = 100 * np.mean(each, axis=0)[:3], np.array(each)[:, 3]
        row(kind, *shares.tolist(), float(np.exp(np.mean(np.log(ratios)))))


def amplitudes(given):
    cases = [(80, 0.01), (80, 0), (72, 0)]
    header(
        "The paper's line: trials of 100 below error 0.1", *(f"{m} measurements, noise {noise}" for m, noise in cases)
    )

    def is_right(kind, m, noise, rng):
        x, A = datasets.strongly_sparse_line(random_state=rng), datasets.gaussian_matrix(m, 512, random_state=rng)
        x[x != 0] = random_problems.amplitudes(kind, 64, rng)
        y = A @ x + noise * np.sqrt(np.mean(x[x != 0] ** 2)) * rng.standard_normal(m)
        return relative_error(x, sparsuit.recover(A, y, sparsuit.Line(512)).coef) < 0.1

    for kind in "gaussian", "mixed":
        row(
            f"{kind.title()} amplitudes",
            *(sum(is_right(kind, *case, rng) for rng in generators(100)) for case in cases),
        )


def shapes(given):
    header("100 x 100, random sampling", "Measurements a nonzero")
    ratios, grid = np.arange(1, 3.5, 0.05), sparsuit.Grid((100, 100))
    for name, image in np.load(given.data / "imaging" / "shapes.npz").items():

        def succeeds(ratio, x=image.ravel()):  # noqa: B008
            count = int(ratio * np.count_nonzero(x))
            operators = (imaging.random_sampling(len(x), count, random_state=rng) for rng in generators(5))
            return sum(relative_error(x, sparsuit.recover(A, A @ x, grid).coef) < 0.05 for A in operators) >= 4

        row(name, float(ratios[bisect.bisect_left(ratios, True, key=succeeds)]))


if __name__ == "__main__":
    with threadpool_limits(1):
        sections = unmixing, bayesian, calibration, anything, amplitudes, shapes
        run_sections(__doc__, {each.__name__: each for each in sections})
