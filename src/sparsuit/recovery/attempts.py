"""Run message passing from a few starts, and keep the one that predicts the measurements best."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.operators import Operator
from sparsuit._runtime.types import Array
from sparsuit.pursuit.code_length import data_bits, subset_bits
from sparsuit.recovery.passing import Belief, Guess, pass_messages
from sparsuit.recovery.prior import MAGNITUDES, SIGNS, Levels, Posterior, Prior
from sparsuit.recovery.setting import Setting
from sparsuit.structures.base import Structure
from sparsuit.structures.unstructured import Unstructured

# Prediction errors, as shares of the measurements' power: nothing can beat the first, and the second is suspect.
SOLVED, _SUSPECT = 1e-7, 0.02
# Signals in bands are only compressible, and leave more unexplained.
_SUSPECT_IN_BANDS = 0.3
# A later attempt must be this much better, or chance would choose.
_CLEARLY = 0.97
# A pursuit with up to this many times the prediction error is as good, within chance.
_AS_GOOD = 1.2
# Twice the log of the number of features is the most that noise alone gives any of them.
_BY_CHANCE, _BEYOND_DOUBT = 2.0, 4.0
# Features that all lie this far beyond doubt are unlikely to have fainter ones behind them.
_GAP = 20.0


class Attempt(NamedTuple):
    belief: Belief
    prior: Prior | None
    method: str


class Pursued(NamedTuple):
    """A pursuit's answer, in the caller's units."""

    coef: Array
    is_structured: bool


def best_attempt(
    setting: Setting, structure: Structure, pursue: Callable[[], Pursued], cancelled: Array, *, has_matrix: bool
) -> Attempt:
    plain = Unstructured(structure.n_features)
    has_signs = not np.iscomplexobj(setting.signals) and not structure.bands().any()
    always_pursues = has_matrix and not structure.bands().any()
    refit = _refit(setting, pursue()) if always_pursues else None
    if refit and refit.is_final:
        return refit.attempt
    best = None
    for levels in (SIGNS, MAGNITUDES) if has_signs else (MAGNITUDES,):
        best = _better(best, _from_nothing(setting, structure, levels, cancelled))
        if best.belief.surprise < SOLVED:
            return best
    assert best is not None
    if best.belief.surprise > _SUSPECT and not isinstance(structure, Unstructured) and not structure.bands().any():
        rival = _from_nothing(setting, plain, MAGNITUDES, cancelled)._replace(method="unstructured")
        best = _better(best, rival) if _compresses(rival.belief, setting) else best
    limit = _SUSPECT_IN_BANDS if structure.bands().any() else _SUSPECT
    if best.belief.surprise > limit and not always_pursues:
        refit = _refit(setting, pursue())
    return _challenge(best, setting, structure if refit.is_structured else plain, refit, cancelled) if refit else best


def _from_nothing(setting: Setting, structure: Structure, levels: Levels, cancelled: Array) -> Attempt:
    (n_channels, m), n, bands = setting.signals.shape, structure.n_features, structure.bands()
    energies = np.array(
        [_band_energies(step.operator, row, bands) for step, row in zip(setting.steps, setting.signals, strict=True)]
    )
    prior = Prior(structure, levels, min(0.5 * m / n, 0.5), energies)
    start = Guess(np.zeros((n_channels, n), setting.signals.dtype), energies[:, bands])
    return Attempt(pass_messages(setting.steps, setting.signals, prior, start, cancelled), prior, "structured")


def _band_energies(operator: Operator, signal: Array, bands: Array) -> Array:
    """As much energy in each band, unless the measurements show that a band has less."""
    sizes = np.bincount(bands)
    even = len(signal) / len(sizes) / sizes
    if len(sizes) == 1:
        return even
    white = operator.forward(operator.probe(len(bands), np.random.default_rng(0)))
    seen, per_unit = (np.bincount(bands, np.abs(operator.adjoint(each)) ** 2) for each in (signal, white))
    return np.clip(seen / (per_unit + 1e-300), 1e-6 * even, even)


class _Refit(NamedTuple):
    """A pursuit's answer as an attempt."""

    attempt: Attempt
    is_structured: bool
    is_certain: bool  # doubtful features were chosen for fitting the noise, which flatters its prediction error
    is_final: bool  # even the true signal would not predict clearly better


def _refit(setting: Setting, pursued: Pursued) -> _Refit | None:
    coef, (n_channels, m) = setting.from_caller(pursued.coef), setting.signals.shape
    support = np.asarray(coef.any(axis=0))
    if not 0 < support.sum() < m:
        return None
    operators = [step.operator for step in setting.steps]
    residuals = setting.signals - [each.forward(row) for each, row in zip(operators, coef, strict=True)]
    noise = np.sum(np.abs(residuals) ** 2, axis=1) / (m - support.sum()) + 1e-12
    inflation = m / (m - support.sum())
    surprise = float(np.exp(np.mean(np.log(noise))) * inflation)
    start = Guess(coef, np.where(support, noise[:, None], noise[:, None] * m / len(support) / 10), noise)
    attempt = Attempt(Belief(Posterior(coef, start.variance, support + 0.0), start, surprise, True), None, "pursuit")

    # Each feature's coefficient, or the one that it would get, beside the noise.
    steps = coef + [each.adjoint(row) for each, row in zip(operators, residuals, strict=True)]
    evidence, by_chance = (np.abs(steps) ** 2 / noise[:, None]).sum(axis=0), np.log(len(support))
    certainty = evidence[support].min() / (_BEYOND_DOUBT * by_chance + 2 * n_channels)
    misses_none = evidence[~support].max(initial=0) < _BY_CHANCE * by_chance + 2 * n_channels
    is_final = certainty > _GAP and misses_none and (inflation <= _AS_GOOD or surprise < SOLVED)
    return _Refit(attempt, pursued.is_structured, certainty > 1, is_final)


def _challenge(best: Attempt, setting: Setting, structure: Structure, refit: _Refit, cancelled: Array) -> Attempt:
    """If the pursuit seems to predict as well, go on from its answer, or keep it if no feature is in doubt."""
    (coef, _, support), start, surprise, _ = refit.attempt.belief
    if surprise > _AS_GOOD * best.belief.surprise:
        return best
    if refit.is_certain:
        return refit.attempt
    energies = np.tile(np.mean(np.abs(coef) ** 2, axis=1, keepdims=True), structure.bands().max() + 1)
    prior = Prior(structure, MAGNITUDES, min(support.mean(), 0.9), energies)
    belief = pass_messages(setting.steps, setting.signals, prior, start, cancelled)
    return _better(best, Attempt(belief, prior, "structured" if refit.is_structured else "unstructured"))


def _compresses(belief: Belief, setting: Setting) -> bool:
    """Whether a scattered support pays for its own code. One that fits the noise only seems to predict well."""
    (n_channels, m), probability = setting.signals.shape, belief.posterior.probability
    size = round(probability.sum())
    left = min(float(np.exp(np.mean(np.log(belief.guess.noise)))) * max(1 - size / m, 0), 1.0)
    n_parts = n_channels * (1 + np.iscomplexobj(setting.signals))
    return data_bits(left, size, m, n_parts) + subset_bits(size, len(probability)) < 0


def _better(holder: Attempt | None, rival: Attempt) -> Attempt:
    return rival if holder is None or not holder.belief.surprise * _CLEARLY <= rival.belief.surprise else holder
