"""Tables in text. pandas parses them; what it leaves as words is then read as people write numbers."""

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
from sparsuit.io.cells import MISSING, Number, decimal_marks, is_word, lacks_number, read_number
from sparsuit.io.frames import table_of
from sparsuit.io.headings import may_head_names
from sparsuit.io.irregular import Rows, may_end_in_foot, sort_rows
from sparsuit.io.layout import Layout, find_layout
from sparsuit.io.table import Table
from sparsuit.io.text import Text, text_of
from sparsuit.structures.names import fold

# Whole numbers with this many different codes among them are IDs, such as tickets, and not mistyped numbers.
_LEAST_CODES = 5
_FIRST_BYTES, _SAMPLED_ROWS = 1 << 16, 100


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
    columns = _Columns(text, layout, frame, rows, as_text)
    if not layout.decimals and "," in columns.decimals:  # the first lines were read with the wrong mark
        layout = layout._replace(decimals=columns.decimals)
        source = text_of(text.path, (row.cells for row in columns.rows.data))
        columns = _Columns(text, layout, _parse(source, layout, ",", low_memory=False), columns.rows, as_text)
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
    except (pd.errors.ParserError, pd.errors.EmptyDataError):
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
        words = "".join(_cells(frame[_unparsed(frame)]).ravel().tolist())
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


def _may_be_names(layout: Layout) -> bool:
    """Whether the first column has a heading such as `id`, and other columns beside it."""
    return layout.header is not None and may_head_names(layout.header[layout.used.start]) and len(layout.used) > 1


def _typed_names(layout: Layout) -> list[int]:
    """The column of numbers that must stay as they were typed, such as 007, if there is one."""
    is_typed = _may_be_names(layout) and layout.used.start in layout.numeric and not layout.has_row_numbers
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


def _cells(frame: Any) -> Array:
    """One row for each column, with empty strings where cells are missing."""
    cells = frame.to_numpy(object).T
    return np.where(pd.isna(cells), "", cells)


def _unparsed(frame: Any) -> list[int]:
    return [at for at, dtype in enumerate(frame.dtypes) if dtype.kind not in "biuf"]


class _Columns:
    """Decides, for each column that pandas left as words, whether it holds text or numbers."""

    def __init__(self, text: Text, layout: Layout, frame: Any, rows: Rows | None, as_text: Collection[str]) -> None:
        self._text, self._layout, self._frame, self._rows = text, layout, frame, rows
        self._as_text = set(map(fold, as_text))
        self._numbers: dict[int, tuple[Array, list[str], list[Number | None]]] = {}
        unparsed = _unparsed(frame)
        samples = _cells(frame[unparsed].iloc[:: len(frame) // _SAMPLED_ROWS + 1])
        for at, sample in zip(unparsed, samples, strict=True):
            if at in layout.numeric or not all(is_word(str(cell).strip()) for cell in sample):
                self._read(at)
        found = (number for _, _, numbers in self._numbers.values() for number in numbers if number)
        self.decimals = layout.decimals | decimal_marks(found)

    @property
    def rows(self) -> Rows:
        self._rows = self._rows or sort_rows(self._text, self._layout, allows_words=False)
        return self._rows

    def typed(self) -> Any:
        for at, (codes, cells, numbers) in self._numbers.items():
            decimal = self._decimal(at, cells, numbers)
            values = [each.value(decimal) if each else np.nan for each in numbers]
            self._frame[at] = np.array([*values, np.nan])[codes]  # an empty cell's code is -1
        return self._frame

    def _read(self, at: int) -> None:
        heading = self._layout.header[at] if self._layout.header else ""
        if at == self._layout.used.start and _may_be_names(self._layout):
            return  # `table_of` decides whether they are
        codes, distinct = pd.factorize(self._frame[at])
        cells = [str(cell).strip() for cell in distinct]
        numbers = list(map(read_number, cells))
        counts = np.bincount(codes[codes >= 0], minlength=len(cells))
        words = [each for each, number in enumerate(numbers) if not number and not lacks_number(cells[each])]
        n_numbers = counts[[number is not None for number in numbers]].sum()
        if not words and n_numbers:
            self._numbers[at] = codes, cells, numbers
            return
        are_codes = len(words) >= _LEAST_CODES and all(cell.isdecimal() for cell in itertools.compress(cells, numbers))
        names = {fold(heading), str(at + 1), f"column {at + 1}", str(at - self._layout.used.stop)}
        if words and n_numbers >= counts[words].sum() and not are_codes and not names & self._as_text:
            line = self.rows.data[int(np.argmax(codes == words[0]))].line
            raise ValueError(
                f"{self._text.path}, line {line}, column {at + 1}{f' ({heading})' if heading else ''}: "
                f"{cells[words[0]][:40]!r} is not a number, as most of the column is; mend it, or drop the column"
            )

    def _decimal(self, at: int, cells: list[str], numbers: list[Number | None]) -> str:
        """The mark for cells such as 1,234: by the column, or else by the file, or else by its delimiter."""
        doubtful = [cell for cell, number in zip(cells, numbers, strict=True) if number and number.is_ambiguous]
        usual = {";": {","}, ",": {"."}}.get(self._layout.delimiter, set())
        has_points_alone = not any("," in cell for cell in doubtful)
        marks = decimal_marks(filter(None, numbers)) or self.decimals or ({"."} if has_points_alone else usual)
        if doubtful and len(marks) != 1:
            raise ValueError(
                f"{self._text.path}, column {at + 1}: the mark in {doubtful[0]!r} could mark decimals or thousands; "
                "save the file without thousands marks, and with decimal points"
            )
        return min(marks, default=".")


def _annotations(rows: Rows | None, layout: Layout, table: Table) -> dict[str, Array]:
    """Rows of words, each under the name that starts it."""
    columns = np.zeros(0, int) if table.positions is None else table.positions.of_values - 1
    return {
        row.cells[layout.used.start] or f"line {row.line}": np.array(row.cells)[columns]
        for row in (rows.words if rows else ())
    }
