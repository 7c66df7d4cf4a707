"""Gene sets in GMT files."""

import re
from collections.abc import Sequence
from pathlib import Path

from sparsuit.io.cells import MISSING
from sparsuit.io.formats import reading
from sparsuit.io.lists import (
    Features,
    split_line,
)
from sparsuit.io.text import Record, read_text


def read_gmt(path: str | Path, feature_names: Sequence[str] | None = None) -> dict[str, list[str]]:
    """Read gene sets from a GMT file, in which each line has a name, a description and genes, with tabs between.

    A second, different set of one name gets a number.

    Parameters
    ----------
    path : str or Path
        The file.
    feature_names : list of str, optional
        The data's genes. Some files have no descriptions, so one that is among these is taken for a member. Without
        them, so are descriptions that all look like the file's genes.

    Returns
    -------
    dict of lists
        Each set's genes, by its name.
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
