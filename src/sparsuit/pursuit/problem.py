"""The user's `A` and `y`, checked."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import as_numbers, check_finite, check_mask, dense, in_memory, is_single, precision_of
from sparsuit._runtime.devices import fetched, home_of
from sparsuit._runtime.norms import unit_rows
from sparsuit._runtime.operators import Operator, as_linear_operator, flat_measurements, is_operator
from sparsuit._runtime.types import Array, Matrix
from sparsuit.pursuit.dictionary import Dictionary, NotFiniteError, make_dictionary
from sparsuit.pursuit.encoding import Encoding, stack
from sparsuit.pursuit.result import Outcome, Paths


def _is_linear_map(value: Any) -> bool:
    return is_operator(value) or len(getattr(value, "shape", ())) == 2


def _coefficient_type(precision: float, is_complex: bool) -> np.dtype:
    if is_single(precision):
        return np.dtype(np.complex64 if is_complex else np.float32)
    return np.dtype(np.complex128 if is_complex else np.float64)


class Problem:
    """`matrices` holds one matrix or `Operator` for all the signals, or one for each."""

    def __init__(
        self,
        A: Any,
        y: Any,
        *,
        observed: Any = None,
        shared_support: bool = False,
        real: bool = False,
        column_norms: Any = None,
        in_place: bool = False,
        tabulate: bool = True,
    ) -> None:
        """With `in_place`, Dask arrays and other libraries' stay where they are.

        With `tabulate`, an operator that is worth it becomes its matrix, so that both give the same answer.
        """
        is_several = isinstance(A, Sequence) and len(A) > 0 and _is_linear_map(A[0])
        given = list(A) if is_several or getattr(A, "ndim", 2) == 3 else [A]
        self.has_operators = any(map(is_operator, given))
        self.matrices: list[Any] = [
            as_linear_operator(each) if is_operator(each) else as_numbers("A", each, in_place=in_place)
            for each in given
        ]
        self._given = as_numbers("y", flat_measurements(given[0], y), ndims=(1, 2), in_place=in_place)
        self.home = home_of(self._given, *self.matrices)
        self.is_single = self._given.ndim == 1
        self.y = self._given.reshape((-1, 1)) if self.is_single else self._given
        if sparse.issparse(self.y):
            self.y = self.y.tocsc()
        self._check_shapes(shared_support)
        self.observed = self._given_mask = None if observed is None else self._check_mask(observed)
        self.precision = precision_of(*self.matrices, self.y)
        self.n_measurements = int(self.y.shape[0])  # as given
        self.n_atoms = int(self.matrices[0].shape[1])
        self.signals_per_task = max(self.y.shape[1], 1) if shared_support else 1
        self.n_tasks = self.y.shape[1] // self.signals_per_task

        has_complex_atoms = any(np.dtype(each.dtype).kind == "c" for each in self.matrices)
        if self.has_operators:
            self.matrices = [Operator.of(each) for each in self.matrices]
        self.is_complex = has_complex_atoms or self.y.dtype.kind == "c"
        if real and self.is_complex:
            self._split_parts()
            has_complex_atoms = False
        self.dtype = _coefficient_type(self.precision, self.is_complex)
        self._column_norms = self._check_operators(column_norms)
        if tabulate and self.has_operators and self.matrices[0].is_worth_tabulating():
            self.matrices, self.has_operators = [each.as_matrix() for each in self.matrices], False
        masks_differ = self.observed is not None and shared_support and (self.observed != self.observed[:, :1]).any()
        is_stacked = len(self.matrices) > 1 or bool(masks_differ)
        self.encoding = Encoding(self.signals_per_task, has_complex_atoms, self.is_complex, is_stacked)

    def _check_shapes(self, shared_support: bool) -> None:
        shape = self.matrices[0].shape
        if self.y.shape[0] != shape[0]:
            raise ValueError(
                f"A and y must have as many rows as each other, but A has shape {shape} "
                f"and y has shape {self._given.shape}"
            )
        if 0 in shape:
            raise ValueError(f"A must have a row and a column, but its shape is {shape}")
        if len(self.matrices) == 1:
            return
        if len(self.matrices) != self.y.shape[1] or any(each.shape != shape for each in self.matrices):
            raise ValueError(
                f"there must be one matrix for each column of y, all of one shape, but A has shapes "
                f"{[each.shape for each in self.matrices]} and y has shape {self._given.shape}"
            )
        if not shared_support:
            raise ValueError("one matrix for each signal needs shared_support=True")

    def _check_mask(self, observed: Any) -> Array:
        mask = as_numbers("observed", observed, ndims=(1, 2))
        mask = dense(mask)
        if mask.shape not in (self._given.shape, self._given.shape[:1]):
            raise ValueError(f"observed has shape {mask.shape}, but y has shape {self._given.shape}")
        check_mask("observed", mask)
        return np.broadcast_to(mask.astype(bool, copy=False).reshape(len(mask), -1), self.y.shape)

    def _check_operators(self, column_norms: Any) -> Array | None:
        for operator in self.matrices if self.has_operators else ():
            operator.check_adjoint("A")
        if column_norms is None:
            return None
        if not self.has_operators:
            raise ValueError("column_norms is for operators; a matrix's are computed")
        norms = as_numbers("column_norms", column_norms, ndims=(0, 1))
        if norms.shape not in ((), (self.n_atoms,)) or not ((norms >= 0) & (norms < np.inf)).all():
            raise ValueError(f"column_norms must be one number or {self.n_atoms}, finite and at least 0")
        return np.broadcast_to(norms.astype(np.float64), self.n_atoms)

    def _split_parts(self) -> None:
        """With a real unknown, each complex measurement is two real ones."""
        if self.has_operators:
            self.matrices = [each.on_real_unknown() for each in self.matrices]
        else:
            self.check_matrices()
            self.matrices = [stack(each.real, each.imag) for each in map(in_memory, self.matrices)]
        y = fetched(self.y)
        self.y, self.is_complex = stack(y.real, y.imag), False
        if self.observed is not None:
            self.observed = np.vstack([self.observed] * 2)

    def check_signals(self) -> None:
        """Raise if an observed value is not finite. Kernels notice that; this says where."""
        mask = self._given_mask
        check_finite("y", self._given, where=None if mask is None else mask.reshape(self._given.shape))

    def require_signal(self) -> None:
        if self.n_tasks == 0:
            raise ValueError(f"y must have a signal, but its shape is {self.y.shape}")

    def check_matrices(self) -> None:
        for matrix in () if self.has_operators else self.matrices:
            check_finite("A", matrix)

    @contextlib.contextmanager
    def naming_bad_signals(self) -> Iterator[None]:
        """Turn a kernel's `NotFiniteError` into one that says where."""
        with contextlib.suppress(NotFiniteError):
            yield
            return
        self.check_signals()
        raise ValueError("y has a signal whose norm is too large for float64")

    @cached_property
    def operator_norms(self) -> list[Array]:
        """Of each operator's columns."""
        return [each.estimate_norms() if self._column_norms is None else self._column_norms for each in self.matrices]

    def columns(self, tasks: slice | Array) -> tuple[Matrix, Array | None]:
        """The tasks' columns of `y`, still unread if it is elsewhere, and of the mask."""
        columns = tasks if self.signals_per_task == 1 else slice(None)
        return self.y[:, columns], None if self.observed is None else self.observed[:, columns]

    def values(self, tasks: slice) -> Array:
        """The tasks' signals, one a row, in double precision."""
        return dense(self.columns(tasks)[0]).T.astype(np.complex128 if self.is_complex else np.float64)

    def dictionary(self) -> Dictionary:
        if self.encoding.has_complex_atoms or self.encoding.is_stacked:
            self.check_matrices()  # while their entries are still in their places
        planes = self.encoding.planes(list(map(in_memory, self.matrices)))
        return make_dictionary(planes)

    def predict(self, coef: Array) -> Array:
        """The measurements of dense coefficients, both with one signal a row."""
        predictions = np.empty((len(coef), self.y.shape[0]), np.complex128 if self.is_complex else np.float64)
        for first, matrix in enumerate(map(in_memory, self.matrices)):
            own, rows = (
                predictions[first :: len(self.matrices)],
                coef[first :: len(self.matrices)].astype(predictions.dtype),
            )
            atoms = np.flatnonzero(rows.any(axis=0))
            if self.has_operators:
                own[:] = [matrix.forward(row) for row in rows]
            elif sparse.issparse(matrix) or 8 * len(atoms) > self.n_atoms:  # gathering columns is slow
                own[:] = (matrix @ rows.T).T
            else:
                own[:] = rows[:, atoms] @ matrix[:, atoms].T
        return predictions

    def residual_norms(self, coef: Array) -> Array:
        """Of each signal, for dense coefficients with one signal a row."""
        residuals = self.values(slice(0, self.n_tasks)) - self.predict(coef)
        return unit_rows(np.abs(residuals if self.observed is None else np.where(self.observed.T, residuals, 0)))[1]

    def restore(self, outcome: Outcome) -> Outcome:
        """Results for each signal, from those for each task."""
        codes, paths, residual_norm, stop = outcome
        codes = self.encoding.restore(codes, self.dtype)
        if paths is not None:
            paths = Paths(np.tile(paths.n_steps, self.signals_per_task), self.encoding.restore(paths.codes, self.dtype))
        if self.signals_per_task > 1:
            residual_norm = self.residual_norms(codes.dense_rows(self.n_atoms))
            stop = np.repeat(stop, self.signals_per_task)
        return Outcome(codes, paths, residual_norm, stop)
