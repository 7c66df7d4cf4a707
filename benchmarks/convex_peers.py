"""Convex solvers for recovery. Those with a parameter get the value that the truth likes best."""

import logging

import numpy as np
import pylops
import pywt
import spams
import spgl1
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from sparsuit import WaveletTree

logging.getLogger("spgl1").setLevel(logging.ERROR)


def in_wavelets(operator, image, wavelet):
    """The real operator on wavelet coefficients, its measurements, the true coefficients, and their tree."""
    tree = WaveletTree(image.shape, wavelet)

    def analyse(pixels):
        return pywt.coeffs_to_array(pywt.wavedecn(pixels.reshape(image.shape), wavelet, "periodization", tree.level))

    truth, places = analyse(image)
    is_complex = operator.dtype.kind == "c"

    def forward(coef):
        pixels = pywt.waverecn(pywt.array_to_coeffs(coef.reshape(image.shape), places), wavelet, "periodization")
        return (operator @ pixels.ravel()).view(float)

    def adjoint(values):
        return analyse(
            (operator.H @ (np.ascontiguousarray(values).ravel().view(complex) if is_complex else values)).real
        )[0].ravel()

    composed = LinearOperator((operator.shape[0] * (1 + is_complex), image.size), forward, adjoint, dtype=float)
    return composed, forward(truth), truth.ravel(), tree


def basis_pursuit(A, y, noise_norm=0.0):
    return spgl1.spgl1(A, y, sigma=noise_norm, iter_lim=3000)[0]


def nearest(truth, estimates):
    return min(estimates, key=lambda estimate: np.linalg.norm(estimate - truth))


def fista(A, y, truth):
    wrapped = pylops.aslinearoperator(A)
    return nearest(
        truth,
        (
            pylops.optimization.sparsity.fista(wrapped, y, niter=400, eps=eps, alpha=1.0)[0]
            for eps in (0.1, 0.3, 1, 3, 10)
        ),
    )


def tree_penalty(A, y, truth, tree):
    """FISTA on SPAMS' proximal operator for nested subtrees, with the weight by depth also tuned."""
    n = tree.n_features
    links = sparse.csr_array((np.ones(n), (tree.parents + 1, np.arange(n) + 1)), (n + 1, n + 1))
    order, above = sparse.csgraph.depth_first_order(links, 0)
    place, depths = np.argsort(order), sparse.csgraph.shortest_path(links, indices=0, unweighted=True)[order]
    nesting = sparse.csc_matrix((np.ones(n, bool), (np.arange(1, n + 1), place[above[order[1:]]])), (n + 1, n + 1))
    features = order[1:] - 1

    def solve(strength, ratio):
        groups = {
            "eta_g": np.where(depths > 1, ratio ** (depths - depths.max()), 1e-9),
            "groups": nesting,
            "own_variables": np.append(0, np.arange(n)).astype(np.int32),
            "N_own_variables": np.append(0, np.ones(n)).astype(np.int32),
        }
        x = ahead = np.zeros(n)
        for step in range(300):
            moved = (ahead + A.H @ (y - A @ ahead))[features]
            previous, x = x, np.empty(n)
            x[features] = spams.proximalTree(
                np.asfortranarray(moved[:, None]), groups, lambda1=strength, regul="tree-l2", numThreads=1
            )[:, 0]
            ahead = x + step / (step + 3) * (x - previous)
        return x

    return nearest(truth, (solve(strength, ratio) for strength in (0.1, 0.5, 2.5) for ratio in (1.0, 1.5, 2.5)))
