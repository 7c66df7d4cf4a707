"""A signal that is constant but for a few jumps: the sparse one is then its differences, as under total variation."""

import numpy as np

from sparsuit._runtime.checks import dense
from sparsuit._runtime.types import Array
from sparsuit.recovery.estimate import CLEAR_BITS, Estimate
from sparsuit.recovery.pursued import pursue
from sparsuit.recovery.ridge import ridge_estimate
from sparsuit.recovery.sampled import SMALL_SUPPORT, sampled
from sparsuit.recovery.spectra import can_decompose
from sparsuit.recovery.task import Shared, Task


def steps_estimate(task: Task, to_beat: float) -> Estimate | None:
    """The posterior mean over the jumps' places. None unless its code is shorter than `to_beat`."""
    if len(task.shared.problem.matrices) > 1 or not can_decompose(task.shared):
        return None
    on_jumps = task.under(task.shared.once(_on_jumps))
    pursued = pursue(on_jumps, on_jumps.shared.structure)
    if not 0 < len(pursued.features) <= SMALL_SUPPORT:
        return None
    jumps = sampled(on_jumps, pursued, 0, lambda _, bits: bits > to_beat)
    if not jumps.bits < to_beat:
        return None

    # Doubt is that of the levels between the likeliest jumps, and of where those are.
    coef = np.cumsum(jumps.coef, axis=1)
    starts = np.union1d(0, jumps.details)
    lengths = np.diff(starts, append=coef.shape[1])
    levels = ridge_estimate(task.under(_on_levels(task.shared, starts)))
    level_coef, level_std, probability = (np.repeat(each, lengths, axis=-1) for each in levels[:3])
    # Many doubtful jumps show a signal that is not quite constant between them either.
    moved = np.abs(coef - level_coef) ** 2
    std = np.sqrt(level_std**2 + moved + moved.mean(axis=1, keepdims=True))
    return jumps._replace(
        coef=coef, std=std, probability=probability, method="steps", head_start=CLEAR_BITS, supports=None
    )


def _on_jumps(shared: Shared) -> Shared:
    """A jump at a feature raises it and all that follow, so its column is the sum of theirs."""
    return shared.with_matrix(np.cumsum(dense(shared.problem.matrices[0])[:, ::-1], axis=1)[:, ::-1])


def _on_levels(shared: Shared, starts: Array) -> Shared:
    return shared.with_matrix(np.add.reduceat(dense(shared.problem.matrices[0]), starts, axis=1))
