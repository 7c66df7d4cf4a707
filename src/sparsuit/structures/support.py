"""A support that gains and loses units in compiled code, and keeps its cost up to date.

A change makes stale only the prices of the blocks near it, and `list_stale` says which those are.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.callback import call_back
from sparsuit._runtime.compiler.jit import inline, routine
from sparsuit._runtime.compiler.slices import members_of
from sparsuit._runtime.types import Array, Record
from sparsuit.structures.components import Components, find, link, make_components, relabel
from sparsuit.structures.costs import BITS, COMPLEXITY, Costs, Moves, Pricing

#: What a change does to a support's totals; or the totals themselves.
TOTALS = np.dtype(
    [
        ("complexity", np.float64),
        ("bits", np.float64),
        ("size", np.int64),
        ("n_pieces", np.int64),
        ("n_cut", np.int64),  # edges with one end in the support; `price` does not give them
    ]
)
_STATE = np.dtype([("clock", np.int64), ("n_changed", np.int64), ("callback", np.int64)])
# The callback's number for the support as it is. Any other is a block to try with it.
_AS_IT_IS = -1


class Support(NamedTuple):
    costs: Costs
    moves: Moves
    components: Components
    covered: Array  # a mask of the nodes in the support
    n_holders: Array  # for each feature, how many of the chosen blocks hold it
    n_touching: Array  # for each node, how many of its neighbors are covered
    n_children: Array  # for each node, how many of its children are covered
    moved: Array  # the features that the last change moved; scratch otherwise
    listed_at: Array  # the clock's time when a node was last put in a scratch list
    changed: Array  # the nodes near which prices are stale
    is_changed: Array
    stale: Array
    is_stale: Array
    totals: Record
    change: Record  # what the last `price` or `refund` would do to the totals
    state: Record


def make_support(moves: Moves) -> Support:
    """An empty support."""
    costs, n_blocks = moves.costs, moves.blocks.n_sets
    n_nodes = len(costs.parents)
    covered, is_changed = np.zeros((2, n_nodes), np.bool_)
    n_holders, n_touching, n_children, moved, changed = np.zeros((5, n_nodes), np.int32)
    return Support(
        costs,
        moves,
        make_components(n_nodes if costs.counts_components else 0),
        covered,
        n_holders,
        n_touching,
        n_children,
        moved,
        np.zeros(n_nodes, np.int64),
        changed,
        is_changed,
        np.empty(n_blocks, np.int32),
        np.zeros(n_blocks, np.bool_),
        np.zeros(1, TOTALS)[0],
        np.zeros(1, TOTALS)[0],
        np.zeros(1, _STATE)[0],
    )


def python_costs(pricing: Pricing, support: Support) -> Callable[[int], float] | None:
    """What the kernels call back for a structure written in Python. Its address goes in `state["callback"]`."""
    if (complexity := pricing.complexity) is None:
        return None

    def measure(block: int) -> float:
        features = np.flatnonzero(support.covered)
        features = features if block == _AS_IT_IS else np.union1d(features, pricing.moves.blocks.at(block))
        if np.isnan(cost := complexity(features)):
            raise ValueError(f"the structure's coding length is NaN for the support {features.tolist()}")
        return cost

    return measure


@routine
def price(support: Support, block: int) -> None:
    """Put in `change` what adding the block would cost."""
    costs, joining, size = support.costs, support.moved, 0
    for feature in members_of(support.moves.blocks, block):
        joining[np.uint32(size)] = feature
        size += not support.covered[np.uint32(feature)]
    count = _with_hidden_nodes(support, size) if len(support.covered) > support.moves.n_features else size

    complexity = bits = 0.0
    n_touching = 0
    for i in range(count):
        node = np.uint32(joining[np.uint32(i)])
        complexity += costs.per_node[COMPLEXITY, node]
        bits += costs.per_node[BITS, node]
        n_touching += support.n_touching[node]
    if costs.pieces_are_blocks:
        complexity += costs.per_block[COMPLEXITY, block]
        bits += costs.per_block[BITS, block]
        n_pieces = 1
    elif not costs.counts_components or count == 0:
        n_pieces = count
    elif not support.moves.drops_features:
        n_pieces = _new_components(support, count)
    elif n_touching <= 1 or support.totals.n_pieces == 1:  # a connected block makes one of all that it touches
        n_pieces = 1 - min(n_touching, 1)
    else:
        n_pieces = 1 - _components_touched(support, count)
    cut = costs.per_cut * (_edges_out(support, count) - 2 * n_touching) if costs.per_cut else 0.0

    change = support.change
    change.complexity = complexity + costs.per_piece[COMPLEXITY] * n_pieces + cut
    change.bits = bits + costs.per_piece[BITS] * n_pieces + cut
    change.n_pieces, change.size = n_pieces, size
    if support.state.callback and size:
        change.complexity = call_back(support.state.callback, block) - support.totals.complexity
        change.bits = change.complexity - size


@inline
def _mark_listed(support: Support, count: int) -> int:
    """Stamp the first nodes in `moved` with a new time, and return it."""
    support.state.clock += 1
    for i in range(count):
        support.listed_at[np.uint32(support.moved[np.uint32(i)])] = support.state.clock
    return support.state.clock


@inline
def _with_hidden_nodes(support: Support, size: int) -> int:
    now, count = _mark_listed(support, size), size
    for i in range(size):
        node = support.costs.parents[support.moved[i]]
        while node >= 0 and not support.covered[node] and support.listed_at[node] != now:
            support.listed_at[node], support.moved[count] = now, node
            count += 1
            node = support.costs.parents[node]
    return count


@inline
def _edges_out(support: Support, count: int) -> int:
    """How many edges lead from the listed nodes to others."""
    now, n_edges = _mark_listed(support, count), 0
    for i in range(count):
        for neighbor in members_of(support.costs.neighbors, support.moved[np.uint32(i)]):
            n_edges += support.listed_at[np.uint32(neighbor)] != now
    return n_edges


@inline
def _components_touched(support: Support, count: int) -> int:
    components, n_touched = support.components, 0
    components.clock[0] += 1
    for i in range(count):
        node = support.moved[np.uint32(i)]
        if support.n_touching[np.uint32(node)]:
            for neighbor in members_of(support.costs.neighbors, node):
                if support.covered[np.uint32(neighbor)]:
                    label = np.uint32(components.labels[np.uint32(neighbor)])
                    n_touched += components.seen_at[label] != components.clock[0]
                    components.seen_at[label] = components.clock[0]
    return n_touched


@routine
def _new_components(support: Support, count: int) -> int:
    """How many more components there would be with the listed nodes, by union-find."""
    components, now = support.components, _mark_listed(support, count)
    components.clock[0] += 1
    n_new = count
    for node in support.moved[:count]:
        for neighbor in members_of(support.costs.neighbors, node):
            if support.covered[neighbor]:
                theirs = find(components, components.labels[neighbor])
            elif neighbor < node and support.listed_at[neighbor] == now:
                theirs = find(components, neighbor)
            else:
                continue
            mine = find(components, node)
            if mine != theirs:
                link(components, mine, theirs)
                n_new -= 1
    return n_new


@inline
def can_drop(support: Support, unit: int) -> bool:
    return not support.moves.drops_features or support.n_children[unit] == 0


@inline
def bound_refund(support: Support, node: int) -> None:
    """`refund` for a node of a graph, if it parts no component. That is the most it can be, and takes no search."""
    costs, change, n_touching = support.costs, support.change, support.n_touching[node]
    change.size, change.n_pieces = 1, n_touching == 0
    change.n_cut = len(members_of(costs.neighbors, node)) - 2 * n_touching
    change.complexity = costs.per_node[COMPLEXITY, node] + costs.per_piece[COMPLEXITY] * change.n_pieces
    change.bits = costs.per_node[BITS, node] + costs.per_piece[BITS] * change.n_pieces


@routine
def refund(support: Support, unit: int) -> None:
    """Put in `change` what dropping the unit would save, and in `moved` the features that would leave."""
    totals, change, n_changed = support.totals, support.change, support.state.n_changed
    complexity, bits, n_pieces, n_cut = totals.complexity, totals.bits, totals.n_pieces, totals.n_cut
    change.size = move(support, unit, -1)
    change.complexity, change.bits = complexity - totals.complexity, bits - totals.bits
    change.n_pieces, change.n_cut = n_pieces - totals.n_pieces, n_cut - totals.n_cut
    move(support, unit, 1)
    for node in support.changed[n_changed : support.state.n_changed]:
        support.is_changed[node] = False
    support.state.n_changed = n_changed


@routine
def move(support: Support, unit: int, sign: int) -> int:
    """Add a unit (sign 1) or drop it (sign -1). Lists in `moved` the features that join or leave, and counts them."""
    costs, totals = support.costs, support.totals
    if support.moves.drops_features:
        support.moved[0], count = unit, 1
    else:
        count = 0
        for feature in members_of(support.moves.blocks, unit):
            support.n_holders[feature] += sign
            if support.n_holders[feature] == (sign > 0):
                support.moved[count] = feature
                count += 1
    for i in range(count):
        node = int(support.moved[i])
        while True:
            _flip(support, node, sign)
            node = int(costs.parents[node])
            if node >= 0:
                support.n_children[node] += sign
            if node < support.moves.n_features or support.n_children[node] != (sign > 0):
                break
    totals.size += sign * count
    if costs.pieces_are_blocks:
        totals.complexity += sign * costs.per_block[COMPLEXITY, unit]
        totals.bits += sign * costs.per_block[BITS, unit]
        totals.n_pieces += sign
    if support.state.callback:
        totals.complexity = call_back(support.state.callback, _AS_IT_IS) if totals.size else 0.0
        totals.bits = totals.complexity - totals.size
    elif totals.size == 0 and totals.n_pieces == 0:  # so that rounding does not pass from one signal to the next
        totals.complexity = totals.bits = 0.0
    return count


@inline
def _flip(support: Support, node: int, sign: int) -> None:
    costs, totals, neighbors = support.costs, support.totals, members_of(support.costs.neighbors, node)
    support.covered[node] = False
    for neighbor in neighbors:
        support.n_touching[np.uint32(neighbor)] += sign
    n_sides = 0
    if costs.counts_components:
        n_sides, n_relabelled = relabel(support.components, costs.neighbors, support.covered, node, sign > 0)
        for i in range(n_relabelled):
            _note_change(support, support.components.queue[i])
    support.covered[node] = sign > 0
    _note_change(support, node)

    n_pieces = 0 if costs.pieces_are_blocks else 1 - n_sides
    n_cut = len(neighbors) - 2 * support.n_touching[node]
    cut = costs.per_cut * n_cut
    totals.complexity += sign * (costs.per_node[COMPLEXITY, node] + costs.per_piece[COMPLEXITY] * n_pieces + cut)
    totals.bits += sign * (costs.per_node[BITS, node] + costs.per_piece[BITS] * n_pieces + cut)
    totals.n_pieces += sign * n_pieces
    totals.n_cut += sign * n_cut


@inline
def _note_change(support: Support, node: int) -> None:
    if not support.is_changed[node]:
        support.is_changed[node], support.changed[support.state.n_changed] = True, node
        support.state.n_changed += 1


@routine
def list_stale(support: Support) -> int:
    """List in `stale` the blocks whose price may have changed since the last call, and count them."""
    state, costs, stale, is_stale = support.state, support.costs, support.stale, support.is_stale
    n_flipped, n_features = state.n_changed, support.moves.n_features
    at = n_stale = 0
    while at < state.n_changed:  # the list grows: by each node's neighbors, and down from a hidden node
        node = support.changed[at]
        for neighbor in members_of(costs.neighbors, node):
            if node >= n_features:
                if costs.parents[neighbor] == node and not support.covered[neighbor]:
                    _note_change(support, neighbor)
            elif at < n_flipped and neighbor < n_features and not support.covered[neighbor]:
                _note_change(support, neighbor)
        if node < n_features:
            for block in members_of(support.moves.holders, node):
                if not is_stale[np.uint32(block)]:
                    is_stale[np.uint32(block)], stale[n_stale] = True, block
                    n_stale += 1
        at += 1
    for block in stale[:n_stale]:
        is_stale[np.uint32(block)] = False
    if state.callback and n_flipped:  # nothing is known of how far a change reaches
        n_stale = len(stale)
        for i in range(n_stale):
            stale[i] = i
    forget_changes(support)
    return n_stale


@inline
def forget_changes(support: Support) -> None:
    for node in support.changed[: support.state.n_changed]:
        support.is_changed[node] = False
    support.state.n_changed = 0
