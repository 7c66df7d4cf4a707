"""The kernels that Python calls: put the chain somewhere, climb from there, and sweep while keeping a tally."""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import inline, lanes_kernel, routine
from sparsuit._runtime.compiler.reference import by_reference
from sparsuit._runtime.compiler.rows import add_scaled, set_scaled
from sparsuit._runtime.compiler.slices import members_of
from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array, Record
from sparsuit.selection.gibbs.chain import NO_MEMBER, Chain, gibbs, ridge_at, total_bits, uniform, weigh
from sparsuit.selection.gibbs.moves import (
    flip,
    flip_saving,
    move_level,
    move_variance,
    regroup,
    scan,
    swap,
    try_setting,
)
from sparsuit.selection.gibbs.prior import choose, naming
from sparsuit.selection.gibbs.regression import (
    add,
    bits_after,
    bits_with,
    bits_without,
    drop,
    noise_variance,
    rebuild,
)

SUMS = np.dtype([("n_samples", np.int64), ("n_entries", np.int64)])
#: What `run` does. To descend is to sweep at a heat that takes only the moves that save bits, at one level.
#: To profile is to tune the prior variance at each level.
CLIMB, TUNE, PROFILE, DESCEND, WARM_UP, SAMPLE, RECORD = range(7)
# The power of a move's weight in a descent. It makes the best move all but certain.
_DESCENDING_HEAT = 1e3
# A climb goes on until it is this many bits behind its best, since weak features pay only together.
_PATIENCE = 8.0
# Moves of the variance and the level refit every member, so a sweep tries them once for each so many members.
_MEMBERS_A_REFIT = 32
# Tries, in each sweep, to name the same features by other groups.
_REGROUPINGS = 6
# The prior variance is tuned by factors of 16 and of 2.
_LONG_STEP, _SHORT_STEP = 8, 2
# No tuning brings a level that is these bits behind a weaker one back among the rivals.
_HOPELESS = 30.0
# No structure makes a feature's effect likelier than not, beforehand. Data with the second many bits outweighs that.
_LEAST_PRICE, _BEYOND_DOUBT = 0.0, 10.0


class Tally(NamedTuple):
    means: Array  # summed over the samples, (n_levels, n_channels, n_columns)
    squares: Array  # (n_channels, n_columns)
    products: Array  # of each column's coefficients with each other's, summed over the channels, for each level
    times_in: Array  # for each column
    level_counts: Array
    noises: Array  # summed variances, for each level
    samples: Sets  # of places in the pool
    groups: Array  # those that may be active
    group_counts: Array
    homes: Array  # for each place, which of `groups` is credited if its feature is chosen alone; or -1
    credited_at: Array  # the sample in which each group was last counted
    owners: Array  # each column's place in the pool
    fewest_bits: Array  # these four are of the best support that each level has seen
    best_steps: Array
    best_features: Array  # masks of the pool
    best_groups: Array  # masks of `groups`
    sums: Record


@lanes_kernel
def place_chain(chain: Chain, level: int, step: int) -> None:
    """Fit the features that the prior holds."""
    chain = by_reference(chain)
    fit, size = chain.fit, 0
    for column in range(fit.state.first_kept, fit.state.n_columns):
        fit.members[size] = column
        size += 1
    for place in range(len(chain.features)):
        if chain.prior.is_chosen[chain.features[place]]:
            for column in members_of(chain.columns, place):
                fit.members[size] = column
                size += 1
    fit.state.size, chain.state.step = size, step
    rebuild(fit, level, ridge_at(chain, level, step))


@lanes_kernel
def run(chain: Chain, tally: Tally, mode: int, n_sweeps: int, most_work: float) -> None:
    """Up to so many sweeps, within these multiply-adds. The tally keeps the best support that is met."""
    chain, tally = by_reference(chain), by_reference(tally)
    state, fit = chain.state, chain.fit.state
    state.heat, fit.work = 1.0 if mode >= WARM_UP else _DESCENDING_HEAT, 0
    period = 1 + fit.size // _MEMBERS_A_REFIT
    if mode == PROFILE:
        _profile(chain, tally)
    elif mode <= DESCEND:
        _tune(chain)
    if mode == CLIMB:
        _climb(chain, tally)
    for sweep in range(n_sweeps):
        if mode != RECORD:
            before = total_bits(chain)
            _sweep(chain, tally.owners, mode >= WARM_UP and sweep % period == 0)
            if mode < WARM_UP:
                _tune(chain)
                if not total_bits(chain) < before - 1e-6:
                    break
        if mode >= SAMPLE:
            _record(chain, tally)
        _keep_if_best(chain, tally)
        if fit.work > most_work:
            break
    _keep_if_best(chain, tally)


@routine
def _sweep(chain: Chain, owners: Array, moves_settings: bool) -> None:
    fit = chain.fit.state
    for block in range(len(chain.block_groups)):
        if gibbs(chain, flip_saving(chain, block)):
            flip(chain, block)
    scan(chain)
    for _ in range(fit.size):
        swap(chain)
    for _ in range(_REGROUPINGS if fit.size and len(chain.prior.group_bits) else 0):
        regroup(chain, owners)
    if moves_settings:
        move_variance(chain)
        move_level(chain)


@routine
def _profile(chain: Chain, tally: Tally) -> None:
    lowest = np.inf
    for level in range(len(tally.fewest_bits)):
        rebuild(chain.fit, level, ridge_at(chain, level, chain.state.step))
        if level == 0:
            _tune(chain)
        elif total_bits(chain) < lowest + _HOPELESS:
            _tune_by(chain, _SHORT_STEP)  # the last level's variance is near
        lowest = min(lowest, _keep_if_best(chain, tally))


