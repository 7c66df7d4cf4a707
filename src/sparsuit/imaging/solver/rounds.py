"""Plug-and-play ADMM: denoise, and return to the measurements, in turn, at a noise level that falls.

The prior may move the image by only a multiple of its level, and the levels are a geometric series. So the rounds
cannot diverge, whatever the operator (Chan, Wang and Elgendy, 2017).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.norms import energy_of
from sparsuit._runtime.progress import count_step
from sparsuit._runtime.types import Array
from sparsuit.imaging.solver.measurements import Fit, Measurements
from sparsuit.imaging.solver.priors import Prior

# The first level, over the image's deviation.
_FIRST_LEVEL = 0.7


class Pace(NamedTuple):
    cooling: float  # each level over the last
    n_held_out: int  # the fewest rounds with measurements held out
    n_last: int  # rounds with all of them
    stage_rounds: int  # before the prior finds new groups
    most_steps: int  # of conjugate gradients in a round


#: Both end at a tenth of the first level. What an operator is blind to, the prior must carry in a little at a time.
BRISK, SLOW = Pace(0.86, 10, 6, 3, 25), Pace(0.94, 30, 8, 6, 12)
# Rounds go on while three of them take the held-out variance below this share of what it was, up to this count.
_PROGRESS, _MOST_ROUNDS = 0.75, 48
# What a denoiser removes is cut back to this many levels. A sound one stays under 1.
_MOST_REMOVED = 2.0
# Over-relaxation, within Eckstein and Bertsekas's range.
_RELAXATION = 1.6
# The prior's weight is a share of the noise's variance over the level's: the first number, plus the second times what
# the prior removed, in levels. Under a strong blur little noise reaches the prior, whose cut is then the more severe.
_WEIGHT, _WEIGHT_BY_REMOVED = 0.2, 0.5
# Without redundant measurements, residuals cannot tell noise from fine detail. A simulation then gives the noise's
# share of the held-out variance, which is never taken to be below this.
_LEAST_NOISE = 0.07
# The true image is rougher than its estimate, so its error is larger than in that simulation, by about this factor.
_ROUGHER = 1.25
# Each round moves the noise's logarithm this part of the way to its new estimate.
_NOISE_STEP = 0.7
# Conjugate gradients take this many steps for each unit of the condition number's root, and at least so many.
_STEPS_PER_ROOT, _FEWEST_STEPS = 0.2, 3


class Solved(NamedTuple):
    image: Array
    noise: float  # a variance, like the next two
    fitted_error: float
    held_out_error: float


class Rounds:
    def __init__(self, prior: Prior, start: Array, level: float, pace: Pace, positive: bool = False) -> None:
        self._prior, self._pace, self._positive, self.level = prior, pace, positive, level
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

    def advance(self, data: Measurements, noise: float, flatten: Prior | None) -> Fit:
        """One round. The fit starts from the last one's correction, which holds only what the operator can see."""
        guess = self.denoise()
        if flatten:
            guess += flatten(self.clean, self.level)
        ridge = (_WEIGHT + _WEIGHT_BY_REMOVED * self._removed_levels) * noise / data.n_parts / self.level**2
        n_steps = int(np.clip(_STEPS_PER_ROOT * math.sqrt(data.condition(ridge)), _FEWEST_STEPS, self._pace.most_steps))
        fit = data.fit(guess, guess + self._correction, lambda change: ridge * change, n_steps)
        self.fitted, self._correction = fit.image, fit.image - guess
        self.cool()
        return fit

    def cool(self) -> None:
        cooling = self._pace.cooling
        self.level *= cooling
        self._removed, self._correction = cooling * self._removed, cooling * self._correction


class Plan(NamedTuple):
    make_prior: Callable[[], Prior]
    pace: Pace
    flatten: Prior | None  # a change to the long waves
    positive: bool
    learns_noise: bool


def anneal(data: Measurements, plan: Plan, start: Array, contrast: float, noise: float) -> Solved:
    """`noise` is a variance, or a first guess at it. `contrast` is the image's deviation."""
    rounds = Rounds(plan.make_prior(), start, _FIRST_LEVEL * contrast, plan.pace, plan.positive)
    variances, share = list[float](), _LEAST_NOISE
    while len(variances) < plan.pace.n_held_out or _is_improving(variances):
        fit = rounds.advance(data, noise, plan.flatten)
        variances.append(data.held_out_variance(fit))
        if plan.learns_noise and variances[-1]:
            if len(variances) in (plan.pace.n_held_out * 2 // 5, plan.pace.n_held_out * 4 // 5):
                share = _noise_share(data, plan.make_prior(), rounds.clean, variances[-1])
            estimate = max(data.noise_variance(fit), share * variances[-1])
            noise = (noise or estimate) ** (1 - _NOISE_STEP) * estimate**_NOISE_STEP
    errors = data.errors(fit)
    data.restore()
    for _ in range(plan.pace.n_last):
        rounds.advance(data, noise, None)
    return Solved(rounds.fitted, noise, *errors)


def _is_improving(variances: list[float]) -> bool:
    return variances[-1] < _PROGRESS * variances[-4] and len(variances) < _MOST_ROUNDS


def _noise_share(data: Measurements, prior: Prior, image: Array, held_out: float) -> float:
    """Of the held-out variance. The rest is the image's own error, which this finds by simulation.

    As in message passing, the measurements are as good as the image plus white noise of variance `held_out / gain`.
    """
    level = math.sqrt(held_out / data.mean_gain / (1 + data.is_complex))
    noise = np.random.default_rng(0).standard_normal(len(image) * (1 + data.is_complex)).view(image.dtype)
    error = data.forward(prior(image + level * noise, level) - image)
    return max(1 - _ROUGHER * energy_of(error) / len(error) / held_out, _LEAST_NOISE)
