"""The eigenvalues of `A C A'`, for a prior's covariance C, and a signal's coordinates there: exact, or by Lanczos."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from sparsuit._runtime.checks import dense
from sparsuit._runtime.eigen import resolved_eigenpairs
from sparsuit._runtime.operators import Operator
from sparsuit._runtime.types import Array, Matrix
from sparsuit.recovery.dense_priors import Independent, Prior, Smooth, on_sources
from sparsuit.recovery.task import Shared

#: Eigenvalues of `A A'` below this share of the largest are mostly its rounding.
RESOLVED = 1e-13
# Multiply-adds in a decomposition that are worth its accuracy, and entries of a sparse matrix that may be made dense.
_DECOMPOSITION_WORK, _DENSE_ENTRIES = 1e11, 1e7
# A dozen smooth priors may be tried, and each one's decomposition is kept, so their matrix may have only these entries.
_SMOOTH_ENTRIES = 1 << 20
# Lanczos' method takes this many steps, or as many as keep its basis to these entries.
_LANCZOS_STEPS, _BASIS_ENTRIES = 120, 3e7


class Decomposition(NamedTuple):
    values: Array  # the eigenvalues; any others are 0
    left: Array  # their eigenvectors, as columns
    right: Array  # `C A' left`
    shares: Array  # as in `Spectrum`


class Spectrum(NamedTuple):
    """Signals among the eigenvectors, one a row."""

    values: Array
    coordinates: Array
    outside: Array  # each signal's energy where the eigenvalue is 0
    nodes: Array  # all the eigenvalues, as a quadrature rule: each stands for `counts` of them
    counts: Array
    synthesise: Callable[[Array], Array]  # from weights on the eigenvectors, `C A'` times their combination
    shares: Array  # of each feature's variance that lies along each of `share_nodes`; one row if only on average
    share_nodes: Array


def can_decompose(shared: Shared, prior: Prior | None = None) -> bool:
    matrix = shared.problem.matrices[0]
    m, n = matrix.shape
    is_too_large = min(m, n) * m * n > _DECOMPOSITION_WORK or (sparse.issparse(matrix) and m * n > _DENSE_ENTRIES)
    is_too_large |= isinstance(prior, Smooth) and m * n > _SMOOTH_ENTRIES
    return not (shared.problem.has_operators or is_too_large)


def divisors_of(shared: Shared, index: int, prior: Prior) -> Array:
    """A smooth signal goes on where no measurement sees it, so its columns of zeros count as any other."""
    if isinstance(prior, Independent):
        return shared.divisors(index, prior.as_given)
    return np.full(shared.problem.n_atoms, shared.column_norms[index].max() or np.inf)


def decomposition(shared: Shared, index: int, prior: Prior, is_fine: bool) -> Decomposition:
    """Of one of the matrices, with its columns divided by `divisors_of`.

    Unless it `is_fine`, eigenvalues that `A A'` cannot resolve count as 0, which saves an SVD.
    """
    matrix: Matrix = shared.problem.matrices[index]
    scaled = prior.adjoint(dense(matrix) / divisors_of(shared, index, prior))
    if is_fine:
        left, sizes, axes = linalg.svd(scaled, full_matrices=False, check_finite=False)
        is_kept = sizes > 1e-15 * sizes[0]
        values, left, right = sizes[is_kept] ** 2, left[:, is_kept], axes[is_kept].conj().T * sizes[is_kept]
    elif len(scaled) <= scaled.shape[1]:
        values, left = resolved_eigenpairs(scaled @ scaled.conj().T, RESOLVED)
        right = scaled.conj().T @ left
    else:
        values, axes = resolved_eigenpairs(scaled.conj().T @ scaled, RESOLVED)
        left, right = scaled @ axes / np.sqrt(values), axes * np.sqrt(values)
    right = prior.correlate(right.T).T
    return Decomposition(values, left, right, np.abs(right) ** 2 / values)


def spectra_of(shared: Shared, index: int, prior: Prior, is_fine: bool, signals: Array) -> list[Spectrum]:
    """One for all the signals if it is exact, or else one for each."""
    if not can_decompose(shared, prior):
        operator = shared.operator(index).scaled(1 / divisors_of(shared, index, prior))
        return [_by_lanczos(on_sources(operator, prior), prior, signal) for signal in signals]
    values, left, right, shares = shared.once(decomposition, index, prior, is_fine)
    coordinates = signals @ left.conj()
    outside = np.sum(np.abs(signals - coordinates @ left.T) ** 2, axis=1) * (len(values) < signals.shape[1])
    counts = np.ones(len(values))
    return [Spectrum(values, coordinates, outside, values, counts, lambda weights: weights @ right.T, shares, values)]


def _by_lanczos(operator: Operator, prior: Prior, signal: Array) -> Spectrum:
    """Gauss quadrature: from the signal for its own coordinates, and from a random probe for all the eigenvalues."""
    values, rotation, basis = _lanczos(operator, signal)
    nodes, probed, _ = _lanczos(operator, operator.probe(len(signal), np.random.default_rng(0)))
    combinations = rotation
    if isinstance(prior, Smooth) and 1 < len(values) < len(signal):
        values, rotation, combinations = _with_a_zero_node(values, rotation)
    coordinates, counts = rotation[0] * np.linalg.norm(signal), len(signal) * probed[0] ** 2

    def synthesise(weights: Array) -> Array:
        return prior.correlate(operator.adjoint(combinations @ weights[0] @ basis))[None]

    shares, share_nodes = counts / max(operator.shape), nodes
    if isinstance(prior, Smooth):  # its variance lies unevenly among the eigenvectors, so a probe must find where
        transposed = Operator(operator.adjoint, operator.forward, operator.shape[::-1], operator.is_complex)
        probe = operator.probe(math.prod(prior.shape), np.random.default_rng(0))
        share_nodes, probed, _ = _lanczos(transposed, prior.adjoint(probe))
        shares = probed[0] ** 2
    return Spectrum(values, coordinates[None], np.zeros(1), nodes, counts, synthesise, shares[None], share_nodes)


def _with_a_zero_node(values: Array, rotation: Array) -> tuple[Array, Array, Array]:
    """Gauss and Radau's rule, under which the part of the signal that the steps have not reached counts as noise.

    The last diagonal entry is lowered until the matrix is singular. The estimate is then that of damped LSQR, which
    combines all of the basis but its last vector. Returns the eigenvalues, eigenvectors and those combinations.
    """
    tridiagonal = (rotation * values) @ rotation.T
    tridiagonal[-1, -1] -= 1 / np.sum(rotation[-1] ** 2 / values)
    values, rotation = np.linalg.eigh(tridiagonal)
    combinations = rotation - np.outer(rotation[:, 0], rotation[-1] / rotation[-1, 0])
    return np.where(values > RESOLVED * values[-1], values, 1e-300), rotation, combinations


def _lanczos(operator: Operator, start: Array) -> tuple[Array, Array, Array]:
    """The eigenvalues and eigenvectors of `A A'` within the Krylov space of `start`, and that space's basis."""
    n_steps = min(_LANCZOS_STEPS, len(start), max(int(_BASIS_ENTRIES // len(start)), 8))
    basis = np.empty((n_steps, len(start)), complex if operator.is_complex else start.dtype)
    diagonal: list[float] = []
    lengths, vector = [], start
    for step in range(n_steps):
        lengths.append(np.linalg.norm(vector))
        if step and lengths[-1] <= 1e-9 * max(diagonal):
            break
        basis[step] = vector / (lengths[-1] or 1)
        vector = operator.forward(operator.adjoint(basis[step]))
        diagonal.append(np.vdot(basis[step], vector).real)
        for _ in range(2):  # once leaves rounding that grows
            vector = vector - (basis[: step + 1] @ vector.conj()).conj() @ basis[: step + 1]
    values, rotation = linalg.eigh_tridiagonal(diagonal, lengths[1 : len(diagonal)])
    return np.maximum(values, 1e-14 * values.max() + 1e-300), rotation, basis[: len(diagonal)]
