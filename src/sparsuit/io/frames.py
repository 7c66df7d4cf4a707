"""Sort the typed columns of any table into the rows' names, text and numbers."""

import contextlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sparsuit._runtime.types import Array
from sparsuit.io.cells import is_word, read_number
from sparsuit.io.headings import (
    are_whole,
    counts_rows,
    heads_ids,
    judge_first_row,
    may_head_names,
    numbers_are_names,
    seldom_repeat,
)
from sparsuit.io.table import Positions, Table, listed
from sparsuit.structures.names import fold

# Fewer rows than this add up to the next by chance.
_LEAST_SUMMED_ROWS = 3
# A row with a name could be a mixture of a few others, but not of so many.
_MANY_ROWS = 10
# Cells that show a column's kind, and whether it holds names; and the most characters to store at a fixed width.
_JUDGED_ROWS, _JUDGED_NAMES, _LONGEST_COLUMN = 200, 10_000, 1 << 26


def table_of(
    path: Path, *, frame: Any, header: list[str] | None, transpose: bool = False, kept: range = range(0)
) -> Table:
    """From a DataFrame with the file's columns in order. With `transpose`, its first column will be the header.

    Empty columns are left out, but for those in `kept`.
    """
    frame = frame.set_axis(range(frame.shape[1]), axis=1)
    given = header or [""] * frame.shape[1]
    headings = [name or f"column {at + 1}" for at, name in enumerate(given)]
    empty = {at for at in _empty_columns(frame) if at not in kept}
    used = [at for at in frame.columns if at not in empty] or list(frame.columns)
    gaps = [repr(headings[at]) for at in sorted(empty) if given[at] or used[0] < at < used[-1]]
    notes = [f"left out the empty column{'s' * (len(gaps) > 1)} {listed(gaps)}"] if gaps else []

    _check_one_table(path, frame, [at for at in empty if not given[at] and used[0] < at < used[-1]])
    names_at = _names_column(path, frame, used, header, transpose)
    if names_at is None and header and may_head_names(header[used[0]]):
        frame[used[0]] = _numbers_or_words(frame[used[0]])
    is_numeric = [dtype.kind in "biufc" for dtype in frame.dtypes]
    texts = [at for at in used if at != names_at and (not is_numeric[at] or _holds_ids(given[at], frame, at))]
    numeric = sorted(set(used) - {names_at, *texts})
    dtype = np.complex128 if any(each.kind == "c" for each in frame.dtypes) else np.float64
    values = (frame if len(numeric) == frame.shape[1] else frame[numeric]).to_numpy(dtype, na_value=np.nan)

    counts = Counter(headings)
    others = [at for at in (names_at, *texts) if at is not None]
    keys = {at: headings[at] if counts[headings[at]] == 1 else f"{headings[at]} (column {at + 1})" for at in others}
    cells = {keys[at]: words_of(frame[at]) for at in others}
    is_unnamed = all(fold(each[-1]) in ("", "all") for each in cells.values() if len(each))
    if header and (is_unnamed or len(values) > _MANY_ROWS) and _ends_in_sums(values):
        values, cells = values[:-1], {key: each[:-1] for key, each in cells.items()}
        notes.append("left out the last row, which is the sum of the others")
    names = {} if names_at is None else {keys[names_at]: cells.pop(keys[names_at])}
    notes += [f"took the names from {key!r}" for key in names]
    last = max([*used, *(at for at in empty if given[at])]) + 1
    return Table(
        values,
        next((each.tolist() for each in names.values()), None),
        [headings[at] for at in numeric] if header else None,
        cells,
        notes,
        row_annotations=names,
        positions=Positions(np.array(numeric, int) + 1, {key: at + 1 for at, key in keys.items()}, last),
        is_array=False,
    )


def cells_of(columns: Any) -> Array:
    """The cells of a column, or one row of them for each of a frame's, with empty strings where they are missing."""
    cells = columns.to_numpy(object).T
    return np.where(pd.isna(cells), "", cells)


