"""Supports that form a few connected regions: any graph, grids and lines."""

import copy
import itertools
import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import as_numbers, check_count, check_finite, check_indices, plain_array
from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array, Matrix
from sparsuit.structures.base import CompiledStructure, check_size, membership
from sparsuit.structures.costs import Costs, make_costs
from sparsuit.structures.names import are_names, index_names_columns, is_default, locate

# A node with more neighbors than this is a hub, and is a block only alone.
_HUB_DEGREE = 32
# The lengths of a line's blocks, and the sides of a grid's squares.
_RUNS = (1, 3, 6, 12)
_SIDES = (2, 3)


class Graph(CompiledStructure):
    """Features are nodes, and a support has few connected components.

    With g components, p nodes and a largest degree d, `coding_length` is the bound of the paper's
    Proposition 10, `g log2(2p) + 2 log2(1 + d) |F|`, and `complexity` is `g log2(p) + |F|`.

    Parameters
    ----------
    adjacency : square array, sparse array or DataFrame, list of edges, or networkx graph
        Edges are pairs of indices or of column names. A DataFrame's labels are column names too.
        Directions, weights and self-loops are ignored.
    n_features : int, optional
        For a list of edges; by default it is taken from the data.

    Attributes
    ----------
    adjacency : sparse array (n_features, n_features)
        Symmetric, with no diagonal.
    unmatched : list
        After `bind`, the node names that the data lacks.
    """

    def __init__(self, adjacency: Any, *, n_features: int | None = None) -> None:
        self._edges, size, self._node_names = _read_graph(adjacency)
        if None not in (size, n_features) and size != n_features:
            raise ValueError(f"the graph has {size} nodes, but n_features is {n_features}")
        self._fixed_size = size or (None if n_features is None else check_size(n_features))
        self.unmatched: list[Hashable] = []
        super().__init__(self._fixed_size or int(self._edges.max(initial=0)) + 1)
        check_indices("an edge", self._edges, self.n_features)

    def bind(self, n_features: int, feature_names: Sequence[Hashable] | None = None) -> Self:
        edges, names = self._edges, self._node_names
        if self._fixed_size is not None:
            if names is None or not index_names_columns(names, feature_names):
                super().bind(n_features)
                return self
        elif names is None and feature_names is None and n_features == self.n_features:
            return self
        elif names is None:
            nodes, numbers = np.unique(edges, return_inverse=True)
            if are_names(nodes.tolist(), feature_names):
                edges, names = numbers.reshape(edges.shape), nodes.tolist()
        bound = copy.copy(self)
        if names is not None:
            places, bound.unmatched = locate(names, feature_names)
            columns = membership("a node", [places[name] for name in names], n_features)
            edges = np.transpose((columns.T @ undirected(edges, len(names)) @ columns).nonzero())
        bound._edges = check_indices("an edge", edges, n_features)
        bound.n_features, bound._fixed_size, bound._node_names = n_features, n_features, None
        vars(bound).pop("adjacency", None)
        return bound

    @cached_property
    def adjacency(self) -> Matrix:
        return undirected(self._edges, self.n_features)

    def coding_length(self, support: Any) -> float:
        features, step_bits = self._features(support), 2 * math.log2(1 + np.diff(self.adjacency.indptr).max())
        return count_components(self.adjacency, features) * math.log2(2 * self.n_features) + step_bits * len(features)

    def complexity(self, support: Any) -> float:
        return graph_complexity(self.adjacency, self._features(support))

    def cost_model(self) -> Costs:
        return graph_costs(self.adjacency)

    def _own_blocks(self) -> Sets:
        """Single nodes, edges, and each node with its neighbors."""
        adjacency = self.adjacency
        is_ordinary = np.diff(adjacency.indptr) <= _HUB_DEGREE
        sources = np.repeat(np.arange(self.n_features, dtype=np.int32), np.diff(adjacency.indptr))
        is_kept = is_ordinary[sources] & is_ordinary[adjacency.indices]
        sources, targets = sources[is_kept], adjacency.indices[is_kept]
        edges = Sets.padded(np.column_stack([sources, targets])[sources < targets])
        neighbors = Sets.with_sizes(np.bincount(sources, minlength=self.n_features), targets)
        centres = np.flatnonzero(neighbors.sizes > 1)
        around = neighbors.take(centres)
        n_below = np.bincount(sources[targets < sources], minlength=self.n_features)[centres]
        stars = Sets.with_sizes(around.sizes + 1, np.insert(around.members, around.starts[:-1] + n_below, centres))
        return Sets.join([Sets.singletons(self.n_features), edges, stars])

    def _in_search_order(self, blocks: Sets) -> Sets:
        """The search sums blocks fastest where like ones follow each other, as a grid's edges along one axis do."""
        sizes, spans = blocks.sizes, blocks.members[blocks.starts[1:] - 1] - blocks.members[blocks.starts[:-1]]
        return blocks.take(np.lexsort((spans * (isinstance(self, Grid) | (sizes == 2)), sizes)))


