"""Images from linear measurements, under a wavelet-tree prior."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sparsuit._runtime.checks import as_numbers, check_finite
from sparsuit._runtime.chunks import run_chunks
from sparsuit._runtime.operators import Operator, as_linear_operator, flat_measurements, is_operator
from sparsuit._runtime.shapes import split_shape
from sparsuit._runtime.types import Array
from sparsuit.imaging.shifts import without_grid
from sparsuit.imaging.wavelets import ImageBasis
from sparsuit.pursuit.problem import Problem
from sparsuit.recovery.choice import choose
from sparsuit.recovery.estimate import Estimate
from sparsuit.recovery.passing.prior import MAGNITUDES
from sparsuit.recovery.passing.runs import run_passing
from sparsuit.recovery.passing.setting import settings
from sparsuit.recovery.pursued import pursue
from sparsuit.recovery.single import best_support
from sparsuit.recovery.task import Shared, Task
from sparsuit.structures.graphs import check_shape

# An operator that passes less than this share of a flat image, beside a random one, cannot tell its level.
_BLIND = 0.1
# Relative squared errors in prediction: one that no photograph leaves, and one that only an exactly sparse image does.
_FAILED, _EXACT = 0.3, 1e-7


def reconstruct(
    operator: Any, y: Any, shape: Sequence[int], *, wavelet: str = "sym4", real: bool = True, progress: bool = True
) -> Array:
    """Recover an image, a volume or a one-dimensional signal from `y = operator @ image.ravel()`, plus noise.

    Parameters
    ----------
    operator : operator, array or sparse array, (n_measurements, n_pixels)
    y : array, (n_measurements,) or (n_measurements, n_colours)
        With a column for each colour, each was measured by the same operator.
    shape : tuple of ints
        Of the image. After two or more sides, a last of up to 4 is its colours.
    wavelet : str
        An orthogonal wavelet of PyWavelets.
    real : bool
        False for a complex image, as in MRI.
    progress : bool
        Count the steps at a terminal, once the work has taken a second.

    Examples
    --------
    >>> from sparsuit.imaging import random_sampling
    >>> image = np.add.outer(np.arange(30.0), np.arange(45.0) > 20)
    >>> operator = random_sampling(image.shape, 500)
    >>> float(np.abs(reconstruct(operator, operator @ image.ravel(), image.shape) - image).mean()) < 0.3
    True
    """
    shape, y = check_shape(shape), as_numbers("y", flat_measurements(operator, y), ndims=(1, 2))
    if is_operator(operator):
        operator = as_linear_operator(operator)
    else:
        check_finite("operator", operator := as_numbers("operator", operator))
    sides, n_colours = split_shape(shape)
    is_by_colour = y.ndim == 2 and y.shape[1] > 1
    if operator.shape[1] != math.prod(sides if is_by_colour else shape) or (
        is_by_colour and n_colours not in (1, y.shape[1])
    ):
        raise ValueError(
            f"the operator has shape {operator.shape} and y has shape {y.shape}, which do not fit an image of "
            f"shape {shape}"
        )
    check_finite("y", y)
    y, means = _without_means(operator, y, real) if is_by_colour else (y, np.zeros(1))
    basis = ImageBasis(sides, 1 if is_by_colour else n_colours, wavelet)
    problem = Problem(basis.under(operator), y, shared_support=True, real=real, tabulate=False)
    shared = Shared(problem, basis.structure)

    def work(chunk: slice, cancelled: Array) -> Array:
        task = Task(shared, problem.values(chunk), None, cancelled)
        coef = np.zeros((problem.signals_per_task, basis.structure.n_features), task.signals.dtype)
        if len(task.signals):
            coef[task.kept] = _solve(task, basis) * task.scale
        return coef

    images = [basis.synthesise(row) for row in run_chunks(work, 1, 1, n_jobs=1, progress=progress)[0]]
    return np.concatenate(images, axis=-1) + means if is_by_colour else images[0].reshape(shape)


def _solve(task: Task, basis: ImageBasis) -> Array:
    best = choose(task, _candidates(task))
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
