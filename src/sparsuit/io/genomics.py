"""Expression data: GSEA's GCT and CLS, GEO's series matrices, and AnnData's `.h5ad`."""

import io
import itertools
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sparsuit._runtime.memory import check_fits
from sparsuit._runtime.types import Array
from sparsuit.io.arrays import column_of_words, from_array
from sparsuit.io.cells import MISSING, is_word, read_number
from sparsuit.io.formats import import_extra
from sparsuit.io.frames import words_of
from sparsuit.io.table import Table, listed
from sparsuit.io.text import Text, records

_GEO_BEGIN, _GEO_END = "!series_matrix_table_begin", "!series_matrix_table_end"


def read_gct(text: Text) -> Table:
    """Version 1.2 has one column of descriptions. Version 1.3 says how many rows and columns of annotations it has."""
    rows = records(text.open(), "\t")
    head = [record.cells for record in itertools.islice(rows, 3)]
    sizes = " ".join(head[1]).split() if len(head) == 3 else []
    if len(sizes) not in (2, 4) or not all(map(str.isdecimal, sizes)):
        raise ValueError(f"{text.path} must start with a version, the counts of its genes and samples, and a header")
    n_genes, n_samples, n_described, n_annotations = [*map(int, sizes), 1, 0][:4]
    first, annotations = 1 + n_described, list(itertools.islice(rows, n_annotations))
    if (gene := next(rows, None)) is None or len(head[2]) <= first:
        raise ValueError(f"{text.path} has no genes or no samples")
    table = _genes_by_samples(text, head[2], first, gene.line - 1, None)
    if table.values.shape != (n_genes, n_samples):
        raise ValueError(
            f"{text.path} declares {n_genes} genes and {n_samples} samples, but holds {table.values.shape[0]} and "
            f"{table.values.shape[1]}"
        )
    return _with_samples(table, {cells[0]: (cells[first:] + [""] * n_samples)[:n_samples] for _, cells in annotations})


def read_cls(text: Text) -> Table:
    """One class a sample, as a name or a number from 0; or, after `#numeric`, a named value for each."""
    lines = [line.strip() for _, line in text.lines()]
    if len(lines) < 3 or not re.match(r"(?i)#numeric|[0-9]+\s", lines[0]):
        raise ValueError(f"{text.path} must have three lines: the counts, the names of the classes, and the labels")
    if lines[0].startswith("#"):
        values = np.array([line.split() for line in lines[2::2]], float).T
        return Table(values, None, [line.lstrip("# ") for line in lines[1:-1:2]], is_array=False)
    count, classes, labels = int(lines[0].split()[0]), lines[1].lstrip("#").split(), " ".join(lines[2:]).split()
    if len(labels) != count:
        raise ValueError(f"{text.path} declares {count} samples, but labels {len(labels)}")
    used = list(dict.fromkeys(labels))
    if not set(used) <= set(classes):
        is_numbered = set(used) <= set(map(str, range(len(classes))))
        if not is_numbered and len(used) != len(classes):
            raise ValueError(f"{text.path} names {len(classes)} classes, but uses {len(used)}")
        labels = [classes[int(label) if is_numbered else used.index(label)] for label in labels]
    return column_of_words(np.array(labels), [])


def is_series_matrix(first_line: str) -> bool:
    return first_line.lstrip('"').startswith(("!Series_", "!Sample_", _GEO_BEGIN))


