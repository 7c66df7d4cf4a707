"""Supports drawn from an Ising model."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import check_amount
from sparsuit._runtime.sets import Sets
from sparsuit.structures.costs import Costs, make_costs
from sparsuit.structures.graphs import Graph

# The partition function is summed over every support up to this many nodes.
_ENUMERABLE = 16


class RandomField(Graph):
    """A support F has probability proportional to `exp(field * |F| - coupling * cut(F))`.

    `cut(F)` counts the edges with one end in F. `coding_length` is `-log2` of the probability: exact
    on forests and on graphs of up to 16 nodes, and otherwise an upper bound, which normalises on a
    spanning forest. `complexity` is `|F|` plus the same bits without the normalising constant.

    Parameters
    ----------
    adjacency : as for `Graph`, or a `Graph`, `Grid` or `Line`
        Which features are neighbors.
    field : float
        Lower values favour smaller supports.
    coupling : float
        Higher values favour shorter boundaries; at 0, features are independent.
    n_features : int, optional
        By default it is taken from the data.
    """

    def __init__(
        self, adjacency: Any, *, field: float = -0.25, coupling: float = 1.6, n_features: int | None = None
    ) -> None:
        super().__init__(adjacency, n_features=n_features)
        if not math.isfinite(field):
            raise ValueError(f"field must be finite, not {field}")
        self.field, self.coupling = float(field), check_amount("coupling", coupling)

    def coding_length(self, support: Any) -> float:
        features = self._features(support)
        if len(features) == 0:
            return 0.0
        return self.complexity(features) - len(features) + self._log_partition() / math.log(2)

    def complexity(self, support: Any) -> float:
        features = self._features(support)
        edges = self.adjacency[features]
        cut = edges.nnz - edges[:, features].nnz
        return len(features) + (self.coupling * cut - self.field * len(features)) / math.log(2)

    def cost_model(self) -> Costs:
        bits = np.full(self.n_features, -self.field / math.log(2))
        return make_costs(1 + bits, bits, per_cut=self.coupling / math.log(2), neighbors=Sets.of(self.adjacency))

    def _log_partition(self) -> float:
        n = self.n_features
        if n <= _ENUMERABLE:
            states = (np.arange(2**n)[:, None] >> np.arange(n)) & 1
            cuts = ((states @ self.adjacency) * (1 - states)).sum(axis=1)
            return float(np.logaddexp.reduce(self.field * states.sum(axis=1) - self.coupling * cuts))
        # Leaving an edge out replaces a factor of at most 1 by 1, so the sum can only grow.
        _, components = sparse.csgraph.connected_components(self.adjacency)
        roots = np.unique(components, return_index=True)[1]
        depths, parents, _ = sparse.csgraph.dijkstra(
            self.adjacency, indices=roots, unweighted=True, return_predecessors=True, min_only=True
        )
        off, on = np.zeros(n), np.full(n, self.field)
        for node in np.argsort(-depths)[: n - len(roots)]:
            off[parents[node]] += np.logaddexp(off[node], on[node] - self.coupling)
            on[parents[node]] += np.logaddexp(on[node], off[node] - self.coupling)
        return float(np.logaddexp(off[roots], on[roots]).sum())
