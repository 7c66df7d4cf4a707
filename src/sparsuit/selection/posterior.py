"""The posterior over supports and backgrounds.

A round makes the loss's quadratic model, finds a sparse support for it, sees which backgrounds could rival or join
that, and averages over a short walk. Once the quadratic model no longer changes, the walk goes on for longer.
"""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.selection.background import Spectrum, is_exact, no_spectrum, spectrum_of, strengths_of
from sparsuit.selection.estimate import Estimate, estimate
from sparsuit.selection.gibbs import sweeps
from sparsuit.selection.naming import Choice, Naming
from sparsuit.selection.quadratic import Quadratic
from sparsuit.selection.screening import MOST_POOLED, RidgeFit, screen, whole_pool
from sparsuit.selection.walk import Background, Walk

# The most quadratic models, and the most pools for each. A pool can triple the support.
_MOST_MODELS, _MOST_POOLS = 8, 10
# A support or a strength that is this many bits behind the best has no say.
_RIVAL_BITS = 10.0
# A walk has at most these strengths above zero, and fewer if their Gram matrices take more than these multiply-adds.
_MOST_LEVELS, _LEVELS_WORK = 6, 1e10
# With odds below these, there is no background.
_LEAST_ODDS = 0.5
# Samples in a short walk. A long one has as many again for each feature that is in doubt, up to the most.
_SHORT, _FOR_EACH_DOUBT, _MOST_SAMPLES = 60, 300, 2000
# It also ends after these multiply-adds, and these for each entry of the matrix.
_WORK, _WORK_FOR_EACH_ENTRY = 2e8, 100


class Posterior(NamedTuple):
    walk: Walk  # with its tally
    sparse_walk: Walk  # with no background
    sparse: Choice  # the best support there
    best: Choice
    estimate: Estimate


def posterior(model: Quadratic, naming: Naming, *, has_background: bool, is_brief: bool) -> Posterior:
    """From the quadratic model at the null scores. Unless it `is_brief`, the walk is long enough for probabilities."""
    sparse, starts, spectrum = Choice(), list[Choice](), None
    for round_ in range(_MOST_MODELS):
        walk, (sparse,) = _settle(model, naming, no_background(model), [sparse._replace(bits=np.inf)])
        sparse_walk, starts = walk, [start for start in starts if start.strength][-1:]
        if has_background:
            spectrum = spectrum or spectrum_of(model, RidgeFit(model, no_spectrum(model), sparse).residual)
            background, starts = _plausible(model, naming, spectrum, sparse, starts)
            if len(background.strengths) > 1:
                walk, starts = _settle(model, naming, background, starts)
        starts = _rivals(starts) if walk is not sparse_walk else [sparse]
        walk.start_tally(_MOST_SAMPLES)
        _sample(walk, starts, _SHORT)
        found = estimate(walk, starts[0])

        loss = model.loss.adapted(found.held_out_scores)
        if loss is model.loss and loss.is_quadratic and loss.n_outputs == 1 and np.ptp(loss.weights) == 0:
            break
        next_model = Quadratic(model.problem, loss, found.held_out_scores if loss.is_quadratic else found.scores)
        if model.agrees_with(next_model, found.scores) or round_ == _MOST_MODELS - 1:
            break
        if not (is_exact(model) and np.array_equal(model.weights, next_model.weights)):
            spectrum = None
        model = next_model

    if not is_brief:
        _sample(walk, starts, _samples_wanted(walk) - int(walk.tally.sums["n_samples"]))
    best = _best(walk, starts)
    return Posterior(walk, sparse_walk, best if walk is sparse_walk else sparse, best, estimate(walk, best))


def no_background(model: Quadratic) -> Background:
    return Background(no_spectrum(model), np.zeros(1), np.zeros(1))


def _settle(
    model: Quadratic, naming: Naming, background: Background, starts: list[Choice]
) -> tuple[Walk, list[Choice]]:
    """Explore from each start, and renew the pool, until the pool has all that the supports found call for."""
    pool = screen(model, naming, background.spectrum, starts)
    for _ in range(_MOST_POOLS):
        walk = Walk(model, naming, pool, background)
        found = [walk.explore(start) for start in starts]
        is_same = all(np.array_equal(new.features, old.features) for new, old in zip(found, starts, strict=True))
        has_all = len(pool.features) == np.count_nonzero(model.design.columns_of.sizes)
        if is_same or (has_all and not naming.n_blocks):
            break
        has_gained = min(new.bits for new in found) < min(old.bits for old in starts) - _RIVAL_BITS
        starts = found
        pool = screen(model, naming, background.spectrum, starts)
        if not has_gained or (walk.places[pool.needed] >= 0).all():
            walk.pool = walk.pool._replace(savings=pool.savings)
            break
    return walk, found


