"""One call that says whether labelled data lies on subspaces, and which of them are hard to tell apart."""

import itertools
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.blas import serial_blas
from sparsuit._runtime.checks import as_points
from sparsuit._runtime.types import Array
from sparsuit.clustering.fit_subspaces import fit_subspaces
from sparsuit.clustering.subspaces import own_and_next
from sparsuit.diagnostics.geometry import principal_angles
from sparsuit.metrics import exact_feature_selection
from sparsuit.pursuit.self_express import self_express

# The printed table stays short, and a rate from this many points is good to a percent.
_PAIRS_SHOWN, _CODED_POINTS = 5, 10_000


class Pair(NamedTuple):
    labels: tuple[Hashable, Hashable]
    angles: Array  # radians, smallest first
    confusion: float  # the share of the pair's points that are nearer the other's subspace


@dataclass(frozen=True, eq=False)
class SubspaceReport:
    """How well each cluster lies on a subspace, and which pairs are hard to tell apart. Printing it gives a table.

    Attributes
    ----------
    labels : list
        The clusters, in the order of the other attributes.
    sizes : array (n_clusters,)
        Their numbers of points.
    bases : list of arrays (n_features, dimension)
        Orthonormal columns for each subspace.
    misfits : array (n_clusters,)
        The median distance to the cluster's own subspace, as a share of a point's norm.
    exact_selection : array (n_clusters,)
        The share of points that OMP codes from their own cluster alone.
    pairs : list
        Each pair's `labels`, principal `angles` in radians, and `confusion`, which is the share of its points that are
        nearer the other subspace. The most easily confused come first.
    """

    labels: list[Hashable]
    sizes: Array
    bases: list[Array]
    misfits: Array  # the median distance to the cluster's own subspace, relative to a point's norm
    exact_selection: Array  # the share of points that OMP codes from their own cluster alone
    pairs: list[Pair]

    @property
    def dimensions(self) -> Array:
        return np.array([basis.shape[1] for basis in self.bases])

    def __repr__(self) -> str:
        lines = ["cluster      points  dimension  misfit  exact feature selection"]
        for row in zip(self.labels, self.sizes, self.dimensions, self.misfits, self.exact_selection, strict=True):
            lines.append("{!s:<12} {:>6}  {:>9}  {:>6.1%}  {:>23.0%}".format(*row))
        lines += ["", "most easily confused       confused  smallest angle  mean angle"]
        for (first, second), angles, confusion in self.pairs[:_PAIRS_SHOWN]:
            name, degrees = f"{first} and {second}", np.degrees(angles)
            lines.append(f"{name:<26} {confusion:>8.1%}  {degrees[0]:>14.1f}  {degrees.mean():>10.1f}")
        return "\n".join(lines)


def subspace_report(X: Any, labels: Any) -> SubspaceReport:
    """Fit a linear subspace to each class or cluster, and compare them. Points labelled -1 are left out.

    Parameters
    ----------
    X : array (n_samples, n_features)
        The points, one in each row.
    labels : array (n_samples,)
        Each point's cluster.

    Returns
    -------
    SubspaceReport
        The subspaces, their misfits, and the angles between them.
    """
    points, labels = as_points("X", X), np.asarray(labels)
    if labels.shape != (points.shape[0],) or not (labels != -1).any():
        raise ValueError(
            f"labels must name a cluster for some of {points.shape[0]} points, but has shape {labels.shape}"
        )
    points = (sparse.csr_array(points) if sparse.issparse(points) else points)[labels != -1]
    names, codes = np.unique(labels[labels != -1], return_inverse=True)
    with serial_blas():
        union = fit_subspaces(points, codes, np.arange(len(codes)), affine=False, n_jobs=None).union
    distances, bases, sizes = (
        union.distances(points, n_jobs=None),
        [each.basis for each in union.subspaces],
        np.bincount(codes),
    )
    own = own_and_next(distances, codes)[0]
    misfits = np.array([np.median(union.relative(own, points)[codes == code]) for code in range(len(names))])
    nearer = np.array([(distances[codes == code] < own[codes == code, None]).sum(axis=0) for code in range(len(names))])
    pairs = [
        Pair(
            (names[a].item(), names[b].item()),
            principal_angles(bases[a], bases[b]),
            (nearer[a, b] + nearer[b, a]) / (sizes[a] + sizes[b]),
        )
        for a, b in itertools.combinations(range(len(names)), 2)
        if bases[a].size and bases[b].size
    ]
    rows = np.random.default_rng(0).permutation(len(codes))[:_CODED_POINTS]
    n_nonzero = max(min(min(basis.shape[1] for basis in bases), 5), 1)
    is_exact = exact_feature_selection(self_express(points[rows], n_nonzero), codes[rows])
    rates = np.bincount(codes[rows], is_exact, len(names)) / np.maximum(
        np.bincount(codes[rows], minlength=len(names)), 1
    )
    return SubspaceReport(
        names.tolist(),
        sizes,
        bases,
        misfits,
        rates,
        sorted(pairs, key=lambda pair: (-pair.confusion, pair.angles.mean())),
    )
