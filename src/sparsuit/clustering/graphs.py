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
from sparsuit.clustering.view import View
from sparsuit.pursuit.self_express import self_express

#: The second paper's three graphs. They use every point and every feature.
CLASSIC = ("omp", "l1", "neighbors")
KINDS = ("whitened", "ridge", *CLASSIC)
_SHARPNESS = 4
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
    affine : bool
        Whether the points first get a constant coordinate, which makes affine subspaces linear.
    """

    kind: str
    n_nonzero: int
    whitening: float = 0.0
    ridge: float = 0.0
    affine: bool = False

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, KINDS)
        check_count("n_nonzero", self.n_nonzero)
        check_amount("whitening", self.whitening)
        check_amount("ridge", self.ridge)


def candidates(view: View, kind: str, n_clusters: int | None, n_nonzero: int | None) -> list[Affinity]:
    """The graphs to try for `kind`, which may be "auto"."""
    if kind in CLASSIC:
        return [Affinity(kind, n_nonzero or 5, affine=view.affine)]
    if n_clusters is None:
        levels: Sequence[float] = [0, *(2**power for power in range(2, 9) if 2**power <= len(view) / 4)]
        sizes: Sequence[int] = (8, 20) if view.affine else (5, 12)
        ridges = [(0.0, 0.03)]
    elif view.affine:
        levels, sizes, ridges = [n_clusters * share for share in (0, 1.5, 2, 3, 4)], (8, 24), [(0.0, 0.01)]
    else:
        levels, sizes = [n_clusters * share for share in (0, 2, 4, 8, 16)], (5, 8, 16)
        ridges = [(0.0, 0.01), (0.0, 0.1), (4.0 * n_clusters, 0.1)]
    found = [Affinity("ridge", 8, view.clip(level), ridge) for level, ridge in ridges]
    found += [Affinity("whitened", size, view.clip(level)) for level in levels for size in sizes]
    found = [
        replace(each, n_nonzero=n_nonzero or each.n_nonzero, affine=view.affine)
        for each in found
        if kind in ("auto", each.kind)
    ]
    return list(dict.fromkeys(found))


def in_families(affinities: Sequence[Affinity]) -> list[list[Affinity]]:
    """Runs of neighbor graphs that one search can serve."""

    def key(affinity: Affinity) -> Affinity:
        return replace(affinity, n_nonzero=1) if affinity.kind == "whitened" else affinity

    return [list(family) for _, family in itertools.groupby(affinities, key)]


def build_family(view: View, family: Sequence[Affinity], hardware: Hardware) -> list[Matrix]:
    """Each one's symmetric graph, `|C| + |C'|`."""
    hardware = hardware._replace(progress=False, client=hardware.client if len(view) > _WORTH_SENDING else None)
    kind, size = family[0].kind, max(each.n_nonzero for each in family)
    points = view.points if kind in CLASSIC else view.whitened(family[0].whitening)
    if kind in ("whitened", "neighbors"):
        neighbors, cosines = nearest(points, size, absolute=not view.affine, hardware=hardware)
        weights = np.maximum(cosines, 0, dtype=np.float64) ** (_SHARPNESS if kind == "whitened" else 1)
        codes = [_rows(neighbors[:, : each.n_nonzero], weights[:, : each.n_nonzero]) for each in family]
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


def _rows(columns: Array, values: Array) -> Matrix:
    n, count = columns.shape
    return sparse.csr_array((values.flatten(), columns.flatten(), np.arange(n + 1, dtype=np.int32) * count), (n, n))
