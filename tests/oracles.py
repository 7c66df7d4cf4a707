"""Slow, obvious versions of the solvers, to test the fast ones against."""

import numpy as np
from scipy.optimize import nnls


def least_squares(A, y, support, ridge=0.0):
    stacked = np.vstack([A[:, support], np.sqrt(ridge) * np.eye(len(support))])
    target = np.concatenate([y, np.zeros((len(support), *y.shape[1:]))])
    coef = np.zeros((A.shape[1], *y.shape[1:]), np.result_type(A, y, float))
    coef[support] = np.linalg.lstsq(stacked, target)[0]
    return coef


def omp(A, y, n_nonzero, *, rule="omp", positive=False, ridge=0.0, barred=()):
    """One support for all the columns of `y`."""
    norms = np.linalg.norm(A, axis=0)
    A, support = A / norms, []
    coef = least_squares(A, y, support)

    def loss(atoms):
        fitted = least_squares(A, y, atoms, ridge)
        return np.linalg.norm(y - A @ fitted) ** 2 + ridge * np.linalg.norm(fitted) ** 2

    while len(support) < n_nonzero:
        correlations = (A.conj().T @ (y - A @ coef)).reshape(A.shape[1], -1)
        free = [
            j
            for j in range(A.shape[1])
            if j not in (*support, *barred) and (not positive or correlations[j, 0] > 1e-12)
        ]
        if not free:
            break
        support.append(
            min(free, key=lambda j: loss([*support, j]) if rule == "ols" else -np.linalg.norm(correlations[j]))
        )
        coef = least_squares(A, y, support, ridge)
        if positive:
            coef[support] = nnls(A[:, support], y)[0]
            support = [j for j in support if coef[j] > 0]
    return (coef.T / norms).T


def struct_omp(A, y, structure, blocks, budget, gain="cheap"):
    """The paper's Figure 1, with every complexity computed afresh."""
    unit, support = A / np.linalg.norm(A, axis=0), set()
    while structure.complexity(sorted(support)) <= budget:
        residual = y - A @ least_squares(A, y, sorted(support))
        ranks = {}
        for block in blocks:
            if new := sorted(set(block) - support):
                explained = unit[:, new].conj().T @ residual if gain == "cheap" else A @ least_squares(A, residual, new)
                energy = np.linalg.norm(explained) ** 2
                price = structure.complexity(sorted(support | set(block))) - structure.complexity(sorted(support))
                ranks[tuple(new)] = (True, energy) if price <= 1e-9 else (False, energy / price)
        if not ranks:
            break
        support |= set(max(ranks, key=ranks.get))
    return least_squares(A, y, sorted(support))
