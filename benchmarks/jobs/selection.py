"""`StructuredRegressor` and `StructuredClassifier`. Each method chooses its own model, and is judged on new rows."""

from functools import partial

import numpy as np
from selection import correlated, group_lasso, loss, methods

import sparsuit
from jobs.race import Job, by_loss, peer
from sparsuit.datasets import structured_signal


def select(seed, n, p, size, count, is_binary=False):
    rng, structure = np.random.default_rng(seed), sparsuit.Groups(np.arange(p) // size)
    X, truth = correlated(rng, n + 1000, p), structured_signal(structure, count, random_state=seed)
    y = X @ truth / np.std(X @ truth) + 0.4 * rng.standard_normal(len(X))
    y = (y > 0).astype(int) if is_binary else y
    judge = by_loss(lambda fit: loss(X[n:] @ fit[0] + fit[1], y[n:], is_binary), ratio=1.15)
    fits = methods(structure, np.arange(p).reshape(-1, size), is_binary)
    group_lasso(X[:100, :8], y[:100], np.arange(8).reshape(2, 4), is_binary)  # skglm compiles in each process
    calls = {name: partial(fit, X[:n], y[:n]) for name, fit in fits.items()}
    return Job(calls["sparsuit"], [peer(name, call, judge) for name, call in calls.items() if "sparsuit" not in name])


def jobs(seed):
    rng = np.random.default_rng(seed)
    drawn = int(10 ** rng.uniform(2.3, 3)), 40 * int(10 ** rng.uniform(1, 2.3)), 8, 3
    for n, p, size, count in (150, 20, 4, 2), (200, 2000, 5, 4), (500, 10_000, 10, 6), (10_000, 500, 5, 10), drawn:
        yield f"Regression, {n:,} x {p:,}, {count} groups of {size}", partial(select, seed, n, p, size, count)
    for n, p, size, count in (150, 20, 4, 2), (500, 2000, 5, 3):
        yield f"Classification, {n:,} x {p:,}, {count} groups of {size}", partial(select, seed, n, p, size, count, True)
