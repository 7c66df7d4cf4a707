"""Ridge regression on waves, for a signal that changes slowly from one feature to the next."""

import numpy as np
from scipy import fft
from scipy.special import expit

from sparsuit._runtime.checks import dense
from sparsuit._runtime.types import Array
from sparsuit.pursuit.problem import Problem
from sparsuit.recovery.estimate import CLEAR_BITS, Estimate
from sparsuit.recovery.ridge import ridge_estimate
from sparsuit.recovery.spectra import can_decompose
from sparsuit.recovery.task import Shared, Task
from sparsuit.structures.graphs import Grid
from sparsuit.structures.unstructured import Unstructured

# A wave's deviation falls as this power of its frequency, which makes the estimate a cubic smoothing spline.
_DECAY = 2


def with_smooth_rival(task: Task, ridge: Estimate) -> Estimate:
    """The mean of plain ridge regression and that on waves, each weighted by `2 ** -bits`. Doubt stays the former's.

    The waves are the cosine transform's, over a grid or else along the features. They must be clearly likelier,
    since a few long waves can meet a few measurements by luck.
    """
    shared, problem = task.shared, task.shared.problem
    if len(problem.matrices) > 1 or not can_decompose(shared):
        return ridge
    estimate = ridge_estimate(task.under(shared.once(_on_waves)))
    shape = _shape(shared)
    amplitudes = estimate.coef.reshape(-1, *shape) * _deviations(shape)
    coef = fft.idctn(amplitudes, axes=range(1, 1 + len(shape)), norm="ortho").reshape(ridge.coef.shape)
    share = expit((ridge.bits - estimate.bits - CLEAR_BITS) * np.log(2))
    mean = share * coef * (shared.column_norms[0] > 0) + (1 - share) * ridge.coef
    likelier = estimate if share > 0.5 else ridge
    return likelier._replace(coef=mean, std=ridge.std, probability=ridge.probability, as_given=ridge.as_given)


def _on_waves(shared: Shared) -> Shared:
    """The problem whose unknowns are the waves' amplitudes, each over its deviation."""
    matrix, shape = dense(shared.problem.matrices[0]), _shape(shared)
    waves = fft.dctn(matrix.reshape(-1, *shape), axes=range(1, 1 + len(shape)), norm="ortho") * _deviations(shape)
    other = Shared(Problem(waves.reshape(matrix.shape), np.zeros(len(matrix))), Unstructured(matrix.shape[1]))
    other.scalings, other.tries_steeper = [True], False  # anything else would undo the deviations
    return other


def _shape(shared: Shared) -> tuple[int, ...]:
    return tuple(shared.structure.shape) if isinstance(shared.structure, Grid) else (shared.problem.n_atoms,)


def _deviations(shape: tuple[int, ...]) -> Array:
    frequencies = np.meshgrid(*(np.arange(side) * max(shape) / side for side in shape), indexing="ij")
    return (1 + np.linalg.norm(frequencies, axis=0)) ** -_DECAY
