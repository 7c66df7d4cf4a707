"""A Markov chain over supports, by parallel tempering.

A step drops one unit at random, or none, and draws a replacement, or none, by its posterior weight. That is a
Gibbs step on the pair of supports before and after the drop, with a Metropolis correction for inexact weights.
Replicas that count the likelihood's bits only in part cross the valleys between rival supports, and trade places.
"""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import inline, lanes_kernel, routine
from sparsuit._runtime.compiler.reference import by_reference
from sparsuit._runtime.compiler.rows import dot
from sparsuit._runtime.types import Array, Record
from sparsuit.pursuit.code_length import naming_bits
from sparsuit.pursuit.search.sampling.chain import (
    Chain,
    add_unit,
    drop_unit,
    likelihood_bits,
    noise_variance,
    refit,
    set_units,
)
from sparsuit.pursuit.search.sampling.orthant import orthant_bits, write_moments
from sparsuit.pursuit.search.sampling.proposals import NOTHING, Proposals, draw, price_units, weigh
from sparsuit.structures.support import can_drop

#: Coefficients are no smaller than the noise, which would hide them, and no larger than float64 can fit beside it.
LEAST_RIDGE, MOST_RIDGE = 1e-12, 1.0
REPLICA = np.dtype([("n_units", np.int64), ("ridge", np.float64), ("bits", np.float64)])
SUMS = np.dtype(
    [
        ("n_samples", np.int64),
        ("n_entries", np.int64),
        ("noise", np.float64),
        ("freedom", np.float64),  # the trace of the fit's hat matrix
        ("residual", np.float64),  # its energy
        ("bits", np.float64),
        ("fewest_bits", np.float64),
        ("n_best", np.int64),
    ]
)


class Ladder(NamedTuple):
    """A rung counts the likelihood's bits `heats[rung]` times. Those at 1 sample the posterior."""

    heats: Array
    at_rung: Array  # which replica
    replicas: Array
    units: Array  # of each replica
    n_steps: int  # in one visit to a rung
    thinning: int  # steps for each sample


class Tally(NamedTuple):
    means: Array  # summed over the samples, (n_channels, n_columns)
    squares: Array
    counts: Array  # of each unit
    sizes: Array  # of each sample's support
    features: Array  # of all the samples, end to end
    best: Array  # the units of the support with the fewest bits
    sums: Record


@lanes_kernel
def walk(
    chain: Chain, proposals: Proposals, ladder: Ladder, tally: Tally, uniforms: Array, n_rounds: int, records: bool
) -> None:
    """Visit every rung in each round. A visit needs `3 * n_steps + 5` random numbers."""
    chain, proposals = by_reference(chain), by_reference(proposals)
    ladder, tally = by_reference(ladder), by_reference(tally)
    heats, at_rung, used = ladder.heats, ladder.at_rung, 0
    set_units(chain, ladder.units[0, :0])
    price_units(chain, proposals, True)
    for _ in range(n_rounds):
        for rung in range(len(heats) - 1, -1, -1):
            _visit(chain, proposals, ladder, tally, rung, uniforms[used:], records and heats[rung] == 1)
            used += 3 * ladder.n_steps + 5
            if rung:  # from hot to cold, so that a good support can fall all the way in one round
                gap = ladder.replicas[at_rung[rung - 1]].bits - ladder.replicas[at_rung[rung]].bits
                if np.log2(uniforms[used - 1]) < (heats[rung - 1] - heats[rung]) * gap and heats[rung] < 1:
                    at_rung[rung - 1], at_rung[rung] = at_rung[rung], at_rung[rung - 1]


@inline
def _visit(
    chain: Chain, proposals: Proposals, ladder: Ladder, tally: Tally, rung: int, uniforms: Array, records: bool
) -> None:
    heat, replica, units = ladder.heats[rung], ladder.replicas[ladder.at_rung[rung]], ladder.units[ladder.at_rung[rung]]
    set_units(chain, units[: replica.n_units])
    if np.isnan(replica.bits):
        refit(chain, replica.ridge, False)
        replica.bits = likelihood_bits(chain)
    for at in range(0, 4, 2):
        _move_ridge(chain, replica, heat, uniforms[at], uniforms[at + 1])
    refit(chain, replica.ridge, True)

    for step in range(ladder.n_steps):
        replica.bits = _step(chain, proposals, heat, replica.bits, uniforms[4 + 3 * step :])
        bits = naming_bits(chain.support) + replica.bits
        if bits < tally.sums.fewest_bits:
            tally.sums.fewest_bits, tally.sums.n_best = bits, chain.state.n_units
            for i in range(chain.state.n_units):
                tally.best[i] = chain.units[i]
        if records and (step + 1) % ladder.thinning == 0:
            _record(chain, tally, bits)
    replica.n_units = chain.state.n_units
    for i in range(replica.n_units):
        units[i] = chain.units[i]


