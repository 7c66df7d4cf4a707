"""The candidates from message passing: one for each first guess, and more where they stall."""

from collections.abc import Iterator

import numpy as np

from sparsuit.recovery.choice import BOLD
from sparsuit.recovery.estimate import CLEAR_BITS, Estimate
from sparsuit.recovery.passing.prior import MAGNITUDES, POSITIVE, SIGNS, Levels
from sparsuit.recovery.passing.runs import run_passing
from sparsuit.recovery.passing.setting import Setting, settings
from sparsuit.recovery.pursued import Pursued, nearly_best, pursue
from sparsuit.recovery.sampled import best_walk
from sparsuit.recovery.single import best_support
from sparsuit.recovery.task import Task
from sparsuit.structures.base import Structure
from sparsuit.structures.graphs import Graph

# Where columns are alike, message passing can understate its squared error by this factor.
_UNSOUND = 1.5
# The walk mixes well among supports of under this share of the measurements.
_SMALL = 0.25
# One sign is tried if it leads the other by this share of the energy.
_ONE_SIGN = 0.2
# Message passing has stalled if it leaves this relative squared error, and under this share of the measurements spare.
_STALLED, _SCARCE = 0.01, 0.55
# It is restarted this often, or for these multiply-adds a round in all. Only small problems differ between restarts.
_RESTARTS, _RESTART_WORK = 30, 1e8
# The search factors a matrix's support, in a time that grows as its cube. At this size that takes seconds.
_MOST_FACTORED = 2048


class Passing:
    """Message passing under each first guess. The search takes over any support that beats its own."""

    def __init__(
        self, task: Task, pursuits: list[Pursued], leader: Estimate, to_beat: float, has_stand_ins: bool
    ) -> None:
        self._to_beat, self._has_stand_ins = to_beat, has_stand_ins
        self._task, self._leader, self._fewest_bits = task, leader, min(each.bits for each in pursuits)
        shared = task.shared
        # Signals in bands are compressible, and neither signs nor scattered.
        has_bands = bool(shared.structure.bands().any())
        # It also overfits a small problem, where a walk that has mixed is right. A bold claim is then tested again.
        has_mixed = leader.supports is not None and leader.probability.sum() < _SMALL * task.n_measurements
        self._needed_gain = BOLD if has_mixed else _UNSOUND if has_stand_ins else 1
        self._has_broken_through = False
        self._has_links = isinstance(shared.structure, Graph) and not has_bands
        self._guesses = [(shared.structure, MAGNITUDES)]
        # Where the search has already fitted closely, it has also found any common level.
        if shared.positive or not (has_bands or task.encoding.is_complex or to_beat < _STALLED / 4):
            self._guesses.insert(0, (shared.structure, POSITIVE if shared.positive else SIGNS))
        for rival in [] if has_bands else nearly_best(pursuits):
            if rival.structure is not shared.structure:
                self._guesses.append((rival.structure, POSITIVE if shared.positive else MAGNITUDES))

    def candidates(self, as_given: bool) -> Iterator[Estimate]:
        task, to_beat = self._task, self._to_beat
        for setting in settings(task, as_given):
            runs = []
            for structure, levels in self._guesses:
                runs.append(task.score(run_passing(task, setting, structure, levels)))
                yield from self._with_search(runs[-1].estimate, structure)
            best = min(runs, key=lambda run: run.error)
            is_stalled = best.error > _STALLED and best.estimate.spare < _SCARCE * task.n_measurements
            if best.error > _STALLED and self._has_links:
                yield from self._retry(setting, self._strokes(best.estimate), 0, best.error)
            if self._has_broken_through:
                return
            if best.estimate.has_settled and not is_stalled and (best.error < to_beat or not self._has_stand_ins):
                return
            if best.error < to_beat and is_stalled and setting.is_exact:
                yield from self._restarts(setting, best.error)

    def _strokes(self, stalled: Estimate) -> Levels:
        """A first guess for thin shapes: of one sign, if that has most of the energy that was found."""
        if self._task.encoding.is_complex:
            return MAGNITUDES.thin
        coef = stalled.coef[0]
        balance = np.sum(coef * np.abs(coef)) / (np.sum(coef**2) or 1)
        if abs(balance) < _ONE_SIGN or (len(stalled.coef) > 1 and not self._task.shared.positive):
            return self._guesses[0][1].thin
        return POSITIVE._replace(means=tuple(np.sign(balance) * np.array(POSITIVE.means))).thin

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
        self._has_broken_through = BOLD**2 * error < stalled_error
        if BOLD * error < stalled_error:
            yield from self._with_search(estimate, structure)

    def _with_search(self, estimate: Estimate, structure: Structure) -> Iterator[Estimate]:
        task, features = self._task, np.flatnonzero(estimate.probability > 0.5)
        # Under an operator the search takes as long as a run, so it is worth it only where the run has stalled.
        is_worthwhile = not task.shared.problem.has_operators or task.score(estimate).error > _STALLED
        most = task.n_measurements if task.shared.problem.has_operators else min(task.n_measurements, _MOST_FACTORED)
        is_usable = is_worthwhile and 0 < len(features) < most
        polished = pursue(task, structure, features) if is_usable else None
        if polished is not None and polished.bits < self._fewest_bits - CLEAR_BITS:
            self._fewest_bits, single = polished.bits, best_support(task, polished)
            walk = best_walk(task, [polished], single, lambda: self._leader) if single.has_stand_ins else None
            if walk and walk.bits < self._leader.bits - CLEAR_BITS:
                yield walk
            # A support that pays for its own code vouches for a claim that is not far beyond its own.
            if not walk and task.score(single.estimate).error < BOLD**2 * task.score(estimate).error:
                estimate = estimate._replace(validate=None)
            if single.estimate.is_conclusive:
                yield from (estimate, single.estimate)
        if self._needed_gain * task.score(estimate).error < self._to_beat or self._needed_gain == 1:
            yield estimate
