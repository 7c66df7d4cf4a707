"""Images from linear measurements, under a wavelet-tree prior."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsuit._runtime.chunks import run_chunks
from sparsuit._runtime.operators import Operator
from sparsuit._runtime.shapes import split_shape
from sparsuit._runtime.types import Array
from sparsuit.imaging.wavelets.shifts import without_grid
from sparsuit.imaging.wavelets.transform import ImageBasis
from sparsuit.pursuit.problem import Problem
from sparsuit.recovery.choice import choose
from sparsuit.recovery.estimate import Estimate, Scored
from sparsuit.recovery.passing.prior import MAGNITUDES
from sparsuit.recovery.passing.runs import run_passing
from sparsuit.recovery.passing.setting import settings
from sparsuit.recovery.pursued import pursue
from sparsuit.recovery.single import best_support
from sparsuit.recovery.task import Shared, Task

# An operator that passes less than this share of a flat image, beside a random one, cannot tell its level.
_BLIND = 0.1
# Relative squared errors in prediction: one that no photograph leaves, and one that only an exactly sparse image does.
_FAILED, _EXACT = 0.3, 1e-7


def by_wavelet_tree(
    operator: Any, y: Array, shape: tuple[int, ...], wavelet: str, real: bool
) -> tuple[Array, float, float]:
    """The image, the noise's deviation, and the relative error in predicting a measurement left out."""
    sides, n_colours = split_shape(shape)
    is_by_colour = y.ndim == 2
    y, means = _without_means(operator, y, real) if is_by_colour else (y, np.zeros(1))
    basis = ImageBasis(sides, 1 if is_by_colour else n_colours, wavelet)
    problem = Problem(basis.under(operator), y, shared_support=True, real=real, tabulate=False)
    shared = Shared(problem, basis.structure)

    def work(chunk: slice, cancelled: Array) -> tuple[Array, float, float]:
        task = Task(shared, problem.values(chunk), None, cancelled)
        coef = np.zeros((problem.signals_per_task, basis.structure.n_features), task.signals.dtype)
        if not len(task.signals):
            return coef, 0.0, 0.0
        best = choose(task, _candidates(task))
        coef[task.kept] = _finished(task, best, basis) * task.scale
        return coef, float(np.mean(best.estimate.noise)) * task.scale, math.sqrt(best.error)

    coef, noise, error = run_chunks(work, 1, 1, n_jobs=1)[0]
    images = [basis.synthesise(row) for row in coef]
    return np.concatenate(images, axis=-1) + means if is_by_colour else images[0].reshape(shape), noise, error


def _finished(task: Task, best: Scored, basis: ImageBasis) -> Array:
    if best.estimate.details is None or best.error < _EXACT:
        return best.estimate.coef
    setting, prior, belief = best.estimate.details
    return setting.to_task(without_grid(setting, belief, prior, basis, task.cancelled))


def _candidates(task: Task) -> Iterator[Estimate]:
    """An image is seldom exactly sparse, so the pursuit is tried only where message passing fails."""
    structure = task.shared.structure
    first = run_passing(task, next(settings(task, False)), structure, MAGNITUDES)
    yield first
    if first.details.belief.loo_error > _FAILED:
        yield best_support(task, pursue(task, structure)).estimate


def _without_means(operator: Any, y: Array, real: bool) -> tuple[Array, Array]:
    """The measurements less those of each colour's mean level, and those levels, by least squares.

    The solver mixes the colours to be uncorrelated. The means would decide that mix, and leave one detail in several.
    """
    measure = Operator.of(operator)
    flat = measure.forward(np.ones(measure.shape[1]))
    typical = measure.forward(measure.probe(measure.shape[1], np.random.default_rng(0)))
    if len(y) != len(flat) or np.linalg.norm(flat) < _BLIND * np.linalg.norm(typical):
        return y, np.zeros(1)
    means = flat.conj() @ y / np.vdot(flat, flat).real
    means = means.real if real else means
    return y - np.outer(flat, means), means
