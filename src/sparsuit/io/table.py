"""What every reader returns, and the limit on its size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import psutil
from scipy import sparse

from sparsuit._runtime.checks import dense
from sparsuit._runtime.types import Array, Matrix


@dataclass(frozen=True, eq=False)
class Table:
    """The numbers in a file, and what else it said.

    Attributes
    ----------
    values : array or sparse array, (n_rows, n_columns)
    row_names, column_names : list of str, or None
    text : dict
        The columns that hold text, by name. They are not in `values`.
    notes : list of str
        What the reader decided or left out.
    image_shape : tuple, or None
        Of a row, if rows are images.
    """

    values: Matrix
    row_names: list[str] | None = None
    column_names: list[str] | None = None
    text: dict[str, Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    image_shape: tuple[int, ...] | None = None

    def transposed(self) -> "Table":
        left_out = [f"left out the text column {name!r}" for name in self.text]
        return Table(self.values.T, self.column_names, self.row_names, notes=self.notes + left_out)

    def has(self, column: str) -> bool:
        return column in self.text or self._place(column) is not None

    def take(self, column: str) -> tuple[Array, "Table"]:
        """A column, by name or by number (1 is the first, -1 the last), and the table without it."""
        if column in self.text:
            return self.text[column], replace(
                self, text={name: each for name, each in self.text.items() if name != column}
            )
        if (place := self._place(column)) is None:
            known = [*(self.column_names or ()), *self.text]
            listed = ", ".join(known[:12]) + (", ..." if len(known) > 12 else "")
            raise ValueError(
                f"there is no column {column!r}; "
                + (f"there are {listed}" if known else f"give a number up to {self.values.shape[1]}")
            )
        values = sparse.csc_array(self.values) if sparse.issparse(self.values) else self.values
        taken, rest = values[:, [place]], np.delete(np.arange(values.shape[1]), place)
        names = None if self.column_names is None else [self.column_names[at] for at in rest]
        return (dense(taken)).ravel(), replace(self, values=values[:, rest], column_names=names)

    def _place(self, column: str) -> int | None:
        if column in (self.column_names or ()):
            return (self.column_names or []).index(column)
        if column.removeprefix("-").isdecimal() and 0 < abs(int(column)) <= self.values.shape[1]:
            return int(column) - 1 if int(column) > 0 else self.values.shape[1] + int(column)
        return None


def check_fits(path: Path, shape: Sequence[int], bytes_each: float = 8) -> None:
    """Refuse what would take more than half of this machine's memory, before reading it."""
    needed, limit = math.prod(map(int, shape)) * bytes_each, psutil.virtual_memory().total / 2
    if needed > limit:
        size = " x ".join(f"{side:,}" for side in shape)
        raise ValueError(
            f"{path} holds {size} values, which need {needed / 2**30:,.1f} GB; the limit is half the memory, "
            f"{limit / 2**30:.1f} GB"
        )
