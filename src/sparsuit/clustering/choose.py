"""Cut each candidate graph, and keep what the judge likes best."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.chunks import run_each
from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.consensus import consensus
from sparsuit.clustering.cut import Cut, spectral_cut
from sparsuit.clustering.graphs import CLASSIC, Affinity, build_family, candidates, in_families
from sparsuit.clustering.judge import Judge
from sparsuit.clustering.refine import GRAPH_WEIGHT, LEAKAGE_FLOOR, reassign, split_and_merge
from sparsuit.clustering.spectral import indicator, leakage, links_between, pool, round_embedding
from sparsuit.clustering.view import View, lengths_matter

_POOLED = 3
# The pooled cut is a vote, which outlasts one graph's mistake. It wins if it scores this share of the best.
_POOL_SHARE = 0.8


@dataclass(frozen=True)
class Options:
    affinity: str | tuple[Affinity, ...]
    n_nonzero: int | None
    affine: bool | None  # None to try both
    refine: bool
    normalized: bool
    by_consensus: bool
    seed: int
    hardware: Hardware

    @property
    def n_jobs(self) -> int | None:
        return self.hardware.n_jobs

    def affinities(self, view: View, n_clusters: int | None) -> list[Affinity]:
        if isinstance(self.affinity, str):
            return candidates(view, self.affinity, n_clusters, self.n_nonzero)
        return [affinity for affinity in self.affinity if affinity.affine == view.affine]

    @property
    def is_classic(self) -> bool:
        """Whether only the second paper's graphs are wanted, which use every point."""
        kinds = [self.affinity] if isinstance(self.affinity, str) else [each.kind for each in self.affinity]
        return all(kind in CLASSIC for kind in kinds)

    def view_kinds(self, points: Matrix) -> list[bool]:
        """Whether each view to try is affine."""
        if not isinstance(self.affinity, str):
            return sorted({each.affine for each in self.affinity})
        tries_both = self.affine is None and not self.is_classic and lengths_matter(points)
        return [False, True] if tries_both else [bool(self.affine)]


class Partition(NamedTuple):
    """Labels for a view's distinct points, and where they came from."""

    view: View
    labels: Array
    graph: Matrix
    ranking: tuple[Affinity, ...]  # every candidate, best first
    judge: Judge | None
    merit: float

    @property
    def affinities(self) -> tuple[Affinity, ...]:
        return self.ranking[:_POOLED]


class _Trial(NamedTuple):
    affinity: Affinity
    graph: Matrix
    cut: Cut
    merit: float


def best_partition(view: View, n_clusters: int, options: Options, *, is_contested: bool) -> Partition:
    """The best candidate's cut, or the pooled cut of the best few. A lone candidate needs no judge."""
    affinities = options.affinities(view, n_clusters)
    judge = Judge(view, n_clusters) if is_contested or options.refine or len(affinities) > 1 else None
    families = in_families(affinities)
    hardware = options.hardware if len(families) == 1 else options.hardware._replace(n_jobs=1)

    def attempt(family: Sequence[Affinity]) -> list[_Trial]:
        graphs = build_family(view, family, hardware)
        cuts = [_cut(graph, n_clusters, view, options) for graph in graphs]
        return [
            _Trial(affinity, graph, cut, judge.score(cut.labels) * _clarity(graph, cut) if judge else 0.0)
            for affinity, graph, cut in zip(family, graphs, cuts, strict=True)
        ]

    trials = [
        trial
        for part in run_each(attempt, families, n_jobs=options.n_jobs, progress=options.hardware.progress)
        for trial in part
    ]
    trials.sort(key=lambda trial: -trial.merit)
    best, graph = trials[:_POOLED], trials[0].graph
    labels = best[0].cut.labels
    if judge and len(best) > 1:
        graph = functools.reduce(
            operator.add, (sparse.diags_array(1 / np.maximum(t.graph.sum(axis=1), 1e-300)) @ t.graph for t in best)
        )
        graph = sparse.csr_array(graph + graph.T)
        pooled = round_embedding(pool([trial.cut.embedding for trial in best]))
        labels = pooled if judge.score(pooled) >= _POOL_SHARE * judge.score(labels) else labels
    return Partition(view, labels, graph, tuple(trial.affinity for trial in trials), judge, best[0].merit)


def refined(partition: Partition, options: Options) -> Partition:
    judge = partition.judge
    if judge is None or not options.refine or not partition.labels.any():
        return partition
    labels = split_and_merge(partition.labels, partition.graph, judge, seed=options.seed, n_jobs=options.n_jobs)
    if len(judge.sample) == len(labels):
        labels = reassign(labels, partition.graph, judge)
    return partition._replace(labels=labels)


def _cut(graph: Matrix, n_clusters: int, view: View, options: Options) -> Cut:
    if not options.by_consensus:
        return spectral_cut(graph, n_clusters, view, normalized=options.normalized, seed=options.seed)
    labels = consensus(graph, view.whitened(0), n_clusters, seed=options.seed)
    return Cut(labels, indicator(labels).T.toarray(), 0.0)


def _clarity(graph: Matrix, cut: Cut) -> float:
    """How much easier the graph is to cut between its clusters than within them."""
    between = leakage(links_between(graph, cut.labels))
    return float(((cut.next_eigenvalue + LEAKAGE_FLOOR) / (between + LEAKAGE_FLOOR)) ** GRAPH_WEIGHT)
