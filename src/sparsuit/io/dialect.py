"""Find what separates the cells of a text table."""

import csv
import re
from collections import Counter

from sparsuit.io.cells import is_number, is_word
from sparsuit.io.text import Record, Text, records

#: Those that a file does not hold by chance, least often so first.
DELIMITERS = "\t;|,"
# The layout is found from this many lines, or from fewer long ones, and from this many columns.
_HEAD_LINES, _LEAST_LINES, _HEAD_CHARACTERS, SAMPLED_COLUMNS = 120, 8, 1 << 18, 64

_SPACED_QUOTE = re.compile(r'(?<![^ \n])"(?:[^"\n]|"")*+"(?![^ \n])')


def head_lines(text: Text) -> list[str]:
    """The first lines. Those without a digit count for little, since titles and comments can be many."""
    lines, count, size = [], 0.0, 0
    for line in text.open():
        lines.append(line)
        count += 0.1 if line.startswith("#") or not re.search("[0-9]", line) else 1
        size += len(line)
        if count >= _HEAD_LINES or (size > _HEAD_CHARACTERS and count >= _LEAST_LINES):
            break
    return lines


def split_head(lines: list[str], delimiter: str) -> list[Record]:
    try:
        return [record for record in records(lines, delimiter) if any(record.cells)]
    except csv.Error:  # one huge field
        return []


def typical_rows(rows: list[Record]) -> list[list[str]]:
    """Rows that are surely data: the later ones, with a number if any has one, of the commonest length."""
    cells = [row.cells for row in rows]
    cells = [row for row in cells if not row[0].startswith("#")] or cells
    with_numbers = [row for row in cells if any(map(is_number, row[:SAMPLED_COLUMNS]))]
    cells = with_numbers if 4 * len(with_numbers) > len(cells) or len(with_numbers) > 2 else cells
    later = cells[len(cells) // 2 :]
    widths, overall = Counter(map(len, later)), Counter(map(len, cells))
    width = max(widths, key=lambda each: (widths[each] + overall[each], each), default=0)
    return [row for row in later if len(row) == width]


def find_delimiter(lines: list[str]) -> str:
    """The one that splits the rows alike, the header too, and into the most numbers. Spaces are the last resort."""
    whole = _SPACED_QUOTE.sub("", "".join(lines))
    heads = {each: split_head(lines, each) for each in DELIMITERS if each in whole}
    heads = {each: rows for each, rows in heads.items() if _splits(rows) and not _are_decimals(each, rows)}
    if len(heads) == 1 and " " not in whole and ("\t" in heads or "\t" not in whole):
        return next(iter(heads))
    best, spaced = max(heads, key=lambda each: _plausibility(heads[each]), default=None), split_head(lines, " ")
    if best is None:
        return " " if _are_spaced_columns(spaced) else "\t"
    if best == "\t":  # spaces split at tabs too, and would also split names such as "mouse 1"
        is_spaced = _runs_numbers_together(heads[best]) and not _has_heading_row(heads[best])
    else:
        gains = [share(spaced) - share(heads[best]) for share in (_share_of_numbers, _share_alike)]
        is_spaced = min(gains) >= 0 and max(gains) > 0
    return " " if is_spaced and _are_spaced_columns(spaced) else best


def _splits(rows: list[Record]) -> bool:
    """Whether the data has several columns. In one column of labels, only some hold a comma."""
    body = typical_rows(rows)
    return bool(body) and len(body[0]) > 1 and 2 * sum(len(row.cells) > 1 for row in rows[-9:]) > len(rows[-9:])


def _are_decimals(delimiter: str, rows: list[Record]) -> bool:
    """Whether this is one column of numbers such as 1,5. A line with no comma shows that, as 8,02 does."""
    if delimiter != ",":
        return False
    if len(rows[0].cells) == 2 and not any(map(is_number, rows[0].cells)):
        return False  # two headings
    pairs = [row.cells for row in rows if len(row.cells) > 1]
    has_zeros = any(re.fullmatch("0[0-9]+", cells[1]) for cells in pairs)
    # R writes row numbers under no heading.
    counts_rows = len(pairs) > 2 and [cells[0] for cells in pairs] == [str(at + 1) for at in range(len(pairs))]
    is_shown = has_zeros or (len(pairs) < len(rows) and not counts_rows)
    return is_shown and all(is_number(",".join(cells)) for cells in pairs)


def _plausibility(rows: list[Record]) -> float:
    # Decimal commas split into numbers too, but leave the true delimiter inside some of the pieces.
    is_torn = any(re.search(r"[0-9%] ?[\t;|]|[\t;|] ?[-+$(]?[0-9]", cell) for cell in typical_rows(rows)[0])
    return _share_of_numbers(rows) + _share_alike(rows) + (_has_heading_row(rows) - is_torn) / 2


def _share_of_numbers(rows: list[Record]) -> float:
    cells = [cell for row in typical_rows(rows)[:10] for cell in row[:SAMPLED_COLUMNS] if cell]
    return sum(not is_word(cell) for cell in cells) / max(len(cells), 1)


def _share_alike(rows: list[Record]) -> float:
    """How many rows have the commonest length."""
    return max(Counter(len(row.cells) for row in rows).values(), default=0) / max(len(rows), 1)


def _has_heading_row(rows: list[Record]) -> bool:
    width = len(typical_rows(rows)[0])
    first = next(row.cells for row in rows if len(row.cells) == width)
    return not any(re.search(r"(^|\s)[-+]?[0-9]", cell) for cell in first[:SAMPLED_COLUMNS])


def _runs_numbers_together(rows: list[Record]) -> bool:
    """Whether most rows have a cell that is several numbers, as when columns are lined up with spaces."""

    def is_several(cell: str) -> bool:
        first, *others = cell.split() or [""]
        has_two_numbers = len(others) + is_number(first) > 1 and all(map(is_number, others))
        return has_two_numbers and not is_number(cell)

    body = typical_rows(rows)
    return 2 * sum(any(map(is_several, row[:SAMPLED_COLUMNS])) for row in body) > len(body)


def _are_spaced_columns(rows: list[Record]) -> bool:
    """False for one column of labels such as "type 2", or of numbers such as 1 234."""
    body = typical_rows(rows)
    if not body or len(body[0]) == 1 or not any(map(is_number, body[0])):
        return False
    data = [row.cells for row in rows if any(map(is_number, row.cells[:SAMPLED_COLUMNS]))]
    if any(len(row.cells) == 1 for row in rows) and all(is_number(" ".join(cells)) for cells in data):
        return False
    has_one_prefix = len(data) > 1 and len({cells[0] for cells in data}) == 1 and is_word(data[0][0])
    return not (has_one_prefix and len(body[0]) == 2)
