"""The posterior over supports and backgrounds.

A round makes the loss's quadratic model, finds a sparse support for it, sees which backgrounds could rival or join
that, and averages over a short walk. Once the quadratic model no longer changes, the walk goes on for longer.
"""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.selection.background import may_help, no_background, plausible_background
from sparsuit.selection.estimate import Estimate, estimate
from sparsuit.selection.gibbs import sweeps
from sparsuit.selection.group_ridge import group_rival
from sparsuit.selection.naming import Choice, Naming
from sparsuit.selection.quadratic import Quadratic
from sparsuit.selection.rivals import ridge_rival
from sparsuit.selection.screening import RidgeFit, clear_by_least_squares, whole_pool
from sparsuit.selection.settle import settle
from sparsuit.selection.spectrum import Spectrum, is_exact, no_spectrum, spectrum_of
from sparsuit.selection.walk import RIVAL_BITS, Walk

# The most quadratic models; fewer if only their rows' weights change. Chance in the walks keeps later ones apart.
_MOST_MODELS, _MOST_REWEIGHTINGS = 6, 3
# With fewer events than this for each parameter (Vittinghoff and McCulloch, 2007), a logistic fit all but separates the
# classes, and its curvature says little. The discriminant is then the answer.
_EVENTS_EACH = 5
# A prior variance, in squared standard errors, that leaves least squares nearly as they are.
_VAGUE = 1e8
# Samples in a short walk. A long one has as many again for each feature that is in doubt, up to the most.
_SHORT, _FOR_EACH_DOUBT, _MOST_SAMPLES = 32, 300, 2000
# Doubts that are each below the first, and together below the second, can make no discovery and no credible set.
_SLIGHT_EACH, _SLIGHT_SUM = 0.1, 0.4
# A long walk also ends after these multiply-adds, and these for each entry of the matrix.
_WORK, _WORK_FOR_EACH_ENTRY = 4e7, 50


class Posterior(NamedTuple):
    walk: Walk  # with its tally
    sparse_walk: Walk  # with no background
    sparse: Choice  # the best support there
    best: Choice
    estimate: Estimate
    rivals: list[Estimate]


class _Round(NamedTuple):
    """What one quadratic model gave."""

    walk: Walk  # with its tally
    starts: list[Choice]  # of its chains, the best first
    sparse_walk: Walk  # with no background
    sparse: Choice  # the best support there
    spectrum: Spectrum | None
    estimate: Estimate


def posterior(model: Quadratic, naming: Naming, *, has_background: bool, is_brief: bool) -> Posterior:
    """From the quadratic model at the null scores. Unless it `is_brief`, the walk is long enough for probabilities."""
    last = first = _round(model, naming, None, has_background)
    for _ in range((_MOST_REWEIGHTINGS if model.loss.is_quadratic else _MOST_MODELS) - 1):
        if (next_model := _next_model(last)) is None:
            break
        last = _round(next_model, naming, last, has_background)

    if last is not first and last.walk.model.loss.is_outdone(
        last.estimate.held_out_scores, first.estimate.held_out_scores
    ):
        last = _round(model, naming, first, has_background)

    walk, starts, found = last.walk, last.starts, last.estimate
    n_more = 0 if is_brief else _samples_wanted(walk) - int(walk.tally.sums["n_samples"])
    _sample(walk, starts, n_more, _WORK + _WORK_FOR_EACH_ENTRY * model.design.X.size)
    best = _best(walk, starts)
    if n_more > 0:
        found = estimate(walk, best, refines=not walk.model.is_linear)
    linear = last if walk.model.is_linear else first
    rivals = ridge_rival(linear.walk.model, linear.spectrum) if model.is_linear and linear.spectrum else []
    if model.is_linear and linear.walk.background.strengths.any():
        rivals += group_rival(linear.walk.model, naming, linear.estimate)
    if model.is_linear and linear is not last:
        rivals.append(first.estimate)  # the discriminant
    return Posterior(walk, last.sparse_walk, best if walk is last.sparse_walk else last.sparse, best, found, rivals)


