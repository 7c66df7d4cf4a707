"""A least-squares fit in float64 that gains or loses one column at a time.

Row i of `basis` holds the weights that combine the support's columns into the i-th vector of an
orthonormal basis of their span. It is the inverse of the Cholesky factor, so nothing is solved.
Every change moves the residual along one unit vector: `direction` holds its weights, and `shift`
how far each channel moved.
"""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import inline, routine, view
from sparsuit._runtime.compiler.lanes import load, padded_zeros, repeat, store, total, width
from sparsuit._runtime.compiler.reference import by_reference
from sparsuit._runtime.compiler.rows import add_row, add_scaled, combine, dot, fill, row_dot, set_scaled
from sparsuit._runtime.types import Array, Record
from sparsuit.pursuit.dictionary import Dictionary

_STATE = np.dtype(
    [
        ("size", np.int64),
        ("energy", np.float64),  # of the residual, over all channels
        ("trusted_down_to", np.float64),  # below this, `energy` has lost too much to cancellation
        ("ridge", np.float64),
        ("dependence", np.float64),  # a squared sine below this counts as zero
        ("length", np.float64),  # the last probed column's squared norm
        ("distance", np.float64),  # and its squared distance from the support's span
        ("is_skewed", np.bool_),  # whether cancellation may have left the last basis vector not quite orthogonal
        ("spread", np.float64),  # the squared size of the terms that cancelled to give that distance
    ],
    align=True,
)
#: The fit is refined whenever it may have lost this factor of float64's precision.
MAX_LOSS = 1e5
# A basis vector's weights reach 1e7, so a squared sine found by subtraction can be 1e-9 when it should be 0.
_DOUBTFUL = 1e-7
_NO_MASK = np.zeros((1, 0))


class Fit(NamedTuple):
    signal: Array  # (n_channels, n_measurements); zero where not observed
    mask: Array  # 1 where observed; empty if all is
    support: Array
    lengths: Array  # the squared norm of each support column
    basis: Array
    coef: Array  # (n_channels, capacity)
    direction: Array
    shift: Array
    cross: Array  # scratch: inner products with the support
    correction: Array  # scratch: a change to the coefficients
    vector: Array  # scratch: one entry a measurement
    state: Record


def make_fits(n_fits: int, signal: Array, mask: Array, capacity: int, *, precision: float, ridge: float = 0.0) -> Fit:
    """Memory for fits of up to `capacity` columns, stacked along a first axis.

    `precision` is the machine epsilon of the user's data.
    """
    _, n_channels, n_rows = signal.shape
    state = np.zeros(n_fits, _STATE)
    state["ridge"], state["dependence"] = ridge, max(2e-14, (8 * precision) ** 2)
    lengths, direction, cross, correction = padded_zeros((4, n_fits, capacity))
    return Fit(
        signal,
        mask,
        np.zeros((n_fits, capacity), np.int32),
        lengths,
        padded_zeros((n_fits, capacity, capacity)),
        padded_zeros((n_fits, n_channels, capacity)),
        direction,
        np.zeros((n_fits, n_channels)),
        cross,
        correction,
        padded_zeros((n_fits, n_rows)),
        state,
    )


def make_fit(signal: Array, capacity: int, precision: float, ridge: float = 0.0) -> Fit:
    """Memory for one fit of a padded signal, with every measurement observed."""
    fits = make_fits(1, signal[None], _NO_MASK, capacity, precision=precision, ridge=ridge)
    return Fit(*[field[0] for field in fits])


@view
def fit_at(fits: Fit, row: int, slot: int) -> Fit:
    """The fit of the signal in `row`, on the memory of `slot`."""
    fit = Fit(
        fits.signal[row],
        fits.mask[row],
        fits.support[slot],
        fits.lengths[slot],
        fits.basis[slot],
        fits.coef[slot],
        fits.direction[slot],
        fits.shift[slot],
        fits.cross[slot],
        fits.correction[slot],
        fits.vector[slot],
        fits.state[slot],
    )
    return by_reference(fit)


@inline
def reset(fit: Fit, energy: float) -> None:
    """Empty the support, for a signal of this energy."""
    fit.state.size = 0
    fit.state.energy = energy
    fit.state.trusted_down_to = energy / MAX_LOSS
    for channel in range(len(fit.coef)):
        fill(fit.coef[channel], 0)


@inline
def probe(dictionary: Dictionary, fit: Fit, column: int) -> float:
    """The column's squared correlation with the residual; 0 if it depends on the support.

    It leaves what `append` needs in the fit, and each channel's correlation in `shift`.
    """
    state, size, cross, direction = fit.state, fit.state.size, fit.cross, fit.direction
    if dictionary.has_exact_gram:
        products = dictionary.gram[column]
        for i in range(size):
            cross[i] = products[fit.support[i]]
        length = products[column]
    else:
        length = _cross_products(dictionary, fit, column)

    state.length = length + state.ridge
    state.distance = state.length - _project(fit.basis, size, cross, direction)
    state.spread = state.length + weighted_energy(direction, fit.lengths, size)
    if state.distance < _DOUBTFUL * state.length and is_independent(fit):
        state.distance = _measured_distance(dictionary, fit, column)

    energy = 0.0
    for channel in range(len(fit.signal)):
        correlation = row_dot(dictionary.columns, column, fit.signal[channel])
        correlation -= dot(fit.coef[channel], cross, size)
        fit.shift[channel] = correlation
        energy += correlation * correlation
    return energy if is_independent(fit) else 0.0


