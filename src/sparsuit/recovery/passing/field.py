"""Belief propagation over the features' hidden states, linked in pairs: exact on forests, loopy elsewhere.

The prior is the chance of each state, times a factor on each edge for how much likelier its two
states are together than apart. On a forest that is a Markov model. Where there are loops, each
factor is weakened to the share of a spanning tree that the edge is, or evidence would count twice.
"""

from typing import Any

import numpy as np
from scipy import sparse

from sparsuit._runtime.compiler.jit import inline, kernel
from sparsuit._runtime.types import Array, Matrix

#: State 0 is exactly zero. The others are Gaussians of rising variance. The kernels spell out all four.
N_STATES = 4
# The first guess is kept at the weight of this many observations.
_PSEUDO_COUNT = 2.0
# In each round, on a graph with cycles. The messages carry over to the next round.
_LOOPY_SWEEPS = 2


class PairField:
    """`bands` says which nodes share their statistics. Nodes beyond `n_features` are hidden."""

    def __init__(
        self, adjacency: Matrix, bands: Array, log_odds: Array, n_features: int, shares: Array, stay: float
    ) -> None:
        """First guesses: the states' `shares`, (n_bands, N_STATES), and the chance that neighbors `stay` alike."""
        self._bands, self._n_features, self._odds = (
            bands.astype(np.int32),
            n_features,
            np.exp(log_odds).astype(np.float32),
        )
        graph = sparse.csr_array(adjacency)
        graph.sort_indices()
        degrees = np.diff(graph.indptr)
        sources, n_bands = np.repeat(np.arange(len(bands)), degrees), len(shares)
        self._order, is_forest = _sweep_order(graph)
        place = np.argsort(self._order)
        self._is_outward = place[graph.indices] > place[sources]
        self._sweeps = 1 if is_forest else _LOOPY_SWEEPS
        self._starts, self._targets = graph.indptr.astype(np.int64), graph.indices.astype(np.int32)
        self._reverse = (
            sparse.csr_array((np.arange(graph.nnz), graph.indices, graph.indptr), graph.shape)
            .T.tocsr()
            .data.astype(np.int32)
        )

        # Edges between the same bands share a table; those of the same strength also share a factor.
        strength = np.ones(graph.nnz) if is_forest else np.minimum(1 / degrees[sources] + 1 / degrees[graph.indices], 1)
        level = np.rint(-2 * np.log2(strength)).astype(np.int64)
        keys = (bands[sources] * n_bands + bands[graph.indices]) * 64 + level
        kinds = np.flatnonzero(np.bincount(keys))
        self._kinds = np.searchsorted(kinds, keys).astype(np.int32)
        self._strength = 2.0 ** (-(kinds % 64) / 2)
        pairs, self._table = np.unique(kinds // 64, return_inverse=True)
        self._mirror = np.searchsorted(pairs, pairs % n_bands * n_bands + pairs // n_bands)

        self._first_shares = self._shares = shares
        left, right = shares[pairs // n_bands][:, :, None], shares[pairs % n_bands][:, None, :]
        is_on = np.arange(N_STATES) > 0
        together = (
            (is_on[:, None] == is_on) * 0.5 ** np.abs(np.arange(N_STATES)[:, None] - np.arange(N_STATES)) * left * right
        )
        together *= np.sqrt(left * right / (together.sum(axis=2, keepdims=True) * together.sum(axis=1, keepdims=True)))
        self._first_joint = self._joint = stay * together + (1 - stay) * left * right
        self._messages = np.ones((graph.nnz, N_STATES), np.float32)  # [e] comes in along edge e

    def infer(self, likelihood: Array, prior_weight: float | None) -> Array:
        """Each feature's posterior over states, (n_features, N_STATES).

        Unless `prior_weight` is None, it also learns a step further, with that weight on its first guess.
        """
        joint = self._joint / self._joint.sum(axis=(1, 2), keepdims=True)
        lift = joint / (joint.sum(axis=2, keepdims=True) * joint.sum(axis=1, keepdims=True))
        factors = (lift[self._table] ** self._strength[:, None, None]).astype(np.float32)
        beliefs = np.empty((len(self._bands), N_STATES), np.float32)
        state_counts, pair_counts = np.zeros(self._shares.shape), np.zeros(factors.shape)
        _propagate(
            (self._starts, self._targets, self._reverse, self._kinds, self._order, self._is_outward),
            (likelihood, self._shares.astype(np.float32), self._bands, self._odds, factors),
            self._messages,
            self._sweeps,
            beliefs,
            state_counts,
            pair_counts,
        )
        if prior_weight is not None:
            self._learn(state_counts, pair_counts, prior_weight)
        return beliefs[: self._n_features]

    def _learn(self, state_counts: Array, pair_counts: Array, prior_weight: float) -> None:
        shares = (
            state_counts + (_PSEUDO_COUNT + prior_weight * state_counts.sum(axis=1, keepdims=True)) * self._first_shares
        )
        self._shares = shares / shares.sum(axis=1, keepdims=True)
        counts = np.zeros(self._joint.shape)
        np.add.at(counts, self._table, pair_counts)
        counts += counts[self._mirror].transpose(0, 2, 1)
        self._joint = (
            counts
            + (_PSEUDO_COUNT * N_STATES + prior_weight * counts.sum(axis=(1, 2), keepdims=True)) * self._first_joint
        )


def _sweep_order(graph: Matrix) -> tuple[Array, bool]:
    """An order in which one pass each way is exact, if the graph is a forest."""
    n = graph.shape[0]
    n_components, components = sparse.csgraph.connected_components(graph, connection="strong")
    is_forest = graph.nnz == 2 * (n - n_components)
    if not is_forest or np.diff(sparse.tril(graph, format="csr").indptr).max() <= 1:
        return np.arange(n, dtype=np.int32), is_forest
    roots = np.unique(components, return_index=True)[1]
    depths = sparse.csgraph.dijkstra(graph, indices=roots, unweighted=True, min_only=True)
    return np.argsort(depths, kind="stable").astype(np.int32), is_forest


@inline
def _belief(graph: tuple[Array, ...], model: tuple[Array, ...], messages: Array, node: int) -> tuple[float, ...]:
    starts, (likelihood, shares, bands, odds, _) = graph[0], model
    prior = shares[bands[node]]
    a, b, c, d = np.float64(prior[0]), np.float64(prior[1]), np.float64(prior[2]), np.float64(prior[3])
    if node < len(likelihood):
        own = likelihood[node]
        a, b, c, d = a * own[0] / odds[node], b * own[1], c * own[2], d * own[3]
    for edge in range(starts[node], starts[node + 1]):
        a, b, c, d = (a * messages[edge, 0], b * messages[edge, 1], c * messages[edge, 2], d * messages[edge, 3])
        if edge & 7 == 7:  # a hub would underflow
            scale = 1 / (a + b + c + d)
            a, b, c, d = a * scale, b * scale, c * scale, d * scale
    scale = 1 / (a + b + c + d)
    return a * scale, b * scale, c * scale, d * scale


@kernel
def _propagate(
    graph: tuple[Array, ...],
    model: tuple[Array, ...],
    messages: Array,
    n_sweeps: int,
    beliefs: Array,
    state_counts: Array,
    pair_counts: Array,
) -> None:
    """Pass messages inwards and outwards. The last pass out also counts the states and their pairs."""
    starts, targets, reverse, kinds, order, leads_out = graph
    bands, factors = model[2], model[4]
    for sweep in range(2 * n_sweeps):
        is_outward, is_last = sweep % 2 == 1, sweep == 2 * n_sweeps - 1
        for i in range(len(order)):
            node = order[i] if is_outward else order[len(order) - 1 - i]
            belief = _belief(graph, model, messages, node)
            if is_last:
                for state in range(N_STATES):
                    beliefs[node, state] = belief[state]
                    state_counts[bands[node], state] += belief[state]
            for edge in range(starts[node], starts[node + 1]):
                if leads_out[edge] == is_outward:
                    _send(_without(belief, messages[edge]), factors[kinds[edge]], messages[reverse[edge]])
                elif is_last:
                    theirs = _without(beliefs[targets[edge]], messages[reverse[edge]])
                    _count(_without(belief, messages[edge]), theirs, factors[kinds[edge]], pair_counts[kinds[edge]])


@inline
def _without(belief: Any, message: Array) -> tuple[float, ...]:
    return belief[0] / message[0], belief[1] / message[1], belief[2] / message[2], belief[3] / message[3]


@inline
def _through(cavity: tuple[float, ...], factor: Array, state: int) -> float:
    return (
        cavity[0] * factor[0, state]
        + cavity[1] * factor[1, state]
        + cavity[2] * factor[2, state]
        + cavity[3] * factor[3, state]
    )


@inline
def _send(cavity: tuple[float, ...], factor: Array, out: Array) -> None:
    a, b, c, d = (
        _through(cavity, factor, 0),
        _through(cavity, factor, 1),
        _through(cavity, factor, 2),
        _through(cavity, factor, 3),
    )
    scale = 1 / (a + b + c + d)
    out[0], out[1], out[2], out[3] = a * scale, b * scale, c * scale, d * scale


@inline
def _count(mine: tuple[float, ...], theirs: tuple[float, ...], factor: Array, counts: Array) -> None:
    total = 0.0
    for t in range(N_STATES):
        total += _through(mine, factor, t) * theirs[t]
    scale = 1 / total
    for s in range(N_STATES):
        for t in range(N_STATES):
            counts[s, t] += mine[s] * scale * factor[s, t] * theirs[t]
