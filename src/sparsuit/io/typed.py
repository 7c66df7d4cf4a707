"""Formats that declare what their columns hold: Parquet, Feather, ARFF and libsvm."""

import io
import re
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sparsuit._runtime.memory import check_fits
from sparsuit.io.arrays import check_sparse_fits
from sparsuit.io.formats import import_extra, suffix_of
from sparsuit.io.frames import table_of
from sparsuit.io.table import Positions, Table
from sparsuit.io.text import Text

_LIBSVM_LINE = re.compile(r"[-+.\deE]+(\s+qid:\d+)?(\s+\d+:[-+.\deE]+)*\s*(#.*)?")
_TIMES_OF_DAY = re.compile(r"\S+(\s+\d\d?:\d\d)+")


def read_arrow(path: Path) -> Table:
    """An index that pandas stored gives the rows' names, and a column of vectors gives a column for each entry."""
    if suffix_of(path) in (".feather", ".arrow"):
        stored = import_extra("pyarrow.feather", "parquet", path).read_table(path)
    else:
        parquet = import_extra("pyarrow.parquet", "parquet", path)
        if path.is_file():
            declared = parquet.read_metadata(path)
            check_fits(path, [declared.num_rows, declared.num_columns])
        stored = parquet.read_table(path)
    frame = stored.to_pandas()
    if not isinstance(frame.index, pd.RangeIndex):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
    if (frame.dtypes == np.dtype(object)).any():
        frame = pd.concat([_as_numbers(column) for _, column in frame.items()], axis=1)
    return table_of(path, frame=frame, header=list(map(str, frame.columns)))


def _as_numbers(column: Any) -> Any:
    """What Arrow hands over as objects: decimals, truth values with gaps, and vectors."""
    if column.dtype != object or column.isna().all():
        return column
    first = column.dropna().iloc[0]
    if isinstance(first, Decimal | bool):
        return column.astype(float)
    is_vector = isinstance(first, np.ndarray) and first.dtype.kind in "iuf"
    if is_vector and all(np.shape(cell) == first.shape for cell in column):
        return pd.DataFrame(np.stack(column.tolist()), column.index).add_prefix(f"{column.name}_")
    return column


def read_arff(text: Text) -> Table:
    import arff

    is_sparse = re.search(rb"(?m)^\s*\{", text.data) is not None
    try:
        stored = arff.load(text.open(), return_type=arff.LOD if is_sparse else arff.DENSE)
    except arff.ArffException as error:  # its own message fails on a line with a % in it
        fault = re.sub("(?<!^)([A-Z])", r" \1", type(error).__name__).lower()
        raise ValueError(f"{text.path}, line {error.line}: {fault}") from None
    names, kinds = zip(*stored["attributes"], strict=True)
    numeric = [at for at, kind in enumerate(kinds) if kind in ("NUMERIC", "REAL", "INTEGER")]
    if is_sparse:
        return _sparse_arff(stored["data"], names, kinds, numeric)
    frame = pd.DataFrame(stored["data"], columns=range(len(names))).astype(dict.fromkeys(numeric, float))
    return table_of(text.path, frame=frame, header=list(names))


def _sparse_arff(
    rows: list[dict[int, Any]], names: tuple[str, ...], kinds: tuple[Any, ...], numeric: list[int]
) -> Table:
    """An entry that is left out is zero, or its attribute's first level."""
    is_numeric = np.isin(np.arange(len(names)), numeric)
    entries = [(r, at, cell) for r, row in enumerate(rows) for at, cell in row.items() if is_numeric[at]]
    row_numbers, columns, cells = np.array(entries, float).reshape(-1, 3).T
    values = sparse.csr_array((cells, (row_numbers.astype(int), columns.astype(int))), (len(rows), len(names)))
    others = np.flatnonzero(~is_numeric).tolist()
    first_level = {at: kinds[at][0] if isinstance(kinds[at], list) else "" for at in others}
    text = {names[at]: np.array([row.get(at, first_level[at]) or "" for row in rows]) for at in others}
    positions = Positions(np.array(numeric, int) + 1, {names[at]: at + 1 for at in others}, len(names))
    return Table(values[:, numeric], None, [names[at] for at in numeric], text, positions=positions, is_array=False)


def is_libsvm(lines: list[str]) -> bool:
    """Whether the lines are a label and then `index:value` pairs. The format has no suffix of its own."""
    lines = [line.strip() for line in lines if not line.startswith("#")]
    has_pairs = any(":" in line and not _TIMES_OF_DAY.fullmatch(line) for line in lines)
    return has_pairs and all(map(_LIBSVM_LINE.fullmatch, lines))


def read_libsvm(text: Text) -> Table:
    """The label is the file's first column. Features keep their indices, which start at 1 unless a 0 is there."""
    from sklearn.datasets import load_svmlight_file

    values, labels = load_svmlight_file(io.BytesIO(text.open().read().encode()), zero_based=True)
    check_sparse_fits(text.path, values.shape, values.nnz)
    first = 0 if (values.indices == 0).any() else 1
    names = [f"feature {index}" for index in range(first, values.shape[1])]
    return Table(
        sparse.csr_array(values)[:, first:],
        None,
        names,
        notes=["took the first column as 'label'"],
        row_annotations={"label": labels},
        positions=Positions(np.arange(len(names)) + 2, {"label": 1}, len(names) + 1),
    )
