"""A ridge regression on some columns of a Gram matrix G, and what each other column would add to it.

With S the members and H the inverse of `(G + ridge I)[S, S]`, the fit keeps `rows = H (G + ridge I)[S, :]`. That is
the sweep operator (Goodnight, 1979): any add, drop or swap is weighed without changing the fit.
"""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import inline, plain, routine
from sparsuit._runtime.compiler.lanes import load, padded_zeros, store, width
from sparsuit._runtime.compiler.rows import add_scaled, combine, fill, set_scaled
from sparsuit._runtime.types import Array, Record
from sparsuit.pursuit.code_length import ridge_bits

_STATE = np.dtype(
    [
        ("n_values", np.float64),  # in each channel, as the code length counts them
        ("anchor", np.float64),  # the energy at which a loss's quadratic model is exact
        ("stiffness", np.float64),  # bits for the square of any energy above that
        ("first_kept", np.int64),  # the columns from here to `n_columns` are always members
        ("n_columns", np.int64),
        ("kept_ridge", np.float64),
        ("level", np.int64),
        ("ridge", np.float64),
        ("size", np.int64),
        ("energy", np.float64),  # the least of `|y - X b|^2 + ridge |b|^2`
        ("volume", np.float64),  # `log2 det(I + G[S, S] / ridge)`
        ("work", np.float64),  # multiply-adds so far, roughly
    ]
)
#: An energy that is found by subtraction is only known to this share of the signal's.
ROUNDING = 1e-13
# Dropping a member with less than this share of its energy outside the others' span cancels too many digits.
_DEPENDENT = 1e-4
# Weighing one move, with its logarithms and its prior, takes as long as this many multiply-adds.
_OVERHEAD = 2000


class Levels(NamedTuple):
    """The same regression, whitened for each strength of the background. Columns are padded to whole lanes."""

    grams: Array  # (n_levels, n_columns, n_columns)
    products: Array  # of the signal with each column, (n_levels, n_channels, n_columns)
    energies: Array  # of the signal
    bits: Array  # to name the strength, and for the volume of its covariance
    information: Array  # a typical column's squared norm


class Regression(NamedTuple):
    levels: Levels
    members: Array
    place_of: Array  # each column's among the members, or -1
    rows: Array
    inverse: Array
    coef: Array  # (n_channels, n_members)
    correlations: Array  # of each column with the residual, (n_channels, n_columns)
    distances: Array  # each column's squared distance from the members' span, with the ridge
    in_order: Array  # 0, 1, 2 and so on
    scratch: Array  # two rows
    small: Array  # scratch: a matrix, and below it right-hand sides
    state: Record


def make_regression(levels: Levels) -> Regression:
    _, n_channels, n_columns = levels.products.shape
    square = padded_zeros((3, n_columns + n_channels, n_columns))
    by_column = padded_zeros((2 * n_channels + 3, n_columns))
    return Regression(
        levels,
        np.zeros(n_columns, np.int32),
        np.full(n_columns, -1, np.int32),
        square[0],
        square[1],
        by_column[:n_channels],
        by_column[n_channels:-3],
        by_column[-3],
        np.arange(n_columns, dtype=np.int32),
        by_column[-2:],
        square[2],
        np.zeros(1, _STATE)[0],
    )


@inline
def stiffening(energy: float, anchor: float, stiffness: float) -> float:
    return stiffness * max(energy - anchor, 0.0) ** 2


@routine
def data_bits(fit: Regression, level: int, energy: float, volume: float) -> float:
    """Minus the log marginal likelihood, and the bits of the level."""
    state, whole = fit.state, fit.levels.energies[0]
    bits = ridge_bits(
        max(energy, ROUNDING * fit.levels.energies[level]), whole, volume, state.n_values, len(fit.coef), 0.0
    )
    return fit.levels.bits[level] + bits + stiffening(energy, state.anchor, state.stiffness)


