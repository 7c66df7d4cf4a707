"""Ten times the work, files larger than memory, threads and Dask workers."""

import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
from common import photograph, timed
from distributed import Client, LocalCluster

import sparsuit
from jobs import structures
from jobs.coding import problem
from jobs.race import AS_GOOD, OURS_WRONG, Job, Peer, peer, traced_peak
from sparsuit import imaging
from sparsuit.datasets import union_of_subspaces


def tenfold(prepare, small, large):
    """`prepare(size)` gives a call."""
    few = prepare(small)
    few()
    name = f"A tenth of it ({traced_peak(few) / 1e6:,.0f} MB), ten times"
    return Job(prepare(large), [peer(name, few, lambda *_: AS_GOOD, share=small / large, floor=10 / 12)])


def coding(seed, n):
    return partial(sparsuit.omp, *problem(seed, 64, 256, n), 8, n_jobs=1)


def mapped(seed, n):
    folder, rng = tempfile.TemporaryDirectory(), np.random.default_rng(seed)
    signals = np.lib.format.open_memmap(Path(folder.name, "y.npy"), "w+", np.float32, (n, 64))
    for at in range(0, n, 100_000):
        signals[at : at + 100_000] = rng.standard_normal((100_000, 64), np.float32)
    A = problem(seed, 64, 256, 1)[0]
    return lambda: sparsuit.omp(A, np.load(Path(folder.name, "y.npy"), "r").T, 8, n_jobs=1)


def clustering(seed, n):
    X = union_of_subspaces(5, 6, 9, n // 5, random_state=seed)[0]
    return partial(sparsuit.SubspaceClustering(5, n_jobs=1).fit, X)


def on_graph(seed, solver, p):
    A, y, _, structure = structures.problem(seed, "Graph", p, 500)
    return partial(solver, A, y, structure, n_jobs=1)


def picture(seed, work, n_pixels):
    image, rng = photograph("camera", round(n_pixels**0.5)), np.random.default_rng(seed)
    if work is imaging.reconstruct:
        A = imaging.random_sampling(image.shape, image.size // 4, random_state=seed)
        return partial(work, A, A @ image.ravel(), image.shape)
    if work is imaging.denoise:
        return partial(work, image + 20 * rng.standard_normal(image.shape), n_jobs=1)
    return partial(work, image, observed=rng.random(image.shape) < 0.5, n_jobs=1)


def identical(ours, theirs):
    return AS_GOOD if (ours != theirs).nnz == 0 else OURS_WRONG


def threads(seed):
    A, y = problem(seed, 256, 1024, 30_000)
    one, two = (lambda n_jobs=n_jobs: sparsuit.omp(A, y, 32, n_jobs=n_jobs).sparse for n_jobs in (1, 2))
    return Job(two, [peer("One thread", one, identical, floor=None)])


@cache
def local_client():
    local = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    return Client(LocalCluster(n_workers=2, threads_per_worker=1, **local), set_as_default=False)


def resized(n_workers):
    client = local_client()
    client.cluster.scale(n_workers)
    while len(client.nthreads()) != n_workers:
        time.sleep(0.1)
    client.run(sparsuit.omp, np.eye(2), np.ones(2))  # loads the kernels
    return client


def workers(call):
    """The tests compare a cluster's answer with the local one."""

    def on_one():
        result = timed(partial(call, resized(1)))
        resized(2)
        return result

    return Job(partial(call, resized(2)), [Peer("One worker", on_one, identical, floor=1.6)])


def remote_coding(seed):
    A, y = problem(seed, 512, 2048, 300_000)
    return workers(lambda client: sparsuit.omp(A, y, 64, client=client).sparse)


def remote_expression(seed):
    X = union_of_subspaces(10, 10, 100, 15_000, noise=0.1, random_state=seed)[0]
    return workers(lambda client: sparsuit.self_express(X, 5, client=client))


def jobs(seed):
    yield "`omp`, 1,000,000 signals", partial(tenfold, partial(coding, seed), 10**5, 10**6)
    yield (
        "`omp`, 10,000,000 signals in a mapped file; the result is 1,090 MB",
        partial(tenfold, partial(mapped, seed), 10**6, 10**7),
    )
    yield "`SubspaceClustering`, 1,000,000 points", partial(tenfold, partial(clustering, seed), 10**5, 10**6)
    for solver in sparsuit.struct_omp, sparsuit.recover:
        yield (
            f"`{solver.__name__}`, a graph of 1,000,000 nodes",
            partial(tenfold, partial(on_graph, seed, solver), 10**5, 10**6),
        )
    for work in imaging.reconstruct, imaging.denoise, imaging.inpaint:
        yield f"`{work.__name__}`, 1,024 x 1,024", partial(tenfold, partial(picture, seed, work), 320**2, 1024**2)
    yield "Two threads: `omp`, 256 x 1,024, 30,000 signals", partial(threads, seed)
    yield "Two Dask workers: `omp`, 512 x 2,048, 300,000 signals", partial(remote_coding, seed)
    yield "Two Dask workers: `self_express`, 150,000 points in R^100", partial(remote_expression, seed)
