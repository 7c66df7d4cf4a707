"""The posterior over supports and backgrounds.

A round makes the loss's quadratic model, finds a sparse support for it, sees which backgrounds could rival or join
that, and averages over a short walk. Once the quadratic model no longer changes, the walk goes on for longer.
"""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.selection.background import (
    Spectrum,
    is_exact,
    may_help,
    no_spectrum,
    spectrum_of,
    strength_bits,
    strengths_of,
)
from sparsuit.selection.estimate import Estimate, estimate
from sparsuit.selection.gibbs import sweeps
from sparsuit.selection.naming import Choice, Naming
from sparsuit.selection.quadratic import Quadratic
from sparsuit.selection.rivals import ridge_rival
from sparsuit.selection.screening import RidgeFit, screen, whole_pool
from sparsuit.selection.walk import Background, Walk

# The most quadratic models; fewer if only their rows' weights change. Chance in the walks keeps later ones apart.
_MOST_MODELS, _MOST_REWEIGHTINGS = 6, 3
# With fewer events than this for each parameter (Vittinghoff and McCulloch, 2007), a logistic fit all but separates the
# classes, and its curvature says little. The discriminant is then the answer.
_EVENTS_EACH = 5
# The most pools for each. A pool can triple the support.
_MOST_POOLS = 12
# A support of more features than this, which has just grown by this factor, is screened roughly.
_LARGE_SUPPORT, _GROWING = 40, 1.1
# A support or a strength that is this many bits behind the best has no say.
_RIVAL_BITS = 10.0
# A walk has at most these strengths above zero, and fewer if their Gram matrices take more than these multiply-adds.
_MOST_LEVELS, _LEVELS_WORK = 6, 1e10
# With odds below these, there is no background.
_LEAST_ODDS = 0.5
# Samples in a short walk. A long one has as many again for each feature that is in doubt, up to the most.
_SHORT, _FOR_EACH_DOUBT, _MOST_SAMPLES = 32, 300, 2000
# It also ends after these multiply-adds, and these for each entry of the matrix.
_WORK, _WORK_FOR_EACH_ENTRY = 4e7, 200


class Posterior(NamedTuple):
    walk: Walk  # with its tally
    sparse_walk: Walk  # with no background
    sparse: Choice  # the best support there
    best: Choice
    estimate: Estimate
    rivals: list[Estimate]


def posterior(model: Quadratic, naming: Naming, *, has_background: bool, is_brief: bool) -> Posterior:
    """From the quadratic model at the null scores. Unless it `is_brief`, the walk is long enough for probabilities."""
    sparse, starts, spectrum = Choice(), list[Choice](), None
    rivals = list[Estimate]()
    for n_left in reversed(range(_MOST_REWEIGHTINGS if model.loss.is_quadratic else _MOST_MODELS)):
        walk, (sparse,) = _settle(model, naming, no_background(model), [sparse._replace(bits=np.inf)])
        sparse_walk, starts = walk, [start for start in starts if start.strength][-1:]
        if has_background and not spectrum:
            residual = RidgeFit(model, no_spectrum(model), sparse).residual
            spectrum = spectrum_of(model, residual) if starts or may_help(model, residual) else None
        if spectrum:
            background, starts = _plausible(model, naming, spectrum, sparse, starts)
            if len(background.strengths) > 1:
                walk, starts = _settle(model, naming, background, starts)
        starts = _rivals(starts) if walk is not sparse_walk else [sparse]
        walk.start_tally(_MOST_SAMPLES)
        _sample(walk, starts, _SHORT)
        found = estimate(walk, starts[0], refines=not model.is_linear)
        if model.is_linear and spectrum:
            rivals = ridge_rival(model, spectrum)
        if not n_left or (model.is_linear and 0 < model.loss.n_events < _EVENTS_EACH * walk.n_parameters):
            break

        loss = model.loss.adapted(found.held_out_scores, found.precisions)
        if loss is model.loss and loss.is_quadratic and loss.n_outputs == 1 and np.ptp(loss.weights) == 0:
            break
        scores = found.scores
        if loss.is_quadratic:  # only its errors matter, and these have the noise's own variance
            scores = model.response - (model.response - found.held_out_scores) * np.sqrt(found.precisions)[:, None]
        next_model = Quadratic(model.problem, loss, scores)
        if model.agrees_with(next_model, found.scores):
            break
        if not (is_exact(model) and np.array_equal(model.weights, next_model.weights)):
            spectrum = None
        if model.is_linear and model.loss.can_separate:
            rivals.append(found)
        model = next_model

    n_more = 0 if is_brief else _samples_wanted(walk) - int(walk.tally.sums["n_samples"])
    _sample(walk, starts, n_more)
    best = _best(walk, starts)
    if n_more > 0:
        found = estimate(walk, best, refines=not model.is_linear)
    return Posterior(walk, sparse_walk, best if walk is sparse_walk else sparse, best, found, rivals)


