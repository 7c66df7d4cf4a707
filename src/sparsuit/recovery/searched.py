"""Candidates from the search: its best support alone, and the mean over the supports that its walk draws."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr, expit

from sparsuit._runtime.types import Array
from sparsuit.pursuit.code_length import exact_share
from sparsuit.pursuit.dictionary import Dictionary
from sparsuit.pursuit.request import Request
from sparsuit.pursuit.search.refits import OPERATOR_PRECISION
from sparsuit.pursuit.search.run import DictionaryJob, operator_refit, prepare, search_refit
from sparsuit.pursuit.search.sampling.sample import Sampler
from sparsuit.pursuit.search.state import Start, start_of
from sparsuit.recovery.estimate import SOLVED, Estimate, optimism_of
from sparsuit.recovery.task import Shared, Task
from sparsuit.structures.base import Structure

# A random column keeps a share 1 - k / m of its energy outside a support's span. One that keeps under this part of
# that can stand in for a member, so that supports far apart fit alike.
_STAND_IN = 0.35
# A support is beyond doubt if no more than this share of its units, and half a unit, is expected to be wrong.
_DOUBT = 0.05
# A relative squared error in prediction this small is taken for noise; or the larger one, if the support uses few measurements.
_FAINT, _SMALL, _FEW = 5e-3, 0.1, 1 / 6
# Members 3 to 10 deviations from zero suggest a tail of others, too weak to be found, each worth this many measurements'
# noise. Under a power law up to the fourth, they are over this share of the members.
_FOUND, _WEAK, _HIDDEN_BY_WEAK, _TAIL_SHARE = 9.0, 100.0, 25.0, 0.2
# A share of the energy that says nothing against a sign.
_NOTHING = 0.01
# Beside columns that are longer by more than this factor, the walk's least ridge would be too strong.
_SHORT = 1e-3
# So many of an operator's chosen columns are tried for a stand-in: another with over this squared correlation.
_PROBED_COLUMNS, _ALIKE = 2, 0.3


class Pursued(NamedTuple):
    """A greedy search's answer."""

    structure: Structure
    coef: Array  # one signal a row
    features: Array
    units: Array
    bits: float
    residual_power: Array  # each signal's mean square, no less than rounding's


def pursue(task: Task, structure: Structure, first: Array | None = None) -> Pursued:
    """The best support that is found from the features `first`, or from none."""
    shared, problem = task.shared, task.shared.problem
    start, no_limit = shared.once(_start, structure), np.zeros(1)
    request = Request(problem.n_atoms, problem.precision, positive=shared.positive)
    if problem.has_operators:
        objective = operator_refit(problem, task.signals, shared.positive)
        found = search_refit(objective, request, start, no_limit, task.cancelled)
    else:
        job = DictionaryJob(shared.once(dictionary_of), request, start, task.encoding)
        signals = task.encoding.signals(task.signals.T, None)[0]
        found = job.search(signals, no_limit, task.cancelled, _units_within(start, first))
    codes = found.outcome.codes
    coef = np.zeros((len(task.signals), problem.n_atoms), task.signals.dtype)
    coef[:, codes.atoms] = task.encoding.by_signal(codes.coef).T
    units = found.units(start.pricing.moves)
    rounding = exact_share(max(problem.precision, OPERATOR_PRECISION * problem.has_operators))
    power = np.mean(np.abs(task.residuals(coef)) ** 2, axis=1) + rounding * (task.power + 1e-30 * task.power.max())
    return Pursued(structure, coef, codes.atoms, units, float(found.summaries["cost"][0]), power)


def dictionary_of(shared: Shared) -> Dictionary:
    return prepare(shared.problem.dictionary(), 1, 1)


def _start(_: Shared, structure: Structure) -> Start:
    return start_of(structure)


def _sampler(shared: Shared, structure: Structure, as_given: bool, positive: bool) -> Sampler:
    pricing = shared.once(_start, structure).pricing
    return Sampler(shared.once(dictionary_of), pricing, positive=positive, as_given=as_given)


def _units_within(start: Start, features: Array | None) -> Array:
    """Those that the features make up: each alone, or the blocks that are mostly among them."""
    moves = start.pricing.moves
    if features is None or moves.drops_features:
        return (
            np.zeros(0, np.int32)
            if features is None
            else features[moves.holders.take(features).sizes > 0].astype(np.int32)
        )
    counts = np.bincount(moves.holders.take(features).members, minlength=moves.blocks.n_sets)
    return np.flatnonzero(2 * counts > moves.blocks.sizes).astype(np.int32)


