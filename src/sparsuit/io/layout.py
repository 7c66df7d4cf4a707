"""Find the header and the start of the data in the first lines of a text table."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.io.cells import decimal_marks, is_number, is_word, lacks_number, read_number
from sparsuit.io.dialect import SAMPLED_COLUMNS, find_delimiter, head_lines, split_head, typical_rows
from sparsuit.io.headings import are_whole, heads_names, judge_first_row, may_head_names, seldom_repeat
from sparsuit.io.text import Record, Text

# In brackets, with a mark that names lack, a rule of dashes, or a common unit.
_UNIT = re.compile(r"(?i)[(\[].*[)\]]|.*[%/\u00b0\u00b5].*|:?-+:?|units?|[kcmn]?[gmlsva]|k?(hz|pa)|min|h|k|years?")
# Enough to show what a column holds.
_JUDGED_ROWS = 24
# Each column of text is handled by itself, in a fifth of a millisecond, only to be left out.
_MOST_TEXT_COLUMNS = 10_000


class Layout(NamedTuple):
    """Columns are counted from 0."""

    delimiter: str
    decimals: set[str]  # the marks that the first lines prove
    header: list[str] | None
    first_line: int  # after the header
    width: int
    used: range  # from the first column that holds anything to the last
    numeric: list[int]  # some of the columns that hold numbers
    words: list[int]  # and some of those that hold words
    has_row_numbers: bool  # in the first column that is used
    notes: list[str]

    @property
    def may_have_names(self) -> bool:
        """Whether the first column has a heading such as `id`, and other columns beside it."""
        return self.header is not None and may_head_names(self.header[self.used.start]) and len(self.used) > 1


def find_layout(text: Text, has_header: bool | None, delimiter: str | None = None) -> Layout:
    lines = head_lines(text)
    delimiter = delimiter or find_delimiter(lines)
    if not (rows := split_head(lines, delimiter)):
        raise ValueError(f"{text.path} " + ("is empty" if len("".join(lines)) < 1 << 16 else "is not a table"))
    head = _Head(text.path, rows, delimiter)
    if head.width > _MOST_TEXT_COLUMNS and (count := sum(map(is_word, head.body[-1]))) > _MOST_TEXT_COLUMNS:
        raise ValueError(f"{text.path} has {count:,} columns of text, and the limit is {_MOST_TEXT_COLUMNS:,}")
    if delimiter == " ":
        head.rejoin_headings(lines)
    at = head.header_row(has_header)
    start = head.first_row_of_data() if at is None else at + 1
    if start == len(rows):
        raise ValueError(f"{text.path} has a header and no data")
    header = None if at is None else head.headings(at)
    n_skipped = start - (at is not None)
    notes = [f"skipped {n_skipped} line(s) above the table"] if n_skipped else []
    if at is None:
        notes.append("found no header")
    elif not any(map(is_word, head.in_numeric_columns(header or []))) and head.numeric:
        notes.append(f"took the numbers in line {rows[at].line} for the header")
    filled = [*head.filled, *(column for column, heading in enumerate(header or ()) if heading)]
    used, decimals = range(min(filled), max(filled) + 1), head.decimals(start)
    side = ["".join(row.cells[used.start :][:1]) for row in rows[start:]]
    has_row_numbers = all(re.fullmatch("0|[1-9][0-9]*", cell) for cell in side) and set(np.diff(_values(side))) <= {1}
    columns = head.width, used, head.numeric, head.words
    return Layout(delimiter, decimals, header, rows[start].line, *columns, has_row_numbers, notes)


def looks_like_units(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return 2 * sum(_UNIT.fullmatch(cell) is not None for cell in filled) >= len(filled)


class _Head:
    """The first rows, and what their later ones show of each column."""

    def __init__(self, path: Path, rows: list[Record], delimiter: str) -> None:
        self.path, self.rows, self.delimiter = path, rows, delimiter
        self.body = typical_rows(rows)
        self.width = len(self.body[0])
        self.filled = [at for at, cells in enumerate(zip(*self.body, strict=True)) if any(cells)]
        self.numeric: list[int] = []
        self.words: list[int] = []
        for at in sorted({*self.filled[:SAMPLED_COLUMNS], *self.filled[-4:]}):
            cells = [row[at] for row in self.body[-_JUDGED_ROWS:] if not lacks_number(row[at])]
            if cells:
                (self.numeric if 2 * sum(map(is_number, cells)) >= len(cells) else self.words).append(at)

        self.solid = next((at for at, row in enumerate(rows) if self._is_data(row.cells)), len(rows) - 1)
        # An instrument lists its settings above the data, each with its value. One such line alone is a header.
        settings = [at for at, (_, cells) in enumerate(rows[: self.solid]) if _is_setting(cells)]
        self.settings = settings if len(settings) > 1 else []

    def rejoin_headings(self, lines: list[str]) -> None:
        """Where columns are lined up with spaces, one space is inside a heading, such as `weight (kg)`."""
        for at, (line, cells) in enumerate(self.rows[: self.solid]):
            wide = re.split(r"\s{2,}", lines[line - 1].strip())
            if len(cells) > len(wide) and len(wide) in (self.width, self.width - 1) and len(wide) > 1:
                self.rows[at] = Record(line, wide)

    def header_row(self, has_header: bool | None) -> int | None:
        if has_header is False:
            return None
        if not self.numeric:  # words alone: a heading is the one that does not come again
            at = self.first_row_of_data()
            first, *others = (row.cells for row in self.rows[at:])
            return at if has_header or all(first[-1] != cells[-1] for cells in others) else None
        if candidates := [at for at in range(self.solid) if at not in self.settings and self._could_be_header(at)]:
            return self._best_header(candidates)
        first_row = self.first_row_of_data()
        return first_row if has_header or self._is_header_of_numbers(first_row) else None

    def first_row_of_data(self) -> int:
        """Where there is no header, only titles and comments come before it."""

        def is_title(cells: list[str]) -> bool:
            if cells[0].startswith("#") and not self._is_data(cells):
                return True
            is_short = sum(map(bool, cells)) < len(self.filled) or len(cells) != self.width
            if not self.numeric:
                return len(cells) < self.width
            is_wordy = any(map(is_word, self.in_numeric_columns(cells))) or len(cells) != self.width
            return is_short and is_wordy and any(map(is_word, cells)) and not self._is_data(cells)

        return next((at for at, row in enumerate(self.rows) if at not in self.settings and not is_title(row.cells)), 0)

    def headings(self, at: int) -> list[str]:
        """One for each column."""
        cells = self._uncommented(self.rows[at].cells)
        if self._lacks_heading_of_names(cells):
            return ["", *cells]
        if any(cells[self.width :]) or len(cells) <= self.filled[-1]:
            raise ValueError(
                f"{self.path}, line {self.rows[at].line}: the header has {len(cells)} fields, but the rows have "
                f"{self.width}"
            )
        return (cells + [""] * self.width)[: self.width]

    def decimals(self, start: int) -> set[str]:
        columns = [[row.cells[at] for row in self.rows[start:] if at < len(row.cells)] for at in self.numeric[:16]]
        marks = decimal_marks(filter(None, (read_number(cell) for cells in columns for cell in cells)))
        for cells in columns if self.delimiter == ";" and not marks else ():  # where points often mark thousands
            dotted = [cell for cell in cells if "." in cell and is_number(cell)]
            if dotted:
                raise ValueError(
                    f"{self.path}: the point in {dotted[0]!r} could mark decimals or thousands; save the file without "
                    "thousands marks, or with commas between its cells"
                )
        return marks

    def in_numeric_columns(self, cells: list[str]) -> list[str]:
        return [cells[at] for at in self.numeric if at < len(cells)]

    def _is_data(self, cells: list[str]) -> bool:
        own = self.in_numeric_columns(cells)
        is_comment = cells[0].startswith("#") and len(cells) != self.width
        n_numbers, n_words = sum(map(is_number, own)), sum(map(is_word, own))
        return not is_comment and n_numbers > n_words and 2 * n_numbers > len(self.numeric)

    def _uncommented(self, cells: list[str]) -> list[str]:
        if cells[0] == "#":
            return cells[1:] if self.delimiter == " " and len(cells) > self.width else cells
        return [cells[0].lstrip("# "), *cells[1:]] if self.delimiter != " " or len(cells) == self.width else cells

    def _lacks_heading_of_names(self, cells: list[str]) -> bool:
        """As R writes a table."""
        first = [row[0] for row in self.body]
        are_names = seldom_repeat(first) and all(cell.isdecimal() or not is_number(cell) for cell in first)
        return len(cells) == self.width - 1 == self.filled[-1] and are_names

    def _could_be_header(self, at: int) -> bool:
        cells = self._uncommented(self.rows[at].cells)
        cells = ["", *cells] if self._lacks_heading_of_names(cells) else cells
        is_comment, next_is_comment = (row.cells[0].startswith("#") for row in self.rows[at : at + 2])
        is_prose = self.delimiter == " " and (next_is_comment or any(cell.endswith(":") for cell in cells))
        if is_comment and (len(cells) != self.width or is_prose):
            return False
        headed = [column for column in self.filled if column < len(cells) and cells[column]]
        is_full = 2 * len(headed) > len(self.filled) or headed == self.filled[1:]
        return is_full and any(map(is_word, self.in_numeric_columns(cells)))

    def _best_header(self, candidates: list[int]) -> int:
        """Titles above it do not fit the columns. Groups' names above it, and units or classes below, repeat."""

        def merit(at: int) -> tuple[bool, int, bool, bool, int]:
            cells = self._uncommented(self.rows[at].cells)
            fits = self._lacks_heading_of_names(cells) or (
                len(cells) > self.filled[-1] and not any(cells[self.width :])
            )
            n_distinct = len(set(filter(None, self.in_numeric_columns(cells) if len(cells) == self.width else cells)))
            return fits, n_distinct, not looks_like_units(cells), bool(cells[0]) and may_head_names(cells[0]), at

        return max(candidates, key=merit)

    def _is_header_of_numbers(self, at: int) -> bool:
        line, cells = self.rows[at]
        below = [row.cells for row in self.rows[at + 1 :] if len(row.cells) == self.width and self._is_data(row.cells)]
        if not below:
            return False
        if self._lacks_heading_of_names(cells) and (0 in self.words or seldom_repeat(cells)):
            if 0 in self.words and not is_word(cells[0]):
                return True
            cells = ["", *cells]
        if len(cells) != self.width:
            return False
        corner, side = cells[self.filled[0]], [row[self.filled[0]] for row in below]
        are_names = all(side) and seldom_repeat(side) and (self.filled[0] in self.words or are_whole(_values(side)))
        if len(self.filled) > 1 and heads_names(corner) and corner not in side and (corner or are_names):
            return True
        columns = [column for column in self.numeric if is_number(cells[column])]
        if _is_written_apart([cells[column] for column in columns], [row[c] for row in below for c in columns[:8]]):
            return True
        is_named_alike = self.filled[0] in self.words and _stem(corner) in map(_stem, side) and "#" in _stem(corner)
        if is_named_alike or all(re.search(r"\.[0-9]{15,}e", cells[column]) for column in columns):  # or by np.savetxt
            return False
        words = [cell for cell in self.in_numeric_columns(cells) if is_word(cell)]
        words += [corner] if corner and may_head_names(corner) and corner not in side else []  # "gene", or a mouse
        levels = [(cells[column], [row[column] for row in below]) for column in self.words]
        has_label = bool(words) or any(cell not in others and not seldom_repeat(others) for cell, others in levels)
        others = np.array([_values([row[column] for column in columns]) for row in below])
        verdict = judge_first_row(_values([cells[column] for column in columns]), others, has_label=has_label)
        if verdict == "doubtful" or (words and verdict == "data"):
            shown = ", ".join(cells[self.filled[0] :][:3])
            raise ValueError(
                f"{self.path}, line {line} ({shown}, ...) could be the header or the first row of data; "
                "say which with --header or --no-header"
            )
        return verdict == "names"


def _is_written_apart(first: list[str], others: list[str]) -> bool:
    """As pandas' 0, 1, 2 is above 1.0 or True, and as 10%, 20% is above plain numbers."""
    others = list(filter(is_number, others))
    if len(first) < 2 or not others:
        return False
    if first == [str(at) for at in range(len(first))]:
        return not all(cell.lstrip("-").isdecimal() for cell in others)
    return all(cell[-1] in "%j" for cell in first) and not any(cell[-1] in "%j)" for cell in others)


def _stem(name: str) -> str:
    return re.sub("[0-9]+", "#", name)


def _is_setting(cells: list[str]) -> bool:
    return len(cells) == 2 and is_word(cells[0]) and is_number(cells[1])


def _values(cells: list[str]) -> Array:
    decimal = "," if any("," in cell for cell in cells) else "."
    return np.array([np.real(number.value(decimal)) if number else np.nan for number in map(read_number, cells)])
