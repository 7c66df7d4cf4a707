"""A loss near given scores, as a least-squares problem: the working model of iteratively reweighted least squares.

Row i has the response `z = score - gradient / hessian`, and the weight `hessian`. A *whitened* vector has each row
times the root of its weight, and the intercept projected out. Outputs are mixed into *channels* with unit noise.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.selection.channels import channels
from sparsuit.selection.design import Design
from sparsuit.selection.inflation import inflation
from sparsuit.selection.losses import Loss

# No row has less than this share of the mean curvature, so that its response stays finite.
_LEAST_CURVATURE = 1e-7
# Nor does a row that surprises, such as a very early death, hold more energy than this. Fitting it would gain far less.
_MOST_ENERGY = 20.0
# Padded to this many times its size, an energy's logarithm is nearly linear down to zero.
_NEARLY_LINEAR = 30.0
# A ridge of this share of a column's energy changes only coefficients that the data leaves open.
_SLIGHT = 1e-9
# Two models agree if their residuals differ by less than this share of their energy, and their evidence by the second.
_SAME_RESIDUALS, _SAME_EVIDENCE = 0.01, 0.1


class Problem(NamedTuple):
    design: Design
    null_scores: Array  # of the model with no features
    are_counts: bool  # whether a weight is a number of identical rows


class Quadratic:
    def __init__(self, problem: Problem, loss: Loss, scores: Array) -> None:
        self.problem, self.design, self.loss = problem, problem.design, loss
        #: Whether its own least squares are the answer. For classes, that is Fisher's linear discriminant.
        self.is_linear = loss.is_quadratic or (loss.can_separate and scores is problem.null_scores)
        slopes, curvature = -loss.gradient(scores), loss.hessian(scores)
        curvature = np.maximum(curvature, _LEAST_CURVATURE * (np.abs(curvature).mean() or 1))
        if not (self.is_linear or loss.has_dispersion):
            curvature = np.maximum(curvature, np.mean(slopes**2, axis=1) / (_MOST_ENERGY * loss.weights))
        is_early = scores is problem.null_scores
        self.inflation = inflation(loss, slopes, curvature, are_counts=problem.are_counts, is_early=is_early)
        self.weights, self.fixed = curvature / self.inflation, loss.fixed
        self.roots, self.response = np.sqrt(self.weights), scores + slopes / curvature[:, None]
        self.basis = self.roots[:, None] * self.fixed
        self.basis = np.linalg.qr(self.basis)[0] if self.fixed.shape[1] > 1 else self.basis / np.linalg.norm(self.basis)
        n_fixed = self.fixed.shape[1] + len(self.design.kept_columns)
        self.freedom = self.n_values = max(loss.weights.sum() / self.inflation - n_fixed, 1.0)

        signal, residual = self.whiten(self.response), self.whiten(self.response - scores)
        self.mixing = self.unmixing = np.eye(loss.n_outputs)
        if loss.has_dispersion:
            self.mixing, self.unmixing = channels(signal, residual, self.weights @ self.response**2)
        self.signal = signal @ self.mixing
        self._whole: tuple[Array, Array] | None = None
        self.padding = self.anchor = self.stiffness = 0.0
        if not loss.has_dispersion:
            self._follow_loss(scores, residual)

    @cached_property
    def energies(self) -> Array:
        """Of the whitened columns."""
        return self.design.energies(self.weights)

    @property
    def kept_ridge(self) -> float:
        """All but none. Kept columns may be collinear, or separate the classes."""
        return max(_SLIGHT * float(self.weights.sum()), 1 / (4 * self.loss.max_variance))

    def whiten(self, vectors: Array) -> Array:
        return self.project(self.roots[:, None] * vectors)

    def columns(self, columns: Array) -> Array:
        """Whitened."""
        return self.project(self.design.columns(columns, self.roots))

    def project(self, vectors: Array) -> Array:
        return vectors - self.basis @ (self.basis.T @ vectors)

    def correlate(self, whitened: Array) -> Array:
        """The products of every whitened column with these vectors, (n_columns, n_vectors)."""
        return self.design.correlate(self.roots[:, None] * whitened)

    def gram(self, columns: Array) -> tuple[Array, Array]:
        """The products of these whitened columns with each other, and with the signal."""
        if self._whole is not None:
            return self._whole[0][np.ix_(columns, columns)], self._whole[1][columns]
        gram, others = self.design.gram(columns, self.roots, np.hstack([self.signal, self.basis]))
        products, fixed = np.split(others, [self.signal.shape[1]], axis=1)
        gram -= fixed @ fixed.T
        return gram, products

    def keep_gram(self) -> None:
        """That of every column, from which any other is then cut."""
        self._whole = self.gram(np.arange(self.design.shape[1]))

    def left_out(self, unfitted: Array) -> Array:
        """From one less each row's leverage, the same for one of the rows that it counts."""
        return 1 - (1 - unfitted) / np.maximum(self.loss.weights, 1) if self.problem.are_counts else unfitted

    def scores(self, coef: Array) -> Array:
        """For standardised coefficients, (n_columns, n_outputs), and the best intercept."""
        rest = self.response - self.design.predict(coef)
        return self.response - self.whiten(rest) / self.roots[:, None]

    def agrees_with(self, other: Quadratic, scores: Array, members: Array) -> bool:
        """Whether the two would judge features alike, near these scores. `members` are the columns of a support."""
        if self.mixing.shape != other.mixing.shape or abs(self.inflation / other.inflation - 1) > _SAME_EVIDENCE:
            return False
        mine, theirs = (each._unit_slopes(scores) / self.roots[:, None] for each in (self, other))
        if np.sum((mine - theirs) ** 2) > _SAME_RESIDUALS * np.sum(theirs**2):
            return False
        if self.loss.is_quadratic:
            return True
        # A rare feature rests on too few rows to show in that sum.
        own, others = self.columns(members), other.columns(members)
        energies, other_energies = np.sum(own**2, axis=0), np.sum(others**2, axis=0)
        pulls = np.sum((own.T @ (mine - theirs)) ** 2, axis=1) if self.is_linear else 0  # others are refined
        return bool((np.abs(energies - other_energies) + pulls <= _SAME_EVIDENCE * energies).all())

    def _unit_slopes(self, scores: Array) -> Array:
        """The gradient, whose noise has the variance `weights`."""
        residual = self.whiten(self.response - scores) @ self.mixing
        if self.loss.has_dispersion:
            residual /= np.linalg.norm(residual) or 1
        return self.roots[:, None] * residual

    def _follow_loss(self, scores: Array, residual: Array) -> None:
        """Make the code length of least squares, `N / 2 log(energy)`, follow a loss whose noise is known.

        The energy is padded to N at these scores, so the slopes agree there. But for a discriminant, N is so large that
        the logarithm is a line. Far from a strong fit, a logistic loss rises faster (Hauck and Donner, 1977). So energy
        above N also pays a square, which is exact for the null model.
        """
        n_channels, fitted = residual.shape[1], np.vdot(self.signal, residual)
        self.n_values = max(self.freedom, fitted / n_channels) * (1 if self.is_linear else _NEARLY_LINEAR)
        self.anchor = self.n_values * n_channels
        self.padding, rise = self.anchor - fitted, max(float(np.vdot(self.signal, self.signal) - fitted), 1.0)
        penalty = (fitted - np.vdot(residual, residual)) / 2
        nats = (self.loss.value(self.problem.null_scores) - self.loss.value(scores)) / self.inflation - penalty
        self.stiffness = max(nats - self.anchor / 2 * np.log1p(rise / self.anchor), 0) / np.log(2) / rise**2
