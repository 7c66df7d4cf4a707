"""The list of candidates, cheapest first, and the choice among them."""

from collections.abc import Iterable, Iterator

import numpy as np

from sparsuit.recovery.estimate import CLEAR_BITS, SOLVED, Estimate, Scored, lead
from sparsuit.recovery.passing.prior import MAGNITUDES, POSITIVE, SIGNS, Levels
from sparsuit.recovery.passing.runs import run_passing
from sparsuit.recovery.passing.setting import Setting, settings
from sparsuit.recovery.regions import ridge_on_regions
from sparsuit.recovery.ridge import made_positive, ridge_estimate, ridge_is_far_behind
from sparsuit.recovery.searched import Pursued, Single, best_support, can_sample, only_sign, pursue, sampled
from sparsuit.recovery.task import Task
from sparsuit.structures.base import Structure
from sparsuit.structures.graphs import Graph

# A walk starts from any support that is within these bits of the best.
_CLOSE_BITS = 20.0
_SMALL_SUPPORT = 40
# A walk that leaves this share of the measurements spare is not short of them, so message passing has nothing to add.
_AMPLE = 0.7
# A candidate that claims to divide the squared error by more than this is tested again, if it has a way.
_BOLD = 3.0
# Message passing has stalled if it leaves this relative squared error, and under this share of the measurements spare.
_STALLED, _SCARCE = 0.01, 0.55
# It is restarted this often, or for these multiply-adds a round in all. Only small problems differ between restarts.
_RESTARTS, _RESTART_WORK = 30, 1e8


def choose(task: Task, candidates: Iterable[Estimate]) -> Scored:
    """Each in turn replaces the last that it predicts better than, by that one's head start.

    A conclusive one ends the list."""
    scored = []
    for estimate in candidates:
        scored.append(task.score(estimate))
        if estimate.is_conclusive or scored[-1].error < SOLVED or task.cancelled[0]:
            break
    while True:
        best = _winner(scored)
        trusted = min((each.error for each in scored if each.estimate.validate is None), default=0.0)
        if best.estimate.validate is None or _BOLD * best.error >= trusted:
            return best
        tested = Scored(best.estimate._replace(validate=None), best.estimate.validate(best))
        scored = [tested if each is best else each for each in scored]


def _winner(scored: list[Scored]) -> Scored:
    best = scored[0]
    for each in scored[1:]:
        # A doubtful support, chosen for its fit, flatters its score.
        needed = CLEAR_BITS if each.estimate.method == "pursuit" else best.estimate.head_start
        if lead(each, best) > (0 if each.estimate.is_conclusive else needed):
            best = each
    return best


def all_candidates(task: Task) -> Iterator[Estimate]:
    shared, pursuits = task.shared, []
    for structure in shared.structures:
        pursuits.append(pursue(task, structure))
        if pursuits[-1].bits <= pursuits[0].bits:
            single = best_support(task, pursuits[-1])
        if single.estimate.is_conclusive:
            yield single.estimate

    walk = _best_walk(task, pursuits, single)
    is_enough = walk is not None and walk.has_settled and walk.spare > _AMPLE * task.n_measurements
    is_enough = is_enough and (single.has_stand_ins or single.is_plain)
    # Estimates that predict alike can differ much. The first of them is kept, so the code length decides their order.
    local = ridge_on_regions(task, walk or single.estimate) if single.has_stand_ins else None
    if walk and is_enough and local is None and ridge_is_far_behind(task, walk):
        yield walk
        return
    ridge = ridge_estimate(task)
    plain = local if local and local.bits < ridge.bits else ridge
    leader = walk if walk and walk.bits < plain.bits - CLEAR_BITS else plain
    yield made_positive(task, ridge) if shared.positive and leader is ridge else leader
    if leader is not ridge:
        yield ridge
    if not (is_enough and (leader is walk or single.has_stand_ins)):
        to_beat = min(task.score(each).error for each in (leader, walk or single.estimate))
        yield from _Passing(task, pursuits, leader, to_beat, single.has_stand_ins).candidates()
    if walk is None and not single.has_stand_ins:
        yield single.estimate


def _best_walk(task: Task, pursuits: list[Pursued], single: Single) -> Estimate | None:
    """Without stand-ins, the doubts about a large support are each feature's own, and message passing is quicker."""
    small = [each for each in _close(pursuits) if len(each.features) <= _SMALL_SUPPORT]
    starts = pursuits if single.has_stand_ins else small  # with stand-ins, a greedy search says little of a structure
    walks = [(sampled(task, each, int(task.shared.positive)), each) for each in starts if can_sample(task, each)]
    if not walks:
        return None
    best = min((walk for walk, _ in walks), key=lambda walk: walk.bits)
    if not single.has_stand_ins:
        return best
    # Alike columns can make one shape from opposite signs. Most such signals are intensities, which have only one.
    if not task.shared.positive and (sign := only_sign(task, best)):
        rivals = [sampled(task, each, sign) for walk, each in walks if walk.bits <= best.bits + CLEAR_BITS]
        best = min([best, *rivals], key=lambda walk: walk.bits)
    return best._replace(head_start=CLEAR_BITS)


