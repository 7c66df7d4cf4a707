"""Small sets of features, each of which very likely holds a nonzero."""

import numpy as np

from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array

#: The chance that a set holds one.
COVERAGE = 0.95
# A set grows only by stand-ins: features that are this many times likelier where it is empty than where it is not.
_STAND_IN_RATIO = 3.0
# A longer set would say little, and one drawn from so few samples would overstate its coverage.
_LONGEST = 30
# A set starts from a feature that is at least this likely.
_LEAST_SEED = 0.1


def credible_sets(probability: Array, supports: Sets | None) -> list[Array]:
    """Disjoint sets, the surest first. With no supports drawn from the posterior, each is one feature."""
    order = np.argsort(-probability, kind="stable")[: np.count_nonzero(probability >= _LEAST_SEED)]
    is_sure = probability[order] >= COVERAGE
    sets = list(order[is_sure, None])
    if supports is None or is_sure.all():
        return sets
    doubtful = np.flatnonzero(
        (np.bincount(supports.members, minlength=len(probability)) > 0) & (probability < COVERAGE)
    )
    holds = np.zeros((supports.n_sets, len(doubtful)), np.float32)
    is_doubtful = probability[supports.members] < COVERAGE
    samples = np.repeat(np.arange(supports.n_sets), supports.sizes)
    holds[samples[is_doubtful], np.searchsorted(doubtful, supports.members[is_doubtful])] = 1
    is_free = np.ones(len(doubtful), bool)
    for seed in np.searchsorted(doubtful, order[~is_sure]):
        if is_free[seed] and (members := _grow(holds, seed, is_free)):
            is_free[members] = False
            sets.append(np.sort(doubtful[members]))
    return sets


def _grow(holds: Array, seed: int, is_free: Array) -> list[int]:
    """Add the stand-in that fills the most samples in which the set is still empty. Nothing, if too few are filled."""
    members, is_filled, counts = [seed], holds[:, seed].copy(), holds.sum(axis=0)
    while (n_filled := is_filled.sum()) < COVERAGE * len(holds):
        where_filled = is_filled @ holds
        where_empty = counts - where_filled
        is_stand_in = where_empty * n_filled > _STAND_IN_RATIO * where_filled * (len(holds) - n_filled)
        fills = where_empty * (is_free & is_stand_in)
        best = int(fills.argmax())
        if n_filled + (_LONGEST - len(members)) * fills[best] < COVERAGE * len(holds):
            return []
        members.append(best)
        np.maximum(is_filled, holds[:, best], out=is_filled)
    return members
