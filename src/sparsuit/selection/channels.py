"""Several outputs as channels with one noise level, so that alike outputs do not count as more evidence."""

import numpy as np

from sparsuit._runtime.types import Array

# A direction with this share of the responses' energy or less is rounding.
_ROUNDING = 1e-24


def channels(signal: Array, residual: Array, sizes: Array) -> tuple[Array, Array]:
    """The matrix that mixes outputs into channels of equal and independent noise, and the one that mixes them back.

    Constant outputs, and those that others determine, add no channel. `sizes` are their energies about zero.
    """
    energies = np.sum(signal**2, axis=0)
    varies = energies > _ROUNDING * sizes
    if len(energies) == 1:
        return np.eye(1)[:, varies] / np.sqrt(energies[varies]), np.eye(1)[varies] * np.sqrt(energies)
    if not varies.any():
        return np.zeros((len(varies), 0)), np.zeros((0, len(varies)))
    from sklearn.covariance import ledoit_wolf

    scales = np.sqrt(np.sum(residual**2, axis=0) + np.sqrt(_ROUNDING) * energies)
    inverses = np.divide(1, scales, where=varies, out=np.zeros(len(scales)))
    _, values, axes = np.linalg.svd(signal * inverses, full_matrices=False)
    axes = axes[values**2 > _ROUNDING * values[0] ** 2]
    covariance = ledoit_wolf(residual * inverses @ axes.T, assume_centered=True)[0]
    variances, rotation = np.linalg.eigh(covariance)
    roots, axes = np.sqrt(variances + np.sqrt(_ROUNDING) * (variances.max() or 1)), rotation.T @ axes
    # Turned back to the outputs' own axes where there are as many, so that one model's channels are like the next's.
    turn = axes if len(axes) == len(varies) else np.eye(len(axes))
    return inverses[:, None] * (axes.T / roots) @ turn, turn.T @ (roots[:, None] * axes * scales)
