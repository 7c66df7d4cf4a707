"""How far the rows' weights, or a wrong model, overstate the evidence."""

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.selection.losses import Loss

# The deviation of the logarithm of a Gaussian's square, and the standard errors by which a slope may fall short.
_LOG_SQUARE, _SLOPE_ERRORS = np.pi / np.sqrt(2), 2.5
# An error of zero counts as this share of the largest square, so that it has a logarithm.
_LEAST_SQUARE = 1e-24


def inflation(loss: Loss, slopes: Array, curvature: Array, *, are_counts: bool, is_early: bool) -> float:
    """The variance of a feature's score, over that which the curvature implies. It `is_early` before any is fitted."""
    found, weights = 1.0, loss.weights
    if not are_counts and np.ptp(weights):
        if not loss.is_quadratic:  # its weights cannot be precisions, and the fit hides the heaviest rows' errors
            found = max(_design_effect(weights, slopes), float(np.mean(weights**2)))
        elif not _are_precisions(weights, slopes / curvature[:, None], is_early):
            found = _design_effect(weights, slopes)
    if loss.has_dispersion:
        return found
    squares = np.sum(slopes.T**2 / (weights if are_counts else 1))
    return max(found, float(squares / (loss.n_outputs * curvature.sum())))


def _design_effect(weights: Array, slopes: Array) -> float:
    """How many times larger a weighted score's variance is than the weights imply, by the sandwich rule.

    It is 1 if they are inverse variances, and Kish's `mean(w^2) / mean(w)^2` if the noise is the same in every row.
    """
    squares = slopes**2
    totals = (1 / weights) @ squares
    return max(float(np.mean(squares.sum(axis=0)[totals > 0] / totals[totals > 0])), 1.0) if totals.any() else 1.0


def _are_precisions(weights: Array, errors: Array, is_early: bool) -> bool:
    """Whether the squared errors fall as `1 / weight`, by a regression of their logarithms.

    The sandwich rule would then only add its own noise. Early on, effects that are still to be found flatten the slope.
    """
    squares, logs = np.sum(errors**2, axis=1), np.log(weights) - np.log(weights).mean()
    power = -logs @ np.log(squares + _LEAST_SQUARE * squares.max() + 1e-300) / (logs @ logs)
    return bool(power > 0.5 and (is_early or power > 1 - _SLOPE_ERRORS * _LOG_SQUARE / np.linalg.norm(logs)))
