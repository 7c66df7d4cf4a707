"""Results that stay on their device until they are asked for."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sparsuit._runtime.devices import Device, Tensor, fetched
from sparsuit._runtime.types import Array
from sparsuit.pursuit.result import Codes, Outcome, Paths, SparseFit


class Piece(NamedTuple):
    """The codes of some of a job's signals, padded to one width."""

    numbers: Tensor
    sizes: Tensor
    atoms: Tensor
    coef: Tensor
    residual_norm: Tensor
    stop: Array

    @classmethod
    def of(cls, numbers: Array, outcome: Outcome) -> Piece:
        codes = outcome.codes
        is_used = np.arange(codes.sizes.max(initial=0)) < codes.sizes[:, None]
        atoms, coef = np.zeros(is_used.shape, np.int64), np.zeros(is_used.shape, codes.coef.dtype)
        atoms[is_used], coef[is_used] = codes.atoms, codes.coef.ravel()
        return cls(numbers, codes.sizes.astype(np.int64), atoms, coef, outcome.residual_norm, outcome.stop)

    def take(self, device: Device, rows: Array) -> Piece:
        places = device.put(rows)
        return Piece._make([*(device.xp.take(field, places, axis=0) for field in self[:-1]), self.stop[rows]])


def gather(pieces: list[Piece], dtype: Any) -> Outcome:
    """All the signals, in order, on the host."""
    parts, numbers = [], []
    for piece in (Piece._make(map(fetched, each)) for each in pieces):
        is_used = np.arange(piece.atoms.shape[1]) < piece.sizes[:, None]
        codes = Codes(piece.sizes, piece.atoms[is_used].astype(np.int32), piece.coef[is_used].astype(dtype, copy=False))
        parts.append(Outcome(codes, None, piece.residual_norm, piece.stop))
        numbers.append(piece.numbers)
    joined, order = Outcome.join(parts), np.concatenate(numbers)
    return joined if (np.diff(order) > 0).all() else joined.take(np.argsort(order))


class DeviceFit(SparseFit):
    """A fit whose `coef`, `residual_norm` and `path` are arrays of the caller's library, on the caller's device."""

    def __init__(
        self, home: Device, pieces: list[Piece], paths: Paths | None, dtype: Any, n_atoms: int, is_single: bool
    ) -> None:
        self._home, self._pieces, self._dtype = home, pieces, dtype
        vars(self).update(_paths=paths, _n_atoms=n_atoms, _is_single=is_single)

    @cached_property
    def coef(self) -> Tensor:
        home, xp = self._home, self._home.xp
        shape = sum(len(piece.stop) for piece in self._pieces), self._n_atoms
        spare = shape[0] * shape[1]  # takes the padding
        flat = home.zeros((spare + 1,), getattr(xp, home.nearest_dtype(self._dtype).name))
        for piece in self._pieces:
            is_used = home.arange(0, piece.atoms.shape[1]) < home.put(piece.sizes)[:, None]
            places = home.put(piece.numbers)[:, None] * self._n_atoms + home.put(piece.atoms)
            home.assign(flat, xp.where(is_used, places, spare), home.put(piece.coef, flat.dtype))
        return flat[:spare] if self._is_single else xp.reshape(flat[:spare], shape).mT

    @cached_property
    def residual_norm(self) -> Tensor:
        home = self._home
        dtype = getattr(home.xp, home.nearest_dtype(np.float64).name)
        norms = home.zeros((sum(len(piece.stop) for piece in self._pieces),), dtype)
        for piece in self._pieces:
            home.assign(norms, home.put(piece.numbers), home.put(piece.residual_norm, norms.dtype))
        return self._for_caller(norms)

    @cached_property
    def path(self) -> Tensor:
        return self._home.put(super().path)

    @cached_property
    def _outcome(self) -> Outcome:
        return gather(self._pieces, self._dtype)

    @property
    def _codes(self) -> Codes:
        return self._outcome.codes

    @property
    def _stop(self) -> Array:
        return self._outcome.stop
