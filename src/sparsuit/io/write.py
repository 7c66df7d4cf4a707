"""Results to files. A file appears whole or not at all."""

import contextlib
import csv
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.io

TABLE_SUFFIXES = (".csv", ".npy", ".npz", ".mat")


def check_destination(path: Path, suffixes: Collection[str], inputs: Iterable[Path] = ()) -> None:
    """Raise if a result could not be written there, or would replace or join an input."""
    if path.suffix.lower() not in suffixes:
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
    tempfile.TemporaryFile(dir=target.parent).close()


@contextlib.contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """A scratch file with the same suffix, which becomes `path` if the block succeeds."""
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(prefix=".sparsuit-", dir=target.parent) as folder:
        scratch = Path(folder, "result" + Path(path).suffix.lower())
        yield scratch
        os.replace(scratch, target)


def write_table(path: str | Path, columns: Mapping[str, Any], *, matrix: Any = None) -> None:
    """Write named columns as `.csv`, `.npz` or `.mat`. A `.npy` file holds `matrix`, or else the columns of numbers."""
    check_destination(Path(path), TABLE_SUFFIXES)
    arrays = {name: np.asarray(values) for name, values in columns.items()}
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
            np.savez(scratch, allow_pickle=False, **arrays)
        else:  # MATLAB wants identifiers, and text as cells
            named = {
                re.sub(r"\W", "_", name, flags=re.ASCII): each.astype(object) if each.dtype.kind == "U" else each
                for name, each in arrays.items()
            }
            scipy.io.savemat(scratch, named, oned_as="column")


def write_csv(file: IO[str], columns: Mapping[str, Any]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_as_text, columns))
    arrays = map(np.asarray, columns.values())
    writer.writerows(
        zip(
            *(map(_as_text, each.tolist()) if each.dtype.kind in "UO" else each.tolist() for each in arrays),
            strict=True,
        )
    )


def _as_text(cell: Any) -> str:
    """A spreadsheet would run text that starts like a formula; an apostrophe keeps it text."""
    text = str(cell)
    return "'" + text if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