def read_series_matrix(text: Text) -> Table:
    """A sample's characteristics, such as `disease: asthma`, become annotations under their own names."""
    marks = {number: line for number, line in text.lines() if line.lstrip('"').startswith("!")}
    begin, end = (next((at for at, line in marks.items() if mark in line), 0) for mark in (_GEO_BEGIN, _GEO_END))
    if not 0 < begin < end:
        raise ValueError(f"{text.path} lacks the line {_GEO_END if begin else _GEO_BEGIN}, so it is not whole")
    if end <= begin + 2:
        raise ValueError(f"{text.path} describes its samples, but has no values; they are in GEO's supplementary files")
    header = next(records(itertools.islice(text.open(), begin, None), "\t")).cells
    table = _genes_by_samples(text, header, 1, begin + 1, end - begin - 2)
    count, annotations = table.values.shape[1], dict[str, list[str]]()
    for _, (key, *cells) in records((line for line in marks.values() if "!Sample_" in line[:9]), "\t"):
        for at, cell in enumerate(cells[:count]):
            name, colon, value = cell.partition(":")
            if not (colon and key.startswith("!Sample_characteristics")):
                name, value = key.removeprefix("!Sample_"), cell
            known = annotations.setdefault(name.strip(), [""] * count)
            known[at] = known[at] or value.strip()
    return _with_samples(table, {name: cells for name, cells in annotations.items() if any(cells)})


def _genes_by_samples(text: Text, header: list[str], first: int, n_above: int, n_rows: int | None) -> Table:
    """Tab-separated rows: a name, descriptions up to column `first`, and then a number for each sample."""
    samples = list(itertools.takewhile(bool, header[first:]))
    numeric = range(first, first + len(samples))
    lines = itertools.islice(text.open(), n_above, None if n_rows is None else n_above + n_rows)
    frame = pd.read_csv(
        io.BytesIO("".join(lines).encode()),
        sep="\t",
        header=None,
        dtype=dict.fromkeys(range(first), object) | dict.fromkeys(numeric, np.float64),
        na_values=dict.fromkeys(numeric, MISSING),
        keep_default_na=False,
    )
    if frame.shape[1] < numeric.stop or frame.iloc[:, numeric.stop :].replace("", np.nan).notna().any(axis=None):
        raise ValueError(f"{text.path} names {len(samples)} samples, but its rows have {frame.shape[1] - first} values")
    descriptions = {header[at]: words_of(frame[at]) for at in range(1, first)}
    values, names = frame[list(numeric)].to_numpy(), words_of(frame[0]).tolist()
    return Table(values, names, samples, row_annotations=descriptions, samples_in_columns=True, is_array=False)


def _with_samples(table: Table, annotations: dict[str, list[str]]) -> Table:
    notes = [f"the samples also have {listed(list(annotations))}"] if annotations else []
    return replace(table, notes=notes, column_annotations={name: _typed(cells) for name, cells in annotations.items()})


def _typed(cells: list[str]) -> Array:
    if any(map(is_word, cells)):
        return np.array(["" if cell in MISSING else cell for cell in cells])
    return np.array([number.value() if number else np.nan for number in map(read_number, cells)])


def read_h5ad(path: Path, name: str | None) -> Table:
    """`X`, or the layer or embedding with this name. The columns of `obs` become annotations."""
    import h5py

    anndata, sizes = import_extra("anndata", "h5ad", path), []
    with h5py.File(path) as file:
        file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
    check_fits(path, [sum(sizes)], 1, unit="bytes")
    with warnings.catch_warnings(action="ignore"):  # of repeated names and older layouts, which do no harm here
        data = anndata.read_h5ad(path)
    parts: dict[str, Any] = {"X": data.X, **data.layers, **data.obsm, "raw": data.raw and data.raw.X}
    parts = {key: part for key, part in parts.items() if key is not None and part is not None}
    if (key := name or "X") not in parts:
        raise ValueError(f"{path} has no matrix {key!r}; pick one with {path}:NAME from {listed(list(parts))}")
    genes = None if key in data.obsm else (data.raw if key == "raw" else data).var_names.tolist()
    table = from_array(path, parts[key].to_numpy() if hasattr(parts[key], "columns") else parts[key], [])
    annotations = {
        str(heading): column.to_numpy(float, na_value=np.nan) if column.dtype.kind in "biuf" else words_of(column)
        for heading, column in data.obs.items()
    }
    others = [each for each in parts if each != key]
    notes = [f"took the matrix {key!r}, not {listed(others)}"] if others and name is None else []
    notes += [f"the samples also have {listed(list(annotations))}"] if annotations else []
    return Table(table.values, data.obs_names.tolist(), genes, notes=notes, row_annotations=annotations)
