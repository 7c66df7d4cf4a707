"""The quantities and bounds of Huang, Zhang and Metaxas (2011), in its units.

Here complexity is the theory's, `|F| + coding_length(F)`. `noise` is a standard deviation,
`approximation` is the norm of `X target - E y`, and a bound fails with chance at most `risk`.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsuit._runtime.checks import as_numbers, as_points, check_amount, dense
from sparsuit._runtime.types import Array
from sparsuit.diagnostics.quantities import Quantity
from sparsuit.structures.base import Structure, check_structure
from sparsuit.structures.growth import Growth
from sparsuit.structures.unstructured import Unstructured

# Features whose 4,096 subsets can all be tried.
_ENUMERABLE = 12
# Grown beyond that, for an answer that is reported as an estimate.
_RANDOM_SUPPORTS = 30


class Extremes(NamedTuple):
    smallest: Quantity
    largest: Quantity


class ErrorBounds(NamedTuple):
    prediction: float  # on the norm of `X estimate - E y`
    estimation: float  # on the norm of `estimate - target`


def vector_complexity(coef: Any, structure: Structure) -> Quantity:
    """Definition 2: the least complexity of a set that contains the support.

    It is exact when few features are outside the support; otherwise greedy, and an overestimate.

    Parameters
    ----------
    coef : array (n_features,)
        The vector. Only the places of its nonzeros matter.
    structure : Structure
        The code that gives each support its complexity.

    Returns
    -------
    Quantity
        The set's number of features plus its bits.
    """
    values = as_numbers("coef", coef, ndims=(1,))
    structure, support = check_structure(structure, len(values)), np.flatnonzero(values)
    outside = np.flatnonzero(values == 0)
    if len(support) == 0 or isinstance(structure, Unstructured):
        return Quantity(_complexity(structure, support))
    if len(outside) <= _ENUMERABLE:
        return Quantity(min(_complexity(structure, np.append(support, extra)) for extra in _subsets(outside)))
    growth, least = Growth(structure.pricing()), _complexity(structure, support)
    blocks = growth.blocks.matrix(len(values))
    while (news := blocks @ ((values != 0) & ~growth.covered)).any():  # cover it with blocks
        growth.add(int(np.argmax(news / np.maximum(growth.prices, 1e-9))))
    while True:
        least = min(least, _complexity(structure, np.flatnonzero(growth.covered)))
        if growth.prices.min() >= 0:
            return Quantity(least, "overestimate")
        growth.add(int(growth.prices.argmin()))


def restricted_eigenvalues(X: Any, structure: Structure, budget: float) -> Extremes:
    """Definition 4: the extremes of `|X b|^2 / (n |b|^2)` over supports of complexity at most `budget`.

    They are exact for up to 12 features. Otherwise supports are sampled, so they are too close together.

    Parameters
    ----------
    X : array (n_samples, n_features)
        The design matrix, whose number of rows is n.
    structure : Structure
        The code that gives each support its complexity.
    budget : float
        The largest complexity of a support, as its features plus its bits.

    Returns
    -------
    smallest : Quantity
        The least value of that ratio.
    largest : Quantity
        The greatest.
    """
    matrix = as_points("X", X)
    structure, budget = check_structure(structure, matrix.shape[1]), check_amount("budget", budget)
    is_exact = matrix.shape[1] <= _ENUMERABLE
    supports = _subsets(np.arange(matrix.shape[1])) if is_exact else _random_supports(structure, budget)
    spectra = []
    for support in supports:
        if len(support) and _complexity(structure, support) <= budget:
            gram = matrix[:, support].T.astype(np.float64) @ matrix[:, support] / matrix.shape[0]
            spectra.append(np.linalg.eigvalsh(dense(gram))[[0, -1]])
    if not spectra:
        raise ValueError(f"no support was found with a complexity of at most {budget}")
    smallest, largest = max(float(np.min(spectra)), 0.0), float(np.max(spectra))
    return Extremes(
        Quantity(smallest, "exact" if is_exact else "overestimate"),
        Quantity(largest, "exact" if is_exact else "underestimate"),
    )


def measurements_needed(complexity: float, *, distortion: float = 0.5, risk: float = 0.05) -> int:
    """Proposition 5: Gaussian rows that keep every norm of this complexity within `1 +- distortion`.

    Parameters
    ----------
    complexity : float
        That of the vectors, as their features plus their bits.
    distortion : float
        The relative change in a norm that is allowed, between 0 and 1.
    risk : float
        The chance that the bound may fail.

    Returns
    -------
    int
        A number of rows that is enough. Far fewer usually are.
    """
    if not 0 < distortion < 1:
        raise ValueError(f"distortion must be between 0 and 1, not {distortion}")
    return math.ceil(8 / distortion**2 * (_log_risk(3, risk) + complexity * math.log(1 + 8 / distortion)))


def constrained_error_bounds(
    complexity: float,
    noise: float,
    *,
    n_samples: int,
    smallest: float,
    approximation: float = 0.0,
    excess: float = 0.0,
    risk: float = 0.05,
) -> ErrorBounds:
    """Theorem 6, for an estimate whose squared residual is within `excess` of the target's.

    Parameters
    ----------
    complexity : float
        That of the estimate.
    noise : float
        The standard deviation of each measurement's noise.
    n_samples : int
        The number of measurements.
    smallest : float
        The smallest restricted eigenvalue, at the estimate's plus the target's complexity.
    approximation : float
        The norm of `X target - E y`, which is what the target leaves unexplained without noise.
    excess : float
        How far the squared residual may lie above the target's.
    risk : float
        The chance that the bound may fail.

    Returns
    -------
    prediction : float
        A bound on the norm of `X estimate - E y`.
    estimation : float
        A bound on the norm of `estimate - target`.
    """
    tail = noise**2 * _log_risk(6, risk)
    prediction = approximation + math.sqrt(2 * tail) + 2 * math.sqrt(7.4 * noise**2 * complexity + 4.7 * tail + excess)
    squared = 10 * approximation**2 + 37 * noise**2 * complexity + 29 * tail + 2.5 * excess
    return ErrorBounds(prediction, math.sqrt(_over(squared / n_samples, smallest)))


def penalised_error_bound(
    complexity: float, noise: float, penalty: float, *, approximation: float = 0.0, risk: float = 0.05
) -> float:
    """Theorem 7, for the estimate that minimises its squared residual plus `penalty` times its complexity.

    Parameters
    ----------
    complexity : float
        That of the target.
    noise : float
        The standard deviation of each measurement's noise.
    penalty : float
        It must be above `7.4 * noise ** 2`.
    approximation : float
        The norm of `X target - E y`, which is what the target leaves unexplained without noise.
    risk : float
        The chance that the bound may fail.

    Returns
    -------
    float
        A bound on the norm of `X estimate - E y`, at the best value of the theorem's `a`.
    """
    from scipy.optimize import minimize_scalar

    if penalty <= 7.4 * noise**2:
        raise ValueError(f"penalty must be above 7.4 * noise ** 2 = {7.4 * noise**2:.4g}, not {penalty}")
    tail, least = noise**2 * _log_risk(6, risk), max(7.4 * noise**2 / (penalty - 7.4 * noise**2), 1e-12)

    def bound(a: float) -> float:
        return (1 + a) ** 2 * approximation**2 + (1 + a) * penalty * complexity + (10 + 5 * a + 7 / a) * tail

    return math.sqrt(min(bound(least), minimize_scalar(bound, bounds=(least, least + 2), method="bounded").fun))


def greedy_budget(
    complexity: float, *, smallest: float, block_largest: float, explained: float, excess: float, quality: float = 1.0
) -> float:
    """Theorem 9: the budget that brings StructOMP's squared residual within `excess` of the target's.

    Parameters
    ----------
    complexity : float
        That of the blocks which cover the target, as their features plus their bits.
    smallest : float
        The smallest restricted eigenvalue, at the budget plus `complexity`.
    block_largest : float
        The largest restricted eigenvalue of a single block.
    explained : float
        The drop in the squared residual that the target gives.
    excess : float
        How far the squared residual may lie above the target's.
    quality : float
        The paper's nu: how near each step's gain comes to the best block's, from 0 to 1.

    Returns
    -------
    float
        `block_largest * complexity * log(explained / excess) / (quality * smallest)`.
    """
    if not 0 < excess <= explained:
        raise ValueError(f"excess must be above 0 and at most explained = {explained}, not {excess}")
    return _over(float(block_largest) * complexity * math.log(explained / excess) / quality, smallest)


def weak_sparsity_budget(
    complexity: float,
    residuals: Sequence[float],
    *,
    smallest: float,
    block_largest: float,
    excess: float,
    quality: float = 1.0,
) -> float:
    """Theorem 22: the same budget as `greedy_budget` gives, for a signal that is only nearly sparse.

    Parameters
    ----------
    complexity : float
        That of the blocks which cover the target, as their features plus their bits.
    residuals : list of float
        The squared residuals of a series of targets, each with half the complexity of the last.
    smallest : float
        The smallest restricted eigenvalue, at the budget plus `complexity`.
    block_largest : float
        The largest restricted eigenvalue of a single block.
    excess : float
        How far the squared residual may lie above the target's.
    quality : float
        The paper's nu: how near each step's gain comes to the best block's, from 0 to 1.

    Returns
    -------
    float
        The budget, in the unit of `complexity`.
    """
    gaps = np.asarray(residuals, float) - residuals[0] + excess
    if excess <= 0 or (np.diff(gaps) < 0).any():
        raise ValueError("excess must be above 0, and residuals must not fall")
    effort = 3.4 + float(np.diff(np.log(gaps)) @ 0.5 ** np.arange(len(gaps) - 1))
    return _over(float(block_largest) * complexity * effort / quality, smallest)


def compressible_budget(
    complexity: float, decay: float, *, smallest: float, block_largest: float, quality: float = 1.0
) -> float:
    """Corollary 24: the budget that matches a target of this complexity, for a compressible signal.

    Parameters
    ----------
    complexity : float
        That of the blocks which cover the target, as their features plus their bits.
    decay : float
        The best squared error at a complexity c is taken to fall as `c ** -decay`.
    smallest : float
        The smallest restricted eigenvalue, at the budget plus `complexity`.
    block_largest : float
        The largest restricted eigenvalue of a single block.
    quality : float
        The paper's nu: how near each step's gain comes to the best block's, from 0 to 1.

    Returns
    -------
    float
        `(10 + 3 decay) * block_largest * complexity / (quality * smallest)`.
    """
    return _over((10 + 3 * decay) * float(block_largest) * complexity / quality, smallest)


def _over(amount: float, smallest: float) -> float:
    return amount / float(smallest) if float(smallest) > 0 else math.inf


def _log_risk(factor: float, risk: float) -> float:
    if not 0 < risk < 1:
        raise ValueError(f"risk must be between 0 and 1, not {risk}")
    return math.log(factor / risk)


def _complexity(structure: Structure, support: Array) -> float:
    return len(support) + structure.coding_length(support)


def _subsets(features: Array) -> Iterator[Array]:
    return (features[np.array(mask, bool)] for mask in itertools.product([False, True], repeat=len(features)))


def _random_supports(structure: Structure, budget: float) -> Iterator[Array]:
    """Supports grown block by block until the budget is spent, cheap blocks being likelier."""
    rng, pricing = np.random.default_rng(0), structure.pricing()
    for _ in range(_RANDOM_SUPPORTS):
        growth = Growth(pricing)
        while np.isfinite(growth.prices).any() and growth.complexity <= budget:
            growth.add(int(np.argmin(growth.prices - 3 * rng.gumbel(size=len(growth.prices)))))
            yield np.flatnonzero(growth.covered)
