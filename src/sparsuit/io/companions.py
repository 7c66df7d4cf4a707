"""Labels and targets: a column of the table, or a file of their own that is matched to its rows."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.checks import dense
from sparsuit._runtime.types import Array
from sparsuit.io.cubes import Cube, Rows
from sparsuit.io.formats import split_source, suffix_of
from sparsuit.io.headings import are_whole
from sparsuit.io.matching import only_count, order_by_name
from sparsuit.io.read import read_stored
from sparsuit.io.table import Table, listed
from sparsuit.io.workbook import SUFFIXES, has_sheet
from sparsuit.structures.names import fold

# A sample's ID is among the first columns of its data, and is looked for in no more.
_ID_COLUMNS = 3


class Column(NamedTuple):
    """Labels or targets, one for each row of a table."""

    values: Array
    description: str
    id_column: str | None = None  # a column of numbers that turned out to name the rows, and was left out


class _Companion(NamedTuple):
    source: str
    column: str | None

    @classmethod
    def named(cls, data: str, given: str) -> _Companion | None:
        """From `FILE`, `FILE:NAME`, `FILE:NAME:COLUMN`, or the name of an array beside the data."""
        (path, name), (outer, _, column) = split_source(given), given.rpartition(":")
        if path.is_file():
            is_part = suffix_of(path) in (".mat", ".npz") or (
                name and suffix_of(path) in SUFFIXES and has_sheet(path, name)
            )
            return cls(given, None) if is_part else cls(str(path), name)
        if outer and split_source(outer)[0].is_file():
            return cls(outer, column)
        path = split_source(data)[0]
        return cls(f"{path}:{given}", None) if suffix_of(path) in (".mat", ".npz") else None


def rows_for_labels(cube: Cube, source: str, column: str) -> Rows | None:
    """The way to read the cube that gives a row for each label."""
    if (companion := _Companion.named(source, column)) is None:
        return None
    labels = read_stored(companion.source)
    is_list = isinstance(labels, Table) and (companion.column is not None or labels.values.shape[1] == 0)
    return cube.rows_for((labels.values.shape[0], 1) if is_list else labels.values.shape[:2])


def take_column(table: Table, source: str, column: str) -> tuple[Column, Table]:
    """A column of the table, another array in the same file, or a file of its own; and the table without it."""
    companion = _Companion.named(source, column)
    if companion is None or table.has(column):
        cells, rest = table.take(column)
        return Column(cells, table.describe(column)), rest
    name, n_rows = companion.source, table.values.shape[0]
    labels, description = read_stored(name), ":".join(filter(None, companion))
    if table.map_shape is not None and companion.column is None:
        return Column(_as_map(labels, name, table.map_shape), description), table
    if isinstance(labels, Cube):
        raise ValueError(f"{name} must have one column, but is {' x '.join(map(str, labels.values.shape))}")
    labels = _with_header_settled(labels, name, n_rows)
    if labels.values.shape[0] == 1 < n_rows and labels.values.shape[1] > 1:
        labels = labels.transposed()
    values, labels = (None, labels) if companion.column is None else labels.take(companion.column)
    order, own_id, labels = _row_order(table, labels, name, needs_column=values is None)
    values = _only_column(labels, name) if values is None else values
    if order is None and len(values) != n_rows:
        hint = "; if its samples are in columns, add --transpose" if len(values) == table.values.shape[1] else ""
        raise ValueError(f"{name} has {len(values):,} values, but {source} has {n_rows:,} rows{hint}")
    if order is None:
        return Column(values, f"{description}, in order"), table
    is_feature = own_id is not None and bool(table.places(own_id))
    found = Column(values[order], f"{description}, matched by name", own_id if is_feature else None)
    return found, table if found.id_column is None else table.without(found.id_column)


def _as_map(labels: Table | Cube, source: str, shape: tuple[int, ...]) -> Array:
    values = dense(labels.values)
    if values.shape[:-1] == shape and values.shape[-1] in (3, 4):  # a colour for each class, from the darkest
        return np.unique(values.reshape(-1, values.shape[-1]), axis=0, return_inverse=True)[1].ravel()
    is_list = values.size == np.prod(shape) == max(values.shape)
    # A list from MATLAB could run down the columns or along the rows.
    if values.shape != shape and not (is_list and suffix_of(split_source(source)[0]) != ".mat"):
        raise ValueError(f"{source} must be a map of labels with the shape {shape}, but has {values.shape}")
    return values.ravel()


def _with_header_settled(labels: Table, source: str, n_rows: int) -> Table:
    """The count settles what one column cannot: a first label that never recurs, or pandas' heading, 0."""
    if labels.is_array or labels.row_names:
        return labels
    has_header, (count, width) = labels.column_names is not None, labels.values.shape
    lost_a_label = has_header and count == n_rows - 1 and width == 0
    gained_a_zero = not has_header and count == n_rows + 1 and width == 1 and labels.values[0, 0] == 0
    again = read_stored(source, header=not has_header) if lost_a_label or gained_a_zero else labels
    assert isinstance(again, Table)
    return again


def _only_column(labels: Table, source: str) -> Array:
    values = labels.values
    if values.shape[1] + len(labels.text) == 1:
        return next(iter(labels.text.values())) if labels.text else dense(values).ravel()
    if (
        not labels.text
        and values.shape[1]
        and ((values != 0).sum(axis=1) == 1).all()
        and values.sum() == values.shape[0]
    ):
        return np.array(labels.feature_names())[dense(values).argmax(axis=1)]  # a column of 0 and 1 for each class
    names = [*labels.feature_names(), *labels.text]
    hint = "" if labels.is_array else f"; pick one with {source}:NAME from {listed(names)}"
    raise ValueError(f"{source} must have one column of values, but has {len(names):,}{hint}")


def _row_order(
    table: Table, other: Table, source: str | Path, *, needs_column: bool
) -> tuple[Array | None, str | None, Table]:
    """Where each of the table's rows is in the other, the table's column that says so, and the other without its."""
    theirs = _possible_names(other, other.values.shape[1])
    if needs_column and other.values.shape[1] + len(other.text) == 1:
        theirs = {key: names for key, names in theirs.items() if key is None or key in other.row_annotations}
    for own, wanted in _possible_names(table, _ID_COLUMNS).items():
        for key, names in theirs.items():
            is_same_heading = own is not None and key is not None and fold(own) == fold(key)
            is_same_heading &= not str(own).startswith("column ")
            if set(wanted) <= set(names) and (is_same_heading or not only_count(sorted(wanted, key=_by_length))):
                places = {name: at for at, name in enumerate(names)}
                return np.array([places[name] for name in wanted]), own, other.without(key) if key else other
    return order_by_name(table.row_names, other.row_names, source, "row"), None, other


def _possible_names(table: Table, n_numeric: int) -> dict[str | None, list[str]]:
    """Each column that could name the rows, by its heading: distinct words, or distinct whole numbers."""
    columns: dict[str | None, list[str]] = {
        heading: cells.tolist()
        for heading, cells in (table.row_annotations | table.text).items()
        if cells.dtype.kind in "UO"
    }
    columns |= {None: table.row_names} if table.row_names else {}
    for at, heading in enumerate([] if table.is_array else table.feature_names()[:n_numeric]):
        numbers = dense(table.values[:, [at]]).ravel()
        if numbers.dtype.kind != "c" and are_whole(numbers):
            columns[heading] = [f"{number:.0f}" for number in numbers.tolist()]
    return {heading: names for heading, names in columns.items() if len(set(names)) == len(names) > 1}


def _by_length(name: str) -> tuple[int, str]:
    return len(name), name
