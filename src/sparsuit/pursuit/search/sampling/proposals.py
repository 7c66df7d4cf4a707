"""The posterior weight of the support with each unit added, from one update of the correlations.

For single features they are exact but for rounding and the signs. The walk corrects for any error.
"""

from typing import NamedTuple, Protocol

import numpy as np

from sparsuit._runtime.compiler.jit import inline, plain, routine
from sparsuit._runtime.compiler.lanes import WIDTH, largest, load, maximum, padded_zeros, repeat, total
from sparsuit._runtime.compiler.powers import exp2, log2
from sparsuit._runtime.compiler.slices import members_of
from sparsuit._runtime.types import Array
from sparsuit.pursuit.code_length import naming_bits, next_piece_bits
from sparsuit.pursuit.search.sampling.chain import Chain, add_unit, drop_unit, likelihood_bits
from sparsuit.structures.support import forget_changes, list_stale, price

#: In place of a unit: add nothing.
NOTHING = -1
# A weight this many bits below the highest is raised to that, so that every move can be proposed.
_RANGE = np.float32(60)
# A group's columns are scored one by one, which overrates those that are alike. So many leaders are scored again.
_MOST_RECHECKS = 24
# No unit is taken to explain more than all but this share of the residual.
_LEAST_LEFT = np.float32(1e-6)


class Proposals(NamedTuple):
    """One entry for each unit, but for the first two."""

    gains: Array  # for each feature, the share of the residual's energy that it would explain
    volumes: Array  # and the bits that it would add to each channel's determinant
    unit_gains: Array
    unit_volumes: Array
    prices: Array  # in bits, before the pieces are counted; infinite for one that cannot be added
    new_pieces: Array
    savings: Array  # the bits that each would save
    weights: Array
    is_exact: Array


class Weighed(Protocol):
    """What `draw` reads of `Proposals`."""

    @property
    def savings(self) -> Array: ...
    @property
    def weights(self) -> Array: ...


def make_proposals(stride: int, n_units: int) -> Proposals:
    by_unit = padded_zeros((6, n_units), np.float32)
    arrays = [*padded_zeros((2, stride), np.float32), *by_unit, np.zeros(by_unit.shape[1], np.bool_)]
    return Proposals(*arrays)


@routine
def price_units(chain: Chain, proposals: Proposals, every: bool) -> None:
    """A structure in Python keeps the prices of the empty support, since asking for them all is slow."""
    support, n_units = chain.support, len(chain.is_chosen)
    if support.state.callback and not every:
        forget_changes(support)
        return
    for unit in range(n_units, len(proposals.prices) if every else 0):
        proposals.prices[unit] = np.inf
    for i in range(n_units if every else list_stale(support)):
        unit = i if every else int(support.stale[i])
        price(support, unit)
        proposals.prices[unit], proposals.new_pieces[unit] = support.change.bits, support.change.n_pieces
        if support.moves.drops_features:
            parent = support.costs.parents[unit]
            if support.change.size == 0 or (0 <= parent < n_units and not support.covered[parent]):
                proposals.prices[unit] = np.inf


@routine
def weigh(chain: Chain, proposals: Proposals, heat: float) -> None:
    """Write the bits that each unit would save, where those of the likelihood count `heat` times."""
    dictionary, fit, support, state = chain.dictionary, chain.fit, chain.support, chain.state
    price_units(chain, proposals, False)
    _score_features(proposals, chain.correlations, chain.outside, fit.state.energy, fit.state.ridge, state.positive)
    gains, volumes = proposals.gains, proposals.volumes
    n_planes = len(dictionary.norms) // dictionary.stride
    spare = (len(fit.support) - fit.state.size) // n_planes
    if not support.moves.drops_features:
        gains, volumes = proposals.unit_gains, proposals.unit_volumes
        for unit in range(len(chain.is_chosen)):
            gain = volume = np.float32(0)
            size = 0
            for feature in members_of(support.moves.blocks, unit):
                if not support.covered[np.uint32(feature)]:
                    gain, volume = gain + proposals.gains[feature], volume + proposals.volumes[feature]
                    size += 1
            gains[unit], volumes[unit] = gain, volume if size <= spare and not chain.is_chosen[unit] else np.inf

    per_piece, n_channels = next_piece_bits(support), len(fit.coef)
    by_log = 0.0 if state.noise else 0.5 * heat * n_channels * state.n_measurements
    by_share = heat * fit.state.energy / (2 * np.log(2) * state.noise) if state.noise else 0.0
    by_volume = 0.5 * heat * n_channels
    fixed = 0.0 if spare or not support.moves.drops_features else np.inf
    _write_savings(proposals, gains, volumes, by_log, by_share, by_volume, per_piece, fixed)
    if not support.moves.drops_features:
        _recheck_leaders(chain, proposals, heat)