@routine
def _tune(chain: Chain) -> None:
    """Move the prior variance to its best, by long steps and then short ones."""
    _tune_by(chain, _LONG_STEP)
    _tune_by(chain, _SHORT_STEP)


@routine
def _tune_by(chain: Chain, length: int) -> None:
    for sign in 1, -1:
        while try_setting(chain, chain.fit.state.level, chain.state.step + sign * length):
            pass


@routine
def _climb(chain: Chain, tally: Tally) -> None:
    """Add the single or the block that saves the most, in turn, so that strong features come before their proxies."""
    fit, lowest, tuned_size = chain.fit, _keep_if_best(chain, tally), chain.fit.state.size
    while True:
        weigh(chain, NO_MEMBER)
        single, block, most = -1, -1, -np.inf
        for each in range(chain.state.n_singles):
            if chain.savings[each] / chain.state.heat > most:
                single, most = each, chain.savings[each] / chain.state.heat
        for each in range(len(chain.block_groups)):
            is_absent = not chain.prior.is_chosen[chain.features[members_of(chain.blocks, each)[0]]]
            saving = flip_saving(chain, each) if is_absent else -np.inf
            if saving > most:
                block, most = each, saving
        if not total_bits(chain) - most < lowest + _PATIENCE:
            return
        if block >= 0:
            flip(chain, block)
        else:
            choose(chain.prior, chain.features[single], 1)
            add(fit, single)
        if fit.state.size > 1.5 * tuned_size:
            _tune(chain)
            tuned_size = fit.state.size
        lowest = min(lowest, _keep_if_best(chain, tally))


@routine
def _keep_if_best(chain: Chain, tally: Tally) -> float:
    bits, level = total_bits(chain), chain.fit.state.level
    if bits < tally.fewest_bits[level]:
        tally.fewest_bits[level], tally.best_steps[level] = bits, chain.state.step
        for place in range(len(chain.features)):
            tally.best_features[level, place] = chain.prior.is_chosen[chain.features[place]]
        for i in range(len(tally.groups)):
            tally.best_groups[level, i] = chain.prior.is_active[tally.groups[i]]
    return bits


@routine
def _record(chain: Chain, tally: Tally) -> None:
    fit, prior, sums, level = chain.fit, chain.prior, tally.sums, chain.fit.state.level
    noise, members, homes = noise_variance(chain.fit), tally.samples.members, tally.homes
    for channel in range(len(fit.coef)):
        for i in range(fit.state.size):
            tally.means[level, channel, fit.members[i]] += fit.coef[channel, i]
            tally.squares[channel, fit.members[i]] += fit.coef[channel, i] ** 2 + noise * fit.inverse[i, i]
    for i in range(fit.state.size):
        tally.times_in[fit.members[i]] += 1
        own = fit.scratch[0]
        set_scaled(own, fit.inverse[i], noise * len(fit.coef), fit.state.size)
        for coef in fit.coef:
            add_scaled(own, coef, coef[i], fit.state.size)
        for j in range(fit.state.size):
            tally.products[level, fit.members[i], fit.members[j]] += own[j]
    tally.level_counts[level] += 1
    tally.noises[level] += noise
    sums.n_samples += 1
    for i in range(len(tally.groups)):
        if prior.is_active[tally.groups[i]]:
            _credit(tally, i)
    for place in range(len(chain.features)):
        if prior.is_chosen[chain.features[place]] and _has_effect(chain, place):
            members[sums.n_entries] = place
            sums.n_entries += 1
            if homes[place] >= 0 and not prior.n_covering[chain.features[place]]:
                _credit(tally, homes[place])
    tally.samples.starts[sums.n_samples] = sums.n_entries


@routine
def _has_effect(chain: Chain, place: int) -> bool:
    """A member may be in only to fill its group, to link its neighbors or as a confounder. So thin it."""
    prior, feature = chain.prior, chain.features[place]
    loss = bits_without(chain.fit, members_of(chain.columns, place)) - bits_after(chain.fit, 0.0, 0.0)
    if loss > _BEYOND_DOUBT + prior.discounts[feature]:
        return True
    price = naming(prior)
    choose(prior, feature, -1)
    price = -np.inf if prior.support.n_children[feature] else price - naming(prior)
    choose(prior, feature, 1)
    is_last = price == -np.inf and prior.n_covering[feature] > 0  # of its group, which was paid for by it
    fair_price = max(price + prior.discounts[feature], _LEAST_PRICE)
    return is_last or uniform(chain) * (1 + np.exp2(fair_price - loss)) < 1 + np.exp2(price - loss)


@inline
def _credit(tally: Tally, group: int) -> None:
    tally.group_counts[group] += tally.credited_at[group] != tally.sums.n_samples
    tally.credited_at[group] = tally.sums.n_samples


@lanes_kernel
def weigh_columns(chain: Chain, is_member: Array, blocks: Sets, changes: Array) -> float:
    """For a search outside: fit the columns of this mask, and return their `data_bits`.

    Also write how those would change if each block of columns joined, or left if it is in.
    """
    fit, blocks = by_reference(chain).fit, by_reference(blocks)
    for column in range(len(is_member)):
        if is_member[column] and fit.place_of[column] < 0:
            add(fit, column)
        elif fit.place_of[column] >= 0 and not is_member[column]:
            drop(fit, column)
    bits = bits_after(fit, 0.0, 0.0)
    for block in range(len(changes)):
        columns = members_of(blocks, block)
        is_in = len(columns) and is_member[columns[0]]
        changes[block] = (bits_without(fit, columns) if is_in else bits_with(fit, columns)) - bits
    return bits
