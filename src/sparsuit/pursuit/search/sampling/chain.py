"""One state of the walk: a support, its ridge fit, and what every column would add to that fit."""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import inline, routine
from sparsuit._runtime.compiler.lanes import load, padded_zeros, store, width
from sparsuit._runtime.compiler.rows import add_row, add_scaled, combine, fill, row_dot, set_scaled
from sparsuit._runtime.types import Array, Record
from sparsuit.pursuit.code_length import ridge_bits
from sparsuit.pursuit.dictionary import Dictionary
from sparsuit.pursuit.least_squares import Fit, append, drop, keep_accurate, make_fit, position_of, probe, reset
from sparsuit.pursuit.search.sampling.orthant import Orthant, make_orthant, orthant_bits
from sparsuit.structures.costs import Moves
from sparsuit.structures.support import Support, make_support, move

# For the rows of the Gram matrix that a walk remembers.
_GRAM_BYTES = 128 << 20
_DOUBLE = float(np.finfo(np.float64).eps)
_STATE = np.dtype(
    [
        ("n_measurements", np.int64),
        ("signal_energy", np.float64),
        ("noise", np.float64),  # its variance; 0 if it is unknown
        ("positive", np.int64),
        ("n_units", np.int64),
        ("next_slot", np.int64),
    ]
)


class GramRows(NamedTuple):
    """The rows of the Gram matrix that were needed last."""

    rows: Array
    slot_of: Array  # each column's row, or -1
    column_in: Array  # each row's column, or -1
    slots: Array  # scratch: the rows of the support


class Chain(NamedTuple):
    dictionary: Dictionary
    support: Support  # whose blocks are the units
    fit: Fit
    gram: GramRows
    orthant: Orthant
    lengths: Array  # each column's squared norm
    first_products: Array  # of each column with the signal, (n_channels, n_columns)
    correlations: Array  # and with the residual
    outside: Array  # each column's squared distance from the fit's span, with the ridge
    products: Array  # scratch: one entry a column
    units: Array
    is_chosen: Array
    state: Record


