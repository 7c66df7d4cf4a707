"""The sampler's state, and the weights of its moves.

It works on a *pool* of features, known by their places in it. The first ones are *singles*, which have one column
each, at that same place. The others, such as factors, move only as blocks.
"""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import inline, plain, routine
from sparsuit._runtime.compiler.lanes import padded_zeros
from sparsuit._runtime.compiler.powers import exp2, log2
from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array, Record
from sparsuit.selection.gibbs.prior import Prior, naming, write_prices
from sparsuit.selection.gibbs.regression import Regression, bits_after, stiffening

#: The prior variance of a coefficient is `least_variance * STEP ** step`, in squared standard errors.
STEP = 2**0.5
NO_MEMBER = -1
_STATE = np.dtype(
    [
        ("n_singles", np.int64),
        ("least_variance", np.float64),
        ("usual_variance", np.float64),  # at which a coefficient is as large as the noise
        ("most_steps", np.int64),
        ("step", np.int64),
        ("heat", np.float64),  # how many times the bits count: 1 samples the posterior, and far more descends
        ("seed", np.uint64),
    ]
)
# Weighing a single takes as long as this many multiply-adds.
_OVERHEAD = 40
# One less a smaller share loses its digits in float32, so its logarithm is a series.
_SMALL = np.float32(2e-3)
# Beyond these bits, odds are certainty to float32.
_CERTAIN = np.float32(60)


class Chain(NamedTuple):
    fit: Regression
    prior: Prior
    features: Array  # of the pool
    columns: Sets  # of each of them
    blocks: Sets  # of places in the pool, which join and leave together
    block_groups: Array  # the group that each block activates, or -1
    prices: Array  # these four are scratch, for the singles
    savings: Array
    weights: Array
    gains: Array
    listed: Array  # scratch: a list of columns
    state: Record


def make_chain(
    fit: Regression, prior: Prior, features: Array, columns: Sets, blocks: Sets, block_groups: Array, n_singles: int
) -> Chain:
    prices, savings, weights = padded_zeros((3, n_singles), np.float32)
    savings[:] = -np.inf
    state = np.zeros(1, _STATE)[0]
    state["n_singles"] = n_singles
    gains, listed = np.zeros(n_singles), np.zeros(len(fit.members), np.int32)
    return Chain(fit, prior, features, columns, blocks, block_groups, prices, savings, weights, gains, listed, state)


@inline
def uniform(chain: Chain) -> float:
    """Between 0 and 1, by SplitMix64. numba's own generator belongs to the user."""
    chain.state.seed += np.uint64(0x9E3779B97F4A7C15)
    mixed = chain.state.seed
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.float64((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(12)) + 0.5) / 2.0**52


@inline
def metropolis(chain: Chain, saving: float) -> bool:
    """True with the chance `min(2 ** saving, 1)`."""
    return np.log2(uniform(chain)) < chain.state.heat * saving


@inline
def gibbs(chain: Chain, saving: float) -> bool:
    """True with the odds `2 ** saving`."""
    return uniform(chain) * (1 + np.exp2(-chain.state.heat * saving)) < 1


@inline
def variance_at(chain: Chain, step: int) -> float:
    return chain.state.least_variance * STEP**step


@inline
def ridge_at(chain: Chain, level: int, step: int) -> float:
    """A level's Gram matrix is found by subtraction, so its rounding is that of the first."""
    information = chain.fit.levels.information
    return max(
        information[level] / variance_at(chain, step), information[0] / variance_at(chain, chain.state.most_steps)
    )


@inline
def variance_bits(chain: Chain, step: int) -> float:
    """Its logarithm is uniform until a coefficient is as large as the noise, and then falls off as a Cauchy's does."""
    return 0.5 * max(np.log2(variance_at(chain, step) / chain.state.usual_variance), 0.0)


@inline
def total_bits(chain: Chain) -> float:
    return naming(chain.prior) + bits_after(chain.fit, 0.0, 0.0) + variance_bits(chain, chain.state.step)


@routine
def weigh(chain: Chain, member: int) -> None:
    """Write the bits that each single would save, times the heat, by joining in place of a member, or of none.

    The prior must be without that member already.
    """
    fit, state, n_singles = chain.fit, chain.fit.state, chain.state.n_singles
    write_prices(chain.prior, chain.features[:n_singles], chain.prices)
    place, distance, energy = 0, 0.0, state.energy
    if member != NO_MEMBER:
        place = fit.place_of[member]
        distance = 1 / fit.inverse[place, place]
        for channel in range(len(fit.coef)):
            energy += distance * fit.coef[channel, place] ** 2
    _write_savings(chain, place, distance, energy)
    state.work += (len(fit.coef) + _OVERHEAD) * n_singles


@plain
def _write_savings(chain: Chain, place: int, distance: float, energy: float) -> None:
    """The change in `ridge_bits`, less the price. `distance` is that of the member at `place`, or 0 if it stays."""
    fit, state, gains, savings, prices = chain.fit, chain.fit.state, chain.gains, chain.savings, chain.prices
    row, distances, n_channels = fit.rows[place], fit.distances, len(fit.coef)
    gains[:] = 0
    for channel in range(n_channels):
        correlations, shift = fit.correlations[channel], distance * fit.coef[channel, place]
        for j in range(len(gains)):
            gains[j] += (correlations[j] + shift * row[j]) ** 2

    ridge, anchor, stiffness, heat = state.ridge, state.anchor, state.stiffness, np.float32(chain.state.heat)
    by_log, by_volume = np.float32(0.5 * n_channels * state.n_values), np.float32(0.5 * n_channels)
    before, per_ridge, per_energy = stiffening(energy, anchor, stiffness), 1 / ridge, 1 / energy
    for j in range(len(gains)):
        outside = max(distances[j] + distance * row[j] ** 2, ridge)
        gain = gains[j] / outside
        left, share = energy - gain, np.float32(gain * per_energy)
        fitting = np.float32(before - stiffening(left, anchor, stiffness))
        series = share * (np.float32(1) + share / np.float32(2)) * np.float32(1 / np.log(2))
        fitting += by_log * (series if share < _SMALL else -log2(np.float32(max(left * per_energy, 1e-13))))
        savings[j] = heat * (fitting - by_volume * log2(np.float32(outside * per_ridge)) - prices[j])


@plain
def write_hazards(savings: Array, hazards: Array) -> None:
    """Minus the log of the chance that each single stays out."""
    for j in range(len(savings)):
        hazards[j] = log2(np.float32(1) + exp2(max(min(savings[j], _CERTAIN), -_CERTAIN)))
