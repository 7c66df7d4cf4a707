"""Line one file up with another: by name wherever both have names, and otherwise by position."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import dense
from sparsuit._runtime.types import Array
from sparsuit.io.cubes import Cube, Rows
from sparsuit.io.formats import split_source, suffix_of
from sparsuit.io.read import WITH_PARTS, read_stored
from sparsuit.io.table import Table, listed
from sparsuit.structures.names import NameIndex


class Column(NamedTuple):
    """Labels or targets, one for each row of a table."""

    values: Array
    description: str


def companion_source(source: str, column: str) -> str | None:
    """The file, or the array beside the data, that `column` would name if it is not one of the data's own."""
    if split_source(column)[0].is_file():
        return column
    path = split_source(source)[0]
    return f"{path}:{column}" if suffix_of(path) in (".mat", ".npz") else None


def read_labels(source: str, *, header: bool | None = None) -> Table | Cube:
    """A file of labels or targets. `FILE:NAME` picks one column of a table that has several."""
    path, name = split_source(source)
    if name is None or suffix_of(path) in WITH_PARTS:
        return read_stored(source, header=header)
    table = read_stored(path, header=header)
    if isinstance(table, Cube):
        raise ValueError(f"{path} is one array, so it has no part named {name!r}")
    cells, rest = table.take(name)
    chosen = replace(rest.select(np.zeros(0, int)), text={}, row_annotations=rest.row_annotations | rest.text)
    return replace(chosen, text={name: cells})


def rows_for_labels(cube: Cube, source: str, column: str) -> Rows | None:
    """The way to read the cube that gives a row for each label."""
    other = companion_source(source, column)
    labels = None if other is None else read_labels(other)
    if not isinstance(labels, Table):
        return None
    return cube.rows_for((labels.values.shape[0], max(labels.values.shape[1], 1)))


def take_column(table: Table, source: str, column: str) -> tuple[Column, Table]:
    """A column of the table, another array in the same file, or a file of its own; and the table without it."""
    other = companion_source(source, column)
    if other is None or table.has(column):
        cells, rest = table.take(column)
        return Column(cells, table.describe(column)), rest
    labels = read_labels(other)
    if table.map_shape is not None:
        return Column(_as_map(labels, other, table.map_shape), other), table
    if isinstance(labels, Cube):
        raise ValueError(f"{other} must have one column, but is {' x '.join(map(str, labels.values.shape))}")
    n_rows = table.values.shape[0]
    labels = _with_header_settled(labels, other, n_rows)
    if labels.values.shape[0] == 1 < n_rows and labels.values.shape[1] > 1:
        labels = labels.transposed()
    order, labels = _row_order(table, labels, other)
    values = _only_column(labels, other)
    if order is None and len(values) != n_rows:
        hint = "; if its samples are in columns, add --transpose" if len(values) == table.values.shape[1] else ""
        raise ValueError(f"{other} has {len(values):,} values, but {source} has {n_rows:,} rows{hint}")
    matched = "in order" if order is None else "matched by name"
    return Column(values if order is None else values[order], f"{other}, {matched}"), table


def _as_map(labels: Table | Cube, source: str, shape: tuple[int, ...]) -> Array:
    values = dense(labels.values)
    is_list = values.size == np.prod(shape) == max(values.shape)
    # A list from MATLAB could run down the columns or along the rows.
    if values.shape != shape and not (is_list and suffix_of(split_source(source)[0]) != ".mat"):
        raise ValueError(f"{source} must be a map of labels with the shape {shape}, but has {values.shape}")
    return values.ravel()


def _with_header_settled(labels: Table, source: str, n_rows: int) -> Table:
    """The count settles what one column cannot: a first label that never recurs, or pandas' heading, 0."""
    if labels.is_array or labels.row_names:
        return labels
    has_header, count = labels.column_names is not None, labels.values.shape[0]
    if has_header and count == n_rows - 1 and labels.values.shape[1] == 0:
        return _reread(source, header=False)
    is_pandas = labels.values.shape[1] == 1 and labels.values[0, 0] == 0
    return _reread(source, header=True) if not has_header and count == n_rows + 1 and is_pandas else labels


