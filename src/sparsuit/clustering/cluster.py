"""Subspace clustering from end to end."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.choose import Options, Partition, best_partition, refined
from sparsuit.clustering.count import MAX_CLUSTERS, count_clusters
from sparsuit.clustering.fit_subspaces import FittedUnion, fit_subspaces, outlier_limit
from sparsuit.clustering.graphs import Affinity
from sparsuit.clustering.judge import AFFINE_MARGIN, Judge, judged_count
from sparsuit.clustering.missing import fill_by_cluster, fill_together
from sparsuit.clustering.span import Span
from sparsuit.clustering.spectral import leakage, links_between, renumber
from sparsuit.clustering.strays import find_strays
from sparsuit.clustering.view import SPARE_POINTS, View

#: No graph that is chosen automatically has more points. The others go to the nearest subspace.
GRAPH_POINTS = 100_000
# Subspaces that agree with this share of a sample's labels can label the rest.
_AGREEMENT = 0.998
# The judge is lenient to labels that come from subspaces, and to two subspaces in one cluster.
_BENEFIT_OF_DOUBT = 0.9
_FEW_STRAYS = 0.02
_FILL_ROUNDS = 2
_SAMPLE_ENTRIES = 1 << 29
_OBVIOUS_LINKS, _OBVIOUS_LEAKAGE = 8, 0.01

_Labelled = tuple[Partition, Array, FittedUnion]


class Clustering(NamedTuple):
    labels: Array
    fitted: FittedUnion
    affinities: tuple[Affinity, ...]
    graph: Matrix  # over all the points; copies, and points outside the sample, have no links


def rows_to_cluster(points: Matrix, usable: Array, options: Options) -> Array:
    """All the usable rows, or as many as any graph would take and memory should hold."""
    size = GRAPH_POINTS + SPARE_POINTS
    if not sparse.issparse(points):
        size = min(size, max(_SAMPLE_ENTRIES // points.shape[1], judged_count(1)))
    if options.is_classic or len(usable) <= size:
        return usable
    return np.sort(np.random.default_rng(options.seed).choice(usable, size, replace=False))


def cluster(points: Matrix, n_clusters: int | None, options: Options) -> Clustering:
    """Cluster rows that may have NaN."""
    if sparse.issparse(points) or not np.isnan(points.sum(dtype=np.float64)):
        return _cluster_complete(points, n_clusters, options)
    filled = fill_together(points)
    for _ in range(_FILL_ROUNDS):
        labels = _cluster_complete(filled, n_clusters, options).labels
        filled = fill_by_cluster(points, filled, labels, affine=options.affine, n_jobs=options.n_jobs)
    found = _cluster_complete(filled, n_clusters, options)
    union = found.fitted.union  # filled entries fit it too well to say how far out an outlier lies
    misfit = union.relative(union.distances(points, n_jobs=options.n_jobs).min(axis=1), points)
    return found._replace(fitted=found.fitted._replace(outlier_limit=outlier_limit(misfit)))


def _cluster_complete(points: Matrix, n_clusters: int | None, options: Options) -> Clustering:
    if span := Span.of(points):
        found = _cluster_complete(span.coordinates, n_clusters, options)
        return found._replace(fitted=found.fitted._replace(union=span.lift(found.fitted.union)))
    size = points.shape[0] if options.is_classic else judged_count(n_clusters or 1)
    views = _views(points, size, n_clusters or MAX_CLUSTERS // 2, options)
    if n_clusters is None:
        n_clusters = count_clusters(_without_strays(views, options) or views, options)
        views = _views(points, size, n_clusters, options)
    if (n_distinct := max(map(len, views))) < n_clusters:
        raise ValueError(f"n_clusters is {n_clusters}, but X has only {n_distinct} distinct point(s)")
    partition, labels, fitted = _if_obvious(points, views[0], n_clusters, options) or _search(
        points, views, n_clusters, options
    )
    entries, kept = partition.graph.tocoo(), partition.view.kept
    graph = sparse.csr_array((entries.data, (kept[entries.row], kept[entries.col])), (len(labels),) * 2)
    return Clustering(labels, fitted, partition.affinities, graph)


def _if_obvious(points: Matrix, view: View, n_clusters: int, options: Options) -> _Labelled | None:
    """The plainest graph's cut, if it severs next to nothing and its subspaces leave no point in doubt."""
    if options.affinity != "auto" or options.by_consensus or view.affine or len(view) < _OBVIOUS_LINKS * n_clusters:
        return None
    plainest = Affinity("whitened", options.n_nonzero or _OBVIOUS_LINKS)
    partition = best_partition(
        view, n_clusters, replace(options, affinity=(plainest,), refine=False), is_contested=False
    )
    if leakage(links_between(partition.graph, partition.labels)) > _OBVIOUS_LEAKAGE:
        return None
    labels, fitted = _label_all(points, partition, options)
    return (partition, labels, fitted) if fitted.agreement >= _AGREEMENT and fitted.is_obvious else None


