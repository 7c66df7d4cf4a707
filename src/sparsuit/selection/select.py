"""One fit from end to end: the posterior, the short list, and the model that predicts."""

import copy
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.chunks import run_chunks
from sparsuit._runtime.compiler.callback import callback
from sparsuit._runtime.types import Array
from sparsuit.pursuit.search.judged import Step
from sparsuit.selection.background import no_background
from sparsuit.selection.design import Design
from sparsuit.selection.doubt import Doubt, doubt
from sparsuit.selection.estimate import Estimate, descend
from sparsuit.selection.intervals import Spread
from sparsuit.selection.losses import Loss, SquaredLoss
from sparsuit.selection.naming import NONE, Choice, Naming
from sparsuit.selection.path import Path
from sparsuit.selection.posterior import Posterior, fit_alone, posterior
from sparsuit.selection.quadratic import Problem, Quadratic
from sparsuit.selection.rivals import blended, rescaled
from sparsuit.selection.screening import screen
from sparsuit.selection.settle import settle
from sparsuit.selection.short_list import short_list
from sparsuit.selection.walk import Walk
from sparsuit.structures.base import CompiledStructure, Structure
from sparsuit.structures.unstructured import Unstructured

# More confounders than this share of the rows mean that the kept columns are made from the others, as components are.
_CONFOUNDING = 0.05


class Linear(NamedTuple):
    """A model in the user's units."""

    coef: Array  # (n_columns, n_outputs)
    intercept: Array
    features: Array  # on the short list, without the kept ones


class Selection(NamedTuple):
    model: Linear
    groups: Array  # on the short list
    n_blocks: int
    doubt: Doubt
    ridge: float
    loss: Loss  # with its own parameters fitted
    path: Callable[[], list[Step]]  # finds the forward path