class Whitened(NamedTuple):
    """A task's signals as the walk takes them: real channels, each with the same noise."""

    signal: Array
    levels: Array  # what each of the task's signals was divided by
    noise: float  # the variance in each channel; 0 if it is unknown
    ridge: float  # a first guess

    @classmethod
    def of(cls, task: Task, pursued: Pursued) -> "Whitened":
        m, size = task.n_measurements, len(pursued.features)
        variances = pursued.residual_power * m / max(m - size, 1)
        is_known = task.noise is not None and bool((task.noise**2 > 1e-12 * task.power).all())
        variances = task.noise**2 if task.noise is not None and is_known else variances
        levels = np.sqrt(variances * np.mean(task.power / variances))
        signal = task.encoding.signals((task.signals / levels[:, None]).T, None)[0][0]
        noise = float(variances[0] / levels[0] ** 2)
        return cls(signal, levels, is_known * noise / (1 + task.encoding.is_complex), noise * max(size, 1) / m)

    def unpack(self, task: Task, dictionary: Dictionary, by_column: Array) -> Array:
        """Coefficients of the task, one signal a row, from those of the dictionary's columns in each channel."""
        scaled = by_column / np.where(dictionary.norms > 0, dictionary.norms, np.inf)
        by_atom = scaled.reshape(len(scaled), -1, dictionary.stride).T[: task.shared.problem.n_atoms]
        return task.encoding.by_signal(by_atom).T * self.levels[:, None]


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
    is_close = bool((pursued.residual_power + optimism <= (_SMALL if size <= _FEW * m else _FAINT) * task.power).all())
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
        task.shared.once(_sampler, pursued.structure, False, task.shared.positive),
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
    scores, luck = near.correlations[:, is_other] ** 2 / (outside**2 * variance)[is_other], 2 / max(is_other.sum(), 1)
    hides_signal = scores.sum() > scores.size * (1 + 4 * np.sqrt(luck + 2 / whitened.signal.shape[1]))
    covariance = None
    if len(whitened.signal) == 1 and len(norms) == sampler.dictionary.stride and norms[near.columns].all():
        order = np.argsort(near.columns)[np.searchsorted(np.sort(near.columns), pursued.features)]
        deviations = noise[0] / norms[pursued.features]
        covariance = near.covariance[np.ix_(order, order)] * deviations * deviations[:, None]
    return _Local(std, probability * _is_seen(norms, sampler), chances, has_stand_ins, bool(hides_signal), covariance)


def _is_seen(norms: Array, sampler: Sampler) -> Array:
    return norms.reshape(-1, sampler.dictionary.stride).any(axis=0)[: sampler.pricing.moves.n_features]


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


def can_sample(task: Task, pursued: Pursued) -> bool:
    if task.shared.problem.has_operators:
        return False
    return task.shared.once(_sampler, pursued.structure, False, task.shared.positive).can_afford(pursued.units)


def sampled(task: Task, pursued: Pursued, sign: int) -> Estimate:
    """The posterior mean, by a walk from the pursuit's support. Every coefficient has this sign, unless it is 0."""
    as_given, whitened = _is_alike_as_given(task, pursued), Whitened.of(task, pursued)
    sampler = task.shared.once(_sampler, pursued.structure, as_given, bool(sign))
    m, columns = task.n_measurements, sampler.columns_of(pursued.units)
    ridge = whitened.ridge * (sampler.lengths[columns].mean() if len(columns) else 1)
    samples = sampler.explore((sign or 1) * whitened.signal, pursued.units, ridge, task.cancelled, noise=whitened.noise)
    coef = (sign or 1) * whitened.unpack(task, sampler.dictionary, samples.mean)
    counts = np.bincount(samples.supports.members, minlength=task.shared.problem.n_atoms)
    probability = counts / max(samples.supports.n_sets, 1) * _is_seen(sampler.dictionary.norms, sampler)

    # Stein's degrees of freedom of a posterior mean are the posterior variance of its predictions, over the noise's.
    residual_power = np.mean(np.abs(task.residuals(coef)) ** 2, axis=1)
    between = samples.residual - m * np.sum(residual_power / whitened.levels**2)
    freedom = samples.freedom + max(between, 0) / (samples.noise or np.inf) / len(whitened.signal)
    spare = max(m * (1 - freedom / whitened.signal.shape[1]), 0.5)
    return Estimate(
        coef,
        np.abs(whitened.unpack(task, sampler.dictionary, np.sqrt(samples.variance))),
        probability,
        whitened.levels * np.sqrt(samples.noise * (1 + task.encoding.is_complex)),
        optimism_of(residual_power, spare, m),
        spare,
        task.shared.method_of(pursued.structure),
        samples.bits
        - entr(samples.chances).sum() / np.log(2)
        + _empty_bits(task, whitened)
        + task.shared.scaling_bits(as_given),
        as_given,
        has_settled=not samples.is_full,
        supports=samples.supports,
    )


def only_sign(task: Task, estimate: Estimate) -> int:
    """1 or -1 if the entries of the other sign explain nothing themselves, and only cancel their neighbors; or else 0."""
    if task.encoding.is_complex or len(task.shared.problem.matrices) > 1:
        return 0
    correlations = np.array([task.shared.operator(0).adjoint(signal) for signal in task.signals])
    explained = np.maximum(estimate.coef * correlations, 0)
    by_sign = explained[estimate.coef < 0].sum(), explained[estimate.coef > 0].sum()
    return 0 if min(by_sign) >= _NOTHING * max(by_sign) else int(np.sign(by_sign[1] - by_sign[0]))


def _is_alike_as_given(task: Task, pursued: Pursued) -> bool:
    """Whether one Gaussian fits the pursuit's coefficients better as they are than on unit columns."""
    shared, features = task.shared, pursued.features
    if len(shared.scalings) == 1 or len(features) == 0:
        return shared.scalings[-1]
    lengths = shared.column_norms[0][features] / shared.column_norms[0].max()
    sizes = np.abs(pursued.coef[:, features]) / np.abs(pursued.coef).max()
    as_given = np.log2(np.mean(sizes**2)) / 2
    on_unit_columns = np.log2(np.mean((sizes * lengths) ** 2)) / 2 - np.mean(np.log2(lengths[lengths > 0]))
    return bool(sizes.size * (as_given - on_unit_columns) < shared.scaling_bits(False) and lengths.max() > _SHORT)


def _empty_bits(task: Task, whitened: Whitened) -> float:
    """The walk counts from the signals as noise alone. This is that code length, as the ridge estimate counts it."""
    n_values, levels = task.n_measurements * (1 + task.encoding.is_complex), whitened.levels
    if whitened.noise and task.noise is not None:
        return n_values * float(np.sum(np.log2(task.noise) + (task.power / task.noise**2 - 1) / (2 * np.log(2))))
    return n_values * float(np.log2(levels).sum() + len(levels) / 2 * np.log2(np.mean(task.power / levels**2)))
