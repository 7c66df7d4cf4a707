"""What a clustering shows of itself besides its labels."""

from typing import Any

import numpy as np
from scipy import sparse, spatial
from scipy.cluster.hierarchy import linkage

from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.choose import Partition
from sparsuit.clustering.spectral import indicator
from sparsuit.clustering.subspaces import Union

# Enough for a mean distance.
_POINTS_EACH = 16


def graph_over_rows(partition: Partition, rows: Array, n_rows: int) -> Matrix:
    """`rows` are the user's rows that were clustered. Copies, and points outside the sample, have no links."""
    links, kept = partition.graph.tocoo(), rows[partition.view.kept]
    return sparse.csr_array((links.data, (kept[links.row], kept[links.col])), (n_rows, n_rows))


def candidate_table(partition: Partition, rows: Array, n_rows: int) -> dict[str, Any]:
    """Columns with an entry for each candidate, best first. Its labels are -1 for the rows that it did not see."""
    trials = partition.trials
    labels = np.full((len(trials), n_rows), -1, np.min_scalar_type(-partition.labels.max() - 2))
    for own, trial in zip(labels, trials, strict=True):
        own[rows] = np.append(trial.cut.labels, -1)[trial.view.owner]
    return {
        "affinity": [trial.affinity for trial in trials],
        "method": [trial.method for trial in trials],
        "score": [trial.merit / trials[0].merit for trial in trials],
        "labels": list(labels),
    }


def hierarchy(union: Union, points: Matrix, partition: Partition) -> Array:
    """Average linkage, by how much farther clusters' points lie from each other's subspace than from their own."""
    if len(union.subspaces) == 1:
        return np.zeros((0, 4))
    clusters = range(len(union.subspaces))
    sample = np.concatenate([np.flatnonzero(partition.labels == cluster)[:_POINTS_EACH] for cluster in clusters])
    distances, labels = union.distances(points[partition.view.kept[sample]], n_jobs=1), partition.labels[sample]
    means = indicator(labels) @ distances / np.bincount(labels)[:, None]
    excess = np.maximum(means - means.diagonal()[:, None], 0)
    return linkage(spatial.distance.squareform((excess + excess.T) / 2), "average")
