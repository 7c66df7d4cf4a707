"""The bits that name a support, as features join and leave it one at a time.

A feature is named by the structure's own code, unless an *active* group holds it. Those are named first, and then
which of their features matter. One bit says whether all do. If not, the code says how many, and which.
"""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import inline, lanes_kernel, plain, routine
from sparsuit._runtime.compiler.reference import by_reference
from sparsuit._runtime.compiler.slices import members_of
from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array, Record
from sparsuit.pursuit.code_length import choice_bits, naming_bits, next_piece_bits, support_bits
from sparsuit.structures.costs import Moves
from sparsuit.structures.support import Support, forget_changes, list_stale, make_support, move, price

_STATE = np.dtype(
    [
        ("n_active", np.int64),
        ("n_empty", np.int64),  # active groups with no chosen member, which the code does not allow
        ("group_bits", np.float64),
        ("n_covered", np.int64),  # features of the active groups
        ("n_within", np.int64),  # those of them that are chosen
        ("discount", np.float64),  # of the chosen features
        ("is_priced", np.int64),
    ]
)


class Prior(NamedTuple):
    support: Support  # of the chosen features that no active group holds
    groups: Sets
    holders: Sets  # the groups of each feature
    group_bits: Array
    is_active: Array
    n_members: Array  # that are chosen, for each group
    is_chosen: Array
    n_covering: Array  # active groups, for each feature
    prices: Array  # for `support`, before its pieces are counted; infinite if a tree forbids the feature
    new_pieces: Array
    discounts: Array  # bits that are taken off a feature's price
    state: Record


def make_prior(singly: Moves, groups: Sets, holders: Sets, group_bits: Array) -> Prior:
    """`singly` has one block for each feature."""
    n_features = singly.n_features
    return Prior(
        make_support(singly),
        groups,
        holders,
        group_bits,
        np.zeros(groups.n_sets, np.bool_),
        np.zeros(groups.n_sets, np.int32),
        np.zeros(n_features, np.bool_),
        np.zeros(n_features, np.int32),
        np.zeros(n_features, np.float32),
        np.zeros(n_features, np.float32),
        np.zeros(n_features, np.float32),
        np.zeros(1, _STATE)[0],
    )


@routine
def naming(prior: Prior) -> float:
    state, bits = prior.state, naming_bits(prior.support) - prior.state.discount
    if state.n_active == 0:
        return bits
    if state.n_empty:
        return np.inf
    within = 1 + np.log2(state.n_covered) + choice_bits(state.n_covered, state.n_within)
    if state.n_within == state.n_covered:
        within = 1 - np.log2(1 + 1 / state.n_covered)
    return bits + support_bits(state.group_bits, state.n_active, len(prior.group_bits)) + within


@routine
def choose(prior: Prior, feature: int, sign: int) -> None:
    """Add a feature (sign 1) or drop it (sign -1)."""
    prior.is_chosen[feature], is_active, n_members = sign > 0, prior.is_active, prior.n_members
    prior.state.discount += sign * prior.discounts[feature]
    for group in members_of(prior.holders, feature):
        prior.state.n_empty -= sign * (is_active[group] and n_members[group] == (sign < 0))
        n_members[group] += sign
    if prior.n_covering[feature]:
        prior.state.n_within += sign
    else:
        move(prior.support, feature, sign)


@routine
def activate(prior: Prior, group: int, sign: int) -> None:
    """Or with sign -1, the opposite. The chosen features stay as they are."""
    state, n_covering, is_chosen = prior.state, prior.n_covering, prior.is_chosen
    prior.is_active[group] = sign > 0
    state.n_active += sign
    state.n_empty += sign * (prior.n_members[group] == 0)
    state.group_bits += sign * prior.group_bits[group]
    for feature in members_of(prior.groups, group):
        n_covering[feature] += sign
        if n_covering[feature] == (sign > 0):
            state.n_covered += sign
            if is_chosen[feature]:
                state.n_within += sign
                move(prior.support, feature, -sign)


@inline
def is_allowed(prior: Prior, feature: int) -> bool:
    """Whether a tree allows the feature to be as it is: chosen below its parent, or absent with all its children."""
    support = prior.support
    if not prior.is_chosen[feature]:
        return support.n_children[feature] == 0
    return _has_parent(support, feature)


@inline
def _has_parent(support: Support, feature: int) -> bool:
    parent = support.costs.parents[feature]
    return not 0 <= parent < support.moves.n_features or support.covered[parent]


@routine
def write_prices(prior: Prior, features: Array, out: Array) -> None:
    """About what each feature would add to `naming`; infinite for one that is chosen."""
    state, per_piece = prior.state, next_piece_bits(prior.support)
    _reprice(prior)
    within = np.log2(max(state.n_covered - state.n_within, 1) / (state.n_within + 1))
    if state.n_within + 1 == state.n_covered:
        within -= np.log2(state.n_covered + 1)
    _gather_prices(prior, features, np.float32(per_piece), np.float32(within), out)


@plain
def _gather_prices(prior: Prior, features: Array, per_piece: np.floating, within: np.floating, out: Array) -> None:
    prices, new_pieces, n_covering, is_chosen = prior.prices, prior.new_pieces, prior.n_covering, prior.is_chosen
    discounts = prior.discounts
    for i in range(len(features)):
        feature = np.uint32(features[i])
        alone = prices[feature] + per_piece * new_pieces[feature]
        own = (within if n_covering[feature] else alone) - discounts[feature]
        out[i] = np.float32(np.inf) if is_chosen[feature] else own


@inline
def _reprice(prior: Prior) -> None:
    """A structure in Python keeps the prices of the empty support, since asking for them all is slow."""
    support, is_first = prior.support, not prior.state.is_priced
    if support.state.callback and not is_first:
        forget_changes(support)
        return
    for i in range(len(prior.prices) if is_first else list_stale(support)):
        feature = i if is_first else int(support.stale[i])
        price(support, feature)
        prior.prices[feature] = support.change.bits if _has_parent(support, feature) else np.inf
        prior.new_pieces[feature] = support.change.n_pieces
    prior.state.is_priced = True


@lanes_kernel
def set_support(prior: Prior, is_chosen: Array, is_active: Array, features: Array, prices: Array) -> float:
    """Move to these masks of features and groups, and return their bits. Also `write_prices` for `features`."""
    prior = by_reference(prior)
    write_prices(prior, features[:0], prices)
    for group in range(len(is_active)):
        if is_active[group] != prior.is_active[group]:
            activate(prior, group, 1 if is_active[group] else -1)
    for feature in range(len(is_chosen)):
        if is_chosen[feature] != prior.is_chosen[feature]:
            choose(prior, feature, 1 if is_chosen[feature] else -1)
    write_prices(prior, features, prices)
    return naming(prior)
