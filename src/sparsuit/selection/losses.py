"""What a model pays for its errors. A new loss needs only `value`, `gradient` and `hessian`."""

import copy
from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln

from sparsuit._runtime.types import Array

# A rate or a risk beyond the exponential of this is an overshoot of the optimiser, and would overflow.
MOST_SCORE = 100.0
# A classifier's logits may be multiplied by these, at this many nats, and as many for each unit of the logarithm.
_SLOPES, _TIMIDITY = np.geomspace(1, 16, 17)[1:], 1.0
# Overdispersions that are tried: from Poisson's, to counts that are nearly all zero.
_OVERDISPERSIONS = np.append(0, np.geomspace(0.005, 80, 15))


class Rescaling(NamedTuple):
    """For each output, the line that makes a model's scores into what `predict` should give."""

    slopes: Array
    shifts: Array
    errors: Array  # of the slopes


class Loss(ABC):
    """Minus the log likelihood of `targets`, with a weight for each row. Scores are (n_rows, n_outputs)."""

    #: The largest prior variance of a standardised coefficient. It keeps separable data from infinite ones.
    max_variance = 25.0
    #: Whether the noise's variance is a multiple of the Hessian that must be learned.
    has_dispersion = False
    is_quadratic = False
    #: For classes, the weight outside the largest. A model with nearly as many parameters can separate them.
    n_events = 0.0

    def __init__(self, targets: Array, weights: Array) -> None:
        self.targets, self.weights = targets, weights

    @abstractmethod
    def value(self, scores: Array) -> float:
        """The weighted total."""

    @abstractmethod
    def gradient(self, scores: Array) -> Array:
        """Of the total, in the scores."""

    @abstractmethod
    def hessian(self, scores: Array) -> Array:
        """Its diagonal or that of its expectation, as a mean over each row's outputs."""

    @property
    def n_outputs(self) -> int:
        return self.targets.shape[1]

    @property
    def can_separate(self) -> bool:
        return self.n_events > 0

    @property
    def fixed(self) -> Array:
        """The columns that every model has: the intercept first."""
        return np.ones((len(self.weights), 1))

    def adapted(self, scores: Array, precisions: Array | float) -> Loss:
        """With its own parameters fitted to these scores, each of which was predicted without its row.

        Their errors have these relative `precisions`.
        """
        return self

    def is_outdone(self, scores: Array, first_scores: Array) -> bool:
        """Whether the loss was better before it adapted, by the held-out scores of now and of then."""
        return False

    def rescaling(self, scores: Array, inflation: float) -> Rescaling:
        """For held-out scores. The weights overstate the evidence by this `inflation`."""
        return Rescaling(np.ones(self.n_outputs), np.zeros(self.n_outputs), np.zeros(self.n_outputs))


class SquaredLoss(Loss):
    max_variance, has_dispersion, is_quadratic = np.inf, True, True

    def value(self, scores: Array) -> float:
        return float(np.sum(self.hessian(scores) @ (scores - self.targets) ** 2)) / 2

    def gradient(self, scores: Array) -> Array:
        return self.hessian(scores)[:, None] * (scores - self.targets)

    def hessian(self, scores: Array) -> Array:
        return self.weights


