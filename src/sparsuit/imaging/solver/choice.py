"""Choose between a real image and a complex one, and between the prior's estimate and the plain one.

The evidence is the error on measurements that neither was fitted to.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.norms import energy_of
from sparsuit._runtime.types import Array
from sparsuit.imaging.channels import Layout
from sparsuit.imaging.solver.measurements import Fit, Measurements
from sparsuit.imaging.solver.priors import Prior
from sparsuit.imaging.solver.problem import ImageProblem
from sparsuit.imaging.solver.rounds import Solved, anneal
from sparsuit.imaging.solver.smooth import smooth_fit

# The mean square of a few hundred heavy-tailed errors can be off by this factor by chance.
_CLEARLY = 1.5
# An image whose deviation is under this share of its size is flat, to rounding.
_FLAT = 1e-9


class Wishes(NamedTuple):
    """In the units of an `ImageProblem`."""

    layout: Layout
    make_prior: Callable[[], Prior]
    real: bool | None
    positive: bool
    noise: float | None  # a variance
    start: Array | None


class _Plain(NamedTuple):
    data: Measurements
    fit: Fit

    @property
    def misfit(self) -> float:
        return max(self.data.errors(self.fit))


def best_image(problem: ImageProblem, wishes: Wishes) -> tuple[Solved, float]:
    """Also the mean square of the measurements, less what a flat image explains."""
    kinds = (False, True) if wishes.real is None else (not wishes.real,)
    plains = [_plain(problem, wishes, is_complex) for is_complex in kinds]
    if plains[0].misfit > _CLEARLY * plains[-1].misfit:
        plains.pop(0)
    data = plains[0].data
    solved = _solved(plains[0], wishes)
    # A slight phase shows only now: a real image cannot meet even the measurements that it is fitted to.
    if len(plains) > 1 and solved.fitted_error > _CLEARLY * solved.held_out_error:
        solved = min(solved, _solved(plains[1], wishes), key=lambda each: max(each.fitted_error, each.held_out_error))
    return solved, energy_of(data.y - data.level() * data.flat) / len(problem.usable)


def _plain(problem: ImageProblem, wishes: Wishes, is_complex: bool) -> _Plain:
    data = Measurements(problem.operator, problem.y, problem.usable, is_complex)
    return _Plain(data, smooth_fit(data, wishes.layout))


def _solved(plain: _Plain, wishes: Wishes) -> Solved:
    data, fit = plain
    start = fit.image if wishes.start is None else wishes.start + np.zeros_like(fit.image)
    start = start if data.is_complex else start.real
    contrast, errors = wishes.layout.contrast(fit.image), data.errors(fit)
    noise = data.noise_variance(fit) if wishes.noise is None else wishes.noise
    if contrast > _FLAT * np.abs(fit.image).max():
        solved = anneal(data, wishes.make_prior(), start, contrast, noise, wishes.noise is None, wishes.positive)
        if solved.held_out_error <= _CLEARLY * errors[1] or not len(data.held_out):
            return solved
    data.restore()
    image = smooth_fit(data, wishes.layout).image
    return Solved(np.maximum(image, 0) if wishes.positive else image, noise, *errors)
