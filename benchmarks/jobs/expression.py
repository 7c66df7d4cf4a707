"""`self_express`, with 5 atoms for each point."""

from functools import partial

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

import sparsuit
from jobs import plain
from jobs.race import AS_GOOD, Job, equal, peer
from sparsuit.datasets import union_of_subspaces


def bare_products(X):
    """What a pursuit that did nothing else would take, on a twentieth of the points."""
    single = X.astype(np.float32)
    rows = single[: len(X) // 20]
    out = np.empty((len(rows), len(X)), np.float32)
    return peer(
        "Bare float32 products",
        lambda: [np.matmul(rows, single.T, out=out) for _ in range(5)],
        lambda *_: AS_GOOD,
        share=len(rows) / len(X),
        floor=1 / 1.25,
    )


def express(draw, *, floor=2.0, with_products=False):
    X = normalize(draw())
    count = int(np.clip(5e8 / (X.size + 1e5), 20, X.shape[0]))
    loop = peer(
        "Plain loop",
        partial(plain.self_express, X, 5, count),
        lambda ours, theirs: equal(ours[: min(count, 300)].T, theirs[:300].T),
        share=count / X.shape[0],
        floor=floor,
    )
    return Job(partial(sparsuit.self_express, X, 5, n_jobs=1), [loop, bare_products(X)] if with_products else [loop])


def jobs(seed):
    rng = np.random.default_rng(seed)

    def points(n, n_features):
        return lambda: union_of_subspaces(5, min(n_features - 3, 20), n_features, n // 5, noise=0.1, random_state=seed)[
            0
        ]

    yield "50 points in R^9", partial(express, points(50, 9))
    yield "2,500 points in R^2,000", partial(express, points(2500, 2000))
    yield "100,000 points in R^9", partial(express, points(100_000, 9), floor=10.0)
    yield "20,000 points in R^500", partial(express, points(20_000, 500), with_products=True)
    yield "20,000 nearly parallel points in R^30", partial(express, lambda: 100 + points(20_000, 30)() * 5)
    words = partial(sparse.random_array, (5000, 50_000), density=0.002, format="csr", rng=seed)
    yield "5,000 sparse points in R^50,000", partial(express, words)
    for _ in range(2):
        n, n_features = 5 * int(10 ** rng.uniform(2, 3.8)), int(10 ** rng.uniform(1, 2.7))
        yield f"Drawn, {n:,} points in R^{n_features}", partial(express, points(n, n_features))
