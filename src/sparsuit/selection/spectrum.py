"""The eigenvectors of `X X'`: all of them, or by Lanczos' method a few that stand for the rest.

With a background of strength t, whitened rows have the covariance `V = I + t X X'`, times the noise's variance.
They diagonalise that for every strength at once.
"""

from typing import Any, NamedTuple

import numpy as np

from sparsuit._runtime.eigen import resolved_eigenpairs
from sparsuit._runtime.progress import count_step
from sparsuit._runtime.types import Array
from sparsuit.selection.quadratic import Quadratic

# Every eigenvector is found if that takes at most these multiply-adds, and these entries for each side's vectors.
_EXACT_WORK, _EXACT_ENTRIES = 2e10, 3e7
# Otherwise, a Krylov space of about this size holds the signal and these random probes, in at least so many steps.
_KRYLOV_SIZE, _PROBES, _FEWEST_STEPS = 60, 3, 4
#: Eigenvalues below this share of the largest are mostly rounding.
RESOLVED = 1e-11


class Spectrum(NamedTuple):
    """Eigenvalues of `X X'` and their vectors. Any other direction is taken to have the eigenvalue `rest`."""

    values: Array
    left: Array  # (n_rows, n_values)
    right: Array  # `X' left`, for the kept columns too
    counts: Array  # how many eigenvalues each stands for, in a sum over them all
    rest: float

    def shrinkage(self, strength: Any) -> tuple[Any, Array]:
        """`V^-1` is `c I - left diag(s) left'`. Returns c and s; with a row for each, given a column of strengths."""
        outside = 1 / (1 + strength * self.rest)
        return outside, outside - 1 / (1 + strength * self.values)

    def solve(self, strength: float, vectors: Array) -> Array:
        """`V^-1 vectors`."""
        outside, shrinkage = self.shrinkage(strength)
        return outside * vectors - self.left @ (shrinkage[:, None] * (self.left.T @ vectors)) if strength else vectors

    def energies(self, model: Quadratic, strength: float) -> Array:
        """`x' V^-1 x` for every column."""
        outside, shrinkage = self.shrinkage(strength)
        return outside * model.energies - self.right**2 @ shrinkage if strength else model.energies

    def freedom(self, strengths: Array) -> Array:
        """The degrees of freedom that a background of each strength uses."""
        ratios = np.multiply.outer(strengths, self.values)
        return ratios / (1 + ratios) @ self.counts

    def information(self, model: Quadratic, strengths: Array) -> Array:
        """The mean of `x' V^-1 x` over the free columns."""
        whole, n_free = np.full(len(strengths), model.weights.sum()), np.count_nonzero(model.design.is_free)
        return np.divide(self.freedom(strengths), strengths * n_free, where=strengths > 0, out=whole)

    def volume(self, strengths: Array) -> Array:
        """`log2 det V`."""
        return np.log1p(np.multiply.outer(strengths, self.values)) @ self.counts / np.log(2)


def no_spectrum(model: Quadratic) -> Spectrum:
    """For a strength of zero."""
    n_rows, n_columns = model.design.shape
    return Spectrum(np.zeros(0), np.zeros((n_rows, 0)), np.zeros((n_columns, 0)), np.zeros(0), 0.0)


def is_exact(model: Quadratic) -> bool:
    shape = model.design.shape
    return min(shape) ** 2 * max(shape) <= _EXACT_WORK and min(shape) * max(shape) <= _EXACT_ENTRIES


def spectrum_of(model: Quadratic, residual: Array) -> Spectrum:
    """`residual` is the whitened one of a sparse fit. Only a problem too large to decompose needs it."""
    design = model.design
    if not is_exact(model):
        return _by_krylov(model, residual)
    if design.shape[0] <= np.count_nonzero(design.is_free):
        values, left = resolved_eigenpairs(model.whiten(model.whiten(design.kernel).T), RESOLVED)
        return Spectrum(values, left, model.correlate(left), np.ones(len(values)), 0.0)
    columns = model.columns(np.arange(design.shape[1]))
    gram = columns.T @ columns
    values, axes = resolved_eigenpairs(gram * design.is_free * design.is_free[:, None], RESOLVED)
    axes /= np.sqrt(values)
    return Spectrum(values, columns @ axes, gram @ axes, np.ones(len(values)), 0.0)


def probes_for(model: Quadratic) -> Array:
    return model.project(np.random.default_rng(0).choice([-1.0, 1.0], (model.design.shape[0], _PROBES)))


def _by_krylov(model: Quadratic, residual: Array) -> Spectrum:
    """Ritz pairs, by the block Lanczos method. The probes' Gauss quadrature stands for all the eigenvalues."""
    design = model.design
    probes = probes_for(model)
    block, lefts, rights = np.hstack([probes, residual, model.signal]), list[Array](), list[Array]()
    for _ in range(max(_KRYLOV_SIZE // block.shape[1], _FEWEST_STEPS)):
        count_step()
        if lefts:
            block = model.whiten(design.predict(rights[-1] * design.is_free[:, None], is_rough=True))
        block = block / (np.linalg.norm(block, axis=0) + 1e-300)
        for left in 2 * lefts:  # once leaves rounding that grows
            block -= left @ (left.T @ block)
        axes, sizes, _ = np.linalg.svd(block, full_matrices=False)
        if sizes[0] ** 2 < RESOLVED:
            break
        lefts.append(axes[:, sizes**2 >= RESOLVED])
        rights.append(model.correlate(lefts[-1]))
    left, right = np.hstack(lefts), np.hstack(rights)
    values, rotation = resolved_eigenpairs(right[design.is_free].T @ right[design.is_free], RESOLVED)
    left, right = left @ rotation, right @ rotation

    # The trace is known, which takes most of the chance out of the probes.
    counts, trace = np.mean((probes.T @ left) ** 2, axis=0), model.energies @ design.is_free
    offsets = values - counts @ values / counts.sum()
    counts = np.maximum(counts * (1 + offsets * (trace - counts @ values) / (counts @ offsets**2 + 1e-300)), 0)
    return Spectrum(values, left, right, counts, max(trace - values.sum(), 0) / max(len(left) - len(values), 1))
