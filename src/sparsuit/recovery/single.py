"""The fit on the search's best support, and whether that leaves any doubt."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from sparsuit._runtime.types import Array
from sparsuit.recovery.estimate import SOLVED, Estimate, optimism_of
from sparsuit.recovery.pursued import Pursued, Whitened, is_seen, sampler_of
from sparsuit.recovery.task import Task

# A random column keeps a share 1 - k / m of its energy outside a support's span. One that keeps under this part of
# that can stand in for a member, so that supports far apart fit alike.
_STAND_IN = 0.35
# A support is beyond doubt if no more than this share of its units, and half a unit, is expected to be wrong.
_DOUBT = 0.05
# A relative squared error in prediction this small is taken for noise. So is the larger one, if the support uses this
# share of the measurements at most.
_FAINT, _SMALL, _FEW = 5e-3, 0.1, 1 / 6
# Members 3 to 10 deviations from zero suggest a tail of others, too weak to be found, each worth this many
# measurements' noise. Under a power law up to the fourth, they are over this share of the members.
_FOUND, _WEAK, _HIDDEN_BY_WEAK, _TAIL_SHARE = 9.0, 100.0, 25.0, 0.2
# So many of an operator's chosen columns are tried for a stand-in: another with over this squared correlation.
_PROBED_COLUMNS, _ALIKE = 2, 0.3


class Single(NamedTuple):
    estimate: Estimate
    has_stand_ins: bool
    is_plain: bool  # whether the support is beyond doubt, and the fit on it as good as any


def best_support(task: Task, pursued: Pursued) -> Single:
    """The fit on one support, and each unit's probability given the rest."""
    m, size, is_operator = task.n_measurements, len(pursued.features), task.shared.problem.has_operators
    noise = np.sqrt(pursued.residual_power * m / max(m - size, 1))
    local = _as_if_random(task, pursued, noise) if is_operator else _by_neighbors(task, pursued, noise)
    coef, freedom = pursued.coef, float(size)
    if local.covariance is not None and size > 1:
        coef = coef.copy()
        coef[0, pursued.features], freedom = _share_a_level(coef[0, pursued.features], local.covariance)
    # Choosing a doubtful unit uses up measurements too: about as many as its cost in bits, times its doubt.
    doubts = np.minimum(local.chances, 1 - local.chances)
    spare = max(m - freedom - 2 * np.log(len(doubts)) * doubts.sum() / len(task.signals), 1)
    is_sure = doubts.sum() <= _DOUBT * len(pursued.units) + 0.5 and 0 < size <= len(local.probability) / 2
    optimism = optimism_of(pursued.residual_power, spare, m)
    # Under an operator, message passing costs no more than the search, and can find what it left.
    faint = _SMALL if size <= _FEW * m else SOLVED if is_operator else _FAINT
    is_close = bool((pursued.residual_power + optimism <= faint * task.power).all())
    is_noise = task.noise is None or bool((noise <= 2 * task.noise + 1e-6 * np.sqrt(task.power)).all())
    is_allowed = not task.shared.positive or bool((coef >= -local.std).all())
    scores = np.sum(np.abs(coef[:, pursued.features] / local.std[:, pursued.features]) ** 2, axis=0)
    n_weak = np.count_nonzero((scores > _FOUND + len(coef)) & (scores < _WEAK + len(coef)))
    has_tail = n_weak > _TAIL_SHARE * size and _HIDDEN_BY_WEAK * n_weak > len(coef) * (m - size)
    is_plain = is_sure and is_close and is_noise and is_allowed and not (local.hides_signal or has_tail)
    # Ridge regression can still do better with a measurement for every feature, or where weak columns hide much.
    is_exact = bool((pursued.residual_power <= SOLVED * task.power).all())
    is_precise = np.linalg.norm(local.std / np.abs(coef).max(initial=1e-300)) <= _DOUBT * np.sqrt(size)
    needs_ridge = not is_exact and (m >= len(local.probability) or (len(task.shared.scalings) > 1 and not is_precise))
    estimate = Estimate(
        coef,
        local.std,
        local.probability,
        noise,
        optimism,
        spare,
        "pursuit",
        is_conclusive=is_plain and not (local.has_stand_ins or needs_ridge),
    )
    return Single(estimate, local.has_stand_ins, is_plain)


class _Local(NamedTuple):
    """The posterior near one support."""

    std: Array
    probability: Array  # of each feature
    chances: Array  # of each unit
    has_stand_ins: bool
    hides_signal: bool = False  # whether the residual is more like the other columns than noise would be
    covariance: Array | None = None  # of the features' coefficients, if there is one real signal


