"""Measurements that are given as functions, such as SciPy's, PyLops' and SigPy's linear operators."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from sparsuit._runtime.types import Array, Matrix

# Random probes give each column's norm to about an eighth.
_NORM_PROBES = 32
# The matrix of such an operator takes no more products than a solver would, and 32 MB.
_SMALL_SIDE, _SMALL_ENTRIES = 512, 1 << 22
# Columns with over this correlation are alike. Their matrix may take 128 MB.
_ALIKE, _MOST_ENTRIES = 0.6, 1 << 24
# A real convolution done by FFT in single precision leaves an imaginary part below this share.
_ROUNDING = 1e-6


def is_operator(value: Any) -> bool:
    return (hasattr(value, "matvec") and hasattr(value, "shape")) or _is_sigpy(value)


def _is_sigpy(value: Any) -> bool:
    return hasattr(value, "ishape") and hasattr(value, "oshape")


class LinearMap(NamedTuple):
    """An operator with SciPy's interface."""

    matvec: Callable[[Array], Any]
    rmatvec: Callable[[Array], Any]
    shape: tuple[int, int]
    dtype: np.dtype


def as_linear_operator(given: Any) -> LinearMap:
    """Any library's operator. Declared types are often missing or wrong, so its answer to a real vector decides."""
    if isinstance(given, LinearMap):
        return given
    if _is_sigpy(given):
        return _from_sigpy(given)
    shape, dtype = (int(given.shape[0]), int(given.shape[1])), np.dtype(getattr(given, "dtype", None))
    if dtype.kind != "c" and _has_imaginary_part(given.matvec, shape[1]):
        dtype = np.promote_types(dtype, np.complex64)
    return LinearMap(given.matvec, getattr(given, "rmatvec", _no_adjoint), shape, dtype)


def _from_sigpy(linop: Any) -> LinearMap:
    """SigPy's act on arrays of any shape, and work in single precision unless they are given complex128."""

    def on_vectors(apply: Any) -> Callable[[Array], Array]:
        return lambda vector: apply(vector.astype(np.complex128).reshape(apply.ishape)).ravel()

    forward, adjoint = on_vectors(linop), on_vectors(linop.H)
    shape = math.prod(linop.oshape), math.prod(linop.ishape)
    if _has_imaginary_part(forward, shape[1]):
        return LinearMap(forward, adjoint, shape, np.dtype(np.complex128))
    return LinearMap(lambda x: forward(x).real, lambda y: adjoint(y).real, shape, np.dtype(np.float64))


def _has_imaginary_part(apply: Callable[[Array], Any], length: int) -> bool:
    image = np.asarray(apply(np.random.default_rng(0).standard_normal(length)))
    return bool(np.linalg.norm(image.imag) > _ROUNDING * np.linalg.norm(image))


def _no_adjoint(_: Array) -> NoReturn:
    raise NotImplementedError


def flat_measurements(operator: Any, y: Any) -> Any:
    """`y` as a vector, if it has the shape that a SigPy operator gives."""
    return y.reshape(-1) if _is_sigpy(operator) and tuple(getattr(y, "shape", ())) == tuple(operator.oshape) else y