class Selector:
    """One data set, loss and structure."""

    def __init__(self, design: Design, loss: Loss, structure: Structure, *, are_counts: bool) -> None:
        self._design, self._structure = design, structure
        scores = _null_scores(loss)
        self._loss = loss if loss.is_quadratic else loss.adapted(scores, 1.0)
        self._problem = Problem(design, scores, are_counts)
        self._naming = Naming(structure, design.columns_of.sizes > 0)

    def select(self, n_blocks: int | None, fdr: float | None, *, has_background: bool, progress: bool) -> Selection:
        """The model is the posterior mean if it `has_background`, or else that of the short list alone."""

        def work() -> Selection:
            self._naming.favour(self._confounders())
            found = self._posterior(has_background, is_brief=False)
            if found is None:
                return self._nothing()
            estimate, rescaling = blended(found.walk.model, found.estimate, found.rivals)
            unsure, path = doubt(found.walk, estimate, rescaling), self._path(found, n_blocks)
            features, groups, count = short_list(self._naming, self._design, found.best, unsure, fdr)
            if n_blocks is not None:
                step = path.search(n_blocks, trades=True)[0]
                features, count = step.fit.features, len(step.blocks)
                features = features[self._design.columns_of.sizes[features] > 0]
                groups = np.array([block for block in step.blocks if block < len(unsure.group_probability)], int)
            loss = found.walk.model.loss
            estimate = estimate if has_background else self._alone(found, features)
            model = self._in_units(estimate, features)
            unsure = unsure._replace(spread=unsure.spread.in_units(self._design.scales))
            return Selection(model, groups, count, unsure, estimate.ridge, loss, partial(path.steps, n_blocks))

        return self._run(work, progress)

    def path_models(self, n_blocks: int | None) -> list[Linear]:
        """The model of each step alone, from the empty one."""

        def work() -> list[Linear]:
            found = self._posterior(False, is_brief=True)
            if found is None:
                return [self._nothing().model]
            supports = [step.fit.features for step in self._path(found, n_blocks).steps(n_blocks)]
            return [self._in_units(self._alone(found, features), features) for features in supports]

        return self._run(work, False)

    def _run[Result](self, work: Callable[[], Result], progress: bool) -> Result:
        """Compiled calls are short, so this thread hears Ctrl-C, unless they call Python back."""

        def task(_: slice, cancelled: Array) -> Result:
            with callback(self._naming.python_costs, cancelled) as address:
                self._naming.prior.support.state["callback"] = address
                return work()

        seconds = 0.0 if isinstance(self._structure, CompiledStructure) else np.inf
        return run_chunks(task, 1, 1, n_jobs=1, progress=progress, seconds_each=seconds)[0]

    def _posterior(self, has_background: bool, *, is_brief: bool) -> Posterior | None:
        """None if the targets do not vary."""
        model = Quadratic(self._problem, self._loss, self._problem.null_scores)
        if not model.signal.any():
            return None
        return posterior(model, self._naming, has_background=has_background, is_brief=is_brief)

    def _confounders(self) -> Array:
        """The features that predict the kept ones. Leaving one out would bias those, however weak its own effect.

        This is the double selection of Belloni, Chernozhukov and Hansen (2014).
        """
        design, weights = copy.copy(self._design), self._loss.weights
        if not len(design.kept_columns):
            return NONE
        loss, design.kept_columns = SquaredLoss(design.columns(design.kept_columns), weights), NONE
        problem = Problem(design, _null_scores(loss), self._problem.are_counts)
        model = Quadratic(problem, loss, problem.null_scores)
        naming = Naming(Unstructured(design.columns_of.n_sets), design.columns_of.sizes > 0)
        features = settle(model, naming, no_background(model), [Choice()])[1][0].features
        return features if len(features) <= _CONFOUNDING * model.freedom else NONE

    def _path(self, found: Posterior, n_blocks: int | None) -> Path:
        walk = found.sparse_walk
        if n_blocks:
            background = no_background(walk.model)
            pool = screen(walk.model, self._naming, background.spectrum, [found.sparse], n_blocks)
            walk = Walk(walk.model, self._naming, pool, background)
        variance = found.sparse.variance if len(found.sparse.features) else Choice().variance
        return Path(walk, self._structure, variance)

    def _alone(self, found: Posterior, features: Array) -> Estimate:
        """Its held-out scores take no account of how the features were chosen, so they cannot sharpen a classifier."""
        model = found.walk.model
        estimate = fit_alone(model, self._naming, features, found.sparse.variance)
        return estimate if model.loss.can_separate else rescaled(model, estimate)[0]

    def _in_units(self, estimate: Estimate, features: Array) -> Linear:
        """Standardised columns have a weighted mean of zero, so that of the scores is the intercept."""
        coef, level = estimate.coef / self._design.scales[:, None], self._loss.weights @ estimate.scores
        return Linear(coef, level / self._loss.weights.sum() - self._design.means @ coef, features)

    def _nothing(self) -> Selection:
        scores, n_outputs = self._problem.null_scores, self._loss.n_outputs
        coef, probability = np.zeros((self._design.shape[1], n_outputs)), np.zeros(self._structure.n_features)
        probability[self._design.kept] = 1
        groups = np.zeros(self._naming.prior.groups.n_sets)
        spread = Spread(NONE, np.zeros(0), coef[:0], coef[:0], coef[:0], np.zeros(n_outputs), coef[:, 0])
        unsure = Doubt(probability, probability, groups, [], spread, 0.0)
        return Selection(Linear(coef, scores[0], NONE), NONE, 0, unsure, 1.0, self._loss, list)


def _null_scores(loss: Loss) -> Array:
    scores = np.zeros((len(loss.weights), loss.n_outputs))
    if loss.is_quadratic:
        return scores - loss.gradient(scores).sum(axis=0) / loss.weights.sum()
    return scores + descend(loss, scores, np.ones((len(scores), 1)), np.zeros(1), scores)
