"""Supports that follow a hierarchy: any forest, and the tree of a wavelet transform."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from sparsuit._runtime.checks import as_numbers, check_choice, check_count, check_indices
from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array, Matrix
from sparsuit.structures.base import CompiledStructure
from sparsuit.structures.costs import BITS, Costs, make_costs
from sparsuit.structures.graphs import check_shape, graph_complexity, graph_costs, undirected

# A block holds a node's nearest ancestors: all of them, unless that would take more entries than this.
_BLOCK_ENTRIES = 1 << 22
_LEAST_ANCESTORS = 32


class Tree(CompiledStructure):
    """A forest, whose nodes or whose leaves are the features.

    With `variables="nodes"`, a support holds the parent of each of its nodes; for any other,
    `coding_length` is infinite. It takes one bit for each child of a node in the support.
    `complexity` is that of the tree as a `Graph`.

    With `variables="leaves"`, feature j is the j-th leaf in order of node number. Each inner node
    above the support says which children lead to it: `log2(3)` bits for two. `complexity` adds `|F|`.

    Parameters
    ----------
    parents : array (n_nodes,)
        Each node's parent; -1 for a root.
    variables : "nodes" or "leaves"
        Which of them are the features.
    bands : array (n_features,), optional
        Labels for features whose values are of like size, such as the depths of a multiscale transform.
    """

    def __init__(self, parents: Any, *, variables: Literal["nodes", "leaves"] = "nodes", bands: Any = None) -> None:
        check_choice("variables", variables, ("nodes", "leaves"))
        self.variables = variables
        parents = _check_parents(parents)
        n_features = len(parents)
        if variables == "leaves":  # renumber, so that the features come first
            is_inner = np.isin(np.arange(len(parents)), parents)
            order = np.argsort(is_inner, kind="stable")
            parents, n_features = np.append(np.argsort(order), -1)[parents[order]], int((~is_inner).sum())
        super().__init__(n_features)
        self.parents = parents
        if bands is not None and np.shape(bands) != (n_features,):
            raise ValueError(f"bands must have {n_features} labels, but its shape is {np.shape(bands)}")
        self._bands = super().bands() if bands is None else np.unique(bands, return_inverse=True)[1]

    def bands(self) -> Array:
        return self._bands

    @cached_property
    def adjacency(self) -> Matrix:
        return forest_adjacency(self.parents)

    def coding_length(self, support: Any) -> float:
        features = self._features(support)
        nodes = with_ancestors(features, self.parents)
        if len(nodes) == 0:
            return 0.0
        if self.variables == "nodes" and len(nodes) > len(features):
            return np.inf
        bits = self._branching_bits()
        return float(bits[nodes].sum() + bits[-1])

    def complexity(self, support: Any) -> float:
        if self.variables == "leaves":
            return super().complexity(support)
        return graph_complexity(self.adjacency, self._features(support))

    def cost_model(self) -> Costs:
        is_root = self.parents < 0
        if self.variables == "nodes":  # as a graph, but a component that starts at a root has only to say which
            costs = graph_costs(self.adjacency)
            costs.per_node[BITS, is_root] = math.log2(is_root.sum()) - costs.per_piece[BITS]
            return costs._replace(parents=self.parents.astype(np.int32), grows_freely=False)
        bits, top = self._branching_bits(), len(self.parents)  # a hidden node above the roots
        parents, is_feature = np.append(np.where(is_root, top, self.parents), -1), np.arange(top + 1) < self.n_features
        return make_costs(bits + is_feature, bits, neighbors=Sets.of(forest_adjacency(parents)), parents=parents)

    def _own_blocks(self) -> Sets:
        """Each node with its ancestors; or single leaves, and the leaves under each inner node."""
        chain = [np.arange(self.n_features, dtype=np.int32)]
        above = np.append(self.parents, -1).astype(np.int32)
        for _ in range(max(_LEAST_ANCESTORS, _BLOCK_ENTRIES // self.n_features)):
            if (above[chain[-1]] < 0).all():
                break
            chain.append(above[chain[-1]])
        chains = Sets.padded(np.stack(chain[::-1], axis=1))
        return chains if self.variables == "nodes" else chains.transposed(len(self.parents))

    def _branching_bits(self) -> Array:
        """Bits to say which children of each node are taken; last, which roots."""
        counts = np.roll(np.bincount(self.parents + 1, minlength=len(self.parents) + 1), -1)
        some = counts + np.log2(1 - 0.5 ** np.maximum(counts, 1), where=counts > 0, out=np.zeros(len(counts)))
        return some if self.variables == "leaves" else np.append(counts[:-1], some[-1])


class WaveletTree(Tree):
    """The coefficients of a wavelet transform, each the child of the one above it at the next coarser scale.

    They are ordered as `pywt.coeffs_to_array(coeffs)[0].ravel()` orders them, with `mode="periodization"`.
    Where a side is not divisible by `2 ** level`, that array is larger than `shape`, and its padding is
    never chosen.

    Parameters
    ----------
    shape : int or tuple of ints
        The signal's, image's or volume's.
    wavelet : str
        Its name in PyWavelets.
    level : int, optional
        By default the deepest that PyWavelets allows.

    Attributes
    ----------
    layout : tuple of ints
        The shape of the array of coefficients.
    places : list of lists of slices
        Where each band lies in it: the approximation, then each scale's orientations, coarsest first.
    """

    def __init__(self, shape: int | Sequence[int], wavelet: str = "haar", level: int | None = None) -> None:
        import pywt

        self.shape, self.wavelet = check_shape(shape), wavelet
        self.level = pywt.dwtn_max_level(self.shape, wavelet) if level is None else check_count("level", level, least=0)
        if 2 ** (self.level - 1) >= max(self.shape):
            raise ValueError(f"level {level} is too deep for the shape {self.shape}")
        pywt.Wavelet(wavelet)
        sides = [tuple(-(-side // 2**depth) for side in self.shape) for depth in range(self.level, 0, -1)]
        corner = np.array(sides[0] if sides else self.shape)
        self.layout = tuple((corner + np.sum(sides, axis=0, dtype=int)).tolist())
        orientations = list(itertools.product((0, 1), repeat=len(self.shape)))[1:]
        self.places = [[tuple(map(slice, corner))]]
        for side in sides:
            self.places.append(
                [tuple(map(slice, corner * way, corner * way + side, strict=True)) for way in orientations]
            )
            corner = corner + side

        nodes = np.arange(math.prod(self.layout)).reshape(self.layout)
        parents, bands = np.full((2, *self.layout), -1)
        for band, place in enumerate(itertools.chain(*self.places)):
            bands[place] = band
        for scale, side in enumerate(sides):
            above = np.ix_(*(np.arange(n) // (2 if scale else 1) for n in side))
            for way, place in enumerate(self.places[scale + 1]):
                parents[place] = nodes[self.places[scale][way if scale else 0]][above]
        self.is_padding = bands.ravel() < 0
        super().__init__(parents.ravel(), bands=bands.ravel())

    def _own_blocks(self) -> Sets:
        chains = super()._own_blocks()
        return chains.take(np.flatnonzero(~self.is_padding)) if self.is_padding.any() else chains


def with_ancestors(nodes: Array, parents: Array) -> Array:
    reached = np.zeros(len(parents) + 1, bool)
    reached[-1] = True  # above the roots
    while len(nodes):
        reached[nodes] = True
        nodes = np.unique(parents[nodes][~reached[parents[nodes]]])
    return np.flatnonzero(reached[:-1])


def forest_adjacency(parents: Array) -> Matrix:
    children = np.flatnonzero(parents >= 0)
    return undirected(np.column_stack([children, parents[children]]), len(parents))


def _check_parents(given: Any) -> Array:
    parents = as_numbers("parents", given, ndims=(1,))
    if len(parents) == 0:
        raise ValueError("parents must have at least one node")
    outside = np.flatnonzero(~((parents >= -1) & (parents < len(parents))))
    if len(outside):
        raise ValueError(
            f"node {outside[0]} has the parent {parents[outside[0]]}, but parents must be from 0 to "
            f"{len(parents) - 1}, or -1 for a root"
        )
    parents = check_indices("parents", parents + 1.0) - 1
    ancestors = np.append(parents, -1)
    for _ in range(len(parents).bit_length()):  # each round doubles the distance climbed
        ancestors = ancestors[ancestors]
    if (ancestors >= 0).any():
        raise ValueError(f"parents has a cycle through node {ancestors[ancestors >= 0].min()}; a root's parent is -1")
    return parents