class LogisticLoss(Loss):
    """Targets are the classes' numbers. The logits are `scores @ contrasts`, and for two classes a score is log odds.

    The contrasts make the Hessian of the null model a multiple of the identity, so one number stands for it well.
    """

    def __init__(self, targets: Array, weights: Array) -> None:
        super().__init__(targets, weights)
        shares = np.bincount(targets, weights) / weights.sum()
        ranks = np.arange(1, len(shares))[:, None]
        helmert = (np.arange(len(shares)) == ranks) * ranks - (np.arange(len(shares)) < ranks)
        helmert = helmert / np.sqrt(2 * ranks * (ranks + 1))
        sizes, axes = np.linalg.eigh(helmert @ (np.diag(shares) - np.outer(shares, shares)) @ helmert.T)
        self.contrasts = (axes * np.sqrt(sizes.mean() / sizes)) @ axes.T @ helmert
        self._rows, self.n_events = np.arange(len(targets)), (1 - shares.max()) * weights.sum()

    @property
    def n_outputs(self) -> int:
        return len(self.contrasts)

    def value(self, scores: Array) -> float:
        logits = self._logits(scores)
        return float(self.weights @ (np.log(np.exp(logits).sum(axis=0)) - logits[self.targets, self._rows]))

    def gradient(self, scores: Array) -> Array:
        errors = self._chances(scores)
        errors[self.targets, self._rows] -= 1
        return (self.contrasts @ errors * self.weights).T

    def hessian(self, scores: Array) -> Array:
        chances = self._chances(scores)
        squares = np.sum(self.contrasts**2, axis=0) @ chances
        return self.weights * (squares - np.sum((self.contrasts @ chances) ** 2, axis=0)) / self.n_outputs

    def rescaling(self, scores: Array, inflation: float) -> Rescaling:
        """Where classes are far apart, the likeliest model is too timid (Kuss and Rasmussen, 2005). Sharpen it.

        A discriminant's slope is `1 / (1 - R^2)`. This is at most its square, so weak scores gain little by luck.
        """
        centre = np.average(scores, axis=0, weights=self.weights)
        labels, centred = self.contrasts.T[self.targets], scores - centre
        labels = labels - np.average(labels, axis=0, weights=self.weights)
        sums = [np.sum(self.weights @ (a * b)) for a, b in [(labels, centred), (labels, labels), (centred, centred)]]
        unexplained = 1 - max(sums[0], 0) ** 2 / (sums[1] * sums[2] + 1e-300)
        slope, plain = 1.0, self.value(scores) / inflation
        lowest = plain
        for each in _SLOPES[_SLOPES * unexplained**2 <= 1].tolist():
            if (nats := self.value(centre + each * centred) / inflation + _TIMIDITY * np.log(each)) > lowest:
                break
            slope, lowest = each, nats
        slope = slope if lowest < plain - _TIMIDITY else 1.0
        return Rescaling(np.full(self.n_outputs, slope), (1 - slope) * centre, np.zeros(self.n_outputs))

    def _logits(self, scores: Array) -> Array:
        """(n_classes, n_rows), less each row's largest. NumPy is slow to reduce over short rows."""
        logits = self.contrasts.T @ scores.T
        return logits - logits.max(axis=0)

    def _chances(self, scores: Array) -> Array:
        odds = np.exp(self._logits(scores))
        return odds / odds.sum(axis=0)


class CountLoss(Loss):
    """The negative binomial's: a count has the mean `m = exposure * exp(score)`, and the variance `m + a m^2`.

    The overdispersion a is learned. At 0 this is Poisson's loss.
    """

    has_dispersion = True

    def __init__(self, targets: Array, weights: Array, exposure: Array) -> None:
        super().__init__(targets, weights)
        self._offsets, self.overdispersion = np.log(exposure)[:, None], 0.0

    def value(self, scores: Array) -> float:
        means, a = self._means(scores), self.overdispersion
        spread = (self.targets + 1 / a) * np.log1p(a * means) if a else means
        return float(np.sum(self.weights @ (spread - self.targets * (scores + self._offsets))))

    def gradient(self, scores: Array) -> Array:
        means = self._means(scores)
        return self.weights[:, None] * (means - self.targets) / (1 + self.overdispersion * means)

    def hessian(self, scores: Array) -> Array:
        means = self._means(scores)[:, 0]
        return self.weights * means / (1 + self.overdispersion * means)

    def adapted(self, scores: Array, precisions: Array | float) -> Self:
        counts, which = np.unique(self.targets, return_inverse=True)
        totals, trials = np.bincount(which.ravel(), self.weights), []
        for a in _OVERDISPERSIONS.tolist():
            trial = copy.copy(self)
            trial.overdispersion = a
            constant = totals @ (gammaln(1 / a) - gammaln(counts + 1 / a) - counts * np.log(a)) if a else 0.0
            trials.append((trial.value(scores) + constant, trial))
        return min(trials, key=lambda pair: pair[0])[1]

    def _means(self, scores: Array) -> Array:
        return np.exp(np.minimum(scores + self._offsets, MOST_SCORE))