@inline
def _move_ridge(chain: Chain, replica: Record, heat: float, where: float, whether: float) -> None:
    """A Metropolis step in its logarithm, whose posterior deviation is about `sqrt(2 / n_coefficients)`."""
    reach = 4 * np.sqrt(2 / (heat * chain.fit.state.size * len(chain.fit.coef) + 1))
    ridge = replica.ridge * np.exp(reach * (2 * where - 1))
    if LEAST_RIDGE <= ridge <= MOST_RIDGE:
        refit(chain, ridge, False)
        bits = likelihood_bits(chain)
        if np.log2(whether) < heat * (replica.bits - bits):
            replica.ridge, replica.bits = ridge, bits


@routine
def _step(chain: Chain, proposals: Proposals, heat: float, bits: float, uniforms: Array) -> float:
    """From a support whose likelihood takes these bits, to the next. Returns its bits."""
    n_units, savings = chain.state.n_units, proposals.savings
    place = int(uniforms[0] * (n_units + 1))
    old = int(chain.units[place]) if place < n_units else NOTHING
    if old != NOTHING and not can_drop(chain.support, old):
        return bits
    # A support of k units leads to this pair with a chance of 1 / (k + 1).
    before = naming_bits(chain.support) + heat * bits + np.log2(n_units + 1)
    if old != NOTHING:
        drop_unit(chain, place, True)
    weigh(chain, proposals, heat)
    nothing = np.log2((chain.state.n_units + 2) / (chain.state.n_units + 1))
    new, floor = draw(proposals, uniforms[1], nothing)

    if new != NOTHING:
        add_unit(chain, new, True)
    if new == old:
        return bits
    new_bits = likelihood_bits(chain)
    after = naming_bits(chain.support) + heat * new_bits + np.log2(chain.state.n_units + 1)
    before += max(nothing if old == NOTHING else savings[old], floor)
    after += max(nothing if new == NOTHING else savings[new], floor)
    if np.log2(uniforms[2]) < before - after:
        return new_bits
    if new != NOTHING:
        drop_unit(chain, chain.state.n_units - 1, True)
    if old != NOTHING:
        add_unit(chain, old, True)
    return bits


@routine
def _record(chain: Chain, tally: Tally, bits: float) -> None:
    fit, orthant, sums, noise = chain.fit, chain.orthant, tally.sums, noise_variance(chain)
    size, n_channels, ridge = fit.state.size, len(fit.coef), fit.state.ridge
    if chain.state.positive:
        orthant_bits(orthant, fit, noise)
    else:
        write_moments(orthant, fit, noise)
    for channel in range(n_channels):
        means, variances = orthant.means[channel], orthant.variances[channel]
        for i in range(size):
            tally.means[channel, fit.support[i]] += means[i]
            tally.squares[channel, fit.support[i]] += means[i] ** 2 + variances[i]
            sums.freedom += (1 - ridge * variances[i] / noise) / n_channels
        sums.residual -= ridge * dot(fit.coef[channel], fit.coef[channel], size)
    for column in fit.support[:size]:
        if column < chain.dictionary.stride:
            tally.features[sums.n_entries] = column
            sums.n_entries += 1
    for unit in chain.units[: chain.state.n_units]:
        tally.counts[unit] += 1
    tally.sizes[sums.n_samples] = chain.support.totals.size
    sums.n_samples += 1
    sums.noise += noise
    sums.residual += fit.state.energy
    sums.bits += bits


@lanes_kernel
def weigh_neighbors(chain: Chain, proposals: Proposals, units: Array, ridge: float, savings: Array) -> None:
    """Put the chain at these units. Write the bits that each unit saves, with the others as they are."""
    chain, proposals = by_reference(chain), by_reference(proposals)
    set_units(chain, units[:0])
    price_units(chain, proposals, True)
    set_units(chain, units)
    refit(chain, ridge, True)
    weigh(chain, proposals, 1.0)
    for unit in range(len(savings)):
        savings[unit] = proposals.savings[unit]
    bits = naming_bits(chain.support) + likelihood_bits(chain)
    for place in range(len(units) - 1, -1, -1):  # a unit that is added again goes to the end
        drop_unit(chain, place, False)
        savings[units[place]] = naming_bits(chain.support) + likelihood_bits(chain) - bits
        add_unit(chain, units[place], False)
