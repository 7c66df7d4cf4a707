"""What a model pays for its errors. A new loss needs only these methods."""

from abc import ABC, abstractmethod

import numpy as np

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
        logits = self._logits(scores)
        return np.array([weights @ (np.log(np.exp(logits).sum(axis=0)) - (logits * targets.T).sum(axis=0))])

    def residual(self, scores: Array, targets: Array) -> Array:
        return (self.contrasts @ (targets.T - self._chances(scores))).T

    def curvature(self, scores: Array) -> Array:
        chances, contrasts = self._chances(scores), self.contrasts
        means = contrasts @ chances
        return ((contrasts[:, None] * contrasts) @ chances - means[:, None] * means).transpose(2, 0, 1)

    def _logits(self, scores: Array) -> Array:
        """(n_classes, n_samples), less each sample's largest. NumPy is slow to reduce over short rows."""
        logits = self.contrasts.T @ scores.T
        return logits - logits.max(axis=0)

    def _chances(self, scores: Array) -> Array:
        odds = np.exp(self._logits(scores))
        return odds / odds.sum(axis=0)