class Grid(Graph):
    """Pixels or voxels in C order, each joined to the next along every axis.

    Parameters
    ----------
    shape : tuple of int
        The sides of the image or volume.
    """

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape = check_shape(shape)
        edges = [self._placements(np.outer([0, 1], axis)) for axis in np.eye(len(self.shape), dtype=int)]
        edges_inside = np.concatenate(edges)
        super().__init__(edges_inside[(edges_inside >= 0).all(axis=1)], n_features=math.prod(self.shape))

    def _own_blocks(self) -> Sets:
        """A graph's blocks, and squares or cubes; along a line, runs."""
        extents = np.array(self.shape) > 1
        sides: tuple[int, ...]
        if extents.sum() <= 1:
            sides, parts = _RUNS, []
        else:
            sides, parts = _SIDES[: 2 if extents.sum() == 2 else 1], [super()._own_blocks()]
        for side in sides:
            box = np.array(list(itertools.product(*(range(side if extent else 1) for extent in extents))))
            parts.append(Sets.padded(self._placements(box)))
        return Sets.join(parts)

    def _placements(self, offsets: Array) -> Array:
        """The nodes under a shape at every position; -1 where it overhangs."""
        size, reach = math.prod(self.shape), offsets.max(axis=0)
        nodes = np.full(self.shape + reach, -1, np.int32)
        nodes[tuple(map(slice, self.shape))] = np.arange(size).reshape(self.shape)
        windows = np.lib.stride_tricks.sliding_window_view(nodes, reach + 1)
        return windows[(..., *offsets.T)].reshape(size, len(offsets))


class Line(Grid):
    """Features in a row, whose support is a few runs.

    Parameters
    ----------
    n_features : int
        The length of the signals.
    """

    def __init__(self, n_features: int) -> None:
        super().__init__((check_count("n_features", n_features),))


def check_shape(shape: Any) -> tuple[int, ...]:
    sides = tuple(check_count("each side of shape", side) for side in np.atleast_1d(shape).tolist())
    if not sides:
        raise ValueError("shape must have at least one side")
    check_size(math.prod(sides))
    return sides


def count_components(adjacency: Matrix, features: Array) -> int:
    return int(sparse.csgraph.connected_components(adjacency[features][:, features])[0]) if len(features) else 0


def graph_complexity(adjacency: Matrix, features: Array) -> float:
    """That of the paper's experiments: `|F| + g log2(p)`."""
    return len(features) + count_components(adjacency, features) * math.log2(adjacency.shape[0])


def graph_costs(adjacency: Matrix) -> Costs:
    """`graph_complexity`, and bits: `log2(p)` for a component's first node, and for each other its way there.

    A node is reached from a neighbor, which has as many ways to go as it has edges.
    """
    n_nodes, degrees = adjacency.shape[0], np.diff(adjacency.indptr)
    ways = degrees / np.maximum(adjacency @ (1 / np.maximum(degrees, 1)), 1e-300)
    step_bits = np.log2(np.maximum(ways, 2))
    start_bits = max(math.log2(n_nodes) - float(step_bits.mean()), 0)
    return make_costs(
        np.ones(n_nodes),
        step_bits,
        per_piece=(math.log2(n_nodes), start_bits),
        neighbors=Sets.of(adjacency),
        n_places=n_nodes,
        counts_components=True,
    )


