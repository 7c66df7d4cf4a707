"""How alike two labellings of the same points are. scikit-learn's checks would take far longer than these sums."""

import numpy as np

from sparsuit._runtime.types import Array


def contingency(first: Array, second: Array) -> Array:
    shape = first.max() + 1, second.max() + 1
    return np.bincount(first * shape[1] + second, minlength=shape[0] * shape[1]).reshape(shape)


def adjusted_rand(first: Array, second: Array) -> float:
    table = contingency(first, second).astype(float)
    both, in_first, in_second, anywhere = (
        np.sum(counts * (counts - 1)) for counts in (table, table.sum(axis=1), table.sum(axis=0), table.sum())
    )
    by_chance = in_first * in_second / max(anywhere, 1)
    most = (in_first + in_second) / 2
    return float((both - by_chance) / (most - by_chance)) if most > by_chance else 1.0
