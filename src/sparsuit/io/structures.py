"""Structures from files, and from the command line's short forms."""

import math

from sparsuit._runtime.checks import dense
from sparsuit.io import workbook
from sparsuit.io.formats import reading, split_source, suffix_of
from sparsuit.io.gmt import read_gmt
from sparsuit.io.groups import groups_from
from sparsuit.io.lists import Features, read_rows
from sparsuit.io.networks import graph_from, read_sif, tree_from
from sparsuit.io.read import ARRAY_SUFFIXES, read_table
from sparsuit.structures.base import Structure
from sparsuit.structures.blocks import Groups
from sparsuit.structures.graphs import Graph, Grid, Line
from sparsuit.structures.trees import Tree, WaveletTree

FORMS = "line, grid:120x160, wavelet:64x64[:db4], groups:FILE, tree:FILE or graph:FILE"


def read_structure(form: str, n_features: int, feature_names: list[str] | None = None) -> Structure:
    """Make a structure from the text that the commands take.

    Parameters
    ----------
    form : str
        `line`, `grid:120x160`, `wavelet:64x64[:db4]`, `groups:FILE`, `tree:FILE` or `graph:FILE`. Groups are a `.gmt`
        file, one label for each feature, pairs of a feature and its group, or lists. A tree is each node's parent. A
        graph is pairs of features, a `.sif` file or a square matrix.
    n_features : int
        The data's number of columns.
    feature_names : list of str, optional
        Their names. A file gives features by name, or by number from 0.

    Returns
    -------
    Structure
        For that many features.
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
    path, name = split_source(detail)
    if suffix_of(path) in ARRAY_SUFFIXES:
        return _from_array(kind, detail)
    suffixes, features = [suffix.lower() for suffix in path.suffixes], Features(n_features, feature_names)
    with reading(path):
        if ".gmt" in suffixes and kind == "groups":
            sets = read_gmt(path, feature_names)
            by_number = feature_names is None and all(gene.isdecimal() for genes in sets.values() for gene in genes)
            return Groups({key: list(map(int, genes)) for key, genes in sets.items()} if by_number else sets)
        if ".sif" in suffixes and kind == "graph":
            return read_sif(path, features)
        is_sheet = name is not None and suffix_of(path) in workbook.SUFFIXES and workbook.has_sheet(path, name)
        rows = read_rows(path, name if is_sheet else None, features)
        if kind == "groups":
            return groups_from(path, rows, features, None if is_sheet else name)
        if name is not None and not is_sheet:
            raise ValueError(f"{path} has no part named {name!r}")
        if kind == "tree":
            return tree_from(path, rows, features, feature_names)
        return graph_from(path, rows, features)


def _from_array(kind: str, source: str) -> Structure:
    table = read_table(source)
    if kind == "graph":
        return Graph(table.values)
    if min(table.values.shape) > 1:
        raise ValueError(f"{source} must have one value for each feature, but its shape is {table.values.shape}")
    cells = next(iter(table.text.values())) if table.text else dense(table.values).ravel()
    return Groups(cells) if kind == "groups" else Tree(cells)
