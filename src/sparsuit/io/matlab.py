"""MATLAB's files. The arrays inside cells and structs are named as MATLAB would: `X{2}`, `data.fea`."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from scipy import sparse

from sparsuit._runtime.memory import check_fits
from sparsuit._runtime.types import Array, Matrix
from sparsuit.io.arrays import Variable, choose
from sparsuit.io.cubes import Cube
from sparsuit.io.table import Table

Found = Iterator[tuple[str, Variable]]
_NUMERIC_CLASSES = ("double", "single", "int", "uint", "logical", "sparse")


def is_saved_as_text(path: Path) -> bool:
    """As `save -ascii` writes it."""
    with path.open("rb") as file:
        return re.fullmatch(rb"[-+.0-9eE\s]+", file.read(32)) is not None


def read_mat(path: Path, name: str | None) -> Table | Cube:
    import h5py  # slow to load, as pandas and openpyxl are

    if not h5py.is_hdf5(path):
        return choose(path, name, dict(_older_variables(path)))
    with h5py.File(path) as file:
        return choose(path, name, {key: each for top in file for key, each in _hdf_variables(top, file[top])})


def _older_variables(path: Path) -> Found:
    def load(key: str) -> Any:
        return scipy.io.loadmat(path, variable_names=[key], spmatrix=False)[key]

    for key, shape, kind in scipy.io.whosmat(path):
        if kind.startswith(_NUMERIC_CLASSES) and not key.startswith("__"):
            yield key, Variable(shape, functools.partial(load, key), is_sparse=kind in ("sparse", "logical"))
        elif kind in ("cell", "struct", "char"):
            check_fits(path, shape)
            yield from _loaded_variables(key, load(key))
        elif kind in ("opaque", "object"):
            yield key, _object(path, key)


def _loaded_variables(name: str, value: Any) -> Found:
    if sparse.issparse(value) or value.dtype.kind in "biufcU":
        yield name, Variable(value.shape, lambda: value, sparse.issparse(value), value.dtype.kind == "U")
        return
    if type(value) is not np.ndarray:  # an object, such as a table or a function
        return
    items = value.ravel(order="F")
    if value.dtype.names:
        for at, item in enumerate(items, 1):
            for field in value.dtype.names:
                yield from _loaded_variables(
                    f"{name}({at}).{field}" if len(items) > 1 else f"{name}.{field}", item[field]
                )
    elif items.size and all(getattr(item, "dtype", np.dtype(object)).kind == "U" and item.size <= 1 for item in items):
        yield name, _words(["".join(item) for item in items])
    else:
        for at, item in enumerate(items, 1):
            yield from _loaded_variables(f"{name}{{{at}}}", item) if item is not None else ()


def _hdf_variables(name: str, item: Any) -> Found:
    """Version 7.3 stores every array transposed, and a cell as references to its items."""
    kind = _matlab_class(item)
    if "MATLAB_empty" in item.attrs:
        return
    if "MATLAB_sparse" in item.attrs:
        shape = int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1
        yield name, Variable(shape, lambda: _sparse(item, shape), is_sparse=True)
    elif kind.startswith(_NUMERIC_CLASSES):
        yield name, Variable(item.shape[::-1], lambda: _numbers(item).T)
    elif "MATLAB_object_decode" in item.attrs:
        yield name, _object(item.file.filename, name)
    elif kind == "char":
        yield name, _words(_lines(item))
    elif kind == "struct":
        for field in item:
            yield from _hdf_variables(f"{name}.{field}", item[field])
    elif getattr(item, "dtype", None) == np.dtype(object):  # a cell, or a field of several structs
        items = [item.file[reference] for reference in item[()].ravel()]
        if all(_matlab_class(each) == "char" for each in items):
            yield name, _words(["".join(_lines(each)) for each in items])
            return
        for at, each in enumerate(items, 1):
            yield from _hdf_variables(f"{name}{{{at}}}", each)


def _matlab_class(item: Any) -> str:
    return np.bytes_(item.attrs.get("MATLAB_class", b"")).decode()


def _numbers(item: Any) -> Array:
    values = item[()]
    return values["real"] + 1j * values["imag"] if values.dtype.names else values


def _sparse(item: Any, shape: tuple[int, int]) -> Matrix:
    if "data" not in item:
        return sparse.csc_array(shape)
    matrix = sparse.csc_array((_numbers(item["data"]), item["ir"][()], item["jc"][()]), shape)
    matrix.check_format()
    return matrix


def _lines(item: Any) -> list[str]:
    return [] if "MATLAB_empty" in item.attrs else ["".join(map(chr, codes)) for codes in item[()].T]


def _object(path: Path, name: str) -> Variable:
    def refuse() -> Matrix:
        raise ValueError(f"{path} holds {name!r} as a MATLAB object, such as a table; save it with table2array")

    return Variable((), refuse, is_object=True)


def _words(words: list[str]) -> Variable:
    return Variable((len(words),), lambda: np.array(words, str), is_text=True)