def undirected(edges: Array, n_nodes: int) -> Matrix:
    """The symmetric 0/1 matrix of (n_edges, 2) edges, without self-loops."""
    edges = edges[edges[:, 0] != edges[:, 1]].astype(np.int32)
    matrix = sparse.csr_array((np.ones(edges.size), (edges.ravel(), edges[:, ::-1].ravel())), (n_nodes, n_nodes))
    matrix.data[:] = 1
    return matrix


def _read_graph(graph: Any) -> tuple[Array, int | None, list[Hashable] | None]:
    """Edges as indices, the number of nodes if the input fixes it, and the nodes' names if it has them."""
    if isinstance(graph, Graph):
        return graph._edges, graph._fixed_size, graph._node_names
    if hasattr(graph, "nodes") and hasattr(graph, "edges"):
        nodes, edges = list(graph.nodes), list(graph.edges())
        if all(isinstance(node, int | np.integer) for node in nodes):
            size = len(nodes) if set(nodes) == set(range(len(nodes))) else None
            return (check_indices("an edge", edges + [(node, node) for node in nodes]).reshape(-1, 2), size, None)
        return _numbered(edges, nodes), len(nodes), nodes if isinstance(nodes[0], str) else None
    if hasattr(graph, "columns") and hasattr(graph, "index") and (names := _node_labels(graph)):
        places = {str(name): at for at, name in enumerate(graph.columns)}
        is_reordered = len(places) == len(names) and set(places) == set(map(str, names))
        matrix = graph.iloc[:, [places[str(name)] for name in names]] if is_reordered else graph
        return _read_graph(sparse.csr_array(as_numbers("adjacency", matrix)))[0], len(names), names
    if hasattr(graph, "iloc") and graph.ndim == 2 and graph.size and isinstance(graph.iloc[0, 0], str):
        graph = graph.iloc[:, :2]  # edges, and then their weights
    if not sparse.issparse(graph):
        is_array = hasattr(graph, "shape")
        graph = np.asarray(plain_array(graph) if is_array else list(graph))
        is_matrix = is_array and graph.shape == (2, 2) and graph.dtype.kind in "biuf" and np.abs(graph).max() <= 1
        if graph.size == 0 or (graph.ndim == 2 and graph.shape[1] == 2 and not is_matrix):
            if not any(isinstance(node, str) for node in graph.flat[:2]):
                return (
                    check_indices("an edge", graph.tolist() if graph.dtype == object else graph).reshape(-1, 2),
                    None,
                    None,
                )
            nodes = list(dict.fromkeys(graph.ravel().tolist()))
            return _numbered(graph.tolist(), nodes), None, nodes
    matrix = as_numbers("adjacency", graph)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"adjacency must be square or a list of pairs, but its shape is {matrix.shape}")
    check_finite("adjacency", matrix)
    return np.transpose(matrix.nonzero()), matrix.shape[0], None


def _node_labels(frame: Any) -> list[Hashable] | None:
    """The names of the rows of a pandas adjacency table. None if it has none, or is a list of edges."""
    rows, columns = list(frame.index), list(frame.columns)
    if len(rows) != len(columns) or (is_default(rows) and is_default(columns)):
        return None
    if set(map(str, rows)) == set(map(str, columns)):
        return rows
    if len(columns) == 2 or isinstance(frame.to_numpy()[0, 0], str):
        return None
    if is_default(rows) or is_default(columns):
        return columns if is_default(rows) else rows
    odd = next(iter(set(map(str, rows)) ^ set(map(str, columns))))
    raise ValueError(f"the rows and columns of an adjacency table must have the same names, but only one has {odd!r}")


def _numbered(edges: list[Any], nodes: list[Hashable]) -> Array:
    number = {node: i for i, node in enumerate(nodes)}
    return np.array([(number[a], number[b]) for a, b in edges], np.intp).reshape(-1, 2)
