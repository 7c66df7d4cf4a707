"""What a pursuit returns."""

import enum
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.chunks import join_parts
from sparsuit._runtime.sets import entries_of
from sparsuit._runtime.stored import Stored
from sparsuit._runtime.types import Array, Matrix


class Stop(enum.IntEnum):
    """Why a pursuit ended. Users see the name in lower case."""

    N_NONZERO = 0
    MAX_RESIDUAL = 1
    EXACT_FIT = 2
    LEAST_SQUARES = 3
    CODE_LENGTH = 4
    BUDGET = 5
    PENALTY = 6
    OUT_OF_ROOM = 7  # never returned: the signal is run again with more
    UNSOUND = 8  # never returned: a quick form gave up, and the signal is run again by a careful one


_STOP_NAMES = np.array([stop.name.lower() for stop in Stop], dtype=object)


class Codes(NamedTuple):
    """Sparse vectors laid end to end, each with its atoms in the order chosen."""

    sizes: Array
    atoms: Array
    coef: Array

    def starts(self) -> Array:
        return np.concatenate([[0], np.cumsum(self.sizes)])

    def take(self, order: Array) -> Codes:
        """The vectors at `order`."""
        entries = entries_of(self.sizes, order)
        return Codes(self.sizes[order], self.atoms[entries], self.coef[entries])

    def rows(self, n_atoms: int) -> Matrix:
        """A CSR array with one vector a row."""
        index = np.int32 if len(self.atoms) < 2**31 else np.int64  # scikit-learn wants 32 bits
        parts = self.coef.copy(), self.atoms.astype(index), self.starts().astype(index)
        matrix = sparse.csr_array(parts, shape=(len(self.sizes), n_atoms))
        matrix.sort_indices()
        return matrix

    def dense_rows(self, n_atoms: int) -> Array:
        dense = np.zeros((len(self.sizes), n_atoms), self.coef.dtype)
        dense[np.repeat(np.arange(len(self.sizes)), self.sizes), self.atoms] = self.coef
        return dense


class Paths(NamedTuple):
    """The codes after each step, signal by signal."""

    n_steps: Array
    codes: Codes


class Outcome(NamedTuple):
    codes: Codes
    paths: Paths | None
    residual_norm: Array
    stop: Array

    @classmethod
    def join(cls, parts: Iterable[Outcome]) -> Outcome:
        arrays = join_parts(
            (norm, stop, *codes, *((paths.n_steps, *paths.codes) if paths else ()))
            for codes, paths, norm, stop in parts
        )
        return cls(Codes(*arrays[2:5]), Paths(arrays[5], Codes(*arrays[6:])) if arrays[5:] else None, *arrays[:2])

    def take(self, order: Array) -> Outcome:
        paths = None
        if self.paths is not None:
            n_steps, codes = self.paths
            paths = Paths(n_steps[order], codes.take(entries_of(n_steps, order)))
        return Outcome(self.codes.take(order), paths, self.residual_norm[order], self.stop[order])


@dataclass(frozen=True, repr=False, eq=False)
class SparseFit(Stored):
    """Sparse coefficients for each signal.

    For a one-dimensional `y`, each attribute loses its signal axis.
    """

    _codes: Codes
    _paths: Paths | None
    _residual_norm: Array
    _stop: Array
    _n_atoms: int
    _is_single: bool

    @cached_property
    def coef(self) -> Array:
        """The dense coefficients, (n_atoms, n_signals); built on first use."""
        return self._for_caller(self._codes.dense_rows(self._n_atoms)).T

    @cached_property
    def sparse(self) -> Matrix:
        """`coef` as a SciPy sparse array."""
        rows = self._codes.rows(self._n_atoms)
        return rows.reshape((self._n_atoms,)).tocsr() if self._is_single else rows.T

    @cached_property
    def support(self) -> Any:
        """Each signal's atoms, in ascending order."""
        return self._split(self._codes.rows(self._n_atoms).indices)

    @cached_property
    def order(self) -> Any:
        """Each signal's atoms, in the order chosen."""
        return self._split(self._codes.atoms)

    @property
    def n_nonzero(self) -> Any:
        """How many atoms each signal has."""
        return self._for_caller(self._codes.sizes)

    @property
    def residual_norm(self) -> Any:
        """The norm of each signal's residual, over its observed entries."""
        return self._for_caller(self._residual_norm)

    @cached_property
    def stop_reason(self) -> Any:
        """Why each pursuit ended.

        "n_nonzero", "max_residual", "budget" or "penalty": that argument's rule was met.
        "exact_fit": only rounding is left. "least_squares": no atom can lower the residual.
        "code_length": no rule was given, and this fit describes the signal in the fewest bits.
        """
        return self._for_caller(_STOP_NAMES[self._stop])

    @cached_property
    def path(self) -> Array:
        """The coefficients after each step, (n_atoms, n_signals, n_steps). Needs `path=True`.

        A signal that stops early keeps its last coefficients.
        """
        if self._paths is None:
            raise AttributeError("the path was not kept; pass path=True")
        n_steps, codes = self._paths
        steps = codes.dense_rows(self._n_atoms)
        path = np.zeros((len(n_steps), n_steps.max(initial=0), self._n_atoms), steps.dtype)
        reached = np.minimum(np.arange(path.shape[1]), n_steps[:, None] - 1)
        path[n_steps > 0] = steps[((np.cumsum(n_steps) - n_steps)[:, None] + reached)[n_steps > 0]]
        return np.moveaxis(self._for_caller(path), -1, 0)

    def __repr__(self) -> str:
        sizes = self._codes.sizes
        reasons = ", ".join(_STOP_NAMES[np.unique(self._stop)])
        return (
            f"<{type(self).__name__}: {len(sizes)} signal(s), {sizes.sum() / max(len(sizes), 1):.4g} "
            f"of {self._n_atoms} atoms each, stopped by {reasons}>"
        )

    def _for_caller(self, for_each_signal: Any) -> Any:
        return for_each_signal[0] if self._is_single else for_each_signal

    def _split(self, atoms: Array) -> Any:
        starts, atoms = self._codes.starts().tolist(), atoms.astype(np.intp)
        return self._for_caller([atoms[start:stop] for start, stop in itertools.pairwise(starts)])
