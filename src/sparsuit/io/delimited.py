"""Tables in text. pandas parses a regular one as it stands, and any other once its stray rows are set aside."""

import csv
import io
import itertools
import re
import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sparsuit._runtime.types import Array
from sparsuit.io.cells import MISSING
from sparsuit.io.columns import WordColumns, unparsed_columns
from sparsuit.io.frames import cells_of, table_of
from sparsuit.io.irregular import Rows, may_end_in_foot, sort_rows
from sparsuit.io.layout import Layout, find_layout
from sparsuit.io.table import Table
from sparsuit.io.text import Text, text_of

# Enough to show how a file ends its lines and pads its cells.
_FIRST_BYTES = 1 << 16


def parse_table(
    text: Text,
    *,
    header: bool | None = None,
    delimiter: str | None = None,
    transpose: bool = False,
    as_text: Collection[str] = (),
    width: int | None = None,
) -> Table:
    """The table as it stands. `transpose` says that it will be turned, so that its first column is the header.

    Empty columns are kept if the table is to be `width` wide and is so with them, or if it has no names to go by.
    """
    layout = find_layout(text, header, delimiter)
    frame, rows = _parse_regular(text, layout), None
    if frame is None:
        rows = sort_rows(text, layout, allows_words=transpose)
        if not rows.data:
            raise ValueError(f"{text.path} has a header and no data")
        frame = _parse(text_of(text.path, (row.cells for row in rows.data)), layout, ",", low_memory=False)
    columns = WordColumns(text, layout, frame, rows, as_text)
    if not layout.decimals and "," in columns.decimals:  # the first lines were read with the wrong mark
        layout = layout._replace(decimals=columns.decimals)
        source = text_of(text.path, (row.cells for row in columns.rows.data))
        columns = WordColumns(text, layout, _parse(source, layout, ",", low_memory=False), columns.rows, as_text)
    kept = layout.used if layout.header is None and not layout.words else range(0)
    if width is not None and layout.width - width in (0, 1):  # with names or without
        kept = range(layout.width - width, layout.width) if layout.words or layout.width == width else kept
    is_turned = transpose and header is not False
    table = table_of(text.path, frame=columns.typed(), header=layout.header, transpose=is_turned, kept=kept)
    notes = [*layout.notes, *(rows.notes if rows else ()), *table.notes]
    return replace(table, notes=notes, column_annotations=_annotations(rows, layout, table))


def _parse_regular(text: Text, layout: Layout) -> Any:
    """The table, if its lines are all whole rows of data. It takes no more than pandas' own pass to know."""
    if re.search(rb"\r[^\n]", text.data[:_FIRST_BYTES]):  # pandas can lose a row among old Mac line ends
        return None
    above = list(itertools.islice(text.open(), layout.first_line - 1))
    n_above = sum(1 for _ in csv.reader(above, delimiter=layout.delimiter))  # a broken heading counts once
    try:
        frame = _parse(text, layout, layout.delimiter, skiprows=n_above)
    except pd.errors.ParserError, pd.errors.EmptyDataError:
        return None
    numeric = [at for at in layout.numeric if at not in _typed_names(layout)]
    if frame.shape[1] != layout.width or not numeric or any(frame[at].dtype.kind not in "biuf" for at in numeric):
        return None
    has_no_number = np.flatnonzero(frame[numeric[0]].isna())
    for at in numeric[1:]:
        has_no_number = has_no_number[frame[at].iloc[has_no_number].isna()] if len(has_no_number) else has_no_number
    last = frame.iloc[-1]
    has_foot = pd.isna(last[layout.used.start]) or 2 * last[numeric].isna().sum() >= len(numeric)
    if len(has_no_number) or has_foot or may_end_in_foot(str(last[layout.used.start])):
        return None
    try:
        words = "".join(cells_of(frame[unparsed_columns(frame)]).ravel().tolist())
    except TypeError:  # one part of a column was parsed as numbers, and another was not
        return None
    if any(mark in words for mark in ("\n", "\r", "ubtotal")):
        return None
    if not frame[layout.width - 1].isna().any():
        return frame
    # pandas pads a short row, so see that no delimiter is lacking.
    n_between = _count(text.data, layout.delimiter) - ("".join(above) + words).count(layout.delimiter)
    is_whole = layout.delimiter != " " and n_between == len(frame) * (layout.width - 1)
    return frame if is_whole else None


def _count(data: bytes, character: str) -> int:
    """As `bytes.count`, five times faster."""
    codes, step = np.frombuffer(data, np.uint8), 1 << 18
    return sum(int(np.count_nonzero(codes[at : at + step] == ord(character))) for at in range(0, len(codes), step))


def _typed_names(layout: Layout) -> list[int]:
    """The column of numbers that must stay as they were typed, such as 007, if there is one."""
    is_typed = layout.may_have_names and layout.used.start in layout.numeric and not layout.has_row_numbers
    return [layout.used.start] if is_typed else []


def _parse(text: Text, layout: Layout, delimiter: str, **options: Any) -> Any:
    first, missing = layout.used.start, dict[int, Any].fromkeys(range(layout.width), MISSING)
    has_names = bool(layout.numeric) and first in (*layout.words, *_typed_names(layout))  # a gene can be named NA
    is_padded = f"{delimiter} ".encode() in text.data[:_FIRST_BYTES]  # skipping spaces costs a fifth more time
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):  # mixed columns are read after
        return pd.read_csv(
            text.path if text.is_on_disk else io.BytesIO(text.data),  # it reads a path on every core
            compression=None,
            sep=r"\s+" if delimiter == " " else delimiter,
            header=None,
            decimal="," if layout.decimals == {","} else ".",
            skipinitialspace=is_padded,
            dtype=dict.fromkeys(_typed_names(layout), object) or None,
            na_values=missing | {first: [""]} if has_names else MISSING,
            keep_default_na=False,
            **options,
        )


def _annotations(rows: Rows | None, layout: Layout, table: Table) -> dict[str, Array]:
    """Rows of words, each under the name that starts it."""
    columns = np.zeros(0, int) if table.positions is None else table.positions.of_values - 1
    return {
        row.cells[layout.used.start] or f"line {row.line}": np.array(row.cells)[columns]
        for row in (rows.words if rows else ())
    }
