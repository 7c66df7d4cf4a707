"""`recover` and `struct_omp`, told nothing, beside peers tuned on the truth."""

import bisect
import subprocess
import tempfile
from pathlib import Path

import abess
import convex_peers as peers
import numpy as np
from common import foregrounds, header, row, run_sections, timed
from PIL import Image, ImageDraw, ImageFont
from scipy import sparse

import sparsuit
from sparsuit import datasets, imaging
from sparsuit.metrics import relative_error

LINE = sparsuit.Line(512)


def line_trials(m, noise, count, signal=None):
    for seed in range(count):
        rng = np.random.default_rng(1000 + seed)
        x = datasets.strongly_sparse_line(random_state=rng) if signal is None else signal
        A = datasets.gaussian_matrix(m, 512, random_state=rng)
        yield A, A @ x + noise * rng.standard_normal(m), x


def group_subset(A, y, x):
    def fit(size):
        count = len(np.unique(np.flatnonzero(x) // size))
        model = abess.LinearRegression(
            support_size=min(count, len(y) // size - 1), group=np.arange(512) // size, fit_intercept=False
        )
        return model.fit(A, y).coef_

    return peers.nearest(x, map(fit, (2, 4, 8)))


def oracle(A, y, x):
    estimate = np.zeros(len(x))
    estimate[x != 0] = np.linalg.lstsq(A[:, x != 0], y)[0]
    return estimate


ON_THE_LINE = {
    "recover": lambda A, y, x: sparsuit.recover(A, y, LINE).coef,
    "struct_omp": lambda A, y, x: sparsuit.struct_omp(A, y, LINE).coef,
    "SPGL1": lambda A, y, x: peers.basis_pursuit(A, y, np.linalg.norm(y - A @ x)),
    "abess": group_subset,
    "Least squares on the true support": oracle,
}


def line(given):
    def errors(name, *trials):
        return np.array([relative_error(x, ON_THE_LINE[name](A, y, x)) for A, y, x in line_trials(*trials)])

    header("Strongly sparse line", *ON_THE_LINE)
    for m in (80, 90, 120, 136):
        row(
            f"{m} measurements: trials of 100 below error 0.1",
            *((errors(name, m, 0.01, 100) < 0.1).sum() for name in ON_THE_LINE),
        )
    for noise in (0.01, 0.1, 0.2):
        row(
            f"192 measurements, noise {noise}: mean error",
            *(errors(name, 192, noise, 50).mean() for name in ON_THE_LINE),
        )
    print()
    counts = range(64, 161, 16)
    header("Weakly sparse line: measurements", *counts)
    row("The paper's StructOMP", 0.024, 0.017, 0.014, 0.013, 0.013, 0.012, 0.012)
    for name in ("recover", "struct_omp", "SPGL1"):
        row(name, *(errors(name, m, 1e-5 / np.sqrt(m), 50, datasets.weakly_sparse_line()).mean() for m in counts))


def budgeted(given):
    header("`struct_omp`, given its budget", "Mean error")
    errors = [
        relative_error(x, sparsuit.struct_omp(A, y, LINE, budget=136).coef) for A, y, x in line_trials(192, 0.01, 100)
    ]
    row("The paper's line, 192 measurements", np.mean(errors))
    grid, errors = sparsuit.Grid((60, 80)), []
    for seed, x in enumerate(foregrounds(given.data)[:, ::2, ::2].reshape(-1, 4800, 3)):
        support = x.any(axis=1)
        A = datasets.gaussian_matrix(3 * support.sum(), len(x), random_state=seed)
        fit = sparsuit.struct_omp(A, A @ x, grid, budget=grid.complexity(support), shared_support=True)
        errors.append(relative_error(x, fit.coef))
    row("Video foreground, 60 x 80, 3 measurements a nonzero", np.mean(errors))


def video(given):
    frames, grid = foregrounds(given.data).reshape(-1, 19200, 3), sparsuit.Grid((120, 160))

    def is_recovered(seed, ratio, colours):
        x = frames[seed][:, colours]
        A = imaging.random_sampling(19200, int(ratio * frames[seed].any(axis=1).sum()), random_state=seed)
        return relative_error(x, sparsuit.recover(A, A @ x, grid, shared_support=True).coef) < 0.01

    header("Measurements a nonzero", "Frames of 60 below error 0.01: green", "All three colours")
    for ratio in (1.4, 1.75):
        row(ratio, *(sum(is_recovered(seed, ratio, colours) for seed in range(60)) for colours in ([1], [0, 1, 2])))


def thin_shapes():
    text, vessels = Image.new("1", (80, 48)), Image.new("1", (64, 64))
    ImageDraw.Draw(text).text((3, 5), "JMLR", 1, ImageFont.load_default(26))
    rng, branches = np.random.default_rng(0), [(32.0, 63.0, -np.pi / 2)]
    for length in (20, 16, 12, 8, 5):
        ends = [(x + length * np.cos(turn), y + length * np.sin(turn), turn) for x, y, turn in branches]
        for start, end in zip(branches, ends, strict=True):
            ImageDraw.Draw(vessels).line([start[:2], end[:2]], 1)
        branches = [(x, y, turn + side * rng.uniform(0.3, 0.7)) for x, y, turn in ends for side in (-1, 1)]
    vessels = np.asarray(vessels)
    joined = vessels | np.roll(vessels & ~np.roll(vessels, 1, 0), 1, 1)  # diagonal steps are not edges of a grid
    return {
        name: shape * rng.uniform(0.5, 1.5, shape.shape)
        for name, shape in [("Text", np.asarray(text)), ("Vessels", joined)]
    }


def thin(given):
    if not given.numpy1_python:
        return print("Skipped: Graph-CoSaMP needs --numpy1-python.")

    def ours(A, x, grid):
        fit, seconds = timed(lambda: sparsuit.recover(A, A @ x, grid))
        return relative_error(x, fit.coef), seconds

    def theirs(A, x, grid):
        n_components = sparse.csgraph.connected_components(grid.adjacency[x != 0][:, x != 0])[0]
        with tempfile.TemporaryDirectory() as folder:
            np.savez(
                f"{folder}/p.npz",
                A=A,
                x=x,
                edges=np.transpose(sparse.triu(grid.adjacency).nonzero()).astype(int),
                g=n_components,
            )
            command = [given.numpy1_python, Path(__file__).with_name("graph_cosamp.py"), f"{folder}/p.npz"]
            return tuple(map(float, subprocess.check_output(command, env={"OMP_NUM_THREADS": "1"}).split()))

    def fewest(solve, x, grid):
        """Measurements a nonzero at which 4 trials of 5 reach error 0.05, and the seconds there."""
        ratios, seconds = np.arange(1.25, 6, 0.25), {}

        def succeeds(ratio):
            m, trials = int(ratio * np.count_nonzero(x)), []
            for rng in map(np.random.default_rng, range(5)):
                trials.append(solve(rng.standard_normal((m, len(x))) / m**0.5, x, grid))
                if sum(error >= 0.05 for error, _ in trials) > 1:
                    return False
            seconds[ratio] = float(np.median(trials, axis=0)[1])
            return True

        first = bisect.bisect_left(ratios, True, key=succeeds)
        return (float(ratios[first]), seconds[ratios[first]]) if first < len(ratios) else ("over 6", "")

    header("Shape", "recover: measurements a nonzero", "s", "Graph-CoSaMP", "s")
    for name, image in thin_shapes().items():
        row(
            name,
            *(cell for solve in (ours, theirs) for cell in fewest(solve, image.ravel(), sparsuit.Grid(image.shape))),
        )


def ecg(given):
    windows = (np.load(given.data / "ecg.npz")["signal"][: 512 * 30, 0].reshape(30, 512) - 1024) / 200
    header("ECG, mean error", "reconstruct", "recover", "Basis pursuit")
    for share in (0.25, 0.375, 0.5):
        errors = []
        for seed, window in enumerate(windows):
            A = imaging.random_sampling(512, int(512 * share), random_state=seed)
            composed, y, truth, tree = peers.in_wavelets(A, window, "sym4")
            found = sparsuit.recover(composed, y, tree).coef, peers.basis_pursuit(composed, y)
            errors.append(
                [relative_error(window, imaging.reconstruct(A, y, (512,))), *(relative_error(truth, x) for x in found)]
            )
        row(f"{share:.1%} sampling", *np.mean(errors, axis=0))


def safety(given):
    header("Mean error, 20 trials, 160 x 512, 5% noise", "recover", "struct_omp", "omp")
    for matrix, signal in [(kind, "runs") for kind in datasets.MATRIX_KINDS] + [
        ("gaussian", "scattered"),
        ("correlated", "scattered"),
        ("binary", "scattered"),
    ]:
        errors = []
        for rng in map(np.random.default_rng, range(20)):
            A, x = (
                datasets.measurement_matrix(160, 512, matrix, random_state=rng),
                datasets.strongly_sparse_line(512, 24, 2, random_state=rng),
            )
            x = (x if signal == "runs" else rng.permutation(x)) * rng.standard_normal(512)
            y = A @ x + 0.05 * np.std(A @ x) * rng.standard_normal(160)
            errors.append(
                [
                    relative_error(x, fit.coef)
                    for fit in (sparsuit.recover(A, y, LINE), sparsuit.struct_omp(A, y, LINE), sparsuit.omp(A, y))
                ]
            )
        row(f"{matrix}, {signal}", *np.mean(errors, axis=0))


if __name__ == "__main__":
    run_sections(
        __doc__,
        {each.__name__: each for each in (line, budgeted, video, thin, ecg, safety)},
    )
