"""The background: a small Gaussian coefficient for every free column, as in a linear mixed model.

Its strength is their variance, over the noise's. This finds the strengths that a walk should move among.
"""

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.selection.naming import Choice, Naming
from sparsuit.selection.quadratic import Quadratic
from sparsuit.selection.screening import whole_pool
from sparsuit.selection.spectrum import RESOLVED, Spectrum, no_spectrum, probes_for
from sparsuit.selection.walk import RIVAL_BITS, Background, Walk

# A spectrum is flat if its mean square is within this factor of its squared mean. So many deviations are some sign.
_FLAT, _SOME_SIGN = 3.0, 0.5
# With fewer rows that test is weak, and the spectrum is cheap.
_FEWEST_ROWS = 100
# The weakest background uses this many degrees of freedom, and each next one is this many times as strong.
_LEAST_FREEDOM, _RATIO = 0.5, 2.0
# The strongest leaves this share of the dimensions to the noise.
_LEAST_LEFT = 0.02
# Effects can be seen once they use this many degrees of freedom each. Such a background takes these bits more.
_MOST_DETERMINED, _DEARER = 0.25, 6.0
# A walk has at most these strengths above zero, and fewer if their Gram matrices take more than these multiply-adds.
_MOST_LEVELS, _LEVELS_WORK = 6, 1e10
# With odds below these, there is no background.
_LEAST_ODDS = 0.5


def no_background(model: Quadratic) -> Background:
    return Background(no_spectrum(model), np.zeros(1), np.zeros(1))


def may_help(model: Quadratic, residual: Array) -> bool:
    """False if the spectrum is flat and a sparse fit's residual shows no background, which saves finding it.

    The score test of a strength of 0 compares `|X' r|^2` with what noise would give. Under a steep spectrum it would
    see only the first few directions.
    """
    design, (n_rows, n_channels) = model.design, residual.shape
    if n_rows < _FEWEST_ROWS:
        return True
    probes = probes_for(model)
    products = model.correlate(np.hstack([residual, probes])) * design.is_free[:, None]
    images = model.whiten(design.predict(products[:, n_channels:], is_rough=True))
    trace, rank = model.energies @ design.is_free, min(n_rows, np.count_nonzero(design.is_free))
    squares = np.vdot(images, images) / probes.shape[1]  # the sum of the squared eigenvalues
    if squares * rank > _FLAT * trace**2:
        return True
    mean = trace / n_rows
    images -= mean * probes
    deviation = np.sqrt(2 * np.vdot(images, images) / probes.shape[1] / n_channels) / n_rows
    return bool(np.sum(products[:, :n_channels] ** 2) > (mean + _SOME_SIGN * deviation) * np.vdot(residual, residual))


def strengths_of(model: Quadratic, spectrum: Spectrum) -> Array:
    """Those that the prior allows, from 0 up."""
    total = spectrum.counts @ spectrum.values
    strengths = _LEAST_FREEDOM / total * _RATIO ** np.arange(-np.log2(RESOLVED)) if total > 0 else np.zeros(0)
    is_allowed = spectrum.freedom(strengths) <= (1 - _LEAST_LEFT) * spectrum.counts.sum()
    return np.append(0, strengths[is_allowed & (strengths <= model.loss.max_variance)])


def strength_bits(model: Quadratic, spectrum: Spectrum, strengths: Array) -> Array:
    """Beforehand, no background is as likely as any, and the strength's logarithm is uniform.

    One whose effects can each be seen is no background. It also pays what a support of every feature would, and more.
    """
    n_free = np.count_nonzero(model.design.is_free)
    is_strong = spectrum.freedom(strengths) > _MOST_DETERMINED * n_free
    return (strengths > 0) * np.log2(max(len(strengths) - 1, 1)) + is_strong * (2 * np.log2(n_free + 1) + _DEARER)


def plausible_background(
    model: Quadratic, naming: Naming, spectrum: Spectrum, sparse: Choice, others: list[Choice]
) -> tuple[Background, list[Choice]]:
    """The strengths that suit the sparse support, the empty one or the others; and a start from each end."""
    strengths = strengths_of(model, spectrum)
    bits = strength_bits(model, spectrum, strengths)
    choices = [sparse, *others]
    features = np.unique(np.concatenate([choice.features for choice in choices]))
    walk = Walk(model, naming, whole_pool(naming, features), Background(spectrum, strengths, bits))
    profiles = list(map(walk.profile, choices))
    if len(sparse.features):  # the dense end: no features, and then those that stand out from that background
        profiles.append(walk.profile(Choice()))
        level = int(walk.tally.fewest_bits.argmin())
        walk.tally.fewest_bits[:] = np.inf
        walk.descend(sparse._replace(strength=strengths[level]))
        profiles.append(walk.profile(walk.best(level)))
    fewest = np.min([[each.bits for each in profile] for profile in profiles], axis=0)
    if np.logaddexp2.reduce(fewest[0] - fewest[1:], initial=-np.inf) < np.log2(_LEAST_ODDS):
        return no_background(model), [sparse]

    near, top = 1 + np.flatnonzero(fewest[1:] < fewest.min() + RIVAL_BITS), 1 + fewest[1:].argmin()
    work = len(spectrum.values) * (3 * len(sparse.features) + 1) ** 2
    stride = int(np.ceil((near[-1] - near[0] + 1) / np.clip(_LEVELS_WORK / work, 1, _MOST_LEVELS)))
    levels = np.append(0, [level for level in range(near[0], near[-1] + 1) if (level - top) % stride == 0])
    bits = bits[levels] - np.log2(stride) * (levels > 0)
    starts = [min((profile[level] for level in levels), key=lambda each: each.bits) for profile in profiles]
    starts[1:] = sorted(starts[1:], key=lambda start: start.bits)[:1]
    return Background(spectrum, strengths[levels], bits), starts
