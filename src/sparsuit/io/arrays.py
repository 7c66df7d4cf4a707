"""Files that hold named arrays: NumPy's, MATLAB's and Matrix Market."""

import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.io
from scipy import sparse

from sparsuit._runtime.checks import as_numbers
from sparsuit._runtime.types import Matrix
from sparsuit.io.table import Table, check_fits

Shapes = dict[str, tuple[int, ...]]
_NUMERIC_CLASSES = ("double", "single", "int", "uint", "logical", "sparse")
# Even an empty sparse matrix takes memory for each row and column.
_BYTES_PER_SPARSE_SIDE = 200


def read_npy(path: Path, name: str | None) -> Table:
    return _as_table(path, np.lib.format.open_memmap(path, "r"), [])


def read_market(path: Path, name: str | None) -> Table:
    rows, columns, entries, kind, _, _ = scipy.io.mminfo(path)
    check_fits(path, (rows, columns), 8 if kind == "array" else _sparse_bytes(rows, columns, entries))
    return _as_table(path, scipy.io.mmread(path, spmatrix=False), [])


def read_npz(path: Path, name: str | None) -> Table:
    shapes = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as file:
                is_first_version = np.lib.format.read_magic(file) == (1, 0)
                shape, _, dtype = (
                    np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
                )(file)
            if not dtype.hasobject:
                shapes[member.removesuffix(".npy")] = shape
    with np.load(path, allow_pickle=False) as arrays:
        if {"format", "data", "shape"} <= shapes.keys():  # from scipy.sparse.save_npz
            check_fits(
                path,
                arrays["shape"],
                _sparse_bytes(arrays["shape"][0], arrays["shape"][-1], int(np.prod(shapes["data"]))),
            )
            return _as_table(path, sparse.load_npz(path), [])
        return _choose(path, name, shapes, arrays.__getitem__)


def read_mat(path: Path, name: str | None) -> Table:
    import h5py  # slow to load, as pandas and openpyxl are

    if not h5py.is_hdf5(path):
        listed = [each for each in scipy.io.whosmat(path) if each[2].startswith(_NUMERIC_CLASSES)]
        sparse_names = [key for key, _, kind in listed if kind == "sparse"]
        return _choose(
            path,
            name,
            {key: shape for key, shape, _ in listed},
            lambda key: scipy.io.loadmat(path, variable_names=[key])[key],
            sparse_names,
        )
    with h5py.File(path) as file:  # version 7.3 stores every array transposed
        items = {
            key: item
            for key, item in file.items()
            if np.bytes_(item.attrs.get("MATLAB_class", b"")).decode().startswith(_NUMERIC_CLASSES)
        }
        sparse_names = [key for key, item in items.items() if "MATLAB_sparse" in item.attrs]
        shapes = {
            key: item.shape[::-1]
            for key, item in items.items()
            if key not in sparse_names and "MATLAB_empty" not in item.attrs
        }
        shapes |= {key: (int(items[key].attrs["MATLAB_sparse"]), len(items[key]["jc"]) - 1) for key in sparse_names}

        def load(key: str) -> Matrix:
            values = (items[key]["data"] if key in sparse_names else items[key])[()]
            values = values["real"] + 1j * values["imag"] if values.dtype.names else values
            return (
                sparse.csc_array((values, items[key]["ir"][()], items[key]["jc"][()]), shapes[key])
                if key in sparse_names
                else values.T
            )

        return _choose(path, name, shapes, load, sparse_names)


def _sparse_bytes(rows: int, columns: int, entries: int) -> float:
    return (32 * int(entries) + _BYTES_PER_SPARSE_SIDE * (int(rows) + int(columns))) / max(int(rows) * int(columns), 1)


def _choose(
    path: Path, name: str | None, shapes: Shapes, load: Callable[[str], Matrix], sparse_names: list[str] | None = None
) -> Table:
    """The named variable; or the only matrix; or, with no matrix, the only vector."""
    ranks = {key: min(sum(side > 1 for side in shape), 2) for key, shape in shapes.items() if 0 not in shape}
    plausible = [key for key, rank in ranks.items() if rank == max(ranks.values())]
    if name not in shapes and (name is not None or len(plausible) != 1):
        listed = ", ".join(
            f"{key} ({' x '.join(map(str, shapes[key])) or 'one value'})" for key in (shapes if name else plausible)
        )
        problem = f"has no array {name!r}" if name else "has several arrays" if plausible else "has no array of numbers"
        raise ValueError(f"{path} {problem}" + (f"; pick one with {path}:NAME from {listed}" if listed else ""))
    key = name or plausible[0]
    check_fits(
        path, shapes[key], _sparse_bytes(shapes[key][0], shapes[key][1], 0) if key in (sparse_names or ()) else 8
    )
    others = ", ".join(each for each in shapes if each != key)
    return _as_table(
        path, load(key), [] if name else [f"took the array {key!r}" + (f", not {others}" if others else "")]
    )


def _as_table(path: Path, values: Matrix, notes: list[str]) -> Table:
    if values.dtype.kind in "US" and values.ndim == 1:
        return Table(np.zeros((len(values), 0)), text={"column 1": values.astype(str)})
    values = as_numbers(str(path), values, ndims=range(65))
    if sparse.issparse(values):
        return Table(sparse.csr_array(values), notes=notes)
    if values.ndim <= 2:
        return Table(values.reshape(-1, 1) if values.ndim < 2 else values, notes=notes)
    if values.ndim == 3 and len(values) == 3 and np.allclose(values[2], 1):
        return Table(
            values[:2].transpose(1, 2, 0).reshape(values.shape[1], -1),
            notes=[*notes, "read it as points tracked over frames"],
        )
    return Table(
        values.reshape(len(values), -1),
        notes=[*notes, f"flattened each {values.shape[1:]} slice to a row"],
        image_shape=values.shape[1:],
    )