def _plausible(
    model: Quadratic, naming: Naming, spectrum: Spectrum, sparse: Choice, others: list[Choice]
) -> tuple[Background, list[Choice]]:
    """The strengths that suit the sparse support, the empty one or the others; and a start from each end.

    Beforehand, no background is as likely as any, and the strength's logarithm is uniform.
    """
    strengths = np.append(0, strengths_of(model, spectrum, is_small=len(sparse.features) < MOST_POOLED / 3))
    bits = np.where(strengths > 0, np.log2(max(len(strengths) - 1, 1)), 0)
    profiles = []
    for choice in [sparse, *others, *([Choice()] if len(sparse.features) else [])]:
        walk = Walk(model, naming, whole_pool(naming, choice.features), Background(spectrum, strengths, bits))
        walk.move_to(choice)
        walk.run(sweeps.PROFILE)
        profiles.append(walk)
    fewest = np.min([walk.tally.fewest_bits for walk in profiles], axis=0)
    if np.logaddexp2.reduce(fewest[0] - fewest[1:], initial=-np.inf) < np.log2(_LEAST_ODDS):
        return no_background(model), [sparse]

    near, top = 1 + np.flatnonzero(fewest[1:] < fewest.min() + _RIVAL_BITS), 1 + fewest[1:].argmin()
    work = len(spectrum.values) * (3 * len(sparse.features) + 1) ** 2
    stride = int(np.ceil((near[-1] - near[0] + 1) / np.clip(_LEVELS_WORK / work, 1, _MOST_LEVELS)))
    levels = np.append(0, [level for level in range(near[0], near[-1] + 1) if (level - top) % stride == 0])
    bits = bits[levels] - np.log2(stride) * (levels > 0)
    starts = [walk.best(levels[walk.tally.fewest_bits[levels].argmin()]) for walk in profiles]
    starts[1:] = sorted(starts[1:], key=lambda start: start.bits)[:1]
    return Background(spectrum, strengths[levels], bits), [start._replace(bits=np.inf) for start in starts]


def _rivals(starts: list[Choice]) -> list[Choice]:
    """The best first."""
    best, *others = sorted(starts, key=lambda start: start.bits)
    return [best, *(other for other in others if best.bits + 1e-6 < other.bits < best.bits + _RIVAL_BITS)]


def _sample(walk: Walk, starts: list[Choice], n_samples: int) -> None:
    """A chain from each start, within the limit on work."""
    for start in starts if n_samples > 0 else ():
        walk.move_to(start)
        walk.run(sweeps.WARM_UP, 2)
        target = walk.tally.sums["n_samples"] + n_samples // len(starts)
        work = (_WORK + _WORK_FOR_EACH_ENTRY * walk.model.design.X.size) / len(starts)
        while work > 0 and (n_left := target - walk.tally.sums["n_samples"]):
            walk.run(sweeps.SAMPLE, n_left, work)
            work -= walk.work


def _samples_wanted(walk: Walk) -> int:
    tally = walk.tally
    shares = np.bincount(tally.samples.members[: tally.sums["n_entries"]]) / tally.sums["n_samples"]
    return int(min(_SHORT + _FOR_EACH_DOUBT * np.minimum(shares, 1 - shares).sum(), _MOST_SAMPLES))


def _best(walk: Walk, starts: list[Choice]) -> Choice:
    """The support with the shortest code, at the likeliest strength."""
    counts = walk.tally.level_counts
    level = 0 if 2 * counts[0] >= counts.sum() else 1 + int(counts[1:].argmax())
    strength = float(walk.background.strengths[level])
    walk.move_to(Choice(strength=strength))
    walk.run(sweeps.TUNE)
    for start in walk.best(level), starts[0]._replace(strength=strength):
        walk.descend(start)
    return walk.best(level)


def fit_alone(model: Quadratic, naming: Naming, features: Array, variance: float) -> tuple[Walk, Estimate]:
    """The model of these features alone, at their best prior variance."""
    walk = Walk(model, naming, whole_pool(naming, features), no_background(model))
    walk.start_tally(1)
    walk.move_to(Choice(features, variance=variance))
    walk.run(sweeps.TUNE)
    walk.run(sweeps.RECORD, 1)
    return walk, estimate(walk, Choice(features, variance=walk.variance))
