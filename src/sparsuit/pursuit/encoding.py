"""How signals become the real numbers that the kernels take, and how coefficients come back.

A *task* is one support to find: a signal, or all the signals if they share it. It has one or
more real *channels*. A complex signal under a real matrix is two channels. A complex atom `a` is
two real columns, `a` and `1j * a`, in two *planes*. Signals that share a support, but not a mask
or a matrix, are stacked into one long signal, with a plane for each.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import dense
from sparsuit._runtime.types import Array, Matrix
from sparsuit.pursuit.result import Codes


class Encoding(NamedTuple):
    signals_per_task: int
    has_complex_atoms: bool
    is_complex: bool
    is_stacked: bool

    def planes(self, matrices: list[Matrix]) -> list[Matrix]:
        planes = [[each] for each in matrices]
        if self.has_complex_atoms:
            planes = [[stack(each.real, each.imag), stack(-each.imag, each.real)] for each in matrices]
        if not self.is_stacked:
            return planes[0]
        places = sparse.eye_array(self.signals_per_task, format="csc")
        return [
            sparse.kron(places[:, [signal]], sparse.csc_array(plane, dtype=float), "csc")
            for signal in range(self.signals_per_task)
            for plane in planes[signal % len(planes)]
        ]

    def signals(self, columns: Matrix, observed: Array | None) -> tuple[Array, Array]:
        """Real values, (n_tasks, n_channels, length), and masks, (n_tasks, length) or no columns."""
        values = np.ascontiguousarray(self._as_channels(dense(columns).T, np.real, np.imag), np.float64)
        if observed is None:
            return values, np.zeros((len(values), 0), bool)
        return values, np.array(self._as_channels(observed.T, np.asarray, np.asarray)[:, 0], order="C")

    def _as_channels(self, block: Array, real: Any, imag: Any) -> Array:
        n_rows = block.shape[1]
        parts = np.stack([real(block), imag(block)], 1) if self.is_complex else block[:, None]
        if self.has_complex_atoms:
            parts = parts.reshape(len(block), 1, 2 * n_rows)
        if self.is_stacked:
            return parts.transpose(1, 0, 2).reshape(1, parts.shape[1], -1)
        return parts.reshape(-1, self.signals_per_task * parts.shape[1], parts.shape[2])

    def by_signal(self, coef: Array) -> Array:
        """(n_atoms, signals_per_task), from (n_atoms, n_planes, n_channels) or from that."""
        if coef.ndim == 2:
            return coef
        coef = coef.transpose(0, 2, 1) if self.has_complex_atoms else coef
        coef = coef.reshape(len(coef), self.signals_per_task, 1 + self.is_complex)
        return coef[..., 0] + 1j * coef[..., 1] if self.is_complex else coef[..., 0]

    def restore(self, codes: Codes, dtype: Any) -> Codes:
        """Codes for each signal, from those for each task."""
        coef, copies = self.by_signal(codes.coef).T.astype(dtype, copy=False).ravel(), self.signals_per_task
        return (
            codes._replace(coef=coef)
            if copies == 1
            else Codes(np.tile(codes.sizes, copies), np.tile(codes.atoms, copies), coef)
        )


def stack(top: Matrix, bottom: Matrix) -> Matrix:
    return sparse.vstack([top, bottom], format="csc") if sparse.issparse(top) else np.vstack([top, bottom])