def words_of(column: Any) -> Array:
    """As strings, which are empty where a cell is missing."""
    if column.dtype.kind in "iu" and not column.hasnans:
        return column.to_numpy().astype(f"U{max(len(str(column.min())), len(str(column.max())))}")
    if column.dtype.kind == "f" and are_whole(column.dropna().to_numpy(float)):
        column = column.map("{:.0f}".format, na_action="ignore")
    words = list(map(str.strip, map(str, cells_of(column).tolist())))
    longest = max(map(len, words), default=0)
    # NumPy pads every string to the longest, so one long remark would fill memory.
    return np.array(words, f"U{longest or 1}" if longest * len(words) < _LONGEST_COLUMN else object)


def _empty_columns(frame: Any) -> set[int]:
    first_is_missing = frame.columns[frame.iloc[:1].isna().to_numpy().all(axis=0)]
    return {at for at in first_is_missing if frame[at].isna().all()}


def _check_one_table(path: Path, frame: Any, gaps: list[int]) -> None:
    """Beyond a blank column, a table of another length is another table."""
    if gaps:
        ends = [side.last_valid_index() or 0 for side in (frame.iloc[:, : min(gaps)], frame.iloc[:, max(gaps) :])]
        if abs(ends[0] - ends[1]) > 1:
            raise ValueError(f"{path} has a second table after the blank column {max(gaps) + 1}; save each by itself")


def _numbers_or_words(column: Any) -> Any:
    """The column as numbers if it all is, or else as it was."""
    if column.dtype.kind in "biufc" or isinstance(column.dtype, pd.CategoricalDtype):
        return column
    if any(is_word(str(cell).strip()) for cell in column.iloc[:_JUDGED_ROWS].dropna()):
        return column
    with contextlib.suppress(TypeError, ValueError):
        return pd.to_numeric(column)
    cells = words_of(column).tolist()
    if any(map(is_word, cells)):
        return column
    return pd.Series([number.value() if number else np.nan for number in map(read_number, cells)])


def _names_column(path: Path, frame: Any, used: list[int], header: list[str] | None, transpose: bool) -> int | None:
    if len(used) == 1:
        return None
    first, heading = used[0], header[used[0]] if header else None
    column = _numbers_or_words(frame[first]) if heading is not None and may_head_names(heading) else frame[first]
    if column.dtype.kind not in "iuf":
        words = words_of(column.iloc[:_JUDGED_NAMES])
        are_words = column.dtype.kind not in "bc"
        return first if are_words and (transpose or heads_ids(heading or "") or seldom_repeat(words.tolist())) else None
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    if heading is not None and numbers_are_names(heading, numbers):
        if transpose and counts_rows(numbers) and frame[used[1]].dtype.kind == "O":
            return used[1]  # features need their real names, and not the index that pandas put before them
        return first
    if not transpose:
        return None
    others = [at for at in used[1:_JUDGED_ROWS] if frame[at].dtype.kind in "biuf"]
    samples = frame.iloc[:_JUDGED_ROWS][others].to_numpy(np.float64, na_value=np.nan).T
    verdict = judge_first_row(numbers[:_JUDGED_ROWS], samples)
    if verdict == "doubtful":
        raise ValueError(
            f"{path}, column {first + 1} could name the features or be the first sample; head it 'id' if it holds "
            "names, or else " + ("put another sample first" if header else "pass --no-header")
        )
    return first if verdict == "names" else None


def _holds_ids(heading: str, frame: Any, at: int) -> bool:
    if not heads_ids(heading) or frame[at].dtype.kind not in "iuf":
        return False
    numbers = frame[at].to_numpy(np.float64, na_value=np.nan)
    return frame.shape[1] > 1 and are_whole(numbers) and seldom_repeat(numbers)


def _ends_in_sums(values: Array) -> bool:
    """Whether the last row is a total, whatever its label. Rows of 0 and 1 add up by chance."""
    if len(values) <= _LEAST_SUMMED_ROWS or values.shape[1] < 2:
        return False
    filled = np.flatnonzero(~np.isnan(values[-1]))

    def adds_up(columns: Array) -> bool:
        with np.errstate(all="ignore"):
            return np.allclose(np.nansum(values[:-1, columns], axis=0), values[-1, columns], rtol=1e-4, atol=1e-9)

    return len(filled) > 1 and np.abs(values[-1, filled]).max() > 1 and adds_up(filled[0]) and adds_up(filled)
