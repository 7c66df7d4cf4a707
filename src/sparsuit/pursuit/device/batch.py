"""What the device's two ways of stepping take and give."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sparsuit._runtime.compiler.lanes import padded
from sparsuit._runtime.devices import Device, Tensor
from sparsuit._runtime.types import Matrix
from sparsuit.pursuit.dictionary import GRAM_UNIT

# Added to a divisor, so that zeros stay zeros.
_TINY = 1e-305


def can_hold(device: Device, matrix: Matrix) -> bool:
    """Whether the matrix fits the device when dense, with the copies that `Atoms` makes."""
    return 8 * math.prod(matrix.shape) <= 4 * device.block_bytes


class Atoms:
    """A dictionary of unit atoms, one a row, in double precision."""

    def __init__(self, device: Device, rows: Any, *, is_complex: bool) -> None:
        self.device, self.is_complex, xp = device, is_complex, device.xp
        with np.errstate(invalid="ignore"):  # the caller finds NaN in the norms
            scaled, peaks = to_unit_peak(xp, device.put(rows, xp.complex128 if is_complex else xp.float64))
        lengths = xp.linalg.vector_norm(scaled, axis=1) + _TINY
        self.rows, self.norms = scaled / lengths[:, None], lengths * peaks

    @cached_property
    def adjoint(self) -> Tensor:
        return self.device.xp.conj(self.rows.mT) if self.is_complex else self.rows.mT

    @cached_property
    def padded_adjoint(self) -> Tensor:
        """With columns of zeros, so that the rows of a product with it are aligned."""
        n_atoms, length = self.rows.shape
        if n_atoms == padded(n_atoms):
            return self.adjoint
        gap = self.device.zeros((length, padded(n_atoms) - n_atoms), self.rows.dtype)
        return self.device.xp.concat([self.adjoint, gap], axis=1)

    @cached_property
    def gram(self) -> Tensor:
        return self.rows @ self.padded_adjoint

    @cached_property
    def rough_gram(self) -> Tensor:
        xp = self.device.xp
        return xp.astype(xp.round(self.gram / GRAM_UNIT), xp.int16)


class Batch(NamedTuple):
    numbers: Tensor  # each signal's place in the whole job
    values: Tensor  # (n_signals, n_measurements), divided by `scales`, and zero where not observed
    scales: Tensor
    energies: Tensor
    targets: Tensor | None  # the residual energy at which to stop
    observed: Tensor | None
    own: Tensor | None  # for self-expression, the atom that each signal is

    def take(self, xp: Any, rows: Tensor) -> Batch:
        return Batch._make(None if field is None else xp.take(field, rows, axis=0) for field in self)


class Trace(NamedTuple):
    """Each signal's state after each step. What follows its last step means nothing."""

    atoms: Tensor  # (n_signals, n_steps)
    coef: Tensor  # (n_signals, n_steps, n_steps)
    energies: Tensor  # (n_signals, n_steps)
    spreads: Tensor  # the squared weights of the new basis vector: the factor of precision that it loses


def to_unit_peak(xp: Any, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Rows whose squares cannot overflow, and what they were divided by."""
    peaks = xp.linalg.vector_norm(rows, axis=1, ord=xp.inf) + _TINY
    return rows / peaks[:, None], peaks


def squared(xp: Any, values: Tensor) -> Tensor:
    return xp.abs(values) ** 2 if xp.isdtype(values.dtype, "complex floating") else values * values