@inline
def _project(basis: Array, size: int, cross: Array, out: Array) -> float:
    """Project a vector on the span, given its `cross` products: its energy there, and minus its weights."""
    fill(out, 0)
    energy, i = 0.0, 0
    while i + 4 <= size:  # four rows end in the same lanes, and can share one pass over `out`
        a, b, c, d = basis[i], basis[i + 1], basis[i + 2], basis[i + 3]
        on_a = on_b = on_c = on_d = repeat(out, 0)
        at = 0
        while at <= i:
            products = load(cross, at)
            on_a, on_b = on_a + load(a, at) * products, on_b + load(b, at) * products
            on_c, on_d = on_c + load(c, at) * products, on_d + load(d, at) * products
            at += width(out)
        x, y, z, w = total(on_a), total(on_b), total(on_c), total(on_d)
        at = 0
        while at <= i:
            store(out, at, load(out, at) - (load(a, at) * x + load(b, at) * y + load(c, at) * z + load(d, at) * w))
            at += width(out)
        energy += x * x + y * y + z * z + w * w
        i += 4
    while i < size:
        along = dot(basis[i], cross, i + 1)
        add_scaled(out, basis[i], -along, i + 1)
        energy += along * along
        i += 1
    return energy


@routine
def _measured_distance(dictionary: Dictionary, fit: Fit, column: int) -> float:
    """The probed column's squared distance from the span, from the difference itself."""
    size, weights, vector = fit.state.size, fit.direction, fit.vector
    write_combination(dictionary, fit, weights, size)
    add_row(dictionary.columns, column, 1.0, vector)
    _hide_unobserved(fit)
    return dot(vector, vector, len(vector)) + fit.state.ridge * (1 + dot(weights, weights, size))


@inline
def is_independent(fit: Fit) -> bool:
    """Whether the last probed column lies outside the support's span, beyond rounding."""
    return fit.state.distance > fit.state.dependence * fit.state.spread


@inline
def append(fit: Fit, column: int) -> None:
    """Add the column that was probed last."""
    state, size = fit.state, fit.state.size
    scale = 1 / np.sqrt(state.distance)
    set_scaled(fit.direction, fit.direction, scale, size)
    set_scaled(fit.basis[size], fit.direction, 1.0, size + 1)
    fit.direction[size] = fit.basis[size, size] = scale
    fit.support[size], fit.lengths[size] = column, state.length
    state.size = size + 1
    for channel in range(len(fit.coef)):
        fit.shift[channel] *= scale
        add_scaled(fit.coef[channel], fit.direction, fit.shift[channel], size + 1)
        state.energy -= fit.shift[channel] ** 2
    if state.spread > MAX_LOSS * state.distance:
        state.trusted_down_to, state.is_skewed = np.inf, True


@routine
def drop(fit: Fit, position: int) -> None:
    """Remove a column. It moves to `support[size]`, since `direction` still involves it."""
    last, basis, direction = fit.state.size - 1, fit.basis, fit.direction
    # Rotate the basis until one vector alone uses the column. That vector leaves with it.
    fill(direction, 0)
    set_scaled(direction, basis[position], 1.0, position + 1)
    for i in range(position, last):
        pivot = np.hypot(direction[position], basis[i + 1, position])
        cosine, sine = direction[position] / pivot, basis[i + 1, position] / pivot
        for j in range(i + 2):
            kept = cosine * basis[i + 1, j] - sine * direction[j]
            direction[j] = cosine * direction[j] + sine * basis[i + 1, j]
            if j != position:
                basis[i, j - (j > position)] = kept
    move_to_end(direction, position, last)
    move_to_end(fit.lengths, position, last)
    move_to_end(fit.support, position, last)
    for channel in range(len(fit.coef)):
        coef = fit.coef[channel]
        move_to_end(coef, position, last)
        fit.shift[channel] = -coef[last] / direction[last]
        add_scaled(coef, direction, fit.shift[channel], last + 1)
        coef[last] = 0
        fit.state.energy += fit.shift[channel] ** 2
    fit.state.size = last
    is_cancelled = direction[last] ** 2 * fit.lengths[last] > MAX_LOSS
    fit.state.trusted_down_to = np.inf if is_cancelled else max(fit.state.trusted_down_to, fit.state.energy / MAX_LOSS)


@routine
def add_feature(dictionary: Dictionary, fit: Fit, feature: int, most: int) -> bool:
    """Append those of its columns that are independent, up to a size of `most`. False if memory ran out."""
    for column in range(feature, len(dictionary.norms), dictionary.stride):
        if fit.state.size < most and position_of(fit, column) < 0:
            probe(dictionary, fit, column)
            if is_independent(fit) and fit.state.size == len(fit.support):
                return False
            if is_independent(fit):
                append(fit, column)
                keep_accurate(dictionary, fit)
    return True


