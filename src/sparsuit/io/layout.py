"""Find how a delimited text file is laid out, from its first lines."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from sparsuit.io.text import Record, Text, head

MISSING = frozenset(["", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "None", "#N/A", "?"])
_DELIMITERS = "\t;,| "
_NUMBER = re.compile(r"[+-]?((\d[\d.,]*\d|\d+\.?|[.,]\d+)([eE][+-]?\d+)?|inf|Inf)")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_NAME_HEADINGS = frozenset(["", "id", "index", "name", "sample", "sample_id", "sampleid", "row.names", "unnamed: 0"])


class Layout(NamedTuple):
    delimiter: str
    decimal: str
    thousands: str | None
    first_line: int  # of the data, from 1
    width: int
    header: list[str] | None
    has_names: bool


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def find_layout(path: Path, text: Text, has_header: bool | None) -> Layout:
    heads = {delimiter: head(text, delimiter) for delimiter in _DELIMITERS}
    delimiter = max(heads, key=lambda each: _plausibility(heads[each], each))
    if not (rows := heads[delimiter]):
        raise ValueError(f"{path} is empty")
    body = [cells for _, cells in rows[len(rows) // 2 :]]
    width = Counter(map(len, body)).most_common(1)[0][0]
    columns = [
        [cell for cell in column if cell not in MISSING]
        for column in zip(*(c for c in body if len(c) == width), strict=True)
    ]
    numeric = [at for at, cells in enumerate(columns) if 2 * sum(map(is_number, cells)) > len(cells)]
    if not numeric:  # labels alone: a heading is the word that does not come again
        has_header = all(rows[0][1][-1] != cells[-1] for _, cells in rows[1:]) if has_header is None else has_header

    used = sum(map(bool, columns))
    while numeric and len(rows) > 1 and _is_title(rows[0][1], rows[1][1], used, numeric):
        rows = rows[1:]
    first = rows[0][1]
    if has_header is None:
        has_header = len(rows) > 1 and _is_header(first, rows[1][1], width, numeric)
    header, rows = (first, rows[1:]) if has_header else (None, rows)
    if not rows:
        raise ValueError(f"{path} has a header and no data")
    if header is not None and len(header) == width - 1:
        header = [*header, ""] if not columns[-1] else ["", *header]  # R leaves out the heading of its row names
    if header is not None:
        header = (header + [""] * width)[:width] if not any(header[width:]) else header
        if len(header) != width or any(columns[at] for at in range(len(first) + 1, width)):
            raise ValueError(
                f"{path}, line {rows[0][0] - 1}: the header has {len(first)} fields, but the rows have {width}"
            )
    is_distinct = len(set(columns[0])) == len(columns[0]) > 0
    has_names = (
        width > 1 and is_distinct and (0 not in numeric or (header is not None and header[0].lower() in _NAME_HEADINGS))
    )
    numbers = [cell for _, cells in rows for cell in cells[has_names:] if is_number(cell)]
    return Layout(delimiter, *_number_format(path, numbers, delimiter), rows[0][0], width, header, has_names)


def _plausibility(rows: list[Record], delimiter: str) -> float:
    """The share of cells that are numbers, with a little for each further column."""
    cells = [cell for _, row in rows[len(rows) // 2 :] for cell in row[:200]]
    count = len(rows) - len(rows) // 2
    if delimiter != "," and len(cells) == count:  # it splits nothing
        return -1.0
    return sum(is_number(cell) or cell in MISSING for cell in cells) / max(len(cells), 1) + 1e-3 * (len(cells) > count)


def _is_title(cells: list[str], following: list[str], used: int, numeric: list[int]) -> bool:
    filled = [cell for cell in cells if cell]
    if len(filled) > max(used // 2, 2) or all(map(is_number, filled)):
        return cells[0].startswith("#") and not _has_numbers(following, numeric)
    return not _has_numbers(following, numeric) or (len(filled) < used - 1 and not _has_numbers(cells, numeric))


def _has_numbers(cells: list[str], numeric: list[int]) -> bool:
    return 2 * sum(
        at < len(cells) and (is_number(cells[at]) or (bool(cells[at]) and cells[at] in MISSING)) for at in numeric
    ) >= len(numeric)


def _is_header(cells: list[str], following: list[str], width: int, numeric: list[int]) -> bool:
    if not _has_numbers(cells, numeric) or (
        width > 1 and cells[0].lower() in _NAME_HEADINGS and (cells[0] or 0 not in numeric or following[0] in "01")
    ):
        return True
    counts_up = [str(number) for number in range(width)]  # as pandas heads a bare matrix
    return width > 1 and cells == counts_up and not all(cell.isdecimal() for cell in following)


def _number_format(path: Path, numbers: list[str], delimiter: str) -> tuple[str, str | None]:
    """The decimal mark, and the thousands mark if there is one."""
    with_comma = [cell for cell in numbers if "," in cell]
    if not with_comma:
        return ".", None
    if not all(map(_GROUPED.fullmatch, with_comma)):
        return ",", "." if any("." in cell for cell in with_comma) else None
    if any("." in cell or cell.count(",") > 1 for cell in numbers):
        return ".", ","
    if delimiter == ";":
        return ",", None
    raise ValueError(
        f"{path}: the comma in {with_comma[0]!r} could mark decimals or thousands; save the file without "
        "thousands marks, or with decimal points"
    )
