"""The one code length: the bits that name a support, plus those of the signal given that support.

Every solver with no stopping rule keeps the fit with the fewest bits, and `2 ** -bits` is the weight of a
support in every Bayesian answer. By Kraft's inequality, noise is very unlikely to pay for a support.
"""

import math
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import inline, kernel
from sparsuit.structures.support import Support

#: A search that is this many bits behind its best stops if its steps look like noise; this many, if it is also long.
NOISE_BITS, PATIENCE_BITS = 8.0, 64.0
#: Long is twice the best size, and this share of the measurements, beyond which greedy steps seldom find a support.
LONG_SHARE = 1 / 3
#: The bits that a channel of noise gives any column, on average.
CHANCE_BITS = 0.5 / math.log(2)
#: The best of a few dozen neighbors gains about this much more than it costs to name, by luck.
LUCK_BITS = 2.0
# A model's path goes on for at least these steps past its best, and while it is within these bits.
_SPARE_STEPS, _CLEARLY_BEHIND = 3, 12.0
# `log2 n!`, since a small search would spend a tenth of its time on computing it.
_FACTORIAL_BITS = np.array([math.lgamma(n + 1) / math.log(2) for n in range(1100)])


class Stage(NamedTuple):
    """A fit on a search's path."""

    size: int
    n_columns: int
    residual_share: float


@kernel
def support_bits(bits_in_order: float, n_pieces: int, n_places: int) -> float:
    """Bits for a support of g pieces (features, groups or connected regions), each at one of P places.

    `bits_in_order` names the pieces one after another. Their order says nothing and no place repeats, so
    `log2(P^g / C(P, g))` comes off. Their number takes `2 log2(g + 1)`. A code with no places is complete as it is.
    """
    if n_places == 0:
        return bits_in_order
    return (
        bits_in_order - n_pieces * math.log2(n_places) + choice_bits(n_places, n_pieces) + 2 * math.log2(n_pieces + 1)
    )


@kernel
def choice_bits(n: int, k: int) -> float:
    """`log2 C(n, k)`."""
    return _factorial_bits(n) - _factorial_bits(k) - _factorial_bits(n - k)


@kernel
def _factorial_bits(n: int) -> float:
    """`log2 n!`."""
    return _FACTORIAL_BITS[n] if 0 <= n < len(_FACTORIAL_BITS) else math.lgamma(n + 1) / math.log(2)


@kernel
def region_bits(bits_in_order: float, size: int, n_pieces: int, n_cut: int, n_places: int) -> float:
    """`support_bits` on a graph, where long runs and round blobs have a shorter code. One bit says which is used.

    That code names a node of each piece, and then says of each edge outward whether it leads to another node or
    is cut. The chance of a cut is learned. Nearly any node of a piece could have been named, which is taken off.
    """
    if n_pieces == 0:
        return 0.0
    n_edges = size - n_pieces + n_cut
    starts = n_pieces * (math.log2(n_places) - max(math.log2(size / n_pieces) - 1, 0))
    growing = starts + choice_bits(n_edges, n_cut) + math.log2(n_edges + 1)
    return support_bits(min(bits_in_order, growing) + 1, n_pieces, n_places)


@kernel
def prior_bits(bits_in_order: float, size: int, n_pieces: int, n_cut: int, n_places: int, grows_freely: bool) -> float:
    """The bits that name a support with these totals, under any structure."""
    if grows_freely:
        return region_bits(bits_in_order, size, n_pieces, n_cut, n_places)
    return support_bits(bits_in_order, n_pieces, n_places)


@inline
def naming_bits(support: Support) -> float:
    totals, costs = support.totals, support.costs
    return prior_bits(totals.bits, totals.size, totals.n_pieces, totals.n_cut, costs.n_places, costs.grows_freely)


@inline
def next_piece_bits(support: Support) -> float:
    """What one more piece would add to `support_bits`, beyond its own price."""
    n_pieces, n_places = support.totals.n_pieces, support.costs.n_places
    if n_pieces >= n_places:
        return 0.0
    return support_bits(0.0, n_pieces + 1, n_places) - support_bits(0.0, n_pieces, n_places)


@kernel
def scattered_bits(size: int, n_atoms: int) -> float:
    """`support_bits` where each atom is a piece."""
    return support_bits(size * math.log2(n_atoms), size, n_atoms)


@kernel
def data_bits(residual_share: float, n_columns: int, n_measurements: int, n_channels: int) -> float:
    """Bits for a signal given a support, beyond those that it takes with none.

    The code is Gaussian, with one variance inside the support's span and a smaller one outside.
    `residual_share` is the part of the signal's energy that lies outside.
    """
    outside = n_measurements - n_columns
    if n_columns == 0 or outside <= 0:
        return 0.0
    noise = max(residual_share, 1e-32) * n_measurements / outside
    signal = (1 - residual_share) * n_measurements / n_columns
    ratio_bits = 0.5 * math.log2(n_measurements)
    if signal <= noise:
        return ratio_bits
    return 0.5 * n_channels * (outside * math.log2(noise) + n_columns * math.log2(signal)) + ratio_bits


@kernel
def ridge_bits(
    energy: float, signal_energy: float, volume: float, n_measurements: int, n_channels: int, noise: float
) -> float:
    """The same code for columns that need not be orthogonal, where the coefficients share one Gaussian.

    `energy` is the least of `|y - A x|^2 + ridge |x|^2`, and `volume` is `log2 det(I + A'A / ridge)`. A `noise`
    variance of 0 is unknown, and integrated out. For orthogonal columns at the best ridge, this is `data_bits`.
    """
    if noise:
        return 0.5 * n_channels * volume + (energy - signal_energy) / (2 * math.log(2) * noise)
    return 0.5 * n_channels * (volume + n_measurements * math.log2(max(energy / signal_energy, 1e-32)))


@kernel
def is_hopeless(best: Stage, now: Stage, behind: float, spent: float, n_measurements: int, n_channels: int) -> bool:
    """Whether to stop a search that is `behind` its best by these bits, and has `spent` these to name more features.

    Many weak features lose bits for long before they pay. Unlike noise, they gain on the residual about as much as
    they cost to name. The more that is explained already, the more they must gain beyond that, and the less
    slack they get.
    """
    if behind <= NOISE_BITS:
        return False
    gained = 0.5 * n_channels * (n_measurements - best.n_columns) * math.log2(best.residual_share / now.residual_share)
    expected = CHANCE_BITS * (n_channels - 1) + min(-0.5 * math.log2(best.residual_share), LUCK_BITS)
    slack = NOISE_BITS + PATIENCE_BITS * math.sqrt(best.residual_share)
    if spent + expected * (now.n_columns - best.n_columns) - gained > slack:
        return True
    return is_far_behind(best, now, behind) and now.n_columns > LONG_SHARE * n_measurements


@kernel
def is_far_behind(best: Stage, now: Stage, behind: float) -> bool:
    """A pursuit with no backward steps waits for this too, since under alike columns its gains can look like noise."""
    return behind > PATIENCE_BITS and now.size > 2 * best.size


@kernel
def is_overdue(step: int, best_step: int, behind: float) -> bool:
    """`is_hopeless` for a model's own code length, where each step is a fit and there is no residual to go by."""
    has_waited = step >= 1.5 * best_step + _SPARE_STEPS
    return (has_waited and behind > _CLEARLY_BEHIND) or step > 2 * best_step + 4 * _SPARE_STEPS


@kernel
def exact_share(precision: float) -> float:
    """The share of a signal's energy that rounding alone can leave, in data of this precision."""
    return max(4 * precision, 2e-14) ** 2
