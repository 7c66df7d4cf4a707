"""Find points that the others explain no better than they would a random direction."""

import numpy as np

from sparsuit._runtime.norms import unit_rows
from sparsuit._runtime.types import Array
from sparsuit.clustering.neighbors import most_similar
from sparsuit.clustering.view import MANY_COPIES, View
from sparsuit.pursuit.omp import omp
from sparsuit.pursuit.self_express import self_express

#: A smaller share of strays cannot take a cluster for itself.
FEW_STRAYS = 0.02
# Atoms in a point's code; random directions that show what chance leaves; and points in the quick test.
_MOST_ATOMS, _PROBES, _TRIED = 8, 32, 200
# A stray's residual is at least this share of a random direction's, and this many times a typical point's.
_OF_RANDOM, _OF_TYPICAL = 0.7, 1.5


def find_strays(view: View) -> Array:
    """None, if a few points show that there are too few to matter."""
    points, none = view.whitened(0), np.zeros(len(view), bool)
    n_atoms = min(_MOST_ATOMS, points.shape[1] // 3)
    if n_atoms == 0:
        return none
    probes = unit_rows(np.random.default_rng(0).standard_normal((_PROBES, points.shape[1])))[0]
    chance = np.median(omp(points.T, probes.T, n_atoms, n_jobs=1).residual_norm)

    def is_far(residuals: Array) -> Array:
        return residuals > max(_OF_RANDOM * chance, _OF_TYPICAL * np.median(residuals), 1e-6)

    if len(view) > 4 * _TRIED:
        tried = omp(points[_TRIED:].T, points[:_TRIED].T, n_atoms, n_jobs=1).residual_norm
        if is_far(tried).mean() < FEW_STRAYS / 2:
            return none
    codes = self_express(points, n_atoms, n_jobs=view.n_jobs, progress=False)
    is_lone = view.n_copies < MANY_COPIES  # a point that comes many times is a line
    return is_lone & is_far(np.linalg.norm(points - codes @ points, axis=1))


def are_crowded(view: View, is_stray: Array) -> bool:
    """Whether these points have neighbors as near as the others do. A blob round the origin only seems random."""
    tried = [np.flatnonzero(kind)[:_TRIED] for kind in (is_stray, ~is_stray)]
    cosines = [most_similar(view.points[rows], view.points, 2, absolute=False)[1][:, -1] for rows in tried]
    return bool(all(map(len, tried)) and 1 - np.median(cosines[0]) < _OF_TYPICAL * (1 - np.median(cosines[1])))
