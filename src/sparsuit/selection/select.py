"""Choose a model: by code length, by a given number of blocks, or by cross-validation."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.chunks import run_each
from sparsuit._runtime.types import Array, Matrix
from sparsuit.selection.design import Design
from sparsuit.selection.losses import Loss, SquaredLoss
from sparsuit.selection.model import Task
from sparsuit.selection.search import Search, State
from sparsuit.structures.base import Structure
from sparsuit.structures.graphs import Graph

_LEAST_VALIDATED_STEPS = 8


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
        self._X, self._targets, self._loss, self._kept = X, targets, loss, kept
        self._pricing, self._singletons = structure.pricing(), None
        if isinstance(structure, Graph):  # a support there costs the same, whichever blocks made it
            blocks = self._pricing.moves.blocks
            alone = np.flatnonzero(blocks.sizes == 1)
            self._singletons = alone[np.unique(blocks.members[blocks.starts[alone]], return_index=True)[1]]

    def fit(self, weights: Array, n_blocks: int | None) -> tuple[Linear, list[Linear]]:
        """The polished model, and the forward path from which it came."""
        search, restore = self._start(weights)
        path, best = [], None
        for state in islice(search.path(at_least=n_blocks or 0), None if n_blocks is None else n_blocks + 1):
            path.append(restore(state))
            best = state if best is None or n_blocks is not None or state.bits < best.bits else best
        assert best is not None
        return restore(search.polish(best, keep_size=n_blocks is not None)), path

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

        def run(fold: tuple[Array, Array]) -> list[float]:
            search, restore = self._start(weights * np.bincount(fold[0], minlength=len(weights)))
            return [score(restore(state), fold[1]) for state in search.path(at_least=_LEAST_VALIDATED_STEPS)]

        scores = run_each(run, list(folds), n_jobs=n_jobs, progress=progress)
        return np.array([np.pad(each, (0, max(map(len, scores)) - len(each)), "edge") for each in scores])

    def _start(self, weights: Array) -> tuple[Search, Callable[[State], Linear]]:
        design = Design(self._X, weights, self._kept)
        targets, centre, scale = self._targets[design.rows], np.zeros(1), np.ones(1)
        if isinstance(self._loss, SquaredLoss):
            outputs = Design(self._targets, weights, np.zeros(0, int))
            targets, centre = outputs.columns(np.arange(targets.shape[1])), outputs.means
            scale = np.where(outputs.is_free, outputs.scales, 0)
            design.is_free &= outputs.is_free.any()
        task = Task(design, self._loss, targets, self._loss.n_outputs(targets))

        def restore(state: State) -> Linear:
            coef, features = state.model.coef * scale, np.concatenate([self._kept, state.model.features])
            is_term = np.append(np.ones(len(self._kept), bool), design.is_free[state.model.features])
            weights, features = (coef[1:] / design.scales[features, None])[is_term], features[is_term]
            intercept = centre + coef[0] - design.means[features] @ weights
            return Linear(features, weights, intercept, state.blocks, state.bits, 1 / state.model.variance)

        return Search(task, self._pricing, self._singletons), restore
