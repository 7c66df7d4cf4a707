"""What it costs that Gaussian coefficients must all be positive, and their moments if they are.

Both are by Mendell and Elston's approximation: cut the least positive coefficient at zero, replace the result by
the Gaussian with the same moments, and go on to the next.
"""

import math
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import inline, routine
from sparsuit._runtime.compiler.lanes import padded_zeros
from sparsuit._runtime.compiler.rows import add_scaled, fill, set_scaled
from sparsuit._runtime.types import Array
from sparsuit.pursuit.least_squares import Fit, write_inverse_diagonal

# A coefficient this many deviations above zero is not cut.
_CLEAR = 4.0
# Below this many, the normal's tail underflows, and its asymptote serves.
_FAR = -25.0


class Orthant(NamedTuple):
    means: Array  # (n_channels, capacity)
    variances: Array
    first_covariance: Array  # scratch, as are the rest
    covariance: Array
    along: Array
    is_cut: Array


def make_orthant(fit: Fit) -> Orthant:
    means, variances = padded_zeros((2, *fit.coef.shape))
    first_covariance, covariance = padded_zeros((2, *fit.basis.shape))
    along = padded_zeros(fit.direction.shape)
    return Orthant(means, variances, first_covariance, covariance, along, np.zeros(len(along), np.bool_))


@routine
def write_moments(orthant: Orthant, fit: Fit, noise: float) -> None:
    """Each coefficient's posterior mean and variance, before any is cut."""
    write_inverse_diagonal(fit, orthant.along)
    for channel in range(len(fit.coef)):
        set_scaled(orthant.means[channel], fit.coef[channel], 1.0, fit.state.size)
        set_scaled(orthant.variances[channel], orthant.along, noise, fit.state.size)


@routine
def orthant_bits(orthant: Orthant, fit: Fit, noise: float) -> float:
    """`-log2` of the posterior chance that all are positive, over the prior's. It leaves their moments."""
    size, has_covariance = fit.state.size, False
    write_moments(orthant, fit, noise)
    bits = -float(size * len(fit.coef))
    for channel in range(len(fit.coef)):
        means, variances = orthant.means[channel], orthant.variances[channel]
        for i in range(size):
            orthant.is_cut[i] = False
        for n_cut in range(size):
            lowest, score = -1, _CLEAR
            for i in range(size):
                if not orthant.is_cut[i] and means[i] < score * np.sqrt(variances[i]):
                    lowest, score = i, means[i] / np.sqrt(variances[i])
            if lowest < 0:
                break
            if not has_covariance:
                _write_covariance(orthant.first_covariance, fit, noise)
                has_covariance = True
            for i in range(size if n_cut == 0 else 0):
                set_scaled(orthant.covariance[i], orthant.first_covariance[i], 1.0, size)
            bits -= _cut(orthant, means, variances, size, lowest, score)
    return bits


@inline
def _write_covariance(covariance: Array, fit: Fit, noise: float) -> None:
    for i in range(fit.state.size):
        fill(covariance[i], 0)
        for row in range(i, fit.state.size):
            add_scaled(covariance[i], fit.basis[row], noise * fit.basis[row, i], row + 1)


@inline
def _cut(orthant: Orthant, means: Array, variances: Array, size: int, place: int, score: float) -> float:
    """Condition on one coefficient, `score` deviations above zero, being positive. Returns `log2` of that chance."""
    log_chance, lift, shrink = cut_normal(score)
    along = orthant.along
    set_scaled(along, orthant.covariance[place], 1 / np.sqrt(variances[place]), size)
    add_scaled(means, along, lift, size)
    for i in range(size):
        add_scaled(orthant.covariance[i], along, -shrink * along[i], size)
        variances[i] = max(orthant.covariance[i, i], 1e-12 * variances[i])
    orthant.is_cut[place] = True
    return log_chance / math.log(2)


@inline
def cut_normal(score: float) -> tuple[float, float, float]:
    """For `N(score, 1)` cut at zero: the log chance above, the rise in its mean, and the fall in its variance."""
    log_density = -0.5 * score * score - 0.5 * math.log(2 * math.pi)
    if score < _FAR:
        lift = -score - 1 / score
        return log_density - math.log(lift), lift, 1 - 1 / (score * score)
    chance = 0.5 * math.erfc(-score / math.sqrt(2))
    lift = math.exp(log_density) / chance
    return math.log(chance), lift, lift * (lift + score)
