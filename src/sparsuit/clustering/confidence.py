"""How sure a partition is, as a whole and at each point."""

import numpy as np
from scipy import optimize

from sparsuit._runtime.types import Array
from sparsuit.clustering.agreement import contingency
from sparsuit.clustering.choose import Partition
from sparsuit.clustering.cut import spectral_cut
from sparsuit.clustering.graphs import build_family
from sparsuit.clustering.options import Options
from sparsuit.clustering.spectral import leakage, links_between

# The pooled answer is right more often than one candidate is: about as often as a majority of this many.
_PANEL = 3


def support(partition: Partition) -> Array:
    """For each point, the share of the candidates that give it its label, each weighted by its squared merit."""
    view, labels, trials = partition.view, partition.labels, partition.trials
    agreeing, total = np.zeros((2, len(labels)))
    for trial in trials:
        theirs, say = view.adopt(trial.view, trial.cut.labels), (trial.merit / trials[0].merit) ** 2
        is_known = theirs >= 0
        matched = np.full(theirs.max() + 1, -1)
        rows, columns = optimize.linear_sum_assignment(-contingency(theirs[is_known], labels[is_known]))
        matched[rows] = columns
        agreeing += say * is_known * (matched[theirs] == labels)
        total += say * is_known
    return agreeing / total


def reliability(shares: Array) -> Array:
    """The chance that a label with this support is right."""
    return shares**_PANEL / (shares**_PANEL + (1 - shares) ** _PANEL)


def distinctness(partition: Partition, options: Options) -> float:
    """1 - leakage / chance, where chance is the same graph's leakage on a Gaussian cloud with that covariance."""
    best, n_clusters = partition.trials[0], int(partition.labels.max()) + 1
    if n_clusters == 1:
        return 0.0
    if (own := leakage(links_between(best.graph, best.cut.labels))) < 1e-12:
        return 1.0
    twin = best.view.gaussian_twin(options.seed)
    [graph] = build_family(twin, [best.affinity], options.hardware)
    chance = leakage(links_between(graph, spectral_cut(graph, n_clusters, None, seed=options.seed).labels))
    return max(1 - own / max(chance, 1e-12), 0.0)