@inline
def bits_after(fit: Regression, rise: float, growth: float) -> float:
    """`data_bits` once the energy has risen by this much, and the volume grown."""
    return data_bits(fit, fit.state.level, fit.state.energy + rise, fit.state.volume + growth)


@inline
def noise_variance(fit: Regression) -> float:
    """Its posterior mean."""
    return max(fit.state.energy, ROUNDING * fit.levels.energies[fit.state.level]) / max(
        fit.state.n_values * len(fit.coef) - 2, 1.0
    )


@inline
def _ridge_of(fit: Regression, column: int, ridge: float) -> float:
    return fit.state.kept_ridge if column >= fit.state.first_kept else ridge


@routine
def rebuild(fit: Regression, level: int, ridge: float) -> None:
    """Fit the same members afresh, at this level and ridge."""
    state, size, gram = fit.state, fit.state.size, fit.levels.grams[level]
    state.level, state.ridge, state.size, state.energy, state.volume = level, ridge, 0, fit.levels.energies[level], 0
    for column in range(len(fit.distances)):
        fit.distances[column], fit.place_of[column] = gram[column, column] + _ridge_of(fit, column, ridge), -1
    for channel in range(len(fit.coef)):
        set_scaled(fit.correlations[channel], fit.levels.products[level, channel], 1.0, len(fit.distances))
    for place in range(size):
        add(fit, fit.members[place])


@routine
def add(fit: Regression, column: int) -> None:
    state, size, n_columns = fit.state, fit.state.size, len(fit.distances)
    own, ridge = fit.levels.grams[state.level, column], _ridge_of(fit, column, fit.state.ridge)
    distance, weights, new = max(fit.distances[column], ridge), fit.scratch[0], fit.scratch[1]
    for i in range(size):
        weights[i] = -own[fit.members[i]]
    combine(fit.rows, fit.in_order[:size], weights, new)
    add_scaled(new, own, 1.0, n_columns)
    new[column] += ridge
    set_scaled(fit.rows[size], new, 1 / distance, n_columns)

    fill(weights, 0)
    for i in range(size):
        weights[i] = fit.rows[i, column]
    weights[size] = -1
    fill(fit.inverse[size], 0)
    for i in range(size + 1):
        fit.inverse[i, size] = 0
        add_scaled(fit.inverse[i], weights, weights[i] / distance, size + 1)
    for i in range(size):
        add_scaled(fit.rows[i], fit.rows[size], -weights[i], n_columns)
    for channel in range(len(fit.coef)):
        coef = fit.correlations[channel, column] / distance
        fit.coef[channel, size] = 0
        add_scaled(fit.coef[channel], weights, -coef, size + 1)
        add_scaled(fit.correlations[channel], new, -coef, n_columns)
        state.energy -= coef * coef * distance
    _add_squares(fit.distances, new, -1 / distance)
    fit.members[size], fit.place_of[column] = column, size
    state.size, state.volume = size + 1, state.volume + np.log2(distance / ridge)
    state.work += (2 * size + len(fit.coef)) * n_columns


@routine
def drop(fit: Regression, column: int) -> None:
    """The last member takes its place."""
    state, place, last, n_columns = fit.state, fit.place_of[column], fit.state.size - 1, len(fit.distances)
    row, weights = fit.rows[place], fit.inverse[place]
    distance = 1 / weights[place]
    for i in range(last + 1):
        if i != place:
            add_scaled(fit.rows[i], row, -weights[i] * distance, n_columns)
            add_scaled(fit.inverse[i], weights, -weights[i] * distance, last + 1)
    for channel in range(len(fit.coef)):
        coef = fit.coef[channel, place]
        add_scaled(fit.coef[channel], weights, -coef * distance, last + 1)
        add_scaled(fit.correlations[channel], row, coef * distance, n_columns)
        fit.coef[channel, place] = fit.coef[channel, last]
        state.energy += coef * coef * distance
    _add_squares(fit.distances, row, distance)

    set_scaled(row, fit.rows[last], 1.0, n_columns)
    set_scaled(weights, fit.inverse[last], 1.0, last + 1)
    for i in range(last):
        fit.inverse[i, place] = fit.inverse[i, last]
    fit.members[place], fit.place_of[fit.members[last]] = fit.members[last], place
    fit.place_of[column] = -1
    state.size, state.volume = last, state.volume - np.log2(distance / state.ridge)
    state.work += (last + len(fit.coef)) * n_columns
    if distance < _DEPENDENT * fit.levels.grams[state.level, column, column]:
        rebuild(fit, state.level, state.ridge)