def no_background(model: Quadratic) -> Background:
    return Background(no_spectrum(model), np.zeros(1), np.zeros(1))


def _settle(
    model: Quadratic, naming: Naming, background: Background, starts: list[Choice]
) -> tuple[Walk, list[Choice]]:
    """Explore from each start, and renew the pool, until the pool has all that the supports found call for."""
    pool, is_rough = screen(model, naming, background.spectrum, starts), False
    for _ in range(_MOST_POOLS):
        walk = Walk(model, naming, pool, background)
        found = [walk.explore(start) for start in starts]
        is_same = all(np.array_equal(new.features, old.features) for new, old in zip(found, starts, strict=True))
        has_all = len(pool.features) == np.count_nonzero(model.design.columns_of.sizes)
        if (is_same and not is_rough) or (has_all and not naming.n_blocks):
            break
        has_gained = min(new.bits for new in found) < min(old.bits for old in starts) - _RIVAL_BITS
        size, was_rough = max(len(each.features) for each in found), is_rough
        is_rough = size > max(_LARGE_SUPPORT, _GROWING * max(len(each.features) for each in starts))
        starts, pool = found, screen(model, naming, background.spectrum, found, is_rough=is_rough)
        if not is_rough and (not (has_gained or was_rough) or (walk.places[pool.needed] >= 0).all()):
            walk.pool = walk.pool._replace(savings=pool.savings)
            break
    return walk, found


def _plausible(
    model: Quadratic, naming: Naming, spectrum: Spectrum, sparse: Choice, others: list[Choice]
) -> tuple[Background, list[Choice]]:
    """The strengths that suit the sparse support, the empty one or the others; and a start from each end."""
    strengths = strengths_of(model, spectrum)
    bits = strength_bits(model, spectrum, strengths)
    choices = [sparse, *others]
    features = np.unique(np.concatenate([choice.features for choice in choices]))
    walk = Walk(model, naming, whole_pool(naming, features), Background(spectrum, strengths, bits))
    profiles = list(map(walk.profile, choices))
    if len(sparse.features):  # the dense end: no features, and then those that stand out from that background
        profiles.append(walk.profile(Choice()))
        level = int(walk.tally.fewest_bits.argmin())
        walk.tally.fewest_bits[:] = np.inf
        walk.descend(sparse._replace(strength=strengths[level]))
        profiles.append(walk.profile(walk.best(level)))
    fewest = np.min([[each.bits for each in profile] for profile in profiles], axis=0)
    if np.logaddexp2.reduce(fewest[0] - fewest[1:], initial=-np.inf) < np.log2(_LEAST_ODDS):
        return no_background(model), [sparse]

    near, top = 1 + np.flatnonzero(fewest[1:] < fewest.min() + _RIVAL_BITS), 1 + fewest[1:].argmin()
    work = len(spectrum.values) * (3 * len(sparse.features) + 1) ** 2
    stride = int(np.ceil((near[-1] - near[0] + 1) / np.clip(_LEVELS_WORK / work, 1, _MOST_LEVELS)))
    levels = np.append(0, [level for level in range(near[0], near[-1] + 1) if (level - top) % stride == 0])
    bits = bits[levels] - np.log2(stride) * (levels > 0)
    starts = [min((profile[level] for level in levels), key=lambda each: each.bits) for profile in profiles]
    starts[1:] = sorted(starts[1:], key=lambda start: start.bits)[:1]
    return Background(spectrum, strengths[levels], bits), [start._replace(bits=np.inf) for start in starts]


def _rivals(starts: list[Choice]) -> list[Choice]:
    """The best first."""
    best, *others = sorted(starts, key=lambda start: start.bits)
    return [best, *(other for other in others if best.bits + 1e-6 < other.bits < best.bits + _RIVAL_BITS)]


def _sample(walk: Walk, starts: list[Choice], n_samples: int) -> None:
    """A chain from each start, within the limit on work."""
    for start in starts if n_samples > 0 else ():
        if len(starts) > 1 or not walk.tally.sums["n_samples"]:
            walk.move_to(start)
            walk.run(sweeps.TUNE)  # which also notes the start as the best so far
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
    if starts[0].strength != strength:
        walk.descend(starts[0]._replace(strength=strength))
    walk.descend(walk.best(level))
    return walk.best(level)


def fit_alone(model: Quadratic, naming: Naming, features: Array, variance: float) -> Estimate:
    """The model of these features alone, at their best prior variance."""
    walk = Walk(model, naming, whole_pool(naming, features), no_background(model))
    walk.start_tally(1)
    walk.move_to(Choice(features, variance=variance))
    walk.run(sweeps.TUNE)
    walk.run(sweeps.RECORD, 1)
    return estimate(walk, Choice(features, variance=walk.variance), refines=not model.loss.is_quadratic)