@dataclass(frozen=True)
class Operator:
    """A linear map and its adjoint, on vectors."""

    forward: Callable[[Array], Array]
    adjoint: Callable[[Array], Array]
    shape: tuple[int, int]
    is_complex: bool

    @classmethod
    def of(cls, given: Any) -> Operator:
        """From an operator or a matrix."""
        given = as_linear_operator(given) if is_operator(given) else given
        shape, is_complex = (int(given.shape[0]), int(given.shape[1])), np.dtype(given.dtype).kind == "c"
        if not is_operator(given):
            matrix: Matrix = given.astype(np.complex128 if is_complex else np.float64, copy=False)
            return cls(lambda x: matrix @ x, lambda y: (matrix.T @ y.conj()).conj(), shape, is_complex)

        def on_vectors(apply: Callable[[Array], Any]) -> Callable[[Array], Array]:
            def call(vector: Array) -> Array:
                if np.iscomplexobj(vector) and not is_complex:  # a real operator may drop imaginary parts
                    return call(vector.real) + 1j * call(vector.imag)
                copy = vector.astype(np.complex128 if is_complex else np.float64)
                image = np.asarray(apply(copy)).reshape(-1)
                return (image if is_complex else image.real).astype(copy.dtype, copy=False)

            return call

        return cls(on_vectors(given.matvec), on_vectors(given.rmatvec), shape, is_complex)

    def on_real_unknown(self) -> Operator:
        """The real operator that gives the measurements' real parts, and then their imaginary parts."""
        m = self.shape[0]
        return Operator(
            lambda x: np.concatenate([(y := self.forward(x)).real, y.imag]),
            lambda y: self.adjoint(y[:m] + 1j * y[m:]).real,
            (2 * m, self.shape[1]),
            False,
        )

    def scaled(self, factors: Array | float) -> Operator:
        """With each column multiplied by its factor."""
        return Operator(
            lambda x: self.forward(x * factors), lambda y: self.adjoint(y) * factors, self.shape, self.is_complex
        )

    def is_worth_tabulating(self) -> bool:
        """Whether it is small; or, if its columns are alike, which iterative solvers cannot bear, not too large."""
        if min(self.shape) <= _SMALL_SIDE and math.prod(self.shape) <= _SMALL_ENTRIES:
            return True
        n = self.shape[1]
        return math.prod(self.shape) <= _MOST_ENTRIES and any(self._has_likeness(at) for at in (n // 3, 2 * n // 3))

    def _has_likeness(self, column: int) -> bool:
        products = np.abs(self.adjoint(self.forward(np.eye(1, self.shape[1], column)[0])))
        return bool(np.count_nonzero(products > _ALIKE * products.max()) > 1)

    def as_matrix(self) -> Array:
        """Row by row if there are fewer and the adjoint is exact, or else column by column."""
        (m, n), dtype = self.shape, np.complex128 if self.is_complex else np.float64
        if m < n:
            matrix = np.array([self.adjoint(np.eye(1, m, row, dtype)[0]) for row in range(m)]).conj()
            x = self.probe(n, np.random.default_rng(0))
            if np.linalg.norm(matrix @ x - self.forward(x)) <= 1e-13 * np.linalg.norm(matrix @ x):
                return matrix
        return np.array([self.forward(np.eye(1, n, column, dtype)[0]) for column in range(n)]).T

    def probe(self, length: int, rng: np.random.Generator) -> Array:
        """Random entries of magnitude 1."""
        return np.array([1, -1, 1j, -1j] if self.is_complex else [1.0, -1.0])[
            rng.integers(2 + 2 * self.is_complex, size=length)
        ]

    def check_adjoint(self, name: str) -> None:
        rng = np.random.default_rng(0)
        for _ in range(2):
            x, y = (self.probe(side, rng) * rng.uniform(0.5, 1.5, side) for side in self.shape[::-1])
            try:
                image, back = self.forward(x), self.adjoint(y)
            except NotImplementedError:
                raise ValueError(f"{name} has no adjoint; give it an rmatvec") from None
            if not (np.isfinite(image).all() and np.isfinite(back).all()):
                raise ValueError(f"{name} gives NaN or infinity for finite input")
            left, right = np.vdot(y, image), np.vdot(back, x)
            if abs(left - right) > 1e-3 * np.linalg.norm(image):
                hint = "; if it takes only real input, pass real=True" if self.is_complex else ""
                raise ValueError(
                    f"the rmatvec of {name} is not the adjoint of its matvec: for random x and y, "
                    f"<y, A x> is {left:.6g} but <A' y, x> is {right:.6g}{hint}"
                )

    @cached_property
    def frame_bound(self) -> float | None:
        """The rows' common squared norm, if they are orthogonal and have one."""
        y = self.probe(self.shape[0], np.random.default_rng(0)) * np.linspace(1, 2, self.shape[0])
        image = self.forward(self.adjoint(y))
        bound = np.vdot(y, image).real / np.vdot(y, y).real
        return float(bound) if np.linalg.norm(image - bound * y) < 1e-5 * np.linalg.norm(image) else None

    def estimate_norms(self) -> Array:
        """Each column's norm, from random probes. Differences that chance can explain are shrunk away."""
        rng = np.random.default_rng(0)
        squares = sum(np.abs(self.adjoint(self.probe(self.shape[0], rng))) ** 2 for _ in range(_NORM_PROBES))
        norms = np.sqrt(squares / _NORM_PROBES)
        seen = norms > 1e-14 * norms.max()
        if not seen.any():
            return norms
        typical, logs = np.sqrt(np.mean(norms[seen] ** 2)), np.log(norms[seen])
        by_chance = (1 + 4 / np.sqrt(len(logs))) * 1.1 / (2 * _NORM_PROBES)
        kept = max(1 - by_chance / max(logs.var(), 1e-300), 0)
        return np.where(seen, typical * (norms / typical) ** kept, 0)


def conjugate_gradients(apply: Callable[[Array], Array], target: Array, *, tolerance: float, max_steps: int) -> Array:
    """Solve `apply(x) = target` for a positive semidefinite map, as far as the steps allow."""
    from scipy.sparse.linalg import LinearOperator, cg

    system = LinearOperator((len(target),) * 2, apply, dtype=target.dtype)
    return cg(system, target, rtol=tolerance, maxiter=max_steps)[0]
