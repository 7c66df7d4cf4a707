"""Each command in a fresh process, beside the script that a user would write on the peer. Both read and write files."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import photograph
from PIL import Image
from selection import correlated

from jobs import structures
from jobs.coding import problem
from jobs.race import AS_GOOD, Job, by_loss, equal, peer
from sparsuit import io
from sparsuit.datasets import overcomplete_dct, union_of_subspaces
from sparsuit.metrics import clustering_accuracy, relative_error

ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}
#: Runs its arguments and prints their peak memory. A child of this large process would inherit its peak.
MEASURE = "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); print(resource.getrusage(-1).ru_maxrss)"


def command(line, name, script, judge, save):
    """`save(folder)` writes the inputs. `judge` gets the folder, with the results in `ours.*` and `theirs.npy`."""
    scratch = tempfile.TemporaryDirectory()
    save(Path(scratch.name))
    words = [Path(sys.executable).with_name("sparsuit"), *line.split()]

    def run(*words):
        return subprocess.run(words, cwd=scratch.name, env=ONE_THREAD, check=True, capture_output=True).stdout

    def verdict(*_):
        return judge(Path(scratch.name), np.load(Path(scratch.name, "theirs.npy")))

    theirs = partial(run, sys.executable, "-c", f"import numpy as np\n{script}\nnp.save('theirs.npy', result)")
    peers = [peer(name, theirs, verdict)]
    return Job(partial(run, *words), peers, memory=lambda _: 1024 * int(run(sys.executable, "-c", MEASURE, *words)))


def code(seed, n):
    A, y = problem(seed, 256, 1024, n)
    return command(
        "code A.npy y.npy --atoms 32 --rule ols --out ours.npy",
        "SPAMS",
        "import spams\nresult = spams.omp(np.load('y.npy').T, np.load('A.npy').T, L=32, numThreads=1).T.toarray()",
        lambda folder, theirs: equal(np.load(folder / "ours.npy").T, theirs.T, share=0.99),
        lambda folder: (np.save(folder / "A.npy", A.T), np.save(folder / "y.npy", y.T)),
    )


def recover(seed, p, n_nonzero):
    A, y, x, _ = structures.problem(seed, "Line", p, n_nonzero)
    judge, noise = by_loss(partial(relative_error, x), ratio=1.3), np.linalg.norm(y - A @ x)
    return command(
        "recover A.npy y.npy --structure line --out ours.npy",
        "SPGL1",
        f"import spgl1\nresult = spgl1.spgl1(np.load('A.npy'), np.load('y.npy'), sigma={noise})[0]",
        lambda folder, theirs: judge(np.load(folder / "ours.npy"), theirs),
        lambda folder: (np.save(folder / "A.npy", A), np.save(folder / "y.npy", y)),
    )


def cluster(seed, n):
    X, truth = union_of_subspaces(5, 6, 30, n // 5, noise=0.05, random_state=seed)
    judge = by_loss(lambda labels: 1 - clustering_accuracy(truth, labels), margin=0.03)
    return command(
        "cluster X.npy --clusters 5 --out ours.csv",
        "`SpectralClustering`",
        "from sklearn.cluster import SpectralClustering\n"
        "result = SpectralClustering(5, affinity='nearest_neighbors').fit_predict(np.load('X.npy'))",
        lambda folder, theirs: judge(pd.read_csv(folder / "ours.csv")["label"], theirs),
        lambda folder: np.save(folder / "X.npy", X),
    )


def select(seed, n, p):
    rng = np.random.default_rng(seed)
    table, truth = pd.DataFrame(correlated(rng, n, p)).add_prefix("x"), np.arange(p) % (p // 8) == 0
    table["y"] = table.to_numpy() @ truth + rng.standard_normal(n)
    judge = by_loss(lambda chosen: np.sum(chosen != truth), margin=2)
    return command(
        "select table.csv --target y --no-score --out ours.csv",
        "abess",
        "import abess, pandas\ntable = pandas.read_csv('table.csv')\ny = table.pop('y')\n"
        "result = abess.LinearRegression().fit(table.to_numpy(), y).coef_ != 0",
        lambda folder, theirs: judge(table.columns[:p].isin(pd.read_csv(folder / "ours.csv")["feature"]), theirs),
        lambda folder: table.to_csv(folder / "table.csv", index=False, float_format="%.5f"),
    )


def picture(seed, name, side):
    image, rng = photograph("camera", side), np.random.default_rng(seed)
    known = rng.random(image.shape) < (0.5 if name == "inpaint" else 1)
    given = image if name == "inpaint" else np.clip(image + 15 * rng.standard_normal(image.shape), 0, 255)
    judge = by_loss(partial(relative_error, image))
    coding = "ompMask(y, D, np.asfortranarray(m), L=12, eps=1665" if name == "inpaint" else "omp(y, D, eps=19044"
    return command(
        f"{name} in.png {'--mask mask.png' * (name == 'inpaint')} --out ours.npy",
        "SPAMS",
        f"import sys; sys.path.append({str(Path(__file__).parents[1])!r})\n"
        "import spams, spams_patches as patches; from PIL import Image\n"
        "image, known = np.asarray(Image.open('in.png'), float), np.asarray(Image.open('mask.png')) == 0\n"
        "y, m, means = patches.centre(image, known); y, D = np.asfortranarray(y), np.load('D.npy')\n"
        f"result = patches.average(image, known, D @ spams.{coding}, numThreads=1) + means)",
        lambda folder, theirs: judge(np.load(folder / "ours.npy"), theirs),
        lambda folder: (
            Image.fromarray(given.round().astype(np.uint8)).save(folder / "in.png"),
            Image.fromarray(~known).save(folder / "mask.png"),
            np.save(folder / "D.npy", np.asfortranarray(overcomplete_dct())),
        ),
    )


def start_up(is_first):
    scratch, theirs = tempfile.TemporaryDirectory(), "from sklearn.linear_model import orthogonal_mp as omp"

    def run(line):
        cache = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=scratch.name)} if is_first else {}
        script = f"import numpy as np; {line}; omp(np.eye(3), np.arange(3.0))"
        subprocess.run([sys.executable, "-c", script], env=ONE_THREAD | cache, check=True)

    peers = [peer("scikit-learn", partial(run, theirs), lambda *_: AS_GOOD, floor=None)]
    return Job(partial(run, "from sparsuit import omp"), peers, memory=lambda _: None)


def read(seed, is_mixed):
    scratch, rng = tempfile.TemporaryDirectory(), np.random.default_rng(seed)
    table = pd.DataFrame(rng.standard_normal((210_000, 100))).add_prefix("c")
    if is_mixed:
        table = table.mask(rng.random(table.shape) < 0.01).rename(index="mouse {}".format)
        table.insert(5, "kind", rng.choice(["ill", "well"], len(table)))
    table.to_csv(Path(scratch.name, "t.csv"), float_format="%.6f", index=is_mixed)

    def judge(ours, theirs):
        return equal(np.nan_to_num(ours), theirs.select_dtypes("number").fillna(0))

    theirs = peer("`pandas.read_csv`", lambda: pd.read_csv(Path(scratch.name, "t.csv")), judge, floor=1 / 1.3)
    return Job(lambda: io.read_matrix(Path(scratch.name, "t.csv")), [theirs], threads=None)


def jobs(seed):
    for n in 100, 100_000:
        yield f"`code`, 256 x 1,024, 32 atoms, {n:,} signals", partial(code, seed, n)
    for p, n_nonzero in (576, 32), (10_000, 200):
        yield f"`recover`, a line of {p:,}", partial(recover, seed, p, n_nonzero)
    for n in 500, 20_000:
        yield f"`cluster`, {n:,} points in R^30", partial(cluster, seed, n)
    for n, p in (100, 40), (1000, 8000):
        yield f"`select`, {n:,} x {p:,}", partial(select, seed, n, p)
    for name in "denoise", "inpaint":
        for side in 128, 1024:
            yield f"`{name}`, {side:,} x {side:,}", partial(picture, seed, name, side)
    yield "Import and call `omp`, the first time ever", partial(start_up, True)
    yield "Import and call `omp`, later", partial(start_up, False)
    yield "Reading a CSV of 200 MB", partial(read, seed, False)
    yield "The same with names, a column of text and gaps", partial(read, seed, True)
