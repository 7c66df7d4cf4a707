"""The greedy search for an objective that knows its own code length, such as a statistical model's.

A model that saves b bits on n values has the energy `2 ** (-2 b / n)`. That is the share of variance left over, as
Cox and Snell extended it to any likelihood, so the search can treat the model as it does a residual.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from sparsuit._runtime.compiler.callback import callback
from sparsuit._runtime.types import Array
from sparsuit.pursuit.code_length import prior_bits
from sparsuit.pursuit.request import Request
from sparsuit.pursuit.search.in_python import search_in_python
from sparsuit.pursuit.search.objective import ENERGY, GAINS, LOSSES, STEP
from sparsuit.pursuit.search.state import Search, Start, make_search_in_python
from sparsuit.structures.base import Structure
from sparsuit.structures.costs import in_bits

# Beside an exact fit, a second-order estimate of a loss is vast. No real one raises the energy by more than this.
_MOST_DOUBLINGS = 100.0


class Judge(ABC):
    """A model on the support's features, which has `n_values` to describe."""

    n_values: int
    fit: Any

    @abstractmethod
    def saved_bits(self, features: Array) -> float:
        """Set `fit` to that of these features. The other methods are then about it."""

    @abstractmethod
    def promise(self) -> Array:
        """For each feature, a cheap score that nominates its blocks. It is 0 for one that cannot help."""

    @abstractmethod
    def gains(self, blocks: list[Array]) -> Array:
        """The bits that each block of new features would save."""

    @abstractmethod
    def losses(self, blocks: list[Array]) -> Array:
        """The bits that would be lost without each block of the fit's features."""


class Step(NamedTuple):
    fit: Any  # the judge's
    blocks: tuple[int, ...]  # that brought the support, in the order chosen
    bits: float  # the code length


def judged_start(structure: Structure, *, by_blocks: bool) -> Start:
    """Blocks are nominated by their promise for their bits. If the search counts them, they also leave whole."""
    pricing = structure.pricing()
    moves = pricing.moves
    moves = moves._replace(
        costs=in_bits(moves.costs, moves.n_features), drops_features=moves.drops_features and not by_blocks
    )
    return Start.of(pricing._replace(moves=moves))


def search_judged(judge: Judge, request: Request, start: Start, cancelled: Array) -> tuple[Step, list[Step]]:
    """The best fit, and those on the forward path from the empty one."""
    search = make_search_in_python(request, start, (1, judge.n_values), 1.0, cancelled)
    questions = _Questions(judge, search)
    with callback(questions.answer, cancelled) as address:
        search.state["judge"] = address
        search_in_python(search, start, np.zeros(1))
    return questions.step(), questions.path


class _Questions:
    """Answers the kernel from a `Judge`."""

    def __init__(self, judge: Judge, search: Search) -> None:
        self._judge, self._search, self._moves = judge, search, search.support.moves
        self.covered = search.support.covered[: self._moves.n_features]
        self._bits_per_log = judge.n_values / 2
        self.path: list[Step] = []

    def step(self) -> Step:
        search, totals, costs = self._search, self._search.support.totals, self._moves.costs
        saved = self._judge.saved_bits(np.flatnonzero(self.covered))
        naming = prior_bits(
            totals["bits"], totals["size"], totals["n_pieces"], totals["n_cut"], costs.n_places, costs.grows_freely
        )
        blocks = dict.fromkeys(search.chosen["block"][: search.state["n_chosen"]].tolist())
        return Step(self._judge.fit, tuple(blocks), naming - saved)

    def answer(self, question: int) -> float:
        if question == ENERGY:
            return self._energy()
        if question == GAINS:
            self._search.worth[:] = self._judge.promise()
        elif question == STEP:
            self.path.append(self.step())
        elif question == LOSSES:
            self._write_losses()
        else:
            return self._best_nominee(question)
        return 0.0

    def _energy(self) -> float:
        return float(np.exp2(-self._judge.saved_bits(np.flatnonzero(self.covered)) / self._bits_per_log))

    def _write_losses(self) -> None:
        """A unit's loss is shared among the features that it alone holds."""
        search, support = self._search, self._search.support
        units = search.chosen["unit"][: search.state["n_chosen"]]
        if self._moves.drops_features:
            blocks = list(np.flatnonzero(self.covered)[:, None])
        else:
            blocks = [own[support.n_holders[own] == 1] for own in map(self._moves.blocks.at, units.tolist())]
        doublings = np.minimum(self._judge.losses(blocks) / self._bits_per_log, _MOST_DOUBLINGS)
        rises = search.fit.state["energy"] * (np.exp2(doublings) - 1)
        for block, rise in zip(blocks, rises.tolist(), strict=True):
            search.worth[block] = rise / max(len(block), 1)

    def _best_nominee(self, count: int) -> int:
        nominees = self._search.nominees[:count]
        new = [own[~self.covered[own]] for own in map(self._moves.blocks.at, nominees["block"].tolist())]
        return int(nominees["block"][np.argmax(self._judge.gains(new) - nominees["bits"])])
