"""Random problems of every kind, most of them unlike what `recover` expects."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import sparsuit

MATRICES = ("gaussian", "offset", "binary", "correlated", "scaled", "blur", "decay")
SIGNALS = ("runs", "scattered", "groups", "dense", "smooth", "compressible")
AMPLITUDES = ("signs", "gaussian", "mixed", "positive")


class RandomProblem(NamedTuple):
    A: np.ndarray
    y: np.ndarray
    x: np.ndarray
    structure: sparsuit.Structure | None
    noise: float
    fresh_rows: np.ndarray
    name: str


def amplitudes(kind, count, rng):
    signs = rng.choice([-1.0, 1.0], count)
    sizes = {"signs": 1, "gaussian": np.abs(rng.standard_normal(count)), "mixed": 10 ** rng.uniform(-2, 0, count)}
    return rng.uniform(0.5, 1.5, count) if kind == "positive" else signs * sizes[kind]


def row_maker(kind, p, rng) -> Callable:
    """From places between 0 and 1 to rows. Random matrices use only the number of places."""
    units, width, places = 10 ** rng.uniform(-2, 2, p), rng.uniform(1, 6) / p, np.linspace(0, 1, p)

    def rows(at):
        normal = rng.standard_normal((len(at), p))
        if kind == "correlated":
            for column in range(1, p):
                normal[:, column] = 0.9 * normal[:, column - 1] + 0.19**0.5 * normal[:, column]
        if kind == "blur":
            return np.exp(-0.5 * ((at[:, None] - places) / width) ** 2)
        if kind == "decay":
            return np.exp(-np.outer(at, np.geomspace(0.3, 100, p)))
        return {"offset": normal + 2, "binary": (normal > 0) + 0.0, "scaled": normal * units}.get(kind, normal)

    return rows


def signal(kind, amplitude, p, m, rng):
    x, k = np.zeros(p), max(int(min(m, p) * rng.uniform(0.03, 0.35)), 1)
    if kind == "dense":
        return amplitudes(amplitude, p, rng)
    if kind == "smooth":
        return np.cos(np.outer(np.linspace(0, np.pi, p), np.arange(6))) @ rng.standard_normal(6)
    if kind == "compressible":
        return rng.permutation(rng.choice([-1, 1], p) / np.arange(1, p + 1) ** rng.uniform(0.7, 2))
    length = {"runs": max(k // int(rng.integers(1, 4)), 1), "scattered": 1, "groups": 4}[kind]
    for start in rng.choice(p // length, max(k // length, 1), replace=False) * length:
        x[start : start + length] = amplitudes(amplitude, length, rng)
    return x


def random_problem(seed):
    rng = np.random.default_rng(seed)
    matrix, kind, amplitude = (str(rng.choice(each)) for each in (MATRICES, SIGNALS, AMPLITUDES))
    p = 4 * int(rng.integers(10, 76))
    m = max(int(p * rng.choice([0.15, 0.3, 0.5, 0.75, 1, 1.5, 2.5])), 12)
    rows, x = row_maker(matrix, p, rng), signal(kind, amplitude, p, m, rng)
    A, fresh = rows(np.linspace(0, 1, m)), rows(rng.random(2000))
    share = float(rng.choice([0, 0.001, 0.01, 0.05, 0.3]))
    noise = share * np.sqrt(np.mean((A @ x) ** 2))
    structure = (None, sparsuit.Line(p), sparsuit.Line(p), sparsuit.Groups(np.arange(p) // 4))[rng.integers(4)]
    name = f"{matrix} {m} x {p}, {kind} {amplitude}, noise {share}, {type(structure).__name__}"
    return RandomProblem(A, A @ x + noise * rng.standard_normal(m), x, structure, noise, fresh, name)


def best_ridge_error(A, y, x):
    left, sizes, right = np.linalg.svd(A, full_matrices=False)
    ridges = sizes[0] ** 2 * np.geomspace(1e-30, 1e3, 200)[:, None]
    estimates = (sizes / (sizes**2 + ridges) * (y @ left)) @ right
    return np.linalg.norm(estimates - x, axis=1).min() / np.linalg.norm(x)


def fresh_error(problem, coef):
    """The relative error in predicting new measurements."""
    power = np.mean((problem.fresh_rows @ problem.x) ** 2) + problem.noise**2
    return np.sqrt((np.mean((problem.fresh_rows @ (problem.x - coef)) ** 2) + problem.noise**2) / power)
