"""Groups of features: pairs, labels, tables and lists, as people type them."""

import re
from collections import Counter
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from sparsuit.io.cells import MISSING, is_number, same_spelling
from sparsuit.io.lists import (
    NO,
    YES,
    Features,
    columns_of,
    columns_of_features,
    matrix_parts,
    nonzeros,
    without_index,
    without_titles,
)
from sparsuit.io.table import listed
from sparsuit.io.text import Record, ragged_row
from sparsuit.structures.blocks import Groups
from sparsuit.structures.names import NameIndex, fold

_GROUP_WORDS = {"group", "set", "geneset", "pathway", "term", "module", "cluster", "category", "block", "label", "gs"}
_FEATURE_WORDS = {"gene", "feature", "variable", "symbol", "probe", "column", "member"}

Pairs = list[tuple[str, str]]  # a feature and its group


def groups_from(path: Path, rows: list[Record], features: Features, column: str | None) -> Groups:
    """`column` is the heading of the groups' column, if the user gave it."""
    rows = without_titles(rows, features)
    pairs = _from_matrix(rows, features)
    if pairs is None:
        rows = without_index(rows, features)
        columns = columns_of(rows)
        counting = [str(at + 1) for at in range(features.count)]
        if len(columns) == 2 and columns[0][-features.count :] == counting and not features.count_in(counting):
            return _from_labels(path, columns[1], features.count)  # after R's row numbers
        if len(columns) == 1 or (len(rows) == 1 and not features.count_in(rows[0].cells) and len(columns) > 2):
            if 2 * features.count_in(columns[0]) > len(rows) > 2 and not _has_repeats(columns[0]):
                raise ValueError(f"{path} lists features, one a line; give pairs of a feature and its group")
            return _from_labels(path, columns[0] if len(columns) == 1 else rows[0].cells, features.count)
        if column is not None:
            rows = _with_only(path, rows, features, column)
        are_lists_of_numbers = len(columns) > 2 and not any(map(features.count_in, columns))
        are_lists_of_numbers &= all(cell.isdecimal() for row in rows[1:] for cell in row.cells[1:] if cell)
        pairs = _from_lists(path, rows, features.by_number() if are_lists_of_numbers else features)
    pairs = [(feature, group) for feature, group in pairs if feature and group not in MISSING]
    by_number = all(feature.isdecimal() and not features.has(feature) for feature, _ in pairs)
    spelling = same_spelling([group for _, group in pairs], keeps_codes=False)
    groups: dict[Hashable, list[Any]] = {}
    for feature, group in pairs:
        groups.setdefault(spelling[group], []).append(int(feature) if by_number else feature)
    if len(groups) > 2 and all(len(members) == 1 for members in groups.values()):
        raise ValueError(f"{path} puts no two features in one group; give pairs of a feature and its group")
    if not groups:
        raise ValueError(f"{path} puts no feature in a group")
    return Groups(groups)


def _with_only(path: Path, rows: list[Record], features: Features, column: str) -> list[Record]:
    """The features' column, and the one that is headed so."""
    if not (found := NameIndex(rows[0].cells).find(column)):
        raise ValueError(f"{path} has no column {column!r}; it has {listed(rows[0].cells)}")
    columns = columns_of(rows)
    own = max((cells for at, cells in enumerate(columns) if at != found[0]), key=features.count_in)
    pairs = [["feature", "group"], *map(list, zip(own[1:], columns[found[0]][1:], strict=True))]
    return [Record(row.line, cells) for row, cells in zip(rows, pairs, strict=True)]


def _from_labels(path: Path, labels: list[str], count: int) -> Groups:
    if len(labels) == count + 1 and fold(labels[0]) not in map(fold, labels[1:]):
        labels = labels[1:]  # a header
    if len(labels) != count:
        raise ValueError(
            f"{path} has {len(labels):,} labels, but there are {count:,} features; give one label for each, or pairs "
            "of a feature and its group"
        )
    spelling = same_spelling(labels, keeps_codes=False)
    return Groups([None if label in MISSING else spelling[label] for label in labels])


