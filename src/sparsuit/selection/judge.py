"""A loss as the search's objective."""

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.pursuit.search.judged import Judge
from sparsuit.selection.model import Model, Task

# The g, in squared standard errors, for which `ln(1 + g)` half-nats are the one bit that the search charges a feature.
_VARIANCE = 3.0


class ModelJudge(Judge):
    fit: Model

    def __init__(self, task: Task) -> None:
        self._task, self.n_values = task, max(round(task.design.freedom * task.n_outputs), 1)
        self._empty = self.fit = self._before = Model(task, np.zeros(0, np.intp))

    def saved_bits(self, features: Array) -> float:
        if np.array_equal(features, self._before.features):  # a move that was tried, and undone
            self.fit, self._before = self._before, self.fit
        elif not np.array_equal(features, self.fit.features):
            self.fit, self._before = Model(self._task, features, self.fit), self.fit
        return self._empty.bits - self.fit.bits

    def promise(self) -> Array:
        """By the score test: a coefficient with prior variance g saves `g / (1 + g) * chi^2 - ln(1 + g)` half-nats."""
        design, model = self._task.design, self.fit
        if model.is_exact:  # rounding alone would choose the next block
            return np.zeros(len(design.is_free))
        squares = np.sum(design.correlate(model.residual) ** 2, axis=0) / (
            model.mean_curvature @ design.weights + 1e-300
        )
        bits, n_outputs = _VARIANCE / (1 + _VARIANCE) * squares / (2 * np.log(2)), self._task.n_outputs
        return np.maximum(bits - (n_outputs - 1), bits / n_outputs**2)

    def gains(self, blocks: list[Array]) -> Array:
        return self.fit.gains(blocks)

    def losses(self, blocks: list[Array]) -> Array:
        return self.fit.worth(blocks)
