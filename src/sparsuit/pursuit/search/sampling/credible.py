"""Small sets of features, each of which very likely holds a nonzero."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array

#: The chance that a set holds one.
COVERAGE = 0.95
# A set grows only by stand-ins: features that are this many times likelier where it is empty than where it is not.
_STAND_IN_RATIO = 3.0
# A set starts from a feature that is at least this many times as likely as those of the longest one would be.
_LEAST_SEED = 3.0


class Rule(NamedTuple):
    longest: int = 30  # a longer set would say little, and one drawn from few samples would overstate its coverage
    least_chance: float = COVERAGE  # that there is a nonzero to be found. `COVERAGE` of that chance is in the set
    are_alike: Callable[[int, Array], Array] | None = None  # which features may join a seed, however little they add


def credible_sets(probability: Array, supports: Sets | None, rule: Rule = Rule()) -> list[Array]:  # noqa: B008
    """Disjoint sets, the surest first. With no supports drawn from the posterior, each is one feature."""
    seeds = np.flatnonzero(probability >= _LEAST_SEED / rule.longest)
    order = seeds[np.argsort(-probability[seeds], kind="stable")]
    is_sure = probability[order] >= COVERAGE
    sets = list(order[is_sure, None])
    if supports is None or is_sure.all():
        return sets
    is_doubtful = probability[supports.members] < COVERAGE
    doubtful, places = np.unique(supports.members[is_doubtful], return_inverse=True)
    holds = np.zeros((supports.n_sets, len(doubtful)), np.float32)
    holds[np.repeat(np.arange(supports.n_sets), supports.sizes)[is_doubtful], places] = 1
    is_free, counts = np.ones(len(doubtful), bool), holds.sum(axis=0)
    for seed in np.searchsorted(doubtful, order[~is_sure]):
        if is_free[seed]:
            is_alike = is_free if rule.are_alike is None else rule.are_alike(doubtful[seed], doubtful)
            least_fills = np.where(is_free, np.where(is_alike, 1, (1 - COVERAGE) * len(holds)), np.inf)
            if members := _grow(holds, counts, seed, least_fills, rule):
                is_free[members] = False
                sets.append(np.sort(doubtful[members]))
    return sets


def _grow(holds: Array, counts: Array, seed: int, least_fills: Array, rule: Rule) -> list[int]:
    """Add the stand-in that fills the most samples in which the set is still empty. Nothing, if too few are filled."""
    members, is_filled, n_samples = [seed], holds[:, seed] > 0, len(holds)
    where_filled, n_filled = holds[is_filled].sum(axis=0), [int(counts[seed])]
    while n_filled[-1] < COVERAGE * n_samples:
        where_empty = counts - where_filled
        is_stand_in = where_empty * n_filled[-1] > _STAND_IN_RATIO * where_filled * (n_samples - n_filled[-1])
        fills = where_empty * (is_stand_in & (where_empty >= least_fills))
        best = int(fills.argmax())
        reach = min((rule.longest - len(members)) * fills[best], fills.sum())
        if n_filled[-1] + reach < rule.least_chance * n_samples:
            return []
        if reach == 0:
            return members[: 1 + np.searchsorted(n_filled, COVERAGE * n_filled[-1])]
        is_new = (holds[:, best] > 0) & ~is_filled
        where_filled, is_filled = where_filled + holds[is_new].sum(axis=0), is_filled | is_new
        members.append(best)
        n_filled.append(n_filled[-1] + int(fills[best]))
    return members