def _from_matrix(rows: list[Record], features: Features) -> Pairs | None:
    """Features along one side, groups along the other, and 1 or TRUE where one is in the other."""
    side, top, cells = matrix_parts(rows)
    if len(top) < 2 or len(side) < 2 or len(top) < max(map(len, cells)):
        return None
    on_side, on_top = features.count_in(side), features.count_in(top)
    if not (on_side or on_top) or not {fold(cell) for row in cells for cell in row} <= YES | NO:
        return None
    marks = nonzeros(cells) or []
    return [(side[r], top[c]) if on_side >= on_top else (top[c], side[r]) for r, c in marks]


def _from_lists(path: Path, rows: list[Record], features: Features) -> Pairs:
    """Where the features are tells pairs from a list on each row, and from a list in each column."""
    columns, first = columns_of(rows), rows[0].cells
    counts, n_in_first_row = list(map(features.count_in, columns)), features.count_in(first)
    if len(rows) == 2 and n_in_first_row == sum(counts) > 1 and counts[0]:  # the features, with their labels below
        return list(zip(first, rows[1].cells, strict=False))
    headed = [at for at, cell in enumerate(first) if _says(cell, _FEATURE_WORDS)]
    named = columns_of_features(counts) or headed[:1] or [0]
    n_distinct = [len(set(cells) - {""}) for cells in columns]
    if not n_in_first_row and any(_says(cell, _GROUP_WORDS) for cell in first):
        headed = [at for at in headed if at in named]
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
    if n_in_first_row:  # lists with no names, which go by their first member
        return [(cells[0], cells[0]) for _, cells in rows] + by_row
    raise ValueError(
        f"{path} has features in several columns, so a group could be a row or a column; give pairs of a feature and "
        "its group, under the headings 'feature' and 'group'"
    )


def _from_pairs(path: Path, rows: list[Record], own: int, features: Features) -> Pairs:
    """Features are in column `own`."""
    columns, first = columns_of(rows), rows[0].cells
    if columns[own][-1].isdecimal() and not features.count_in(columns[own]):
        has_header = not columns[own][0].isdecimal()
    else:
        has_header = not features.count_in(columns[own][:1]) and not any(cells[0] in cells[1:] for cells in columns)
        has_header &= bool(features.count_in(columns[own])) or any(_says(cell, _FEATURE_WORDS) for cell in first)

    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    width = max(len(first), max(widths, key=widths.__getitem__, default=0))
    if long := [row for row in rows if len(row.cells) > width]:
        raise ragged_row(path, long[0], width)
    other = _group_column(path, columns, own, has_header)
    members, labels = columns[own][has_header:], columns[other][has_header:]
    if other < own and any(labels[:1]) and not _has_repeats(labels):  # each label stands once, as in merged cells
        for at in range(1, len(labels)):
            labels[at] = labels[at] or labels[at - 1]
    parts = {part.strip() for label in labels if ";" in label for part in label.split(";")}
    are_lists = not parts.isdisjoint(labels)  # as in "P53; repair"
    return [
        (feature, group.strip())
        for cell, label in zip(members, labels, strict=True)
        for feature in features.listed_in(cell)
        for group in (label.split(";") if are_lists else [label])
    ]


def _group_column(path: Path, columns: list[list[str]], own: int, has_header: bool) -> int:
    """The one that is headed so, or else whose cells repeat. Several may, if they make the same groups."""

    def merit(at: int) -> tuple[bool, ...]:
        cells = columns[at][has_header:]
        is_headed = has_header and _says(columns[at][0], _GROUP_WORDS)
        return len(set(cells)) > 1, is_headed, _has_repeats(cells), not all(map(is_number, cells))

    merits = {at: merit(at) for at in range(len(columns)) if at != own}
    highest = max(merits.values())
    best, *rivals = [at for at in merits if merits[at] == highest]
    for rival in rivals:
        n_kinds = len(set(zip(columns[best], columns[rival], strict=True)))
        if not n_kinds == len(set(columns[best])) == len(set(columns[rival])):
            raise ValueError(
                f"{path} could have its groups in column {best + 1} or {rival + 1}; name one with {path}:HEADING"
            )
    return best


def _says(heading: str, words: set[str]) -> bool:
    return any(word.removesuffix("s") in words for word in re.split(r"[ _.-]", fold(heading)))


def _has_repeats(cells: list[str]) -> bool:
    filled = list(filter(None, cells))
    return len(set(filled)) < len(filled)
