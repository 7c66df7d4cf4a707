"""The user's operator, measurements and weights, checked and brought to one form."""

import math
from typing import Any, NamedTuple

import numpy as np

from sparsuit._runtime.checks import as_numbers, check_finite, dense
from sparsuit._runtime.norms import binary_scale
from sparsuit._runtime.operators import Operator, is_operator
from sparsuit._runtime.shapes import split_shape
from sparsuit._runtime.types import Array

# A pixel that gets less than this share of the typical back-projection is not measured at all.
_UNSEEN = 1e-6


class ImageProblem(NamedTuple):
    """`y = operator @ image.ravel() / scale`, plus white noise."""

    operator: Operator
    y: Array
    usable: Array  # the indices of the measurements that say anything of the image
    scale: float
    shape: tuple[int, ...]
    by_colour: tuple[Operator, Array] | None  # the operator and the columns of y, if each colour was measured alone

    def without(self, is_dropped: Array) -> ImageProblem:
        kept, usable = ~is_dropped, self.usable[~is_dropped[self.usable]]
        return self._replace(operator=_weighted(self.operator, kept), y=self.y * kept, usable=usable)

    def unseen(self) -> tuple[Array, Array]:
        """Of the pixels that no measurement sees: those that lie outside the object, and those that are missing.

        If each measurement spans the image, as in MRI, they were left out on purpose. Under a mask, they are missing.
        """
        m, n = self.operator.shape
        echo = np.abs(self.operator.adjoint(np.random.default_rng(0).standard_normal(m)))
        is_unseen = echo <= _UNSEEN * np.sqrt(np.mean(echo**2))
        if not is_unseen.any():
            return is_unseen, is_unseen
        row = np.abs(self.operator.adjoint(np.eye(1, m, self.usable[len(self.usable) // 2])[0]))
        n_colours = 1 if self.by_colour is None else self.by_colour[1].shape[1]
        is_global = 2 * n_colours * np.count_nonzero(row > _UNSEEN * row.max()) > n - np.count_nonzero(is_unseen)
        return is_unseen & is_global, is_unseen & (not is_global)


def image_problem(given: Any, y: Any, shape: tuple[int, ...], weights: Any) -> ImageProblem:
    if not is_operator(given):
        check_finite("operator", given := as_numbers("operator", given))
    operator, values = Operator.of(given), dense(as_numbers("y", y, ndims=range(1, 9)))
    m, n = operator.shape
    n_colours = values.shape[-1] if values.size > m else 1
    # The shape may name the colours, or leave them to y.
    sides = split_shape(shape)[0] if n_colours > 1 and math.prod(shape) != n else shape
    if not m or values.size != m * n_colours or n != math.prod(sides) or shape not in (sides, (*sides, n_colours)):
        raise ValueError(
            f"the operator has shape {operator.shape} and y has shape {values.shape}, which do not fit an image of "
            f"shape {shape}"
        )
    roots = _root_weights(weights, values.shape, n_colours)
    check_finite("y", values, where=None if roots is None else roots > 0)
    is_complex = operator.is_complex or np.iscomplexobj(values)
    values = (values if roots is None else np.where(roots > 0, values, 0) * roots).astype(
        complex if is_complex else float
    )

    by_colour = None
    if n_colours > 1:
        by_colour, shape = (operator, values.reshape(m, n_colours)), (*sides, n_colours)
        operator = _on_each_colour(operator, n_colours)
    if roots is not None:
        operator = _weighted(operator, roots.ravel())
    # A row of zeros, as under a mask, measures nothing. Its perfect fit would pass for a lack of noise.
    is_usable = operator.forward(np.random.default_rng(0).standard_normal(operator.shape[1])) != 0
    if not is_usable.any():
        raise ValueError("the operator is zero, so nothing was measured")
    values = values.ravel() * is_usable
    scale = binary_scale(values)
    return ImageProblem(operator, values / scale, np.flatnonzero(is_usable), scale, shape, by_colour)


def _root_weights(weights: Any, shape: tuple[int, ...], n_colours: int) -> Array | None:
    """With a mean square of 1 where they are not 0."""
    if weights is None:
        return None
    given = dense(as_numbers("weights", weights, ndims=range(1, 9)))
    if given.size not in (math.prod(shape), math.prod(shape) // n_colours):
        raise ValueError(
            f"weights must have one number for each measurement of {shape}, but its shape is {given.shape}"
        )
    if np.iscomplexobj(given) or not ((given >= 0) & (given < np.inf)).all() or not given.any():
        raise ValueError("weights must be finite and at least 0, and not all 0")
    relative = given.astype(float) / given.max()
    roots = np.sqrt(relative / relative[relative > 0].mean())
    return np.repeat(roots, math.prod(shape) // given.size).reshape(shape)


def _on_each_colour(operator: Operator, n_colours: int) -> Operator:
    def on_columns(apply: Any) -> Any:
        return lambda flat: np.stack([apply(column) for column in flat.reshape(-1, n_colours).T], axis=1).ravel()

    m, n = operator.shape
    shape = m * n_colours, n * n_colours
    return Operator(on_columns(operator.forward), on_columns(operator.adjoint), shape, operator.is_complex)


def _weighted(operator: Operator, roots: Array) -> Operator:
    return Operator(
        lambda x: operator.forward(x) * roots,
        lambda y: operator.adjoint(y * roots),
        operator.shape,
        operator.is_complex,
    )