def _round(model: Quadratic, naming: Naming, last: _Round | None, has_background: bool) -> _Round:
    sparse_walk, (sparse,) = settle(model, naming, no_background(model), [last.sparse if last else Choice()])
    if last is None and len(hidden := np.setdiff1d(clear_by_least_squares(model), sparse.features)):
        start = sparse._replace(features=naming.with_ancestors(np.append(sparse.features, hidden)), variance=_VAGUE)
        other_walk, (other,) = settle(model, naming, no_background(model), [start])
        sparse_walk, sparse = (other_walk, other) if other.bits < sparse.bits else (sparse_walk, sparse)
    walk, starts, spectrum = sparse_walk, [sparse], None
    dense = [start for start in last.starts if start.strength][-1:] if last else []
    if last and is_exact(model) and np.array_equal(model.weights, last.walk.model.weights):
        spectrum = last.spectrum
    if has_background and not spectrum:
        residual = RidgeFit(model, no_spectrum(model), sparse).residual
        spectrum = spectrum_of(model, residual) if dense or may_help(model, residual) else None
    if spectrum:
        background, ends = plausible_background(model, naming, spectrum, sparse, dense)
        if len(background.strengths) > 1:
            walk, ends = settle(model, naming, background, ends)
            starts = _rivals(ends)
    walk.start_tally(_MOST_SAMPLES)
    _sample(walk, starts, _SHORT)
    return _Round(walk, starts, sparse_walk, sparse, spectrum, estimate(walk, starts[0], refines=not model.is_linear))


def _next_model(last: _Round) -> Quadratic | None:
    """At that round's scores, with the loss adapted to them. None if it would be no better."""
    model, found = last.walk.model, last.estimate
    if model.is_linear and 0 < model.loss.n_events / model.inflation < _EVENTS_EACH * last.walk.n_parameters:
        return None
    loss, scores = model.loss.adapted(found.held_out_scores, found.precisions), found.scores
    if loss.is_quadratic:
        if loss is model.loss and loss.n_outputs == 1 and np.ptp(loss.weights) == 0:
            return None
        # Only its errors matter, and these have the noise's own variance.
        scores = model.response - (model.response - found.held_out_scores) * np.sqrt(found.precisions)[:, None]
    next_model = Quadratic(model.problem, loss, scores)
    if not next_model.signal.any():  # only the outliers varied
        return None
    return (
        None
        if model.agrees_with(next_model, found.scores, model.design.columns_in(last.starts[0].features))
        else next_model
    )


def _rivals(starts: list[Choice]) -> list[Choice]:
    """The best first."""
    best, *others = sorted(starts, key=lambda start: start.bits)
    return [best, *(other for other in others if best.bits + 1e-6 < other.bits < best.bits + RIVAL_BITS)]


def _sample(walk: Walk, starts: list[Choice], n_samples: int, most_work: float = np.inf) -> None:
    """A chain from each start, within the limit on work."""
    for start in starts if n_samples > 0 else ():
        if len(starts) > 1 or not walk.tally.sums["n_samples"]:
            walk.move_to(start)
            walk.run(sweeps.TUNE)  # which also notes the start as the best so far
            walk.run(sweeps.WARM_UP, 2)
        target = walk.tally.sums["n_samples"] + n_samples // len(starts)
        work = most_work / len(starts)
        while work > 0 and (n_left := target - walk.tally.sums["n_samples"]):
            walk.run(sweeps.SAMPLE, n_left, work)
            work -= walk.work


def _samples_wanted(walk: Walk) -> int:
    tally = walk.tally
    shares = np.bincount(tally.samples.members[: tally.sums["n_entries"]]) / tally.sums["n_samples"]
    doubts = np.minimum(shares, 1 - shares)
    if doubts.sum() < _SLIGHT_SUM and doubts.max(initial=0) < _SLIGHT_EACH:
        return _SHORT
    return int(min(_SHORT + _FOR_EACH_DOUBT * doubts.sum(), _MOST_SAMPLES))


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
