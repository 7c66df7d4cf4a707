"""The columns that pandas left as words: text, numbers as people write them, or numbers with a mistake."""

import itertools
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from sparsuit._runtime.types import Array
from sparsuit.io.cells import Number, decimal_marks, is_word, lacks_number, read_number
from sparsuit.io.frames import cells_of
from sparsuit.io.irregular import Rows, sort_rows
from sparsuit.io.layout import Layout
from sparsuit.io.text import Text
from sparsuit.structures.names import fold

# Whole numbers with this many different codes among them are IDs, such as tickets, and not mistyped numbers.
_LEAST_CODES = 5
# Rows, spread over the table, that are read as text before a whole column is.
_SAMPLED_ROWS = 100


def unparsed_columns(frame: Any) -> list[int]:
    return [at for at, dtype in enumerate(frame.dtypes) if dtype.kind not in "biuf"]


class WordColumns:
    """Decides, for each column that pandas left as words, whether it holds text or numbers."""

    def __init__(self, text: Text, layout: Layout, frame: Any, rows: Rows | None, as_text: Collection[str]) -> None:
        self._text, self._layout, self._frame, self._rows = text, layout, frame, rows
        self._as_text = set(map(fold, as_text))
        self._numbers: dict[int, tuple[Array, list[str], list[Number | None]]] = {}
        unparsed = unparsed_columns(frame)
        samples = cells_of(frame[unparsed].iloc[:: len(frame) // _SAMPLED_ROWS + 1])
        for at, sample in zip(unparsed, samples, strict=True):
            if at in layout.numeric or not all(is_word(str(cell).strip()) for cell in sample):
                self._read(at)
        found = (number for _, _, numbers in self._numbers.values() for number in numbers if number)
        self.decimals = layout.decimals | decimal_marks(found)

    @property
    def rows(self) -> Rows:
        self._rows = self._rows or sort_rows(self._text, self._layout, allows_words=False)
        return self._rows

    def typed(self) -> Any:
        for at, (codes, cells, numbers) in self._numbers.items():
            decimal = self._decimal(at, cells, numbers)
            values = [each.value(decimal) if each else np.nan for each in numbers]
            self._frame[at] = np.array([*values, np.nan])[codes]  # an empty cell's code is -1
        return self._frame

    def _read(self, at: int) -> None:
        heading = self._layout.header[at] if self._layout.header else ""
        if at == self._layout.used.start and self._layout.may_have_names:
            return  # `table_of` decides whether they are
        codes, distinct = pd.factorize(self._frame[at])
        cells = [str(cell).strip() for cell in distinct]
        numbers = list(map(read_number, cells))
        counts = np.bincount(codes[codes >= 0], minlength=len(cells))
        words = [each for each, number in enumerate(numbers) if not number and not lacks_number(cells[each])]
        n_numbers = counts[[number is not None for number in numbers]].sum()
        if not words and n_numbers:
            self._numbers[at] = codes, cells, numbers
            return
        are_codes = len(words) >= _LEAST_CODES and all(cell.isdecimal() for cell in itertools.compress(cells, numbers))
        names = {fold(heading), str(at + 1), f"column {at + 1}", str(at - self._layout.used.stop)}
        if words and n_numbers >= counts[words].sum() and not are_codes and not names & self._as_text:
            line = self.rows.data[int(np.argmax(codes == words[0]))].line
            raise ValueError(
                f"{self._text.path}, line {line}, column {at + 1}{f' ({heading})' if heading else ''}: "
                f"{cells[words[0]][:40]!r} is not a number, as most of the column is; mend it, or drop the column"
            )

    def _decimal(self, at: int, cells: list[str], numbers: list[Number | None]) -> str:
        """The mark for cells such as 1,234: by the column, or else by the file, or else by its delimiter."""
        doubtful = [cell for cell, number in zip(cells, numbers, strict=True) if number and number.is_ambiguous]
        usual = {";": {","}, ",": {"."}}.get(self._layout.delimiter, set())
        has_points_alone = not any("," in cell for cell in doubtful)
        marks = decimal_marks(filter(None, numbers)) or self.decimals or ({"."} if has_points_alone else usual)
        if doubtful and len(marks) != 1:
            raise ValueError(
                f"{self._text.path}, column {at + 1}: the mark in {doubtful[0]!r} could mark decimals or thousands; "
                "save the file without thousands marks, and with decimal points"
            )
        return min(marks, default=".")
