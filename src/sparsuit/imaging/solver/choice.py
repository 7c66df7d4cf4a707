"""Choose between a real image and a complex one, and between the prior's estimate and the plain one.

The evidence is the error on measurements that neither was fitted to.
"""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.norms import energy_of
from sparsuit._runtime.types import Array
from sparsuit.imaging.channels import Layout
from sparsuit.imaging.solver.measurements import Fit, Measurements
from sparsuit.imaging.solver.priors import NonLocal, Prior
from sparsuit.imaging.solver.problem import ImageProblem
from sparsuit.imaging.solver.rounds import BRISK, SLOW, Plan, Solved, anneal
from sparsuit.imaging.solver.smooth import flattening, has_wide_hole, is_blind, smooth_fit, with_long_waves_fitted

# The mean square of a few hundred heavy-tailed errors can be off by this factor by chance.
_CLEARLY = 1.5
# A misfit below this share of the held-out error does no harm.
_SLIGHT = 0.05
# An operator that passes less than this share of a flat image weakens long waves.
_HIGH_PASS = 0.1
# An image whose deviation is under this share of its size is flat, to rounding.
_FLAT = 1e-9


class Wishes(NamedTuple):
    """In the units of an `ImageProblem`."""

    layout: Layout
    denoiser: Prior | None
    real: bool | None
    positive: bool
    noise: float | None  # a variance
    start: Array | None
    n_jobs: int


class _Plain(NamedTuple):
    data: Measurements
    fit: Fit
    start: Array | None  # the user's, real or complex as the image is

    @property
    def misfit(self) -> float:
        return max(self.data.errors(self.fit))


def best_image(problem: ImageProblem, wishes: Wishes) -> tuple[Solved, float]:
    """Also the mean square of the measurements, less what a flat image explains."""
    kinds = (False, True) if wishes.real is None else (not wishes.real,)
    plains = [_plain(problem, wishes, is_complex) for is_complex in kinds]
    if plains[0].misfit > _CLEARLY * plains[-1].misfit:
        plains.pop(0)
    data, (is_outside, is_missing) = plains[0].data, problem.unseen()
    plan = _plan(wishes, has_wide_hole(wishes.layout, is_missing) or is_blind(data, wishes.layout, is_outside))
    solved = _solved(plains[0], wishes, plan)
    # A slight phase shows only now: a real image cannot meet even the measurements that it is fitted to.
    if len(plains) > 1 and _misses(solved) and not _misses(rival := _solved(plains[1], wishes, plan)):
        solved = rival
    power = energy_of(data.y - data.level() * data.flat) / len(problem.usable)
    image = np.where(is_outside, 0, np.maximum(solved.image, 0) if wishes.positive else solved.image)
    return solved._replace(image=image), power


def _misses(solved: Solved) -> bool:
    return solved.fitted_error > _CLEARLY * solved.noise + _SLIGHT * solved.held_out_error


def _plain(problem: ImageProblem, wishes: Wishes, is_complex: bool) -> _Plain:
    data = Measurements(problem.operator, problem.y, problem.usable, is_complex)
    start = wishes.start
    if start is not None:
        start = start.astype(complex) if is_complex else start.real
    return _Plain(data, smooth_fit(data, wishes.layout, start), start)


def _plan(wishes: Wishes, is_blind: bool) -> Plan:
    pace, flatten = (SLOW, flattening(wishes.layout)) if is_blind else (BRISK, None)

    def make_prior() -> Prior:
        return wishes.denoiser or NonLocal(wishes.layout, wishes.n_jobs, pace.stage_rounds)

    return Plan(make_prior, pace, None if wishes.denoiser else flatten, wishes.positive, wishes.noise is None)


def _solved(plain: _Plain, wishes: Wishes, plan: Plan) -> Solved:
    data, fit, start = plain
    contrast, errors = wishes.layout.contrast(fit.image), data.errors(fit)
    noise = data.noise_variance(fit) if wishes.noise is None else wishes.noise
    if contrast > _FLAT * np.abs(fit.image).max():
        solved = anneal(data, plan, fit.image if start is None else start, contrast, noise)
        if solved.held_out_error <= _CLEARLY * errors[1] or not len(data.held_out):
            if data.flat_gain < _HIGH_PASS:
                level = fit.image.mean() - solved.image.mean()  # which the prior lets drift
                return solved._replace(image=with_long_waves_fitted(data, wishes.layout, solved.image + level))
            return solved
    data.restore()
    return Solved(smooth_fit(data, wishes.layout, start).image, noise, *errors)