def make_gram_rows(n_columns: int, capacity: int) -> GramRows:
    n_slots = min(max(_GRAM_BYTES // (8 * n_columns), 2 * capacity), n_columns)
    rows = padded_zeros((n_slots, n_columns))
    return GramRows(rows, np.full(n_columns, -1, np.int32), np.full(n_slots, -1, np.int32), np.zeros(n_slots, np.int32))


def make_chain(
    dictionary: Dictionary, lengths: Array, units: Moves, gram: GramRows, signal: Array, capacity: int
) -> Chain:
    """For a padded signal, (n_channels, n_measurements), and fits of up to `capacity` columns."""
    n_channels, n_units = len(signal), units.blocks.n_sets
    by_column = padded_zeros((2 * n_channels + 2, len(dictionary.norms)))
    fit = make_fit(signal, capacity, _DOUBLE)
    return Chain(
        dictionary,
        make_support(units),
        fit,
        gram,
        make_orthant(fit),
        lengths,
        by_column[:n_channels],
        by_column[n_channels:-2],
        by_column[-2],
        by_column[-1],
        np.zeros(n_units, np.int32),
        np.zeros(n_units, np.bool_),
        np.zeros(1, _STATE)[0],
    )


@inline
def noise_variance(chain: Chain) -> float:
    """Its posterior mean, if it is unknown."""
    return chain.state.noise or chain.fit.state.energy / max(chain.state.n_measurements * len(chain.fit.coef) - 2, 1)


@routine
def likelihood_bits(chain: Chain) -> float:
    """Bits for the signal, given the support and the ridge."""
    fit, state = chain.fit, chain.state
    volume, product = 0.0, 1.0
    for i in range(fit.state.size):
        product /= fit.state.ridge * fit.basis[i, i] ** 2
        if product > 1e200:  # a logarithm for each would be slow
            volume, product = volume + np.log2(product), 1.0
    volume += np.log2(product)
    bits = ridge_bits(fit.state.energy, state.signal_energy, volume, state.n_measurements, len(fit.coef), state.noise)
    if state.positive:
        bits += orthant_bits(chain.orthant, fit, noise_variance(chain))
    return bits


@routine
def add_unit(chain: Chain, unit: int, follows: bool) -> None:
    """Unless it `follows`, the other columns are left as they were, for a trial that will be undone."""
    dictionary, fit = chain.dictionary, chain.fit
    for i in range(move(chain.support, unit, 1)):
        for column in range(chain.support.moved[i], len(dictionary.norms), dictionary.stride):
            _append(chain, column, follows)
    chain.units[chain.state.n_units], chain.is_chosen[unit] = unit, True
    chain.state.n_units += 1
    keep_accurate(dictionary, fit)


@inline
def _append(chain: Chain, column: int, follows: bool) -> None:
    fit = chain.fit
    probe(chain.dictionary, fit, column)
    fit.state.distance = max(fit.state.distance, fit.state.ridge)
    append(fit, column)
    if follows:
        _follow(chain, fit.state.size, -1.0)
    keep_accurate(chain.dictionary, fit)


@routine
def drop_unit(chain: Chain, place: int, follows: bool) -> None:
    """Drop `units[place]`, and put the last in its place."""
    dictionary, fit, unit = chain.dictionary, chain.fit, chain.units[place]
    for i in range(move(chain.support, unit, -1) - 1, -1, -1):
        for column in range(len(dictionary.norms) - dictionary.stride + chain.support.moved[i], -1, -dictionary.stride):
            drop(fit, position_of(fit, column))
            if follows:
                _follow(chain, fit.state.size + 1, 1.0)
    chain.state.n_units -= 1
    chain.units[place], chain.is_chosen[unit] = chain.units[chain.state.n_units], False
    keep_accurate(dictionary, fit)


@routine
def set_units(chain: Chain, units: Array) -> None:
    """Put the support at these units. `refit` must follow."""
    for i in range(chain.state.n_units - 1, -1, -1):
        move(chain.support, chain.units[i], -1)
        chain.is_chosen[chain.units[i]] = False
    dictionary, size = chain.dictionary, 0
    for i in range(len(units)):
        chain.units[i], chain.is_chosen[units[i]] = units[i], True
        for j in range(move(chain.support, units[i], 1)):
            for column in range(chain.support.moved[j], len(dictionary.norms), dictionary.stride):
                chain.fit.support[size] = column
                size += 1
    chain.state.n_units, chain.fit.state.size = len(units), size


@routine
def refit(chain: Chain, ridge: float, follows: bool) -> None:
    """Fit the same columns with another ridge."""
    fit, size = chain.fit, chain.fit.state.size
    reset(fit, chain.state.signal_energy)
    fit.state.ridge = ridge
    if follows:
        for column in range(len(chain.outside)):
            chain.outside[column] = ridge + chain.lengths[column]
        for channel in range(len(fit.coef)):
            set_scaled(chain.correlations[channel], chain.first_products[channel], 1.0, len(chain.outside))
    for i in range(size):
        _append(chain, fit.support[i], follows)


@routine
def _follow(chain: Chain, n_moved: int, sign: float) -> None:
    """Update every column for the fit's last change, which moved the residual along one unit vector."""
    fit, gram, products = chain.fit, chain.gram, chain.products
    for i in range(n_moved):
        if gram.slot_of[fit.support[i]] < 0:
            _fetch_row(chain, fit.support[i], n_moved)
        gram.slots[i] = gram.slot_of[fit.support[i]]
    combine(gram.rows, gram.slots[:n_moved], fit.direction, products)
    for i in range(n_moved):
        products[fit.support[i]] += fit.state.ridge * fit.direction[i]
    for channel in range(len(fit.coef)):
        add_scaled(chain.correlations[channel], products, -fit.shift[channel], len(products))
    at = 0
    while at < len(products):
        store(chain.outside, at, load(chain.outside, at) + load(products, at) * load(products, at) * sign)
        at += width(products)


@routine
def _fetch_row(chain: Chain, column: int, n_needed: int) -> None:
    """Into the next slot that none of the first `n_needed` columns of the fit holds."""
    gram, fit, columns, is_needed = chain.gram, chain.fit, chain.dictionary.columns, True
    slot = 0
    while is_needed:
        slot = chain.state.next_slot = (chain.state.next_slot + 1) % len(gram.rows)
        is_needed = False
        for i in range(n_needed):
            is_needed |= fit.support[i] == gram.column_in[slot]
    if gram.column_in[slot] >= 0:
        gram.slot_of[gram.column_in[slot]] = -1
    gram.slot_of[column], gram.column_in[slot] = slot, column
    fill(fit.vector, 0)
    add_row(columns, column, 1.0, fit.vector)
    for other in range(len(chain.outside)):
        gram.rows[slot, other] = row_dot(columns, other, fit.vector)
