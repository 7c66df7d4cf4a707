"""Find points that are copies of each other. A copy would be its twin's whole code, and cut both off."""

import numpy as np
from scipy import sparse, spatial

from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.neighbors import most_similar

# Points are copies when they are this much closer than a typical point and its tenth neighbor.
_CLOSENESS, _NEIGHBOR = 0.05, 10
# A set with this many times the usual copies, and this share of the points, is a cluster on a line. It stays whole.
_LINE_COPIES, _LINE_SHARE = 5, 0.02
# Unit rows this near differ only by the rounding of float32.
_SAME = 1e-6
# A k-d tree is quick in this many dimensions; and so many points give the typical distance.
_SKETCH, _PROBES = 8, 100


def find_copies(points: Matrix) -> tuple[Array, Array]:
    """For rows of unit norm: the first of each set of copies up to sign, and each row's set."""
    rng = np.random.default_rng(0)
    directions = np.linalg.qr(rng.standard_normal((points.shape[1], _SKETCH)))[0]
    sketch = np.abs(points @ directions)  # never farther apart than the points, whatever their signs
    _, firsts, sets = np.unique(
        np.round(sketch @ rng.random(sketch.shape[1]), 13), return_index=True, return_inverse=True
    )
    is_exact = _distances(points, np.arange(len(sets)), firsts[sets]) <= _SAME
    representative = np.where(is_exact, firsts[sets], np.arange(len(sets)))
    distinct = np.unique(representative)

    radius = _SAME
    if len(distinct) > 2 * _NEIGHBOR:
        probes, others = (
            distinct[:: -(-len(distinct) // _PROBES)],
            points[distinct] if len(distinct) < len(sets) else points,
        )
        cosines = most_similar(points[probes], others, _NEIGHBOR + 1, absolute=True)[1]
        radius = max(_CLOSENESS * np.sqrt(max(2 - 2 * np.median(cosines[:, -1]), 0)), _SAME)
    reach = radius * min(2 * np.sqrt(_SKETCH / points.shape[1]), 1)  # a sketch shrinks distances by about the root
    gaps, nearest = spatial.KDTree(sketch[distinct]).query(sketch[distinct], 4, distance_upper_bound=reach, eps=1)
    found = np.isfinite(gaps) & (nearest != np.arange(len(distinct))[:, None])
    left, right = distinct[np.nonzero(found)[0]], distinct[nearest[found]]
    is_copy = _distances(points, left, right) <= radius

    ends = np.append(left[is_copy], np.arange(len(sets))), np.append(right[is_copy], representative)
    links = sparse.coo_array((np.ones(len(ends[0])), ends), (len(sets),) * 2)
    sets = sparse.csgraph.connected_components(links, directed=False)[1]
    sizes = np.bincount(sets)
    is_line = (sizes >= _LINE_COPIES * np.median(sizes)) & (sizes >= _LINE_SHARE * len(sets))
    firsts = np.unique(sets, return_index=True)[1]
    return np.unique(np.where(is_line[sets], np.arange(len(sets)), firsts[sets]), return_inverse=True)


def _distances(points: Matrix, left: Array, right: Array) -> Array:
    distances = np.zeros(len(left))
    pairs = np.flatnonzero(left != right)
    for part in np.array_split(pairs, len(pairs) // 1024 + 1):
        cosines = (points[left[part]] * points[right[part]]).sum(axis=1)
        distances[part] = np.sqrt(np.maximum(2 - 2 * np.abs(cosines), 0))
    return distances