def _by_neighbors(task: Task, pursued: Pursued, noise: Array) -> _Local:
    sampler, whitened = (
        task.shared.once(sampler_of, pursued.structure, False, task.shared.positive),
        Whitened.of(task, pursued),
    )
    near = sampler.neighborhood(whitened.signal, pursued.units, whitened.ridge, task.cancelled, noise=whitened.noise)
    chances, norms, moves = expit(near.savings * np.log(2)), sampler.dictionary.norms, sampler.pricing.moves
    log_off = np.log1p(-np.minimum(chances, 1 - 1e-16))
    probability = -np.expm1(np.bincount(moves.blocks.members, np.repeat(log_off, moves.blocks.sizes), moves.n_features))

    # A member's variance is the fit's. Another's is that of the coefficient that it would get, times its chance.
    outside = np.maximum(near.outside, 1e-300)
    outside[near.columns] = 1 / near.covariance.diagonal()
    chance = np.zeros((len(norms) // sampler.dictionary.stride, sampler.dictionary.stride))
    chance[:, : moves.n_features] = probability
    coef = near.correlations / outside
    coef[:, near.columns] = near.coef * np.sqrt(1 - chance.ravel()[near.columns])
    variance = np.mean(noise**2 / whitened.levels**2) / (1 + task.encoding.is_complex) / outside
    std = np.abs(whitened.unpack(task, sampler.dictionary, np.sqrt(chance.ravel() * (coef**2 + variance))))

    expected = max(1 - len(near.columns) / whitened.signal.shape[1], 0)
    has_stand_ins = bool(outside[norms > 0].min(initial=1) < _STAND_IN * expected)
    is_other = norms > 0
    is_other[near.columns] = False
    scores, luck = (
        near.correlations[:, is_other] ** 2 / (outside**2 * variance)[is_other],
        2 / max(int(is_other.sum()), 1),
    )
    hides_signal = scores.sum() > scores.size * (1 + 4 * np.sqrt(luck + 2 / whitened.signal.shape[1]))
    covariance = None
    if len(whitened.signal) == 1 and len(norms) == sampler.dictionary.stride and norms[near.columns].all():
        order = np.argsort(near.columns)[np.searchsorted(np.sort(near.columns), pursued.features)]
        deviations = noise[0] / norms[pursued.features]
        covariance = near.covariance[np.ix_(order, order)] * deviations * deviations[:, None]
    return _Local(std, probability * is_seen(norms, sampler), chances, has_stand_ins, bool(hides_signal), covariance)


def _as_if_random(task: Task, pursued: Pursued, noise: Array) -> _Local:
    """For an operator, whose columns are not at hand. Each member is charged the support's mean price."""
    problem, features, m = task.shared.problem, pursued.features, task.n_measurements
    norms = np.array([each[features] for each in problem.operator_norms])
    std, probability = np.zeros(pursued.coef.shape), np.zeros(problem.n_atoms)
    std[:, features] = noise[:, None] / np.where(norms > 0, norms, np.inf) / np.sqrt(max(1 - len(features) / m, 1 / m))
    scores = np.abs(pursued.coef[:, features] / np.maximum(std[:, features], 1e-300)) ** 2
    n_values = len(task.signals) * (1 + task.encoding.is_complex) * m
    price = (pursued.bits - n_values / 2 * np.log2(pursued.residual_power.sum() / task.power.sum())) / max(
        len(features), 1
    )
    probability[features] = expit(scores.sum(axis=0) * (1 + task.encoding.is_complex) / 2 - price * np.log(2))

    operator, all_norms, has_stand_ins = problem.matrices[0], problem.operator_norms[0], False
    for feature in features[:_PROBED_COLUMNS].tolist():
        column = operator.forward(np.eye(1, problem.n_atoms, feature)[0])
        cosines = np.abs(operator.adjoint(column)) / np.where(all_norms > 0, all_norms * np.linalg.norm(column), np.inf)
        cosines[feature] = 0
        has_stand_ins |= bool(cosines.max() ** 2 > _ALIKE)
    return _Local(std, probability, np.append(probability[features], 0.0), has_stand_ins)


def _share_a_level(coef: Array, covariance: Array) -> tuple[Array, float]:
    """Shrink magnitudes to their common level, as far as noise explains their spread. Also the degrees of freedom.

    Magnitudes are `N(level, spread)`, by empirical Bayes. That changes nothing unless they are all alike.
    """
    signs, sizes, noise = np.sign(coef), np.abs(coef), covariance.diagonal().mean()
    if not 0 < noise < np.inf or not sizes.max() - sizes.min() < 10 * np.sqrt(noise):
        return coef, len(coef)
    spread = max(sizes.var(ddof=1) - noise, 0) + noise * np.sqrt(2 / len(coef))  # and its standard error
    inverse = np.linalg.inv(covariance * signs * signs[:, None] + spread * np.eye(len(coef)))
    level = inverse.sum(axis=0) @ sizes / inverse.sum()
    return signs * (level + spread * inverse @ (sizes - level)), 1 + spread * float(inverse.trace())
