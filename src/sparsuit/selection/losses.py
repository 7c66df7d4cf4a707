"""What a model pays for its errors. A new loss needs only these methods."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import softmax

from sparsuit._runtime.types import Array


class Loss(ABC):
    """Scores and targets are (n_samples, n_outputs)."""

    #: The largest prior variance of a standardised coefficient, over the dispersion.
    max_variance: float
    is_quadratic = False

    @abstractmethod
    def value(self, scores: Array, targets: Array, weights: Array) -> Array:
        """The weighted total: one for each output, or one for all."""

    @abstractmethod
    def residual(self, scores: Array, targets: Array) -> Array:
        """Minus the gradient in the scores."""

    @abstractmethod
    def curvature(self, scores: Array) -> Array:
        """The Hessian in the scores, (n_samples, n_outputs, n_outputs); or (n_samples, 1, 1) times the identity."""

    def n_outputs(self, targets: Array) -> int:
        return int(targets.shape[1])

    def dispersion(self, objective: Array, freedom: float) -> Array:
        """The noise level that a penalised total implies."""
        return np.ones(len(objective))

    def nats(self, objective: Array, freedom: float) -> float:
        """The code length of the targets, given a penalised total."""
        return float(objective.sum())


class SquaredLoss(Loss):
    max_variance, is_quadratic = 1e10, True

    def value(self, scores: Array, targets: Array, weights: Array) -> Array:
        return weights @ (targets - scores) ** 2 / 2

    def residual(self, scores: Array, targets: Array) -> Array:
        return targets - scores

    def curvature(self, scores: Array) -> Array:
        return np.ones((len(scores), 1, 1))

    def dispersion(self, objective: Array, freedom: float) -> Array:
        return np.maximum(2 * objective / freedom, 1e-20)

    def nats(self, objective: Array, freedom: float) -> float:
        return float(freedom / 2 * np.log(self.dispersion(objective, freedom)).sum())


class LogisticLoss(Loss):
    """Targets are one-hot classes. Scores are their `contrasts`, so that no class is special."""

    max_variance = 25.0  # keeps coefficients finite when the classes can be separated

    def __init__(self, n_classes: int) -> None:
        ranks = np.arange(1, n_classes)[:, None]
        helmert = (np.arange(n_classes) == ranks) * ranks - (np.arange(n_classes) < ranks)
        self.contrasts = helmert / np.sqrt(2 * ranks * (ranks + 1))  # for two classes, the score is the log odds

    def n_outputs(self, targets: Array) -> int:
        return len(self.contrasts)

    def value(self, scores: Array, targets: Array, weights: Array) -> Array:
        logits = scores @ self.contrasts
        return np.array([weights @ (np.logaddexp.reduce(logits, axis=1) - (logits * targets).sum(axis=1))])

    def residual(self, scores: Array, targets: Array) -> Array:
        return (targets - softmax(scores @ self.contrasts, axis=1)) @ self.contrasts.T

    def curvature(self, scores: Array) -> Array:
        chances = softmax(scores @ self.contrasts, axis=1)
        means = chances @ self.contrasts.T
        return (chances[:, None] * self.contrasts) @ self.contrasts.T - means[:, :, None] * means[:, None]
