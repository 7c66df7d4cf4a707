"""StructOMP's loop: grow a support block by block, and keep the fit that the request likes best.

Given a budget, a penalty or a size, it is the paper's Figure 1. By code length it also steps backward, as in
Zhang's FoBa (2011), takes several blocks from each ranking, and polishes the best support by drops and swaps.
"""

import numpy as np

from sparsuit._runtime.compiler.callback import call_back
from sparsuit._runtime.compiler.jit import inline, routine
from sparsuit._runtime.compiler.rows import convert
from sparsuit._runtime.compiler.slices import members_of
from sparsuit._runtime.types import Array
from sparsuit.pursuit.code_length import PATIENCE_BITS, Stage, exact_share, is_hopeless, is_overdue, support_bits
from sparsuit.pursuit.least_squares import reset
from sparsuit.pursuit.request import LAST, LEAST_PENALISED, SHORTEST_CODE
from sparsuit.pursuit.result import Stop
from sparsuit.pursuit.search.backward import BY_CODE_LENGTH, drop_weakest, prune
from sparsuit.pursuit.search.forward import best_block, rank_blocks
from sparsuit.pursuit.search.moves import add_block, add_choice, cost, keep_if_best, return_to_best
from sparsuit.pursuit.search.objective import STEP, settle
from sparsuit.pursuit.search.projection import UNKNOWN
from sparsuit.pursuit.search.ranking import FREE
from sparsuit.pursuit.search.state import Search
from sparsuit.structures.support import forget_changes, move

# In place of a `Stop`.
_GOES_ON = -1
# A unit is dropped if it gives less than this share of the least that any step has gained for its price.
_BACKWARD_SHARE = 0.5
# A ranking serves until the residual's energy has fallen to this share, or this share of its gains were taken again.
_FRESH_ENERGY, _FRESH_FEATURES = 0.7, 1 / 8
# An objective in Python takes the blocks for its first features one a step, as in the papers.
_ONE_AT_A_TIME = 40
# A block that is added and dropped again in each of so many rounds always will be.
_IDLE_ROUNDS = 20
# Smaller differences, in bits or in complexity, are rounding.
_TIE = 1e-9


@routine
def search_signal(search: Search, energy: float, first_units: Array) -> int:
    """Leave the search at the best fit of a signal with this energy, and return its `Stop`."""
    _begin(search, energy)
    for unit in first_units:
        moves = search.support.moves
        add_choice(search, unit, members_of(moves.holders, unit)[0] if moves.drops_features else unit)
        search.state.n_steps += 1
    state, keeps, stop = search.state, search.request.keeps, _GOES_ON
    while stop == _GOES_ON:
        if state.count_step:
            call_back(state.count_step, 0)
        settle(search)
        if search.request.positive and state.refit and prune(search, 0.0):  # features that have lost their weight
            settle(search)
        if state.judge:
            call_back(state.judge, STEP)
        stop = _take_stock(search, True)
        if _is_circling(search) and stop == _GOES_ON:
            stop = Stop.LEAST_SQUARES.value
        steps_back = stop == _GOES_ON and keeps == SHORTEST_CODE and state.lowest_rate < np.inf
        if steps_back and prune(search, _BACKWARD_SHARE * state.lowest_rate):
            stop = _take_stock(search, not state.refit)
        if stop == _GOES_ON and not _grow(search):
            stop = Stop.LEAST_SQUARES.value
    if state.is_full or search.cancelled[0] or state.n_chosen == 0:
        return stop
    if keeps == LAST:
        if search.request.trades:
            _trade(search)
        return stop

    size = search.support.totals.size
    return_to_best(search)
    settle(search)
    if keeps == SHORTEST_CODE:
        _polish(search)
    if search.fit.state.energy <= state.exact_energy:
        return Stop.EXACT_FIT.value
    if search.support.totals.size == size:
        return stop
    return Stop.CODE_LENGTH.value if keeps == SHORTEST_CODE else Stop.PENALTY.value


@inline
def _begin(search: Search, energy: float) -> None:
    state = search.state
    for i in range(state.n_chosen - 1, -1, -1):
        move(search.support, search.chosen[i].unit, -1)
    forget_changes(search.support)
    convert(search.ranking.prices, search.ranking.first_prices, 1.0)
    for block in range(len(search.projections.ranks)):
        search.projections.ranks[block] = UNKNOWN
    reset(search.fit, energy)
    state.signal_energy, state.exact_energy = energy, exact_share(search.request.precision) * energy
    state.n_chosen = state.n_steps = state.n_best = state.best_size = state.largest_size = state.is_full = 0
    state.best_cost = state.lowest_rate = state.lowest_energy = np.inf
    state.version += 1


@inline
def _is_circling(search: Search) -> bool:
    """Whether many rounds have passed with neither a lower energy nor a larger support than before."""
    state, size, energy = search.state, search.support.totals.size, search.fit.state.energy
    if state.refit and 0 < size <= state.largest_size:  # its estimates can mislead the backward steps
        state.lowest_rate *= _BACKWARD_SHARE
    is_new = size > state.largest_size or energy < (1 - _TIE) * state.lowest_energy
    state.n_idle = 0 if is_new else state.n_idle + 1
    state.largest_size, state.lowest_energy = max(state.largest_size, size), min(state.lowest_energy, energy)
    return state.n_idle > _IDLE_ROUNDS


