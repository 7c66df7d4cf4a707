"""The posterior mean, over the supports that the search's walk draws."""

from collections.abc import Callable

import numpy as np
from scipy.special import entr

from sparsuit.recovery.estimate import CLEAR_BITS, Estimate, optimism_of
from sparsuit.recovery.pursued import Pursued, Whitened, is_seen, nearly_best, sampler_of
from sparsuit.recovery.single import Single
from sparsuit.recovery.task import Task

# A share of the energy that says nothing against a sign.
_NOTHING = 0.01
# Beside columns that are longer by more than this factor, the walk's least ridge would be too strong.
_SHORT = 1e-3
# Without stand-ins, the doubts about a larger support are each feature's own, and message passing is quicker.
SMALL_SUPPORT = 40
# A code that is this many bits a measurement longer than another leaves about 1.4 times its noise.
_HOPELESS = 0.5


def best_walk(task: Task, pursuits: list[Pursued], single: Single, plain: Callable[[], Estimate]) -> Estimate | None:
    """Of the walks from these supports, the one with the shortest code. `plain` makes their dense rival."""

    def is_hopeless(size: float, bits: float) -> bool:
        """Whether a walk is both slow and far behind, as it is when it chases a dense signal."""
        return size > SMALL_SUPPORT and bits > plain().bits + _HOPELESS * task.signals.size

    small = [each for each in nearly_best(pursuits) if len(each.features) <= SMALL_SUPPORT]
    starts = pursuits if single.has_stand_ins else small  # with stand-ins, a greedy search says little of a structure
    walks = [
        (sampled(task, each, int(task.shared.positive), is_hopeless), each) for each in starts if can_sample(task, each)
    ]
    if not walks:
        return None
    best = min((walk for walk, _ in walks), key=lambda walk: walk.bits)
    if not single.has_stand_ins or is_hopeless(best.probability.sum(), best.bits):
        return best
    # Alike columns can make one shape from opposite signs. Most such signals are intensities, which have only one.
    if not task.shared.positive and (sign := only_sign(task, best)):
        rivals = [sampled(task, each, sign, is_hopeless) for walk, each in walks if walk.bits <= best.bits + CLEAR_BITS]
        best = min([best, *rivals], key=lambda walk: walk.bits)
    return best._replace(head_start=CLEAR_BITS)


def can_sample(task: Task, pursued: Pursued) -> bool:
    if task.shared.problem.has_operators:
        return False
    return task.shared.once(sampler_of, pursued.structure, False, task.shared.positive).can_afford(pursued.units)


def sampled(task: Task, pursued: Pursued, sign: int, is_hopeless: Callable[[float, float], bool]) -> Estimate:
    """The posterior mean, by a walk from the pursuit's support. Every coefficient has this sign, unless it is 0."""
    as_given, whitened = _is_alike_as_given(task, pursued), Whitened.of(task, pursued)
    sampler = task.shared.once(sampler_of, pursued.structure, as_given, bool(sign))
    m, columns = task.n_measurements, sampler.columns_of(pursued.units)
    ridge = whitened.ridge * (sampler.lengths[columns].mean() if len(columns) else 1)
    fixed_bits = _empty_bits(task, whitened) + task.shared.scaling_bits(as_given)
    samples = sampler.explore(
        (sign or 1) * whitened.signal,
        pursued.units,
        ridge,
        task.cancelled,
        noise=whitened.noise,
        is_hopeless=lambda drawn: is_hopeless(drawn.supports.sizes.mean(), drawn.bits + fixed_bits),
    )
    coef = (sign or 1) * whitened.unpack(task, sampler.dictionary, samples.mean)
    counts = np.bincount(samples.supports.members, minlength=task.shared.problem.n_atoms)
    probability = counts / max(samples.supports.n_sets, 1) * is_seen(sampler.dictionary.norms, sampler)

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
        samples.bits - entr(samples.chances).sum() / np.log(2) + fixed_bits,
        as_given,
        has_settled=not samples.is_full,
        supports=samples.supports,
        details=samples.best,
    )


def only_sign(task: Task, estimate: Estimate) -> int:
    """1 or -1 if the entries of the other sign explain nothing, and only cancel their neighbors; or else 0."""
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
