"""Go through a table row by row, to set aside what is not data and to say where a row is wrong."""

import re
from pathlib import Path
from typing import NamedTuple

from sparsuit.io.cells import is_number, is_word
from sparsuit.io.layout import Layout, looks_like_units
from sparsuit.io.text import Record, Text, ragged_row, records

_TOTAL = re.compile(
    r"(?i)((grand |sub-?)?totals?|total g[e\u00e9]n[e\u00e9]ral|totale|totaal|gesamt(ergebnis)?|sum|summe|\u5408\u8a08"
    r"|mean|average|avg|mittelwert|moyenne|promedio)( ?\(.*\))?[.:]?"
)
# These could be genes' names, so they count only below a total.
_STATISTIC = re.compile(r"(sd|se|sem|std|st\.? ?dev|median|min|max|count|n)\.?:?", re.I)


class Rows(NamedTuple):
    data: list[Record]  # each as wide as the table
    words: list[Record]  # rows of words among the numbers, such as units or classes
    notes: list[str]


def may_end_in_foot(label: str) -> bool:
    """For the first cell of the last row."""
    return bool(_TOTAL.fullmatch(label.strip()) or _STATISTIC.fullmatch(label.strip())) or label.endswith(":")


def sort_rows(text: Text, layout: Layout, *, allows_words: bool) -> Rows:
    """With `allows_words`, a row of words may stand anywhere. Otherwise only units may, under the header."""
    rows = [row for row in records(text.open(), layout.delimiter) if row.line >= layout.first_line]
    blank = [row.line for row in rows if not any(row.cells)]
    rows, left_out = _without_foot([row for row in rows if any(row.cells)], layout)
    n_inside = sum(line < rows[-1].line for line in blank) if rows else 0
    found = Rows([], [], [f"left out {n_inside:,} empty row(s)"] if n_inside else [])
    for before, row in zip([None, *rows], rows, strict=False):
        _check_quotes(text.path, row, layout)
        is_repeat = layout.header is not None and list(filter(None, row.cells)) == list(filter(None, layout.header))
        is_comment = row.cells[0].startswith("#") and is_word(row.cells[0]) and _is_note(row, layout)
        if is_repeat or is_comment or re.fullmatch(r"(?i)sub-?total\b.*", _label(row, layout)):
            left_out.append(row)
            continue
        if found.data and before and row.line > before.line + 1 and _starts_a_table(row, layout):
            raise ValueError(f"{text.path}, line {row.line}: a second table starts here; save each by itself")
        if len(row.cells) < layout.used.stop or any(row.cells[layout.width :]):
            raise ragged_row(text.path, row, layout.width)
        row = Record(row.line, (row.cells + [""] * layout.width)[: layout.width])
        numbers = _in_numeric_columns(row, layout)
        is_wordy = not any(map(is_number, numbers)) and any(map(is_word, numbers))
        is_first = not found.data and layout.header is not None
        if (is_wordy and allows_words) or (is_first and _has_units(row, layout)):
            found.words.append(row)
        else:
            found.data.append(row)
    left_out += [] if allows_words else found.words
    found.notes.extend(_notes_on(sorted(left_out), found.data[-1].line if found.data else 0, layout))
    return found


def _notes_on(left_out: list[Record], last_line: int, layout: Layout) -> list[str]:
    if len(left_out) == 1 and left_out[0].line > last_line and _TOTAL.fullmatch(label := _label(left_out[0], layout)):
        return [f"left out the last row, {label!r}"]
    notes = [f"left out line {line}, {' '.join(filter(None, cells))[:40]!r}" for line, cells in left_out[:3]]
    return notes + ([f"left out {len(left_out) - 3} more such line(s)"] if len(left_out) > 3 else [])


def _in_numeric_columns(row: Record, layout: Layout) -> list[str]:
    return [row.cells[at] for at in layout.numeric if at < len(row.cells)]


