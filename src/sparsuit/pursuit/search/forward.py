"""The forward step: find the block with the most gain for its price.

The ranking only nominates. Its leaders are scored again in float64, until no other could beat them.
"""

import numpy as np

from sparsuit._runtime.compiler.callback import call_back
from sparsuit._runtime.compiler.jit import inline, routine
from sparsuit._runtime.compiler.slices import members_of
from sparsuit.pursuit.batched.screen import beats
from sparsuit.pursuit.search.objective import estimate_gains, exact_gain
from sparsuit.pursuit.search.projection import UNKNOWN, projected_gain
from sparsuit.pursuit.search.ranking import (
    FREE,
    divide_by_prices,
    leader,
    score_of,
    set_score,
    subtract_prices,
    sum_gains,
)
from sparsuit.pursuit.search.state import Search
from sparsuit.structures.support import list_stale, price

# Correlations below this share of the signal's norm are rounding.
_NOISE = 2e-14
# A rival is scored again if this many times its estimate beats the best. The first covers the rounding of float32.
# The second is for estimates from before the last few steps, where a near miss costs less than finding it.
_REACH_IF_STRICT, _REACH = 1.001, 0.8


@routine
def rank_blocks(search: Search, is_strict: bool) -> None:
    """Score every block against the residual as it is now."""
    _reprice(search)
    estimate_gains(search, is_strict)
    ranking = search.ranking
    if search.request.projected:
        for block in range(len(ranking.first_prices)):
            set_score(ranking, block, _score(search, block, ranking.prices[block]))
        return
    sum_gains(ranking, search.support.moves.blocks)
    if search.state.judge:
        subtract_prices(ranking)
    else:
        divide_by_prices(ranking)


@inline
def _reprice(search: Search) -> None:
    """Bring up to date the blocks near the support's changes."""
    support, ranking = search.support, search.ranking
    for i in range(list_stale(support)):
        block = support.stale[i]
        price(support, block)
        ranking.prices[np.uint32(block)] = support.change.complexity if support.change.size else np.inf
        if search.request.projected:
            search.projections.ranks[block] = UNKNOWN


@routine
def best_block(search: Search, is_strict: bool) -> int:
    """A free block with the most gain, or else the best gain for its price; -1 if none has any."""
    if search.state.judge:
        return _judged_best(search)
    ranking, support, reach = search.ranking, search.support, _REACH_IF_STRICT if is_strict else _REACH
    best, best_score, n_tried = -1, 0.0, 0
    while True:
        block = leader(ranking)
        if block < 0 or ranking.scores[block] * reach <= best_score:
            break
        price(support, block)
        ranking.prices[block] = support.change.complexity if support.change.size else np.inf
        score = _score(search, block, support.change.complexity) if support.change.size else 0.0
        if beats(score, block, best_score, best):
            best, best_score = block, score
        ranking.scores[block], support.stale[n_tried] = -score, block  # out of the way, until the choice is made
        n_tried += 1
    for tried in support.stale[:n_tried]:
        set_score(ranking, tried, -ranking.scores[tried])
    return best


@inline
def _judged_best(search: Search) -> int:
    """The judge's choice among the leaders, by the bits that each would save less its price."""
    ranking, support, count = search.ranking, search.support, 0
    while count < len(search.nominees):
        block = leader(ranking)
        if block < 0:
            break
        price(support, block)
        ranking.scores[block] = 0
        if support.change.size:
            search.nominees[count].block, search.nominees[count].bits = block, support.change.bits
            count += 1
    best = call_back(search.state.judge, count) if count else -1.0
    return int(best) if best >= 0 else -1  # it is NaN after an error


@routine
def _score(search: Search, block: int, its_price: float) -> float:
    members, covered = members_of(search.support.moves.blocks, block), search.support.covered
    gain = 0.0
    for feature in members:
        gain += 0.0 if covered[feature] else exact_gain(search, feature)
    if search.request.projected:
        gain = projected_gain(search.dictionary, search.projections, block, members, covered)
    if its_price > FREE and gain <= _NOISE**2 * search.state.signal_energy:
        return 0.0
    return score_of(gain / search.state.gain_unit, its_price)
