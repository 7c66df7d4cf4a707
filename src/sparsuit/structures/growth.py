"""Change a support from Python, with every block's price in view."""

from collections.abc import Sequence

import numpy as np

from sparsuit._runtime.compiler.callback import callback
from sparsuit._runtime.compiler.jit import lanes_kernel
from sparsuit._runtime.compiler.reference import by_reference
from sparsuit._runtime.types import Array
from sparsuit.structures.costs import COMPLEXITY, Pricing
from sparsuit.structures.support import Support, list_stale, make_support, move, price, python_costs

_NONE = np.zeros(0, np.int64)


class Growth:
    """`prices[b]` is the rise in cost if block b joined; infinite if it adds no feature."""

    def __init__(self, pricing: Pricing, unit: int = COMPLEXITY) -> None:
        self._pricing, self._unit, self.support = pricing, unit, make_support(pricing.moves)
        self.blocks, self._units = pricing.moves.blocks, set[int]()
        self.covered = self.support.covered[: pricing.moves.n_features]
        self.prices = np.empty(self.blocks.n_sets, np.float32)
        self._change(_NONE, _NONE, True)

    @property
    def complexity(self) -> float:
        return float(self.support.totals["complexity"])

    def add(self, block: int) -> None:
        self._move_to(self._units | self._units_of([int(block)]))

    def move_to(self, blocks: Sequence[int]) -> None:
        """Make the support the union of these blocks."""
        self._move_to(self._units_of(blocks))

    def _units_of(self, blocks: Sequence[int]) -> set[int]:
        if not self._pricing.moves.drops_features:
            return set(blocks)
        return {feature for block in blocks for feature in self.blocks.at(block).tolist()}

    def _move_to(self, units: set[int]) -> None:
        if units != self._units:
            dropped, added = (np.array(sorted(each), np.int64) for each in (self._units - units, units - self._units))
            self._change(dropped, added, False)
        self._units = units

    def _change(self, dropped: Array, added: Array, is_first: bool) -> None:
        with callback(python_costs(self._pricing, self.support), np.zeros(1, np.bool_)) as address:
            self.support.state["callback"] = address
            _change_and_reprice(self.support, dropped, added, is_first, self._unit, self.prices)


@lanes_kernel
def _change_and_reprice(
    support: Support, dropped: Array, added: Array, is_first: bool, unit: int, prices: Array
) -> None:
    support = by_reference(support)
    for each in dropped:
        move(support, each, -1)
    for each in added:
        move(support, each, 1)
    for i in range(len(prices) if is_first else list_stale(support)):
        block = i if is_first else int(support.stale[i])
        price(support, block)
        cost = support.change.complexity if unit == COMPLEXITY else support.change.bits
        prices[block] = cost if support.change.size else np.inf
