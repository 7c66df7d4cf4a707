"""Line one table up with another: by name wherever both have names, and otherwise by position."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from sparsuit._runtime.types import Array
from sparsuit.io.table import Table, listed
from sparsuit.structures.names import NameIndex


def order_by_name(wanted: list[str] | None, names: list[str] | None, source: str | Path, noun: str) -> Array | None:
    """The place among `names` of each that is `wanted`. None where they go by position."""
    if not wanted or not names or (only_count(wanted) and only_count(names)):
        return None
    if wanted == names:
        return np.arange(len(names))
    index = NameIndex(names)
    places = [index.find(name) for name in wanted]
    if not any(places) and (only_count(wanted) or only_count(names)):
        return None
    if not all(places):
        raise ValueError(f"{source} has no {noun} named {wanted[places.index([])]!r}; it has {listed(names)}")
    if repeated := [name for name, found in zip(wanted, places, strict=True) if len(found) > 1]:
        raise ValueError(f"{source} has more than one {noun} named {repeated[0]!r}")
    return np.array([found[0] for found in places])


def only_count(names: list[str]) -> bool:
    """Whether they only number the rows or columns: 0, 1, 2, or V1, V2, V3."""
    prefix = names[0].rstrip("01")
    start = int(names[0][-1]) if prefix in ("", "V", "X", "column ") and len(names[0]) == len(prefix) + 1 else None
    return start is not None and all(name == f"{prefix}{start + at}" for at, name in enumerate(names))


def with_columns_of(table: Table, model: Table, source: str) -> Table:
    """The table with the model's columns, in the model's order."""
    if table.image_shape and model.image_shape and table.image_shape != model.image_shape:
        raise ValueError(f"the images of {source} are {table.image_shape}, but the others are {model.image_shape}")
    if table.values.shape == (model.values.shape[1], 1) != (1, 1) and table.column_names is None:
        table = replace(table.transposed(), notes=[])  # one point, saved as a vector
    if all(sparse.issparse(each.values) and each.feature_names()[-1].startswith("feature ") for each in (table, model)):
        return _with_libsvm_columns(table, model)
    order = order_by_name(model.column_names, table.column_names, source, "column")
    if order is None and table.values.shape[1] > model.values.shape[1]:  # it may have the labels' column too
        places = {name: at for at, name in enumerate(table.feature_names())}
        is_like_model = model.positions is not None and table.values.shape[1] <= model.positions.last
        if is_like_model and set(model.feature_names()) <= places.keys():
            order = np.array([places[name] for name in model.feature_names()])
    if order is None:
        return table
    names = table.feature_names()
    extra = [names[at] for at in np.setdiff1d(np.arange(len(names)), order)]
    return replace(table.select(order), notes=[f"left out the columns {listed(extra)}"] if extra else [])


def _with_libsvm_columns(table: Table, model: Table) -> Table:
    """That format leaves out a first or last feature that is always zero."""
    places = {name: at for at, name in enumerate(table.feature_names())}
    values = sparse.hstack([table.values, sparse.csr_array((table.values.shape[0], 1))], format="csr")
    return Table(values[:, [places.get(name, len(places)) for name in model.feature_names()]], None, model.column_names)


def with_rows_of(table: Table, model: Table, source: str) -> Table:
    """The table's numbers in the order of the model's rows."""
    order = order_by_name(model.row_names, table.row_names, source, "row")
    if order is None:
        return table
    values = sparse.csr_array(table.values) if sparse.issparse(table.values) else table.values
    n_extra = values.shape[0] - len(set(order.tolist()))
    notes = [f"left out {n_extra:,} row(s) that have no match"] if n_extra else []
    return Table(values[order], model.row_names, table.column_names, notes=notes)
