"""Sufficient conditions for a pursuit to choose only the right features, on noiseless data.

Those on a union of subspaces take the points and their labels, and answer for each cluster. A
cluster's subspace is the span of its points.
"""

import itertools
import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from scipy.optimize import linprog

from sparsuit._runtime.checks import as_numbers, check_finite, check_indices, dense
from sparsuit._runtime.types import Array
from sparsuit.diagnostics.covering import inradius
from sparsuit.diagnostics.geometry import bounded_union_constant, cross_spectrum, directions, mutual_coherence, span
from sparsuit.diagnostics.quantities import Condition

# Each takes an SVD, so this keeps the search under a second.
_MOST_SUBSETS = 20_000


def coherence_condition(X: Any, labels: Any) -> dict[Hashable, Condition]:
    """Theorem 1 for OMP: coherence with other clusters < inradius - slack * largest cosine to their subspaces.

    The slack is the paper's `epsilon / 12 ** 0.25`, or `sqrt(2 - sqrt(4 - epsilon ** 2))` where that
    is larger, since the paper's lemma fails for epsilon above 1.36.

    Parameters
    ----------
    X : array (n_samples, n_features)
        The points, one in each row.
    labels : array (n_samples,)
        Each point's cluster.

    Returns
    -------
    dict of Condition
        One for each cluster, by its label.
    """

    def check(own: Array, others: list[Array]) -> Condition:
        radius = inradius(own)
        right = radius.value - _slack(radius.value) * _largest_cosine(own, others)
        return Condition(mutual_coherence(own, np.vstack(others)), right, radius.exact)

    return _for_each_cluster(X, labels, check)


def disjoint_condition(X: Any, labels: Any) -> dict[Hashable, Condition]:
    """Corollary 1 for OMP: the largest cosine to another subspace < inradius / (1 + slack).

    Parameters
    ----------
    X : array (n_samples, n_features)
        The points, one in each row.
    labels : array (n_samples,)
        Each point's cluster.

    Returns
    -------
    dict of Condition
        One for each cluster, by its label.
    """

    def check(own: Array, others: list[Array]) -> Condition:
        radius = inradius(own)
        return Condition(_largest_cosine(own, others), radius.value / (1 + _slack(radius.value)), radius.exact)

    return _for_each_cluster(X, labels, check)


def bounded_union_condition(X: Any, labels: Any) -> dict[Hashable, Condition]:
    """Theorem 3 for OMP: epsilon < sqrt(1 - (gamma * summed cross-spectrum) ** 2), for every other cluster.

    Parameters
    ----------
    X : array (n_samples, n_features)
        The points, one in each row.
    labels : array (n_samples,)
        Each point's cluster.

    Returns
    -------
    dict of Condition
        One for each cluster, by its label.
    """

    def check(own: Array, others: list[Array]) -> Condition:
        radius = inradius(own)
        reach = max(bounded_union_constant(own, other) * cross_spectrum(own.T, other.T).sum() for other in others)
        return Condition(2 * math.sqrt(1 - radius.value**2), math.sqrt(max(1 - reach**2, 0)), radius.exact)

    return _for_each_cluster(X, labels, check)


def basis_pursuit_angle_condition(X: Any, labels: Any) -> dict[Hashable, Condition]:
    """The paper's (9): the largest cosine to another subspace < the best conditioning of a basis among the points.

    That is the smallest singular value of k of them, over sqrt(k). It must hold whichever point is being
    coded, so each is left out in turn. Among many points the search may miss the best, which
    only makes the condition stricter.

    Parameters
    ----------
    X : array (n_samples, n_features)
        The points, one in each row.
    labels : array (n_samples,)
        Each point's cluster.

    Returns
    -------
    dict of Condition
        One for each cluster, by its label.
    """

    def check(own: Array, others: list[Array]) -> Condition:
        coordinates = own @ span(own.T)
        n, k = coordinates.shape
        if math.comb(n, k) <= _MOST_SUBSETS:
            subsets = np.array(list(itertools.combinations(range(n), k)))
        else:
            rng = np.random.default_rng(0)
            subsets = np.array([rng.choice(n, k, replace=False) for _ in range(_MOST_SUBSETS // k)])
        values = np.linalg.svd(coordinates[subsets], compute_uv=False)[:, -1]
        worst = min(values[(subsets != point).all(axis=1)].max(initial=0) for point in subsets[values.argmax()])
        return Condition(_largest_cosine(own, others), worst / math.sqrt(k))

    return _for_each_cluster(X, labels, check)


def basis_pursuit_dual_condition(X: Any, labels: Any) -> dict[Hashable, Condition]:
    """The paper's (10): the largest cosine between a dual direction and another cluster's point < inradius.

    Parameters
    ----------
    X : array (n_samples, n_features)
        The points, one in each row.
    labels : array (n_samples,)
        Each point's cluster.

    Returns
    -------
    dict of Condition
        One for each cluster, by its label.
    """

    def check(own: Array, others: list[Array]) -> Condition:
        basis, radius = span(own.T), inradius(own)
        if radius.value == 0:
            return Condition(1.0, 0.0)
        coordinates, duals = own @ basis, []
        for index, point in enumerate(coordinates):
            rest = np.delete(coordinates, index, axis=0)
            found = linprog(-point, np.vstack([rest, -rest]), np.ones(2 * len(rest)), bounds=(None, None))
            if found.x is None:  # the others do not span this point
                return Condition(1.0, 0.0)
            duals.append(basis @ found.x)
        return Condition(mutual_coherence(duals, np.vstack(others)), radius.value, radius.exact)

    return _for_each_cluster(X, labels, check)


def exact_recovery_condition(A: Any, support: Any) -> Condition:
    """Tropp's condition, on unit columns: OMP and basis pursuit recover every signal on this support.

    Parameters
    ----------
    A : array (n_measurements, n_atoms)
        The dictionary. Its columns are scaled to unit norm first.
    support : list of int
        The atoms that a signal may use.

    Returns
    -------
    Condition
        Its left side is the largest l1 norm of another atom's least-squares code on the support, and its right is 1.
    """
    matrix = as_numbers("A", A)
    check_finite("A", matrix)
    matrix = dense(matrix)
    norms, chosen = (np.linalg.norm(matrix, axis=0), np.unique(check_indices("support", support, matrix.shape[1])))
    unit = matrix / np.where(norms > 0, norms, 1)
    coef, _, rank, _ = np.linalg.lstsq(unit[:, chosen], np.delete(unit, chosen, axis=1), 1e-7)
    return Condition(float(np.abs(coef).sum(axis=0).max(initial=0)) if rank == len(chosen) else np.inf, 1.0)


def _slack(radius: float) -> float:
    return max(2 * math.sqrt(1 - radius**2) / 12**0.25, math.sqrt(2 - 2 * radius))


def _largest_cosine(own: Array, others: list[Array]) -> float:
    return float(max(cross_spectrum(own.T, other.T)[0] for other in others))


def _for_each_cluster(
    X: Any, labels: Any, check: Callable[[Array, list[Array]], Condition]
) -> dict[Hashable, Condition]:
    points, labels = directions("X", X), np.asarray(labels)
    if labels.shape != (len(points),) or len(names := np.unique(labels).tolist()) < 2:
        raise ValueError(
            f"labels must name two or more clusters for {len(points)} points, but has shape {labels.shape}"
        )
    clusters = [points[labels == name] for name in names]
    return {name: check(clusters[i], clusters[:i] + clusters[i + 1 :]) for i, name in enumerate(names)}
