"""Subspace clustering from end to end."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.choose import Partition, best_partition
from sparsuit.clustering.confidence import distinctness
from sparsuit.clustering.count import MAX_CLUSTERS, count_clusters
from sparsuit.clustering.fit_subspaces import outlier_limit
from sparsuit.clustering.graphs import Affinity
from sparsuit.clustering.judge import Judge, sample_size
from sparsuit.clustering.labeller import Labeller, sharpness_of
from sparsuit.clustering.missing import fill_by_cluster, fill_together
from sparsuit.clustering.model import AGREEMENT, Model, Sample
from sparsuit.clustering.options import Options
from sparsuit.clustering.order import own_order
from sparsuit.clustering.origin import nearer_origin
from sparsuit.clustering.span import Span
from sparsuit.clustering.spatial import with_neighbors
from sparsuit.clustering.spectral import leakage, links_between
from sparsuit.clustering.strays import FEW_STRAYS, are_crowded, find_strays
from sparsuit.clustering.view import SPARE_POINTS, Geometry, View

#: No graph that is chosen automatically has more points. The others are labelled as new points are.
GRAPH_POINTS = 100_000
# A rival wins with this share of the holder's score. The judge is lenient to two subspaces in one cluster, and more so
# to labels that come from subspaces, as those outside a sample do.
_WITHOUT_STRAYS, _ON_MORE_POINTS = 0.9, 0.8
# Missing entries are filled from each cluster's subspace this many times. More rounds change few labels.
_FILL_ROUNDS = 2
# The sample's limit, which is 4 GB in float64.
_SAMPLE_ENTRIES = 1 << 29
# Clusters are obvious if a graph with these links loses at most this share of its weight to their cut.
_OBVIOUS_LINKS, _OBVIOUS_LEAKAGE = 8, 0.01
# Principal axes that a view keeps: more than the strongest whitening uses, within bounds that keep a search quick.
_AXES_PER_CLUSTER, _FEWEST_AXES, _MOST_AXES = 12, 96, 500


class Clustering(NamedTuple):
    partition: Partition
    labeller: Labeller
    sample: Sample
    stability: float
    counts: dict[int, float]  # empty if the count was given


def rows_to_cluster(points: Matrix, usable: Array, options: Options) -> Array:
    """In their own order: all the usable rows, or as many as any graph would take and memory should hold."""
    size = GRAPH_POINTS + SPARE_POINTS
    if not sparse.issparse(points):
        size = min(size, max(_SAMPLE_ENTRIES // points.shape[1], sample_size(1)))
    rows = own_order(points, usable, options.seed, options.hardware)
    rows = rows if options.adjacency is None else with_neighbors(rows, options.adjacency)
    return rows if options.is_classic else rows[:size]


def cluster(points: Matrix, n_clusters: int | None, options: Options) -> Clustering:
    """Cluster rows that may have NaN."""
    if sparse.issparse(points) or not np.isnan(points.sum(dtype=np.float64)):
        return _cluster_complete(points, n_clusters, options)
    filled = fill_together(points)
    for _ in range(_FILL_ROUNDS):
        labels = standing(_cluster_complete(filled, n_clusters, options), filled, np.arange(len(filled)), options)[
            "label"
        ]
        filled = fill_by_cluster(points, filled, labels, affine=options.affine, n_jobs=options.n_jobs)
    found = _cluster_complete(filled, n_clusters, options)
    union = found.labeller.union  # filled entries fit it too well to say how far out an outlier lies
    misfit = union.relative(union.distances(points, n_jobs=options.n_jobs).min(axis=1), points)
    labeller = replace(found.labeller, sharpness=sharpness_of(misfit), outlier_limit=outlier_limit(misfit))
    return found._replace(labeller=labeller)


def standing(found: Clustering, points: Matrix, rows: Array, options: Options) -> Array:
    """The label, confidence and outlier score of all the points, of which these rows were clustered."""
    owner, running = found.partition.view.owner, {"n_jobs": options.n_jobs, "client": options.hardware.client}
    known, owner = rows[owner >= 0], owner[owner >= 0]
    is_whole = len(known) == points.shape[0]  # then no point needs its neighbors found again
    records = (replace(found.labeller, exemplars=None) if is_whole else found.labeller).place(points, **running)
    is_flat = found.labeller.exemplars is None
    # Where the subspaces give the sample's own labels, they also tell near copies apart.
    if not (is_flat and np.array_equal(records["label"][rows[found.partition.view.kept]], found.sample.labels)):
        records["label"][known] = found.sample.labels[owner]
    records["confidence"][known] = found.sample.confidence[owner]
    if is_flat:
        records["confidence"][known] *= found.labeller.inlier_chance(records["outlier_score"][known])
    return records


def _cluster_complete(points: Matrix, n_clusters: int | None, options: Options) -> Clustering:
    may_move = options.affine is not False and not options.is_classic and not options.is_moved
    if may_move and (origin := nearer_origin(points)) is not None:
        found = _cluster_complete(points - origin, n_clusters, replace(options, is_moved=True))
        union = found.labeller.union.shifted(origin)
        return found._replace(labeller=found.labeller.moved(union, lambda chart: chart.shifted(origin)))
    if span := Span.of(points):
        found = _cluster_complete(span.coordinates, n_clusters, options)
        return found._replace(labeller=found.labeller.moved(span.lift(found.labeller.union), span.lift_chart))

    size, counts = points.shape[0] if options.is_classic else sample_size(n_clusters or 1), {}
    if n_clusters is None:
        views = list(_views(points, size, MAX_CLUSTERS // 2, options))
        counts = count_clusters(_without_strays(points, views, options) or views, options)
        n_clusters = next(iter(counts))
    each_view = _views(points, size, n_clusters, options)
    first = next(each_view)
    model = _if_obvious(points, first, n_clusters, options) or _search(points, [first, *each_view], n_clusters, options)
    distinct = distinctness(model.partition, options)
    model = _on_more_points(points, model, options) if (first.owner < 0).any() and not model.is_flat else model
    labeller, sample = model.finish(points, options)
    stability = distinct * float(labeller.reliability[sample.labels].mean())
    return Clustering(model.partition, labeller, sample, stability, counts)


def _if_obvious(points: Matrix, view: View, n_clusters: int, options: Options) -> Model | None:
    """The plainest graph's cut, if it severs next to nothing and its subspaces leave no point in doubt."""
    if options.affinity != "auto" or options.by_consensus or view.affine or len(view) < _OBVIOUS_LINKS * n_clusters:
        return None
    plainest = Affinity("whitened", options.n_nonzero or _OBVIOUS_LINKS)
    partition = best_partition([view], n_clusters, replace(options, affinity=(plainest,), refine=False))
    if leakage(links_between(partition.graph, partition.labels)) > _OBVIOUS_LEAKAGE:
        return None
    model = Model.of(points, partition, options)
    return model if model.fitted.agreement >= AGREEMENT and model.fitted.is_obvious else None


