"""A structure as the sampler's prior, and the blocks that are worth trying as a whole."""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array
from sparsuit.selection.gibbs.prior import make_prior, set_support
from sparsuit.structures.base import Structure
from sparsuit.structures.blocks import Blocks
from sparsuit.structures.costs import BITS, Pricing
from sparsuit.structures.support import python_costs
from sparsuit.structures.unstructured import Unstructured

NONE = np.zeros(0, np.int32)
# A graph's code lets each node bring about one more, so a region would swell with noise. These bits halve that.
_GROWTH_BITS = 1.0
# Bits beyond a feature's name, which also outweigh what a coefficient of zero costs.
_FAVOUR = 8.0


class Choice(NamedTuple):
    """A support, and the settings that go with it."""

    features: Array = NONE
    groups: Array = NONE  # that are active
    variance: float = 16.0  # of a coefficient, in squared standard errors. This one suits effects that barely show
    strength: float = 0.0  # of the background
    bits: float = np.inf


class Naming:
    """Under `Blocks`, any feature may also be chosen alone. `is_usable` says which features have a free column."""

    def __init__(self, structure: Structure, is_usable: Array) -> None:
        pricing, n_features = structure.pricing(), len(is_usable)
        costs, self.blocks, singles = pricing.moves.costs, pricing.moves.blocks, Sets.singletons(n_features)
        groups, holders, group_bits = Sets.empty(0), Sets.empty(n_features), np.zeros(0)
        #: Whether a feature that is chosen alone stands for a group, since the structure has no other way to it.
        self._needs_group = np.zeros(n_features, bool)
        self._node_bits = costs.per_node[BITS, :n_features]
        if isinstance(structure, Blocks):
            count = len(structure.names) - structure.names.count(None)
            self._needs_group[:] = True
            self._needs_group[self.blocks.members[self.blocks.starts[count] :]] = False
            self.blocks = groups = _first_sets(self.blocks, count, is_usable)
            holders = groups.transposed(n_features)
            group_bits = structure.costs[:count] + np.logaddexp2.reduce(-structure.costs[:count])
            costs = Unstructured(n_features).cost_model()
        elif costs.grows_freely:
            costs = costs._replace(per_node=costs.per_node + _GROWTH_BITS, per_piece=costs.per_piece - _GROWTH_BITS)
        singly = pricing.moves._replace(costs=costs, blocks=singles, holders=singles, drops_features=True)
        self.prior = make_prior(singly, groups, holders, group_bits)
        self.python_costs = python_costs(Pricing(singly, pricing.complexity), self.prior.support)
        self.has_groups, self._everything = groups.n_sets > 0, singles.members
        #: Those of several features. The sampler moves single ones anyway.
        self.joint_blocks = np.flatnonzero(self.blocks.sizes > 1)

    def move_to(self, choice: Choice, features: Array = NONE) -> Array:
        """Returns about what each of `features` would then cost."""
        is_chosen, is_active = np.zeros_like(self.prior.is_chosen), np.zeros_like(self.prior.is_active)
        is_chosen[choice.features], is_active[choice.groups] = True, True
        prices = np.empty(len(features), np.float32)
        set_support(self.prior, is_chosen, is_active, features, prices)
        return prices

    def prices(self, choice: Choice) -> Array:
        return self.move_to(choice, self._everything)

    def best_blocks(self, choice: Choice, savings: Array, prices: Array, count: int) -> Array:
        """By the bits that their new features would save, one by one, less roughly their price; the best first."""
        blocks, is_new = self.blocks, np.ones(len(savings), bool)
        is_new[choice.features] = False
        filled = self.joint_blocks

        def reduced(operation: np.ufunc, values: Array) -> Array:
            return operation.reduceat(np.append(values[blocks.members], 0), blocks.starts)[filled]

        totals = reduced(np.add, (savings - self._node_bits) * is_new)
        if self.has_groups:
            totals -= self.prior.group_bits[filled] + np.where(self.prior.is_active[filled], np.inf, 0)
        else:
            totals -= reduced(np.minimum, prices - self._node_bits)
        totals[reduced(np.add, is_new + 0) < 2] = -np.inf
        order = np.argsort(-totals, kind="stable")[:count]
        return filled[order[totals[order] > -np.inf]]

    def with_ancestors(self, features: Array) -> Array:
        """Those that a tree requires."""
        parents, n_features = self.prior.support.costs.parents, len(self.prior.prices)
        while len(lacking := np.setdiff1d(parents[features], np.append(features, -1))) and lacking.min() < n_features:
            features = np.append(features, lacking[lacking < n_features])
        return np.sort(features)

    def favour(self, features: Array) -> None:
        """Have the support nearly always hold them. Their probabilities stay those of their own price."""
        self.prior.discounts[features] = np.log2(len(self.prior.prices)) + _FAVOUR

    def groups_of(self, features: Array) -> tuple[Array, Array]:
        """The groups that hold any of them; and among those, the smallest that each stands for alone, or -1."""
        homes = np.full(len(features), -1, np.int32)
        if not self.has_groups:
            return NONE, homes
        holders = self.prior.holders.take(features)
        groups, which = np.unique(holders.members, return_inverse=True)
        places = np.repeat(np.arange(len(features)), holders.sizes)
        largest_first = np.argsort(-self.prior.groups.sizes[holders.members], kind="stable")
        homes[places[largest_first]] = which[largest_first]
        homes[~self._needs_group[features]] = -1
        return groups, homes


def _first_sets(sets: Sets, count: int, is_kept: Array) -> Sets:
    members = sets.members[: sets.starts[count]]
    return Sets(np.append(0, np.cumsum(is_kept[members]))[sets.starts[: count + 1]], members[is_kept[members]])