def _search(points: Matrix, views: list[View], n_clusters: int, options: Options) -> _Labelled:
    """Choose a graph on a sample. If the sample's subspaces cannot stand for it, build it on more points."""
    partition = _best_of(views, n_clusters, options)
    if (trimmed := _without_strays(views, options)) and max(map(len, trimmed)) >= n_clusters:
        # Outliers can take a cluster for themselves. But if they were a true one, another must now be cut in two.
        partition = _challenge(
            partition, partition.labels[partition.view.owner], _best_of(trimmed, n_clusters, options)
        )

    labels, fitted = _label_all(points, partition, options)
    neighbor_graphs = [affinity for affinity in partition.ranking if affinity.kind == "whitened"]
    if (views[0].owner < 0).any() and fitted.agreement < _AGREEMENT and neighbor_graphs:
        family = tuple(each for each in neighbor_graphs if each.whitening == neighbor_graphs[0].whitening)
        larger = replace(options, affinity=family, by_consensus=False)
        rival = _best_of(_views(points, GRAPH_POINTS, n_clusters, larger), n_clusters, larger)
        if _challenge(partition, labels, rival) is rival:
            return rival, *_label_all(points, rival, options)
    return partition, labels, fitted


def _best_of(views: list[View], n_clusters: int, options: Options) -> Partition:
    views = [view for view in views if len(view) >= n_clusters]
    partitions = [best_partition(view, n_clusters, options, is_contested=len(views) > 1) for view in views]
    return refined(max(partitions, key=lambda each: each.merit / (AFFINE_MARGIN if each.view.affine else 1)), options)


def _challenge(holder: Partition, labels: Array, rival: Partition) -> Partition:
    """The rival, unless the holder's `labels` for all the rows are clearly better on the rival's own points."""
    judge = rival.judge or Judge(rival.view, int(rival.labels.max()) + 1)
    return rival if judge.score(rival.labels) > _BENEFIT_OF_DOUBT * judge.score(labels[rival.view.kept]) else holder


def _without_strays(views: list[View], options: Options) -> list[View]:
    """The views without points that look random; none if there are too few to matter."""
    first = views[0]
    if options.is_classic or not options.refine or (is_stray := find_strays(first)).mean() < _FEW_STRAYS:
        return []
    is_stray_row = np.append(is_stray, False)[first.owner]
    return [view.without(is_stray_row[view.kept]) for view in views]


def _views(points: Matrix, size: int, n_clusters: int, options: Options) -> list[View]:
    rank = int(np.clip(12 * n_clusters, 96, 500))
    return [
        View.of(points, size, affine=affine, rank=rank, seed=options.seed, n_jobs=options.n_jobs)
        for affine in options.view_kinds(points)
    ]


def _label_all(points: Matrix, partition: Partition, options: Options) -> tuple[Array, FittedUnion]:
    view, own_labels = partition.view, renumber(partition.labels)
    affine = view.affine or options.affine
    fitted = fit_subspaces(points, own_labels, view.kept, affine=affine, n_jobs=options.n_jobs)
    labels = own_labels[view.owner]
    if len(rest := np.flatnonzero(view.owner < 0)):
        labels[rest] = fitted.union.distances(points, n_jobs=options.n_jobs).argmin(axis=1)[rest]
    return labels, fitted
