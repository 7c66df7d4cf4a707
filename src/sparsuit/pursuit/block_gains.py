"""How much of the residual each block would explain, and which block to take."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.jit import kernel, lanes_kernel
from sparsuit._runtime.lanes import padded_zeros
from sparsuit._runtime.reference import by_reference
from sparsuit._runtime.rows import SparseRows
from sparsuit._runtime.types import Array
from sparsuit.pursuit.dictionary import Dictionary, as_matrix
from sparsuit.pursuit.least_squares import Fit, append, fit_at, is_independent, make_fits, probe, reset
from sparsuit.structures.ledger import Ledger

# A price this low is zero but for rounding; a ratio this close to another is a tie.
_FREE, _TIE = 1e-9, 1e-12


#: From the residual's correlations, (n_channels, n_planes, stride), to a gain for each of a ledger's blocks.
Gain = Callable[[Array, Ledger], Array]


def cheap_gains(correlations: Array, ledger: Ledger) -> Array:
    """The paper's (7): the summed squared correlations of a block's new columns."""
    energies = np.einsum("cpj,cpj->j", correlations, correlations)[: len(ledger.covered)]
    energies[ledger.covered] = 0
    return ledger.blocks @ energies


def take_blocks(
    ledger: Ledger, gains: Array, quota: int, *, noise: float, budget: float, free_first: bool = True
) -> tuple[list[int], list[Array]]:
    """Add the best block to the ledger, then the next best that are disjoint, up to `quota` features."""
    first = _best_block(gains, ledger.prices, noise, free_first)
    if first < 0:
        return [], []
    before = ledger.covered.copy() if quota > 1 else ledger.covered
    blocks, features = [first], [ledger.take(first)]
    if (quota := quota - len(features[0])) > 0:
        useful = np.flatnonzero((gains > noise) & np.isfinite(ledger.prices))
        ratios = gains[useful] / np.maximum(ledger.prices[useful], _FREE)
        ranked = np.sort(np.argpartition(-ratios, min(8 * quota, len(ratios) - 1))[: 8 * quota])
        for block in useful[ranked[np.argsort(-ratios[ranked], kind="stable")]].tolist():
            if quota <= 0 or ledger.complexity > budget:
                break
            members = ledger.members(block)
            if (ledger.covered[members] == before[members]).all():  # or else its gain is out of date
                blocks.append(block)
                features.append(ledger.take(block))
                quota -= len(features[-1])
    return blocks, features


class _Factors(NamedTuple):
    """For each block, its independent new columns and a packed triangular factor."""

    columns: Array
    column_starts: Array
    entries: Array
    entry_starts: Array
    ranks: Array


class ProjectedGain:
    """The paper's (5): the energy of the residual's projection on a block's new columns.

    Each block keeps the inverse Cholesky factor of those columns until one of them joins or leaves the support.
    """

    def __init__(self, dictionary: Dictionary, ledger: Ledger, precision: float) -> None:
        self._dictionary, self._blocks = dictionary, SparseRows.of(ledger.blocks, np.bool_)
        widths = np.diff(self._blocks.starts) * (len(dictionary.norms) // dictionary.stride)
        length = as_matrix(dictionary).shape[1]
        ranks = np.minimum(widths, length)
        column_starts = np.concatenate([[0], np.cumsum(ranks)])
        factor_starts = np.concatenate([[0], np.cumsum(ranks * (ranks + 1) // 2)])
        columns, entries = np.empty(column_starts[-1], np.int32), np.empty(factor_starts[-1])
        self._factors = _Factors(columns, column_starts, entries, factor_starts, np.full(len(widths), -1))
        self._covered = ledger.covered.copy()
        signal = padded_zeros((1, 0, length))
        self._scratch = make_fits(1, signal, np.zeros((1, 0)), int(ranks.max()), precision=precision)

    def __call__(self, correlations: Array, ledger: Ledger) -> Array:
        stale = np.flatnonzero((ledger.blocks @ (self._covered != ledger.covered) > 0) | (self._factors.ranks < 0))
        _factorise(self._dictionary, self._scratch, self._blocks, ledger.covered, stale, self._factors)
        self._covered = ledger.covered.copy()
        gains = np.zeros(len(self._factors.ranks))
        _project(np.ascontiguousarray(correlations).reshape(len(correlations), -1), gains, self._factors)
        return gains


@kernel
def _best_block(gains: Array, prices: Array, noise: float, free_first: bool) -> int:
    """The free block with the most gain, else the best gain for its price; -1 if no gain passes `noise`."""
    best, best_ratio, free, free_gain = -1, 0.0, -1, -1.0
    for block in range(len(gains)):
        gain, price = gains[block], prices[block]
        if price <= _FREE:
            if gain > free_gain * (1 + _TIE) and (free_first or gain > noise):
                free, free_gain = block, gain
        elif gain > best_ratio * price and gain > noise and price < np.inf:
            best, best_ratio = block, gain / price * (1 + _TIE)
    return free if free >= 0 else best


@lanes_kernel
def _factorise(
    dictionary: Dictionary, scratch: Fit, blocks: SparseRows, covered: Array, stale: Array, known: _Factors
) -> None:
    columns, column_starts, factors, factor_starts, ranks = known
    dictionary, fit = by_reference(dictionary), fit_at(scratch, 0, 0)
    for block in stale:
        reset(fit, 0.0)
        most = column_starts[block + 1] - column_starts[block]
        for feature in blocks.indices[blocks.starts[block] : blocks.starts[block + 1]]:
            for column in range(feature, 0 if covered[feature] else len(dictionary.norms), dictionary.stride):
                probe(dictionary, fit, column)
                if is_independent(fit) and fit.state.size < most:
                    append(fit, column)
        ranks[block], at = fit.state.size, factor_starts[block]
        for i in range(fit.state.size):
            columns[column_starts[block] + i] = fit.support[i]
            for j in range(i + 1):
                factors[at + j] = fit.basis[i, j]
            at += i + 1


@lanes_kernel
def _project(correlations: Array, gains: Array, known: _Factors) -> None:
    columns, column_starts, factors, factor_starts, ranks = known
    for channel in correlations:
        for block in range(len(gains)):
            own, at = columns[column_starts[block] :], factor_starts[block]
            for i in range(ranks[block]):
                along = 0.0
                for j in range(i + 1):
                    along += factors[at + j] * channel[own[j]]
                gains[block] += along * along
                at += i + 1
