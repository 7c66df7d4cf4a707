"""The interface of a structure, and the helpers that the built-in ones share."""

import itertools
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import as_numbers, check_count, check_finite, check_indices
from sparsuit._runtime.memory import check_fits
from sparsuit._runtime.sets import Sets
from sparsuit._runtime.stored import Stored
from sparsuit._runtime.types import Array, Matrix
from sparsuit.structures.costs import Costs, Pricing, make_costs, make_moves

# About the least that a feature takes once its structure, its blocks and their prices are built.
_BYTES_PER_FEATURE = 200
# By each structure's id. Kept apart from it, they stay out of its pickles and copies.
_remembered: dict[int, dict[Any, Any]] = {}


class Structure(Stored, ABC):
    """A code for supports, which makes the expected ones cheap.

    A new structure needs only `coding_length`. It may also override `blocks` and `complexity`.

    Parameters
    ----------
    n_features : int
        The length of the signals.

    See Also
    --------
    Blocks : For supports that are unions of sets which you can list. It runs at compiled speed.

    References
    ----------
    Huang, Zhang and Metaxas, *Learning with Structured Sparsity*, JMLR 12 (2011), 3371-3412.

    Examples
    --------
    >>> class EarlyFeatures(Structure):
    ...     def coding_length(self, support):
    ...         return sum(2 + feature for feature in support)
    >>> EarlyFeatures(10).complexity([0, 3])
    9.0
    """

    def __init__(self, n_features: int) -> None:
        self.n_features = check_count("n_features", n_features)

    @abstractmethod
    def coding_length(self, support: Any) -> float:
        """The bits that describe a support. They obey Kraft's inequality: `2 ** -bits` sums to at most 1.

        Parameters
        ----------
        support : list of int, or array (n_features,) of bool
            The features that are not zero.

        Returns
        -------
        float
            Infinite if this code cannot describe it.
        """

    def complexity(self, support: Any) -> float:
        """What `struct_omp` charges for a support.

        Parameters
        ----------
        support : list of int, or array (n_features,) of bool
            The features that are not zero.

        Returns
        -------
        float
            In the unit of `budget`.
        """
        features = self._features(support)
        return float(len(features) + self.coding_length(features))

    def blocks(self) -> Any:
        """The sets that `struct_omp` may add in one step: lists of features, or the rows of a sparse array."""
        return sparse.eye_array(self.n_features, format="csr")

    def bands(self) -> Array:
        """For each feature, a number from 0 up. `recover` learns the size of the values in each band apart."""
        return np.zeros(self.n_features, np.int64)

    def pricing(self, blocks: Any = None) -> Pricing:
        """What a search needs to add `blocks` (by default, its own) to a support, and to drop them."""
        nothing = np.zeros(self.n_features)
        sets = self._given_blocks(self.blocks() if blocks is None else blocks)
        return Pricing(
            make_moves(make_costs(nothing, nothing), sets, self.n_features, drops_features=False), self.complexity
        )

    def bind(self, n_features: int, feature_names: Sequence[Hashable] | None = None) -> Structure:
        """Fit this structure to a data set.

        Parameters
        ----------
        n_features : int
            The data's number of columns.
        feature_names : list, optional
            Their names.

        Returns
        -------
        Structure
            With its size checked or filled in, and names made indices.
        """
        if n_features != self.n_features:
            raise ValueError(f"the structure has {self.n_features} features, but the data has {n_features}")
        return self

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.n_features} features>"

    def _features(self, support: Any) -> Array:
        """A support, given as indices or as a mask, as distinct ascending indices."""
        if np.asarray(support).dtype != bool:
            return np.unique(check_indices("support", support, self.n_features))
        if np.size(support) != self.n_features:
            raise ValueError(f"a mask must have {self.n_features} entries, but has {np.size(support)}")
        return np.flatnonzero(support)

    def _given_blocks(self, blocks: Any) -> Sets:
        return Sets.of(membership("blocks", blocks, self.n_features))


