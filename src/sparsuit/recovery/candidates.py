"""The list of candidates, cheapest first."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from sparsuit.recovery.estimate import CLEAR_BITS, SOLVED, Estimate, Scored
from sparsuit.recovery.messages import Passing
from sparsuit.recovery.pursued import pursue
from sparsuit.recovery.regions import ridge_on_regions
from sparsuit.recovery.ridge import made_positive, ridge_estimate, ridge_is_far_behind
from sparsuit.recovery.sampled import best_walk
from sparsuit.recovery.single import best_support
from sparsuit.recovery.smooth import smooth_or_ridge
from sparsuit.recovery.steps import steps_estimate
from sparsuit.recovery.task import Task

# A walk that leaves this share of the measurements spare is not short of them, so message passing has nothing to add.
_AMPLE = 0.7
# The ripple beside the edges of a positive object holds less than this share of its energy.
_RINGING = 0.02


def all_candidates(task: Task) -> Iterator[Estimate]:
    shared, pursuits = task.shared, []
    for structure in shared.structures:
        pursuits.append(pursue(task, structure))
        if pursuits[-1].bits <= pursuits[0].bits:
            single = best_support(task, pursuits[-1])
        if single.estimate.is_conclusive:
            yield single.estimate

    plain_ridge = cache(lambda: ridge_estimate(task))
    walk = best_walk(task, pursuits, single, plain_ridge)
    is_enough = walk is not None and walk.has_settled and walk.spare > _AMPLE * task.n_measurements
    is_enough = is_enough and (single.has_stand_ins or single.is_plain)
    # Estimates that predict alike can differ much. The first of them is kept, so the code length decides their order.
    local = ridge_on_regions(task, walk or single.estimate) if single.has_stand_ins else None
    if walk and is_enough and local is None and ridge_is_far_behind(task, walk):
        yield walk
        return
    ridge = plain_ridge()
    spread = smooth_or_ridge(task, ridge, min(each.bits for each in (ridge, walk, local) if each))
    plain = local if local and local.bits < spread.bits else spread
    leader = walk if walk and walk.bits < plain.bits - _head_start(task, plain) else plain
    if leader is not walk or local or spread.method == "smooth":
        # Spikes can mimic a plateau, so they too must be clearly likelier than it.
        leader = steps_estimate(task, leader.bits + (CLEAR_BITS if leader is walk else -CLEAR_BITS)) or leader
    if leader is spread and shared.positive and spread.method == "ridge":
        leader = spread = made_positive(task, ridge)
    yield leader
    if leader is not spread:
        yield spread
    elif shared.positive and spread.method == "smooth":
        yield made_positive(task, ridge)
    if not (is_enough and (leader is walk or single.has_stand_ins)):
        to_beat = min(task.score(each).error for each in (leader, walk or single.estimate))
        passing = Passing(task, pursuits, leader, to_beat, single.has_stand_ins)
        # A prior on unit columns inflates the weak ones, so both estimates must speak for it.
        yield from passing.candidates(as_given=leader.as_given or ridge.as_given)
    if walk is None and not single.has_stand_ins:
        yield single.estimate


def _head_start(task: Task, plain: Estimate) -> float:
    """The bits by which a sparse code must be shorter. A dense one that needs forbidden signs gets none."""
    negative_share = np.sum(np.minimum(plain.coef.real, 0) ** 2) / np.sum(np.abs(plain.coef) ** 2)
    return 0.0 if task.shared.positive and negative_share > _RINGING else CLEAR_BITS


def down_to_noise(task: Task, best: Scored) -> Scored:
    """If the residual is clearly more than a known noise, it is signal: add its ridge estimate."""
    estimate = best.estimate
    if task.noise is None or estimate.method in ("ridge", "smooth"):
        return best
    residuals = task.residuals(estimate.coef)
    allowed = task.noise**2 * (1 + 4 * np.sqrt(2 / task.n_measurements)) + SOLVED**2 * task.power
    if (np.mean(np.abs(residuals) ** 2, axis=1) <= allowed).all():
        return best
    rest = ridge_estimate(task, residuals)
    coef = np.maximum(estimate.coef + rest.coef, 0) if task.shared.positive else estimate.coef + rest.coef
    return best._replace(estimate=estimate._replace(coef=coef, std=np.hypot(estimate.std, rest.std)))


def doubt_the_unmeasured(task: Task, estimate: Estimate) -> Estimate:
    """An entry whose column is zero is as doubtful as the others are large, unless its neighbors tell of it."""
    is_unmeasured = np.array(task.shared.column_norms) == 0
    if estimate.method in ("smooth", "steps") or not is_unmeasured.any():
        return estimate
    if len(is_unmeasured) > 1:  # a matrix for each signal
        is_unmeasured = is_unmeasured[task.kept]
    powers = np.sum(np.abs(estimate.coef) ** 2, axis=1) / np.maximum(np.sum(~is_unmeasured, axis=1), 1)
    return estimate._replace(std=np.where(is_unmeasured, np.sqrt(powers)[:, None], estimate.std))
