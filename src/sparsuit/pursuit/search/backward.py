"""The backward step: drop the units that are no longer worth their price."""

import numpy as np

from sparsuit._runtime.compiler.jit import inline, routine
from sparsuit._runtime.compiler.slices import members_of
from sparsuit.pursuit.code_length import prior_bits
from sparsuit.pursuit.search.moves import add_unit, cost, drop_unit, fit_bits
from sparsuit.pursuit.search.objective import update_losses
from sparsuit.pursuit.search.state import Search
from sparsuit.structures.support import bound_refund, can_drop, refund

#: In place of a rate: drop whatever shortens the code.
BY_CODE_LENGTH = -1.0


@routine
def prune(search: Search, rate: float) -> bool:
    """Drop each that loses at most `rate` of energy for each point of complexity that it frees. Says if any went."""
    state, n_before = search.state, search.state.n_chosen
    while True:
        n_kept = 0
        limit = _most_loss(search) if rate == BY_CODE_LENGTH else rate * state.dearest if rate else 0.0
        for i in range(state.n_chosen):
            if not _try_dropping(search, search.chosen[i].unit, rate, limit):
                search.chosen[n_kept] = search.chosen[i]
                n_kept += 1
        if n_kept == state.n_chosen:
            return n_kept < n_before
        state.n_chosen = n_kept


@inline
def drop_weakest(search: Search) -> None:
    """Drop the unit that loses least."""
    update_losses(search)
    state, weakest = search.state, 0
    for i in range(state.n_chosen):
        if _loss(search, search.chosen[i].unit) < _loss(search, search.chosen[weakest].unit):
            weakest = i
    drop_unit(search, search.chosen[weakest].unit)
    state.n_chosen -= 1
    for i in range(weakest, state.n_chosen):
        search.chosen[i] = search.chosen[i + 1]


@inline
def _most_loss(search: Search) -> float:
    """A loss above this takes more bits than one feature could free."""
    state, fit = search.state, search.fit.state
    if state.judge or not search.support.moves.drops_features:
        return np.inf
    energy, n_planes = max(fit.energy, state.exact_energy), len(search.dictionary.norms) // search.dictionary.stride
    value_bits = 0.5 * np.log2(state.n_measurements * state.signal_energy / energy) + 1
    freed = 2 * state.dearest + n_planes * state.n_channels * value_bits
    return energy * (np.exp2(2 * freed / (state.n_channels * max(state.n_measurements - fit.size, 1))) - 1)


@inline
def _try_dropping(search: Search, unit: int, rate: float, limit: float) -> bool:
    support, fit = search.support, search.fit.state
    update_losses(search)
    loss = _loss(search, unit)
    if loss > limit or not can_drop(support, unit):
        return False
    energy, allowed = fit.energy, cost(search) if rate == BY_CODE_LENGTH else 0.0
    if support.costs.counts_components and support.moves.drops_features:
        bound_refund(support, unit)
        if not _seems_to_pay(search, loss, rate, allowed):
            return False
    refund(support, unit)
    if not _seems_to_pay(search, loss, rate, allowed):
        return False
    n_columns = support.change.size * (len(search.dictionary.norms) // search.dictionary.stride)
    allowed = allowed if rate == BY_CODE_LENGTH else rate * support.change.complexity

    drop_unit(search, unit)
    is_estimate = n_columns > 1 or search.state.judge != 0
    if is_estimate and (cost(search) if rate == BY_CODE_LENGTH else fit.energy - energy) > allowed:
        add_unit(search, unit)  # correlated columns each seem cheap to lose, while the others stand in for it
        return False
    return True


@routine
def _seems_to_pay(search: Search, loss: float, rate: float, cost_now: float) -> bool:
    """Whether the refund in the support's `change` makes up for this loss of energy."""
    change, fit = search.support.change, search.fit.state
    if rate != BY_CODE_LENGTH:
        return loss <= rate * change.complexity
    rank = max(fit.size - change.size * (len(search.dictionary.norms) // search.dictionary.stride), 0)
    return _naming_after_refund(search) + fit_bits(search, fit.energy + loss, rank) < cost_now


@inline
def _naming_after_refund(search: Search) -> float:
    totals, change = search.support.totals, search.support.change
    n_pieces, n_cut = totals.n_pieces - change.n_pieces, totals.n_cut - change.n_cut
    bits, size, costs = totals.bits - change.bits, totals.size - change.size, search.support.costs
    return prior_bits(bits, size, n_pieces, n_cut, costs.n_places, costs.grows_freely)


@inline
def _loss(search: Search, unit: int) -> float:
    worth = search.worth  # LLVM 15 miscompiles a loop that reads this field under a condition
    support = search.support
    if support.moves.drops_features:
        return worth[unit]
    loss = 0.0
    for feature in members_of(support.moves.blocks, unit):
        loss += worth[feature] if support.n_holders[feature] == 1 else 0.0
    return loss
