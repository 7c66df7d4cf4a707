"""A ridge-penalised model on given features, and the bits that it takes to describe the targets.

The bits are the marginal likelihood under a Gaussian prior, by Laplace's method. The prior's
variance is the one that makes them fewest, so the shrinkage needs no tuning either.
"""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.selection.design import Design
from sparsuit.selection.losses import Loss

_FIXED_RIDGE = _EXACT = 1e-8
_NEWTON_STEPS = 40


class Task(NamedTuple):
    design: Design
    loss: Loss
    targets: Array  # for the design's rows
    n_outputs: int

    @property
    def freedom(self) -> float:
        return max(float(self.design.weights.sum()) - self.design.fixed.shape[1], 1.0)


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
        self.variance: float = 1.0 if start is None else start.variance
        self._coef = np.zeros((self._matrix.shape[1], task.n_outputs))
        if start is not None and not loss.is_quadratic:
            self._coef = np.linalg.solve(self._gram + np.diag(self._ridges()), self._weighted @ start.scores)
        self.scores = self._matrix @ self._coef

        for _ in range(_NEWTON_STEPS):
            gain = self._newton_step()
            previous, self.variance = self.variance, self._better_variance()
            if abs(np.log(self.variance / previous)) < 0.02 and (loss.is_quadratic or gain < 1e-4):
                self.variance = previous
                break
        copies = task.n_outputs // (len(self._hessian) // len(self._coef))
        volume = copies * np.linalg.slogdet(self._hessian)[1] + task.n_outputs * columns.shape[1] * np.log(
            self.variance
        )
        self.bits = (loss.nats(self._objective(self._coef), task.freedom) + volume / 2) / np.log(2)

    @property
    def coef(self) -> Array:
        """Standardised: the intercept, the kept covariates, then `features`. (n_terms, n_outputs)."""
        fixed, free = np.split(self._coef, [self._n_fixed])
        return np.vstack([fixed, free if self._axes is None else self._axes @ free])

    @property
    def is_exact(self) -> bool:
        """Whether nothing is left to explain. Outputs have unit variance."""
        return bool(self._dispersion().max() < _EXACT)

    def residual(self) -> Array:
        """In units of its own noise."""
        return self.task.loss.residual(self.scores, self.task.targets) / np.sqrt(self._dispersion())

    def mean_curvature(self) -> Array:
        return np.trace(self._curvature, axis1=1, axis2=2) / self._curvature.shape[1]

    def gains(self, blocks: list[Array]) -> Array:
        """The bits that each block of new features would save, to second order, at its own best variance."""
        task, features = self.task, np.unique(np.concatenate(blocks))
        columns, weights = task.design.columns(features), self.mean_curvature()
        weighted = self._weighted * weights
        explained = np.linalg.solve(weighted @ self._matrix + np.diag(self._ridges()), cross := weighted @ columns)
        products = columns.T @ (self.residual() * task.design.weights[:, None])
        columns *= np.sqrt(weights * task.design.weights)[:, None]
        variances = np.minimum(np.geomspace(0.1, 1e4, 11) / task.freedom, task.loss.max_variance)[:, None, None]
        gains = np.empty(len(blocks))
        for i, block in enumerate(blocks):
            at = np.searchsorted(features, block)
            if len(at) > len(columns):  # work on the span of the rows
                axes = np.linalg.qr(columns[:, at].T)[0]
                own, left, right, along = (
                    columns[:, at] @ axes,
                    cross[:, at] @ axes,
                    explained[:, at] @ axes,
                    axes.T @ products[at],
                )
            else:
                own, left, right, along = columns[:, at], cross[:, at], explained[:, at], products[at]
            sizes, axes = np.linalg.eigh(own.T @ own - left.T @ right)
            growth = 1 + variances * np.maximum(sizes, 0)[:, None]
            saved = (variances * (axes.T @ along) ** 2 / growth).sum(axis=1)
            if task.loss.is_quadratic:  # the noise level falls too
                saved = -task.freedom * np.log(np.maximum(1 - saved / task.freedom, 1e-12))
            gains[i] = (saved.sum(axis=1) - task.n_outputs * np.log(growth).sum(axis=(1, 2))).max()
        return gains / (2 * np.log(2))

    def worth(self, blocks: list[Array]) -> Array:
        """Roughly, the bits that would be lost without each block of the model's own features."""
        if self._axes is not None:
            return np.zeros(len(blocks))
        covariance = np.linalg.inv((self._weighted * self.mean_curvature()) @ self._matrix + np.diag(self._ridges()))
        coef, losses = self._coef / np.sqrt(self._dispersion()), np.zeros(len(blocks))
        for i, block in enumerate(blocks):
            at = self._n_fixed + np.searchsorted(self.features, block)
            own = covariance[np.ix_(at, at)]
            losses[i] = (
                np.sum(coef[at] * np.linalg.solve(own, coef[at]))
                + coef.shape[1] * np.linalg.slogdet(own / self.variance)[1]
            )
        return losses / (2 * np.log(2))

    def _ridges(self) -> Array:
        fixed = _FIXED_RIDGE if self.task.loss.is_quadratic else 1 / (4 * self.task.loss.max_variance)
        return np.concatenate(
            [
                [_FIXED_RIDGE],
                np.full(self._n_fixed - 1, fixed),
                np.full(len(self._coef) - self._n_fixed, 1 / self.variance),
            ]
        )

    def _objective(self, coef: Array) -> Array:
        value = self.task.loss.value(self._matrix @ coef, self.task.targets, self.task.design.weights)
        return value + (self._ridges() @ coef**2 / 2).reshape(len(value), -1).sum(axis=1)

    def _dispersion(self) -> Array:
        return self.task.loss.dispersion(self._objective(self._coef), self.task.freedom)

    def _newton_step(self) -> float:
        loss, ridges, n_terms = self.task.loss, self._ridges(), len(self._coef)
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
        self._hessian = hessian + np.diag(np.tile(ridges, coupled))
        self._covariance = np.linalg.inv(self._hessian)
        slope = self._weighted @ loss.residual(self.scores, self.task.targets) - ridges[:, None] * self._coef
        step = self._covariance @ slope if coupled == 1 else (self._covariance @ slope.T.ravel()).reshape(-1, n_terms).T
        if not loss.is_quadratic:
            before = self._objective(self._coef).sum()
            while self._objective(self._coef + step).sum() > before + 1e-9:
                step /= 2
        self._coef = self._coef + step
        self.scores = self._matrix @ self._coef
        return float(np.sum(step * slope))

    def _better_variance(self) -> float:
        """MacKay's update: the coefficients' energy, over how many of them the data determines."""
        free = self._coef[self._n_fixed :]
        if len(free) == 0:
            return self.variance
        doubt = np.diag(self._covariance).reshape(-1, len(self._coef))[:, self._n_fixed :].mean(axis=0)
        determined = self.task.n_outputs * np.sum(1 - doubt / self.variance)
        variance = np.sum(free**2 / self._dispersion()) / max(determined, 1e-9)
        return float(np.clip(variance, 0.1 / self.task.freedom / len(free), self.task.loss.max_variance))
