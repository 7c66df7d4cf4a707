"""The paper's (5): the energy of the residual's projection on a block's new columns.

Each block keeps the inverse Cholesky factor of those columns until one of them joins or leaves the support.
"""

import functools
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import routine
from sparsuit._runtime.compiler.lanes import padded_zeros
from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array
from sparsuit.pursuit.dictionary import Dictionary
from sparsuit.pursuit.least_squares import Fit, append, is_independent, make_fit, probe, reset

#: The rank of a block whose factor is out of date.
UNKNOWN = -1


class Projections(NamedTuple):
    """For each block, its independent new columns and a packed triangular factor."""

    columns: Sets
    entries: Array
    entry_starts: Array
    ranks: Array
    correlations: Array  # of each column with the residual, (n_channels, n_columns)
    scratch: Fit


def make_projections(
    dictionary: Dictionary, blocks: Sets | None, shape: tuple[int, int], precision: float
) -> Projections:
    """With no blocks, the stand-in for a search that does not project."""
    if blocks is None:
        return _stand_in()
    widths = np.minimum(blocks.sizes * (len(dictionary.norms) // dictionary.stride), shape[1])
    return _allocate(widths, len(dictionary.norms), shape, precision)


@functools.cache
def _stand_in() -> Projections:
    return _allocate(np.zeros(0, np.int64), 0, (0, 0), 0.0)


def _allocate(widths: Array, n_columns: int, shape: tuple[int, int], precision: float) -> Projections:
    entry_starts = np.append(0, np.cumsum(widths * (widths + 1) // 2))
    no_signal = padded_zeros((0, shape[1]))
    return Projections(
        Sets.with_sizes(widths, np.empty(widths.sum(), np.int32)),
        np.empty(entry_starts[-1]),
        entry_starts,
        np.full(len(widths), UNKNOWN),
        np.zeros((shape[0], n_columns)),
        make_fit(no_signal, int(widths.max(initial=1)), precision),
    )


@routine
def projected_gain(dictionary: Dictionary, known: Projections, block: int, members: Array, covered: Array) -> float:
    """The `correlations` of the block's new columns must be up to date."""
    columns = known.columns.members[known.columns.starts[block] : known.columns.starts[block + 1]]
    entries = known.entries[known.entry_starts[block] :]
    if known.ranks[block] == UNKNOWN:
        fit = known.scratch
        reset(fit, 0.0)
        for feature in members:
            for column in range(feature, 0 if covered[feature] else len(dictionary.norms), dictionary.stride):
                probe(dictionary, fit, column)
                if is_independent(fit) and fit.state.size < len(columns):
                    append(fit, column)
        known.ranks[block] = fit.state.size
        for i in range(fit.state.size):
            columns[i] = fit.support[i]
            for j in range(i + 1):
                entries[i * (i + 1) // 2 + j] = fit.basis[i, j]

    gain = 0.0
    for correlations in known.correlations:
        for i in range(known.ranks[block]):
            along = 0.0
            for j in range(i + 1):
                along += entries[i * (i + 1) // 2 + j] * correlations[columns[j]]
            gain += along * along
    return gain
