"""The graphs that can be built on a view, and which of them are worth trying."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import check_amount, check_choice, check_count
from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.stored import Stored
from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.basis_pursuit import l1_express
from sparsuit.clustering.neighbors import most_similar
from sparsuit.clustering.view import Geometry, View
from sparsuit.clustering.weights import as_graph, by_overlap, by_rank
from sparsuit.pursuit.self_express import self_express

#: The second paper's three graphs. They use every point and every feature.
CLASSIC = ("omp", "l1", "neighbors")
KINDS = ("whitened", "ridge", *CLASSIC)
#: Links from each point: the most that follow a curved cluster, and enough to average out noise.
FEW_LINKS, _MANY_LINKS = 6, 18
# The power of the cosine in a link's weight. Points that resemble nothing then make no cluster of their own.
_SHARPNESS = 4
# A pursuit finds links that neighbors miss where points are scarce. With more than this it only takes longer.
_MOST_PURSUED = 1500
# A graph on fewer points is built before a cluster could receive them.
_WORTH_SENDING = 10_000
# float32 can rank neighbors when the typical one is at least this far from cosine 1.
_SINGLE_PRECISION_GAP = 1e-4


@dataclass(frozen=True)
class Affinity(Stored):
    """How to build one graph. `SubspaceClustering` reports its choice as these, and takes them back.

    Parameters
    ----------
    kind : str
        "whitened": nearest neighbors by angle, after whitening. "ridge": a pursuit by the OLS rule,
        with a ridge. "omp", "l1", "neighbors": the graphs of Dyer, Sankaranarayanan and Baraniuk.
    n_nonzero : int
        Links from each point.
    whitening : float
        For the first two kinds, how many directions are made to count alike; 0 for no whitening.
    ridge : float
        For the kind "ridge", the penalty on the squared coefficients of points of unit norm.
    affine : bool
        Whether the points first get a constant coordinate, which makes affine subspaces linear.
    standardized : bool
        Whether, before that, each column of dense points is divided by its deviation.
    """

    kind: str
    n_nonzero: int
    whitening: float = 0.0
    ridge: float = 0.0
    affine: bool = False
    standardized: bool = False

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, KINDS)
        check_count("n_nonzero", self.n_nonzero)
        check_amount("whitening", self.whitening)
        check_amount("ridge", self.ridge)
        if self.standardized and not self.affine:
            raise ValueError("standardized=True centres the columns, so it needs affine=True")

    @property
    def geometry(self) -> Geometry:
        return Geometry(self.affine, self.standardized)

    @property
    def family(self) -> Affinity:
        """The same for neighbor graphs that one search can serve."""
        return replace(self, n_nonzero=1) if self.kind == "whitened" else self

    @property
    def follows_curves(self) -> bool:
        return self.kind == "whitened" and self.n_nonzero <= FEW_LINKS


def candidates(view: View, kind: str, n_clusters: int | None, n_nonzero: int | None) -> list[Affinity]:
    """The graphs to try for `kind`, which may be "auto"."""
    if kind in CLASSIC:
        return [Affinity(kind, n_nonzero or 5, affine=view.affine)]
    levels: Sequence[float]
    ridges: list[tuple[float, float]]
    if view.geometry.standardized:
        levels, ridges = [0], []
    elif view.affine:
        levels, ridges = [0, 16, 64] if n_clusters is None else [0, 1.5 * n_clusters, 3 * n_clusters], []
    elif n_clusters is None:
        levels, ridges = [0, 8, 32, 128, 256], [(0.0, 0.03)]
    else:
        levels = [n_clusters * share for share in (0, 2, 4, 8)]
        ridges = [(0.0, 0.03), (4.0 * n_clusters, 0.1)]
    levels = [
        level for level in levels if n_clusters or level <= len(view) / 3
    ]  # more would whiten all the points apart
    sizes = [min(size, max(len(view) // (n_clusters or 4), 2)) for size in (FEW_LINKS, _MANY_LINKS)]
    ridges = (ridges or [(0.0, 0.01)]) if kind == "ridge" else ridges * (len(view) <= _MOST_PURSUED)
    found = [Affinity("ridge", 8, view.clip(level), ridge) for level, ridge in ridges]
    found += [Affinity("whitened", size, view.clip(level)) for level in levels for size in sizes]
    found = [
        replace(each, n_nonzero=n_nonzero or each.n_nonzero, **view.geometry._asdict())
        for each in found
        if kind in ("auto", each.kind)
    ]
    return list(dict.fromkeys(found))


def in_families(affinities: Sequence[Affinity]) -> list[list[Affinity]]:
    return [list(family) for _, family in itertools.groupby(affinities, lambda each: each.family)]


def build_family(view: View, family: Sequence[Affinity], hardware: Hardware) -> list[Matrix]:
    """Each one's symmetric graph, `|C| + |C'|`."""
    hardware = hardware._replace(progress=False, client=hardware.client if len(view) > _WORTH_SENDING else None)
    kind, size = family[0].kind, max(each.n_nonzero for each in family)
    points = view.points if kind in CLASSIC else view.whitened(family[0].whitening)
    if kind in ("whitened", "neighbors"):
        neighbors, cosines = nearest(points, size, absolute=not view.affine, hardware=hardware)
        codes = [_links(each, neighbors[:, : each.n_nonzero], cosines[:, : each.n_nonzero]) for each in family]
    elif kind == "l1":
        codes = [l1_express(points, size, n_jobs=hardware.n_jobs)]
    else:
        rule: Literal["omp", "ols"] = "ols" if kind == "ridge" else "omp"
        codes = [self_express(points, size, rule=rule, ridge=family[0].ridge, **hardware._asdict())]
    return [sparse.csr_array(abs(code) + abs(code).T) for code in codes]


def nearest(points: Matrix, count: int, *, absolute: bool, hardware: Hardware) -> tuple[Array, Array]:
    """Each unit row's neighbors by angle, in single precision where that can tell them apart."""
    probes = points[:: -(-points.shape[0] // 32)]
    cosines = most_similar(probes, points, count + 1, absolute=absolute)[1]
    if np.quantile(1 - cosines[:, -1], 0.1) > _SINGLE_PRECISION_GAP:
        points = points.astype(np.float32)
    return most_similar(points, points, count, absolute=absolute, skip_self=True, hardware=hardware)


def _links(affinity: Affinity, neighbors: Array, cosines: Array) -> Matrix:
    """Whitened angles have one scale everywhere. Plain points vary in density, so their ranks count too."""
    if affinity.follows_curves:
        return as_graph(neighbors, by_overlap(neighbors, cosines))
    weights = np.maximum(cosines, 0, dtype=np.float64) ** (_SHARPNESS if affinity.kind == "whitened" else 1)
    is_even = affinity.kind == "neighbors" or affinity.whitening > 0
    return as_graph(neighbors, weights if is_even else weights * by_rank(cosines))
