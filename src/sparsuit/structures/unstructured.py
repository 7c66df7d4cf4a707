"""Standard sparsity."""

from typing import Any

from sparsuit.structures.base import CompiledStructure, check_costs, check_size
from sparsuit.structures.costs import Costs, make_costs


class Unstructured(CompiledStructure):
    """Each feature is coded alone, in `1 + costs[j]` bits.

    Parameters
    ----------
    n_features : int
        The length of the signals.
    costs : array (n_features,), optional
        Bits for each feature, with `sum(2 ** -costs) <= 1`; by default `log2(n_features)` each.
    """

    def __init__(self, n_features: int, costs: Any = None) -> None:
        super().__init__(check_size(n_features))
        self.costs = check_costs(costs, self.n_features)

    def coding_length(self, support: Any) -> float:
        return float((1 + self.costs[self._features(support)]).sum())

    def cost_model(self) -> Costs:
        return make_costs(2 + self.costs, self.costs, n_places=self.n_features)
