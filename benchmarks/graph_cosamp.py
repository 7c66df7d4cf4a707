"""Graph-CoSaMP (Hegde, Indyk and Schmidt, 2015) on pcst-fast, which needs NumPy 1 and so a process of its own.

Usage: python graph_cosamp.py PROBLEM.npz. It prints the relative error and the seconds.
"""

import sys
import time

import numpy as np
from pcst_fast import pcst_fast


def project(values, edges, n_components, least, most):
    """A support of a few components and of a size in range, by bisection on the price of an edge."""
    prizes = values**2
    low, high, best = 0.0, 2 * prizes.max(), None
    price = np.sort(prizes)[-least]
    for _ in range(30):
        nodes, _ = pcst_fast(edges, prizes, np.full(len(edges), price), -1, n_components, "strong", 0)
        if len(nodes) > most:
            low = price
        else:
            best, high = nodes, price
            if len(nodes) >= least:
                break
        price = min((low + high) / 2, 4 * price)
    return nodes if best is None else best


def graph_cosamp(A, y, edges, n_nonzero, n_components):
    x = np.zeros(A.shape[1])
    for _ in range(50):
        head = project(A.T @ (y - A @ x), edges, n_components, n_nonzero // 2, int(0.6 * n_nonzero))
        support = np.union1d(head, np.flatnonzero(x))
        columns, merged = A[:, support], np.zeros(len(x))
        merged[support] = np.linalg.solve(columns.T @ columns + 1e-10 * np.eye(len(support)), columns.T @ y)
        tail = project(merged, edges, n_components, n_nonzero, int(1.1 * n_nonzero))
        x = np.zeros(len(x))
        x[tail] = merged[tail]
        if np.linalg.norm(y - A @ x) < 1e-4 * np.linalg.norm(y):
            break
    return x


if __name__ == "__main__":
    problem = dict(np.load(sys.argv[1]))
    truth, start = problem["x"], time.perf_counter()
    found = graph_cosamp(
        problem["A"], problem["A"] @ truth, problem["edges"], np.count_nonzero(truth), int(problem["g"])
    )
    print(np.linalg.norm(found - truth) / np.linalg.norm(truth), time.perf_counter() - start)
