"""The leading eigenvectors of a large sparse graph.

ARPACK misses repeated eigenvalues, and a perfect graph has nothing else. This iterates on a whole
block of vectors instead, sharpening it with Chebyshev polynomials.
"""

import numpy as np
from scipy import linalg

from sparsuit._runtime.compiler.jit import lanes_kernel
from sparsuit._runtime.compiler.lanes import padded, padded_zeros
from sparsuit._runtime.compiler.rows import SparseRows, add_scaled, combine, set_scaled
from sparsuit._runtime.types import Array, Matrix

# Up to this many nodes, LAPACK is faster than iterating.
_DENSE_UP_TO = 200
# Limits for graphs with no gap, whose eigenvectors are arbitrary anyway.
_MAX_ROUNDS = 30
_MAX_DEGREE = 120
# A round may favour the leading vector this much over the last, and float32 still holds both.
_MAX_GROWTH = 1e3


def leading_eigenvectors(matrix: Matrix, count: int, *, seed: int) -> tuple[Array, Array]:
    """The `count` largest eigenvalues, falling, and their vectors. The spectrum must lie in [-1, 1]."""
    n, width = matrix.shape[0], padded(count + 4 + count // 8)
    if n <= max(_DENSE_UP_TO, 4 * width):
        values, vectors = linalg.eigh(matrix.toarray(), driver="evd")
        return values[::-1][:count], vectors[:, ::-1][:, :count]

    rows = SparseRows.of(matrix, np.float32)
    blocks = padded_zeros((3, n, width), np.float32)
    blocks[0] = np.random.default_rng(seed).standard_normal((n, width), np.float32)
    floor = 0.5
    for _ in range(_MAX_ROUNDS):
        centre, radius = (floor - 1) / 2, (floor + 1) / 2
        degree = int(np.clip(np.arccosh(_MAX_GROWTH) / np.arccosh((1 - centre) / radius), 2, _MAX_DEGREE))
        basis = blocks[_chebyshev(rows, blocks, centre, radius, degree)].astype(np.float64)
        image = matrix @ basis
        values, rotation = _rayleigh_ritz(basis, image)
        vectors = basis @ rotation
        residual = np.linalg.norm(image @ rotation[:, :count] - vectors[:, :count] * values[:count], axis=0)
        if residual.max() < max(0.01 * (values[count - 1] - values[-1]), 2e-6):
            break
        blocks[0, :, : len(values)] = vectors
        floor = float(np.clip(values[-1], -0.9, 1 - 1e-5))
    return values[:count], vectors[:, :count]


def _rayleigh_ritz(basis: Array, image: Array) -> tuple[Array, Array]:
    """Falling eigenvalues within the basis's span, and the combinations of it that are their vectors."""
    sizes, axes = linalg.eigh(basis.T @ basis)
    whiten = axes / np.sqrt(np.maximum(sizes, 1e-14 * sizes[-1]))
    values, rotation = linalg.eigh(whiten.T @ (basis.T @ image) @ whiten)
    return values[::-1], whiten @ rotation[:, ::-1]


@lanes_kernel
def _chebyshev(matrix: SparseRows, blocks: Array, centre: float, radius: float, degree: int) -> int:
    """Apply to `blocks[0]` the polynomial that is small within `radius` of `centre`. Says where the result is."""
    width = blocks.shape[2]
    for step in range(degree):
        before, now, after = blocks[(step + 2) % 3], blocks[step % 3], blocks[(step + 1) % 3]
        scale = (2.0 if step else 1.0) / radius
        for row in range(len(now)):
            start, stop = matrix.starts[row], matrix.starts[row + 1]
            combine(now, matrix.indices[start:stop], matrix.values[start:stop], after[row])
            add_scaled(after[row], now[row], -centre, width)
            set_scaled(after[row], after[row], scale, width)
            if step:
                add_scaled(after[row], before[row], -1.0, width)
    return degree % 3
