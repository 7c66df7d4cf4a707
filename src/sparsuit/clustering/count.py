"""Find the number of clusters.

Each graph is cut at many counts. A cut's worth is

    gap * modularity * agreement * sqrt(entropy * clarity * (1 + score^2))

The *gap*, log(next eigenvalue / last), says that the graph has this many parts, and `clarity` and *modularity* that
the cut has found them. Real data often have no gap. Then the count wins at which different graphs *agree* most, on
labels with most *entropy*. The judge's `score` matters only where it is high, as on flat clusters.
"""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from sparsuit._runtime.chunks import run_each
from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.agreement import adjusted_rand
from sparsuit.clustering.graphs import Affinity, build_family, in_families
from sparsuit.clustering.hierarchy import agglomerate, cut_tree
from sparsuit.clustering.judge import Judge, clarity
from sparsuit.clustering.options import Options
from sparsuit.clustering.spectral import embed, leakage, links_between, round_embedding
from sparsuit.clustering.view import MANY_COPIES, View

#: Every graph needs this many eigenvectors, which is most of the time that counting takes.
MAX_CLUSTERS = 100
# Fewer points than a point's links cannot show as a cluster.
_LEAST_CLUSTER_SIZE = 5
# Eigenvalues below this all say the same: that a part is cut off.
_EIGENVALUE_FLOOR = 1e-3
# Each graph's widest gaps propose counts, and this many of the best are followed up.
_SHORTLIST = 8
# A cut's agreement is with the other graphs that agree most. The rest may suit other data.
_WITNESSES = 3
# Single clouds and subspaces of 50 to 600 points seldom show this much `_evidence`: about one in 30.
_EVIDENCE = 1.5


class _Spectrum(NamedTuple):
    view: View
    affinity: Affinity
    graph: Matrix
    values: Array
    vectors: Array
    tree: Array | None

    def gaps(self) -> Array:
        """At each count; 0 at 0 and 1."""
        return np.append([0, 0], np.diff(np.log(self.values + _EIGENVALUE_FLOOR))[1:])

    def cut(self, count: int) -> Array:
        return round_embedding(self.vectors[:, :count]) if self.tree is None else cut_tree(self.tree, count)

    def worth(self, labels: Array) -> float:
        """The part of it that this graph alone can tell."""
        shares = np.bincount(labels) / len(labels)
        modularity = max(1 - leakage(links_between(self.graph, labels)) - shares @ shares, 0)
        sharpness = entr(shares).sum() * clarity(self.graph, labels, self.values[len(shares)])
        return float(self.gaps()[len(shares)] * modularity * np.sqrt(sharpness))


class _Proposal(NamedTuple):
    worth: float
    n_clusters: int
    spectrum: _Spectrum
    labels: Array


def count_clusters(views: list[View], options: Options) -> dict[int, float]:
    """The plausible counts, best first, with their worth as a share of the best's."""
    copies = views[0].n_copies
    is_lines = 1 < len(copies) <= MAX_CLUSTERS and np.median(copies) >= (MANY_COPIES if len(copies) >= 10 else 2)
    views = [view for view in (views[:1] if is_lines else views) if len(view) >= 2 * _LEAST_CLUSTER_SIZE]
    unstructured = len(copies) if is_lines else 1  # copies that nothing joins are each a cluster, on a line
    if not views:
        return {unstructured: 1.0}
    spectra = [each for view in views for each in _spectra(view, options)]
    proposals = _judged(_shortlist(spectra), spectra)
    worths = {each.n_clusters: each.worth for each in reversed(proposals)}
    worths[unstructured] = proposals[0].worth * _EVIDENCE / max(_evidence(proposals[0], spectra, options), 1e-12)
    best = max(worths.values()) or 1.0
    return {count: worths[count] / best for count in sorted(worths, key=lambda count: -worths[count])}


