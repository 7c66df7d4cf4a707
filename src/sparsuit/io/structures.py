"""Structures from files, and from the command line's short forms."""

import math
from collections import Counter
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from sparsuit.io.layout import MISSING
from sparsuit.io.read import read_matrix
from sparsuit.io.text import check_width, file_text, head, records
from sparsuit.structures.base import Structure
from sparsuit.structures.blocks import Groups
from sparsuit.structures.graphs import Graph, Grid, Line
from sparsuit.structures.trees import Tree, WaveletTree

FORMS = "line, grid:120x160, wavelet:64x64[:db4], groups:FILE, tree:FILE or graph:FILE"


def read_gmt(path: str | Path) -> dict[str, list[str]]:
    """Gene sets by name. Each line has a name, a description and genes, with tabs between."""
    sets: dict[str, list[str]] = {}
    for line, cells in records(file_text(Path(path)), "\t"):
        if not any(cells):
            continue
        if len(cells) < 3 or cells[0] in sets:
            problem = (
                f"the set {cells[0]!r} is there twice"
                if cells[0] in sets
                else "expected a name, a description and genes, with tabs between"
            )
            raise ValueError(f"{path}, line {line}: {problem}")
        sets[cells[0]] = [gene for gene in cells[2:] if gene]
    if not sets:
        raise ValueError(f"{path} is empty")
    return sets


def read_structure(form: str, n_features: int, feature_names: list[str] | None = None) -> Structure:
    """A structure from `line`, `grid:120x160`, `wavelet:64x64[:db4]`, `groups:FILE`, `tree:FILE` or `graph:FILE`.

    Groups are a `.gmt` file, one label for each feature, or pairs of a feature and its group. A tree
    is each node's parent, and a graph is pairs of features or a `.mtx` matrix. Features are given by
    name, or by number from 0.
    """
    kind, _, detail = form.partition(":")
    if form == "line":
        return Line(n_features)
    if kind in ("grid", "wavelet"):
        sides, *wavelet = detail.split(":")
        if all(side.isdecimal() for side in sides.split("x")):
            shape = tuple(map(int, sides.split("x")))
            if not n_features / 2 ** len(shape) <= math.prod(shape) <= n_features:
                raise ValueError(f"{form} has {math.prod(shape)} features, but the data has {n_features}")
            return Grid(shape) if kind == "grid" else WaveletTree(shape, wavelet[0] if wavelet else "haar")
    if kind not in ("groups", "tree", "graph") or not detail:
        raise ValueError(f"the structure must be {FORMS}, not {form!r}")
    path = Path(detail)
    if path.suffix.lower() == ".gmt" and kind == "groups":
        return Groups(read_gmt(path))
    if path.suffix.lower() in (".mtx", ".npy", ".npz", ".mat") or not path.exists():
        values = read_matrix(detail)
        return Graph(values) if kind == "graph" else (Groups if kind == "groups" else Tree)(values.ravel())
    rows = _short_rows(path)
    if kind == "graph" and len(rows[0]) == 1:
        raise ValueError(f"{path} must have two features on each line, but it starts with {rows[0][0]!r}")
    if kind == "tree" or len(rows[0]) == 1:
        cells = [row[-1] for row in rows[len(rows) == n_features + 1 :]]  # one more is a header
        return (
            Tree([float(cell) for cell in cells])
            if kind == "tree"
            else Groups([None if c in MISSING else c for c in cells])
        )
    return _from_pairs(kind, [row[:2] for row in rows], set(feature_names or ()))


def _short_rows(path: Path) -> list[list[str]]:
    text = file_text(path)
    delimiter = next((each for each in "\t;," if all(len(cells) > 1 for _, cells in head(text, each)[-3:])), None)
    is_spaced = {len(cells) for _, cells in head(text, " ")} in ({2}, {3})
    rows = [
        (line, cells)
        for line, cells in records(text, delimiter or (" " if is_spaced else "\t"))
        if any(cells) and not cells[0].startswith("#")
    ]
    if not rows:
        raise ValueError(f"{path} is empty")
    width = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    for line, cells in rows:
        check_width(path, line, cells, width)
    return [cells for _, cells in rows]


def _from_pairs(kind: str, pairs: list[list[str]], names: set[str]) -> Structure:
    if kind == "groups" and sum(pair[1] in names for pair in pairs) > sum(pair[0] in names for pair in pairs):
        pairs = [pair[::-1] for pair in pairs]
    by_number = pairs[-1][0].isdecimal() and not any(pair[0] in names for pair in pairs)
    if not (
        pairs[0][0].isdecimal()
        if by_number
        else names.intersection(pairs[0]) or any(pairs[0][1] in pair for pair in pairs[1:])
    ):
        pairs = pairs[1:]  # a header
    feature: Any = int if by_number else str
    if kind == "graph":
        return Graph([(feature(a), feature(b)) for a, b in pairs])
    groups: dict[Hashable, list[Any]] = {}
    for member, group in pairs:
        if group not in MISSING:
            groups.setdefault(group, []).append(feature(member))
    return Groups(groups)
