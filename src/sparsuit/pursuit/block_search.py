"""The state of one StructOMP run: a least-squares fit and a ledger, which grow a block at a time."""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.jit import inline, lanes_kernel
from sparsuit._runtime.lanes import padded_zeros
from sparsuit._runtime.reference import by_reference
from sparsuit._runtime.rows import SparseRows, set_scaled
from sparsuit._runtime.types import Array
from sparsuit.pursuit.block_gains import CheapGain, ProjectedGain, best_block
from sparsuit.pursuit.dictionary import Dictionary, as_matrix
from sparsuit.pursuit.least_squares import (
    Fit,
    append,
    fit_at,
    is_independent,
    keep_accurate,
    make_fits,
    probe,
    reset,
    write_residual,
)
from sparsuit.pursuit.result import Codes
from sparsuit.structures.ledger import Ledger

_FIRST_CAPACITY = 128
# Correlations below this share of the signal's norm are rounding.
_NOISE = 2e-14


class BlockSearch:
    def __init__(
        self, dictionary: Dictionary, signal: Array, ledger: Ledger, *, projected: bool, precision: float
    ) -> None:
        """`signal` is real, (n_channels, n_measurements). The ledger becomes this search's own."""
        self.dictionary, self.ledger, self.precision = dictionary, ledger, precision
        self._matrix = as_matrix(dictionary)
        self._n_planes = len(dictionary.norms) // dictionary.stride
        self._gain = ProjectedGain(dictionary, ledger, precision) if projected else CheapGain(ledger)
        self.scale = float(np.abs(signal).max()) or 1.0
        self.scale = 2.0 ** np.frexp(self.scale)[1] / 2
        scaled = padded_zeros((1, *signal.shape))
        scaled[0, :, : signal.shape[1]] = signal / self.scale
        self._residual = padded_zeros(signal.shape)
        self._residual[:] = scaled[0]
        self._fits = make_fits(1, scaled, np.zeros((1, 0)), _FIRST_CAPACITY, precision=precision)
        self._state = self._fits.state[0]
        self.signal_energy = self._state["energy"] = float(np.vdot(scaled, scaled))
        self._state["trusted_down_to"] = np.inf
        self.chosen: list[int] = []
        self._features: list[int] = []

    @property
    def energy(self) -> float:
        """The residual's squared norm, in units of `scale`."""
        return float(self._state["energy"])

    @property
    def rank(self) -> int:
        return int(self._state["size"])

    def next_block(self) -> int | None:
        """A block that adds no complexity if there is one, or else the best gain for its price."""
        correlations = self._residual @ self._matrix.T
        gains = self._gain(correlations.reshape(len(correlations), self._n_planes, -1))
        block = best_block(gains, self.ledger.prices, _NOISE**2 * self.signal_energy)
        return None if block < 0 else block

    def add(self, block: int) -> None:
        members = self.ledger.members(block)
        features = members[~self.ledger.covered[members]].astype(np.int64)
        self.ledger.add(block)
        self.chosen.append(block)
        self._features += features.tolist()
        self._reserve(min(self.rank + self._n_planes * len(features), self._residual.shape[1]))
        _extend(self.dictionary, self._fits, features, self._residual)

    def snapshot(self) -> "Snapshot":
        rank = self.rank
        columns, coef = self._fits.support[0, :rank].copy(), self._fits.coef[0, :, :rank].copy()
        return Snapshot(
            columns, coef, len(self._features), len(self.chosen), self.energy, self.ledger.complexity
        )

    def codes(self, snapshot: "Snapshot") -> Codes:
        """The snapshot's features in the order chosen. One that depends on earlier ones has coefficient 0."""
        features = np.array(self._features[: snapshot.n_features], np.int32)
        planes, atoms = np.divmod(snapshot.columns, self.dictionary.stride)
        by_number = np.argsort(features)
        coef = np.zeros((len(features), self._n_planes, len(snapshot.coef)))
        values = snapshot.coef * self.scale / self.dictionary.norms[snapshot.columns]
        coef[by_number[np.searchsorted(features, atoms, sorter=by_number)], planes] = values.T
        return Codes(np.array([len(features)]), features, coef)

    def _reserve(self, capacity: int) -> None:
        small = self._fits
        if capacity <= small.support.shape[1]:
            return
        capacity = max(capacity, 2 * small.support.shape[1])
        self._fits = make_fits(1, small.signal, small.mask, capacity, precision=self.precision)
        for source, target in zip(small, self._fits, strict=True):
            target[tuple(map(slice, source.shape))] = source
        self._state = self._fits.state[0]


class Snapshot(NamedTuple):
    columns: Array
    coef: Array
    n_features: int
    n_blocks: int
    energy: float
    complexity: float


@lanes_kernel
def _extend(dictionary: Dictionary, fits: Fit, features: Array, residual: Array) -> None:
    dictionary, fit = by_reference(dictionary), fit_at(fits, 0, 0)
    for feature in features:
        for column in range(feature, len(dictionary.norms), dictionary.stride):
            probe(dictionary, fit, column)
            if is_independent(fit) and fit.state.size < len(fit.support):
                append(fit, column)
    keep_accurate(dictionary, fit)
    for channel in range(len(residual)):
        write_residual(dictionary, fit, channel)
        set_scaled(residual[channel], fit.vector, 1.0, len(fit.vector))