def _search(points: Matrix, views: list[View], n_clusters: int, options: Options) -> Model:
    if (n_distinct := max(map(len, views))) < n_clusters:
        raise ValueError(f"n_clusters is {n_clusters}, but X has only {n_distinct} distinct point(s)")
    if len(views[0]) == n_clusters:  # each cluster is a line
        views = views[:1]
    partition = _best_of(views, n_clusters, options)
    if (trimmed := _without_strays(points, views, options)) and max(map(len, trimmed)) >= n_clusters:
        # Outliers can take a cluster for themselves. But if they were a true one, another must now be cut in two.
        rival = _best_of(trimmed, n_clusters, options)
        partition = rival if _beats(rival, partition.labels[partition.view.owner], _WITHOUT_STRAYS) else partition
    return Model.of(points, partition, options)


def _on_more_points(points: Matrix, model: Model, options: Options) -> Model:
    """Build the graph that was chosen on a sample again, on more points. Curved clusters gain from it."""
    neighbor_graphs = [each.affinity for each in model.partition.trials if each.affinity.kind == "whitened"]
    if not neighbor_graphs:
        return model
    best, n_clusters = neighbor_graphs[0], len(model.fitted.union.subspaces)
    family = tuple(dict.fromkeys(each for each in neighbor_graphs if each.family == best.family))
    larger = replace(options, affinity=family, by_consensus=False)
    rival = _best_of(_views(points, GRAPH_POINTS, n_clusters, larger), n_clusters, larger)
    return (
        Model.of(points, rival, options)
        if _beats(rival, model.labels(points, options.n_jobs), _ON_MORE_POINTS)
        else model
    )


def _best_of(views: Iterable[View], n_clusters: int, options: Options) -> Partition:
    return best_partition([view for view in views if len(view) >= n_clusters], n_clusters, options)


def _beats(rival: Partition, labels: Array, share: float) -> bool:
    """True unless these labels, for all the rows, are clearly better on the rival's own points."""
    judge = rival.lead.judge or Judge(rival.view, int(rival.labels.max()) + 1)
    return judge.score(rival.labels) > share * judge.score(labels[rival.view.kept])


def _without_strays(points: Matrix, views: list[View], options: Options) -> list[View]:
    """The views without points that look random; none if there are too few to matter."""
    first = views[0]
    if options.is_classic or not options.refine or (is_stray := find_strays(first)).mean() < FEW_STRAYS:
        return []
    is_stray_row = np.append(is_stray, False)[first.owner]
    centred = views[1:2]
    if not centred and not first.affine and options.affine is None:  # the user's graphs are all on directions
        centred = [View.of(points, len(first), Geometry(affine=True), rank=first.rank, n_jobs=options.n_jobs)]
    if any(are_crowded(view, is_stray_row[view.kept]) for view in centred):
        return []
    return [view.without(is_stray_row[view.kept]) for view in views]


def _views(points: Matrix, size: int, n_clusters: int, options: Options) -> Iterator[View]:
    """Each is made when it is reached, since obvious clusters need only the first."""
    rank = int(np.clip(_AXES_PER_CLUSTER * n_clusters, _FEWEST_AXES, _MOST_AXES))
    for geometry in options.geometries(points):
        yield View.of(points, size, geometry, rank=rank, n_jobs=options.n_jobs)
