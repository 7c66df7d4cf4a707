"""Cox's partial likelihood, with Efron's rule for ties, and Breslow's baseline hazard."""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import kernel
from sparsuit._runtime.types import Array
from sparsuit.selection.losses import MOST_SCORE, Loss

# So many strata each get a column, which tells the quadratic model that only differences within one count.
_MOST_COLUMNS = 100


class Baseline(NamedTuple):
    """A stratum's cumulative hazard at a score of 0, from each of its times on."""

    times: Array
    hazards: Array


class CoxLoss(Loss):
    """Targets have a row of (event, time) each. Strata are numbered from 0."""

    def __init__(self, targets: Array, weights: Array, strata: Array) -> None:
        super().__init__(targets, weights)
        self._strata, self._order = strata, np.lexsort((targets[:, 1], strata))
        self._times, in_order = targets[self._order, 1], strata[self._order]
        self._events = (targets[:, 0] * weights)[self._order]
        is_first = np.diff(in_order, prepend=-1) != 0
        #: Where each set of rows with one stratum and time starts, and whether it is its stratum's first.
        self._starts = np.append(np.flatnonzero(is_first | (np.diff(self._times, prepend=-np.inf) != 0)), len(strata))
        self._is_first = is_first[self._starts[:-1]]

    @property
    def n_outputs(self) -> int:
        return 1

    @property
    def fixed(self) -> Array:
        n_strata = self._strata.max() + 1
        others = self._strata[:, None] == np.arange(1, n_strata if n_strata <= _MOST_COLUMNS else 1)
        return np.hstack([super().fixed, others])

    def value(self, scores: Array) -> float:
        return self._sums(scores)[0]

    def gradient(self, scores: Array) -> Array:
        return (self._sums(scores)[1] - self.targets[:, 0] * self.weights)[:, None]

    def hessian(self, scores: Array) -> Array:
        _, expected, squares = self._sums(scores)
        return expected - squares

    def baselines(self, scores: Array) -> list[Baseline]:
        risks, firsts = self.weights[self._order] * np.exp(scores[self._order, 0]), self._starts[:-1]
        parts = self._times[firsts], np.add.reduceat(self._events, firsts), np.add.reduceat(risks, firsts)
        by_stratum = zip(*(np.split(each, np.flatnonzero(self._is_first)[1:]) for each in parts), strict=True)
        return [Baseline(times, np.cumsum(events / risks[::-1].cumsum()[::-1])) for times, events, risks in by_stratum]

    def _sums(self, scores: Array) -> tuple[float, Array, Array]:
        """The loss; and for each row its share of every event while it is at risk, summed, and in squares."""
        scores = np.maximum(scores[self._order, 0] - scores.max(), -2 * MOST_SCORE)
        risks, sums = self.weights[self._order] * np.exp(scores), np.empty((2, len(scores)))
        logs = _efron(risks, self._events, self._starts, self._is_first, np.empty(len(self._is_first)), sums)
        sums[:, self._order] = sums * [risks, risks**2]
        return float(logs - self._events @ scores), sums[0], sums[1]


@kernel
def _efron(risks: Array, events: Array, starts: Array, is_first: Array, at_risk: Array, sums: Array) -> float:
    """Return the sum over events of `log R`, where R is the risk set's total. Write each row's sums of 1/R and 1/R^2.

    The i-th of d tied events sees a set that has lost the share i / d of each of them.
    """
    total = 0.0
    for tie in range(len(at_risk) - 1, -1, -1):
        for row in range(starts[tie], starts[tie + 1]):
            total += risks[row]
        at_risk[tie], total = total, 0.0 if is_first[tie] else total

    logs = hazard = square = 0.0
    for tie in range(len(at_risk)):
        if is_first[tie]:
            hazard = square = 0.0
        count, weight, dying = 0, 0.0, 0.0
        for row in range(starts[tie], starts[tie + 1]):
            if events[row]:
                count, weight, dying = count + 1, weight + events[row], dying + risks[row]
        own_hazard, own_square = hazard, square
        for i in range(count):
            left, share = at_risk[tie] - dying * i / count, 1 - i / count
            logs += weight / count * np.log(left)
            hazard, square = hazard + weight / count / left, square + weight / count / left**2
            own_hazard += share * weight / count / left
            own_square += share**2 * weight / count / left**2
        for row in range(starts[tie], starts[tie + 1]):
            sums[0, row], sums[1, row] = (own_hazard, own_square) if events[row] else (hazard, square)
    return logs
