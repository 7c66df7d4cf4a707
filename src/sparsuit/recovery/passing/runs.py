"""One run of message passing, from a first guess at the signal's levels, as an `Estimate`."""

import functools
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.operators import Operator
from sparsuit._runtime.types import Array
from sparsuit.recovery.estimate import SOLVED, Estimate, Scored
from sparsuit.recovery.passing.prior import Levels, Prior
from sparsuit.recovery.passing.rounds import MAX_ROUNDS, Belief, Guess, pass_messages
from sparsuit.recovery.passing.setting import Setting
from sparsuit.recovery.task import Task
from sparsuit.structures.base import Structure

# Entries of a posterior mean below this share of the largest are rounding.
_ROUNDING = 1e-12
# The deviation of a restart's tilt in log odds, and its rounds. Half or twice the tilt does nearly as well.
_TILT, _TILTED_ROUNDS = 0.5, 60
# Folds leave out one measurement in so many. A large one has from the fewest to the most rows.
_LARGE_FOLD, _SMALL_FOLD, _FEWEST_ROWS, _MOST_ROWS = 10, 40, 8, 32
# The vote ends at this lead, or after these folds.
_LEAD, _MOST_FOLDS = 3, 7
# Chance and the smaller sample can make a mean square of so few errors up to this many times too large.
_CONTRADICTS = 2.5


class Run(NamedTuple):
    setting: Setting
    prior: Prior
    belief: Belief


def run_passing(task: Task, setting: Setting, structure: Structure, levels: Levels, restart: int = 0) -> Estimate:
    """Each `restart` tilts the prior at random, which may lead the rounds past a point where they stall."""
    tilt = _TILT * np.random.default_rng(restart).standard_normal(structure.n_features) if restart else 0.0
    prior, belief = _run(setting, structure, levels, task.cancelled, tilt)
    mean, variance, probability = belief.posterior
    mean = np.where(np.abs(mean) < _ROUNDING * np.abs(mean).max(), 0, mean)
    return Estimate(
        setting.to_task(mean),
        setting.deviations_to_task(variance) / setting.norms,
        probability * np.isfinite(setting.norms).any(axis=0),
        setting.deviations_to_task(belief.guess.noise[:, None])[:, 0],
        setting.deviations_to_task(belief.optimism[:, None])[:, 0] ** 2,
        belief.spare,
        task.shared.method_of(structure),
        has_settled=belief.has_settled,
        validate=functools.partial(_validated, task, setting, structure, levels, tilt) if setting.is_exact else None,
        details=Run(setting, prior, belief),
    )


def _run(
    setting: Setting, structure: Structure, levels: Levels, cancelled: Array, tilt: Array | float = 0.0
) -> tuple[Prior, Belief]:
    (n_channels, m), n, bands = setting.signals.shape, structure.n_features, structure.bands()
    pairs = zip(setting.steps, setting.signals, strict=True)
    energies = np.array([_band_energies(step.operator, signal, bands) for step, signal in pairs])
    prior = Prior(structure, levels, min(0.5 * m / n, 0.5), energies, is_mixed=setting.is_mixed, tilt=tilt)
    start = Guess(np.zeros((n_channels, n), setting.signals.dtype), energies[:, bands])
    return prior, pass_messages(setting, prior, start, cancelled, _TILTED_ROUNDS if np.any(tilt) else MAX_ROUNDS)


def _validated(
    task: Task, setting: Setting, structure: Structure, levels: Levels, tilt: Array | float, claim: Scored
) -> Array:
    """Run again from nothing, with measurements left out. Their errors replace a claim that they contradict.

    With a variance for each feature, message passing can fit the noise and not know it. One large fold can confirm a
    claim. It cannot refute one, since the rest may be too few, so small folds then vote.
    """
    m, order = task.n_measurements, np.random.default_rng(0).permutation(task.n_measurements)
    if claim.error < SOLVED or m < 2:
        return claim.errors

    def test(rows: Array) -> Scored:
        coef = setting.to_task(_run(setting.without(rows), structure, levels, task.cancelled, tilt)[1].posterior.mean)
        errors = np.mean(np.abs(task.residuals(coef)[:, rows]) ** 2, axis=1) / task.power
        return claim._replace(errors=np.where(np.isnan(errors), np.inf, errors))

    large, small = min(m // _LARGE_FOLD, _MOST_ROWS), min(max(m // _SMALL_FOLD, 2), m // 2)
    if large >= _FEWEST_ROWS and test(order[-large:]).error <= _CONTRADICTS * claim.error:
        return claim.errors
    against, lead = [], 0
    for start in range(0, min(_MOST_FOLDS * small, m - small + 1), small):
        tested = test(order[start : start + small])
        is_against = tested.error > _CONTRADICTS * claim.error
        against += [tested.errors] * is_against
        lead += -1 if is_against else 1
        if abs(lead) == _LEAD:
            break
    return claim.errors if lead > 0 else np.mean(against, axis=0)


def _band_energies(operator: Operator, signal: Array, bands: Array) -> Array:
    """As much energy in each band, unless the measurements show that a band has less."""
    sizes = np.bincount(bands)
    even = len(signal) / len(sizes) / sizes
    if len(sizes) == 1:
        return even
    white = operator.forward(operator.probe(len(bands), np.random.default_rng(0)))
    seen, per_unit = (np.bincount(bands, np.abs(operator.adjoint(each)) ** 2) for each in (signal, white))
    return np.clip(seen / (per_unit + 1e-300), 1e-6 * even, even)
