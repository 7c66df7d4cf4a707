"""Choose a model: by code length, by a given number of blocks, or by cross-validation."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.chunks import run_chunks
from sparsuit._runtime.types import Array, Matrix
from sparsuit.pursuit.request import LAST, Request
from sparsuit.pursuit.search.judged import Step, judged_start, search_judged
from sparsuit.selection.design import Design
from sparsuit.selection.judge import ModelJudge
from sparsuit.selection.losses import Loss, SquaredLoss
from sparsuit.selection.model import Task
from sparsuit.structures.base import Structure

# A fold's path is as long as the one that code length takes on all the rows, or has these steps.
_LEAST_VALIDATED_STEPS = 8
_DOUBLE = float(np.finfo(np.float64).eps)


class Linear(NamedTuple):
    """A fitted model in the user's units."""

    features: Array  # the kept ones, then the chosen
    weights: Array  # (n_terms, n_outputs)
    intercept: Array
    blocks: tuple[int, ...]
    bits: float
    ridge: float


class Selector:
    """One data set and structure. Row weights say which rows each fit sees."""

    def __init__(self, X: Matrix, targets: Array, loss: Loss, structure: Structure, kept: Array) -> None:
        self._X, self._targets, self._loss, self._kept, self._structure = X, targets, loss, kept, structure

    def fit(self, weights: Array, n_blocks: int | None, *, progress: bool) -> tuple[Linear, list[Linear]]:
        """The polished model, and the forward path from which it came."""
        request = (
            self._request if n_blocks is None else self._request._replace(keeps=LAST, n_units=n_blocks, trades=True)
        )
        searches = run_chunks(
            lambda _, cancelled: self._search(weights, request, cancelled), 1, 1, n_jobs=1, progress=progress
        )
        return searches[0]

    def validate(
        self,
        weights: Array,
        folds: Iterable[tuple[Array, Array]],
        score: Callable[[Linear, Array], float],
        *,
        n_jobs: int | None,
        progress: bool,
    ) -> Array:
        """(n_folds, n_steps): each fold's score at each step of its own path. A short path keeps its last."""

        folds = list(folds)
        n_steps = max(len(self.fit(weights, None, progress=progress)[1]) - 1, _LEAST_VALIDATED_STEPS)
        request = self._request._replace(keeps=LAST, n_units=n_steps)

        def run(chunk: slice, cancelled: Array) -> list[float]:
            train, test = folds[chunk.start]
            _, path = self._search(weights * np.bincount(train, minlength=len(weights)), request, cancelled)
            return [score(model, test) for model in path]

        scores = run_chunks(run, len(folds), 1, n_jobs=n_jobs, progress=progress)
        return np.array([np.pad(each, (0, max(map(len, scores)) - len(each)), "edge") for each in scores])

    @property
    def _request(self) -> Request:
        return Request(self._X.shape[1], _DOUBLE)

    def _search(self, weights: Array, request: Request, cancelled: Array) -> tuple[Linear, list[Linear]]:
        design = Design(self._X, weights, self._kept)
        targets, centre, scale = self._targets[design.rows], np.zeros(1), np.ones(1)
        if isinstance(self._loss, SquaredLoss):
            outputs = Design(self._targets, weights, np.zeros(0, int))
            targets, centre = outputs.columns(np.arange(targets.shape[1])), outputs.means
            scale = np.where(outputs.is_free, outputs.scales, 0)
            design.is_free &= outputs.is_free.any()
        task = Task(design, self._loss, targets, self._loss.n_outputs(targets))

        def restore(step: Step) -> Linear:
            model = step.fit
            coef, features = model.coef * scale, np.concatenate([self._kept, model.features])
            is_term = np.append(np.ones(len(self._kept), bool), design.is_free[model.features])
            weights, features = (coef[1:] / design.scales[features, None])[is_term], features[is_term]
            intercept = centre + coef[0] - design.means[features] @ weights
            return Linear(features, weights, intercept, step.blocks, step.bits, 1 / model.variance)

        start = judged_start(self._structure, by_blocks=not request.by_code_length)
        best, path = search_judged(ModelJudge(task), request, start, cancelled)
        return restore(best), list(map(restore, path))
