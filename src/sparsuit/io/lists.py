"""The small files that describe a structure, as rows of cells, and the features that those cells name."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from sparsuit.io import workbook
from sparsuit.io.cells import is_number, is_word, read_number
from sparsuit.io.dialect import DELIMITERS
from sparsuit.io.formats import suffix_of
from sparsuit.io.text import Record, read_text, records
from sparsuit.structures.names import NameIndex, fold

_INDEX_HEADINGS = ("", "unnamed: 0", "index", "x", "...1", "#", "no", "no.", "row")
#: How a table marks that its row and its column belong together, or do not.
YES, NO = {"1", "true", "yes", "x", "\N{CHECK MARK}"}, {"", "0", "false", "no"}
# Enough to show the delimiter.
_JUDGED_LINES = 200
_FEATURE_SHARE = 0.1
# Empty cells that short rows may be filled with: enough for 10,000 sets, of which one has 2,000 genes.
_MOST_PADDING = 20_000_000


class Features:
    """The data's columns. They decide which of a file's cells are features, and which are labels or headings."""

    def __init__(self, count: int, names: Sequence[str] | None) -> None:
        self.count, self._index, self._known = count, NameIndex(names or ()), dict[str, bool]()

    def by_number(self) -> Features:
        return Features(self.count, [str(at) for at in range(self.count)])

    def has(self, cell: str) -> bool:
        if cell not in self._known:
            self._known[cell] = bool(cell) and bool(self._index.find(cell))
        return self._known[cell]

    def count_in(self, cells: Sequence[str]) -> int:
        counts = Counter(filter(None, cells))
        return sum(count for cell, count in counts.items() if any(map(self.has, self.listed_in(cell))))

    def listed_in(self, cell: str) -> list[str]:
        """The cell itself, or its parts if it is a list of features such as `TP53, MDM2`."""
        if self.has(cell) or cell.isalnum():
            return [cell]
        parts = [part.strip("'\" ") for part in re.split(r"[,;|/]+", cell.strip("[]"))]
        if any(map(self.has, parts)):
            return list(filter(None, parts))
        return words if 2 * sum(map(self.has, words := cell.split())) > len(words) else [cell]


def read_rows(path: Path, name: str | None, features: Features) -> list[Record]:
    """Without blank rows and columns, comments, and empty cells at the end of a row."""
    if suffix_of(path) in workbook.SUFFIXES:
        rows = list(records(workbook.read_sheet(path, name)[0].open(), ","))
    else:
        rows = _text_rows(path, features)
    rows = [row for row in rows if any(row.cells)]
    if not rows:
        raise ValueError(f"{path} is empty")
    margin = min(next(at for at, cell in enumerate(row.cells) if cell) for row in rows)
    for row in rows:
        while not row.cells[-1]:
            row.cells.pop()
    return [Record(line, [_plain(cell, features) for cell in cells[margin:]]) for line, cells in rows]


def _text_rows(path: Path, features: Features) -> list[Record]:
    lines = {number: line for number, line in read_text(path).lines() if not line.startswith(("#", "```"))}
    if all(re.match(r"[^\t;|,:]+: ", line) for line in lines.values()) and len(lines) != features.count:
        return [Record(number, split_line(line.replace(": ", "\t", 1), "\t")) for number, line in lines.items()]
    delimiter = _find_delimiter(list(lines.values()), features)
    rows = [Record(number, split_line(line, delimiter)) for number, line in lines.items()]
    if delimiter != " " or not features.has(rows[-1].cells[0]):
        return rows
    others = [cell for row in rows for cell in row.cells[1:]]
    if all(map(is_word, others)) and not features.count_in(others):  # the words of one label: TP53 cell cycle
        return [Record(line, [cells[0], " ".join(cells[1:])]) for line, cells in rows]
    return rows


def split_line(line: str, delimiter: str) -> list[str]:
    """A stray quotation mark is text: it joins neither cells nor lines."""
    if delimiter == " ":
        line = line.replace("\t", " ").strip()
    if line.count('"') % 2 or '"' not in line:
        cells = re.split(" +", line) if delimiter == " " else line.split(delimiter)
    else:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _find_delimiter(lines: list[str], features: Features) -> str:
    """The one that sets most features apart. Spaces are the last resort, since labels hold them."""
    split = {each: [split_line(line, each) for line in lines[-_JUDGED_LINES:]] for each in DELIMITERS + " "}
    shares = {each: sum(len(cells) > 1 for cells in rows) / max(len(rows), 1) for each, rows in split.items()}
    counts = {each: sum(features.has(cell) for cells in rows for cell in cells) for each, rows in split.items()}
    if shares["\t"] > 0.5 and (counts["\t"] or not counts[" "]):
        return "\t"
    best = max(DELIMITERS, key=lambda each: (counts[each] > 0, round(shares[each], 1), counts[each]))
    is_numbered = all(is_number(cells[0]) for cells in split[" "][1:])
    if counts[" "] > 2 * counts[best] and shares[" "] > shares[best]:
        return " "
    if counts[best] or (shares[best] > 0.5 and all(len(cells) > 1 for cells in split[best][1:])):
        return best
    if len(lines) in (features.count, features.count + 1) and not is_numbered:  # a label for each feature
        return "\t"
    return best if shares[best] > 0.5 else " " if shares[" "] > 0.5 else "\t"


def _plain(cell: str, features: Features) -> str:
    """3.0 and 3.000e+00, as NumPy and pandas write whole numbers, are 3."""
    if not re.fullmatch(r"-?[0-9]{1,15}\.[0-9]*(e\+?[0-9]{1,2})?", cell) or features.has(cell):
        return cell
    return str(int(float(cell))) if float(cell).is_integer() else cell


def without_titles(rows: list[Record], features: Features) -> list[Record]:
    """Without the lone cells above and below a table of several columns."""

    def is_title(row: Record) -> bool:
        return len(row.cells) == 1 and not features.count_in(row.cells) and not row.cells[0].isdecimal()

    kept = [at for at, row in enumerate(rows) if not is_title(row) and len(row.cells) > 1]
    if not kept:
        return rows
    return [row for at, row in enumerate(rows) if kept[0] <= at <= kept[-1] or not is_title(row)]


def without_index(rows: list[Record], features: Features) -> list[Record]:
    """Without the row numbers that R and pandas write first. R may leave out their heading."""
    first, body = rows[0].cells, rows[1:]
    numbers = [row.cells[0] for row in body]
    if not body or not all(map(str.isdecimal, numbers)):
        return rows
    counts = numbers[0] in ("0", "1") and numbers == [str(int(numbers[0]) + at) for at in range(len(body))]
    if len(first) == max(len(row.cells) for row in body) - 1 and counts and not first[0].isdecimal():
        return [rows[0], *(Record(line, cells[1:] or [""]) for line, cells in body)]
    is_index = (counts or not first[0]) if len(first) > 2 else counts and not features.count_in(numbers)
    if is_index and fold(first[0]) in _INDEX_HEADINGS:
        headings = [f"column {cell}" if cell.isdecimal() else cell for cell in first[1:]]  # pandas numbers them too
        return [Record(rows[0].line, headings or [""]), *(Record(line, cells[1:] or [""]) for line, cells in body)]
    return rows


def columns_of(rows: list[Record]) -> list[list[str]]:
    """With empty cells where a row is short."""
    longest = max(rows, key=lambda row: len(row.cells))
    if len(rows) * len(longest.cells) > _MOST_PADDING + 2 * sum(len(row.cells) for row in rows):
        raise ValueError(f"line {longest.line} has {len(longest.cells):,} cells, far more than the other lines")
    return list(map(list, zip_longest(*(row.cells for row in rows), fillvalue="")))


def columns_of_features(counts: list[int]) -> list[int]:
    """Given how many features each column names: those that hold them, and do not name a few by chance."""
    least = _FEATURE_SHARE * max(counts)
    return [at for at, count in enumerate(counts) if count > least]


def nonzeros(cells: list[list[str]]) -> list[tuple[int, int]] | None:
    """The row and the column of each number that is not zero. None if any cell is another word."""
    distinct = {cell for row in cells for cell in row}
    if any(is_word(cell) and fold(cell) not in YES | NO for cell in distinct):
        return None
    marked = {cell for cell in distinct if fold(cell) in YES or ((number := read_number(cell)) and number.value() != 0)}
    return [(r, c) for r, row in enumerate(cells) for c, cell in enumerate(row) if cell in marked]


def matrix_parts(rows: list[Record]) -> tuple[list[str], list[str], list[list[str]]]:
    """The rows as a matrix: the names along its side and its top, and its cells. R leaves out the corner."""
    top, body = rows[0].cells, [row.cells for row in rows[1:]]
    has_corner = len(top) >= max(map(len, body), default=0)
    return [cells[0] for cells in body], top[has_corner:], [cells[1:] for cells in body]
