"""How well points cover their subspace. The deepest hole faces the nearest facet of their symmetric hull."""

from typing import Any

import numpy as np
from scipy import spatial

from sparsuit._runtime.types import Array
from sparsuit.diagnostics.geometry import directions, span
from sparsuit.diagnostics.quantities import Quantity

# The most points whose hull is computed, in each dimension. Beyond, a local search looks for holes.
_EXACT_POINTS = {2: 100_000, 3: 20_000, 4: 3000, 5: 400, 6: 100, 7: 40, 8: 20}
# Of the local search, whose answer is reported as an estimate.
_STARTS, _STEPS = 200, 300


def covering_radius(points: Any) -> Quantity:
    """The sine of the largest angle between a direction in the points' span and its nearest point.

    It is exact in low dimensions. Otherwise it is an underestimate: a deeper hole may have been missed.

    Parameters
    ----------
    points : array (n_points, n_features)
        The points of one cluster, one in each row. Only their directions matter.

    Returns
    -------
    Quantity
        From 0, where every direction has a point, to 1.

    Examples
    --------
    >>> round(float(covering_radius([[1, 0], [0, 1]])), 6)
    0.707107
    """
    coordinates = _in_own_span(points)
    is_small = coordinates.shape[1] == 1 or len(coordinates) <= _EXACT_POINTS.get(coordinates.shape[1], 0)
    return _sine(_nearest_facet(coordinates) if is_small else _search(coordinates, skip=0), is_small, 1)


def covering_diameter(points: Any) -> Quantity:
    """Twice the largest covering radius that leaving out one point gives: the paper's epsilon.

    Parameters
    ----------
    points : array (n_points, n_features)
        The points of one cluster, one in each row. Only their directions matter.

    Returns
    -------
    Quantity
        From 0 to 2. In high dimensions it is an underestimate.
    """
    radius = inradius(points)
    return _sine(radius.value, radius.exact, 2)


def inradius(points: Any) -> Quantity:
    """The radius of the largest ball in the points' symmetric hull, whichever one is left out.

    Parameters
    ----------
    points : array (n_points, n_features)
        The points of one cluster, one in each row. Only their directions matter.

    Returns
    -------
    Quantity
        From 0, where one point is needed to span the subspace, to 1. In high dimensions it is an overestimate.
    """
    coordinates = _in_own_span(points)
    n, dimension = coordinates.shape
    if n <= dimension:
        return Quantity(0.0)
    if dimension == 1:
        return Quantity(1.0)
    if dimension == 2:  # a hole is the gap between a point's two neighbors
        angles = np.sort(np.arctan2(*coordinates.T) % np.pi)
        return Quantity(max(float(np.cos((np.append(angles[2:], angles[:2] + np.pi) - angles).max() / 2)), 0.0))
    if 5 * n > _EXACT_POINTS.get(dimension, 0) or n > 500:  # it takes a hull for each point
        return Quantity(_search(coordinates, skip=1), "overestimate")
    return Quantity(min(_nearest_facet(np.delete(coordinates, point, axis=0)) for point in range(n)))


def _in_own_span(points: Any) -> Array:
    unit = directions("points", points)
    return unit @ span(unit.T)


def _sine(cosine: float, exact: bool, factor: float) -> Quantity:
    return Quantity(factor * float(np.sqrt(max(1 - cosine**2, 0))), "exact" if exact else "underestimate")


def _nearest_facet(coordinates: Array) -> float:
    if coordinates.shape[1] == 1:
        return 1.0
    if np.linalg.matrix_rank(coordinates, 1e-9) < coordinates.shape[1]:
        return 0.0
    return float(-spatial.ConvexHull(np.vstack([coordinates, -coordinates])).equations[:, -1].max())


def _search(coordinates: Array, skip: int) -> float:
    """The least, over directions tried, of the largest cosine with a point after the `skip` nearest."""
    rng, dimension = np.random.default_rng(0), coordinates.shape[1]
    holes, least = rng.standard_normal((_STARTS, dimension)), 1.0
    holes[0] = np.linalg.svd(coordinates, full_matrices=False)[2][-1]
    for step in np.geomspace(0.3, 1e-3, _STEPS):
        holes /= np.linalg.norm(holes, axis=1, keepdims=True)
        cosines = holes @ coordinates.T
        sizes = np.abs(cosines)
        for _ in range(skip):
            sizes[np.arange(_STARTS), sizes.argmax(axis=1)] = 0
        nearest = sizes.max(axis=1, keepdims=True)
        least = min(least, float(nearest.min()))
        push = (np.sign(cosines) * np.exp(np.maximum((sizes - nearest) / (0.3 * step), -30))) @ coordinates
        push -= holes * np.sum(push * holes, axis=1, keepdims=True)
        holes -= step * push / (np.linalg.norm(push, axis=1, keepdims=True) + 1e-300)
    return least
