"""`DictionaryLearner` beside SPAMS, scikit-learn and a sparse autoencoder, on one thread."""

import functools
import itertools
import tempfile
import time
import tracemalloc
import warnings

import numpy as np
from common import header, row, run_sections
from learning_problems import Problem, planted, problems, share_found
from scipy import sparse
from sklearn.decomposition import MiniBatchDictionaryLearning
from spams_peer import CORES, run_on, usable_cores
from threadpoolctl import threadpool_limits

from sparsuit import DictionaryLearner, Tree, struct_omp

BATCHES, BATCH_SIZE = 1600, 512
# Each of SPAMS's settings is tried for this many batches, and the best gets them all.
TRIAL_BATCHES = 60


def timed(call):
    start = time.perf_counter()
    with threadpool_limits(1):
        return call(), time.perf_counter() - start


def ours(problem, **options):
    learner = DictionaryLearner(problem.n_atoms, problem.n_nonzero, n_jobs=1, progress=False, **options)
    return timed(lambda: learner.fit(problem.train))


def time_to(problem, target, error=None, **options):
    """The time of the shortest run that reaches this error, in rounds that grow by a quarter."""
    for n_rounds in np.unique(np.round(13 * 1.25 ** np.arange(13))).astype(int):
        learner, seconds = ours(problem, max_iter=n_rounds, tol=0, **options)
        if (error or problem.error)(learner.components_) <= target:
            return seconds
    return np.inf


def spams(name, problem, core, n_batches, **options):
    options |= {"K": problem.n_atoms, "iter": n_batches, "batchsize": BATCH_SIZE, "verbose": False}
    atoms, seconds = run_on(core, name, [np.asfortranarray(problem.train.T)], options)
    return atoms.T, seconds


def best_spams(problem):
    settings = [{"mode": 2, "lambda1": penalty} for penalty in (0.06, 0.12, 0.24)]
    settings.append({"mode": 3, "lambda1": problem.n_nonzero})
    errors = [problem.error(spams("trainDL", problem, CORES[1], TRIAL_BATCHES, **each)[0]) for each in settings]
    best = settings[np.argmin(errors)]
    runs = {core: spams("trainDL", problem, core, 10, **best) for core in usable_cores()}
    sound = [
        core for core, (atoms, _) in runs.items() if problem.error(atoms) < 1.05 * problem.error(runs[CORES[1]][0])
    ]
    return spams("trainDL", problem, min(sound, key=lambda core: runs[core][1]), BATCHES, **best)


def speed(given):
    header(
        "Samples",
        "Atoms, nonzeros",
        "Our error, %",
        "SPAMS's",
        "Our time, s",
        "SPAMS's over it",
        "SPAMS's over ours to its error",
    )
    for name, make in problems(given.data).items():
        problem = make()
        ours(problem, max_iter=2)
        (learner, seconds), (atoms, theirs) = ours(problem), best_spams(problem)
        errors = [problem.error(each) for each in (learner.components_, atoms)]
        size = f"{problem.n_atoms}, {problem.n_nonzero}"
        row(
            name,
            size,
            *(100 * each for each in errors),
            seconds,
            theirs / seconds,
            theirs / time_to(problem, errors[1]),
        )


