"""Networks and trees: lists of edges, SIF, adjacency tables, and each node's parent."""

import re
from pathlib import Path

import numpy as np

from sparsuit.io.cells import MISSING, is_number, read_number
from sparsuit.io.lists import (
    Features,
    columns_of,
    columns_of_features,
    matrix_parts,
    nonzeros,
    without_index,
    without_titles,
)
from sparsuit.io.text import Record, ragged_row, read_text
from sparsuit.structures.graphs import Graph
from sparsuit.structures.names import NameIndex, fold
from sparsuit.structures.trees import Tree

_NODE_HEADING = re.compile(
    r"from|to|[ijuv]|row|col|source|target|(node|gene|protein|feature|var|v|interactor)[ _.]?[12ab]"
)
_WEIGHT_HEADING = re.compile(r"(.*[ _.])?(weight|value|score|freq|count|linked|edge)")

Edges = list[tuple[str, str]]


def read_sif(path: Path, features: Features) -> Graph:
    """Each line has a node, a kind of link, and any number of other nodes. With a tab anywhere, only tabs separate."""
    lines = [line.strip() for _, line in read_text(path).lines() if not line.startswith("#")]
    delimiter = "\t" if any("\t" in line for line in lines) else None
    rows = [[cell.strip('" ') for cell in line.split(delimiter)] for line in lines]
    if pair := next((cells for cells in rows if len(cells) == 2), None):
        raise ValueError(f"{path} must have a node, a kind of link and other nodes on each line, but one is {pair}")
    return _graph(path, [(cells[0], other) for cells in rows for other in cells[2:]], features)


def graph_from(path: Path, rows: list[Record], features: Features) -> Graph:
    rows = without_titles(rows, features)
    if (edges := _from_named_matrix(rows, features)) is not None:
        return _graph(path, edges, features)
    if (links := _from_bare_matrix(rows, features)) is not None:
        return Graph(links, n_features=len(rows))
    return _graph(path, _from_lists(path, without_index(rows, features), features), features)


def _graph(path: Path, edges: Edges, features: Features) -> Graph:
    edges = [edge for edge in edges if all(node not in MISSING or features.has(node) for node in edge)]
    if not edges:
        raise ValueError(f"{path} has no edge")
    n_named = [features.has(a) + features.has(b) for a, b in edges]
    if max(n_named) == 1:
        raise ValueError(f"{path} links no two features; give pairs of features, or a square table of 0 and 1")
    by_number = all(node.isdecimal() and not features.has(node) for edge in edges for node in edge)
    return Graph([(int(a), int(b)) for a, b in edges] if by_number else edges)


def _from_bare_matrix(rows: list[Record], features: Features) -> list[tuple[int, int]] | None:
    """A square of numbers with no names. Three weighted edges also make a square, but not a symmetric one."""
    cells, size = [row.cells for row in rows], len(rows)
    if size < 3 or any(len(row) != size for row in cells) or (size == 3 and features.count != 3):
        return None
    is_matrix = size > 3 or cells == columns_of(rows) or {cell for row in cells for cell in row} <= {"0", "1"}
    return nonzeros(cells) if is_matrix else None


def _from_named_matrix(rows: list[Record], features: Features) -> Edges | None:
    """An adjacency table, with names along its top, its side or both."""

    def are_names(names: list[str]) -> bool:
        return len(set(names)) == len(names) > 1 and 2 * features.count_in(names) > len(names)

    side, top, cells = matrix_parts(rows)
    is_named_twice = set(side) == set(top) and len(set(side)) == len(side) > 1 and side != ["0", "1"]
    if not is_named_twice and not (are_names(side) and are_names(top) and not any(map(is_number, top))):
        whole, first_column = [row.cells for row in rows], [row.cells[0] for row in rows]
        if len(whole) == len(whole[0]) + 1 and are_names(whole[0]):
            side, top, cells = whole[0], whole[0], whole[1:]
        elif len(whole) == len(whole[0]) - 1 > 2 and are_names(first_column):
            side, top, cells = first_column, first_column, [row[1:] for row in whole]
        else:
            return None
        if any(map(features.has, {cell for row in cells for cell in row} - {"0", "1"})):
            return None
    marks = nonzeros(cells) if len(top) >= max(map(len, cells)) else None
    return None if marks is None else [(side[r], top[c]) for r, c in marks]


