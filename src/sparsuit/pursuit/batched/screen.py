"""A float32 copy of every atom's score, with bounds on its error.

The screen only nominates. An atom is chosen on its float64 score, once the bounds show that no
other can beat it, so float32 halves the time without changing a support.
"""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import inline, routine
from sparsuit._runtime.compiler.lanes import WIDTH, lane_numbers, largest, load, maximum, repeat, store, where_greater
from sparsuit._runtime.compiler.rows import add_scaled, convert, multiply
from sparsuit._runtime.types import Array, Record
from sparsuit.pursuit.dictionary import ROUNDING, Dictionary
from sparsuit.pursuit.least_squares import Fit, write_residual

#: The divisor of a column that may not be chosen.
BARRED = np.inf
SLACK = np.dtype([("correlation", np.float64), ("divisor", np.float64), ("waste", np.int64)])
# An atom that may lie in the support's span gets a huge bound, and so an exact score.
_LEAST_DIVISOR = 1e-30
# Scores within this share of each other differ only by rounding.
_TIE = 1e-13


class Screen(NamedTuple):
    """A column's score is its squared correlation with the residual, over its divisor."""

    correlation: Array  # (n_channels, n_columns)
    divisors: Array  # squared norms; under the OLS rule, of the part outside the support's span
    bounds: Array  # scratch: the most that each atom can score
    vectors: Array  # scratch: (n_channels, n_measurements)
    slack: Record  # the most by which `correlation` and `divisors` are wrong, and the work lost to that


@inline
def beats(score: float, atom: int, best_score: float, best: int) -> bool:
    """Close scores are a tie, which goes to the first atom."""
    return score > best_score * (1 + _TIE) or (atom < best and score >= best_score * (1 - _TIE))


@inline
def follow(screen: Screen, fit: Fit, products: Array, error: float, divisor_change: float) -> None:
    """Follow the fit's last change, given each column's product with its direction."""
    farthest = 0.0
    for channel in range(len(fit.shift)):
        add_scaled(screen.correlation[channel], products, -fit.shift[channel], len(products))
        farthest = max(farthest, abs(fit.shift[channel]))
    screen.slack.correlation += farthest * (error + 4 * ROUNDING) + ROUNDING * np.sqrt(abs(fit.state.energy))
    if divisor_change:
        at = 0
        while at < len(products):
            along = load(products, at)
            store(screen.divisors, at, load(screen.divisors, at) + along * along * divisor_change)
            at += WIDTH
        screen.slack.divisor += error * (2 + error) + 2 * ROUNDING * (1 + fit.state.ridge)


@inline
def nominate(screen: Screen, positive: bool) -> tuple[int, float]:
    """Fill `bounds`; return the atom with the highest, and the next highest bound."""
    bounds, divisors, stride = screen.bounds, screen.divisors, len(screen.bounds)
    sign = 1.0 if positive else -1.0
    slack, divisor_slack = screen.slack.correlation, screen.slack.divisor
    for plane in range(0, len(divisors), stride):
        for channel in range(len(screen.correlation)):
            correlation, is_first = screen.correlation[channel], plane == 0 and channel == 0
            at = 0
            while at < stride:
                value = load(correlation, plane + at)
                reach = maximum(maximum(value, value * sign) + slack, 0)
                bound = reach * reach / maximum(load(divisors, plane + at) - divisor_slack, _LEAST_DIVISOR)
                store(bounds, at, bound if is_first else bound + load(bounds, at))
                at += WIDTH

    best = second = leaders = repeat(bounds, 0)
    atoms, at = lane_numbers(bounds), 0
    while at < stride:
        bound = load(bounds, at)
        second = maximum(second, where_greater(bound, best, best, bound))
        leaders = where_greater(bound, best, atoms, leaders)
        best = maximum(bound, best)
        atoms += WIDTH
        at += WIDTH
    top = largest(best)
    leader = largest(where_greater(repeat(bounds, top), best, -1, leaders))
    others = where_greater(leaders, leader, best, where_greater(leaders, leader - 1, second, best))
    return int(leader), largest(others)


@inline
def next_rival(screen: Screen, start: int, score: float) -> int:
    """The first atom from `start` on whose bound passes `score`, or -1."""
    atom = start
    while atom < len(screen.bounds):
        if atom % WIDTH == 0 and largest(load(screen.bounds, atom)) <= score:
            atom += WIDTH
        elif screen.bounds[atom] > score:
            return atom
        else:
            atom += 1
    return -1


@inline
def fresh_slack(dictionary: Dictionary, fit: Fit) -> float:
    """The error of correlations taken straight from the residual."""
    return dictionary.product_error * np.sqrt(fit.state.energy)


@routine
def refresh(dictionary: Dictionary, fit: Fit, screen: Screen) -> None:
    """Start again from the residual, which has shrunk to the size of the errors gathered so far."""
    for channel in range(len(fit.signal)):
        write_residual(dictionary, fit, channel)
        convert(screen.vectors[channel], fit.vector, 1.0)
    multiply(dictionary.rough, screen.vectors, screen.correlation)
    screen.slack.correlation, screen.slack.waste = fresh_slack(dictionary, fit), 0
