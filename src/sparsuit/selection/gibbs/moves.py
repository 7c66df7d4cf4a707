"""The sampler's moves. Each leaves the posterior as it is.

Prices on a graph, or from Python, are only close, so a Metropolis test by the exact bits follows each draw by them.
"""

import numpy as np

from sparsuit._runtime.compiler.jit import inline, routine
from sparsuit._runtime.compiler.slices import members_of
from sparsuit._runtime.types import Array
from sparsuit.pursuit.search.sampling.proposals import NOTHING, draw
from sparsuit.selection.gibbs.chain import (
    NO_MEMBER,
    Chain,
    gibbs,
    metropolis,
    ridge_at,
    uniform,
    variance_bits,
    weigh,
    write_hazards,
)
from sparsuit.selection.gibbs.prior import activate, choose, is_allowed, naming, write_prices
from sparsuit.selection.gibbs.regression import add, bits_after, bits_at, bits_with, bits_without, drop, rebuild

# No feature's name is worth this many bits.
_DEAREST = 80.0
# The prior variance moves by up to this many steps, over the root of the number of coefficients.
_REACH = 8


@routine
def scan(chain: Chain) -> None:
    """Draw for each single in turn whether it is a member. One exponential clock serves all those that stay out."""
    place_of, hazards, is_weighed, clock = chain.fit.place_of, chain.weights, False, -np.log2(uniform(chain))
    for single in range(chain.state.n_singles):
        if place_of[single] >= 0:
            is_weighed &= not _try_dropping(chain, single)
            continue
        if not is_weighed:
            weigh(chain, NO_MEMBER)
            write_hazards(chain.savings, hazards)
            is_weighed = True
        clock -= hazards[single]
        if clock < 0:
            is_weighed, clock = not _try_adding(chain, single), -np.log2(uniform(chain))


@routine
def _try_adding(chain: Chain, single: int) -> bool:
    prior, feature, before = chain.prior, chain.features[single], naming(chain.prior)
    choose(prior, feature, 1)
    if metropolis(chain, chain.prices[single] + before - naming(prior)):
        add(chain.fit, single)
        return True
    choose(prior, feature, -1)
    return False


@routine
def _try_dropping(chain: Chain, single: int) -> bool:
    fit, prior, feature = chain.fit, chain.prior, chain.features[single]
    loss = bits_without(fit, fit.in_order[single : single + 1]) - bits_after(fit, 0.0, 0.0)
    if loss > _DEAREST or prior.support.n_children[feature]:
        return False
    before = naming(prior)
    choose(prior, feature, -1)
    write_prices(prior, chain.features[single : single + 1], chain.prices[single:])
    price = chain.prices[single]
    if gibbs(chain, price - loss) and metropolis(chain, before - naming(prior) - price):
        drop(fit, single)
        return True
    choose(prior, feature, 1)
    return False


@routine
def swap(chain: Chain) -> None:
    """Draw a replacement for a member, which may be itself. This is what moves between features that are alike."""
    fit, prior, features = chain.fit, chain.prior, chain.features
    old = fit.members[int(uniform(chain) * fit.state.size)]
    if old >= chain.state.n_singles or prior.support.n_children[features[old]]:
        return
    before = naming(prior)
    choose(prior, features[old], -1)
    weigh(chain, old)
    new = draw(chain, uniform(chain), -np.inf)[0]
    if new != old and new != NOTHING:
        choose(prior, features[new], 1)
        if metropolis(chain, before - naming(prior) + chain.prices[new] - chain.prices[old]):
            drop(fit, old)
            add(fit, new)
            return
        choose(prior, features[new], -1)
    choose(prior, features[old], 1)


@routine
def flip_saving(chain: Chain, block: int) -> float:
    """The bits saved if a block that is wholly absent joined, or one that is wholly present left."""
    fit, prior, sign = chain.fit, chain.prior, _direction(chain, block)
    if sign == 0:
        return -np.inf
    saving = naming(prior)
    _rename(chain, block, sign)
    saving -= naming(prior)
    for place in members_of(chain.blocks, block):
        saving = saving if is_allowed(prior, chain.features[place]) else -np.inf
    _rename(chain, block, -sign)
    columns = chain.listed[: _list_columns(chain, block)]
    return saving + bits_after(fit, 0.0, 0.0) - (bits_with(fit, columns) if sign > 0 else bits_without(fit, columns))


@routine
def flip(chain: Chain, block: int) -> None:
    sign = _direction(chain, block)
    _rename(chain, block, sign)
    for column in chain.listed[: _list_columns(chain, block)]:
        if sign > 0:
            add(chain.fit, column)
        else:
            drop(chain.fit, column)


@inline
def _direction(chain: Chain, block: int) -> int:
    """1 if the block and its group can join, -1 if they can leave, or else 0."""
    places, group, is_chosen = members_of(chain.blocks, block), chain.block_groups[block], chain.prior.is_chosen
    is_in = is_chosen[chain.features[places[0]]]
    for place in places:
        if is_chosen[chain.features[place]] != is_in:
            return 0
    return 0 if group >= 0 and chain.prior.is_active[group] != is_in else -1 if is_in else 1


@routine
def _rename(chain: Chain, block: int, sign: int) -> None:
    group = chain.block_groups[block]
    if group >= 0 and sign > 0:
        activate(chain.prior, group, 1)
    for place in members_of(chain.blocks, block):
        choose(chain.prior, chain.features[place], sign)
    if group >= 0 and sign < 0:
        activate(chain.prior, group, -1)


@inline
def _list_columns(chain: Chain, block: int) -> int:
    count, listed = 0, chain.listed
    for place in members_of(chain.blocks, block):
        for column in members_of(chain.columns, place):
            listed[count] = column
            count += 1
    return count


@routine
def regroup(chain: Chain, owners: Array) -> None:
    """Draw whether a group of some member is active. `owners` has each column's place in the pool."""
    fit, prior = chain.fit, chain.prior
    column = fit.members[int(uniform(chain) * fit.state.size)]
    if column >= fit.state.first_kept:
        return
    groups = members_of(prior.holders, chain.features[owners[column]])
    if len(groups):
        group = groups[int(uniform(chain) * len(groups))]
        before, sign = naming(prior), -1 if prior.is_active[group] else 1
        activate(prior, group, sign)
        if not gibbs(chain, before - naming(prior)):
            activate(prior, group, -sign)


@routine
def move_variance(chain: Chain) -> bool:
    reach = 1 + _REACH / np.sqrt(chain.fit.state.size * len(chain.fit.coef) + 1)
    return try_setting(chain, chain.fit.state.level, chain.state.step + _jump(chain, reach))


@routine
def move_level(chain: Chain) -> bool:
    n_levels = len(chain.fit.levels.bits)
    return try_setting(chain, (chain.fit.state.level + _jump(chain, n_levels / 2)) % n_levels, chain.state.step)


@inline
def _jump(chain: Chain, reach: float) -> int:
    return (1 + int(uniform(chain) * reach)) * (1 if uniform(chain) < 0.5 else -1)


@routine
def try_setting(chain: Chain, level: int, step: int) -> bool:
    """A Metropolis step to another strength of the background, or another prior variance."""
    fit, state = chain.fit, chain.state
    if not 0 <= step <= state.most_steps or (level == fit.state.level and step == state.step):
        return False
    before = bits_after(fit, 0.0, 0.0) + variance_bits(chain, state.step)
    if not metropolis(chain, before - bits_at(fit, level, ridge_at(chain, level, step)) - variance_bits(chain, step)):
        return False
    state.step = step
    rebuild(fit, level, ridge_at(chain, level, step))
    return True
