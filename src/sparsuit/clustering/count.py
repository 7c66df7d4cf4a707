"""Find the number of clusters.

Gaps in each candidate graph's spectrum propose numbers. A proposal is worth the information in
its labels, times the judge's score, times the root of its gap.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.chunks import run_each
from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.choose import Options
from sparsuit.clustering.graphs import Affinity, build_family, in_families
from sparsuit.clustering.judge import AFFINE_MARGIN, Judge
from sparsuit.clustering.spectral import embed, round_embedding
from sparsuit.clustering.view import MANY_COPIES, View

MAX_CLUSTERS = 100
_LEAST_CLUSTER_SIZE = 5
_EIGENVALUE_FLOOR = 1e-3
# Several clusters must beat, by this factor, what one Gaussian cloud of the same covariance scores.
_EVIDENCE = 1.5


class _Proposal(NamedTuple):
    worth: float
    n_clusters: int
    affinity: Affinity


def count_clusters(views: list[View], options: Options) -> int:
    copies = views[0].n_copies
    if len(copies) <= MAX_CLUSTERS and np.median(copies) >= (MANY_COPIES if len(copies) >= 10 else 2):
        return len(copies)  # every cluster is a line
    views = [view for view in views if len(view) >= 2 * _LEAST_CLUSTER_SIZE]
    if not views:
        return 1
    proposals = [(_best_proposal(view, options.affinities(view, None), options), view) for view in views]
    best, view = max(proposals, key=lambda pair: pair[0].worth / (AFFINE_MARGIN if pair[1].affine else 1))
    chance = _best_proposal(view.gaussian_twin(options.seed), [best.affinity], options, most=2 * best.n_clusters)
    return best.n_clusters if best.worth > _EVIDENCE * chance.worth else 1


def count_by_gap(graph: Matrix, *, seed: int) -> int:
    """The number of clusters from a graph alone."""
    values = embed(graph, min(max(graph.shape[0] // 2, 1), MAX_CLUSTERS) + 1, seed=seed)[0]
    return int(np.diff(np.sqrt(values))[1:].argmax()) + 2 if len(values) > 2 else 1


def _best_proposal(view: View, affinities: list[Affinity], options: Options, most: int = MAX_CLUSTERS) -> _Proposal:
    most = max(min(len(view) // _LEAST_CLUSTER_SIZE, most, MAX_CLUSTERS), 2)
    judge_near = functools.cache(lambda power: Judge(view, 2**power))

    def propose(family: Sequence[Affinity]) -> list[_Proposal]:
        proposals = []
        for affinity, graph in zip(
            family, build_family(view, family, options.hardware._replace(n_jobs=1)), strict=True
        ):
            values, vectors = embed(graph, min(most + 1, len(view)), seed=options.seed)
            gaps = np.abs(np.diff(np.log(values + _EIGENVALUE_FLOOR)))
            for count in _promising(values, gaps):
                score = judge_near(round(np.log2(count))).score(round_embedding(vectors[:, :count]))
                proposals.append(_Proposal(np.log(count) * score * np.sqrt(gaps[count - 1]), count, affinity))
        return proposals

    parts = run_each(propose, in_families(affinities), n_jobs=options.n_jobs, progress=options.hardware.progress)
    nothing = _Proposal(0.0, 1, affinities[0])
    return max((proposal for part in parts for proposal in part), key=lambda each: each.worth, default=nothing)


def _promising(values: Array, gaps: Array) -> list[int]:
    """Ratios of eigenvalues favour few clusters and differences favour many, so both nominate."""
    return sorted({int(at) + 2 for steps in (gaps, np.diff(np.sqrt(values))) for at in np.argsort(-steps[1:])[:2]})
