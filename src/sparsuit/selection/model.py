"""A ridge-penalised model on given features, and the bits that it takes to describe the targets.

The bits are the marginal likelihood under a Gaussian prior, by Laplace's method. The prior's
variance is the one that makes them fewest, so the shrinkage needs no tuning either.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.progress import count_step
from sparsuit._runtime.types import Array
from sparsuit.selection.design import Design
from sparsuit.selection.losses import Loss

_FIXED_RIDGE = _EXACT = 1e-8
_NEWTON_STEPS = 40
# The prior variances that a new block may have, times the degrees of freedom.
_VARIANCES = np.geomspace(0.1, 1e4, 11)


class Task(NamedTuple):
    design: Design
    loss: Loss
    targets: Array  # for the design's rows
    n_outputs: int


class Model:
    scores: Array
    _hessian: Array

    def __init__(self, task: Task, features: Array, start: "Model | None" = None) -> None:
        self.task, self.features = task, features
        design, loss = task.design, task.loss
        columns, self._axes = design.columns(features), None
        if len(features) > len(columns):  # a ridge is blind to rotation, so as many axes as rows will do
            self._axes, triangle = np.linalg.qr(columns.T)
            columns = triangle.T
        self._matrix, self._n_fixed = np.hstack([design.fixed, columns]), design.fixed.shape[1]
        self._weighted = self._matrix.T * design.weights
        self._gram = self._weighted @ self._matrix
        self._ridges = np.full(len(self._gram), _FIXED_RIDGE if loss.is_quadratic else 1 / (4 * loss.max_variance))
        self._ridges[0] = _FIXED_RIDGE
        self.variance: float = 1.0 if start is None else start.variance
        self._ridges[self._n_fixed :] = 1 / self.variance
        coef = np.zeros((len(self._gram), task.n_outputs))
        if start is not None and not loss.is_quadratic:
            coef = np.linalg.solve(self._gram + np.diag(self._ridges), self._weighted @ start.scores)
        self._move_to(coef)

        for _ in range(_NEWTON_STEPS):
            count_step()
            gain, better = self._newton_step(), self._better_variance()
            if abs(math.log(better / self.variance)) < 0.02 and (loss.is_quadratic or gain < 1e-4):
                break
            self.variance, self._ridges[self._n_fixed :] = better, 1 / better
        copies = task.n_outputs // (len(self._hessian) // len(self._coef))
        volume = copies * np.linalg.slogdet(self._hessian)[1]
        volume += task.n_outputs * columns.shape[1] * math.log(self.variance)
        self._dispersion = loss.dispersion(objective := self._objective(), design.freedom)
        self.bits = (loss.nats(objective, design.freedom) + volume / 2) / math.log(2)

    @property
    def coef(self) -> Array:
        """Standardised: the intercept, the kept covariates, then `features`. (n_terms, n_outputs)."""
        fixed, free = np.split(self._coef, [self._n_fixed])
        return np.vstack([fixed, free if self._axes is None else self._axes @ free])

    @property
    def is_exact(self) -> bool:
        """Whether nothing is left to explain. Outputs have unit variance."""
        return bool(self._dispersion.max() < _EXACT)

    @cached_property
    def residual(self) -> Array:
        """In units of its own noise."""
        return self.task.loss.residual(self.scores, self.task.targets) / np.sqrt(self._dispersion)

    @cached_property
    def mean_curvature(self) -> Array:
        return np.trace(self._curvature, axis1=1, axis2=2) / self._curvature.shape[1]

    def gains(self, blocks: list[Array]) -> Array:
        """The bits that each block of new features would save, to second order, at its own best variance."""
        task, features = self.task, np.unique(np.concatenate(blocks))
        columns, weights = task.design.columns(features), self.mean_curvature
        weighted = self._weighted * weights
        explained = np.linalg.solve(weighted @ self._matrix + np.diag(self._ridges), cross := weighted @ columns)
        products = columns.T @ (self.residual * task.design.weights[:, None])
        columns *= np.sqrt(weights * task.design.weights)[:, None]
        freedom, gains = task.design.freedom, np.empty(len(blocks))
        variances = np.minimum(_VARIANCES / freedom, task.loss.max_variance)[:, None, None, None]
        for which, at in _by_size(blocks, features):
            own, left, right, along = columns.T[at], cross.T[at], explained.T[at], products[at]
            if at.shape[1] > len(columns):  # work on the span of the rows
                axes = np.linalg.qr(own)[0].mT
                own, left, right, along = axes @ own, axes @ left, axes @ right, axes @ along
            sizes, axes = np.linalg.eigh(own @ own.mT - left @ right.mT)
            growth = 1 + variances * np.maximum(sizes, 0)[..., None]
            saved = (variances * (axes.mT @ along) ** 2 / growth).sum(axis=2)
            if task.loss.is_quadratic:  # the noise level falls too
                saved = -freedom * np.log(np.maximum(1 - saved / freedom, 1e-12))
            gains[which] = (saved.sum(axis=2) - task.n_outputs * np.log(growth).sum(axis=(2, 3))).max(axis=0)
        return gains / (2 * np.log(2))

    def worth(self, blocks: list[Array]) -> Array:
        """Roughly, the bits that would be lost without each block of the model's own features."""
        if self._axes is not None:
            return np.zeros(len(blocks))
        covariance = np.linalg.inv((self._weighted * self.mean_curvature) @ self._matrix + np.diag(self._ridges))
        coef, losses = self._coef / np.sqrt(self._dispersion), np.zeros(len(blocks))
        for which, at in _by_size(blocks, self.features):
            at = at + self._n_fixed
            own = covariance[at[:, :, None], at[:, None, :]]
            losses[which] = np.sum(coef[at] * np.linalg.solve(own, coef[at]), axis=(1, 2))
            losses[which] += coef.shape[1] * np.linalg.slogdet(own / self.variance)[1]
        return losses / (2 * np.log(2))

    def _move_to(self, coef: Array) -> None:
        self._coef, self.scores = coef, self._matrix @ coef
        self._value = self.task.loss.value(self.scores, self.task.targets, self.task.design.weights)

    def _objective(self) -> Array:
        return self._value + (self._ridges @ self._coef**2 / 2).reshape(len(self._value), -1).sum(axis=1)

    def _newton_step(self) -> float:
        loss, ridges, n_terms = self.task.loss, self._ridges, len(self._coef)
        self._curvature = loss.curvature(self.scores)
        coupled = self._curvature.shape[1]
        hessian = self._gram
        if not loss.is_quadratic:
            hessian = np.block(
                [
                    [(self._weighted * self._curvature[:, a, b]) @ self._matrix for b in range(coupled)]
                    for a in range(coupled)
                ]
            )
        self._hessian = hessian + np.diag(ridges if coupled == 1 else np.tile(ridges, coupled))
        self._covariance = np.linalg.inv(self._hessian)
        slope = self._weighted @ loss.residual(self.scores, self.task.targets) - ridges[:, None] * self._coef
        step = self._covariance @ slope if coupled == 1 else (self._covariance @ slope.T.ravel()).reshape(-1, n_terms).T
        start, highest = self._coef, np.inf if loss.is_quadratic else self._objective().sum() + 1e-9
        self._move_to(start + step)
        while not loss.is_quadratic and self._objective().sum() > highest:
            step /= 2
            self._move_to(start + step)
        return float(np.vdot(step, slope))

    def _better_variance(self) -> float:
        """MacKay's update: the coefficients' energy, over how many of them the data determines."""
        free = self._coef[self._n_fixed :]
        if len(free) == 0:
            return self.variance
        loss, freedom = self.task.loss, self.task.design.freedom
        doubt = self._covariance.diagonal().reshape(-1, len(self._coef))[:, self._n_fixed :]
        determined = self.task.n_outputs * (len(free) - doubt.sum() / len(doubt) / self.variance)
        variance = (free**2 / loss.dispersion(self._objective(), freedom)).sum() / max(determined, 1e-9)
        return float(min(max(variance, 0.1 / freedom / len(free)), loss.max_variance))


def _by_size(blocks: list[Array], features: Array) -> Iterator[tuple[list[int], Array]]:
    """For each size, which blocks have it, and where their members are among the sorted features."""
    for size in set(map(len, blocks)):
        which = [i for i, block in enumerate(blocks) if len(block) == size]
        yield which, np.searchsorted(features, [blocks[i] for i in which])
