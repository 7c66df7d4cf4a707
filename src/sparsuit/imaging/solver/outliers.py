"""Dead and hot detectors: measurements that the best image cannot come near."""

import math

import numpy as np

from sparsuit.imaging.solver.choice import Wishes, best_image
from sparsuit.imaging.solver.problem import ImageProblem
from sparsuit.imaging.solver.rounds import Solved

# An outlier is off by this many deviations of the noise, and by this share of the measurements' own.
_DEVIATIONS, _GROSS = 6.0, 0.1
# A measurement that is fitted to within this share of its size has only been shrunk.
_SHRUNK = 0.25
# They are dropped at most so many times, and at most this share each time.
_CULLS, _CULLED = 3, 0.04


def without_outliers(problem: ImageProblem, wishes: Wishes) -> tuple[Solved, float]:
    """`best_image`, again and again without them. In k-space the largest misfits are no outliers, so it is spared."""
    solved, power = best_image(problem, wishes)
    for _ in range(0 if np.iscomplexobj(problem.y) else _CULLS):
        fitted = problem.operator.forward(solved.image)
        misfits = np.abs(problem.y - fitted)
        misfits[misfits <= _SHRUNK * np.maximum(np.abs(problem.y), np.abs(fitted))] = 0
        limit = max(_DEVIATIONS * math.sqrt(solved.noise), _GROSS * math.sqrt(power), np.quantile(misfits, 1 - _CULLED))
        if misfits.max() <= limit:
            break
        # The worst drag their neighbors along, so those must wait.
        problem = problem.without(misfits > max(limit, misfits.max() / _DEVIATIONS))
        solved, power = best_image(problem, wishes)
    return solved, power
