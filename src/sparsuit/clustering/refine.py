"""Improve a partition by moves that the judge approves."""

import functools

import numpy as np

from sparsuit._runtime.chunks import run_each
from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.judge import Judge, padded_leakage, sample_size
from sparsuit.clustering.spectral import embed, links_between, renumber, round_embedding
from sparsuit.clustering.view import View

# The best few splits are each tried with the best few merges.
_SHORTLIST = 3
# A move changes three clusters. Unless those are a minority it makes a new partition, and the vote has settled that.
_FEWEST_CLUSTERS = 7
# The power of a partition's leakage that divides its score, so that a move cuts where the graph is thin.
_LEAKAGE_WEIGHT = 0.2
# Of the charge for small clusters. With none, a small stray cluster could never be given up for a real one.
_SIZE_SHARE = 1 / 3
# A smaller gain is rounding, and could go on for ever.
_LEAST_GAIN = 1.001
# At this mean silhouette, the next subspace is twice as far as a point's own.
_CLEARLY_FLAT, _REASSIGN_STEPS = 1 / 3, 10
# A point leaves its cluster only for one that is this much nearer.
_CLEARLY_NEARER = 1.25


def split_and_merge(labels: Array, graph: Matrix, judge: Judge, *, seed: int, n_jobs: int | None) -> Array:
    """Split one cluster and merge two others, while that helps.

    A spectral cut often halves a long cluster and leaves two close ones joined. No move of single
    points can undo that.
    """
    halves: dict[bytes, Array] = {}

    worth = functools.partial(_worth, graph, judge)

    def split(cluster: int) -> Array:
        members = np.flatnonzero(labels == cluster)
        if (key := members.tobytes()) not in halves:
            halves[key] = _smaller_half(graph, members, seed)
        divided = labels.copy()
        divided[halves[key]] = count
        return divided

    def shortlist(options: list[Array]) -> list[int]:
        return np.argsort(run_each(judge.score, options, n_jobs=n_jobs), kind="stable")[::-1].tolist()

    count = int(labels.max()) + 1
    if count < _FEWEST_CLUSTERS:
        return labels
    best = worth(labels)
    for _ in range(count):
        splits = run_each(split, range(count), n_jobs=n_jobs)
        divisible = [cluster for cluster in range(count) if splits[cluster].max() == count]
        pairs = _close_pairs(labels, graph, judge)
        pairs = [pairs[i] for i in shortlist([_merged(labels, pair) for pair in pairs])]
        options = []
        for i in shortlist([splits[cluster] for cluster in divisible])[:_SHORTLIST]:
            cluster = divisible[i]
            links = links_between(graph, splits[cluster])
            links[:, [cluster, count]] = -1
            merges = [pair for pair in pairs if cluster not in pair][:_SHORTLIST]
            merges += [(int(links[half].argmax()), half) for half in (cluster, count)]
            options += [renumber(_merged(splits[cluster], pair)) for pair in merges]
        merits = run_each(worth, options, n_jobs=n_jobs)
        gains = [at for at, merit in enumerate(merits) if (merit > _LEAST_GAIN * best).all()]
        if not gains:
            break
        chosen = max(gains, key=lambda at: merits[at][0])
        labels, best = options[chosen], merits[chosen]
    return labels


def reassign(labels: Array, graph: Matrix, view: View, judge: Judge) -> Array:
    """Move each point to its nearest subspace, while that helps.

    Where clusters are not clearly flat, that would only fit the judge's noise.
    """
    n_clusters = int(labels.max()) + 1
    if len(view) > sample_size(n_clusters) or judge.distances(labels)[1].mean() < _CLEARLY_FLAT:
        return labels
    judge = judge if judge.n_judged == len(view) else Judge(view, n_clusters, sample=len(view))
    for _ in range(_REASSIGN_STEPS):
        distances = judge.distances(labels)[0]
        distances[labels, np.arange(len(labels))] /= _CLEARLY_NEARER
        moved = distances.argmin(axis=0)
        if len(np.unique(moved)) < n_clusters:
            break
        if not (_worth(graph, judge, moved) > _worth(graph, judge, labels)).all():
            break
        labels = moved
    return labels


def _worth(graph: Matrix, judge: Judge, labels: Array) -> Array:
    """With the judge's whole charge for small clusters, and with a share of it. A move must raise both.

    By the first alone, moves would just even out the sizes. By the second alone, they could split off strays.
    """
    score, separation = judge.assess(labels)
    lenient = separation * (score / separation) ** _SIZE_SHARE
    return np.array([score, lenient]) / padded_leakage(graph, labels) ** _LEAKAGE_WEIGHT


def _smaller_half(graph: Matrix, members: Array, seed: int) -> Array:
    if len(members) < 4:
        return members[:0]
    sides = round_embedding(embed(graph[members][:, members], 2, seed=seed)[1])
    return members[sides == (sides.mean() < 0.5)]


def _close_pairs(labels: Array, graph: Matrix, judge: Judge) -> list[tuple[int, int]]:
    """Each cluster with the one that it links to most, and with the one that explains it best."""
    links = links_between(graph, labels)
    judged = labels[: judge.n_judged]
    misfit = np.array([np.bincount(judged, row, len(links)) for row in np.log(judge.distances(labels)[0])]).T
    np.fill_diagonal(links, -1)
    np.fill_diagonal(misfit, np.inf)
    partners = [*enumerate(links.argmax(axis=1).tolist()), *enumerate(misfit.argmin(axis=1).tolist())]
    return sorted({(min(pair), max(pair)) for pair in partners})


def _merged(labels: Array, pair: tuple[int, int]) -> Array:
    return np.where(labels == pair[1], pair[0], labels)