@inline
def _add_squares(out: Array, values: Array, weight: float) -> None:
    at = 0
    while at < len(out):
        store(out, at, load(out, at) + load(values, at) * load(values, at) * weight)
        at += width(out)


@routine
def bits_with(fit: Regression, columns: Array) -> float:
    """`data_bits` if these columns joined."""
    state, small, count = fit.state, fit.small, len(columns)
    gram, links, weights = fit.levels.grams[state.level], fit.scratch[0], fit.scratch[1]
    for a in range(count):
        for b in range(a + 1):
            small[a, b] = gram[columns[a], columns[b]] + state.ridge * (a == b)
        for channel in range(len(fit.coef)):
            small[count + channel, a] = fit.correlations[channel, columns[a]]
    for i in range(state.size):
        for a in range(count):
            links[a], weights[a] = gram[fit.members[i], columns[a]], fit.rows[i, columns[a]]
        for a in range(count):
            add_scaled(small[a], weights, -links[a], a + 1)
    explained, volume = _factor(small, count, len(fit.coef), state.ridge)
    state.work += count * count * (state.size + count) + _OVERHEAD
    return bits_after(fit, -explained, volume - count * np.log2(state.ridge))


@routine
def bits_without(fit: Regression, columns: Array) -> float:
    """`data_bits` if these members left."""
    small, count = fit.small, len(columns)
    for a in range(count):
        place = fit.place_of[columns[a]]
        for b in range(a + 1):
            small[a, b] = fit.inverse[place, fit.place_of[columns[b]]]
        for channel in range(len(fit.coef)):
            small[count + channel, a] = fit.coef[channel, place]
    lost, volume = _factor(small, count, len(fit.coef), 1e-300)
    fit.state.work += count**3 + _OVERHEAD
    return bits_after(fit, lost, volume + count * np.log2(fit.state.ridge))


@routine
def bits_at(fit: Regression, level: int, ridge: float) -> float:
    """`data_bits` of the same members, at another level and ridge."""
    small, size, gram = fit.small, fit.state.size, fit.levels.grams[level]
    for a in range(size):
        column = fit.members[a]
        for b in range(a + 1):
            small[a, b] = gram[column, fit.members[b]]
        small[a, a] += _ridge_of(fit, column, ridge)
        for channel in range(len(fit.coef)):
            small[size + channel, a] = fit.levels.products[level, channel, column]
    explained, volume = _factor(small, size, len(fit.coef), min(ridge, fit.state.kept_ridge))
    n_kept = fit.state.n_columns - fit.state.first_kept
    ridges = (size - n_kept) * np.log2(ridge) + n_kept * np.log2(fit.state.kept_ridge)
    fit.state.work += size**3 / 3
    return data_bits(fit, level, fit.levels.energies[level] - explained, volume - ridges)


@plain
def _factor(small: Array, count: int, n_sides: int, least_pivot: float) -> tuple[float, float]:
    """By Cholesky's method, in place: the sum of `b' M^-1 b` over the right-hand sides b, and `log2 det M`."""
    quadratic = volume = 0.0
    for a in range(count + n_sides):
        row = small[a]
        for b in range(min(a + 1, count)):
            above, rest = small[b], row[b]
            for i in range(b):
                rest -= row[i] * above[i]
            if a == b:
                row[b] = 1 / np.sqrt(max(rest, least_pivot))
                volume -= 2 * np.log2(row[b])
            else:
                row[b] = rest * above[b]
                quadratic += row[b] ** 2 if a >= count else 0.0
    return quadratic, volume