def count_by_gap(graph: Matrix, *, seed: int) -> int:
    """The number of clusters from a graph alone."""
    values = embed(graph, min(max(graph.shape[0] // 2, 1), MAX_CLUSTERS) + 1, seed=seed)[0]
    return int(np.diff(np.sqrt(values))[1:].argmax()) + 2 if len(values) > 2 else 1


def _spectra(view: View, options: Options) -> list[_Spectrum]:
    most = max(min(len(view) // _LEAST_CLUSTER_SIZE, MAX_CLUSTERS), 2)

    def decompose(family: Sequence[Affinity]) -> list[_Spectrum]:
        spectra = []
        for affinity, graph in zip(
            family, build_family(view, family, options.hardware._replace(n_jobs=1)), strict=True
        ):
            tree = agglomerate(graph) if affinity.follows_curves else None
            spectra.append(_Spectrum(view, affinity, graph, *embed(graph, most + 1, seed=options.seed), tree))
        return spectra

    families = in_families(options.affinities(view, None))
    parts = run_each(decompose, families, n_jobs=options.n_jobs, progress=options.hardware.progress)
    return [spectrum for part in parts for spectrum in part]


def _shortlist(spectra: list[_Spectrum]) -> list[_Proposal]:
    """The best few cuts at each of the best few counts."""
    by_count = defaultdict(list)
    for spectrum in spectra:
        for count in _promising(spectrum):
            labels = spectrum.cut(count)
            by_count[count].append(_Proposal(spectrum.worth(labels), count, spectrum, labels))
    ranked = [sorted(proposals, key=lambda each: -each.worth) for proposals in by_count.values()]
    ranked.sort(key=lambda proposals: -proposals[0].worth)
    return [each for proposals in ranked[:_SHORTLIST] for each in proposals[:_WITNESSES]]


def _promising(spectrum: _Spectrum) -> list[int]:
    """Ratios of eigenvalues favour few clusters and differences favour many, so both nominate."""
    ratios, differences = spectrum.gaps()[2:], np.diff(np.sqrt(spectrum.values))[1:]
    return sorted({int(at) + 2 for steps in (ratios, differences) for at in np.argsort(-steps)[:2]})


def _judged(proposals: list[_Proposal], spectra: list[_Spectrum]) -> list[_Proposal]:
    """With their full worth, best first."""
    views = {id(each.view): each.view for each in spectra}
    judge = functools.cache(lambda view, power: Judge(views[view], 2**power))
    cuts = functools.cache(lambda count: [(each, each.cut(count)) for each in spectra if count < len(each.values)])
    judged = []
    for each in proposals:
        view = each.spectrum.view
        others = [
            view.adopt(other.view, labels) for other, labels in cuts(each.n_clusters) if other is not each.spectrum
        ]
        indices = sorted(adjusted_rand(each.labels, labels + 1) for labels in others)[-_WITNESSES:]
        agreement = max(np.mean(indices or 1), 0)
        score = judge(id(view), round(np.log2(each.n_clusters))).score(each.labels)
        judged.append(each._replace(worth=each.worth * float(agreement * np.hypot(1, score))))
    return sorted(judged, key=lambda each: -each.worth)


def _evidence(best: _Proposal, spectra: list[_Spectrum], options: Options) -> float:
    """How many times more it costs to cut a Gaussian cloud of the points' covariance into as many parts.

    The sum of the first eigenvalues bounds the normalised cut. Few links leave thin places by chance, so this takes
    the best proposal's graph with most links.
    """
    view, affinity, count = best.spectrum.view, best.spectrum.affinity, best.n_clusters
    family = [each for each in spectra if each.view is view and each.affinity.family == affinity.family]
    own = max(family, key=lambda each: each.affinity.n_nonzero)
    [twin] = build_family(view.gaussian_twin(options.seed), [own.affinity], options.hardware)
    by_chance = embed(twin, count, seed=options.seed)[0]
    return float((by_chance[1:].mean() + _EIGENVALUE_FLOOR) / (own.values[1:count].mean() + _EIGENVALUE_FLOOR))
