"""StructOMP for a statistical model: add the block that saves the most bits, then drop and swap blocks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.pursuit.code_length import prior_bits
from sparsuit.selection.model import Model, Task
from sparsuit.structures.costs import BITS, Pricing
from sparsuit.structures.growth import Growth

# Cheap gains nominate this many blocks, and exact ones decide.
_SHORTLIST = 12
_PATIENCE_STEPS, _PATIENCE_BITS = 3, 12.0
# So many of the weakest blocks are tried for dropping; those worth less than these bits, for trading.
_WEAKEST, _SWAP_BITS = 6, 30.0


class State(NamedTuple):
    blocks: tuple[int, ...]
    model: Model
    bits: float


class Search:
    def __init__(self, task: Task, pricing: Pricing, singletons: Array | None) -> None:
        """`singletons` is each feature's own block, where a block is worth only its features."""
        self._task, self._growth, self._singletons = task, Growth(pricing, BITS), singletons
        self._blocks = self._growth.blocks.matrix(len(task.design.is_free))
        self._free = task.design.is_free + 0.0

    def path(self, *, at_least: int = 0) -> Iterator[State]:
        """From the empty model on, until the code length is past hope and there are `at_least` steps."""
        state = self._state((), None)
        best, best_step, step = state.bits, 0, 0
        yield state
        while step < at_least or state.bits < best + _PATIENCE_BITS or step < 1.5 * best_step + _PATIENCE_STEPS:
            if step > max(at_least, 2 * best_step + 4 * _PATIENCE_STEPS) or (grown := self._grow(state)) is None:
                return
            state, step = grown, step + 1
            best, best_step = min((best, best_step), (state.bits, step))
            yield state

    def polish(self, state: State, *, keep_size: bool) -> State:
        """Undo early mistakes: drop a weak block, or trade it for the best other, while that saves bits."""
        if self._singletons is not None and not keep_size:
            state = state._replace(blocks=tuple(self._singletons[state.model.features].tolist()))
        while True:
            moves = self._moves(state, keep_size)
            better = next((move for move in moves if move is not None and move.bits < state.bits - 1e-3), None)
            if better is None:
                return state
            state = better

    def _moves(self, state: State, keep_size: bool) -> Iterator[State | None]:
        smaller = []
        for block in self._weakest(state):
            smaller.append((block, self._state(tuple(each for each in state.blocks if each != block), state.model)))
            if not keep_size:
                yield smaller[-1][1]
        if not keep_size and state.blocks:
            yield self._grow(state, as_singletons=True)
        for block, rest in smaller:
            if keep_size or rest.bits < state.bits + _SWAP_BITS:
                yield self._grow(rest, barred=block, as_singletons=not keep_size)

    def _weakest(self, state: State) -> list[int]:
        members = [self._growth.blocks.at(block) for block in state.blocks]
        counts = np.bincount(np.concatenate([np.zeros(0, int), *members]))
        worth = state.model.worth([own[counts[own] == 1] for own in members])
        return [state.blocks[i] for i in np.argsort(worth, kind="stable")[:_WEAKEST]]

    def _grow(self, state: State, *, barred: int = -1, as_singletons: bool = False) -> State | None:
        if state.model.is_exact:  # rounding alone would choose the next block
            return None
        growth, design = self._growth, self._task.design
        growth.move_to(state.blocks)
        level = state.model.mean_curvature @ design.weights + 1e-300
        squares = (
            self._blocks
            @ np.where(growth.covered, 0, np.sum(design.correlate(state.model.residual) ** 2, axis=0))
            / level
        )
        sizes = self._task.n_outputs * (self._blocks @ np.where(growth.covered, 0, self._free))
        # Half a chi-squared's surprise, less the price: the same currency for blocks of any size.
        ratio = np.maximum(squares / np.maximum(sizes, 1), 1e-300)
        promise = np.sign(ratio - 1) * sizes * (ratio - 1 - np.log(ratio)) / (2 * np.log(2)) - growth.prices
        promise[(sizes == 0) | (np.arange(len(sizes)) == barred)] = -np.inf
        shortlist = np.argpartition(-promise, min(_SHORTLIST, len(promise) - 1))[:_SHORTLIST]
        shortlist = np.sort(shortlist[np.isfinite(promise[shortlist])])
        if len(shortlist) == 0:
            return None
        if (top := promise[shortlist].max()) < 0:  # nothing looks worth its price, so a few will do
            shortlist = shortlist[promise[shortlist] > top - 2]
        new = [members[~growth.covered[members]] for members in map(growth.blocks.at, shortlist)]
        best = int(np.argmax(state.model.gains(new) - growth.prices[shortlist]))
        added = (
            self._singletons[new[best]].tolist()
            if as_singletons and self._singletons is not None
            else [int(shortlist[best])]
        )
        return self._state((*state.blocks, *added), state.model)

    def _state(self, blocks: tuple[int, ...], near: Model | None) -> State:
        self._growth.move_to(blocks)
        model, support = Model(self._task, np.flatnonzero(self._growth.covered), near), self._growth.support
        totals, costs = support.totals, support.costs
        naming = prior_bits(
            totals["bits"], totals["size"], totals["n_pieces"], totals["n_cut"], costs.n_places, costs.grows_freely
        )
        return State(blocks, model, model.bits + naming)