class CompiledStructure(Structure):
    """A structure whose prices follow from `Costs`, so that a search never returns to Python for them."""

    @abstractmethod
    def cost_model(self) -> Costs:
        """What a support costs, as data."""

    def _own_blocks(self) -> Sets:
        return Sets.singletons(self.n_features)

    def blocks(self) -> Matrix:
        """The sets that `struct_omp` may add in one step, as the rows of a sparse array."""
        return self._own_blocks().matrix(self.n_features)

    @property
    def has_own_blocks(self) -> bool:
        """False in a user's subclass that lists others."""
        return type(self).blocks is CompiledStructure.blocks

    def pricing(self, blocks: Any = None) -> Pricing:
        if blocks is None and self.has_own_blocks:
            return self.remembered(CompiledStructure._own_pricing)
        return self._pricing_of(self._given_blocks(self.blocks() if blocks is None else blocks))

    def _own_pricing(self) -> Pricing:
        costs, blocks = self.cost_model(), self._in_search_order(self._own_blocks())
        return Pricing(make_moves(costs, blocks, self.n_features, drops_features=not costs.pieces_are_blocks))

    def _in_search_order(self, blocks: Sets) -> Sets:
        """Blocks that have names must keep their order."""
        return blocks

    def _pricing_of(self, blocks: Sets) -> Pricing:
        return Pricing(make_moves(self.cost_model(), blocks, self.n_features, drops_features=False))

    def remembered(self, build: Callable[[Any], Any]) -> Any:
        """`build(self)`, kept until an attribute changes, since it can take longer than a search."""
        known = _remembered.get(id(self))
        if known is None:
            known = _remembered[id(self)] = {}
            weakref.finalize(self, _remembered.pop, id(self), None)
        if build not in known:
            known[build] = build(self)
        return known[build]

    def __setattr__(self, name: str, value: Any) -> None:
        _remembered.get(id(self), {}).clear()
        super().__setattr__(name, value)


def check_structure(structure: Any, n_features: int, feature_names: Sequence[Hashable] | None = None) -> Structure:
    if not isinstance(structure, Structure):
        raise ValueError(f"structure must be a Structure such as Line or Groups, not {type(structure).__name__}")
    return structure.bind(n_features, feature_names)


def check_size(n_features: Any) -> int:
    """`n_features`, if it is a count of features that memory can hold."""
    count = check_count("n_features", n_features)
    check_fits("the structure", [count], _BYTES_PER_FEATURE, unit="features")
    return count


def membership(name: str, sets: Any, n_features: int | None) -> Matrix:
    """Sets of features as the rows of a CSR array of ones. With no size, the largest index gives it."""
    if sparse.issparse(sets):
        if n_features not in (None, sets.shape[1]):
            raise ValueError(f"{name} has {sets.shape[1]} columns, but there are {n_features} features")
        return sparse.csr_array(sets != 0, dtype=np.float64)
    rows = list(sets)
    if all(type(row) is list and all(type(member) is int for member in row) for row in rows):  # checked at once
        features = check_indices(name, list(itertools.chain(*rows)), n_features)
    else:
        rows = [check_indices(name, members, n_features).ravel() for members in rows]
        features = np.concatenate([np.zeros(0, np.intp), *rows])
    owners = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    shape = len(rows), n_features or features.max(initial=0) + 1
    return membership(name, sparse.csr_array((np.ones(len(features)), (owners, features)), shape), n_features)


def check_costs(costs: Any, count: int) -> Array:
    """The lengths in bits of a code for `count` choices; equal if none are given."""
    if costs is None:
        return np.full(count, np.log2(count))
    bits = as_numbers("costs", costs, ndims=(1,)).astype(np.float64)
    if len(bits) != count:
        raise ValueError(f"costs must have {count} entries, but has {len(bits)}")
    check_finite("costs", bits)
    excess = np.logaddexp2.reduce(-bits)
    if excess > 1e-9:
        raise ValueError(
            f"costs must be code lengths in bits, with sum(2 ** -costs) at most 1; add {excess:.4g} or more to each"
        )
    return bits
