"""A dense signal that changes slowly from one feature to the next, with its smoothness chosen by the evidence."""

import numpy as np
from scipy.special import softmax

from sparsuit.recovery.dense_priors import Smooth
from sparsuit.recovery.estimate import CLEAR_BITS, SLIGHT_BITS, Estimate
from sparsuit.recovery.ridge import ridge_estimate
from sparsuit.recovery.task import Task
from sparsuit.structures.graphs import Grid

# From a random walk to a signal with hardly any short waves.
_DECAYS = (1, 2, 4, 8)
# Corners differ by this factor. The evidence is flat enough between them.
_STEP = 4
# Changes in the corner's and the decay's places. A steeper decay mostly needs a later corner.
_MOVES = ((1, 1), (0, 1), (1, 0), (0, -1), (-1, 0), (-1, -1))


def smooth_or_ridge(task: Task, ridge: Estimate, to_beat: float) -> Estimate:
    """The posterior mean, where ridge regression has half of the prior's weight and the smooth priors share the rest.

    The features are in a row, unless they are a grid's. `to_beat` is the shortest code so far.
    """
    structure = task.shared.structure
    shape = tuple(structure.shape) if isinstance(structure, Grid) else (structure.n_features,)
    tried: dict[tuple[int, int], Estimate] = {}

    def bits_at(corner: int, decay: int) -> float:
        if not (1 <= _STEP**corner <= max(shape) and 0 <= decay < len(_DECAYS)):
            return np.inf
        if (corner, decay) not in tried:
            tried[corner, decay] = ridge_estimate(task, smooth=Smooth(shape, _STEP**corner, _DECAYS[decay]))
        return tried[corner, decay].bits

    here = round(np.log(max(shape)) / np.log(_STEP) / 2), 1  # the middle of the family
    if (
        ridge.bits > to_beat + CLEAR_BITS and bits_at(*here) > ridge.bits - CLEAR_BITS
    ):  # the signal is sparse, and shows no smoothness
        return ridge
    while better := next((place for place in _around(here) if bits_at(*place) < bits_at(*here) - SLIGHT_BITS), None):
        here = better
    price = np.log2(len(tried))
    return _averaged([ridge, *(each._replace(bits=each.bits + price, method="smooth") for each in tried.values())])


def _around(here: tuple[int, int]) -> list[tuple[int, int]]:
    return [(here[0] + corner, here[1] + decay) for corner, decay in _MOVES]


def _averaged(estimates: list[Estimate]) -> Estimate:
    """The mean and deviation of their mixture, with weights `2 ** -bits`. The rest is the likeliest one's."""
    weights = softmax(-np.log(2) * np.array([each.bits for each in estimates]))
    coef = np.tensordot(weights, [each.coef for each in estimates], 1)
    variance = np.tensordot(weights, [each.std**2 + np.abs(each.coef - coef) ** 2 for each in estimates], 1)
    likeliest = estimates[int(weights.argmax())]
    return likeliest._replace(coef=coef, std=np.sqrt(variance), as_given=estimates[0].as_given)
