"""The StructOMP paper's baselines."""

import logging
import warnings

import numpy as np
import spgl1
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from sklearn.linear_model import lars_path
from spgl1.spgl1 import oneprojector

logging.getLogger("spgl1").setLevel(logging.ERROR)


def lasso(A, y, n_steps):
    with warnings.catch_warnings(action="ignore"):
        return lars_path(A, y, max_iter=n_steps, method="lasso", return_path=False)[2]


def group_lasso(operator, y, size):
    """Basis pursuit on consecutive groups of one size, by SPGL1, as the paper's authors ran it."""

    def norms(x):
        return np.linalg.norm(x.reshape(-1, size), axis=1)

    def project(x, weights, tau):
        return x * np.repeat(oneprojector(norms(x), 1.0, tau) / np.maximum(norms(x), 1e-300), size)

    return spgl1.spgl1(
        operator,
        y,
        sigma=0,
        iter_lim=200,
        project=project,
        primal_norm=lambda x, _: norms(x).sum(),
        dual_norm=lambda x, _: norms(x).max(),
    )[0]


def overlapping_group_lasso(A, y, size=3):
    """Every window of neighbors is a group, with its own copy of its columns."""
    columns = (np.arange(A.shape[1] - size + 1)[:, None] + np.arange(size)).ravel()
    copies = aslinearoperator(sparse.csr_array((np.ones(len(columns)), (columns, np.arange(len(columns))))))
    return copies @ group_lasso(aslinearoperator(A) @ copies, y, size)


def _best_runs(energies, n_nonzero, n_runs):
    """The support of at most this size, in at most this many runs, with the most energy."""
    inside = np.full((len(energies) + 1, n_runs + 1, n_nonzero + 1), -np.inf)
    overall = np.zeros(inside.shape)
    for at, energy in enumerate(energies):
        inside[at + 1, 1:, 1:] = energy + np.maximum(inside[at, 1:, :-1], overall[at, :-1, :-1])
        overall[at + 1] = np.maximum(overall[at], inside[at + 1])
    support, runs, is_in_run = [], n_runs, False
    for at in range(len(energies), 0, -1):
        left = n_nonzero - len(support)
        if is_in_run or inside[at, runs, left] > overall[at - 1, runs, left]:
            support.append(at - 1)
            is_in_run = inside[at - 1, runs, left - 1] >= overall[at - 1, runs - 1, left - 1]
            runs -= not is_in_run
    return np.array(support)


def model_cosamp(A, y, n_nonzero, n_runs):
    """CoSaMP with exact projections on clustered supports (Baraniuk, Cevher, Duarte and Hegde, 2010)."""
    x = np.zeros(A.shape[1])
    for _ in range(15):
        merged = np.union1d(np.flatnonzero(x), _best_runs((A.T @ (y - A @ x)) ** 2, n_nonzero, n_runs))
        wide = np.zeros(len(x))
        wide[merged] = np.linalg.lstsq(A[:, merged], y)[0]
        support, previous, x = _best_runs(wide**2, n_nonzero, n_runs), x, np.zeros(len(x))
        x[support] = np.linalg.lstsq(A[:, support], y)[0]
        if np.allclose(x, previous):
            break
    return x
