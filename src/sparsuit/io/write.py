"""Results to files. A file appears whole or not at all."""

import contextlib
import itertools
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.io

from sparsuit._runtime.checks import plain_array
from sparsuit._runtime.types import Array

TABLE_SUFFIXES = (".csv", ".npy", ".npz", ".mat")
_MATLAB_NAME_LENGTH = 63


def check_destination(path: Path, suffixes: Collection[str], inputs: Iterable[Path] = ()) -> None:
    """Raise if a result could not be written there, or would replace or join an input."""
    if ending_of(path) not in suffixes:
        raise ValueError(f"cannot write {path}: its name must end in {', '.join(suffixes)}")
    target = path.resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise ValueError(
            f"cannot write {path}: " + ("it is a folder" if target.is_dir() else f"there is no folder {path.parent}")
        )
    for given in inputs:
        is_inside = given.resolve() in target.parents and path.suffix.lower() not in TABLE_SUFFIXES
        if given.resolve() == target or is_inside or (given.exists() and target.exists() and target.samefile(given)):
            raise ValueError(f"cannot write {path}: it would change {given}, which this command also uses")
    _check_replaceable(path)
    tempfile.TemporaryFile(dir=target.parent).close()


def ending_of(path: Path) -> str:
    """The suffix in lower case. Of compressed files, only NIfTI's are written."""
    return ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()


def _check_replaceable(path: Path) -> None:
    """Renaming over a file needs only the folder's permission, so the file's own is asked for here."""
    if path.exists() and not (path.is_file() and path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise ValueError(f"cannot write {path}: it is " + ("read-only" if path.is_file() else "not a plain file"))


@contextlib.contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """A scratch file with the same suffix, which becomes `path` if the block succeeds. It keeps a file's mode."""
    _check_replaceable(Path(path))
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(prefix=".sparsuit-", dir=target.parent) as folder:
        scratch = Path(folder, "result" + ending_of(Path(path)))
        yield scratch
        if target.exists():
            with contextlib.suppress(PermissionError, AttributeError):  # only some may, and Windows has no owners
                os.chown(scratch, target.stat().st_uid, target.stat().st_gid)
            shutil.copymode(target, scratch)
        os.replace(scratch, target)


def write_table(path: str | Path, columns: Mapping[str, Any], *, matrix: Any = None) -> None:
    """Write named columns to a file.

    Parameters
    ----------
    path : str or Path
        A `.csv`, `.npz`, `.mat` or `.npy` file.
    columns : dict
        Each column's values, by its name.
    matrix : array, optional
        What a `.npy` file holds. By default that is the columns of numbers.
    """
    check_destination(Path(path), TABLE_SUFFIXES)
    arrays = {str(name): _typed(values) for name, values in columns.items()}
    with atomic(path) as scratch:
        if scratch.suffix == ".csv":
            with scratch.open("w", encoding="utf-8", newline="") as file:
                write_csv(file, columns)
        elif scratch.suffix == ".npy":
            numbers = [each for each in arrays.values() if each.dtype.kind in "biufc"]
            np.save(
                scratch, (numbers[0] if len(numbers) == 1 else np.column_stack(numbers)) if matrix is None else matrix
            )
        elif scratch.suffix == ".npz":
            with zipfile.ZipFile(scratch, "w") as archive:  # np.savez would take a column "file" for its own argument
                for name, array in arrays.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, array, allow_pickle=False)
        else:
            cells = (each.astype(object) if each.dtype.kind == "U" else each for each in arrays.values())
            scipy.io.savemat(scratch, dict(zip(_matlab_names(arrays), cells, strict=True)), oned_as="column")


def _typed(values: Any) -> Array:
    """Objects, as pandas holds text, cannot be stored without a pickle."""
    array = np.asarray(plain_array(values))
    array = np.array(array.tolist()) if array.dtype == object else array
    return array.astype(str) if array.dtype == object else array


def _matlab_names(names: Iterable[str]) -> list[str]:
    """Distinct identifiers, each of which starts with a letter."""
    taken: dict[str, None] = {}
    for name in names:
        stem = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"\W", "_", name, flags=re.ASCII))[:_MATLAB_NAME_LENGTH]
        identifier, copy = stem, 1
        while identifier in taken:
            copy += 1
            identifier = f"{stem[: _MATLAB_NAME_LENGTH - len(str(copy)) - 1]}_{copy}"
        taken[identifier] = None
    return list(taken)


def write_csv(file: IO[str], columns: Mapping[str, Any]) -> None:
    arrays = map(_typed, columns.values())
    cells = [map(_as_cell if each.dtype.kind == "U" else str, each.tolist()) for each in arrays]
    for row in itertools.chain([map(_as_cell, map(str, columns))], zip(*cells, strict=True)):
        file.write((",".join(row) or '""') + "\n")


def _as_cell(text: str) -> str:
    """A spreadsheet would run text that starts like a formula; an apostrophe keeps it text.

    It is quoted if it holds anything that some spreadsheet takes to end a cell, which `csv` does not see to.
    """
    if text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@")):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text
