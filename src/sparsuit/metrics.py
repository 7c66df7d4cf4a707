"""Scores against known labels or signals."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from sparsuit._runtime.checks import as_numbers, check_finite, plain_array
from sparsuit._runtime.compiler.jit import kernel
from sparsuit._runtime.types import Array

__all__ = [
    "clustering_accuracy",
    "concordance",
    "exact_feature_selection",
    "exact_feature_selection_rate",
    "relative_error",
]


def clustering_accuracy(labels_true: Any, labels: Any) -> float:
    """The share of points in the right cluster, under the best one-to-one matching of labels.

    A point labelled -1 is in no cluster, so it is right only where its true label is -1 too.

    Parameters
    ----------
    labels_true : array (n_samples,)
        The known classes, as numbers or text.
    labels : array (n_samples,)
        The clusters that were found.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> clustering_accuracy(["a", "a", "b", "b"], [1, 1, 0, 1])
    0.75
    """
    true, found = _labels("labels_true", labels_true), _labels("labels", labels)
    if len(true) != len(found):
        raise ValueError(f"labels_true has {len(true)} entries, but labels has {len(found)}")
    left_out = found == -1
    if left_out.all():
        return float(np.mean(true == -1))
    rows, columns = (np.unique(each[~left_out], return_inverse=True)[1] for each in (true, found))
    table = sparse.coo_array((np.ones(len(rows)), (rows, columns))).toarray()
    matched = table[linear_sum_assignment(table, maximize=True)].sum()
    return float(matched + np.sum(true[left_out] == -1)) / len(true)


def exact_feature_selection(coefficients: Any, labels: Any) -> Array:
    """Whether each point is coded, and only by points of its own cluster.

    Parameters
    ----------
    coefficients : array or sparse array, (n_samples, n_samples)
        Row i has the weight of each point in the code of point i, as `self_express` gives it.
    labels : array (n_samples,)
        Each point's cluster.

    Returns
    -------
    array (n_samples,) of bool
        False for a point with an empty code.
    """
    matrix, labels = as_numbers("coefficients", coefficients), _labels("labels", labels)
    if matrix.shape != (len(labels), len(labels)):
        raise ValueError(f"coefficients has shape {matrix.shape}, but there are {len(labels)} labels")
    points, features = matrix.nonzero()
    is_exact = np.zeros(len(labels), bool)
    is_exact[points] = True
    is_exact[points[labels[points] != labels[features]]] = False
    return is_exact


def exact_feature_selection_rate(coefficients: Any, labels: Any) -> float:
    """The share of points with `exact_feature_selection`.

    Parameters
    ----------
    coefficients : array or sparse array, (n_samples, n_samples)
        Row i has the weight of each point in the code of point i, as `self_express` gives it.
    labels : array (n_samples,)
        Each point's cluster.

    Returns
    -------
    float
        From 0 to 1.
    """
    return float(exact_feature_selection(coefficients, labels).mean())


def relative_error(truth: Any, estimate: Any) -> float:
    """`norm(estimate - truth) / norm(truth)`, over all entries.

    Parameters
    ----------
    truth : array
        The true values, which must not all be zero.
    estimate : array
        Of the same shape.

    Returns
    -------
    float
        It is 0 for a perfect estimate, and 1 for an estimate of zero.
    """
    truth, estimate = np.asarray(plain_array(truth)) + 0.0, np.asarray(plain_array(estimate))
    if truth.shape != estimate.shape:
        raise ValueError(f"truth has shape {truth.shape}, but estimate has shape {estimate.shape}")
    if not truth.any():
        raise ValueError("truth is all zero, so no error is relative to it")
    return float(np.linalg.norm(estimate - truth) / np.linalg.norm(truth))


def _labels(name: str, given: Any) -> Array:
    if np.ma.is_masked(given):
        raise ValueError(f"{name} has masked entries; leave out those points")
    labels = np.asarray(given)
    if labels.ndim != 1 or len(labels) == 0:
        raise ValueError(f"{name} must hold one label for each point, but its shape is {labels.shape}")
    return labels


def concordance(events: Any, times: Any, risks: Any, weights: Any = None) -> float:
    """Harrell's index of how well risks order the times of events.

    Among pairs in which one row's event is known to come first, it is the share in which that row's risk is higher.
    Equal risks count as half.

    Parameters
    ----------
    events : array (n_samples,)
        True where the event happened, and false where the row was censored.
    times : array (n_samples,)
        Of the event or the censoring, in any unit.
    risks : array (n_samples,)
        Higher values predict earlier events.
    weights : array (n_samples,), optional
        A pair weighs the product of its rows' weights.

    Returns
    -------
    float
        It is 0.5 for chance, and 1 for a perfect order.

    Examples
    --------
    >>> concordance([1, 1, 0], [1.0, 2.0, 3.0], [0.9, 0.1, 0.1])
    0.8333333333333334
    """
    given = {
        "events": events,
        "times": times,
        "risks": risks,
        "weights": np.ones(len(times)) if weights is None else weights,
    }
    columns = [as_numbers(name, values, ndims=(1,)).astype(np.float64) for name, values in given.items()]
    for name, column in zip(given, columns, strict=True):
        check_finite(name, column)
        if len(column) != len(times):
            raise ValueError(f"there are {len(times)} times, but {len(column)} {name}")
    order = np.lexsort((columns[0], -columns[1]))
    events, times, risks, weights = (column[order] for column in columns)
    ranks = np.unique(risks, return_inverse=True)[1]
    agreeing, n_pairs = _count_pairs(events, times, ranks, weights, np.zeros(len(ranks) + 2))
    if not n_pairs:
        raise ValueError("no event is known to come before another row's, so there is no pair to compare")
    return agreeing / n_pairs


@kernel
def _count_pairs(events: Array, times: Array, ranks: Array, weights: Array, tree: Array) -> tuple[float, float]:
    """From the last time back, censored rows first. Fenwick's tree sums the rows that outlasted this one, by rank."""
    agreeing = n_pairs = outlasting = 0.0
    n_added = 0
    for row in range(len(times)):
        while events[row] and (times[n_added] > times[row] or not events[n_added]):
            node = ranks[n_added] + 1
            while node < len(tree):
                tree[node] += weights[n_added]
                node += node & -node
            outlasting, n_added = outlasting + weights[n_added], n_added + 1
        for node in ranks[row], ranks[row] + 1:  # below its rank, and up to it
            while events[row] and node:
                agreeing += weights[row] * tree[node] / 2
                node -= node & -node
        n_pairs += weights[row] * outlasting * (events[row] != 0)
    return agreeing, n_pairs
