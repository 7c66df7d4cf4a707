"""Files that hold named arrays: NumPy's and Matrix Market, and the choice among a file's arrays."""

import functools
import math
import re
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.io
from scipy import sparse

from sparsuit._runtime.checks import as_numbers
from sparsuit._runtime.memory import check_fits
from sparsuit._runtime.types import Matrix
from sparsuit.io.cubes import Cube
from sparsuit.io.table import Positions, Table, listed

# Even an empty sparse matrix takes memory for each row and column.
_BYTES_PER_SPARSE_SIDE, _BYTES_PER_SPARSE_ENTRY = 200, 32


class Variable(NamedTuple):
    """An array in a file, which is not read until it is chosen."""

    shape: tuple[int, ...]
    load: Callable[[], Matrix]
    is_sparse: bool = False
    is_text: bool = False
    is_object: bool = False  # it cannot be read, but may well be the data

    @property
    def rank(self) -> int:
        """2 for a matrix, 1 for a vector or an object, 0 for one value and -1 for none."""
        if self.is_object:
            return 1
        return -1 if 0 in self.shape else min(sum(side > 1 for side in self.shape), 2)


def read_npy(path: Path) -> Table | Cube:
    return from_array(path, np.lib.format.open_memmap(path, "r"), [])


def read_market(path: Path) -> Table | Cube:
    rows, columns, entries, kind, _, _ = scipy.io.mminfo(path)
    if kind == "array":
        check_fits(path, (rows, columns))
    else:
        check_sparse_fits(path, (rows, columns), entries)
    return from_array(path, scipy.io.mmread(path, spmatrix=False), [])


def read_npz(path: Path, name: str | None) -> Table | Cube:
    with zipfile.ZipFile(path) as archive, np.load(path, allow_pickle=False) as arrays:
        variables = {}
        for member in archive.namelist():
            with archive.open(member) as file:
                is_first_version = np.lib.format.read_magic(file) == (1, 0)
                shape, _, dtype = (
                    np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
                )(file)
            if not dtype.hasobject:
                load = functools.partial(arrays.__getitem__, member)
                variables[member.removesuffix(".npy")] = Variable(shape, load, is_text=dtype.kind in "US")
        if {"format", "data", "shape"} <= variables.keys():  # from scipy.sparse.save_npz
            check_sparse_fits(path, tuple(arrays["shape"]), math.prod(variables["data"].shape))
            return from_array(path, sparse.load_npz(path), [])
        return choose(path, name, variables)


def check_sparse_fits(path: Path, shape: tuple[int, ...], n_entries: int) -> None:
    needed = _BYTES_PER_SPARSE_ENTRY * int(n_entries) + _BYTES_PER_SPARSE_SIDE * sum(map(int, shape))
    check_fits(path, shape, needed / max(math.prod(map(int, shape)), 1))


def choose(path: Path, name: str | None, variables: Mapping[str, Variable]) -> Table | Cube:
    """The named variable; or the only matrix; or, with no matrix, the only vector."""
    if name is None:
        merits = {
            key: (each.rank, each.is_object, not each.is_text) for key, each in variables.items() if each.rank >= 0
        }
        best = max(merits.values(), default=None)
        keys = [key for key, merit in merits.items() if merit == best]
    else:  # a field needs no struct's name before it, and X.2 is easier than X{2} in a shell
        keys = [name] if name in variables else [key for key in variables if _dotted(key) == _dotted(name)]
        keys = keys or [key for key in variables if f".{name}." in f".{_dotted(key)}."]
    if len(keys) != 1:
        shapes = [f"{key} ({' x '.join(map(str, variables[key].shape)) or 'one value'})" for key in keys or variables]
        problem = "has several arrays" if keys else f"has no array {name!r}" if name else "has no array of numbers"
        raise ValueError(f"{path} {problem}" + (f"; pick one with {path}:NAME from {listed(shapes)}" if shapes else ""))
    chosen, others = variables[keys[0]], [key for key in variables if key != keys[0]]
    if chosen.is_sparse:
        check_sparse_fits(path, chosen.shape, 0)
    else:
        check_fits(path, chosen.shape)
    note = f"took the array {keys[0]!r}" + (f", not {listed(others)}" if others else "")
    return from_array(path, chosen.load(), [] if name == keys[0] else [note])


def _dotted(name: str) -> str:
    return re.sub(r"[{(]([0-9]+)[})]", r".\1", name)


def from_array(path: Path, values: Matrix, notes: list[str]) -> Table | Cube:
    if values.dtype.names and values.ndim == 1:
        import pandas as pd

        from sparsuit.io.frames import table_of

        return table_of(path, frame=pd.DataFrame(np.array(values)), header=list(values.dtype.names))
    if values.dtype.kind in "US" and values.size == max(values.shape, default=1):
        return column_of_words(np.char.strip(values.astype(str).ravel()), notes)
    values = as_numbers(str(path), values, ndims=range(65))
    if sparse.issparse(values):
        return Table(sparse.csr_array(values if values.ndim == 2 else values.reshape(-1, 1)), notes=notes)
    if values.ndim > 2 and values.size == max(values.shape):
        values = values.ravel()
    if values.ndim > 2:
        return Cube(path, values, notes)
    return Table(values.reshape(-1, 1) if values.ndim < 2 else values, notes=notes)


def column_of_words(words: np.ndarray, notes: list[str]) -> Table:
    positions = Positions(np.zeros(0, int), {"column 1": 1}, 1)
    return Table(np.zeros((len(words), 0)), text={"column 1": words}, notes=notes, positions=positions)