def _close(pursuits: list[Pursued]) -> list[Pursued]:
    return [each for each in pursuits if each.bits <= min(other.bits for other in pursuits) + _CLOSE_BITS]


class _Passing:
    """Message passing under each first guess. The search takes over any support that beats its own."""

    def __init__(
        self, task: Task, pursuits: list[Pursued], leader: Estimate, to_beat: float, has_stand_ins: bool
    ) -> None:
        self._to_beat, self._has_stand_ins = to_beat, has_stand_ins
        self._task, self._leader, self._fewest_bits = task, leader, min(each.bits for each in pursuits)
        shared = task.shared
        has_bands = bool(
            shared.structure.bands().any()
        )  # such signals are compressible, and neither signs nor scattered
        self._has_broken_through = False
        self._has_links = isinstance(shared.structure, Graph) and not has_bands
        self._guesses = [(shared.structure, MAGNITUDES)]
        if shared.positive or not (has_bands or task.encoding.is_complex or to_beat < _STALLED / 4):
            self._guesses.insert(0, (shared.structure, POSITIVE if shared.positive else SIGNS))
        for rival in [] if has_bands else _close(pursuits):
            if rival.structure is not shared.structure:
                self._guesses.append((rival.structure, POSITIVE if shared.positive else MAGNITUDES))

    def candidates(self) -> Iterator[Estimate]:
        task, to_beat = self._task, self._to_beat
        for setting in settings(task, self._leader.as_given):
            runs = []
            for structure, levels in self._guesses:
                runs.append(task.score(run_passing(task, setting, structure, levels)))
                yield from self._with_search(runs[-1].estimate, structure)
            best = min(runs, key=lambda run: run.error)
            is_stalled = best.error > _STALLED and best.estimate.spare < _SCARCE * task.n_measurements
            if best.error > _STALLED and self._has_links:
                yield from self._retry(setting, self._guesses[0][1].thin, 0, best.error)
            if self._has_broken_through:
                return
            if best.estimate.has_settled and not is_stalled and (best.error < to_beat or not self._has_stand_ins):
                return
            if best.error < to_beat and is_stalled and setting.is_exact:
                yield from self._restarts(setting, best.error)

    def _restarts(self, setting: Setting, stalled_error: float) -> Iterator[Estimate]:
        task = self._task
        guesses = [levels for structure, levels in self._guesses if structure is task.shared.structure]
        work = len(setting.signals) * task.n_measurements**2 * task.shared.structure.n_features
        for restart in range(1, min(_RESTARTS, int(_RESTART_WORK / work)) + 1):
            if not self._has_broken_through:
                yield from self._retry(setting, guesses[-1 if restart % 4 else 0], restart, stalled_error)

    def _retry(self, setting: Setting, levels: Levels, restart: int, stalled_error: float) -> Iterator[Estimate]:
        """Among so many tries, a small gain is luck. Only one far below the error where the rounds stalled counts."""
        structure = self._task.shared.structure
        estimate = run_passing(self._task, setting, structure, levels, restart)
        error = self._task.score(estimate).error
        self._has_broken_through = _BOLD**2 * error < stalled_error
        if _BOLD * error < stalled_error:
            yield from self._with_search(estimate, structure)

    def _with_search(self, estimate: Estimate, structure: Structure) -> Iterator[Estimate]:
        task, features = self._task, np.flatnonzero(estimate.probability > 0.5)
        is_usable = not task.shared.problem.has_operators and 0 < len(features) < task.n_measurements
        polished = pursue(task, structure, features) if is_usable else None
        if polished is not None and polished.bits < self._fewest_bits - CLEAR_BITS:
            self._fewest_bits, single = polished.bits, best_support(task, polished)
            walk = _best_walk(task, [polished], single) if single.has_stand_ins else None
            if walk and walk.bits < self._leader.bits - CLEAR_BITS:
                yield walk
            # A support that pays for its own code vouches for a claim that is not far beyond its own.
            if not walk and task.score(single.estimate).error < _BOLD**2 * task.score(estimate).error:
                estimate = estimate._replace(validate=None)
            if single.estimate.is_conclusive:
                yield from (estimate, single.estimate)
        yield estimate


def down_to_noise(task: Task, best: Scored) -> Scored:
    """If the residual is clearly more than a known noise, it is signal: add its ridge estimate."""
    estimate = best.estimate
    if task.noise is None or estimate.method == "ridge":
        return best
    residuals = task.residuals(estimate.coef)
    allowed = task.noise**2 * (1 + 4 * np.sqrt(2 / task.n_measurements)) + SOLVED**2 * task.power
    if (np.mean(np.abs(residuals) ** 2, axis=1) <= allowed).all():
        return best
    rest = ridge_estimate(task, residuals)
    coef = np.maximum(estimate.coef + rest.coef, 0) if task.shared.positive else estimate.coef + rest.coef
    return best._replace(estimate=estimate._replace(coef=coef, std=np.hypot(estimate.std, rest.std)))
