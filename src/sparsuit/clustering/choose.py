"""Cut each candidate graph in a few ways, and let the cuts vote, each by its merit."""

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.chunks import run_each
from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.consensus import consensus
from sparsuit.clustering.cut import Cut, k_means, spectral_cut
from sparsuit.clustering.graphs import CLASSIC, FEW_LINKS, Affinity, build_family, in_families
from sparsuit.clustering.hierarchy import agglomerate, cut_tree
from sparsuit.clustering.judge import Judge, Panel
from sparsuit.clustering.options import Options
from sparsuit.clustering.refine import reassign, split_and_merge
from sparsuit.clustering.spatial import coherence
from sparsuit.clustering.spectral import pool, renumber
from sparsuit.clustering.view import View

# A candidate's vote is its merit to this power: one with nine tenths of the best's merit has half its say.
_SAY = 7
# The hierarchy settles large merges greedily, so it is less often right than its merit says.
_HIERARCHY_SHARE = 0.9
# Votes below this share of the best's are not counted.
_LEAST_SAY = 0.02
# No candidate was fitted to the structure on the rows, so agreeing with it counts double.
_COHERENCE_WEIGHT = 2


class Trial(NamedTuple):
    """One candidate's labels, for its view's distinct points."""

    view: View
    affinity: Affinity
    graph: Matrix
    method: str
    cut: Cut
    judge: Judge | None
    merit: float


class Partition(NamedTuple):
    """Labels for a view's distinct points, and where they came from."""

    view: View
    labels: Array
    graph: Matrix
    trials: list[Trial]  # every candidate, best first

    @property
    def lead(self) -> Trial:
        """The best candidate on its view."""
        return next(trial for trial in self.trials if trial.view is self.view)

    @property
    def affinities(self) -> tuple[Affinity, ...]:
        return tuple(dict.fromkeys(trial.affinity for trial in _voters(self.trials)))


def best_partition(views: list[View], n_clusters: int, options: Options) -> Partition:
    """The partition that agrees best with the candidates, each weighted by its merit, refined."""
    trials = [trial for view in views for trial in _trials(view, n_clusters, options, is_contested=len(views) > 1)]
    # A repeated row's neighbors are its own copies. Any graph then parts those cleanly, and lumps all the rare rows.
    trials = [trial for trial in trials if trial.method == "k-means" and trial.view.is_discrete(n_clusters)] or trials
    trials.sort(key=lambda trial: -trial.merit)
    voters = _voters(trials)
    view = max(views, key=lambda view: sum(_say(trial, trials) for trial in voters if trial.view is view))
    lead = next(trial for trial in voters if trial.view is view)
    labels, graph, judge = lead.cut.labels, lead.graph, lead.judge
    if len(voters) > 1:
        voters.sort(key=lambda trial: trial is not lead)
        ballots = [view.adopt(trial.view, trial.cut.labels) for trial in voters]
        labels = pool(ballots, [_say(trial, trials) for trial in voters])
        graph = _mean_walk([trial.graph for trial in voters if trial.view is view])
    if judge and options.refine and labels.any() and not view.is_discrete(n_clusters):
        labels = split_and_merge(labels, graph, judge, seed=options.seed, n_jobs=options.n_jobs)
        labels = reassign(labels, graph, view, judge)
    return Partition(view, renumber(labels), graph, trials)


def _say(trial: Trial, trials: list[Trial]) -> float:
    return (trial.merit / trials[0].merit) ** _SAY


def _voters(trials: list[Trial]) -> list[Trial]:
    return [trial for trial in trials if _say(trial, trials) >= _LEAST_SAY]


def _mean_walk(graphs: list[Matrix]) -> Matrix:
    graphs = list({id(graph): graph for graph in graphs}.values())
    walks = (sparse.diags_array(1 / np.maximum(graph.sum(axis=1), 1e-300)) @ graph for graph in graphs)
    total = functools.reduce(operator.add, walks)
    return sparse.csr_array(total + total.T)


def _trials(view: View, n_clusters: int, options: Options, *, is_contested: bool) -> list[Trial]:
    """A lone candidate needs no judge."""
    affinities = options.affinities(view, n_clusters)
    panel = Panel(view, n_clusters) if is_contested or options.refine or len(affinities) > 1 else None
    judge = panel.judge if panel else None
    families = in_families(affinities)
    hardware = options.hardware if len(families) == 1 else options.hardware._replace(n_jobs=1)

    adjacency = None if options.adjacency is None else options.adjacency[view.kept][:, view.kept]

    def attempt(family: Sequence[Affinity]) -> list[Trial]:
        trials = []
        for affinity, graph in zip(family, build_family(view, family, hardware), strict=True):
            for method, cut in _cuts(view, affinity, graph, n_clusters, options, is_judged=judge is not None):
                worth = panel.merit(graph, cut.labels, cut.next_eigenvalue) if panel else 1.0
                worth *= _HIERARCHY_SHARE if method == "hierarchy" else 1.0
                worth *= 1.0 if adjacency is None else coherence(cut.labels, adjacency) ** _COHERENCE_WEIGHT
                trials.append(Trial(view, affinity, graph, method, cut, judge, worth))
        return trials

    parts = run_each(attempt, families, n_jobs=options.n_jobs, progress=options.hardware.progress)
    return [trial for part in parts for trial in part]


def _cuts(
    view: View, affinity: Affinity, graph: Matrix, n_clusters: int, options: Options, *, is_judged: bool
) -> Iterator[tuple[str, Cut]]:
    """Neighbor graphs also get the hierarchy, and the one on plain centred points gets k-means."""
    if options.by_consensus:
        yield "consensus", Cut(consensus(graph, view.whitened(0), n_clusters, seed=options.seed), 0.0)
        return
    spectral = spectral_cut(graph, n_clusters, view, normalized=options.normalized, seed=options.seed)
    yield "spectral", spectral
    if not is_judged or affinity.kind in (*CLASSIC, "ridge"):
        return
    yield "hierarchy", Cut(cut_tree(agglomerate(graph), n_clusters), spectral.next_eigenvalue)
    if view.affine and not affinity.whitening and affinity.n_nonzero > FEW_LINKS:
        yield "k-means", Cut(k_means(view, n_clusters, options.seed), spectral.next_eigenvalue)
