"""Groups of features: gene sets, pairs, labels, and lists as people type them."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from sparsuit.io.cells import MISSING, is_number, same_spelling
from sparsuit.io.formats import reading
from sparsuit.io.lists import Features, columns_of, matrix_parts, nonzeros, split_line, without_index, without_titles
from sparsuit.io.text import Record, ragged_row, read_text
from sparsuit.structures.blocks import Groups
from sparsuit.structures.names import fold

_GROUP_WORDS = {"group", "set", "geneset", "pathway", "term", "module", "cluster", "category", "block", "label"}
_FEATURE_WORDS = {"gene", "feature", "variable", "symbol", "probe", "column", "member"}
# A column holds features if it has this share as many as the column with the most.
_FEATURE_SHARE = 0.1

Pairs = list[tuple[str, str]]  # a feature and its group


def read_gmt(path: str | Path, feature_names: Sequence[str] | None = None) -> dict[str, list[str]]:
    """Gene sets by name. Each line has a name, a description and genes, with tabs between.

    Some files have no descriptions. One that is among `feature_names` is a member; without those, so are
    descriptions that all look like the file's genes. A second, different set of one name gets a number.
    """
    path = Path(path)
    with reading(path):
        rows = [Record(number, _gmt_cells(line)) for number, line in read_text(path).lines()]
    rows = [row for row in rows if any(row.cells) and not (row.cells[0].startswith("#") and len(row.cells) == 1)]
    if not rows:
        raise ValueError(f"{path} is empty")
    if short := [row.line for row in rows if len(row.cells) < 2]:
        raise ValueError(f"{path}, line {short[0]}: expected a name, a description and genes, with tabs between")
    features = Features(0, feature_names)
    has_no_descriptions = feature_names is None and _starts_with_genes([row.cells for row in rows])
    sets: dict[str, list[str]] = {}
    for _, (name, description, *genes) in rows:
        is_member = has_no_descriptions or features.has(description)
        members = list(filter(None, [description, *genes] if is_member else genes))
        key, copy = name, 1
        while set(sets.setdefault(key, members)) != set(members):
            copy += 1
            key = f"{name} ({copy})"
    return sets


def _gmt_cells(line: str) -> list[str]:
    """Quotation marks count only around a whole cell, as a spreadsheet adds them."""
    cells = [cell.strip() for cell in line.split("\t")]
    return [split_line(cell, "\t")[0] if re.fullmatch(r'".*"', cell) else cell for cell in cells]


def _starts_with_genes(rows: list[list[str]]) -> bool:
    def kind(cell: str) -> str:
        return "id" if cell.isdecimal() else "symbol" if re.fullmatch(r"[A-Z][A-Z0-9]*(orf\d+)?(-\w+)?", cell) else ""

    kinds = {kind(gene) for cells in rows for gene in cells[2:]} - {""} or {"id", "symbol"}
    return all(kind(cells[1]) in kinds and cells[1] not in MISSING and cells[1] != cells[0] for cells in rows)


def groups_from(path: Path, rows: list[Record], features: Features) -> Groups:
    rows = without_titles(rows, features)
    pairs = _from_matrix(rows, features)
    if pairs is None:
        rows = without_index(rows, features)
        columns = columns_of(rows)
        counting = [str(at + 1) for at in range(features.count)]
        if len(columns) == 2 and columns[0][-features.count :] == counting and not features.count_in(counting):
            return _from_labels(path, columns[1], features.count)  # after R's row numbers
        if len(columns) == 1 or (len(rows) == 1 and not features.count_in(rows[0].cells) and len(columns) > 2):
            return _from_labels(path, columns[0] if len(columns) == 1 else rows[0].cells, features.count)
        pairs = _from_lists(path, rows, features)
    pairs = [(feature, group) for feature, group in pairs if feature and group not in MISSING]
    by_number = all(feature.isdecimal() and not features.has(feature) for feature, _ in pairs)
    spelling = same_spelling([group for _, group in pairs], keeps_short_codes=False)
    groups: dict[Hashable, list[Any]] = {}
    for feature, group in pairs:
        groups.setdefault(spelling[group], []).append(int(feature) if by_number else feature)
    if not groups:
        raise ValueError(f"{path} puts no feature in a group")
    return Groups(groups)


def _from_labels(path: Path, labels: list[str], count: int) -> Groups:
    if len(labels) == count + 1 and fold(labels[0]) not in map(fold, labels[1:]):
        labels = labels[1:]  # a header
    if len(labels) != count:
        raise ValueError(
            f"{path} has {len(labels):,} labels, but there are {count:,} features; give one label for each, or pairs "
            "of a feature and its group"
        )
    spelling = same_spelling(labels, keeps_short_codes=False)
    return Groups([None if label in MISSING else spelling[label] for label in labels])


def _from_matrix(rows: list[Record], features: Features) -> Pairs | None:
    """Features along one side, groups along the other, and 1 or TRUE where one is in the other."""
    side, top, cells = matrix_parts(rows)
    if len(top) < 2 or len(side) < 2 or len(top) < max(map(len, cells)):
        return None
    on_side, on_top = features.count_in(side), features.count_in(top)
    if not (on_side or on_top) or not {fold(cell) for row in cells for cell in row} <= {"", "0", "1", "true", "false"}:
        return None
    marks = nonzeros(cells) or []
    return [(side[r], top[c]) if on_side >= on_top else (top[c], side[r]) for r, c in marks]


def _from_lists(path: Path, rows: list[Record], features: Features) -> Pairs:
    """Where the features are tells pairs from a list on each row, and from a list in each column."""
    columns, first = columns_of(rows), rows[0].cells
    counts, n_in_first_row = list(map(features.count_in, columns)), features.count_in(first)
    if len(rows) == 2 and n_in_first_row == sum(counts) > 1 and counts[0]:  # the features, with their labels below
        return list(zip(first, rows[1].cells, strict=False))
    named = [at for at, count in enumerate(counts) if count > _FEATURE_SHARE * max(counts)] or [0]
    n_distinct = [len(set(cells) - {""}) for cells in columns]
    if not n_in_first_row and any(_says(cell, _GROUP_WORDS) for cell in first):
        headed = [at for at in named if at < len(first) and _says(first[at], _FEATURE_WORDS)]
        if headed and len(first) == len(columns):
            return _from_pairs(path, rows, max(headed, key=counts.__getitem__), features)

    by_row = [(each, cells[0]) for _, cells in rows for cell in cells[1:] for each in features.listed_in(cell)]
    if not counts[0] and sum(map(bool, counts)) > 1 and not _has_repeats(columns[0]):
        return by_row
    if len(named) == 1:
        return _from_pairs(path, rows, named[0], features)
    if not counts[0]:
        return by_row
    if not n_in_first_row and len(first) == len(columns) and not any(map(_has_repeats, columns)):
        return [(cell, cells[0]) for cells in columns for cell in cells[1:]]
    if len(columns) == 2:  # groups that are named after features
        return _from_pairs(path, rows, max(named, key=lambda at: (counts[at], n_distinct[at])), features)
    if len({len(row.cells) for row in rows}) > 1 and n_in_first_row:
        return by_row
    raise ValueError(
        f"{path} has features in several columns, so a group could be a row or a column; give pairs of a feature and "
        "its group, under the headings 'feature' and 'group'"
    )


def _from_pairs(path: Path, rows: list[Record], own: int, features: Features) -> Pairs:
    """Features are in column `own`. Their groups are in the one headed so, or else the first whose cells repeat."""
    columns, first = columns_of(rows), rows[0].cells
    if columns[own][-1].isdecimal() and not features.count_in(columns[own]):
        has_header = not columns[own][0].isdecimal()
    else:
        has_header = not features.count_in(columns[own][:1]) and not any(cells[0] in cells[1:] for cells in columns)
        has_header &= bool(features.count_in(columns[own])) or any(_says(cell, _FEATURE_WORDS) for cell in first)

    def merit(at: int) -> tuple[bool, bool, bool]:
        is_headed = has_header and _says(columns[at][0], _GROUP_WORDS)
        return is_headed, _has_repeats(columns[at]), not all(map(is_number, columns[at][1:]))

    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    width = max(len(first), widths.most_common(1)[0][0])
    if long := [row for row in rows if len(row.cells) > width]:
        raise ragged_row(path, long[0], width)
    other = max((at for at in range(len(columns)) if at != own), key=merit)
    pairs = list(zip(columns[own], columns[other], strict=True))[has_header:]
    return [(feature, group) for cell, group in pairs for feature in features.listed_in(cell)]


def _says(heading: str, words: set[str]) -> bool:
    return any(word.removesuffix("s") in words for word in re.split(r"[ _.-]", fold(heading)))


def _has_repeats(cells: list[str]) -> bool:
    filled = list(filter(None, cells))
    return len(set(filled)) < len(filled)
