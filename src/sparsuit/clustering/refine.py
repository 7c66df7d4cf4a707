"""Improve a partition by moves that the judge approves."""

import numpy as np

from sparsuit._runtime.chunks import run_each
from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.judge import Judge
from sparsuit.clustering.spectral import embed, indicator, leakage, links_between, renumber, round_embedding

#: The judge knows only subspaces. The graph's own evidence counts with this power beside it.
GRAPH_WEIGHT = 0.05
LEAKAGE_FLOOR = 0.01
_SHORTLIST = 3
_LEAST_GAIN = 1.001
_REASSIGN_STEPS = 10


def split_and_merge(labels: Array, graph: Matrix, judge: Judge, *, seed: int, n_jobs: int | None) -> Array:
    """Split one cluster and merge two others, while that helps.

    A spectral cut often halves a long cluster and leaves two close ones joined. No move of single
    points can undo that.
    """
    halves: dict[bytes, Array] = {}

    def merit(labels: Array) -> float:
        return judge.score(labels) / (leakage(links_between(graph, labels)) + LEAKAGE_FLOOR) ** GRAPH_WEIGHT

    def split(cluster: int) -> Array:
        members = np.flatnonzero(labels == cluster)
        if (key := members.tobytes()) not in halves:
            halves[key] = _smaller_half(graph, members, seed)
        divided = labels.copy()
        divided[halves[key]] = count
        return divided

    def shortlist(options: list[Array]) -> list[int]:
        return np.argsort(run_each(judge.score, options, n_jobs=n_jobs), kind="stable")[::-1].tolist()

    count, best = int(labels.max()) + 1, merit(labels)
    for _ in range(count):
        splits = run_each(split, range(count), n_jobs=n_jobs)
        divisible = [cluster for cluster in range(count) if splits[cluster].max() == count]
        pairs = _close_pairs(labels, graph, judge) if count > 2 else []
        pairs = [pairs[i] for i in shortlist([_merged(labels, pair) for pair in pairs])]
        options = []
        for i in shortlist([splits[cluster] for cluster in divisible])[:_SHORTLIST]:
            cluster = divisible[i]
            links = links_between(graph, splits[cluster])
            links[:, [cluster, count]] = -1
            merges = [pair for pair in pairs if cluster not in pair][:_SHORTLIST]
            merges += [(int(links[half].argmax()), half) for half in (cluster, count)]
            options += [renumber(_merged(splits[cluster], pair)) for pair in merges]
        merits = run_each(merit, options, n_jobs=n_jobs)
        if max(merits, default=0) < best * _LEAST_GAIN:
            break
        labels, best = options[int(np.argmax(merits))], max(merits)
    return labels


def reassign(labels: Array, graph: Matrix, judge: Judge) -> Array:
    """Move each point to the cluster that its distances and its neighbors favour, while that helps."""
    best, degrees = judge.score(labels), np.maximum(graph.sum(axis=1), 1e-300)
    for _ in range(_REASSIGN_STEPS):
        distances, silhouettes = judge.distances(labels)
        votes = (indicator(labels) @ graph).toarray() / degrees
        moved = (2 * max(silhouettes.mean(), 0) * votes - np.log(distances)).argmax(axis=0)
        if len(np.unique(moved)) <= labels.max() or (score := judge.score(moved)) <= best:
            break
        labels, best = moved, score
    return labels


def _smaller_half(graph: Matrix, members: Array, seed: int) -> Array:
    if len(members) < 4:
        return members[:0]
    sides = round_embedding(embed(graph[members][:, members], 2, seed=seed)[1])
    return members[sides == (sides.mean() < 0.5)]


def _close_pairs(labels: Array, graph: Matrix, judge: Judge) -> list[tuple[int, int]]:
    """Each cluster with the one that it links to most, and with the one that explains it best."""
    links = links_between(graph, labels)
    judged = labels[judge.sample]
    misfit = np.array([np.bincount(judged, row, len(links)) for row in np.log(judge.distances(labels)[0])]).T
    np.fill_diagonal(links, -1)
    np.fill_diagonal(misfit, np.inf)
    partners = [*enumerate(links.argmax(axis=1).tolist()), *enumerate(misfit.argmin(axis=1).tolist())]
    return sorted({(min(pair), max(pair)) for pair in partners})


def _merged(labels: Array, pair: tuple[int, int]) -> Array:
    return np.where(labels == pair[1], pair[0], labels)
