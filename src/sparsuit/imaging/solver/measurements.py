"""The measurements' side of a reconstruction: least squares that stay near a guess. Images are flat here."""

import copy
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.norms import energy_of
from sparsuit._runtime.operators import Operator
from sparsuit._runtime.types import Array

# One measurement in so many is held out, within these counts. 1,000 give the noise to about 3%.
_HELD_OUT_EVERY, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 40, 16, 1000
# The largest are never held out. In Fourier sampling they are the lowest frequencies, which nothing else can replace.
_HELD_OUT_QUANTILE = 0.98
# Conjugate gradients stop once the gradient's energy has fallen by this factor.
_SOLVED = 1e-8


class Fit(NamedTuple):
    image: Array
    residual: Array


class Measurements:
    """`y = A x` plus white noise. Until `restore` is called, a few are held out of every fit."""

    def __init__(self, operator: Operator, y: Array, usable: Array, is_complex: bool) -> None:
        self._operator, self.y, self.is_complex = operator, y, is_complex
        self.n_parts = 1 + np.iscomplexobj(y)
        sizes, rng = np.abs(y[usable]), np.random.default_rng(0)
        pool = rng.permutation(usable[sizes <= np.quantile(sizes, _HELD_OUT_QUANTILE)])
        count = min(max(len(pool) // _HELD_OUT_EVERY, _FEWEST_HELD_OUT), _MOST_HELD_OUT, len(pool) // 4)
        self.held_out, self._peers = pool[:count], pool[count:][: 8 * _MOST_HELD_OUT]
        self._n_fitted, self._hidden = len(usable) - count, self.held_out

        # A' A's mean eigenvalue, and about its largest, from one step of the power method.
        white = rng.standard_normal(operator.shape[1])
        coloured = self.adjoint(measured := self.forward(white))
        self.mean_gain = energy_of(measured) / energy_of(white)
        self.flat = self.forward(np.ones(len(white)))
        self._top_gain = max(energy_of(self.flat) / len(white), energy_of(coloured) / energy_of(measured))

    def forward(self, image: Array) -> Array:
        return self._operator.forward(image)

    def adjoint(self, values: Array) -> Array:
        image = self._operator.adjoint(values)
        return image if self.is_complex else np.ascontiguousarray(image.real)

    def of(self, image: Array) -> Measurements:
        """All the same measurements, of another image, and without noise."""
        other = copy.copy(self)
        other.y = self.forward(image)
        other.restore()
        return other

    def restore(self) -> None:
        self._hidden = self.held_out[:0]

    @property
    def flat_gain(self) -> float:
        """What it makes of a flat image's energy, beside a random one's."""
        return energy_of(self.flat) / (self.mean_gain * self._operator.shape[1])

    def level(self) -> complex:
        """Of the flat image that fits best; 0 if the operator can hardly see one."""
        if self.flat_gain <= 1e-6:
            return 0.0
        level = np.vdot(self.flat, self.y) / energy_of(self.flat)
        return level if self.is_complex else level.real

    def condition(self, ridge: float) -> float:
        """The condition number of `A' A + ridge I`."""
        return 1 + self._top_gain / ridge if ridge else math.inf

    def fit(
        self,
        guess: Array,
        start: Array,
        penalty: Callable[[Array], Array],
        n_steps: int,
        precondition: Callable[[Array], Array] = lambda gradient: gradient,
    ) -> Fit:
        """Lower `|y - A x|^2 + (x - guess)' penalty(x - guess)` by conjugate gradients. No step can raise it."""
        image, residual = start.copy(), self.y - self.forward(start)
        direction, last, first = 0, np.inf, 0.0
        for _ in range(n_steps):
            fitted = residual.copy()
            fitted[self._hidden] = 0
            gradient = self.adjoint(fitted) - penalty(image - guess)
            step = precondition(gradient)
            steepness = np.vdot(gradient, step).real
            first = first or steepness
            if not steepness > _SOLVED * first:
                break
            direction, last = step + steepness / last * direction, steepness
            change = self.forward(direction)
            curvature = (
                energy_of(change) - energy_of(change[self._hidden]) + np.vdot(direction, penalty(direction)).real
            )
            if not curvature > 0:
                break
            length = np.vdot(gradient, direction).real / curvature
            image += length * direction
            residual -= length * change
        return Fit(image, residual)

    def held_out_variance(self, fit: Fit) -> float:
        """The typical squared error in predicting a measurement."""
        return _typical_variance(fit.residual[self.held_out])

    def noise_variance(self, fit: Fit) -> float:
        """Of one measurement. If its leverage is h, its residual has the variance `noise * (1 - h)` when it is fitted,
        and `noise / (1 - h)` when it is not. So the geometric mean of the two is the noise, whatever h is.
        """
        return math.sqrt(_typical_variance(fit.residual[self._peers]) * self.held_out_variance(fit))

    def errors(self, fit: Fit) -> tuple[float, float]:
        """The mean squared residuals of the fitted measurements, and of the others."""
        held_out = energy_of(fit.residual[self.held_out])
        return max(energy_of(fit.residual) - held_out, 0) / self._n_fitted, held_out / max(len(self.held_out), 1)


def _typical_variance(values: Array) -> float:
    """The geometric mean of the squares, scaled to be the variance of Gaussian values."""
    squares = np.abs(values) ** 2
    if not squares.any():
        return 0.0
    bias = np.exp(np.euler_gamma) * (1 if np.iscomplexobj(values) else 2)
    return float(bias * np.exp(np.mean(np.log(squares + 1e-8 * squares.mean()))))
