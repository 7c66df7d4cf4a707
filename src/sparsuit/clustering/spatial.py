"""Let neighboring rows share a label, as far as the data show that they do.

A candidate gains merit by its `coherence`. Then single rows follow a Potts prior, whose strength is learned:
given its neighbors, a row's prior chance of cluster c is proportional to `exp(strength * share of them in c)`.
"""

import numpy as np
from scipy import optimize, sparse, special

from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.spectral import links_between

# No row's own evidence is taken as surer than this, so that united neighbors can outvote it.
_LEAST_CHANCE = 1e-3
# At this strength they always do.
_MOST_STRENGTH = 20.0
# Mean field carries a label one neighbor further in each sweep.
_SWEEPS = 20
# Rows enough to learn one number from.
_SAMPLE = 20_000


def with_neighbors(rows: Array, adjacency: Matrix) -> Array:
    """The same rows, each followed by one of its neighbors, so that a sample from the front holds many pairs."""
    links = adjacency[rows][:, rows]
    partners = np.arange(len(rows))
    has_neighbor = np.diff(links.indptr) > 0
    partners[has_neighbor] = links.indices[links.indptr[:-1][has_neighbor]]
    paired = np.column_stack([rows, rows[partners]]).ravel()
    return paired[np.sort(np.unique(paired, return_index=True)[1])]


def coherence(labels: Array, adjacency: Matrix) -> float:
    """The share of random pairs that these labels part, over that of neighbors. It is 1 if neighbors are unrelated."""
    shares = np.bincount(labels) / len(labels)
    links = links_between(adjacency, labels)
    return float((links.sum() * (1 - shares @ shares) + 1) / (links.sum() - links.trace() + 1))


def smooth_labels(chances: Array, adjacency: Matrix) -> tuple[Array, float]:
    """The rows' chances given their neighbors', by mean field, and the strength."""
    walk = sparse.diags_array(1 / np.maximum(adjacency.sum(axis=1), 1)) @ adjacency
    evidence = np.log(chances + _LEAST_CHANCE)
    strength = _likeliest_strength(evidence, walk @ chances)
    for _ in range(_SWEEPS):
        updated = special.softmax(evidence + strength * (walk @ chances), axis=1)
        chances = (chances + updated) / 2  # whole steps can flip a chequerboard for ever
    return chances, strength


def _likeliest_strength(evidence: Array, shares: Array) -> float:
    """That with which the neighbors' own evidence best predicts each row's. It is near 0 if they are unrelated."""
    step = -(-len(evidence) // _SAMPLE)
    evidence, shares = evidence[::step], shares[::step]
    shares = shares - shares.mean(axis=0)  # a large cluster is common among any neighbors

    def loss(strength: float) -> float:
        return -special.logsumexp(evidence + special.log_softmax(strength * shares, axis=1), axis=1).mean()

    return float(optimize.minimize_scalar(loss, bounds=(0, _MOST_STRENGTH), method="bounded").x)