@routine
def drop_feature(dictionary: Dictionary, fit: Fit, feature: int) -> None:
    for column in range(len(dictionary.norms) - dictionary.stride + feature, -1, -dictionary.stride):
        position = position_of(fit, column)
        if position >= 0:
            drop(fit, position)
            keep_accurate(dictionary, fit)


@inline
def position_of(fit: Fit, column: int) -> int:
    """Its place in the support, or -1."""
    position = fit.state.size - 1
    while position >= 0 and fit.support[position] != column:
        position -= 1
    return position


@routine
def write_inverse_diagonal(fit: Fit, out: Array) -> None:
    """The diagonal of the inverse of the support's Gram matrix: each coefficient's variance, over the noise's."""
    fill(out, 0)
    for i in range(fit.state.size):
        row, at = fit.basis[i], 0
        while at <= i:
            store(out, at, load(out, at) + load(row, at) * load(row, at))
            at += width(out)


@inline
def move_to_end(values: Array, position: int, last: int) -> None:
    moved = values[position]
    for i in range(position, last):
        values[i] = values[i + 1]
    values[last] = moved


@inline
def keep_accurate(dictionary: Dictionary, fit: Fit) -> None:
    """Refine the fit if cancellation or ill-conditioning may have cost it digits."""
    if fit.state.energy < fit.state.trusted_down_to:
        _refine(dictionary, fit)


@routine
def _refine(dictionary: Dictionary, fit: Fit) -> None:
    """One step of iterative refinement, from the residual itself."""
    state, size = fit.state, fit.state.size
    if state.is_skewed:
        _orthogonalise_last(dictionary, fit)
    energy = 0.0
    for channel in range(len(fit.signal)):
        write_residual(dictionary, fit, channel)
        coef, residual = fit.coef[channel], fit.vector
        energy += dot(residual, residual, len(residual)) + state.ridge * dot(coef, coef, size)
        for i in range(size):
            fit.cross[i] = row_dot(dictionary.columns, fit.support[i], residual) - state.ridge * coef[i]
        energy -= _project(fit.basis, size, fit.cross, fit.correction)
        add_scaled(coef, fit.correction, -1.0, size)
    state.energy = max(energy, 0.0)
    state.trusted_down_to = state.energy / MAX_LOSS


@routine
def _orthogonalise_last(dictionary: Dictionary, fit: Fit) -> None:
    """Gram-Schmidt a second time, on the vector itself. Errors then grow as the condition number, not its square."""
    last, ridge = fit.state.size - 1, fit.state.ridge
    weights = fit.basis[last]
    write_combination(dictionary, fit, weights, last + 1)
    energy = dot(fit.vector, fit.vector, len(fit.vector)) + ridge * dot(weights, weights, last + 1)
    for i in range(last):
        fit.cross[i] = row_dot(dictionary.columns, fit.support[i], fit.vector) + ridge * weights[i]
    energy -= _project(fit.basis, last, fit.cross, fit.correction)
    add_scaled(weights, fit.correction, 1.0, last)
    set_scaled(weights, weights, 1 / np.sqrt(energy), last + 1)
    set_scaled(fit.direction, weights, 1.0, last + 1)
    fit.state.is_skewed = False


@routine
def write_combination(dictionary: Dictionary, fit: Fit, weights: Array, count: int) -> None:
    """The observed part of a combination of the support's columns, in `fit.vector`."""
    combine(dictionary.columns, fit.support[:count], weights, fit.vector)
    _hide_unobserved(fit)


@inline
def write_residual(dictionary: Dictionary, fit: Fit, channel: int) -> None:
    """One channel's residual, in `fit.vector`."""
    vector = fit.vector
    write_combination(dictionary, fit, fit.coef[channel], fit.state.size)
    set_scaled(vector, vector, -1.0, len(vector))
    add_scaled(vector, fit.signal[channel], 1.0, len(vector))


@routine
def _cross_products(dictionary: Dictionary, fit: Fit, column: int) -> float:
    """Fill `cross` from the columns themselves, and return this one's squared norm."""
    fill(fit.vector, 0)
    add_row(dictionary.columns, column, 1.0, fit.vector)
    _hide_unobserved(fit)
    for i in range(fit.state.size):
        fit.cross[i] = row_dot(dictionary.columns, fit.support[i], fit.vector)
    return row_dot(dictionary.columns, column, fit.vector)


@inline
def _hide_unobserved(fit: Fit) -> None:
    at = 0
    while at < len(fit.mask):
        store(fit.vector, at, load(fit.vector, at) * load(fit.mask, at))
        at += width(fit.mask)


@inline
def weighted_energy(values: Array, weights: Array, length: int) -> float:
    energy, at = repeat(values, 0), 0
    while at < length:
        energy += load(values, at) * load(values, at) * load(weights, at)
        at += width(values)
    return total(energy)