def _label(row: Record, layout: Layout) -> str:
    return "".join(row.cells[layout.used.start :][:1])


def _has_units(row: Record, layout: Layout) -> bool:
    """A sample would have its numbers, and its name or its class."""
    cells = _in_numeric_columns(row, layout)
    n_numbers, n_words = sum(map(is_number, cells)), sum(map(is_word, cells))
    is_nameless = not any(row.cells[at] for at in layout.words)
    if n_numbers:  # 1 is the unit of a ratio
        return n_words > 2 * n_numbers and looks_like_units(row.cells)
    if not n_words:  # a dash for each column that has no unit
        return is_nameless and "-" in cells
    return looks_like_units(row.cells) or (len(cells) > 1 and is_nameless)


def _starts_a_table(row: Record, layout: Layout) -> bool:
    """For a row after a blank one: whether it is a title, or starts as the header does."""
    label = _label(row, layout)
    is_title = sum(map(bool, row.cells)) == 1 and len(layout.numeric) > 1 and is_word(label) and " " in label
    return is_title or (layout.header is not None and is_word(label) and label == layout.header[layout.used.start])


def _is_note(row: Record, layout: Layout) -> bool:
    """Whether it is a remark, and not a sample whose values are missing."""
    filled = [cell for cell in row.cells if cell]
    numbers, is_comment = _in_numeric_columns(row, layout), filled[0].startswith(("#", "```"))
    if not layout.numeric or not is_word(filled[0]):
        return False
    if len(layout.used) == 1:  # any other word in one column of numbers is a mistake
        return is_comment
    if not layout.used.stop <= len(row.cells) <= layout.width:
        return is_comment or not any(map(is_number, numbers))
    is_in_names = layout.used.start in layout.words and _label(row, layout) == filled[0]
    if is_comment and not is_in_names:
        return True
    if filled[0].endswith(":"):
        return not all(map(is_number, numbers))
    is_sentence = is_comment or re.search(r"^\*|:| .* ", filled[0]) is not None
    return len(filled) == 1 and (is_sentence or not is_in_names)


def _without_foot(rows: list[Record], layout: Layout) -> tuple[list[Record], list[Record]]:
    """The rows above any totals and notes at the foot, and those."""
    end = len(rows)
    gaps = [at for at in range(1, len(rows)) if rows[at].line > rows[at - 1].line + 1]
    for start in reversed(gaps):  # what stands apart below the table, and has no row like the table's
        if not layout.numeric or any(_is_sample(row, layout) for row in rows[start:end]):
            break
        end = start
    for at in range(end - 1, 0, -1):
        label = _label(rows[at], layout)
        is_sum = bool(layout.numeric) and _TOTAL.fullmatch(label) and not any(label in row.cells for row in rows[:at])
        if is_sum or (end == at + 1 and _is_note(rows[at], layout)):
            end = at
        elif not _STATISTIC.fullmatch(label):
            break
    return rows[:end], rows[end:]


def _is_sample(row: Record, layout: Layout) -> bool:
    """Whether it could be one, however many of its values are missing."""
    lacks_name = layout.used.start in layout.words and not _label(row, layout)
    is_whole = layout.used.stop <= len(row.cells) or not is_word(_label(row, layout))
    is_plain = not any(map(is_word, _in_numeric_columns(row, layout)))
    return is_whole and is_plain and not lacks_name and not _is_note(row, layout)


def _check_quotes(path: Path, row: Record, layout: Layout) -> None:
    """A stray quotation mark opens a cell that swallows the rows up to the next."""
    for column, cell in enumerate(row.cells):
        spans_rows = "\n" in cell and cell.count(layout.delimiter) >= max(layout.width - 1, 1)
        if spans_rows and any(is_number(part.strip()) for part in re.split(f"[{layout.delimiter}\n]", cell)):
            raise ValueError(
                f"{path}, line {row.line}, column {column + 1}: a quotation mark opens a cell that runs over the "
                "next rows; remove it, or close it"
            )
