"""The interface of a structure, and the helpers that the built-in ones share."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import as_numbers, check_count, check_finite, check_indices
from sparsuit._runtime.memory import check_fits
from sparsuit._runtime.stored import Stored
from sparsuit._runtime.types import Array, Matrix
from sparsuit.structures.ledger import Ledger, RecomputingLedger, TariffLedger
from sparsuit.structures.tariff import Tariff

# About the least that a feature takes once its structure, its blocks and their prices are built.
_BYTES_PER_FEATURE = 200


class Structure(Stored, ABC):
    """A code for supports, which makes the expected ones cheap.

    A new structure needs only `coding_length`. It may also override `blocks` and `complexity`.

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
        """Bits to describe the support; infinite if this code cannot. Obeys Kraft's inequality."""

    def complexity(self, support: Any) -> float:
        """What `struct_omp` charges for the support: the unit of its `budget`."""
        features = self._features(support)
        return float(len(features) + self.coding_length(features))

    def blocks(self) -> Any:
        """The sets that `struct_omp` may add in one step: lists of features, or the rows of a sparse array."""
        return sparse.eye_array(self.n_features, format="csr")

    def bands(self) -> Array:
        """For each feature, a number from 0 up. `recover` learns the size of the values in each band apart."""
        return np.zeros(self.n_features, np.int64)

    def ledger(self, blocks: Any = None) -> Ledger:
        """A running account of the complexity, as `blocks` (by default, its own) join a support."""
        return RecomputingLedger(self._block_matrix(blocks), self.complexity)

    def code_ledger(self) -> Ledger:
        """A ledger of the bits that say which features are chosen, for a model that pays for their values itself."""
        return self.ledger()

    def bind(self, n_features: int, feature_names: Sequence[Hashable] | None = None) -> "Structure":
        """This structure for a data set: its size checked or filled in, and names made indices."""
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

    def _block_matrix(self, blocks: Any) -> Matrix:
        matrix = membership("blocks", self.blocks() if blocks is None else blocks, self.n_features)
        if matrix.nnz == 0:
            raise ValueError("blocks must hold at least one feature")
        return matrix


class TariffStructure(Structure):
    """A structure whose complexity is a `Tariff`, which compiled code can keep up to date."""

    @abstractmethod
    def tariff(self) -> Tariff: ...

    def complexity(self, support: Any) -> float:
        return self.tariff().charge(self._features(support))

    def ledger(self, blocks: Any = None) -> Ledger:
        return TariffLedger(self._block_matrix(blocks), self.tariff())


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
    rows = [check_indices(name, members, n_features).ravel() for members in sets]
    features = np.concatenate([np.zeros(0, np.intp), *rows])
    owners = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    shape = len(rows), n_features or features.max(initial=0) + 1
    return membership(name, sparse.csr_array((np.ones(len(features)), (owners, features)), shape), n_features)


def padded_sets(members: Array, n_features: int) -> Matrix:
    """`membership` for the rows of an array of distinct features, which -1 pads."""
    present = members >= 0
    starts = np.concatenate([[0], np.cumsum(present.sum(axis=1))])
    return sparse.csr_array((np.ones(starts[-1]), members[present], starts), (len(members), n_features))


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
