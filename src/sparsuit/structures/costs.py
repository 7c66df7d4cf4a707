"""One formula for what a support costs under every built-in structure, as plain data that a kernel can read.

A support pays for each of its nodes, for each *piece*, and for each edge that it cuts. A piece is a connected
component, or under `Blocks` a chosen block. Every cost is given in two units: the paper's `COMPLEXITY`, which ranks
blocks and is the unit of `budget`, and the `BITS` that name the support in the code length.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array

COMPLEXITY, BITS = 0, 1


class Costs(NamedTuple):
    """The first nodes are the features. Any others are hidden, and join when a node below them does."""

    per_node: Array  # (2, n_nodes)
    per_piece: Array  # (2,)
    per_block: Array  # (2, n_blocks) if `pieces_are_blocks`
    per_cut: float  # the same in both units
    neighbors: Sets
    parents: Array  # -1 at a root. A feature with a child in the support cannot leave it
    n_places: int  # where a piece may be; 0 if the bits need no count of the pieces
    counts_components: bool  # false where they cost nothing, or each node is one
    grows_freely: bool  # whether a piece may start at any node, so that it also has the code of a region
    pieces_are_blocks: bool


def make_costs(
    node_complexity: Array,
    node_bits: Array,
    *,
    per_piece: tuple[float, float] = (0, 0),
    per_block: tuple[Array, Array] | None = None,
    per_cut: float = 0,
    neighbors: Sets | None = None,
    parents: Array | None = None,
    n_places: int = 0,
    counts_components: bool = False,
) -> Costs:
    """`Costs` in the types that the kernels are compiled for."""
    n_nodes = len(node_bits)
    return Costs(
        np.array([node_complexity, node_bits], np.float64),
        np.array(per_piece, np.float64),
        np.zeros((2, 0)) if per_block is None else np.array(per_block, np.float64),
        float(per_cut),
        Sets.empty(n_nodes) if neighbors is None else neighbors,
        np.full(n_nodes, -1, np.int32) if parents is None else parents.astype(np.int32),
        int(n_places),
        counts_components,
        counts_components and parents is None,
        per_block is not None,
    )


def in_bits(costs: Costs, n_features: int) -> Costs:
    """With a support's bits, and one for each feature, in place of its complexity."""
    node_bits, piece_bits, block_bits = costs.per_node[BITS], costs.per_piece[BITS], costs.per_block[BITS]
    return costs._replace(
        per_node=np.array([node_bits + (np.arange(len(node_bits)) < n_features), node_bits]),
        per_piece=np.array([piece_bits, piece_bits]),
        per_block=np.array([block_bits, block_bits]),
    )


class Moves(NamedTuple):
    """The blocks that may join a support, and what they cost.

    What joins in one move leaves in *units*: feature by feature if `drops_features`, or else block by block.
    Only a structure's own blocks leave by features. On a graph, each of those is connected.
    """

    costs: Costs
    blocks: Sets
    holders: Sets  # the blocks that hold each feature
    n_features: int
    drops_features: bool


def make_moves(costs: Costs, blocks: Sets, n_features: int, *, drops_features: bool) -> Moves:
    if len(blocks.members) == 0:
        raise ValueError("blocks must hold at least one feature")
    return Moves(costs, blocks, blocks.transposed(n_features), n_features, drops_features)


class Pricing(NamedTuple):
    """All that a search needs of a structure. One written in Python is asked for each `complexity`."""

    moves: Moves
    complexity: Callable[[Array], float] | None = None
