"""Find good supports, and a pool that holds all that could rival them."""

import numpy as np

from sparsuit.selection.naming import Choice, Naming
from sparsuit.selection.quadratic import Quadratic
from sparsuit.selection.screening import screen
from sparsuit.selection.walk import RIVAL_BITS, Background, Walk

# The most pools. Each can triple the support.
_MOST_POOLS = 12
# A support of more features than this, which has just grown by this factor, is screened roughly.
_LARGE_SUPPORT, _GROWING = 40, 1.1


def settle(model: Quadratic, naming: Naming, background: Background, starts: list[Choice]) -> tuple[Walk, list[Choice]]:
    """Explore from each start, and renew the pool, until the pool has all that the supports found call for."""
    starts = [start._replace(bits=np.inf) for start in starts]  # theirs were for another model
    pool, is_rough = screen(model, naming, background.spectrum, starts), False
    for _ in range(_MOST_POOLS):
        walk = Walk(model, naming, pool, background)
        found = [walk.explore(start) for start in starts]
        is_same = all(np.array_equal(new.features, old.features) for new, old in zip(found, starts, strict=True))
        has_all = len(pool.features) == np.count_nonzero(model.design.columns_of.sizes)
        if (is_same and not is_rough) or (has_all and not len(naming.joint_blocks)):
            break
        has_gained = min(new.bits for new in found) < min(old.bits for old in starts) - RIVAL_BITS
        size, was_rough = max(len(each.features) for each in found), is_rough
        is_rough = size > max(_LARGE_SUPPORT, _GROWING * max(len(each.features) for each in starts))
        starts, pool = found, screen(model, naming, background.spectrum, found, is_rough=is_rough)
        if not is_rough and (not (has_gained or was_rough) or (walk.places[pool.needed] >= 0).all()):
            walk.pool = walk.pool._replace(savings=pool.savings)
            break
    return walk, found
