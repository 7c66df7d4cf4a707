"""One entry to every reader."""

import zipfile
import zlib
from pathlib import Path

from scipy.io.matlab import MatReadError

from sparsuit._runtime.types import Matrix
from sparsuit.io.arrays import read_market, read_mat, read_npy, read_npz
from sparsuit.io.images import read_folder
from sparsuit.io.table import Table
from sparsuit.io.text import file_text, sheet_text

_ARRAY_READERS = {".npy": read_npy, ".npz": read_npz, ".mat": read_mat, ".mtx": read_market}


def split_source(source: str | Path) -> tuple[Path, str | None]:
    """The file in `FILE` or `FILE:NAME`, and the name."""
    file, _, name = str(source).rpartition(":")
    return (Path(file), name) if file and not Path(source).exists() and Path(file).is_file() else (Path(source), None)


def read_table(source: str | Path, *, transpose: bool = False, header: bool | None = None) -> Table:
    """Read a text table, `.xlsx`, `.npy` (memory-mapped), `.npz`, `.mat`, `.mtx`, or a folder of images.

    `FILE:NAME` picks an array or a worksheet. `header` overrides the guess at whether a table has one.
    """
    path, name = split_source(source)
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    suffix = path.suffix.lower()
    try:
        if path.is_dir():
            table = read_folder(path)
        elif suffix in _ARRAY_READERS:
            table = _ARRAY_READERS[suffix](path, name)
        elif name is not None and suffix != ".xlsx":
            raise ValueError(f"{path} is one table, so it has no part named {name!r}")
        else:
            from sparsuit.io.delimited import parse_table

            table = parse_table(path, sheet_text(path, name) if suffix == ".xlsx" else file_text(path), header)
    except (
        zipfile.BadZipFile,
        zlib.error,
        MatReadError,
        EOFError,
        OSError,
        KeyError,
        IndexError,
        TypeError,
        ValueError,
    ) as error:
        if str(path) in str(error):
            raise
        raise ValueError(f"{path} cannot be read as a {suffix} file: {error}") from error
    return table.transposed() if transpose else table


def read_matrix(source: str | Path, *, transpose: bool = False) -> Matrix:
    """The numbers alone; see `read_table`."""
    return read_table(source, transpose=transpose).values
