"""The user's `A` and `y`, checked, and restated in the real numbers that the kernels take.

A *task* is one support to find: a signal, or all the signals if they share it. It has one or
more real *channels*. A complex signal under a real matrix is two channels. A complex atom `a` is
two real columns, `a` and `1j * a`, in two *planes*. Signals that share a support but not a mask
are stacked into one long signal, with a plane for each.
"""

from typing import Any

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import as_numbers, check_finite, precision_of
from sparsuit._runtime.types import Array, Matrix
from sparsuit.pursuit.dictionary import Dictionary, make_dictionary
from sparsuit.pursuit.result import Codes, Paths


class Problem:
    def __init__(self, A: Any, y: Any, *, observed: Any = None, shared_support: bool = False) -> None:
        self.A, self.given = as_numbers("A", A), as_numbers("y", y, ndims=(1, 2))
        if self.given.shape[0] != self.A.shape[0]:
            raise ValueError(
                f"A and y must have as many rows as each other, but A has shape {self.A.shape} "
                f"and y has shape {self.given.shape}"
            )
        if 0 in self.A.shape:
            raise ValueError(f"A must have a row and a column, but its shape is {self.A.shape}")
        self.is_single = self.given.ndim == 1
        self.y = self.given.reshape((-1, 1)) if self.is_single else self.given
        if sparse.issparse(self.y):
            self.y = self.y.tocsc()
        self.observed = None if observed is None else self._check_mask(observed)

        n_signals = self.y.shape[1]
        self.signals_per_task = n_signals if shared_support and n_signals else 1
        self.n_tasks = n_signals // self.signals_per_task
        self.n_atoms: int = self.A.shape[1]
        self.precision = precision_of(self.A, self.y)
        self.has_complex_atoms = self.A.dtype.kind == "c"
        self.is_complex = self.has_complex_atoms or self.y.dtype.kind == "c"
        self.dtype = np.dtype(("dD", "fF")[self.precision > 1e-10][self.is_complex])
        self.is_stacked = (
            self.observed is not None
            and self.signals_per_task > 1
            and bool((self.observed != self.observed[:, :1]).any())
        )

    def _check_mask(self, observed: Any) -> Array:
        mask = as_numbers("observed", observed, ndims=(1, 2))
        mask = mask.toarray() if sparse.issparse(mask) else mask
        if mask.shape not in (self.given.shape, self.given.shape[:1]):
            raise ValueError(f"observed has shape {mask.shape}, but y has shape {self.given.shape}")
        if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
            raise ValueError("observed must hold only true and false")
        return np.broadcast_to(mask.astype(bool, copy=False).reshape(len(mask), -1), self.y.shape)

    def check_signals(self) -> None:
        """Raise if an observed value is not finite. Kernels notice that; this says where."""
        check_finite(
            "y", self.given, where=None if self.observed is None else self.observed.reshape(self.given.shape)
        )

    def dictionary(self) -> Dictionary:
        planes = [self.A]
        if self.has_complex_atoms or self.is_stacked:
            check_finite("A", self.A)  # while its entries are still in their places
        if self.has_complex_atoms:
            stack: Any = sparse.vstack if sparse.issparse(self.A) else np.vstack
            planes = [stack([self.A.real, self.A.imag]), stack([-self.A.imag, self.A.real])]
        if self.is_stacked:
            places = sparse.eye_array(self.signals_per_task, format="csc")
            planes = [
                sparse.kron(places[:, [signal]], sparse.csc_array(plane, dtype=float), "csc")
                for signal in range(self.signals_per_task)
                for plane in planes
            ]
        return make_dictionary(planes, masked=self.observed is not None)

    def signals(self, tasks: slice) -> tuple[Array, Array]:
        """Real values, (n_tasks, n_channels, length), and masks, (n_tasks, length) or no columns."""
        columns = slice(tasks.start * self.signals_per_task, tasks.stop * self.signals_per_task)
        block: Matrix = self.y[:, columns].T
        values = self._as_channels(block.toarray() if sparse.issparse(block) else block, np.real, np.imag)
        if self.observed is None:
            return np.ascontiguousarray(values, np.float64), np.zeros((len(values), 0), bool)
        masks = self._as_channels(self.observed[:, columns].T, np.asarray, np.asarray)[:, 0]
        return np.ascontiguousarray(values, np.float64), np.array(masks, order="C")

    def _as_channels(self, block: Array, real: Any, imag: Any) -> Array:
        n_rows = block.shape[1]
        parts = np.stack([real(block), imag(block)], 1) if self.is_complex else block[:, None]
        if self.has_complex_atoms:
            parts = parts.reshape(len(block), 1, 2 * n_rows)
        if self.is_stacked:
            return parts.transpose(1, 0, 2).reshape(1, parts.shape[1], -1)
        return parts.reshape(-1, self.signals_per_task * parts.shape[1], parts.shape[2])

    def restore(self, codes: Codes) -> Codes:
        """Codes for each signal, from those for each task, with (n_planes, n_channels) to an atom."""
        coef = codes.coef.transpose(0, 2, 1) if self.has_complex_atoms else codes.coef
        coef = coef.reshape(len(coef), self.signals_per_task, 1 + self.is_complex)
        coef = coef[..., 0] + 1j * coef[..., 1] if self.is_complex else coef[..., 0]
        coef = coef.T.astype(self.dtype, copy=False).ravel()
        if self.signals_per_task == 1:
            return codes._replace(coef=coef)
        return Codes(
            np.tile(codes.sizes, self.signals_per_task), np.tile(codes.atoms, self.signals_per_task), coef
        )

    def result_fields(
        self, codes: Codes, paths: Paths | None, residual_norm: Array, stop: Array
    ) -> tuple[Any, ...]:
        """The fields of a `SparseFit`, from results for each task."""
        codes = self.restore(codes)
        if paths is not None:
            paths = Paths(np.tile(paths.n_steps, self.signals_per_task), self.restore(paths.codes))
        if self.signals_per_task > 1:
            atoms = codes.atoms[: codes.sizes[0]]
            chosen = sparse.csc_array(self.A)[:, atoms] if sparse.issparse(self.A) else self.A[:, atoms]
            coef = codes.coef.reshape(self.signals_per_task, len(atoms)).T
            residual = np.abs(np.asarray(self.y - chosen @ coef))
            residual_norm = np.hypot.reduce(
                residual if self.observed is None else np.where(self.observed, residual, 0)
            )
            stop = np.repeat(stop, self.signals_per_task)
        return codes, paths, residual_norm, stop, self.n_atoms, self.is_single
