"""Go through a table row by row, to set aside what is not data and to say where a row is wrong."""

import re
from pathlib import Path
from typing import NamedTuple

from sparsuit.io.cells import is_number, is_word
from sparsuit.io.layout import Layout, looks_like_units
from sparsuit.io.text import Record, Text, ragged_row, records

_TOTAL = re.compile(r"((grand |sub-?)?totals?|totale|totaal|gesamt|sum|summe|mean|average|avg)( ?\(.*\))?:?", re.I)
# These could be genes' names, so they count only below a total.
_STATISTIC = re.compile(r"(sd|se|sem|std|st\.? ?dev|median|min|max|count|n)\.?:?", re.I)


class Rows(NamedTuple):
    data: list[Record]  # each as wide as the table
    words: list[Record]  # rows of words among the numbers, such as units or classes
    notes: list[str]


def is_total(label: str) -> bool:
    return _TOTAL.fullmatch(label.strip()) is not None


def sort_rows(text: Text, layout: Layout, *, allows_words: bool) -> Rows:
    """With `allows_words`, a row of words may stand anywhere. Otherwise only units may, under the header."""
    rows = [row for row in records(text.open(), layout.delimiter) if row.line >= layout.first_line]
    rows, left_out = _without_foot([row for row in rows if any(row.cells)], layout)
    found = Rows([], [], [])
    for row in rows:
        _check_quotes(text.path, row, layout)
        numbers = _in_numeric_columns(row, layout)
        is_repeat = layout.header is not None and list(filter(None, row.cells)) == list(filter(None, layout.header))
        is_comment = row.cells[0].startswith("#") and is_word(row.cells[0]) and _is_note(row, layout)
        if is_repeat or is_comment:
            left_out.append(row)
            continue
        if len(row.cells) < layout.used.stop or any(row.cells[layout.width :]):
            raise ragged_row(text.path, row, layout.width)
        row = Record(row.line, (row.cells + [""] * layout.width)[: layout.width])
        is_wordy = not any(map(is_number, numbers)) and any(map(is_word, numbers))
        if is_wordy and (allows_words or (not found.data and layout.header is not None and _has_units(row, layout))):
            found.words.append(row)
        else:
            found.data.append(row)
    left_out += [] if allows_words else found.words
    for row in sorted(left_out)[:3]:
        found.notes.append(f"left out line {row.line}, {next(filter(None, row.cells))[:40]!r}")
    found.notes.extend([f"left out {len(left_out) - 3} more such line(s)"] if len(left_out) > 3 else [])
    return found


def _in_numeric_columns(row: Record, layout: Layout) -> list[str]:
    return [row.cells[at] for at in layout.numeric if at < len(row.cells)]


def _has_units(row: Record, layout: Layout) -> bool:
    """A sample would have its name or its class."""
    return looks_like_units(row.cells) or (len(layout.numeric) > 1 and not any(row.cells[at] for at in layout.words))


def _is_note(row: Record, layout: Layout) -> bool:
    """Whether it is a remark, and not a sample whose values are missing."""
    filled = [cell for cell in row.cells if cell]
    if not layout.numeric or not is_word(filled[0]) or len(layout.used) == 1:
        return len(layout.used) == 1 and bool(layout.numeric) and filled[0].startswith(("#", "```"))
    if len(row.cells) < layout.used.stop or len(row.cells) > layout.width:
        return filled[0].startswith("#") or not any(map(is_number, _in_numeric_columns(row, layout)))
    is_in_names = layout.used.start in layout.words and row.cells[layout.used.start] == filled[0]
    return len(filled) == 1 and (not is_in_names or re.search(r"^[#*]|:| .* ", filled[0]) is not None)


def _without_foot(rows: list[Record], layout: Layout) -> tuple[list[Record], list[Record]]:
    """The rows above any totals and notes at the foot, and those."""
    end = len(rows)
    for at in range(len(rows) - 1, 0, -1):
        label = "".join(rows[at].cells[layout.used.start :][:1])
        is_sum = bool(layout.numeric) and is_total(label) and not any(label in row.cells for row in rows[:at])
        if is_sum or (end == at + 1 and _is_note(rows[at], layout)):
            end = at
        elif not _STATISTIC.fullmatch(label):
            break
    return rows[:end], rows[end:]


def _check_quotes(path: Path, row: Record, layout: Layout) -> None:
    """A stray quotation mark opens a cell that swallows the rows up to the next."""
    for column, cell in enumerate(row.cells):
        spans_rows = "\n" in cell and cell.count(layout.delimiter) >= max(layout.width - 1, 1)
        if spans_rows and any(is_number(part.strip()) for part in re.split(f"[{layout.delimiter}\n]", cell)):
            raise ValueError(
                f"{path}, line {row.line}, column {column + 1}: a quotation mark opens a cell that runs over the "
                "next rows; remove it, or close it"
            )
