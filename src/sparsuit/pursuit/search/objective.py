"""What the greedy search lowers: the energy of a residual, with each feature's `worth` to it.

For a dictionary the fit is updated here, exactly, at every move. Any other objective is data that Python fills in
between rounds (see `refits.py`), and within a round each feature is taken to keep its worth. A judge is asked again
after every move (see `judged.py`).
"""

import numpy as np

from sparsuit._runtime.compiler.callback import call_back
from sparsuit._runtime.compiler.jit import inline, routine
from sparsuit._runtime.compiler.lanes import WIDTH, load, maximum, store
from sparsuit._runtime.compiler.pairs import write_products
from sparsuit._runtime.compiler.rows import add_scaled, combine, convert, fill, row_dot, set_scaled
from sparsuit._runtime.compiler.slices import members_of
from sparsuit.pursuit.dictionary import GRAM, GRAM_UNIT, ROUNDING, round_scaled
from sparsuit.pursuit.least_squares import (
    add_feature,
    drop_feature,
    keep_accurate,
    write_inverse_diagonal,
    write_residual,
)
from sparsuit.pursuit.search.on_demand import fetch
from sparsuit.pursuit.search.state import Search

#: What a judge can be asked. Any other number is a count of nominees, of which it is to name the best.
ENERGY, GAINS, LOSSES, STEP = -1, -2, -3, -4
# The Gram form is left for a product with the residual once its error could pass this many typical correlations.
# Real errors are a small part of that bound, so a search that need not find the very best block can bear more.
_BLUNT_IF_STRICT, _BLUNT = 0.5, 4.0


@routine
def list_features(search: Search) -> int:
    """Write the support in `features`, in the order chosen, and count it."""
    moves, features, count = search.support.moves, search.features, 0
    for choice in search.chosen[: search.state.n_chosen]:
        if moves.drops_features:
            features[count] = choice
            count += 1
            continue
        for feature in members_of(moves.blocks, choice.unit):
            if not search.is_marked[feature]:
                search.is_marked[feature], features[count] = True, choice
                features[count].unit = feature
                count += 1
    for i in range(count):
        search.is_marked[features[i].unit] = False
    return count


@inline
def settle(search: Search) -> None:
    """Have Python fit its objective to the support."""
    if search.state.refit:
        search.fit.state.energy = call_back(search.state.refit, list_features(search))
    consult_judge(search)


@inline
def consult_judge(search: Search) -> None:
    """If there is one, and the support has changed."""
    state = search.state
    if state.judge and state.residual_version != state.version:
        state.residual_version = state.version
        search.fit.state.energy = call_back(state.judge, ENERGY)


@routine
def join(search: Search, feature: int) -> None:
    fit, state = search.fit, search.state
    search.ranking.gains[feature] = 0
    if state.refit:
        fit.state.energy = max(fit.state.energy - search.worth[feature], 2 * state.exact_energy)
        fit.state.size += 1
        return
    state.version += 1
    if not state.judge:
        fetch(search.source, search.dictionary, feature)
        search.worth[feature] = 0  # as it stays, if its columns depend on the others
        state.is_full |= not add_feature(search.dictionary, fit, feature, state.n_measurements)


@routine
def leave(search: Search, feature: int) -> None:
    fit, state = search.fit, search.state
    if state.refit:
        fit.state.energy += search.worth[feature]
        fit.state.size -= 1
        return
    state.version += 1
    if not state.judge:
        drop_feature(search.dictionary, fit, feature)


@routine
def update_residual(search: Search) -> None:
    fit, state = search.fit, search.state
    if state.residual_version != state.version:
        state.residual_version = state.version
        for channel in range(len(search.residual)):
            write_residual(search.dictionary, fit, channel)
            set_scaled(search.residual[channel], fit.vector, 1.0, len(fit.vector))


@routine
def exact_gain(search: Search, feature: int) -> float:
    """The feature's squared correlation with the residual. The ranking learns it too."""
    dictionary, state = search.dictionary, search.state
    if not state.refit and search.worth_version[feature] != state.version:
        update_residual(search)
        fetch(search.source, dictionary, feature)
        gain = 0.0
        for column in range(feature, len(dictionary.norms), dictionary.stride):
            for channel in range(len(search.residual)):
                correlation = row_dot(dictionary.columns, column, search.residual[channel])
                gain += correlation * correlation if correlation > 0 or not search.request.positive else 0.0
                if search.request.projected:
                    search.projections.correlations[channel, column] = correlation
        search.worth[feature], search.worth_version[feature] = gain, state.version
        search.ranking.gains[feature] = gain / state.gain_unit
        state.n_rechecked += 1
    return search.worth[feature]


