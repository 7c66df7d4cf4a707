"""Tensors in and out, on one GPU."""

from functools import partial

import numpy as np
import torch
from common import machine as host
from orthogonal_matching_pursuit_gpu import run_omp

import sparsuit
from jobs.race import Job, by_loss, equal, peer
from sparsuit.datasets import union_of_subspaces
from sparsuit.metrics import clustering_accuracy


def machine():
    return f"{torch.cuda.get_device_name()}, with PyTorch {torch.__version__}. {host()}"


def finished(call):
    def run():
        result = call()
        torch.cuda.synchronize()
        return result

    return run


def device_peak(call):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return torch.cuda.max_memory_allocated() - before


def coding(seed, m, p, k, n, dtype):
    torch.manual_seed(seed)
    A, signals = torch.randn(m, p, dtype=dtype, device="cuda"), torch.randn(n, m, dtype=dtype, device="cuda")
    A /= A.norm(dim=0)
    limits = {"tolerance": 1e-3, "share": 0.97} if dtype == torch.float32 else {}

    def judge(ours, theirs):
        return equal(ours[:, :2000].cpu(), theirs[:2000].T.cpu(), **limits)

    theirs = finished(lambda: run_omp(A, signals, k, tol=None, normalize=False, fit_intercept=False))
    ours = finished(lambda: sparsuit.omp(A, signals.T, k).coef)
    return Job(ours, [peer("orthogonal-matching-pursuit-gpu", theirs, judge)], None, device_peak)


def beside_the_cpu(call, judge):
    return Job(
        finished(lambda: call("cuda")),
        [peer("All the host's cores", lambda: call("cpu"), judge, floor=None)],
        None,
        device_peak,
    )


def expression(seed, n, dimension):
    X = np.random.default_rng(seed).standard_normal((n, dimension))
    return beside_the_cpu(
        lambda device: sparsuit.self_express(X, 5, device=device), lambda ours, theirs: equal(ours[:200], theirs[:200])
    )


def masked(seed):
    rng = np.random.default_rng(seed)
    A, y = rng.standard_normal((64, 256)), rng.standard_normal((500_000, 64)).T
    observed = rng.random(y.shape) < 0.6
    return beside_the_cpu(lambda device: sparsuit.omp(A, y, 8, observed=observed, device=device).residual_norm, equal)


def clustering(seed, affinity):
    X, truth = union_of_subspaces(10, 12, 200, 5000, noise=0.3, random_state=seed)
    return beside_the_cpu(
        lambda device: sparsuit.SubspaceClustering(10, affinity=affinity, device=device).fit_predict(X),
        by_loss(lambda labels: 1 - clustering_accuracy(truth, labels), margin=0.01),
    )


def jobs(seed):
    shapes = [(64, 256, 8, 1_000_000), (256, 1024, 32, 5000), (512, 2048, 64, 5000), (8064, 1207, 30, 1200)]
    rng = np.random.default_rng(seed)
    for _ in range(2):
        m = int(rng.integers(40, 400))
        shapes.append((m, int(m * rng.uniform(2, 8)), int(rng.integers(5, m // 6)), int(10 ** rng.uniform(3.5, 5))))
    for m, p, k, n in shapes:
        for dtype in torch.float32, torch.float64:
            yield (
                f"`omp`, {m:,} x {p:,}, {k} atoms, {n:,} signals, {str(dtype)[6:]}",
                partial(coding, seed, m, p, k, n, dtype),
            )
    yield "`omp`, 64 x 256, 8 atoms, 500,000 masked signals from the host", partial(masked, seed)
    for n, dimension in (100_000, 9), (50_000, 60), (20_000, 500):
        yield f"`self_express`, {n:,} points in R^{dimension}", partial(expression, seed, n, dimension)
    for affinity in "auto", "omp":
        yield f'`SubspaceClustering`, 50,000 points in R^200, "{affinity}"', partial(clustering, seed, affinity)