def scikit_learn(given):
    header("Samples", "scikit-learn's error, %", "Its time, s", "That over ours to its error")
    problem = problems(given.data)["8 x 8 patches"]()
    peer = MiniBatchDictionaryLearning(problem.n_atoms, alpha=0.12, batch_size=BATCH_SIZE, max_iter=1, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        seconds = timed(lambda: peer.fit(problem.train))[1]
    error = problem.error(peer.components_)
    row("8 x 8 patches", 100 * error, seconds, seconds / time_to(problem, error))


def recovery(_):
    header("Features x atoms", "Nonzeros", "Missing, %", "Atoms found, %", "Nonzeros found", "Time, s")
    for *shape, missing in (40, 120, 3, 0), (64, 256, 6, 0), (64, 256, 6, 0.3), (128, 512, 10, 0), (256, 2048, 12, 0):
        X, truth = planted(*shape, seed=100, missing=missing)
        learner, seconds = ours(Problem(X, X, shape[1], None))
        found = 100 * share_found(learner.components_, truth)
        row(f"{shape[0]} x {shape[1]}", shape[2], 100 * missing, found, learner.n_nonzero_, seconds)


def tree(given):
    """Ten branches, which fork twice. Each method codes the test samples its own way."""
    import spams as library

    problem = problems(given.data)["8 x 8 patches"]()._replace(n_atoms=71)
    problem = problem._replace(test=problem.test[:1500])
    parents = np.array(
        [-1, *(1 + 7 * branch + up if up >= 0 else 0 for branch in range(10) for up in (-1, 0, 1, 1, 0, 4, 4))]
    )
    links = np.zeros((71, 71), bool)
    links[np.arange(1, 71), parents[1:]] = True
    groups = {"eta_g": np.ones(71, np.float32), "groups": sparse.csc_matrix(links)}
    groups |= {"own_variables": np.arange(71, dtype=np.int32), "N_own_variables": np.ones(71, np.int32)}
    header(
        "SPAMS's penalty",
        "Mean nonzeros",
        "Its error, %",
        "Ours",
        "Its time, s",
        "Ours",
        "Its time over ours to its error",
    )
    for regul, penalty in ("tree-l0", 0.002), ("tree-linf", 0.08):
        options = {"tree": groups, "regul": regul, "lambda1": penalty}
        atoms, seconds = spams("structTrainDL", problem, CORES[1], 100, **options)
        test, start = np.asfortranarray(problem.test.T), np.zeros((71, len(problem.test)), np.float32, order="F")
        supports = (
            library.fistaTree(test, np.asfortranarray(atoms.T), start, loss="square", numThreads=1, **options).T != 0
        )
        residuals = [
            np.linalg.lstsq(atoms[own].T, x)[0] @ atoms[own] - x for x, own in zip(problem.test, supports, strict=True)
        ]
        mean = supports.sum(axis=1).mean()
        theirs = np.linalg.norm(residuals) / np.linalg.norm(test)
        own, error = problem._replace(n_nonzero=round(mean)), functools.partial(tree_error, test, Tree(parents), mean)
        learner, own_seconds = ours(own, structure=Tree(parents))
        lead = seconds / time_to(own, theirs, error, structure=Tree(parents))
        row(regul, mean, 100 * float(theirs), 100 * float(error(learner.components_)), seconds, own_seconds, lead)


def tree_error(test, structure, mean_nonzeros, atoms):
    """At the least penalty that gives no more nonzeros than that."""
    fits = (
        struct_omp(atoms.T, test, structure, penalty=each, gain="projected") for each in np.geomspace(0.1, 1e-4, 20)
    )
    *_, fit = itertools.takewhile(lambda each: each.n_nonzero.mean() <= mean_nonzeros, fits)
    return np.linalg.norm(fit.residual_norm) / np.linalg.norm(test)


def scaling(given):
    from distributed import Client

    header("Job", "Result")
    problem = problems(given.data)["Digits"]()
    options = {"n_atoms": problem.n_atoms, "n_nonzero": problem.n_nonzero, "progress": False}
    one, two = (timed(lambda n=n: DictionaryLearner(**options, n_jobs=n).fit(problem.train))[1] for n in (1, 2))
    row("Digits: two threads over one", one / two)
    seconds = []
    for n_workers in 1, 2:
        with Client(n_workers=n_workers, threads_per_worker=1, dashboard_address=None) as client:
            DictionaryLearner(**options, client=client, max_iter=4).fit(problem.train)
            seconds.append(timed(lambda: DictionaryLearner(**options, client=client).fit(problem.train))[1])
    row("Digits: two Dask workers over one", seconds[0] / seconds[1])


def mapped(_):
    header("Mapped samples of 64 features", "Time, s", "Peak memory, MB")
    X = planted(64, 256, 6, seed=0)[0]
    for n_samples in 1_000_000, 10_000_000:
        with tempfile.NamedTemporaryFile() as file:
            mapping = np.memmap(file, np.float32, "w+", shape=(n_samples, 64))
            for start in range(0, n_samples, 25_000):
                mapping[start : start + 25_000] = X[:25_000]
            tracemalloc.start()
            seconds = ours(Problem(mapping, X, 256, 6))[1]
            row(f"{n_samples:,}", seconds, tracemalloc.get_traced_memory()[1] / 1e6)
            tracemalloc.stop()


if __name__ == "__main__":
    run_sections(__doc__, {each.__name__: each for each in (speed, scikit_learn, recovery, tree, scaling, mapped)})