@routine
def update_losses(search: Search) -> None:
    """A column's loss is `coef^2 / inverse_gram[i, i]`. A feature is worth the sum over its columns."""
    fit, state, stride = search.fit, search.state, search.dictionary.stride
    if state.refit or state.losses_version == state.version:
        return
    state.losses_version = state.version
    if state.judge:
        consult_judge(search)
        call_back(state.judge, LOSSES)
        return
    write_inverse_diagonal(fit, fit.correction)
    for i in range(fit.state.size):
        search.worth[_feature_of(fit.support[i], stride)] = 0
    for i in range(fit.state.size):
        energy = 0.0
        for channel in range(len(fit.coef)):
            energy += fit.coef[channel, i] ** 2
        search.worth[_feature_of(fit.support[i], stride)] += energy / fit.correction[i]


@inline
def _feature_of(column: int, stride: int) -> int:
    return column if column < stride else column % stride


@routine
def estimate_gains(search: Search, is_strict: bool) -> None:
    """Give the ranking every feature's gain, in single precision. If `is_strict`, none is too low."""
    dictionary, state, gains, products = search.dictionary, search.state, search.ranking.gains, search.products
    state.gain_unit, state.n_rechecked = search.fit.state.energy, 0
    if state.judge:
        call_back(state.judge, GAINS)
        convert(gains, search.worth, 1.0)
        state.losses_version = -1
    elif state.refit:
        convert(gains, search.worth, 1 / state.gain_unit)
    else:
        keep_accurate(dictionary, search.fit)
        fill(gains, 0)
        sign = 1.0 if search.request.positive else -1.0
        for channel in range(len(search.residual)):
            error = _correlate(search, channel, is_strict) * is_strict
            for plane in range(0, len(products), dictionary.stride):
                at = 0
                while at < dictionary.stride:
                    value = load(products, plane + at)
                    reach = maximum(maximum(value, value * sign) + error, 0)
                    store(gains, at, load(gains, at) + reach * reach)
                    at += WIDTH
    if search.support.moves.drops_features:
        for choice in search.chosen[: state.n_chosen]:
            gains[choice.unit] = 0
    else:
        for i in range(list_features(search)):
            gains[search.features[i].unit] = 0


@inline
def _correlate(search: Search, channel: int, is_strict: bool) -> float:
    """Write in `products` each column's correlation with the residual, over `sqrt(gain_unit)`. Returns their error."""
    dictionary, fit, state, products = search.dictionary, search.fit, search.state, search.products
    size, unit = fit.state.size, np.sqrt(state.gain_unit)
    product_error = (np.sqrt(state.n_measurements) + 1) * GRAM_UNIT  # from rounding both factors
    if dictionary.form == GRAM and size:
        weight = 0.0
        for i in range(size):
            search.weights[i] = -fit.coef[channel, i] * GRAM_UNIT / unit
            weight += abs(fit.coef[channel, i])
        error = weight * (dictionary.gram_error + (size + 2) * ROUNDING) + product_error * np.sqrt(state.signal_energy)
        typical = unit / np.sqrt(state.n_measurements * state.n_channels)
        if error < typical * (_BLUNT_IF_STRICT if is_strict else _BLUNT):
            combine(dictionary.rough_gram, fit.support[:size], search.weights, products)
            add_scaled(products, search.first_products[channel], 1 / unit, len(products))
            return error / unit

    update_residual(search)
    residual = search.residual[channel]
    if len(dictionary.rounded):
        round_scaled(residual, 1 / unit, search.rounded)
        write_products(dictionary.rounded, search.rounded, products)
        set_scaled(products, products, GRAM_UNIT**2, len(products))
    else:  # sparse columns have no rounded copy
        for column in range(len(products)):
            products[column] = row_dot(dictionary.columns, column, residual) / unit
    if size == 0:
        set_scaled(search.first_products[channel], products, unit, len(products))
    return product_error
