"""The moves of the greedy search, each of which changes the support and the fit together, and what they cost."""

import numpy as np

from sparsuit._runtime.compiler.jit import routine
from sparsuit._runtime.compiler.slices import members_of
from sparsuit.pursuit.code_length import data_bits, naming_bits
from sparsuit.pursuit.request import LEAST_PENALISED
from sparsuit.pursuit.search.objective import consult_judge, join, leave
from sparsuit.pursuit.search.state import Search
from sparsuit.structures.support import move


@routine
def add_unit(search: Search, unit: int) -> None:
    for i in range(move(search.support, unit, 1)):
        join(search, search.support.moved[i])


@routine
def drop_unit(search: Search, unit: int) -> None:
    for i in range(move(search.support, unit, -1) - 1, -1, -1):  # a fit loses its last column most cheaply
        leave(search, search.support.moved[i])


@routine
def add_block(search: Search, block: int) -> None:
    support = search.support
    if not support.moves.drops_features:
        add_choice(search, block, block)
        return
    for feature in members_of(support.moves.blocks, block):
        if not support.covered[feature]:
            add_choice(search, feature, block)


@routine
def add_choice(search: Search, unit: int, block: int) -> None:
    choice = search.chosen[search.state.n_chosen]
    choice.unit, choice.block, choice.step = unit, block, search.state.n_steps
    search.state.n_chosen += 1
    add_unit(search, unit)


@routine
def fit_bits(search: Search, energy: float, rank: int) -> float:
    """Of the signal, under a fit with this residual energy and rank."""
    state = search.state
    if state.judge:
        return 0.5 * state.n_measurements * np.log2(energy)
    share = max(energy, state.exact_energy) / state.signal_energy
    return data_bits(share, rank, state.n_measurements, state.n_channels)


@routine
def cost(search: Search) -> float:
    """What the request minimises: the code length, or the penalised energy."""
    consult_judge(search)
    fit, totals = search.fit.state, search.support.totals
    if search.request.keeps == LEAST_PENALISED:
        return fit.energy + search.request.penalty / search.state.scale / search.state.scale * totals.complexity
    return naming_bits(search.support) + fit_bits(search, fit.energy, fit.size)


@routine
def keep_if_best(search: Search, its_cost: float) -> None:
    state = search.state
    if its_cost < state.best_cost:
        totals, fit = search.support.totals, search.fit.state
        state.best_cost, state.n_best = its_cost, state.n_chosen
        state.best_energy, state.best_rank = fit.energy, fit.size
        state.best_size, state.best_bits, state.best_pieces = totals.size, totals.bits, totals.n_pieces
        for i in range(state.n_chosen):
            search.best[i] = search.chosen[i]


@routine
def return_to_best(search: Search) -> None:
    """Drop what the best support lacks, and add what it has."""
    state, is_missing = search.state, search.is_marked
    for choice in search.best[: state.n_best]:
        is_missing[choice.unit] = True
    for i in range(state.n_chosen - 1, -1, -1):
        unit = search.chosen[i].unit
        if not is_missing[unit]:
            drop_unit(search, unit)
        is_missing[unit] = False
    for i in range(state.n_best):
        search.chosen[i] = search.best[i]
        unit = search.best[i].unit
        if is_missing[unit]:
            is_missing[unit] = False
            add_unit(search, unit)
    state.n_chosen = state.n_best
