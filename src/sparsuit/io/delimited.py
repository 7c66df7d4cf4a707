"""Tables in text. pandas parses; this finds the numbers and the names, and says where a table is wrong."""

import csv
import itertools
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sparsuit._runtime.types import Array
from sparsuit.io.layout import MISSING, Layout, find_layout
from sparsuit.io.table import Table
from sparsuit.io.text import Text, check_width, records

_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")


def parse_table(path: Path, text: Text, has_header: bool | None) -> Table:
    layout = find_layout(path, text, has_header)
    try:
        frame = _parse(text, layout)
    except pd.errors.ParserError as error:
        _audit(path, text, layout)
        raise ValueError(f"{path} cannot be parsed: {error}") from None
    lines = None
    has_text = not all(map(pd.api.types.is_numeric_dtype, frame.dtypes.iloc[int(layout.has_names) :]))
    if has_text or frame.shape[1] != layout.width or frame.iloc[:, -1].isna().any():  # pandas pads a short row
        lines = _audit(path, text, layout)
        frame, lines = frame[lines > 0], lines[lines > 0]

    notes = []
    if layout.has_names and (last := str(frame[0].iloc[-1]).strip()).lower().rstrip(":") in _TOTALS:
        frame, lines = frame.iloc[:-1].copy(), None if lines is None else lines[:-1]
        notes.append(f"left out the last row, {last!r}")

    headings = [name or f"column {at + 1}" for at, name in enumerate(layout.header or [""] * layout.width)]
    numeric, texts = [], {}
    for at in range(layout.has_names, layout.width):
        column = frame[at]
        if lines is not None and column.isna().all():
            notes += [f"left out the empty column {headings[at]!r}"] if layout.header and layout.header[at] else []
            continue
        if lines is not None and not pd.api.types.is_numeric_dtype(column):
            if (numbers := _as_numbers(path, column, layout, lines, headings[at])) is None:
                texts[headings[at]] = column.fillna("").astype(str).str.strip().to_numpy(str)
                continue
            frame[at] = numbers
        numeric.append(at)
    names = frame[0].fillna("").str.strip().tolist() if layout.has_names else None
    notes += [f"took the names from {headings[0]!r}"] if layout.has_names else []
    notes += [] if layout.header else ["found no header"]
    values = (frame if len(numeric) == layout.width else frame[numeric]).to_numpy(np.float64)
    return Table(values, names, [headings[at] for at in numeric] if layout.header else None, texts, notes)


def _parse(text: Text, layout: Layout) -> Any:
    with text.open() as file:  # pandas counts a heading that is broken over lines once
        above = csv.reader(itertools.islice(file, layout.first_line - 1), delimiter=layout.delimiter)
        n_above = sum(1 for _ in above)
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):  # mixed columns are checked after
        return pd.read_csv(
            text.source if isinstance(text.source, Path) else text.open(),  # it reads a path on every core
            encoding=text.encoding,
            skiprows=n_above,
            sep=r"\s+" if layout.delimiter == " " else layout.delimiter,
            header=None,
            decimal=layout.decimal,
            thousands=layout.thousands,
            skipinitialspace=True,
            dtype={0: str} if layout.has_names else None,
            na_values=dict.fromkeys(range(1, layout.width), MISSING) if layout.has_names else MISSING,
            keep_default_na=False,
        )


def _audit(path: Path, text: Text, layout: Layout) -> Array:
    """Raise at a ragged row. Otherwise give each row's line, or 0 for a row of nothing but delimiters."""
    lines = []
    for line, cells in records(text, layout.delimiter):
        if line >= layout.first_line:
            if any(cells) or len(cells) > layout.width:
                check_width(path, line, cells, layout.width)
            lines.append(line if any(cells) else 0)
    return np.array(lines)


def _as_numbers(path: Path, column: Any, layout: Layout, lines: Array, heading: str) -> Any:
    """The column as numbers; None if it is text; an error if it is mostly numbers."""
    cells = column.astype(object).map(lambda cell: cell if not isinstance(cell, str) else _plain(cell.strip(), layout))
    numbers = pd.to_numeric(cells, errors="coerce")
    is_text = (numbers.isna() & cells.notna()).to_numpy()
    if is_text.any() and numbers.notna().sum() >= is_text.sum():
        row = is_text.argmax()
        raise ValueError(
            f"{path}, line {lines[row]}, column {column.name + 1} ({heading}): {column.iloc[row]!r} is not a number"
        )
    return None if is_text.any() else numbers


def _plain(cell: str, layout: Layout) -> str | None:
    if cell in MISSING:
        return None
    if layout.decimal == "," and "." in cell and not layout.thousands:
        return f"({cell})"  # among decimal commas, a point could mark thousands
    return cell.replace("\N{MINUS SIGN}", "-").replace(layout.thousands or "\0", "").replace(layout.decimal, ".")
