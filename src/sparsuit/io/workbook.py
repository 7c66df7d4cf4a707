"""Excel workbooks. A sheet becomes CSV, so that it is read by the same rules."""

import re
import warnings
from pathlib import Path
from typing import Any

from sparsuit._runtime.memory import check_fits
from sparsuit.io.formats import reading
from sparsuit.io.table import listed
from sparsuit.io.text import Text, text_of
from sparsuit.structures.names import NameIndex

SUFFIXES = (".xlsx", ".xlsm")
# Roughly, as a Python object in a list.
_BYTES_PER_CELL = 50


def read_sheet(path: Path, name: str | None) -> tuple[Text, list[str]]:
    """The named sheet, or else the first visible one with data; and a note that says which."""
    import openpyxl

    # It warns of each style or extension that it does not know.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        book = openpyxl.load_workbook(file, read_only=True)
        title, rows = _choose(path, name, book.worksheets)
        if formulas := [(r, c) for r, row in enumerate(rows) for c, cell in enumerate(row) if _is_formula(cell)]:
            written, rows = rows, _rows(path, openpyxl.load_workbook(file, read_only=True, data_only=True)[title])
            if all(c >= len(rows[r]) or rows[r][c] is None for r, c in formulas):
                r, c = formulas[0]
                raise ValueError(
                    f"{path}, line {r + 1}, column {c + 1}: the formula {written[r][c]!r} has no stored value; open "
                    "the workbook in a spreadsheet and save it"
                )
    width = max((at + 1 for row in rows for at, cell in enumerate(row) if cell is not None), default=0)
    check_fits(path, [len(rows), width], _BYTES_PER_CELL)
    others = [sheet.title for sheet in book.worksheets if sheet.title != title]
    notes = [f"took the sheet {title!r}, not {listed(others)}"] if others and name is None else []
    return text_of(path, ([*map(_as_written, row[:width]), *[None] * (width - len(row))] for row in rows)), notes


def has_sheet(path: Path, name: str) -> bool:
    import openpyxl

    with reading(path), path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        return bool(NameIndex(openpyxl.load_workbook(file, read_only=True).sheetnames).find(name))


def _choose(path: Path, name: str | None, sheets: list[Any]) -> tuple[str, list[tuple[Any, ...]]]:
    titles = [sheet.title for sheet in sheets]
    if name is not None:
        if not (found := NameIndex(titles).find(name)):
            raise ValueError(f"{path} has no sheet {name!r}; it has {listed(titles)}")
        return titles[found[0]], _rows(path, sheets[found[0]])
    filled = []
    for sheet in sheets:
        rows = _rows(path, sheet) if sheet.sheet_state == "visible" else []
        if sum(any(isinstance(cell, int | float) or _is_formula(cell) for cell in row) for row in rows) > 1:
            return sheet.title, rows  # a cover or a page of notes has hardly a number
        if n_cells := sum(cell is not None for row in rows for cell in row):
            filled.append((n_cells, sheet.title, rows))
    if not filled:
        raise ValueError(f"{path} has no visible sheet with data; its sheets are {listed(titles)}")
    return max(filled, key=lambda each: each[0])[1:]


def _rows(path: Path, sheet: Any) -> list[tuple[Any, ...]]:
    sheet.reset_dimensions()  # the declared size may be false, or huge
    rows, n_cells = [], 0
    for row in sheet.values:
        rows.append(row)
        n_cells += len(row) + 1
        check_fits(path, [n_cells], _BYTES_PER_CELL, unit="cells or more")
    return rows


def _is_formula(cell: Any) -> bool:
    return cell.startswith("=") if isinstance(cell, str) else type(cell).__name__.endswith("Formula")


def _as_written(cell: Any) -> Any:
    """A stored 1.234 gets a fourth decimal, so that no typed number can make it pass for thousands."""
    return f"{cell}0" if isinstance(cell, float) and re.fullmatch(r"-?[1-9][0-9]{0,2}\.[0-9]{3}", str(cell)) else cell
