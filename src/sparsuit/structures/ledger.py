"""The running complexity of a growing support, and the price of each block that could join it."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np

from sparsuit._runtime.types import Array, Matrix
from sparsuit.structures.tariff import Account, Tariff, add_block, open_account, price_all, price_book


class Ledger(ABC):
    """`prices[b]` is the rise in `complexity` if block b joined; infinite if it adds no feature."""

    blocks: Matrix
    prices: Array
    covered: Array  # a mask of the support
    complexity: float = 0.0

    @abstractmethod
    def add(self, block: int) -> None: ...

    @abstractmethod
    def copy(self) -> Self:
        """A ledger that goes its own way from here."""

    def take(self, block: int) -> Array:
        """Add a block, and return its new features."""
        members = self.members(block)
        new = members[~self.covered[members]].astype(np.int64)
        self.add(block)
        return new

    def members(self, block: int) -> Array:
        return self.blocks.indices[self.blocks.indptr[block] : self.blocks.indptr[block + 1]]


class RecomputingLedger(Ledger):
    """Serves any complexity written in Python, at one call for each block in each step."""

    def __init__(self, blocks: Matrix, complexity: Callable[[Array], float]) -> None:
        self.blocks, self._measure = blocks, complexity
        self.covered = np.zeros(blocks.shape[1], bool)
        self._reprice()

    def add(self, block: int) -> None:
        self.complexity += self.prices[block]
        self.covered[self.members(block)] = True
        self._reprice()

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.covered = self.covered.copy()
        return twin

    def _reprice(self) -> None:
        support = np.flatnonzero(self.covered)
        self.prices = np.full(self.blocks.shape[0], np.inf)
        for block in np.flatnonzero(self.blocks @ ~self.covered).tolist():
            self.prices[block] = self._measure(np.union1d(support, self.members(block))) - self.complexity


class TariffLedger(Ledger):
    """Reprices only the blocks that a step touches."""

    def __init__(self, blocks: Matrix, tariff: Tariff, block_costs: Array | None = None) -> None:
        self.blocks = blocks
        self._book = price_book(tariff, blocks, block_costs)
        self._use(open_account(self._book))
        price_all(self._book, self._account)

    def add(self, block: int) -> None:
        self.complexity += self.prices[block]
        add_block(self._book, self._account, block)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._use(Account._make(map(np.copy, self._account)))
        return twin

    def _use(self, account: Account) -> None:
        self._account, self.prices, self.covered = (account, account.prices, account.covered[: self.blocks.shape[1]])
