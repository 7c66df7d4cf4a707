"""Find points that the others explain no better than they would a random direction."""

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.clustering.view import MANY_COPIES, View
from sparsuit.pursuit.omp import omp
from sparsuit.pursuit.self_express import self_express

_MOST_ATOMS, _PROBES = 8, 64
# A stray's residual is at least this share of a random direction's, and this many times a typical point's.
_OF_RANDOM, _OF_TYPICAL = 0.7, 1.5


def find_strays(view: View) -> Array:
    points = view.whitened(0)
    n_atoms = min(_MOST_ATOMS, points.shape[1] // 3)
    if n_atoms == 0:
        return np.zeros(len(view), bool)
    codes = self_express(points, n_atoms, n_jobs=view.n_jobs, progress=False)
    residuals = np.linalg.norm(points - codes @ points, axis=1)
    probes = np.random.default_rng(0).standard_normal((points.shape[1], _PROBES))
    chance = omp(points.T, probes / np.linalg.norm(probes, axis=0), n_atoms, n_jobs=1).residual_norm
    is_lone = view.n_copies < MANY_COPIES  # a point that comes many times is a line
    return is_lone & (residuals > max(_OF_RANDOM * np.median(chance), _OF_TYPICAL * np.median(residuals), 1e-6))
