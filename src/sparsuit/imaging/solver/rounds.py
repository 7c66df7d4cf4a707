"""Plug-and-play ADMM: denoise, and return to the measurements, in turn, at a noise level that falls.

The prior may move the image by only a multiple of its level, and the levels are a geometric series. So the rounds
cannot diverge, whatever the operator (Chan, Wang and Elgendy, 2017).
"""

import math
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.norms import energy_of
from sparsuit._runtime.progress import count_step
from sparsuit._runtime.types import Array
from sparsuit.imaging.solver.measurements import Fit, Measurements
from sparsuit.imaging.solver.priors import Prior

# The first level, over the starting image's deviation, and the ratio of each level to the last.
_FIRST_LEVEL, _COOLING = 0.7, 0.86
# Rounds with measurements held out, at least and at most; and then with all.
_FEWEST_ROUNDS, _MOST_ROUNDS, _LAST_ROUNDS = 10, 45, 6
# They go on while three rounds take the held-out variance below this share of what it was.
_PROGRESS = 0.75
# What a denoiser removes is cut back to this many levels. A sound one stays under 1.
_MOST_REMOVED = 2.0
# Over-relaxation, within Eckstein and Bertsekas's range.
_RELAXATION = 1.6
# The prior's weight is a share of the noise's variance over the level's: the first number, plus the second times what
# the prior removed, in levels. Under a strong blur little noise reaches the prior, whose cut is then the more severe.
_WEIGHT, _WEIGHT_BY_REMOVED = 0.2, 0.5
# Without redundant measurements, noise cannot be told from fine detail. It is taken to be at least this share of what
# cannot be predicted.
_LEAST_NOISE = 0.1
# Each round moves the noise's logarithm this part of the way to its new estimate.
_NOISE_STEP = 0.7
# Conjugate gradients take this many steps for each unit of the condition number's root, within these counts.
_STEPS_PER_ROOT, _FEWEST_STEPS, _MOST_STEPS = 0.2, 3, 25


class Solved(NamedTuple):
    image: Array
    noise: float  # a variance, like the next two
    fitted_error: float
    held_out_error: float


class Rounds:
    def __init__(self, prior: Prior, start: Array, level: float, positive: bool) -> None:
        self._prior, self._positive, self.level = prior, positive, level
        self.fitted = self.clean = start
        self._removed = self._correction = np.zeros_like(start)

    def denoise(self) -> Array:
        """Returns the guess that the next fit should stay near."""
        noisy = _RELAXATION * self.fitted + (1 - _RELAXATION) * self.clean + self._removed
        removed = noisy - self._prior(noisy, self.level)
        levels = math.sqrt(energy_of(removed) / len(removed) / (1 + np.iscomplexobj(removed))) / self.level
        self._removed_levels = min(levels, _MOST_REMOVED)
        self.clean = noisy - removed * (self._removed_levels / (levels or 1))
        if self._positive:
            np.maximum(self.clean, 0, out=self.clean)
        self._removed = noisy - self.clean
        count_step()
        return self.clean - self._removed

    def advance(self, data: Measurements, noise: float) -> Fit:
        """One round. The fit starts from the last one's correction, which holds only what the operator can see."""
        guess = self.denoise()
        ridge = (_WEIGHT + _WEIGHT_BY_REMOVED * self._removed_levels) * noise / data.n_parts / self.level**2
        n_steps = int(np.clip(_STEPS_PER_ROOT * math.sqrt(data.condition(ridge)), _FEWEST_STEPS, _MOST_STEPS))
        fit = data.fit(guess, guess + self._correction, lambda change: ridge * change, n_steps)
        self.fitted, self._correction = fit.image, fit.image - guess
        self.cool()
        return fit

    def cool(self) -> None:
        self.level *= _COOLING
        self._removed, self._correction = _COOLING * self._removed, _COOLING * self._correction


def anneal(
    data: Measurements, prior: Prior, start: Array, contrast: float, variance: float, learns_noise: bool, positive: bool
) -> Solved:
    """`variance` is the noise's, or a first guess at it. `contrast` is the image's deviation."""
    rounds, variances = Rounds(prior, start, _FIRST_LEVEL * contrast, positive), list[float]()
    while len(variances) < _FEWEST_ROUNDS or (
        variances[-1] < _PROGRESS * variances[-4] and len(variances) < _MOST_ROUNDS
    ):
        fit = rounds.advance(data, variance)
        variances.append(data.held_out_variance(fit))
        if learns_noise:
            estimate = max(data.noise_variance(fit), _LEAST_NOISE * variances[-1])
            variance = (variance or estimate) ** (1 - _NOISE_STEP) * estimate**_NOISE_STEP
    errors = data.errors(fit)
    data.restore()
    for _ in range(_LAST_ROUNDS):
        rounds.advance(data, variance)
    return Solved(np.maximum(rounds.fitted, 0) if positive else rounds.fitted, variance, *errors)
