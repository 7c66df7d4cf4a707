"""Many sets of small integers in two arrays: the pattern of a CSR matrix, without its values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.compiler.jit import kernel
from sparsuit._runtime.types import Array, Matrix


class Sets(NamedTuple):
    """Set i is `members[starts[i] : starts[i + 1]]`."""

    starts: Array  # int64
    members: Array  # int32

    @classmethod
    def of(cls, matrix: Matrix) -> Sets:
        """The columns that each row of a sparse array stores."""
        csr = matrix.tocsr()
        return cls(csr.indptr.astype(np.int64), csr.indices.astype(np.int32, copy=False))

    @classmethod
    def with_sizes(cls, sizes: Array, members: Array) -> Sets:
        starts = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, out=starts[1:])
        return cls(starts, members.astype(np.int32, copy=False))

    @classmethod
    def listed(cls, parts: Sequence[Array]) -> Sets:
        return cls.with_sizes(np.array(list(map(len, parts)), int), np.concatenate([np.zeros(0, np.int32), *parts]))

    @classmethod
    def singletons(cls, count: int) -> Sets:
        return cls(np.arange(count + 1, dtype=np.int64), np.arange(count, dtype=np.int32))

    @classmethod
    def empty(cls, count: int) -> Sets:
        return cls(np.zeros(count + 1, np.int64), np.zeros(0, np.int32))

    @classmethod
    def padded(cls, rows: Array) -> Sets:
        """From the rows of an array that -1 pads."""
        is_member = rows >= 0
        return cls.with_sizes(np.count_nonzero(is_member, axis=1), rows[is_member])

    @classmethod
    def join(cls, parts: Sequence[Sets]) -> Sets:
        sizes = np.concatenate([part.sizes for part in parts])
        return cls.with_sizes(sizes, np.concatenate([part.members for part in parts]))

    @property
    def n_sets(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> Array:
        return self.starts[1:] - self.starts[:-1]

    def at(self, index: int) -> Array:
        return self.members[self.starts[index] : self.starts[index + 1]]

    def take(self, order: Array) -> Sets:
        sizes = self.starts[order + 1] - self.starts[order]
        return Sets.with_sizes(sizes, self.members[_ranges(self.starts[order], sizes)])

    def transposed(self, n_members: int) -> Sets:
        """For each member, the sets that hold it."""
        holders = Sets(np.zeros(n_members + 1, np.int64), np.empty_like(self.members))
        _transpose(self, holders)
        return holders

    def matrix(self, n_members: int) -> Matrix:
        """A CSR array of ones, with a row for each set."""
        return sparse.csr_array((np.ones(len(self.members)), self.members, self.starts), (self.n_sets, n_members))


def entries_of(sizes: Array, order: Array) -> Array:
    """For vectors of these sizes laid end to end, where the entries of those at `order` are."""
    starts = np.cumsum(sizes) - sizes
    return _ranges(starts[order], sizes[order])


def _ranges(starts: Array, sizes: Array) -> Array:
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


@kernel
def _transpose(sets: Sets, holders: Sets) -> None:
    """A counting sort, which fills each list from its end."""
    for member in sets.members:
        holders.starts[member] += 1
    for member in range(1, len(holders.starts)):
        holders.starts[member] += holders.starts[member - 1]
    for index in range(len(sets.starts) - 2, -1, -1):
        for at in range(sets.starts[index], sets.starts[index + 1]):
            member = np.uint32(sets.members[at])
            holders.starts[member] -= 1
            holders.members[holders.starts[member]] = index