def _reread(source: str, *, header: bool) -> Table:
    table = read_labels(source, header=header)
    assert isinstance(table, Table)
    return table


def _only_column(labels: Table, source: str) -> Array:
    if labels.values.shape[1] + len(labels.text) != 1:
        names = [*labels.feature_names(), *labels.text]
        hint = f"; pick one with {source}:NAME from {listed(names)}" if not labels.is_array else ""
        raise ValueError(f"{source} must have one column of values, but has {len(names):,}{hint}")
    return next(iter(labels.text.values())) if labels.text else dense(labels.values).ravel()


def _row_order(table: Table, other: Table, source: str) -> tuple[Array | None, Table]:
    """Where each of the table's rows is in the other, and the other without the column that says so.

    Either may have its samples' names in a column of text, behind the row numbers that R or pandas wrote.
    """
    ours = [table.row_names or [], *(cells.tolist() for cells in table.text.values())]
    has_several = other.values.shape[1] + len(other.text) > 1
    theirs = other.row_annotations | (other.text if has_several else {})
    for names in ours:
        if not names or _counts(names) or len(set(names)) < len(names):
            continue
        for key, cells in theirs.items():
            if set(names) <= set(cells):
                return order_by_name(names, cells.tolist(), source, "row"), other.without(key)
    return order_by_name(table.row_names, other.row_names, source, "row"), other


def order_by_name(wanted: list[str] | None, names: list[str] | None, source: str | Path, noun: str) -> Array | None:
    """The place among `names` of each that is `wanted`. None where they go by position."""
    if not wanted or not names or (_counts(wanted) and _counts(names)):
        return None
    if wanted == names:
        return np.arange(len(names))
    index = NameIndex(names)
    places = [index.find(name) for name in wanted]
    if not any(places) and (_counts(wanted) or _counts(names)):
        return None
    if not all(places):
        raise ValueError(f"{source} has no {noun} named {wanted[places.index([])]!r}; it has {listed(names)}")
    if repeated := [name for name, found in zip(wanted, places, strict=True) if len(found) > 1]:
        raise ValueError(f"{source} has more than one {noun} named {repeated[0]!r}")
    return np.array([found[0] for found in places])


def _counts(names: list[str]) -> bool:
    """Whether they only number the rows or columns: 0, 1, 2, or V1, V2, V3."""
    prefix = names[0].rstrip("01")
    start = int(names[0][-1]) if prefix in ("", "V", "X", "column ") and len(names[0]) == len(prefix) + 1 else None
    return start is not None and all(name == f"{prefix}{start + at}" for at, name in enumerate(names))


def with_columns_of(table: Table, model: Table, source: str) -> Table:
    """The table with the model's columns, in the model's order."""
    if table.image_shape and model.image_shape and table.image_shape != model.image_shape:
        raise ValueError(f"the images of {source} are {table.image_shape}, but the others are {model.image_shape}")
    order = order_by_name(model.column_names, table.column_names, source, "column")
    if order is None and table.values.shape[1] > model.values.shape[1]:  # it may have the labels' column too
        places = {name: at for at, name in enumerate(table.feature_names())}
        is_like_model = model.positions is not None and table.values.shape[1] <= model.positions.last
        if is_like_model and set(model.feature_names()) <= places.keys():
            order = np.array([places[name] for name in model.feature_names()])
    if order is None:
        return table
    extra = [table.feature_names()[at] for at in np.setdiff1d(np.arange(table.values.shape[1]), order)]
    return replace(table.select(order), notes=[f"left out the columns {listed(extra)}"] if extra else [])


def with_rows_of(table: Table, model: Table, source: str) -> Table:
    """The table's numbers in the order of the model's rows."""
    order = order_by_name(model.row_names, table.row_names, source, "row")
    if order is None:
        return table
    values = sparse.csr_array(table.values) if sparse.issparse(table.values) else table.values
    n_extra = values.shape[0] - len(set(order.tolist()))
    notes = [f"left out {n_extra:,} row(s) that have no match"] if n_extra else []
    return Table(values[order], model.row_names, table.column_names, notes=notes)
