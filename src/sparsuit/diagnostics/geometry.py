"""Angles and coherence between subspaces and point sets (Dyer, Sankaranarayanan and Baraniuk, 2013)."""

from typing import Any

import numpy as np
from scipy import linalg

from sparsuit._runtime.checks import as_points, dense
from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.norms import unit_rows
from sparsuit._runtime.types import Array
from sparsuit.clustering.neighbors import most_similar

# Singular values below this share of the largest are zero.
_ROUNDING = 1e-10


def directions(name: str, points: Any) -> Array:
    """Dense rows of unit norm."""
    unit, norms = unit_rows(as_points(name, points))
    if not norms.all():
        raise ValueError(f"row {norms.argmin()} of {name} is zero, and has no direction")
    return dense(unit)


def span(columns: Array) -> Array:
    return linalg.orth(columns, _ROUNDING)


def _bases(U: Any, V: Any) -> list[Array]:
    given = [as_points(name, np.reshape(each, (len(each), -1))) for name, each in (("U", U), ("V", V))]
    if len(given[0]) != len(given[1]):
        raise ValueError(
            f"U and V must have as many rows as each other, but have shapes {given[0].shape} and {given[1].shape}"
        )
    return [span(unit_rows(each.T)[0].T) for each in given]


def principal_angles(U: Any, V: Any) -> Array:
    """The angles between two subspaces.

    Parameters
    ----------
    U : array (n_features, dimension)
        Columns that span the first subspace. They need not be orthonormal.
    V : array (n_features, other dimension)
        Columns that span the second subspace.

    Returns
    -------
    array (smaller dimension,)
        In radians, smallest first.

    Examples
    --------
    >>> np.degrees(principal_angles([[1], [0]], [[1], [1]])).round(6)
    array([45.])
    """
    larger, smaller = sorted(_bases(U, V), key=lambda basis: -basis.shape[1])
    inside = larger.T @ smaller
    # Cosines alone would lose the small angles, and sines the large ones.
    return np.arctan2(linalg.svdvals(smaller - larger @ inside)[::-1], linalg.svdvals(inside))


def cross_spectrum(U: Any, V: Any) -> Array:
    """The cosines of the principal angles between two subspaces.

    Parameters
    ----------
    U : array (n_features, dimension)
        Columns that span the first subspace. They need not be orthonormal.
    V : array (n_features, other dimension)
        Columns that span the second subspace.

    Returns
    -------
    array (smaller dimension,)
        From 1, for a direction that they share, down to 0.
    """
    return np.cos(principal_angles(U, V))


def overlap(U: Any, V: Any, *, tolerance: float = 1e-8) -> int:
    """How many principal angles are not right angles.

    Parameters
    ----------
    U : array (n_features, dimension)
        Columns that span the first subspace. They need not be orthonormal.
    V : array (n_features, other dimension)
        Columns that span the second subspace.
    tolerance : float
        A cosine up to this counts as zero.

    Returns
    -------
    int
        The rank of the cross-spectrum.
    """
    return int((cross_spectrum(U, V) > tolerance).sum())


def mutual_coherence(points: Any, others: Any) -> float:
    """The largest absolute cosine between a row of `points` and a row of `others`.

    Parameters
    ----------
    points : array (n_points, n_features)
        The points of one cluster, one in each row. Only their directions matter.
    others : array (n_others, n_features)
        The points of another cluster.

    Returns
    -------
    float
        From 0 to 1.
    """
    left, right = directions("points", points), directions("others", others)
    if left.shape[1] != right.shape[1]:
        raise ValueError(
            f"points and others must have the same features, but have shapes {left.shape} and {right.shape}"
        )
    return float(most_similar(left, right, 1, absolute=True, hardware=Hardware())[1].max())


def bounded_union_constant(points: Any, others: Any) -> float:
    """The paper's gamma: the largest coordinate of any point along a principal direction that the spans share.

    Where principal angles repeat, it depends on the choice of directions, and any choice is valid.

    Parameters
    ----------
    points : array (n_points, n_features)
        The points of one cluster, one in each row. Only their directions matter.
    others : array (n_others, n_features)
        The points of another cluster.

    Returns
    -------
    float
        From 0 to 1. It is small where the points avoid the shared directions.
    """
    sets = directions("points", points), directions("others", others)
    U, V = _bases(sets[0].T, sets[1].T)
    left, cosines, right = np.linalg.svd(U.T @ V, full_matrices=False)
    shared = cosines > _ROUNDING
    return float(
        max(np.abs(sets[0] @ U @ left[:, shared]).max(initial=0), np.abs(sets[1] @ V @ right[shared].T).max(initial=0))
    )
