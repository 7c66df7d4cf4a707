"""How much of the residual each block would explain, and which block to take."""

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


class CheapGain:
    """The paper's (7): the summed squared correlations of a block's new columns."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._gains = ledger, np.empty(len(ledger.prices))

    def __call__(self, correlations: Array) -> Array:
        """`correlations` is (n_channels, n_planes, stride)."""
        covered = self._ledger.covered
        energies = np.einsum("cpj,cpj->j", correlations, correlations)[: len(covered)]
        energies[covered] = 0
        return self._ledger.blocks @ energies


class ProjectedGain:
    """The paper's (5): the energy of the residual's projection on a block's new columns.

    Each block keeps the inverse Cholesky factor of those columns until one of them joins the support.
    """

    def __init__(self, dictionary: Dictionary, ledger: Ledger, precision: float) -> None:
        self._dictionary, self._ledger, self._blocks = (
            dictionary,
            ledger,
            SparseRows.of(ledger.blocks, np.bool_),
        )
        widths = np.diff(self._blocks.starts) * (len(dictionary.norms) // dictionary.stride)
        length = as_matrix(dictionary).shape[1]
        ranks = np.minimum(widths, length)
        self._column_starts = np.concatenate([[0], np.cumsum(ranks)])
        self._factor_starts = np.concatenate([[0], np.cumsum(ranks * (ranks + 1) // 2)])
        self._columns, self._factors = (
            np.empty(self._column_starts[-1], np.int32),
            np.empty(self._factor_starts[-1]),
        )
        self._n_new, self._ranks = np.full((2, len(widths)), -1)
        signal = padded_zeros((1, 0, length))
        self._scratch = make_fits(1, signal, np.zeros((1, 0)), int(ranks.max()), precision=precision)

    def __call__(self, correlations: Array) -> Array:
        n_new = (self._ledger.blocks @ ~self._ledger.covered).astype(np.int64)
        factors = self._columns, self._column_starts, self._factors, self._factor_starts, self._ranks
        stale = np.flatnonzero(n_new != self._n_new)
        _factorise(self._dictionary, self._scratch, self._blocks, self._ledger.covered, stale, *factors)
        self._n_new = n_new
        gains = np.zeros(len(n_new))
        _project(np.ascontiguousarray(correlations).reshape(len(correlations), -1), gains, *factors)
        return gains


@kernel
def best_block(gains: Array, prices: Array, noise: float) -> int:
    """The free block with the most gain, else the best gain for its price; -1 if no gain passes `noise`."""
    best, best_ratio, free, free_gain = -1, 0.0, -1, -1.0
    for block in range(len(gains)):
        gain, price = gains[block], prices[block]
        if price <= _FREE:
            if gain > free_gain * (1 + _TIE):
                free, free_gain = block, gain
        elif gain > best_ratio * price and gain > noise and price < np.inf:
            best, best_ratio = block, gain / price * (1 + _TIE)
    return free if free >= 0 else best


@lanes_kernel
def _factorise(
    dictionary: Dictionary,
    scratch: Fit,
    blocks: SparseRows,
    covered: Array,
    stale: Array,
    columns: Array,
    column_starts: Array,
    factors: Array,
    factor_starts: Array,
    ranks: Array,
) -> None:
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
def _project(
    correlations: Array,
    gains: Array,
    columns: Array,
    column_starts: Array,
    factors: Array,
    factor_starts: Array,
    ranks: Array,
) -> None:
    for channel in correlations:
        for block in range(len(gains)):
            own, at = columns[column_starts[block] :], factor_starts[block]
            for i in range(ranks[block]):
                along = 0.0
                for j in range(i + 1):
                    along += factors[at + j] * channel[own[j]]
                gains[block] += along * along
                at += i + 1