@plain
def _score_features(
    proposals: Proposals, correlations: Array, outside: Array, energy: float, ridge: float, positive: int
) -> None:
    gains, volumes, stride = proposals.gains, proposals.volumes, len(proposals.gains)
    lowest = 0.0 if positive else -np.inf
    gains[:] = 0
    volumes[:] = 0
    for plane in range(0, len(outside), stride):
        distances = outside[plane : plane + stride]
        for channel in range(len(correlations)):
            products = correlations[channel][plane : plane + stride]
            for j in range(stride):
                gains[j] += np.float32(max(products[j], lowest) ** 2) / np.float32(max(distances[j], ridge) * energy)
        for j in range(stride):
            volumes[j] += log2(np.float32(max(distances[j] * (1 / ridge), 1.0)))


@plain
def _write_savings(
    proposals: Proposals,
    gains: Array,
    volumes: Array,
    by_log: float,
    by_share: float,
    by_volume: float,
    per_piece: float,
    fixed: float,
) -> None:
    """The change in `ridge_bits` and in `support_bits`."""
    prices, new_pieces, savings = proposals.prices, proposals.new_pieces, proposals.savings
    for unit in range(len(savings)):
        gain = min(gains[unit], np.float32(1))
        fitting = np.float32(by_share) * gain - np.float32(by_log) * log2(max(np.float32(1) - gain, _LEAST_LEFT))
        naming = prices[unit] + np.float32(per_piece) * new_pieces[unit] + np.float32(fixed)
        savings[unit] = fitting - np.float32(by_volume) * volumes[unit] - naming


@inline
def _recheck_leaders(chain: Chain, proposals: Proposals, heat: float) -> None:
    savings, is_exact = proposals.savings, proposals.is_exact
    before = naming_bits(chain.support) + heat * likelihood_bits(chain)
    for unit in range(len(is_exact)):
        is_exact[unit] = False
    for _ in range(_MOST_RECHECKS):
        leader = 0
        for unit in range(len(savings)):
            leader = unit if savings[unit] > savings[leader] else leader
        if is_exact[leader] or not savings[leader] > 0:
            return
        add_unit(chain, leader, False)
        savings[leader], is_exact[leader] = before - naming_bits(chain.support) - heat * likelihood_bits(chain), True
        drop_unit(chain, chain.state.n_units - 1, False)


@routine
def draw(proposals: Weighed, uniform: float, saving_of_nothing: float) -> tuple[int, float]:
    """A unit or `NOTHING`, with a chance in proportion to `2 ** max(saving, floor)`. Also returns that floor."""
    savings, weights = proposals.savings, proposals.weights
    highest, at = repeat(savings, saving_of_nothing), 0
    while at < len(savings):
        highest = maximum(load(savings, at), highest)
        at += WIDTH
    top = largest(highest)
    left = uniform * (_write_weights(savings, top, weights) + np.exp2(max(saving_of_nothing - top, -_RANGE)))
    for at in range(0, len(weights), WIDTH):
        together = total(load(weights, at))
        if left >= together:
            left -= together
            continue
        for unit in range(at, at + WIDTH):
            left -= weights[unit]
            if left < 0:
                return unit, np.float64(top - _RANGE)
    return NOTHING, np.float64(top - _RANGE)


@plain
def _write_weights(savings: Array, top: float, weights: Array) -> np.floating:
    summed = np.float32(0)
    for unit in range(len(savings)):
        weight = exp2(max(savings[unit] - top, -_RANGE)) if savings[unit] > -np.inf else np.float32(0)
        weights[unit] = weight
        summed += weight
    return summed
