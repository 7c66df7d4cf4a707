"""Scores against known labels or signals."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from sparsuit._runtime.checks import as_numbers, plain_array
from sparsuit._runtime.types import Array

__all__ = ["clustering_accuracy", "exact_feature_selection", "exact_feature_selection_rate", "relative_error"]


def clustering_accuracy(labels_true: Any, labels: Any) -> float:
    """The share of points in the right cluster, under the best one-to-one matching of labels.

    A point labelled -1 is in no cluster, so it is right only where its true label is -1 too.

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

    `coefficients` is (n_samples, n_samples), as `self_express` gives it.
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
    """The share of points with `exact_feature_selection`."""
    return float(exact_feature_selection(coefficients, labels).mean())


def relative_error(truth: Any, estimate: Any) -> float:
    """`norm(estimate - truth) / norm(truth)`, over all entries."""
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