def _from_lists(path: Path, rows: list[Record], features: Features) -> Edges:
    """Pairs among other columns, or a node and then its neighbors."""
    columns, first = columns_of(rows), rows[0].cells
    if len(columns) == 1:
        raise ValueError(f"{path} must have two features on each line, but it starts with {first[0]!r}")
    counts = list(map(features.count_in, columns))
    has_header = _has_header(first, columns, features)
    headings, body = (list(map(fold, first)), rows[1:]) if has_header else ([], rows)
    odd = [row for row in body if len(row.cells) != len(body[0].cells)]
    if odd and not any(counts):
        raise ragged_row(path, odd[0], len(body[0].cells))

    if len(columns) > 3 and _are_mostly_numbers(rows, features):
        if len(rows) == 2 and not (any(counts) or has_header):
            return list(zip(first, rows[1].cells, strict=True))  # the sources, and below them the targets
        if any(features.count_in(cells) > 2 for _, cells in rows[:3]) or not (any(counts) or has_header):
            raise ValueError(
                f"{path} is neither a list of edges nor an adjacency table, with names along its top and its side "
                "and only numbers inside"
            )

    source, target = _node_columns(counts, headings)
    beyond = [cell for _, cells in body for cell in cells[target + 1 :] if cell]
    has_lists = 2 * features.count_in(beyond) > len(beyond) and len(headings) < len(columns)
    if has_lists and (odd or not any(map(is_number, beyond))):
        return [(cells[source], cell) for _, cells in body for cell in cells[target:]]

    weights = [at for at, name in enumerate(headings) if at > target and _WEIGHT_HEADING.fullmatch(name)]
    # A matrix in long form lists the absent edges too.
    links = [cells for _, cells in body if len(cells) > target and not (weights and _is_zero(cells, weights[0]))]
    return [(cells[source], other) for cells in links for other in features.listed_in(cells[target])]


def _has_header(first: list[str], columns: list[list[str]], features: Features) -> bool:
    if any(map(features.count_in, columns)):
        return not features.count_in(first) and not any(cells[0] in cells[1:] for cells in columns)
    if columns[0][-1].isdecimal():
        return not first[0].isdecimal()
    return _NODE_HEADING.fullmatch(fold(first[0])) is not None


def _are_mostly_numbers(rows: list[Record], features: Features) -> bool:
    cells = [cell for row in rows for cell in row.cells]
    return 2 * sum(is_number(cell) and not features.has(cell) for cell in cells) > len(cells)


def _node_columns(counts: list[int], headings: list[str]) -> list[int]:
    """The two that are headed so; or else that name features, the first two before others."""
    named = set(columns_of_features(counts))
    headed = [
        at for at, heading in enumerate(headings) if _NODE_HEADING.fullmatch(heading) and (at in named or not named)
    ]
    by_count = sorted(range(len(counts)), key=lambda at: (at not in named, at > 1, -counts[at]))
    return headed if len(headed) == 2 else sorted(by_count[:2])


def _is_zero(cells: list[str], at: int) -> bool:
    number = read_number(cells[at]) if at < len(cells) else None
    return number is not None and number.value() == 0


def tree_from(path: Path, rows: list[Record], features: Features, names: list[str] | None) -> Tree:
    """Each node's parent, in order or beside the node. A root's is -1, or is missing."""
    rows = without_index(rows, features) if len(rows[0].cells) > 2 or rows[0].cells[0] == "" else rows
    headings = list(map(fold, rows[0].cells))
    rows = rows[len(rows) == features.count + 1 or "parent" in headings :]  # one more is a header
    if not rows:
        raise ValueError(f"{path} has a header and no data")
    columns, index = columns_of(rows)[:: -1 if headings[0] == "parent" else 1], NameIndex(names or ())
    columns = [rows[0].cells] if len(rows) == 1 and "parent" not in headings else columns
    by_name = any(features.has(cell) for cell in columns[-1])

    def place(cell: str, line: int) -> int:
        if cell in MISSING or cell == "-1":
            return -1
        if (found := index.find(cell) if by_name else None) or cell.isdecimal():
            return found[0] if found else int(cell)
        raise ValueError(f"{path}, line {line}: {cell!r} is neither a feature's name nor its number")

    lines = [row.line for row in rows] * (len(columns[0]) // len(rows))
    parents = list(map(place, columns[-1], lines, strict=True))
    if len(columns) == 1:
        return Tree(parents)
    nodes = list(map(place, columns[0], lines, strict=True))
    if len(columns) > 2 or len(set(nodes)) < len(nodes) or not set(nodes) <= set(range(features.count)):
        raise ValueError(f"{path} must have each node once, by name or by number from 0, and then its parent")
    in_order = np.full(features.count, -1)
    in_order[nodes] = parents
    return Tree(in_order)
