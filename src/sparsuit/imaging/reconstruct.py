"""Images from linear measurements, under a wavelet-tree prior."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from sparsuit._runtime.blocks import run_stepwise
from sparsuit._runtime.checks import as_numbers, check_finite
from sparsuit._runtime.operators import Operator, is_operator
from sparsuit._runtime.types import Array
from sparsuit.imaging.colours import colour_axes, split_shape
from sparsuit.imaging.wavelets import WaveletTransform
from sparsuit.pursuit.problem import Problem
from sparsuit.recovery.passing import pass_messages
from sparsuit.recovery.prior import Posterior, Prior
from sparsuit.recovery.recover import Solver
from sparsuit.structures.graphs import check_shape
from sparsuit.structures.trees import Tree, WaveletTree

# The coarsest scale has sides of about 2 to this power.
_COARSEST = 2
_SHIFTS, _SHIFTED_ROUNDS = 4, 10


def reconstruct(
    operator: Any, y: Any, shape: Sequence[int], *, wavelet: str = "sym4", real: bool = True
) -> Array:
    """Recover an image, a volume or a one-dimensional signal from `y = operator @ image.ravel()`, plus noise.

    Parameters
    ----------
    operator : operator, array or sparse array, (n_measurements, n_pixels)
    y : array, (n_measurements,) or (n_measurements, n_colours)
        With a column for each colour, each was measured by the same operator.
    shape : tuple of ints
        Of the image. After two or more sides, a last of up to 4 is its colours.
    wavelet : str
        An orthogonal wavelet of PyWavelets.
    real : bool
        False for a complex image, as in MRI.

    Examples
    --------
    >>> from sparsuit.imaging import random_sampling
    >>> image = np.add.outer(np.arange(30.0), np.arange(45.0) > 20)
    >>> operator = random_sampling(image.shape, 500)
    >>> float(np.abs(reconstruct(operator, operator @ image.ravel(), image.shape) - image).mean()) < 0.05
    True
    """
    shape, y = check_shape(shape), as_numbers("y", y, ndims=(1, 2))
    if not is_operator(operator):
        check_finite("operator", operator := as_numbers("operator", operator))
    measure = Operator.of(operator)
    sides, n_colours = split_shape(shape)
    is_by_colour = y.ndim == 2 and y.shape[1] > 1
    if measure.shape[1] != math.prod(sides if is_by_colour else shape) or (
        is_by_colour and n_colours not in (1, y.shape[1])
    ):
        raise ValueError(
            f"the operator has shape {measure.shape} and y has shape {y.shape}, which do not fit an image of shape {shape}"
        )
    basis = _Basis(sides, 1 if is_by_colour else n_colours, wavelet)
    composed = LinearOperator(
        (measure.shape[0], basis.structure.n_features),
        lambda coef: measure.forward(basis.synthesise(coef).ravel()),
        lambda values: basis.analyse(measure.adjoint(values).reshape(basis.shape)),
        dtype=complex if measure.is_complex else float,
    )
    problem = Problem(composed, y, shared_support=True, real=real)

    def work(task: slice, cancelled: Array) -> Array:
        setting, attempt = Solver(problem, basis.structure).solve(task, cancelled)
        if attempt is None:
            return np.zeros((problem.signals_per_task, basis.structure.n_features))
        belief = attempt.belief
        if attempt.prior is not None:
            shifted = _Shifted(attempt.prior, basis)
            smoother = pass_messages(
                setting.steps, setting.signals, shifted, belief.guess, cancelled, max_rounds=_SHIFTED_ROUNDS
            )
            belief = (
                smoother if smoother.surprise < 1.2 * belief.surprise and belief.surprise > 1e-7 else belief
            )
        return setting.to_caller(belief.posterior.mean)

    images = [basis.synthesise(row) for row in run_stepwise(work, 1, n_jobs=1, progress=False)[0]]
    return np.concatenate(images, axis=-1) if is_by_colour else images[0].reshape(shape)


class _Basis:
    """Wavelets in space and cosines across colours, which makes one tree for brightness and one for each tint."""

    def __init__(self, sides: tuple[int, ...], n_colours: int, wavelet: str) -> None:
        tree = WaveletTree(sides, wavelet, level=max(int(math.log2(max(sides))) - _COARSEST, 0))
        self._transform, self.shape = WaveletTransform(tree), (*sides, n_colours)
        self._colours = colour_axes(n_colours)
        copies, bands = np.arange(n_colours)[:, None], tree.bands()
        parents = np.where(tree.parents < 0, -1, tree.parents + copies * tree.n_features)
        self.structure = (
            tree
            if n_colours == 1
            else Tree(parents.ravel(), bands=(bands + copies * (bands.max() + 1)).ravel())
        )

    def analyse(self, image: Array) -> Array:
        planes = image @ self._colours if len(self._colours) > 1 else image
        return np.concatenate([self._transform.analyse(plane) for plane in np.moveaxis(planes, -1, 0)])

    def synthesise(self, coef: Array) -> Array:
        planes = np.stack(
            [self._transform.synthesise(plane) for plane in coef.reshape(len(self._colours), -1)], axis=-1
        )
        return planes @ self._colours.T if len(self._colours) > 1 else planes


class _Shifted:
    """The prior's answer averaged over shifts of the image. An edge then need not sit well on one wavelet grid."""

    def __init__(self, prior: Prior, basis: _Basis) -> None:
        self._prior, self._basis, self.widest = prior, basis, prior.widest
        self._axes = tuple(range(len(basis.shape) - 1))
        self._rng = np.random.default_rng(0)

    def denoise(self, noisy: Array, noise: Array, surprise: float) -> Posterior:
        basis, images = self._basis, [self._basis.synthesise(row) for row in noisy]
        total, variance = np.zeros((len(images), *basis.shape), noisy.dtype), np.zeros(noisy.shape)
        for index in range(_SHIFTS):
            shift = (index >> np.array(self._axes)) % 2 + 2 * self._rng.integers(8, size=len(self._axes))
            moved = np.array([basis.analyse(np.roll(image, shift, self._axes)) for image in images])
            posterior = self._prior.denoise(moved, noise, surprise)
            total += [np.roll(basis.synthesise(row), -shift, self._axes) for row in posterior.mean]
            variance += posterior.variance
        return Posterior(
            np.array([basis.analyse(image / _SHIFTS) for image in total]),
            variance / _SHIFTS,
            posterior.probability,
        )
