"""One entry to every reader of tables."""

import itertools
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from sparsuit._runtime.checks import check_choice
from sparsuit._runtime.types import Matrix
from sparsuit.io import workbook
from sparsuit.io.arrays import from_array, read_market, read_npy, read_npz
from sparsuit.io.cubes import Cube, Rows, read_envi
from sparsuit.io.folders import read_folder
from sparsuit.io.formats import reading, split_source, suffix_of
from sparsuit.io.images import IMAGE_SUFFIXES, read_picture
from sparsuit.io.matlab import is_saved_as_text, read_mat
from sparsuit.io.table import Table
from sparsuit.io.text import read_text

#: Formats that hold several tables, of which `FILE:NAME` picks one.
WITH_PARTS = (".npz", ".mat", ".h5ad", *workbook.SUFFIXES)
ARRAY_SUFFIXES = (".npy", ".npz", ".mat", ".mtx")
_ARROW_SUFFIXES = (".parquet", ".pq", ".feather", ".arrow")


def read_table(
    source: str | Path,
    *,
    transpose: bool = False,
    header: bool | None = None,
    rows: Rows | None = None,
    as_text: Collection[str] = (),
) -> Table:
    """Read a table, a matrix, a cube or a folder of images, in any format that the commands take.

    Parameters
    ----------
    source : path
        `FILE:NAME` picks an array, a worksheet or a layer.
    transpose : bool
        Turn the table, with its names and annotations. Otherwise it is as the file has it.
    header : bool, optional
        Whether a text table or a worksheet has a header. By default that is found, or refused as doubtful.
    rows : "first", "last", "pixels" or "pixels-bands-first", optional
        For an array of three or more dimensions: a row for each index of that axis, or for each pixel of a cube.
    as_text : list of str
        Columns, by name or number, that may mix numbers and words. That is otherwise an error.

    Returns
    -------
    Table
        The numbers, with their names, any columns of text, and notes on what the reader decided.
    """
    if rows is not None:
        check_choice("rows", rows, get_args(Rows))
    stored = read_stored(source, transpose=transpose, header=header, as_text=as_text)
    table = stored.as_table(rows) if isinstance(stored, Cube) else stored
    return table.transposed() if transpose else table


def read_matrix(source: str | Path, *, transpose: bool = False) -> Matrix:
    """Read the numbers of a file, without its names or its text.

    Parameters
    ----------
    source : str or Path
        As for `read_table`.
    transpose : bool
        Exchange rows and columns.

    Returns
    -------
    array or sparse array, (n_rows, n_columns)
        The table's `values`.
    """
    return read_table(source, transpose=transpose).values


def read_stored(source: str | Path, **options: Any) -> Table | Cube:
    """What the file holds, not yet turned or cut into rows. Slow libraries load only for their own formats.

    `options` are those of `parse_table`.
    """
    path, name = split_source(source)
    suffix = suffix_of(path)
    with reading(path):
        if name is not None and suffix not in WITH_PARTS:
            raise ValueError(f"{path} is one table, so it has no part named {name!r}")
        if suffix in _ARROW_SUFFIXES:
            from sparsuit.io.typed import read_arrow

            return read_arrow(path)
        if path.is_dir():
            return read_folder(path)
        if suffix == ".npz" or (suffix == ".mat" and not is_saved_as_text(path)):
            return (read_npz if suffix == ".npz" else read_mat)(path, name)
        if suffix in (".npy", ".mtx", ".hdr"):
            return {".npy": read_npy, ".mtx": read_market, ".hdr": read_envi}[suffix](path)
        if suffix in IMAGE_SUFFIXES:
            return _read_pixels(path)
        if suffix == ".h5ad":
            from sparsuit.io.genomics import read_h5ad

            return read_h5ad(path, name)
        return _read_written(path, name, options)


def _read_pixels(path: Path) -> Table | Cube:
    picture = read_picture(path)
    stored = from_array(path, picture.pixels, [])
    return stored._replace(rows="pixels") if isinstance(stored, Cube) and picture.axes.endswith("S") else stored


def _read_written(path: Path, name: str | None, options: dict[str, Any]) -> Table:
    from sparsuit.io import genomics, typed
    from sparsuit.io.delimited import parse_table

    if suffix_of(path) in workbook.SUFFIXES:
        text, notes = workbook.read_sheet(path, name)
        table = parse_table(text, delimiter=",", **options)
        return replace(table, notes=notes + table.notes)
    text = read_text(path)
    lines = [line for _, line in itertools.islice(text.lines(), 5)]
    if not lines:
        raise ValueError(f"{path} is empty")
    if suffix_of(path) == ".gct" or lines[0].strip() in ("#1.2", "#1.3"):
        return genomics.read_gct(text)
    if suffix_of(path) in (".cls", ".arff"):
        return (genomics.read_cls if suffix_of(path) == ".cls" else typed.read_arff)(text)
    if genomics.is_series_matrix(lines[0]):
        return genomics.read_series_matrix(text)
    if typed.is_libsvm(lines):
        return typed.read_libsvm(text)
    return parse_table(text, **options)