@inline
def _grow(search: Search) -> bool:
    """Rank the blocks, and take the best while the ranking stays fresh. False if none lowers the residual."""
    state, fit, request = search.state, search.fit.state, search.request
    is_early = not state.refit or search.support.totals.size < _ONE_AT_A_TIME
    is_strict = request.projected or state.judge != 0 or (is_early and request.keeps != SHORTEST_CODE)
    rank_blocks(search, is_strict)
    first_energy, lowest_cost, has_grown = fit.energy, np.inf, False
    state.n_steps += not state.judge
    while True:
        block = best_block(search, is_strict)
        if block < 0:
            break
        before, its_price = fit.energy, search.ranking.prices[block]
        add_block(search, block)
        if state.judge:  # whose path has no backward steps
            state.n_steps += 1
            return True
        if its_price > FREE and fit.energy >= before and request.keeps == SHORTEST_CODE:
            break  # its columns depend on the support's
        has_grown = True
        if its_price > FREE:
            state.lowest_rate = min(state.lowest_rate, (before - fit.energy) / its_price)
        if is_strict or not state.refit:
            state.n_steps += 1
        if is_strict or _take_stock(search, not state.refit) != _GOES_ON:
            break
        if _is_stale(search, first_energy):
            break
        if state.refit and request.keeps != LAST:  # only a refit can confirm a new best, so stop just past one
            lowest_cost = min(lowest_cost, cost(search))
            margin = PATIENCE_BITS if request.keeps == SHORTEST_CODE else 0.0
            if lowest_cost < state.best_cost and cost(search) > lowest_cost + margin:
                break
    return has_grown


@inline
def _is_stale(search: Search, first_energy: float) -> bool:
    """Whether the ranking, made at this energy, overrates so many blocks that a new one is quicker."""
    has_fallen = search.fit.state.energy < _FRESH_ENERGY * first_energy
    return has_fallen or search.state.n_rechecked > _FRESH_FEATURES * len(search.worth)


@routine
def _take_stock(search: Search, is_exact: bool) -> int:
    """Keep the fit if it is the best and its energy `is_exact`. Say why to stop, if there is a reason."""
    state, keeps, stop = search.state, search.request.keeps, _limit_reached(search)
    if keeps == LAST or state.signal_energy == 0:
        return stop
    its_cost = cost(search)
    if is_exact:
        keep_if_best(search, its_cost)
    if stop != _GOES_ON:
        return stop
    if keeps == LEAST_PENALISED:  # the penalty alone may now be too much
        return Stop.PENALTY.value if its_cost - search.fit.state.energy > 2 * state.best_cost else _GOES_ON
    if state.judge:
        best_step = search.best[state.n_best - 1].step + 1 if state.n_best else 0
        return Stop.CODE_LENGTH.value if is_overdue(state.n_steps, best_step, its_cost - state.best_cost) else _GOES_ON
    totals, fit = search.support.totals, search.fit.state
    n_pieces = max(totals.n_pieces - state.best_pieces, 0)
    spent = support_bits(totals.bits - state.best_bits, n_pieces, search.support.costs.n_places)
    best = Stage(state.best_size, state.best_rank, state.best_energy / state.signal_energy)
    now = Stage(totals.size, fit.size, fit.energy / state.signal_energy)
    if is_hopeless(best, now, its_cost - state.best_cost, spent, state.n_measurements, state.n_channels):
        return Stop.CODE_LENGTH.value
    return _GOES_ON


@inline
def _limit_reached(search: Search) -> int:
    state, fit, totals = search.state, search.fit.state, search.support.totals
    if state.is_full or search.cancelled[0]:
        return Stop.OUT_OF_ROOM.value
    if fit.energy <= state.exact_energy:
        return Stop.EXACT_FIT.value
    if np.sqrt(fit.energy) * state.scale <= state.max_residual:
        return Stop.MAX_RESIDUAL.value
    if totals.size >= search.request.n_nonzero or state.n_chosen >= search.request.n_units:
        return Stop.N_NONZERO.value
    if totals.complexity > search.request.budget + _TIE:
        return Stop.BUDGET.value
    return Stop.LEAST_SQUARES.value if fit.size >= state.n_measurements else _GOES_ON


@inline
def _polish(search: Search) -> None:
    """Drop and add while that shortens the code. The first block that does not pay may yet replace another."""
    state = search.state
    state.best_cost = np.inf
    keep_if_best(search, cost(search))
    while not (search.cancelled[0] or state.is_full):
        if prune(search, BY_CODE_LENGTH):
            settle(search)
            keep_if_best(search, cost(search))
        lowest_cost = state.best_cost
        if _limit_reached(search) == _GOES_ON:
            _add_while_it_pays(search)
            prune(search, BY_CODE_LENGTH)
            settle(search)
        if not cost(search) < lowest_cost - _TIE:
            break
        keep_if_best(search, cost(search))
    return_to_best(search)
    settle(search)


@inline
def _trade(search: Search) -> None:
    """Add the best block and drop the weakest, while that shortens the code."""
    search.state.best_cost = np.inf
    while cost(search) < search.state.best_cost - _TIE:
        keep_if_best(search, cost(search))
        rank_blocks(search, True)
        block = best_block(search, True)
        if block >= 0:
            add_block(search, block)
            drop_weakest(search)
    return_to_best(search)


@inline
def _add_while_it_pays(search: Search) -> None:
    before = first_energy = np.inf
    while cost(search) < before and _limit_reached(search) == _GOES_ON:
        if first_energy == np.inf or (not search.state.refit and _is_stale(search, first_energy)):
            rank_blocks(search, search.request.projected)
            first_energy = search.fit.state.energy
        before = cost(search)
        block = best_block(search, False)
        if block >= 0:
            search.state.n_steps += 1
            add_block(search, block)
