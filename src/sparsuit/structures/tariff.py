"""One formula for the complexity of every built-in structure, and the kernels that track it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.jit import inline, lanes_kernel, routine
from sparsuit._runtime.reference import by_reference
from sparsuit._runtime.rows import SparseRows
from sparsuit._runtime.types import Array, Matrix


@dataclass(frozen=True)
class Tariff:
    """A support pays for each node, each connected component, and each edge that leaves it.

    The first nodes are the features. Any others are hidden: a support reaches them through `parents`.
    """

    node_costs: Array
    parents: Array | None = None  # a node brings in its ancestors; -1 at a root
    adjacency: Matrix | None = None  # symmetric; the entries weigh the edges
    component_cost: float = 0.0
    edge_cost: float = 0.0

    def charge(self, features: Array) -> float:
        nodes = features if self.parents is None else with_ancestors(features, self.parents)
        cost = float(self.node_costs[nodes].sum())
        if self.adjacency is not None and len(nodes):
            edges = self.adjacency[nodes]
            inside = edges[:, nodes]
            cost += self.edge_cost * (edges.sum() - inside.sum())
            cost += self.component_cost * sparse.csgraph.connected_components(inside)[0]
        return float(cost)


def with_ancestors(nodes: Array, parents: Array) -> Array:
    reached = np.zeros(len(parents) + 1, bool)
    reached[-1] = True  # above the roots
    while len(nodes):
        reached[nodes] = True
        nodes = np.unique(parents[nodes][~reached[parents[nodes]]])
    return np.flatnonzero(reached[:-1])


class PriceBook(NamedTuple):
    """A tariff and a set of blocks, as the kernels take them."""

    node_costs: Array
    parents: Array
    neighbors: SparseRows  # the values are each edge's cost
    component_cost: float
    blocks: SparseRows
    holders: SparseRows  # the blocks that hold each feature
    block_costs: Array


class Account(NamedTuple):
    covered: Array
    prices: Array
    component: Array  # of each covered node, named by one of its nodes
    component_size: Array
    ring: Array  # the next node round the same component
    clock: Array  # a fresh tick empties the scratch sets below without clearing them
    joining: Array  # the nodes that the block being priced would add
    joined_at: Array
    link: Array  # a union-find over those nodes and the components that they touch
    linked_at: Array
    stale: Array  # blocks to reprice
    is_stale: Array


def price_book(tariff: Tariff, blocks: Matrix, block_costs: Array | None) -> PriceBook:
    n_nodes = len(tariff.node_costs)
    neighbors = SparseRows.of(sparse.csr_array((n_nodes, n_nodes)) if tariff.adjacency is None else tariff.adjacency)
    return PriceBook(
        tariff.node_costs.astype(np.float64),
        np.full(n_nodes, -1, np.int64) if tariff.parents is None else tariff.parents.astype(np.int64),
        neighbors._replace(values=neighbors.values * tariff.edge_cost),
        float(tariff.component_cost),
        SparseRows.of(blocks, np.bool_),
        SparseRows.of(blocks.T, np.bool_),
        np.zeros(blocks.shape[0]) if block_costs is None else block_costs.astype(np.float64),
    )


def open_account(book: PriceBook) -> Account:
    n_nodes, n_blocks = len(book.node_costs), len(book.block_costs)
    component, ring = np.tile(np.arange(n_nodes, dtype=np.int64), (2, 1))
    joining, joined_at, link, linked_at = np.zeros((4, n_nodes), np.int64)
    return Account(
        np.zeros(n_nodes, np.bool_),
        np.empty(n_blocks),
        component,
        np.ones(n_nodes, np.int64),
        ring,
        np.zeros(1, np.int64),
        joining,
        joined_at,
        link,
        linked_at,
        np.empty(n_blocks, np.int64),
        np.zeros(n_blocks, np.bool_),
    )


@lanes_kernel
def price_all(book: PriceBook, account: Account) -> None:
    book, account = by_reference(book), by_reference(account)
    for block in range(len(account.prices)):
        account.prices[block] = _price(book, account, block)


@lanes_kernel
def add_block(book: PriceBook, account: Account, block: int) -> None:
    book, account = by_reference(book), by_reference(account)
    neighbors, n_stale, reaches_all = book.neighbors, 0, False
    for node in account.joining[: _gather(book, account, block)]:
        account.covered[node] = True
        if node >= len(book.holders.starts) - 1:  # hidden, so no list says which blocks lie under it
            reaches_all = True
            continue
        n_stale = _mark_around(book, account, node, n_stale)
        for neighbor in neighbors.indices[neighbors.starts[node] : neighbors.starts[node + 1]]:
            if account.covered[neighbor]:
                n_stale = _merge(book, account, account.component[node], account.component[neighbor], n_stale)
    for i in range(len(account.prices) if reaches_all else n_stale):
        stale = i if reaches_all else account.stale[i]
        account.prices[stale], account.is_stale[stale] = _price(book, account, stale), False


@inline
def _gather(book: PriceBook, account: Account, block: int) -> int:
    """List the nodes that the block would add, and count them."""
    account.clock[0] += 1
    count = 0
    for at in range(book.blocks.starts[block], book.blocks.starts[block + 1]):
        node = np.int64(book.blocks.indices[at])
        while node >= 0 and not account.covered[node] and account.joined_at[node] != account.clock[0]:
            account.joined_at[node], account.joining[count] = account.clock[0], node
            count += 1
            node = book.parents[node]
    return count


@routine
def _price(book: PriceBook, account: Account, block: int) -> float:
    count = _gather(book, account, block)
    if count == 0:
        return np.inf
    neighbors, price, new_components = book.neighbors, book.block_costs[block], count
    for node in account.joining[:count]:
        price += book.node_costs[node]
        for edge in range(neighbors.starts[node], neighbors.starts[node + 1]):
            neighbor = neighbors.indices[edge]
            if account.covered[neighbor]:
                price -= neighbors.values[edge]
            elif account.joined_at[neighbor] != account.clock[0]:
                price += neighbors.values[edge]
                continue
            elif neighbor > node:  # this edge is met again from its other end
                continue
            mine, theirs = _find(account, node), _find(account, account.component[neighbor])
            if mine != theirs:
                account.link[mine], account.linked_at[mine] = theirs, account.clock[0]
                new_components -= 1
    return price + book.component_cost * new_components


@inline
def _find(account: Account, node: int) -> int:
    while account.linked_at[node] == account.clock[0]:
        node = account.link[node]
    return node


@inline
def _merge(book: PriceBook, account: Account, first: int, second: int, n_stale: int) -> int:
    """Rename the smaller component. Any block whose price counted both of them touches it."""
    if first == second:
        return n_stale
    sizes, ring = account.component_size, account.ring
    smaller, larger = (first, second) if sizes[first] < sizes[second] else (second, first)
    node = smaller
    for _ in range(sizes[smaller]):
        account.component[node] = larger
        n_stale = _mark_around(book, account, node, n_stale)
        node = ring[node]
    sizes[larger] += sizes[smaller]
    ring[smaller], ring[larger] = ring[larger], ring[smaller]
    return n_stale


@routine
def _mark_around(book: PriceBook, account: Account, node: int, n_stale: int) -> int:
    """Mark as stale the blocks that hold the node or a neighbor."""
    neighbors, holders = book.neighbors, book.holders
    for edge in range(neighbors.starts[node] - 1, neighbors.starts[node + 1]):
        feature = node if edge < neighbors.starts[node] else neighbors.indices[edge]
        for block in holders.indices[holders.starts[feature] : holders.starts[feature + 1]]:
            if not account.is_stale[block]:
                account.is_stale[block], account.stale[n_stale] = True, block
                n_stale += 1
    return n_stale
